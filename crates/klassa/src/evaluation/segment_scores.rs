//! Accuracy by class within each segment of one column.

use std::fmt;

use klassa_data::{AsFeatures, Encoder, SegmentLimits, Segments, Table};
use klassa_metrics::{ClassCounts, Printable, Proportion, TextTable};
use serde::Serialize;

use crate::error::Result;

const LIMITS: SegmentLimits =
    SegmentLimits { category_count: 200, number_count: 24, range_count: 5 };

/// The accuracy within each segment of one column. `Display` formats it as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SegmentScores {
    /// The column name.
    pub column: String,
    /// The classes, as in [`Report::classes`](crate::Report::classes).
    pub classes: Vec<String>,
    /// The segments that have rows: up to 200 categories, up to 24 numbers, or else five ranges.
    pub segments: Vec<Segment>,
}

/// The rows with one value, or one range of values, in a column.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// The value or the range.
    pub name: String,
    /// The accuracy on all its rows.
    #[serde(flatten)]
    pub overall: Proportion,
    /// The accuracy of each class, or `None` if the segment has no row of it.
    pub classes: Vec<Option<Proportion>>,
}

/// Whether one row was classified correctly.
#[derive(Clone, Copy)]
pub(crate) struct RowOutcome {
    pub label: usize,
    pub is_correct: bool,
    pub weight: f64,
}

/// Pairs the true `labels` with the `predicted` classes and any `weights`.
pub(crate) fn list_outcomes(
    labels: &[u32],
    predicted: impl IntoIterator<Item = usize>,
    weights: Option<&[f64]>,
) -> Vec<RowOutcome> {
    let create_outcome = |(row, predicted): (usize, usize)| RowOutcome {
        label: labels[row] as usize,
        is_correct: labels[row] as usize == predicted,
        weight: weights.map_or(1.0, |weights| weights[row]),
    };
    predicted.into_iter().enumerate().map(create_outcome).collect()
}

/// Counts of correct rows by segment and class.
pub(crate) struct SegmentCounts {
    pub segments: Segments,
    pub counts: Vec<ClassCounts>,
}

impl SegmentCounts {
    pub fn new(segments: Segments) -> Self {
        Self { counts: vec![ClassCounts::default(); segments.names.len()], segments }
    }

    /// Adds rows with these `values` in the column.
    pub fn add_rows(&mut self, values: &[f64], outcomes: &[RowOutcome]) {
        for (&value, outcome) in values.iter().zip(outcomes) {
            self.counts[self.segments.find_segment(value)].add_row(
                outcome.label,
                outcome.is_correct,
                outcome.weight,
            );
        }
    }
}

/// Accumulates the [`SegmentScores`] of any column of a table, whether a model uses it or not.
pub(crate) struct SegmentTally {
    encoder: Encoder,
    counts: SegmentCounts,
}

impl SegmentTally {
    /// Chooses the segments of `column` from the rows of `sample`.
    pub fn new(sample: &Table, column: &str) -> Result<Self> {
        let encoder = Encoder::fit_single_column(sample, column)?;
        let segments = Segments::new(
            Some(&encoder.columns()[0].coding),
            &read_column(&encoder, sample)?,
            LIMITS,
        );
        Ok(Self { encoder, counts: SegmentCounts::new(segments) })
    }

    pub fn add_rows(&mut self, table: &Table, outcomes: &[RowOutcome]) -> Result<()> {
        self.counts.add_rows(&read_column(&self.encoder, table)?, outcomes);
        Ok(())
    }

    pub fn into_scores(self, classes: &[String]) -> SegmentScores {
        let create_segment = |(name, counts): (String, &ClassCounts)| {
            let classes =
                (0..classes.len()).map(|class| counts.compute_accuracy(Some(class))).collect();
            Some(Segment { name, overall: counts.compute_accuracy(None)?, classes })
        };
        SegmentScores {
            column: self.encoder.columns()[0].name.clone(),
            classes: classes.into(),
            segments: self
                .counts
                .segments
                .names
                .into_iter()
                .zip(&self.counts.counts)
                .filter_map(create_segment)
                .collect(),
        }
    }
}

/// Reads the only column of `encoder` from `table`.
fn read_column(encoder: &Encoder, table: &Table) -> Result<Vec<f64>> {
    Ok(encoder
        .bind_features(&table.as_features()?)?
        .read_values(0, &Vec::from_iter(0..table.rows()))?)
}

impl fmt::Display for SegmentScores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_row = |name: &str, class: &str, &Proportion { rows, accuracy, interval: [lower, upper], .. }: &Proportion| {
            let [name, class] = [name, class].map(|text| Printable(text).to_string());
            vec![name, class, rows.to_string(), format!("{accuracy:.4}"), format!("{lower:.4} to {upper:.4}")]
        };
        let mut rows = vec![
            [&Printable(&self.column).to_string(), "class", "rows", "accuracy", "95% interval"]
                .map(String::from)
                .into(),
        ];
        for segment in &self.segments {
            rows.push(format_row(&segment.name, "(all)", &segment.overall));
            let classes = self.classes.iter().zip(&segment.classes);
            rows.extend(classes.filter_map(|(class, proportion)| {
                Some(format_row("", class, proportion.as_ref()?))
            }));
        }
        TextTable(rows).fmt(f)
    }
}
