//! Choosing the folds of a cross-validation.

use std::collections::HashMap;

use klassa_data::{
    Encoder, EncodingMode, TrainingRows, create_grouped_folds, create_stratified_folds,
};

use crate::{
    error::{Error, Result},
    prepare::{RawData, RowAnalysis, find_time_cutoff},
};

/// Fits an encoder that identifies the used columns of `rows`, and analyses them. They are all or a
/// sample of `total_row_count` rows.
pub(super) fn analyze_rows(
    data: &RawData<'_>,
    rows: &[usize],
    total_row_count: usize,
    thread_count: usize,
) -> Result<(Encoder, RowAnalysis)> {
    let rows = TrainingRows { indices: rows, labels: data.labels.indices(), weights: None };
    let mut encoder = Encoder::fit(&data.features, rows, EncodingMode::Embedded(0), thread_count)?;
    let analysis = RowAnalysis::new(
        &mut encoder,
        (&data.features, data.ignored),
        rows,
        total_row_count,
        thread_count,
    )?;
    Ok((encoder, analysis))
}

/// The times that divide rows into one more period than there are folds. Fold i is tested on period
/// i + 1, and trained on the earlier ones.
pub(super) struct Periods(Vec<f64>);

impl Periods {
    pub fn new(times: &[f64], rows: &[usize], fold_count: usize) -> Result<Self> {
        let find_cutoff = |fold| {
            find_time_cutoff(times, rows, (fold_count - fold) as f64 / (fold_count + 1) as f64)
        };
        let mut cutoffs: Vec<_> = (0..fold_count).map(find_cutoff).collect::<Result<_>>()?;
        cutoffs.dedup();
        match cutoffs.len() {
            count if count < fold_count => Err(Error::Settings(format!(
                "`folds` is {fold_count}, but the `time` of the rows has only enough different values for {count}"
            ))),
            _ => Ok(Self(cutoffs)),
        }
    }

    /// Returns the fold that is tested on `time`, or `None` for the first period and a missing time.
    pub fn find_fold(&self, time: f64) -> Option<usize> {
        self.0.partition_point(|&cutoff| cutoff < time).checked_sub(1)
    }
}

/// Returns the ascending test rows of each of `fold_count` folds of `rows`.
pub(super) fn split_test_rows(
    data: &RawData<'_>,
    rows: &[usize],
    analysis: &RowAnalysis,
    fold_count: usize,
    seed: u64,
) -> Result<Vec<Vec<usize>>> {
    let labels = data.labels.indices();
    let keys = match (&data.times, &data.groups) {
        (Some(times), _) => {
            let periods = Periods::new(times, rows, fold_count)?;
            let list_rows = |fold| {
                rows.iter()
                    .copied()
                    .filter(|&row| periods.find_fold(times[row]) == Some(fold))
                    .collect()
            };
            return Ok((0..fold_count).map(list_rows).collect());
        }
        (_, Some(groups)) => &analysis.connect_groups(groups),
        _ if analysis.copy_count == 0 || analysis.has_natural_repeats => {
            return Ok(create_stratified_folds(rows, labels, fold_count, seed));
        }
        _ => &analysis.hashes,
    };
    let mut index_by_key = HashMap::new();
    let get_index = |key| {
        let next_index = index_by_key.len() as u32;
        *index_by_key.entry(key).or_insert(next_index)
    };
    let folds = create_grouped_folds(
        rows,
        labels,
        &keys.iter().map(get_index).collect::<Vec<_>>(),
        fold_count,
        seed,
    );
    match folds.iter().filter(|fold| !fold.is_empty()).count() {
        count if count < fold_count => Err(Error::Settings(format!(
            "`folds` must be between 2 and the group count, got {fold_count}, but the groups and copies of rows fill only {count}"
        ))),
        _ => Ok(folds),
    }
}
