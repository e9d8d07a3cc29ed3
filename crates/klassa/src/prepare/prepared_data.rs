//! The second step of data preparation: encoding and class weights.

use std::sync::Arc;

use klassa_data::{
    CrossFitted, EncodedFeatures, Encoder, FoldAssignment, Vocabulary, release_free_memory,
};
use klassa_train::{Examples, ShardSource, TrainingSource};

use super::{
    copies::CopyAgreements,
    data_plan::DataPlan,
    decision_plan::{check_decision_rows, resolve_decision},
    inputs::RawData,
    labels::{LabeledRows, validate_labels_and_weights},
    model_inputs::ModelInputs,
    row_analysis::DependentColumn,
    splits::{RowSplit, SplitRule, ValidationSet, scramble_rows},
    streaming::{StreamedRows, TrainingShards, write_shards},
};
use crate::{
    decision::{DecisionGoal, RowSketch},
    error::Result,
    held_out::Split,
    notice::Notice,
    provenance::{DataHasher, Provenance},
    settings::{Decision, Mlp},
};

/// A model does not store folds with more exceptions than this, which many tiny classes can need.
const MAX_STORED_EXCEPTION_COUNT: usize = 50_000;

/// The encoded training and validation data of a fit.
pub(crate) struct PreparedData<'a> {
    pub classes: Vocabulary,
    /// The name of the label column.
    pub target: Option<String>,
    pub encoder: Encoder,
    /// The weight of each class in the loss.
    pub class_weights: Option<Vec<f64>>,
    /// The `decision` setting, and its resolved form or the rule of the class weights.
    pub decision: (Option<Decision>, DecisionGoal),
    pub training_rows: RowSketch,
    pub copy_agreements: CopyAgreements,
    /// The folds that the members take in turn. There may be one for all members, or none.
    pub validation_sets: Vec<ValidationSet<'a>>,
    pub split: Split,
    /// Whether no network has ever trained on its validation rows, so that their scores are valid.
    pub is_scored: bool,
    /// The row count of the data that the validation rows are from.
    pub source_row_count: usize,
    /// The rule that gives the validation rows, if a later fit can repeat it.
    pub folds: Option<FoldAssignment>,
    pub dependent_column: Option<DependentColumn>,
    pub provenance: Provenance,
    pub notices: Vec<Notice>,
    cross_fitted: CrossFitted,
    training_set: TrainingSet<'a>,
}

const _: () = {
    const fn assert_send<T: Send>() {}
    assert_send::<DataPlan<'_>>();
    assert_send::<PreparedData<'_>>();
};

enum TrainingSet<'a> {
    /// `rows` includes the validation rows that were split from it.
    InMemory {
        features: Arc<EncodedFeatures<'a>>,
        rows: LabeledRows,
    },
    Streamed(Arc<TrainingShards>),
}

/// The rows of a [`DataPlan`], encoded.
struct EncodedRows<'a> {
    training_set: TrainingSet<'a>,
    validation_sets: Vec<ValidationSet<'a>>,
    rule: SplitRule,
    data_hasher: DataHasher,
    source_row_count: usize,
}

/// Encodes the rows of `plan` and resolves the class weights.
pub(crate) fn prepare_data<'a>(
    settings: &Mlp,
    mut plan: DataPlan<'a>,
    thread_count: usize,
) -> Result<PreparedData<'a>> {
    let (has_loss_weights, has_natural_repeats) =
        (plan.has_loss_weights, plan.split.has_natural_repeats);
    let copy_agreements = std::mem::take(&mut plan.split.copy_agreements);
    let shards =
        plan.streamed_file.map(|file| write_shards(file, &plan, settings.shuffle)).transpose()?;
    let class_totals = match &shards {
        Some(rows) => rows.shards.class_totals.clone(),
        None => plan.split.sum_training_weights(plan.classes.len()),
    };
    let class_weights = (settings.class_weight.as_ref())
        .map(|setting| setting.resolve_weights(&plan.classes, &class_totals))
        .transpose()?;
    let goal =
        resolve_decision(settings, &plan.classes, class_weights.as_deref(), has_loss_weights)?;
    let loss_weights = class_weights.clone().filter(|_| has_loss_weights);
    let mut rows = match shards {
        Some(shards) => {
            EncodedRows::from_shards(shards, plan.shape.row_count, loss_weights.as_deref())
        }
        None => {
            let features = match plan.file {
                Some(file) => {
                    drop(plan.features);
                    release_free_memory();
                    file.encode_rows(&plan.encoder, &plan.split.row_hashes)?
                }
                None => plan.encoder.encode_training_rows(plan.features, thread_count)?,
            };
            EncodedRows::from_memory(
                &plan.encoder,
                features.into(),
                &plan.target_inputs.cross_fitted,
                plan.split,
            )
        }
    };

    let DataPlan { encoder, classes, target, validation, dependent_column, notices, .. } = plan;
    let folds = rows.get_repeatable_folds().filter(|_| !validation.is_contaminated).cloned();
    if let Some(data) = plan.explicit_validation {
        rows.source_row_count = data.features.row_count();
        rows.validation_sets = vec![encode_validation_set(data, &encoder, &classes, thread_count)?];
    }
    check_decision_rows(
        settings,
        &goal,
        plan.is_refit || !(validation.is_contaminated || rows.validation_sets.is_empty()),
    )?;
    let (data_hash, training_rows) = rows.data_hasher.finish();
    let provenance = Provenance {
        version: env!("CARGO_PKG_VERSION").into(),
        seed: settings.seed,
        class_weights,
        row_count: plan.shape.row_count,
        data_hash,
    };
    Ok(PreparedData {
        classes,
        target,
        encoder,
        class_weights: loss_weights,
        decision: (settings.decision.clone(), goal),
        // Where new rows repeat training rows anyway, a repeat is no sign of the training data.
        training_rows: if has_natural_repeats { RowSketch::default() } else { training_rows },
        copy_agreements,
        validation_sets: rows.validation_sets,
        split: validation.split,
        is_scored: !validation.is_contaminated,
        source_row_count: rows.source_row_count,
        folds,
        dependent_column,
        provenance,
        notices,
        cross_fitted: plan.target_inputs.cross_fitted,
        training_set: rows.training_set,
    })
}

fn encode_validation_set<'a>(
    RawData { features, labels, weights, .. }: RawData<'a>,
    encoder: &Encoder,
    classes: &Vocabulary,
    thread_count: usize,
) -> Result<ValidationSet<'a>> {
    let mut rows = validate_labels_and_weights(&features, &labels, weights, classes)?;
    scramble_rows(&mut rows.row_indices);
    Ok(ValidationSet {
        features: encoder.encode(features, thread_count)?.into(),
        overrides: None,
        rows,
        file_row_indices: None,
    })
}

impl<'a> EncodedRows<'a> {
    /// Returns the folds, if a model can store them for a warm start.
    fn get_repeatable_folds(&self) -> Option<&FoldAssignment> {
        let SplitRule::ByKey(folds) = &self.rule else { return None };
        let is_small = folds.count_exceptions() <= MAX_STORED_EXCEPTION_COUNT;
        (is_small && folds.fold_count == self.validation_sets.len()).then_some(folds)
    }

    fn from_shards(
        StreamedRows { mut shards, validation_set, rule, data_hasher }: StreamedRows,
        source_row_count: usize,
        class_weights: Option<&[f64]>,
    ) -> Self {
        shards.set_class_weights(class_weights);
        let (training_set, validation_sets) =
            (TrainingSet::Streamed(shards.into()), Vec::from_iter(validation_set));
        Self { training_set, validation_sets, rule, data_hasher, source_row_count }
    }

    fn from_memory(
        encoder: &Encoder,
        features: Arc<EncodedFeatures<'a>>,
        cross_fitted: &CrossFitted,
        RowSplit { rule, all_rows, row_hashes, validation_rows, .. }: RowSplit,
    ) -> Self {
        let mut data_hasher = DataHasher::default();
        data_hasher.add_rows(&all_rows.row_indices, &row_hashes, &all_rows.labels);
        let create_validation_set = |(fold, row_indices)| ValidationSet {
            overrides: cross_fitted.create_overrides(fold, encoder.get_target_offset()),
            features: features.clone(),
            rows: all_rows.with_rows(row_indices),
            file_row_indices: None,
        };
        let validation_sets =
            validation_rows.into_iter().enumerate().map(create_validation_set).collect();
        let training_set = TrainingSet::InMemory { features, rows: all_rows };
        Self {
            training_set,
            validation_sets,
            rule,
            data_hasher,
            source_row_count: row_hashes.len(),
        }
    }
}

impl<'a> PreparedData<'a> {
    pub fn get_model_inputs(&self) -> ModelInputs<'_> {
        let Self { encoder, cross_fitted, .. } = self;
        ModelInputs {
            encoder,
            class_count: self.classes.len(),
            cross_fitted,
            fold_count: self.validation_sets.len(),
        }
    }

    /// Iterates over the validation sets and their rows, in order.
    pub fn iter_validation_rows(&self) -> impl Iterator<Item = (&ValidationSet<'a>, usize)> {
        self.validation_sets
            .iter()
            .flat_map(|set| set.rows.row_indices.iter().map(move |&row| (set, row)))
    }

    /// Returns the index in `validation_sets` of the validation rows of a variant's member, or 0 if
    /// there are none.
    pub fn get_fold(&self, member_index: usize) -> usize {
        member_index % self.validation_sets.len().max(1)
    }

    /// Whether `validation_set` selects rows of the encoded training features.
    pub fn shares_training_features(&self, validation_set: &ValidationSet<'a>) -> bool {
        matches!(&self.training_set, TrainingSet::InMemory { features, .. }
            if Arc::ptr_eq(features, &validation_set.features))
    }

    /// Returns the training rows of the member at `member_index`.
    pub fn create_training_source(&self, member_index: usize) -> TrainingSource<'a> {
        match &self.training_set {
            TrainingSet::InMemory { features, rows } => {
                let fold = self.get_fold(member_index);
                let excluded_rows = match self.validation_sets.get(fold) {
                    Some(set) if self.shares_training_features(set) => &set.rows.row_indices[..],
                    _ => &[],
                };
                let training_rows = rows.without_rows(excluded_rows);
                TrainingSource::Memory(
                    Examples {
                        overrides: self
                            .cross_fitted
                            .create_overrides(fold, self.encoder.get_target_offset()),
                        ..training_rows.into_examples(features, self.class_weights.as_deref())
                    }
                    .into(),
                )
            }
            TrainingSet::Streamed(shards) => TrainingSource::Shards(shards.clone()),
        }
    }

    /// Returns each class's multiplier from row weight to loss weight, if the rows are in shards.
    pub fn get_class_factors(&self) -> &[f64] {
        if let TrainingSet::Streamed(shards) = &self.training_set {
            &shards.class_factors
        } else {
            &[]
        }
    }

    /// Returns the shard count of the training data. Data in memory is one shard.
    pub fn count_shards(&self) -> usize {
        match &self.training_set {
            TrainingSet::InMemory { .. } => 1,
            TrainingSet::Streamed(shards) => shards.row_counts.len(),
        }
    }

    /// Returns the shard at `shard_index`. For data in memory, that is every row before the
    /// validation split, without class weights.
    pub fn load_shard(&self, shard_index: usize) -> Result<Examples<'a>> {
        match &self.training_set {
            TrainingSet::InMemory { features, rows } => {
                Ok(rows.clone().into_examples(features, None))
            }
            TrainingSet::Streamed(shards) => Ok(shards.load_shard(shard_index)?),
        }
    }
}
