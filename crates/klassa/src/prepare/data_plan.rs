//! The first step of data preparation: classes, encoder and splits.

use klassa_data::{Encoder, Features, FoldAssignment, Labels, LabelsInternals, Vocabulary};

use super::{
    copies::CopyAgreements,
    file_source::StreamedFile,
    inputs::{FitInputs, RawData, Stage},
    labels::{LabeledRows, extend_classes, resolve_classes, validate_labels_and_weights},
    model_inputs::ModelInputs,
    reloadable_file::ReloadableFile,
    row_analysis::{DependentColumn, RowAnalysis},
    sparse_encoder::resolve_sparse_encoder,
    splits::{RowSplit, SplitRule, assign_by_key, find_time_cutoff, split_validation_rows},
    target_encoding::{TargetInputs, fit_target_encoding},
    validation_plan::ValidationPlan,
};
use crate::{
    error::{Error, Result},
    held_out::Split,
    notice::Notice,
    settings::{DataShape, DefaultHyperparameters, Mlp},
};

/// Validated rows with their splits and fitted encoder, before encoding.
pub(crate) struct DataPlan<'a> {
    pub encoder: Encoder,
    pub(super) target_inputs: TargetInputs,
    pub shape: DataShape,
    /// `None` unless the default model is trained.
    pub defaults: Option<DefaultHyperparameters>,
    pub validation: ValidationPlan,
    /// A column that the scores must be split by, which this plan does not do.
    pub dependent_column: Option<DependentColumn>,
    pub(super) notices: Vec<Notice>,
    pub(super) classes: Vocabulary,
    pub(super) target: Option<String>,
    pub(super) features: Features<'a>,
    pub(super) file: Option<ReloadableFile<'a>>,
    pub(super) split: RowSplit,
    pub(super) streamed_file: Option<StreamedFile<'a>>,
    pub(super) explicit_validation: Option<RawData<'a>>,
    pub(super) split_seed: u64,
    /// Whether class weights apply to the loss. Otherwise they apply to the decision rule.
    pub(super) has_loss_weights: bool,
    /// Whether an earlier run provides the held-out rows.
    pub(super) is_refit: bool,
}

impl DataPlan<'_> {
    pub fn get_model_inputs(&self) -> ModelInputs<'_> {
        let (encoder, cross_fitted) = (&self.encoder, &self.target_inputs.cross_fitted);
        ModelInputs {
            encoder,
            class_count: self.classes.len(),
            cross_fitted,
            fold_count: self.split.validation_rows.len(),
        }
    }

    /// Returns the first member's training row count, which is an estimate for streamed data.
    pub fn count_training_rows(&self) -> usize {
        let (row_count, fraction) =
            (self.shape.row_count, self.validation.ensemble.validation_fraction);
        match self.streamed_file {
            Some(_) => ((1.0 - fraction) * row_count as f64).ceil() as usize,
            None => row_count - self.split.validation_rows.first().map_or(0, Vec::len),
        }
    }
}

/// Determines the classes, fits the encoder, and splits the rows. With a `streamed_file`,
/// `inputs.training` is a sample of that file.
pub(crate) fn plan_data<'a>(
    settings: &Mlp,
    mut inputs: FitInputs<'a>,
    streamed_file: Option<StreamedFile<'a>>,
    split_seed: u64,
    thread_count: usize,
) -> Result<DataPlan<'a>> {
    let weights = inputs.training.weights.take();
    let (RawData { features, labels, .. }, warm_start) = (&inputs.training, inputs.warm_start);
    let classes = (warm_start.map(|model| extend_classes(model.classes, features, labels)))
        .unwrap_or_else(|| resolve_classes(settings, features, labels))?;
    let rows = validate_labels_and_weights(features, labels, weights, &classes)?;
    let sparse_encoder =
        resolve_sparse_encoder(settings, &inputs, streamed_file, (&rows, &classes))?;
    let shape = DataShape {
        row_count: streamed_file.map_or(rows.row_indices.len(), |file| file.row_count),
        column_count: sparse_encoder.as_ref().map_or(features.column_count(), Encoder::input_count),
        class_count: classes.len(),
        sparsity: features.compute_sparse_statistics(),
    };
    let defaults = inputs.is_default_model.then(|| settings.get_default_hyperparameters(shape));
    let validation =
        ValidationPlan::new(settings, &inputs, defaults, shape, streamed_file.is_some());
    let planner =
        Planner { settings, inputs: &inputs, validation: &validation, streamed_file, split_seed };
    let time_cutoff = planner.find_time_cutoff(&rows)?;
    let mut encoder = sparse_encoder
        .map_or_else(|| planner.resolve_encoder(&rows, time_cutoff, &classes, thread_count), Ok)?;
    settings.check_input_noise(&encoder)?;
    let (columns, all_rows) = ((features, inputs.training.ignored), rows.as_training_rows());
    let analysis =
        RowAnalysis::new(&mut encoder, columns, all_rows, shape.row_count, thread_count)?;
    let mut notices = list_data_notices(features, labels, &classes, &encoder);
    notices.extend(planner.list_notices(&analysis, &classes));
    let dependent_column = planner.select_dependent_column(&analysis);
    let split = planner.split_rows(rows, analysis, time_cutoff)?;
    let source = (&split, classes.len());
    let target_inputs =
        fit_target_encoding(&mut encoder, &inputs, source, streamed_file, thread_count)?;
    Ok(DataPlan {
        encoder,
        target_inputs,
        shape,
        defaults,
        validation,
        dependent_column,
        notices,
        classes,
        target: labels.column().or(warm_start.and_then(|model| model.target)).map(String::from),
        features: inputs.training.features,
        file: inputs.training.file,
        split,
        streamed_file,
        has_loss_weights: defaults.is_none() || inputs.resumed_encoder.is_some(),
        is_refit: inputs.stage == Stage::Refit,
        explicit_validation: inputs.validation,
        split_seed,
    })
}

/// Lists the rows that were skipped and the spellings that were merged.
fn list_data_notices(
    features: &Features<'_>,
    labels: &Labels,
    classes: &Vocabulary,
    encoder: &Encoder,
) -> Vec<Notice> {
    let column_merges = encoder.columns().iter().map(|column| {
        let merges = column.coding.list_merged_spellings().into_iter();
        (
            Some(column.name.clone()),
            merges.map(|(spelling, level)| (spelling.into(), level.into())).collect(),
        )
    });
    let merge_notices = (column_merges.chain([(None, labels.list_merged_spellings(classes))]))
        .filter(|(_, merges)| !merges.is_empty())
        .map(|(column, merges)| Notice::MergedSpellings { column, merges });
    let row_count = features.count_repeated_headers();
    (row_count > 0)
        .then_some(Notice::RepeatedHeaders { row_count })
        .into_iter()
        .chain(merge_notices)
        .collect()
}

/// The arguments of [`plan_data`] that its steps share.
struct Planner<'a> {
    settings: &'a Mlp,
    inputs: &'a FitInputs<'a>,
    validation: &'a ValidationPlan,
    streamed_file: Option<StreamedFile<'a>>,
    split_seed: u64,
}

impl Planner<'_> {
    /// Returns the time after which rows are held out, if they are.
    fn find_time_cutoff(&self, rows: &LabeledRows) -> Result<Option<f64>> {
        let times =
            self.inputs.training.times.as_ref().filter(|_| self.validation.holds_out_rows());
        let fraction = self.validation.ensemble.validation_fraction;
        times.map(|times| find_time_cutoff(times, &rows.row_indices, fraction)).transpose()
    }

    /// Returns the encoder of the checkpoint, extends that of the warm-start model, or fits a new one
    /// on the `rows` up to any `time_cutoff`.
    fn resolve_encoder(
        &self,
        rows: &LabeledRows,
        time_cutoff: Option<f64>,
        classes: &Vocabulary,
        thread_count: usize,
    ) -> Result<Encoder> {
        let Self { settings, inputs, streamed_file, .. } = *self;
        let (features, mut rows) = (&inputs.training.features, rows.clone());
        if let Some((times, cutoff)) = inputs.training.times.as_ref().zip(time_cutoff) {
            rows.row_indices.retain(|&row| times[row].is_nan() || times[row] <= cutoff);
        }
        let rows = rows.as_training_rows();
        let mode = settings.resolve_encoding_mode(inputs.is_default_model);
        Ok(
            match (
                &inputs.resumed_encoder,
                inputs.warm_start,
                streamed_file.zip(features.as_table()),
            ) {
                (Some(encoder), ..) => encoder.clone(),
                (_, Some(model), Some((file, _))) => {
                    model.encoder.add_levels(&file.count_levels(model.encoder, classes)?)
                }
                (_, Some(model), None) => {
                    model.encoder.add_levels(&model.encoder.count_levels(features, rows)?)
                }
                (_, None, Some((file, sample))) => {
                    file.fit_encoder((sample, rows), classes, mode, thread_count)?
                }
                (_, None, None) => Encoder::fit(features, rows, mode, thread_count)?,
            },
        )
    }

    fn select_dependent_column(&self, analysis: &RowAnalysis) -> Option<DependentColumn> {
        let is_checked = self.validation.split == Split::RandomRows
            && self.validation.holds_out_rows()
            && !self.validation.is_contaminated
            && !self.settings.random_folds;
        analysis.dependent_column.clone().filter(|_| is_checked)
    }

    fn list_notices(&self, analysis: &RowAnalysis, classes: &Vocabulary) -> Vec<Notice> {
        let validation = self.validation;
        let are_copies_grouped =
            validation.holds_out_rows() && validation.split != Split::LaterRows;
        let new_classes =
            self.inputs.warm_start.map_or(&[][..], |model| &classes[model.classes.len()..]);
        let notices = [
            self.streamed_file
                .filter(|file| file.get_remote_rows().is_none())
                .map(|_| Notice::Streamed { memory_megabytes: self.settings.memory }),
            (!new_classes.is_empty()).then(|| Notice::NewClasses { classes: new_classes.into() }),
            validation.is_contaminated.then_some(Notice::UnknownTrainingRows),
            (self.select_dependent_column(analysis)).map(
                |DependentColumn { name, dependence, .. }| Notice::DependentRows {
                    column: name,
                    dependence,
                    random_fold_scores: None,
                },
            ),
        ];
        notices.into_iter().flatten().chain(analysis.list_notices(are_copies_grouped)).collect()
    }

    fn split_rows(
        &self,
        all_rows: LabeledRows,
        analysis: RowAnalysis,
        time_cutoff: Option<f64>,
    ) -> Result<RowSplit> {
        let (data, ensemble, seed) =
            (&self.inputs.training, self.validation.ensemble, self.split_seed);
        let is_by_index = !self.validation.holds_out_rows()
            || self.inputs.resumed_encoder.is_some()
            || (analysis.has_natural_repeats && data.groups.is_none());
        let unit_keys = data.groups.as_deref().map(|groups| analysis.connect_groups(groups));
        let rule = match (time_cutoff, &self.validation.inherited_folds) {
            (Some(cutoff), _) => SplitRule::AfterTime(cutoff),
            (_, Some(folds)) => SplitRule::ByKey(folds.clone()),
            _ if is_by_index => SplitRule::ByIndex,
            _ if self.streamed_file.is_some() && data.groups.is_none() => {
                SplitRule::ByKey(FoldAssignment::new(seed, 1, ensemble.validation_fraction, false))
            }
            _ => SplitRule::ByKey(assign_by_key(
                &all_rows,
                data.groups.as_deref().zip(unit_keys.as_deref()),
                &analysis.hashes,
                ensemble,
                seed,
            )),
        };
        let mut validation_rows =
            split_validation_rows(&rule, (data, &analysis.hashes), &all_rows, ensemble, seed);
        // The members of a warm start must keep their folds, so one empty fold disables them all.
        let is_usable = |rows: &Vec<usize>| (1..all_rows.row_indices.len()).contains(&rows.len());
        if self.validation.inherited_folds.is_some() && !validation_rows.iter().all(is_usable) {
            validation_rows.clear();
        }
        validation_rows.retain(is_usable);
        if validation_rows.is_empty()
            && data.groups.is_some()
            && !is_by_index
            && self.inputs.warm_start.is_none()
        {
            return Err(Error::Settings(
                "`groups` has too few groups: no group can be held out without removing a whole class".into(),
            ));
        }
        // With groups, new rows are from new groups. With one fold, no member trains on a held-out row.
        let expects_copies = analysis.has_copies()
            && self.validation.split == Split::RandomRows
            && validation_rows.len() > 1;
        let copy_agreements = match expects_copies {
            true => CopyAgreements::new(&all_rows, &analysis.hashes),
            false => CopyAgreements::default(),
        };
        Ok(RowSplit {
            rule,
            all_rows,
            row_hashes: analysis.hashes,
            unit_keys,
            has_natural_repeats: analysis.has_natural_repeats,
            copy_agreements,
            validation_rows,
        })
    }
}
