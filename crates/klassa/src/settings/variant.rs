//! The hyperparameters that can differ between the members of one training loop.

use serde::{Deserialize, Serialize};

/// A deviation from the default hyperparameters. It never changes a setting that the user gave. The
/// serialised field names are part of checkpoint format 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variant {
    #[serde(rename = "learning_rate")]
    pub learning_rate_factor: f64,
    #[serde(rename = "weight_decay")]
    pub weight_decay_factor: f64,
    #[serde(rename = "dropout")]
    pub dropout_factor: f64,
    /// The L1 penalty on the input scales, times the square root of the row count.
    #[serde(rename = "input_l1")]
    pub input_l1: f64,
    /// The factor of the learning rate of the categorical embeddings.
    #[serde(rename = "category_rate")]
    pub category_rate_factor: f64,
    /// Added to the smoothness of the numeric embeddings.
    #[serde(rename = "smoothness")]
    pub smoothness_offset: f64,
}

impl Variant {
    /// The default hyperparameters, which suit data with many informative columns.
    pub const BASE: Self = Self {
        learning_rate_factor: 1.0,
        weight_decay_factor: 1.0,
        dropout_factor: 1.0,
        input_l1: 0.0,
        category_rate_factor: 1.0,
        smoothness_offset: 0.0,
    };

    /// Suits noisy data: it switches off useless columns, and cannot memorise categories.
    const SPARSE: Self = Self {
        weight_decay_factor: 0.6,
        dropout_factor: 3.2,
        input_l1: 0.07,
        category_rate_factor: 0.0,
        smoothness_offset: 0.1,
        ..Self::BASE
    };

    /// Suits small data with many informative columns.
    const SMOOTH: Self = Self {
        learning_rate_factor: 1.4,
        weight_decay_factor: 0.45,
        dropout_factor: 2.5,
        smoothness_offset: 0.5,
        ..Self::BASE
    };

    /// Suits data with only a few informative columns.
    const VERY_SPARSE: Self =
        Self { dropout_factor: 2.0, input_l1: 0.18, category_rate_factor: 0.1, ..Self::SPARSE };

    /// Each effort level trains a prefix of these.
    pub const PORTFOLIO: [Self; 4] = [Self::BASE, Self::SPARSE, Self::SMOOTH, Self::VERY_SPARSE];
}
