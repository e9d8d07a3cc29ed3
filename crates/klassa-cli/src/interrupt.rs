//! Handling of Ctrl-C and `SIGTERM` during training. `SIGHUP` keeps its inherited disposition, so
//! `nohup` protects a run.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::output::print_diagnostic;

/// The exit code that shells report for a process terminated by SIGINT.
pub const INTERRUPTED_EXIT_CODE: u8 = 130;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Signals within this time of the first count as one. GNU `timeout` sends its signal twice.
const REPEAT_WINDOW: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct InterruptHandler {
    pub stop_flag: Arc<AtomicBool>,
    /// Whether a first signal lets the process save its work. Otherwise the process exits.
    is_graceful: Arc<AtomicBool>,
}

impl InterruptHandler {
    /// Installs a handler that exits the process, until [`InterruptHandler::set_graceful`] is called.
    pub fn install() -> anyhow::Result<Self> {
        let (handler, is_signalled) = (Self::default(), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, is_signalled.clone())?;
        }
        let Self { stop_flag, is_graceful } = handler.clone();
        let wait_for_signal = move |is_signalled: &AtomicBool| {
            while !is_signalled.load(Relaxed) {
                thread::sleep(POLL_INTERVAL);
            }
        };
        thread::Builder::new().spawn(move || {
            wait_for_signal(&is_signalled);
            if is_graceful.load(Relaxed) {
                stop_flag.store(true, Relaxed);
                thread::sleep(REPEAT_WINDOW);
                is_signalled.store(false, Relaxed);
                wait_for_signal(&is_signalled);
            }
            print_diagnostic("\ninterrupted; no model was saved");
            std::process::exit(INTERRUPTED_EXIT_CODE.into());
        })?;
        Ok(handler)
    }

    /// Sets whether a first signal only sets `stop_flag`. A second one still exits the process.
    pub fn set_graceful(&self, is_graceful: bool) {
        self.is_graceful.store(is_graceful, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.stop_flag.load(Relaxed)
    }
}
