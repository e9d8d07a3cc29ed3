//! Dispatches each operation to a CPU kernel, a GPU kernel or its reference definition.
//!
//! An operation takes one [`Transfer`] or [`Step`](crate::Step) for each member of its operands.

use std::num::NonZero;

use burn::tensor::Device;

#[cfg(feature = "wgpu")]
use crate::gpu::{self, GpuKernels, Operands};
use crate::{
    Cpu, DeviceError, Input, Matrix, Parameter, SparseBatch, Transfer, UpdateRule, cpu,
    input::get_only, matrix::is_cpu_device, reference,
};

/// The kernel implementation for one device.
///
/// Only a GPU supports operands with several members. A CPU is faster with separate threads per
/// member, which keeps each member's weights in cache.
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a box would add a load to every CPU kernel call")]
pub enum Executor {
    /// The CPU kernels.
    Cpu(Cpu),
    /// The GPU kernels.
    #[cfg(feature = "wgpu")]
    Gpu(GpuKernels),
    /// Built-in Burn operations, which run on any device.
    Reference,
}

impl Executor {
    /// Returns the fastest executor for `device`. A CPU uses up to `thread_limit` threads. With
    /// `allows_16_bit`, large matrix multiplications round their operands to 16 bits where that is
    /// faster.
    pub fn new(device: &Device, thread_limit: Option<NonZero<usize>>, allows_16_bit: bool) -> Self {
        if is_cpu_device(device) {
            return Self::Cpu(Cpu::new(thread_limit).with_bf16(allows_16_bit));
        }
        #[cfg(feature = "wgpu")]
        if gpu::Gpu::from_device(device).is_some() {
            return Self::Gpu(GpuKernels::new(allows_16_bit));
        }
        Self::Reference
    }

    /// Marks the end of one of many similar steps.
    pub fn end_step(&mut self) {
        if let Self::Cpu(cpu) = self {
            cpu.end_step();
        }
    }

    /// `output` = transfer(`input` · `weights` + `bias`), with weights of inputs × units and a bias
    /// of one row. A single-member `input` is broadcast to all members.
    pub fn dense_forward(
        &mut self,
        input: Input<'_>,
        weights: &Matrix,
        bias: &Matrix,
        transfers: &[Transfer],
        output: &mut Matrix,
    ) {
        match self {
            Self::Cpu(cpu) => {
                let (transfer, output) =
                    (*get_only(transfers), output.resize_on_cpu(input.row_count()));
                let (weights, bias) = (weights.as_cpu(), bias.as_cpu());
                cpu::dense_forward(cpu, input.as_cpu(), weights, bias, transfer, output);
            }
            #[cfg(feature = "wgpu")]
            Self::Gpu(kernels) => {
                let (weights, bias) = (weights.as_gpu(), bias.as_gpu());
                let output = output.resize_on_gpu(input.row_count());
                match input {
                    Input::Dense(input) => kernels.multiply(&Operands::Forward {
                        input: input.as_gpu(),
                        weights,
                        bias,
                        transfers,
                        output,
                    }),
                    Input::Sparse(batches) => {
                        gpu::sparse_forward(batches, weights, bias, transfers, output);
                    }
                }
            }
            Self::Reference => {
                let sums = reference::multiply_input(input, weights.to_tensor()) + bias.to_tensor();
                *output = reference::apply_transfer(sums, *get_only(transfers)).into();
            }
        }
    }

    /// Propagates `delta`, the gradient at a layer's weighted sums, to the sums of the previous layer,
    /// which produced `input` with `transfers`.
    pub fn dense_backward(
        &mut self,
        delta: &Matrix,
        weights: &Matrix,
        input: &Matrix,
        transfers: &[Transfer],
        output: &mut Matrix,
    ) {
        let [row_count, _] = delta.shape();
        match self {
            Self::Cpu(cpu) => {
                let [delta, weights, input] = [delta, weights, input].map(Matrix::as_cpu);
                let (transfer, output) = (*get_only(transfers), output.resize_on_cpu(row_count));
                cpu::dense_backward(cpu, delta, weights, input, transfer, output);
            }
            #[cfg(feature = "wgpu")]
            Self::Gpu(kernels) => {
                let [delta, weights, input] = [delta, weights, input].map(Matrix::as_gpu);
                let output = output.resize_on_gpu(row_count);
                kernels.multiply(&Operands::Backward { delta, weights, input, transfers, output });
            }
            Self::Reference => {
                let gradient = delta.to_tensor().matmul(weights.to_tensor().transpose());
                *output = reference::backpropagate_transfer(
                    gradient,
                    input.to_tensor(),
                    *get_only(transfers),
                )
                .into();
            }
        }
    }

    /// Updates a layer's weights and bias with the gradients `input`ᵀ · `delta` and the column sums of
    /// `delta`. A sparse input changes only the rows of the weights that it touches.
    pub fn dense_update(
        &mut self,
        input: Input<'_>,
        delta: &Matrix,
        mut weights: Parameter<'_>,
        mut bias: Parameter<'_>,
    ) {
        let sparse = input.as_sparse();
        match self {
            Self::Cpu(cpu) => {
                let (weights, bias) = (weights.as_cpu(sparse), bias.as_cpu(None));
                cpu::dense_update(cpu, input.as_cpu(), delta.as_cpu(), weights, bias);
            }
            #[cfg(feature = "wgpu")]
            Self::Gpu(kernels) => {
                let (weights, bias, delta) =
                    (weights.as_gpu(sparse), bias.as_gpu(None), delta.as_gpu());
                match input {
                    Input::Dense(input) => {
                        let input = input.as_gpu();
                        kernels.multiply(&Operands::Update { input, delta, weights, bias });
                    }
                    Input::Sparse(batches) => gpu::sparse_update(batches, delta, weights, bias),
                }
            }
            Self::Reference => {
                reference::update_parameter(
                    reference::compute_weight_gradient(input, delta.to_tensor()),
                    sparse,
                    weights,
                );
                reference::update_parameter(delta.to_tensor().sum_dim(0), None, bias);
            }
        }
    }

    /// Updates `parameter` with a stored `gradient`. For the weights that read a `sparse` batch, the
    /// gradient has only the touched rows.
    pub fn update_parameter(
        &mut self,
        gradient: &Matrix,
        sparse: Option<&SparseBatch>,
        mut parameter: Parameter<'_>,
    ) {
        match self {
            Self::Cpu(cpu) => {
                cpu::update_parameter(cpu, gradient.as_cpu(), parameter.as_cpu(sparse))
            }
            #[cfg(feature = "wgpu")]
            Self::Gpu(_) => {
                let touched_rows = sparse.map(SparseBatch::touched_columns);
                gpu::update(gradient.as_gpu(), touched_rows, parameter.as_gpu(sparse));
            }
            Self::Reference => reference::update_parameter(gradient.to_tensor(), sparse, parameter),
        }
    }

    /// Returns the sum of the squares of `matrix`.
    pub fn sum_squares(&self, matrix: &Matrix) -> Result<f64, DeviceError> {
        if let Self::Cpu(cpu) = self {
            return Ok(cpu::sum_squares(cpu, matrix.as_cpu()));
        }
        Ok(Matrix::from_tensor(matrix.to_tensor().square().sum().unsqueeze())?.to_vec()?[0].into())
    }
}

impl Parameter<'_> {
    /// Borrows the value and the moments through `resize`, which receives the required row count of
    /// each.
    fn borrow_matrices<'a, V>(
        &'a mut self,
        sparse: Option<&SparseBatch>,
        resize: impl Fn(&'a mut Matrix, usize) -> V,
    ) -> (V, [Option<V>; 2]) {
        let (rule, [row_count, _]) = (self.steps[0].rule, self.value.shape());
        assert!(self.steps.iter().all(|step| step.rule.moment_count() == self.moments.len()));
        let stored_rows =
            sparse.filter(|_| matches!(rule, UpdateRule::Store)).map(SparseBatch::touched_columns);
        let moment_row_count = stored_rows.map_or(row_count, <[u32]>::len);
        let mut moments = self.moments.iter_mut().map(|moment| resize(moment, moment_row_count));
        let moments = [moments.next(), moments.next()];
        (resize(self.value, row_count), moments)
    }

    fn as_cpu<'a>(&'a mut self, sparse: Option<&'a SparseBatch>) -> cpu::ParameterView<'a> {
        let (step, touched_rows) =
            (*get_only(self.steps), sparse.map(SparseBatch::touched_columns));
        let (value, moments) = self.borrow_matrices(sparse, Matrix::resize_on_cpu);
        cpu::ParameterView { value, moments, step, touched_rows }
    }

    #[cfg(feature = "wgpu")]
    pub(crate) fn as_gpu(&mut self, sparse: Option<&SparseBatch>) -> gpu::ParameterView<'_> {
        let steps = self.steps;
        let (value, moments) = self.borrow_matrices(sparse, Matrix::resize_on_gpu);
        gpu::ParameterView { value, moments, steps }
    }
}
