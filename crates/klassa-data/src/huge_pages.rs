//! Allocating large buffers. With 4 KiB pages, the page faults of a column take longer than decoding it,
//! and every shuffled row of a batch misses the TLB.

const HUGE_PAGE_SIZE: usize = 2 << 20;

/// The space that is left for the header of the allocator.
const HEADER_SIZE: usize = 64;

/// Returns the free memory of the heap to the system. glibc would otherwise retain that of large
/// temporaries, while a larger buffer is mapped elsewhere.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "`malloc_trim` has no safe wrapper")]
    // SAFETY: the function is thread-safe, and changes no allocation that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Returns an empty vector with at least `capacity`. A large one is backed by huge pages on Linux.
pub(crate) fn allocate_vector<T>(capacity: usize) -> Vec<T> {
    let byte_count = capacity * size_of::<T>();
    if byte_count < 2 * HUGE_PAGE_SIZE {
        return Vec::with_capacity(capacity);
    }
    // Linux aligns a mapping to huge pages if its length is a multiple of their size.
    let byte_count = (byte_count + HEADER_SIZE).next_multiple_of(HUGE_PAGE_SIZE) - HEADER_SIZE;
    advise_huge_pages(Vec::with_capacity(byte_count / size_of::<T>()))
}

/// Returns `len` zeros, whose pages are not yet touched. Many are backed by huge pages on Linux.
pub(crate) fn allocate_zeros(len: usize) -> Vec<f32> {
    advise_huge_pages(vec![0.0; len])
}

fn advise_huge_pages<T>(vector: Vec<T>) -> Vec<T> {
    let byte_count = vector.capacity() * size_of::<T>();
    if byte_count < 2 * HUGE_PAGE_SIZE {
        return vector;
    }
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "`madvise` has no safe wrapper")]
    // SAFETY: the pages of the vector are mapped, and this advice does not change their contents. A
    // kernel without huge pages returns an error, which is harmless.
    unsafe {
        let offset = vector.as_ptr().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = vector.as_ptr().wrapping_byte_sub(offset).cast_mut().cast();
        libc::madvise(start, offset + byte_count, libc::MADV_HUGEPAGE);
    }
    vector
}
