//! Selects the validation rows.

use std::sync::Arc;

use klassa_data::{
    EncodedFeatures, FoldAssignment, InputOverrides, create_stratified_folds, mix_hash,
    split_stratified,
};
use klassa_train::Examples;
use serde::{Deserialize, Serialize};

use super::{copies::CopyAgreements, inputs::RawData, labels::LabeledRows};
use crate::{
    error::{Error, Result},
    settings::EnsembleConfig,
};

/// Encoded rows that a member is validated on and not trained on.
pub(crate) struct ValidationSet<'a> {
    /// Shared with the training set if the rows were split from it in memory.
    pub features: Arc<EncodedFeatures<'a>>,
    /// The cross-fitted inputs of the fold.
    pub overrides: Option<InputOverrides>,
    /// The two halves of the rows are independent, so that each can select the epoch for the other.
    pub rows: LabeledRows,
    /// For streamed data, each row's index in the file.
    pub file_row_indices: Option<Vec<usize>>,
}

impl<'a> ValidationSet<'a> {
    pub fn to_examples(&self, class_weights: Option<&[f64]>) -> Examples<'a> {
        Examples {
            overrides: self.overrides.clone(),
            ..self.rows.clone().into_examples(&self.features, class_weights)
        }
    }

    /// Maps `row_index` in `features` to the row's index in the caller's data.
    pub fn get_source_row_index(&self, row_index: usize) -> usize {
        self.file_row_indices.as_ref().map_or(row_index, |indices| indices[row_index])
    }
}

/// The rule that selects the validation rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum SplitRule {
    /// Each row is assigned on its own, by its index.
    ByIndex,
    /// Rows are assigned by their group or by the hash of their features.
    ByKey(FoldAssignment),
    /// The rows after this time are held out.
    AfterTime(f64),
}

/// Puts `row_indices` in a fixed pseudorandom order.
pub(super) fn scramble_rows(row_indices: &mut [usize]) {
    row_indices.sort_by_cached_key(|&row| mix_hash(0, row as u64));
}

/// Returns the latest time such that about `later_fraction` of `rows` are after it.
pub(crate) fn find_time_cutoff(times: &[f64], rows: &[usize], later_fraction: f64) -> Result<f64> {
    let mut times: Vec<_> =
        rows.iter().map(|&row| times[row]).filter(|time| !time.is_nan()).collect();
    times.sort_unstable_by(f64::total_cmp);
    let earlier_count = times.len() - (later_fraction * times.len() as f64).round() as usize;
    let mut candidates = times.iter().take(earlier_count.max(1)).rev();
    candidates.find(|&time| Some(time) != times.last()).copied().ok_or_else(|| {
        Error::Settings("the `time` of the rows must have at least two different values".into())
    })
}

/// Returns the number of folds that are held out of `row_count` rows, and the fraction in each.
fn count_folds(ensemble: EnsembleConfig, row_count: usize) -> (usize, f64) {
    let Some(min_fold_count) = ensemble.min_fold_count else {
        return (1, ensemble.validation_fraction);
    };
    let extra_count =
        if ensemble.holds_out_all_rows { 0 } else { row_count / ensemble.max_fold_row_count };
    (ensemble.member_count, 1.0 / min_fold_count.max(extra_count) as f64)
}

/// Returns the rule that assigns `rows` by group, or else by hash, to stratified folds. `groups`
/// has the group and the unit key of each row.
pub(super) fn assign_by_key(
    rows: &LabeledRows,
    groups: Option<(&[u64], &[u64])>,
    hashes: &[u64],
    ensemble: EnsembleConfig,
    seed: u64,
) -> FoldAssignment {
    let (fold_count, fraction) = count_folds(ensemble, rows.row_indices.len());
    let mut assignment = FoldAssignment::new(seed, fold_count, fraction, groups.is_some());
    let (keys, unit_keys) = groups.unwrap_or((hashes, hashes));
    assignment.stratify(&rows.row_indices, &rows.labels, keys, unit_keys);
    assignment
}

/// Returns the rows of each fold that is held out. A fold may be empty.
pub(super) fn split_validation_rows(
    rule: &SplitRule,
    (data, hashes): (&RawData<'_>, &[u64]),
    rows: &LabeledRows,
    ensemble: EnsembleConfig,
    seed: u64,
) -> Vec<Vec<usize>> {
    match (rule, &data.times) {
        (SplitRule::ByKey(assignment), _) => {
            let groups = data.groups.as_deref().filter(|_| assignment.is_grouped);
            assignment.split_rows(&rows.row_indices, groups.unwrap_or(hashes))
        }
        (&SplitRule::AfterTime(cutoff), Some(times)) => {
            let mut later_rows: Vec<_> =
                rows.row_indices.iter().copied().filter(|&row| times[row] > cutoff).collect();
            scramble_rows(&mut later_rows);
            later_rows.sort_by(|&left, &right| times[left].total_cmp(&times[right]));
            vec![later_rows]
        }
        _ => split_by_index(rows, ensemble, seed),
    }
}

fn split_by_index(rows: &LabeledRows, ensemble: EnsembleConfig, seed: u64) -> Vec<Vec<usize>> {
    let Some(min_fold_count) = ensemble.min_fold_count else {
        let [_, mut validation_rows] = split_stratified(
            rows.row_indices.clone(),
            &rows.labels,
            ensemble.validation_fraction,
            seed,
        );
        scramble_rows(&mut validation_rows);
        return vec![validation_rows];
    };
    let mut eligible_rows = list_eligible_rows(rows);
    if eligible_rows.len() < min_fold_count {
        eligible_rows.clear();
    }
    let fold_count = count_folds(ensemble, eligible_rows.len()).1.recip().round() as usize;
    let mut folds = create_stratified_folds(&eligible_rows, &rows.labels, fold_count, seed);
    folds.truncate(ensemble.member_count);
    folds
}

/// Returns the rows that may be held out, which excludes the only row of a class.
fn list_eligible_rows(rows: &LabeledRows) -> Vec<usize> {
    let get_class = |row_index: usize| rows.labels[row_index] as usize;
    let mut class_sizes = vec![0; rows.labels.iter().max().map_or(0, |&label| label as usize + 1)];
    rows.row_indices.iter().for_each(|&row_index| class_sizes[get_class(row_index)] += 1);
    let row_indices = rows.row_indices.iter().copied();
    row_indices.filter(|&row_index| class_sizes[get_class(row_index)] > 1).collect()
}

/// The split of the rows that are in memory.
pub(super) struct RowSplit {
    pub rule: SplitRule,
    pub all_rows: LabeledRows,
    pub row_hashes: Vec<u64>,
    /// With groups, a key for each row that keeps both groups and copies together.
    pub unit_keys: Option<Vec<u64>>,
    /// Whether equal rows are independent observations, and not copies.
    pub has_natural_repeats: bool,
    pub copy_agreements: CopyAgreements,
    /// The non-empty folds, which the members take in turn. A member trains on all other rows.
    pub validation_rows: Vec<Vec<usize>>,
}

impl RowSplit {
    /// Returns the total weight in each class of the rows that some member trains on.
    pub fn sum_training_weights(&self, class_count: usize) -> Vec<f64> {
        let shared_rows = if let [rows] = &self.validation_rows[..] { &rows[..] } else { &[] };
        self.all_rows.without_rows(shared_rows).sum_weights_by_class(class_count)
    }
}
