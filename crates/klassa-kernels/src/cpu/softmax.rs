//! Softmax with the cross-entropy and its gradient.
//!
//! Rows are transposed so that a vector holds one class of several rows. No lane is then unused, and
//! nothing is reduced across lanes.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, ROW_ALIGNMENT, View, ViewMut,
    gemm::chunk_range,
    math::{Vector, exp, lane_count, ln, load, splat, store, vector_offsets},
    scratch::with_scratch,
    transpose::{transpose, transpose_block},
};
use crate::selection::Targets;

/// Classes whose logit minus the maximum is below this get zero probability. The exact value is
/// under 1e-13, and its products and squares would be subnormal and slow.
const MIN_SHIFTED_LOGIT: f32 = -30.0;

pub(crate) fn softmax_cross_entropy(
    cpu: &mut Cpu,
    logits: View<'_>,
    targets: Targets<'_>,
    delta: ViewMut<'_>,
    scores: &mut [[f32; 3]],
) {
    /// Cost of one logit, in multiply-adds.
    const WORK_PER_ELEMENT: usize = 48;
    let ([row_count, class_count], level) = (logits.shape, cpu.level);
    assert_eq!((delta.shape, targets.labels.len()), (logits.shape, row_count));
    let scores = ViewMut::new(scores.as_flattened_mut(), [row_count, 3], 3);
    let padded_width = class_count.next_multiple_of(ROW_ALIGNMENT);
    cpu.split_rows(row_count, padded_width * WORK_PER_ELEMENT, |rows| {
        with_scratch(|scratch| {
            let [columns] = scratch.values.borrow_parts([padded_width * ROW_ALIGNMENT]);
            // SAFETY: the row ranges are disjoint, so only this thread accesses these rows.
            dispatch!(level, simd => unsafe {
                score_rows(simd, logits, targets, rows, columns, [&delta, &scores])
            });
        })
    });
}

/// Writes `rows` of `delta` and of `scores`. `columns` is a buffer of one vector for each padded class.
///
/// # Safety
///
/// No other thread may access those rows.
#[inline(always)]
unsafe fn score_rows<S: Simd>(
    simd: S,
    logits: View<'_>,
    targets: Targets<'_>,
    rows: Range<usize>,
    columns: &mut [f32],
    [delta, scores]: [&ViewMut<'_>; 2],
) {
    let ([row_count, class_count], lane_count) = (logits.shape, lane_count::<S>());
    for rows in chunk_range(rows, lane_count) {
        transpose(
            simd,
            logits.values_from_row(rows.start),
            logits.stride,
            [rows.len(), class_count],
            columns,
            lane_count,
        );
        let get_row = |lane: usize| rows.start + lane.min(rows.len() - 1);
        let labels = Vector::<S>::from_fn(simd, |lane| targets.labels[get_row(lane)] as f32);
        let scales = Vector::<S>::from_fn(simd, |lane| targets.weights[get_row(lane)])
            * (row_count as f32).recip();
        let lane_scores = score_columns(
            simd,
            &mut columns[..class_count * lane_count],
            labels,
            scales,
            targets.smoothing,
        );
        columns[class_count * lane_count..class_count.next_multiple_of(lane_count) * lane_count]
            .fill(0.0);
        for class in vector_offsets::<S>(class_count.next_multiple_of(lane_count)) {
            let mut block = [splat(simd, 0.0); ROW_ALIGNMENT];
            for (index, vector) in block[..lane_count].iter_mut().enumerate() {
                *vector = load(simd, columns, (class + index) * lane_count);
            }
            transpose_block::<S>(&mut block);
            for (vector, row) in block[..lane_count].iter().zip(rows.clone()) {
                // SAFETY: the caller guarantees exclusive access to these rows.
                vector
                    .store_slice(unsafe { delta.borrow_elements(row, class..class + lane_count) });
            }
        }
        for (lane, row) in rows.enumerate() {
            // SAFETY: as above.
            let scores = unsafe { scores.borrow_elements(row, 0..3) };
            scores.copy_from_slice(&[
                lane_scores[0][lane],
                lane_scores[1][lane],
                lane_scores[2][lane],
            ]);
        }
    }
}

/// Replaces the logits in `columns` with their gradients times `scales`. Returns the cross-entropies of
/// `labels` and of the uniform distribution, and 1 where the prediction is correct.
#[inline(always)]
fn score_columns<S: Simd>(
    simd: S,
    columns: &mut [f32],
    labels: Vector<S>,
    scales: Vector<S>,
    smoothing: f32,
) -> [Vector<S>; 3] {
    let (class_count, zero) = ((columns.len() / lane_count::<S>()) as f32, splat(simd, 0.0));
    let (mut max_logits, mut predictions, mut label_logits, mut class) =
        (splat(simd, f32::NEG_INFINITY), zero, zero, zero);
    for offset in vector_offsets::<S>(columns.len()) {
        let logits = load(simd, columns, offset);
        // A tie resolves to the lowest class.
        predictions = logits.simd_gt(max_logits).select(class, predictions);
        label_logits = class.simd_eq(labels).select(logits, label_logits);
        (max_logits, class) = (max_logits.max(logits), class + 1.0);
    }

    let (mut exp_sums, mut shifted_sums) = (zero, zero);
    for offset in vector_offsets::<S>(columns.len()) {
        let shifted_logits = load(simd, columns, offset) - max_logits;
        let exponentials = exp(simd, shifted_logits, MIN_SHIFTED_LOGIT);
        (exp_sums, shifted_sums) = (exp_sums + exponentials, shifted_sums + shifted_logits);
        store::<S>(exponentials, columns, offset);
    }

    let uniform_probability = smoothing / class_count;
    let (other_targets, label_targets) =
        (scales * uniform_probability, scales * (1.0 - smoothing + uniform_probability));
    let (factors, mut class) = (scales / exp_sums, zero);
    for offset in vector_offsets::<S>(columns.len()) {
        let targets = class.simd_eq(labels).select(label_targets, other_targets);
        store::<S>(load(simd, columns, offset).mul_sub(factors, targets), columns, offset);
        class += 1.0;
    }
    let log_sums = ln(simd, exp_sums);
    [
        max_logits - label_logits + log_sums,
        log_sums - shifted_sums / class_count,
        predictions.simd_eq(labels).select(splat(simd, 1.0), zero),
    ]
}
