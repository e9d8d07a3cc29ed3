//! The matrix multiplication kernel, with its three epilogues.

use cubecl::prelude::*;

use super::{
    SCRATCH_LEN, cooperative_tile, register_tile,
    staging::{compute_f16_scale, fetch_block, find_max_magnitude, locate_strip, stage_block},
};
use crate::gpu::{
    activation::{TRANSFER_LEN, apply_transfer, differentiate_transfer, read_transfer},
    intrinsics::{Vec4, get_cube_index, get_member_index, locate_record, reduce_cube, splat},
    update::{ParameterState, STEP_LEN, apply_step, load_state, read_step, update_vector},
    variant::{OperandType, Product, Variant},
};

/// Computes one tile of `left` · `right` for one member, and finishes it into `output`.
///
/// | Product | `first` | `second`, `bias` and its moments | A member's record |
/// |---|---|---|---|
/// | forward | the bias | unused | the transfer |
/// | backward | the layer's input | unused | the transfer that produced it |
/// | update | the first moment | as named | the steps of the weights and the bias |
#[cube(launch_unchecked)]
pub fn gemm_kernel<E: Float>(
    records: &[u32],
    slot: usize,
    left: &[Vec4<f32>],
    right: &[Vec4<f32>],
    output: &mut [Vec4<f32>],
    first: &mut [Vec4<f32>],
    second: &mut [Vec4<f32>],
    bias: &mut [Vec4<f32>],
    bias_first: &mut [Vec4<f32>],
    bias_second: &mut [Vec4<f32>],
    row_count: usize,
    column_count: usize,
    depth: usize,
    left_member_stride: usize,
    right_member_stride: usize,
    #[comptime] variant: Variant,
) {
    let (tile_size, unit_count) = (comptime!(variant.tile_size), comptime!(variant.unit_count));
    let (product, block_depth) = (comptime!(variant.product), comptime!(variant.block_depth()));
    let is_cooperative = comptime!(variant.is_cooperative());
    let is_scaled = comptime!(variant.operand_type == OperandType::F16);
    let is_update = comptime!(product == Product::Update);
    let left_layout = comptime!(variant.get_block_layout(false));
    let right_layout = comptime!(variant.get_block_layout(true));

    let (unit, member) = (UNIT_POS as usize, get_member_index());
    let record_len = comptime!(if is_update { 2 * STEP_LEN } else { TRANSFER_LEN });
    let record = locate_record(records, slot, record_len);
    let (tiles_per_row, vector_count) =
        (column_count.div_ceil(tile_size), column_count.div_ceil(4));
    let first_row = get_cube_index() / tiles_per_row * tile_size;
    let first_column = get_cube_index() % tiles_per_row * tile_size;
    let (left_offset, right_offset) = (member * left_member_stride, member * right_member_stride);
    let left_strip = locate_strip(left_offset, row_count, depth, first_row, left_layout);
    let right_strip = locate_strip(right_offset, column_count, depth, first_column, right_layout);
    let block_count = depth.div_ceil(block_depth);

    let mut left_stage =
        Shared::<[Vec4<E>]>::new_aligned_slice(comptime!(left_layout.len()), 32usize);
    let mut right_stage =
        Shared::<[Vec4<E>]>::new_aligned_slice(comptime!(right_layout.len()), 32usize);
    let mut scratch = Shared::<[Vec4<f32>]>::new_aligned_slice(SCRATCH_LEN, 32usize);

    // Scaling each strip to the top of the range of f16 prevents both underflow and overflow.
    let mut left_scale = 1.0f32;
    let mut right_scale = 1.0f32;
    if is_scaled {
        let mut magnitudes = splat(find_max_magnitude(left, &left_strip, block_count, left_layout));
        magnitudes
            .insert(1usize, find_max_magnitude(right, &right_strip, block_count, right_layout));
        let maxima = reduce_cube(&mut scratch, magnitudes, unit_count, true);
        left_scale = compute_f16_scale(maxima.extract(0usize));
        right_scale = compute_f16_scale(maxima.extract(1usize));
    }

    let sum_count =
        comptime!(if is_cooperative { 1 } else { register_tile::get_sum_count(variant) });
    let mut sums = Array::<Vec4<f32>>::new(sum_count);
    let mut fragments = Sequence::<cmma::Matrix<f32>>::new();
    if is_cooperative {
        let size = comptime!(variant.fragment_size);
        #[unroll]
        for _ in 0..comptime!(cooperative_tile::get_fragment_count(variant)) {
            fragments.push(cmma::Matrix::<f32>::from_value(
                cmma::MatrixIdent::Accumulator,
                size,
                size,
                size,
                cmma::MatrixLayout::Undefined,
                0.0,
            ));
        }
    } else {
        #[unroll]
        for index in 0..sum_count {
            sums[index] = splat(0.0);
        }
    }

    // The next block is fetched into registers while the staged one is multiplied.
    let mut left_registers = Array::<Vec4<f32>>::new(comptime!(left_layout.part_count()));
    let mut right_registers = Array::<Vec4<f32>>::new(comptime!(right_layout.part_count()));
    fetch_block(left, &left_strip, 0, &mut left_registers, left_layout);
    fetch_block(right, &right_strip, 0, &mut right_registers, right_layout);
    let mut column_sums = splat(0.0);
    for block in 0..block_count {
        stage_block::<E>(&left_registers, left_scale, &mut left_stage, is_scaled, left_layout);
        stage_block::<E>(&right_registers, right_scale, &mut right_stage, is_scaled, right_layout);
        if is_update {
            #[unroll]
            for part in 0..comptime!(right_layout.part_count()) {
                column_sums += right_registers[part];
            }
        }
        sync_cube();
        fetch_block(left, &left_strip, block + 1, &mut left_registers, left_layout);
        fetch_block(right, &right_strip, block + 1, &mut right_registers, right_layout);
        if is_cooperative {
            cooperative_tile::multiply_blocks::<E>(&left_stage, &right_stage, &fragments, variant);
        } else {
            let staged_depth = (depth - block * block_depth).min(block_depth);
            register_tile::multiply_blocks::<E>(
                &left_stage,
                &right_stage,
                staged_depth,
                &mut sums,
                variant,
            );
        }
        sync_cube();
    }

    // Sums pass through `scratch`, where the depth splits are added. One loop then serves every
    // tile size, which keeps the kernel small.
    let (split_count, result_count) =
        (comptime!(variant.split_count()), comptime!(SCRATCH_LEN / variant.split_count()));
    let part_count = comptime!(result_count.div_ceil(unit_count));
    let pass_count = comptime!(match is_cooperative {
        true => cooperative_tile::get_square_count(variant),
        false => sum_count / 2,
    });
    // Only the one that the product has is used, and the records buffer is padded for the other.
    let (transfer, step) = (read_transfer(records, record), read_step(records, record));
    for pass in 0..pass_count {
        let mut rows = Array::<usize>::new(part_count);
        let mut vectors = Array::<usize>::new(part_count);
        let mut operands = Array::<Vec4<f32>>::new(comptime!(3 * part_count));
        #[unroll]
        for part in 0..part_count {
            let result = part * unit_count + unit;
            let (tile_row, tile_vector) = locate_result(pass, result, variant);
            let (row, vector) = (first_row + tile_row, first_column / 4 + tile_vector);
            let is_inside = result < result_count && row < row_count && vector < vector_count;
            rows[part] = select(is_inside, row, row_count);
            vectors[part] = vector;
            let index = select(is_inside, (member * row_count + row) * vector_count + vector, 0);
            match product {
                Product::Forward => {
                    operands[3 * part] =
                        first[select(is_inside, member * vector_count + vector, 0)];
                }
                Product::Backward => operands[3 * part] = first[index],
                Product::Update => {
                    let state = load_state(&step, &*output, &*first, &*second, index);
                    operands[3 * part] = state.value;
                    operands[3 * part + 1] = state.first_moment;
                    operands[3 * part + 2] = state.second_moment;
                }
            }
        }
        if is_cooperative {
            cooperative_tile::store_pass(&fragments, pass, &mut scratch, variant);
        } else {
            register_tile::store_pass(&sums, pass, &mut scratch, variant);
        }
        sync_cube();
        #[unroll]
        for part in 0..part_count {
            let (row, vector) = (rows[part], vectors[part]);
            if row < row_count {
                let mut sum = scratch[part * unit_count + unit];
                #[unroll]
                for split in 1..split_count {
                    sum += scratch[split * result_count + part * unit_count + unit];
                }
                if is_scaled {
                    sum = sum / splat(left_scale) / splat(right_scale);
                }
                let (index, operand) =
                    ((member * row_count + row) * vector_count + vector, operands[3 * part]);
                match product {
                    Product::Forward => {
                        output[index] = apply_transfer(&transfer, sum + operand, row, 4 * vector);
                    }
                    Product::Backward => {
                        output[index] =
                            differentiate_transfer(&transfer, sum, operand, row, 4 * vector);
                    }
                    Product::Update => {
                        let state = ParameterState {
                            value: operand,
                            first_moment: operands[3 * part + 1],
                            second_moment: operands[3 * part + 2],
                        };
                        apply_step(&step, sum, &state, output, first, second, index, index);
                    }
                }
            }
        }
        sync_cube();
    }

    // The bias gradient is the column sums of the unrounded right operand.
    if is_update {
        let tile_vector_count = comptime!(right_layout.vector_count);
        scratch[unit] = column_sums;
        sync_cube();
        let vector = first_column / 4 + unit;
        if first_row == 0 && unit < tile_vector_count && vector < vector_count {
            let mut gradient = splat(0.0);
            for row in 0..comptime!(unit_count / tile_vector_count) {
                gradient += scratch[row * tile_vector_count + unit];
            }
            let (step_start, index) = (record + STEP_LEN, member * vector_count + vector);
            update_vector(
                records,
                step_start,
                gradient,
                bias,
                bias_first,
                bias_second,
                index,
                index,
            );
        }
    }
}

#[cube]
fn locate_result(pass: usize, index: usize, #[comptime] variant: Variant) -> (usize, usize) {
    if comptime!(variant.is_cooperative()) {
        cooperative_tile::locate_result(pass, index, variant)
    } else {
        register_tile::locate_result(pass, index, variant)
    }
}
