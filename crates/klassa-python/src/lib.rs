//! The module `klassa._native`, which converts between Python objects and the `klassa` library.

mod cluster;
mod error;
mod features;
mod fit;
mod interruption;
mod model;
mod options;
mod rows;
mod scores;

use std::{ffi::OsString, io::Write};

use pyo3::prelude::*;

/// Runs the `klassa` command, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| klassa_cli::run(arguments));
    let _ = std::io::stdout().flush();
    status
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        cluster::Message,
        fit::fit_model,
        model::Model,
        rows::Rows,
        run_command,
        scores::{Report, Tally},
    };
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
