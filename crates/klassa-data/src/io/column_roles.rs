//! Applying the column options of a [`DataFile`]: target, weight, ignored columns and type overrides.

use super::{chunk::Chunk, data_file::DataFile, libsvm};
use crate::{Dataset, DateOrder, Hint, Labels, Result, Table, error::quote_text};

impl DataFile {
    /// Separates the labels and any weights, groups and times from the features of `chunk`, and applies
    /// `ignore`, `categorical` and `numeric`.
    pub fn labelled(&self, chunk: Chunk) -> Result<Dataset<Chunk>> {
        self.apply_column_options(chunk, None)
    }

    /// Returns `table` as if this file had been read, with its options for dates and missing values.
    pub fn adopt_table(&self, table: Table) -> Chunk {
        Table { options: self.cell_options.clone(), ..table }.into()
    }

    /// Like [`DataFile::labelled`]. Any `labels` of a table take the role of the `target` column.
    pub fn apply_column_options(
        &self,
        chunk: Chunk,
        labels: Option<Labels>,
    ) -> Result<Dataset<Chunk>> {
        self.assign_roles(chunk, labels, None)
    }

    /// Like [`DataFile::labelled`], with the `date_order` that the rest of the file shows in its time column.
    pub fn labelled_with_date_order(
        &self,
        chunk: Chunk,
        date_order: Option<DateOrder>,
    ) -> Result<Dataset<Chunk>> {
        self.assign_roles(chunk, None, date_order)
    }

    fn assign_roles(
        &self,
        mut chunk: Chunk,
        labels: Option<Labels>,
        date_order: Option<DateOrder>,
    ) -> Result<Dataset<Chunk>> {
        if chunk.sparse.is_some() {
            let y = self.extract_labels(&chunk)?;
            let weights = Dataset::read_weights(&chunk.table, libsvm::WEIGHT_COLUMN)?;
            let w = weights.iter().any(|&weight| weight != 1.0).then_some(weights);
            return Ok(Dataset { x: chunk, y, w, groups: None, times: None, ignored: None });
        }
        for name in &self.categorical_columns {
            chunk.table = chunk.table.categorical(name)?;
        }
        let has_label_column = labels.is_none();
        let labels = labels.map_or_else(|| self.extract_labels(&chunk), Ok)?;
        let mut table = chunk.table;
        if has_label_column {
            self.validate_target_role(&table, labels.column().unwrap_or(""))?;
        }
        for name in &self.numeric_columns {
            table = table.numeric(name)?;
        }
        for name in &self.text_columns {
            table = table.text(name)?;
        }
        let groups = self.group_column.as_ref().map(|name| table.hash_column(name)).transpose()?;
        let times = self
            .time_column
            .as_ref()
            .map(|name| table.read_times_in_order(name, date_order))
            .transpose()?;
        let w = self
            .weight_column
            .as_ref()
            .map(|name| Dataset::read_weights(&table, name))
            .transpose()?;
        let ignored_columns: Vec<_> = self
            .ignored_columns
            .iter()
            .map(|name| table.find_column(name))
            .collect::<Result<_>>()?;
        let mut ignored = (!ignored_columns.is_empty()).then(|| table.copy_without_columns());
        let mut excluded_columns: Vec<_> = self
            .list_excluded_columns()
            .map(|name| table.find_column(name))
            .collect::<Result<_>>()?;
        excluded_columns.sort_unstable();
        excluded_columns.dedup();
        for column in excluded_columns.into_iter().rev() {
            let (name, cells) = (table.names.remove(column), table.columns.remove(column));
            if let Some(ignored) = ignored.as_mut().filter(|_| ignored_columns.contains(&column)) {
                ignored.names.push(name);
                ignored.columns.push(cells);
            }
        }
        let (table, y) = match has_label_column {
            true => Dataset::with_labels(table, labels).map(|data| (data.x, data.y))?,
            false => (table, labels),
        };
        Ok(Dataset { x: Chunk { table, ..chunk }, y, w, groups, times, ignored })
    }

    fn list_excluded_columns(&self) -> impl Iterator<Item = &String> {
        self.ignored_columns.iter().chain(&self.weight_column).chain(&self.group_column)
    }

    /// Checks that none of `ignore`, `weight` and `group` refers to the column `target_name`.
    fn validate_target_role(&self, table: &Table, target_name: &str) -> Result<()> {
        let target_index = table.find_column(target_name)?;
        for name in self.list_excluded_columns() {
            if table.find_column(name)? == target_index {
                return Err(table.create_error(format!(
                    "column {} is the `target`, so it cannot be ignored or be the `weight` or the `group`",
                    quote_text(name)
                )));
            }
        }
        Ok(())
    }

    pub(super) fn extract_labels(&self, Chunk { table, sparse, .. }: &Chunk) -> Result<Labels> {
        let has_column_options = self.list_excluded_columns().next().is_some()
            || self.time_column.is_some()
            || !self.categorical_columns.is_empty()
            || !self.numeric_columns.is_empty()
            || !self.text_columns.is_empty();
        match (sparse, &self.target_column) {
            (Some(_), _) if has_column_options => Err(table.create_error(
                "a LIBSVM file has no named columns, so `weight`, `group`, `time`, `ignore`, `categorical`, \
                 `numeric` and `text` are not supported",
            )),
            (Some(_), _) => Labels::from_column(table, 0).map(Labels::without_column_name),
            (None, Some(name)) => Labels::from_column(table, table.find_column(name)?),
            (None, None) => {
                let last_name = table.names.last().cloned().unwrap_or_default();
                Err(table
                    .create_error("no label column specified")
                    .with_hint(Hint::SetTarget(last_name)))
            }
        }
    }
}
