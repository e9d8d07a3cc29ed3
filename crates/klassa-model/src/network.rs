//! The built-in model: an optional embedding layer followed by dense layers, on a device.

use std::ops::Range;

use burn::tensor::Device;
use klassa_kernels::{
    Batch, DeviceError, EditState, EditedRows, Executor, FirstLayer, Input, Matrix, SparseBatch,
};

use crate::{
    architecture::{Architecture, ArchitectureInternals},
    dense_pass::{BoundaryGradients, DenseTrace},
    embedder::{Embedder, EmbeddingTrace},
    error::Error,
    model::Model,
    noise::Noise,
    parameter::{Param, ParameterKind},
    parameter_updates::ParameterUpdates,
};

/// An [`Architecture`] with its parameters on a device.
#[derive(Clone, Debug)]
pub struct Network {
    /// One per member. They can differ only in the `smoothness` of their embedding.
    architectures: Vec<Architecture>,
    device: Device,
    params: Vec<Matrix>,
    embedder: Option<Embedder>,
}

/// The buffers of a [`Network`]'s forward and backward passes.
#[derive(Debug)]
pub struct NetworkTrace {
    embedding: Option<EmbeddingTrace>,
    dense: DenseTrace,
    edit_state: EditState,
}

/// The methods of [`Network`] that are not part of the public API of `klassa`.
pub trait NetworkInternals: Sized {
    /// Uploads `params` to `device`. Their names, shapes and order must match `architecture`.
    fn new(architecture: Architecture, params: &[Param], device: &Device) -> Result<Self, Error>;

    /// Returns the architecture.
    fn architecture(&self) -> &Architecture;

    /// Copies all the parameters to the host.
    fn to_params(&self) -> Result<Vec<Param>, DeviceError>;

    /// Copies the parameter `name` to the host.
    fn read_param(&self, name: &str) -> Result<Param, Error>;

    /// Replaces the parameter `name` with `values`, which must be finite and in row-major order.
    fn set_param(&mut self, name: &str, values: &[f32]) -> Result<(), Error>;
}

impl NetworkInternals for Network {
    fn new(architecture: Architecture, params: &[Param], device: &Device) -> Result<Self, Error> {
        architecture.validate()?;
        let expected_shapes: Vec<_> = architecture.shapes().collect();
        let actual_shapes: Vec<_> =
            params.iter().map(|param| (param.name.clone(), param.shape.clone())).collect();
        if actual_shapes != expected_shapes {
            return Err(Error::Invalid(format!(
                "parameter mismatch for architecture {architecture}: \
                 expected {expected_shapes:?}, got {actual_shapes:?}"
            )));
        }
        let params = (params.iter())
            .map(|param| upload_parameter(&param.name, &param.shape, &param.values, device));
        let embedder = (architecture.embedding)
            .map(|embedding| Embedder::new(&embedding, architecture.inputs, device));
        Ok(Self {
            params: params.collect::<Result<_, _>>()?,
            embedder,
            architectures: vec![architecture],
            device: device.clone(),
        })
    }

    fn architecture(&self) -> &Architecture {
        &self.architectures[0]
    }

    fn to_params(&self) -> Result<Vec<Param>, DeviceError> {
        let pairs = self.architecture().iter_parameter_specs().zip(&self.params);
        pairs.map(|(spec, matrix)| Ok(spec.into_param(matrix.to_vec()?))).collect()
    }

    fn read_param(&self, name: &str) -> Result<Param, Error> {
        let (index, spec) = self.architecture().find_parameter(name)?;
        Ok(spec.into_param(self.params[index].to_vec()?))
    }

    fn set_param(&mut self, name: &str, values: &[f32]) -> Result<(), Error> {
        let (index, spec) = self.architecture().find_parameter(name)?;
        self.params_mut()[index] = upload_parameter(name, &spec.shape, values, &self.device)?;
        Ok(())
    }
}

impl Model for Network {
    type Trace = NetworkTrace;

    fn device(&self) -> &Device {
        &self.device
    }

    fn get_layout(&self) -> (usize, impl Iterator<Item = (&str, usize)>) {
        let Architecture { inputs, layers, .. } = self.architecture();
        (*inputs, layers.iter().map(|layer| (&*layer.name, layer.width)))
    }

    fn list_parameter_shapes(&self) -> Vec<(String, Vec<usize>)> {
        self.architecture().shapes().collect()
    }

    fn list_parameter_kinds(&self) -> Vec<ParameterKind> {
        self.architecture().iter_parameter_specs().map(|spec| spec.kind).collect()
    }

    fn params(&self) -> &[Matrix] {
        &self.params
    }

    fn params_mut(&mut self) -> &mut [Matrix] {
        self.embedder.iter_mut().for_each(Embedder::invalidate_knot_cache);
        &mut self.params
    }

    fn is_fused(&self) -> bool {
        self.params[0].is_fused()
    }

    fn create_snapshot(&self) -> Self {
        self.clone()
    }

    fn move_to_device(self, device: &Device) -> Result<Self, Error> {
        if *device == self.device {
            Ok(self)
        } else {
            Self::new(self.architecture().clone(), &self.to_params()?, device)
        }
    }

    fn get_dense_widths(&self) -> Option<Vec<usize>> {
        Some(self.architecture().widths().collect())
    }

    fn get_architecture(&self) -> Option<&Architecture> {
        Some(self.architecture())
    }

    fn can_stack(members: &[&Self]) -> bool {
        let first = members[0].architecture();
        let has_same_layers = |other: &Architecture| {
            other.layers == first.layers && other.shapes().eq(first.shapes())
        };
        first.layers.iter().all(|layer| layer.activation.find_kernel().is_some())
            && members.iter().map(|member| member.architecture()).all(has_same_layers)
    }

    fn stack_members(members: &[&Self]) -> Self {
        let stack_parameter = |index: usize| {
            Matrix::stack(&members.iter().map(|member| &member.params[index]).collect::<Vec<_>>())
        };
        let embedders: Option<Vec<_>> =
            members.iter().map(|member| member.embedder.as_ref()).collect();
        Self {
            architectures: members.iter().map(|member| member.architecture().clone()).collect(),
            device: members[0].device.clone(),
            params: (0..members[0].params.len()).map(stack_parameter).collect(),
            embedder: embedders.as_deref().map(Embedder::stack_members),
        }
    }

    fn copy_member(&self, index: usize) -> Self {
        Self {
            architectures: vec![self.architectures[index].clone()],
            device: self.device.clone(),
            params: self.params.iter().map(|param| param.copy_member(index)).collect(),
            embedder: self.embedder.as_ref().map(|embedder| embedder.copy_member(index)),
        }
    }

    fn allocate_trace(&self, row_count: usize) -> NetworkTrace {
        let layers = &self.architecture().layers;
        NetworkTrace {
            edit_state: EditState::default(),
            dense: DenseTrace::new(layers, self.member_count(), row_count, &self.device),
            embedding: self.embedder.as_ref().map(|embedder| embedder.allocate_trace(row_count)),
        }
    }

    fn forward(
        &self,
        executor: &mut Executor,
        Batch { input, categories }: Batch<'_>,
        noise: Option<&[Noise]>,
        NetworkTrace { embedding, dense, .. }: &mut NetworkTrace,
    ) -> Result<(), Error> {
        let (mut input, mut params) = (input, &self.params[..]);
        if let Some((embedder, trace)) = self.embedder.as_ref().zip(embedding.as_mut()) {
            let embedding_params = (params.split_off(..embedder.count_parameters()))
                .expect("the embedding parameters are first");
            let (values, is_training) = (require_dense_input(input)?, noise.is_some());
            embedder.forward(executor, values, categories, embedding_params, is_training, trace)?;
            input = Input::Dense(&trace.output);
        }
        Ok(dense.forward(executor, &self.architecture().layers, params, input, noise)?)
    }

    fn supports_edited_rows(&self) -> bool {
        self.is_fused()
    }

    fn forward_edited(
        &self,
        executor: &mut Executor,
        rows: &EditedRows,
        range: Range<usize>,
        NetworkTrace { dense, edit_state, .. }: &mut NetworkTrace,
    ) -> Result<(), Error> {
        let embedder = self.embedder.as_ref();
        let params = &self.params[embedder.map_or(0, Embedder::count_parameters)..];
        let embedding = embedder.map(|embedder| embedder.get_cached_tables(executor, &self.params));
        let layer = FirstLayer { embedding, weights: &params[0], bias: &params[1] };
        Ok(dense.forward_from_sums(
            executor,
            &self.architecture().layers,
            params,
            |cpu, sums| {
                cpu.sum_edited_rows(layer, rows, range, edit_state, sums);
            },
        )?)
    }

    fn get_outputs(trace: &NetworkTrace) -> &[Matrix] {
        &trace.dense.outputs
    }

    fn find_sparse_input<'a>(
        &self,
        parameter_index: usize,
        Batch { input, .. }: Batch<'a>,
        trace: &'a NetworkTrace,
    ) -> Option<&'a SparseBatch> {
        match self.embedder.as_ref().zip(trace.embedding.as_ref()) {
            Some((embedder, trace)) => (embedder.find_category_table() == Some(parameter_index))
                .then(|| trace.cache.one_hot()),
            None => input.as_sparse().filter(|_| parameter_index == 0),
        }
    }

    fn backward(
        &mut self,
        executor: &mut Executor,
        Batch { input, categories }: Batch<'_>,
        logit_gradient: &Matrix,
        penalty_gradients: &[Option<Matrix>],
        NetworkTrace { embedding, dense, .. }: &mut NetworkTrace,
        mut updates: ParameterUpdates<'_>,
    ) -> Result<(), Error> {
        dense.allocate_gradients(&self.device);
        let (dense_input, input_gradient) = match embedding {
            Some(EmbeddingTrace { output, gradient, .. }) => (Input::Dense(output), Some(gradient)),
            None => (input, None),
        };
        let boundary = BoundaryGradients {
            logits: logit_gradient,
            penalties: penalty_gradients,
            input: input_gradient,
        };
        let (layers, params) = (&self.architectures[0].layers, &mut self.params);
        dense.backward(executor, layers, params, dense_input, boundary, &mut updates)?;
        if let Some((embedder, trace)) = self.embedder.as_mut().zip(embedding.as_mut()) {
            let params = updates.bind_parameters(params, 0);
            embedder.backward(executor, require_dense_input(input)?, categories, params, trace)?;
        }
        Ok(())
    }
}

fn require_dense_input(input: Input<'_>) -> Result<&Matrix, Error> {
    match input {
        Input::Dense(values) => Ok(values),
        Input::Sparse(_) => {
            Err(Error::Invalid("an embedding layer requires dense input, got sparse input".into()))
        }
    }
}

/// Validates the `values` of the parameter `name` and copies them to `device`.
fn upload_parameter(
    name: &str,
    shape: &[usize],
    values: &[f32],
    device: &Device,
) -> Result<Matrix, Error> {
    if values.len() != shape.iter().product::<usize>() {
        return Err(Error::Invalid(format!(
            "parameter {name:?} has shape {shape:?}, but {} values were given",
            values.len()
        )));
    }
    if let Some(index) = values.iter().position(|value| !value.is_finite()) {
        return Err(Error::Invalid(format!(
            "parameter {name:?} must be finite, but the value at index {index} is {}",
            values[index]
        )));
    }
    Ok(Matrix::new(values, shape[shape.len() - 1], device))
}
