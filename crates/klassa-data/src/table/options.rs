//! User settings that affect how the cells of a table are interpreted.

use crate::parse::{date::DateOrder, decimal::Decimal, missing::MissingValues};

/// The treatment of a cell that is not of its column's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnInvalid {
    /// Return an error with the line and the column.
    #[default]
    Error,
    /// Read it as a missing value, and count it.
    Missing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CellOptions {
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub missing_values: MissingValues,
    pub is_case_sensitive: bool,
    pub on_invalid: OnInvalid,
}
