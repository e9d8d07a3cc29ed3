//! Draws the hyperparameters of each generation.

use klassa_data::mix_hash;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::settings::{Mlp, Trial, Variant};

/// The number of variants in a generation.
pub(super) const POPULATION_SIZE: usize = 3;

/// The factors of the default widths and epoch count in the first generations. Later ones draw from
/// the same list.
const SCALE_FACTORS: [[f64; 2]; 6] =
    [[1.0, 2.0], [2.0, 1.0], [1.0, 0.6], [1.5, 3.0], [1.0, 1.0], [2.0, 2.0]];

/// The variants of one generation, and what they share.
pub(super) struct Generation {
    pub widths: Vec<usize>,
    pub epoch_count: usize,
    pub label_smoothing: f64,
    pub variants: Vec<Variant>,
}

impl Generation {
    /// Draws the generation at `index`, with variants near that of the `best` trial. `base` is the
    /// default model's first trial.
    pub fn draw(seed: u64, index: usize, [base, best]: [&Trial; 2], variant_count: usize) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(mix_hash(seed, index as u64));
        let [width_factor, epoch_factor] = SCALE_FACTORS[index % SCALE_FACTORS.len()];
        Self {
            widths: base
                .widths
                .iter()
                .map(|&width| (width as f64 * width_factor) as usize)
                .collect(),
            epoch_count: (base.epochs as f64 * epoch_factor).ceil() as usize,
            label_smoothing: base.label_smoothing * rng.random_range(0.3..1.5),
            variants: (0..variant_count).map(|_| mutate_variant(best.variant, &mut rng)).collect(),
        }
    }

    /// Returns the generation that has only `trial`.
    pub fn from_trial(trial: &Trial) -> Self {
        let Trial { widths, epochs, label_smoothing, variant, .. } = trial.clone();
        Self { widths, epoch_count: epochs, label_smoothing, variants: vec![variant] }
    }

    /// Returns `settings` with the shared hyperparameters, except those that the user gave.
    pub fn apply_to(&self, settings: &Mlp) -> Mlp {
        let mut settings = settings.clone();
        settings.widths.get_or_insert_with(|| self.widths.clone());
        settings.epochs.get_or_insert(self.epoch_count);
        settings.label_smoothing.get_or_insert(self.label_smoothing);
        settings
    }
}

fn mutate_variant(parent: Variant, rng: &mut Xoshiro256PlusPlus) -> Variant {
    let mut scale_value = |value: f64, max_factor: f64, [min, max]: [f64; 2]| {
        (value * max_factor.powf(rng.random_range(-1.0..1.0))).clamp(min, max)
    };
    let learning_rate_factor = scale_value(parent.learning_rate_factor, 2.0, [0.25, 3.0]);
    let weight_decay_factor = scale_value(parent.weight_decay_factor, 4.0, [0.1, 8.0]);
    let dropout_factor = scale_value(1.3 * parent.dropout_factor, 3.0, [0.2, 5.0]);
    let input_l1 = scale_value(parent.input_l1.max(0.004), 5.0, [0.0, 0.3]);
    let category_rate_factor = scale_value(parent.category_rate_factor.max(0.03), 8.0, [0.0, 2.0]);
    Variant {
        learning_rate_factor,
        weight_decay_factor,
        dropout_factor,
        input_l1: if input_l1 < 0.004 { 0.0 } else { input_l1 },
        category_rate_factor,
        smoothness_offset: (parent.smoothness_offset + rng.random_range(-0.8..0.8))
            .clamp(-0.9, 1.5),
    }
}
