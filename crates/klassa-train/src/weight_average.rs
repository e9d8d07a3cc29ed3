//! An exponential moving average of the weights during training.

use klassa_kernels::{Executor, Parameter, Step, UpdateRule};
use klassa_model::Model;

use crate::member::MemberState;

/// The maximum number of updates in one time constant. More would cost time and add little.
const UPDATES_PER_TIME_CONSTANT: f64 = 16.0;

/// The minimum number of steps between updates within an epoch.
const MIN_INTERVAL: u64 = 4;

/// The moving averages of the stacked members of one group.
pub(crate) struct WeightAverage<M> {
    pub model: M,
    /// The time constant, as a fraction of all steps.
    fraction: f64,
}

impl<M: Model> WeightAverage<M> {
    pub fn new(model: &M, fraction: f64) -> Self {
        Self { model: model.create_snapshot(), fraction }
    }

    /// Moves the average of each of `members` towards `model`, if its latest step is due and was not
    /// skipped.
    pub fn update(
        &mut self,
        executor: &mut Executor,
        model: &M,
        members: &[MemberState<'_>],
        latest_steps: &[Step],
    ) {
        let create_step = |(member, latest_step): (&MemberState<'_>, &Step)| {
            let time_constant = self.fraction * member.scheduler.total_step_count;
            // Each epoch has the same pattern of updates, so that a GPU can replay it.
            let interval = ((time_constant / UPDATES_PER_TIME_CONSTANT) as u64)
                .next_power_of_two()
                .max(MIN_INTERVAL)
                .min(member.steps_per_epoch);
            let is_due = (member.step_count % member.steps_per_epoch).is_multiple_of(interval);
            // The window grows with the steps at first, so that a short run is not dominated by its start.
            let window = time_constant.min(member.step_count as f64 / 3.0);
            let (gain, is_skipped) =
                ((interval as f64 / window).min(1.0) as f32, latest_step.is_skipped || !is_due);
            // With the weights as its gradient, this step is average ← (1 − gain)·average + gain·weights.
            Step { decay: gain, is_skipped, ..Step::new(UpdateRule::Sgd, -gain) }
        };
        let steps: Vec<_> = members.iter().zip(latest_steps).map(create_step).collect();
        if steps.iter().any(|step| !step.is_skipped) {
            for (value, weights) in self.model.params_mut().iter_mut().zip(model.params()) {
                executor.update_parameter(
                    weights,
                    None,
                    Parameter { value, moments: &mut [], steps: &steps },
                );
            }
        }
    }
}
