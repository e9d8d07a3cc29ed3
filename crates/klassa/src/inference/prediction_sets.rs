//! Conformal prediction sets.

use klassa_metrics::ConformalScores;

use super::predictions::Predictions;
use crate::{
    decision::DecisionState,
    error::{Error, Result},
};

/// Gives each row a set of classes that holds the true one at a chosen rate within every class.
/// It comes from [`Classifier::create_set_predictor`](crate::Classifier::create_set_predictor).
#[derive(Clone, Debug)]
pub struct SetPredictor {
    thresholds: Vec<f32>,
}

impl SetPredictor {
    pub(crate) fn new(decision: &DecisionState, coverage: f64) -> Result<Self> {
        if !(coverage > 0.0 && coverage < 1.0) {
            return Err(Error::Settings(format!(
                "`coverage` must be above 0 and under 1, such as 0.9, got {coverage}"
            )));
        }
        let summary = decision.held_out.as_ref().ok_or_else(|| {
            Error::Settings("`coverage` needs held-out rows, and the model retains none; tune its decision on labelled rows that it was not trained on".into())
        })?;
        Ok(Self { thresholds: summary.conformal_scores.compute_thresholds(coverage) })
    }

    /// Returns the indices of the classes that are in every set, because they had too few held-out rows.
    pub fn list_always_included(&self) -> Vec<usize> {
        (0..self.thresholds.len())
            .filter(|&class| self.thresholds[class] == f32::NEG_INFINITY)
            .collect()
    }

    /// Returns the ascending class indices in the set of each row. A set is empty if the row is
    /// untypical of every class. Panics if `predictions` has another class count.
    pub fn predict_sets(&self, predictions: &Predictions<'_>) -> Vec<Vec<usize>> {
        assert_eq!(
            self.thresholds.len(),
            predictions.classes.len(),
            "the predictions are of another model"
        );
        ConformalScores::select_sets(&self.thresholds, &predictions.logits)
    }
}
