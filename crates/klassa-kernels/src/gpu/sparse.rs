//! The first layer's products for sparse rows.
//!
//! A member's record is its transfer or steps, then the offset and the row count of its sparse
//! matrix. A matrix is the start of each row, the end of the last, then (column, value) entries.

use cubecl::prelude::*;

use super::{
    activation::{TRANSFER_LEN, apply_transfer, encode_transfer, read_transfer},
    buffer::View,
    intrinsics::{Vec4, get_member_index, get_unit_index, locate_record, read_float, splat},
    launch::{Grid, build_launch},
    queue::enqueue_launch,
    update::{ParameterView, STEP_LEN, encode_step, update_vector},
};
use crate::{SparseBatch, Transfer, sparse::CsrMatrix};

const FORWARD_HEADER_LEN: usize = TRANSFER_LEN + 2;
const UPDATE_HEADER_LEN: usize = 2 * STEP_LEN + 2;

/// Multiplies `row` of the sparse matrix at word `start` by one column of vectors of `right`.
#[cube]
fn multiply_sparse_row(
    records: &[u32],
    start: usize,
    row_count: usize,
    row: usize,
    right: &[Vec4<f32>],
    right_offset: usize,
    vector_count: usize,
) -> Vec4<f32> {
    let mut sum = splat(0.0);
    for entry in records[start + row] as usize..records[start + row + 1] as usize {
        let entry_offset = start + row_count + 1 + 2 * entry;
        sum += splat(read_float(records, entry_offset + 1))
            * right[right_offset + records[entry_offset] as usize * vector_count];
    }
    sum
}

/// One unit for each vector of the output.
#[cube(launch_unchecked)]
fn forward_kernel(
    records: &[u32],
    slot: usize,
    weights: &[Vec4<f32>],
    bias: &[Vec4<f32>],
    output: &mut [Vec4<f32>],
    row_count: usize,
    input_count: usize,
    vector_count: usize,
) {
    let (unit_index, member) = (get_unit_index(), get_member_index());
    let (row, vector) = (unit_index / vector_count, unit_index % vector_count);
    if row < row_count {
        let record = locate_record(records, slot, FORWARD_HEADER_LEN);
        let start = (records[slot] + records[record + TRANSFER_LEN]) as usize;
        let sparse_row_count = records[record + TRANSFER_LEN + 1] as usize;
        let mut sum = bias[member * vector_count + vector];
        if row < sparse_row_count {
            let offset = member * input_count * vector_count + vector;
            sum += multiply_sparse_row(
                records,
                start,
                sparse_row_count,
                row,
                weights,
                offset,
                vector_count,
            );
        }
        output[member * row_count * vector_count + unit_index] =
            apply_transfer(&read_transfer(records, record), sum, row, 4 * vector);
    }
}

/// One unit for each vector of each touched row, and one more row of units for the bias. The
/// indices of the touched rows precede the transposed batch.
#[cube(launch_unchecked)]
fn update_kernel(
    records: &[u32],
    slot: usize,
    deltas: &[Vec4<f32>],
    weights: &mut [Vec4<f32>],
    weights_first: &mut [Vec4<f32>],
    weights_second: &mut [Vec4<f32>],
    bias: &mut [Vec4<f32>],
    bias_first: &mut [Vec4<f32>],
    bias_second: &mut [Vec4<f32>],
    row_count: usize,
    input_count: usize,
    vector_count: usize,
) {
    let (unit_index, member) = (get_unit_index(), get_member_index());
    let (row, vector) = (unit_index / vector_count, unit_index % vector_count);
    let record = locate_record(records, slot, UPDATE_HEADER_LEN);
    let start = (records[slot] + records[record + 2 * STEP_LEN]) as usize;
    let touched_count = records[record + 2 * STEP_LEN + 1] as usize;
    let offset = member * row_count * vector_count + vector;
    if row < touched_count {
        let gradient = multiply_sparse_row(
            records,
            start + touched_count,
            touched_count,
            row,
            deltas,
            offset,
            vector_count,
        );
        let index = (member * input_count + records[start + row] as usize) * vector_count + vector;
        update_vector(
            records,
            record,
            gradient,
            weights,
            weights_first,
            weights_second,
            index,
            unit_index,
        );
    } else if row == touched_count {
        let mut gradient = splat(0.0);
        for batch_row in 0..row_count {
            gradient += deltas[offset + batch_row * vector_count];
        }
        let (step_start, index) = (record + STEP_LEN, member * vector_count + vector);
        update_vector(records, step_start, gradient, bias, bias_first, bias_second, index, index);
    }
}

/// Appends every member's header, then every member's touched rows and sparse matrix.
fn write_record<'a, H: IntoIterator<Item = u32>>(
    record: &mut Vec<u32>,
    header_len: usize,
    members: impl ExactSizeIterator<Item = (H, &'a [u32], &'a CsrMatrix)>,
) {
    let start = record.len();
    record.resize(start + members.len() * header_len, 0);
    for (member, (settings, touched_rows, matrix)) in members.enumerate() {
        let location = [(record.len() - start) as u32, matrix.row_ends.len() as u32];
        let header = record[start + member * header_len..].iter_mut();
        header.zip(settings.into_iter().chain(location)).for_each(|(word, value)| *word = value);
        record.extend(touched_rows);
        record.push(0);
        record.extend(matrix.row_ends.iter().map(|&end| end as u32));
        record.extend(matrix.entries.iter().flat_map(|&(column, value)| [column, value.to_bits()]));
    }
}

/// `batches` has one batch for each member, or one that they all read.
pub fn sparse_forward(
    batches: &[SparseBatch],
    weights: View<'_>,
    bias: View<'_>,
    transfers: &[Transfer],
    output: View<'_>,
) {
    let (member_count, [row_count, unit_count]) = (transfers.len(), output.shape());
    let (input_count, vector_count) = (batches[0].shape()[1], output.vector_count());
    assert!(batches.iter().all(|batch| batch.shape()[1] == input_count));
    weights.assert_shape(member_count, [input_count, unit_count]);
    bias.assert_shape(member_count, [1, unit_count]);
    assert_eq!(output.member_count, member_count);

    let [weights, bias, output] = [weights, bias, output].map(|view| view.buffer);
    let launch = build_launch!(
        forward_kernel,
        Grid::cover_units(row_count * vector_count, member_count),
        [weights, bias, output],
        [row_count, input_count, vector_count],
    );
    let members = transfers.iter().enumerate().map(|(member, transfer)| {
        (encode_transfer(transfer), &[][..], &batches[member % batches.len()].rows)
    });
    enqueue_launch(launch, |record| write_record(record, FORWARD_HEADER_LEN, members));
}

pub fn sparse_update(
    batches: &[SparseBatch],
    delta: View<'_>,
    weight_parameter: ParameterView<'_>,
    bias_parameter: ParameterView<'_>,
) {
    let (member_count, [row_count, unit_count]) = (batches.len(), delta.shape());
    let (input_count, vector_count) = (batches[0].shape()[1], delta.vector_count());
    assert!(batches.iter().map(SparseBatch::shape).all(|[batch_row_count, column_count]| {
        batch_row_count <= row_count && column_count == input_count
    }));
    assert!(
        [delta.member_count, weight_parameter.steps.len(), bias_parameter.steps.len()]
            .iter()
            .all(|&count| count == member_count)
    );

    let deltas = delta.buffer;
    let [weights, weights_first, weights_second] =
        weight_parameter.get_buffers([input_count, unit_count]);
    let [bias, bias_first, bias_second] = bias_parameter.get_buffers([1, unit_count]);
    // Rounding up keeps the launch the same from step to step.
    let max_touched_count =
        batches.iter().map(|batch| batch.touched_columns().len()).max().unwrap_or(0);
    let unit_row_count = (max_touched_count + 1).next_power_of_two();
    let launch = build_launch!(
        update_kernel,
        Grid::cover_units(unit_row_count * vector_count, member_count),
        [deltas, weights, weights_first, weights_second, bias, bias_first, bias_second],
        [row_count, input_count, vector_count],
    );
    let members = batches.iter().enumerate().map(|(member, batch)| {
        let steps = [&weight_parameter.steps[member], &bias_parameter.steps[member]];
        (steps.into_iter().flat_map(encode_step), batch.touched_columns(), &batch.transposed)
    });
    enqueue_launch(launch, |record| write_record(record, UPDATE_HEADER_LEN, members));
}
