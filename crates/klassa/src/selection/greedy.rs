//! Greedy forward selection of candidates by the log-loss of their mean (Caruana et al., 2004).

use std::ops::Range;

use super::candidate::ValidationScores;
use crate::prepare::PreparedData;

/// The maximum number of candidates in a model, which bounds the time of a prediction.
const MAX_SELECTED_COUNT: usize = 8;

/// A candidate is added if it lowers the log-loss by at least this fraction.
const MIN_IMPROVEMENT: f64 = 2e-3;

/// The same for a candidate that is added for its predictions on copies of training rows.
const MIN_REPEATED_IMPROVEMENT: f64 = 1e-2;

/// Compares candidates by the probabilities that they give to the labels of the validation rows.
pub(crate) struct Selector {
    /// The loss weight of each row. Rows past its end are excluded.
    weights: Vec<f64>,
}

impl Selector {
    pub fn new(data: &PreparedData<'_>) -> Self {
        let class_weights = data.class_weights.as_deref();
        let rows = data.iter_validation_rows();
        Self {
            weights: rows.map(|(set, row)| set.rows.get_loss_weight(row, class_weights)).collect(),
        }
    }

    /// Returns a selector that ignores `rows`.
    pub fn without_rows(&self, rows: Range<usize>) -> Self {
        let mut weights = self.weights.clone();
        weights[rows].fill(0.0);
        Self { weights }
    }

    /// Returns the log-loss of the mean of `candidates`, on the rows that all of them cover.
    pub fn compute_loss(&self, candidates: &[&[f32]]) -> f64 {
        let row_count =
            candidates.iter().map(|probabilities| probabilities.len()).min().unwrap_or(0);
        let weights = &self.weights[..row_count];
        let compute_term = |(row, weight): (usize, &f64)| {
            let sum: f32 = candidates.iter().map(|probabilities| probabilities[row]).sum();
            -weight * f64::from((sum / candidates.len() as f32).max(f32::MIN_POSITIVE).ln())
        };
        weights.iter().enumerate().map(compute_term).sum::<f64>() / weights.iter().sum::<f64>()
    }

    /// Returns the indices of the selected `candidates`, in ascending order. With no rows to compare
    /// them on, all are selected that are not overfitted.
    pub fn select_candidates(&self, candidates: &[&ValidationScores]) -> Vec<usize> {
        let (overfitted, others): (Vec<_>, Vec<_>) =
            (0..candidates.len()).partition(|&index| candidates[index].is_overfitted);
        if candidates.len() == 1 || self.weights.iter().all(|&weight| weight == 0.0) {
            return others;
        }
        let (mut selected, all): (_, Vec<_>) = (Vec::new(), (0..candidates.len()).collect());
        let held_out: Vec<_> =
            candidates.iter().map(|scores| &scores.label_probabilities[..]).collect();
        while selected.len() < MAX_SELECTED_COUNT
            && let Some(index) = self.find_addition(&held_out, &selected, &all, MIN_IMPROVEMENT)
        {
            selected.push(index);
        }
        // The copies may be an accident of this data, so they remove no candidate, and add at most half.
        let repeated: Vec<_> =
            candidates.iter().map(|scores| &scores.repeated_probabilities[..]).collect();
        let expects_copies = repeated.iter().all(|probabilities| !probabilities.is_empty());
        let max_count = if expects_copies { 2 * selected.len() } else { 0 };
        while selected.len() < max_count.min(MAX_SELECTED_COUNT)
            && let Some(index) =
                self.find_addition(&repeated, &selected, &overfitted, MIN_REPEATED_IMPROVEMENT)
        {
            selected.push(index);
        }
        selected.sort_unstable();
        selected
    }

    /// Returns the one of `indices` that most lowers the log-loss of the `selected` ones of
    /// `candidates`, if it does so by the fraction `min_improvement`.
    fn find_addition(
        &self,
        candidates: &[&[f32]],
        selected: &[usize],
        indices: &[usize],
        min_improvement: f64,
    ) -> Option<usize> {
        let measure_loss = |addition: Option<&usize>| {
            let members = selected.iter().chain(addition).map(|&index| candidates[index]);
            self.compute_loss(&members.collect::<Vec<_>>())
        };
        let (index, loss) = (indices.iter().filter(|index| !selected.contains(index)))
            .map(|index| (*index, measure_loss(Some(index))))
            .min_by(|left, right| left.1.total_cmp(&right.1))?;
        (selected.is_empty() || loss < measure_loss(None) * (1.0 - min_improvement))
            .then_some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_scores(
        held_out: [f32; 4],
        repeated: &[f32],
        is_overfitted: bool,
    ) -> ValidationScores {
        ValidationScores {
            label_probabilities: held_out.into(),
            repeated_probabilities: repeated.into(),
            is_overfitted,
            ..ValidationScores::default()
        }
    }

    #[test]
    fn complementary_candidates_are_selected_and_a_poor_one_is_not() {
        let selector = Selector { weights: vec![1.0; 4] };
        let candidates = [[0.3; 4], [0.9, 0.9, 0.5, 0.5], [0.5, 0.5, 0.95, 0.95]]
            .map(|probabilities| create_scores(probabilities, &[], false));
        assert_eq!(selector.select_candidates(&candidates.each_ref()), [1, 2]);
        assert_eq!(selector.without_rows(2..4).select_candidates(&candidates.each_ref()), [1]);
        assert!((selector.compute_loss(&[&[0.3; 4]]) + 0.3f64.ln()).abs() < 1e-6);
    }

    #[test]
    fn copies_at_most_double_the_candidates_and_remove_none() {
        let selector = Selector { weights: vec![1.0; 4] };
        let candidates = [
            create_scores([0.6; 4], &[0.6; 4], false),
            create_scores([0.5; 4], &[1.0; 4], false),
            create_scores([0.4; 4], &[0.9; 4], true),
            create_scores([0.4; 4], &[0.95; 4], true),
        ];
        assert_eq!(selector.select_candidates(&candidates.each_ref()), [0, 3]);
    }
}
