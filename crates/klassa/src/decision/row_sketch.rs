//! A small sample of row hashes, by which training rows are recognised later.

use serde::{Deserialize, Serialize};

/// The number of retained hashes.
const SKETCH_LENGTH: usize = 256;

/// The smallest distinct hashes of a set of rows, in ascending order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct RowSketch(Vec<u64>);

impl RowSketch {
    pub fn add_hashes(&mut self, hashes: impl IntoIterator<Item = u64>) {
        for hash in hashes {
            if self.covers_hash(hash)
                && let Err(index) = self.0.binary_search(&hash)
            {
                self.0.insert(index, hash);
                self.0.truncate(SKETCH_LENGTH);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.add_hashes(other.0);
    }

    /// Returns whether a row with `hash` would be in the sketch if it were in the set.
    fn covers_hash(&self, hash: u64) -> bool {
        self.0.get(SKETCH_LENGTH - 1).is_none_or(|&max_hash| hash <= max_hash)
    }

    /// Returns whether more than half of the rows with `hashes` appear to be in the set.
    pub fn contains_most_rows(&self, hashes: &[u64]) -> bool {
        let covered_hashes = hashes.iter().filter(|&&hash| self.covers_hash(hash));
        2 * covered_hashes.clone().filter(|hash| self.0.binary_search(hash).is_ok()).count()
            > covered_hashes.count()
    }
}
