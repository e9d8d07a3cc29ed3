//! A `decision` setting that has been checked against the classes, and the fitting of its rule.

use klassa_data::Vocabulary;
use klassa_metrics::{DecisionRule, ScoredRows, ThresholdGoal};

use crate::{
    error::{Error, Result},
    settings::{Decision, find_class},
};

#[derive(Clone, Debug)]
pub(crate) enum DecisionGoal {
    /// A rule that needs no rows.
    Fixed(DecisionRule),
    BalancedAccuracy,
    MacroF1,
    Threshold(usize, ThresholdGoal),
}

impl DecisionGoal {
    /// Resolves `decision` for a model of `classes`. `has_weighted_loss` is whether it was trained
    /// with class weights in its loss.
    pub fn new(decision: &Decision, classes: &Vocabulary, has_weighted_loss: bool) -> Result<Self> {
        decision.check_floor()?;
        let create_threshold =
            |class, goal| Ok(Self::Threshold(find_class(classes, class, "`decision`")?, goal));
        match decision {
            Decision::Likeliest => Ok(Self::Fixed(DecisionRule::MostProbable)),
            Decision::BalancedAccuracy => Ok(Self::BalancedAccuracy),
            Decision::F1 => Ok(Self::MacroF1),
            Decision::ClassF1(class) => create_threshold(class, ThresholdGoal::F1),
            Decision::Recall(class, floor) => create_threshold(class, ThresholdGoal::MinRecall(*floor)),
            Decision::Precision(class, floor) => create_threshold(class, ThresholdGoal::MinPrecision(*floor)),
            Decision::LeastCost(_) if has_weighted_loss => Err(Error::Settings(
                "a cost matrix needs true probabilities, which a plain network with `class_weight` does not give; train without `class_weight`".into(),
            )),
            Decision::LeastCost(costs) => Ok(Self::Fixed(DecisionRule::LeastCost(costs.resolve_costs(classes)?))),
        }
    }

    pub fn needs_rows(&self) -> bool {
        !matches!(self, Self::Fixed(_))
    }

    /// Fits the rule on `rows`. The error says why the goal cannot be met, and what can.
    pub fn fit_rule(
        &self,
        rows: Option<&ScoredRows<'_>>,
        classes: &[String],
    ) -> Result<DecisionRule, String> {
        match (self, rows) {
            (Self::Fixed(rule), _) => Ok(rule.clone()),
            (_, None) => Err("the model retains no held-out rows to fit the decision rule on; pass labelled rows that it was not trained on".into()),
            (Self::BalancedAccuracy, Some(rows)) => Ok(rows.fit_balanced_rule()),
            (Self::MacroF1, Some(rows)) => Ok(rows.fit_f1_rule()),
            (&Self::Threshold(class, goal), Some(rows)) => rows.fit_threshold(class, goal).map_err(|best_point| {
                let name = &classes[class];
                match (best_point, goal) {
                    (Some(point), ThresholdGoal::MinPrecision(floor)) => format!(
                        "no threshold gives class {name:?} a precision of {floor}: the best that can be reached is {:.4}, at a recall of {:.4}",
                        (point.precision * 1e4).floor() / 1e4,
                        point.recall
                    ),
                    _ => format!("no threshold can be fitted for class {name:?}, since none of the scored rows has it"),
                }
            }),
        }
    }
}
