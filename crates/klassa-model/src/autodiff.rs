//! Backpropagation through operations that Burn's autodiff recorded.

use burn::tensor::{Gradients, Tensor};
use klassa_kernels::Matrix;

/// Backpropagates `output_gradient` from `output`, and returns the gradients of the graph's leaves.
pub(crate) fn backpropagate_gradient(output: Tensor<2>, output_gradient: &Matrix) -> Gradients {
    (output * output_gradient.to_tensor().autodiff()).sum().backward()
}
