//! The error type of this crate.

/// Invalid input to a metric, or a device failure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The row count and the label count differ.
    #[error("length mismatch: got {rows} rows but {labels} labels")]
    Lengths {
        /// The row count.
        rows: usize,
        /// The label count.
        labels: usize,
    },
    /// A label is not a valid class index.
    #[error("row {row}: label {label} is out of range for {classes} classes")]
    LabelOutOfRange {
        /// The zero-based index of the first invalid row.
        row: usize,
        /// The invalid label.
        label: i64,
        /// The class count.
        classes: usize,
    },
    /// A logit is NaN or infinite.
    #[error("row {row}: a logit is not finite")]
    NotFinite {
        /// The zero-based index of the first invalid row.
        row: usize,
    },
    /// The logit count is not a multiple of the class count.
    #[error("the length of `logits` ({logits}) must be a multiple of the class count ({classes})")]
    PartialRow {
        /// The logit count.
        logits: usize,
        /// The class count.
        classes: usize,
    },
    /// The row count and the weight count differ.
    #[error("length mismatch: got {rows} rows but {weights} weights")]
    WeightCount {
        /// The row count.
        rows: usize,
        /// The weight count.
        weights: usize,
    },
    /// A weight is negative, NaN or greater than `f32::MAX`.
    #[error("row {row}: a weight must be between 0 and 3.4e38, got {weight}")]
    BadWeight {
        /// The zero-based index of the first invalid row.
        row: usize,
        /// The invalid weight.
        weight: f64,
    },
    /// The input has no row with a positive weight.
    #[error("empty input: there are no rows, or every weight is 0")]
    Empty,
    /// The operands of a merge have different classes.
    #[error("cannot merge: `self` and `other` have different classes")]
    DifferentClasses,
    /// The operands of a merge have different decision rules.
    #[error("cannot merge: `self` and `other` have different decision rules")]
    DifferentDecisionRules,
    /// A device operation failed.
    #[error("device operation failed: {0}")]
    Device(String),
}
