//! Parsed rows of a file, independent of its format.

use super::kept_column::KeptColumn;
use crate::{AsFeatures, Csr, Features, Result, Table};

/// Some or all rows of a [`DataFile`](crate::DataFile): a table or a sparse matrix.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// Contains only the labels and the weights if `sparse` is set.
    pub(crate) table: Table,
    pub(crate) sparse: Option<Csr>,
    pub(super) kept_columns: Vec<KeptColumn>,
}

impl Chunk {
    /// Returns the row count.
    pub fn rows(&self) -> usize {
        self.table.row_count
    }

    /// Returns the table, or `None` if the rows are sparse.
    pub fn table(&self) -> Option<&Table> {
        self.sparse.is_none().then_some(&self.table)
    }

    /// Returns the number of rows that were dropped because they contained only delimiters.
    pub fn empty_rows(&self) -> usize {
        self.table.source_map.as_ref().map_or(0, |map| map.empty_row_count)
    }

    /// Returns the number of rows that were dropped because they repeat the header.
    pub fn repeated_header_count(&self) -> usize {
        self.table.source_map.as_ref().map_or(0, |map| map.repeated_header_count)
    }

    /// Returns the columns that [`DataFile::keep`](crate::DataFile::keep) names.
    pub fn kept_columns(&self) -> &[KeptColumn] {
        &self.kept_columns
    }

    /// Returns the one-based line number at which row `row_index` starts, or for Parquet and Arrow its
    /// one-based row number.
    pub fn line(&self, row_index: usize) -> u64 {
        self.table.source_map.as_ref().map_or(0, |map| map.get_line_number(row_index))
    }

    /// Returns the table, or an error if the rows are sparse.
    pub fn into_table(self) -> Result<Table> {
        match self.sparse {
            Some(_) => Err(self.table.create_error("expected a table, found a LIBSVM file")),
            None => Ok(self.table),
        }
    }

    /// Returns the approximate memory usage in bytes.
    pub(super) fn estimate_memory_usage(&self) -> usize {
        let line_number_size = 8 * self.rows();
        let column_size: usize = self.table.columns.iter().map(|column| column.byte_count()).sum();
        let sparse_size =
            self.sparse.as_ref().map_or(0, |matrix| 8 * matrix.entries.len() + 16 * matrix.rows());
        line_number_size + column_size + sparse_size
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.kept_columns.clear();
        self.table.append(&other.table);
        if let Some((matrix, other_matrix)) = self.sparse.as_mut().zip(other.sparse.as_ref()) {
            matrix.append(other_matrix);
        }
    }

    /// Keeps only the rows at `row_indices`. Copies one column at a time to limit peak memory.
    pub(super) fn retain_rows(&mut self, row_indices: &[usize]) {
        self.table.columns.iter_mut().for_each(|column| *column = column.select_rows(row_indices));
        self.table.source_map =
            self.table.source_map.as_ref().map(|map| map.select_rows(row_indices));
        self.table.row_count = row_indices.len();
        self.sparse = self.sparse.as_ref().map(|matrix| matrix.select_rows(row_indices));
    }
}

impl From<Table> for Chunk {
    fn from(table: Table) -> Self {
        Self { table, sparse: None, kept_columns: Vec::new() }
    }
}

impl AsFeatures for Chunk {
    fn as_features(&self) -> Result<Features<'_>> {
        self.sparse.as_ref().map_or_else(|| self.table.as_features(), Csr::as_features)
    }
}
