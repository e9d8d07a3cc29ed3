//! The input of a forward pass.

use std::ops::Range;

use klassa_data::{ColumnCounts, EncodedFeatures, RowEncoder, RowMajor};
use klassa_kernels::{EditedRows, RowOrigin};
use klassa_train::BatchRows;

use crate::error::Result;

/// Provides encoded rows to a forward pass, one block at a time.
pub(crate) trait RowSource: Sync {
    /// Encodes `row_range`, and adds the counts of its values to the per-column `column_counts`.
    fn encode_block(
        &self,
        row_range: Range<usize>,
        column_counts: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'_>>;

    /// Formats the location of a row for an error message.
    fn format_location(&self, row_index: usize) -> String;
}

impl RowSource for RowEncoder<'_> {
    fn encode_block(
        &self,
        row_range: Range<usize>,
        column_counts: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'_>> {
        Ok(self.encode(row_range, column_counts)?)
    }

    fn format_location(&self, row_index: usize) -> String {
        self.format_row_location(row_index)
    }
}

impl RowSource for BatchRows<'_> {
    fn encode_block(
        &self,
        row_range: Range<usize>,
        _: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'_>> {
        let rows = &self.rows[row_range];
        let mut block = self.features.select_rows(rows);
        if let Some(overrides) = self.overrides {
            let outputs = block.dense.values.to_mut().chunks_mut(block.dense.column_count);
            rows.iter().zip(outputs).for_each(|(&row, inputs)| overrides.apply_to_row(row, inputs));
        }
        Ok(block)
    }

    fn format_location(&self, row_index: usize) -> String {
        format!("row {}", self.rows[row_index])
    }
}

/// Expands edited rows to whole ones, for a model that cannot apply the edits to its first layer.
pub(super) struct ExpandedRows<'a> {
    pub rows: &'a EditedRows,
    /// The number of dense values and of category indices per row.
    pub column_counts: [usize; 2],
}

impl RowSource for ExpandedRows<'_> {
    fn encode_block(
        &self,
        row_range: Range<usize>,
        _: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'_>> {
        let [dense_count, category_count] = self.column_counts;
        let first_row =
            (0..=row_range.start).rfind(|&row| self.rows.get_row(row).0 == RowOrigin::Empty);
        let (mut anchor, mut inputs) = (Vec::new(), vec![0.0; dense_count + category_count]);
        let (mut dense, mut categories) = (Vec::new(), Vec::new());
        for row in first_row.unwrap_or(0)..row_range.end {
            let (origin, edits) = self.rows.get_row(row);
            match origin {
                RowOrigin::Empty => inputs.fill(0.0),
                RowOrigin::Anchor => inputs.clone_from(&anchor),
                RowOrigin::Previous => {}
            }
            edits.iter().for_each(|edit| inputs[edit.input] = edit.new_value);
            if origin == RowOrigin::Empty {
                anchor.clone_from(&inputs);
            }
            if row >= row_range.start {
                dense.extend(&inputs[..dense_count]);
                categories.extend(inputs[dense_count..].iter().map(|&index| index as u32));
            }
        }
        let (dense, categories) =
            (RowMajor::new(dense, dense_count), RowMajor::new(categories, category_count));
        Ok(EncodedFeatures { dense, categories, tokens: None })
    }

    fn format_location(&self, _: usize) -> String {
        "a row with values from another row".into()
    }
}
