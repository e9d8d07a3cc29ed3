//! Fitting the scaling and the knots of a numeric column.

use serde::{Deserialize, Serialize};

use super::{
    calendar::CalendarField,
    coding::{Coding, EncodingMode, Numbers},
    training_rows::TrainingRows,
};
use crate::schema::{Unused, ValueFormat, ValueKind, ValueSummary};

/// Quantiles and knots are estimated from at most this many rows.
const MAX_QUANTILE_SAMPLE_SIZE: usize = 40_000;

/// Sampling with this stride does not alias with any period in the rows.
const INVERSE_GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// A value and its weight.
type WeightedValue = (f64, f64);

/// A column needs this many distinct values for a numeric embedding or calendar fields.
const MIN_DISTINCT_COUNT: usize = 3;

/// The exact statistics of the training values of a column. Those of a file's chunks can be merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct NumericStatistics {
    /// Its missing count covers all rows, including validation rows.
    summary: ValueSummary,
    has_missing_values: bool,
    total_weight: f64,
    /// The weighted sum of squared deviations from the mean.
    squared_deviation: f64,
    /// The first [`MIN_DISTINCT_COUNT`] distinct values.
    distinct_values: Vec<f64>,
    /// For each of [`CalendarField::ALL`], a bit for each value that occurs.
    calendar_masks: [u32; 4],
}

impl NumericStatistics {
    /// Summarises `rows` of `values`, in which NaN is a missing value.
    pub fn collect(values: &[f64], kind: ValueKind, rows: TrainingRows<'_>) -> Self {
        let samples = list_samples(values, rows);
        let add_sample = |(sum, total_weight): (f64, f64), (value, weight): WeightedValue| {
            (sum + value * weight, total_weight + weight)
        };
        let (sum, total_weight) = samples.clone().fold((0.0, 0.0), add_sample);
        let mean = sum / total_weight;
        let missing_count = values.iter().filter(|value| value.is_nan()).count();
        let mut statistics = Self {
            summary: ValueSummary {
                min: f64::INFINITY,
                max: f64::NEG_INFINITY,
                mean,
                is_integer: true,
                missing_count,
            },
            has_missing_values: missing_count > 0
                && rows.indices.iter().any(|&row| values[row].is_nan()),
            total_weight,
            squared_deviation: 0.0,
            distinct_values: Vec::new(),
            calendar_masks: [0; 4],
        };
        for (value, weight) in samples {
            statistics.squared_deviation += (value - mean).powi(2) * weight;
            statistics.add_value(value);
            if kind == ValueKind::Date {
                for (mask, field) in statistics.calendar_masks.iter_mut().zip(CalendarField::ALL) {
                    *mask |= 1 << field.compute_position(value) as u32;
                }
            }
        }
        statistics
    }

    #[inline]
    fn add_value(&mut self, value: f64) {
        let summary = &mut self.summary;
        // A new extreme is rare, so the branch is faster than the latency of `min` and `max`.
        if value < summary.min || value > summary.max {
            (summary.min, summary.max) = (summary.min.min(value), summary.max.max(value));
        }
        summary.is_integer &= value == (value as i64) as f64;
        if self.distinct_values.len() < MIN_DISTINCT_COUNT && !self.distinct_values.contains(&value)
        {
            self.distinct_values.push(value);
        }
    }

    /// Adds the statistics of later rows.
    pub fn merge(&mut self, other: &Self) {
        self.summary.missing_count += other.summary.missing_count;
        self.has_missing_values |= other.has_missing_values;
        if other.distinct_values.is_empty() {
            return;
        }
        let previous_mean = if self.distinct_values.is_empty() { 0.0 } else { self.summary.mean };
        let difference = other.summary.mean - previous_mean;
        let fraction = other.total_weight / (self.total_weight + other.total_weight);
        self.squared_deviation +=
            other.squared_deviation + difference.powi(2) * self.total_weight * fraction;
        self.summary.mean = previous_mean + difference * fraction;
        self.total_weight += other.total_weight;
        self.summary.is_integer &= other.summary.is_integer;
        let extremes = [other.summary.min, other.summary.max];
        other.distinct_values.iter().chain(&extremes).for_each(|&value| self.add_value(value));
        self.calendar_masks
            .iter_mut()
            .zip(other.calendar_masks)
            .for_each(|(mask, other)| *mask |= other);
    }

    /// Returns the calendar fields that vary. The weekday of the first of a month means nothing.
    fn select_calendar_fields(&self) -> Vec<CalendarField> {
        let varies = |field: CalendarField| self.calendar_masks[field as usize].count_ones() > 1;
        let is_informative = |&field: &CalendarField| {
            self.distinct_values.len() == MIN_DISTINCT_COUNT
                && varies(field)
                && (field != CalendarField::Weekday || varies(CalendarField::Day))
        };
        CalendarField::ALL.into_iter().filter(is_informative).collect()
    }

    /// Fits the coding. Quantiles are estimated from `rows` of `values`, which may be a sample.
    pub fn fit_coding(
        &self,
        values: &[f64],
        rows: TrainingRows<'_>,
        format: ValueFormat,
        mode: EncodingMode,
    ) -> Coding {
        let ValueSummary { min, max, mean, .. } = self.summary;
        let scaling = match mode {
            _ if min == max && (self.has_missing_values || format.has_bounds) => {
                Numbers { center: min, scale: 0.0, ..Numbers::IDENTITY }
            }
            _ if min >= max => return Coding::Unused { reason: Unused::Constant },
            EncodingMode::Embedded(knot_count) => {
                let mut samples: Vec<_> = list_samples(values, rows).collect();
                let mut histogram = build_histogram(&samples);
                // A sample can miss the rare values of a column that is almost constant.
                if histogram.len() < self.distinct_values.len() {
                    let rare_values = self.distinct_values.iter().chain([&min, &max]);
                    samples = rare_values.map(|&value| (value, f64::MIN_POSITIVE)).collect();
                    histogram = build_histogram(&[histogram, samples].concat());
                }
                fit_robust_scaling(&histogram, max - min, knot_count)
            }
            EncodingMode::Plain | EncodingMode::Scaled => {
                let variance = (self.squared_deviation / self.total_weight).max(f64::MIN_POSITIVE);
                Numbers { center: mean, scale: variance.sqrt().recip(), ..Numbers::IDENTITY }
            }
        };
        let (gaps, calendar) = (self.has_missing_values, self.select_calendar_fields());
        Coding::Number(
            Numbers { gaps, calendar, summary: Some(self.summary), ..scaling }.with_format(format),
        )
    }
}

/// Iterates over the non-missing values of `rows`.
fn list_samples(
    values: &[f64],
    rows: TrainingRows<'_>,
) -> impl Iterator<Item = WeightedValue> + Clone {
    let samples = rows.indices.iter().map(move |&row| (values[row], rows.get_weight(row)));
    samples.filter(|(value, _)| !value.is_nan())
}

/// Scales by the median and the interquartile range or, if that is 0, by half of `range`.
fn fit_robust_scaling(histogram: &[WeightedValue], range: f64, knot_count: usize) -> Numbers {
    let total_weight: f64 = histogram.iter().map(|(_, weight)| weight).sum();
    let [lower_quartile, median, upper_quartile] = [0.25, 0.5, 0.75].map(|quantile| {
        let mut cumulative_weight = 0.0;
        let reaches_quantile = |(_, weight): &&WeightedValue| {
            cumulative_weight += weight;
            cumulative_weight >= quantile * total_weight
        };
        histogram.iter().find(reaches_quantile).map_or(0.0, |&(value, _)| value)
    });
    let spread =
        if upper_quartile > lower_quartile { upper_quartile - lower_quartile } else { range / 2.0 };
    let has_embedding = histogram.len() >= MIN_DISTINCT_COUNT && knot_count > 0;
    Numbers {
        center: median,
        scale: spread.max(f64::MIN_POSITIVE).recip(),
        clipped: true,
        knots: if has_embedding { select_knots(histogram, knot_count) } else { Vec::new() },
        ..Numbers::IDENTITY
    }
}

/// Returns the sorted distinct values, each with its total weight, of a subsample of `samples`.
fn build_histogram(samples: &[WeightedValue]) -> Vec<WeightedValue> {
    let draw_sample = |step: usize| {
        samples[((step as f64 * INVERSE_GOLDEN_RATIO).fract() * samples.len() as f64) as usize]
    };
    let mut histogram = if samples.len() > MAX_QUANTILE_SAMPLE_SIZE {
        (0..MAX_QUANTILE_SAMPLE_SIZE).map(draw_sample).collect()
    } else {
        samples.to_vec()
    };
    histogram.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
    histogram.dedup_by(|next, previous| {
        previous.1 += if next.0 == previous.0 { next.1 } else { 0.0 };
        next.0 == previous.0
    });
    histogram
}

/// Selects up to `max_knot_count` values of `histogram`, including both extremes. Each value is
/// weighted by the square root of its weight, so that a very frequent one does not exhaust the knots.
fn select_knots(histogram: &[WeightedValue], max_knot_count: usize) -> Vec<f64> {
    let mut knots = vec![histogram[0].0];
    let mut interval_weight = 0.0;
    let mut remaining_weight: f64 = histogram[1..].iter().map(|(_, weight)| weight.sqrt()).sum();
    for (index, &(value, weight)) in histogram.iter().enumerate().skip(1) {
        let remaining_count = max_knot_count - knots.len();
        interval_weight += weight.sqrt();
        if histogram.len() - index <= remaining_count
            || (remaining_count > 1 && interval_weight >= remaining_weight / remaining_count as f64)
        {
            knots.push(value);
            remaining_weight -= interval_weight;
            interval_weight = 0.0;
        }
    }
    knots
}
