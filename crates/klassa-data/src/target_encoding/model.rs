//! The fitted target encoding, and the layout of its inputs.

use std::ops::Range;

use super::{
    comparison::Comparison, count_table::CountTable, key_feature::KeyFeature, text_model::TextModel,
};

/// The inputs that depend on the training labels: those of each [`CountTable`], then the scores of
/// each text column, then those of each [`Comparison`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetEncoding {
    pub(super) tables: Vec<CountTable>,
    pub(super) text_model: Option<TextModel>,
    pub(super) comparisons: Vec<Comparison>,
    /// The truncated hashes of the rows whose labels it contains, in ascending order.
    pub(super) row_hashes: Vec<u32>,
}

impl TargetEncoding {
    /// Returns the total number of inputs.
    pub fn input_count(&self) -> usize {
        self.count_cross_fitted_inputs() + self.comparisons.len() * Comparison::INPUT_COUNT
    }

    /// Returns the number of leading inputs whose values are computed from the labels.
    pub(crate) fn count_cross_fitted_inputs(&self) -> usize {
        let text_count =
            self.text_model.as_ref().map_or(0, |model| model.columns.len() * model.output_count);
        self.count_table_inputs() + text_count
    }

    fn count_table_inputs(&self) -> usize {
        self.tables.iter().map(CountTable::input_count).sum()
    }

    /// Iterates over the count tables, each with the range of its inputs.
    pub(super) fn iter_tables(&self) -> impl Iterator<Item = (&CountTable, Range<usize>)> {
        self.tables.iter().scan(0, |end, table| {
            *end += table.input_count();
            Some((table, *end - table.input_count()..*end))
        })
    }

    /// Iterates over the count tables and the comparisons, each with the range of its inputs.
    pub fn iter_key_features(&self) -> impl Iterator<Item = (KeyFeature<'_>, Range<usize>)> {
        let starts = (self.count_cross_fitted_inputs()..).step_by(Comparison::INPUT_COUNT);
        let comparisons = self.comparisons.iter().zip(starts).map(|(comparison, start)| {
            (KeyFeature::Comparison(comparison), start..start + Comparison::INPUT_COUNT)
        });
        self.iter_tables()
            .map(|(table, range)| (KeyFeature::Counts(table), range))
            .chain(comparisons)
    }

    /// Iterates over the indices of the text columns, each with the range of its inputs.
    pub fn iter_text_columns(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.text_model.iter().flat_map(|model| {
            let starts = (self.count_table_inputs()..).step_by(model.output_count);
            let ranges = starts.map(|start| start..start + model.output_count);
            model.columns.iter().copied().zip(ranges)
        })
    }

    /// Returns the distinct indices of the columns that the count tables and the comparisons read.
    pub fn list_key_columns(&self) -> Vec<usize> {
        let mut columns: Vec<_> =
            self.iter_key_features().flat_map(|(feature, _)| feature.columns()).copied().collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Adds the scores of `text`, from the text column at `position`, to `scores`.
    pub(crate) fn add_text_scores(&self, position: usize, text: &str, scores: &mut [f32]) {
        self.text_model.iter().for_each(|model| model.add_scores(position, text, scores));
    }

    /// Returns whether it contains the label of a row with `row_hash`.
    pub fn contains_row(&self, row_hash: u64) -> bool {
        self.row_hashes.binary_search(&(row_hash as u32)).is_ok()
    }
}
