//! Uniform sampling of a file's rows within a memory limit.

use std::hash::BuildHasher;

use foldhash::{HashSet, quality::FixedState};

use super::{chunk::Chunk, data_file::DataFile};
use crate::{Dataset, Error, Labels, MAX_CLASS_COUNT, Result, table::Cells};

/// A sample with at most this many rows, plus one per class, is not reduced further.
const MIN_SAMPLE_ROW_COUNT: usize = 1000;

/// All rows of a file if they fit in the memory limit, and otherwise a uniform sample.
#[derive(Debug)]
pub struct Sample {
    /// The sampled rows, which include at least one row of every class.
    pub data: Dataset<Chunk>,
    /// The row count of the entire file.
    pub total_row_count: usize,
}

impl DataFile {
    /// Reads the file and retains at most about `max_byte_count` bytes. The selection is deterministic.
    pub fn sample(&self, max_byte_count: usize) -> Result<Sample> {
        let (rows, total_row_count) = self.sample_chunks(max_byte_count, true)?;
        Ok(Sample { data: self.labelled(rows)?, total_row_count })
    }

    /// Like [`DataFile::sample`], for a file that need not have labels.
    pub fn sample_unlabelled(&self, max_byte_count: usize) -> Result<Chunk> {
        Ok(self.sample_chunks(max_byte_count, false)?.0)
    }

    /// Returns the retained rows and the row count of the file.
    fn sample_chunks(&self, max_byte_count: usize, has_labels: bool) -> Result<(Chunk, usize)> {
        let mut sampler = Sampler::default();
        let mut retained: Option<Chunk> = None;
        let attach_labels = |chunk: Chunk| {
            Ok((has_labels.then(|| self.extract_labels(&chunk)).transpose()?, chunk))
        };
        self.each_chunk(usize::MAX, attach_labels, |(labels, mut chunk)| {
            sampler.filter_chunk(&mut chunk, labels.as_ref());
            let retained = match &mut retained {
                Some(retained) => {
                    retained.append(&chunk);
                    retained
                }
                None => retained.insert(chunk),
            };
            if sampler.class_keys.len() > MAX_CLASS_COUNT {
                // Reports the class count error without reading the rest of the file.
                self.extract_labels(retained)?;
            }
            sampler.shrink_sample(retained, max_byte_count);
            retained.table.columns.iter_mut().for_each(Cells::compact);
            Ok::<_, Error>(())
        })?;
        Ok((retained.expect("`each_chunk` yields at least one chunk"), sampler.total_row_count))
    }
}

/// Assigns each row a pseudorandom rank, and retains the rows whose rank is at most a threshold.
struct Sampler {
    /// Halved whenever the retained rows exceed the memory limit.
    rank_threshold: u64,
    retained_ranks: Vec<u64>,
    class_keys: HashSet<String>,
    total_row_count: usize,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            rank_threshold: u64::MAX,
            retained_ranks: Vec::new(),
            class_keys: HashSet::default(),
            total_row_count: 0,
        }
    }
}

impl Sampler {
    /// Ranks the rows of `chunk`, the next of the file, and removes those above the threshold.
    fn filter_chunk(&mut self, chunk: &mut Chunk, labels: Option<&Labels>) {
        let row_indices = (self.total_row_count as u64..).take(chunk.rows());
        let mut ranks: Vec<_> =
            row_indices.map(|index| FixedState::default().hash_one(index)).collect();
        if let Some((spellings, spelling_indices)) = labels.map(Labels::get_spellings) {
            let mut is_new_class: Vec<_> =
                spellings.iter().map(|text| self.class_keys.insert(text.clone())).collect();
            // The first row of each spelling of a label has rank 0, so it is always retained.
            for (rank, &label) in ranks.iter_mut().zip(spelling_indices) {
                if std::mem::take(&mut is_new_class[label as usize]) {
                    *rank = 0;
                }
            }
        }
        self.total_row_count += chunk.rows();
        if self.rank_threshold < u64::MAX {
            apply_threshold(chunk, &mut ranks, self.rank_threshold);
        }
        self.retained_ranks.append(&mut ranks);
    }

    /// Lowers the threshold until `retained` fits in `max_byte_count` or has the minimum row count.
    fn shrink_sample(&mut self, retained: &mut Chunk, max_byte_count: usize) {
        while retained.estimate_memory_usage() > max_byte_count
            && retained.rows() > self.class_keys.len() + MIN_SAMPLE_ROW_COUNT
        {
            self.rank_threshold /= 2;
            apply_threshold(retained, &mut self.retained_ranks, self.rank_threshold);
        }
    }
}

/// Removes the rows whose rank exceeds `threshold` from `chunk` and from `ranks`.
fn apply_threshold(chunk: &mut Chunk, ranks: &mut Vec<u64>, threshold: u64) {
    let row_indices: Vec<_> = (0..ranks.len()).filter(|&index| ranks[index] <= threshold).collect();
    chunk.retain_rows(&row_indices);
    ranks.retain(|&rank| rank <= threshold);
}
