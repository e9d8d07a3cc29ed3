//! Temperature scaling.

use crate::softmax_rows;

/// The minimum and maximum temperature.
pub(crate) const TEMPERATURE_RANGE: [f32; 2] = [0.25, 8.0];

/// Bisection rounds, and logits sampled in each, for the calibrated loss of an epoch.
pub(crate) const EARLY_STOPPING_ROUND_COUNT: usize = 5;
pub(crate) const EARLY_STOPPING_LOGIT_COUNT: usize = 1 << 15;

/// Row-major logits, with a (label, weight) target for each row.
struct LabeledLogits<'a> {
    logits: &'a [f32],
    class_count: usize,
    targets: &'a [(u32, f64)],
}

impl LabeledLogits<'_> {
    /// Returns the weighted mean of `compute_term` over every `stride`th row. Its arguments are the
    /// row's probabilities at `temperature`, its logits and its label.
    fn compute_weighted_mean(
        &self,
        temperature: f32,
        stride: usize,
        compute_term: impl Fn(&[f32], &[f32], usize) -> f32,
    ) -> f64 {
        let rows = self.logits.chunks_exact(self.class_count).zip(self.targets).step_by(stride);
        let mut probabilities = Vec::with_capacity(self.logits.len() / stride + self.class_count);
        rows.clone().for_each(|(logits, _)| {
            probabilities.extend(logits.iter().map(|logit| logit * temperature.recip()))
        });
        softmax_rows(&mut probabilities, self.class_count);
        let (mut sum, mut total_weight) = (0.0, 0.0);
        for (probabilities, (logits, &(label, weight))) in
            probabilities.chunks_exact(self.class_count).zip(rows)
        {
            (sum, total_weight) = (
                sum + weight * f64::from(compute_term(probabilities, logits, label as usize)),
                total_weight + weight,
            );
        }
        sum / total_weight
    }

    /// Returns the mean cross-entropy of every `stride`th row at `temperature`.
    fn compute_loss(&self, temperature: f32, stride: usize) -> f64 {
        self.compute_weighted_mean(temperature, stride, |probabilities, _, label| {
            -probabilities[label].max(f32::MIN_POSITIVE).ln()
        })
    }

    /// Bisects [`TEMPERATURE_RANGE`] `round_count` times, on a sample of about `max_logit_count`
    /// logits.
    ///
    /// The targets are smoothed by the weight of one row. Without smoothing, the optimum for
    /// perfectly classified rows would be zero.
    fn bisect_temperature(&self, round_count: usize, max_logit_count: usize) -> f32 {
        let smoothing_weight = 1.0 / (self.targets.len() + 1) as f32;
        let compute_derivative = |probabilities: &[f32], logits: &[f32], label: usize| {
            let terms = probabilities.iter().zip(logits).map(|(probability, logit)| {
                (probability - smoothing_weight / self.class_count as f32) * (logit - logits[label])
            });
            terms.sum()
        };
        let [mut low, mut high] = TEMPERATURE_RANGE;
        for _ in 0..round_count {
            let midpoint = (low * high).sqrt();
            let is_below_optimum = self.compute_weighted_mean(
                midpoint,
                self.logits.len().div_ceil(max_logit_count),
                compute_derivative,
            ) > 0.0;
            *(if is_below_optimum { &mut low } else { &mut high }) = midpoint;
        }
        (low * high).sqrt()
    }
}

/// Returns the temperature that minimises the weighted cross-entropy of `logits`, and that
/// cross-entropy. `targets` has a (label, weight) pair for each row.
pub fn fit_temperature(logits: &[f32], class_count: usize, targets: &[(u32, f64)]) -> (f32, f64) {
    const MAX_LOGIT_COUNT: usize = 1 << 20;
    let labeled_logits = LabeledLogits { logits, class_count, targets };
    let temperature = labeled_logits.bisect_temperature(12, MAX_LOGIT_COUNT);
    (temperature, labeled_logits.compute_loss(temperature, logits.len().div_ceil(MAX_LOGIT_COUNT)))
}

/// Returns the mean cross-entropy at a coarse estimate of the optimal temperature.
pub(crate) fn compute_calibrated_loss(
    logits: &[f32],
    class_count: usize,
    targets: &[(u32, f64)],
) -> f64 {
    let labeled_logits = LabeledLogits { logits, class_count, targets };
    let temperature =
        labeled_logits.bisect_temperature(EARLY_STOPPING_ROUND_COUNT, EARLY_STOPPING_LOGIT_COUNT);
    labeled_logits.compute_loss(temperature, 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn temperature_fit_recovers_logit_scale() {
        // Accuracy is 75%, so the calibrated odds are 3; the logits give 3².
        let logits = [9f32.ln(), 0.0].repeat(4000);
        let targets = [(0, 1.0), (0, 1.0), (0, 1.0), (1, 1.0)].repeat(1000);
        assert!((fit_temperature(&logits, 2, &targets).0 - 2.0).abs() < 0.01);
        let entropy = -(0.75 * 0.75f64.ln() + 0.25 * 0.25f64.ln());
        assert!((compute_calibrated_loss(&logits, 2, &targets) - entropy).abs() < 1e-3);
        assert!(
            (fit_temperature(&logits, 2, &[(0, 9.0), (1, 1.0)].repeat(2000)).0 - 1.0).abs() < 0.01
        );
    }
}
