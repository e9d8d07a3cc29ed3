//! Data preparation: from raw features and labels to [`PreparedData`].
//!
//! It has two steps, so that invalid layer settings are reported before the expensive one.
//! [`plan_data`] determines the classes, the encoder and the splits, which suffice to build the
//! members. [`prepare_data`] then encodes every row, in memory or into shards on disk.

mod copies;
mod data_plan;
mod decision_plan;
mod file_source;
mod inputs;
mod labels;
mod model_inputs;
mod prepared_data;
mod reloadable_file;
mod row_analysis;
mod sample_inputs;
mod shard_plan;
mod sparse_encoder;
mod splits;
mod streaming;
mod target_encoding;
mod validation_plan;

pub(crate) use data_plan::{DataPlan, plan_data};
pub(crate) use file_source::{
    RemoteRows, RowFilter, StreamedFile, collect_evidence, collect_statistics, sample_file,
    sample_validation_file,
};
pub(crate) use inputs::{FitInputs, RawData, Stage, WarmStart};
pub(crate) use labels::validate_labels_and_weights;
pub(crate) use model_inputs::ModelInputs;
pub(crate) use prepared_data::{PreparedData, prepare_data};
pub(crate) use reloadable_file::ReloadableFile;
pub(crate) use row_analysis::{DependentColumn, RowAnalysis};
pub(crate) use shard_plan::{PartitionSummary, ShardPlan};
pub(crate) use splits::{ValidationSet, find_time_cutoff};
