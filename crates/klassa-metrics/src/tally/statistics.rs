//! The state of a tally.

use serde::{Deserialize, Serialize};

use super::serde_fields;
use crate::{confusion::Confusion, decision_rule::DecisionRule, report::Mistake};

/// The number of equal-width confidence bins of the calibration error.
pub const CALIBRATION_BIN_COUNT: usize = 15;

/// The lower bounds of the bins of each class's probability. They are finer where rare classes are.
pub const CLASS_BIN_THRESHOLDS: [f64; 13] =
    [0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
/// The maximum number of misclassified rows in a report.
pub const MAX_MISTAKE_COUNT: usize = 20;

/// The sufficient statistics of a report. Every sum is weighted by the row weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statistics {
    /// The `output_count` classes of the model, followed by labels that the model does not have.
    pub classes: Vec<String>,
    pub output_count: usize,
    pub decision_rule: DecisionRule,
    /// Whether rows of a model with another rule were merged.
    pub has_mixed_rules: bool,
    /// The number of rows with a positive weight.
    pub scored_row_count: usize,
    /// The number of rows, including those with weight 0.
    pub input_row_count: usize,
    /// Resized lazily, so it lacks the classes that were appended after the last batch.
    #[serde(with = "serde_fields::confusion_rows")]
    pub confusion: Confusion,
    /// The L2 norm of the row weights of each class of `confusion`. Unlike the sum of squares, it
    /// cannot underflow.
    pub weight_norms: Vec<f64>,
    #[serde(with = "serde_fields::infinity_as_null")]
    pub log_loss_sum: f64,
    pub brier_sum: f64,
    /// The total weight of the rows by the zero-based rank of their true class.
    pub rank_weights: Vec<f64>,
    pub calibration_bins: [CalibrationBin; CALIBRATION_BIN_COUNT],
    /// For each model output, the bins of its probability. A row is correct if it has that class.
    pub class_bins: Vec<[CalibrationBin; CLASS_BIN_THRESHOLDS.len()]>,
    /// Sorted by descending confidence.
    pub mistakes: Vec<Mistake>,
    pub auc_samples: Option<AucSamples>,
}

/// Weighted sums over the rows of one confidence bin.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationBin {
    pub total_weight: f64,
    pub confidence_sum: f64,
    pub correct_weight: f64,
}

impl CalibrationBin {
    pub fn add_row(&mut self, confidence: f64, is_correct: bool, weight: f64) {
        self.total_weight += weight;
        self.confidence_sum += weight * confidence;
        self.correct_weight += weight * f64::from(is_correct);
    }
}

/// Every scored row, because an exact AUC ranks all rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AucSamples {
    /// A row-major matrix with one column per model output.
    #[serde(with = "serde_fields::f32_bits")]
    pub log_odds: Vec<f32>,
    pub labels_and_weights: Vec<(u32, f64)>,
}

impl Statistics {
    pub fn new(classes: Vec<String>, decision_rule: DecisionRule) -> Self {
        let output_count = classes.len();
        Self {
            classes,
            output_count,
            decision_rule,
            has_mixed_rules: false,
            scored_row_count: 0,
            input_row_count: 0,
            confusion: Confusion::zeros(output_count),
            weight_norms: vec![0.0; output_count],
            log_loss_sum: 0.0,
            brier_sum: 0.0,
            rank_weights: vec![0.0; output_count],
            calibration_bins: Default::default(),
            class_bins: vec![Default::default(); output_count],
            mistakes: Vec::new(),
            auc_samples: Some(AucSamples::default()),
        }
    }

    pub fn get_or_insert_class(&mut self, name: &str) -> u32 {
        let class_index = self.classes.iter().position(|class| class == name);
        class_index.unwrap_or_else(|| {
            self.classes.push(name.into());
            self.classes.len() - 1
        }) as u32
    }

    /// Extends `confusion` and `weight_norms` with zeros for the appended classes.
    pub fn resize_to_class_count(&mut self) {
        self.confusion.extend_classes(self.classes.len());
        self.weight_norms.resize(self.classes.len(), 0.0);
    }

    /// Inserts `mistake` after those of equal confidence, and drops the least confident excess.
    pub fn insert_mistake(&mut self, mistake: Mistake) {
        let index = self.mistakes.partition_point(|other| other.confidence >= mistake.confidence);
        self.mistakes.insert(index, mistake);
        self.mistakes.truncate(MAX_MISTAKE_COUNT);
    }
}
