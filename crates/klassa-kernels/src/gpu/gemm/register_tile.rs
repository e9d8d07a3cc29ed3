//! The `f32` inner loop: each unit accumulates squares of 4 × 4 outputs in registers.

use cubecl::prelude::*;

use super::SCRATCH_LEN;
use crate::gpu::{
    intrinsics::{Vec4, splat},
    variant::{BlockLayout, Variant},
};

/// The units of one depth split form a square with this side.
pub fn get_side(variant: Variant) -> usize {
    (variant.unit_count / variant.split_count()).isqrt()
}

/// Squares that a unit accumulates along each axis.
pub fn get_square_count(variant: Variant) -> usize {
    variant.tile_size / 4 / get_side(variant)
}

/// Vectors that a unit accumulates.
pub fn get_sum_count(variant: Variant) -> usize {
    4 * get_square_count(variant).pow(2)
}

/// Loads a square of 4 depths × 4 rows or columns, as one vector for each depth.
#[cube]
fn load_square<E: Float>(
    stage: &[Vec4<E>],
    vector: usize,
    slice: usize,
    #[comptime] layout: BlockLayout,
) -> Array<Vec4<f32>> {
    let pitch = comptime!(layout.pitch);
    let mut square = Array::<Vec4<f32>>::new(4usize);
    if comptime!(layout.is_depth_major) {
        #[unroll]
        for depth in 0..4usize {
            square[depth] = Vec4::<f32>::cast_from(stage[(slice * 4 + depth) * pitch + vector]);
        }
    } else {
        let mut rows = Array::<Vec4<f32>>::new(4usize);
        #[unroll]
        for lane in 0..4usize {
            let row = lane * comptime!(layout.row_count / 4) + vector;
            rows[lane] = Vec4::<f32>::cast_from(stage[row * pitch + slice]);
        }
        #[unroll]
        for depth in 0..4usize {
            let mut transposed = splat(0.0);
            #[unroll]
            for lane in 0..4usize {
                transposed.insert(lane, rows[lane].extract(depth));
            }
            square[depth] = transposed;
        }
    }
    square
}

/// Adds the product of the first `depth` steps of the staged blocks to `sums`.
#[cube]
pub fn multiply_blocks<E: Float>(
    left_stage: &[Vec4<E>],
    right_stage: &[Vec4<E>],
    depth: usize,
    sums: &mut Array<Vec4<f32>>,
    #[comptime] variant: Variant,
) {
    let (side, square_count) = (comptime!(get_side(variant)), comptime!(get_square_count(variant)));
    let (unit, split_count) = (UNIT_POS as usize, comptime!(variant.split_count()));
    for step in 0..depth.div_ceil(4 * split_count) {
        let slice = step * split_count + unit / comptime!(side * side);
        let mut right_squares = Sequence::<Array<Vec4<f32>>>::new();
        #[unroll]
        for j in 0..square_count {
            let (vector, layout) =
                (j * side + unit % side, comptime!(variant.get_block_layout(true)));
            right_squares.push(load_square::<E>(right_stage, vector, slice, layout));
        }
        #[unroll]
        for i in 0..square_count {
            let vector = i * side + unit / side % side;
            let layout = comptime!(variant.get_block_layout(false));
            let left_square = load_square::<E>(left_stage, vector, slice, layout);
            #[unroll]
            for term in 0..comptime!(16 * square_count) {
                let (k, row) =
                    (comptime!(term / square_count / 4), comptime!(term / square_count % 4));
                let j = comptime!(term % square_count);
                sums[comptime!((i * 4 + row) * square_count + j)] +=
                    splat(left_square[k].extract(row)) * right_squares.index(j)[k];
            }
        }
    }
}

/// Copies the two vectors of `sums` that belong to epilogue pass `pass` to `scratch`.
#[cube]
pub fn store_pass(
    sums: &Array<Vec4<f32>>,
    pass: usize,
    scratch: &mut [Vec4<f32>],
    #[comptime] variant: Variant,
) {
    let split_size = comptime!(get_side(variant).pow(2));
    let start = UNIT_POS as usize / split_size * comptime!(SCRATCH_LEN / variant.split_count())
        + UNIT_POS as usize % split_size;
    // Constant indices keep `sums` in registers.
    #[unroll]
    for candidate in 0..comptime!(get_sum_count(variant) / 2) {
        if pass == candidate {
            scratch[start] = sums[comptime!(2 * candidate)];
            scratch[start + split_size] = sums[comptime!(2 * candidate + 1)];
        }
    }
}

/// Returns the row and the vector, within the tile, that [`store_pass`] puts at `index`.
#[cube]
pub fn locate_result(pass: usize, index: usize, #[comptime] variant: Variant) -> (usize, usize) {
    let (side, square_count) = (comptime!(get_side(variant)), comptime!(get_square_count(variant)));
    let sum = 2 * pass + index / comptime!(side * side);
    let unit_row = sum / square_count;
    let row = (unit_row / 4 * side + index / side % side) * 4 + unit_row % 4;
    (row, sum % square_count * side + index % side)
}
