//! The predictions and the scores of the rows that a fit held out.

use klassa_metrics::Report;
use ndarray::Array2;
use serde::Serialize;

/// How the held-out rows relate to the training rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Split {
    /// Random rows. Copies of a row stay together.
    RandomRows,
    /// Whole groups.
    NewGroups,
    /// The latest rows.
    LaterRows,
    /// A validation set that the caller gave.
    ValidationSet,
}

/// The rows that a fit held out. Each is predicted by networks that did not train on it, at an epoch
/// and a temperature that other rows selected. Any decision rule is fitted on these rows themselves.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HeldOut {
    /// Which rows were held out.
    pub split: Split,
    /// Their scores.
    pub report: Report,
    /// Their ascending indices in the training data, or in the validation set.
    pub row_indices: Vec<usize>,
    /// Their out-of-fold probabilities, with shape rows × classes.
    pub probabilities: Array2<f32>,
    /// The class indices that the decision rule selects, from logits multiplied by `sharpening_factor`.
    pub predicted_classes: Vec<u32>,
    /// The factor by which the ensemble is more confident than the networks behind `probabilities`.
    pub sharpening_factor: f32,
    /// Their true class indices.
    pub labels: Vec<u32>,
    /// Their row weights.
    pub weights: Vec<f64>,
    /// The number of rows that the indices refer to, including those that were not held out.
    pub total_row_count: usize,
}
