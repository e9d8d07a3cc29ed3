//! A layer's transfer function: activation followed by dropout.

/// The activations that have fused kernels. Each derivative is a function of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activation {
    /// The identity function.
    #[default]
    Linear,
    /// max(0, z).
    Relu,
    /// The hyperbolic tangent.
    Tanh,
    /// The scaled exponential linear unit.
    Selu,
}

impl Activation {
    /// [λ, λα]: SELU is λ·z for z > 0, and λα·(eᶻ − 1) otherwise.
    pub const SELU_COEFFICIENTS: [f32; 2] = [1.050_701, 1.758_099_3];
}

/// An activation, then dropout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    /// Applied first.
    pub activation: Activation,
    /// Applied second.
    pub dropout: Option<Dropout>,
}

/// A counter-based dropout mask. Each element is a hash of `key` and its position, so the mask is
/// never stored and is identical in both passes, on any thread and on any device.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub(crate) key: u32,
    /// Elements whose hash is below this are dropped.
    pub(crate) threshold: u32,
    /// The multiplier of the retained elements.
    pub(crate) scale: f32,
}

impl Dropout {
    /// The difference between the hash counters of consecutive rows.
    pub(crate) const ROW_COUNTER_STRIDE: u32 = 0x9e37_79b9;
    /// The hash is two rounds of x ← (x ⊕ x ≫ shift) · multiplier.
    pub(crate) const HASH_ROUNDS: [(u32, u32); 2] = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35)];

    /// Drops elements with `probability`, which must be below 1, and scales the others by 1 / (1 −
    /// `probability`). Returns `None` if `probability` is 0.
    pub fn new(probability: f64, key: u32) -> Option<Self> {
        let threshold = (probability * (1u64 << 32) as f64) as u32;
        (threshold > 0).then(|| Self { key, threshold, scale: (1.0 - probability).recip() as f32 })
    }

    /// Returns the hash counter of column 0 of `row`.
    #[inline(always)]
    pub(crate) fn get_row_counter(&self, row: usize) -> u32 {
        (row as u32).wrapping_mul(Self::ROW_COUNTER_STRIDE).wrapping_add(self.key)
    }

    /// Returns the multiplier of the element at `row` and `column`.
    pub fn get_factor(&self, row: usize, column: usize) -> f32 {
        let mix =
            |x: u32, (shift, multiplier): (u32, u32)| (x ^ (x >> shift)).wrapping_mul(multiplier);
        let hash = Self::HASH_ROUNDS
            .into_iter()
            .fold(self.get_row_counter(row).wrapping_add(column as u32), mix);
        if hash < self.threshold { 0.0 } else { self.scale }
    }
}
