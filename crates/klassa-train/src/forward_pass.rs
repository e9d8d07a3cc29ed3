//! Computes the logits, the scores and the logit gradient of a batch.

use klassa_kernels::{Batch, Executor, Matrix, ScoreAccumulator, TargetSelection};
use klassa_model::{Error, Model, Noise};

use crate::{batch_loader::BatchLoader, examples::Examples};

/// The buffers of a forward pass, reused so that a step allocates nothing.
pub(crate) struct ForwardPass<M: Model> {
    pub trace: M::Trace,
    /// The gradient of the loss with respect to the logits.
    pub logit_gradient: Matrix,
}

/// The regularisation that applies to a training pass but not to validation.
#[derive(Clone, Copy)]
pub(crate) struct Perturbation<'a> {
    /// Indexed by layer, starting with the input, then by member.
    pub noise: &'a [Noise],
    pub label_smoothing: f32,
}

impl<M: Model> ForwardPass<M> {
    pub fn new(model: &M, row_count: usize) -> Self {
        let shape = [row_count, model.class_count()];
        let logit_gradient = Matrix::empty(model.member_count(), shape, model.device());
        Self { trace: model.allocate_trace(row_count), logit_gradient }
    }

    /// Runs each member's batch through `model`, adds it to `scores`, and returns the loaded input.
    pub fn run<'a, 'l>(
        &mut self,
        executor: &mut Executor,
        model: &M,
        loader: &'l mut BatchLoader,
        batches: impl ExactSizeIterator<Item = (&'a Examples<'a>, &'a [usize])> + Clone,
        perturbation: Option<Perturbation<'_>>,
        scores: &mut ScoreAccumulator,
    ) -> Result<Batch<'l>, Error> {
        let (input_noise, hidden_noise) =
            perturbation.map(|perturbation| perturbation.noise.split_at(batches.len())).unzip();
        let inputs = batches.clone().map(|(examples, rows)| examples.select_batch(rows));
        let input = loader.load_batch(executor, inputs, input_noise)?;
        model.forward(executor, input, hidden_noise, &mut self.trace)?;

        let logits = M::get_outputs(&self.trace).last().expect("the logits are last");
        let targets = batches.map(|(examples, rows)| TargetSelection {
            labels: &examples.labels,
            weights: examples.weights.as_deref(),
            rows,
        });
        let smoothing = perturbation.map_or(0.0, |perturbation| perturbation.label_smoothing);
        executor.score_logits(logits, targets, smoothing, &mut self.logit_gradient, scores)?;
        Ok(input)
    }
}
