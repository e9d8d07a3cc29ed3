//! Catching the panics of third-party decoders without printing them.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `operation`, and returns `None` if it panics.
///
/// The first call wraps the panic hook of the process, which still receives every other panic.
pub(super) fn catch_panic<T>(operation: impl FnOnce() -> T) -> Option<T> {
    static HOOK_INSTALLATION: Once = Once::new();
    // With `panic = "abort"` nothing is caught, and the message is the only diagnostic.
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        HOOK_INSTALLATION.call_once(|| {
            let previous_hook = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_CATCHING.get() {
                    previous_hook(info);
                }
            }));
        });
    }
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(operation));
    IS_CATCHING.set(was_catching);
    result.ok()
}
