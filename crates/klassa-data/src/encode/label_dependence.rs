//! Detection of a column that determines the label, or along which the labels are not independent.

use serde::Serialize;

use super::{
    coding::{Coding, Column, Numbers},
    column_binding::UNKNOWN_LEVEL,
};
use crate::{hash::mix_hash, schema::is_time_name};

/// With at least this agreement between neighbouring values, a column nearly gives the label.
const MIN_LEAK_AGREEMENT: f64 = 0.93;

/// With at least this agreement between equal values, the label is nearly constant within them.
const MIN_GROUP_AGREEMENT: f64 = 0.7;

/// With at least this agreement between consecutive dates, the label runs in streaks.
const MIN_STREAK_AGREEMENT: f64 = 0.3;

/// An agreement must be this many standard errors above chance.
const MIN_Z_SCORE: f64 = 5.0;

/// A column with fewer distinct values is not an identifier or a time axis.
const MIN_DISTINCT_COUNT: usize = 12;

/// A Unix time or a date such as 20240201 is at least this large, and few durations are.
const MIN_NUMERIC_TIME: f64 = 1e7;

/// A relation between one column and the labels that makes random folds overstate the scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dependence {
    /// The label is nearly constant within each value of a repeating identifier.
    Groups,
    /// The label runs in streaks along a date.
    Time,
    /// The column nearly gives the label on its own.
    Leak,
}

/// Counts of pairs of rows, and of those with equal labels.
#[derive(Clone, Copy, Default)]
struct PairCounts {
    total: f64,
    agreeing: f64,
}

impl PairCounts {
    /// Returns whether Cohen's kappa is at least `min_kappa`, and significantly above 0.
    fn exceeds_agreement(self, min_kappa: f64, chance: f64) -> bool {
        let kappa = (self.agreeing / self.total - chance) / (1.0 - chance);
        // The few pairs of a rare class decide the agreement, however many pairs there are.
        let informative_count = self.total * (1.0 - chance).min(0.5) * 2.0;
        kappa >= min_kappa && kappa * informative_count.sqrt() >= MIN_Z_SCORE
    }
}

/// Compares the labels of rows that are adjacent in order of value. `samples` has each row's value
/// and label, and the rows must be distinct.
pub(super) fn detect_dependence(
    column: &Column,
    samples: impl Iterator<Item = (f64, u32)>,
) -> Option<Dependence> {
    let (is_numeric, is_date, is_discrete) = match &column.coding {
        Coding::Number(numbers) => (
            true,
            numbers.dates || is_numeric_time(&column.name, numbers),
            numbers.summary.is_some_and(|summary| summary.is_integer),
        ),
        _ => (false, false, true),
    };
    let is_known = |&(value, _): &(f64, u32)| is_numeric || value != UNKNOWN_LEVEL;
    let mut samples: Vec<_> = (samples.filter(is_known).zip(0..))
        .map(|((value, label), index)| (value, mix_hash(1, index) as u32, label))
        .collect();
    // Ties are in random order, since a file may be sorted by label.
    samples.sort_unstable_by(|left, right| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1)));
    let chance = compute_chance_agreement(samples.iter().map(|sample| sample.2));
    let [mut equal, mut different, mut all] = [PairCounts::default(); 3];
    for [left, right] in samples.array_windows() {
        let is_equal = left.0.to_bits() == right.0.to_bits();
        let agreeing = f64::from(left.2 == right.2);
        // Shared missing values do not make rows a group.
        let own_counts =
            if is_equal { (!left.0.is_nan()).then_some(&mut equal) } else { Some(&mut different) };
        for counts in own_counts.into_iter().chain((is_numeric || is_equal).then_some(&mut all)) {
            *counts =
                PairCounts { total: counts.total + 1.0, agreeing: counts.agreeing + agreeing };
        }
    }
    let has_many_values = different.total >= (MIN_DISTINCT_COUNT - 1) as f64;
    // A measurement also relates nearby values, whereas an identifier relates only equal ones.
    let is_measurement = is_numeric && different.agreeing / different.total > chance.midpoint(1.0);
    let may_be_identifier =
        is_discrete && has_many_values && !is_measurement && 4.0 * equal.total > different.total;
    if is_date && has_many_values && all.exceeds_agreement(MIN_STREAK_AGREEMENT, chance) {
        Some(Dependence::Time)
    } else if may_be_identifier && equal.exceeds_agreement(MIN_GROUP_AGREEMENT, chance) {
        Some(Dependence::Groups)
    } else {
        all.exceeds_agreement(MIN_LEAK_AGREEMENT, chance).then_some(Dependence::Leak)
    }
}

fn is_numeric_time(name: &str, numbers: &Numbers) -> bool {
    is_time_name(name) && numbers.summary.is_some_and(|summary| summary.min >= MIN_NUMERIC_TIME)
}

/// Returns the probability that two random rows have the same label.
fn compute_chance_agreement(labels: impl ExactSizeIterator<Item = u32>) -> f64 {
    let (row_count, mut class_sizes) = (labels.len() as f64, Vec::new());
    for label in labels.map(|label| label as usize) {
        class_sizes.resize(class_sizes.len().max(label + 1), 0.0);
        class_sizes[label] += 1.0;
    }
    class_sizes.iter().map(|size| size * (size - 1.0)).sum::<f64>()
        / (row_count * (row_count - 1.0))
}
