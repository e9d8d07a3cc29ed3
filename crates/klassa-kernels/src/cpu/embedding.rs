//! The embedding lookup and its gradients.

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, View, ViewMut,
    math::{load, store, vector_offsets},
};
use crate::{CATEGORICAL_EMBEDDING_WIDTH, EmbeddingLayout, NUMERIC_EMBEDDING_WIDTH};

type NumericEmbedding = [f32; NUMERIC_EMBEDDING_WIDTH];

/// Returns the index of the knot below `position`, and the interpolation fraction towards the next.
#[inline(always)]
pub(super) fn locate_knot_interval(position: f32, knot_count: usize) -> (usize, f32) {
    let clamped = position.max(0.0).min(knot_count.saturating_sub(2).min(1 << 24) as f32);
    // SAFETY: `clamped` is not NaN, and is within the range of `i32`. A saturating cast would not vectorise.
    let lower = unsafe { clamped.to_int_unchecked::<i32>() };
    (lower as usize, position - lower as f32)
}

/// The knot intervals of one row's numeric columns. Locating them in a loop of their own vectorises.
struct KnotIntervals {
    /// The index of each column's lower knot, in a knot matrix that is divided into embeddings.
    indices: Vec<u32>,
    fractions: Vec<f32>,
    knot_count: usize,
    /// The number of embeddings between a knot and the next of its column.
    stride: usize,
}

impl KnotIntervals {
    fn new(column_count: usize, knot_count: usize, row_stride: usize) -> Self {
        Self {
            indices: vec![0; column_count],
            fractions: vec![0.0; column_count],
            knot_count,
            stride: row_stride / NUMERIC_EMBEDDING_WIDTH,
        }
    }

    /// Returns the indices of both knots, and the interpolation fraction, of each of `positions`.
    #[inline(always)]
    fn locate(&mut self, positions: &[f32]) -> impl Iterator<Item = ([usize; 2], f32)> {
        let (stride, outputs) = (self.stride, self.indices.iter_mut().zip(&mut self.fractions));
        for (column, ((index, fraction), &position)) in outputs.zip(positions).enumerate() {
            let lower;
            (lower, *fraction) = locate_knot_interval(position, self.knot_count);
            *index = lower as u32 * stride as u32 + column as u32;
        }
        let intervals = self.indices.iter().zip(&self.fractions);
        intervals
            .map(move |(&index, &fraction)| ([index as usize, index as usize + stride], fraction))
    }
}

/// Writes the embeddings of `input` to `unscaled`, and their product with `scales` to `output`.
pub(crate) fn embed_rows(
    cpu: &mut Cpu,
    layout: EmbeddingLayout,
    input: View<'_>,
    [scales, knots, category_vectors]: [View<'_>; 3],
    [unscaled, output]: [ViewMut<'_>; 2],
) {
    /// Cost of one output value, in multiply-adds.
    const WORK_PER_ELEMENT: usize = 16;
    let ([row_count, width], level) = (output.shape, cpu.level);
    let padded_width = width.next_multiple_of(super::ROW_ALIGNMENT);
    cpu.split_rows(row_count, padded_width * WORK_PER_ELEMENT, |rows| {
        let mut intervals = KnotIntervals::new(layout.numeric_count, knots.shape[0], knots.stride);
        let knots: &[NumericEmbedding] = knots.values.as_chunks().0;
        dispatch!(level, simd => for row in rows {
            // SAFETY: the row ranges are disjoint, so only this thread accesses these rows.
            let (unscaled, output) = unsafe {
                (
                    unscaled.borrow_elements(row, 0..padded_width),
                    output.borrow_elements(row, 0..padded_width),
                )
            };
            let (plain_inputs, positions) = input.row(row).split_at(layout.plain_count);
            let (plain_outputs, embedded_outputs) = unscaled.split_at_mut(layout.plain_count);
            let (numeric_outputs, categorical_outputs) =
                embedded_outputs.split_at_mut(layout.numeric_count * NUMERIC_EMBEDDING_WIDTH);
            plain_outputs.copy_from_slice(plain_inputs);
            let embeddings = numeric_outputs.as_chunks_mut::<NUMERIC_EMBEDDING_WIDTH>().0;
            for (embedding, (indices, fraction)) in
                embeddings.iter_mut().zip(intervals.locate(positions))
            {
                let [lower_knot, upper_knot] = [knots[indices[0]], knots[indices[1]]];
                *embedding = std::array::from_fn(|index| {
                    lower_knot[index] + fraction * (upper_knot[index] - lower_knot[index])
                });
            }
            for (column, category_vector) in
                categorical_outputs.as_chunks_mut::<CATEGORICAL_EMBEDDING_WIDTH>().0.iter_mut()
                    .take(layout.categorical_count).enumerate()
            {
                category_vector.copy_from_slice(
                    &category_vectors.row(row * layout.categorical_count + column)[..CATEGORICAL_EMBEDDING_WIDTH],
                );
            }
            multiply_elementwise(simd, unscaled, scales.values, output);
        });
    });
}

#[inline(always)]
fn multiply_elementwise<S: Simd>(simd: S, values: &[f32], factors: &[f32], output: &mut [f32]) {
    for offset in vector_offsets::<S>(output.len()) {
        store::<S>(load(simd, values, offset) * load(simd, factors, offset), output, offset);
    }
}

/// Single-threaded, because every row accumulates into the same gradients.
pub(crate) fn compute_embedding_gradients(
    cpu: &Cpu,
    layout: EmbeddingLayout,
    [input, unscaled, scales, gradient]: [View<'_>; 4],
    [mut scale_gradient, mut knot_gradient, mut category_gradient]: [ViewMut<'_>; 3],
) {
    let ([row_count, width], knot_count) = (gradient.shape, knot_gradient.shape[0]);
    knot_gradient.values_mut().fill(0.0);
    let scale_gradient = &mut scale_gradient.row(0)[..width.next_multiple_of(super::ROW_ALIGNMENT)];
    scale_gradient.fill(0.0);
    let mut intervals = KnotIntervals::new(layout.numeric_count, knot_count, knot_gradient.stride);
    let knot_sums: &mut [NumericEmbedding] = knot_gradient.values_mut().as_chunks_mut().0;
    dispatch!(cpu.level, simd => for row in 0..row_count {
        let gradient = gradient.row(row);
        accumulate_products(simd, gradient, unscaled.row(row), scale_gradient);
        let (gradient, scales) =
            (&gradient[layout.plain_count..width], &scales.values[layout.plain_count..width]);
        let numeric_terms =
            gradient.as_chunks::<NUMERIC_EMBEDDING_WIDTH>().0.iter().zip(scales.as_chunks::<NUMERIC_EMBEDDING_WIDTH>().0);
        for ((gradient, scale), ([lower, upper], fraction)) in
            numeric_terms.zip(intervals.locate(&input.row(row)[layout.plain_count..]))
        {
            let term: NumericEmbedding = std::array::from_fn(|index| gradient[index] * scale[index]);
            for (knot, fraction) in [(lower, 1.0 - fraction), (upper, fraction)] {
                let sum = knot_sums[knot];
                knot_sums[knot] = std::array::from_fn(|index| sum[index] + fraction * term[index]);
            }
        }
        for column in 0..layout.categorical_count {
            let start = layout.numeric_count * NUMERIC_EMBEDDING_WIDTH + column * CATEGORICAL_EMBEDDING_WIDTH;
            for (index, element) in
                (start..).zip(&mut category_gradient.row(row * layout.categorical_count + column)[..CATEGORICAL_EMBEDDING_WIDTH])
            {
                *element = gradient[index] * scales[index];
            }
        }
    });
}

#[inline(always)]
fn accumulate_products<S: Simd>(simd: S, first: &[f32], second: &[f32], sums: &mut [f32]) {
    for offset in vector_offsets::<S>(sums.len()) {
        store::<S>(
            load(simd, first, offset).mul_add(load(simd, second, offset), load(simd, sums, offset)),
            sums,
            offset,
        );
    }
}
