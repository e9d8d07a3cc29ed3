//! Comparing the columns of an encoder with the training labels and with later data.

use foldhash::HashMap;

use super::{
    coding::Coding,
    coding::EncodingMode,
    column_binding::UNKNOWN_LEVEL,
    column_sample::sample_column,
    encoder::Encoder,
    label_dependence::{Dependence, detect_dependence},
    profile::{ColumnCounts, Drift, Profile},
    training_rows::TrainingRows,
};
use crate::{
    error::Result,
    features::{AsFeatures, Features},
    parallel,
    schema::is_code_name,
    table::Table,
};

/// With fewer cells than this, an additional thread costs more than it saves.
const MIN_CELLS_PER_THREAD: usize = 20_000;

/// With at most this many distinct rows, holding some out says nothing about new rows.
const MAX_ENUMERABLE_ROW_COUNT: usize = 32;

/// An ignored column with fewer categories than this is an identifier only if its name says so. It is
/// more often a finer version of the label.
const MIN_IGNORED_GROUP_COUNT: usize = 50;

impl Encoder {
    /// Returns the columns of the `ignored` table that group the labels or order them in time, judged
    /// as in [`Encoder::examine_columns`].
    pub fn examine_ignored_columns(
        ignored: &Table,
        rows: TrainingRows<'_>,
        is_distinct: &[bool],
        thread_count: usize,
    ) -> Result<Vec<(String, Dependence)>> {
        let features = ignored.as_features()?;
        let mut encoder = Self::fit(&features, rows, EncodingMode::Embedded(0), thread_count)?;
        let mut dependences =
            encoder.examine_columns(&features, rows, is_distinct, thread_count)?;
        for column in encoder.columns() {
            if let Some(levels) = column.coding.get_levels()
                && levels.len() < MIN_IGNORED_GROUP_COUNT
                && !is_code_name(&column.name)
            {
                dependences.retain(|(name, _)| *name != column.name);
            }
        }
        dependences.retain(|(_, dependence)| *dependence != Dependence::Leak);
        Ok(dependences)
    }

    /// Stores the profile of each used column on `rows`. Returns the columns on which the labels
    /// depend, judged on the rows for which `is_distinct` holds.
    pub fn examine_columns(
        &mut self,
        features: &Features<'_>,
        rows: TrainingRows<'_>,
        is_distinct: &[bool],
        thread_count: usize,
    ) -> Result<Vec<(String, Dependence)>> {
        if self.columns().is_empty() {
            return Ok(Vec::new());
        }
        let row_encoder = self.bind_features(features)?;
        let thread_count = thread_count
            .min(1 + rows.indices.len() * row_encoder.bindings.len() / MIN_CELLS_PER_THREAD);
        let results = parallel::map(thread_count, row_encoder.bindings.iter(), |binding| {
            let (samples, column) =
                (sample_column(binding, rows.indices)?, &self.columns()[binding.encoder_index]);
            let distinct_samples = samples.iter().filter(|&&(row, _)| is_distinct[row]);
            let dependence = detect_dependence(
                column,
                distinct_samples.map(|&(row, value)| (value, rows.labels[row])),
            );
            let profile = compute_profile(
                &column.coding,
                samples.into_iter().map(|(_, value)| value).collect(),
            );
            Ok((binding.encoder_index, profile, dependence))
        });
        let mut dependences = Vec::new();
        for result in results {
            let (index, profile, dependence) = result?;
            self.columns[index].profile = Some(profile);
            dependences.extend(
                dependence.map(|dependence| (self.columns[index].name.clone(), dependence)),
            );
        }
        Ok(dependences)
    }

    /// Returns the columns whose `counts` of `row_count` rows are far from training, the worst first.
    pub fn detect_drift(&self, counts: &[ColumnCounts], row_count: usize) -> Vec<Drift> {
        let mut drifts: Vec<_> = (self.columns().iter().zip(counts))
            .filter_map(|(column, counts)| {
                let is_date = matches!(&column.coding, Coding::Number(numbers) if numbers.dates);
                counts.find_drift(&column.name, column.profile.as_ref()?, is_date, row_count)
            })
            .collect();
        drifts.sort_by(|left, right| right.get_difference().total_cmp(&left.get_difference()));
        drifts
    }

    /// Returns whether `row_count` rows, of which `distinct_count` differ, repeat because the columns
    /// allow few different rows. New rows then repeat them too, so they are not copies.
    pub fn has_natural_repeats(&self, row_count: usize, distinct_count: usize) -> bool {
        let count_values = |coding: &Coding| match coding {
            Coding::Words { levels, .. } | Coding::Embedded { levels, .. } => levels.len() as f64,
            Coding::Number(numbers) => (numbers.summary.filter(|summary| summary.is_integer))
                .map_or(f64::INFINITY, |summary| summary.max - summary.min + 1.0),
            Coding::Text { .. } => f64::INFINITY,
            Coding::Unused { .. } => 1.0,
        };
        let codings = self.columns().iter().map(|column| &column.coding);
        let is_grid_covered = !self.columns().is_empty()
            && codings.clone().map(count_values).product::<f64>() <= row_count as f64 / 2.0;
        // The other columns are then attributes of that category, as a city is of a postcode.
        let has_determining_category = (codings.filter(|coding| coding.get_levels().is_some()))
            .any(|coding| 2.0 * count_values(coding) >= distinct_count as f64);
        2 * distinct_count <= row_count
            && (distinct_count <= MAX_ENUMERABLE_ROW_COUNT
                || is_grid_covered
                || has_determining_category)
    }
}

fn compute_profile(coding: &Coding, mut values: Vec<f64>) -> Profile {
    let sample_size = values.len().max(1) as f64;
    values.retain(|value| !value.is_nan());
    let missing_rate = 1.0 - values.len() as f64 / sample_size;
    if let Coding::Number(_) = coding {
        let last_index = values.len().checked_sub(1);
        let quantiles = last_index.map(|last| {
            [0, last / 4, last - last / 4, last]
                .map(|index| *values.select_nth_unstable_by(index, f64::total_cmp).1)
        });
        return Profile { missing_rate, unseen_rate: 0.0, quantiles };
    }
    if coding.is_text() {
        return Profile { missing_rate, unseen_rate: 0.0, quantiles: None };
    }
    let mut level_counts = HashMap::<i64, usize>::default();
    values.iter().for_each(|&level| *level_counts.entry(level as i64).or_default() += 1);
    // By leave-one-out: a row is unseen if its level would not exist without it.
    let min_level_count = if matches!(coding, Coding::Embedded { .. }) { 2 } else { 1 };
    let is_unseen = |&(&level, &count): &(&i64, &usize)| {
        level == UNKNOWN_LEVEL as i64 || count <= min_level_count
    };
    let unseen_count: usize = level_counts.iter().filter(is_unseen).map(|(_, count)| count).sum();
    Profile { missing_rate, unseen_rate: unseen_count as f64 / sample_size, quantiles: None }
}
