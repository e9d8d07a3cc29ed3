//! Validation of a deserialized tally: the invariants that adding, merging and reporting rely on.

use super::statistics::{AucSamples, MAX_MISTAKE_COUNT, Statistics};
use crate::report::Mistake;

/// Exceeds the log-loss sum of 2^64 rows of maximum weight and maximum loss, and is small enough
/// that sums of such values stay finite.
const MAX_SUM: f64 = 1e100;

impl Statistics {
    /// Returns a message that names the first inconsistent field.
    pub fn validate_fields(&self) -> Result<(), String> {
        self.validate_lengths()?;
        if !self.decision_rule.is_valid_for(self.output_count) {
            return Err(format!("`decision_rule` is invalid for {} classes", self.output_count));
        }
        self.validate_sums()?;
        self.validate_confusion()?;
        self.mistakes.iter().try_for_each(|mistake| self.validate_mistake(mistake))?;
        if !self.mistakes.is_sorted_by(|left, right| left.confidence >= right.confidence) {
            return Err("`mistakes` must be sorted by descending `confidence`".into());
        }
        self.auc_samples.iter().try_for_each(|samples| self.validate_auc_samples(samples))
    }

    fn validate_lengths(&self) -> Result<(), String> {
        check_maximum("`output_count`", self.output_count, self.classes.len())?;
        check_maximum("`scored_row_count`", self.scored_row_count, self.input_row_count)?;
        check_maximum("the length of `mistakes`", self.mistakes.len(), MAX_MISTAKE_COUNT)?;
        check_length("confusion", self.confusion.class_count, self.classes.len())?;
        check_length("weight_norms", self.weight_norms.len(), self.classes.len())?;
        check_length("class_bins", self.class_bins.len(), self.output_count)?;
        check_length("rank_weights", self.rank_weights.len(), self.output_count)
    }

    fn validate_sums(&self) -> Result<(), String> {
        check_sums("confusion", &self.confusion.cells)?;
        check_sums("weight_norms", &self.weight_norms)?;
        check_sums("rank_weights", &self.rank_weights)?;
        check_sums("brier_sum", &[self.brier_sum])?;
        if self.log_loss_sum != f64::INFINITY {
            check_sums("log_loss_sum", &[self.log_loss_sum])?;
        }
        self.calibration_bins.iter().chain(self.class_bins.as_flattened()).try_for_each(|bin| {
            let sums = [bin.total_weight, bin.confidence_sum, bin.correct_weight];
            check_sums("calibration_bins", &sums)
        })
    }

    fn validate_confusion(&self) -> Result<(), String> {
        let total_weight: f64 = self.confusion.cells.iter().sum();
        if (total_weight > 0.0) != (self.scored_row_count > 0) {
            return Err(format!(
                "`confusion` has total weight {total_weight}, but `scored_row_count` is {}",
                self.scored_row_count
            ));
        }
        let mut appended_columns =
            self.confusion.iter_rows().flat_map(|counts| &counts[self.output_count..]);
        match appended_columns.find(|&&count| count > 0.0) {
            Some(count) => Err(format!(
                "`confusion` must be 0 after the first `output_count` ({}) columns, got {count}",
                self.output_count
            )),
            None => Ok(()),
        }
    }

    fn validate_mistake(&self, mistake: &Mistake) -> Result<(), String> {
        check_index("mistakes.row", mistake.row, self.input_row_count)?;
        check_index("mistakes.truth", mistake.truth, self.classes.len())?;
        check_index("mistakes.predicted", mistake.predicted, self.output_count)?;
        check_range("mistakes.confidence", mistake.confidence, 1.0)
    }

    fn validate_auc_samples(&self, samples: &AucSamples) -> Result<(), String> {
        let sample_count = samples.labels_and_weights.len();
        check_length("labels_and_weights", sample_count, self.scored_row_count)?;
        let score_count = sample_count.saturating_mul(self.output_count);
        check_length("log_odds", samples.log_odds.len(), score_count)?;
        if let Some(index) = samples.log_odds.iter().position(|score| score.is_nan()) {
            return Err(format!("`log_odds` is NaN at index {index}"));
        }
        samples.labels_and_weights.iter().try_for_each(|&(label, weight)| {
            check_index("labels_and_weights", label as usize, self.classes.len())?;
            check_range("labels_and_weights", weight, f32::MAX.into())
        })
    }
}

fn check_maximum(description: &str, value: usize, maximum: usize) -> Result<(), String> {
    if value > maximum {
        return Err(format!("{description} must be at most {maximum}, got {value}"));
    }
    Ok(())
}

fn check_length(field: &str, length: usize, expected_length: usize) -> Result<(), String> {
    if length != expected_length {
        return Err(format!("`{field}` must have length {expected_length}, got {length}"));
    }
    Ok(())
}

fn check_index(field: &str, index: usize, length: usize) -> Result<(), String> {
    if index >= length {
        return Err(format!("`{field}` has index {index}, which is out of range 0..{length}"));
    }
    Ok(())
}

fn check_range(field: &str, value: f64, maximum: f64) -> Result<(), String> {
    if !(0.0..=maximum).contains(&value) {
        return Err(format!("`{field}` must be between 0 and {maximum:?}, got {value:?}"));
    }
    Ok(())
}

fn check_sums(field: &str, sums: &[f64]) -> Result<(), String> {
    sums.iter().try_for_each(|&sum| check_range(field, sum, MAX_SUM))
}
