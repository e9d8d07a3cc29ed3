//! The forward and backward passes through a sequence of dense layers.

use std::borrow::Cow;

use burn::tensor::{Device, Tensor};
use klassa_kernels::{Cpu, DeviceError, Executor, Input, Matrix, Transfer};

use crate::{
    activation_stages::ActivationStages, architecture::Dense, autodiff::backpropagate_gradient,
    noise::Noise, parameter_updates::ParameterUpdates,
};

/// The buffers of the passes through the dense layers. Each vector is indexed by layer.
#[derive(Debug)]
pub(crate) struct DenseTrace {
    pub outputs: Vec<Matrix>,
    activations: Vec<ActivationTrace>,
    /// The gradient with respect to each hidden layer's pre-activations. Empty during inference.
    gradients: Vec<Matrix>,
}

/// Records how a layer's output was computed from its pre-activations.
#[derive(Debug, Default)]
struct ActivationTrace {
    /// The activation and dropout that the kernel applied, for each member.
    transfers: Vec<Transfer>,
    /// The CPU row kernels of an activation that no matrix multiplication applies, or of noise. Created on first use.
    stages: Option<ActivationStages>,
    /// Whether the last forward pass used `stages`.
    has_used_stages: bool,
    /// The Burn operations that replace `stages` on another device.
    graph: Option<ActivationGraph>,
}

/// The leaves and the root of an activation's autodiff graph.
#[derive(Debug)]
struct ActivationGraph {
    pre_activations: Tensor<2>,
    prelu_slopes: Option<Tensor<2>>,
    output: Tensor<2>,
}

/// The gradients that enter and leave a backward pass through the dense layers.
pub(crate) struct BoundaryGradients<'a> {
    pub logits: &'a Matrix,
    /// An optional additional gradient for each hidden output.
    pub penalties: &'a [Option<Matrix>],
    /// Receives the gradient with respect to the input, if that is the output of an embedding.
    pub input: Option<&'a mut Matrix>,
}

impl DenseTrace {
    pub fn new(layers: &[Dense], member_count: usize, row_count: usize, device: &Device) -> Self {
        let allocate_layer = |layer: &Dense| {
            let output = Matrix::empty(member_count, [row_count, layer.width], device);
            (output, ActivationTrace::default())
        };
        let (outputs, activations) = layers.iter().map(allocate_layer).unzip();
        Self { outputs, activations, gradients: Vec::new() }
    }

    /// Allocates the buffers that [`DenseTrace::backward`] requires, unless they exist.
    pub fn allocate_gradients(&mut self, device: &Device) {
        if self.gradients.is_empty() {
            let hidden_outputs = &self.outputs[..self.outputs.len() - 1];
            let allocate_gradient =
                |output: &Matrix| Matrix::empty(output.member_count(), output.shape(), device);
            self.gradients.extend(hidden_outputs.iter().map(allocate_gradient));
        }
    }

    /// Computes the output of each of `layers`. `params` starts at the weights of the first layer.
    pub fn forward(
        &mut self,
        executor: &mut Executor,
        layers: &[Dense],
        params: &[Matrix],
        input: Input<'_>,
        noise: Option<&[Noise]>,
    ) -> Result<(), DeviceError> {
        let buffers = self.outputs.iter_mut().zip(&mut self.activations);
        forward_layers(executor, layers.iter().zip(buffers), params, input, noise)
    }

    /// Like [`DenseTrace::forward`] in inference on a CPU, with first-layer sums from `write_sums`.
    pub fn forward_from_sums(
        &mut self,
        executor: &mut Executor,
        layers: &[Dense],
        params: &[Matrix],
        write_sums: impl FnOnce(&Cpu, &mut Matrix),
    ) -> Result<(), DeviceError> {
        let mut layers = layers.iter().zip(self.outputs.iter_mut().zip(&mut self.activations));
        let (Some((layer, (output, trace))), Executor::Cpu(cpu)) = (layers.next(), &mut *executor)
        else {
            unreachable!("a network has a layer, and edited rows require a CPU");
        };
        let (layer_params, params) = params.split_at(layer.count_parameters());
        let stages =
            trace.stages.get_or_insert_with(|| ActivationStages::new(&layer.activation, output));
        write_sums(cpu, stages.sums_mut());
        stages.forward(cpu, layer_params.get(2), Noise::default(), output);
        forward_layers(executor, layers, params, Input::Dense(output), None)
    }

    /// Backpropagates through the last forward pass over `input`, and updates the parameters of
    /// `layers`, which are the last of `params`.
    pub fn backward(
        &mut self,
        executor: &mut Executor,
        layers: &[Dense],
        params: &mut [Matrix],
        input: Input<'_>,
        mut boundary: BoundaryGradients<'_>,
        updates: &mut ParameterUpdates<'_>,
    ) -> Result<(), DeviceError> {
        let mut weights_index = params.len();
        for (index, layer) in layers.iter().enumerate().rev() {
            weights_index -= layer.count_parameters();
            let (earlier_gradients, later_gradients) = self.gradients.split_at_mut(index);
            let gradient = later_gradients.first().unwrap_or(boundary.logits);
            let (weights, mut layer_input) = (&params[weights_index], input);
            // The input gradient depends on the weights, so it is computed before their update.
            if let Some(input_gradient) = earlier_gradients.last_mut() {
                let (output, trace) = (&self.outputs[index - 1], &mut self.activations[index - 1]);
                let transfers = &trace.transfers;
                executor.dense_backward(gradient, weights, output, transfers, input_gradient);
                let penalty = boundary.penalties.get(index - 1).and_then(Option::as_ref);
                if let Some(penalty) = penalty {
                    executor.add_gradient(penalty, output, trace.transfers[0], input_gradient)?;
                }
                let slopes = (layers[index - 1].activation.count_prelus() > 0)
                    .then(|| &params[weights_index - 1]);
                if let Some(slope_gradient) = trace.backward(executor, slopes, input_gradient)? {
                    let slopes = updates.bind_parameters(params, weights_index - 1).next();
                    let slopes = slopes.expect("PReLU slopes are the last parameter of a layer");
                    executor.update_parameter(&slope_gradient, None, slopes);
                }
                layer_input = Input::Dense(output);
            } else if let (Input::Dense(output), Some(input_gradient)) =
                (input, &mut boundary.input)
            {
                // Like the output layer, the embedding is linear and has no dropout.
                let transfers = &self.activations[layers.len() - 1].transfers;
                executor.dense_backward(gradient, weights, output, transfers, input_gradient);
            }
            let mut layer_params = updates.bind_parameters(params, weights_index);
            let (weights, bias) = (layer_params.next().zip(layer_params.next()))
                .expect("each layer has weights and a bias");
            executor.dense_update(layer_input, gradient, weights, bias);
        }
        Ok(())
    }
}

/// Computes the output of each of `layers`, which are paired with their buffers.
fn forward_layers<'a>(
    executor: &mut Executor,
    layers: impl Iterator<Item = (&'a Dense, (&'a mut Matrix, &'a mut ActivationTrace))>,
    mut params: &[Matrix],
    mut input: Input<'a>,
    noise: Option<&[Noise]>,
) -> Result<(), DeviceError> {
    for (index, (layer, (output, trace))) in layers.enumerate() {
        let layer_params =
            (params.split_off(..layer.count_parameters())).expect("`params` covers every layer");
        let (weights, bias, slopes) = (&layer_params[0], &layer_params[1], layer_params.get(2));
        let member_count = weights.member_count();
        let get_noise = |member: usize| {
            let noise = noise.and_then(|noise| noise.get(index * member_count + member));
            noise.copied().unwrap_or_default()
        };
        let has_gaussian_noise = get_noise(0).standard_deviation != 0.0;
        let kernel_activation = layer.activation.find_kernel().filter(|_| !has_gaussian_noise);
        trace.transfers.clear();
        trace.transfers.extend((0..member_count).map(|member| match kernel_activation {
            Some(activation) => Transfer { activation, dropout: get_noise(member).dropout },
            None => Transfer::default(),
        }));
        trace.graph = None;
        trace.has_used_stages = kernel_activation.is_none() && matches!(executor, Executor::Cpu(_));
        let mut stages = trace.has_used_stages.then(|| {
            trace.stages.get_or_insert_with(|| ActivationStages::new(&layer.activation, output))
        });
        let sums = stages.as_mut().map_or(&mut *output, |stages| stages.sums_mut());
        executor.dense_forward(input, weights, bias, &trace.transfers, sums);
        if let (Some(stages), Executor::Cpu(cpu)) = (stages, &mut *executor) {
            stages.forward(cpu, slopes, get_noise(0), output);
        } else if kernel_activation.is_none() {
            trace.graph =
                apply_burn_activation(layer, slopes, noise.map(|_| get_noise(0)), output)?;
        }
        input = Input::Dense(output);
    }
    Ok(())
}

/// Applies the activation of `layer` and `noise` to `values` in place, with Burn operations. In
/// training, where `noise` is `Some`, returns their autodiff graph.
fn apply_burn_activation(
    layer: &Dense,
    prelu_slopes: Option<&Matrix>,
    noise: Option<Noise>,
    values: &mut Matrix,
) -> Result<Option<ActivationGraph>, DeviceError> {
    let create_leaf = |matrix: &Matrix| match noise {
        Some(_) => matrix.to_tensor().autodiff().require_grad(),
        None => matrix.to_tensor(),
    };
    let (pre_activations, prelu_slopes) = (create_leaf(values), prelu_slopes.map(create_leaf));
    let activations = layer.activation.apply(pre_activations.clone(), prelu_slopes.as_ref());
    let output = noise.unwrap_or_default().apply(activations);
    values.assign(output.clone())?;
    Ok(noise.map(|_| ActivationGraph { pre_activations, prelu_slopes, output }))
}

impl ActivationTrace {
    /// Backpropagates `gradient` through any row kernels or Burn operations that followed the matrix
    /// multiplication. Returns the gradient of any PReLU `slopes`.
    fn backward(
        &mut self,
        executor: &mut Executor,
        slopes: Option<&Matrix>,
        gradient: &mut Matrix,
    ) -> Result<Option<Cow<'_, Matrix>>, DeviceError> {
        match (self.stages.as_mut().filter(|_| self.has_used_stages), executor, self.graph.take()) {
            (Some(stages), Executor::Cpu(cpu), _) => {
                Ok(stages.backward(cpu, slopes, gradient).map(Cow::Borrowed))
            }
            (.., Some(graph)) => Ok(graph.backward(gradient)?.map(Cow::Owned)),
            _ => Ok(None),
        }
    }
}

impl ActivationGraph {
    /// Replaces the output `gradient` with the pre-activation gradient, and returns the gradient
    /// of the PReLU slopes.
    fn backward(self, gradient: &mut Matrix) -> Result<Option<Matrix>, DeviceError> {
        let mut gradients = backpropagate_gradient(self.output, gradient);
        let mut take_gradient = |leaf: Tensor<2>| {
            leaf.grad_remove(&mut gradients).expect("the output depends on every leaf")
        };
        gradient.assign(take_gradient(self.pre_activations))?;
        self.prelu_slopes.map(|slopes| Matrix::from_tensor(take_gradient(slopes))).transpose()
    }
}
