//! The flags that configure a [`DataFile`].

use std::path::PathBuf;

use klassa::{Classifier, DataFile, DateOrder, Decimal, Mlp, OnInvalid};

use crate::{hardware::HardwareArgs, value_parsers::parse_delimiter};

#[derive(clap::Args)]
pub struct DataArgs {
    /// Files or a directory: CSV or other delimited text, Parquet, Arrow, JSON Lines, .xlsx or
    /// LIBSVM, plain or gzipped; `-` is standard input
    #[arg(required = true, value_name = "DATA")]
    pub paths: Vec<PathBuf>,
}

impl DataArgs {
    /// Returns the paths as one name, for a title or an error.
    pub fn format_name(&self) -> String {
        match self.paths.len() - 1 {
            0 => self.paths[0].display().to_string(),
            count => format!("{} and {count} more", self.paths[0].display()),
        }
    }

    /// Returns every data file and `other_paths`, none of which an output may overwrite.
    pub fn list_input_paths<'a>(
        &self,
        other_paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<Vec<PathBuf>> {
        Ok(DataFile::from_paths(&self.paths)
            .list_paths()?
            .into_iter()
            .chain(other_paths.into_iter().cloned())
            .collect())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "File layout (detected unless specified)")]
pub struct LayoutArgs {
    /// Field delimiter: one character, `tab` or `space`
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<char>,
    /// Decimal separator
    #[arg(long, value_name = "SEPARATOR", value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// Order of day and month in a date such as 01/02/2024
    #[arg(long, value_name = "ORDER", value_parser = ["day-first", "month-first"])]
    dates: Option<String>,
    /// The first row is a header
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is data; columns are named by position, from 1
    #[arg(long)]
    no_header: bool,
    /// Number of lines to skip before the table
    #[arg(long, value_name = "LINES")]
    skip: Option<usize>,
    /// Worksheet of an .xlsx file, by name or by position from 1
    #[arg(long, value_name = "SHEET")]
    sheet: Option<String>,
    /// Index of the first feature in a LIBSVM file
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u32).range(0..=1))]
    index_base: Option<u32>,
    /// More values that mean missing, such as -999,unknown; the model stores them
    #[arg(long, value_name = "VALUES", value_delimiter = ',', allow_hyphen_values = true)]
    missing_values: Vec<String>,
    /// Treatment of a cell that is not of its column's type
    #[arg(long, value_name = "ACTION", value_parser = ["error", "missing"], default_value = "error")]
    on_invalid: String,
}

impl LayoutArgs {
    /// Configures the data at `paths`. The column names of `model` guide header detection.
    pub fn configure_file(
        &self,
        paths: &[PathBuf],
        model: Option<&Classifier>,
        hardware: &HardwareArgs,
    ) -> DataFile {
        let on_invalid =
            if self.on_invalid == "missing" { OnInvalid::Missing } else { OnInvalid::Error };
        let mut file =
            DataFile::from_paths(paths).missing_values(&self.missing_values).on_invalid(on_invalid);
        if let Some(model) = model.filter(|model| model.has_column_names()) {
            file = file.expecting(model.columns().iter().map(|column| &column.name));
        }
        if let Some(separator) = &self.decimal {
            file = file.decimal(if separator == "comma" { Decimal::Comma } else { Decimal::Point });
        }
        if let Some(order) = &self.dates {
            let is_day_first = order == "day-first";
            file =
                file.dates(if is_day_first { DateOrder::DayFirst } else { DateOrder::MonthFirst });
        }
        if self.header || self.no_header {
            file = file.header(self.header);
        }
        file = self.delimiter.into_iter().fold(file, DataFile::delimiter);
        file = self.skip.into_iter().fold(file, DataFile::skip);
        file = self.sheet.iter().fold(file, DataFile::sheet);
        file = self.index_base.into_iter().fold(file, DataFile::index_base);
        hardware.threads.into_iter().fold(file, DataFile::threads)
    }
}

/// The label and weight columns.
#[derive(clap::Args)]
pub struct TargetArgs {
    /// Label column, by name or, without a header, by position; not needed for LIBSVM
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// Column of row weights
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
}

impl TargetArgs {
    /// Sets the label and weight columns of `file`. The label column defaults to that of `model`.
    pub fn apply_to(&self, file: DataFile, model: Option<&Classifier>) -> DataFile {
        let target = self.target.as_deref().or(model.and_then(Classifier::target));
        let file = target.into_iter().fold(file, DataFile::target);
        self.weight.iter().fold(file, DataFile::weight)
    }
}

/// Overrides of column type inference in training.
#[derive(clap::Args)]
pub struct ColumnTypeArgs {
    /// Columns to exclude
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Columns to treat as categorical, regardless of their values; the target may be one
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Columns to treat as numeric, even if they look like row counters or codes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    numeric: Vec<String>,
    /// Columns to treat as free text, which is learnt from its words
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    text: Vec<String>,
    /// Never merge categories or labels that differ in letter case
    #[arg(long)]
    case_sensitive: bool,
}

impl ColumnTypeArgs {
    /// Sets the column types of `file`.
    pub fn apply_to(&self, file: DataFile) -> DataFile {
        file.ignore(&self.ignore)
            .categorical(&self.categorical)
            .numeric(&self.numeric)
            .text(&self.text)
            .case_sensitive(self.case_sensitive)
    }
}

/// How the held-out rows are chosen.
#[derive(clap::Args)]
pub struct SplitArgs {
    /// Hold out whole groups of rows with the same value in this column; it is not used as a feature
    #[arg(long, visible_alias = "groups", value_name = "COLUMN", conflicts_with = "time")]
    group: Option<String>,
    /// Hold out rows that are later in this column of dates or numbers than the training rows
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// Score on random folds, even if the labels depend on an identifier or a date column
    #[arg(long, conflicts_with_all = ["group", "time"])]
    random_folds: bool,
}

impl SplitArgs {
    pub fn apply_to(&self, file: DataFile) -> DataFile {
        self.time.iter().fold(self.group.iter().fold(file, DataFile::group), DataFile::time)
    }

    pub fn apply_to_settings(&self, mlp: Mlp) -> Mlp {
        if self.random_folds { mlp.random_folds(true) } else { mlp }
    }

    pub fn get_column(&self) -> Option<&String> {
        self.group.as_ref().or(self.time.as_ref())
    }
}
