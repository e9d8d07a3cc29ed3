//! The stored form of a model's decision state, from format 2. The keys and tensor names are frozen.

use klassa_metrics::{ConformalScores, DecisionRule};
use klassa_model::Param;
use serde::{Deserialize, Serialize};

use super::{
    container::Container,
    metadata::{format_corruption_error, parse_optional_entry, serialize_json},
};
use crate::{
    decision::{DecisionState, HeldOutSummary, RowSketch, ScoredSample},
    settings::Decision,
};

const DECISION_KEY: &str = "decision";
const TENSOR_NAMES: [&str; 4] =
    ["decision/scores", "decision/logits", "decision/labels", "decision/weights"];

#[derive(Serialize, Deserialize)]
struct StoredDecision {
    #[serde(rename = "rule")]
    rule: DecisionRule,
    #[serde(rename = "goal")]
    decision: Option<Decision>,
    /// The number of conformal scores of each class, if the tensors are present.
    #[serde(rename = "score_counts")]
    score_counts: Option<Vec<usize>>,
    #[serde(rename = "row_sketch")]
    training_rows: RowSketch,
}

/// Returns the metadata entry and the tensors of `state`.
pub(super) fn store_decision(state: &DecisionState) -> ((String, String), Vec<Param>) {
    let summary = state.held_out.as_deref();
    let stored = StoredDecision {
        rule: state.rule.clone(),
        decision: state.decision.clone(),
        score_counts: summary
            .map(|summary| summary.conformal_scores.0.iter().map(Vec::len).collect()),
        training_rows: state.training_rows.clone(),
    };
    let arrays = summary.into_iter().flat_map(|HeldOutSummary { conformal_scores, sample }| {
        let labels = sample.labels.iter().map(|&label| label as f32).collect();
        let weights = sample.weights.iter().map(|&weight| weight as f32).collect();
        [conformal_scores.0.concat(), sample.logits.clone(), labels, weights]
    });
    let create_param = |(name, values): (&str, Vec<f32>)| Param {
        name: name.into(),
        shape: vec![values.len()],
        values,
    };
    (
        (DECISION_KEY.into(), serialize_json(&stored)),
        TENSOR_NAMES.into_iter().zip(arrays).map(create_param).collect(),
    )
}

impl Container<'_> {
    /// Loads and validates the decision state of a model with `class_count` classes.
    pub(super) fn load_decision(&self, class_count: usize) -> Result<DecisionState, String> {
        let Some(StoredDecision { rule, decision, score_counts, training_rows }) =
            parse_optional_entry(&self.metadata, DECISION_KEY)?
        else {
            return Ok(DecisionState::default());
        };
        if !rule.is_valid_for(class_count) {
            return Err(format_corruption_error(format!(
                "`decision.rule` is invalid for {class_count} classes"
            )));
        }
        let held_out =
            score_counts.map(|counts| self.load_summary(&counts, class_count)).transpose()?;
        Ok(DecisionState {
            rule,
            decision,
            failure: None,
            held_out: held_out.map(Into::into),
            training_rows,
        })
    }

    fn load_summary(
        &self,
        score_counts: &[usize],
        class_count: usize,
    ) -> Result<HeldOutSummary, String> {
        let [scores, logits, labels, weights] =
            TENSOR_NAMES.map(|name| self.read_tensor(name).map(|tensor| tensor.values));
        let sample = ScoredSample {
            logits: logits?,
            labels: labels?.into_iter().map(|label| label as u32).collect(),
            weights: weights?.into_iter().map(f64::from).collect(),
        };
        sample.as_rows(class_count).map_err(|error| {
            format_corruption_error(format!("invalid `decision` tensors: {error}"))
        })?;
        let mut remaining_scores = &scores?[..];
        let scores: Option<Vec<_>> = score_counts
            .iter()
            .map(|&count| remaining_scores.split_off(..count).map(Vec::from))
            .collect();
        let scores = scores.filter(|scores| {
            scores.len() == class_count && scores.iter().all(|scores| scores.is_sorted())
        });
        let message = "`decision.score_counts` does not divide `decision/scores` into ascending scores for each class";
        Ok(HeldOutSummary {
            conformal_scores: ConformalScores(
                scores.ok_or_else(|| format_corruption_error(message))?,
            ),
            sample,
        })
    }
}
