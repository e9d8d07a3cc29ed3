//! Order-preserving parallel maps on the rayon thread pool.

use std::{
    num::NonZero,
    sync::{LazyLock, Mutex, PoisonError},
    thread,
};

mod pipeline;
mod pool;

pub(crate) use pipeline::run_pipeline;

/// Returns the core count, capped at `thread_limit`.
pub fn resolve_thread_count(thread_limit: Option<NonZero<usize>>) -> usize {
    static CORE_COUNT: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    thread_limit.map_or(*CORE_COUNT, |limit| limit.get().min(*CORE_COUNT))
}

/// Applies `map_item` to `items` on the calling thread and up to `thread_count` − 1 pool threads.
/// Returns the results in input order.
pub fn map<T: Send, R: Send>(
    thread_count: usize,
    items: impl ExactSizeIterator<Item = T> + Send,
    map_item: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let thread_count = thread_count.min(items.len());
    if thread_count <= 1 {
        return items.map(map_item).collect();
    }
    let mut results: Vec<_> = (0..items.len()).map(|_| None).collect();
    let queue = Mutex::new(items.zip(&mut results));
    let pop_item = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain_queue = || {
        while let Some((item, result)) = pop_item() {
            *result = Some(map_item(item));
        }
    };
    pool::run_in_scope(|scope| {
        (1..thread_count).for_each(|_| scope.spawn(|_| drain_queue()));
        drain_queue();
    });
    results.into_iter().flatten().collect()
}
