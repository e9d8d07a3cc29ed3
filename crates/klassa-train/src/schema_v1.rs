//! The training history and progress as stored in format version 1 of model files and checkpoints.
//!
//! These types define the stored keys, their order and the enum values, so no field or variant may
//! be renamed or reordered. The runtime types serialise through them. [`Schedule`] is stored by its
//! released names.

use serde::{Deserialize, Serialize};

use crate::schedule::Schedule;

#[derive(Serialize, Deserialize)]
pub(crate) struct History {
    pub epochs: Vec<Epoch>,
    pub kept: usize,
    pub stop: Stop,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub number: usize,
    pub most_epochs: usize,
    pub learning_rate: f64,
    pub train: Monitors,
    pub valid: Option<Monitors>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<(String, f64)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Monitors {
    pub loss: f64,
    pub err: f64,
    pub acc: f64,
    pub balanced_acc: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibrated_err: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Epochs,
    Patience,
    TimeLimit,
    Requested,
    Diverged,
}

pub(crate) type StoredPart = (usize, Option<(f64, f64)>, bool);

#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The epochs, the scheduler state and the step count of each member.
    pub members: Vec<(Vec<Epoch>, Rate, u64)>,
    pub epochs: Vec<Epoch>,
    /// The number of the best epoch.
    pub kept: usize,
    /// The validation score of the best epoch.
    pub best: Option<(f64, f64)>,
    /// From format 2, for each validation part: the epoch that the other parts select, its score on
    /// them, and whether the state has separate parameters for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<StoredPart>,
}

/// The state of a learning-rate scheduler.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rate {
    pub schedule: Schedule,
    pub peak: f64,
    pub steps: f64,
    pub lowest: f64,
    pub stalled: usize,
}

/// Converts each element of `items` to or from its stored type.
pub(crate) fn convert_elements<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}
