//! Hashes the inputs of a fit, so that only the same fit resumes from its checkpoint.
//!
//! The hashed bytes are part of the checkpoint format: changing them invalidates stored checkpoints.

use klassa_train::Examples;
use sha2::{Digest, Sha256};

use super::stored_schema::Fingerprints;
use crate::{classifier::Classifier, error::Result, prepare::PreparedData};

/// Buffer size at which the pending bytes are hashed.
const FLUSH_BYTE_COUNT: usize = 64 * 1024;

/// Returns the fingerprints of a fit on `row_count` rows.
pub(super) fn compute_fingerprints(
    settings_json: &str,
    data: &PreparedData<'_>,
    row_count: usize,
    warm_start_model: Option<&Classifier>,
) -> Result<Fingerprints> {
    let mut hasher = BufferedHasher::default();
    for validation_set in &data.validation_sets {
        if !data.shares_training_features(validation_set) {
            hasher.add_examples(&validation_set.to_examples(None));
        }
    }
    hasher.add_examples(&data.load_shard(0)?);
    hasher.add_bytes(serde_json::json!([settings_json, &data.classes[..], row_count]).to_string());
    let base = hasher.finish();

    let mut hasher = BufferedHasher::default();
    hasher.add_bytes(&base);
    for shard_index in 1..data.count_shards() {
        hasher.add_examples(&data.load_shard(shard_index)?);
    }
    for validation_set in &data.validation_sets {
        hasher.add_values(&validation_set.rows.row_indices, |row| (row as u64).to_le_bytes());
    }
    hasher.add_bytes(&data.provenance.data_hash);
    if let Some(model) = warm_start_model {
        hasher.add_bytes(model.to_bytes()?);
    }
    Ok(Fingerprints { base, full: Some(hasher.finish()) })
}

/// SHA-256 with an input buffer, which avoids one hasher call per value.
#[derive(Default)]
struct BufferedHasher {
    hasher: Sha256,
    buffer: Vec<u8>,
}

impl BufferedHasher {
    /// Hashes every row of the features, whether selected or not, then the labels and the weights.
    fn add_examples(&mut self, examples: &Examples<'_>) {
        let features = &*examples.inputs;
        for row_index in 0..features.row_count() {
            self.add_values(features.dense.get_row(row_index), f32::to_le_bytes);
            // Format 1 hashes each category index as an `f32`, after the dense values of its row.
            self.add_values(features.categories.get_row(row_index), |index| {
                (index as f32).to_le_bytes()
            });
            if let Some(tokens) = &features.tokens {
                // The token index is the low half, so its bytes precede those of the value.
                self.add_values(tokens.row(row_index), |(token, value)| {
                    (u64::from(value.to_bits()) << 32 | u64::from(token)).to_le_bytes()
                });
            }
        }
        self.add_values(&examples.labels, u32::to_le_bytes);
        self.add_values(examples.weights.as_deref().unwrap_or_default(), f32::to_le_bytes);
    }

    fn add_values<T: Copy, const N: usize>(
        &mut self,
        values: &[T],
        to_bytes: impl Fn(T) -> [u8; N],
    ) {
        self.buffer.extend(values.iter().copied().flat_map(to_bytes));
        if self.buffer.len() >= FLUSH_BYTE_COUNT {
            self.flush();
        }
    }

    fn add_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.flush();
        self.hasher.update(bytes);
    }

    fn flush(&mut self) {
        self.hasher.update(&self.buffer);
        self.buffer.clear();
    }

    fn finish(mut self) -> String {
        self.flush();
        hex::encode(self.hasher.finalize())
    }
}
