//! An ordered parallel map over a stream, in bounded memory.
//!
//! Two rules prevent deadlock on a shared thread pool:
//!
//! - A worker never waits for the consumer. It exits when the queue is full, which releases its
//!   thread for nested jobs, and the consumer spawns a replacement later.
//! - The consumer waits only for an item that another thread has already started. Otherwise it
//!   processes the next item itself, so it makes progress even if no worker is scheduled.

use std::{
    iter::Fuse,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender, SyncSender, TryRecvError},
    },
};

/// Applies `map_item` to `items` on up to `thread_count` threads, including the calling thread, and
/// passes the results to `consume_result` in input order. Returns the first error.
///
/// At most 2 × `thread_count` + 2 items are pending at a time. Both closures may use rayon, but
/// `items` must not, because it is advanced under a lock. Like any rayon scope, the call returns
/// only after the pool has run the spawned jobs, even if no item is left for them.
pub(crate) fn run_pipeline<T: Send, R: Send, E>(
    thread_count: usize,
    mut items: impl Iterator<Item = T> + Send,
    map_item: impl Fn(T) -> R + Sync,
    mut consume_result: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    // Most files are a single item, which needs no worker.
    let first_items: Vec<_> = items.by_ref().take(2).collect();
    let is_sequential = first_items.len() < 2 || thread_count <= 1;
    let mut items = first_items.into_iter().chain(items);
    if is_sequential {
        return items.try_for_each(|item| consume_result(map_item(item)));
    }
    let (queue_sender, result_receivers) = mpsc::channel();
    let pipeline = &Pipeline {
        items: Mutex::new(items.fuse()),
        map_item,
        queue_sender,
        pending_count: AtomicUsize::new(0),
        max_pending_count: 2 * thread_count + 2,
        worker_count: AtomicUsize::new(0),
    };
    // The closure owns `result_receivers`, so an error or a panic drops it and stops the workers.
    super::pool::run_in_scope(move |scope| {
        loop {
            for _ in pipeline.worker_count.load(Relaxed)..thread_count - 1 {
                pipeline.worker_count.fetch_add(1, Relaxed);
                scope.spawn(|_| pipeline.run_worker());
            }
            let Some(result) = pipeline.receive_result(&result_receivers) else { return Ok(()) };
            consume_result(result)?;
            pipeline.pending_count.fetch_sub(1, Relaxed);
        }
    })
}

struct Pipeline<I, F, R> {
    items: Mutex<Fuse<I>>,
    map_item: F,
    /// Enqueues one result receiver per item. It is used under the `items` lock, so the queue is in
    /// input order.
    queue_sender: Sender<Receiver<R>>,
    /// Items that are claimed and not yet consumed. It is incremented only under the `items` lock.
    pending_count: AtomicUsize,
    max_pending_count: usize,
    /// Workers that are spawned and have not exited.
    worker_count: AtomicUsize,
}

impl<I: Iterator, F: Fn(I::Item) -> R, R> Pipeline<I, F, R> {
    fn run_worker(&self) {
        while self.process_next_item() {}
        self.worker_count.fetch_sub(1, Relaxed);
    }

    /// Maps one item. Returns false if none can be claimed or the consumer has stopped.
    fn process_next_item(&self) -> bool {
        self.claim_next_item()
            .is_some_and(|(item, result_sender)| result_sender.send((self.map_item)(item)).is_ok())
    }

    /// Returns the next item and the sender for its result. Returns `None` if the queue is full,
    /// the iterator has ended or panicked, or the consumer has stopped.
    fn claim_next_item(&self) -> Option<(I::Item, SyncSender<R>)> {
        let mut items = self.items.lock().ok()?;
        if self.pending_count.load(Relaxed) >= self.max_pending_count {
            return None;
        }
        let item = items.next()?;
        let (result_sender, result_receiver) = mpsc::sync_channel(1);
        self.pending_count.fetch_add(1, Relaxed);
        self.queue_sender.send(result_receiver).ok()?;
        Some((item, result_sender))
    }

    /// Returns the next result in input order, and processes items until it is ready. Returns
    /// `None` after the last result, or after a worker's panic, which the scope then propagates.
    fn receive_result(&self, result_receivers: &Receiver<Receiver<R>>) -> Option<R> {
        let result_receiver = result_receivers.try_recv().ok().or_else(|| {
            self.process_next_item();
            result_receivers.try_recv().ok()
        })?;
        loop {
            match result_receiver.try_recv() {
                Err(TryRecvError::Empty) if self.process_next_item() => {}
                Err(_) => return result_receiver.recv().ok(),
                Ok(result) => return Some(result),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        panic::catch_unwind,
        sync::{Barrier, atomic::AtomicBool, mpsc::RecvTimeoutError},
        thread,
        time::Duration,
    };

    use rayon::{ThreadPool, ThreadPoolBuilder};

    use super::*;
    use crate::parallel;

    const ITEM_COUNT: usize = 200;
    const THREAD_COUNT: usize = 4;
    const MAX_PENDING_COUNT: usize = 2 * THREAD_COUNT + 2;
    const TIMEOUT: Duration = Duration::from_secs(60);

    /// Runs `test` on a new thread, so that a deadlock fails instead of hanging.
    fn run_with_timeout(test: impl FnOnce() + Send + 'static) {
        let (sender, receiver) = mpsc::channel::<()>();
        let handle = thread::spawn(move || {
            test();
            drop(sender);
        });
        assert_eq!(receiver.recv_timeout(TIMEOUT), Err(RecvTimeoutError::Disconnected));
        handle.join().unwrap();
    }

    fn build_pool(thread_count: usize) -> ThreadPool {
        ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap()
    }

    /// Checks the result order and the bound on pending items. `on_consume` receives each index.
    fn assert_ordered_and_bounded(on_map: impl Fn(usize) + Sync, on_consume: impl Fn(usize)) {
        let (read_count, mut consumed_count) = (AtomicUsize::new(0), 0);
        let items = (0..ITEM_COUNT).inspect(|_| _ = read_count.fetch_add(1, Relaxed));
        let map_item = |index| {
            on_map(index);
            index
        };
        let status = run_pipeline(THREAD_COUNT, items, map_item, |index| {
            on_consume(index);
            assert_eq!(index, consumed_count);
            assert!(read_count.load(Relaxed) <= consumed_count + MAX_PENDING_COUNT);
            consumed_count += 1;
            Ok::<_, ()>(())
        });
        assert_eq!((status, consumed_count), (Ok(()), ITEM_COUNT));
    }

    fn sleep_variable_duration(index: usize) {
        thread::sleep(Duration::from_micros(index as u64 * 37 % 300));
    }

    fn run_nested_map(index: usize) {
        parallel::map(THREAD_COUNT, index..index + 4, sleep_variable_duration);
    }

    #[test]
    fn results_are_ordered_and_bounded_with_slow_map_or_consumer() {
        run_with_timeout(|| {
            assert_ordered_and_bounded(sleep_variable_duration, drop);
            assert_ordered_and_bounded(drop, sleep_variable_duration);
        });
    }

    #[test]
    fn workers_are_respawned_after_queue_is_full() {
        run_with_timeout(|| {
            build_pool(2).install(|| {
                let (caller_id, has_worker_run) = (thread::current().id(), AtomicBool::new(false));
                let on_map = |index| {
                    let is_worker = thread::current().id() != caller_id;
                    has_worker_run.fetch_or(index >= 100 && is_worker, Relaxed);
                };
                // The slow consumer lets the queue fill, so the first worker exits before item 100.
                let on_consume = |index| {
                    let is_waiting = index >= 100 && !has_worker_run.load(Relaxed);
                    thread::sleep(Duration::from_millis(if is_waiting { 100 } else { 1 }));
                };
                assert_ordered_and_bounded(on_map, on_consume);
                assert!(has_worker_run.into_inner());
            });
        });
    }

    #[test]
    fn nested_maps_complete_from_external_thread_and_pool_threads() {
        run_with_timeout(|| {
            let run_test = || assert_ordered_and_bounded(run_nested_map, run_nested_map);
            run_test();
            for pool_size in [1, 2, 8] {
                let pool = build_pool(pool_size);
                pool.install(run_test);
                pool.broadcast(|_| run_test());
            }
        });
    }

    #[test]
    fn caller_processes_all_items_while_pool_is_busy() {
        run_with_timeout(|| {
            // The second pool thread is blocked until the last result is consumed.
            let barrier = Barrier::new(2);
            build_pool(2).broadcast(|context| {
                barrier.wait();
                if context.index() == 0 {
                    let on_consume = |index| _ = (index == ITEM_COUNT - 1).then(|| barrier.wait());
                    assert_ordered_and_bounded(drop, on_consume);
                } else {
                    barrier.wait();
                }
            });
        });
    }

    #[test]
    fn consumer_error_stops_infinite_input() {
        run_with_timeout(|| {
            let consume_result = |index| if index < 50 { Ok(()) } else { Err(index) };
            assert_eq!(run_pipeline(THREAD_COUNT, 0.., |index| index, consume_result), Err(50));
        });
    }

    #[test]
    fn panic_in_any_stage_propagates() {
        run_with_timeout(|| {
            for failing_stage in ["read", "map", "consume"] {
                let run_stage = |stage: &str, index: usize| {
                    assert!((stage, index) != (failing_stage, 50), "injected panic");
                    Ok::<_, ()>(index)
                };
                let items = (0..).flat_map(|index| run_stage("read", index));
                let map_item = |index| run_stage("map", index);
                let consume_result = |index: Result<_, ()>| run_stage("consume", index?).map(drop);
                let run_test = || run_pipeline(THREAD_COUNT, items, map_item, consume_result);
                assert!(catch_unwind(run_test).is_err(), "{failing_stage}");
            }
        });
    }
}
