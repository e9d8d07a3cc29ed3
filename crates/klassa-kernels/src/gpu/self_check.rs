//! Compares each variant of the matrix multiplication with the host, before its first use.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, PoisonError},
};

use super::{
    buffer::{Buffer, Gpu, VECTOR_SIZE, View},
    gemm::{Operands, multiply_matrices},
    update::ParameterView,
    variant::{Product, Variant},
};
use crate::{Step, Transfer, UpdateRule};

const MEMBER_COUNT: usize = 2;

/// Returns whether `variant` computes correct results on `gpu`. Each pair is checked once.
pub fn is_variant_correct(gpu: &Gpu, variant: Variant) -> bool {
    type Results = HashMap<(cubecl::Device, Variant), bool>;
    static RESULTS: LazyLock<Mutex<Results>> = LazyLock::new(Mutex::default);
    let mut results = RESULTS.lock().unwrap_or_else(PoisonError::into_inner);
    *results
        .entry((gpu.cube_device.clone(), variant))
        .or_insert_with(|| check_variant(gpu, variant))
}

/// A matrix of small integers for each member. Every operand type multiplies them exactly.
struct TestMatrix {
    values: Vec<f32>,
    buffer: Buffer,
    shape: [usize; 2],
}

impl TestMatrix {
    fn new(gpu: &Gpu, shape: [usize; 2], seed: u32) -> Self {
        let generate_value = |index: usize| {
            let hash = (index as u32 + seed).wrapping_pow(2).wrapping_mul(0x9e37_79b9);
            (hash >> 29) as f32 - 4.0
        };
        let values = (0..MEMBER_COUNT * shape[0] * shape[1]).map(generate_value).collect();
        let padded_len = MEMBER_COUNT * shape[0] * shape[1].next_multiple_of(VECTOR_SIZE);
        let matrix = Self { values, buffer: Buffer::allocate(gpu, padded_len), shape };
        matrix.view().write_values(&matrix.values);
        matrix
    }

    fn view(&self) -> View<'_> {
        let [row_count, column_count] = self.shape;
        View { buffer: &self.buffer, member_count: MEMBER_COUNT, row_count, column_count }
    }

    fn get_value(&self, member: usize, [row, column]: [usize; 2]) -> f32 {
        self.values[(member * self.shape[0] + row) * self.shape[1] + column]
    }
}

/// Runs a product that crosses a tile edge and a block edge, and ends within a vector.
fn check_variant(gpu: &Gpu, variant: Variant) -> bool {
    let (row_count, column_count) = (variant.tile_size + 1, variant.tile_size + 3);
    let depth = variant.block_depth() + 5;
    // Orders an index across the depth and one along it, as that operand stores them.
    let orient = |is_right: bool, across: usize, along: usize| {
        let is_depth_major = variant.get_block_layout(is_right).is_depth_major;
        if is_depth_major { [along, across] } else { [across, along] }
    };
    let left = TestMatrix::new(gpu, orient(false, row_count, depth), 1_000);
    let right = TestMatrix::new(gpu, orient(true, column_count, depth), 200_000);
    let bias = TestMatrix::new(gpu, [1, column_count], 300_000);
    let [output, input] =
        [400_000, 500_000].map(|seed| TestMatrix::new(gpu, [row_count, column_count], seed));

    let transfers = &[Transfer::default(); MEMBER_COUNT];
    let steps = &[Step::new(UpdateRule::Sgd, -1.0); MEMBER_COUNT];
    let to_parameter = |value| ParameterView { value, moments: [None; 2], steps };
    let operands = match variant.product {
        Product::Forward => Operands::Forward {
            input: left.view(),
            weights: right.view(),
            bias: bias.view(),
            transfers,
            output: output.view(),
        },
        Product::Backward => Operands::Backward {
            delta: left.view(),
            weights: right.view(),
            input: input.view(),
            transfers,
            output: output.view(),
        },
        Product::Update => Operands::Update {
            input: left.view(),
            delta: right.view(),
            weights: to_parameter(output.view()),
            bias: to_parameter(bias.view()),
        },
    };
    multiply_matrices(variant, &operands);

    let compute_expected = |index: usize| {
        let (member, row) = (index / column_count / row_count, index / column_count % row_count);
        let column = index % column_count;
        let offset = match variant.product {
            Product::Forward => bias.get_value(member, [0, column]),
            Product::Backward => 0.0,
            Product::Update => output.values[index],
        };
        let compute_term = |step: usize| {
            left.get_value(member, orient(false, row, step))
                * right.get_value(member, orient(true, column, step))
        };
        offset + (0..depth).map(compute_term).sum::<f32>()
    };
    let mut actual = vec![0.0; output.values.len()];
    output.view().read_values(&mut actual).is_ok()
        && (0..actual.len()).all(|index| (actual[index] - compute_expected(index)).abs() < 0.01)
}
