//! The resolved hyperparameters of a training loop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::{early_stopping::Metric, monitors::Monitor, optimizer::Optimizer, schedule::Schedule};

/// The hyperparameters of a training loop, validated and with every default resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainingConfig {
    /// The update rule.
    pub optimizer: Optimizer,
    /// The peak learning rate, which `schedule` scales.
    pub learning_rate: f64,
    /// The time constant of the moving average of the weights, as a fraction of all steps. The average
    /// is what is validated and returned. 0 disables it.
    pub averaging_fraction: f64,
    /// The learning-rate schedule.
    pub schedule: Schedule,
    /// The maximum L2 norm of the gradient over all parameters.
    pub clip_norm: Option<f64>,
    /// The regularisation, which applies in training only.
    pub regularizers: Regularizers,
    /// The number of rows per step; at least 1.
    pub batch_size: usize,
    /// The maximum number of passes over the training set.
    pub max_epoch_count: usize,
    /// The epoch after which training ends. The schedule still spans `max_epoch_count`.
    pub last_epoch: usize,
    /// Whether the weights of the last epoch are returned beside those of the best.
    pub keeps_last_epoch: bool,
    /// Whether the training rows are shuffled before each epoch.
    pub shuffle: bool,
    /// The validation metric that selects the best epoch.
    pub stop_on: Metric,
    /// Training stops after this many consecutive epochs without improvement in `stop_on`.
    pub patience: usize,
    /// Training stops with the first step that finishes after this instant. A cosine schedule is
    /// compressed to finish by then.
    #[serde(skip)]
    pub deadline: Option<Instant>,
    /// Training stops with the first step that finishes after this flag is set.
    #[serde(skip)]
    pub interrupt_flag: Option<Arc<AtomicBool>>,
    /// The maximum number of threads, shared by all members.
    pub thread_count: usize,
    /// Whether large matrix multiplications round their operands to 16 bits where that is faster.
    pub allows_16_bit: bool,
    /// The optional monitors to report.
    pub monitors: Vec<Monitor>,
    /// Whether a GPU replays repeated steps from a recorded graph.
    pub replay: bool,
}

impl TrainingConfig {
    /// Returns the label smoothing of the epoch `epoch_number`, which starts at 1.
    pub(crate) fn get_label_smoothing(&self, epoch_number: usize) -> f64 {
        let Regularizers { label_smoothing, anneals_label_smoothing, .. } = self.regularizers;
        let progress = (epoch_number as f64 - 0.5) / self.max_epoch_count as f64;
        if anneals_label_smoothing { label_smoothing * (1.0 - progress) } else { label_smoothing }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt_flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// The hyperparameters in which one member differs from its [`TrainingConfig`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberFactors {
    /// The factors of each parameter. If empty, all parameters use the same learning rate, and weight
    /// decay applies only to weight matrices.
    pub parameters: Vec<ParameterFactors>,
    /// The multiplier of each dropout probability.
    pub dropout: f64,
}

/// The hyperparameters of one parameter tensor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ParameterFactors {
    /// The multiplier of the learning rate.
    pub learning_rate: f32,
    /// The multiplier of the weight decay.
    pub decay: f32,
    /// An L1 penalty on this tensor alone, which the monitors do not include.
    pub l1: f32,
}

/// The strength of each regulariser; 0 disables it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Regularizers {
    /// The fraction of each target's probability that is distributed uniformly over all classes.
    pub label_smoothing: f64,
    /// Whether `label_smoothing` falls linearly to 0 over the epochs. A constant value distorts the
    /// extreme probabilities, which no temperature corrects.
    pub anneals_label_smoothing: bool,
    /// λ₁ and λ₂ of the penalty λ₁·Σ|w| + ½λ₂·Σw² over every weight matrix.
    pub weight_penalty: [f64; 2],
    /// λ₁ and λ₂ of the same penalty over the hidden activations of a row, averaged over rows.
    pub activation_penalty: [f64; 2],
    /// Each step first multiplies every weight matrix by 1 − learning rate · `weight_decay`.
    pub weight_decay: f64,
    /// The standard deviation of the Gaussian noise and the dropout probability, for the input and
    /// then for each hidden layer.
    pub noise: Vec<[f64; 2]>,
    /// Whether the dropout probability is annealed to 0 over the second half of training.
    pub anneals_dropout: bool,
}
