//! Running a fit on its own thread, while the calling thread shows progress and waits for Ctrl-C.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use klassa::Fit;
use pyo3::prelude::*;

use crate::error::catch_failure;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const STACK_SIZE: usize = 8 << 20;

/// The epoch number, the maximum epoch count, and the validation or else the training loss.
type Progress = (usize, usize, f64);

/// The connections from a fit to the calling thread.
pub struct FitHooks {
    pub interrupt_flag: Arc<AtomicBool>,
    sender: mpsc::Sender<Progress>,
}

impl FitHooks {
    pub fn apply_to(self, fit: Fit<'_>) -> Fit<'_> {
        fit.interrupt(self.interrupt_flag).on_epoch(move |epoch| {
            let _ = self.sender.send((
                epoch.number,
                epoch.most_epochs,
                epoch.valid.as_ref().unwrap_or(&epoch.train).loss,
            ));
            ControlFlow::Continue(())
        })
    }
}

/// Runs `run_fit` on a new thread. A signal or an exception in `on_epoch` stops it, and is raised.
pub fn run_interruptibly<T: Send>(
    py: Python<'_>,
    on_epoch: Option<&Bound<'_, PyAny>>,
    run_fit: impl FnOnce(FitHooks) -> klassa::Result<T> + Send,
) -> PyResult<T> {
    let ((sender, receiver), interrupt_flag) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let (hooks, caller) =
        (FitHooks { interrupt_flag: interrupt_flag.clone(), sender }, thread::current());
    let is_finished = AtomicBool::new(false);
    let run_worker = || {
        let result = catch_failure(|| run_fit(hooks));
        is_finished.store(true, Ordering::Release);
        caller.unpark();
        result
    };
    thread::scope(|scope| {
        let worker =
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run_worker)?;
        // Waking for every epoch would take a core from the fit's spinning threads.
        let relay_progress = || loop {
            py.detach(|| thread::park_timeout(SIGNAL_CHECK_INTERVAL));
            let is_last_relay = is_finished.load(Ordering::Acquire);
            for progress in receiver.try_iter() {
                on_epoch.iter().try_for_each(|callback| callback.call1(progress).map(drop))?;
            }
            if is_last_relay {
                return PyResult::Ok(());
            }
            py.check_signals()?;
        };
        let relay_result =
            relay_progress().inspect_err(|_| interrupt_flag.store(true, Ordering::Relaxed));
        let result = py.detach(|| worker.join()).expect("the thread catches its panics");
        relay_result.and(result)
    })
}
