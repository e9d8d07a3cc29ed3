//! Column types: inferring them from a table, and reading the same columns in later tables.

mod column_matching;
mod column_names;
mod distinct_sketch;
mod evidence;
mod split_keys;
mod type_inference;
mod value_format;
mod value_reader;

pub(crate) use column_names::{is_code_name, is_time_name};
pub(crate) use {
    column_matching::{ColumnMatching, find_named_column},
    value_reader::{ValueBuffer, ValueReader},
};
pub use {
    type_inference::{ColumnType, Schema, TableEvidence, Unused},
    value_format::{ValueFormat, ValueKind, ValueSummary},
};
