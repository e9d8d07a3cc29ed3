//! The scores that `train` reports, and the rows that they are of.

use anyhow::Result;
use klassa::{Classifier, DataFile, Note, Notice, Report, Split};

use crate::eval::evaluate_file;

/// A data file, and its name for a title or an error.
pub struct NamedFile {
    pub file: DataFile,
    pub name: String,
}

pub struct Scores {
    pub report: Report,
    /// `None` if the scores are of the training rows.
    pub split: Option<Split>,
    /// The row count of the file that was evaluated. It is `None` for out-of-fold scores.
    pub file_row_count: Option<usize>,
    /// The notes about the contents of any file that was evaluated.
    pub notes: Vec<Note>,
}

impl Scores {
    /// Returns the held-out scores of `model`, or else its scores on `training_data`.
    pub fn compute(
        model: &Classifier,
        training_data: &NamedFile,
        validation_data: Option<&NamedFile>,
    ) -> Result<Self> {
        let held_out = model.held_out();
        let Some(data) = validation_data.or(held_out.is_none().then_some(training_data)) else {
            let held_out = held_out.expect("the model has held-out rows");
            return Ok(Self {
                report: held_out.report.clone(),
                split: Some(held_out.split),
                file_row_count: None,
                notes: Vec::new(),
            });
        };
        let evaluation = evaluate_file(model, &data.file, &data.name)?;
        let notes = evaluation.list_notes(model);
        let file_row_count = Some(evaluation.input_summary.row_count);
        // Only a sample of a large validation file selects the epoch, and the whole file is scored.
        let complete_held_out = held_out
            .filter(|held_out| held_out.total_row_count == evaluation.input_summary.row_count);
        let report =
            complete_held_out.map_or(evaluation.report, |held_out| held_out.report.clone());
        Ok(Self {
            report,
            split: validation_data.map(|_| Split::ValidationSet),
            file_row_count,
            notes,
        })
    }

    /// Describes the scored rows. `split_column` is the `--group` or `--time` column.
    pub fn describe_rows(&self, model: &Classifier, split_column: Option<&String>) -> String {
        let detected_column = model.notices().iter().find_map(|notice| match notice {
            Notice::DependentRows { column, .. } => Some(column),
            _ => None,
        });
        let column = split_column.or(detected_column).map_or("", String::as_str);
        match self.split {
            None => "training rows".into(),
            Some(Split::NewGroups) => format!("held-out rows of new groups in column {column:?}"),
            Some(Split::LaterRows) => format!("held-out rows that are later in column {column:?}"),
            Some(Split::RandomRows) if model.members() > 1 => "held-out rows".into(),
            Some(_) => "validation rows".into(),
        }
    }
}
