//! Named, typed columns with the source location of each row.

mod cells;
mod conventions;
pub(crate) mod format;
mod options;
mod source_map;
mod values;

use std::{borrow::Cow, fmt::Display};

pub use self::options::OnInvalid;
pub(crate) use self::{
    cells::{Cell, CellValue, Cells, DeclaredType},
    conventions::Conventions,
    options::CellOptions,
    source_map::{HeaderlessLayout, SourceMap, format_row_location},
};
use crate::{
    error::{Error, Hint, Result, quote_text},
    parse::{cell, date::DateOrder, decimal::Decimal},
};

/// Named columns of numbers or text. Both kinds may have missing values.
///
/// Training infers column types as it does for a file, so a table gives the same model as its CSV.
///
/// ```
/// # use klassa_data::Table;
/// let table = Table::new()
///     .numbers("age", [24.0, f64::NAN, 63.0])?
///     .words("state", ["michigan", "oklahoma", ""])?;
/// assert_eq!(table.rows(), 3);
/// assert_eq!(table.names(), ["age", "state"]);
/// # Ok::<(), klassa_data::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(crate) names: Vec<String>,
    pub(crate) columns: Vec<Cells>,
    pub(crate) row_count: usize,
    pub(crate) source_map: Option<SourceMap>,
    pub(crate) options: CellOptions,
}

impl Table {
    /// Creates a table with no columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a numeric column, in which NaN and infinity are missing values.
    ///
    /// Training may infer a row counter, an identifier or a code; [`Table::numeric`] prevents that.
    pub fn numbers(
        self,
        name: &str,
        values: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Result<Self> {
        let mut cells = Cells::default();
        values.into_iter().for_each(|value| cells.push_number(value.into()));
        self.add_column(name, DeclaredType::Number, cells)
    }

    /// Adds a text column, in which an empty string is a missing value.
    ///
    /// It is categorical even if its values are plain numbers. Training may infer dates, durations,
    /// numbers with a unit, or an identifier; [`Table::categorical`] prevents that.
    pub fn words(
        self,
        name: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut cells = Cells::default();
        values.into_iter().for_each(|value| cells.push(value.as_ref().trim()));
        self.add_column(name, DeclaredType::Text, cells)
    }

    fn add_column(
        mut self,
        name: &str,
        declared_type: DeclaredType,
        mut cells: Cells,
    ) -> Result<Self> {
        let row_count = cells.len();
        let location = format_args!("column {}", quote_text(name));
        if self.names.iter().any(|existing_name| existing_name == name) {
            return Err(Error::new(location, "duplicate column name"));
        }
        if row_count != self.row_count && (!self.columns.is_empty() || self.source_map.is_some()) {
            let message =
                format!("expected {} values, one per row, got {row_count}", self.row_count);
            return Err(Error::new(location, message));
        }
        cells.declared_type = declared_type;
        self.names.push(name.into());
        self.columns.push(cells);
        self.row_count = row_count;
        Ok(self)
    }

    /// Removes the column `name`.
    pub fn without(mut self, name: &str) -> Result<Self> {
        self.remove_column(self.find_column(name)?);
        Ok(self)
    }

    pub(crate) fn remove_column(&mut self, column: usize) {
        self.names.remove(column);
        self.columns.remove(column);
    }

    /// Returns a table of the same rows with no columns.
    pub(crate) fn copy_without_columns(&self) -> Self {
        Self {
            row_count: self.row_count,
            source_map: self.source_map.clone(),
            options: self.options.clone(),
            ..Self::default()
        }
    }

    /// Returns a table with only the column at index `column`.
    pub(crate) fn copy_column(&self, column: usize) -> Self {
        let (names, columns) =
            (vec![self.names[column].clone()], vec![self.columns[column].clone()]);
        Self { names, columns, ..self.copy_without_columns() }
    }

    /// Forces the column `name` to be categorical, regardless of its values.
    pub fn categorical(mut self, name: &str) -> Result<Self> {
        let column = self.find_column(name)?;
        self.columns[column].declared_type = DeclaredType::ForcedCategorical;
        Ok(self)
    }

    /// Forces the column `name` to be free text, which is learnt from its words.
    pub fn text(mut self, name: &str) -> Result<Self> {
        let column = self.find_column(name)?;
        self.columns[column].declared_type = DeclaredType::ForcedText;
        Ok(self)
    }

    /// Forces the column `name` to be numeric, even if it is a row counter, an identifier or a code.
    pub fn numeric(mut self, name: &str) -> Result<Self> {
        let column = self.find_column(name)?;
        self.columns[column].declared_type = DeclaredType::ForcedNumeric;
        Ok(self)
    }

    /// Sets the order of day and month for dates such as 01/02/2024 in the column `name`.
    pub fn dates(mut self, name: &str, order: DateOrder) -> Result<Self> {
        let column = self.find_column(name)?;
        self.columns[column].date_order = Some(order);
        Ok(self)
    }

    /// Names additional missing values, such as `-999` or `unknown`. A model stores them.
    #[must_use]
    pub fn missing_values(mut self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.options.missing_values = self.options.missing_values.with_tokens(values);
        self
    }

    /// Sets whether training keeps all categories and labels that differ in letter case apart.
    #[must_use]
    pub fn case_sensitive(mut self, is_case_sensitive: bool) -> Self {
        self.options.is_case_sensitive = is_case_sensitive;
        self
    }

    /// Sets the treatment of a cell that is not of its column's type.
    #[must_use]
    pub fn on_invalid(mut self, on_invalid: OnInvalid) -> Self {
        self.options.on_invalid = on_invalid;
        self
    }

    /// Returns the number of rows.
    pub fn rows(&self) -> usize {
        self.row_count
    }

    /// Returns the column names, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Returns the text of each cell of the column `name`.
    pub fn column(
        &self,
        name: &str,
    ) -> Result<impl ExactSizeIterator<Item = Cow<'_, str>> + use<'_>> {
        let cells = &self.columns[self.find_column(name)?];
        Ok((0..self.row_count).map(|row| cells.get_value(row).to_text()))
    }

    /// Returns the normalised text of each cell of the column `name`, which is equal for all
    /// spellings of a value, such as `Yes` and `YES`. Use it for cross-validation groups.
    pub fn normalize_column(&self, name: &str) -> Result<impl Iterator<Item = String> + use<'_>> {
        Ok(self.column(name)?.map(|text| cell::normalize_text(&text)))
    }

    /// Returns the text of each cell of `row`. Panics if `row` is out of range.
    pub fn row(&self, row: usize) -> impl Iterator<Item = Cow<'_, str>> {
        self.columns.iter().map(move |cells| cells.get_value(row).to_text())
    }

    /// Returns the mean number of bytes per row in the cells that are not numbers or dates.
    pub(crate) fn count_text_bytes_per_row(&self) -> usize {
        self.columns.iter().map(Cells::count_text_bytes).sum::<usize>() / self.row_count.max(1)
    }

    /// Creates a table of rows that were read from a file.
    pub(crate) fn from_columns(
        names: Vec<String>,
        columns: Vec<Cells>,
        source_map: SourceMap,
    ) -> Self {
        let (row_count, options) = (source_map.positions.len(), CellOptions::default());
        Self { names, columns, row_count, source_map: Some(source_map), options }
    }

    /// Appends the rows of another chunk of the same file.
    pub(crate) fn append(&mut self, other: &Self) {
        for (cells, other_cells) in self.columns.iter_mut().zip(&other.columns) {
            cells.append(other_cells);
        }
        if let (Some(source_map), Some(other_source_map)) =
            (&mut self.source_map, &other.source_map)
        {
            source_map.append(other_source_map);
        }
        self.row_count += other.row_count;
    }

    /// Returns a copy of `rows`. It records their original positions, for row counter detection.
    pub(crate) fn select_rows(&self, rows: &[usize]) -> Self {
        let source_map = match &self.source_map {
            Some(source_map) => source_map.select_rows(rows),
            None => SourceMap::from_positions(rows.iter().map(|&row| row as u64)),
        };
        let columns = self.columns.iter().map(|cells| cells.select_rows(rows)).collect();
        Self {
            options: self.options.clone(),
            ..Self::from_columns(self.names.clone(), columns, source_map)
        }
    }

    /// Returns the column layout if the source file has no header.
    pub(crate) fn get_headerless_layout(&self) -> Option<HeaderlessLayout> {
        self.source_map.as_ref()?.headerless_layout
    }

    /// Returns the date order that the user set for `column` or for its file.
    pub(crate) fn get_declared_date_order(&self, column: usize) -> Option<DateOrder> {
        self.columns[column].date_order.or(self.options.date_order)
    }

    /// Returns the decimal separator with which the reader converted numbers.
    pub(crate) fn get_source_decimal(&self) -> Option<Decimal> {
        self.source_map.as_ref()?.decimal
    }

    /// Returns the conventions that the cells of `column` show.
    pub(crate) fn detect_conventions(&self, column: usize) -> Conventions {
        Conventions::detect(&self.columns[column], self.get_source_decimal().is_some())
    }

    /// Returns whether a column with `conventions` has numbers such as 1.234, in a file whose
    /// semicolons suggest a decimal comma and whose numbers do not show a separator.
    pub(crate) fn may_have_thousands_points(&self, conventions: &Conventions) -> bool {
        let is_undetermined = |map: &SourceMap| map.has_semicolons && map.decimal.is_none();
        conventions.has_ambiguous_point && self.source_map.as_ref().is_some_and(is_undetermined)
    }

    /// Returns the conventions of `column` in the first chunk of the file, if this is a later chunk.
    pub(crate) fn get_first_chunk_conventions(&self, column: usize) -> Option<Conventions> {
        self.source_map
            .as_ref()?
            .first_chunk_conventions
            .as_ref()?
            .get(&self.names[column])
            .copied()
    }

    /// Returns the index of the column `name` or, failing that, of the only column whose normalised
    /// name matches. An unnamed column is found by its 1-based position.
    pub(crate) fn find_column(&self, name: &str) -> Result<usize> {
        if let Some(index) = self.names.iter().position(|candidate| candidate == name) {
            return Ok(index);
        }
        let fold_name = |name: &str| cell::canonicalize_text(name).to_lowercase();
        let key = fold_name(name);
        let mut matches =
            (0..self.names.len()).filter(|&index| fold_name(&self.names[index]) == key);
        let position = name.parse::<usize>().ok().and_then(|position| position.checked_sub(1));
        let unnamed_index =
            position.filter(|&index| self.names.get(index).is_some_and(String::is_empty));
        match (matches.next().or(unnamed_index), matches.next()) {
            (Some(index), None) => Ok(index),
            _ => Err(self.create_unknown_column_error(name)),
        }
    }

    /// Creates an error about the entire table.
    pub(crate) fn create_error(&self, message: impl Display) -> Error {
        let source_name = self.source_map.as_ref().and_then(SourceMap::format_source_name);
        Error::new(source_name.as_deref().unwrap_or("table"), message)
    }

    /// Creates an error that locates a cell.
    pub(crate) fn create_cell_error(&self, row: usize, column: usize, message: &str) -> Error {
        Error::new(
            format_row_location(self.source_map.as_ref(), row),
            format!("column {}: {message}", quote_text(&self.names[column])),
        )
    }

    /// Creates an error that locates a cell and quotes its value before `message`.
    pub(crate) fn create_value_error(&self, row: usize, column: usize, message: &str) -> Error {
        let value = quote_text(&self.columns[column].get_value(row).to_text());
        self.create_cell_error(row, column, &format!("{value} {message}"))
    }

    fn create_unknown_column_error(&self, name: &str) -> Error {
        const MIN_SIMILARITY_PERCENT: u32 = 80;
        const MAX_LISTED_NAME_COUNT: usize = 12;
        let create_error = |detail: String| {
            self.create_error(format!("no column named {}; {detail}", quote_text(name)))
        };
        if let Some(layout) = self.get_headerless_layout() {
            let detail = format!(
                "no header was detected, so the columns are named by position, from 1 to {}",
                layout.column_count
            );
            return create_error(detail).with_hint(Hint::EnableHeader);
        }
        let key = cell::normalize_text(name);
        let compute_similarity = |candidate: &&String| {
            (strsim::jaro(&cell::normalize_text(candidate), &key) * 100.0) as u32
        };
        if let Some(closest_name) = self.names.iter().max_by_key(compute_similarity)
            && compute_similarity(&closest_name) >= MIN_SIMILARITY_PERCENT
        {
            return create_error(format!("did you mean {}?", quote_text(closest_name)));
        }
        let listed_names: Vec<_> =
            self.names.iter().take(MAX_LISTED_NAME_COUNT).map(|name| quote_text(name)).collect();
        let ellipsis = if listed_names.len() < self.names.len() { ", …" } else { "" };
        let error = create_error(format!("the columns are {}{ellipsis}", listed_names.join(", ")));
        let is_file = self.source_map.as_ref().and_then(SourceMap::format_source_name).is_some();
        if is_file && name.parse::<u32>().is_ok() {
            error.with_hint(Hint::DisableHeader)
        } else {
            error
        }
    }
}
