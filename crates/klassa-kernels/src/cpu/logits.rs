//! Softmax and argmax of row-major logits without padding.
//!
//! With few classes, rows are transposed so that a vector contains one class of several rows and no
//! lanes are unused.

use fearless_simd::{dispatch, prelude::*};

use super::{
    ROW_ALIGNMENT, detect_simd_level,
    math::{Vector, exp, lane_count, load, splat, store, vector_offsets},
};

/// Rows with up to this many classes are transposed. Longer rows fill at least one vector.
const MAX_TRANSPOSED_CLASS_COUNT: usize = ROW_ALIGNMENT;

/// Converts finite row-major `logits` with `class_count` columns to probabilities, in place.
pub fn softmax_rows(logits: &mut [f32], class_count: usize) {
    dispatch!(detect_simd_level(), simd => match class_count {
        ..=MAX_TRANSPOSED_CLASS_COUNT => softmax_transposed_rows(simd, logits, class_count),
        _ => for row in logits.chunks_exact_mut(class_count) {
            softmax_single_row(simd, row);
        },
    });
}

/// Converts row-major `probabilities` to `outputs`, in which each row sums to 1 in `f64`.
pub fn widen_probabilities(probabilities: &[f32], class_count: usize, outputs: &mut [f64]) {
    dispatch!(detect_simd_level(), _simd => {
        let rows = probabilities.chunks_exact(class_count).zip(outputs.chunks_exact_mut(class_count));
        for (row, outputs) in rows {
            let sum = row.iter().fold(0.0f64, |sum, &value| sum.algebraic_add(value.into()));
            // The sum is within about 1e-6 of 1, so this series for its reciprocal is exact in `f64`.
            let factor = 1.0 + (1.0 - sum) * (2.0 - sum);
            outputs.iter_mut().zip(row).for_each(|(output, &value)| *output = f64::from(value) * factor);
        }
    });
}

/// Writes the argmax of each row of `logits` to `class_indices`. Ties resolve to the lowest index.
/// A row with a NaN, or with both infinities, gets `u32::MAX`.
pub fn argmax_rows(logits: &[f32], class_count: usize, class_indices: &mut [u32]) {
    assert_eq!(logits.len(), class_count * class_indices.len());
    dispatch!(detect_simd_level(), simd => match class_count {
        ..=MAX_TRANSPOSED_CLASS_COUNT =>
            argmax_transposed_rows(simd, logits, class_count, class_indices),
        _ => for (row, argmax) in logits.chunks_exact(class_count).zip(class_indices) {
            *argmax = argmax_single_row(simd, row);
        },
    });
}

/// Transposes up to [`ROW_ALIGNMENT`] `rows` into `columns`. The remaining lanes are unchanged.
#[inline(always)]
fn transpose_rows(
    rows: &[f32],
    class_count: usize,
    columns: &mut [[f32; ROW_ALIGNMENT]; MAX_TRANSPOSED_CLASS_COUNT],
) {
    for (lane, row) in (0..ROW_ALIGNMENT).zip(rows.chunks_exact(class_count)) {
        columns.iter_mut().zip(row).for_each(|(column, &logit)| column[lane] = logit);
    }
}

#[inline(always)]
fn softmax_transposed_rows<S: Simd>(simd: S, logits: &mut [f32], class_count: usize) {
    let mut columns = [[0.0; ROW_ALIGNMENT]; MAX_TRANSPOSED_CLASS_COUNT];
    for rows in logits.chunks_mut(ROW_ALIGNMENT * class_count) {
        transpose_rows(rows, class_count, &mut columns);
        for offset in
            vector_offsets::<S>((rows.len() / class_count).next_multiple_of(lane_count::<S>()))
        {
            let (mut max_logit, mut exp_sum) = (splat(simd, f32::MIN), splat(simd, 0.0));
            for column in &columns[..class_count] {
                max_logit = max_logit.max(load(simd, column, offset));
            }
            for column in &mut columns[..class_count] {
                let exponentials = exp(simd, load(simd, column, offset) - max_logit, f32::MIN);
                exp_sum += exponentials;
                store::<S>(exponentials, column, offset);
            }
            for column in &mut columns[..class_count] {
                store::<S>(load(simd, column, offset) / exp_sum, column, offset);
            }
        }
        for (lane, row) in (0..ROW_ALIGNMENT).zip(rows.chunks_exact_mut(class_count)) {
            row.iter_mut()
                .zip(&columns)
                .for_each(|(probability, column)| *probability = column[lane]);
        }
    }
}

/// The last vector of `row` overlaps the previous one, so it is read first and written last.
#[inline(always)]
fn softmax_single_row<S: Simd>(simd: S, row: &mut [f32]) {
    let (tail_offset, remainder) = (row.len() - lane_count::<S>(), row.len() % lane_count::<S>());
    let mut max_logit = load(simd, row, tail_offset);
    for offset in vector_offsets::<S>(row.len()) {
        max_logit = max_logit.max(load(simd, row, offset));
    }
    let max_logit = max_logit.reduce_max();
    let tail = exp(simd, load(simd, row, tail_offset) - max_logit, f32::MIN);
    let is_remainder_lane = Vector::<S>::from_fn(simd, |lane| lane as f32)
        .simd_ge((lane_count::<S>() - remainder) as f32);
    let mut exp_sum = is_remainder_lane.select(tail, splat(simd, 0.0));
    for offset in vector_offsets::<S>(row.len()) {
        let exponentials = exp(simd, load(simd, row, offset) - max_logit, f32::MIN);
        exp_sum += exponentials;
        store::<S>(exponentials, row, offset);
    }
    let exp_sum = exp_sum.reduce_sum();
    for offset in vector_offsets::<S>(row.len()) {
        store::<S>(load(simd, row, offset) / exp_sum, row, offset);
    }
    store::<S>(tail / exp_sum, row, tail_offset);
}

#[inline(always)]
fn argmax_transposed_rows<S: Simd>(
    simd: S,
    logits: &[f32],
    class_count: usize,
    class_indices: &mut [u32],
) {
    let mut columns = [[0.0; ROW_ALIGNMENT]; MAX_TRANSPOSED_CLASS_COUNT];
    for (rows, class_indices) in
        logits.chunks(ROW_ALIGNMENT * class_count).zip(class_indices.chunks_mut(ROW_ALIGNMENT))
    {
        transpose_rows(rows, class_count, &mut columns);
        for (offset, class_indices) in
            vector_offsets::<S>(ROW_ALIGNMENT).zip(class_indices.chunks_mut(lane_count::<S>()))
        {
            let (mut max_logit, mut sum) = (splat(simd, f32::NEG_INFINITY), splat(simd, 0.0));
            let mut argmax = S::u32s::splat(simd, 0);
            for (class, column) in (0..).zip(&columns[..class_count]) {
                let logit = load(simd, column, offset);
                let is_greater = logit.simd_gt(max_logit);
                argmax = is_greater.select(S::u32s::splat(simd, class), argmax);
                (max_logit, sum) = (is_greater.select(logit, max_logit), sum + logit);
            }
            let argmax = sum.is_nan().select(S::u32s::splat(simd, u32::MAX), argmax);
            class_indices
                .iter_mut()
                .zip(argmax.as_slice())
                .for_each(|(output, argmax)| *output = *argmax);
        }
    }
}

#[inline(always)]
fn argmax_single_row<S: Simd>(simd: S, row: &[f32]) -> u32 {
    let tail_offset = row.len() - lane_count::<S>();
    let (mut max_logit, mut sum) = (load(simd, row, tail_offset), load(simd, row, tail_offset));
    for offset in vector_offsets::<S>(row.len()) {
        (max_logit, sum) = (max_logit.max(load(simd, row, offset)), sum + load(simd, row, offset));
    }
    if !sum.reduce_sum().is_nan() {
        let max_logit = max_logit.reduce_max();
        for offset in vector_offsets::<S>(row.len()).chain([tail_offset]) {
            let max_mask = load(simd, row, offset).simd_eq(max_logit).to_bitmask();
            if max_mask != 0 {
                return offset as u32 + max_mask.trailing_zeros();
            }
        }
    }
    u32::MAX
}
