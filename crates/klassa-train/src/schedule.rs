//! Learning-rate schedules.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

/// The minimum relative decrease in the loss that [`Schedule::Plateau`] counts as an improvement.
const PLATEAU_THRESHOLD: f64 = 1e-4;

/// The multiplier of the learning rate as a function of training progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Schedule {
    /// Always 1.
    #[default]
    Constant,
    /// A linear warm-up to 1, then cosine decay to 0 at the end of the last epoch.
    Cosine {
        /// The fraction of all steps that the warm-up takes; by default 0.05.
        #[serde(default = "default_warmup")]
        warmup: f64,
    },
    /// PyTorch's `ReduceLROnPlateau` on the validation loss, or on the training loss if there is no
    /// validation set.
    Plateau {
        /// The multiplier of each learning-rate reduction; by default 0.1.
        #[serde(default = "default_plateau_factor")]
        factor: f64,
        /// The number of epochs without an improvement of 0.01% that are allowed before a
        /// reduction; by default 10.
        #[serde(default = "default_plateau_patience")]
        patience: usize,
    },
}

fn default_warmup() -> f64 {
    0.05
}

fn default_plateau_factor() -> f64 {
    0.1
}

fn default_plateau_patience() -> usize {
    10
}

impl Schedule {
    /// Returns the cosine schedule with its default warm-up.
    pub fn cosine() -> Self {
        Self::Cosine { warmup: default_warmup() }
    }

    /// Returns the plateau schedule with its default options.
    pub fn plateau() -> Self {
        Self::Plateau { factor: default_plateau_factor(), patience: default_plateau_patience() }
    }
}

/// The methods of [`Schedule`] that are not part of the public API of `klassa`.
pub trait ScheduleInternals {
    /// Returns an error message if an option is out of range.
    fn find_option_error(self) -> Option<&'static str>;
}

impl ScheduleInternals for Schedule {
    fn find_option_error(self) -> Option<&'static str> {
        match self {
            Self::Cosine { warmup } if !(0.0..1.0).contains(&warmup) => {
                Some("the warm-up fraction `schedule.warmup` must be at least 0 and under 1")
            }
            Self::Plateau { factor, .. } if !(factor > 0.0 && factor < 1.0) => {
                Some("`schedule.factor` must be greater than 0 and less than 1")
            }
            _ => None,
        }
    }
}

/// A [`Schedule`] with its state during training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LearningRateScheduler {
    pub schedule: Schedule,
    /// Includes the reductions that a plateau schedule has applied.
    pub peak_learning_rate: f64,
    pub total_step_count: f64,
    pub best_loss: f64,
    /// The number of epochs since the last improvement or reduction.
    pub plateau_epoch_count: usize,
}

impl LearningRateScheduler {
    pub fn new(schedule: Schedule, peak_learning_rate: f64, total_step_count: f64) -> Self {
        let (best_loss, plateau_epoch_count) = (f64::MAX, 0);
        Self { schedule, peak_learning_rate, total_step_count, best_loss, plateau_epoch_count }
    }

    /// Returns the learning rate at `step_index`, which starts at 0 and can be fractional.
    pub fn compute_learning_rate(&self, step_index: f64) -> f64 {
        let Schedule::Cosine { warmup } = self.schedule else { return self.peak_learning_rate };
        let warmup_step_count = (warmup * self.total_step_count).floor();
        if step_index < warmup_step_count {
            return self.peak_learning_rate * ((step_index + 1.0) / warmup_step_count).min(1.0);
        }
        let angle =
            PI * (step_index - warmup_step_count) / (self.total_step_count - warmup_step_count);
        self.peak_learning_rate * (1.0 + angle.cos()) / 2.0
    }

    pub fn record_epoch_loss(&mut self, loss: f64) {
        let Schedule::Plateau { factor, patience } = self.schedule else { return };
        self.plateau_epoch_count += 1;
        if loss < self.best_loss * (1.0 - PLATEAU_THRESHOLD) {
            (self.best_loss, self.plateau_epoch_count) = (loss, 0);
        } else if self.plateau_epoch_count > patience {
            self.peak_learning_rate *= factor;
            self.plateau_epoch_count = 0;
        }
    }
}
