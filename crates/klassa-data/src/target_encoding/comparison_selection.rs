//! Selects the pairs of numeric columns whose comparison says something about the class.
//!
//! The candidates are found without the labels. Each validation fold then tests them on its own
//! training rows, after the effects of the two columns and of the pairs that it has selected.

use super::{
    cell_effects::{Cells, center_labels, measure_covariance, subtract_effects},
    comparison::{Comparison, decode_number},
    table_selection::{KeyColumn, KeyKind, Tester},
};
use crate::parallel;

/// The search for candidates compares at most this many values, on at most `MAX_SCREENED_ROW_COUNT`
/// rows. A table that is too wide for `MIN_SCREENED_ROW_COUNT` rows has no comparisons.
const MAX_SCREENED_VALUE_COUNT: usize = 8_000_000;
const MAX_SCREENED_ROW_COUNT: usize = 2048;
const MIN_SCREENED_ROW_COUNT: usize = 100;

/// A candidate's columns are equal in at least this fraction of the rows, beyond twice the chance rate.
const MIN_EXCESS_EQUALITY: f32 = 0.01;

/// Or else, between most pairs of rows, its difference changes by less than this fraction of a column.
const MAX_RELATIVE_CHANGE: f32 = 0.25;

/// The maximum number of candidates of each of those two kinds.
const MAX_CANDIDATE_COUNT: usize = 96;

/// Candidates are tested on at most this many rows × classes.
const MAX_TESTED_VALUE_COUNT: usize = 12_000;

/// The number of quantile bins of a column, and that of a difference.
const COLUMN_BIN_COUNT: usize = 16;
const DIFFERENCE_BIN_COUNT: usize = 8;

/// A gain must be this many standard errors above 0. With few bins, its null distribution is skewed.
const MIN_Z_SCORE: f32 = 6.0;

/// The minimum fraction of the label variance that a comparison explains, for each log odds.
const MIN_GAIN: f32 = 0.005;

/// Each fold selects at most this many comparisons.
const MAX_SELECTED_COUNT: usize = 10;

/// The values of a numeric or date column in the tested samples.
struct NumericColumn {
    column: KeyColumn,
    values: Vec<f32>,
}

/// A comparison, with the bins of its difference and of its columns.
struct Candidate<'a> {
    comparison: Comparison,
    difference_bins: Cells,
    column_bins: [&'a Cells; 2],
}

/// Selects among the pairs of `columns`, each of which has the key of every sample of `tester`.
/// Returns each comparison, and whether each held-out part selects it.
pub(super) fn select_comparisons(
    tester: &Tester,
    columns: &[(KeyColumn, Vec<u32>)],
) -> Vec<(Comparison, Vec<bool>)> {
    let max_count = (MAX_TESTED_VALUE_COUNT / tester.output_count).max(MAX_SCREENED_ROW_COUNT);
    let stride = tester.samples.len().div_ceil(max_count).max(1);
    let decode_column = |(column, keys): &(KeyColumn, Vec<u32>)| NumericColumn {
        column: *column,
        values: keys.iter().step_by(stride).copied().map(decode_number).collect(),
    };
    let columns = columns.iter().filter(|(column, _)| column.kind != KeyKind::Category);
    let columns: Vec<_> = columns.map(decode_column).collect();
    let pairs = find_candidate_pairs(&columns, tester.thread_count);

    let column_bins = parallel::map(tester.thread_count, 0..columns.len(), |position| {
        let is_paired = pairs.as_flattened().contains(&position);
        is_paired.then(|| bin_values(&columns[position].values, COLUMN_BIN_COUNT))
    });
    let candidates = parallel::map(tester.thread_count, pairs.iter(), |pair| {
        let [left, right] = pair.map(|position| &columns[position]);
        let differences: Vec<_> =
            left.values.iter().zip(&right.values).map(|(left, right)| left - right).collect();
        Candidate {
            difference_bins: bin_values(&differences, DIFFERENCE_BIN_COUNT),
            comparison: Comparison::fit(
                [left.column.index, right.column.index],
                differences.into_iter(),
            ),
            column_bins: pair
                .map(|position| column_bins[position].as_ref().expect("the column is paired")),
        }
    });

    let selections = parallel::map(tester.thread_count, tester.held_out_parts.iter(), |&part| {
        let samples = tester.samples.iter().step_by(stride).enumerate();
        let training_samples = samples.filter(|(_, sample)| Some(sample.part) != part);
        let (positions, labels): (Vec<_>, Vec<_>) =
            training_samples.map(|(position, sample)| (position, sample.label)).unzip();
        FoldSelector::new(positions, &labels, tester.output_count).select_candidates(&candidates)
    });
    let flag_candidate = |(index, candidate): (usize, Candidate<'_>)| {
        let flags: Vec<_> = selections.iter().map(|indices| indices.contains(&index)).collect();
        flags.contains(&true).then_some((candidate.comparison, flags))
    };
    candidates.into_iter().enumerate().filter_map(flag_candidate).collect()
}

/// Returns the positions of the pairs that are often equal, or whose difference varies little.
fn find_candidate_pairs(columns: &[NumericColumn], thread_count: usize) -> Vec<[usize; 2]> {
    let sample_count = columns.first().map_or(0, |column| column.values.len());
    let row_count = (2 * MAX_SCREENED_VALUE_COUNT / columns.len().max(1).pow(2))
        .min(MAX_SCREENED_ROW_COUNT)
        .min(sample_count);
    if row_count < MIN_SCREENED_ROW_COUNT {
        return Vec::new();
    }
    let subsample_column = |column: &NumericColumn| -> Vec<f32> {
        (0..row_count).map(|row| column.values[row * sample_count / row_count]).collect()
    };
    let values: Vec<_> = columns.iter().map(subsample_column).collect();
    let scored_pairs = parallel::map(thread_count, 0..columns.len(), |right| {
        let is_comparable = |&left: &usize| columns[left].column.kind == columns[right].column.kind;
        let score_pair = |left| ([left, right], measure_similarity(&values[left], &values[right]));
        let pairs = (0..right).filter(is_comparable).map(score_pair);
        pairs.filter(|(_, scores)| *scores != [0.0; 2]).collect::<Vec<_>>()
    });
    let (mut scored_pairs, mut pairs) = (scored_pairs.concat(), Vec::new());
    for kind in 0..2 {
        scored_pairs.sort_by(|left, right| right.1[kind].total_cmp(&left.1[kind]));
        let best_pairs = scored_pairs.iter().take(MAX_CANDIDATE_COUNT);
        pairs.extend(best_pairs.filter(|(_, scores)| scores[kind] > 0.0).map(|(pair, _)| *pair));
    }
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

/// Returns how surprising the equalities of two columns are, and how stable their difference is.
/// A score is 0 below its threshold. Rows half of the table apart stand for independent ones.
fn measure_similarity(left: &[f32], right: &[f32]) -> [f32; 2] {
    let half_count = left.len() / 2;
    let [(left, far_left), (right, far_right)] =
        [left, right].map(|values| (&values[..half_count], &values[half_count..][..half_count]));
    let mut counts = [0u32; 4];
    for row in 0..half_count {
        let (left_change, right_change) = (left[row] - far_left[row], right[row] - far_right[row]);
        let residual_change = (left_change - right_change).abs();
        counts[0] +=
            u32::from(left[row] == right[row]) + u32::from(far_left[row] == far_right[row]);
        counts[1] +=
            u32::from(left[row] == far_right[row]) + u32::from(far_left[row] == right[row]);
        counts[2] += 2 * u32::from(residual_change < MAX_RELATIVE_CHANGE * left_change.abs());
        counts[3] += 2 * u32::from(residual_change > 0.0);
    }
    let [equality, chance, stability, variation] =
        counts.map(|count| count as f32 / (2 * half_count) as f32);
    let is_often_equal = equality > 2.0 * chance + MIN_EXCESS_EQUALITY;
    let surprise = (equality - chance) / (chance + MIN_EXCESS_EQUALITY).sqrt();
    [(is_often_equal, surprise), (stability > 0.5, stability)]
        .map(|(is_candidate, score)| if is_candidate && variation > 0.0 { score } else { 0.0 })
}

/// Returns about `bin_count` quantile bins of `values`. Zero and NaN each have a bin of their own.
fn bin_values(values: &[f32], bin_count: usize) -> Cells {
    /// The quantiles are estimated from about this many values for each bin.
    const VALUES_PER_BIN: usize = 32;
    let sample = values.iter().copied().step_by(values.len() / (VALUES_PER_BIN * bin_count) + 1);
    let mut sample: Vec<_> = sample.filter(|value| value.abs() > 0.0).chain([0.0]).collect();
    sample.sort_unstable_by(f32::total_cmp);
    let quantiles = (1..bin_count).map(|bin| sample[bin * sample.len() / bin_count]);
    let edges: Vec<_> = quantiles.chain([0.0, -f32::MIN_POSITIVE, f32::NEG_INFINITY]).collect();
    let find_bin = |&value: &f32| edges.iter().map(|&edge| u32::from(edge < value)).sum();
    Cells { indices: values.iter().map(find_bin).collect(), count: edges.len() + 1 }
}

/// The greedy selection of one fold.
struct FoldSelector {
    /// The positions of its training rows among the tested samples.
    positions: Vec<usize>,
    /// For each class, the part of its indicator that the selected candidates do not explain.
    residuals: Vec<Vec<f32>>,
    label_variance: f32,
}

impl FoldSelector {
    fn new(positions: Vec<usize>, labels: &[u32], output_count: usize) -> Self {
        let (residuals, label_variance) = center_labels(labels, output_count);
        Self { positions, residuals, label_variance }
    }

    /// Returns the indices of the selected `candidates`.
    fn select_candidates(mut self, candidates: &[Candidate<'_>]) -> Vec<usize> {
        let mut gains: Vec<_> = (candidates.iter().enumerate())
            .filter_map(|(index, candidate)| Some((index, self.measure_gain(candidate)?)))
            .collect();
        gains.sort_by(|left, right| right.1.total_cmp(&left.1));
        let try_select = |&index: &usize| {
            let is_selected = self.measure_gain(&candidates[index]).is_some();
            for residuals in self.residuals.iter_mut().filter(|_| is_selected) {
                subtract_effects(&candidates[index].difference_bins, &self.positions, residuals);
            }
            is_selected
        };
        let indices = gains.into_iter().map(|(index, _)| index);
        indices.filter(try_select).take(MAX_SELECTED_COUNT).collect()
    }

    /// Returns the fraction of the label variance that the difference explains after the columns, if
    /// that is significant.
    fn measure_gain(&self, candidate: &Candidate<'_>) -> Option<f32> {
        let Candidate { difference_bins, column_bins, .. } = candidate;
        let (biases, [mut covariance, mut variance]) = (vec![0.0; difference_bins.count], [0.0; 2]);
        for mut residuals in self.residuals.iter().cloned() {
            for bins in column_bins {
                subtract_effects(bins, &self.positions, &mut residuals);
            }
            let moments = measure_covariance(difference_bins, &self.positions, &residuals, &biases);
            (covariance, variance) = (covariance + moments[0], variance + moments[1]);
        }
        let gain = covariance / self.label_variance;
        (covariance > MIN_Z_SCORE * variance.sqrt()
            && gain > MIN_GAIN * self.residuals.len() as f32)
            .then_some(gain)
    }
}
