//! Divides the members of a training loop into scored candidates.

use klassa_model::Model;
use klassa_train::{TrainedEnsemble, ValidationPart};

use super::{
    calibration::{Calibrator, TrainingContext},
    candidate::Candidate,
    greedy::Selector,
};
use crate::{error::Result, inference::Ensemble, prepare::PreparedData, settings::Trial};

/// Divides the `trained` members equally among `trials`, and then any of their last epoch. If `data`
/// has validation rows, each candidate is scored on them, and the default model's temperature is fitted.
pub(crate) fn evaluate_candidates<M: Model>(
    mut trained: TrainedEnsemble<M>,
    trials: &[Trial],
    data: &PreparedData<'_>,
    context: &TrainingContext,
) -> Result<Vec<Candidate<M>>> {
    let last_epoch = trained.last_epoch.take();
    let mut calibrator = Calibrator { data, context, is_overfitted: false };
    let mut candidates = evaluate_epoch(trained, trials, &calibrator)?;
    if let Some(trained) = last_epoch {
        calibrator.is_overfitted = true;
        candidates.extend(evaluate_epoch(*trained, trials, &calibrator)?);
    }
    Ok(candidates)
}

fn evaluate_epoch<M: Model>(
    TrainedEnsemble { members, history, mut validation_parts, .. }: TrainedEnsemble<M>,
    trials: &[Trial],
    calibrator: &Calibrator<'_>,
) -> Result<Vec<Candidate<M>>> {
    let (member_count, mut members) = (members.len() / trials.len(), members.into_iter());
    let (context, selector) = (calibrator.context, Selector::new(calibrator.data));
    let evaluate_trial = |(trial_index, trial): (usize, &Trial)| {
        let (models, member_histories) = members.by_ref().take(member_count).unzip();
        let ensemble = Ensemble::new(models, 1.0).move_to_device(&context.prediction_device)?;
        let parts = (validation_parts.iter_mut())
            .map(|part| split_off_members(part, trial_index * member_count, member_count));
        let (temperature, scores) = calibrator.score_members(&ensemble, parts.collect())?;
        let trial = Trial {
            temperature: temperature.unwrap_or(trial.temperature),
            epoch_fraction: history.kept as f64 / trial.epochs.max(1) as f64,
            log_loss: (!scores.part_ends.is_empty())
                .then(|| selector.compute_loss(&[&scores.label_probabilities])),
            ..trial.clone()
        };
        let (members, history) = (ensemble.into_members(), history.clone());
        Ok(Candidate { trial, members, member_histories, history, scores })
    };
    trials.iter().enumerate().map(evaluate_trial).collect()
}

/// Removes the leading members of `part` that are among the `member_count` from `first_index` on,
/// and returns them with indices relative to that.
fn split_off_members<M>(
    part: &mut ValidationPart<M>,
    first_index: usize,
    member_count: usize,
) -> ValidationPart<M> {
    let count = part.member_indices.partition_point(|&index| index < first_index + member_count);
    ValidationPart {
        member_indices: part
            .member_indices
            .drain(..count)
            .map(|index| index - first_index)
            .collect(),
        positions: part.positions.clone(),
        models: part.models.as_mut().map(|models| models.drain(..count).collect()),
    }
}
