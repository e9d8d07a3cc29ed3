//! The confusion matrix and the metrics derived from it.

use serde::{Serialize, Serializer};

use crate::{
    error::Error,
    validation::{check_lengths, check_weights},
};

/// A confusion matrix: the row count, or total row weight, of each pair of true class (matrix row)
/// and predicted class (matrix column).
///
/// ```
/// # use klassa_metrics::Confusion;
/// let confusion = Confusion::from_labels(&[0, 0, 1, 1], &[0, 2, 1, 1], None, 3)?;
/// assert_eq!(confusion.row(0), [1.0, 0.0, 1.0]);
/// assert_eq!(confusion.class_accuracy(), [Some(0.5), Some(1.0), None]);
/// assert_eq!(confusion.balanced_accuracy(), 0.75);
/// # Ok::<(), klassa_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Confusion {
    pub(crate) class_count: usize,
    /// Row-major. Only the matrix inside an empty tally is all zeros.
    pub(crate) cells: Vec<f64>,
}

/// Precision, recall and F1, each averaged over the classes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Averages {
    /// The average precision.
    pub precision: f64,
    /// The average recall.
    pub recall: f64,
    /// The average F1 score.
    pub f1: f64,
}

impl Confusion {
    /// Computes the matrix from true and predicted class indices, each less than `class_count`.
    pub fn from_labels(
        true_labels: &[usize],
        predicted_labels: &[usize],
        weights: Option<&[f64]>,
        class_count: usize,
    ) -> Result<Self, Error> {
        check_lengths(predicted_labels.len(), true_labels.len())?;
        weights.map_or(Ok(()), |weights| check_weights(true_labels.len(), weights))?;
        let mut confusion = Self::zeros(class_count);
        let label_pairs = true_labels.iter().zip(predicted_labels);
        for (row, (&true_class, &predicted_class)) in label_pairs.enumerate() {
            let max_label = true_class.max(predicted_class);
            if max_label >= class_count {
                let label = max_label as i64;
                return Err(Error::LabelOutOfRange { row, label, classes: class_count });
            }
            let weight = weights.map_or(1.0, |weights| weights[row]);
            confusion.add_weight(true_class, predicted_class, weight);
        }
        confusion.require_non_empty()
    }

    /// Adds the counts of `other` element-wise, for example to accumulate batches.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if self.class_count != other.class_count {
            return Err(Error::DifferentClasses);
        }
        self.cells.iter_mut().zip(&other.cells).for_each(|(cell, count)| *cell += count);
        Ok(())
    }

    pub(crate) fn zeros(class_count: usize) -> Self {
        Self { class_count, cells: vec![0.0; class_count * class_count] }
    }

    pub(crate) fn require_non_empty(self) -> Result<Self, Error> {
        if self.cells.iter().any(|&cell| cell > 0.0) { Ok(self) } else { Err(Error::Empty) }
    }

    pub(crate) fn add_weight(&mut self, true_class: usize, predicted_class: usize, weight: f64) {
        self.cells[true_class * self.class_count + predicted_class] += weight;
    }

    /// Appends zero rows and columns until the matrix has `class_count` classes.
    pub(crate) fn extend_classes(&mut self, class_count: usize) {
        if class_count > self.class_count {
            let mut extended = Self::zeros(class_count);
            let row_pairs = extended.cells.chunks_exact_mut(class_count).zip(self.iter_rows());
            row_pairs.for_each(|(target, source)| target[..source.len()].copy_from_slice(source));
            *self = extended;
        }
    }

    /// Returns the class count.
    pub fn classes(&self) -> usize {
        self.class_count
    }

    /// Returns the counts of `true_class` by predicted class. Panics if it is out of range.
    pub fn row(&self, true_class: usize) -> &[f64] {
        &self.cells[true_class * self.class_count..][..self.class_count]
    }

    /// Returns the nonzero off-diagonal cells as (true class, predicted class, count), by
    /// descending count.
    pub fn most_confused(&self) -> Vec<(usize, usize, f64)> {
        let mut cells: Vec<_> = (self.cells.iter().enumerate())
            .map(|(index, &count)| (index / self.class_count, index % self.class_count, count))
            .filter(|&(row, column, count)| row != column && count > 0.0)
            .collect();
        cells.sort_by(|left, right| right.2.total_cmp(&left.2));
        cells
    }

    /// Returns the row count, or the total row weight, of each true class.
    pub fn support(&self) -> Vec<f64> {
        self.iter_rows().map(|row| row.iter().sum()).collect()
    }

    /// Returns the fraction of rows that are classified correctly.
    pub fn accuracy(&self) -> f64 {
        self.iter_diagonal().sum::<f64>() / self.cells.iter().sum::<f64>()
    }

    /// Returns the recall of each class: true positives ÷ support. `None` if the support is 0.
    #[doc(alias = "recall")]
    pub fn class_accuracy(&self) -> Vec<Option<f64>> {
        self.divide_diagonal(self.support())
    }

    /// Returns the precision of each class: true positives ÷ predicted positives. `None` if the
    /// class is never predicted.
    pub fn precision(&self) -> Vec<Option<f64>> {
        self.divide_diagonal(self.sum_columns())
    }

    /// Returns the F1 score of each class, which is 0 without true positives. `None` if the class
    /// occurs in neither the labels nor the predictions.
    pub fn f1(&self) -> Vec<Option<f64>> {
        let marginals = self.support().into_iter().zip(self.sum_columns());
        let compute_f1 = |(true_positives, (support, predicted_count)): (f64, (f64, f64))| {
            divide_checked(2.0 * true_positives, support + predicted_count)
        };
        self.iter_diagonal().zip(marginals).map(compute_f1).collect()
    }

    /// Returns the mean recall of the classes with nonzero support.
    pub fn balanced_accuracy(&self) -> f64 {
        let recalls: Vec<_> = self.class_accuracy().into_iter().flatten().collect();
        recalls.iter().sum::<f64>() / recalls.len() as f64
    }

    /// Returns unweighted means over the classes that occur in the labels or the predictions. As
    /// in scikit-learn, an undefined metric of such a class counts as 0.
    pub fn macro_averages(&self) -> Averages {
        let class_weights: Vec<_> = self.f1().iter().map(|f1| f64::from(f1.is_some())).collect();
        self.compute_averages(&class_weights)
    }

    /// Returns means weighted by class support. An undefined precision counts as 0.
    pub fn weighted_averages(&self) -> Averages {
        self.compute_averages(&self.support())
    }

    fn compute_averages(&self, class_weights: &[f64]) -> Averages {
        let compute_mean = |scores: Vec<Option<f64>>| {
            let terms = scores.into_iter().zip(class_weights);
            terms.map(|(score, weight)| score.unwrap_or(0.0) * weight).sum::<f64>()
                / class_weights.iter().sum::<f64>()
        };
        Averages {
            precision: compute_mean(self.precision()),
            recall: compute_mean(self.class_accuracy()),
            f1: compute_mean(self.f1()),
        }
    }

    /// Returns the Matthews correlation coefficient, or 0 if the labels or the predictions are
    /// constant.
    pub fn mcc(&self) -> f64 {
        let (true_counts, predicted_counts) = (self.support(), self.sum_columns());
        let [true_variance, predicted_variance] = [&true_counts, &predicted_counts]
            .map(|counts| 1.0 - compute_chance_agreement(counts, counts));
        let covariance =
            self.accuracy() - compute_chance_agreement(&true_counts, &predicted_counts);
        divide_checked(covariance, (true_variance * predicted_variance).sqrt()).unwrap_or(0.0)
    }

    /// Returns Cohen's kappa, or 0 if all labels and predictions are the same class.
    pub fn kappa(&self) -> f64 {
        let chance_agreement = compute_chance_agreement(&self.support(), &self.sum_columns());
        divide_checked(self.accuracy() - chance_agreement, 1.0 - chance_agreement).unwrap_or(0.0)
    }

    pub(crate) fn iter_rows(&self) -> impl Iterator<Item = &[f64]> {
        self.cells.chunks_exact(self.class_count.max(1))
    }

    fn iter_diagonal(&self) -> impl Iterator<Item = f64> {
        self.cells.iter().step_by(self.class_count + 1).copied()
    }

    fn divide_diagonal(&self, denominators: Vec<f64>) -> Vec<Option<f64>> {
        let fractions = self.iter_diagonal().zip(denominators);
        fractions.map(|(numerator, denominator)| divide_checked(numerator, denominator)).collect()
    }

    fn sum_columns(&self) -> Vec<f64> {
        let mut column_sums = vec![0.0; self.class_count];
        for row in self.iter_rows() {
            column_sums.iter_mut().zip(row).for_each(|(sum, cell)| *sum += cell);
        }
        column_sums
    }
}

fn divide_checked(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator > 0.0).then(|| numerator / denominator)
}

/// Returns the probability that independent samples from two class distributions are equal.
fn compute_chance_agreement(left_counts: &[f64], right_counts: &[f64]) -> f64 {
    let [left_total, right_total] =
        [left_counts, right_counts].map(|counts| counts.iter().sum::<f64>());
    let count_pairs = left_counts.iter().zip(right_counts);
    count_pairs.map(|(left, right)| left / left_total * (right / right_total)).sum()
}

/// Serializes the matrix as a list of rows.
impl Serialize for Confusion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter_rows().map(Counts))
    }
}

/// Serializes as integers if every count is integral, and as floats otherwise.
pub(crate) struct Counts<'a>(pub &'a [f64]);

impl Serialize for Counts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.iter().all(|&count| count as u64 as f64 == count) {
            serializer.collect_seq(self.0.iter().map(|&count| count as u64))
        } else {
            self.0.serialize(serializer)
        }
    }
}
