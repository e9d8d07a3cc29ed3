//! Hashes of rows that depend only on the values that a model reads.

use super::{encoder::Encoder, row_encoder::RowEncoder};
use crate::{error::Result, features::Features, hash::create_salted_hasher, parallel};

/// The rows in one parallel task.
const TASK_ROW_COUNT: usize = 4096;

impl Encoder {
    /// Returns a hash of each row of `features`, which is equal for rows with equal values in the
    /// used columns. It does not depend on column names or on the notation of the values.
    pub fn hash_rows(&self, features: &Features<'_>, thread_count: usize) -> Result<Vec<u64>> {
        let (row_encoder, row_count) = (self.bind_features(features)?, features.row_count());
        let mut hashes = vec![0; row_count];
        let tasks = hashes.chunks_mut(TASK_ROW_COUNT).enumerate();
        let results = parallel::map(thread_count, tasks, |(index, hashes)| {
            row_encoder.hash_rows(index * TASK_ROW_COUNT, hashes)
        });
        results.into_iter().collect::<Result<()>>().map(|()| hashes)
    }
}

impl RowEncoder<'_> {
    /// Adds the hash of each value to that of its row. The rows start at `first_row`.
    fn hash_rows(&self, first_row: usize, hashes: &mut [u64]) -> Result<()> {
        let rows = first_row..first_row + hashes.len();
        if !self.bindings.is_empty() {
            return self
                .bindings
                .iter()
                .try_for_each(|binding| binding.add_hashes(rows.clone(), hashes));
        }
        let encoded = self.encode(rows, &mut Vec::new())?;
        let column_hashers: Vec<_> =
            (0..encoded.dense.column_count as u64).map(create_salted_hasher).collect();
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = match &encoded.tokens {
                Some(tokens) => sum_hashes(
                    tokens
                        .row(row)
                        .iter()
                        .map(|&(column, value)| (create_salted_hasher(column.into()), value)),
                ),
                None => sum_hashes(
                    column_hashers.iter().zip(encoded.dense.get_row(row).iter().copied()),
                ),
            };
        }
        Ok(())
    }
}

/// Skips zeros, so that a sparse row has the hash of its dense form. It does so without a branch,
/// which an image would mispredict.
fn sum_hashes(entries: impl Iterator<Item = (impl Fn(u64) -> u64, f32)>) -> u64 {
    entries.fold(0, |sum, (hasher, value)| {
        sum.wrapping_add(hasher(f64::from(value).to_bits()) * u64::from(value != 0.0))
    })
}
