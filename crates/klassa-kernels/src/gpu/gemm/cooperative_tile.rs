//! The cooperative-matrix inner loop: each plane accumulates squares of 16 × 16 outputs.

use cubecl::prelude::*;

use crate::gpu::{
    intrinsics::Vec4,
    variant::{BlockLayout, PLANE_COUNT, Variant},
};

const SQUARE_SIZE: usize = 16;
const SQUARE_VECTOR_COUNT: usize = SQUARE_SIZE * SQUARE_SIZE / 4;

/// The planes of one depth split form a grid with two columns and this many rows.
fn get_plane_row_count(variant: Variant) -> usize {
    PLANE_COUNT / variant.split_count() / 2
}

/// Rows and columns of the outputs of one plane.
fn get_plane_shape(variant: Variant) -> [usize; 2] {
    [variant.tile_size / get_plane_row_count(variant), variant.tile_size / 2]
}

/// Squares that a plane accumulates.
pub fn get_square_count(variant: Variant) -> usize {
    get_plane_shape(variant).iter().product::<usize>() / SQUARE_SIZE.pow(2)
}

/// Fragments that a plane accumulates.
pub fn get_fragment_count(variant: Variant) -> usize {
    get_plane_shape(variant).iter().product::<usize>() / variant.fragment_size.pow(2)
}

/// Loads the fragment at row or column `start` of the tile, and depth `depth` of the block.
#[cube]
fn load_fragment<E: Float>(
    stage: &[Vec4<E>],
    start: usize,
    depth: usize,
    #[comptime] ident: cmma::MatrixIdent,
    #[comptime] size: usize,
    #[comptime] layout: BlockLayout,
) -> cmma::Matrix<E> {
    let (pitch, is_depth_major) = (comptime!(layout.pitch), comptime!(layout.is_depth_major));
    let offset = if is_depth_major { depth * pitch + start / 4 } else { start * pitch + depth / 4 };
    let order = comptime!(match is_depth_major == (ident == cmma::MatrixIdent::B) {
        true => cmma::MatrixLayout::RowMajor,
        false => cmma::MatrixLayout::ColMajor,
    });
    // SAFETY: the next line initialises the fragment.
    let mut fragment = unsafe { cmma::Matrix::<E>::uninitialized(ident, size, size, size, order) };
    cmma::load(&mut fragment, &stage[offset..comptime!(layout.len())], comptime!(4 * pitch as u32));
    fragment
}

/// Adds the product of the staged blocks to `sums`.
#[cube]
pub fn multiply_blocks<E: Float>(
    left_stage: &[Vec4<E>],
    right_stage: &[Vec4<E>],
    sums: &Sequence<cmma::Matrix<f32>>,
    #[comptime] variant: Variant,
) {
    let (size, split_count) = (comptime!(variant.fragment_size), comptime!(variant.split_count()));
    let plane_row_count = comptime!(get_plane_row_count(variant));
    let row_count = comptime!(get_plane_shape(variant)[0]);
    let column_count = comptime!(get_plane_shape(variant)[1]);
    let plane = PLANE_POS as usize;
    // The software driver, which has the small fragments, takes minutes to compile an unrolled loop.
    let is_unrolled = comptime!(size == SQUARE_SIZE);
    if plane < PLANE_COUNT {
        #[unroll(is_unrolled)]
        for step in 0..comptime!(variant.block_depth() / size / split_count) {
            let depth = (step * split_count + plane / comptime!(2 * plane_row_count)) * size;
            let mut right_fragments = Sequence::<cmma::Matrix<E>>::new();
            #[unroll]
            for j in 0..comptime!(column_count / size) {
                right_fragments.push(load_fragment::<E>(
                    right_stage,
                    plane % 2 * column_count + j * size,
                    depth,
                    cmma::MatrixIdent::B,
                    size,
                    comptime!(variant.get_block_layout(true)),
                ));
            }
            #[unroll]
            for i in 0..comptime!(row_count / size) {
                let left_fragment = load_fragment::<E>(
                    left_stage,
                    plane / 2 % plane_row_count * row_count + i * size,
                    depth,
                    cmma::MatrixIdent::A,
                    size,
                    comptime!(variant.get_block_layout(false)),
                );
                #[unroll]
                for j in 0..comptime!(column_count / size) {
                    let sum = sums.index(comptime!(i * column_count / size + j));
                    cmma::execute(&left_fragment, right_fragments.index(j), sum, sum);
                }
            }
        }
    }
}

/// Copies each plane's square that belongs to epilogue pass `pass` to `scratch`.
#[cube]
pub fn store_pass(
    sums: &Sequence<cmma::Matrix<f32>>,
    pass: usize,
    scratch: &mut [Vec4<f32>],
    #[comptime] variant: Variant,
) {
    let (size, column_count) =
        (comptime!(variant.fragment_size), comptime!(get_plane_shape(variant)[1]));
    let plane = PLANE_POS as usize;
    #[unroll]
    for index in 0..comptime!(get_fragment_count(variant)) {
        let row = comptime!(index / (column_count / size) * size);
        let column = comptime!(index % (column_count / size) * size);
        let square =
            comptime!(row / SQUARE_SIZE * column_count / SQUARE_SIZE + column / SQUARE_SIZE);
        if pass == square && plane < PLANE_COUNT {
            let start = plane * SQUARE_VECTOR_COUNT
                + comptime!((row % SQUARE_SIZE * SQUARE_SIZE + column % SQUARE_SIZE) / 4);
            cmma::store(
                &mut scratch[start..comptime!(PLANE_COUNT * SQUARE_VECTOR_COUNT)],
                sums.index(index),
                comptime!(SQUARE_SIZE as u32),
                cmma::MatrixLayout::RowMajor,
            );
        }
    }
}

/// Returns the row and the vector, within the tile, that [`store_pass`] puts at `index`.
#[cube]
pub fn locate_result(pass: usize, index: usize, #[comptime] variant: Variant) -> (usize, usize) {
    let row_count = comptime!(get_plane_shape(variant)[0]);
    let column_count = comptime!(get_plane_shape(variant)[1]);
    let squares_per_row = comptime!(column_count / SQUARE_SIZE);
    let (plane, cell) = (index / SQUARE_VECTOR_COUNT, index % SQUARE_VECTOR_COUNT);
    let row = plane / 2 * row_count + pass / squares_per_row * SQUARE_SIZE + cell / 4;
    let column = plane % 2 * column_count + pass % squares_per_row * SQUARE_SIZE;
    (row, column / 4 + cell % 4)
}
