//! The inputs of data preparation.

use std::borrow::Cow;

use klassa_data::{
    AsFeatures, AsLabels, Chunk, Dataset, Encoder, Features, FoldAssignment, Labels, Table,
    Vocabulary,
};

use super::{reloadable_file::ReloadableFile, row_analysis::DependentColumn};
use crate::{
    error::{Error, Result},
    held_out::Split,
};

/// Features and labels with optional values per row, not yet validated or encoded.
pub(crate) struct RawData<'a> {
    pub features: Features<'a>,
    pub labels: Cow<'a, Labels>,
    pub weights: Option<Vec<f64>>,
    pub groups: Option<Vec<u64>>,
    pub times: Option<Vec<f64>>,
    /// The columns of a file that are not features.
    pub ignored: Option<&'a Table>,
    /// If set, `features` own their table, which a run frees before it encodes this file.
    pub file: Option<ReloadableFile<'a>>,
}

impl<'a> RawData<'a> {
    /// Returns data with no weights, groups or times.
    pub fn new(x: &'a (impl AsFeatures + ?Sized), y: &'a (impl AsLabels + ?Sized)) -> Result<Self> {
        Ok(Self {
            features: x.as_features()?,
            labels: y.as_labels()?,
            weights: None,
            groups: None,
            times: None,
            ignored: None,
            file: None,
        })
    }

    pub fn from_dataset(
        Dataset { x, y, w, groups, times, ignored, .. }: &'a Dataset<Chunk>,
    ) -> Result<Self> {
        Ok(Self {
            weights: w.clone(),
            groups: groups.clone(),
            times: times.clone(),
            ignored: ignored.as_ref(),
            ..Self::new(x, y)?
        })
    }

    /// Sets the groups or the times to the values of any `column`.
    pub fn add_keys(&mut self, column: Option<&DependentColumn>) -> Result<()> {
        let tables = [self.features.as_table(), self.ignored];
        column.map_or(Ok(()), |column| column.read_keys(tables, &mut self.groups, &mut self.times))
    }

    /// Returns the split that the groups or the times require.
    pub fn get_split(&self) -> Split {
        match (&self.times, &self.groups) {
            (Some(_), _) => Split::LaterRows,
            (_, Some(_)) => Split::NewGroups,
            _ => Split::RandomRows,
        }
    }

    /// Checks that there are not both groups and times, and that either has one value for each row.
    pub fn check_keys(&self) -> Result<()> {
        let row_count = self.features.row_count();
        let (name, count) = match (&self.groups, &self.times) {
            (Some(_), Some(_)) => {
                return Err(Error::Settings(
                    "rows can be split by `group` or by `time`, not by both".into(),
                ));
            }
            (Some(groups), _) => ("groups", groups.len()),
            (_, Some(times)) => ("times", times.len()),
            _ => return Ok(()),
        };
        match count == row_count {
            true => Ok(()),
            false => Err(Error::Settings(format!(
                "`{name}` must have one value per row: got {row_count} rows but {count} {name}"
            ))),
        }
    }

    /// Returns the same data, without copying the features or the labels.
    pub fn reborrow(&self) -> RawData<'_> {
        RawData {
            features: self.features.reborrow(),
            labels: Cow::Borrowed(&self.labels),
            weights: self.weights.clone(),
            groups: self.groups.clone(),
            times: self.times.clone(),
            ignored: self.ignored,
            file: None,
        }
    }
}

/// The properties that a warm start inherits from its model.
#[derive(Clone, Copy)]
pub(crate) struct WarmStart<'a> {
    pub classes: &'a Vocabulary,
    pub encoder: &'a Encoder,
    pub target: Option<&'a str>,
    pub member_count: usize,
    /// The rows that each member has never trained on, if that is known.
    pub folds: Option<&'a FoldAssignment>,
}

/// The purpose of one run of the training loop.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Stage {
    /// Trains the model that is returned, and scores it on the rows that it holds out.
    #[default]
    Main,
    /// Trains only to score held-out rows. With no `member_count` per variant, there is one member for each fold.
    Scoring { member_count: Option<usize> },
    /// Trains on all rows, with the hyperparameters that validation on later rows selected.
    Refit,
}

/// The data of one fit.
pub(crate) struct FitInputs<'a> {
    /// The training rows, or a sample of them if they are streamed.
    pub training: RawData<'a>,
    /// An explicit validation set, which replaces the validation split.
    pub validation: Option<RawData<'a>>,
    pub warm_start: Option<WarmStart<'a>>,
    /// Whether the default model's encoding and hyperparameters apply.
    pub is_default_model: bool,
    pub stage: Stage,
    /// The encoder of a format-1 checkpoint that is resumed. Inference would not reproduce it, and
    /// the rows are split by index, as they were then.
    pub resumed_encoder: Option<Encoder>,
}

impl FitInputs<'_> {
    /// Returns the inputs of one run. It gets any table of its own, which is read again for a later run.
    pub fn lend_to_run(&mut self, stage: Stage) -> Result<FitInputs<'_>> {
        let Some(file) = self.training.file else {
            return Ok(FitInputs { stage, ..self.reborrow() });
        };
        let features = std::mem::replace(&mut self.training.features, Table::new().into());
        let features = if features.row_count() > 0 { features } else { file.read_table()?.into() };
        let inputs = self.reborrow();
        Ok(FitInputs {
            training: RawData { features, file: Some(file), ..inputs.training },
            stage,
            ..inputs
        })
    }

    pub fn reborrow(&self) -> FitInputs<'_> {
        FitInputs {
            training: self.training.reborrow(),
            validation: self.validation.as_ref().map(RawData::reborrow),
            resumed_encoder: self.resumed_encoder.clone(),
            ..*self
        }
    }
}
