//! Checks the `decision` setting against the data, so that a mistake in it is reported before training.

use klassa_data::Vocabulary;
use klassa_metrics::DecisionRule;

use crate::{
    decision::DecisionGoal,
    error::{Error, Result},
    settings::{Decision, Mlp},
};

/// Returns the goal of the `decision` setting or, unless they weight the loss, of any `class_weights`.
pub(super) fn resolve_decision(
    settings: &Mlp,
    classes: &Vocabulary,
    class_weights: Option<&[f64]>,
    has_loss_weights: bool,
) -> Result<DecisionGoal> {
    match (&settings.decision, class_weights.filter(|_| !has_loss_weights)) {
        (Some(decision), Some(_)) => Err(Error::Settings(format!(
            "`class_weight` conflicts with `decision` {:?}: in the default model both select the decision rule, so give either, not both",
            decision.to_string()
        ))),
        (None, Some(weights)) => Ok(DecisionGoal::Fixed(DecisionRule::Weighted(weights.into()))),
        (decision, None) => DecisionGoal::new(
            decision.as_ref().unwrap_or(&Decision::Likeliest),
            classes,
            class_weights.is_some(),
        ),
    }
}

/// Returns an error if `goal` needs held-out rows and the fit has none.
pub(super) fn check_decision_rows(
    settings: &Mlp,
    goal: &DecisionGoal,
    has_held_out_rows: bool,
) -> Result<()> {
    match settings.decision.as_ref().filter(|_| goal.needs_rows() && !has_held_out_rows) {
        Some(decision) => Err(Error::Settings(format!(
            "`decision` {:?} is fitted on held-out rows, and this fit has none; give a validation set or a positive `valid_fraction`, or set `decision` to likeliest",
            decision.to_string()
        ))),
        None => Ok(()),
    }
}
