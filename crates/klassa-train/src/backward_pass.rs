//! Backpropagates the logit gradient and updates the parameters.

use burn::tensor::Tensor;
use klassa_kernels::{Batch, DeviceError, Executor, Matrix, Step, UpdateRule};
use klassa_model::{Error, Model, ParameterUpdates};

use crate::{
    config::{MemberFactors, ParameterFactors, TrainingConfig},
    forward_pass::ForwardPass,
    monitors::Monitor,
    penalty::{LazyLeaves, Penalty, PenaltyGradients, Tensors, compute_weight_penalties},
};

/// Added to the gradient norm in clipping, to prevent division by zero.
const CLIP_EPSILON: f64 = 1e-6;

/// The backward pass and the update, with the optimiser's state.
pub(crate) struct BackwardPass {
    parameter_names: Vec<String>,
    output_names: Vec<String>,
    /// Whether the weight penalty applies to each parameter.
    is_weight: Vec<bool>,
    /// Indexed by parameter, then by member.
    steps: Vec<Step>,
    /// Indexed like `steps`.
    factors: Vec<ParameterFactors>,
    pub moments: Vec<Vec<Matrix>>,
    /// Present only if clipping, a custom penalty or a monitor needs the full gradient before the update.
    stored_gradients: Option<StoredGradients>,
    /// Summed over the steps of the current epoch.
    autodiff_penalty: Option<Tensor<1>>,
    /// The same for the activation penalty, where a CPU kernel computes it.
    kernel_penalty: f64,
    /// Summed over the steps of the current epoch.
    gradient_norms: Vec<f64>,
}

/// The gradients of a single member, and the steps that store them.
struct StoredGradients {
    gradients: Vec<Vec<Matrix>>,
    steps: Vec<Step>,
}

impl BackwardPass {
    pub fn new(
        model: &impl Model,
        member_factors: &[&MemberFactors],
        config: &TrainingConfig,
        has_penalty: bool,
    ) -> Self {
        let output_names = model.get_layout().1.map(|(name, _)| name.into()).collect();
        let (parameter_names, is_weight): (_, Vec<_>) = model
            .list_parameter_shapes()
            .into_iter()
            .map(|(name, shape)| (name, shape.len() > 1))
            .unzip();
        let allocate_zeros = |count: usize| {
            let allocate =
                |param: &Matrix| Matrix::zeros(param.member_count(), param.shape(), model.device());
            model
                .params()
                .iter()
                .map(|param| (0..count).map(|_| allocate(param)).collect())
                .collect()
        };
        let get_factors = |(index, &is_weight): (usize, &bool)| {
            let plain =
                ParameterFactors { learning_rate: 1.0, decay: f32::from(is_weight), l1: 0.0 };
            member_factors
                .iter()
                .map(move |factors| *factors.parameters.get(index).unwrap_or(&plain))
        };
        let stores_gradients = config.clip_norm.is_some()
            || has_penalty
            || config.monitors.contains(&Monitor::GradientNorms);
        Self {
            parameter_names,
            output_names,
            factors: is_weight.iter().enumerate().flat_map(get_factors).collect(),
            is_weight,
            steps: Vec::new(),
            moments: allocate_zeros(config.optimizer.create_step(0.0, 1).rule.moment_count()),
            stored_gradients: stores_gradients
                .then(|| StoredGradients { gradients: allocate_zeros(1), steps: Vec::new() }),
            autodiff_penalty: None,
            kernel_penalty: 0.0,
            gradient_norms: vec![0.0; model.params().len()],
        }
    }

    /// Returns the sum of each member's penalties, for a completed epoch of `step_count` steps.
    pub fn take_penalties(
        &mut self,
        model: &impl Model,
        config: &TrainingConfig,
        step_count: f64,
    ) -> Result<Vec<f64>, DeviceError> {
        let weights =
            model.params().iter().zip(&self.is_weight).filter(|(_, is_weight)| **is_weight);
        let weights = weights.map(|(matrix, _)| matrix);
        let mut penalties = compute_weight_penalties(
            config.regularizers.weight_penalty,
            model.member_count(),
            weights,
        )?;
        if let Some(sum) = self.autodiff_penalty.take() {
            penalties[0] += sum.try_into_scalar::<f64>()? / step_count;
        }
        penalties[0] += std::mem::take(&mut self.kernel_penalty) / step_count;
        Ok(penalties)
    }

    /// Returns each parameter's mean gradient norm over a completed epoch, if that monitor is enabled.
    pub fn take_gradient_norms(
        &mut self,
        config: &TrainingConfig,
        step_count: f64,
    ) -> Vec<(String, f64)> {
        let sums = (self.parameter_names.iter().zip(&mut self.gradient_norms))
            .filter(|_| config.monitors.contains(&Monitor::GradientNorms));
        sums.map(|(name, sum)| (format!("grad({name})"), std::mem::take(sum) / step_count))
            .collect()
    }

    /// Differentiates the activation penalty and the custom `penalty`.
    pub fn differentiate_penalties<M: Model>(
        &mut self,
        executor: &Executor,
        model: &M,
        ForwardPass { trace, logit_gradient }: &mut ForwardPass<M>,
        config: &TrainingConfig,
        penalty: Option<&Penalty<'_>>,
    ) -> Result<PenaltyGradients, Error> {
        let strengths = config.regularizers.activation_penalty;
        if penalty.is_none() && strengths == [0.0; 2] {
            return Ok(PenaltyGradients::default());
        }
        if let (Executor::Cpu(cpu), None) = (executor, penalty) {
            let (_, hidden_outputs) =
                M::get_outputs(trace).split_last().expect("the logits are last");
            let differentiate_layer = |outputs| {
                let (value, gradient) = cpu.differentiate_penalty(outputs, strengths);
                self.kernel_penalty += value;
                Some(gradient)
            };
            let outputs = hidden_outputs.iter().map(differentiate_layer).collect();
            return Ok(PenaltyGradients { params: Vec::new(), outputs });
        }
        let tensors = Tensors::new(
            LazyLeaves::new(&self.parameter_names, model.params()),
            LazyLeaves::new(&self.output_names, M::get_outputs(trace)),
        );
        let (value, mut gradients) = tensors.differentiate_penalties(strengths, penalty)?;
        let terms = self.autodiff_penalty.take().into_iter().chain(value);
        self.autodiff_penalty = terms.reduce(|sum, term| sum + term);
        if let Some(term) = gradients.outputs.pop().flatten() {
            logit_gradient.assign(logit_gradient.to_tensor() + term.to_tensor())?;
        }
        Ok(gradients)
    }

    /// Derives the step of each parameter from that of each member.
    pub fn set_steps(&mut self, member_steps: &[Step], config: &TrainingConfig) {
        self.steps.clear();
        for (&is_weight, factors) in
            self.is_weight.iter().zip(self.factors.chunks(member_steps.len()))
        {
            let [l1, l2] = config
                .regularizers
                .weight_penalty
                .map(|strength| if is_weight { strength as f32 } else { 0.0 });
            self.steps.extend(member_steps.iter().zip(factors).map(|(&step, factors)| Step {
                learning_rate: step.learning_rate * factors.learning_rate,
                decay: step.decay * factors.decay,
                l1: l1 + factors.l1,
                l2,
                ..step
            }));
        }
    }

    /// Propagates the gradient of the last forward pass over `input`, and updates `model`.
    pub fn run<M: Model>(
        &mut self,
        executor: &mut Executor,
        model: &mut M,
        ForwardPass { trace, logit_gradient }: &mut ForwardPass<M>,
        input: Batch<'_>,
        penalty_gradients: PenaltyGradients,
        config: &TrainingConfig,
    ) -> Result<(), Error> {
        let PenaltyGradients { params: parameter_terms, outputs: output_terms } = penalty_gradients;
        let Some(stored) = &mut self.stored_gradients else {
            let updates = ParameterUpdates { steps: &self.steps, moments: &mut self.moments };
            return model.backward(executor, input, logit_gradient, &output_terms, trace, updates);
        };

        let updates = stored.create_updates(&self.steps);
        model.backward(executor, input, logit_gradient, &output_terms, trace, updates)?;
        stored.add_penalty_terms(parameter_terms, model, input, trace)?;
        let norm = stored.compute_norm(executor, &mut self.gradient_norms)?;
        let scale =
            config.clip_norm.map_or(1.0, |max_norm| (max_norm / (norm + CLIP_EPSILON)).min(1.0));
        // The stored gradients already include the weight penalty, so that clipping applies to it.
        for step in &mut self.steps {
            (step.scale, step.l1, step.l2) = (scale as f32, 0.0, 0.0);
        }
        let mut updates = ParameterUpdates { steps: &self.steps, moments: &mut self.moments };
        for (index, gradient) in stored.gradients.iter().enumerate() {
            let sparse_input = model.find_sparse_input(index, input, trace);
            let parameter = updates.bind_parameters(model.params_mut(), index).next();
            let parameter = parameter.expect("each gradient has a parameter");
            executor.update_parameter(&gradient[0], sparse_input, parameter);
        }
        Ok(())
    }
}

impl StoredGradients {
    /// Returns updates that store the gradient of each of `steps` and leave the parameters unchanged.
    fn create_updates(&mut self, steps: &[Step]) -> ParameterUpdates<'_> {
        self.steps.clear();
        self.steps.extend(steps.iter().map(|&step| Step { rule: UpdateRule::Store, ..step }));
        ParameterUpdates { steps: &self.steps, moments: &mut self.gradients }
    }

    /// Adds the penalty gradient of each parameter. For a parameter with a sparse input, only the
    /// rows that `input` references are stored.
    fn add_penalty_terms<M: Model>(
        &mut self,
        terms: Vec<Option<Tensor<2>>>,
        model: &M,
        input: Batch<'_>,
        trace: &M::Trace,
    ) -> Result<(), DeviceError> {
        for (index, term) in terms.into_iter().enumerate() {
            let (Some(mut term), gradient) = (term, &mut self.gradients[index][0]) else {
                continue;
            };
            match model.find_sparse_input(index, input, trace).map(|batch| batch.touched_columns())
            {
                Some([]) => continue,
                Some(rows) => term = term.select(0, Tensor::from_data(rows, model.device())),
                None => {}
            }
            gradient.assign(gradient.to_tensor() + term)?;
        }
        Ok(())
    }

    /// Returns the L2 norm over all parameters, and adds each parameter's norm to `norm_sums`.
    fn compute_norm(
        &self,
        executor: &mut Executor,
        norm_sums: &mut [f64],
    ) -> Result<f64, DeviceError> {
        let mut squared_norm = 0.0;
        for (norm_sum, gradient) in norm_sums.iter_mut().zip(&self.gradients) {
            let sum_of_squares = executor.sum_squares(&gradient[0])?;
            *norm_sum += sum_of_squares.sqrt();
            squared_norm += sum_of_squares;
        }
        Ok(squared_norm.sqrt())
    }
}
