//! The columns and format of prediction output.

/// Selects what [`Classifier::predict_file`](crate::Classifier::predict_file) writes. The default
/// is CSV with only the `prediction` column.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PredictOptions {
    pub(super) kept_columns: Vec<String>,
    pub(super) scores: ClassScores,
    pub(super) coverage: Option<f64>,
    pub(super) explained_count: Option<usize>,
    pub(super) format: OutputFormat,
}

impl PredictOptions {
    /// Copies these input columns, such as an identifier, to the start of each output row, exactly
    /// as they are in the input.
    pub fn keep(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { kept_columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the per-class scores that follow the `prediction` column.
    pub fn scores(self, scores: ClassScores) -> Self {
        Self { scores, ..self }
    }

    /// Adds the column `prediction_set`, with the classes of each row's
    /// [conformal set](crate::Classifier::create_set_predictor), separated by `|`.
    pub fn coverage(self, coverage: f64) -> Self {
        Self { coverage: Some(coverage), ..self }
    }

    /// Adds each row's [explanation](crate::Classifier::explain) by `count` columns: `column_1`,
    /// `contribution_1` and so on, then `other_contributions`, `logit` and `baseline_logit`.
    pub fn explain(self, count: usize) -> Self {
        Self { explained_count: Some(count), ..self }
    }

    /// Sets the output format.
    pub fn format(self, format: OutputFormat) -> Self {
        Self { format, ..self }
    }
}

/// The per-class columns of prediction output. Each is named after its class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClassScores {
    /// No per-class columns.
    #[default]
    None,
    /// The values of [`Classifier::predict_proba`](crate::Classifier::predict_proba).
    Probabilities,
    /// The values of [`Classifier::predict_logit`](crate::Classifier::predict_logit).
    Logits,
}

/// The file format of prediction output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// CSV with a header row. Text that a spreadsheet would evaluate as a formula gets a leading
    /// apostrophe, and control characters in class names are escaped.
    #[default]
    Csv,
    /// CSV in which kept cells also have control characters escaped, except tabs and line breaks.
    TerminalCsv,
    /// CSV compressed with gzip.
    GzipCsv,
    /// Parquet with `f32` scores. Kept columns have their own types if the input has types, and are
    /// otherwise strings. Column names must be unique.
    Parquet,
}
