//! The hyperparameters of `Mlp::default`, which depend only on the effort and the data shape.

use klassa_data::{SparseStatistics, count_numeric_embeddings};
use klassa_model::{Embedding, Init, ParameterKind};
use klassa_train::{Optimizer, ParameterFactors, Schedule};
use serde::{Deserialize, Serialize};

use super::variant::Variant;

/// The compute budget of [`Mlp::default`](crate::Mlp::default).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    /// Trains two small networks.
    Fast,
    /// Trains up to twelve networks, with two sets of hyperparameters.
    #[default]
    Default,
    /// Trains up to 24 wider networks, with four sets of hyperparameters and twice the epochs.
    Best,
}

impl Effort {
    pub(super) fn select_value<T>(self, [fast, default, best]: [T; 3]) -> T {
        match self {
            Self::Fast => fast,
            Self::Default => default,
            Self::Best => best,
        }
    }
}

pub(super) const OPTIMIZER: Optimizer = Optimizer::Adam { betas: [0.9, 0.95], epsilon: 1e-8 };
pub(super) const SCHEDULE: Schedule = Schedule::Cosine { warmup: 0.1 };
pub(super) const LABEL_SMOOTHING: f64 = 0.03;

/// The time constant of the moving average of the weights, as a fraction of all steps.
pub(super) const AVERAGING_FRACTION: f64 = 0.15;

/// Minimum row count for which a validation set is split off by default.
pub(super) const MIN_SPLIT_ROW_COUNT: usize = 30;

/// The fan-in of a dense layer whose learning-rate factor is 1.
const REFERENCE_FAN_IN: f64 = 128.0;

/// Maximum total weight count of the members' first layers on sparse data. The minimum layer width
/// and the minimum member count take precedence.
const MAX_SPARSE_WEIGHT_COUNT: usize = 16_000_000;

/// The dimensions of the training data.
#[derive(Clone, Copy)]
pub(crate) struct DataShape {
    pub row_count: usize,
    pub column_count: usize,
    pub class_count: usize,
    /// `None` for dense data.
    pub sparsity: Option<SparseStatistics>,
}

/// The default hyperparameters for one effort level and one data shape.
#[derive(Clone, Copy)]
pub(crate) struct DefaultHyperparameters {
    pub(super) effort: Effort,
    pub(super) shape: DataShape,
}

/// Returns the knot count of each numeric embedding.
pub(super) fn get_knot_count(effort: Effort) -> usize {
    effort.select_value([32, 48, 48])
}

/// Returns the smoothness of a member's numeric embeddings. It varies across the members because
/// some columns need smooth embeddings and others need sharp ones.
pub(super) fn get_smoothness(member_index: usize, member_count: usize) -> f64 {
    match member_count {
        1 => 1.6,
        2 | 4 => [2.0, 1.3][member_index % 2],
        _ => [2.2, 1.6, 1.1][member_index % 3],
    }
}

impl DefaultHyperparameters {
    /// Returns whether there are many classes and few columns. Wider layers then help more than a
    /// variant that switches columns off.
    fn needs_capacity(self) -> bool {
        self.shape.class_count > 4 && self.shape.column_count <= 100
    }

    pub(super) fn get_hidden_widths(self) -> Vec<usize> {
        let DataShape { row_count, column_count, class_count, sparsity } = self.shape;
        let is_large = row_count > 40_000 || class_count > 100;
        let widths = match class_count {
            _ if is_large => [128, 256, 384],
            2 => [96, 96, 160],
            _ if self.needs_capacity() => [96, 192, 224],
            _ => [96, 144, 224],
        };
        match sparsity {
            // Most tokens of a text are rare, and a second layer does not improve accuracy on them.
            Some(sparsity) if column_count > 10 * sparsity.nonzero_count => {
                vec![(MAX_SPARSE_WEIGHT_COUNT / 2 / column_count / 16 * 16).clamp(16, 96)]
            }
            _ => vec![self.effort.select_value(widths); 2],
        }
    }

    /// Returns the largest even member count within the compute and memory budgets of the effort
    /// level. The minimum is 2, which occupies two cores.
    pub(super) fn get_member_count(self, widths: &[usize]) -> usize {
        let DataShape { row_count, column_count, class_count, sparsity } = self.shape;
        let input_cost = match sparsity {
            // A sparse multiply-add costs several times as much as a dense one.
            Some(sparsity) => 8 * sparsity.nonzero_count,
            None => column_count + count_numeric_embeddings(column_count) * Embedding::CURVE_WIDTH,
        };
        let row_cost = widths[0] * (input_cost + widths[0] * (widths.len() - 1) + class_count);
        let member_cost = self.estimate_epoch_count() * row_count as f64 * row_cost as f64;
        let compute_limit = (self.effort.select_value([0.0, 8e11, 6e12]) / member_cost) as usize;
        let memory_limit = match sparsity {
            Some(_) => MAX_SPARSE_WEIGHT_COUNT / (column_count * widths[0]).max(1),
            None => usize::MAX,
        };
        (compute_limit.min(memory_limit) / 2 * 2).clamp(2, self.effort.select_value([2, 12, 24]))
    }

    /// Returns the variants that the effort level trains, the most useful first.
    pub(super) fn list_variants(self) -> Vec<Variant> {
        // Sparse rows have no input scales or embeddings for the variants to differ in.
        let count = if self.shape.sparsity.is_some() {
            1
        } else {
            self.effort.select_value([1, if self.needs_capacity() { 1 } else { 2 }, 4])
        };
        Variant::PORTFOLIO[..count].into()
    }

    /// Returns the minimum fold count. Each member is validated on one fold.
    pub(super) fn get_min_fold_count(self) -> usize {
        self.effort.select_value([8, 6, 6])
    }

    /// Returns the validation fraction for a fit without folds.
    pub(super) fn get_validation_fraction(self) -> f64 {
        match self.shape.row_count {
            ..MIN_SPLIT_ROW_COUNT => 0.0,
            row_count => (50_000.0 / row_count as f64).min(0.1),
        }
    }

    pub(super) fn get_batch_size(self) -> usize {
        match self.shape.row_count {
            row_count @ ..=256 => (row_count / 4).max(8),
            257..=1024 => 64,
            1025..=8192 => 128,
            8193..=60_000 => 256,
            60_001..=300_000 => 512,
            _ => 1024,
        }
    }

    /// Returns a fractional epoch count that decreases with the row count and increases with the
    /// class count.
    fn estimate_epoch_count(self) -> f64 {
        let row_factor = (6000.0 / self.shape.row_count as f64).powf(0.35).min(1.5);
        let class_factor = (self.shape.class_count as f64 / 2.0).powf(0.25).min(2.5);
        // With two classes, the averaged weights of a long run gain nothing from further epochs.
        let binary_factor =
            if self.shape.class_count == 2 { row_factor.powf(0.7).clamp(0.67, 1.0) } else { 1.0 };
        let depth_factor =
            binary_factor * if self.get_hidden_widths().len() == 1 { 0.4 } else { 1.0 };
        (self.effort.select_value([20.0, 25.0, 50.0]) * depth_factor * row_factor * class_factor)
            .max(self.effort.select_value([2.0, 3.0, 6.0]))
    }

    pub(super) fn get_epoch_count(self, steps_per_epoch: usize) -> usize {
        let min_step_count = self.effort.select_value([250.0, 400.0, 800.0]);
        let epoch_count = self.estimate_epoch_count().max(min_step_count / steps_per_epoch as f64);
        epoch_count.min(200.0).ceil() as usize
    }

    pub(super) fn get_learning_rate(self) -> f64 {
        self.effort.select_value([0.01, 0.008, 0.006])
    }

    /// Returns the weight decay for a run of `step_count` steps. It is reduced for long runs, which
    /// the full value would over-regularise.
    pub(super) fn get_weight_decay(self, step_count: usize) -> f64 {
        self.effort.select_value([0.1, 0.25, 0.25]) * (2000.0 / step_count as f64).min(1.0)
    }

    pub(super) fn get_dropout(self) -> f64 {
        match self.get_hidden_widths().len() {
            1 => 0.5,
            _ => self.effort.select_value([0.05, 0.08, 0.12]),
        }
    }

    /// Returns the initialiser of the dense layer at `layer_index`.
    pub(super) fn get_init(self, layer_index: usize, hidden_layer_count: usize) -> Init {
        match self.shape.sparsity {
            _ if layer_index == hidden_layer_count => Init::Normal { mean: 0.0, std: 0.0 },
            Some(sparsity) if layer_index == 0 => {
                Init::Normal { mean: 0.0, std: self.get_density(sparsity).sqrt() / sparsity.norm }
            }
            _ => Init::LecunNormal,
        }
    }

    /// Returns the multipliers of the learning rate and the weight decay for a parameter.
    /// A dense layer's learning rate decreases with its fan-in, so that a step changes the
    /// pre-activations of every layer by a similar amount.
    pub(super) fn get_parameter_factors(
        self,
        kind: ParameterKind,
        shape: &[usize],
        variant: Variant,
    ) -> ParameterFactors {
        let [learning_rate_factor, decay_factor] = match (kind, shape, self.shape.sparsity) {
            (ParameterKind::InputScale, ..) => [5.0, 3.0],
            (ParameterKind::NumericEmbeddingWeights, ..) => [0.1, 3.0],
            (ParameterKind::CategoricalEmbeddingTable, ..) => {
                [0.3 * variant.category_rate_factor, 1.0]
            }
            (ParameterKind::DenseWeights { layer_index: 0 }, _, Some(sparsity)) => {
                [1.3 * self.get_density(sparsity).sqrt() / sparsity.norm, 1.0]
            }
            (_, &[fan_in, _], _) => [(fan_in as f64).sqrt().recip(), 1.0],
            _ => [0.1, 0.0],
        };
        ParameterFactors {
            learning_rate: (learning_rate_factor
                * variant.learning_rate_factor
                * REFERENCE_FAN_IN.sqrt()) as f32,
            decay: (decay_factor * variant.weight_decay_factor) as f32,
            l1: if kind == ParameterKind::InputScale {
                self.get_input_l1(variant) as f32
            } else {
                0.0
            },
        }
    }

    /// Returns the L1 penalty on the input scales. It falls with the row count as the noise of a
    /// useless column's gradient does.
    pub(super) fn get_input_l1(self, variant: Variant) -> f64 {
        variant.input_l1 / (self.shape.row_count as f64).sqrt()
    }

    /// Returns the fraction of a typical row that is non-zero.
    fn get_density(self, sparsity: SparseStatistics) -> f64 {
        sparsity.nonzero_count.max(1) as f64 / self.shape.column_count as f64
    }
}
