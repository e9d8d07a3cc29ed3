//! Preparation of data that exceeds the memory budget.
//!
//! A file is encoded once, and each row is assigned to a random shard on disk. Every shard is then a
//! uniform sample of the file, regardless of the file's row order. Partitions stay on their workers.

use klassa_data::{EncodedFeatures, Shard, ShardStore};
use klassa_train::{Examples, ShardSource};
use rand::RngExt;

use super::{
    data_plan::DataPlan,
    file_source::{RemoteRows, StreamedFile},
    labels::LabeledRows,
    sample_inputs::SampleInputs,
    shard_plan::{RowRole, ShardPlan, ValidationRow},
    splits::{SplitRule, ValidationSet},
};
use crate::{error::Result, provenance::DataHasher};

/// The result of encoding a file.
pub(super) struct StreamedRows {
    pub shards: TrainingShards,
    pub validation_set: Option<ValidationSet<'static>>,
    /// The rule, as far as it was followed.
    pub rule: SplitRule,
    pub data_hasher: DataHasher,
}

/// Encodes the file of `plan` into training shards and a validation set. Unless `is_shuffled`, the
/// shards keep the row order of the file.
pub(super) fn write_shards(
    file: StreamedFile<'_>,
    plan: &DataPlan<'_>,
    is_shuffled: bool,
) -> Result<StreamedRows> {
    let (encoder, ensemble) = (&plan.encoder, plan.validation.ensemble);
    let feature_bytes = plan
        .shape
        .sparsity
        .map_or(4 * encoder.input_count(), |sparsity| 8 * sparsity.nonzero_count);
    let row_capacity = (file.shard_byte_budget / (feature_bytes + 48)).max(1000);
    let shard_plan = plan_shards(plan, row_capacity as f64 / file.row_count as f64, is_shuffled);
    let member_count = ensemble.variant_count * ensemble.member_count;
    if let Some(partitions) = file.get_remote_rows() {
        return encode_partitions(partitions, shard_plan, member_count);
    }

    let rows_per_shard = row_capacity.div_ceil(member_count);
    let shard_count = file.row_count.div_ceil(rows_per_shard);
    // The last shard has the validation rows.
    let mut store = ShardStore::new(shard_count + 1, encoder, plan.shape.sparsity.is_some())?;
    let (mut assigner, mut data_hasher) =
        (shard_plan.create_assigner(shard_plan.seed), DataHasher::default());
    file.process_chunks(
        row_capacity / 8,
        |dataset| shard_plan.encode_chunk(dataset),
        |chunk| {
            let rows = &chunk.rows;
            data_hasher.add_rows(&rows.row_indices, &chunk.hashes, &rows.labels);
            for &row in &rows.row_indices {
                let shard_index = match assigner.assign_row(&chunk, row) {
                    RowRole::Training if is_shuffled => assigner.rng.random_range(0..shard_count),
                    RowRole::Training => {
                        ((assigner.row_offset + row) / rows_per_shard).min(shard_count - 1)
                    }
                    RowRole::Validation => shard_count,
                    RowRole::Unused => continue,
                };
                store.push_row(
                    shard_index,
                    &chunk.features,
                    row,
                    rows.labels[row],
                    rows.get_weight(row),
                )?;
            }
            assigner.row_offset += chunk.hashes.len();
            Ok(())
        },
    )?;

    let validation_set =
        create_validation_set(store.load_shard(shard_count)?.features, &assigner.validation_rows);
    let row_counts: Vec<_> = (0..shard_count).map(|index| store.get_row_count(index)).collect();
    let shards = TrainingShards {
        total_row_count: row_counts.iter().sum(),
        row_counts,
        column_counts: store.column_counts(),
        store: Some(store),
        class_totals: assigner.class_totals,
        class_factors: Vec::new(),
    };
    Ok(StreamedRows { shards, validation_set, rule: assigner.rule, data_hasher })
}

/// Plans shards whose validation set has at most `max_fraction` of the rows.
fn plan_shards(plan: &DataPlan<'_>, max_fraction: f64, is_shuffled: bool) -> ShardPlan {
    let (mut rule, fraction) =
        (plan.split.rule.clone(), plan.validation.ensemble.validation_fraction);
    let validation_fraction = match &mut rule {
        SplitRule::ByIndex => fraction.min(max_fraction),
        SplitRule::AfterTime(_) => (max_fraction / fraction).min(1.0),
        SplitRule::ByKey(folds) if folds.is_grouped => {
            (max_fraction / folds.fold_fraction).min(1.0)
        }
        SplitRule::ByKey(folds) => {
            folds.fold_fraction = folds.fold_fraction.min(max_fraction);
            1.0
        }
    };
    ShardPlan {
        encoder: plan.encoder.clone(),
        classes: plan.classes.clone(),
        sample_inputs: SampleInputs::new(plan),
        rule,
        validation_fraction,
        seed: if is_shuffled { plan.split_seed } else { 0 },
    }
}

fn encode_partitions(
    partitions: &dyn RemoteRows,
    plan: ShardPlan,
    member_count: usize,
) -> Result<StreamedRows> {
    let (mut class_totals, column_counts) =
        (vec![0.0; plan.classes.len()], plan.encoder.column_counts());
    let (mut features, mut validation_rows) = (EncodedFeatures::default(), Vec::new());
    let (mut data_hasher, mut row_counts, mut row_offset) = (DataHasher::default(), Vec::new(), 0);
    for summary in partitions.encode_partitions(plan)? {
        class_totals
            .iter_mut()
            .zip(summary.class_totals)
            .for_each(|(total, weight)| *total += weight);
        data_hasher.add_part(summary.data_hash);
        features.append_dense_rows(&summary.validation_features);
        validation_rows.extend(
            summary
                .validation_rows
                .iter()
                .map(|&row| ValidationRow { index: row_offset + row.index, ..row }),
        );
        row_counts.extend(Some(summary.training_row_count).filter(|&count| count > 0));
        row_offset += summary.row_count;
    }
    let average_round = |round: &Vec<usize>| {
        round.iter().map(|&shard| row_counts[shard]).sum::<usize>() / round.len()
    };
    let shards = TrainingShards {
        store: None,
        total_row_count: row_counts.iter().sum(),
        row_counts: partitions
            .list_rounds(row_counts.len(), member_count)
            .iter()
            .map(average_round)
            .collect(),
        column_counts,
        class_totals,
        class_factors: Vec::new(),
    };
    // Each partition made its own exceptions to the rule, so a later fit cannot repeat it.
    Ok(StreamedRows {
        shards,
        validation_set: create_validation_set(features, &validation_rows),
        rule: SplitRule::ByIndex,
        data_hasher,
    })
}

fn create_validation_set(
    features: EncodedFeatures<'static>,
    rows: &[ValidationRow],
) -> Option<ValidationSet<'static>> {
    let mut row_indices = Vec::from_iter(0..rows.len());
    row_indices.sort_by(|&left, &right| rows[left].order.total_cmp(&rows[right].order));
    let (labels, weights) =
        (rows.iter().map(|row| row.label).collect(), rows.iter().map(|row| row.weight).collect());
    (!rows.is_empty()).then(|| ValidationSet {
        features: features.into(),
        overrides: None,
        rows: LabeledRows { row_indices, labels, weights: Some(weights) },
        file_row_indices: Some(rows.iter().map(|row| row.index).collect()),
    })
}

/// The encoded training rows, on disk or on workers.
#[derive(Debug)]
pub(super) struct TrainingShards {
    /// `None` if the rows are on workers.
    store: Option<ShardStore>,
    /// The rows of each shard or, on workers, the mean rows of the partitions in each round.
    pub row_counts: Vec<usize>,
    total_row_count: usize,
    column_counts: [usize; 2],
    /// The total row weight of each class.
    pub class_totals: Vec<f64>,
    /// For each class, the multiplier from row weight to loss weight.
    pub class_factors: Vec<f64>,
}

impl TrainingShards {
    /// Applies `class_weights`, and normalises the loss weights to a mean of 1.
    pub fn set_class_weights(&mut self, class_weights: Option<&[f64]>) {
        let uniform_weights = vec![1.0; self.class_totals.len()];
        let class_weights = class_weights.unwrap_or(&uniform_weights);
        let total_weight: f64 =
            self.class_totals.iter().zip(class_weights).map(|(total, weight)| total * weight).sum();
        let mean_weight = total_weight / self.total_row_count as f64;
        self.class_factors = class_weights.iter().map(|weight| weight / mean_weight).collect();
    }
}

impl ShardSource for TrainingShards {
    fn list_row_counts(&self) -> Vec<usize> {
        self.row_counts.clone()
    }

    fn column_counts(&self) -> [usize; 2] {
        self.column_counts
    }

    fn load_shard(&self, shard_index: usize) -> klassa_data::Result<Examples<'static>> {
        let store =
            self.store.as_ref().expect("rows on workers are trained on there, with no checkpoint");
        let Shard { features: inputs, labels, weights } = store.load_shard(shard_index)?;
        let loss_weights = labels
            .iter()
            .zip(weights)
            .map(|(&label, weight)| (weight * self.class_factors[label as usize]) as f32)
            .collect();
        Ok(Examples {
            inputs: inputs.into(),
            overrides: None,
            row_indices: (0..labels.len()).collect(),
            labels: labels.into(),
            weights: Some(loss_weights),
        })
    }
}
