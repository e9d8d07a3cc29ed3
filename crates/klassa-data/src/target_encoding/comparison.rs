//! The comparison of two numeric columns.
//!
//! A network sees each column on its own scale, so it cannot tell that two values are exactly equal,
//! and it barely sees a difference that is small relative to the spread of the columns.

use serde::{Deserialize, Serialize};

use super::count_table::CountTable;
use crate::smooth_clip::clip_smoothly;

/// The inputs that compare two numeric columns: whether they are equal, the sign of their difference,
/// and the scaled difference. The serialised field names are part of model format 2.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The indices of the minuend and the subtrahend.
    pub columns: [usize; 2],
    /// The median difference.
    pub center: f32,
    /// The reciprocal of the median distance from `center`, among the distances above 0.
    pub scale: f32,
}

/// Returns the number of a key, or NaN if it is missing.
pub(super) fn decode_number(key: u32) -> f32 {
    Some(f32::from_bits(key))
        .filter(|number| number.abs() < CountTable::MISSING_NUMBER)
        .unwrap_or(f32::NAN)
}

impl Comparison {
    /// The number of network inputs.
    pub const INPUT_COUNT: usize = 3;

    /// Fits the scaling to the finite `differences`.
    pub(super) fn fit(columns: [usize; 2], differences: impl Iterator<Item = f32>) -> Self {
        let find_median = |mut values: Vec<f32>| {
            let middle = values.len() / 2;
            (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f32::total_cmp).1)
        };
        let differences: Vec<_> = differences.filter(|value| value.is_finite()).collect();
        let center = find_median(differences.clone()).unwrap_or(0.0);
        let distances = differences.iter().map(|value| (value - center).abs());
        let spread = find_median(distances.filter(|distance| distance.is_normal()).collect());
        let scale = spread.map(f32::recip).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        Self { columns, center, scale }
    }

    /// Writes the inputs of a row with these `keys`. They are zero if either number is missing.
    pub(super) fn write_inputs(&self, keys: [u32; 2], inputs: &mut [f32]) {
        let difference = decode_number(keys[0]) - decode_number(keys[1]);
        if difference.is_nan() {
            return inputs.fill(0.0);
        }
        inputs.copy_from_slice(&[
            f32::from(difference == 0.0),
            f32::from(difference > 0.0) - f32::from(difference < 0.0),
            clip_smoothly((difference - self.center) * self.scale),
        ]);
    }
}
