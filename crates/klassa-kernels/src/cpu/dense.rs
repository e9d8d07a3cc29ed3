//! The three matrix multiplications of a dense layer, each with a fused epilogue.

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, MIN_WORK_PER_THREAD, ParameterView, ROW_ALIGNMENT, View, ViewMut,
    gemm::{Axis, Gemm, MIN_OWNED_LEN, OutputBlock, RowGroup},
    math::{apply_dropout, compute_dropout_mask, load, selu, splat, store, tanh, vector_offsets},
    partition_range,
    scratch::with_scratch,
    split_depth, tile, update,
};
use crate::{Activation, SparseBatch, Transfer};

#[derive(Clone, Copy)]
pub(crate) enum InputView<'a> {
    Dense(View<'a>),
    Sparse(&'a SparseBatch),
}

/// A smaller batch usually runs on one thread, where splitting it is pure overhead.
const MIN_SPLIT_ROW_COUNT: usize = 128;

/// How threads divide the three multiplications of a layer, so that little data moves between cores.
#[derive(PartialEq)]
enum Partitioning {
    /// The weights are small. Each thread keeps some rows, and their part of the gradient.
    BatchRows,
    /// The batch is small. Each thread keeps some rows of the weights after the forward pass.
    WeightRows,
    /// Each multiplication is divided into square blocks.
    SquareBlocks,
}

impl Partitioning {
    fn choose(row_count: usize, [input_count, unit_count]: [usize; 2]) -> Self {
        let unit_count = unit_count.next_multiple_of(ROW_ALIGNMENT);
        if row_count * input_count * unit_count < 2 * MIN_WORK_PER_THREAD {
            Self::SquareBlocks
        } else if row_count >= MIN_SPLIT_ROW_COUNT
            && 2 * input_count * unit_count <= row_count * (input_count + unit_count)
        {
            Self::BatchRows
        } else if input_count >= 2 * row_count.max(MIN_OWNED_LEN) {
            Self::WeightRows
        } else {
            Self::SquareBlocks
        }
    }
}

pub(crate) fn dense_forward(
    cpu: &mut Cpu,
    input: InputView<'_>,
    weights: View<'_>,
    bias: View<'_>,
    transfer: Transfer,
    output: ViewMut<'_>,
) {
    let gemm = match input {
        InputView::Dense(input) => Gemm::from_dense(input, weights).select_method(cpu),
        InputView::Sparse(batch) => Gemm::from_sparse(&batch.rows, weights),
    };
    let level = cpu.level;
    assert_eq!((output.shape, bias.shape), (gemm.shape(), [1, weights.shape[1]]));
    gemm.for_each_block(cpu, |block, scratch| {
        dispatch!(level, simd => gemm.compute_block(simd, block, scratch, #[inline(always)] |group| {
            // SAFETY: the blocks are disjoint, so only this thread accesses `block`.
            unsafe { apply_transfer(simd, transfer, &group, bias, &output) }
        }));
    });
}

/// # Safety
///
/// No other thread may access the elements of `output` that `group` covers.
#[inline(always)]
unsafe fn apply_transfer<S: Simd>(
    simd: S,
    transfer: Transfer,
    group: &RowGroup<'_>,
    bias: View<'_>,
    output: &ViewMut<'_>,
) {
    let bias = &bias.values[group.columns.start..][..group.columns.len()];
    let output = output.select_columns(group.columns.clone());
    // A separate loop per activation hoists the branch out of the inner loop.
    macro_rules! for_each_vector {
        (|$z:ident| $h:expr) => {
            for (row, sums) in group.iter_rows() {
                // SAFETY: the caller guarantees exclusive access to these elements.
                let output_row = unsafe { output.borrow_row(row) };
                for offset in vector_offsets::<S>(sums.len()) {
                    let $z = load(simd, sums, offset) + load(simd, bias, offset);
                    store::<S>($h, output_row, offset);
                }
                if let Some(dropout) = &transfer.dropout {
                    apply_dropout(simd, dropout, [row, group.columns.start], output_row);
                }
            }
        };
    }
    match transfer.activation {
        Activation::Linear => for_each_vector!(|z| z),
        // Unlike `max`, this propagates NaN, so divergence is detected.
        Activation::Relu => for_each_vector!(|z| z.simd_lt(0.0).select(splat(simd, 0.0), z)),
        Activation::Tanh => for_each_vector!(|z| tanh(simd, z)),
        Activation::Selu => for_each_vector!(|z| selu(simd, z)),
    }
}

pub(crate) fn dense_backward(
    cpu: &mut Cpu,
    delta: View<'_>,
    weights: View<'_>,
    input: View<'_>,
    transfer: Transfer,
    input_delta: ViewMut<'_>,
) {
    let (gemm, level) = (Gemm::from_transposed_right(delta, weights).select_method(cpu), cpu.level);
    assert_eq!([input_delta.shape, input.shape], [gemm.shape(); 2]);
    let keeps_weight_rows =
        Partitioning::choose(delta.shape[0], weights.shape) == Partitioning::WeightRows;
    let gemm = gemm.prefer_axis(keeps_weight_rows.then_some(Axis::Columns));
    gemm.for_each_block(cpu, |block, scratch| {
        dispatch!(level, simd => gemm.compute_block(simd, block, scratch, #[inline(always)] |group| {
            // SAFETY: the blocks are disjoint, so only this thread accesses `block`.
            unsafe { backpropagate_transfer::<_, false>(simd, transfer, &group, input, &input_delta) }
        }));
    });
}

/// Adds `gradient`, times the derivative of the `transfer` that produced `output`, to `delta`.
pub(crate) fn add_gradient(
    cpu: &mut Cpu,
    gradient: View<'_>,
    output: View<'_>,
    transfer: Transfer,
    delta: ViewMut<'_>,
) {
    assert_eq!([gradient.shape, delta.shape], [output.shape; 2]);
    let (width, level) = (output.shape[1].next_multiple_of(ROW_ALIGNMENT), cpu.level);
    cpu.split_rows(output.shape[0], width * update::WORK_PER_ELEMENT, |rows| {
        let (sums, stride) = (gradient.values_from_row(rows.start), gradient.stride);
        let next_block = OutputBlock { rows: 0..0, columns: 0..0 };
        let group = RowGroup { rows, columns: 0..width, sums, stride, next_block };
        // SAFETY: the row ranges are disjoint, so only this thread accesses these rows.
        dispatch!(level, simd => unsafe {
            backpropagate_transfer::<_, true>(simd, transfer, &group, output, &delta)
        });
    });
}

/// Multiplies a group of gradients by the derivative of the `transfer` that produced `output`. With
/// `IS_ACCUMULATING`, the product is added to `input_delta`, and otherwise it replaces that.
///
/// # Safety
///
/// No other thread may access the elements of `input_delta` that `group` covers.
#[inline(always)]
unsafe fn backpropagate_transfer<S: Simd, const IS_ACCUMULATING: bool>(
    simd: S,
    transfer: Transfer,
    group: &RowGroup<'_>,
    output: View<'_>,
    input_delta: &ViewMut<'_>,
) {
    let input_delta = input_delta.select_columns(group.columns.clone());
    let scale = transfer.dropout.map_or(1.0, |dropout| dropout.scale);
    macro_rules! for_each_vector {
        ($dropout:expr, |$g:ident, $h:ident| $delta:expr) => {
            for (row, gradient) in group.iter_rows() {
                let output = &output.row(row)[group.columns.start..][..gradient.len()];
                // SAFETY: the caller guarantees exclusive access to these elements.
                let output_row = unsafe { input_delta.borrow_row(row) };
                for offset in vector_offsets::<S>(gradient.len()) {
                    let (mut $g, mut $h) =
                        (load(simd, gradient, offset), load(simd, output, offset));
                    if let Some(dropout) = $dropout {
                        $g *=
                            compute_dropout_mask(simd, dropout, row, group.columns.start + offset);
                        $h *= scale.recip();
                    }
                    let mut delta = $delta;
                    if IS_ACCUMULATING {
                        delta += load(simd, output_row, offset);
                    }
                    store::<S>(delta, output_row, offset);
                }
            }
        };
    }
    let [positive_slope, saturation] = Activation::SELU_COEFFICIENTS;
    match transfer.activation {
        Activation::Linear => for_each_vector!(&transfer.dropout, |g, _h| g),
        // A dropped unit's output is zero too, so the mask is not needed.
        Activation::Relu => {
            for_each_vector!(None, |g, h| h.simd_le(0.0).select(splat(simd, 0.0), g * scale))
        }
        Activation::Tanh => for_each_vector!(&transfer.dropout, |g, h| g * h.mul_add(-h, 1.0)),
        Activation::Selu => {
            for_each_vector!(&transfer.dropout, |g, h| g * h
                .simd_gt(0.0)
                .select(splat(simd, positive_slope), h + saturation))
        }
    }
}

pub(crate) fn dense_update(
    cpu: &mut Cpu,
    input: InputView<'_>,
    delta: View<'_>,
    weights: ParameterView<'_>,
    bias: ParameterView<'_>,
) {
    let gemm = match input {
        InputView::Dense(input) => {
            match Partitioning::choose(input.shape[0], [input.shape[1], delta.shape[1]]) {
                Partitioning::BatchRows => {
                    return update_from_half_batches(cpu, input, delta, [weights, bias]);
                }
                partitioning => Gemm::from_transposed_left(input, delta)
                    .select_method(cpu)
                    .prefer_axis((partitioning == Partitioning::WeightRows).then_some(Axis::Rows)),
            }
        }
        InputView::Sparse(batch) => Gemm::from_sparse(&batch.transposed, delta),
    };
    let (bias_gemm, level) = (Gemm::from_column_sums(delta), cpu.level);
    assert_eq!(
        (weights.gradient_shape(), bias.gradient_shape()),
        (gemm.shape(), bias_gemm.shape())
    );
    let update_block = |gemm: &Gemm<'_>, block, scratch: &mut _, parameter: &ParameterView<'_>| {
        dispatch!(level, simd => gemm.compute_block(simd, block, scratch, #[inline(always)] |group| {
            // SAFETY: the blocks are disjoint, and only one per column range contains row 0.
            unsafe { parameter.apply_gradient(simd, &group) }
        }));
    };
    // A sparse batch of empty rows has only a bias gradient.
    if gemm.shape()[0] == 0 {
        return bias_gemm
            .for_each_block(cpu, |block, scratch| update_block(&bias_gemm, block, scratch, &bias));
    }
    gemm.for_each_block(cpu, |block, scratch| {
        if block.rows.start == 0 {
            update_block(&bias_gemm, OutputBlock { rows: 0..1, ..block.clone() }, scratch, &bias);
        }
        update_block(&gemm, block, scratch, &weights);
    });
}

/// Like [`dense_update`], with each gradient as the sum of those of two half batches.
fn update_from_half_batches(
    cpu: &mut Cpu,
    input: View<'_>,
    delta: View<'_>,
    parameters: [ParameterView<'_>; 2],
) {
    let ([row_count, input_count], [_, unit_count], level) = (input.shape, delta.shape, cpu.level);
    assert_eq!(
        parameters.each_ref().map(ParameterView::gradient_shape),
        [[input_count, unit_count], [1, unit_count]]
    );
    let halves = [0, 1].map(|half_index| {
        let rows = partition_range(row_count, tile::ROW_COUNT, half_index, 2);
        let [input, delta] = [input, delta].map(|view| view.slice_rows(rows.clone()));
        [Gemm::from_transposed_left(input, delta).select_method(cpu), Gemm::from_column_sums(delta)]
    });
    split_depth::multiply_halves(cpu, [&halves[0], &halves[1]], |cpu, halves| {
        let update_rows = |parameter: &ParameterView<'_>, halves, rows| {
            with_scratch(|scratch| {
                dispatch!(level, simd => split_depth::reduce_rows(simd, halves, rows, scratch, #[inline(always)] |group| {
                    // SAFETY: the row ranges are disjoint, and only one contains row 0.
                    unsafe { parameter.apply_gradient(simd, &group) }
                }));
            })
        };
        cpu.split_rows(input_count, delta.stride * update::WORK_PER_ELEMENT, |rows| {
            if rows.start == 0 {
                update_rows(
                    &parameters[1],
                    halves.map(|half| half.slice_rows(input_count..input_count + 1)),
                    0..1,
                );
            }
            update_rows(&parameters[0], halves, rows);
        });
    });
}
