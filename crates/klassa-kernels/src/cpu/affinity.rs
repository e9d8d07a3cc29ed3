//! Moving a thread to another core.
//!
//! In a virtual machine, Linux often queues a new or woken thread on the core of its waker while
//! another core is idle, and leaves it there for tens of milliseconds.

use std::thread::JoinHandle;

/// Moves `thread` off the caller's core if it is queued there. Its affinity mask is then restored.
#[cfg(target_os = "linux")]
pub fn move_to_other_core(thread: &JoinHandle<()>) {
    use std::os::unix::thread::JoinHandleExt;

    let (handle, size) = (thread.as_pthread_t() as libc::pthread_t, size_of::<libc::cpu_set_t>());
    // SAFETY: the thread has not been joined, so its handle is valid. Zeros are an empty set, and
    // `core` is within it. A mask without a core is refused with an error, which is harmless.
    unsafe {
        let (core, mut allowed_cores) = (libc::sched_getcpu() as usize, std::mem::zeroed());
        if core < 8 * size && libc::pthread_getaffinity_np(handle, size, &mut allowed_cores) == 0 {
            let mut other_cores = allowed_cores;
            libc::CPU_CLR(core, &mut other_cores);
            libc::pthread_setaffinity_np(handle, size, &other_cores);
            libc::pthread_setaffinity_np(handle, size, &allowed_cores);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn move_to_other_core(_: &JoinHandle<()>) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    #[test]
    fn moved_thread_keeps_its_affinity_mask() {
        let read_mask = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned()
        };
        let (expected_mask, (sender, receiver)) = (read_mask(), mpsc::channel());
        let worker = thread::spawn(move || {
            receiver.recv().unwrap();
            assert_eq!(read_mask(), expected_mask);
        });
        move_to_other_core(&worker);
        sender.send(()).unwrap();
        worker.join().unwrap();
    }
}
