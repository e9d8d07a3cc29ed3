//! The GEMM microkernels: tiles of a few rows by a few vectors, accumulated in registers.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{
    bf16,
    gemm::chunk_range,
    math::{Vector, lane_count, load, load_unchecked, splat, store, store_unchecked},
    prefetch::Prefetcher,
};
use crate::sparse::CsrMatrix;

/// Row count of a full tile.
pub const ROW_COUNT: usize = 6;

/// Returns the vector count of a full tile: the maximum that leaves registers for the operands, out
/// of 32 or 16.
#[inline(always)]
pub const fn vector_count<S: Simd>() -> usize {
    if lane_count::<S>() == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// Returns the maximum vector count of a single-row tile, which needs many accumulators to hide the FMA
/// latency. More of the widest vectors would make a panel too large for L1.
#[inline(always)]
pub const fn single_row_vector_count<S: Simd>() -> usize {
    if lane_count::<S>() == 16 { 8 } else { 12 }
}

/// Evaluates `$body` with the constant `$name` equal to `$count`, which is at most `$max`.
macro_rules! specialize_count {
    ($name:ident = $count:expr, $max:expr, [$($value:literal)+], $body:expr) => {
        match $count {
            $($value if const { $value <= $max } => {
                const $name: usize = $value;
                $body
            })+
            count => unreachable!("no tile has a dimension of {count}"),
        }
    };
    ($name:ident = $count:expr, $body:expr) => {
        specialize_count!(
            $name = $count, single_row_vector_count::<S>(), [1 2 3 4 5 6 7 8 9 10 11 12], $body
        )
    };
}

/// The left operand, read one scalar at a time. Swapping the two strides transposes it.
#[derive(Clone, Copy)]
pub struct LeftOperand<'a> {
    pub values: &'a [f32],
    pub row_stride: usize,
    pub depth_stride: usize,
}

impl LeftOperand<'_> {
    #[inline(always)]
    pub fn skip_rows(self, row_count: usize) -> Self {
        Self { values: &self.values[row_count * self.row_stride..], ..self }
    }
}

/// The operands of a grid of tiles, each starting at its first row or column.
pub struct Tile<'a, 'p> {
    /// The row count, the depth and the column count, which is a multiple of the lane count.
    pub shape: [usize; 3],
    pub left: LeftOperand<'a>,
    pub right: &'a [f32],
    pub right_stride: usize,
    pub sums: &'a mut [f32],
    pub sums_stride: usize,
    /// Whether to add to the partial sums in `sums` instead of overwriting them.
    pub is_accumulating: bool,
    pub prefetcher: &'a mut Prefetcher<'p>,
}

impl Tile<'_, '_> {
    /// Panics unless `shape` is within the bounds of every operand.
    #[inline(always)]
    fn assert_in_bounds<S: Simd>(&self) {
        let Self { shape: [row_count, depth, column_count], left, right, sums, .. } = self;
        assert!(
            *row_count > 0
                && *depth > 0
                && column_count.is_multiple_of(lane_count::<S>())
                && (row_count - 1) * left.row_stride + (depth - 1) * left.depth_stride
                    < left.values.len()
                && (depth - 1) * self.right_stride + column_count <= right.len()
                && (row_count - 1) * self.sums_stride + column_count <= sums.len()
        );
    }

    /// Returns the initial accumulators of `VECTOR_COUNT` vectors at `row` and `column`.
    ///
    /// # Safety
    ///
    /// They must be within `shape`, and `assert_in_bounds` must have passed.
    #[inline(always)]
    unsafe fn load_sums<S: Simd, const VECTOR_COUNT: usize>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
    ) -> [Vector<S>; VECTOR_COUNT] {
        let mut accumulators = [splat(simd, 0.0); VECTOR_COUNT];
        if self.is_accumulating {
            for (index, accumulator) in accumulators.iter_mut().enumerate() {
                let offset = row * self.sums_stride + column + index * lane_count::<S>();
                // SAFETY: the caller guarantees the bounds.
                *accumulator = unsafe { load_unchecked(simd, self.sums, offset) };
            }
        }
        accumulators
    }

    /// # Safety
    ///
    /// As for [`Tile::load_sums`].
    #[inline(always)]
    unsafe fn store_sums<S: Simd>(
        &mut self,
        [row, column]: [usize; 2],
        accumulators: &[Vector<S>],
    ) {
        for (index, accumulator) in accumulators.iter().enumerate() {
            let offset = row * self.sums_stride + column + index * lane_count::<S>();
            // SAFETY: the caller guarantees the bounds.
            unsafe { store_unchecked::<S>(*accumulator, self.sums, offset) };
        }
    }

    /// Computes `sums` in tiles of up to `tile_width` columns. With `BF16`, each value packs two depth
    /// indices.
    #[inline(always)]
    pub fn multiply<S: Simd, const BF16: bool>(mut self, simd: S, tile_width: usize) {
        self.assert_in_bounds::<S>();
        let [row_count, _, column_count] = self.shape;
        for rows in chunk_range(0..row_count, ROW_COUNT) {
            for columns in chunk_range(0..column_count, tile_width) {
                self.prefetcher.step();
                let (position, count) =
                    ([rows.start, columns.start], columns.len() / lane_count::<S>());
                macro_rules! multiply_tile {
                    ($height:expr, $count:expr) => {
                        // SAFETY: the tile is within `shape`, which was checked above.
                        unsafe { self.multiply_tile::<S, BF16, $height, $count>(simd, position) }
                    };
                }
                match rows.len() {
                    1 => specialize_count!(COUNT = count, multiply_tile!(1, COUNT)),
                    height => specialize_count!(HEIGHT = height, ROW_COUNT, [2 3 4 5 6], {
                        specialize_count!(COUNT = count, vector_count::<S>(), [1 2 3 4], {
                            multiply_tile!(HEIGHT, COUNT)
                        })
                    }),
                }
            }
        }
    }

    /// # Safety
    ///
    /// The tile must be within `shape`, and `assert_in_bounds` must have passed.
    #[inline(always)]
    unsafe fn multiply_tile<
        S: Simd,
        const BF16: bool,
        const HEIGHT: usize,
        const VECTOR_COUNT: usize,
    >(
        &mut self,
        simd: S,
        [first_row, column]: [usize; 2],
    ) {
        let Self { shape: [_, depth, _], left, right, right_stride, .. } = *self;
        let mut accumulators = [[splat(simd, 0.0); VECTOR_COUNT]; HEIGHT];
        // SAFETY: the caller guarantees that every row, column and depth index is within bounds.
        unsafe {
            if self.is_accumulating {
                for (row, accumulators) in accumulators.iter_mut().enumerate() {
                    *accumulators = self.load_sums(simd, [first_row + row, column]);
                }
            }
            let left_values = left.values.get_unchecked(first_row * left.row_stride..);
            let right = right.get_unchecked(column..);
            for depth_index in 0..depth {
                let mut right_vectors = [splat(simd, 0.0); VECTOR_COUNT];
                for (index, right_vector) in right_vectors.iter_mut().enumerate() {
                    let offset = depth_index * right_stride + index * lane_count::<S>();
                    *right_vector = load_unchecked(simd, right, offset);
                }
                for (row, accumulators) in accumulators.iter_mut().enumerate() {
                    let offset = row * left.row_stride + depth_index * left.depth_stride;
                    let factor = splat(simd, *left_values.get_unchecked(offset));
                    for (accumulator, right_vector) in accumulators.iter_mut().zip(&right_vectors) {
                        *accumulator = match BF16 {
                            true => bf16::accumulate_dot_product::<S>(
                                factor,
                                *right_vector,
                                *accumulator,
                            ),
                            false => factor.mul_add(*right_vector, *accumulator),
                        };
                    }
                }
            }
            for (row, accumulators) in accumulators.iter().enumerate() {
                self.store_sums::<S>([first_row + row, column], accumulators);
            }
        }
    }

    /// Computes each row of `sums` from only the depth indices whose bits are set in its mask.
    #[inline(always)]
    pub fn multiply_masked<S: Simd>(mut self, simd: S, masks: &[u64], tile_width: usize) {
        self.assert_in_bounds::<S>();
        let [row_count, depth, column_count] = self.shape;
        assert!(self.left.depth_stride == 1 && depth <= 64 && masks.len() == row_count);
        for columns in chunk_range(0..column_count, tile_width) {
            // SAFETY: the columns are within `shape`, which was checked above.
            specialize_count!(COUNT = columns.len() / lane_count::<S>(), unsafe {
                self.multiply_masked_tiles::<S, COUNT>(simd, masks, columns.start)
            });
        }
    }

    /// # Safety
    ///
    /// The columns must be within `shape`, and the assertions of `multiply_masked` must have passed.
    #[inline(always)]
    unsafe fn multiply_masked_tiles<S: Simd, const VECTOR_COUNT: usize>(
        &mut self,
        simd: S,
        masks: &[u64],
        column: usize,
    ) {
        let Self { shape: [_, depth, _], left, right, right_stride, .. } = *self;
        let (depth_mask, right) = (u64::MAX >> (64 - depth), &right[column..]);
        for (row, mask) in masks.iter().enumerate() {
            self.prefetcher.step();
            let mut mask = mask & depth_mask;
            // SAFETY: `depth_mask` keeps the depth indices within bounds, and the caller guarantees the rest.
            unsafe {
                let mut accumulators = self.load_sums::<S, VECTOR_COUNT>(simd, [row, column]);
                let factors = left.values.get_unchecked(row * left.row_stride..);
                while mask != 0 {
                    let depth_index = mask.trailing_zeros() as usize;
                    mask &= mask - 1;
                    let factor = *factors.get_unchecked(depth_index);
                    let right = right.get_unchecked(depth_index * right_stride..);
                    for (index, accumulator) in accumulators.iter_mut().enumerate() {
                        *accumulator = load_unchecked(simd, right, index * lane_count::<S>())
                            .mul_add(factor, *accumulator);
                    }
                }
                self.store_sums::<S>([row, column], &accumulators);
            }
        }
    }

    /// Writes the product of `rows` of the sparse `left` to `sums`.
    #[inline(always)]
    pub fn multiply_sparse<S: Simd>(self, simd: S, left: &CsrMatrix, rows: Range<usize>) {
        for (row, sums) in rows.zip(self.sums.chunks_mut(self.sums_stride)) {
            multiply_sparse_row(
                simd,
                left.row(row),
                self.right,
                self.right_stride,
                &mut sums[..self.shape[2]],
            );
        }
    }
}

/// Writes the sparse `row` times `right` to `sums`, which consists of whole vectors.
#[inline(always)]
pub fn multiply_sparse_row<S: Simd>(
    simd: S,
    row: &[(u32, f32)],
    right: &[f32],
    stride: usize,
    sums: &mut [f32],
) {
    for columns in chunk_range(0..sums.len(), single_row_vector_count::<S>() * lane_count::<S>()) {
        specialize_count!(COUNT = columns.len() / lane_count::<S>(), {
            let mut accumulators = [splat(simd, 0.0); COUNT];
            for &(depth_index, factor) in row {
                let right = &right[depth_index as usize * stride + columns.start..];
                let right = &right[..COUNT * lane_count::<S>()];
                for (index, accumulator) in accumulators.iter_mut().enumerate() {
                    let weights = load(simd, right, index * lane_count::<S>());
                    *accumulator = weights.mul_add(factor, *accumulator);
                }
            }
            for (index, accumulator) in accumulators.into_iter().enumerate() {
                store::<S>(accumulator, sums, columns.start + index * lane_count::<S>());
            }
        });
    }
}
