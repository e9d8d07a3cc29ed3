//! The cross-fitted inputs of the rows of a streamed file that its target encoding was fitted on.

use std::collections::HashMap;

use klassa_data::{EncodedFeatures, Encoder, InputOverrides};
use serde::{Deserialize, Serialize};

use super::data_plan::DataPlan;

/// Finds the cross-fitted inputs of a row of the file by the hash of its features.
#[derive(Serialize, Deserialize)]
pub(super) struct SampleInputs {
    overrides: Option<InputOverrides>,
    rows_by_hash: HashMap<u64, usize>,
}

impl SampleInputs {
    pub fn new(plan: &DataPlan<'_>) -> Self {
        let overrides =
            plan.target_inputs.cross_fitted.create_overrides(0, plan.encoder.get_target_offset());
        let rows = plan.target_inputs.row_indices.iter().filter(|_| overrides.is_some());
        let rows_by_hash = rows.map(|&row| (plan.split.row_hashes[row], row)).collect();
        Self { overrides, rows_by_hash }
    }

    /// Replaces the inputs of each row whose own label is in the target encoding. `hashes` has the
    /// hash of each row of `features`.
    pub fn apply_to(&self, encoder: &Encoder, features: &mut EncodedFeatures<'_>, hashes: &[u64]) {
        let Some(overrides) = &self.overrides else { return };
        let rows = features.dense.values.to_mut().chunks_mut(features.dense.column_count);
        for (inputs, &hash) in rows.zip(hashes) {
            if let Some(&row) = self.rows_by_hash.get(&hash) {
                overrides.apply_to_row(row, inputs);
            } else if encoder.target_encoding().contains_row(hash) {
                inputs[overrides.offset..][..overrides.values.column_count].fill(0.0);
            }
        }
    }
}
