//! Uploads the rows of a fit to a GPU once, so that a step sends only their indices.

use std::{ops::Range, sync::Arc};

use burn::tensor::Device;
use klassa_data::{EncodedFeatures, Result, RowMajor};
use klassa_kernels::ResidentRows;

use crate::{
    batch_loader::BatchLoader,
    examples::{Examples, ShardSource, TrainingSource},
    member::Member,
};

/// Limits host memory: each device-resident streamed row uses 8 bytes there for its label and weight.
const MAX_STREAMED_ROW_COUNT: usize = 1 << 24;

/// Shards whose features are all on the device.
#[derive(Debug)]
struct ResidentShards {
    /// The labels and weights of all the rows. Its `inputs` are empty.
    examples: Examples<'static>,
    ranges: Vec<Range<usize>>,
}

impl ShardSource for ResidentShards {
    fn list_row_counts(&self) -> Vec<usize> {
        self.ranges.iter().map(Range::len).collect()
    }

    fn column_counts(&self) -> [usize; 2] {
        self.examples.inputs.column_counts()
    }

    fn load_shard(&self, shard_index: usize) -> Result<Examples<'static>> {
        Ok(Examples {
            row_indices: self.ranges[shard_index].clone().collect(),
            ..self.examples.clone()
        })
    }
}

/// Returns a loader with the dense rows of `members` on `device`, for each dataset that fits its memory.
pub(crate) fn upload_rows<M>(
    members: &mut [Member<'_, M>],
    device: &Device,
) -> Result<BatchLoader> {
    let mut loader = BatchLoader::new(device);
    if let TrainingSource::Shards(shards) = &members[0].training
        && let Some((resident_shards, rows)) = upload_shards(&**shards, device)?
    {
        loader.add_resident(&resident_shards.examples.inputs, rows);
        let (original, replacement) = (shards.clone(), Arc::new(resident_shards));
        for member in &mut *members {
            if matches!(&member.training, TrainingSource::Shards(shards) if Arc::ptr_eq(shards, &original))
            {
                member.training = TrainingSource::Shards(replacement.clone());
            }
        }
    }
    for member in members {
        let training = if let TrainingSource::Memory(examples) = &member.training {
            Some(&examples.dataset)
        } else {
            None
        };
        for Examples { inputs, .. } in training.into_iter().chain(&member.validation) {
            if !loader.is_resident(inputs)
                && let Some(rows) =
                    ResidentRows::allocate(inputs.row_count(), inputs.column_counts(), device)
            {
                rows.write_rows(0, &inputs.dense.values, &inputs.categories.values);
                loader.add_resident(inputs, rows);
            }
        }
    }
    Ok(loader)
}

/// Returns the number of feature values of `source` that are resident on a GPU with enough memory.
pub(crate) fn count_resident_values(source: &TrainingSource<'_>) -> usize {
    let row_count = match source {
        TrainingSource::Memory(examples) => examples.dataset.labels.len(),
        TrainingSource::Shards(shards) => count_resident_rows(&**shards),
    };
    row_count * source.count_columns()
}

fn count_resident_rows(shards: &dyn ShardSource) -> usize {
    Some(shards.list_row_counts().iter().sum())
        .filter(|&count| count <= MAX_STREAMED_ROW_COUNT)
        .unwrap_or(0)
}

fn upload_shards(
    shards: &dyn ShardSource,
    device: &Device,
) -> Result<Option<(ResidentShards, ResidentRows)>> {
    let (row_count, column_counts) = (count_resident_rows(shards), shards.column_counts());
    let Some(rows) = ResidentRows::allocate(row_count, column_counts, device) else {
        return Ok(None);
    };
    let (mut labels, mut weights, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..shards.list_row_counts().len() {
        let (shard, first_row) = (shards.load_shard(index)?, labels.len());
        rows.write_rows(first_row, &shard.inputs.dense.values, &shard.inputs.categories.values);
        labels.extend_from_slice(&shard.labels);
        weights.extend_from_slice(shard.weights.as_deref().unwrap_or_default());
        weights.resize(labels.len(), 1.0);
        ranges.push(first_row..labels.len());
    }
    let examples = Examples {
        inputs: Arc::new(EncodedFeatures {
            dense: RowMajor::new(Vec::new(), column_counts[0]),
            categories: RowMajor::new(Vec::new(), column_counts[1]),
            tokens: None,
        }),
        overrides: None,
        labels: labels.into(),
        weights: Some(weights.into()),
        row_indices: Vec::new(),
    };
    Ok(Some((ResidentShards { examples, ranges }, rows)))
}
