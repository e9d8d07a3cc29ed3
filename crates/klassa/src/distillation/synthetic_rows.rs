//! Rows that mix the given ones, labelled with the probabilities of an ensemble.

use std::sync::Arc;

use klassa_data::{EncodedFeatures, Encoder, mix_hash};
use klassa_model::{Model, Network};
use klassa_train::{BatchRows, Examples, ShardSource};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use crate::inference::{Ensemble, OutputKind, list_columns};

/// The maximum probability that a column takes the value of another row.
const MAX_SWAP_PROBABILITY: f32 = 0.5;

/// The maximum number of weighted labels that stand for one row's probabilities.
const MAX_LABEL_COUNT: usize = 3;

/// The approximate maximum number of inputs or probabilities in a shard.
const MAX_SHARD_VALUE_COUNT: usize = 1 << 21;

/// Generates each shard on demand. The loss takes one label per row, so a row is repeated with each
/// of its labels; the copies are adjacent and must not be shuffled apart.
#[derive(Debug)]
pub(super) struct SyntheticRows {
    teacher: Ensemble<Network>,
    features: Arc<EncodedFeatures<'static>>,
    source_rows: Vec<usize>,
    /// The inputs of each column. Sparse rows have none, and are used unchanged.
    input_groups: Vec<Vec<usize>>,
    class_count: usize,
    shard_row_count: usize,
    shard_count: usize,
    thread_count: usize,
}

impl SyntheticRows {
    /// Prepares about `row_count` rows from the `source_rows` of `features`, in whole batches.
    pub fn new(
        (teacher, encoder): (&Ensemble<Network>, &Encoder),
        (features, source_rows): (Arc<EncodedFeatures<'static>>, Vec<usize>),
        [row_count, batch_size]: [usize; 2],
        thread_count: usize,
    ) -> Self {
        let columns = if features.tokens.is_some() { Vec::new() } else { list_columns(encoder) };
        let class_count = teacher.first_member().class_count();
        let row_length = (features.column_counts().iter().sum::<usize>()).max(class_count).max(64);
        let shard_row_count =
            (MAX_SHARD_VALUE_COUNT / row_length).min(row_count).next_multiple_of(batch_size);
        Self {
            teacher: teacher.clone(),
            input_groups: columns.iter().map(|column| column.list_leading_inputs()).collect(),
            features,
            source_rows,
            class_count,
            shard_row_count,
            shard_count: row_count.div_ceil(shard_row_count),
            thread_count,
        }
    }

    /// Returns the number of copies of each row.
    pub fn count_labels(&self) -> usize {
        self.class_count.min(MAX_LABEL_COUNT)
    }

    /// Returns random source rows, each with some columns from one other row.
    fn mix_rows(&self, rng: &mut Xoshiro256PlusPlus) -> EncodedFeatures<'static> {
        let mut draw_rows = || -> Vec<usize> {
            let rows = (0..self.shard_row_count).flat_map(|_| self.source_rows.choose(rng));
            rows.copied().collect()
        };
        let (mut rows, donors) = (self.features.select_rows(&draw_rows()), draw_rows());
        let [dense_count, category_count] = rows.column_counts();
        let (dense, categories) = (rows.dense.values.to_mut(), rows.categories.values.to_mut());
        for (row, donor) in donors.into_iter().enumerate() {
            let probability = MAX_SWAP_PROBABILITY * rng.random::<f32>().powi(2);
            let groups = self.input_groups.iter().filter(|_| rng.random::<f32>() < probability);
            for &input in groups.flatten() {
                match input.checked_sub(dense_count) {
                    None => {
                        dense[row * dense_count + input] = self.features.dense.get_row(donor)[input]
                    }
                    Some(column) => {
                        categories[row * category_count + column] =
                            self.features.categories.get_row(donor)[column]
                    }
                }
            }
        }
        rows
    }
}

/// Returns `label_count` (class, weight) pairs whose expected weights are `probabilities`: the most
/// probable classes, and one that is drawn from the rest with their total weight.
fn draw_labels(
    probabilities: &[f32],
    label_count: usize,
    rng: &mut Xoshiro256PlusPlus,
) -> Vec<(u32, f32)> {
    let mut labels: Vec<_> = (0..).zip(probabilities.iter().copied()).collect();
    let (_, &mut next_label, _) =
        labels.select_nth_unstable_by(label_count - 1, |left, right| right.1.total_cmp(&left.1));
    let rest = labels.split_off(label_count - 1);
    let weight: f32 = rest.iter().map(|label| label.1).sum();
    let mut remaining_weight = weight * rng.random::<f32>();
    let drawn_label = rest.into_iter().find(|label| {
        remaining_weight -= label.1;
        remaining_weight < 0.0
    });
    labels.push((drawn_label.unwrap_or(next_label).0, weight));
    labels
}

impl ShardSource for SyntheticRows {
    fn list_row_counts(&self) -> Vec<usize> {
        vec![self.shard_row_count * self.count_labels(); self.shard_count]
    }

    fn column_counts(&self) -> [usize; 2] {
        self.features.column_counts()
    }

    fn load_shard(&self, shard_index: usize) -> klassa_data::Result<Examples<'static>> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(mix_hash(0, shard_index as u64));
        let (features, rows) = (self.mix_rows(&mut rng), Vec::from_iter(0..self.shard_row_count));
        let source = BatchRows { features: &features, overrides: None, rows: &rows };
        let (probabilities, _) = (self.teacher)
            .compute_outputs(&source, rows.len(), OutputKind::Probabilities, self.thread_count)
            .map_err(|error| klassa_data::Error::new("a synthetic row", error))?;
        let label_count = self.count_labels();
        let (labels, weights): (Vec<_>, Vec<_>) = (probabilities.chunks(self.class_count))
            .flat_map(|row| draw_labels(row, label_count, &mut rng))
            .unzip();
        let copies: Vec<_> = (0..labels.len()).map(|index| index / label_count).collect();
        Ok(Examples {
            inputs: features.select_rows(&copies).into(),
            overrides: None,
            row_indices: (0..labels.len()).collect(),
            labels: labels.into(),
            weights: Some(weights.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mean_label_weights_equal_the_probabilities() {
        let (probabilities, mut sums) = ([0.1, 0.4, 0.0, 0.05, 0.3, 0.15], [0.0; 6]);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for (class, weight) in (0..4000).flat_map(|_| draw_labels(&probabilities, 3, &mut rng)) {
            sums[class as usize] += weight / 4000.0;
        }
        assert!(
            sums.iter().zip(probabilities).all(|(sum, expected)| (sum - expected).abs() < 0.01),
            "{sums:?}"
        );
    }
}
