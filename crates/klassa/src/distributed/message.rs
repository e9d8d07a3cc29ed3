//! The tasks, inputs and results that a coordinator and its workers exchange.

use std::sync::Arc;

use klassa_data::{Schema, TableEvidence, TableStatistics, Vocabulary};
use klassa_kernels::Device;
use klassa_model::Architecture;
use klassa_train::{Epoch, Examples, MemberSnapshot, MemberTask};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    prepare::{PartitionSummary, ShardPlan},
};

/// A task, an input or a result. A clone shares its contents.
#[derive(Clone)]
pub struct Message(pub(super) Arc<Contents>);

#[derive(Serialize, Deserialize)]
pub(super) enum Contents {
    /// A task on a partition, with the total row count. It returns `Evidence`.
    CollectEvidence(usize),
    Evidence(TableEvidence),
    /// A task on a partition, which returns `Statistics`.
    CollectStatistics(Schema, Vocabulary),
    Statistics(TableStatistics),
    /// A task on the partition with this index and on a `Plan`. It returns a `Shard`.
    Encode(usize),
    Plan(ShardPlan),
    Shard(Examples<'static>, PartitionSummary),
    /// A task on a `Shard`, which returns its `Summary`.
    Summarize,
    Summary(PartitionSummary),
    /// A task on two `Rows`, or on a `Shard` and the `Trained` that it continues. It returns `Trained`.
    Train(TrainingTask),
    /// A task on the `Trained` of one member on several shards, which returns their mean.
    Average,
    /// Either the features that all members share, or the rest of one member's training set.
    Rows(Examples<'static>),
    /// A member's state, and the monitors of each round of the epoch so far.
    Trained(MemberSnapshot, Vec<Epoch>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TrainingTask {
    pub member: MemberTask,
    pub architecture: Architecture,
    pub device: Device,
    /// For a shard, the multiplier from row weight to loss weight in each class.
    pub class_factors: Vec<f64>,
}

impl From<Contents> for Message {
    fn from(contents: Contents) -> Self {
        Self(contents.into())
    }
}

impl Message {
    /// Serializes the message for another process with the same version of Klassa.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        rmp_serde::to_vec_named(&*self.0).map_err(|error| Error::Cluster(error.to_string()))
    }

    /// Deserializes the result of [`Message::to_bytes`], which is trusted and not validated.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let contents: Contents =
            rmp_serde::from_slice(bytes).map_err(|error| Error::Cluster(error.to_string()))?;
        Ok(contents.into())
    }

    /// Estimates the memory that the message holds, in bytes.
    pub fn estimate_size(&self) -> usize {
        4 * match &*self.0 {
            Contents::Shard(rows, _) | Contents::Rows(rows) => {
                rows.inputs.dense.values.len()
                    + rows.inputs.categories.values.len()
                    + 4 * rows.labels.len()
            }
            Contents::Trained(snapshot, _) => snapshot.matrices.iter().map(Vec::len).sum(),
            _ => 256,
        }
    }
}

pub(super) fn create_protocol_error() -> Error {
    Error::Cluster("a message is not of the kind that its task requires".into())
}
