//! End-to-end tests of the binary's output and exit status.

mod column_types;
mod decisions;
mod errors;
mod evaluation;
mod input_files;
mod interruption;
mod outputs;
mod pipelines;
mod prediction;
mod support;
mod training;
