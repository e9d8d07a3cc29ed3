//! A user-defined Burn module as a [`Model`].

use burn::{
    module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId},
    tensor::{Device, Gradients, Tensor},
};
use klassa_kernels::{Batch, Executor, Input, Matrix};

use crate::{
    autodiff::backpropagate_gradient, error::Error, model::Model, noise::Noise,
    parameter_updates::ParameterUpdates,
};

/// A Burn module that maps rows to logits.
pub trait Logits: Module + Sync {
    /// Maps a rows × inputs tensor to a rows × classes tensor.
    fn logits(&self, rows: Tensor<2>) -> Tensor<2>;
}

/// A [`Logits`] module as a [`Model`]. Burn's autodiff computes its gradients, and the update
/// kernels of the built-in network apply them.
#[derive(Clone, Debug)]
pub struct Custom<M> {
    /// In training mode. The values of its trainable parameters are in `params`.
    module: M,
    device: Device,
    input_count: usize,
    class_count: usize,
    trainable: Vec<TrainableParameter>,
    params: Vec<Matrix>,
}

#[derive(Clone, Debug)]
struct TrainableParameter {
    id: ParamId,
    name: String,
    shape: Vec<usize>,
}

/// The buffers of a [`Custom`] model's forward and backward passes.
#[derive(Debug)]
pub struct CustomTrace<M> {
    logits: [Matrix; 1],
    /// The module and the logits of the last training pass, with their autodiff graph.
    graph: Option<(M, Tensor<2>)>,
}

/// The methods of [`Custom`] that are not part of the public API of `klassa`.
pub trait CustomInternals<M>: Sized {
    /// Moves `module`, which maps `input_count` values to `class_count` logits, to `device`.
    fn new(
        module: M,
        input_count: usize,
        class_count: usize,
        device: &Device,
    ) -> Result<Self, Error>;

    /// Returns the module with its trained parameters, in inference mode.
    fn to_inference_module(&self) -> M;
}

impl<M: Logits> CustomInternals<M> for Custom<M> {
    fn new(
        module: M,
        input_count: usize,
        class_count: usize,
        device: &Device,
    ) -> Result<Self, Error> {
        let module = module.valid().fork(device).train();
        let mut collector = ParameterCollector::default();
        module.visit(&mut collector);
        let ParameterCollector { trainable, values, .. } = collector;
        if values.is_empty() {
            return Err(Error::Invalid("the custom module has no trainable parameters".into()));
        }
        let params = values.into_iter().map(Matrix::from_tensor).collect::<Result<_, _>>()?;
        Ok(Self { module, device: device.clone(), input_count, class_count, trainable, params })
    }

    fn to_inference_module(&self) -> M {
        self.to_training_module().valid()
    }
}

impl<M: Logits> Custom<M> {
    /// Returns the module with the current values of `params`, in training mode.
    fn to_training_module(&self) -> M {
        self.module.clone().map(&mut ParameterLoader(self))
    }

    fn find_parameter_index(&self, id: ParamId) -> Option<usize> {
        self.trainable.iter().position(|param| param.id == id)
    }
}

impl<M: Logits> Model for Custom<M> {
    type Trace = CustomTrace<M>;

    fn device(&self) -> &Device {
        &self.device
    }

    fn get_layout(&self) -> (usize, impl Iterator<Item = (&str, usize)>) {
        (self.input_count, [("out", self.class_count)].into_iter())
    }

    fn list_parameter_shapes(&self) -> Vec<(String, Vec<usize>)> {
        self.trainable.iter().map(|param| (param.name.clone(), param.shape.clone())).collect()
    }

    fn params(&self) -> &[Matrix] {
        &self.params
    }

    fn params_mut(&mut self) -> &mut [Matrix] {
        &mut self.params
    }

    fn is_fused(&self) -> bool {
        false
    }

    fn create_snapshot(&self) -> Self {
        // Clones share running statistics, such as batch norm's; switching modes copies them.
        Self { module: self.module.valid().train(), ..self.clone() }
    }

    fn allocate_trace(&self, row_count: usize) -> CustomTrace<M> {
        CustomTrace {
            logits: [Matrix::empty(1, [row_count, self.class_count], &self.device)],
            graph: None,
        }
    }

    fn forward(
        &self,
        _: &mut Executor,
        Batch { input, .. }: Batch<'_>,
        noise: Option<&[Noise]>,
        trace: &mut CustomTrace<M>,
    ) -> Result<(), Error> {
        let Input::Dense(rows) = input else {
            return Err(Error::Invalid(
                "a custom module requires dense input rows, not sparse ones".into(),
            ));
        };
        let (module, rows) = match noise {
            Some(_) => (self.to_training_module(), rows.to_tensor().autodiff()),
            None => (self.to_inference_module(), rows.to_tensor()),
        };
        let (logits, expected_shape) = (module.logits(rows), [input.row_count(), self.class_count]);
        if logits.dims() != expected_shape {
            return Err(Error::Invalid(format!(
                "`Logits::logits` returned shape {:?}, not {expected_shape:?} (rows × classes)",
                logits.dims()
            )));
        }
        trace.logits[0].assign(logits.clone())?;
        trace.graph = noise.map(|_| (module, logits));
        Ok(())
    }

    fn get_outputs(trace: &CustomTrace<M>) -> &[Matrix] {
        &trace.logits
    }

    fn backward(
        &mut self,
        executor: &mut Executor,
        _: Batch<'_>,
        logit_gradient: &Matrix,
        _: &[Option<Matrix>],
        trace: &mut CustomTrace<M>,
        mut updates: ParameterUpdates<'_>,
    ) -> Result<(), Error> {
        let (module, logits) =
            trace.graph.take().expect("a training forward pass precedes `backward`");
        if !logits.is_tracked() {
            return Err(Error::Invalid(
                "the output of `Logits::logits` does not depend on any trainable parameter".into(),
            ));
        }
        let sums =
            self.params.iter().map(|param| Tensor::zeros(param.shape(), &self.device)).collect();
        let gradients = backpropagate_gradient(logits, logit_gradient);
        let mut accumulator = GradientAccumulator { model: self, gradients, sums };
        module.visit(&mut accumulator);
        let sums = accumulator.sums;
        // A remaining reference to a parameter would force its update to copy it.
        drop((module, accumulator.gradients));
        for (gradient, parameter) in
            sums.into_iter().zip(updates.bind_parameters(&mut self.params, 0))
        {
            executor.update_parameter(&Matrix::from_tensor(gradient)?, None, parameter);
        }
        Ok(())
    }
}

fn flatten_to_matrix<const D: usize>(tensor: Tensor<D>) -> Tensor<2> {
    let column_count = tensor.dims()[D - 1];
    let row_count = tensor.shape().num_elements() / column_count;
    tensor.without_autodiff().reshape([row_count, column_count])
}

#[derive(Default)]
struct ParameterCollector {
    path: Vec<String>,
    trainable: Vec<TrainableParameter>,
    values: Vec<Tensor<2>>,
}

impl ModuleVisitor for ParameterCollector {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let value = param.val();
        // A tied parameter is visited more than once.
        if value.is_require_grad() && self.trainable.iter().all(|existing| existing.id != param.id)
        {
            self.trainable.push(TrainableParameter {
                id: param.id,
                name: self.path.join("."),
                shape: value.dims().into(),
            });
            self.values.push(flatten_to_matrix(value));
        }
    }
}

struct ParameterLoader<'a, M>(&'a Custom<M>);

impl<M: Logits> ModuleMapper for ParameterLoader<'_, M> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.0.find_parameter_index(param.id) {
            Some(index) => param.map(|tensor| {
                self.0.params[index].to_tensor().reshape(tensor.dims()).autodiff().require_grad()
            }),
            None => param,
        }
    }
}

struct GradientAccumulator<'a, M> {
    model: &'a Custom<M>,
    gradients: Gradients,
    sums: Vec<Tensor<2>>,
}

impl<M: Logits> ModuleVisitor for GradientAccumulator<'_, M> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if let Some(index) = self.model.find_parameter_index(param.id)
            && let Some(gradient) = param.val().grad_remove(&mut self.gradients)
        {
            self.sums[index].inplace(|sum| sum + flatten_to_matrix(gradient));
        }
    }
}
