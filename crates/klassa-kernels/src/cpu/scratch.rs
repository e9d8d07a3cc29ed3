//! The temporary buffers of the kernels, which grow on demand and are reused.

use std::cell::RefCell;

use super::{ROW_ALIGNMENT, get_alignment_offset};

/// A buffer of arbitrary values.
#[derive(Debug, Default)]
pub struct AlignedBuffer(Vec<f32>);

impl AlignedBuffer {
    /// Returns disjoint slices of these `lens`, each of which starts at a cache line.
    #[inline(always)]
    pub fn borrow_parts<const N: usize>(&mut self, lens: [usize; N]) -> [&mut [f32]; N] {
        let padded_lens = lens.map(|len| len.next_multiple_of(ROW_ALIGNMENT));
        let total_len = ROW_ALIGNMENT + padded_lens.iter().sum::<usize>();
        if self.0.len() < total_len {
            self.0.resize(total_len, 0.0);
        }
        let offset = get_alignment_offset(&self.0);
        let mut rest = &mut self.0[offset..];
        std::array::from_fn(|index| {
            &mut rest
                .split_off_mut(..padded_lens[index])
                .expect("the buffer has `total_len` values")[..lens[index]]
        })
    }
}

/// The buffers of one thread: for sums and packed operands, and for non-zero masks.
pub struct Scratch {
    pub values: AlignedBuffer,
    pub masks: Vec<u64>,
}

/// Runs `callback` with the thread-local buffers.
pub fn with_scratch(callback: impl FnOnce(&mut Scratch)) {
    thread_local! {
        static SCRATCH: RefCell<Scratch> = const {
            RefCell::new(Scratch { values: AlignedBuffer(Vec::new()), masks: Vec::new() })
        };
    }
    SCRATCH.with_borrow_mut(callback);
}
