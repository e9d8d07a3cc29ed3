//! The column layout of an embedded row.

/// The embedding dimension of a numeric input.
pub const NUMERIC_EMBEDDING_WIDTH: usize = 4;

/// The embedding dimension of a categorical input.
pub const CATEGORICAL_EMBEDDING_WIDTH: usize = 8;

/// The number of inputs of each kind in a row, in column order.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddingLayout {
    /// Inputs that are not embedded.
    pub plain_count: usize,
    /// Inputs with a piecewise-linear embedding. Each is a fractional knot index, starting at 0.
    pub numeric_count: usize,
    /// Inputs that are category indices.
    pub categorical_count: usize,
}

impl EmbeddingLayout {
    /// Returns the width of an embedded row.
    pub fn output_count(self) -> usize {
        self.plain_count
            + self.numeric_count * NUMERIC_EMBEDDING_WIDTH
            + self.categorical_count * CATEGORICAL_EMBEDDING_WIDTH
    }
}
