//! The scores of the held-out rows, which gain nothing from the selection of the candidates.

use std::sync::Arc;

use klassa_kernels::softmax_rows;
use klassa_metrics::{ScoredRows, Tally};
use ndarray::Array2;

use super::{
    candidate::{ValidationScores, average_logits},
    greedy::Selector,
};
use crate::{
    decision::{DecisionState, HeldOutSummary},
    error::Result,
    held_out::HeldOut,
    prepare::PreparedData,
};

/// Fits the decision rule of `data` on any held-out `rows`.
pub(super) fn fit_decision(
    data: &PreparedData<'_>,
    rows: Option<&ScoredRows<'_>>,
) -> DecisionState {
    let (decision, goal) = &data.decision;
    let rule = goal.fit_rule(rows, &data.classes);
    DecisionState {
        decision: decision.clone().filter(|_| rule.is_ok()),
        failure: rule.as_ref().err().cloned(),
        rule: rule.unwrap_or_default(),
        held_out: rows.map(|rows| HeldOutSummary::new(rows).into()),
        training_rows: data.training_rows.clone(),
    }
}

/// Scores each part of the validation rows with the `candidates` that the other parts select, and fits
/// the decision rule on them. The model's logits are up to `sharpening_factor` times theirs.
pub(super) fn score_held_out_rows(
    candidates: &[&ValidationScores],
    data: &PreparedData<'_>,
    sharpening_factor: f32,
) -> Result<(HeldOut, DecisionState)> {
    let class_count = data.classes.len();
    let logits = compute_logits(candidates, &Selector::new(data), class_count);
    let mut rows: Vec<_> = data.iter_validation_rows().zip(logits.chunks(class_count)).collect();
    rows.sort_by_key(|&((set, row), _)| set.get_source_row_index(row));
    let row_indices: Vec<_> =
        rows.iter().map(|&((set, row), _)| set.get_source_row_index(row)).collect();
    let (labels, weights): (Vec<_>, Vec<_>) = rows
        .iter()
        .map(|&((set, row), _)| (set.rows.labels[row], set.rows.get_weight(row)))
        .unzip();
    let mut values = rows.into_iter().map(|(_, logits)| logits).collect::<Vec<_>>().concat();
    drop(logits);
    // The rule is fitted and applied on the scale of the model, whose logits are sharpened.
    let sharpened: Vec<_> = values.iter().map(|logit| logit * sharpening_factor).collect();
    let mut decision =
        fit_decision(data, Some(&ScoredRows::new(&sharpened, class_count, &labels, &weights)?));
    drop(sharpened);
    let summaries = decision.held_out.iter_mut().filter_map(Arc::get_mut);
    summaries
        .for_each(|summary| summary.conformal_scores.shrink_positive_scores(sharpening_factor));
    let mut tally = Tally::with_decision_rule(data.classes.to_vec(), decision.rule.clone());
    let predicted_classes =
        tally.add_with_sharpening(&values, &labels, Some(&weights), sharpening_factor)?;
    let mut report = tally.report()?;
    report.mistakes.iter_mut().for_each(|mistake| mistake.row = row_indices[mistake.row]);
    softmax_rows(&mut values, class_count);
    let probabilities = Array2::from_shape_vec((row_indices.len(), class_count), values)
        .expect("each row has one logit per class");
    let held_out = HeldOut {
        labels,
        weights,
        split: data.split,
        report,
        row_indices,
        probabilities,
        predicted_classes,
        sharpening_factor,
        total_row_count: data.source_row_count,
    };
    Ok((held_out, decision))
}

fn compute_logits(
    candidates: &[&ValidationScores],
    selector: &Selector,
    class_count: usize,
) -> Vec<f32> {
    let (mut logits, mut start) = (Vec::with_capacity(candidates[0].held_out_logits.len()), 0);
    for &end in &candidates[0].part_ends {
        let selected = selector.without_rows(start..end).select_candidates(candidates);
        let get_logits = |&index: &usize| {
            &candidates[index].held_out_logits[start * class_count..end * class_count]
        };
        logits.extend(average_logits(selected.iter().map(get_logits), 1.0, class_count));
        start = end;
    }
    logits
}
