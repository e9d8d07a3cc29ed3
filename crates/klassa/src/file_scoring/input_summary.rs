//! Counts of input values that differ from the training data.

use klassa_data::{ColumnCounts, Features};

use crate::{Chunk, Classifier, Drift, Predictions, Unfamiliar, inference::list_unfamiliar};

/// Counts of the rows that a model was applied to, and of their unfamiliar values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputSummary {
    /// Number of predicted rows.
    pub row_count: usize,
    /// Number of rows that were skipped because every cell was empty.
    pub empty_row_count: usize,
    /// Number of rows that were skipped because they repeat the header.
    pub repeated_header_count: usize,
    /// Whether the input was a table, as opposed to sparse rows. A model without
    /// [column names](crate::Classifier::has_column_names) matches a table's columns by position.
    pub is_table: bool,
    /// Indexed by model column.
    column_counts: Vec<ColumnCounts>,
}

impl InputSummary {
    /// Summarises `chunk`, given the `predictions` for it.
    pub fn new(chunk: &Chunk, predictions: &Predictions<'_>) -> Self {
        Self {
            row_count: chunk.rows(),
            empty_row_count: chunk.empty_rows(),
            repeated_header_count: chunk.repeated_header_count(),
            is_table: chunk.table().is_some(),
            column_counts: predictions.column_counts.clone(),
        }
    }

    pub(crate) fn from_counts(features: &Features<'_>, column_counts: Vec<ColumnCounts>) -> Self {
        Self {
            row_count: features.row_count(),
            is_table: features.as_table().is_some(),
            column_counts,
            ..Self::default()
        }
    }

    /// Iterates over the columns that had unseen categories or unexpected missing values. As in
    /// [`Predictions::unfamiliar`], each index refers to
    /// [`Classifier::columns`](crate::Classifier::columns).
    pub fn unfamiliar(&self) -> impl Iterator<Item = (usize, Unfamiliar)> {
        list_unfamiliar(&self.column_counts)
    }

    /// Returns [`Predictions::drift`] for all the rows, which `model` must have predicted.
    pub fn drift(&self, model: &Classifier) -> Vec<Drift> {
        model.encoder.detect_drift(&self.column_counts, self.row_count)
    }

    /// Adds the counts of another chunk of the same file.
    pub(super) fn merge(&mut self, other: &Self) {
        self.row_count += other.row_count;
        self.empty_row_count += other.empty_row_count;
        self.repeated_header_count += other.repeated_header_count;
        self.is_table |= other.is_table;
        for (column_index, counts) in other.column_counts.iter().enumerate() {
            counts.add_to_totals(&mut self.column_counts, column_index);
        }
    }
}
