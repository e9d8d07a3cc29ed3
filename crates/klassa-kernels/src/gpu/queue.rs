//! Queues launches, so that many steps share one upload and a repeated submission is replayed.
//!
//! Whatever changes between steps is in a launch's record. A submission uploads one buffer of words:
//! the position of each launch's record, then the records.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use cubecl::client::Graph;

use super::{
    buffer::{Buffer, Gpu},
    fault::catch_faults,
    launch::Launch,
};

/// Launches in one submission, and so words before its first record.
const MAX_LAUNCH_COUNT: usize = 256;

/// A submission ends with the first step that reaches this many launches, words or multiply-adds.
const SUBMISSION_THRESHOLDS: [usize; 3] = [160, 1 << 21, 1 << 34];

/// An epoch has a usual and a last submission, for both training and validation.
const MAX_CACHED_SUBMISSION_COUNT: usize = 8;

/// The host waits for the device about this often, which bounds the delay of a timeout or interrupt.
const SYNC_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// The queue that collects this thread's launches.
    static ACTIVE_QUEUE: RefCell<Option<Queue>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub struct Queue {
    is_replay_enabled: bool,
    launches: Vec<Launch>,
    words: Vec<u32>,
    step_count: usize,
    work: usize,
    records: Option<Buffer>,
    /// Recent submissions, oldest first. One gets its graph when it occurs for the second time.
    cache: Vec<(Vec<Launch>, Option<Graph>)>,
    throttle: Throttle,
}

impl Queue {
    pub fn new(is_replay_enabled: bool) -> Self {
        Self { is_replay_enabled, ..Self::default() }
    }

    /// Runs `body`, with this thread's launches queued here until their results are needed.
    pub fn collect_launches<T>(&mut self, body: impl FnOnce() -> T) -> T {
        struct RestoreGuard<'a>(&'a mut Queue, Option<Queue>);
        impl Drop for RestoreGuard<'_> {
            fn drop(&mut self) {
                *self.0 = ACTIVE_QUEUE.replace(self.1.take()).unwrap_or_default();
            }
        }
        flush_queue();
        let outer_queue = ACTIVE_QUEUE.replace(Some(std::mem::take(self)));
        let _guard = RestoreGuard(self, outer_queue);
        let result = body();
        flush_queue();
        result
    }

    fn push_launch(&mut self, launch: Launch, write_record: impl FnOnce(&mut Vec<u32>)) {
        if self.launches.len() == MAX_LAUNCH_COUNT {
            self.submit_launches();
        }
        if self.words.is_empty() {
            self.words.resize(MAX_LAUNCH_COUNT, 0);
        }
        self.words[self.launches.len()] = self.words.len() as u32;
        write_record(&mut self.words);
        self.work += launch.work;
        self.launches.push(launch);
    }

    fn end_step(&mut self) {
        self.step_count += 1;
        let totals = [self.launches.len(), self.words.len(), self.work];
        if totals.into_iter().zip(SUBMISSION_THRESHOLDS).any(|(total, limit)| total >= limit) {
            self.throttle.add_work(self.launches[0].get_first_buffer().gpu(), self.work);
            let word_count = self.words.len();
            self.submit_launches();
            self.words.reserve(word_count);
        }
    }

    fn submit_launches(&mut self) {
        let (launches, words) =
            (std::mem::take(&mut self.launches), std::mem::take(&mut self.words));
        let is_replayable = self.is_replay_enabled && self.step_count > 1;
        (self.step_count, self.work) = (0, 0);
        let Some(first_launch) = launches.first() else { return };
        let gpu = first_launch.get_first_buffer().gpu().clone();
        if self.records.as_ref().is_none_or(|records| records.capacity() < words.len()) {
            self.cache.clear();
            let capacity = (2 * words.len()).min(gpu.get_max_buffer_len()).max(words.len());
            self.records = Some(Buffer::allocate(&gpu, capacity));
        }
        let records = self.records.as_ref().expect("it was just allocated");
        records.upload(0, words);
        let run_launches =
            || launches.iter().enumerate().for_each(|(slot, launch)| launch.run(records, slot));
        if !is_replayable {
            return run_launches();
        }
        let cache_index = self.cache.iter().position(|(cached, _)| *cached == launches);
        let graph = match cache_index.map(|index| self.cache.remove(index).1) {
            Some(Some(graph)) => {
                // A failure marks the output buffers, and appears when they are read.
                // SAFETY: the cached launches keep their buffers alive, and the cache is cleared with
                // `records`. A queue stays on one thread, whose stream also has the uploads.
                let _ = catch_faults(|| unsafe { graph.replay() });
                Some(graph)
            }
            Some(None) => {
                let graph = run_and_capture(&gpu, run_launches);
                self.is_replay_enabled = graph.is_some();
                graph
            }
            None => {
                run_launches();
                None
            }
        };
        if self.cache.len() == MAX_CACHED_SUBMISSION_COUNT {
            self.cache.remove(0);
        }
        self.cache.push((launches, graph));
    }
}

/// Runs the launches once, which is also the warm-up that a capture needs, and returns their graph.
fn run_and_capture(gpu: &Gpu, run_launches: impl Fn()) -> Option<Graph> {
    let is_prepared = catch_faults(|| gpu.client.graph_prepare()).is_ok();
    run_launches();
    let is_capturing = is_prepared && catch_faults(|| gpu.client.start_capture()).is_ok();
    is_capturing.then(run_launches).and_then(|()| catch_faults(|| gpu.client.stop_capture()).ok())
}

/// Keeps the host at most about [`SYNC_INTERVAL`] ahead of the device, whatever its speed.
#[derive(Default)]
struct Throttle {
    pending_work: usize,
    /// The work that the device completes in one interval.
    work_limit: usize,
    last_sync_time: Option<Instant>,
}

impl Throttle {
    /// Waits for the device if the pending work has reached the limit, then counts `work` as pending.
    fn add_work(&mut self, gpu: &Gpu, work: usize) {
        if self.pending_work >= self.work_limit {
            // A lost device is reported by the next read.
            let _ = catch_faults(|| cubecl::future::block_on(gpu.client.sync()));
            if let Some(start_time) = self.last_sync_time.replace(Instant::now()) {
                let ratio = SYNC_INTERVAL.div_duration_f64(start_time.elapsed()).min(8.0);
                self.work_limit = (self.pending_work as f64 * ratio) as usize;
            }
            self.pending_work = 0;
        }
        self.pending_work += work;
    }
}

/// Queues `launch`, or runs it now if no queue is active. `write_record` appends its record.
pub fn enqueue_launch(launch: Launch, write_record: impl FnOnce(&mut Vec<u32>)) {
    ACTIVE_QUEUE.with_borrow_mut(|active_queue| match active_queue {
        Some(queue) => queue.push_launch(launch, write_record),
        None => {
            let mut queue = Queue::default();
            queue.push_launch(launch, write_record);
            queue.submit_launches();
        }
    });
}

/// Marks the end of a step.
pub fn end_step() {
    ACTIVE_QUEUE.with_borrow_mut(|active_queue| active_queue.iter_mut().for_each(Queue::end_step));
}

/// Submits the launches that this thread has queued.
pub fn flush_queue() {
    ACTIVE_QUEUE
        .with_borrow_mut(|active_queue| active_queue.iter_mut().for_each(Queue::submit_launches));
}
