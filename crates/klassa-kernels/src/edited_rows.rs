//! Rows that are given as changes to earlier rows, so that the first layer costs only the changes.

use std::ops::Range;

use crate::{Cpu, EmbeddingLayout, EmbeddingTables, Matrix, cpu};

/// The row that the edits of a row apply to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOrigin {
    /// No row: the edits set every non-zero input and every embedded one. The result is the new anchor.
    Empty,
    /// The latest row with the origin `Empty`.
    Anchor,
    /// The preceding row.
    Previous,
}

/// A change of one input. The index counts the dense values first, and then the category indices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InputEdit {
    /// The input index.
    pub input: usize,
    /// The value in the origin row, or `None` for [`RowOrigin::Empty`].
    pub old_value: Option<f32>,
    /// The new value.
    pub new_value: f32,
}

/// A sequence of rows, of which the first has the origin [`RowOrigin::Empty`].
#[derive(Clone, Debug, Default)]
pub struct EditedRows {
    /// The origin of each row, and the end of its edits.
    rows: Vec<(RowOrigin, usize)>,
    edits: Vec<InputEdit>,
}

impl EditedRows {
    /// Adds `edits` to the row that the next call of [`EditedRows::end_row`] completes.
    pub fn add_edits(&mut self, edits: impl IntoIterator<Item = InputEdit>) {
        self.edits.extend(edits);
    }

    /// Returns whether edits were added since the last row.
    pub fn has_pending_edits(&self) -> bool {
        self.edits.len() > self.rows.last().map_or(0, |row| row.1)
    }

    /// Completes a row.
    pub fn end_row(&mut self, origin: RowOrigin) {
        self.rows.push((origin, self.edits.len()));
    }

    /// Returns the number of completed rows.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Returns the origin and the edits of `row`.
    #[inline]
    pub fn get_row(&self, row: usize) -> (RowOrigin, &[InputEdit]) {
        let ((origin, end), start) =
            (self.rows[row], row.checked_sub(1).map_or(0, |previous| self.rows[previous].1));
        (origin, &self.edits[start..end])
    }
}

/// The parameters from a network's inputs to the sums of its first dense layer.
#[derive(Clone, Copy, Debug)]
pub struct FirstLayer<'a> {
    /// The embedding that precedes the layer, if any.
    pub embedding: Option<(EmbeddingLayout, EmbeddingTables<'a>)>,
    /// The weights, with shape inputs × units.
    pub weights: &'a Matrix,
    /// One row of biases.
    pub bias: &'a Matrix,
}

/// The sums of the anchor and of the last row, which carry over between consecutive row ranges.
#[derive(Debug, Default)]
pub struct EditState {
    pub(crate) anchor_sums: Vec<f32>,
    pub(crate) previous_sums: Vec<f32>,
}

impl Cpu {
    /// Writes the sums of `layer` for the `range` of `rows` to `output`. Unless the range starts at 0,
    /// `state` must be that of the range before it.
    pub fn sum_edited_rows(
        &self,
        layer: FirstLayer<'_>,
        rows: &EditedRows,
        range: Range<usize>,
        state: &mut EditState,
        output: &mut Matrix,
    ) {
        cpu::sum_edited_rows(
            self,
            layer,
            rows,
            range.clone(),
            state,
            output.resize_on_cpu(range.len()),
        );
    }
}
