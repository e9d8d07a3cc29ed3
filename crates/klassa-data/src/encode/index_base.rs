//! Matching the feature indices of a LIBSVM file with those of a model.

use crate::{
    csr::Csr,
    error::{Error, Hint, Result},
    features::Features,
    schema::ColumnMatching,
};

/// Returns the wrapping offset from the columns of `matrix` to those of a model with `matching`.
///
/// The file has the model's index base, unless its indices fit only the other one.
pub(super) fn compute_index_shift(
    features: &Features<'_>,
    matrix: &Csr,
    matching: ColumnMatching,
) -> Result<u32> {
    let (Some(file), ColumnMatching::Passthrough { column_count, index_base, is_base_fixed }) =
        (matrix.file.as_ref().filter(|file| !file.is_base_declared), matching)
    else {
        return Ok(0);
    };
    let shown_range = file.first_chunk_range.clone().unwrap_or(matrix.get_index_range());
    let file_base = match shown_range.start {
        0 if shown_range.end <= column_count => 0,
        1 if shown_range.end - 1 == column_count && !is_base_fixed => 1,
        _ => index_base,
    };
    let has_index_zero = |&row: &usize| matrix.row(row).iter().any(|&(column, _)| column == 0);
    if file.index_base < file_base
        && let Some(row) = (0..matrix.rows()).find(has_index_zero)
    {
        let message = "index 0, but the feature indices start at 1";
        return Err(
            Error::new(features.format_row_location(row), message).with_hint(Hint::SetIndexBase)
        );
    }
    Ok(file.index_base.wrapping_sub(file_base))
}
