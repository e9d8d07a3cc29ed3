//! One set of hyperparameters that a fit tried.

use serde::{Deserialize, Serialize};

use super::variant::Variant;

/// One set of hyperparameters that a fit tried, and its result. The serialised field names are part
/// of checkpoint format 2.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The position in the order of training, starting at 1. The first trials are the default model's.
    pub number: usize,
    /// The widths of the hidden layers.
    pub widths: Vec<usize>,
    /// The maximum epoch count.
    pub epochs: usize,
    /// The peak learning rate.
    pub learning_rate: f64,
    /// The decoupled weight decay.
    pub weight_decay: f64,
    /// The dropout probability of the hidden layers.
    pub hidden_dropout: f64,
    /// The label smoothing.
    pub label_smoothing: f64,
    /// The L1 penalty on the input scales.
    pub input_l1: f64,
    /// The lowest log-loss of its networks on the held-out rows. It is `None` if there were none, or if the
    /// trial was dropped after its first fold.
    pub log_loss: Option<f64>,
    /// Whether its networks are members of the model.
    pub is_selected: bool,
    /// The epochs whose weights are members of the model: the best, the last or both.
    pub selected_epochs: Vec<usize>,
    pub(crate) variant: Variant,
    /// The fraction of the epochs that gave the best weights.
    pub(crate) epoch_fraction: f64,
    pub(crate) temperature: f32,
}

/// Sorts `trials` by number, and merges those that are different epochs of one trial.
pub(crate) fn merge_trials(trials: &mut Vec<Trial>) {
    trials.sort_by_key(|trial| trial.number);
    trials.dedup_by(|later, first| {
        if later.number != first.number {
            return false;
        }
        first.log_loss = first.log_loss.into_iter().chain(later.log_loss).reduce(f64::min);
        first.is_selected |= later.is_selected;
        first.selected_epochs.append(&mut later.selected_epochs);
        true
    });
}
