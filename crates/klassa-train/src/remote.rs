//! Running the training steps of an epoch in other processes.

use std::num::NonZero;

use klassa_model::Model;
use serde::{Deserialize, Serialize};

use crate::{
    config::{MemberFactors, TrainingConfig},
    error::Error,
    examples::{Examples, TrainingSource},
    history::Epoch,
    member::Member,
    member_group::MemberGroup,
    schedule::LearningRateScheduler,
    training_loop::TrainingLoop,
    training_state::{read_state_matrices, write_state_matrices},
};

/// The part of a member that training changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemberSnapshot {
    /// The parameters, followed by the optimiser moments and any moving averages.
    pub matrices: Vec<Vec<f32>>,
    /// The number of steps so far.
    pub step_count: u64,
}

/// One pass of one member over some rows. Running it twice gives the same result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberTask {
    /// The hyperparameters.
    pub config: TrainingConfig,
    /// The seed of the row order and the noise.
    pub seed: u64,
    /// The state before the pass.
    pub snapshot: MemberSnapshot,
    /// The number of completed epochs.
    epoch_count: usize,
    class_names: Vec<String>,
    factors: MemberFactors,
    scheduler: LearningRateScheduler,
    steps_per_epoch: u64,
}

/// Runs one epoch of each member's task, and returns its new state and its training monitors.
pub type RemoteEpoch<'a> =
    Box<dyn FnMut(Vec<MemberTask>) -> Result<Vec<(MemberSnapshot, Epoch)>, Error> + 'a>;

impl MemberTask {
    /// Trains `model`, whose parameters are replaced by those of the snapshot, on `examples`.
    pub fn run<M: Model>(
        self,
        model: M,
        examples: Examples<'_>,
        thread_count: NonZero<usize>,
    ) -> Result<(MemberSnapshot, Epoch), Error> {
        let Self { config, seed, snapshot, class_names, factors, .. } = self;
        let member = Member {
            model,
            training: TrainingSource::Memory(examples.into()),
            validation: None,
            fold: 0,
            factors,
            seed,
        };
        let config = TrainingConfig { thread_count: thread_count.get(), ..config };
        let mut run = TrainingLoop::new(vec![member], config, class_names, None)?;
        let member = &mut run.groups[0].members[0];
        (member.scheduler, member.steps_per_epoch, member.step_count) =
            (self.scheduler, self.steps_per_epoch, snapshot.step_count);
        member.unrecorded_epoch_count = self.epoch_count;
        write_state_matrices(&mut run.groups[0], &snapshot.matrices);
        let epoch = run.map_groups(MemberGroup::run_epoch)?.remove(0);
        Ok((create_snapshot(&run.groups[0])?, epoch))
    }
}

/// `group` must have one member.
fn create_snapshot<M: Model>(group: &MemberGroup<'_, M>) -> Result<MemberSnapshot, Error> {
    let matrices = read_state_matrices(group).map_err(klassa_model::Error::from)?;
    Ok(MemberSnapshot { matrices, step_count: group.members[0].step_count })
}

impl<'a, M: Model> TrainingLoop<'a, M> {
    /// Makes `run_epoch` do the training steps of each later epoch. Validation stays in this loop, whose
    /// members must be on a CPU.
    pub fn set_remote_epoch(&mut self, mut run_epoch: RemoteEpoch<'a>) {
        self.train_members = Some(Box::new(move |run| run.run_remote_epoch(&mut run_epoch)));
    }

    fn run_remote_epoch(&mut self, run_epoch: &mut RemoteEpoch<'a>) -> Result<Vec<Epoch>, Error> {
        let create_task = |group: &MemberGroup<'a, M>| {
            let member = &group.members[0];
            Ok(MemberTask {
                config: self.config.clone(),
                seed: member.seed,
                epoch_count: member.epochs.len(),
                snapshot: create_snapshot(group)?,
                class_names: self.class_names.clone(),
                factors: member.factors.clone(),
                scheduler: member.scheduler.clone(),
                steps_per_epoch: member.steps_per_epoch,
            })
        };
        let results =
            run_epoch(self.groups.iter().map(create_task).collect::<Result<_, Error>>()?)?;
        for (group, (snapshot, _)) in self.groups.iter_mut().zip(&results) {
            write_state_matrices(group, &snapshot.matrices);
            group.members[0].step_count = snapshot.step_count;
        }
        let (number, mut validation) =
            (self.epochs.len() + 1, self.map_groups(MemberGroup::validate)?.into_iter());
        Ok(results
            .into_iter()
            .map(|(_, epoch)| Epoch { number, valid: validation.next(), ..epoch })
            .collect())
    }
}

impl MemberSnapshot {
    /// Returns the mean of the non-empty `snapshots` of one member on different rows.
    pub fn average(snapshots: &[&Self]) -> Self {
        let (mut mean, factor) = (snapshots[0].clone(), (snapshots.len() as f32).recip());
        for (index, values) in mean.matrices.iter_mut().enumerate() {
            for snapshot in &snapshots[1..] {
                values
                    .iter_mut()
                    .zip(&snapshot.matrices[index])
                    .for_each(|(sum, value)| *sum += value);
            }
            values.iter_mut().for_each(|sum| *sum *= factor);
        }
        let step_count: u64 = snapshots.iter().map(|snapshot| snapshot.step_count).sum();
        Self { step_count: step_count.div_ceil(snapshots.len() as u64), ..mean }
    }
}
