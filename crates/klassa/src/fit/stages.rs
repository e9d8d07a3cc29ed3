//! The runs of the training loop that make up a fit.
//!
//! The main run trains the model. If its random folds cannot give valid scores, or do not cover the
//! rows that were asked for, a second run only scores. With a time order, the scoring run comes first
//! and the model is then trained on all rows.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use klassa_data::{Chunk, Dataset, parallel};
use klassa_model::Model;
use klassa_train::{Penalty, Stop};

use crate::{
    checkpoint::{CheckpointOptions, Checkpointer},
    classifier::Classifier,
    error::Result,
    held_out::Split,
    members::{MemberConfig, RemoteTrainer, RunOptions, build_models, build_network, create_run},
    notice::Notice,
    prepare::{DataPlan, DependentColumn, FitInputs, Stage, StreamedFile, plan_data, prepare_data},
    search::{Search, TrialCallback},
    settings::{
        Mlp, Population, ResolvedConfig, RuntimeOptions, Seeds, Trial, resolve_config,
        validate_thread_limit,
    },
    training::{EpochCallback, Training, reborrow_penalty},
};

/// The fraction of `time_limit` for the first of two runs.
const FIRST_RUN_TIME_FRACTION: f64 = 0.5;

/// Up to this many rows, a scoring run holds out every group, since the scores of a few are noisy.
const MAX_FULLY_SCORED_ROW_COUNT: usize = 5000;

/// The options of one run of the training loop.
pub(crate) struct Run<'a> {
    pub settings: Mlp,
    pub warm_start_model: Option<&'a Classifier>,
    pub penalty: Option<Penalty<'a>>,
    pub on_epoch: Option<EpochCallback<'a>>,
    pub on_trial: Option<TrialCallback<'a>>,
    pub interrupt: Option<Arc<AtomicBool>>,
    pub checkpoint: Option<CheckpointOptions>,
    pub start_time: Instant,
    /// The number of similar fits that amortise the start-up cost of a GPU.
    pub fit_count: usize,
    /// Whether every row needs out-of-fold probabilities.
    pub scores_all_rows: bool,
    /// Whether another run may follow, so that this one leaves it time.
    pub allows_second_run: bool,
    /// The trials of the run on later rows, which a refit repeats.
    pub scored_trials: Vec<Trial>,
    pub remote_trainer: Option<&'a dyn RemoteTrainer>,
}

impl<'a> Run<'a> {
    pub fn with_remote_trainer<'b>(&'b mut self, trainer: &'b dyn RemoteTrainer) -> Run<'b> {
        Run { remote_trainer: Some(trainer), ..self.reborrow() }
    }

    /// Returns the same options for one of several runs.
    fn reborrow(&mut self) -> Run<'_> {
        Run {
            settings: self.settings.clone(),
            penalty: self.penalty.as_ref().map(reborrow_penalty),
            on_epoch: self
                .on_epoch
                .as_mut()
                .map(|callback| -> EpochCallback<'_> { Box::new(callback) }),
            on_trial: self
                .on_trial
                .as_mut()
                .map(|callback| -> TrialCallback<'_> { Box::new(callback) }),
            interrupt: self.interrupt.clone(),
            checkpoint: self.checkpoint.clone(),
            scored_trials: self.scored_trials.clone(),
            ..*self
        }
    }

    /// Trains the model, with any further run that its scores need.
    pub fn fit_networks(
        mut self,
        inputs: &mut FitInputs<'_>,
        streamed_file: Option<StreamedFile<'_>>,
    ) -> Result<Classifier> {
        let mut model = self.run_main(inputs, streamed_file)?;
        model.notices.extend(model.validation_report().and_then(Notice::from_uninformative_report));
        match model.history.stop {
            // An interrupted fit returns what it has.
            Stop::Requested => model.notices.extend(
                model.decision.failure.take().map(|reason| Notice::UnreachableDecision { reason }),
            ),
            _ => model.check_decision(|| model.to_bytes().ok())?,
        }
        Ok(model)
    }

    fn run_main(
        &mut self,
        inputs: &mut FitInputs<'_>,
        streamed_file: Option<StreamedFile<'_>>,
    ) -> Result<Classifier> {
        let is_new_model = inputs.warm_start.is_none() && inputs.validation.is_none();
        self.allows_second_run = is_new_model && self.settings.valid_fraction != Some(0.0);
        let first_inputs = inputs.lend_to_run(Stage::Main)?;
        let (mut model, dependent_column) =
            self.reborrow().train_networks(first_inputs, streamed_file)?;
        let Some(held_out) = model
            .held_out
            .as_ref()
            .filter(|_| self.allows_second_run && model.history.stop != Stop::Requested)
        else {
            return Ok(model);
        };
        self.allows_second_run = false;
        if held_out.split == Split::LaterRows {
            return self.refit_on_all_rows(model, inputs, streamed_file);
        }
        let has_unscored_rows = streamed_file.is_none()
            && held_out.row_indices.len() < model.choices().map_or(0, |choices| choices.rows);
        if dependent_column.is_some() || (self.scores_all_rows && has_unscored_rows) {
            self.replace_scores(&mut model, inputs, streamed_file, dependent_column)?;
        }
        Ok(model)
    }

    /// Trains on all rows with the trials, epochs and temperatures that `scored_model` found on later rows.
    fn refit_on_all_rows(
        &mut self,
        scored_model: Classifier,
        inputs: &mut FitInputs<'_>,
        streamed_file: Option<StreamedFile<'_>>,
    ) -> Result<Classifier> {
        self.scored_trials = scored_model.trials.clone();
        let inputs = inputs.lend_to_run(Stage::Refit)?;
        let (model, _) = self.reborrow().train_networks(inputs, streamed_file)?;
        let mut notices = model.notices.clone();
        notices.extend(scored_model.notices.into_iter().filter(Notice::is_about_checkpoint));
        Ok(Classifier {
            held_out: scored_model.held_out,
            decision: scored_model.decision,
            trials: scored_model.trials,
            notices,
            ..model
        })
    }

    /// Replaces the held-out scores of `model` with those of a scoring run, split by any `column`.
    fn replace_scores(
        &mut self,
        model: &mut Classifier,
        inputs: &mut FitInputs<'_>,
        streamed_file: Option<StreamedFile<'_>>,
        column: Option<DependentColumn>,
    ) -> Result<()> {
        let is_small = inputs.training.labels.indices().len() <= MAX_FULLY_SCORED_ROW_COUNT;
        let member_count = (!self.scores_all_rows && !is_small).then(|| model.members().min(2));
        let mut inputs = inputs.lend_to_run(Stage::Scoring { member_count })?;
        inputs.training.add_keys(column.as_ref())?;
        let add_keys = |dataset: &mut Dataset<Chunk>| {
            let tables = [dataset.x.table(), dataset.ignored.as_ref()];
            column.as_ref().map_or(Ok(()), |column| {
                column.read_keys(tables, &mut dataset.groups, &mut dataset.times)
            })
        };
        let streamed_file = streamed_file.map(|file| file.with_filter(&add_keys));
        let run = Run { on_epoch: None, checkpoint: None, ..self.reborrow() };
        let scored_model = run.begin_networks(inputs, streamed_file)?.run_to_completion()?;
        if scored_model.held_out.is_some() && scored_model.history.stop != Stop::Requested {
            model.decision = scored_model.decision;
            let random_folds = std::mem::replace(&mut model.held_out, scored_model.held_out);
            random_folds.iter().for_each(|held_out| {
                Notice::set_random_fold_scores(&mut model.notices, &held_out.report)
            });
        }
        Ok(())
    }

    /// Trains the built-in networks, with any search. Also returns a column by which the rows should
    /// have been split, and were not.
    fn train_networks(
        mut self,
        inputs: FitInputs<'a>,
        streamed_file: Option<StreamedFile<'a>>,
    ) -> Result<(Classifier, Option<DependentColumn>)> {
        if !self.settings.has_search() {
            let training = self.begin_networks(inputs, streamed_file)?;
            let dependent_column = training.get_dependent_column().cloned();
            return Ok((training.run_to_completion()?, dependent_column));
        }
        let (settings, checkpointer) = (&self.settings.clone(), self.create_checkpointer(&inputs));
        let (plan, config, options) = self.plan_training(settings, inputs, streamed_file)?;
        let time_limit = settings.time_limit.map(|seconds| seconds * self.get_time_fraction(&plan));
        // Only a refit is part of the search. Any other second run trains the default model.
        let search_fraction =
            if plan.validation.split == Split::LaterRows { FIRST_RUN_TIME_FRACTION } else { 1.0 };
        let seconds = settings
            .search
            .map(|seconds| seconds * search_fraction)
            .into_iter()
            .chain(time_limit)
            .reduce(f64::min);
        let data = prepare_data(settings, plan, options.runtime.thread_count)?;
        let dependent_column = data.dependent_column.clone();
        let Self { on_epoch, on_trial, start_time, .. } = self;
        let duration =
            seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let search = Search {
            config,
            data,
            options,
            on_epoch,
            on_trial,
            checkpointer,
            start_time,
            duration,
        };
        let model = match &self.scored_trials[..] {
            [] => search.run(),
            trials => search.refit_trials(trials),
        };
        Ok((model?, dependent_column))
    }

    fn create_checkpointer(&mut self, inputs: &FitInputs<'_>) -> Option<Checkpointer<'a>> {
        let precedes_refit = self.allows_second_run && inputs.training.times.is_some();
        Some(Checkpointer::new(
            self.checkpoint.take()?,
            &self.settings,
            self.warm_start_model,
            precedes_refit,
        ))
    }

    /// Begins training the built-in networks, which support warm starts and checkpoints.
    pub fn begin_networks(
        mut self,
        mut inputs: FitInputs<'a>,
        streamed_file: Option<StreamedFile<'a>>,
    ) -> Result<Training<'a>> {
        let (checkpointer, warm_start_model) =
            (self.create_checkpointer(&inputs), self.warm_start_model);
        if let Some(checkpointer) = &checkpointer
            && let Some((encoder, settings)) =
                checkpointer.find_format_1_fit(&self.settings, &inputs, streamed_file)
        {
            (inputs.resumed_encoder, self.settings) = (Some(encoder), settings);
        }
        let mut training = self.begin_training(inputs, streamed_file, |member| {
            build_network(member, warm_start_model)
        })?;
        checkpointer
            .into_iter()
            .try_for_each(|checkpointer| training.enable_checkpoints(checkpointer))?;
        Ok(training)
    }

    /// Runs the steps that precede the first epoch. With a `streamed_file`, the inputs are a sample.
    pub fn begin_training<M: Model>(
        mut self,
        inputs: FitInputs<'a>,
        streamed_file: Option<StreamedFile<'a>>,
        build_model: impl FnMut(MemberConfig<'_>) -> Result<M>,
    ) -> Result<Training<'a, M>> {
        let settings = &self.settings.clone();
        let (plan, config, options) = self.plan_training(settings, inputs, streamed_file)?;
        let Seeds { init_rng, member_seed_rng, .. } = Seeds::new(settings.seed);
        let models = build_models(&config, plan.get_model_inputs(), init_rng, build_model)?;
        let data = prepare_data(settings, plan, options.runtime.thread_count)?;
        let (run, context) = create_run(&config, &data, models, member_seed_rng, options)?;
        Ok(Training::new(run, data, context, self.on_epoch))
    }

    /// Plans the data, and resolves `settings`, which are those of this run, for it.
    fn plan_training<'s>(
        &mut self,
        settings: &'s Mlp,
        inputs: FitInputs<'a>,
        streamed_file: Option<StreamedFile<'a>>,
    ) -> Result<(DataPlan<'a>, ResolvedConfig<'s>, RunOptions<'a>)> {
        let thread_limit = settings.threads.map(validate_thread_limit).transpose()?;
        let (thread_count, resumes_format_1) =
            (parallel::resolve_thread_count(thread_limit), inputs.resumed_encoder.is_some());
        // An unavailable device is reported before the data is analysed.
        settings.device.burn()?;
        let plan = plan_data(
            settings,
            inputs,
            streamed_file,
            Seeds::new(settings.seed).split_seed,
            thread_count,
        )?;
        let population = self.create_population(&plan);
        let config = resolve_config(
            settings,
            plan.defaults,
            population,
            plan.count_training_rows(),
            plan.shape.row_count,
        );
        let deadline = settings.time_limit.and_then(|seconds| {
            self.start_time.checked_add(
                Duration::try_from_secs_f64(self.get_time_fraction(&plan) * seconds).ok()?,
            )
        });
        let options = RunOptions {
            runtime: RuntimeOptions {
                thread_count,
                deadline,
                resumes_format_1,
                interrupt: self.interrupt.clone(),
            },
            penalty: self.penalty.take(),
            fit_count: self.fit_count,
            is_warm_start: self.warm_start_model.is_some(),
            remote_trainer: self.remote_trainer,
        };
        Ok((plan, config, options))
    }

    fn create_population(&self, plan: &DataPlan<'_>) -> Population {
        let ensemble = plan.validation.ensemble;
        if !self.scored_trials.is_empty() {
            return Population::from_trials(&self.scored_trials, ensemble.member_count);
        }
        let mut population = ensemble.create_population(plan.defaults);
        population.temperatures.fill(self.warm_start_model.map_or(1.0, Classifier::temperature));
        // A refit repeats a single epoch, and a warm start keeps its member count.
        population.keeps_last_epoch =
            plan.validation.split != Split::LaterRows && self.warm_start_model.is_none();
        population
    }

    /// Returns this run's share of `time_limit`, which is less than 1 if `plan` needs a second run.
    fn get_time_fraction(&self, plan: &DataPlan<'_>) -> f64 {
        let needs_second_run = plan.dependent_column.is_some()
            || plan.validation.split == Split::LaterRows
            || self.scores_all_rows;
        if self.allows_second_run && needs_second_run { FIRST_RUN_TIME_FRACTION } else { 1.0 }
    }
}
