//! The members of one training loop.

use super::{trial::Trial, variant::Variant};

/// The members of one training loop: `member_count` consecutive ones for each variant.
#[derive(Clone)]
pub(crate) struct Population {
    pub variants: Vec<Variant>,
    pub member_count: usize,
    /// The temperature of each variant, if no validation rows determine it.
    pub temperatures: Vec<f32>,
    /// The fraction of the epochs after which training ends.
    pub epoch_fraction: f64,
    /// Whether the weights of the last epoch are candidates for the model, as those of the best are.
    pub keeps_last_epoch: bool,
}

impl Population {
    pub fn new(variants: Vec<Variant>, member_count: usize) -> Self {
        Self {
            temperatures: vec![1.0; variants.len()],
            variants,
            member_count,
            epoch_fraction: 1.0,
            keeps_last_epoch: false,
        }
    }

    /// Returns the population that repeats the selected ones of `trials`, which are from one loop, up
    /// to their best epoch.
    pub fn from_trials(trials: &[Trial], member_count: usize) -> Self {
        let selected = trials.iter().filter(|trial| trial.is_selected);
        let (variants, temperatures) =
            selected.map(|trial| (trial.variant, trial.temperature)).unzip();
        let epoch_fraction = trials[0].epoch_fraction;
        Self { temperatures, epoch_fraction, ..Self::new(variants, member_count) }
    }

    /// Returns a population that is trained as this one is, with other members.
    pub fn with_variants(&self, variants: Vec<Variant>, member_count: usize) -> Self {
        Self { keeps_last_epoch: self.keeps_last_epoch, ..Self::new(variants, member_count) }
    }

    /// Returns the member count of all variants.
    pub fn count_members(&self) -> usize {
        self.variants.len() * self.member_count
    }

    /// Returns the variant of the member at `member_index`, and its index among that variant's members.
    pub fn locate_member(&self, member_index: usize) -> (Variant, usize) {
        (self.variants[member_index / self.member_count], member_index % self.member_count)
    }
}
