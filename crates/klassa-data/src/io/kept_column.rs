//! Input columns that are copied to the output unchanged.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};

use super::arrow::format_values;
use crate::{Error, Result};

/// The exact cells of one column of a chunk, with their type if the format has types.
#[derive(Clone, Debug)]
pub struct KeptColumn {
    /// The declared type, which may differ from that of `values` in its string layout.
    pub(super) field: Field,
    pub(super) values: ArrayRef,
}

impl KeptColumn {
    pub(super) fn from_text(cells: impl Iterator<Item = Option<impl AsRef<str>>>) -> Self {
        Self {
            field: Field::new("", DataType::Utf8, true),
            values: Arc::new(cells.collect::<StringArray>()),
        }
    }

    /// Returns the text of each cell. A null is an empty string.
    pub fn format_cells(&self) -> Result<Vec<String>> {
        let mut cells = Vec::with_capacity(self.values.len());
        format_values(&self.values, |text| cells.push(text.into()))
            .map_err(|error| Error::new(format_args!("column {:?}", self.field.name()), error))?;
        Ok(cells)
    }
}
