//! Builds a [`Classifier`] from the candidates that the held-out rows select.

use klassa_model::Model;
use klassa_train::TrainedEnsemble;

use super::{
    calibration::{TrainingContext, compute_sharpening_factor},
    candidate::Candidate,
    evaluation::evaluate_candidates,
    greedy::Selector,
    held_out_scores::{fit_decision, score_held_out_rows},
};
use crate::{
    classifier::Classifier,
    error::Result,
    inference::Ensemble,
    prepare::PreparedData,
    settings::{Trial, merge_trials},
};

/// Builds a classifier with all the `trained` members, unchanged, as a checkpoint needs them.
pub(crate) fn build_unselected_classifier<M: Model>(
    trained: TrainedEnsemble<M>,
    data: &PreparedData<'_>,
    context: &TrainingContext,
) -> Result<Classifier<M>> {
    build_classifier(
        evaluate_candidates(trained, &context.trials[..1], data, context)?,
        data,
        context,
    )
}

/// Builds the classifier of the selected `candidates`, which must have equal layer widths.
pub(crate) fn build_classifier<M: Model>(
    candidates: Vec<Candidate<M>>,
    data: &PreparedData<'_>,
    context: &TrainingContext,
) -> Result<Classifier<M>> {
    let scores: Vec<_> = candidates.iter().map(|candidate| &candidate.scores).collect();
    let selected = Selector::new(data).select_candidates(&scores);
    let first = &candidates[selected[0]];
    // With folds, one network predicts each held-out row, so its logits are not sharpened.
    let has_folds = context.choices.effort.is_some() && data.validation_sets.len() > 1;
    let sharpening_factor = (first.trial.log_loss.filter(|_| has_folds))
        .map_or(1.0, |loss| compute_sharpening_factor(loss as f32, first.members.len()));
    let (held_out, decision) = (data.is_scored && !data.validation_sets.is_empty())
        .then(|| score_held_out_rows(&scores, data, sharpening_factor))
        .transpose()?
        .unzip();
    let (temperature, history) = (first.trial.temperature, first.history.clone());
    let (mut members, mut member_histories, mut trials) = (Vec::new(), Vec::new(), Vec::new());
    for (index, candidate) in candidates.into_iter().enumerate() {
        let is_selected = selected.contains(&index);
        if is_selected {
            for mut member in candidate.members {
                scale_logits(&mut member, temperature / candidate.trial.temperature)?;
                members.push(member);
            }
            member_histories.extend(candidate.member_histories);
        }
        let selected_epochs = is_selected.then_some(candidate.history.kept).into_iter().collect();
        trials.push(Trial { is_selected, selected_epochs, ..candidate.trial });
    }
    merge_trials(&mut trials);
    Ok(Classifier {
        encoder: data.encoder.clone(),
        classes: data.classes.clone(),
        target: data.target.clone(),
        member_histories: if members.len() > 1 { member_histories } else { Vec::new() },
        ensemble: Ensemble::new(members, temperature),
        decision: decision.unwrap_or_else(|| fit_decision(data, None)),
        choices: Some(context.choices.clone()),
        provenance: Some(data.provenance.clone()),
        folds: data.folds.clone(),
        history,
        held_out,
        trials,
        notices: data.notices.clone(),
        training_adapter: Some(context.training_adapter.clone()),
        max_thread_count: context.thread_limit,
    })
}

/// Multiplies the output layer of `network` by `factor`, so that all members can share one temperature.
pub(crate) fn scale_logits(network: &mut impl Model, factor: f32) -> Result<()> {
    if factor != 1.0 {
        for matrix in network.params_mut().iter_mut().rev().take(2) {
            let values: Vec<_> = matrix.to_vec()?.into_iter().map(|value| value * factor).collect();
            matrix.write(&values);
        }
    }
    Ok(())
}
