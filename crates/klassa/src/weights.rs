//! Conversion of caller-supplied row weights.

/// Returns `weights` as `f64` values.
pub(crate) fn convert_weights_to_f64(weights: &[impl Into<f64> + Copy]) -> Vec<f64> {
    weights.iter().map(|&weight| weight.into()).collect()
}
