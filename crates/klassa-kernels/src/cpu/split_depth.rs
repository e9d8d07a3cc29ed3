//! A GEMM as the sum of two halves of its depth, each computed on the core that has its operands.
//!
//! Moving an operand between two cores' caches can cost more than the arithmetic. Where the operands
//! are much larger than the output, it is faster to move partial sums. The split depends only on the
//! shapes, so the result is independent of the thread count.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, ROW_ALIGNMENT, View, ViewMut,
    block_layout::MAX_GROUP_LEN,
    gemm::{Gemm, OutputBlock, RowGroup, chunk_range},
    math::{lane_count, load, store, vector_offsets},
    partition_range,
    scratch::{Scratch, with_scratch},
};

/// The products of both halves. Each is the outputs of some GEMMs, one below the other.
pub type PartialSums<'a> = [View<'a>; 2];

/// Computes `halves`, whose GEMMs must have equal column counts, and passes them to `reduce`.
pub fn multiply_halves(
    cpu: &mut Cpu,
    halves: [&[Gemm<'_>]; 2],
    reduce: impl FnOnce(&mut Cpu, PartialSums<'_>),
) {
    let [first_row_count, column_count] = halves[0][0].shape();
    let half_row_count = halves[0].iter().map(|gemm| gemm.shape()[0]).sum();
    let stride = column_count.next_multiple_of(ROW_ALIGNMENT);
    let mut buffer = std::mem::take(&mut cpu.partial_sums);
    let [values] = buffer.borrow_parts([2 * half_row_count * stride]);
    let mut sums = ViewMut::new(values, [2 * half_row_count, stride], stride);

    let depth = halves[0][0].depth + halves[1][0].depth;
    let (level, task_count) = (cpu.level, cpu.choose_task_count(first_row_count * depth * stride));
    let tasks_per_half = (task_count / 2).max(1);
    let run_task = |task_index: usize| {
        let (half_index, block_index) = (task_index / tasks_per_half, task_index % tasks_per_half);
        let mut first_row = half_index * half_row_count;
        for gemm in halves[half_index] {
            let OutputBlock { mut rows, mut columns } = gemm.get_full_block();
            let range = if rows.len() > columns.len() { &mut rows } else { &mut columns };
            *range = partition_range(range.end, ROW_ALIGNMENT, block_index, tasks_per_half);
            if !rows.is_empty() && !columns.is_empty() {
                with_scratch(|scratch| {
                    let block = OutputBlock { rows, columns };
                    dispatch!(level, simd => gemm.compute_block(simd, block, scratch, #[inline(always)] |group| {
                        // SAFETY: the blocks of the tasks are disjoint.
                        unsafe { store_group(simd, &group, &sums, first_row) }
                    }));
                });
            }
            first_row += gemm.row_count;
        }
    };
    match task_count {
        1 => (0..2).for_each(run_task),
        _ => cpu.pool.run_tasks(2 * tasks_per_half, &run_task),
    }
    let sums = View::new(sums.values_mut(), [2 * half_row_count, column_count], stride);
    reduce(cpu, [0, half_row_count].map(|start| sums.slice_rows(start..start + half_row_count)));
    cpu.partial_sums = buffer;
}

/// Copies `group` to `sums`, offsetting its row indices by `first_row`.
///
/// # Safety
///
/// No other thread may access the destination elements.
#[inline(always)]
unsafe fn store_group<S: Simd>(
    simd: S,
    group: &RowGroup<'_>,
    sums: &ViewMut<'_>,
    first_row: usize,
) {
    let sums = sums.select_columns(group.columns.clone());
    for (row, values) in group.iter_rows() {
        // SAFETY: the caller guarantees exclusive access to these elements.
        let output_row = unsafe { sums.borrow_row(first_row + row) };
        for offset in vector_offsets::<S>(values.len()) {
            store::<S>(load(simd, values, offset), output_row, offset);
        }
    }
}

/// Adds `rows` of the `halves`, and passes each group of them to `epilogue`.
#[inline(always)]
pub fn reduce_rows<S: Simd>(
    simd: S,
    halves: PartialSums<'_>,
    rows: Range<usize>,
    scratch: &mut Scratch,
    mut epilogue: impl FnMut(RowGroup<'_>),
) {
    let (stride, columns) =
        (halves[0].stride, 0..halves[0].shape[1].next_multiple_of(lane_count::<S>()));
    let group_height = MAX_GROUP_LEN.div_ceil(stride);
    for group_rows in chunk_range(rows.clone(), group_height) {
        let len = group_rows.len() * stride;
        let [sums] = scratch.values.borrow_parts([len]);
        let [first, second] = halves.map(|half| &half.values_from_row(group_rows.start)[..len]);
        for offset in vector_offsets::<S>(len) {
            store::<S>(load(simd, first, offset) + load(simd, second, offset), sums, offset);
        }
        let next_block = OutputBlock { rows: group_rows.end..rows.end, columns: columns.clone() };
        epilogue(RowGroup { rows: group_rows, columns: columns.clone(), sums, stride, next_block });
    }
}
