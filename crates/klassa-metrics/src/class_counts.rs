//! The accuracy of each class in a subset of rows, with its interval.

use serde::Serialize;

/// The 97.5th percentile of the standard normal distribution.
pub(crate) const Z_SCORE_95: f64 = 1.959_963_984_540_054;

/// The weighted fraction of some rows that are classified correctly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Proportion {
    /// The number of rows.
    pub rows: usize,
    /// The fraction.
    pub accuracy: f64,
    /// Its 95% Wilson score interval.
    pub interval: [f64; 2],
    /// The number of unweighted rows that would give the same interval.
    #[serde(skip)]
    pub effective_row_count: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    row_count: usize,
    weight: f64,
    correct_weight: f64,
    weight_norm: f64,
}

impl Sums {
    fn combine(self, other: &Self) -> Self {
        Self {
            row_count: self.row_count + other.row_count,
            weight: self.weight + other.weight,
            correct_weight: self.correct_weight + other.correct_weight,
            weight_norm: self.weight_norm.hypot(other.weight_norm),
        }
    }
}

/// Counts of correct rows by true class. Unlike a confusion matrix, it is linear in the class count.
#[derive(Clone, Debug, Default)]
pub struct ClassCounts(Vec<Sums>);

impl ClassCounts {
    /// Adds a row, unless its `weight` is 0.
    pub fn add_row(&mut self, label: usize, is_correct: bool, weight: f64) {
        if weight > 0.0 {
            self.0.resize(self.0.len().max(label + 1), Sums::default());
            let correct_weight = if is_correct { weight } else { 0.0 };
            self.0[label] = self.0[label].combine(&Sums {
                row_count: 1,
                weight,
                correct_weight,
                weight_norm: weight,
            });
        }
    }

    /// Returns the accuracy of `class`, or of all rows for `None`. It is `None` without such rows.
    pub fn compute_accuracy(&self, class: Option<usize>) -> Option<Proportion> {
        let sums = match class {
            Some(class) => *self.0.get(class)?,
            None => self.0.iter().fold(Sums::default(), Sums::combine),
        };
        let accuracy = sums.correct_weight / sums.weight;
        (sums.row_count > 0).then(|| Proportion {
            rows: sums.row_count,
            accuracy,
            interval: compute_wilson_interval(accuracy, sums.weight, sums.weight_norm),
            effective_row_count: (sums.weight / sums.weight_norm).powi(2),
        })
    }
}

/// Returns the 95% Wilson score interval of `proportion`. The effective sample size is the squared
/// ratio of the sum of the row weights to their L2 norm.
pub(crate) fn compute_wilson_interval(
    proportion: f64,
    weight_sum: f64,
    weight_norm: f64,
) -> [f64; 2] {
    let correction = Z_SCORE_95 * Z_SCORE_95 / (weight_sum / weight_norm).powi(2);
    let variance = (proportion * (1.0 - proportion)).max(0.0);
    let half_width = (correction * variance + correction * correction / 4.0).sqrt();
    [-half_width, half_width].map(|offset| {
        ((proportion + correction / 2.0 + offset) / (1.0 + correction)).clamp(0.0, 1.0)
    })
}
