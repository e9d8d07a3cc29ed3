//! Moves blocks of an operand from device memory, through registers, to shared memory.

use cubecl::prelude::*;

use crate::gpu::{
    intrinsics::{Vec4, splat},
    variant::BlockLayout,
};

/// The part of an operand that a cube reads: one tile wide, and the whole depth long.
#[derive(CubeType)]
pub struct Strip {
    /// Index of the first vector of this member's matrix.
    offset: usize,
    row_count: usize,
    vector_count: usize,
    /// The tile's first row or column.
    tile_start: usize,
}

/// `extent` is the operand's size across the depth.
#[cube]
pub fn locate_strip(
    offset: usize,
    extent: usize,
    depth: usize,
    tile_start: usize,
    #[comptime] layout: BlockLayout,
) -> Strip {
    let row_count = if comptime!(layout.is_depth_major) { depth } else { extent };
    let column_count = if comptime!(layout.is_depth_major) { extent } else { depth };
    Strip { offset, row_count, vector_count: column_count.div_ceil(4), tile_start }
}

/// Loads this unit's vectors of block `block` into `registers`, with zeros outside the matrix.
#[cube]
pub fn fetch_block(
    source: &[Vec4<f32>],
    strip: &Strip,
    block: usize,
    registers: &mut Array<Vec4<f32>>,
    #[comptime] layout: BlockLayout,
) {
    let (row_count, vector_count) = (comptime!(layout.row_count), comptime!(layout.vector_count));
    let is_depth_major = comptime!(layout.is_depth_major);
    let first_row = if is_depth_major { block * row_count } else { strip.tile_start };
    let first_vector = if is_depth_major { strip.tile_start / 4 } else { block * vector_count };
    let vector = first_vector + UNIT_POS as usize % vector_count;
    #[unroll]
    for part in 0..comptime!(layout.part_count()) {
        let row = first_row
            + part * comptime!(layout.unit_count / layout.vector_count)
            + UNIT_POS as usize / vector_count;
        let mut value = splat(0.0);
        if row < strip.row_count && vector < strip.vector_count {
            value = source[strip.offset + row * strip.vector_count + vector];
        }
        registers[part] = value;
    }
}

/// Rounds `registers` to `E` and stores them in `stage`. With `is_scaled` they are first multiplied
/// by `scale`.
#[cube]
pub fn stage_block<E: Float>(
    registers: &Array<Vec4<f32>>,
    scale: f32,
    stage: &mut [Vec4<E>],
    #[comptime] is_scaled: bool,
    #[comptime] layout: BlockLayout,
) {
    let vector_count = comptime!(layout.vector_count);
    #[unroll]
    for part in 0..comptime!(layout.part_count()) {
        let mut row = part * comptime!(layout.unit_count / layout.vector_count)
            + UNIT_POS as usize / vector_count;
        if comptime!(layout.is_interleaved) {
            row = row % 4 * comptime!(layout.row_count / 4) + row / 4;
        }
        let value = if is_scaled { registers[part] * splat(scale) } else { registers[part] };
        stage[row * comptime!(layout.pitch) + UNIT_POS as usize % vector_count] =
            Vec4::<E>::cast_from(value);
    }
}

/// Returns the largest magnitude among this unit's vectors of all `block_count` blocks.
#[cube]
pub fn find_max_magnitude(
    source: &[Vec4<f32>],
    strip: &Strip,
    block_count: usize,
    #[comptime] layout: BlockLayout,
) -> f32 {
    let mut registers = Array::<Vec4<f32>>::new(comptime!(layout.part_count()));
    let mut maxima = splat(0.0);
    for block in 0..block_count {
        fetch_block(source, strip, block, &mut registers, layout);
        #[unroll]
        for part in 0..comptime!(layout.part_count()) {
            maxima = maxima.max(registers[part].abs());
        }
    }
    let low = maxima.extract(0usize).max(maxima.extract(1usize));
    low.max(maxima.extract(2usize).max(maxima.extract(3usize)))
}

/// Returns the power of two that brings `magnitude` into [2¹⁴, 2¹⁵), the top of the range of `f16`.
#[cube]
pub fn compute_f16_scale(magnitude: f32) -> f32 {
    let exponent = u32::reinterpret(magnitude) >> 23;
    // The lower limit on the exponent keeps the reciprocal of the scale normal.
    f32::reinterpret((268 - exponent.max(16)) << 23)
}
