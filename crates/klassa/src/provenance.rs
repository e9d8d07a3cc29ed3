//! The record of how a model was made.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::decision::RowSketch;

/// What a model was trained on and with. It has no time or path, so equal fits give equal files.
/// The serialised field names are part of model format 2.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The version of Klassa that trained the model.
    #[serde(rename = "version")]
    pub version: String,
    /// The `seed` setting.
    #[serde(rename = "seed")]
    pub seed: u64,
    /// The weight of each class in class order, if `class_weight` was set.
    #[serde(rename = "class_weights")]
    pub class_weights: Option<Vec<f64>>,
    /// The number of rows, including those that were held out.
    #[serde(rename = "row_count")]
    pub row_count: usize,
    /// A SHA-256 hash of the used values and the label of each row, in order. It does not depend on
    /// the file format.
    #[serde(rename = "data_hash")]
    pub data_hash: String,
}

/// Computes [`Provenance::data_hash`], and a sketch of the rows.
#[derive(Clone, Default)]
pub(crate) struct DataHasher {
    hasher: Sha256,
    sketch: RowSketch,
}

impl DataHasher {
    /// Adds the rows at `row_indices`.
    pub fn add_rows(&mut self, row_indices: &[usize], row_hashes: &[u64], labels: &[u32]) {
        for indices in row_indices.chunks(4096) {
            let mut bytes = vec![[0; 12]; indices.len()];
            for (bytes, &row) in bytes.iter_mut().zip(indices) {
                bytes[..8].copy_from_slice(&row_hashes[row].to_le_bytes());
                bytes[8..].copy_from_slice(&labels[row].to_le_bytes());
            }
            self.sketch.add_hashes(indices.iter().map(|&row| row_hashes[row]));
            self.hasher.update(bytes.as_flattened());
        }
    }

    /// Adds the result of `finish` for the next part of the rows.
    pub fn add_part(&mut self, (hash, sketch): (String, RowSketch)) {
        self.hasher.update(hash);
        self.sketch.merge(sketch);
    }

    pub fn finish(self) -> (String, RowSketch) {
        (format!("sha256:{}", hex::encode(self.hasher.finalize())), self.sketch)
    }
}
