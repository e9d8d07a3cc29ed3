//! Computing a report from the statistics of a tally.

use super::statistics::{CLASS_BIN_THRESHOLDS, CalibrationBin, Statistics};
use crate::{
    class_counts::compute_wilson_interval,
    confusion::Confusion,
    decision_rule::DecisionRule,
    error::Error,
    ranking::{BinarySample, Ranking},
    report::{ProbabilityBin, Reliability, Report},
};

impl Statistics {
    pub fn compute_report(&self) -> Result<Report, Error> {
        if self.scored_row_count == 0 {
            return Err(Error::Empty);
        }
        let mut confusion = self.confusion.clone();
        confusion.extend_classes(self.classes.len());
        let (support, accuracy) = (confusion.support(), confusion.accuracy());
        let total_weight: f64 = support.iter().sum();
        let weight_norm = self.weight_norms.iter().copied().fold(0.0, f64::hypot);
        let summarize_ranking = |class| match self.rank_rows(class) {
            Some(ranking) => {
                (ranking.compute_auc(), ranking.compute_average_precision(), ranking.sample_curve())
            }
            None => (None, None, Vec::new()),
        };
        let (auc, average_precision, curves): (Vec<_>, Vec<_>, Vec<_>) =
            (0..self.classes.len()).map(summarize_ranking).collect();
        let macro_averages = confusion.macro_averages();
        let weighted_averages = confusion.weighted_averages();
        Ok(Report {
            classes: self.classes.clone(),
            rows: self.scored_row_count,
            accuracy,
            accuracy_interval: compute_wilson_interval(accuracy, total_weight, weight_norm),
            baseline_accuracy: support.iter().copied().fold(0.0, f64::max) / total_weight,
            balanced_accuracy: confusion.balanced_accuracy(),
            log_loss: self.log_loss_sum / total_weight,
            macro_precision: macro_averages.precision,
            macro_recall: macro_averages.recall,
            macro_f1: macro_averages.f1,
            weighted_precision: weighted_averages.precision,
            weighted_recall: weighted_averages.recall,
            weighted_f1: weighted_averages.f1,
            mcc: confusion.mcc(),
            kappa: confusion.kappa(),
            brier: self.brier_sum / total_weight / if self.output_count == 2 { 2.0 } else { 1.0 },
            calibration_error: self.compute_calibration_error(total_weight),
            macro_auc: average_defined_values(&auc),
            macro_average_precision: average_defined_values(&average_precision),
            decision_rule: (!self.has_mixed_rules).then(|| self.decision_rule.clone()),
            mean_cost: self.sum_costs(&confusion).map(|cost| cost / total_weight),
            class_reliability: self
                .class_bins
                .iter()
                .map(|bins| summarize_bins(bins, total_weight))
                .collect(),
            top_k_accuracy: self.compute_top_k_accuracy(accuracy, total_weight),
            class_accuracy: confusion.class_accuracy(),
            class_accuracy_interval: self.compute_class_intervals(&confusion),
            precision: confusion.precision(),
            f1: confusion.f1(),
            reliability: self.compute_reliability(total_weight),
            mistakes: self.mistakes.clone(),
            support,
            auc,
            average_precision,
            curves,
            confusion,
        })
    }

    fn sum_costs(&self, confusion: &Confusion) -> Option<f64> {
        let DecisionRule::LeastCost(costs) = &self.decision_rule else { return None };
        let cells = confusion.cells.iter().zip(costs.iter().flatten());
        (self.classes.len() == self.output_count)
            .then(|| cells.map(|(count, cost)| count * cost).sum())
    }

    fn rank_rows(&self, class: usize) -> Option<Ranking> {
        let samples = self.auc_samples.as_ref().filter(|_| class < self.output_count)?;
        let scores = samples.log_odds.iter().skip(class).step_by(self.output_count);
        Some(Ranking::new(scores.zip(&samples.labels_and_weights).map(
            |(&score, &(label, weight))| BinarySample {
                score,
                is_positive: label as usize == class,
                weight,
            },
        )))
    }

    fn compute_top_k_accuracy(&self, accuracy: f64, total_weight: f64) -> Vec<f64> {
        // Reusing `accuracy` keeps the top-1 accuracy bit-identical to it.
        let mut cumulative_accuracy = match self.decision_rule {
            DecisionRule::MostProbable if !self.has_mixed_rules => accuracy,
            _ => self.rank_weights[0] / total_weight,
        };
        let accumulate_rank = |(rank, weight): (usize, &f64)| {
            cumulative_accuracy += if rank == 0 { 0.0 } else { weight / total_weight };
            cumulative_accuracy.min(1.0)
        };
        self.rank_weights.iter().enumerate().map(accumulate_rank).collect()
    }

    fn compute_class_intervals(&self, confusion: &Confusion) -> Vec<Option<[f64; 2]>> {
        let support = confusion.support();
        let compute_interval = |(class, accuracy): (usize, Option<f64>)| {
            Some(compute_wilson_interval(accuracy?, support[class], self.weight_norms[class]))
        };
        confusion.class_accuracy().into_iter().enumerate().map(compute_interval).collect()
    }

    fn compute_calibration_error(&self, total_weight: f64) -> f64 {
        let bins = self.calibration_bins.iter();
        bins.map(|bin| (bin.confidence_sum - bin.correct_weight).abs()).sum::<f64>() / total_weight
    }

    fn compute_reliability(&self, total_weight: f64) -> Vec<Reliability> {
        self.calibration_bins
            .iter()
            .filter(|bin| bin.total_weight > 0.0)
            .map(|bin| Reliability {
                confidence: bin.confidence_sum / bin.total_weight,
                accuracy: bin.correct_weight / bin.total_weight,
                share: bin.total_weight / total_weight,
            })
            .collect()
    }
}

fn summarize_bins(bins: &[CalibrationBin], total_weight: f64) -> Vec<ProbabilityBin> {
    let bins = bins.iter().zip(CLASS_BIN_THRESHOLDS).filter(|(bin, _)| bin.total_weight > 0.0);
    bins.map(|(bin, threshold)| ProbabilityBin {
        threshold,
        probability: bin.confidence_sum / bin.total_weight,
        frequency: bin.correct_weight / bin.total_weight,
        share: bin.total_weight / total_weight,
    })
    .collect()
}

fn average_defined_values(values: &[Option<f64>]) -> Option<f64> {
    let defined_count = values.iter().flatten().count();
    (defined_count > 0).then(|| values.iter().flatten().sum::<f64>() / defined_count as f64)
}
