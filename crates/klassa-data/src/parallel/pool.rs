//! The choice of a rayon thread pool that has threads in this process.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::{Scope, ThreadPool, ThreadPoolBuilder};

/// Like [`rayon::in_place_scope`]. A forked process inherits the global pool without its threads, so
/// it gets a pool of its own.
pub(super) fn run_in_scope<'scope, R>(operation: impl FnOnce(&Scope<'scope>) -> R) -> R {
    static FIRST_PROCESS_ID: OnceLock<u32> = OnceLock::new();
    static CHILD_POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let process_id = std::process::id();
    if *FIRST_PROCESS_ID.get_or_init(|| process_id) == process_id {
        return rayon::in_place_scope(operation);
    }
    let mut entry = CHILD_POOL.lock().unwrap_or_else(PoisonError::into_inner);
    // Dropping an inherited pool would signal threads that do not exist.
    std::mem::forget(entry.take_if(|(owner_id, _)| *owner_id != process_id));
    let create_pool =
        || (process_id, ThreadPoolBuilder::new().build().expect("the threads should start").into());
    let pool = entry.get_or_insert_with(create_pool).1.clone();
    drop(entry);
    pool.in_place_scope(operation)
}
