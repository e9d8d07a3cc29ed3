//! The entries that a checkpoint adds to a model file. The keys are frozen.

use klassa_model::Param;
use klassa_train::TrainingProgress;
use serde::{Deserialize, Serialize};

use crate::{
    classifier::Classifier,
    error::Result,
    model_file::{Container, serialize_json},
};

const PROGRESS_KEY: &str = "progress";
const BASE_FINGERPRINT_KEY: &str = "fit";
const FULL_FINGERPRINT_KEY: &str = "fit_full";
const RUN_KIND_KEY: &str = "run";

/// Which run of a fit wrote a checkpoint. A fit with a time order has two.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum RunKind {
    #[serde(rename = "single")]
    Single,
    #[serde(rename = "before_refit")]
    BeforeRefit,
    #[serde(rename = "refit")]
    Refit,
}

impl RunKind {
    /// Reads the kind, which format 1 does not have.
    pub fn read(contents: &Container<'_>) -> Self {
        contents.parse_metadata_entry(RUN_KIND_KEY).unwrap_or(Self::Single)
    }
}

fn format_state_tensor_name(matrix_index: usize) -> String {
    format!("state/{matrix_index}")
}

/// The training state between two epochs.
pub(super) struct StoredCheckpoint {
    pub progress: TrainingProgress,
    /// Each member's latest parameters, its optimiser moments and any moving averages.
    pub state: Vec<Param>,
}

/// The hexadecimal SHA-256 hashes that identify a fit.
#[derive(Clone)]
pub(super) struct Fingerprints {
    /// Covers the settings, the validation rows and the first training shard.
    pub base: String,
    /// Also covers the other shards, the split and the warm-start model. Format 1 does not have it.
    pub full: Option<String>,
}

impl StoredCheckpoint {
    /// `matrices` yields the shape and the values of each state matrix.
    pub fn new(
        progress: TrainingProgress,
        matrices: impl Iterator<Item = ([usize; 2], Vec<f32>)>,
    ) -> Self {
        let create_tensor = |(matrix_index, (shape, values)): (usize, ([usize; 2], _))| Param {
            name: format_state_tensor_name(matrix_index),
            shape: shape.into(),
            values,
        };
        Self { progress, state: matrices.enumerate().map(create_tensor).collect() }
    }

    /// Reads a checkpoint whose number of state matrices `count_matrices` returns.
    pub fn read(
        contents: &Container<'_>,
        count_matrices: impl Fn(&TrainingProgress) -> usize,
    ) -> Result<Self, String> {
        let progress = contents.parse_metadata_entry(PROGRESS_KEY)?;
        let read_tensor =
            |matrix_index| contents.read_tensor(&format_state_tensor_name(matrix_index));
        Ok(Self {
            state: (0..count_matrices(&progress)).map(read_tensor).collect::<Result<_, _>>()?,
            progress,
        })
    }

    pub fn into_entries(self) -> CheckpointEntries {
        CheckpointEntries {
            metadata: vec![(PROGRESS_KEY, serialize_json(&self.progress))],
            tensors: self.state,
        }
    }
}

/// The state that a checkpoint adds to a model file.
pub(crate) struct CheckpointEntries {
    pub metadata: Vec<(&'static str, String)>,
    pub tensors: Vec<Param>,
}

impl CheckpointEntries {
    /// Returns the model file of `best_model` with these entries and the identity of the fit added.
    pub(super) fn serialize(
        mut self,
        best_model: &Classifier,
        Fingerprints { base, full }: Fingerprints,
        run_kind: RunKind,
    ) -> Result<Vec<u8>> {
        self.metadata.extend([
            (RUN_KIND_KEY, serialize_json(&run_kind)),
            (BASE_FINGERPRINT_KEY, serialize_json(&base)),
        ]);
        self.metadata.extend(full.map(|hash| (FULL_FINGERPRINT_KEY, serialize_json(&hash))));
        best_model.serialize_with_extras(self.metadata, self.tensors)
    }
}

impl Fingerprints {
    pub fn read(contents: &Container<'_>) -> Result<Self, String> {
        let base = contents.parse_metadata_entry(BASE_FINGERPRINT_KEY).map_err(|_| {
            format!("the file is a model, and not a checkpoint: it has no `{BASE_FINGERPRINT_KEY}` metadata key")
        })?;
        Ok(Self { base, full: contents.parse_metadata_entry(FULL_FINGERPRINT_KEY).ok() })
    }

    /// Returns the first pair of hashes that differ, as `[self, other]`. The full hashes are compared
    /// only if both are present.
    pub fn find_mismatch<'a>(&'a self, other: &'a Self) -> Option<[&'a String; 2]> {
        let full_hashes = self.full.as_ref().zip(other.full.as_ref());
        let mut hash_pairs = std::iter::once((&self.base, &other.base)).chain(full_hashes);
        hash_pairs.find(|(left, right)| left != right).map(Into::into)
    }
}
