//! The blocking parameters of a GEMM.
//!
//! A *strip* of the left operand's rows is multiplied by one *panel* of the right operand's columns at
//! a time. Their depth is divided into *chunks*, so that a chunk of the panel stays in L1 while the
//! rows stream past it. After the last chunk, each *group* of rows goes to the epilogue.

use fearless_simd::prelude::*;

use super::{
    ROW_ALIGNMENT,
    gemm::{Gemm, GemmMethod, MAX_UNPACKED_LEN},
    math::lane_count,
    tile,
};

/// Maximum column count of a panel.
const MAX_PANEL_WIDTH: usize = 288;

/// A deep panel has about this many columns.
const MIN_PANEL_WIDTH: usize = 64;

/// Maximum size of a packed chunk of a panel, in `f32` values.
const MAX_CHUNK_LEN: usize = 8192;

/// Maximum accumulator count of a group, so that it stays in L1 until the epilogue reads it.
pub const MAX_GROUP_LEN: usize = 1536;

/// Maximum row count of a strip. It amortises packing each panel.
const MAX_STRIP_HEIGHT: usize = 384;

/// A strip's height is a multiple of this, which both a tile's rows and a vector's lanes divide.
const STRIP_ALIGNMENT: usize = 48;

/// A deep strip has fewer rows, so that its packed copy has about this many values at most.
const MAX_STRIP_LEN: usize = 1 << 19;

/// A left operand of up to this many values stays in L2, and does not benefit from packing.
const MAX_UNPACKED_STRIP_LEN: usize = 16 * 1024;

/// Depth that one non-zero bitmask covers.
pub const MASK_DEPTH: usize = u64::BITS as usize;

/// The blocking parameters for one output block of a GEMM.
#[derive(Clone, Copy)]
pub struct BlockLayout {
    /// Column count of a panel, which is also the row stride of the sums and of a packed panel.
    pub panel_width: usize,
    /// Column count of a tile.
    pub tile_width: usize,
    pub chunk_depth: usize,
    pub strip_height: usize,
    pub group_height: usize,
    pub is_left_packed: bool,
    pub is_right_packed: bool,
}

impl BlockLayout {
    /// Chooses the layout of an output block. `column_count` is a multiple of the lane count.
    #[inline(always)]
    pub fn new<S: Simd>(gemm: &Gemm<'_>, row_count: usize, column_count: usize) -> Self {
        let (lane_count, is_left_transposed) = (lane_count::<S>(), gemm.left.depth_stride > 1);
        let is_right_packed = match gemm.method {
            GemmMethod::Sparse(_) => false,
            GemmMethod::Bf16 => true,
            _ => {
                gemm.is_right_transposed
                    || (row_count > 2 * tile::ROW_COUNT
                        && gemm.depth * gemm.right.stride > MAX_UNPACKED_LEN)
            }
        };
        let tile_width = match gemm.method {
            GemmMethod::Dense if row_count == 1 => {
                tile::single_row_vector_count::<S>() * lane_count
            }
            GemmMethod::Dense | GemmMethod::Bf16 => tile::vector_count::<S>() * lane_count,
            GemmMethod::SkipZeros | GemmMethod::SkipRightZeros | GemmMethod::Sparse(_) => {
                compute_chunk_len(
                    column_count,
                    tile::single_row_vector_count::<S>() * lane_count,
                    lane_count,
                )
            }
        };
        // A shallow panel can be wider, which gives the epilogue longer rows.
        let max_width = match is_right_packed {
            true => (MAX_CHUNK_LEN / gemm.depth).clamp(MIN_PANEL_WIDTH, MAX_PANEL_WIDTH),
            false => MAX_PANEL_WIDTH,
        };
        let panel_width = match column_count <= tile_width {
            true => column_count,
            false => compute_chunk_len(
                column_count,
                (max_width / tile_width).max(1) * tile_width,
                tile_width,
            ),
        };
        let max_depth = match gemm.method {
            GemmMethod::SkipZeros => MASK_DEPTH,
            GemmMethod::Bf16 => 2 * MAX_CHUNK_LEN / panel_width,
            _ if is_right_packed => MAX_CHUNK_LEN / panel_width,
            _ => gemm.depth,
        };
        let chunk_depth = compute_chunk_len(gemm.depth, max_depth, ROW_ALIGNMENT);
        let strip_height = match row_count <= STRIP_ALIGNMENT {
            true => row_count,
            false => {
                let max_height =
                    (MAX_STRIP_LEN / gemm.depth).clamp(STRIP_ALIGNMENT, MAX_STRIP_HEIGHT);
                compute_chunk_len(row_count, max_height, STRIP_ALIGNMENT)
            }
        };
        let is_strip_reused = column_count > panel_width;
        let is_left_packed = match gemm.method {
            GemmMethod::Bf16 => true,
            GemmMethod::SkipZeros if is_left_transposed => true,
            _ if !is_right_packed || !is_strip_reused => false,
            _ => strip_height * gemm.depth > MAX_UNPACKED_STRIP_LEN,
        };
        let group_height = match row_count * panel_width <= MAX_GROUP_LEN {
            true => row_count,
            false => (MAX_GROUP_LEN / tile::ROW_COUNT / panel_width).max(1) * tile::ROW_COUNT,
        };
        Self {
            panel_width,
            tile_width,
            chunk_depth,
            strip_height,
            group_height,
            is_left_packed,
            is_right_packed,
        }
    }
}

/// Returns the multiple of `alignment` that splits `len` into the fewest nearly equal chunks of at
/// most about `max_len`.
#[inline(always)]
fn compute_chunk_len(len: usize, max_len: usize, alignment: usize) -> usize {
    if len <= max_len { len } else { len.div_ceil(len.div_ceil(max_len)) }
        .next_multiple_of(alignment)
}
