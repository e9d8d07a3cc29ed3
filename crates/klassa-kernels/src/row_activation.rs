//! Activations that run as a separate pass over the rows of a layer, on the CPU.

use crate::{Cpu, Dropout, Matrix, cpu};

/// A function of one row z. Unlike an [`Activation`](crate::Activation), its derivative needs z.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowActivation {
    /// z, clamped to these inclusive bounds.
    Clamp(f32, f32),
    /// max(0, z), with derivative 0 at 0.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
    /// The scaled exponential linear unit.
    Selu,
    /// 1 / (1 + e⁻ᶻ).
    Logistic,
    /// ln(1 + eᶻ).
    Softplus,
    /// z·Φ(z).
    Gelu,
    /// z·logistic(z).
    Silu,
    /// z above 0, and otherwise z times the unit's slope.
    Prelu,
    /// eᶻ, divided by its sum.
    Softmax,
    /// z minus its mean.
    SubtractMean,
    /// z / (the largest |z| + this epsilon).
    DivideByMax(f32),
    /// z / (the standard deviation + this epsilon).
    DivideByStd(f32),
}

/// One activation of a layer, with its operands.
#[derive(Clone, Copy, Debug)]
pub struct ActivationStage<'a> {
    /// The function.
    pub activation: RowActivation,
    /// Its input.
    pub input: &'a Matrix,
    /// One row of slopes, which [`RowActivation::Prelu`] requires.
    pub slopes: Option<&'a Matrix>,
    /// Applied to the result.
    pub dropout: Option<Dropout>,
}

impl Cpu {
    /// Writes the result of `stage` to `output`.
    pub fn activate_rows(&mut self, stage: ActivationStage<'_>, output: &mut Matrix) {
        cpu::activate_rows(self, stage, output.resize_on_cpu(stage.input.shape()[0]));
    }

    /// Replaces `gradient`, at the result of `stage`, with the gradient at its input. For
    /// [`RowActivation::Prelu`], also writes the gradient of the slopes to `slope_gradient`.
    pub fn backpropagate_rows(
        &mut self,
        stage: ActivationStage<'_>,
        gradient: &mut Matrix,
        slope_gradient: &mut Matrix,
    ) {
        if stage.activation == RowActivation::Prelu {
            cpu::compute_slope_gradient(
                self,
                stage,
                gradient.as_cpu(),
                slope_gradient.resize_on_cpu(1),
            );
        }
        cpu::backpropagate_rows(self, stage, gradient.resize_on_cpu(stage.input.shape()[0]));
    }
}
