//! The model file: a safetensors container whose metadata stores everything except the parameters.

mod container;
mod conversion;
mod decision_entries;
mod io;
mod metadata;
mod stored_schema;

pub(crate) use container::Container;
pub(crate) use io::{read_file, write_file};
pub(crate) use metadata::{format_corruption_error, serialize_json};
