//! One member of an ensemble: its data, and the training state that is not stacked with other members.

use std::{f64::consts::PI, ops::Range};

use klassa_kernels::{Dropout, Step};
use klassa_model::Noise;
use rand::Rng;

use crate::{
    batch_cursor::BatchCursor,
    config::{MemberFactors, TrainingConfig},
    examples::{Examples, TrainingSource},
    history::{Epoch, Monitors},
    schedule::LearningRateScheduler,
};

/// A network to train, with its training and validation sets.
#[derive(Debug)]
pub struct Member<'a, M> {
    /// The network.
    pub model: M,
    /// The training set.
    pub training: TrainingSource<'a>,
    /// The validation set, scored after each epoch. It must be present for all members or for none.
    pub validation: Option<Examples<'a>>,
    /// The index of the validation set among those of all members. The first members must have the folds
    /// in order.
    pub fold: usize,
    /// Its own hyperparameters.
    pub factors: MemberFactors,
    /// The seed of the row shuffling, the noise and the dropout masks.
    pub seed: u64,
}

impl<M> Member<'_, M> {
    /// Returns the number of steps per epoch.
    pub(crate) fn count_steps(&self, batch_size: usize) -> usize {
        self.training.list_row_counts().iter().map(|row_count| row_count.div_ceil(batch_size)).sum()
    }

    pub(crate) fn count_validation_rows(&self) -> usize {
        self.validation.as_ref().map_or(0, |examples| examples.row_indices.len())
    }
}

/// The training state of a member, excluding its matrices.
pub(crate) struct MemberState<'a> {
    pub training: TrainingSource<'a>,
    pub validation: Option<Examples<'a>>,
    pub fold: usize,
    /// The ranges of positions in the validation set that are scored separately.
    pub validation_parts: Vec<Range<usize>>,
    /// The latest monitors of each of those.
    pub part_monitors: Vec<Monitors>,
    pub factors: MemberFactors,
    pub seed: u64,
    pub scheduler: LearningRateScheduler,
    pub steps_per_epoch: u64,
    pub step_count: u64,
    pub last_learning_rate: f64,
    pub epochs: Vec<Epoch>,
    /// The number of the epochs that ran in another process, and are not in `epochs`.
    pub unrecorded_epoch_count: usize,
}

impl<'a> MemberState<'a> {
    /// If `has_shared_validation`, the validation set has two parts: its halves.
    pub fn new<M>(
        member: Member<'a, M>,
        config: &TrainingConfig,
        has_shared_validation: bool,
    ) -> (M, Self) {
        let steps_per_epoch = member.count_steps(config.batch_size) as u64;
        let total_step_count = config.max_epoch_count as f64 * steps_per_epoch as f64;
        let scheduler =
            LearningRateScheduler::new(config.schedule, config.learning_rate, total_step_count);
        let row_count = member.count_validation_rows();
        let first_count = if has_shared_validation { row_count / 2 } else { 0 };
        let parts = [0..first_count, first_count..row_count];
        let Member { model, training, validation, fold, factors, seed } = member;
        let epochs = Vec::new();
        (
            model,
            Self {
                training,
                validation,
                fold,
                validation_parts: parts.into_iter().filter(|part| !part.is_empty()).collect(),
                part_monitors: Vec::new(),
                factors,
                seed,
                scheduler,
                steps_per_epoch,
                step_count: 0,
                last_learning_rate: 0.0,
                epochs,
                unrecorded_epoch_count: 0,
            },
        )
    }

    /// Returns the number of the running epoch, or of the next epoch if none is running.
    pub fn get_epoch_number(&self) -> usize {
        self.unrecorded_epoch_count + self.epochs.len() + 1
    }

    /// Creates the batch cursor of the next epoch. Its seed is derived from the epoch number, so a
    /// checkpoint needs no generator state.
    pub fn create_cursor(&self, is_shuffled: bool) -> BatchCursor<'a> {
        let seed = self.seed.wrapping_add(self.get_epoch_number() as u64);
        BatchCursor::new(&self.training, seed, is_shuffled)
    }

    /// Returns the next optimiser step, and samples the `noise` of the input and of each hidden layer.
    /// The schedule is advanced to at least the fraction `min_progress`, so a time limit can shorten it.
    pub fn begin_step<'n>(
        &mut self,
        config: &TrainingConfig,
        min_progress: f64,
        rng: &mut impl Rng,
        noise: impl Iterator<Item = &'n mut Noise>,
    ) -> Step {
        let step_index =
            (self.step_count as f64).max(min_progress * self.scheduler.total_step_count);
        let dropout_factor = match 2.0 * step_index / self.scheduler.total_step_count - 1.0 {
            fraction if fraction > 0.0 && config.regularizers.anneals_dropout => {
                (1.0 + (PI * fraction).cos()) / 2.0
            }
            _ => 1.0,
        };
        for (noise, &[standard_deviation, probability]) in noise.zip(&config.regularizers.noise) {
            if standard_deviation + probability > 0.0 {
                let seed = rng.next_u64();
                let dropout =
                    Dropout::new(probability * self.factors.dropout * dropout_factor, seed as u32);
                *noise = Noise { standard_deviation: standard_deviation as f32, seed, dropout };
            }
        }
        self.last_learning_rate = self.scheduler.compute_learning_rate(step_index);
        self.step_count += 1;
        let decay = (self.last_learning_rate * config.regularizers.weight_decay) as f32;
        Step { decay, ..config.optimizer.create_step(self.last_learning_rate, self.step_count) }
    }
}
