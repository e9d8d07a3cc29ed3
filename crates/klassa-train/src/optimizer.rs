//! Update rules, with PyTorch's formulas and defaults.

use klassa_kernels::{Step, UpdateRule};
use serde::{Deserialize, Serialize};

/// The parameter update rule. Each variant has a constructor of the same name with PyTorch's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Optimizer {
    /// Stochastic gradient descent.
    Sgd {
        /// The fraction of the previous update direction that is added to the gradient; by default 0.
        #[serde(default)]
        momentum: f64,
        /// Whether to use Nesterov momentum.
        #[serde(default)]
        nesterov: bool,
    },
    /// Adam.
    Adam {
        /// The decay rates of the first and second moment estimates; by default 0.9 and 0.999.
        #[serde(default = "default_betas")]
        betas: [f64; 2],
        /// Added to the square root of the second moment; by default 1e-8.
        #[serde(default = "default_epsilon")]
        epsilon: f64,
    },
    /// Adam, with a default weight decay of 0.01.
    AdamW {
        /// The decay rates of the first and second moment estimates; by default 0.9 and 0.999.
        #[serde(default = "default_betas")]
        betas: [f64; 2],
        /// Added to the square root of the second moment; by default 1e-8.
        #[serde(default = "default_epsilon")]
        epsilon: f64,
    },
    /// RMSProp.
    RmsProp {
        /// The decay rate of the moving average of the squared gradient; by default 0.99.
        #[serde(default = "default_alpha")]
        alpha: f64,
        /// Added to the square root of the moving average; by default 1e-8.
        #[serde(default = "default_epsilon")]
        epsilon: f64,
    },
    /// Adagrad.
    Adagrad {
        /// Added to the square root of the sum of squared gradients; by default 1e-10.
        #[serde(default = "default_adagrad_epsilon")]
        epsilon: f64,
    },
    /// Adadelta.
    Adadelta {
        /// The decay rate of both moving averages; by default 0.9.
        #[serde(default = "default_rho")]
        rho: f64,
        /// Added to each moving average before its square root is taken; by default 1e-6.
        #[serde(default = "default_adadelta_epsilon")]
        epsilon: f64,
    },
}

fn default_betas() -> [f64; 2] {
    [0.9, 0.999]
}

fn default_alpha() -> f64 {
    0.99
}

fn default_rho() -> f64 {
    0.9
}

fn default_epsilon() -> f64 {
    1e-8
}

fn default_adagrad_epsilon() -> f64 {
    1e-10
}

fn default_adadelta_epsilon() -> f64 {
    1e-6
}

impl Optimizer {
    /// SGD without momentum. The default learning rate is 0.001.
    pub fn sgd() -> Self {
        Self::Sgd { momentum: 0.0, nesterov: false }
    }

    /// Adam. The default learning rate is 0.001.
    pub fn adam() -> Self {
        Self::Adam { betas: default_betas(), epsilon: default_epsilon() }
    }

    /// AdamW. The default learning rate is 0.001.
    pub fn adamw() -> Self {
        Self::AdamW { betas: default_betas(), epsilon: default_epsilon() }
    }

    /// RMSProp. The default learning rate is 0.01.
    pub fn rmsprop() -> Self {
        Self::RmsProp { alpha: default_alpha(), epsilon: default_epsilon() }
    }

    /// Adagrad. The default learning rate is 0.01.
    pub fn adagrad() -> Self {
        Self::Adagrad { epsilon: default_adagrad_epsilon() }
    }

    /// Adadelta. The default learning rate is 1.
    pub fn adadelta() -> Self {
        Self::Adadelta { rho: default_rho(), epsilon: default_adadelta_epsilon() }
    }

    /// Returns the default learning rate.
    pub fn default_rate(self) -> f64 {
        match self {
            Self::Sgd { .. } | Self::Adam { .. } | Self::AdamW { .. } => 0.001,
            Self::RmsProp { .. } | Self::Adagrad { .. } => 0.01,
            Self::Adadelta { .. } => 1.0,
        }
    }

    /// Returns the kernel arguments of the step `step_number`, which starts at 1.
    pub(crate) fn create_step(self, mut learning_rate: f64, step_number: u64) -> Step {
        let compute_gain = |decay_rate: f64| (1.0 - decay_rate) as f32;
        let rule = match self {
            Self::Sgd { momentum: 0.0, .. } => UpdateRule::Sgd,
            Self::Sgd { momentum, nesterov } => {
                UpdateRule::Momentum { momentum: momentum as f32, nesterov }
            }
            Self::Adam { betas, epsilon } | Self::AdamW { betas, epsilon } => {
                // Both bias corrections are folded into the learning rate and epsilon.
                let [first_correction, second_correction] =
                    betas.map(|beta| 1.0 - beta.powf(step_number as f64));
                learning_rate *= second_correction.sqrt() / first_correction;
                let epsilon = (epsilon * second_correction.sqrt()) as f32;
                UpdateRule::Adam { gains: betas.map(compute_gain), epsilon }
            }
            Self::RmsProp { alpha, epsilon } => UpdateRule::Rms {
                decay_rate: alpha as f32,
                gain: compute_gain(alpha),
                epsilon: epsilon as f32,
            },
            Self::Adagrad { epsilon } => {
                UpdateRule::Rms { decay_rate: 1.0, gain: 1.0, epsilon: epsilon as f32 }
            }
            Self::Adadelta { rho, epsilon } => {
                UpdateRule::Adadelta { gain: compute_gain(rho), epsilon: epsilon as f32 }
            }
        };
        Step::new(rule, learning_rate as f32)
    }
}

/// The methods of [`Optimizer`] that are not part of the public API of `klassa`.
pub trait OptimizerInternals {
    /// Returns an error message if an option is out of range.
    fn find_option_error(self) -> Option<&'static str>;
}

impl OptimizerInternals for Optimizer {
    fn find_option_error(self) -> Option<&'static str> {
        let is_decay_rate = |value: f64| (0.0..1.0).contains(&value);
        Some(match self {
            Self::Sgd { momentum: 0.0, nesterov: true } => {
                "nesterov needs `optimizer.momentum` to be greater than 0, got 0"
            }
            Self::Sgd { momentum, .. } if !is_decay_rate(momentum) => {
                "`optimizer.momentum` must be at least 0 and under 1"
            }
            Self::Adam { betas, .. } | Self::AdamW { betas, .. }
                if !betas.into_iter().all(is_decay_rate) =>
            {
                "`optimizer.betas` must be at least 0 and under 1"
            }
            Self::RmsProp { alpha, .. } if !is_decay_rate(alpha) => {
                "`optimizer.alpha` must be at least 0 and under 1"
            }
            Self::Adadelta { rho, .. } if !is_decay_rate(rho) => {
                "`optimizer.rho` must be at least 0 and under 1"
            }
            Self::Adam { epsilon, .. }
            | Self::AdamW { epsilon, .. }
            | Self::RmsProp { epsilon, .. }
            | Self::Adagrad { epsilon }
            | Self::Adadelta { epsilon, .. }
                if !(1e-30..=1e30).contains(&epsilon) =>
            {
                "`optimizer.epsilon` must be between 1e-30 and 1e30"
            }
            _ => return None,
        })
    }
}
