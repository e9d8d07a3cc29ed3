//! A data file and its read options.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use super::{file_list::list_files, input::Input};
use crate::{DateOrder, Decimal, OnInvalid, Result, table::CellOptions};

/// Maximum column count of a table in a file.
pub(super) const MAX_COLUMN_COUNT: usize = 100_000;

/// Data in delimited text, Parquet, Arrow IPC, JSON Lines, an `.xlsx` workbook or LIBSVM, plain or
/// gzipped. It may be one file, several, or a directory. The path `-` is standard input.
///
/// The layout of a text file is detected from its first lines. Each option overrides one detected
/// value.
///
/// ```
/// # use klassa_data::DataFile;
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("plants.csv");
/// std::fs::write(&path, "Plants of 2024\nheight;plot;kind\n1,5;7;fern\n0,25;9;moss\n")?;
/// let data = DataFile::new(&path).target("kind").ignore(["plot"]).read()?;
/// assert_eq!(data.y.classes(), ["fern", "moss"]);
/// assert_eq!(data.x.table().unwrap().column("height")?.collect::<Vec<_>>(), ["1.5", "0.25"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DataFile {
    pub(super) inputs: Vec<Input>,
    pub(super) target_column: Option<String>,
    pub(super) weight_column: Option<String>,
    pub(super) group_column: Option<String>,
    pub(super) time_column: Option<String>,
    pub(super) kept_columns: Vec<String>,
    pub(super) ignored_columns: Vec<String>,
    pub(super) categorical_columns: Vec<String>,
    pub(super) numeric_columns: Vec<String>,
    pub(super) text_columns: Vec<String>,
    pub(super) expected_columns: Vec<String>,
    pub(super) is_libsvm_forced: bool,
    pub(super) delimiter: Option<char>,
    pub(super) has_header: Option<bool>,
    pub(super) skipped_line_count: Option<usize>,
    pub(super) sheet: Option<String>,
    pub(super) index_base: Option<u32>,
    pub(super) cell_options: CellOptions,
    pub(super) thread_limit: Option<NonZero<usize>>,
    pub(super) interrupt_flag: Option<Arc<AtomicBool>>,
}

fn collect_names(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

impl DataFile {
    /// Refers to the file or the directory at `path`, without opening it.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::from_paths([path])
    }

    /// Refers to the rows of all `paths`, in order. The files must have the same column names.
    ///
    /// A directory stands for the data files below it, and a subdirectory named `key=value` adds the
    /// column `key`.
    pub fn from_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self {
            inputs: paths.into_iter().map(|path| Input::new(path.as_ref())).collect(),
            ..Self::default()
        }
    }

    /// Returns the path of every file that is read.
    pub fn list_paths(&self) -> Result<Vec<PathBuf>> {
        Ok(list_files(&self.inputs)?.iter().map(|file| file.input.path().into()).collect())
    }

    /// Sets the label column. Without a header, columns are named by position, starting at `1`.
    pub fn target(self, column: impl Into<String>) -> Self {
        Self { target_column: Some(column.into()), ..self }
    }

    /// Sets the column of row weights.
    pub fn weight(self, column: impl Into<String>) -> Self {
        Self { weight_column: Some(column.into()), ..self }
    }

    /// Sets the column whose equal values, such as a patient ID, are never split between training and
    /// validation. It is not a feature.
    pub fn group(self, column: impl Into<String>) -> Self {
        Self { group_column: Some(column.into()), ..self }
    }

    /// Sets the column of dates or numbers that orders the rows in time, so that validation is on
    /// later rows than training. It remains a feature, unless it is ignored.
    pub fn time(self, column: impl Into<String>) -> Self {
        Self { time_column: Some(column.into()), ..self }
    }

    /// Retains the exact cells of `columns`, which [`Chunk::kept_columns`](crate::Chunk::kept_columns)
    /// returns for each chunk of [`DataFile::each_chunk`].
    pub fn keep(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { kept_columns: collect_names(columns), ..self }
    }

    /// Excludes `columns` from the features.
    pub fn ignore(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { ignored_columns: collect_names(columns), ..self }
    }

    /// Treats `columns` as categorical, overriding type inference. The target may be one of them.
    pub fn categorical(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { categorical_columns: collect_names(columns), ..self }
    }

    /// Treats `columns` as numeric, even if type inference would find row counters or codes.
    pub fn numeric(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { numeric_columns: collect_names(columns), ..self }
    }

    /// Treats `columns` as free text, overriding type inference.
    pub fn text(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { text_columns: collect_names(columns), ..self }
    }

    /// Sets the expected column names, such as those of a model, which guide header detection.
    pub fn expecting(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { expected_columns: collect_names(columns), ..self }
    }

    /// Parses a text file as LIBSVM, regardless of its extension and contents.
    pub(crate) fn force_libsvm(self) -> Self {
        Self { is_libsvm_forced: true, ..self }
    }

    /// Sets the ASCII delimiter. A space matches any sequence of spaces and tabs.
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Sets the decimal separator. The other one is then accepted as a thousands separator.
    pub fn decimal(mut self, separator: Decimal) -> Self {
        self.cell_options.decimal = Some(separator);
        self
    }

    /// Sets whether the first row is a header.
    pub fn header(self, has_header: bool) -> Self {
        Self { has_header: Some(has_header), ..self }
    }

    /// Skips `line_count` lines before the table.
    pub fn skip(self, line_count: usize) -> Self {
        Self { skipped_line_count: Some(line_count), ..self }
    }

    /// Sets the order of day and month in ambiguous dates such as 01/02/2024.
    pub fn dates(mut self, order: DateOrder) -> Self {
        self.cell_options.date_order = Some(order);
        self
    }

    /// Names additional missing values, such as `-999` or `unknown`. A model stores them.
    pub fn missing_values(mut self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.cell_options.missing_values = self.cell_options.missing_values.with_tokens(values);
        self
    }

    /// Sets whether training keeps all categories and labels that differ in letter case apart.
    pub fn case_sensitive(mut self, is_case_sensitive: bool) -> Self {
        self.cell_options.is_case_sensitive = is_case_sensitive;
        self
    }

    /// Sets the treatment of a cell that is not of its column's type.
    pub fn on_invalid(mut self, on_invalid: OnInvalid) -> Self {
        self.cell_options.on_invalid = on_invalid;
        self
    }

    /// Selects a worksheet by name or by position from 1. The default is the first visible one that
    /// has cells.
    pub fn sheet(self, sheet: impl Into<String>) -> Self {
        Self { sheet: Some(sheet.into()), ..self }
    }

    /// Sets the index of the first feature in a LIBSVM file: 0 or 1.
    pub fn index_base(self, index_base: u32) -> Self {
        Self { index_base: Some(index_base), ..self }
    }

    /// Sets the maximum number of reader threads. The default is one per core.
    pub fn threads(self, thread_limit: NonZero<usize>) -> Self {
        Self { thread_limit: Some(thread_limit), ..self }
    }

    /// Returns the column of [`DataFile::time`].
    pub fn get_time_column(&self) -> Option<&str> {
        self.time_column.as_deref()
    }

    /// Undoes [`DataFile::time`].
    pub fn without_time(self) -> Self {
        Self { time_column: None, ..self }
    }

    /// Makes reading fail at the next chunk after `flag` is set.
    pub fn interrupt(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt_flag: Some(flag), ..self }
    }

    /// Allows the file to be read more than once, by copying a pipe to a temporary file.
    pub fn rereadable(mut self) -> Result<Self> {
        self.inputs.iter_mut().try_for_each(Input::make_rereadable)?;
        Ok(self)
    }
}
