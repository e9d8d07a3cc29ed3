//! The encoder of sparse rows, whose input count the defaults depend on.

use klassa_data::{Encoder, EncodingMode, Vocabulary};

use super::{file_source::StreamedFile, inputs::FitInputs, labels::LabeledRows};
use crate::{error::Result, settings::Mlp};

/// Returns the encoder if the training rows are sparse. Where most features never occur, only those
/// that do get an input, so that the model's size follows the non-zeros.
pub(super) fn resolve_sparse_encoder(
    settings: &Mlp,
    inputs: &FitInputs<'_>,
    streamed_file: Option<StreamedFile<'_>>,
    (rows, classes): (&LabeledRows, &Vocabulary),
) -> Result<Option<Encoder>> {
    let (features, rows) = (&inputs.training.features, rows.as_training_rows());
    if !features.is_sparse() || inputs.resumed_encoder.is_some() {
        return Ok(None);
    }
    let add_features = |encoder: &Encoder| -> Result<Encoder> {
        let counts = match streamed_file {
            Some(file) => file.count_levels(encoder, classes)?,
            None => encoder.count_levels(features, rows)?,
        };
        Ok(encoder.add_levels(&counts))
    };
    if let Some(model) = inputs.warm_start {
        return model.encoder.list_used_features().map(|_| add_features(model.encoder)).transpose();
    }
    let encoder = Encoder::fit(features, rows, EncodingMode::Plain, 1)?;
    // A sparse file may never use the last feature index.
    if let Some(input_layer) = settings.get_input_layer() {
        return Ok(Some(encoder.with_min_column_count(input_layer.width)));
    }
    let reduced = encoder.without_features().as_ref().map(add_features).transpose()?;
    let reduced = reduced.filter(|reduced| 2 * reduced.input_count() <= encoder.input_count());
    Ok(Some(reduced.unwrap_or(encoder)))
}
