//! Fitting the target encoding of an encoder.

use super::{coding::Coding, encoder::Encoder, target_inputs::find_binding};
use crate::{
    error::Result,
    features::Features,
    table::Table,
    target_encoding::{
        CORPUS_BYTES_PER_CHARACTER, CrossFitted, CrossFitting, KeyColumn, KeyKind, TargetSources,
        fit_target_encoding,
    },
};

impl Encoder {
    /// Fits the target encoding on `features`, and returns the inputs that training must use in its
    /// place. With `is_update`, the existing encoding keeps its inputs and learns the new rows.
    pub fn fit_target_encoding(
        &mut self,
        features: &Features<'_>,
        fitting: &CrossFitting<'_>,
        is_update: bool,
    ) -> Result<CrossFitted> {
        if self.columns().is_empty() {
            return Ok(CrossFitted::default());
        }
        let bindings = self.bind_features(features)?.bindings;
        let columns = self.input_order.iter().map(|&index| (index, &self.columns[index].coding));
        let create_key_column = |(index, coding): (usize, &Coding)| {
            let kind = match coding {
                Coding::Number(numbers) if numbers.dates => KeyKind::Date,
                Coding::Number(_) => KeyKind::Number,
                _ => coding.get_levels().map(|_| KeyKind::Category)?,
            };
            Some(KeyColumn { index, kind })
        };
        let sources = TargetSources {
            key_columns: columns.clone().filter_map(create_key_column).collect(),
            text_columns: columns
                .filter(|(_, coding)| coding.is_text())
                .map(|(index, _)| index)
                .collect(),
            read_keys: &|column, rows| find_binding(&bindings, column).read_keys(rows),
            get_text: &|column, row| find_binding(&bindings, column).get_text(row),
        };
        let previous = is_update.then(|| &**self.target_encoding());
        let (encoding, cross_fitted) = fit_target_encoding(&sources, fitting, previous)?;
        drop(bindings);
        self.set_target_encoding(encoding.into());
        Ok(cross_fitted)
    }

    /// Estimates the memory that fitting the text model takes for each row.
    pub fn estimate_corpus_bytes(&self) -> usize {
        let lengths = self.columns.iter().map(|column| match column.coding {
            Coding::Text { mean_length } => mean_length as usize,
            _ => 0,
        });
        CORPUS_BYTES_PER_CHARACTER * lengths.sum::<usize>()
    }

    /// Returns an upper bound on [`Encoder::estimate_corpus_bytes`] for an encoder of `features`.
    pub fn get_max_corpus_bytes(features: &Features<'_>) -> usize {
        CORPUS_BYTES_PER_CHARACTER * features.as_table().map_or(0, Table::count_text_bytes_per_row)
    }

    /// Returns the keys of the column at `column_index` in all rows of `features`, for its count tables and comparisons.
    pub fn read_keys(&self, features: &Features<'_>, column_index: usize) -> Result<Vec<u32>> {
        let rows = Vec::from_iter(0..features.row_count());
        find_binding(&self.bind_features(features)?.bindings, column_index).read_keys(&rows)
    }
}
