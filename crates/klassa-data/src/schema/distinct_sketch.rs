//! An estimate of how often values repeat, in bounded memory.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The maximum number of sampled values. Up to this many distinct values, the counts are exact.
const MAX_SAMPLE_SIZE: usize = 2048;

/// The exact counts of the values whose hash starts with `zero_bit_count` zeros. The result does not
/// depend on the order of the values, nor on how they are split between merged sketches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct DistinctSketch {
    counts: HashMap<u64, usize>,
    zero_bit_count: u32,
}

impl DistinctSketch {
    #[inline]
    pub fn add_hash(&mut self, hash: u64, count: usize) {
        if hash.leading_zeros() >= self.zero_bit_count {
            *self.counts.entry(hash).or_default() += count;
            while self.counts.len() > MAX_SAMPLE_SIZE {
                self.restrict_sample(self.zero_bit_count + 1);
            }
        }
    }

    fn restrict_sample(&mut self, zero_bit_count: u32) {
        self.zero_bit_count = zero_bit_count;
        self.counts.retain(|hash, _| hash.leading_zeros() >= zero_bit_count);
    }

    pub fn merge(&mut self, other: &Self) {
        self.restrict_sample(self.zero_bit_count.max(other.zero_bit_count));
        other.counts.iter().for_each(|(&hash, &count)| self.add_hash(hash, count));
    }

    /// Estimates the number of distinct values.
    pub fn count_distinct_values(&self) -> usize {
        self.counts.len() << self.zero_bit_count
    }

    /// Returns whether about 90% or more of the `total_count` values occur only once.
    pub fn is_mostly_unique(&self, total_count: usize) -> bool {
        let unique_count = self.counts.values().filter(|&&count| count == 1).count();
        // The sample may miss a very frequent value, which the estimated total reveals.
        let estimated_unique_count = unique_count << self.zero_bit_count;
        10 * unique_count >= 9 * self.counts.values().sum::<usize>()
            && 4 * estimated_unique_count >= 3 * total_count
    }
}
