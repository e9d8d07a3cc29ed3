//! Limits the numeric embeddings of a table with many columns, where they would cost more than the
//! rest of the network.

use super::coding::{Coding, Column, Numbers};

/// At most this many columns have a numeric embedding. The limit falls by one for each further column.
const MAX_EMBEDDED_COLUMN_COUNT: usize = 200;

/// Scaling hides a quarter of a column's values if their range is below this fraction of that of
/// another quarter.
const MIN_SPREAD_RATIO: f32 = 0.02;

/// Returns the maximum number of numeric embeddings in a table of `column_count` columns.
pub fn count_numeric_embeddings(column_count: usize) -> usize {
    column_count.min((2 * MAX_EMBEDDED_COLUMN_COUNT).saturating_sub(column_count))
}

/// Keeps the embeddings of the most skewed columns. Any other very skewed column is scaled by rank.
pub(super) fn limit_numeric_embeddings(columns: &mut [Column]) {
    let max_count =
        count_numeric_embeddings(columns.iter().filter(|column| column.coding.is_used()).count());
    let mut embedded: Vec<_> = (columns.iter_mut())
        .filter_map(|column| match &mut column.coding {
            Coding::Number(numbers) if !numbers.knots.is_empty() => {
                Some((measure_spread_ratio(numbers), numbers))
            }
            _ => None,
        })
        .collect();
    embedded.sort_by(|left, right| left.0.total_cmp(&right.0));
    for (spread_ratio, numbers) in embedded.into_iter().skip(max_count) {
        let knots = std::mem::take(&mut numbers.knots);
        if spread_ratio < MIN_SPREAD_RATIO {
            numbers.rank_knots = knots;
        }
    }
}

/// Returns the smallest scaled range of a quarter of the knots, divided by the largest.
fn measure_spread_ratio(numbers: &Numbers) -> f32 {
    let last_index = numbers.knots.len() - 1;
    let interval_count = last_index.min(4);
    let get_input =
        |index: usize| numbers.scale_value(numbers.knots[index * last_index / interval_count]);
    let spreads = (0..interval_count).map(|index| get_input(index + 1) - get_input(index));
    spreads.clone().fold(f32::INFINITY, f32::min) / spreads.fold(f32::MIN_POSITIVE, f32::max)
}
