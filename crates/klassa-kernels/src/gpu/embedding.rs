//! The embedding lookup, its gradients, and the update of the category table.
//!
//! Sums over a batch have a fixed order and no atomics, so they are reproducible: a cube stages rows
//! in shared memory, and each of [`TARGET_COUNT`] targets scans them in [`SLICE_COUNT`] slices.

use cubecl::prelude::*;

use super::{
    buffer::{Buffer, View},
    intrinsics::{
        Vec4, get_cube_index, get_member_index, get_unit_index, locate_record, reduce_cube, splat,
    },
    launch::{Grid, build_launch},
    queue::enqueue_launch,
    update::{ParameterView, STEP_LEN, encode_step, update_vector},
};
use crate::{CATEGORICAL_EMBEDDING_WIDTH, EmbeddingLayout, NUMERIC_EMBEDDING_WIDTH};

const TARGET_COUNT: usize = 64;
const SLICE_COUNT: usize = 4;
const UNIT_COUNT: usize = TARGET_COUNT * SLICE_COUNT;

const _: () = assert!(
    NUMERIC_EMBEDDING_WIDTH == 4 && CATEGORICAL_EMBEDDING_WIDTH == 8,
    "the kernels assume 1 and 2 vectors"
);

/// Returns the knot below `position`.
#[cube]
fn find_lower_knot(position: f32, knot_count: usize) -> usize {
    (u32::cast_from(position) as usize).min(knot_count - 2)
}

/// One unit for each value of the output.
#[cube(launch_unchecked)]
fn embed_kernel(
    _records: &[u32],
    _slot: usize,
    inputs: &[f32],
    scales: &[f32],
    knots: &[f32],
    table: &[f32],
    table_bias: &[f32],
    category_indices: &[u32],
    unscaled: &mut [f32],
    outputs: &mut [f32],
    row_count: usize,
    input_member_count: usize,
    plain_count: usize,
    numeric_count: usize,
    categorical_count: usize,
    knot_count: usize,
    level_count: usize,
) {
    let (unit_index, member) = (get_unit_index(), get_member_index());
    let numeric_end = plain_count + NUMERIC_EMBEDDING_WIDTH * numeric_count;
    let output_count = numeric_end + CATEGORICAL_EMBEDDING_WIDTH * categorical_count;
    let input_stride = (plain_count + numeric_count).div_ceil(4) * 4;
    let output_stride = output_count.div_ceil(4) * 4;
    let (row, column) = (unit_index / output_stride, unit_index % output_stride);
    if row < row_count {
        let input_member = member.min(input_member_count - 1);
        let input_start = (input_member * row_count + row) * input_stride;
        let mut value = 0.0f32;
        if column < plain_count {
            value = inputs[input_start + column];
        } else if column < numeric_end {
            let (offset, knot_stride) =
                (column - plain_count, NUMERIC_EMBEDDING_WIDTH * numeric_count);
            let position = inputs[input_start + plain_count + offset / NUMERIC_EMBEDDING_WIDTH];
            let lower_knot = find_lower_knot(position, knot_count);
            let index = (member * knot_count + lower_knot) * knot_stride + offset;
            let (lower, upper) = (knots[index], knots[index + knot_stride]);
            value = lower + (position - lower_knot as f32) * (upper - lower);
        } else if column < output_count {
            let (categorical, lane) = (
                (column - numeric_end) / CATEGORICAL_EMBEDDING_WIDTH,
                (column - numeric_end) % CATEGORICAL_EMBEDDING_WIDTH,
            );
            let index = (input_member * categorical_count + categorical) * row_count + row;
            let level = (category_indices[index] as usize).min(level_count - 1);
            value = table[(member * level_count + level) * CATEGORICAL_EMBEDDING_WIDTH + lane]
                + table_bias[member * CATEGORICAL_EMBEDDING_WIDTH + lane];
        }
        let index = member * row_count * output_stride + unit_index;
        unscaled[index] = value;
        outputs[index] = value * scales[member * output_stride + column];
    }
}

/// Loads `lane_count` values from an unaligned `start`; the other lanes are 0.
#[cube]
fn load_lanes(values: &[f32], start: usize, lane_count: usize) -> Vec4<f32> {
    let mut vector = splat(0.0);
    #[unroll]
    for lane in 0..4usize {
        if lane < lane_count {
            vector.insert(lane, values[start + lane]);
        }
    }
    vector
}

/// Returns the sum of `value` over the slices of this unit's target.
#[cube]
fn sum_slices(scratch: &mut [Vec4<f32>], value: Vec4<f32>) -> Vec4<f32> {
    scratch[UNIT_POS as usize] = value;
    sync_cube();
    let mut sum = splat(0.0);
    #[unroll]
    for slice in 0..SLICE_COUNT {
        sum += scratch[slice * TARGET_COUNT + UNIT_POS as usize % TARGET_COUNT];
    }
    sync_cube();
    sum
}

/// One cube for each group of four outputs and each block of knots. The groups are those of the
/// plain inputs, one for each numeric input, then two for each categorical input.
#[cube(launch_unchecked)]
fn gradient_kernel(
    _records: &[u32],
    _slot: usize,
    inputs: &[f32],
    unscaled: &[f32],
    scales: &[f32],
    gradients: &[f32],
    scale_gradients: &mut [f32],
    knot_gradients: &mut [Vec4<f32>],
    category_gradients: &mut [Vec4<f32>],
    row_count: usize,
    plain_count: usize,
    numeric_count: usize,
    categorical_count: usize,
    knot_count: usize,
) {
    let (unit, member) = (UNIT_POS as usize, get_member_index());
    let knot_block_count = knot_count.div_ceil(TARGET_COUNT);
    let (group, knot_block) =
        (get_cube_index() / knot_block_count, get_cube_index() % knot_block_count);
    let output_count = plain_count
        + NUMERIC_EMBEDDING_WIDTH * numeric_count
        + CATEGORICAL_EMBEDDING_WIDTH * categorical_count;
    let input_stride = (plain_count + numeric_count).div_ceil(4) * 4;
    let (output_stride, plain_group_count) =
        (output_count.div_ceil(4) * 4, plain_count.div_ceil(4));
    let is_plain = group < plain_group_count;
    let embedded_group = group.max(plain_group_count) - plain_group_count;
    let is_numeric = !is_plain && embedded_group < numeric_count;
    let column = select(is_plain, 4 * group, plain_count + 4 * embedded_group);
    let lane_count = (select(is_plain, plain_count, output_count).max(column) - column).min(4);
    let group_scales = load_lanes(scales, member * output_stride + column, lane_count);

    let mut staged_gradients = Shared::<[Vec4<f32>]>::new_slice(UNIT_COUNT);
    let mut staged_positions = Shared::<[f32]>::new_slice(UNIT_COUNT);
    let knot = knot_block * TARGET_COUNT + unit % TARGET_COUNT;
    let mut scale_sum = splat(0.0);
    let mut knot_sum = splat(0.0);
    for block in 0..row_count.div_ceil(UNIT_COUNT) {
        let (row, member_row) = (block * UNIT_COUNT + unit, member * row_count);
        let mut gradient = splat(0.0);
        let mut position = 0.0f32;
        if row < row_count && lane_count > 0 {
            let start = (member_row + row) * output_stride + column;
            gradient = load_lanes(gradients, start, lane_count);
            scale_sum += gradient * load_lanes(unscaled, start, lane_count);
            gradient *= group_scales;
            if is_numeric {
                position = inputs[(member_row + row) * input_stride + plain_count + embedded_group];
            } else if !is_plain {
                let index = (member_row + row) * 2 * categorical_count + embedded_group;
                category_gradients[index - numeric_count] = gradient;
            }
        }
        staged_gradients[unit] = gradient;
        staged_positions[unit] = position;
        sync_cube();
        if is_numeric {
            for offset in 0..TARGET_COUNT {
                let index = unit / TARGET_COUNT * TARGET_COUNT + offset;
                let distance = (staged_positions[index] - knot as f32).abs();
                knot_sum += splat((1.0 - distance).max(0.0)) * staged_gradients[index];
            }
        }
        sync_cube();
    }
    let knot_gradient = sum_slices(&mut staged_gradients, knot_sum);
    if is_numeric && unit < TARGET_COUNT && knot < knot_count {
        knot_gradients[(member * knot_count + knot) * numeric_count + embedded_group] =
            knot_gradient;
    }
    let scale_gradient = reduce_cube(&mut staged_gradients, scale_sum, UNIT_COUNT, false);
    #[unroll]
    for lane in 0..4usize {
        if unit == 0 && knot_block == 0 && lane < lane_count {
            scale_gradients[member * output_stride + column + lane] = scale_gradient.extract(lane);
        }
    }
}

/// Cube 0 updates the bias. Each other cube takes [`TARGET_COUNT`] rows of one categorical input,
/// and the last row of each category updates its table row. A member's record is both steps.
#[cube(launch_unchecked)]
fn category_update_kernel(
    records: &[u32],
    slot: usize,
    category_indices: &[u32],
    gradients: &[Vec4<f32>],
    table: &mut [Vec4<f32>],
    table_first: &mut [Vec4<f32>],
    table_second: &mut [Vec4<f32>],
    bias: &mut [Vec4<f32>],
    bias_first: &mut [Vec4<f32>],
    bias_second: &mut [Vec4<f32>],
    row_count: usize,
    categorical_count: usize,
    level_count: usize,
) {
    let (unit, member, cube) = (UNIT_POS as usize, get_member_index(), get_cube_index());
    let record = locate_record(records, slot, 2 * STEP_LEN);
    let (entry_count, target_block_count) =
        (row_count * categorical_count, row_count.div_ceil(TARGET_COUNT));
    let mut staged_gradients = Shared::<[Vec4<f32>]>::new_slice(2 * UNIT_COUNT);
    let mut staged_indices = Shared::<[u32]>::new_slice(UNIT_COUNT);
    let mut low_sum = splat(0.0);
    let mut high_sum = splat(0.0);
    if cube == 0 {
        for entry in range_stepped(unit, entry_count, UNIT_COUNT) {
            low_sum += gradients[2 * (member * entry_count + entry)];
            high_sum += gradients[2 * (member * entry_count + entry) + 1];
        }
        let low = reduce_cube(&mut staged_gradients, low_sum, UNIT_COUNT, false);
        let high = reduce_cube(&mut staged_gradients, high_sum, UNIT_COUNT, false);
        if unit < 2 {
            let (gradient, index) = (select(unit == 0, low, high), 2 * member + unit);
            let step_start = record + STEP_LEN;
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
    } else if cube <= categorical_count * target_block_count {
        let categorical = (cube - 1) / target_block_count;
        let target_row = (cube - 1) % target_block_count * TARGET_COUNT + unit % TARGET_COUNT;
        let indices_start = (member * categorical_count + categorical) * row_count;
        let level = category_indices[indices_start + target_row.min(row_count - 1)];
        let mut later_row_count = 0.0f32;
        for block in 0..row_count.div_ceil(UNIT_COUNT) {
            let row = block * UNIT_COUNT + unit;
            staged_indices[unit] = level_count as u32;
            if row < row_count {
                let start = 2 * (member * entry_count + row * categorical_count + categorical);
                staged_indices[unit] = category_indices[indices_start + row];
                staged_gradients[unit] = gradients[start];
                staged_gradients[UNIT_COUNT + unit] = gradients[start + 1];
            }
            sync_cube();
            for offset in 0..TARGET_COUNT {
                let index = unit / TARGET_COUNT * TARGET_COUNT + offset;
                let is_match = staged_indices[index] == level;
                low_sum += select(is_match, staged_gradients[index], splat(0.0));
                high_sum += select(is_match, staged_gradients[UNIT_COUNT + index], splat(0.0));
                let is_later_match = is_match && block * UNIT_COUNT + index > target_row;
                later_row_count += select(is_later_match, 1.0f32, 0.0f32);
            }
            sync_cube();
        }
        let low = sum_slices(&mut staged_gradients, low_sum);
        let high = sum_slices(&mut staged_gradients, high_sum);
        let later_row_counts = sum_slices(&mut staged_gradients, splat(later_row_count));
        // The first two slices each update one vector.
        let half = unit / TARGET_COUNT;
        let is_valid = target_row < row_count && level < level_count as u32;
        if half < 2 && is_valid && later_row_counts.extract(0usize) == 0.0 {
            let gradient = select(half == 0, low, high);
            let index = 2 * (member * level_count + level as usize) + half;
            update_vector(
                records,
                record,
                gradient,
                table,
                table_first,
                table_second,
                index,
                index,
            );
        }
    }
}

/// The operands that the lookup and its gradient have in common.
pub struct EmbeddingViews<'a> {
    pub columns: EmbeddingLayout,
    pub input: View<'a>,
    pub scales: View<'a>,
    pub unscaled: View<'a>,
}

impl EmbeddingViews<'_> {
    /// Asserts their shapes and those of the `knots` and the `output`. Returns the member count.
    fn assert_shapes(&self, knots: View<'_>, output: View<'_>) -> usize {
        let (EmbeddingLayout { plain_count, numeric_count, .. }, row_count) =
            (self.columns, self.input.row_count);
        let (member_count, output_count) = (self.scales.member_count, self.columns.output_count());
        self.input
            .assert_readable_as(member_count, [row_count, (plain_count + numeric_count).max(1)]);
        self.scales.assert_shape(member_count, [1, output_count]);
        self.unscaled.assert_shape(member_count, [row_count, output_count]);
        output.assert_shape(member_count, [row_count, output_count]);
        if numeric_count > 0 {
            knots.assert_shape(
                member_count,
                [knots.row_count.max(2), NUMERIC_EMBEDDING_WIDTH * numeric_count],
            );
        }
        member_count
    }
}

/// `categories` is the table and its bias. `category_indices` has a `u32` for each member,
/// categorical input and row, in that order.
pub fn embed(
    views: EmbeddingViews<'_>,
    knots: View<'_>,
    categories: Option<[View<'_>; 2]>,
    category_indices: &Buffer,
    output: View<'_>,
) {
    let (member_count, row_count) = (views.assert_shapes(knots, output), output.row_count);
    let EmbeddingLayout { plain_count, numeric_count, categorical_count } = views.columns;
    let [table, table_bias] = categories.unwrap_or([views.scales; 2]);
    let (knot_count, level_count) = (knots.row_count, table.row_count);
    if categorical_count > 0 {
        table.assert_shape(member_count, [level_count.max(1), CATEGORICAL_EMBEDDING_WIDTH]);
        table_bias.assert_shape(member_count, [1, CATEGORICAL_EMBEDDING_WIDTH]);
        assert!(
            views.input.member_count * categorical_count * row_count <= category_indices.capacity()
        );
    }
    let grid = Grid::cover_units(row_count * output.row_stride(), member_count);
    let input_member_count = views.input.member_count;
    let [inputs, scales, knots, table, table_bias, unscaled, outputs] =
        [views.input, views.scales, knots, table, table_bias, views.unscaled, output]
            .map(|view| view.buffer);
    let launch = build_launch!(
        embed_kernel,
        grid,
        [inputs, scales, knots, table, table_bias, category_indices, unscaled, outputs],
        [
            row_count,
            input_member_count,
            plain_count,
            numeric_count,
            categorical_count,
            knot_count,
            level_count
        ],
    );
    enqueue_launch(launch, |_| ());
}

/// The last argument is the gradients of the scales, the knots and each row's category vectors.
pub fn compute_embedding_gradients(
    views: EmbeddingViews<'_>,
    gradient: View<'_>,
    [scale_gradient, knot_gradient, category_gradient]: [View<'_>; 3],
) {
    let (member_count, row_count) =
        (views.assert_shapes(knot_gradient, gradient), gradient.row_count);
    let EmbeddingLayout { plain_count, numeric_count, categorical_count } = views.columns;
    assert_eq!(views.input.member_count, member_count);
    scale_gradient.assert_shape(member_count, views.scales.shape());
    if categorical_count > 0 {
        category_gradient.assert_shape(
            member_count,
            [row_count * categorical_count, CATEGORICAL_EMBEDDING_WIDTH],
        );
    }
    let knot_count = knot_gradient.row_count;
    let group_count = plain_count.div_ceil(4) + numeric_count + 2 * categorical_count;
    let cube_count = group_count * knot_count.div_ceil(TARGET_COUNT);
    let [inputs, unscaled, scales, gradients] =
        [views.input, views.unscaled, views.scales, gradient].map(|view| view.buffer);
    let [scale_gradients, knot_gradients, category_gradients] =
        [scale_gradient, knot_gradient, category_gradient].map(|view| view.buffer);
    let launch = build_launch!(
        gradient_kernel,
        Grid { cube_count, unit_count: UNIT_COUNT, member_count },
        [inputs, unscaled, scales, gradients, scale_gradients, knot_gradients, category_gradients],
        [row_count, plain_count, numeric_count, categorical_count, knot_count],
    );
    enqueue_launch(launch, |_| ());
}

/// Updates the table rows that `category_indices` names, and the bias. No two of the
/// `categorical_count` inputs may share an index.
pub fn update_categories(
    category_indices: &Buffer,
    categorical_count: usize,
    gradient: View<'_>,
    table_parameter: ParameterView<'_>,
    bias_parameter: ParameterView<'_>,
) {
    let (member_count, level_count) =
        (table_parameter.steps.len(), table_parameter.value.row_count);
    let row_count = gradient.row_count / categorical_count;
    gradient
        .assert_shape(member_count, [row_count * categorical_count, CATEGORICAL_EMBEDDING_WIDTH]);
    assert!(member_count * gradient.row_count <= category_indices.capacity());
    assert_eq!(bias_parameter.steps.len(), member_count);

    let gradients = gradient.buffer;
    let [table, table_first, table_second] =
        table_parameter.get_buffers([level_count, CATEGORICAL_EMBEDDING_WIDTH]);
    let [bias, bias_first, bias_second] =
        bias_parameter.get_buffers([1, CATEGORICAL_EMBEDDING_WIDTH]);
    let cube_count = 1 + categorical_count * row_count.div_ceil(TARGET_COUNT);
    let launch = build_launch!(
        category_update_kernel,
        Grid { cube_count, unit_count: UNIT_COUNT, member_count },
        [
            category_indices,
            gradients,
            table,
            table_first,
            table_second,
            bias,
            bias_first,
            bias_second
        ],
        [row_count, categorical_count, level_count],
    );
    let steps = table_parameter.steps.iter().zip(bias_parameter.steps);
    enqueue_launch(launch, |record| {
        record.extend(steps.flat_map(|(table, bias)| [table, bias]).flat_map(encode_step));
    });
}
