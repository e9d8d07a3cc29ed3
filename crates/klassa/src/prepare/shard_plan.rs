//! Encoding the chunks of streamed data, and assigning their rows to training or validation.

use klassa_data::{AsFeatures, Chunk, Dataset, EncodedFeatures, Encoder, Vocabulary, mix_hash};
use klassa_train::Examples;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};

use super::{
    labels::{LabeledRows, select_weighted_rows},
    sample_inputs::SampleInputs,
    splits::SplitRule,
};
use crate::{decision::RowSketch, error::Result, provenance::DataHasher};

/// What every chunk is encoded and split with.
#[derive(Serialize, Deserialize)]
pub(crate) struct ShardPlan {
    #[serde(with = "klassa_data::complete_encoder")]
    pub(super) encoder: Encoder,
    pub(super) classes: Vocabulary,
    pub(super) sample_inputs: SampleInputs,
    pub(super) rule: SplitRule,
    /// The fraction of the rows that `rule` holds out that fits in the validation set. When rows are
    /// assigned by index, it is the fraction of all rows.
    pub(super) validation_fraction: f64,
    pub(super) seed: u64,
}

/// Consecutive rows, encoded.
pub(super) struct EncodedChunk {
    pub features: EncodedFeatures<'static>,
    pub rows: LabeledRows,
    /// One for every row, including those of weight 0.
    pub hashes: Vec<u64>,
    groups: Option<Vec<u64>>,
    times: Option<Vec<f64>>,
}

/// What a coordinator needs of one encoded partition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PartitionSummary {
    pub training_row_count: usize,
    pub(super) row_count: usize,
    pub(super) class_totals: Vec<f64>,
    pub(super) data_hash: (String, RowSketch),
    pub(super) validation_features: EncodedFeatures<'static>,
    pub(super) validation_rows: Vec<ValidationRow>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ValidationRow {
    /// The index in the file or in the partition.
    pub index: usize,
    /// The value that orders it in its set.
    pub order: f64,
    pub label: u32,
    pub weight: f64,
}

/// The set that a row belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowRole {
    Training,
    Validation,
    /// It is held out, but the validation set is full.
    Unused,
}

/// Assigns the rows of consecutive chunks.
pub(super) struct RowAssigner {
    /// The rule, as far as it was followed.
    pub rule: SplitRule,
    validation_fraction: f64,
    pub rng: Xoshiro256PlusPlus,
    /// The index of the current chunk's first row.
    pub row_offset: usize,
    /// The total weight of the training rows of each class.
    pub class_totals: Vec<f64>,
    pub validation_rows: Vec<ValidationRow>,
}

impl ShardPlan {
    pub(super) fn encode_chunk(&self, mut dataset: Dataset<Chunk>) -> Result<EncodedChunk> {
        let rows = select_weighted_rows(&mut dataset, &self.classes)?;
        let hashes = self.encoder.hash_rows(&dataset.x.as_features()?, 1)?;
        let mut features = self.encoder.encode(dataset.x.as_features()?, 1)?.into_owned();
        self.sample_inputs.apply_to(&self.encoder, &mut features, &hashes);
        Ok(EncodedChunk { features, rows, hashes, groups: dataset.groups, times: dataset.times })
    }

    pub(super) fn create_assigner(&self, seed: u64) -> RowAssigner {
        RowAssigner {
            rule: self.rule.clone(),
            validation_fraction: self.validation_fraction,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            row_offset: 0,
            class_totals: vec![0.0; self.classes.len()],
            validation_rows: Vec::new(),
        }
    }

    /// Encodes the partition at `partition_index`. Returns its training rows, with their row weights.
    pub fn encode_partition(
        &self,
        dataset: Dataset<Chunk>,
        partition_index: usize,
    ) -> Result<(Examples<'static>, PartitionSummary)> {
        let (chunk, mut hasher) = (self.encode_chunk(dataset)?, DataHasher::default());
        let mut assigner = self.create_assigner(mix_hash(self.seed, partition_index as u64));
        let mut row_indices = chunk.rows.row_indices.clone();
        hasher.add_rows(&row_indices, &chunk.hashes, &chunk.rows.labels);
        row_indices.retain(|&row| assigner.assign_row(&chunk, row) == RowRole::Training);
        let validation_indices: Vec<_> =
            assigner.validation_rows.iter().map(|row| row.index).collect();
        let summary = PartitionSummary {
            training_row_count: row_indices.len(),
            row_count: chunk.hashes.len(),
            class_totals: assigner.class_totals,
            data_hash: hasher.finish(),
            validation_features: chunk.features.select_rows(&validation_indices),
            validation_rows: assigner.validation_rows,
        };
        let weights = Some(
            (0..chunk.rows.labels.len()).map(|row| chunk.rows.get_weight(row) as f32).collect(),
        );
        Ok((
            Examples {
                inputs: chunk.features.into(),
                overrides: None,
                labels: chunk.rows.labels,
                weights,
                row_indices,
            },
            summary,
        ))
    }
}

impl RowAssigner {
    pub fn assign_row(&mut self, chunk: &EncodedChunk, row: usize) -> RowRole {
        let (index, label, weight) =
            (self.row_offset + row, chunk.rows.labels[row], chunk.rows.get_weight(row));
        let class_total = &mut self.class_totals[label as usize];
        let is_sampled = self.rng.random_bool(self.validation_fraction);
        // Except in time order, the first row of each class is always a training row.
        let (is_held_out, order) = match &mut self.rule {
            SplitRule::ByIndex => {
                (is_sampled && *class_total > 0.0, mix_hash(0, index as u64) as f64)
            }
            SplitRule::AfterTime(cutoff) => {
                let time = chunk.times.as_ref().map_or(f64::NAN, |times| times[row]);
                (time > *cutoff, time)
            }
            SplitRule::ByKey(folds) => {
                let key =
                    chunk.groups.as_ref().filter(|_| folds.is_grouped).unwrap_or(&chunk.hashes)
                        [row];
                // A group that was stratified on the sample stays whole.
                if *class_total == 0.0 && !folds.is_grouped {
                    folds.set_fold(key, None);
                }
                (folds.find_fold(key).is_some(), key as f64)
            }
        };
        match (is_held_out, is_sampled) {
            (false, _) => {
                *class_total += weight;
                RowRole::Training
            }
            (true, true) => {
                self.validation_rows.push(ValidationRow { index, order, label, weight });
                RowRole::Validation
            }
            (true, false) => RowRole::Unused,
        }
    }
}
