//! Faults that wgpu raises by itself, such as running out of memory or losing the device.
//!
//! CubeCL panics at those on its own thread, and continues without the failed work. The first fault
//! is therefore stored here, and fails every later read.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::OnceLock,
};

use crate::DeviceError;

static FAULT: OnceLock<DeviceError> = OnceLock::new();

pub fn report_fault(cause: impl std::fmt::Display) {
    FAULT.get_or_init(|| DeviceError::from_cause(cause));
}

/// Runs `call`, which waits for the device, and fails if there has been a fault by its end.
pub fn catch_faults<T>(
    call: impl FnOnce() -> Result<T, cubecl::server::ServerError>,
) -> Result<T, DeviceError> {
    // Klassa replaces the panic on a device that it opens, but not on one that the program opened.
    let result = panic::catch_unwind(AssertUnwindSafe(call))
        .map_err(|_| report_fault("wgpu raised an error"));
    match (FAULT.get(), result) {
        (None, Ok(result)) => result.map_err(DeviceError::from_cause),
        (fault, _) => Err(fault.expect("a panic was reported").clone()),
    }
}
