//! Messages for the user, above all about input that differs from the training data.

use std::fmt;

use ndarray::Array2;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    AsFeatures, Classifier, Drift, FileEvaluation, InputSummary, Notice, Result, Unfamiliar,
    classifier::reshape_rows, inference::OutputKind,
};

/// Unseen categories are not reported up to this multiple of their expected count.
const MAX_EXPECTED_UNSEEN_FACTOR: f64 = 3.0;

/// A message for the user. `Display` formats it as one line, and it serialises with its facts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    message: String,
    /// An object with a `kind`.
    #[serde(flatten)]
    details: Value,
}

impl Note {
    fn new(message: impl ToString, details: Value) -> Self {
        Self { message: message.to_string(), details }
    }

    /// Describes `notice`, followed by `advice`.
    pub fn from_notice(notice: &Notice, advice: &str) -> Self {
        Self::new(format!("{notice}{advice}"), serde_json::to_value(notice).unwrap_or(json!({})))
    }

    fn from_drift(drift: &Drift) -> Self {
        let Drift { column, kind, rate, training_rate, .. } = drift;
        Self::new(
            drift,
            json!({ "kind": "drift", "column": column, "drift": kind, "rate": rate, "training_rate": training_rate }),
        )
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Classifier {
    /// Returns [`Classifier::predict_proba`] as `f64`, in which each row sums to 1, and the
    /// [notes](InputSummary::list_notes) about `x`.
    pub fn predict_proba_with_notes(
        &self,
        x: &(impl AsFeatures + ?Sized),
    ) -> Result<(Array2<f64>, Vec<Note>)> {
        let features = x.as_features()?;
        let (probabilities, column_counts) =
            self.run_forward_pass(&features, OutputKind::Probabilities)?;
        let notes = InputSummary::from_counts(&features, column_counts).list_notes(self);
        Ok((reshape_rows(probabilities, self.classes.len()), notes))
    }

    /// Returns [`Classifier::predict`], and the [notes](InputSummary::list_notes) about `x`.
    pub fn predict_with_notes(
        &self,
        x: &(impl AsFeatures + ?Sized),
    ) -> Result<(Vec<usize>, Vec<Note>)> {
        let features = x.as_features()?;
        let predictions = self.predictions(&features)?;
        let indices = predictions.indices();
        let notes =
            InputSummary::from_counts(&features, predictions.column_counts).list_notes(self);
        Ok((indices, notes))
    }
}

impl InputSummary {
    /// Lists drift, unfamiliar values, skipped rows and positional column matching.
    pub fn list_notes(&self, model: &Classifier) -> Vec<Note> {
        let mut notes: Vec<_> = self.drift(model).iter().map(Note::from_drift).collect();
        for (column_index, counts) in self.unfamiliar() {
            notes.extend(list_column_notes(model, column_index, counts, self.row_count));
        }
        if let row_count @ 1.. = self.empty_row_count {
            let message = format!("rows with every cell empty were skipped: {row_count}");
            notes.push(Note::new(message, json!({ "kind": "empty_rows", "row_count": row_count })));
        }
        if let row_count @ 1.. = self.repeated_header_count {
            notes.push(Note::from_notice(&Notice::RepeatedHeaders { row_count }, ""));
        }
        if self.is_table && !model.has_column_names() {
            let message = "the model has no column names, so columns were matched by position";
            notes.push(Note::new(message, json!({ "kind": "matched_by_position" })));
        }
        notes
    }
}

impl FileEvaluation {
    /// Lists the input notes, an omitted AUC and unseen labels.
    pub fn list_notes(&self, model: &Classifier) -> Vec<Note> {
        let mut notes = self.input_summary.list_notes(model);
        if self.is_auc_omitted {
            let message =
                "there are too many rows to rank in bounded memory, so the AUC is left out";
            notes.push(Note::new(message, json!({ "kind": "auc_omitted" })));
        }
        let class_count = model.classes().len();
        if let Some(label) = self.report.classes.get(class_count) {
            let unseen_support: f64 = self.report.support[class_count..].iter().sum();
            notes.push(Note::new(
            format!("labels not seen in training, such as {label:?}, count as misclassified (rows: {unseen_support})"),
            json!({ "kind": "unseen_labels", "labels": self.report.classes[class_count..] }),
        ));
        }
        notes
    }
}

fn list_column_notes(
    model: &Classifier,
    column_index: usize,
    counts: Unfamiliar,
    row_count: usize,
) -> Vec<Note> {
    let column = model.columns().get(column_index);
    let column_name = column.map_or(column_index.to_string(), |column| column.name.clone());
    let unseen_rate =
        column.and_then(|column| column.profile).map_or(0.0, |profile| profile.unseen_rate);
    let is_expected =
        counts.words as f64 <= MAX_EXPECTED_UNSEEN_FACTOR * unseen_rate * row_count as f64;
    let descriptions = [
        (
            if is_expected { 0 } else { counts.words },
            "unseen_categories",
            "a category not seen in training",
        ),
        (
            counts.gaps,
            "unexpected_missing_values",
            "a missing value, but the training data had none",
        ),
        (counts.invalid_count, "invalid_values", "an invalid value, which was read as missing"),
    ];
    let create_note = |(cell_count, kind, description): (usize, &str, &str)| {
        let subject = if cell_count == 1 { "cell has" } else { "cells have" };
        Note::new(
            format!("column \"{column_name}\": {cell_count} {subject} {description}"),
            json!({ "kind": kind, "column": column_name, "cell_count": cell_count }),
        )
    };
    let index_note = (counts.indices > 0).then(|| {
        let message = format!(
            "values with a feature index beyond the model's last were skipped: {}",
            counts.indices
        );
        Note::new(message, json!({ "kind": "skipped_indices", "cell_count": counts.indices }))
    });
    index_note
        .into_iter()
        .chain(descriptions.into_iter().filter(|entry| entry.0 > 0).map(create_note))
        .collect()
}
