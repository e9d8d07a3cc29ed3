//! Iterates over one member's training batches for one epoch.

use std::ops::Range;

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::examples::{Examples, TrainingSource};

pub(crate) struct BatchCursor<'a> {
    /// The generator of all the member's random numbers in this epoch.
    pub rng: Xoshiro256PlusPlus,
    is_shuffled: bool,
    remaining_shards: std::vec::IntoIter<usize>,
    shard: Option<Examples<'a>>,
    /// The current batch, as a range of the row indices of `shard`.
    batch: Range<usize>,
}

impl<'a> BatchCursor<'a> {
    pub fn new(source: &TrainingSource<'a>, seed: u64, is_shuffled: bool) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let row_counts = source.list_row_counts();
        let mut shard_indices: Vec<_> =
            (0..row_counts.len()).filter(|&index| row_counts[index] > 0).collect();
        if is_shuffled {
            shard_indices.shuffle(&mut rng);
        }
        Self {
            rng,
            is_shuffled,
            remaining_shards: shard_indices.into_iter(),
            shard: None,
            batch: 0..0,
        }
    }

    /// Returns whether the next batch is in a shard that is not loaded yet.
    pub fn needs_next_shard(&self) -> bool {
        self.remaining_shards.len() > 0
            && self.shard.as_ref().is_none_or(|shard| self.batch.end == shard.row_indices.len())
    }

    pub fn load_next_shard(&mut self, source: &TrainingSource<'a>) -> klassa_data::Result<()> {
        // Only one shard is in memory at a time.
        (self.shard, self.batch) = (None, 0..0);
        let index = self.remaining_shards.next().expect("`needs_next_shard` returned true");
        let shard = self.shard.insert(source.load_shard(index)?);
        if self.is_shuffled {
            shard.row_indices.shuffle(&mut self.rng);
        }
        Ok(())
    }

    /// Moves to the next batch of the loaded shard. The batch is empty at the end of the epoch.
    pub fn advance(&mut self, batch_size: usize) {
        let row_count = self.get_shard().row_indices.len();
        self.batch = self.batch.end..row_count.min(self.batch.end.saturating_add(batch_size));
    }

    pub fn get_shard(&self) -> &Examples<'a> {
        self.shard.as_ref().expect("a shard is loaded")
    }

    pub fn get_batch_rows(&self) -> &[usize] {
        &self.get_shard().row_indices[self.batch.clone()]
    }
}
