//! Computed columns of prediction output.

/// The cells of one or more adjacent output columns, for some rows.
#[derive(Clone, Debug)]
pub enum OutputColumn<'a> {
    /// A list of names, and each row's index in it.
    Categories(&'a [String], Vec<usize>),
    /// The text of each row.
    Text(Vec<String>),
    /// A column count, and that many finite numbers for each row.
    Numbers(usize, Vec<f32>),
}

impl OutputColumn<'_> {
    /// Returns the number of rows.
    pub fn row_count(&self) -> usize {
        match self {
            Self::Categories(_, indices) => indices.len(),
            Self::Text(cells) => cells.len(),
            Self::Numbers(column_count, values) => values.len() / column_count,
        }
    }
}
