//! Encoding of features as network inputs.

mod calendar;
mod categorical;
mod coding;
mod column_binding;
mod column_inputs;
mod column_sample;
pub mod complete_encoder;
mod diagnostics;
mod encoder;
mod fitting;
mod index_base;
mod label_dependence;
mod new_levels;
mod numeric;
mod profile;
mod row_encoder;
mod row_hash;
mod segments;
mod serialization;
mod stored_schema;
mod target_fitting;
mod target_inputs;
mod text;
mod training_rows;
mod wide_tables;

pub use calendar::CalendarField;
pub use coding::{Coding, Column, EncodingMode, Numbers};
pub use encoder::{Encoder, InputLayout, InputOffsets};
pub use fitting::TableStatistics;
pub use label_dependence::Dependence;
pub use new_levels::LevelCounts;
pub use profile::{ColumnCounts, Drift, DriftKind, Profile, Unfamiliar};
pub use row_encoder::RowEncoder;
pub use segments::{SegmentLimits, Segments, format_value};
pub use training_rows::TrainingRows;
pub use wide_tables::count_numeric_embeddings;
