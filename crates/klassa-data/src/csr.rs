//! Sparse matrices in compressed sparse row (CSR) format.

use std::{fmt::Debug, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{
    array::Number,
    error::{Error, Result},
    table::SourceMap,
};

/// The maximum number of columns in a sparse matrix.
pub(crate) const MAX_SPARSE_COLUMN_COUNT: usize = 100_000_000;

/// A compressed sparse row matrix, like SciPy's `csr_matrix`. It is never converted to dense form.
///
/// ```
/// # use klassa_data::Csr;
/// // 0 2 0
/// // 5 0 1
/// let x = Csr::new(3, &[0, 1, 3], &[1, 0, 2], &[2.0, 5.0, 1.0])?;
/// assert_eq!((x.rows(), x.columns()), (2, 3));
/// # Ok::<(), klassa_data::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Csr {
    pub(crate) column_count: usize,
    /// The offset of each row in `entries`, followed by the entry count.
    pub(crate) row_offsets: Vec<usize>,
    pub(crate) entries: Vec<(u32, f32)>,
    #[serde(skip)]
    pub(crate) file: Option<SparseSource>,
}

/// The LIBSVM file that a matrix was read from.
#[derive(Clone, Debug)]
pub(crate) struct SparseSource {
    pub source_map: SourceMap,
    /// The index that column 0 has in the file.
    pub index_base: u32,
    /// Whether the user set `index_base`. Otherwise it is 1, unless the file has the index 0.
    pub is_base_declared: bool,
    /// For a later chunk, the result of [`Csr::get_index_range`] for the first chunk.
    pub first_chunk_range: Option<Range<usize>>,
}

impl Csr {
    /// Creates a matrix whose row r has the `values` in `indptr[r]..indptr[r + 1]`, at the 0-based
    /// column `indices` in the same range. Duplicate entries are summed.
    pub fn new<P, I>(
        column_count: usize,
        indptr: &[P],
        indices: &[I],
        values: &[impl Number],
    ) -> Result<Self>
    where
        P: Copy + TryInto<usize>,
        I: Copy + TryInto<usize> + Debug,
    {
        let row_offsets: Vec<usize> =
            indptr.iter().map(|&offset| offset.try_into().unwrap_or(usize::MAX)).collect();
        validate_shape(column_count, &row_offsets, indices.len(), values.len())?;
        let convert_entry = |(entry_index, (&index, &value)): (usize, (&I, &_))| {
            let column = index.try_into().unwrap_or(usize::MAX);
            let value = Into::<f64>::into(value);
            let message = match (column < column_count, (value as f32).is_finite()) {
                (true, true) => return Ok((column as u32, value as f32)),
                (false, _) => format!("out of range for {column_count} columns"),
                (true, false) => format!("{value:e} is not a finite number less than 3.4e38"),
            };
            let row = row_offsets.partition_point(|&offset| offset <= entry_index) - 1;
            Err(Error::new(format_args!("row {row}, column {index:?}"), message))
        };
        let entries =
            indices.iter().zip(values).enumerate().map(convert_entry).collect::<Result<_>>()?;
        Ok(Self { column_count, row_offsets, entries, file: None })
    }

    /// Returns the number of rows.
    pub fn rows(&self) -> usize {
        self.row_offsets.len() - 1
    }

    /// Returns the number of columns. For a file, its highest index determines this.
    pub fn columns(&self) -> usize {
        self.column_count
    }

    /// Returns the (column, value) entries of `row`. Panics if `row` is out of range.
    pub fn row(&self, row: usize) -> &[(u32, f32)] {
        &self.entries[self.row_offsets[row]..self.row_offsets[row + 1]]
    }

    /// Returns the index that column 0 has in the source file, or 1 if there is no file.
    pub(crate) fn index_base(&self) -> u32 {
        self.file.as_ref().map_or(1, |file| file.index_base)
    }

    /// Returns the indices that the columns have in the source file.
    pub(crate) fn get_index_range(&self) -> Range<usize> {
        self.index_base() as usize..self.index_base() as usize + self.column_count
    }

    /// Appends the rows of another chunk of the same file. The result is 0-based if either is.
    pub(crate) fn append(&mut self, other: &Self) {
        let index_base = self.index_base().min(other.index_base());
        let (shift, other_shift) =
            (self.index_base() - index_base, other.index_base() - index_base);
        if shift > 0 {
            self.entries.iter_mut().for_each(|(column, _)| *column += shift);
        }
        self.row_offsets
            .extend(other.row_offsets[1..].iter().map(|offset| self.entries.len() + offset));
        self.entries
            .extend(other.entries.iter().map(|&(column, value)| (column + other_shift, value)));
        self.column_count =
            (self.column_count + shift as usize).max(other.column_count + other_shift as usize);
        if let (Some(file), Some(other_file)) = (&mut self.file, &other.file) {
            file.source_map.append(&other_file.source_map);
            file.index_base = index_base;
        }
    }

    /// Copies `rows` into a matrix of `column_count` columns. `map_column` returns the new column of
    /// each entry, or `None` to drop the entry.
    pub(crate) fn remap_columns(
        &self,
        rows: impl Iterator<Item = usize>,
        column_count: usize,
        mut map_column: impl FnMut(u32) -> Option<u32>,
    ) -> Self {
        let (mut row_offsets, mut entries) = (vec![0], Vec::new());
        for row in rows {
            let map_entry = |&(column, value): &(u32, f32)| Some((map_column(column)?, value));
            entries.extend(self.row(row).iter().filter_map(map_entry));
            row_offsets.push(entries.len());
        }
        Self { column_count, row_offsets, entries, file: None }
    }

    /// Returns a copy of `rows`.
    pub(crate) fn select_rows(&self, rows: &[usize]) -> Self {
        let file = self.file.as_ref().map(|file| SparseSource {
            source_map: file.source_map.select_rows(rows),
            first_chunk_range: file.first_chunk_range.clone(),
            ..*file
        });
        Self { file, ..self.remap_columns(rows.iter().copied(), self.column_count, Some) }
    }
}

fn validate_shape(
    column_count: usize,
    row_offsets: &[usize],
    index_count: usize,
    value_count: usize,
) -> Result<()> {
    let message = if column_count > MAX_SPARSE_COLUMN_COUNT {
        format!("`column_count` must be at most {MAX_SPARSE_COLUMN_COUNT}, got {column_count}")
    } else if index_count != value_count {
        format!("length mismatch: {index_count} indices but {value_count} values")
    } else if row_offsets.first() != Some(&0)
        || row_offsets.last() != Some(&value_count)
        || !row_offsets.is_sorted()
    {
        format!("`indptr` must be non-decreasing from 0 to the length of `values` ({value_count})")
    } else {
        return Ok(());
    };
    Err(Error::new("sparse matrix", message))
}
