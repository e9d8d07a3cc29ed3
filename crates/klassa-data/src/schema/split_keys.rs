//! The values of a column outside an encoder: as numbers, or as keys that split rows by group or by time.

use super::{
    evidence::ColumnEvidence, type_inference::infer_time_format, value_format::ValueFormat,
    value_reader::ValueReader,
};
use crate::{
    error::Result,
    hash::hash_text,
    parse::{date::DateOrder, missing::MissingValues},
    table::Table,
};

impl Table {
    /// Returns a hash of each cell of the column `name`, which is equal for all spellings of a value.
    pub fn hash_column(&self, name: &str) -> Result<Vec<u64>> {
        Ok(self.normalize_column(name)?.map(|text| hash_text(&text)).collect())
    }

    /// Returns the plain numbers in the column `name`, with NaN for a missing value.
    pub fn read_numbers(&self, name: &str) -> Result<Vec<f64>> {
        let (column, format) = (self.find_column(name)?, ValueFormat::PLAIN);
        ValueReader::new(self, column, &format, None, MissingValues::default()).read_all()
    }

    /// Returns the dates, durations or numbers in the column `name` as numbers in the same order,
    /// with NaN for a missing value.
    pub fn read_times(&self, name: &str) -> Result<Vec<f64>> {
        self.read_times_in_order(name, None)
    }

    /// Like [`Table::read_times`], with the `date_order` of the rest of the file for dates that show none.
    pub fn read_times_in_order(
        &self,
        name: &str,
        date_order: Option<DateOrder>,
    ) -> Result<Vec<f64>> {
        let (column, mut format) = self.infer_time_column(name)?;
        format.date_order = date_order.or(format.date_order);
        ValueReader::new(self, column, &format, None, self.options.missing_values.clone())
            .read_all()
    }

    /// Returns the order of day and month that the column `name` shows or was given, if any.
    pub fn infer_date_order(&self, name: &str) -> Result<Option<DateOrder>> {
        Ok(self.infer_time_column(name)?.1.date_order)
    }

    fn infer_time_column(&self, name: &str) -> Result<(usize, ValueFormat)> {
        let column = self.find_column(name)?;
        Ok((
            column,
            infer_time_format(self, column, &ColumnEvidence::collect(self, column, self.rows())),
        ))
    }
}
