//! The loop over the generations of a search.

use std::time::{Duration, Instant};

use klassa_data::mix_hash;
use klassa_model::{Network, NetworkInternals};
use klassa_train::Stop;

use super::{
    checkpoint::{load_pool, store_pool},
    generation::{Generation, POPULATION_SIZE},
    padding::is_elementwise,
    pool::{Pool, estimate_cost},
};
use crate::{
    checkpoint::{Checkpointer, Restoration},
    classifier::Classifier,
    error::{Error, Result},
    members::{RunOptions, build_models, build_network, create_context, create_run},
    notice::Notice,
    prepare::PreparedData,
    selection::{Candidate, Selector, TrainingContext, evaluate_candidates},
    settings::{Mlp, Population, ResolvedConfig, Seeds, Trial, merge_trials},
    training::{EpochCallback, reborrow_penalty},
};

pub(crate) type TrialCallback<'a> = Box<dyn FnMut(&Trial) + 'a>;

/// A generation is shortened to fit in the remaining time, down to this fraction of the default epochs.
const MIN_EPOCH_FRACTION: f64 = 0.5;

/// A search on prepared data.
pub(crate) struct Search<'r, 'a> {
    /// The configuration of the default model.
    pub config: ResolvedConfig<'r>,
    pub data: PreparedData<'a>,
    /// The options of each training loop.
    pub options: RunOptions<'r>,
    pub on_epoch: Option<EpochCallback<'r>>,
    pub on_trial: Option<TrialCallback<'r>>,
    pub checkpointer: Option<Checkpointer<'r>>,
    pub start_time: Instant,
    /// The time that the search may take, including that before a checkpoint.
    pub duration: Option<Duration>,
}

impl Search<'_, '_> {
    /// Trains the default model, and then generations until the budget is spent.
    pub fn run(mut self) -> Result<Classifier> {
        let mut context = create_context(&self.config, self.config.settings.device.adapter()?)?;
        let mut pool = self.restore_pool(&context)?;
        if pool.candidates.is_empty() {
            let (start_time, population) = (Instant::now(), self.config.population.clone());
            (pool.candidates, context) =
                self.train_population(&self.config.settings.clone(), population, 1)?;
            self.report_trials(&list_trials(&pool.candidates));
            let Trial { widths, epochs, .. } = &pool.candidates[0].trial;
            let cost =
                pool.count_trials() as f64 * estimate_cost(count_inputs(&pool), widths, *epochs);
            pool.seconds_per_cost = start_time.elapsed().as_secs_f64() / cost;
        }
        let mut is_stopped = pool.candidates[0].history.stop == Stop::Requested;
        while let Some(generation) = self.draw_generation(&pool).filter(|_| !is_stopped) {
            self.save_pool(&pool, &context, false)?;
            is_stopped = !self.run_generation(&mut pool, &generation)?;
            if is_stopped {
                self.save_pool(&pool, &context, true)?;
            }
        }
        let mut model = pool.build_classifier(&self.data, &context)?;
        model.history.stop = if is_stopped { Stop::Requested } else { model.history.stop };
        Ok(model)
    }

    /// Trains the selected ones of `trials` on all rows, at their epochs and temperatures.
    pub fn refit_trials(mut self, trials: &[Trial]) -> Result<Classifier> {
        let (mut pool, mut context) = (Pool::default(), None);
        for trial in trials.iter().filter(|trial| trial.is_selected) {
            let settings = Generation::from_trial(trial).apply_to(self.config.settings);
            let population = Population::from_trials(
                std::slice::from_ref(trial),
                self.config.population.member_count,
            );
            let (candidates, loop_context) =
                self.train_population(&settings, population, trial.number)?;
            pool.candidates.extend(candidates);
            context = Some(loop_context);
        }
        pool.build_classifier(&self.data, &context.expect("a trial is selected"))
    }

    /// Returns the next generation that the budget allows.
    fn draw_generation(&self, pool: &Pool) -> Option<Generation> {
        let (settings, base) = (self.config.settings, &pool.candidates[0].trial);
        let remaining_count =
            settings.trials.map_or(usize::MAX, |count| count.saturating_sub(pool.count_trials()));
        if remaining_count == 0 || base.log_loss.is_none() || base.epochs == 0 {
            return None;
        }
        let parents = [base, pool.find_best_trial()];
        let mut generation = Generation::draw(
            settings.seed,
            pool.generation_count,
            parents,
            remaining_count.min(POPULATION_SIZE),
        );
        if settings.widths.is_some() || !settings.activation.as_ref().is_none_or(is_elementwise) {
            generation.widths = base.widths.clone();
        }
        let Some(duration) = self.duration else { return Some(generation) };
        let remaining_time =
            duration.saturating_sub(pool.earlier_duration + self.start_time.elapsed());
        let trial_cost =
            1.0 + generation.variants.len() as f64 / self.config.population.member_count as f64;
        let min_epoch_count =
            settings.epochs.unwrap_or((MIN_EPOCH_FRACTION * base.epochs as f64).ceil() as usize);
        [generation.widths.clone(), base.widths.clone()].into_iter().find_map(|widths| {
            let epoch_seconds =
                pool.seconds_per_cost * trial_cost * estimate_cost(count_inputs(pool), &widths, 1);
            let max_epoch_count = (remaining_time.as_secs_f64() / epoch_seconds) as usize;
            let (epoch_count, variants) =
                (generation.epoch_count.min(max_epoch_count), generation.variants.clone());
            (max_epoch_count >= min_epoch_count).then_some(Generation {
                widths,
                epoch_count,
                variants,
                ..generation
            })
        })
    }

    /// Screens `generation` on one fold, and trains its best variant on all. Returns `false` and leaves
    /// `pool` unchanged if training was stopped.
    fn run_generation(&mut self, pool: &mut Pool, generation: &Generation) -> Result<bool> {
        let (settings, first_number) =
            (generation.apply_to(self.config.settings), pool.count_trials() + 1);
        let selector = Selector::new(&self.data);
        let population = self.config.population.with_variants(generation.variants.clone(), 1);
        let (screened, _) = self.train_population(&settings, population, first_number)?;
        if screened[0].history.stop == Stop::Requested {
            return Ok(false);
        }
        let Trial { number, variant, .. } =
            screened[pool.find_best_addition(&screened, &selector)].trial;
        let dropped_trials: Vec<_> = (list_trials(&screened).into_iter())
            .filter(|trial| trial.number != number)
            .map(|trial| Trial { log_loss: None, ..trial })
            .collect();
        let population = &self.config.population;
        let population = population.with_variants(vec![variant], population.member_count);
        let (candidates, _) = self.train_population(&settings, population, number)?;
        if candidates[0].history.stop == Stop::Requested {
            return Ok(false);
        }
        self.report_trials(&dropped_trials);
        self.report_trials(&list_trials(&candidates));
        pool.dropped_trials.extend(dropped_trials);
        candidates.into_iter().for_each(|candidate| pool.add_candidate(candidate, &selector));
        pool.generation_count += 1;
        Ok(true)
    }

    /// Trains `population` in one loop, and numbers its trials from `first_number`.
    fn train_population(
        &mut self,
        settings: &Mlp,
        population: Population,
        first_number: usize,
    ) -> Result<(Vec<Candidate<Network>>, TrainingContext)> {
        let config = self.config.with_population(settings, population);
        let seed = if first_number == 1 {
            settings.seed
        } else {
            mix_hash(settings.seed, first_number as u64)
        };
        let Seeds { init_rng, member_seed_rng, .. } = Seeds::new(seed);
        let models = build_models(&config, self.data.get_model_inputs(), init_rng, |member| {
            build_network(member, None)
        })?;
        let penalty = self.options.penalty.as_ref().map(reborrow_penalty);
        let options = RunOptions { penalty, runtime: self.options.runtime.clone(), ..self.options };
        let (mut run, mut context) =
            create_run(&config, &self.data, models, member_seed_rng, options)?;
        while let Some(epoch) = run.run_epoch(true)? {
            if self.on_epoch.as_mut().is_some_and(|callback| callback(epoch).is_break()) {
                break;
            }
        }
        context
            .trials
            .iter_mut()
            .zip(first_number..)
            .for_each(|(trial, number)| trial.number = number);
        Ok((evaluate_candidates(run.finish()?, &context.trials, &self.data, &context)?, context))
    }

    fn report_trials(&mut self, trials: &[Trial]) {
        self.on_trial.iter_mut().for_each(|callback| trials.iter().for_each(callback));
    }

    /// Returns the pool of a matching checkpoint, or an empty one.
    fn restore_pool(&mut self, context: &TrainingContext) -> Result<Pool> {
        let mut pool = Pool::default();
        let Some(checkpointer) = &mut self.checkpointer else { return Ok(pool) };
        let restoration = checkpointer.restore_with(&self.data, context, |contents| {
            pool = load_pool(contents, &self.data, &context.prediction_device)?;
            Ok(())
        })?;
        match restoration {
            Restoration::Resumed => {}
            Restoration::Started(notice) => self.data.notices.extend(notice),
            Restoration::Occupied(notice) => {
                self.data.notices.extend(notice);
                self.checkpointer = None;
            }
        }
        Ok(pool)
    }

    fn save_pool(&mut self, pool: &Pool, context: &TrainingContext, is_forced: bool) -> Result<()> {
        let Some(checkpointer) = &mut self.checkpointer else { return Ok(()) };
        let duration = pool.earlier_duration + self.start_time.elapsed();
        let create_contents =
            || Ok((pool.build_classifier(&self.data, context)?, store_pool(pool, duration)?));
        match checkpointer.save_with(&self.data, context, is_forced, create_contents) {
            Err(error @ Error::Io { .. }) => {
                self.data.notices.push(Notice::CheckpointFailed { reason: error.to_string() });
                self.checkpointer = None;
                Ok(())
            }
            result => result.map(drop),
        }
    }
}

/// Returns the trials of `candidates`, each once.
fn list_trials(candidates: &[Candidate<Network>]) -> Vec<Trial> {
    let mut trials = candidates.iter().map(|candidate| candidate.trial.clone()).collect();
    merge_trials(&mut trials);
    trials
}

/// Returns the input width of the first dense layer.
fn count_inputs(pool: &Pool) -> usize {
    pool.candidates[0].members[0].architecture().widths().next().unwrap_or(0)
}
