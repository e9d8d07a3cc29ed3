//! Selects the rows that the target encoding is fitted on, and which of them must stay together.

use klassa_data::{CrossFitted, CrossFitting, Encoder, mix_hash};

use super::{file_source::StreamedFile, inputs::FitInputs, splits::RowSplit};
use crate::error::Result;

/// The inputs that training uses in place of those of the target encoding.
#[derive(Default)]
pub(super) struct TargetInputs {
    pub cross_fitted: CrossFitted,
    /// The rows that have them.
    pub row_indices: Vec<usize>,
}

/// Fits the target encoding of `encoder` on the rows of `split`.
pub(super) fn fit_target_encoding(
    encoder: &mut Encoder,
    inputs: &FitInputs<'_>,
    (split, class_count): (&RowSplit, usize),
    streamed_file: Option<StreamedFile<'_>>,
    thread_count: usize,
) -> Result<TargetInputs> {
    if inputs.resumed_encoder.is_some() {
        return Ok(Default::default());
    }
    let data = &inputs.training;
    // A streamed row is recognised by its hash, so equal rows must have equal inputs.
    let is_by_index = split.has_natural_repeats && data.groups.is_none() && streamed_file.is_none();
    let row_numbers = is_by_index.then(|| Vec::from_iter(0..split.row_hashes.len() as u64));
    let (row_indices, validation_rows) = match streamed_file {
        Some(file) => (select_sample_rows(encoder, split, file), &[][..]),
        None => (split.all_rows.row_indices.clone(), &split.validation_rows[..]),
    };
    let fitting = CrossFitting {
        row_indices: &row_indices,
        labels: &split.all_rows.labels,
        weights: split.all_rows.weights.as_deref(),
        class_count,
        validation_rows,
        row_hashes: &split.row_hashes,
        unit_keys: row_numbers.as_ref().or(split.unit_keys.as_ref()).unwrap_or(&split.row_hashes),
        selects_key_features: inputs.is_default_model
            && (is_by_index || !split.has_natural_repeats),
        thread_count,
    };
    let cross_fitted =
        encoder.fit_target_encoding(&data.features, &fitting, inputs.warm_start.is_some())?;
    Ok(TargetInputs { cross_fitted, row_indices })
}

/// Returns the training rows of the sample of `file`, or as many as the memory for text allows.
fn select_sample_rows(encoder: &Encoder, split: &RowSplit, file: StreamedFile<'_>) -> Vec<usize> {
    let mut rows = split.all_rows.without_rows(&split.validation_rows.concat()).row_indices;
    let row_byte_count = encoder.estimate_corpus_bytes();
    let fraction = file.corpus_byte_budget as f64 / (row_byte_count * rows.len()) as f64;
    rows.retain(|&row| mix_hash(4, split.row_hashes[row]) as f64 <= fraction * u64::MAX as f64);
    rows
}
