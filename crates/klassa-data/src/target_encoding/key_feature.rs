//! The inputs that are computed from the keys of one or two columns.

use super::{comparison::Comparison, count_table::CountTable};

/// A group of inputs that is computed from the keys of one or two columns.
#[derive(Clone, Copy, Debug)]
pub enum KeyFeature<'a> {
    /// Class statistics.
    Counts(&'a CountTable),
    /// The comparison of two numbers.
    Comparison(&'a Comparison),
}

impl<'a> KeyFeature<'a> {
    /// Returns the indices of the columns.
    pub fn columns(self) -> &'a [usize] {
        match self {
            Self::Counts(table) => &table.columns,
            Self::Comparison(comparison) => &comparison.columns,
        }
    }

    /// Returns the number of network inputs.
    pub fn input_count(self) -> usize {
        match self {
            Self::Counts(table) => table.input_count(),
            Self::Comparison(_) => Comparison::INPUT_COUNT,
        }
    }

    /// Writes the inputs of a row, given its key in each column.
    pub fn write_inputs(self, get_key: impl Fn(usize) -> u32, inputs: &mut [f32]) {
        match self {
            Self::Counts(table) => table.write_inputs(table.create_key(get_key), inputs),
            Self::Comparison(comparison) => {
                comparison.write_inputs(comparison.columns.map(get_key), inputs)
            }
        }
    }
}
