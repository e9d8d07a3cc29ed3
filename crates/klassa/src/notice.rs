//! Facts about a fit that its user should know.

use std::{fmt, path::PathBuf};

use klassa_data::Dependence;
use klassa_metrics::{Printable, Report};
use serde::Serialize;

/// At most this many merged spellings of one column are displayed.
const MAX_DISPLAYED_MERGE_COUNT: usize = 8;

/// A fact about the data or the scores of a fit. `Display` formats it as one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// The data exceeded [`Mlp::memory`](crate::Mlp::memory), and was streamed from a temporary file.
    Streamed {
        /// The value of that setting.
        memory_megabytes: usize,
    },
    /// Rows that repeat the header were skipped.
    RepeatedHeaders {
        /// The number of skipped rows.
        row_count: usize,
    },
    /// Several spellings were read as one category or one class.
    MergedSpellings {
        /// The feature column, or `None` for the labels.
        column: Option<String>,
        /// Each spelling, and the value that it was merged into.
        merges: Vec<(String, String)>,
    },
    /// Some rows repeat the features of another row, and were kept in its fold.
    DuplicateRows {
        /// The number of repeats.
        row_count: usize,
    },
    /// The labels are not independent along a column, so random folds overstate the scores.
    DependentRows {
        /// The column.
        column: String,
        /// Whether it has groups or times.
        dependence: Dependence,
        /// The scores on random folds, if the held-out scores are split by the column instead.
        random_fold_scores: Option<ScoreSummary>,
    },
    /// One column nearly gives the label on its own.
    LikelyLeak {
        /// The column.
        column: String,
    },
    /// The held-out accuracy is not significantly above that of the largest class.
    NoBetterThanMajority {
        /// The held-out accuracy.
        accuracy: f64,
        /// The accuracy of always predicting the largest class.
        baseline_accuracy: f64,
    },
    /// The warm-start model may have trained on any of the rows, so none counts as held out.
    UnknownTrainingRows,
    /// A warm start added classes, after those of its model.
    NewClasses {
        /// Their names.
        classes: Vec<String>,
    },
    /// A stopped fit could not meet its `decision` setting, so it predicts the likeliest class.
    UnreachableDecision {
        /// The cause.
        reason: String,
    },
    /// A checkpoint of another fit was renamed, so that this one could write its own.
    CheckpointMoved {
        /// Its new path.
        path: PathBuf,
    },
    /// A checkpoint could not be written, and training went on without them.
    CheckpointFailed {
        /// The error.
        reason: String,
    },
}

/// The main figures of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScoreSummary {
    /// [`Report::accuracy`].
    pub accuracy: f64,
    /// [`Report::balanced_accuracy`].
    pub balanced_accuracy: f64,
    /// [`Report::log_loss`].
    pub log_loss: f64,
}

impl Notice {
    /// Returns a notice if the 95% interval of the accuracy in `report` reaches its baseline.
    pub(crate) fn from_uninformative_report(report: &Report) -> Option<Self> {
        // Another decision rule gives up accuracy on purpose, so the likeliest class is judged.
        let (accuracy, baseline_accuracy) = (report.top_k_accuracy[0], report.baseline_accuracy);
        let margin = report.accuracy - report.accuracy_interval[0];
        // A perfect score on a few rows has a wide interval, but is no sign of failure.
        (accuracy - margin <= baseline_accuracy && accuracy < 1.0)
            .then_some(Self::NoBetterThanMajority { accuracy, baseline_accuracy })
    }

    /// Records `report` as the random-fold scores in any notice about dependent rows.
    pub(crate) fn set_random_fold_scores(notices: &mut [Self], report: &Report) {
        let Report { accuracy, balanced_accuracy, log_loss, .. } = *report;
        for notice in notices {
            if let Self::DependentRows { random_fold_scores, .. } = notice {
                *random_fold_scores = Some(ScoreSummary { accuracy, balanced_accuracy, log_loss });
            }
        }
    }

    pub(crate) fn is_about_checkpoint(&self) -> bool {
        matches!(self, Self::CheckpointMoved { .. } | Self::CheckpointFailed { .. })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Streamed { memory_megabytes } => write!(
                f,
                "the data exceeds the memory limit of {memory_megabytes} MB, so it was streamed from a temporary file"
            ),
            Self::RepeatedHeaders { row_count } => {
                write!(f, "rows that repeat the header were skipped: {row_count}")
            }
            Self::MergedSpellings { column, merges } => write_merges(f, column.as_deref(), merges),
            Self::DuplicateRows { row_count } => {
                write!(f, "rows that duplicate the features of another row share its fold: {row_count}")
            }
            Self::DependentRows { column, dependence, random_fold_scores } => {
                write_dependence(f, column, *dependence, *random_fold_scores)
            }
            Self::LikelyLeak { column } => write!(
                f,
                "column {column:?} nearly gives the label on its own, so it is a likely leak; check that it is known before the label is"
            ),
            Self::NoBetterThanMajority { accuracy, baseline_accuracy } => write!(
                f,
                "the model is no better than the majority class, within the margin of error: accuracy {accuracy:.4} against {baseline_accuracy:.4}"
            ),
            Self::UnknownTrainingRows => {
                f.write_str("the starting model may have trained on any of these rows, so they give no validation score")
            }
            Self::UnreachableDecision { reason } => write!(f, "the model predicts the likeliest class, because {reason}"),
Self::NewClasses { classes } => write!(f, "added the classes {classes:?}"),
            Self::CheckpointMoved { path } => {
                write!(f, "the checkpoint was of other data or settings, and was kept as {}", path.display())
            }
            Self::CheckpointFailed { reason } => {
                write!(f, "training went on without a checkpoint, which could not be written: {}", Printable(reason))
            }
        }
    }
}

fn write_merges(
    f: &mut fmt::Formatter<'_>,
    column: Option<&str>,
    merges: &[(String, String)],
) -> fmt::Result {
    match column {
        Some(name) => write!(f, "column {name:?}: merged")?,
        None => f.write_str("labels: merged")?,
    }
    for (index, (spelling, value)) in merges.iter().enumerate().take(MAX_DISPLAYED_MERGE_COUNT) {
        write!(f, "{} {spelling:?} into {value:?}", if index == 0 { "" } else { "," })?;
    }
    match merges.len().saturating_sub(MAX_DISPLAYED_MERGE_COUNT) {
        0 => Ok(()),
        count => write!(f, " and {count} more"),
    }
}

fn write_dependence(
    f: &mut fmt::Formatter<'_>,
    column: &str,
    dependence: Dependence,
    scores: Option<ScoreSummary>,
) -> fmt::Result {
    let (finding, rows) = match dependence {
        Dependence::Time => ("runs in streaks along", "later dates"),
        _ => ("is nearly constant within each value of", "new groups"),
    };
    write!(f, "the label {finding} column {column:?}, so ")?;
    match scores {
        Some(ScoreSummary { accuracy, balanced_accuracy, log_loss }) => write!(
            f,
            "the scores are for {rows}; random folds give accuracy {accuracy:.4}, balanced accuracy {balanced_accuracy:.4} and log-loss {log_loss:.4}"
        ),
        None => write!(f, "the scores on random folds do not hold for {rows}"),
    }
}
