//! The estimator's parameters, which arrive as JSON objects without their `None` values.

use std::{num::NonZero, path::PathBuf};

use klassa::{CostMatrix, DataFile, DateOrder, Decimal, Decision, Mlp, OnInvalid};
use pyo3::{exceptions::PyValueError, prelude::*};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::error::convert_error;

/// Deserializes the object `text`. An error names its parameter.
fn parse_parameters<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    let convert_json_error = |error: serde_json::Error| PyValueError::new_err(error.to_string());
    let parameters: Map<String, Value> = serde_json::from_str(text).map_err(convert_json_error)?;
    for (name, value) in &parameters {
        T::deserialize(json!({ name: value }))
            .map_err(|error| PyValueError::new_err(format!("invalid `{name}` {value}: {error}")))?;
    }
    T::deserialize(parameters).map_err(convert_json_error)
}

pub fn parse_settings(text: &str) -> PyResult<Mlp> {
    parse_parameters(text)
}

/// Parses the `decision` in `text`, or else reads the cost matrix at its `cost_matrix` path.
pub fn parse_decision(text: &str) -> PyResult<Option<Decision>> {
    #[derive(Deserialize)]
    struct DecisionOptions {
        decision: Option<Decision>,
        cost_matrix: Option<PathBuf>,
    }
    let DecisionOptions { decision, cost_matrix } = parse_parameters(text)?;
    Ok(decision.or(cost_matrix
        .map(CostMatrix::from_file)
        .transpose()
        .map_err(convert_error)?
        .map(Decision::LeastCost)))
}

/// How columns and files are read. Each field has the name of its [`DataFile`] method.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DataOptions {
    target: Option<String>,
    weight: Option<String>,
    group: Option<String>,
    time: Option<String>,
    ignore: Vec<String>,
    categorical: Vec<String>,
    numeric: Vec<String>,
    text: Vec<String>,
    expecting: Vec<String>,
    missing_values: Vec<String>,
    on_invalid: Option<InvalidCellAction>,
    case_sensitive: bool,
    dates: Option<DateOrder>,
    decimal: Option<Decimal>,
    delimiter: Option<char>,
    header: Option<bool>,
    skip: Option<usize>,
    sheet: Option<String>,
    index_base: Option<u32>,
    threads: Option<NonZero<usize>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum InvalidCellAction {
    Error,
    Missing,
}

/// Returns the data at `paths` with the options in `text`. Without paths, it only carries the options.
pub fn create_data_file(paths: &[PathBuf], text: &str) -> PyResult<DataFile> {
    let options: DataOptions = parse_parameters(text)?;
    let mut file = DataFile::from_paths(paths)
        .ignore(options.ignore)
        .categorical(options.categorical)
        .numeric(options.numeric)
        .text(options.text)
        .expecting(options.expecting)
        .missing_values(options.missing_values)
        .case_sensitive(options.case_sensitive);
    if let Some(InvalidCellAction::Missing) = options.on_invalid {
        file = file.on_invalid(OnInvalid::Missing);
    }
    macro_rules! apply_options {
        ($($name:ident)+) => {
            $(file = options.$name.into_iter().fold(file, DataFile::$name);)+
        };
    }
    apply_options!(target weight group time dates decimal delimiter header skip sheet index_base threads);
    Ok(file)
}
