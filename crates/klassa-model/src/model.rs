//! The interface between a network and the training and inference code.

use std::ops::Range;

use burn::tensor::Device;
use klassa_kernels::{Batch, EditedRows, Executor, Matrix, SparseBatch};

use crate::{
    architecture::Architecture, error::Error, noise::Noise, parameter::ParameterKind,
    parameter_updates::ParameterUpdates,
};

/// A differentiable function from input rows to logits.
///
/// On a GPU, several members of an ensemble can be [stacked](Model::stack_members) into one model,
/// whose matrices all have a member axis.
pub trait Model: Sized + Send + Sync {
    /// The buffers that a forward pass fills for the backward pass. They are allocated once and reused.
    type Trace: Send;

    /// Returns the device that stores the parameters.
    fn device(&self) -> &Device;

    /// Returns the input width, and the name and width of each exposed output. The logits are last.
    fn get_layout(&self) -> (usize, impl Iterator<Item = (&str, usize)>);

    /// Returns the number of logits per row.
    fn class_count(&self) -> usize {
        self.get_layout().1.last().map_or(0, |(_, width)| width)
    }

    /// Returns the name and shape of each parameter.
    fn list_parameter_shapes(&self) -> Vec<(String, Vec<usize>)>;

    /// Returns the kind of each parameter, in the order of `list_parameter_shapes`. By default each
    /// two-dimensional parameter is the weight matrix of the next dense layer.
    fn list_parameter_kinds(&self) -> Vec<ParameterKind> {
        let mut layer_count = 0;
        let infer_kind = |(_, shape): (String, Vec<usize>)| {
            if shape.len() != 2 {
                return ParameterKind::Other;
            }
            layer_count += 1;
            ParameterKind::DenseWeights { layer_index: layer_count - 1 }
        };
        self.list_parameter_shapes().into_iter().map(infer_kind).collect()
    }

    /// Returns the parameters, each as a matrix whose columns are its last dimension.
    fn params(&self) -> &[Matrix];

    /// Returns the parameters for modification.
    fn params_mut(&mut self) -> &mut [Matrix];

    /// Returns whether a pass uses only CPU kernels, so that threads can process row blocks in parallel.
    fn is_fused(&self) -> bool;

    /// Returns a copy that later training steps do not modify.
    #[must_use]
    fn create_snapshot(&self) -> Self;

    /// Moves the model to `device`. A model that does not support this is returned unchanged.
    fn move_to_device(self, _device: &Device) -> Result<Self, Error> {
        Ok(self)
    }

    /// Returns the input width of the first dense layer followed by the width of each layer, or
    /// `None` if the model is not a sequence of dense layers.
    fn get_dense_widths(&self) -> Option<Vec<usize>> {
        None
    }

    /// Returns the architecture, if another process can rebuild the model from it.
    fn get_architecture(&self) -> Option<&Architecture> {
        None
    }

    /// Returns whether `members` have identical layers, all of which have kernels.
    fn can_stack(_members: &[&Self]) -> bool {
        false
    }

    /// Copies `members` into one model. They must be on one GPU and satisfy [`Model::can_stack`].
    fn stack_members(_members: &[&Self]) -> Self {
        unreachable!("stacking requires `can_stack` to return true")
    }

    /// Returns the length of the member axis.
    fn member_count(&self) -> usize {
        self.params()[0].member_count()
    }

    /// Returns a copy of the member at `index`.
    #[must_use]
    fn copy_member(&self, _index: usize) -> Self {
        self.create_snapshot()
    }

    /// Allocates the buffers for passes over approximately `row_count` rows.
    fn allocate_trace(&self, row_count: usize) -> Self::Trace;

    /// Runs the forward pass on `batch`. `noise` is `Some` in training, and is indexed by hidden
    /// layer, then by member.
    fn forward(
        &self,
        executor: &mut Executor,
        batch: Batch<'_>,
        noise: Option<&[Noise]>,
        trace: &mut Self::Trace,
    ) -> Result<(), Error>;

    /// Returns whether [`Model::forward_edited`] is available.
    fn supports_edited_rows(&self) -> bool {
        false
    }

    /// Runs inference on the `range` of `rows`. With one `trace`, the ranges must be consecutive from 0.
    fn forward_edited(
        &self,
        _executor: &mut Executor,
        _rows: &EditedRows,
        _range: Range<usize>,
        _trace: &mut Self::Trace,
    ) -> Result<(), Error> {
        unreachable!("edited rows require `supports_edited_rows` to return true")
    }

    /// Returns the outputs of the last forward pass, in the order of `get_layout`.
    fn get_outputs(trace: &Self::Trace) -> &[Matrix];

    /// Returns the sparse input that multiplied the parameter at `parameter_index` in the last pass
    /// over `batch`. Only the parameter rows that this input references have a gradient.
    fn find_sparse_input<'a>(
        &self,
        _parameter_index: usize,
        _batch: Batch<'a>,
        _trace: &'a Self::Trace,
    ) -> Option<&'a SparseBatch> {
        None
    }

    /// Backpropagates `logit_gradient` through the last training pass and applies `updates`.
    /// `penalty_gradients` contains an optional additional gradient for each hidden output.
    fn backward(
        &mut self,
        executor: &mut Executor,
        batch: Batch<'_>,
        logit_gradient: &Matrix,
        penalty_gradients: &[Option<Matrix>],
        trace: &mut Self::Trace,
        updates: ParameterUpdates<'_>,
    ) -> Result<(), Error>;
}
