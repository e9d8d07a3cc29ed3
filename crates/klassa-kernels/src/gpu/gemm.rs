//! The three products of a dense layer, for a given [`Variant`] of the kernel.

mod cooperative_tile;
mod kernel;
mod register_tile;
mod staging;

use half::{bf16, f16};

use super::{
    activation::encode_transfer,
    buffer::{Buffer, VECTOR_SIZE, View},
    launch::{Arguments, Grid, Launch},
    queue::enqueue_launch,
    update::{ParameterView, STEP_LEN, encode_step},
    variant::{OperandType, Product, Variant},
};
use crate::Transfer;

/// Vectors of shared memory that the epilogue reads in one pass.
const SCRATCH_LEN: usize = 512;

/// The operands of one product, for every member.
pub enum Operands<'a> {
    /// `output` = transfer(`input` · `weights` + `bias`). The members may share one `input`.
    Forward {
        input: View<'a>,
        weights: View<'a>,
        bias: View<'a>,
        transfers: &'a [Transfer],
        output: View<'a>,
    },
    /// `output` = (`delta` · `weights`ᵀ) × the derivative of the transfer that produced `input`.
    Backward {
        delta: View<'a>,
        weights: View<'a>,
        input: View<'a>,
        transfers: &'a [Transfer],
        output: View<'a>,
    },
    /// Updates `weights` with `input`ᵀ · `delta`, and `bias` with the column sums of `delta`.
    Update { input: View<'a>, delta: View<'a>, weights: ParameterView<'a>, bias: ParameterView<'a> },
}

impl<'a> Operands<'a> {
    pub fn get_output(&self) -> View<'a> {
        match self {
            Self::Forward { output, .. } | Self::Backward { output, .. } => *output,
            Self::Update { weights, .. } => weights.value,
        }
    }

    /// Returns which product it is, with the rows, columns and depth.
    pub fn describe_product(&self) -> (Product, [usize; 3]) {
        let (product, depth) = match self {
            Self::Forward { input, .. } => (Product::Forward, input.column_count),
            Self::Backward { delta, .. } => (Product::Backward, delta.column_count),
            Self::Update { delta, .. } => (Product::Update, delta.row_count),
        };
        (product, [self.get_output().row_count, self.get_output().column_count, depth])
    }

    /// Asserts every shape, and returns both factors and the kernel's other buffers.
    fn get_buffers(&self) -> ([View<'a>; 2], [&'a Buffer; 6]) {
        let ([rows, columns, depth], output) = (self.describe_product().1, self.get_output());
        let member_count = output.member_count;
        // The output stands in for the buffers that a product does not access.
        let mut buffers = [output.buffer; 6];
        let factors = match self {
            Self::Forward { input, weights, bias, transfers, .. } => {
                input.assert_readable_as(member_count, [rows, depth]);
                weights.assert_shape(transfers.len(), [depth, columns]);
                bias.assert_shape(member_count, [1, columns]);
                buffers[1] = bias.buffer;
                [*input, *weights]
            }
            Self::Backward { delta, weights, input, transfers, .. } => {
                delta.assert_shape(member_count, [rows, depth]);
                weights.assert_shape(transfers.len(), [columns, depth]);
                input.assert_shape(member_count, [rows, columns]);
                buffers[1] = input.buffer;
                [*delta, *weights]
            }
            Self::Update { input, delta, weights, bias } => {
                input.assert_readable_as(member_count, [depth, rows]);
                delta.assert_shape(bias.steps.len(), [depth, columns]);
                buffers[..3].copy_from_slice(&weights.get_buffers([rows, columns]));
                buffers[3..].copy_from_slice(&bias.get_buffers([1, columns]));
                [*input, *delta]
            }
        };
        assert_eq!(factors[1].member_count, member_count);
        (factors, buffers)
    }

    fn write_record(&self, record: &mut Vec<u32>) {
        match self {
            Self::Forward { transfers, .. } | Self::Backward { transfers, .. } => {
                record.extend(transfers.iter().flat_map(encode_transfer));
                // The kernel also reads a step at each transfer, and ignores it.
                record.extend([0; STEP_LEN]);
            }
            Self::Update { weights, bias, .. } => {
                for (weight_step, bias_step) in weights.steps.iter().zip(bias.steps) {
                    record.extend(encode_step(weight_step));
                    record.extend(encode_step(bias_step));
                }
            }
        }
    }
}

/// Queues the product of `operands` on `variant`.
pub fn multiply_matrices(variant: Variant, operands: &Operands<'_>) {
    let (product, [row_count, column_count, depth]) = operands.describe_product();
    assert_eq!(variant.product, product);
    let ([left, right], other_buffers) = operands.get_buffers();
    let buffers: Vec<_> = [left.buffer, right.buffer].into_iter().chain(other_buffers).collect();
    let [left_stride, right_stride] = [left, right].map(|view| view.member_stride() / VECTOR_SIZE);
    let grid = Grid {
        cube_count: row_count.div_ceil(variant.tile_size)
            * column_count.div_ceil(variant.tile_size),
        unit_count: variant.unit_count,
        member_count: right.member_count,
    };
    let sizes = [row_count, column_count, depth, left_stride, right_stride];
    let work = right.member_count * row_count * column_count * depth;
    let launch = Launch::new(dispatch_kernel, grid, &buffers, &sizes).with_variant(variant, work);
    enqueue_launch(launch, |record| operands.write_record(record));
}

fn dispatch_kernel(arguments: Arguments<'_>) {
    let [left, right, output, first, second, bias, bias_first, bias_second] =
        arguments.get_buffers();
    let [row_count, column_count, depth, left_stride, right_stride] = arguments.get_sizes();
    let variant = arguments.get_variant();
    let launch = match variant.operand_type {
        OperandType::F32 => kernel::gemm_kernel::launch_unchecked::<f32>,
        OperandType::Bf16 => kernel::gemm_kernel::launch_unchecked::<bf16>,
        OperandType::F16 => kernel::gemm_kernel::launch_unchecked::<f16>,
    };
    // SAFETY: the kernel indexes within the shapes that `Operands::get_buffers` has asserted.
    unsafe {
        launch(
            arguments.client,
            arguments.cube_count,
            arguments.cube_dim,
            arguments.records,
            arguments.slot,
            left,
            right,
            output,
            first,
            second,
            bias,
            bias_first,
            bias_second,
            row_count,
            column_count,
            depth,
            left_stride,
            right_stride,
            variant,
        );
    }
}
