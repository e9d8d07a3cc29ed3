//! Saves and restores the state of a training loop between two epochs, for checkpoints.

use klassa_kernels::{DeviceError, Matrix};
use klassa_model::Model;
use serde::{Deserialize, Serialize};

use crate::{
    cross_selection::copy_members,
    early_stopping::BestEpoch,
    history::Epoch,
    member::MemberState,
    member_group::{MemberGroup, stack_models},
    schedule::LearningRateScheduler,
    schema_v1::{self, convert_elements},
    training_loop::TrainingLoop,
};

/// The state of a training loop between two epochs, excluding its matrices.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "schema_v1::Progress", into = "schema_v1::Progress")]
pub struct TrainingProgress {
    members: Vec<MemberProgress>,
    epochs: Vec<Epoch>,
    best_epoch: BestEpoch,
    /// For each validation part: its epoch, and whether it has its own models. Empty in format 1.
    parts: Vec<(BestEpoch, bool)>,
}

#[derive(Clone, Debug)]
struct MemberProgress {
    epochs: Vec<Epoch>,
    scheduler: LearningRateScheduler,
    step_count: u64,
}

impl<'a, M: Model> TrainingLoop<'a, M> {
    /// Returns the progress, which `restore_state` needs with the state matrices and the best models.
    pub fn get_progress(&self) -> TrainingProgress {
        let get_member_progress = |member: &MemberState<'a>| MemberProgress {
            epochs: member.epochs.clone(),
            scheduler: member.scheduler.clone(),
            step_count: member.step_count,
        };
        TrainingProgress {
            members: self.iter_members().map(get_member_progress).collect(),
            epochs: self.epochs.clone(),
            best_epoch: self.early_stopping.best_epoch,
            parts: self
                .selectors
                .iter()
                .map(|selector| (selector.best_epoch, selector.models.is_some()))
                .collect(),
        }
    }

    /// Returns the shape of each state matrix at `progress`: for each member, its latest parameters
    /// followed by its optimiser moments and any moving averages; then the parameters of the validation parts' own models.
    pub fn list_state_shapes(&self, progress: &TrainingProgress) -> Vec<[usize; 2]> {
        let list_shapes = |group: &MemberGroup<'a, M>| {
            let shapes: Vec<_> = iter_state_matrices(group).map(Matrix::shape).collect();
            shapes.repeat(group.members.len())
        };
        let parts =
            self.selectors.iter().zip(&progress.parts).filter(|(_, (_, has_models))| *has_models);
        let part_members = parts.flat_map(|(selector, _)| &selector.member_indices);
        let part_shapes =
            part_members.flat_map(|_| self.groups[0].model.params().iter().map(Matrix::shape));
        self.groups.iter().flat_map(list_shapes).chain(part_shapes).collect()
    }

    /// Returns the values of each state matrix, in the order of [`Self::list_state_shapes`].
    pub fn read_state(&self) -> Result<Vec<Vec<f32>>, DeviceError> {
        let mut state = Vec::new();
        for group in &self.groups {
            let matrices = read_state_matrices(group)?;
            for member_index in 0..group.members.len() {
                state.extend(matrices.iter().map(|values| {
                    let member_len = values.len() / group.members.len();
                    values[member_index * member_len..][..member_len].to_vec()
                }));
            }
        }
        for model in self.selectors.iter().flat_map(|selector| selector.models.iter().flatten()) {
            state.extend(model.params().iter().map(Matrix::to_vec).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(state)
    }

    /// Resumes from the `progress`, `state` and `best_models` of an identically configured loop
    /// that had not stopped. Returns `false` and changes nothing if they are incompatible.
    pub fn restore_state(
        &mut self,
        progress: TrainingProgress,
        state: &[Vec<f32>],
        best_models: Vec<M>,
    ) -> bool {
        if !self.is_state_compatible(&progress, state, &best_models) {
            return false;
        }
        let (mut state, mut best_models) = (state, best_models.into_iter());
        let mut saved_members = progress.members.into_iter();
        for group in &mut self.groups {
            for (member, saved) in group.members.iter_mut().zip(&mut saved_members) {
                (member.epochs, member.scheduler) = (saved.epochs, saved.scheduler);
                member.step_count = saved.step_count;
            }
            let member_count = group.members.len();
            let best_model = stack_models(best_models.by_ref().take(member_count).collect());
            group.best_model = progress.best_epoch.score.map(|_| best_model);
            let matrix_count = member_count * iter_state_matrices(group).count();
            let group_state = state.split_off(..matrix_count).expect("`state` was validated");
            write_state_matrices(group, group_state);
        }
        let mut state = state.iter();
        for (selector, (best_epoch, has_models)) in self.selectors.iter_mut().zip(progress.parts) {
            selector.best_epoch = best_epoch;
            selector.models = has_models.then(|| {
                copy_members(&self.groups, &selector.member_indices, |group| &group.model)
            });
            let matrices = selector.models.iter_mut().flatten().flat_map(M::params_mut);
            matrices.zip(&mut state).for_each(|(matrix, values)| matrix.write(values));
        }
        (self.epochs, self.early_stopping.best_epoch) = (progress.epochs, progress.best_epoch);
        true
    }

    fn is_state_compatible(
        &self,
        progress: &TrainingProgress,
        state: &[Vec<f32>],
        best_models: &[M],
    ) -> bool {
        let expected_lens = (self.list_state_shapes(progress).into_iter())
            .map(|[row_count, column_count]| row_count * column_count);
        let (epoch_count, member_count) = (progress.epochs.len(), self.iter_members().count());
        let models =
            self.groups.iter().flat_map(|group| group.members.iter().map(|_| &group.model));
        expected_lens.eq(state.iter().map(Vec::len))
            && progress.members.len() == member_count
            && best_models.len() == member_count
            && models.zip(best_models).all(|(model, best_model)| {
                model.list_parameter_shapes() == best_model.list_parameter_shapes()
            })
            && progress.members.iter().all(|member| member.epochs.len() == epoch_count)
            && progress.best_epoch.number <= epoch_count
            && epoch_count < self.config.last_epoch
    }
}

fn iter_state_matrices<'g, M: Model>(
    group: &'g MemberGroup<'_, M>,
) -> impl Iterator<Item = &'g Matrix> {
    let averages = group.average.iter().flat_map(|average| average.model.params());
    group.model.params().iter().chain(group.backward_pass.moments.iter().flatten()).chain(averages)
}

/// Returns the values of each state matrix of `group`, with those of all its members.
pub(crate) fn read_state_matrices<M: Model>(
    group: &MemberGroup<'_, M>,
) -> Result<Vec<Vec<f32>>, DeviceError> {
    iter_state_matrices(group).map(Matrix::to_vec).collect()
}

/// Overwrites the state matrices of `group`. `state` is indexed by member, then by matrix.
pub(crate) fn write_state_matrices<M: Model>(group: &mut MemberGroup<'_, M>, state: &[Vec<f32>]) {
    let matrix_count = state.len() / group.members.len();
    let moments = group.backward_pass.moments.iter_mut().flatten();
    let averages = group.average.iter_mut().flat_map(|average| average.model.params_mut());
    for (index, matrix) in
        group.model.params_mut().iter_mut().chain(moments).chain(averages).enumerate()
    {
        let member_values = state[index..].iter().step_by(matrix_count);
        matrix.write(&member_values.flatten().copied().collect::<Vec<_>>());
    }
}

impl From<schema_v1::Progress> for TrainingProgress {
    fn from(stored: schema_v1::Progress) -> Self {
        let convert_member = |(epochs, scheduler, step_count): (_, schema_v1::Rate, _)| {
            let (epochs, scheduler) = (convert_elements(epochs), scheduler.into());
            MemberProgress { epochs, scheduler, step_count }
        };
        Self {
            members: stored.members.into_iter().map(convert_member).collect(),
            epochs: convert_elements(stored.epochs),
            best_epoch: BestEpoch { number: stored.kept, score: stored.best },
            parts: stored
                .parts
                .into_iter()
                .map(|(number, score, has_models)| (BestEpoch { number, score }, has_models))
                .collect(),
        }
    }
}

impl From<TrainingProgress> for schema_v1::Progress {
    fn from(TrainingProgress { members, epochs, best_epoch, parts }: TrainingProgress) -> Self {
        let convert_member = |MemberProgress { epochs, scheduler, step_count }| {
            (convert_elements(epochs), scheduler.into(), step_count)
        };
        Self {
            members: members.into_iter().map(convert_member).collect(),
            epochs: convert_elements(epochs),
            kept: best_epoch.number,
            best: best_epoch.score,
            parts: parts
                .into_iter()
                .map(|(epoch, has_models)| (epoch.number, epoch.score, has_models))
                .collect(),
        }
    }
}

impl From<schema_v1::Rate> for LearningRateScheduler {
    fn from(stored: schema_v1::Rate) -> Self {
        Self {
            schedule: stored.schedule,
            peak_learning_rate: stored.peak,
            total_step_count: stored.steps,
            best_loss: stored.lowest,
            plateau_epoch_count: stored.stalled,
        }
    }
}

impl From<LearningRateScheduler> for schema_v1::Rate {
    fn from(scheduler: LearningRateScheduler) -> Self {
        Self {
            schedule: scheduler.schedule,
            peak: scheduler.peak_learning_rate,
            steps: scheduler.total_step_count,
            lowest: scheduler.best_loss,
            stalled: scheduler.plateau_epoch_count,
        }
    }
}
