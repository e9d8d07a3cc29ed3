//! The loop over epochs, for all members of an ensemble.

use std::{num::NonZero, time::Instant};

use burn::tensor::Device;
use klassa_data::parallel;
use klassa_kernels::{Executor, LaunchQueue};
use klassa_model::Model;

use crate::{
    batch_loader::BatchLoader,
    config::TrainingConfig,
    cross_selection::{self, PartSelector},
    early_stopping::EarlyStopping,
    error::Error,
    history::{Epoch, History, Monitors, Stop},
    member::{Member, MemberState},
    member_group::{EpochContext, MemberGroup, unstack_model},
    penalty::Penalty,
    placement::choose_group_size,
    residency::upload_rows,
    time_budget::TimeBudget,
    trained_ensemble::{TrainedEnsemble, ValidationPart},
};

/// The time limit divided by this is reserved for the caller's processing of the trained ensemble.
const POSTPROCESSING_TIME_DIVISOR: u32 = 20;

/// Trains and validates each member for one epoch, and returns their monitors.
type TrainMembers<'a, M> =
    Box<dyn FnMut(&mut TrainingLoop<'a, M>) -> Result<Vec<Epoch>, Error> + 'a>;

/// Trains one or more networks, one epoch at a time. With a validation set it returns the weights of
/// the best epoch, whatever the stop reason.
///
/// All members use the same best epoch, because their mean validation score has a lower variance
/// than the score of any one member.
pub struct TrainingLoop<'a, M: Model> {
    pub(crate) config: TrainingConfig,
    pub(crate) groups: Vec<MemberGroup<'a, M>>,
    /// One per group.
    queues: Vec<LaunchQueue>,
    /// The number of groups that train concurrently, each on separate threads.
    concurrent_group_count: usize,
    penalty: Option<Penalty<'a>>,
    pub(crate) class_names: Vec<String>,
    /// Replaces the local passes of each epoch.
    pub(crate) train_members: Option<TrainMembers<'a, M>>,
    /// The mean over members of each completed epoch.
    pub(crate) epochs: Vec<Epoch>,
    pub(crate) early_stopping: EarlyStopping,
    pub(crate) selectors: Vec<PartSelector<M>>,
    stop_reason: Option<Stop>,
    is_resumable: bool,
}

impl<'a, M: Model> TrainingLoop<'a, M> {
    /// Prepares to train `members`, which must be non-empty, be on one device and have one output
    /// for each of `class_names`.
    pub fn new(
        mut members: Vec<Member<'a, M>>,
        mut config: TrainingConfig,
        class_names: Vec<String>,
        penalty: Option<Penalty<'a>>,
    ) -> Result<Self, Error> {
        let (device, has_penalty) = (members[0].model.device().clone(), penalty.is_some());
        let group_size = choose_group_size(&members, &config, has_penalty);
        let group_count = members.len().div_ceil(group_size);
        let can_run_concurrently = members[0].model.is_fused() && !has_penalty;
        let round_count =
            group_count.div_ceil(if can_run_concurrently { config.thread_count } else { 1 });
        let concurrent_group_count = group_count.div_ceil(round_count);
        let loader = match config.max_epoch_count {
            0 => BatchLoader::new(&device),
            _ => upload_rows(&mut members, &device)?,
        };
        let has_shared_validation = members.iter().all(|member| member.fold == 0);
        let mut members = members
            .into_iter()
            .map(|member| MemberState::new(member, &config, has_shared_validation));
        let create_group = |_| {
            let thread_limit = NonZero::new(config.thread_count / concurrent_group_count);
            let executor = Executor::new(&device, thread_limit, config.allows_16_bit);
            let members = members.by_ref().take(group_size);
            MemberGroup::new(members, executor, loader.clone_empty(), &config, has_penalty)
        };
        let mut groups: Vec<_> = (0..group_count).map(create_group).collect();
        create_time_budgets(&mut groups, &mut config);
        let member_states: Vec<_> = groups.iter().flat_map(|group| &group.members).collect();
        Ok(Self {
            selectors: cross_selection::create_selectors(&member_states),
            is_resumable: false,
            train_members: None,
            stop_reason: (config.last_epoch == 0).then_some(Stop::Epochs),
            queues: groups.iter().map(|_| LaunchQueue::new(config.replay)).collect(),
            epochs: Vec::new(),
            early_stopping: EarlyStopping::new(config.stop_on, config.patience, config.last_epoch),
            config,
            groups,
            concurrent_group_count,
            penalty,
            class_names,
        })
    }

    /// Validates the initial weights as epoch 0, so that a warm start never returns worse weights.
    /// Must be called before the first epoch.
    pub fn validate_initial_weights(&mut self) -> Result<(), Error> {
        let member_monitors = self.map_groups(MemberGroup::validate)?;
        if let Some(monitors) = Monitors::average(member_monitors.iter())
            && monitors.loss.is_finite()
        {
            self.update_best_epoch(0, Some(&monitors));
        }
        Ok(())
    }

    /// Runs the next epoch, or returns `None` if training has stopped. Unless `is_interruptible`, an
    /// interrupt takes effect only after the epoch.
    pub fn run_epoch(&mut self, is_interruptible: bool) -> Result<Option<&Epoch>, Error> {
        if self.stop_reason.is_some() {
            return Ok(None);
        }
        // This value remains if the epoch fails.
        (self.stop_reason, self.is_resumable) = (Some(Stop::Diverged), false);
        self.distribute_remaining_time();
        let deferred_flag = self.config.interrupt_flag.take_if(|_| !is_interruptible);
        let mut train_members = self.train_members.take();
        let member_epochs = match &mut train_members {
            Some(train_members) => train_members(self),
            None => self.map_groups(MemberGroup::run_epoch),
        };
        self.train_members = train_members;
        let is_truncated = self.config.is_interrupted();
        self.config.interrupt_flag = self.config.interrupt_flag.take().or(deferred_flag);
        let member_epochs = member_epochs?;
        let epoch = Epoch::average(&member_epochs);
        if !epoch.is_finite() {
            return match self.early_stopping.best_epoch.score {
                Some(_) => Ok(None),
                None => Err(Error::Diverged(epoch.number)),
            };
        }
        let members = self.groups.iter_mut().flat_map(|group| &mut group.members);
        for (member, member_epoch) in members.zip(member_epochs) {
            member.scheduler.record_epoch_loss(epoch.valid.as_ref().unwrap_or(&epoch.train).loss);
            member.epochs.push(member_epoch);
        }
        self.update_best_epoch(epoch.number, epoch.valid.as_ref());
        let is_out_of_time =
            self.config.deadline.is_some_and(|deadline| Instant::now() >= deadline)
                || self.groups.iter().any(MemberGroup::is_out_of_time);
        self.stop_reason =
            self.early_stopping.find_stop_reason(epoch.number, is_truncated, is_out_of_time);
        self.is_resumable = self.stop_reason.is_none();
        self.stop_reason =
            self.stop_reason.or(self.config.is_interrupted().then_some(Stop::Requested));
        self.epochs.push(epoch);
        Ok(self.epochs.last())
    }

    /// Returns the training device.
    pub fn device(&self) -> &Device {
        self.groups[0].model.device()
    }

    /// Returns whether training has stopped.
    pub fn has_stopped(&self) -> bool {
        self.stop_reason.is_some()
    }

    /// Returns whether the latest epoch is complete and is not the last, so that a checkpoint of this
    /// state resumes exactly.
    pub fn is_resumable(&self) -> bool {
        self.is_resumable
    }

    /// Returns a copy of the ensemble that [`Self::finish`] would return now.
    pub fn copy_ensemble(&self) -> Result<TrainedEnsemble<M>, Error> {
        let group_models = self.groups.iter().map(|group| group.get_best_model().create_snapshot());
        let parts = self.selectors.iter().map(PartSelector::copy_part).collect();
        let kept_epoch = self.early_stopping.best_epoch.number;
        let ensemble =
            self.build_ensemble(group_models.collect(), kept_epoch, self.copy_epochs(), parts)?;
        Ok(TrainedEnsemble { last_epoch: self.copy_last_epoch(), ..ensemble })
    }

    /// Stops training and returns the best weights, or the latest without a validation set. Fails
    /// if they are from a failed epoch, or if the final step made them non-finite.
    pub fn finish(mut self) -> Result<TrainedEnsemble<M>, Error> {
        self.queues.clear();
        let (member_epochs, last_epoch) = (self.copy_epochs(), self.copy_last_epoch());
        let models = self.groups.drain(..).map(|group| {
            group.best_model.or(group.average.map(|average| average.model)).unwrap_or(group.model)
        });
        let group_models = models.collect();
        let parts = self.selectors.drain(..).map(PartSelector::into_part).collect();
        let kept_epoch = self.early_stopping.best_epoch.number;
        let ensemble = self.build_ensemble(group_models, kept_epoch, member_epochs, parts)?;
        Ok(TrainedEnsemble { last_epoch, ..ensemble })
    }

    /// Returns the value of [`TrainedEnsemble::last_epoch`].
    fn copy_last_epoch(&self) -> Option<Box<TrainedEnsemble<M>>> {
        let epoch_number = self.epochs.last()?.number;
        let is_complete = matches!(self.stop_reason, Some(Stop::Epochs | Stop::TimeLimit));
        let is_best = self.early_stopping.best_epoch.number == epoch_number;
        if !self.config.keeps_last_epoch || !is_complete || is_best {
            return None;
        }
        let models = self.groups.iter().map(|group| group.get_validated_model().create_snapshot());
        let parts = self.selectors.iter().map(PartSelector::copy_rows).collect();
        // Weights that have diverged since the best epoch are left out.
        self.build_ensemble(models.collect(), epoch_number, self.copy_epochs(), parts)
            .ok()
            .map(Box::new)
    }

    /// Returns the epochs of each member.
    fn copy_epochs(&self) -> Vec<Vec<Epoch>> {
        self.iter_members().map(|member| member.epochs.clone()).collect()
    }

    pub(crate) fn iter_members(&self) -> impl Iterator<Item = &MemberState<'a>> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// Records an epoch, and snapshots the weights if its `validation` score is the best so far.
    fn update_best_epoch(&mut self, epoch_number: usize, validation: Option<&Monitors>) {
        let is_best = self.early_stopping.record_epoch(epoch_number, validation);
        cross_selection::record_epoch(
            &mut self.selectors,
            &self.groups,
            (self.config.stop_on, epoch_number),
            is_best,
        );
        if is_best {
            for group in &mut self.groups {
                group.best_model = Some(group.get_validated_model().create_snapshot());
            }
        }
    }

    /// Divides the time until the deadline among the groups. It is recomputed for each epoch, because
    /// no group's budget includes the time spent waiting or writing checkpoints.
    fn distribute_remaining_time(&mut self) {
        let Some(deadline) = self.config.deadline else { return };
        let round_count = self.groups.len().div_ceil(self.concurrent_group_count) as u32;
        let remaining_time = deadline.saturating_duration_since(Instant::now()) / round_count;
        let budgets = self.groups.iter_mut().flat_map(|group| &mut group.time_budget);
        budgets.for_each(|budget| budget.set_remaining_time(remaining_time));
    }

    /// Calls `run_group` on each group, and returns the concatenated results in member order.
    pub(crate) fn map_groups<T: Send>(
        &mut self,
        run_group: impl Fn(&mut MemberGroup<'a, M>, EpochContext<'_>) -> Result<Vec<T>, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let (config, class_names) = (&self.config, &self.class_names[..]);
        let mut results = Vec::new();
        if self.concurrent_group_count > 1 {
            let run_on_worker = |group: &mut MemberGroup<'a, M>| {
                let queue = &mut LaunchQueue::default();
                run_group(group, EpochContext { config, class_names, queue, penalty: None })
            };
            let groups = self.groups.iter_mut();
            for result in parallel::map(self.concurrent_group_count, groups, run_on_worker) {
                results.extend(result?);
            }
            return Ok(results);
        }
        // Groups reuse the same GPU memory in sequence. A queue's graphs also retain their buffers.
        let shares_memory = self.groups.len() > 1 && !self.groups[0].model.is_fused();
        let penalty = self.penalty.as_ref();
        for (group, queue) in self.groups.iter_mut().zip(&mut self.queues) {
            results.extend(run_group(group, EpochContext { config, class_names, queue, penalty })?);
            if shares_memory {
                group.release_workspace();
                *queue = LaunchQueue::new(config.replay);
            }
        }
        Ok(results)
    }

    fn build_ensemble(
        &self,
        group_models: Vec<M>,
        kept_epoch: usize,
        member_epochs: Vec<Vec<Epoch>>,
        validation_parts: Vec<ValidationPart<M>>,
    ) -> Result<TrainedEnsemble<M>, Error> {
        if self.early_stopping.best_epoch.score.is_none()
            && self.stop_reason == Some(Stop::Diverged)
        {
            return Err(Error::Diverged(self.epochs.len() + 1));
        }
        for param in group_models.iter().flat_map(M::params) {
            if !param.to_vec()?.iter().all(|value| value.is_finite()) {
                return Err(Error::Diverged(kept_epoch));
            }
        }
        let stop = self.stop_reason.unwrap_or(Stop::Requested);
        let create_history = |epochs| History { epochs, kept: kept_epoch, stop };
        let models = group_models.into_iter().flat_map(unstack_model);
        Ok(TrainedEnsemble {
            members: models.zip(member_epochs.into_iter().map(create_history)).collect(),
            history: create_history(self.epochs.clone()),
            validation_parts,
            last_epoch: None,
        })
    }
}

/// If `config` has a deadline, reserves the postprocessing time and gives each group a time budget.
fn create_time_budgets<M: Model>(groups: &mut [MemberGroup<'_, M>], config: &mut TrainingConfig) {
    let Some(deadline) = &mut config.deadline else { return };
    *deadline -= deadline.saturating_duration_since(Instant::now()) / POSTPROCESSING_TIME_DIVISOR;
    for group in groups {
        // The validation rows need two more forward passes, which cost at most one training step
        // per batch.
        let validation = group.members[0].validation.as_ref();
        let row_count = validation.map_or(0, |examples| examples.row_indices.len());
        group.time_budget = Some(TimeBudget::new(row_count as f64 / config.batch_size as f64));
    }
}
