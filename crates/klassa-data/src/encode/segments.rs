//! Dividing rows into segments by the value of one column.

use super::{
    coding::{Coding, EncodingMode},
    column_binding::UNKNOWN_LEVEL,
    encoder::Encoder,
    row_encoder::RowEncoder,
    target_inputs::find_binding,
    training_rows::TrainingRows,
};
use crate::{
    error::Result,
    features::AsFeatures,
    parse::{date, duration},
    schema::ValueKind,
    table::Table,
};

/// Limits on the number of segments of a column.
#[derive(Clone, Copy, Debug)]
pub struct SegmentLimits {
    /// The number of categories, the most frequent first, that get a segment each.
    pub category_count: usize,
    /// A numeric column with at most this many distinct values has a segment for each.
    pub number_count: usize,
    /// The number of ranges, with about equal row counts, of any other numeric column.
    pub range_count: usize,
}

/// The segments of one column. The last two are for other values and for missing values.
#[derive(Clone, Debug)]
pub struct Segments {
    /// The name of each segment.
    pub names: Vec<String>,
    /// The ascending values of the segments or, for ranges, their inclusive lower bounds.
    values: Vec<f64>,
    has_ranges: bool,
}

impl Segments {
    /// Chooses the segments of a column with `coding` from `values`, the result of
    /// [`RowEncoder::read_values`].
    pub fn new(coding: Option<&Coding>, values: &[f64], limits: SegmentLimits) -> Self {
        let is_numeric = coding.is_none_or(|coding| matches!(coding, Coding::Number(_)));
        let is_known = |value: &f64| !value.is_nan() && (is_numeric || *value != UNKNOWN_LEVEL);
        let mut sorted: Vec<_> = values.iter().map(|value| value + 0.0).filter(is_known).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let mut runs: Vec<_> = sorted.chunk_by(|left, right| left == right).collect();
        let has_ranges = is_numeric && runs.len() > limits.number_count;
        let mut values: Vec<_> = if has_ranges {
            // A frequent minimum, such as 0, gets its own range, and the other values share the rest.
            let own_count = usize::from(runs[0].len() * limits.range_count >= sorted.len());
            let (others, range_count) =
                (&sorted[own_count * runs[0].len()..], limits.range_count - own_count);
            (0..range_count)
                .map(|index| others[index * others.len() / range_count])
                .chain([sorted[0]])
                .collect()
        } else {
            runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
            runs.iter()
                .take(limits.category_count.max(limits.number_count))
                .map(|run| run[0])
                .collect()
        };
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();

        let format_name = |index: usize| match (index.checked_sub(1), values.get(index + 1)) {
            _ if !has_ranges => format_value(coding, values[index]),
            (None, Some(&end)) => format!("under {}", format_value(coding, end)),
            (_, Some(&end)) => format!(
                "{} to under {}",
                format_value(coding, values[index]),
                format_value(coding, end)
            ),
            (_, None) => format!("{} or more", format_value(coding, values[index])),
        };
        let other_name = if coding.is_some_and(Coding::is_text) { "(any text)" } else { "(other)" };
        let names = (0..values.len())
            .map(format_name)
            .chain([other_name, "(missing)"].map(String::from))
            .collect();
        Self { names, values, has_ranges }
    }

    /// Returns the index of the segment of `value`.
    pub fn find_segment(&self, value: f64) -> usize {
        let count = self.values.partition_point(|&bound| bound <= value);
        match count.checked_sub(1) {
            _ if value.is_nan() => self.values.len() + 1,
            index if self.has_ranges => index.unwrap_or(0),
            Some(index) if self.values[index] == value => index,
            _ => self.values.len(),
        }
    }
}

/// Formats a number, or the category with that level index, of a column with `coding`.
pub fn format_value(coding: Option<&Coding>, value: f64) -> String {
    match (coding.and_then(Coding::get_levels), coding) {
        (Some(levels), _) => levels[value as usize].clone(),
        (_, Some(Coding::Number(numbers))) if numbers.dates => {
            date::format_days(value, value.fract() != 0.0)
        }
        (_, Some(Coding::Number(numbers))) if numbers.format.kind == ValueKind::Duration => {
            duration::format_duration(value)
        }
        _ if value.fract() == 0.0 && value.abs() < 1e15 => value.to_string(),
        _ => format!("{:?}", value as f32),
    }
}

impl RowEncoder<'_> {
    /// Returns the value of the used column at `column_index` in each of the ascending `rows`: a
    /// number or a level index, and NaN if it is missing. The features must not be sparse.
    pub fn read_values(&self, column_index: usize, rows: &[usize]) -> Result<Vec<f64>> {
        match self.features.as_array().filter(|_| self.bindings.is_empty()) {
            Some(array) => Ok(rows.iter().map(|&row| array.get_value(row, column_index)).collect()),
            None => find_binding(&self.bindings, column_index).read_values(rows),
        }
    }
}

impl Encoder {
    /// Fits an encoder of only the column `name` of `table`, as numbers or else as categories.
    pub fn fit_single_column(table: &Table, name: &str) -> Result<Self> {
        let mut column = table.copy_column(table.find_column(name)?);
        let (indices, labels) = (Vec::from_iter(0..table.rows()), vec![0; table.rows()]);
        let rows = TrainingRows { indices: &indices, labels: &labels, weights: None };
        let fit_column =
            |table: &Table| Self::fit(&table.as_features()?, rows, EncodingMode::Plain, 1);
        let is_usable = |encoder: &Self| {
            encoder.columns[0].coding.is_used() && !encoder.columns[0].coding.is_text()
        };
        match fit_column(&column) {
            Ok(encoder) if is_usable(&encoder) => Ok(encoder),
            _ => {
                column = column.categorical(name)?;
                fit_column(&column)
            }
        }
    }
}
