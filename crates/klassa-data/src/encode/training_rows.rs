//! The rows that an encoder is fitted on.

/// A selection of rows, with the class and the weight of every row.
#[derive(Clone, Copy, Debug)]
pub struct TrainingRows<'a> {
    /// The selected rows.
    pub indices: &'a [usize],
    /// The class index of each row, which decides whether letter case matters in a column.
    pub labels: &'a [u32],
    /// The weight of each row, or `None` for equal weights.
    pub weights: Option<&'a [f64]>,
}

impl TrainingRows<'_> {
    pub(super) fn get_weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}
