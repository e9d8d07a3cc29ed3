//! Incremental accumulation of the statistics behind a [`Report`].

mod accumulation;
mod merge;
mod serde_fields;
mod statistics;
mod summary;
mod validation;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{decision_rule::DecisionRule, error::Error, report::Report};
use statistics::Statistics;

/// Maximum number of 4-byte values that [`Tally::limit_memory`] retains. A row has one for each class, and
/// four for its label and weight.
const MAX_AUC_VALUE_COUNT: usize = 50_000_000;

/// Weighted counts and sums over rows, from which a [`Report`] is computed. The metrics do not
/// depend on how the rows are divided into batches or between merged tallies.
///
/// ```
/// # use klassa_metrics::Tally;
/// let classes = vec!["no".to_string(), "yes".to_string()];
/// let (mut first, mut second) = (Tally::new(classes.clone()), Tally::new(classes));
/// first.add(&[2.0, 0.0, 1.0, 0.0], &[0, 1], None)?;
/// second.add(&[0.0, 3.0], &[1], Some(&[3.0]))?;
/// first.merge(&second)?;
/// assert_eq!(first.report()?.class_accuracy, [Some(1.0), Some(0.75)]);
/// # Ok::<(), klassa_metrics::Error>(())
/// ```
///
/// A tally implements `Serialize` and `Deserialize`, so separate processes can score partitions of
/// a dataset and merge the results. Deserialization returns an error for inconsistent fields. The
/// serialized form is for exchange between processes of the same Klassa version, not for storage.
/// With `serde_json`, an exact round trip requires its `float_roundtrip` feature.
#[derive(Clone, Debug)]
pub struct Tally(Statistics);

impl Tally {
    /// Creates an empty tally with the default decision rule, for a model that outputs `classes`.
    pub fn new(classes: Vec<String>) -> Self {
        Self::with_decision_rule(classes, DecisionRule::default())
    }

    /// Creates an empty tally that predicts the class of each row with `decision_rule`.
    ///
    /// Panics unless the rule [is valid](DecisionRule::is_valid_for) for `classes`.
    pub fn with_decision_rule(classes: Vec<String>, decision_rule: DecisionRule) -> Self {
        assert!(
            decision_rule.is_valid_for(classes.len()),
            "`decision_rule` does not match `classes`"
        );
        Self(Statistics::new(classes, decision_rule))
    }

    /// Disables the AUC, the average precision and the curves, whose memory use grows with the row count.
    pub fn forget_auc(&mut self) {
        self.0.auc_samples = None;
    }

    /// Calls [`Tally::forget_auc`] if the tally retains more than about 200 MB of scores. Returns
    /// whether it has no AUC.
    pub fn limit_memory(&mut self) -> bool {
        self.0.auc_samples.take_if(|samples| {
            samples.log_odds.len() + 4 * samples.labels_and_weights.len() > MAX_AUC_VALUE_COUNT
        });
        self.0.auc_samples.is_none()
    }

    /// Returns the classes of the model, followed by those that [`Tally::label`] has added.
    pub fn classes(&self) -> &[String] {
        &self.0.classes
    }

    /// Returns the index of the class `name`, and appends the class if it is unknown. Rows of an
    /// appended class count as misclassified.
    pub fn label(&mut self, name: &str) -> u32 {
        self.0.get_or_insert_class(name)
    }

    /// Adds a batch of rows, given their finite row-major `logits`, their `labels` and optional
    /// `weights`. On error, the tally is unchanged.
    pub fn add(
        &mut self,
        logits: &[f32],
        labels: &[u32],
        weights: Option<&[f64]>,
    ) -> Result<(), Error> {
        self.0.add_batch(logits, labels, weights, None)
    }

    /// Like [`Tally::add`], with the decision rule applied to the logits times `factor`. Returns the
    /// predicted classes.
    ///
    /// Panics unless `logits` consists of whole rows.
    pub fn add_with_sharpening(
        &mut self,
        logits: &[f32],
        labels: &[u32],
        weights: Option<&[f64]>,
        factor: f32,
    ) -> Result<Vec<u32>, Error> {
        let sharpened: Vec<_> = logits.iter().map(|logit| logit * factor).collect();
        let classes = self.0.decision_rule.predict_from_logits(&sharpened, self.0.output_count);
        drop(sharpened);
        self.0.add_batch(logits, labels, weights, Some(&classes)).map(|()| classes)
    }

    /// Appends the rows of `other`, which must have the same model classes and decision rule.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if self.0.decision_rule != other.0.decision_rule
            && self.0.output_count == other.0.output_count
        {
            return Err(Error::DifferentDecisionRules);
        }
        self.merge_fold(other)
    }

    /// Like [`Tally::merge`], for another model that may have another decision rule, such as that of the next fold.
    pub fn merge_fold(&mut self, other: &Self) -> Result<(), Error> {
        self.0.merge(&other.0)
    }

    /// Computes every metric. Returns an error if no row has a positive weight.
    pub fn report(&self) -> Result<Report, Error> {
        self.0.compute_report()
    }
}

impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.confusion.class_count == self.0.classes.len() {
            return self.0.serialize(serializer);
        }
        let mut statistics = self.0.clone();
        statistics.resize_to_class_count();
        statistics.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tally {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let statistics = Statistics::deserialize(deserializer)?;
        match statistics.validate_fields() {
            Ok(()) => Ok(Self(statistics)),
            Err(message) => Err(de::Error::custom(format_args!("invalid tally: {message}"))),
        }
    }
}
