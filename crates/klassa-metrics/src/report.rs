//! The metrics of one set of predictions.

use serde::{Deserialize, Serialize, Serializer};

use crate::{
    confusion::{Confusion, Counts},
    decision_rule::DecisionRule,
    ranking::CurvePoint,
};

/// Overall and per-class classification metrics. `Display` formats them as tables.
///
/// Every metric is weighted by the row weights, and per-class lists follow the order of `classes`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The classes of the model, followed by the true labels that the model does not have.
    pub classes: Vec<String>,
    /// The number of scored rows, excluding rows with weight 0.
    pub rows: usize,
    /// The fraction of rows that are classified correctly.
    pub accuracy: f64,
    /// The 95% Wilson score interval of `accuracy`. The effective sample size is (Σw)² / Σw².
    pub accuracy_interval: [f64; 2],
    /// The accuracy of always predicting the majority class of the scored rows.
    pub baseline_accuracy: f64,
    /// The mean recall of the classes with nonzero support.
    pub balanced_accuracy: f64,
    /// The mean cross-entropy, in nats. It is infinite (`null` in JSON) if a true label is not a
    /// class of the model.
    pub log_loss: f64,
    /// See [`Confusion::macro_averages`].
    pub macro_precision: f64,
    /// See [`Confusion::macro_averages`].
    pub macro_recall: f64,
    /// See [`Confusion::macro_averages`].
    pub macro_f1: f64,
    /// See [`Confusion::weighted_averages`].
    pub weighted_precision: f64,
    /// See [`Confusion::weighted_averages`]. It equals `accuracy`.
    pub weighted_recall: f64,
    /// See [`Confusion::weighted_averages`].
    pub weighted_f1: f64,
    /// The Matthews correlation coefficient.
    pub mcc: f64,
    /// Cohen's kappa.
    pub kappa: f64,
    /// The mean squared distance from the probabilities to the one-hot label, halved for two classes.
    pub brier: f64,
    /// The expected calibration error over 15 equal-width confidence bins.
    pub calibration_error: f64,
    /// The mean of the defined values of `auc`.
    pub macro_auc: Option<f64>,
    /// The mean of the defined values of `average_precision`.
    pub macro_average_precision: Option<f64>,
    /// The rule that selected the predicted classes. It is `None` for pooled folds whose rules differ.
    pub decision_rule: Option<DecisionRule>,
    /// The mean cost of a row under a [`DecisionRule::LeastCost`], if the model has every label.
    pub mean_cost: Option<f64>,
    /// The top-k accuracy of the probabilities, at index k − 1. Ties resolve to the lowest class index.
    pub top_k_accuracy: Vec<f64>,
    /// The row count, or the total row weight, of each class.
    #[serde(serialize_with = "serialize_counts")]
    pub support: Vec<f64>,
    /// The accuracy (recall) of each class. `None` if its support is 0.
    #[doc(alias = "recall")]
    pub class_accuracy: Vec<Option<f64>>,
    /// The 95% Wilson score interval of each value of `class_accuracy`.
    pub class_accuracy_interval: Vec<Option<[f64; 2]>>,
    /// The precision of each class. `None` if the class is never predicted.
    pub precision: Vec<Option<f64>>,
    /// The F1 score of each class. `None` if its support is 0 and it is never predicted.
    pub f1: Vec<Option<f64>>,
    /// The one-vs-rest ROC AUC of each class. `None` without both positive and negative rows.
    pub auc: Vec<Option<f64>>,
    /// The one-vs-rest average precision of each class. `None` without positive rows.
    pub average_precision: Vec<Option<f64>>,
    /// The points of each class's ROC, precision-recall and lift curves, by descending threshold.
    /// They are not serialised.
    #[serde(skip)]
    pub curves: Vec<Vec<CurvePoint>>,
    /// For each class of the model, the non-empty bins of its probability, in ascending order. They
    /// are not serialised.
    #[serde(skip)]
    pub class_reliability: Vec<Vec<ProbabilityBin>>,
    /// The confusion matrix, with one row per true class.
    pub confusion: Confusion,
    /// The non-empty bins among the 15 confidence bins, by ascending confidence.
    pub reliability: Vec<Reliability>,
    /// Up to 20 misclassified rows with the highest confidence, by descending confidence.
    pub mistakes: Vec<Mistake>,
}

/// One confidence bin of a reliability diagram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reliability {
    /// The mean probability of the predicted class in this bin.
    pub confidence: f64,
    /// The accuracy in this bin.
    pub accuracy: f64,
    /// The fraction of all rows that are in this bin.
    pub share: f64,
}

/// The rows whose probability of one class is in one interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProbabilityBin {
    /// The inclusive lower bound of the interval.
    pub threshold: f64,
    /// The mean probability of the class.
    pub probability: f64,
    /// The fraction of the rows in this bin that have the class.
    pub frequency: f64,
    /// The fraction of all rows that are in this bin.
    pub share: f64,
}

/// A misclassified row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mistake {
    /// The zero-based row index.
    pub row: usize,
    /// The true class, as an index into [`Report::classes`].
    pub truth: usize,
    /// The predicted class, as an index into [`Report::classes`].
    pub predicted: usize,
    /// The probability of the predicted class.
    pub confidence: f64,
}

impl Report {
    /// Returns whether a class has less than a fifth of the rows of the largest, so that accuracy says
    /// little about it.
    pub fn has_rare_class(&self) -> bool {
        let max_support = self.support.iter().copied().fold(0.0, f64::max);
        self.support.iter().any(|&support| support > 0.0 && 5.0 * support < max_support)
    }

    /// Describes [`Report::decision_rule`] in one phrase.
    pub fn describe_decision_rule(&self) -> String {
        let classes = &self.classes[..self.top_k_accuracy.len()];
        self.decision_rule
            .as_ref()
            .map_or("fitted separately in each fold".into(), |rule| rule.describe(classes))
    }
}

fn serialize_counts<S: Serializer>(counts: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
    Counts(counts).serialize(serializer)
}
