//! The architecture as stored in format version 1 of the model file.
//!
//! These structs define the stored keys and their order, so no field may be renamed or reordered.
//! The runtime types serialise through them. [`Activation`] is stored by its released names.

use serde::{Deserialize, Serialize};

use crate::activation::Activation;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Architecture {
    pub inputs: usize,
    pub embedding: Option<Embedding>,
    pub layers: Vec<Dense>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Embedding {
    pub curves: usize,
    pub knots: usize,
    pub smoothness: f64,
    pub words: usize,
    pub levels: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dense {
    pub name: String,
    pub width: usize,
    pub activation: Activation,
}
