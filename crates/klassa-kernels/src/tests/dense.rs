//! Tests of a dense layer's matrix multiplications and parameter updates.

use burn::tensor::{Int, Tensor, TensorData, activation::log_softmax};

use super::*;

const ACTIVATIONS: [Activation; 4] =
    [Activation::Linear, Activation::Relu, Activation::Tanh, Activation::Selu];
pub const ADAM: UpdateRule = UpdateRule::Adam { gains: [0.1, 0.01], epsilon: 1e-3 };
const RULES: [UpdateRule; 7] = [
    UpdateRule::Store,
    UpdateRule::Sgd,
    UpdateRule::Momentum { momentum: 0.9, nesterov: false },
    UpdateRule::Momentum { momentum: 0.8, nesterov: true },
    ADAM,
    UpdateRule::Rms { decay_rate: 0.9, gain: 0.1, epsilon: 1e-3 },
    UpdateRule::Adadelta { gain: 0.1, epsilon: 1e-3 },
];

fn list_transfers() -> impl Iterator<Item = Transfer> {
    let create_transfers = |dropout| ACTIVATIONS.map(|activation| Transfer { activation, dropout });
    [None, Dropout::new(0.3, u32::MAX - 20)].into_iter().flat_map(create_transfers)
}

/// Returns `transfer` with another dropout for each member, and none for the second.
fn vary_transfer(operands: &Operands, transfer: Transfer) -> Vec<Transfer> {
    operands.map_members(|member| {
        let vary_dropout = |dropout: Dropout| {
            Dropout::new([0.3, 0.0, 0.6][member % 3], dropout.key.wrapping_add(member as u32))
        };
        Transfer { dropout: transfer.dropout.and_then(vary_dropout), ..transfer }
    })
}

/// Returns `step` with a different learning rate and weight decay for each member.
pub fn vary_step(operands: &Operands, step: Step) -> Vec<Step> {
    let vary = |factor: f32| Step {
        learning_rate: step.learning_rate / factor,
        decay: step.decay * factor,
        ..step
    };
    operands.map_members(|member| vary(1.0 + member as f32))
}

pub fn run_forward(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, input_count, unit_count]: [usize; 3],
) -> Vec<Matrix> {
    let dense = operands.generate_activations([row_count, input_count], row_count);
    let sparse = operands.generate_sparse([row_count, input_count]);
    let [weights, bias] =
        [input_count, 1].map(|row_count| operands.generate_matrix([row_count, unit_count]));
    let cases = list_transfers().map(|transfer| (Input::Dense(&dense), transfer));
    let run_case = |(input, transfer)| {
        let mut output = operands.generate_matrix([2, unit_count]);
        let transfers = vary_transfer(operands, transfer);
        executor.dense_forward(input, &weights, &bias, &transfers, &mut output);
        output
    };
    let sparse_case = (Input::Sparse(&sparse), list_transfers().nth(5).unwrap());
    cases.chain([sparse_case]).map(run_case).collect()
}

pub fn run_backward(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, input_count, unit_count]: [usize; 3],
) -> Vec<Matrix> {
    let delta = operands.generate_activations([row_count, unit_count], row_count);
    let weights = operands.generate_matrix([input_count, unit_count]);
    let activations = operands.generate_values(-1.0..1.0, row_count * input_count);
    let run_case = |transfer: Transfer| {
        let transfers = vary_transfer(operands, transfer);
        let apply_dropout = |(index, value): (usize, &f32)| {
            let (row, column) = (index / input_count % row_count, index % input_count);
            let dropout = transfers[index / input_count / row_count].dropout;
            value * dropout.map_or(1.0, |dropout| dropout.get_factor(row, column))
        };
        let values: Vec<_> = activations.iter().enumerate().map(apply_dropout).collect();
        let input = operands.create_matrix(&values, input_count);
        let mut output = operands.generate_matrix([2, input_count]);
        executor.dense_backward(&delta, &weights, &input, &transfers, &mut output);
        output
    };
    list_transfers().map(run_case).collect()
}

pub fn run_update(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, input_count, unit_count]: [usize; 3],
) -> Vec<Matrix> {
    let dense = operands.generate_activations([row_count, input_count], row_count);
    let sparse = operands.generate_sparse([row_count, input_count]);
    let delta = operands.generate_activations([row_count, unit_count], unit_count);
    let mut results = Vec::new();
    // Each shape tests a different third of the rules.
    for (index, rule) in
        RULES.into_iter().enumerate().skip((row_count + input_count + unit_count) % 3).step_by(3)
    {
        let base_step = Step::new(rule, 0.3);
        let regularized_step = Step { scale: 0.7, l1: 0.02, l2: 0.1, decay: 0.05, ..base_step };
        let steps = if (index + unit_count) % 2 == 0 {
            [base_step, regularized_step]
        } else {
            [regularized_step, base_step]
        };
        let [steps, other_steps] = steps.map(|step| vary_step(operands, step));
        for input in [Input::Dense(&dense), Input::Sparse(&sparse)] {
            // Storing a sparse gradient requires a single member; see `run_stored_sparse_update`.
            if matches!((rule, input), (UpdateRule::Store, Input::Sparse(_))) {
                continue;
            }
            let [mut weights, mut bias] = [input_count, 1]
                .map(|row_count| operands.generate_state([row_count, unit_count], rule));
            let parameters =
                (to_parameter(&mut weights, &steps), to_parameter(&mut bias, &other_steps));
            executor.dense_update(input, &delta, parameters.0, parameters.1);
            let (gradient, mut copy) =
                (operands.generate_matrix([input_count, unit_count]), weights.clone());
            executor.update_parameter(&gradient, None, to_parameter(&mut copy, &other_steps));
            results.extend(weights.into_iter().chain(bias).chain(copy));
        }
    }
    results
}

/// Stores the gradient of the touched rows of a single member, and then applies it.
pub fn run_stored_sparse_update(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, input_count, unit_count]: [usize; 3],
) -> Vec<Matrix> {
    let (sparse, delta) = (
        operands.generate_sparse([row_count, input_count]),
        operands.generate_matrix([row_count, unit_count]),
    );
    let steps = [Step { l1: 0.02, l2: 0.1, ..Step::new(UpdateRule::Store, 0.0) }];
    let [mut weights, mut bias] = [input_count, 1]
        .map(|row_count| operands.generate_state([row_count, unit_count], UpdateRule::Store));
    let parameters = (to_parameter(&mut weights, &steps), to_parameter(&mut bias, &steps));
    executor.dense_update(Input::Sparse(&sparse), &delta, parameters.0, parameters.1);
    let rule = RULES[1 + (row_count + input_count + unit_count) % 6];
    let (mut state, steps) =
        (operands.generate_state([input_count, unit_count], rule), [Step::new(rule, 0.3)]);
    executor.update_parameter(&weights[1], Some(&sparse[0]), to_parameter(&mut state, &steps));
    weights.into_iter().chain(bias).chain(state).collect()
}

#[test]
fn forward_matches_reference() {
    assert_cpu_matches_reference(run_forward);
}

#[test]
fn backward_matches_reference() {
    assert_cpu_matches_reference(run_backward);
}

#[test]
fn update_matches_reference() {
    assert_cpu_matches_reference(run_update);
    assert_cpu_matches_reference(run_stored_sparse_update);
}

#[test]
fn sgd_step_matches_autodiff_gradient_on_every_backend() {
    let [row_count, input_count, unit_count, class_count] = [13, 7, 19, 5];
    for (adapter, transfer) in Device::available()
        .iter()
        .flat_map(|adapter| list_transfers().map(move |transfer| (adapter, transfer)))
    {
        let device = adapter.device.burn().unwrap();
        let mut operands = Operands::new(&device, false);
        let (input, labels) = (
            operands.generate_matrix([row_count, input_count]),
            operands.generate_indices(row_count, class_count).remove(0),
        );
        let shapes = [
            [input_count, unit_count],
            [1, unit_count],
            [unit_count, class_count],
            [1, class_count],
        ];
        let mut parameters = shapes.map(|shape| operands.generate_matrix(shape));

        let autodiff_device = Device::Auto.burn().unwrap().autodiff();
        let to_autodiff_tensor = |matrix: &Matrix| {
            Tensor::<2>::from_data(
                TensorData::new(matrix.to_vec().unwrap(), matrix.shape()),
                &autodiff_device,
            )
        };
        let leaves = parameters.each_ref().map(|matrix| to_autodiff_tensor(matrix).require_grad());
        let [w1, b1, w2, b2] = leaves.clone();
        let logits =
            reference::apply_transfer(to_autodiff_tensor(&input).matmul(w1) + b1, transfer)
                .matmul(w2)
                + b2;
        let label_tensor = Tensor::<2, Int>::from_data(
            TensorData::new(labels.clone(), [row_count, 1]),
            &autodiff_device,
        );
        let gradients = (-log_softmax(logits, 1).gather(1, label_tensor).mean()).backward();

        let [w1, b1, w2, b2] = &mut parameters;
        let [mut hidden, mut hidden_delta, mut logits, mut delta] =
            [unit_count, unit_count, class_count, class_count]
                .map(|width| Matrix::zeros(1, [row_count, width], &device));
        let mut executor = Executor::new(&device, None, false);
        executor.dense_forward(Input::Dense(&input), w1, b1, &[transfer], &mut hidden);
        executor.dense_forward(Input::Dense(&hidden), w2, b2, &[Transfer::default()], &mut logits);
        let row_indices: Vec<_> = (0..row_count).collect();
        let targets = [TargetSelection { labels: &labels, weights: None, rows: &row_indices }];
        let scores =
            &mut ScoreAccumulator::new(&executor, &device, 1, [row_count, class_count], None);
        executor.score_logits(&logits, targets.into_iter(), 0.0, &mut delta, scores).unwrap();
        executor.dense_backward(&delta, w2, &hidden, &[transfer], &mut hidden_delta);
        for (input, delta, weights, bias) in
            [(&hidden, &delta, w2, b2), (&input, &hidden_delta, w1, b1)]
        {
            let steps = &[Step::new(UpdateRule::Sgd, 1.0)];
            let [weights, bias] =
                [weights, bias].map(|value| Parameter { value, moments: &mut [], steps });
            executor.dense_update(Input::Dense(input), delta, weights, bias);
        }

        for (leaf, updated) in leaves.iter().zip(&parameters) {
            let gradient = leaf.grad(&gradients).unwrap().try_into_vec_as().unwrap();
            let initial = leaf.try_to_vec_as::<f32>().unwrap();
            let difference: Vec<_> =
                initial.iter().zip(updated.to_vec().unwrap()).map(|(old, new)| old - new).collect();
            assert_close(&difference, &gradient, &format!("{transfer:?} on {adapter:?}"));
        }
    }
}

#[test]
fn zero_gradients_never_produce_subnormal_weights_or_moments() {
    let operands = Operands::new(&list_cpu_devices()[0], false);
    let (zero, mut executor) = (operands.create_matrix(&[0.0], 1), Executor::Cpu(Cpu::new(None)));
    for rule in RULES {
        let mut state: Vec<_> =
            (0..=rule.moment_count()).map(|_| operands.create_matrix(&[1e-3], 1)).collect();
        for _ in 0..10_000 {
            let steps = [Step { decay: 0.05, ..Step::new(rule, 0.1) }];
            executor.update_parameter(&zero, None, to_parameter(&mut state, &steps));
            assert!(
                state.iter().all(|matrix| !matrix.to_vec().unwrap()[0].is_subnormal()),
                "{rule:?}"
            );
        }
    }
}

#[test]
fn bf16_gemm_matches_f32_gemm_of_rounded_operands() {
    let mut operands = Operands::new(&list_cpu_devices()[0], false);
    let round_to_bf16 = |matrix: &Matrix| {
        let round = |value: f32| f32::from_bits((value.to_bits() + 0x8000) & 0xffff_0000);
        let values: Vec<_> = matrix.to_vec().unwrap().into_iter().map(round).collect();
        Matrix::new(&values, matrix.shape()[1], &matrix.device())
    };
    for [row_count, input_count, unit_count] in
        [[67, 71, 83], [101, 290, 281], [293, 107, 99], [545, 64, 128]]
    {
        let f32_operands =
            [[row_count, input_count], [input_count, unit_count], [row_count, unit_count]]
                .map(|shape| operands.generate_matrix(shape));
        let compute_products = |cpu: Cpu, [input, weights, delta]: &[Matrix; 3]| {
            let (mut executor, transfers) = (Executor::Cpu(cpu), &[Transfer::default()]);
            let create_zeros = |row_count, column_count| {
                Matrix::zeros(1, [row_count, column_count], &input.device())
            };
            let [mut output, mut hidden_delta, mut bias] =
                [unit_count, input_count, unit_count].map(|width| create_zeros(1, width));
            executor.dense_forward(Input::Dense(input), weights, &bias, transfers, &mut output);
            executor.dense_backward(delta, weights, input, transfers, &mut hidden_delta);
            let (mut updated, steps) =
                (create_zeros(input_count, unit_count), &[Step::new(UpdateRule::Sgd, 1.0)]);
            let [updated_weights, bias] =
                [&mut updated, &mut bias].map(|value| Parameter { value, moments: &mut [], steps });
            executor.dense_update(Input::Dense(input), delta, updated_weights, bias);
            [output, hidden_delta, updated].map(|result| result.to_vec().unwrap())
        };
        let expected =
            compute_products(Cpu::new(None), &f32_operands.each_ref().map(round_to_bf16));
        for (level, thread_count) in
            list_simd_levels().into_iter().flat_map(|level| [(level, 1), (level, 3)])
        {
            let Some(cpu) = Cpu::from_simd_level(level, thread_count).force_bf16() else {
                continue;
            };
            for (actual, expected) in compute_products(cpu, &f32_operands).iter().zip(&expected) {
                assert_close(
                    actual,
                    expected,
                    &format!("{row_count} × {input_count} × {unit_count} on {level:?}"),
                );
            }
        }
    }
}
