//! Prediction and evaluation on a [`DataFile`](crate::DataFile), chunk by chunk in bounded memory.

mod chunking;
mod comparison;
mod csv_output;
mod evaluation;
mod input_summary;
mod options;
mod out_of_fold;
mod output_columns;
mod prediction;

pub use evaluation::FileEvaluation;
pub use input_summary::InputSummary;
pub use options::{ClassScores, OutputFormat, PredictOptions};
