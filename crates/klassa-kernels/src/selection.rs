//! The rows and targets of one member's batch.

use crate::Dropout;

/// The rows of one member's batch.
#[derive(Clone, Copy, Debug)]
pub struct RowSelection<'a> {
    /// The dense values of all the rows of the data set.
    pub values: &'a [f32],
    /// Their category indices.
    pub categories: &'a [u32],
    /// Replaces some of the dense values. Its range must be the same for all members.
    pub overrides: ValueOverrides<'a>,
    /// The indices of the selected rows.
    pub rows: &'a [usize],
    /// Applied to the dense values of the batch.
    pub dropout: Option<Dropout>,
}

/// Values that replace consecutive dense values in each row of a data set. The default replaces none.
#[derive(Clone, Copy, Debug, Default)]
pub struct ValueOverrides<'a> {
    /// The index in a row of the first value that is replaced.
    pub offset: usize,
    /// The number of values that are replaced in each row.
    pub count: usize,
    /// The replacements of all the rows.
    pub values: &'a [f32],
}

impl<'a> ValueOverrides<'a> {
    #[inline]
    pub(crate) fn get_row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.count..][..self.count]
    }

    /// Writes the replacements of `row` to `output`, a copy of that row.
    #[inline]
    pub(crate) fn apply_to_row(self, row: usize, output: &mut [f32]) {
        if self.count > 0 {
            output[self.offset..][..self.count].copy_from_slice(self.get_row(row));
        }
    }
}

/// The labels and weights of one member's batch.
#[derive(Clone, Copy, Debug)]
pub struct TargetSelection<'a> {
    /// The class of every row of the data set. Each is a column of the logits.
    pub labels: &'a [u32],
    /// The loss weight of every row of the data set. `None` means 1.
    pub weights: Option<&'a [f32]>,
    /// The indices of the batch's rows.
    pub rows: &'a [usize],
}

impl TargetSelection<'_> {
    pub(crate) fn get_weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}

/// One batch's labels and weights, gathered on the host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Targets<'a> {
    pub labels: &'a [u32],
    pub weights: &'a [f32],
    /// The label smoothing: the fraction of each target that is distributed uniformly over the
    /// classes.
    pub smoothing: f32,
}
