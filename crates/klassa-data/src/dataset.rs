//! Features with labels and optional weights.

use crate::{
    csr::Csr,
    error::{Error, Result},
    labels::Labels,
    split::split_stratified,
    table::Table,
};

/// Features with labels and optional row weights.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dataset<X = Table> {
    /// The features.
    pub x: X,
    /// The labels.
    pub y: Labels,
    /// The weight of each row, set by [`Dataset::weighted_by`].
    pub w: Option<Vec<f64>>,
    /// A hash of each row's value in the [group column](crate::DataFile::group).
    pub groups: Option<Vec<u64>>,
    /// Each row's value in the [time column](crate::DataFile::time), as a number.
    pub times: Option<Vec<f64>>,
    /// The [ignored columns](crate::DataFile::ignore), in which a fit still looks for groups and times.
    pub ignored: Option<Table>,
}

impl Dataset {
    /// Moves the column `target` of `table` to the labels. A missing label is an error.
    pub fn new(table: Table, target: &str) -> Result<Self> {
        let y = Labels::from_column(&table, table.find_column(target)?)?;
        Self::with_labels(table, y)
    }

    /// Removes the source column of `y` from `table`.
    pub(crate) fn with_labels(mut table: Table, y: Labels) -> Result<Self> {
        let name = y.column().unwrap_or("");
        if let Some(layout) =
            table.source_map.as_mut().and_then(|map| map.headerless_layout.as_mut())
        {
            layout.label_position = name.parse().ok();
        }
        table.remove_column(table.find_column(name)?);
        Ok(Self { x: table, y, w: None, groups: None, times: None, ignored: None })
    }

    /// Moves the column `name` from the features to the weights. A missing or negative value is an
    /// error.
    pub fn weighted_by(self, name: &str) -> Result<Self> {
        let w = Some(Self::read_weights(&self.x, name)?);
        Ok(Self { x: self.x.without(name)?, w, ..self })
    }

    pub(crate) fn read_weights(table: &Table, name: &str) -> Result<Vec<f64>> {
        let (column, weights) = (table.find_column(name)?, table.read_numbers(name)?);
        match weights.iter().position(|weight| weight.is_nan() || *weight < 0.0) {
            Some(row) => {
                let message =
                    format!("a weight must be a non-negative number, got {}", weights[row]);
                Err(table.create_cell_error(row, column, &message))
            }
            None => Ok(weights),
        }
    }

    /// Returns a stratified split whose first subset has `fraction` of the rows of each class. The
    /// split is random with a fixed seed, and the first subset contains every class.
    pub fn split(&self, fraction: f64) -> Result<(Self, Self)> {
        self.split_rows(fraction, Table::select_rows)
    }
}

impl Dataset<Csr> {
    /// Returns a stratified split, as for a table.
    pub fn split(&self, fraction: f64) -> Result<(Self, Self)> {
        self.split_rows(fraction, Csr::select_rows)
    }
}

impl<X> Dataset<X> {
    fn split_rows(
        &self,
        fraction: f64,
        select_rows: fn(&X, &[usize]) -> X,
    ) -> Result<(Self, Self)> {
        if !(fraction > 0.0 && fraction < 1.0) {
            let message = format!("`fraction` must be strictly between 0 and 1, got {fraction}");
            return Err(Error::new("split", message));
        }
        let labels = self.y.indices();
        let [first_rows, second_rows] =
            split_stratified((0..labels.len()).collect(), labels, 1.0 - fraction, 0);
        let create_subset = |rows: &[usize]| {
            Ok(Self {
                x: select_rows(&self.x, rows),
                y: self.y.select_rows(rows)?,
                w: select_values(self.w.as_deref(), rows),
                groups: select_values(self.groups.as_deref(), rows),
                times: select_values(self.times.as_deref(), rows),
                ignored: self.ignored.as_ref().map(|table| table.select_rows(rows)),
            })
        };
        Ok((create_subset(&first_rows)?, create_subset(&second_rows)?))
    }
}

fn select_values<T: Copy>(values: Option<&[T]>, rows: &[usize]) -> Option<Vec<T>> {
    values.map(|values| rows.iter().map(|&row| values[row]).collect())
}
