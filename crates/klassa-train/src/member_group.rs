//! Runs one epoch for a group of members that share each kernel launch. A CPU group has one member.

use klassa_data::parallel;
use klassa_kernels::{Executor, LaunchQueue, PassScores, ScoreAccumulator, Step};
use klassa_model::{Model, Noise};

use crate::{
    backward_pass::BackwardPass,
    batch_cursor::BatchCursor,
    batch_loader::BatchLoader,
    config::TrainingConfig,
    early_stopping::Metric,
    error::Error,
    examples::Examples,
    forward_pass::{ForwardPass, Perturbation},
    history::{Epoch, Monitors},
    member::MemberState,
    monitors::{
        Monitor, compute_activation_statistics, compute_monitors, list_class_accuracy_monitors,
    },
    penalty::Penalty,
    time_budget::TimeBudget,
    weight_average::WeightAverage,
};

/// The fraction of the time budget by which elapsed time can lead the schedule without advancing it,
/// so that a sufficient time limit does not change the result.
const TIME_BUDGET_TOLERANCE: f64 = 0.05;

pub(crate) struct MemberGroup<'a, M: Model> {
    /// The stacked networks of all the members.
    pub model: M,
    pub average: Option<WeightAverage<M>>,
    pub best_model: Option<M>,
    pub members: Vec<MemberState<'a>>,
    pub backward_pass: BackwardPass,
    pub time_budget: Option<TimeBudget>,
    executor: Executor,
    loader: BatchLoader,
    /// Allocated on first use.
    workspace: Option<Workspace<M>>,
}

/// The buffers whose contents do not outlive an epoch.
struct Workspace<M: Model> {
    forward_pass: ForwardPass<M>,
    training_scores: ScoreAccumulator,
    /// One for each part of the validation set.
    validation_scores: Vec<ScoreAccumulator>,
    noise: Vec<Noise>,
    steps: Vec<Step>,
}

/// The arguments of a group's epoch. The queue and the penalty stay on the caller's thread.
pub(crate) struct EpochContext<'a> {
    pub config: &'a TrainingConfig,
    pub class_names: &'a [String],
    pub queue: &'a mut LaunchQueue,
    pub penalty: Option<&'a Penalty<'a>>,
}

impl<M: Model> Workspace<M> {
    fn new(
        model: &M,
        members: &[MemberState<'_>],
        executor: &Executor,
        config: &TrainingConfig,
    ) -> Self {
        let validation_sets = members.iter().flat_map(|member| &member.validation);
        let validation_row_count = validation_sets.map(|examples| examples.row_indices.len()).max();
        let shard_row_counts = members.iter().flat_map(|member| member.training.list_row_counts());
        let row_count =
            shard_row_counts.chain(validation_row_count).max().unwrap_or(0).min(config.batch_size);
        let allocate_scores = |calibration_row_count| {
            let shape = [row_count, model.class_count()];
            ScoreAccumulator::new(
                executor,
                model.device(),
                members.len(),
                shape,
                calibration_row_count,
            )
        };
        let is_calibrated = config.stop_on == Metric::Calibrated;
        Self {
            forward_pass: ForwardPass::new(model, row_count),
            training_scores: allocate_scores(None),
            validation_scores: (members[0].validation_parts.iter())
                .map(|_| allocate_scores(validation_row_count.filter(|_| is_calibrated)))
                .collect(),
            noise: vec![Noise::default(); config.regularizers.noise.len() * members.len()],
            steps: Vec::new(),
        }
    }
}

impl<'a, M: Model> MemberGroup<'a, M> {
    /// If there are several `members`, they must be on a GPU and stackable.
    pub fn new(
        members: impl Iterator<Item = (M, MemberState<'a>)>,
        executor: Executor,
        loader: BatchLoader,
        config: &TrainingConfig,
        has_penalty: bool,
    ) -> Self {
        let (models, members): (Vec<_>, Vec<MemberState<'a>>) = members.unzip();
        let factors: Vec<_> = members.iter().map(|member| &member.factors).collect();
        let model = stack_models(models);
        Self {
            backward_pass: BackwardPass::new(&model, &factors, config, has_penalty),
            average: (config.averaging_fraction > 0.0)
                .then(|| WeightAverage::new(&model, config.averaging_fraction)),
            model,
            best_model: None,
            members,
            time_budget: None,
            executor,
            loader,
            workspace: None,
        }
    }

    /// Returns the model that is validated: the moving average, or else the latest weights.
    pub fn get_validated_model(&self) -> &M {
        self.average.as_ref().map_or(&self.model, |average| &average.model)
    }

    /// Returns the model of the best epoch, or the latest if no epoch has been validated.
    pub fn get_best_model(&self) -> &M {
        self.best_model.as_ref().unwrap_or(self.get_validated_model())
    }

    pub fn is_out_of_time(&self) -> bool {
        self.time_budget.as_ref().is_some_and(|budget| budget.get_elapsed_fraction() == 1.0)
    }

    /// Frees the buffers that store no state between epochs, so that another group can use the memory.
    pub fn release_workspace(&mut self) {
        (self.workspace, self.loader) = (None, self.loader.clone_empty());
    }

    fn take_workspace(&mut self, config: &TrainingConfig) -> Workspace<M> {
        let allocate = || Workspace::new(&self.model, &self.members, &self.executor, config);
        self.workspace.take().unwrap_or_else(allocate)
    }

    /// Returns each member's monitors on its validation set; empty if there is none.
    pub fn validate(&mut self, context: EpochContext<'_>) -> Result<Vec<Monitors>, Error> {
        let mut workspace = self.take_workspace(context.config);
        context.queue.collect_launches(|| self.run_validation(context.config, &mut workspace))?;
        let scores = ScoreAccumulator::take_scores(&mut workspace.validation_scores)?;
        self.workspace = Some(workspace);
        let totals = self.record_validation_scores(&scores);
        Ok(totals.iter().map(|scores| compute_monitors(scores, 0.0, 0.0)).collect())
    }

    /// Stores the monitors of `part_scores`, which is indexed by part and then by member. Returns each
    /// member's scores on all parts.
    fn record_validation_scores(&mut self, part_scores: &[Vec<PassScores>]) -> Vec<PassScores> {
        let record_member = |(index, member): (usize, &mut MemberState<'_>)| {
            let parts = part_scores.iter().map(|scores| &scores[index]);
            member.part_monitors =
                parts.clone().map(|scores| compute_monitors(scores, 0.0, 0.0)).collect();
            parts.cloned().reduce(PassScores::merge)
        };
        self.members.iter_mut().enumerate().filter_map(record_member).collect()
    }

    /// Trains and validates each member for one epoch, and returns their monitors.
    pub fn run_epoch(&mut self, context: EpochContext<'_>) -> Result<Vec<Epoch>, Error> {
        let EpochContext { config, class_names, queue, penalty } = context;
        self.time_budget.iter_mut().for_each(TimeBudget::start_timer);
        let mut workspace = self.take_workspace(config);
        let initial_step_count = self.members[0].step_count;
        let mut cursors: Vec<_> =
            self.members.iter().map(|member| member.create_cursor(config.shuffle)).collect();
        queue.collect_launches(|| {
            self.run_training(config, penalty, &mut cursors, &mut workspace)
        })?;
        let activation_statistics = match config.monitors.contains(&Monitor::Activations) {
            true => self.measure_activations(config, cursors[0].get_shard(), &mut workspace)?,
            false => Vec::new(),
        };
        drop(cursors);
        queue.collect_launches(|| self.run_validation(config, &mut workspace))?;

        let Workspace { training_scores, validation_scores, .. } = &mut workspace;
        let scores =
            ScoreAccumulator::take_scores([training_scores].into_iter().chain(validation_scores))?;
        let step_count = (self.members[0].step_count - initial_step_count) as f64;
        let penalties = self.backward_pass.take_penalties(&self.model, config, step_count)?;
        let mut shared_monitors = self.backward_pass.take_gradient_norms(config, step_count);
        shared_monitors.extend(activation_statistics);
        self.workspace = Some(workspace);
        self.time_budget.iter_mut().for_each(TimeBudget::stop_timer);

        let validation_totals = self.record_validation_scores(&scores[1..]);
        let summarize_member = |(index, member): (usize, &MemberState<'_>)| {
            let scores = (&scores[0][index], validation_totals.get(index));
            let mut epoch = summarize_epoch(member, scores, penalties[index], config, class_names);
            epoch.extras.extend_from_slice(&shared_monitors);
            epoch
        };
        Ok(self.members.iter().enumerate().map(summarize_member).collect())
    }

    /// Runs steps until every cursor is exhausted, the time budget expires or training is interrupted.
    fn run_training(
        &mut self,
        config: &TrainingConfig,
        penalty: Option<&Penalty<'_>>,
        cursors: &mut [BatchCursor<'a>],
        workspace: &mut Workspace<M>,
    ) -> Result<(), Error> {
        loop {
            if cursors.iter().any(BatchCursor::needs_next_shard) {
                let pairs = cursors.iter_mut().zip(&self.members);
                let pending: Vec<_> =
                    pairs.filter(|(cursor, _)| cursor.needs_next_shard()).collect();
                let results =
                    parallel::map(config.thread_count, pending.into_iter(), |(cursor, member)| {
                        cursor.load_next_shard(&member.training)
                    });
                results.into_iter().collect::<Result<(), _>>()?;
            }
            cursors.iter_mut().for_each(|cursor| cursor.advance(config.batch_size));
            if cursors.iter().all(|cursor| cursor.get_batch_rows().is_empty()) {
                return Ok(());
            }
            self.run_step(config, penalty, cursors, workspace)?;
            if let Some(average) = &mut self.average {
                average.update(&mut self.executor, &self.model, &self.members, &workspace.steps);
            }
            LaunchQueue::end_step();
            self.time_budget.iter_mut().for_each(TimeBudget::record_step);
            if self.is_out_of_time() || config.is_interrupted() {
                return Ok(());
            }
        }
    }

    fn run_step(
        &mut self,
        config: &TrainingConfig,
        penalty: Option<&Penalty<'_>>,
        cursors: &mut [BatchCursor<'a>],
        Workspace { forward_pass, training_scores, noise, steps, .. }: &mut Workspace<M>,
    ) -> Result<(), Error> {
        let Self { model, members, backward_pass, time_budget, executor, loader, .. } = self;
        let min_progress = (time_budget.as_ref()).map_or(0.0, |budget| {
            (budget.get_elapsed_fraction() - TIME_BUDGET_TOLERANCE) / (1.0 - TIME_BUDGET_TOLERANCE)
        });
        let member_count = members.len();
        steps.clear();
        for (index, (member, cursor)) in members.iter_mut().zip(&mut *cursors).enumerate() {
            let member_noise = noise.iter_mut().skip(index).step_by(member_count);
            steps.push(match cursor.get_batch_rows() {
                [] => Step { is_skipped: true, ..config.optimizer.create_step(0.0, 1) },
                _ => member.begin_step(config, min_progress, &mut cursor.rng, member_noise),
            });
        }
        let batches = cursors.iter().map(|cursor| (cursor.get_shard(), cursor.get_batch_rows()));
        let label_smoothing = config.get_label_smoothing(members[0].get_epoch_number()) as f32;
        let perturbation = Some(Perturbation { noise, label_smoothing });
        let input =
            forward_pass.run(executor, model, loader, batches, perturbation, training_scores)?;
        executor.end_step();
        let penalty_gradients = backward_pass.differentiate_penalties(
            executor,
            model,
            forward_pass,
            config,
            penalty,
        )?;
        backward_pass.set_steps(steps, config);
        Ok(backward_pass.run(executor, model, forward_pass, input, penalty_gradients, config)?)
    }

    fn run_validation(
        &mut self,
        config: &TrainingConfig,
        workspace: &mut Workspace<M>,
    ) -> Result<(), Error> {
        let Self { model, average, members, executor, loader, .. } = self;
        let model = average.as_ref().map_or(&*model, |average| &average.model);
        for (part, scores) in workspace.validation_scores.iter_mut().enumerate() {
            let part_rows = members.iter().map(|member| {
                let examples =
                    member.validation.as_ref().expect("every member has a validation set");
                (examples, &examples.row_indices[member.validation_parts[part].clone()])
            });
            let row_count = part_rows.clone().map(|(_, rows)| rows.len()).max().unwrap_or(0);
            for start in (0..row_count).step_by(config.batch_size) {
                let batches = part_rows.clone().map(|(examples, rows)| {
                    let rows = rows.get(start..).unwrap_or_default();
                    (examples, &rows[..rows.len().min(config.batch_size)])
                });
                workspace.forward_pass.run(executor, model, loader, batches, None, scores)?;
                LaunchQueue::end_step();
            }
        }
        Ok(())
    }

    /// Returns the statistics of each layer's outputs, on one batch of evenly spaced `examples`.
    fn measure_activations(
        &mut self,
        config: &TrainingConfig,
        examples: &Examples<'_>,
        workspace: &mut Workspace<M>,
    ) -> Result<Vec<(String, f64)>, Error> {
        let mut rows = examples.row_indices.clone();
        rows.sort_unstable();
        let rows: Vec<_> =
            rows.iter().copied().step_by(rows.len().div_ceil(config.batch_size)).collect();
        let batch = std::iter::once(examples.select_batch(&rows));
        let input = self.loader.load_batch(&mut self.executor, batch, None)?;
        let trace = &mut workspace.forward_pass.trace;
        self.model.forward(&mut self.executor, input, None, trace)?;
        let mut statistics = Vec::new();
        for ((name, _), outputs) in self.model.get_layout().1.zip(M::get_outputs(trace)) {
            statistics.extend(compute_activation_statistics(name, &outputs.to_vec()?));
        }
        Ok(statistics)
    }
}

/// Stacks the models of one group.
pub(crate) fn stack_models<M: Model>(mut models: Vec<M>) -> M {
    if models.len() == 1 {
        models.remove(0)
    } else {
        M::stack_members(&models.iter().collect::<Vec<_>>())
    }
}

/// Splits the model of one group into its members.
pub(crate) fn unstack_model<M: Model>(model: M) -> Vec<M> {
    match model.member_count() {
        1 => vec![model],
        member_count => (0..member_count).map(|index| model.copy_member(index)).collect(),
    }
}

/// Returns the record of the epoch that `member` has just run, from its training and validation scores.
fn summarize_epoch(
    member: &MemberState<'_>,
    (training, validation): (&PassScores, Option<&PassScores>),
    penalty: f64,
    config: &TrainingConfig,
    class_names: &[String],
) -> Epoch {
    let mut extras = Vec::new();
    if config.monitors.contains(&Monitor::ClassAccuracy) {
        extras.extend(list_class_accuracy_monitors("", training, class_names));
        if let Some(scores) = validation {
            extras.extend(list_class_accuracy_monitors("valid_", scores, class_names));
        }
    }
    Epoch {
        number: member.get_epoch_number(),
        most_epochs: config.max_epoch_count,
        learning_rate: member.last_learning_rate,
        train: compute_monitors(
            training,
            config.get_label_smoothing(member.get_epoch_number()),
            penalty,
        ),
        valid: validation.map(|scores| compute_monitors(scores, 0.0, 0.0)),
        extras,
    }
}
