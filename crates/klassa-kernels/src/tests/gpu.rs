//! The GPU kernels, with several members in each launch, against the reference for each member.

use super::{
    dense::{ADAM, run_backward, run_forward, run_stored_sparse_update, run_update},
    inputs::{run_embedding, run_gather, run_sum_of_squares},
    logits::run_cross_entropy,
    *,
};
use crate::gpu::{Gpu, GpuKernels, OperandType, Product, TILE_SIZES, Variant, is_variant_correct};

/// Rows, inputs and units around the edges of vectors, fragments, tiles and blocks.
const SHAPES: [[usize; 3]; 13] = [
    [2, 5, 7],
    [1, 1, 1],
    [2, 3, 5],
    [7, 4, 3],
    [13, 9, 17],
    [16, 31, 8],
    [33, 15, 32],
    [31, 65, 34],
    [65, 33, 63],
    [64, 128, 64],
    [131, 9, 129],
    [5, 139, 131],
    [262, 130, 13],
];

fn open_gpu() -> Gpu {
    Gpu::from_device(&Device::Wgpu.burn().unwrap()).unwrap()
}

/// Returns the adapter's operand types. `KLASSA_EXPECT_16_BIT` makes a lack of 16-bit ones fail.
fn list_operand_types() -> Vec<OperandType> {
    let (gpu, variant) = (open_gpu(), Variant::new_f32(Product::Forward, TILE_SIZES[0]));
    let mut types = vec![OperandType::F32, OperandType::Bf16, OperandType::F16];
    types.retain(|&operand_type| {
        variant.with_operand_type(operand_type, gpu.client.properties()).is_some()
    });
    assert!(types.len() > 1 || std::env::var_os("KLASSA_EXPECT_16_BIT").is_none(), "only f32");
    types
}

fn list_variants() -> impl Iterator<Item = (OperandType, usize)> {
    let pair_with_tiles = |operand_type| TILE_SIZES.map(|tile_size| (operand_type, tile_size));
    list_operand_types().into_iter().flat_map(pair_with_tiles)
}

fn assert_matches_reference(
    executor: &mut Executor,
    operation: Operation,
    member_count: usize,
    is_quantized: bool,
    shape: [usize; 3],
) {
    let run_members = |executor: &mut Executor, members, device: Device| {
        let is_reference = matches!(executor, Executor::Reference);
        let operands = Operands::for_members(members, &device.burn().unwrap(), is_reference);
        read_results(operation(executor, &mut Operands { is_quantized, ..operands }, shape))
    };
    let results = run_members(executor, 0..member_count, Device::Wgpu);
    for member in 0..member_count {
        let expected = run_members(&mut Executor::Reference, member..member + 1, Device::Auto);
        assert_eq!(results.len(), expected.len());
        for (index, (actual, expected)) in results.iter().zip(expected).enumerate() {
            let case = format!("result {index} of member {member} for {shape:?} on {executor:?}");
            assert_eq!(actual.len(), member_count * expected.len(), "{case}");
            assert_close(&actual[member * expected.len()..][..expected.len()], &expected, &case);
        }
    }
}

fn assert_every_variant_matches_reference(operation: Operation) {
    for (operand_type, tile_size) in list_variants() {
        let executor = &mut Executor::Gpu(GpuKernels::force_variant(operand_type, tile_size));
        for shape in SHAPES {
            assert_matches_reference(
                executor,
                operation,
                3,
                operand_type != OperandType::F32,
                shape,
            );
        }
    }
}

#[test]
fn stacked_forward_matches_reference() {
    assert_every_variant_matches_reference(run_forward);
}

#[test]
fn stacked_backward_matches_reference() {
    assert_every_variant_matches_reference(run_backward);
}

#[test]
fn stacked_update_matches_reference() {
    assert_every_variant_matches_reference(run_update);
}

#[test]
fn other_kernels_match_reference() {
    let executor = &mut Executor::Gpu(GpuKernels::new(false));
    for shape in SHAPES {
        for operation in [run_gather, run_embedding, run_cross_entropy] {
            assert_matches_reference(executor, operation, 3, false, shape);
        }
        assert_matches_reference(executor, run_stored_sparse_update, 1, false, shape);
    }
    assert_matches_reference(executor, run_sum_of_squares, 1, false, SHAPES[3]);
    // The temperature is fitted on a sample of this many logits.
    assert_matches_reference(executor, run_cross_entropy, 2, false, [1001, 1, 37]);
}

#[test]
fn reference_operations_run_on_gpu() {
    // They replace the kernels when a program enables Burn's fusion.
    for operation in [run_forward, run_backward, run_update, run_embedding, run_cross_entropy] {
        assert_matches_reference(&mut Executor::Reference, operation, 1, false, [13, 9, 5]);
    }
}

#[test]
fn every_variant_passes_self_check() {
    let gpu = open_gpu();
    for (operand_type, tile_size) in list_variants() {
        for product in [Product::Forward, Product::Backward, Product::Update] {
            let variant = Variant::new_f32(product, tile_size);
            let variant = variant.with_operand_type(operand_type, gpu.client.properties()).unwrap();
            assert!(is_variant_correct(&gpu, variant), "{variant:?}");
        }
    }
}

#[test]
fn self_check_rejects_unsupported_variant_and_leaves_device_usable() {
    let (gpu, variant) = (open_gpu(), Variant::new_f32(Product::Forward, 32));
    let unsupported = Variant { operand_type: OperandType::F16, fragment_size: 4, ..variant };
    assert!(!is_variant_correct(&gpu, unsupported));
    assert_eq!(Matrix::new(&[1.0], 1, &gpu.device).clone().to_vec().unwrap(), [1.0]);
}

#[test]
fn gradients_outside_f16_range_keep_their_precision() {
    let ([row_count, input_count, unit_count], device) =
        ([70, 35, 67], Device::Wgpu.burn().unwrap());
    let compute_gradients = |operand_type, scale: f32| {
        let operands = &mut Operands { is_quantized: true, ..Operands::new(&device, false) };
        let input = operands.generate_matrix([row_count, input_count]);
        let values = operands.generate_values(-1.0..1.0, row_count * unit_count);
        let delta =
            Matrix::new(&values.iter().map(|v| v * scale).collect::<Vec<_>>(), unit_count, &device);
        let [mut weights, mut bias] = [input_count, 1]
            .map(|row_count| operands.generate_state([row_count, unit_count], UpdateRule::Store));
        let (mut output, steps) = (input.clone(), [Step::new(UpdateRule::Store, 0.0)]);

        let mut executor = Executor::Gpu(GpuKernels::force_variant(operand_type, 32));
        executor.dense_backward(&delta, &weights[0], &input, &[Transfer::default()], &mut output);
        let parameters = (to_parameter(&mut weights, &steps), to_parameter(&mut bias, &steps));
        executor.dense_update(Input::Dense(&input), &delta, parameters.0, parameters.1);
        let gradients = [output.to_vec().unwrap(), weights[1].to_vec().unwrap()].concat();
        gradients.into_iter().map(|value| value / scale).collect::<Vec<_>>()
    };
    let expected = compute_gradients(OperandType::F32, 1.0);
    for operand_type in list_operand_types() {
        for exponent in [-80, -30, 30] {
            let actual = compute_gradients(operand_type, 2f32.powi(exponent));
            assert_close(&actual, &expected, &format!("{operand_type:?} at 2^{exponent}"));
        }
    }
}

#[test]
fn skipped_member_keeps_its_parameters_and_moments() {
    let operands = &mut Operands::for_members(0..2, &Device::Wgpu.burn().unwrap(), false);
    let [input, delta] = [5, 7].map(|width| operands.generate_matrix([9, width]));
    let [mut weights, mut bias] = [5, 1].map(|rows| operands.generate_state([rows, 7], ADAM));
    let initial_values = read_results([weights.clone(), bias.clone()].concat());
    let step = Step { decay: 0.1, ..Step::new(ADAM, 0.3) };
    let steps = [Step { is_skipped: true, ..step }, step];
    let parameters = (to_parameter(&mut weights, &steps), to_parameter(&mut bias, &steps));
    let mut executor = Executor::Gpu(GpuKernels::new(false));
    executor.dense_update(Input::Dense(&input), &delta, parameters.0, parameters.1);
    for (actual, initial) in read_results([weights, bias].concat()).iter().zip(initial_values) {
        let len = initial.len() / 2;
        assert!(actual[..len] == initial[..len] && actual[len..] != initial[len..]);
    }
}
