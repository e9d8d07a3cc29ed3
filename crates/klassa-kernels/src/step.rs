//! The coefficients of one optimiser step.

/// An optimiser step, with every coefficient that depends on the step count precomputed.
///
/// First g ← `scale`·g + `l1`·sign(w) + `l2`·w. `rule` maps g to a direction d, and then
/// w ← (1 − `decay`)·w − `learning_rate`·d.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The update rule.
    pub rule: UpdateRule,
    /// The learning rate.
    pub learning_rate: f32,
    /// The gradient multiplier; less than 1 when the gradient is clipped.
    pub scale: f32,
    /// The L1 penalty coefficient.
    pub l1: f32,
    /// The L2 penalty coefficient.
    pub l2: f32,
    /// The decoupled weight decay, as a fraction of each weight.
    pub decay: f32,
    /// Leaves the parameter and its moments unchanged, for a member that has run out of batches
    /// before the others in its launch.
    pub is_skipped: bool,
}

impl Step {
    /// A step with no clipping, penalty or decay.
    pub fn new(rule: UpdateRule, rate: f32) -> Self {
        Self {
            rule,
            learning_rate: rate,
            scale: 1.0,
            l1: 0.0,
            l2: 0.0,
            decay: 0.0,
            is_skipped: false,
        }
    }
}

/// Maps a gradient g to an update direction d. `gain` is the weight of the newest sample in an
/// exponential moving average.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant's formula explains its fields")]
pub enum UpdateRule {
    /// Leaves w unchanged and stores g in the only moment, which is resized to the gradient's row
    /// count.
    Store,
    /// d = g
    Sgd,
    /// m ← momentum·m + g; d = m, or with Nesterov g + momentum·m
    Momentum { momentum: f32, nesterov: bool },
    /// m averages g, and v averages g²; d = m / (√v + epsilon)
    Adam { gains: [f32; 2], epsilon: f32 },
    /// v ← decay_rate·v + gain·g²; d = g / (√v + epsilon). This is RMSProp, or Adagrad if both
    /// coefficients are 1.
    Rms { decay_rate: f32, gain: f32, epsilon: f32 },
    /// v averages g²; d = g·√(u + epsilon) / √(v + epsilon); then u averages d²
    Adadelta { gain: f32, epsilon: f32 },
}

impl UpdateRule {
    /// Returns the number of optimiser state matrices per parameter.
    pub fn moment_count(self) -> usize {
        match self {
            Self::Sgd => 0,
            Self::Store | Self::Momentum { .. } | Self::Rms { .. } => 1,
            Self::Adam { .. } | Self::Adadelta { .. } => 2,
        }
    }
}
