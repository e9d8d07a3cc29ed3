//! Input validation shared by all metrics.

use crate::error::Error;

/// Returns an error unless `row_count` equals `label_count`.
pub fn check_lengths(row_count: usize, label_count: usize) -> Result<(), Error> {
    if row_count != label_count {
        return Err(Error::Lengths { rows: row_count, labels: label_count });
    }
    Ok(())
}

/// Returns an error unless `weights` has `row_count` elements, each in `[0, f32::MAX]`.
pub fn check_weights(row_count: usize, weights: &[f64]) -> Result<(), Error> {
    if weights.len() != row_count {
        return Err(Error::WeightCount { rows: row_count, weights: weights.len() });
    }
    match weights.iter().position(|weight| !(0.0..=f32::MAX.into()).contains(weight)) {
        Some(row) => Err(Error::BadWeight { row, weight: weights[row] }),
        None => Ok(()),
    }
}

/// Returns an error unless `scores` is a finite row-major matrix with `output_count` columns, and
/// each row has a label less than `class_count` and a valid weight.
pub(crate) fn check_scores(
    scores: &[f32],
    output_count: usize,
    labels: &[u32],
    class_count: usize,
    weights: Option<&[f64]>,
) -> Result<(), Error> {
    if output_count == 0 || !scores.len().is_multiple_of(output_count) {
        return Err(Error::PartialRow { logits: scores.len(), classes: output_count });
    }
    check_lengths(scores.len() / output_count, labels.len())?;
    weights.map_or(Ok(()), |weights| check_weights(labels.len(), weights))?;
    if let Some(index) = scores.iter().position(|score| !score.is_finite()) {
        return Err(Error::NotFinite { row: index / output_count });
    }
    if let Some(row) = labels.iter().position(|&label| label as usize >= class_count) {
        let label = labels[row].into();
        return Err(Error::LabelOutOfRange { row, label, classes: class_count });
    }
    Ok(())
}
