//! Trains a [`TextModel`], and the models that cross-fit it, in one pass per output.
//!
//! Each output is a linear SVM with the squared hinge loss, fitted by dual coordinate descent (Hsieh
//! et al., 2008). A token's penalty falls with its naive Bayes log ratio (Wang and Manning, 2012).
//! The models differ only in the parts that they exclude, so they are the lanes of one SIMD vector.

use std::array;

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::{
    partition::{PART_COUNT, Partition, Sample},
    text_model::{Document, TextModel},
};
use crate::{hash::mix_hash, parallel};

/// One model for each pair of excluded parts, and a last one for all rows.
const LANE_COUNT: usize = PART_COUNT * (PART_COUNT - 1) / 2 + 1;

/// With more classes, each output stands for a pseudorandom set of them.
pub(super) const MAX_OUTPUT_COUNT: usize = 256;

/// The weight of the overall class frequency in that of a token, in rows.
const PRIOR_ROW_COUNT: f32 = 2.0;

/// The weight of each row's loss against the L2 penalty, usually called C.
const LOSS_WEIGHT: f32 = 0.14;

/// More passes over the rows do not improve the scores.
const EPOCH_COUNT: usize = 6;

type Lanes = [f32; LANE_COUNT];

/// The state of one token. Both arrays are read together, and each fills a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct TokenState {
    weights: Lanes,
    /// The reciprocal of the L2 penalty of each weight.
    variances: Lanes,
}

fn add_scaled(sums: &mut Lanes, factor: f32, values: &Lanes) {
    *sums = array::from_fn(|lane| sums[lane] + factor * values[lane]);
}

/// Returns whether `output` is positive for the class `label`.
fn is_positive(label: u32, output: usize) -> bool {
    match label as usize {
        class @ ..MAX_OUTPUT_COUNT => class == output,
        class => [0, 1]
            .iter()
            .any(|&salt| mix_hash(salt, class as u64) as usize % MAX_OUTPUT_COUNT == output),
    }
}

struct Trainer<'a> {
    model: &'a TextModel,
    partition: &'a Partition,
    documents: &'a [Document],
    /// For each part, 1 in the lanes that train on it and otherwise 0.
    part_masks: [Lanes; PART_COUNT],
    /// The weight of the training rows that contain each token.
    token_totals: Vec<Lanes>,
}

/// Continues training `model` on `documents`, which has each column of each sample. Returns the
/// cross-fitted scores, indexed by output, held-out part, sample and column.
pub(super) fn train_text_model(
    model: &mut TextModel,
    partition: &Partition,
    documents: &[Document],
    thread_count: usize,
) -> Vec<Vec<Vec<f32>>> {
    let part_masks = create_part_masks(partition);
    let mut trainer = Trainer { model, partition, documents, part_masks, token_totals: Vec::new() };
    trainer.token_totals = trainer.count_tokens(|_| true);
    let results = parallel::map(thread_count, 0..model.output_count, |output| {
        let states = trainer.train_output(output);
        let weights: Vec<_> = states.iter().map(|state| state.weights[LANE_COUNT - 1]).collect();
        (weights, trainer.score_samples(&states))
    });
    let (weights, scores): (Vec<_>, _) = results.into_iter().unzip();
    for (token, row) in model.weights.chunks_mut(model.output_count).enumerate() {
        row.iter_mut().zip(&weights).for_each(|(weight, weights)| *weight = weights[token]);
    }
    scores
}

/// Assigns a lane to each pair of a held-out part and another part.
fn create_part_masks(partition: &Partition) -> [Lanes; PART_COUNT] {
    let list_pairs = |held_out_part: Option<u8>| {
        (held_out_part.map_or(0, |part| part + 1)..PART_COUNT as u8)
            .map(move |part| [held_out_part, Some(part)])
    };
    let exclusions: Vec<_> =
        partition.list_held_out_parts().into_iter().flat_map(list_pairs).collect();
    array::from_fn(|part| {
        let is_excluded = |parts: &[Option<u8>; 2]| parts.contains(&Some(part as u8));
        array::from_fn(|lane| f32::from(!exclusions.get(lane).is_some_and(is_excluded)))
    })
}

impl Trainer<'_> {
    fn get_documents(&self, position: usize) -> &[Document] {
        &self.documents[position * self.model.columns.len()..][..self.model.columns.len()]
    }

    #[inline]
    fn for_each_entry(&self, position: usize, mut visit: impl FnMut(usize, f32)) {
        self.get_documents(position)
            .iter()
            .for_each(|document| document.for_each_entry(&mut visit));
    }

    /// Returns the weight of the selected rows that contain each token, then that of all of them.
    fn count_tokens(&self, is_selected: impl Fn(&Sample) -> bool) -> Vec<Lanes> {
        let token_count = self.model.vocabulary.tokens.len();
        let mut totals = vec![[0.0; LANE_COUNT]; token_count + 1];
        let samples = self.partition.samples.iter().enumerate();
        for (position, sample) in samples.filter(|(_, sample)| is_selected(sample)) {
            let mask = &self.part_masks[usize::from(sample.part)];
            self.for_each_entry(position, |token, _| {
                add_scaled(&mut totals[token], sample.weight, mask)
            });
            add_scaled(&mut totals[token_count], sample.weight, mask);
        }
        totals
    }

    /// Returns the initial state of each token, and the frequency of the positive rows.
    fn initialize_states(&self, output: usize) -> (Vec<TokenState>, Lanes) {
        let positive_totals = self.count_tokens(|sample| is_positive(sample.label, output));
        let inverse_frequencies = &self.model.vocabulary.inverse_frequencies;
        let token_count = inverse_frequencies.len();
        let priors: Lanes = array::from_fn(|lane| {
            (positive_totals[token_count][lane] + 0.5)
                / (self.token_totals[token_count][lane] + 1.0)
        });

        let create_state = |token: usize| {
            let variances = array::from_fn(|lane| {
                let (positive, prior) = (positive_totals[token][lane], priors[lane]);
                let negative = (self.token_totals[token][lane] - positive).max(0.0);
                let ratio = (PRIOR_ROW_COUNT + positive / prior)
                    / (PRIOR_ROW_COUNT + negative / (1.0 - prior).max(f32::EPSILON));
                ratio.ln().abs() * inverse_frequencies[token].powi(2)
            });
            let weight = self.model.weights[token * self.model.output_count + output];
            TokenState { weights: [weight; LANE_COUNT], variances }
        };
        ((0..token_count).map(create_state).collect(), priors)
    }

    fn train_output(&self, output: usize) -> Vec<TokenState> {
        let (mut states, priors) = self.initialize_states(output);
        let samples = &self.partition.samples;
        let mut multipliers = vec![[0.0; LANE_COUNT]; samples.len()];
        let mut positions: Vec<_> = (0..samples.len()).collect();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);

        for _ in 0..EPOCH_COUNT {
            positions.shuffle(&mut rng);
            for &position in &positions {
                let sample = &samples[position];
                // The intercept is fixed at the mean target, so that an empty text scores 0.
                let mut scores = priors.map(|prior| 2.0 * prior - 1.0);
                let mut curvatures = [0.0; LANE_COUNT];
                self.for_each_entry(position, |token, value| {
                    add_scaled(&mut scores, value, &states[token].weights);
                    add_scaled(&mut curvatures, value * value, &states[token].variances);
                });
                let target = if is_positive(sample.label, output) { 1.0 } else { -1.0 };
                let (mask, multipliers) =
                    (&self.part_masks[usize::from(sample.part)], &mut multipliers[position]);
                let row_cost = 2.0 * LOSS_WEIGHT * sample.weight;
                let steps: Lanes = array::from_fn(|lane| {
                    let descent = row_cost * (1.0 - target * scores[lane]) - multipliers[lane];
                    mask[lane]
                        * (descent / (row_cost * curvatures[lane] + 1.0)).max(-multipliers[lane])
                });
                if steps == [0.0; LANE_COUNT] {
                    continue;
                }
                add_scaled(multipliers, 1.0, &steps);
                self.for_each_entry(position, |token, value| {
                    let TokenState { weights, variances } = &mut states[token];
                    add_scaled(
                        weights,
                        target * value,
                        &array::from_fn(|lane| steps[lane] * variances[lane]),
                    );
                });
            }
        }
        states
    }

    /// Scores each document for each held-out part, by the mean of the lanes that exclude both that
    /// part and the document's own.
    fn score_samples(&self, states: &[TokenState]) -> Vec<Vec<f32>> {
        let held_out_parts = self.partition.list_held_out_parts();
        let mut scores = vec![Vec::with_capacity(self.documents.len()); held_out_parts.len()];
        for (position, sample) in self.partition.samples.iter().enumerate() {
            for document in self.get_documents(position) {
                let mut sums = [0.0; LANE_COUNT];
                document.for_each_entry(|token, value| {
                    add_scaled(&mut sums, value, &states[token].weights)
                });
                for (scores, held_out_part) in scores.iter_mut().zip(&held_out_parts) {
                    let [own_mask, fold_mask] = [sample.part, held_out_part.unwrap_or(sample.part)]
                        .map(|part| &self.part_masks[usize::from(part)]);
                    let lanes =
                        (0..LANE_COUNT).filter(|&lane| own_mask[lane] + fold_mask[lane] == 0.0);
                    scores.push(
                        lanes.clone().map(|lane| sums[lane]).sum::<f32>() / lanes.count() as f32,
                    );
                }
            }
        }
        scores
    }
}
