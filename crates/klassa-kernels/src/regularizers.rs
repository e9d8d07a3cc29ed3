//! The regularisers of a layer's output, other than dropout alone.

use crate::{Cpu, DeviceError, Dropout, Executor, Matrix, Transfer, cpu, reference};

impl Cpu {
    /// Adds `samples` to `values` in row-major order, and then applies `dropout`.
    pub fn add_noise(
        &self,
        values: &mut Matrix,
        samples: impl Iterator<Item = f32>,
        dropout: Option<Dropout>,
    ) {
        cpu::add_noise(self, values.resize_on_cpu(values.shape()[0]), samples, dropout);
    }

    /// Returns the mean over the rows of `outputs` of λ₁·Σ|h| + ½λ₂·Σh², and its gradient.
    pub fn differentiate_penalty(&self, outputs: &Matrix, strengths: [f64; 2]) -> (f64, Matrix) {
        let [row_count, _] = outputs.shape();
        let coefficients = strengths.map(|strength| (strength / row_count as f64) as f32);
        let mut gradient = Matrix::empty(1, outputs.shape(), &outputs.device());
        let view = gradient.resize_on_cpu(row_count);
        (cpu::differentiate_penalty(self, outputs.as_cpu(), coefficients, view), gradient)
    }
}

impl Executor {
    /// Adds a further `gradient` at a layer's `output`, which `transfer` produced, to the `delta` at
    /// its sums.
    pub fn add_gradient(
        &mut self,
        gradient: &Matrix,
        output: &Matrix,
        transfer: Transfer,
        delta: &mut Matrix,
    ) -> Result<(), DeviceError> {
        if let (Self::Cpu(cpu), true) = (self, gradient.is_fused()) {
            let delta = delta.resize_on_cpu(output.shape()[0]);
            cpu::add_gradient(cpu, gradient.as_cpu(), output.as_cpu(), transfer, delta);
            return Ok(());
        }
        let term =
            reference::backpropagate_transfer(gradient.to_tensor(), output.to_tensor(), transfer);
        delta.assign(delta.to_tensor() + term)
    }
}
