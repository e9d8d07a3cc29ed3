//! A batch of sparse rows in host memory.

/// A compressed sparse row matrix of (column, value) entries.
#[derive(Debug, Default)]
pub(crate) struct CsrMatrix {
    /// The end offset of each row in `entries`.
    pub row_ends: Vec<usize>,
    pub entries: Vec<(u32, f32)>,
}

impl CsrMatrix {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[(u32, f32)] {
        &self.entries[row.checked_sub(1).map_or(0, |previous_row| self.row_ends[previous_row])
            ..self.row_ends[row]]
    }
}

/// A batch of sparse rows. Its buffers are reused, and its cost is proportional to the non-zero
/// count.
#[derive(Debug)]
pub struct SparseBatch {
    column_count: usize,
    pub(crate) rows: CsrMatrix,
    /// The distinct columns that have entries.
    touched_columns: Vec<u32>,
    /// One row of (batch row, value) entries for each of `touched_columns`.
    pub(crate) transposed: CsrMatrix,
    /// A counter for each column, zero between batches.
    cursors: Vec<usize>,
}

impl SparseBatch {
    /// Creates an empty batch with `column_count` columns.
    pub fn new(column_count: usize) -> Self {
        let (rows, transposed) = Default::default();
        Self { column_count, rows, touched_columns: Vec::new(), transposed, cursors: Vec::new() }
    }

    /// Returns the row count and column count.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows.row_ends.len(), self.column_count]
    }

    /// Replaces the contents with `rows` of (column, value) entries. Each non-zero is mapped by
    /// `map_value(row, column, value)`. Zeros are omitted.
    pub fn fill(
        &mut self,
        rows: impl Iterator<Item = impl AsRef<[(u32, f32)]>>,
        mut map_value: impl FnMut(usize, usize, f32) -> f32,
    ) {
        for matrix in [&mut self.rows, &mut self.transposed] {
            matrix.row_ends.clear();
            matrix.entries.clear();
        }
        self.touched_columns.clear();
        for (row, entries) in rows.enumerate() {
            let nonzero_entries = entries.as_ref().iter().filter(|(_, value)| *value != 0.0);
            let mapped_entries = nonzero_entries
                .map(|&(column, value)| (column, map_value(row, column as usize, value)));
            self.rows.entries.extend(mapped_entries.filter(|(_, value)| *value != 0.0));
            self.rows.row_ends.push(self.rows.entries.len());
        }
        // The GPU kernels have no bounds checks.
        assert!(self.rows.entries.iter().all(|&(column, _)| (column as usize) < self.column_count));
    }

    /// Groups the entries by column, which the gradient needs.
    pub fn transpose(&mut self) {
        let Self { rows, touched_columns, transposed, cursors, column_count } = self;
        cursors.resize(*column_count, 0);
        // Writing every column and advancing only past new ones avoids an unpredictable branch.
        touched_columns.resize(rows.entries.len() + 1, 0);
        let mut distinct_count = 0;
        for &(column, _) in &rows.entries {
            touched_columns[distinct_count] = column;
            distinct_count += usize::from(cursors[column as usize] == 0);
            cursors[column as usize] += 1;
        }
        touched_columns.truncate(distinct_count);

        let mut end = 0;
        transposed.row_ends.clear();
        for &column in &*touched_columns {
            end += std::mem::replace(&mut cursors[column as usize], end);
            transposed.row_ends.push(end);
        }
        transposed.entries.resize(end, (0, 0.0));
        for row in 0..rows.row_ends.len() {
            for &(column, value) in rows.row(row) {
                transposed.entries[cursors[column as usize]] = (row as u32, value);
                cursors[column as usize] += 1;
            }
        }
        touched_columns.iter().for_each(|&column| cursors[column as usize] = 0);
    }

    /// Returns the distinct columns that have entries, which are the weight rows with a gradient.
    /// Requires a preceding [`SparseBatch::transpose`].
    pub fn touched_columns(&self) -> &[u32] {
        assert_eq!(
            self.transposed.entries.len(),
            self.rows.entries.len(),
            "`transpose` must be called first"
        );
        &self.touched_columns
    }
}
