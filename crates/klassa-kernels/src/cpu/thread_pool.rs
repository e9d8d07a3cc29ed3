//! A fork-join thread pool that makes no system call between consecutive jobs.
//!
//! A training step forks several times in as little as 50 µs, so workers spin between jobs. They
//! park after [`SPIN_TIMEOUT`].

use std::{
    cell::UnsafeCell,
    hint,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::affinity::move_to_other_core;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const RUNNING: u8 = 2;
const PANICKED: u8 = 3;
const CLOSED: u8 = 4;

/// How long an idle worker spins before it parks.
const SPIN_TIMEOUT: Duration = Duration::from_micros(300);

/// Job slot of one worker thread, aligned to 128 bytes to prevent false sharing.
#[derive(Debug)]
#[repr(align(128))]
struct JobSlot {
    state: AtomicU8,
    job: UnsafeCell<Option<Job<'static>>>,
}

// SAFETY: the pool writes `job` only in state IDLE, and the worker reads it only in state RUNNING;
// the state transitions order these accesses.
unsafe impl Sync for JobSlot {}

impl JobSlot {
    /// Changes the state from POSTED to `next_state`. The worker and the pool race, and only one
    /// succeeds.
    fn try_claim_job(&self, next_state: u8) -> bool {
        self.state.load(Ordering::Relaxed) == POSTED
            && (self.state)
                .compare_exchange(POSTED, next_state, Ordering::Acquire, Ordering::Relaxed)
                .is_ok()
    }

    fn run_worker_loop(&self, task_index: usize) {
        loop {
            let mut spin_wait = SpinWait::default();
            while !self.try_claim_job(RUNNING) {
                if self.state.load(Ordering::Relaxed) == CLOSED {
                    return;
                }
                if spin_wait.spin_once() > SPIN_TIMEOUT {
                    thread::park();
                    spin_wait = SpinWait::default();
                }
            }
            // SAFETY: the state is RUNNING, so the pool does not write `job` and keeps it alive.
            let job = unsafe { *self.job.get() }.expect("a POSTED slot contains a job");
            let result = panic::catch_unwind(AssertUnwindSafe(|| job(task_index)));
            self.state.store(if result.is_ok() { IDLE } else { PANICKED }, Ordering::Release);
        }
    }
}

/// A spin wait that yields periodically, in case the cores are oversubscribed.
#[derive(Default)]
struct SpinWait {
    spin_count: u32,
    start_time: Option<Instant>,
}

impl SpinWait {
    /// Spins or yields once. Returns the total wait time after a yield, and zero otherwise.
    fn spin_once(&mut self) -> Duration {
        self.spin_count = self.spin_count.wrapping_add(1);
        if !self.spin_count.is_multiple_of(256) {
            hint::spin_loop();
            return Duration::ZERO;
        }
        thread::yield_now();
        self.start_time.get_or_insert_with(Instant::now).elapsed()
    }
}

#[derive(Debug)]
struct Worker {
    slot: Arc<JobSlot>,
    handle: JoinHandle<()>,
    /// The number of its latest tasks that the caller reclaimed.
    missed_task_count: u64,
}

impl Worker {
    /// Returns whether the worker had not started its task, which the caller must then run.
    fn reclaim_task(&mut self) -> bool {
        let is_reclaimed = self.slot.try_claim_job(IDLE);
        self.missed_task_count = if is_reclaimed { self.missed_task_count + 1 } else { 0 };
        // It may be waiting for the caller's core. If all cores are busy, the attempts become rare.
        if self.missed_task_count.is_power_of_two() {
            move_to_other_core(&self.handle);
        }
        is_reclaimed
    }
}

#[derive(Debug, Default)]
pub(super) struct ThreadPool {
    workers: Vec<Worker>,
}

impl ThreadPool {
    /// Calls `job` in parallel, once for each index in `0..task_count`.
    ///
    /// Each index is assigned to a fixed thread, for cache locality. The caller reclaims any task
    /// that its worker has not started, so a descheduled worker does not block it.
    #[inline]
    pub fn run_tasks(&mut self, task_count: usize, job: Job<'_>) {
        if task_count == 1 { job(0) } else { self.fork_and_join(task_count, job) }
    }

    fn fork_and_join(&mut self, task_count: usize, job: Job<'_>) {
        self.spawn_workers(task_count - 1);
        let worker_count = self.workers.len().min(task_count - 1);
        let workers = &mut self.workers[..worker_count];
        // SAFETY: only the lifetime changes, and this function neither returns nor unwinds until
        // every worker has finished `job`.
        let static_job = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        for Worker { slot, handle, .. } in &*workers {
            // SAFETY: every slot is IDLE between calls.
            unsafe { *slot.job.get() = Some(static_job) };
            slot.state.store(POSTED, Ordering::Release);
            handle.thread().unpark();
        }
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            job(0);
            for task_index in 1..task_count {
                if workers.get_mut(task_index - 1).is_none_or(Worker::reclaim_task) {
                    job(task_index);
                }
            }
        }));
        let mut has_worker_panicked = false;
        for Worker { slot, .. } in workers {
            let mut spin_wait = SpinWait::default();
            slot.try_claim_job(IDLE);
            while slot.state.load(Ordering::Acquire) == RUNNING {
                spin_wait.spin_once();
            }
            if slot.state.load(Ordering::Acquire) == PANICKED {
                slot.state.store(IDLE, Ordering::Relaxed);
                has_worker_panicked = true;
            }
        }
        result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        assert!(!has_worker_panicked, "a kernel panicked on a worker thread");
    }

    /// Spawns workers until there are `worker_count`, or spawning fails.
    fn spawn_workers(&mut self, worker_count: usize) {
        for task_index in self.workers.len() + 1..=worker_count {
            let slot = Arc::new(JobSlot { state: AtomicU8::new(IDLE), job: UnsafeCell::new(None) });
            let worker_slot = Arc::clone(&slot);
            match thread::Builder::new()
                .name("klassa".into())
                .spawn(move || worker_slot.run_worker_loop(task_index))
            {
                Ok(handle) => self.workers.push(Worker { slot, handle, missed_task_count: 0 }),
                Err(_) => return,
            }
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        for Worker { slot, handle, .. } in self.workers.drain(..) {
            slot.state.store(CLOSED, Ordering::Relaxed);
            handle.thread().unpark();
            // A worker catches the panics of its jobs, so `join` cannot fail.
            let _ = handle.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn each_task_runs_once_with_spinning_or_parked_workers() {
        let mut pool = ThreadPool::default();
        for iteration in 0..2000 {
            let task_count = 1 + iteration % 5;
            let run_counts: Vec<_> = (0..task_count).map(|_| AtomicUsize::new(0)).collect();
            pool.run_tasks(task_count, &|task_index| {
                _ = run_counts[task_index].fetch_add(1, Ordering::Relaxed)
            });
            assert!(run_counts.iter().all(|count| count.load(Ordering::Relaxed) == 1));
            if iteration % 200 == 0 {
                thread::sleep(SPIN_TIMEOUT * 4);
            }
        }
    }

    #[test]
    fn panic_propagates_to_caller_and_pool_stays_usable() {
        let mut pool = ThreadPool::default();
        for panicking_task in 0..3 {
            // The barrier prevents the caller from reclaiming a worker's task.
            let start_barrier = std::sync::Barrier::new(3);
            let job = |task_index| {
                start_barrier.wait();
                assert_ne!(task_index, panicking_task);
            };
            assert!(panic::catch_unwind(AssertUnwindSafe(|| pool.run_tasks(3, &job))).is_err());
        }
    }
}
