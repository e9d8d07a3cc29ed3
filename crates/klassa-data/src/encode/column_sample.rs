//! The values of a column in a sample of rows, for profiles and for checks of the labels.

use super::{coding::Coding, column_binding::ColumnBinding};
use crate::{error::Result, hash::mix_hash};

/// The sample size for most columns.
const SMALL_SAMPLE_SIZE: usize = 4096;

/// The sample size for a column whose values may each occur only a few times.
const LARGE_SAMPLE_SIZE: usize = 200_000;

/// Integers with a range above this may be identifiers that each occur only a few times.
const MAX_DENSE_INTEGER_RANGE: f64 = 1000.0;

/// Returns sampled `rows` with their values: a number, a level index or `UNKNOWN_LEVEL`, and NaN
/// for a missing value.
pub(super) fn sample_column(
    binding: &ColumnBinding<'_>,
    rows: &[usize],
) -> Result<Vec<(usize, f64)>> {
    let has_rare_values = match binding.coding {
        Coding::Number(numbers) => numbers.summary.is_some_and(|summary| {
            numbers.dates
                || (summary.is_integer && summary.max - summary.min > MAX_DENSE_INTEGER_RANGE)
        }),
        Coding::Words { levels, .. } => levels.len() > 100,
        Coding::Text { .. } => false,
        _ => true,
    };
    let sample_size = if has_rare_values { LARGE_SAMPLE_SIZE } else { SMALL_SAMPLE_SIZE };
    // One pseudorandom row of each stride avoids aliasing with any period in the rows.
    let select_row = |(index, stride): (usize, &[usize])| {
        stride[mix_hash(0, index as u64) as usize % stride.len()]
    };
    let rows: Vec<_> =
        rows.chunks(rows.len().div_ceil(sample_size).max(1)).enumerate().map(select_row).collect();
    Ok(rows.iter().copied().zip(binding.read_values(&rows)?).collect())
}
