//! Converting errors and panics to Python exceptions.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
};

use klassa::{DataError, Error, Hint};
use pyo3::{
    exceptions::{PyRuntimeError, PyValueError},
    prelude::*,
};

/// The names in the library's messages that differ in Python.
const PARAMETER_NAMES: [(&str, &str); 5] = [
    ("`weights`", "`sample_weight`"),
    ("`times`", "`time`"),
    ("`group`", "`groups`"),
    ("`start_from`", "`warm_start`"),
    ("`target`", "`y`"),
];

pub fn convert_error(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let rename_parameter =
        |message: String, (name, python_name)| message.replace::<&str>(name, python_name);
    let message = PARAMETER_NAMES.into_iter().fold(error.to_string(), rename_parameter);
    match error {
        Error::Io { cause, .. } | Error::Data(DataError::Io { cause, .. }) => {
            io::Error::new(cause.kind(), message).into()
        }
        Error::Device(_) | Error::Cluster(_) => PyRuntimeError::new_err(message),
        Error::Data(DataError::NeedsSetting {
            place,
            problem,
            hint: Hint::SetCategoricalTarget,
            ..
        }) => PyValueError::new_err(format!(
            "{place}: {problem}; if they are codes, pass `y` as strings"
        )),
        _ => PyValueError::new_err(message),
    }
}

/// Runs `operation`, and converts its error or panic.
pub fn catch_failure<T>(operation: impl FnOnce() -> klassa::Result<T>) -> PyResult<T> {
    let result = catch_unwind(AssertUnwindSafe(operation)).map_err(|payload| {
        let message = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref().copied());
        PyRuntimeError::new_err(format!(
            "internal error in Klassa: {}",
            message.unwrap_or("unknown cause")
        ))
    });
    result?.map_err(convert_error)
}

/// Like [`catch_failure`], with the GIL released.
pub fn run_detached<T: Send>(
    py: Python<'_>,
    operation: impl FnOnce() -> klassa::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| catch_failure(operation))
}

pub fn format_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("every map has string keys")
}
