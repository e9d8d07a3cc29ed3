//! Model evaluation on labeled data: metrics, segments, cross-validation and permutation importance.

mod cross_validation;
mod diagnostics;
mod fold_splitting;
mod importance;
mod scoring;
mod segment_scores;
mod streamed_folds;

pub use cross_validation::{CrossValidation, FoldScores};
pub use diagnostics::{Diagnostics, WeakSegment};
pub use importance::Importance;
pub use segment_scores::{Segment, SegmentScores};
pub(crate) use segment_scores::{SegmentTally, list_outcomes};
