//! The passes through an activation that runs in the CPU's row kernels, one stage per component.

use klassa_kernels::{ActivationStage, Cpu, Dropout, Matrix, RowActivation};

use crate::{activation::Activation, noise::Noise};

/// The components of one layer's activation, with the input that each had in the last forward pass.
#[derive(Debug)]
pub(crate) struct ActivationStages {
    activations: Vec<RowActivation>,
    inputs: Vec<Matrix>,
    dropout: Option<Dropout>,
    slope_gradient: Matrix,
}

impl ActivationStages {
    /// Allocates the buffers of a layer whose output is like `output`.
    pub fn new(activation: &Activation, output: &Matrix) -> Self {
        let activations = activation.list_row_kernels();
        let allocate_matrix = || Matrix::empty(1, [1, output.shape()[1]], &output.device());
        let inputs = activations.iter().map(|_| allocate_matrix()).collect();
        Self { activations, inputs, dropout: None, slope_gradient: allocate_matrix() }
    }

    /// Returns the matrix that must receive the layer's sums before [`ActivationStages::forward`].
    pub fn sums_mut(&mut self) -> &mut Matrix {
        &mut self.inputs[0]
    }

    pub fn forward(
        &mut self,
        cpu: &mut Cpu,
        slopes: Option<&Matrix>,
        noise: Noise,
        output: &mut Matrix,
    ) {
        self.dropout = noise.dropout;
        // Dropout is applied after any Gaussian noise.
        let has_gaussian_noise = noise.standard_deviation != 0.0;
        for (index, &activation) in self.activations.iter().enumerate() {
            let (inputs, later_inputs) = self.inputs.split_at_mut(index + 1);
            let dropout = noise.dropout.filter(|_| later_inputs.is_empty() && !has_gaussian_noise);
            let stage = ActivationStage { activation, input: &inputs[index], slopes, dropout };
            cpu.activate_rows(stage, later_inputs.first_mut().unwrap_or(&mut *output));
        }
        if has_gaussian_noise {
            cpu.add_noise(output, noise.iter_samples(), noise.dropout);
        }
    }

    /// Replaces the output `gradient` with that of the sums, and returns the gradient of any `slopes`.
    pub fn backward(
        &mut self,
        cpu: &mut Cpu,
        slopes: Option<&Matrix>,
        gradient: &mut Matrix,
    ) -> Option<&Matrix> {
        let mut dropout = self.dropout;
        for (&activation, input) in self.activations.iter().zip(&self.inputs).rev() {
            let stage = ActivationStage { activation, input, slopes, dropout: dropout.take() };
            cpu.backpropagate_rows(stage, gradient, &mut self.slope_gradient);
        }
        slopes.map(|_| &self.slope_gradient)
    }
}
