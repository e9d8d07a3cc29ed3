//! Gaussian noise on the output of a layer, and the penalty on it.

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, ROW_ALIGNMENT, View, ViewMut,
    math::{apply_dropout, load, splat, store, vector_offsets},
    update::apply_penalties,
};
use crate::Dropout;

/// Single-threaded, because `samples` come from one generator.
pub(crate) fn add_noise(
    cpu: &Cpu,
    mut values: ViewMut<'_>,
    mut samples: impl Iterator<Item = f32>,
    dropout: Option<Dropout>,
) {
    let [row_count, column_count] = values.shape;
    for index in 0..row_count {
        let row = &mut values.row(index)[..column_count.next_multiple_of(ROW_ALIGNMENT)];
        row[..column_count].iter_mut().zip(&mut samples).for_each(|(value, noise)| *value += noise);
        if let Some(dropout) = &dropout {
            dispatch!(cpu.level, simd => apply_dropout(simd, dropout, [index, 0], row));
        }
    }
}

/// Returns the sum of `l1`·|h| + ½`l2`·h² over `outputs`, and writes its `gradient`.
pub(crate) fn differentiate_penalty(
    cpu: &Cpu,
    outputs: View<'_>,
    coefficients: [f32; 2],
    mut gradient: ViewMut<'_>,
) -> f64 {
    #[inline(always)]
    fn differentiate_row<S: Simd>(
        simd: S,
        (outputs, len): (&[f32], usize),
        [l1, l2]: [f32; 2],
        gradient: &mut [f32],
    ) -> f32 {
        for offset in vector_offsets::<S>(outputs.len()) {
            let (zero, output) = (splat(simd, 0.0), load(simd, outputs, offset));
            store::<S>(apply_penalties(simd, zero, output, 1.0, l1, l2), gradient, offset);
        }
        let terms =
            outputs[..len].iter().map(|output| output.abs() * (l1 + l2 / 2.0 * output.abs()));
        terms.fold(0.0, f32::algebraic_add)
    }
    let [row_count, column_count] = outputs.shape;
    let sum_row = |row| {
        let (outputs, gradient) = ((outputs.row(row), column_count), gradient.row(row));
        dispatch!(cpu.level, simd => f64::from(differentiate_row(simd, outputs, coefficients, gradient)))
    };
    (0..row_count).map(sum_row).sum()
}
