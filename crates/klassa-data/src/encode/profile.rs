//! The distribution of a column in training, and its comparison with later data.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A rate has drifted if it differs from that of training by at least this much.
const MIN_RATE_DIFFERENCE: f64 = 0.2;

/// The difference must also be at least this many standard errors.
const MIN_Z_SCORE: f64 = 5.0;

/// The range has drifted if this fraction of the values is distant from all training values.
const MIN_DISTANT_FRACTION: f64 = 0.05;

/// It has also drifted if this fraction is beyond one training quartile.
const MIN_SHIFTED_FRACTION: f64 = 0.75;

/// A summary of a column's training values. The serialised field names are part of model format 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The fraction of missing values.
    #[serde(rename = "missing_rate")]
    pub missing_rate: f64,
    /// The expected fraction of unseen categories in new rows from the same source.
    #[serde(rename = "unseen_rate")]
    pub unseen_rate: f64,
    /// The minimum, the lower and upper quartiles, and the maximum of a sample of the numbers.
    #[serde(rename = "quantiles")]
    pub quantiles: Option<[f64; 4]>,
}

impl Profile {
    /// Returns the values below and above which a number is distant: further outside the training
    /// range than that range is long.
    pub(super) fn get_distant_limits(&self) -> Option<[f64; 2]> {
        self.quantiles.map(|[min, _, _, max]| [min - (max - min), max + (max - min)])
    }
}

/// Counts of one column's values that did not occur in training. Prediction treats them as an
/// unknown category or the column's centre, or ignores them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unfamiliar {
    /// Categories that are not among the column's levels.
    pub words: usize,
    /// Missing values in a column that had none in training.
    pub gaps: usize,
    /// LIBSVM entries whose index exceeds the model's features. All are counted under column 0.
    pub indices: usize,
    /// Invalid cells that [`OnInvalid::Missing`](crate::OnInvalid::Missing) read as missing values.
    pub invalid_count: usize,
}

/// Counts of one column's values in the rows that a model was applied to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ColumnCounts {
    /// The values that did not occur in training.
    pub unfamiliar: Unfamiliar,
    pub(super) missing_count: usize,
    /// The numbers beyond [`Profile::get_distant_limits`].
    pub(super) distant_count: usize,
    /// The numbers below the lower and above the upper training quartile.
    pub(super) tail_counts: [usize; 2],
}

impl ColumnCounts {
    /// Counts `values`, in which NaN is a missing value.
    pub(super) fn from_numbers(values: &[f64], profile: Option<&Profile>) -> Self {
        let Some(([_, lower_quartile, upper_quartile, _], [low_limit, high_limit])) =
            profile.and_then(|profile| profile.quantiles.zip(profile.get_distant_limits()))
        else {
            return Self::default();
        };
        let mut counts = Self::default();
        for &value in values {
            counts.missing_count += usize::from(value.is_nan());
            counts.distant_count += usize::from((value < low_limit) | (value > high_limit));
            counts.tail_counts[0] += usize::from(value < lower_quartile);
            counts.tail_counts[1] += usize::from(value > upper_quartile);
        }
        counts
    }

    /// Adds these counts to `totals[column]`, extending `totals` as needed.
    pub fn add_to_totals(self, totals: &mut Vec<Self>, column: usize) {
        if totals.len() <= column {
            totals.resize(column + 1, Self::default());
        }
        let total = &mut totals[column];
        total.unfamiliar.words += self.unfamiliar.words;
        total.unfamiliar.gaps += self.unfamiliar.gaps;
        total.unfamiliar.indices += self.unfamiliar.indices;
        total.unfamiliar.invalid_count += self.unfamiliar.invalid_count;
        total.missing_count += self.missing_count;
        total.distant_count += self.distant_count;
        total.tail_counts = [0, 1].map(|side| total.tail_counts[side] + self.tail_counts[side]);
    }

    /// Returns the largest way in which these counts, of `row_count` rows, differ from `profile`.
    /// Later dates are expected, so only distant ones count if `is_date`.
    pub(super) fn find_drift(
        &self,
        column: &str,
        profile: &Profile,
        is_date: bool,
        row_count: usize,
    ) -> Option<Drift> {
        let create_drift = |kind, count: usize, training_rate: f64| Drift {
            column: column.into(),
            kind,
            rate: count as f64 / row_count as f64,
            training_rate,
        };
        let is_significant = |drift: &Drift| {
            let variance =
                (drift.training_rate * (1.0 - drift.training_rate)).max(0.05) / row_count as f64;
            drift.get_difference() >= MIN_RATE_DIFFERENCE.max(MIN_Z_SCORE * variance.sqrt())
        };
        let is_increase = |drift: &Drift| drift.rate > drift.training_rate;
        let tail_rate = 0.25 * (1.0 - profile.missing_rate);
        let shifts = [DriftKind::Lower, DriftKind::Higher].into_iter().zip(self.tail_counts);
        let is_shift = |&(_, count): &(_, usize)| {
            !is_date
                && count as f64 >= MIN_SHIFTED_FRACTION * (row_count - self.missing_count) as f64
        };
        let increases = (shifts
            .filter(is_shift)
            .map(|(kind, count)| create_drift(kind, count, tail_rate)))
        .chain([create_drift(DriftKind::Unseen, self.unfamiliar.words, profile.unseen_rate)])
        .filter(is_increase);
        let missing = create_drift(DriftKind::Missing, self.missing_count, profile.missing_rate);
        let distant = Some(create_drift(DriftKind::Distant, self.distant_count, 0.0))
            .filter(|drift| drift.rate >= MIN_DISTANT_FRACTION);
        (increases.chain([missing]).filter(is_significant).chain(distant))
            .max_by(|left, right| left.get_difference().total_cmp(&right.get_difference()))
    }
}

/// The way in which a column differs from training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DriftKind {
    /// Numbers are further outside the training range than that range is long.
    Distant,
    /// Most numbers are below the lower quartile of training.
    Lower,
    /// Most numbers are above the upper quartile of training.
    Higher,
    /// The fraction of missing values has changed.
    Missing,
    /// Many categories were not seen in training.
    Unseen,
}

/// A column whose values are far from those of training. `Display` describes it in one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// The column name.
    pub column: String,
    /// What differs.
    pub kind: DriftKind,
    /// The fraction of the rows that `kind` describes.
    pub rate: f64,
    /// The fraction that is expected in data like that of training.
    pub training_rate: f64,
}

impl Drift {
    pub(super) fn get_difference(&self) -> f64 {
        (self.rate - self.training_rate).abs()
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let description = match self.kind {
            DriftKind::Distant => "far outside the training range",
            DriftKind::Lower => "below the lower quartile of the training range",
            DriftKind::Higher => "above the upper quartile of the training range",
            DriftKind::Missing => "missing",
            DriftKind::Unseen => "categories not seen in training",
        };
        let [percent, expected_percent] = [self.rate, self.training_rate].map(|rate| 100.0 * rate);
        write!(
            f,
            "drift in column {:?}: {percent:.0}% of the values are {description} (expected {expected_percent:.0}%)",
            self.column
        )
    }
}
