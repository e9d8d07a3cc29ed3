//! The training and validation rows of a member.

use std::{fmt::Debug, sync::Arc};

use klassa_data::{EncodedFeatures, InputOverrides};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::batch_loader::BatchRows;

/// A subset of the rows of an encoded dataset. Training and validation sets can share the dataset.
#[derive(Clone, Debug, Default)]
pub struct Examples<'a> {
    /// The network inputs of the whole dataset.
    pub inputs: Arc<EncodedFeatures<'a>>,
    /// The inputs that differ between the members.
    pub overrides: Option<InputOverrides>,
    /// The class index of each row, which must be less than the network's output count.
    pub labels: Arc<[u32]>,
    /// The loss weight of each row. `None` means 1 for every row.
    pub weights: Option<Arc<[f32]>>,
    /// The indices of the selected rows; at least one.
    pub row_indices: Vec<usize>,
}

impl Examples<'_> {
    pub(crate) fn select_batch<'b>(&'b self, rows: &'b [usize]) -> BatchRows<'b> {
        BatchRows { features: &self.inputs, overrides: self.overrides.as_ref(), rows }
    }
}

impl Serialize for Examples<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&*self.inputs, &self.overrides, &*self.labels, self.weights.as_deref(), &self.row_indices)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Examples<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (inputs, overrides, labels, weights, row_indices) =
            <(_, _, Vec<_>, Option<Vec<_>>, _)>::deserialize(deserializer)?;
        Ok(Self {
            inputs: Arc::new(inputs),
            overrides,
            labels: labels.into(),
            weights: weights.map(Into::into),
            row_indices,
        })
    }
}

/// [`Examples`] that store one bit for each row instead of its index, since every member has its own.
#[derive(Debug)]
pub struct CompactExamples<'a> {
    /// It has no `row_indices`.
    pub(crate) dataset: Examples<'a>,
    row_bits: Vec<u64>,
    row_count: usize,
}

impl<'a> From<Examples<'a>> for CompactExamples<'a> {
    fn from(mut dataset: Examples<'a>) -> Self {
        let row_indices = std::mem::take(&mut dataset.row_indices);
        let mut row_bits = vec![0; dataset.labels.len().div_ceil(64)];
        row_indices.iter().for_each(|&row| row_bits[row / 64] |= 1 << (row % 64));
        Self { dataset, row_bits, row_count: row_indices.len() }
    }
}

impl<'a> CompactExamples<'a> {
    /// Returns the examples, with their rows in ascending order.
    pub fn to_examples(&self) -> Examples<'a> {
        let mut row_indices = Vec::with_capacity(self.row_count);
        for (index, mut bits) in self.row_bits.iter().copied().enumerate() {
            while bits != 0 {
                row_indices.push(64 * index + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
        Examples { row_indices, ..self.dataset.clone() }
    }
}

/// A training set that is loaded into memory one shard at a time.
pub trait ShardSource: Debug + Send + Sync {
    /// Returns the row count of each shard.
    fn list_row_counts(&self) -> Vec<usize>;

    /// Returns the number of dense values and the number of category indices per row.
    fn column_counts(&self) -> [usize; 2];

    /// Loads the shard at `shard_index`, with all its rows selected.
    fn load_shard(&self, shard_index: usize) -> klassa_data::Result<Examples<'static>>;
}

/// The storage of a member's training set.
#[derive(Debug)]
pub enum TrainingSource<'a> {
    /// All rows are in memory, and form a single shard.
    Memory(CompactExamples<'a>),
    /// The rows are in shards, each of which is a representative sample of the training set.
    Shards(Arc<dyn ShardSource>),
}

impl<'a> TrainingSource<'a> {
    /// Returns the row count of each shard.
    pub(crate) fn list_row_counts(&self) -> Vec<usize> {
        match self {
            Self::Memory(examples) => vec![examples.row_count],
            Self::Shards(shards) => shards.list_row_counts(),
        }
    }

    /// Returns the number of dense values and category indices per row, which is 0 for sparse rows.
    pub(crate) fn count_columns(&self) -> usize {
        let [value_count, category_count] = match self {
            Self::Memory(examples) => examples.dataset.inputs.column_counts(),
            Self::Shards(shards) => shards.column_counts(),
        };
        value_count + category_count
    }

    pub(crate) fn load_shard(&self, shard_index: usize) -> klassa_data::Result<Examples<'a>> {
        match self {
            Self::Memory(examples) => Ok(examples.to_examples()),
            Self::Shards(shards) => shards.load_shard(shard_index),
        }
    }
}
