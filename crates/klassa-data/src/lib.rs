//! Converts files and arrays to validated features and labels.
//!
//! Data flows one way: a [`DataFile`] or arrays give a [`Table`], [`TableEvidence`] gives its column
//! types, and an [`Encoder`] gives [`EncodedFeatures`].
//!
//! A [`Table`] retains the source text of its cells. Column types are inferred once, during
//! [`Encoder::fit`], and every later table is parsed with those types, regardless of its contents.

mod array;
mod csr;
mod dataset;
mod encode;
mod encoded_features;
mod error;
mod features;
mod fold_assignment;
mod hash;
mod huge_pages;
mod io;
mod labels;
pub mod parallel;
mod parse;
mod schema;
mod shard_store;
mod smooth_clip;
mod split;
mod table;
mod target_encoding;
mod vocabulary;

pub use array::{Number, find_non_finite};
/// The Arrow crate whose record batches [`Table::from_arrow`] reads.
pub use arrow_array;
pub use csr::Csr;
pub use dataset::Dataset;
pub use encode::{
    CalendarField, Coding, Column, ColumnCounts, Dependence, Drift, DriftKind, Encoder,
    EncodingMode, InputLayout, InputOffsets, LevelCounts, Numbers, Profile, RowEncoder,
    SegmentLimits, Segments, TableStatistics, TrainingRows, Unfamiliar, complete_encoder,
    count_numeric_embeddings, format_value,
};
pub use encoded_features::{EncodedFeatures, InputOverrides, RowMajor};
pub use error::{Error, Hint, Result};
pub use features::{AsFeatures, Features, Flat, SparseStatistics};
pub use fold_assignment::{FoldAssignment, connect_groups};
pub use hash::{hash_values, mix_hash};
pub use huge_pages::release_free_memory;
pub use io::{Chunk, DataFile, KeptColumn, OutputColumn, OutputFile, ParquetWriter, Sample};
pub use labels::{AsLabels, Label, Labels, LabelsInternals, MAX_CLASS_COUNT};
pub use parse::{
    boolean::BOOLEAN_SPELLINGS, date::DateOrder, decimal::Decimal, missing::MissingValues,
};
pub use schema::{ColumnType, Schema, TableEvidence, Unused, ValueFormat, ValueKind, ValueSummary};
pub use shard_store::{Shard, ShardStore};
pub use smooth_clip::MAX_UNCLIPPED_MAGNITUDE;
pub use split::{create_grouped_folds, create_stratified_folds, split_stratified};
pub use table::{OnInvalid, Table};
pub use target_encoding::{
    Comparison, CountTable, CrossFitted, CrossFitting, KeyFeature, StoredArrays,
    StoredTargetEncoding, TargetEncoding,
};
pub use vocabulary::{SpellingRule, Vocabulary};
