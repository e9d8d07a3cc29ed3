//! Gradient checks: SGD updates against finite differences of the reported training loss.

use klassa::{ClassWeight, Classifier, Fit, Layer, Mlp, Optimizer, Tensors, burn::tensor::Tensor};

use crate::{assert_all_close, flatten_parameters, generate_blobs, list_devices};

const FINITE_DIFFERENCE_STEP: f32 = 1e-3;

fn configure_mlp(activation: &str) -> Mlp {
    Mlp::hidden([5, 4]).activation(activation.parse().unwrap())
}

fn compute_custom_penalty(tensors: &Tensors<'_>) -> Result<Tensor<1>, klassa::ModelError> {
    let interaction_term = tensors.output("hid1")?.matmul(tensors.param("hid2.w")?).sin().mean();
    Ok(interaction_term
        + tensors.output("out")?.square().mean()
        + tensors.param("hid1.b")?.exp().sum())
}

fn assert_gradients_match(mlp: Mlp, configure_fit: fn(Fit<'_>) -> Fit<'_>) {
    let (x, y) = generate_blobs(7, 1.0);
    let mlp = mlp.optimizer(Optimizer::sgd()).epochs(1).valid_fraction(0.0).seed(2);
    let run_step =
        |mlp: Mlp, model: &Classifier| configure_fit(mlp.start_from(model)).fit(&x, &y).unwrap();
    let mut initial_model = mlp.clone().epochs(0).fit(&x, &y).unwrap();
    // With zero bias, a row of inactive units would hit the next layer's non-differentiable point.
    initial_model.set_param("hid2.b", &[0.1, -0.2, 0.3, 0.05]).unwrap();
    let mut numerical_gradient = Vec::new();
    for param in initial_model.params().unwrap() {
        for index in 0..param.values.len() {
            // The seed fixes the noise and dropout masks, and a learning rate of 1e-30 is a no-op.
            let [loss_plus, loss_minus] =
                [FINITE_DIFFERENCE_STEP, -FINITE_DIFFERENCE_STEP].map(|perturbation| {
                    let (mut perturbed_model, mut values) =
                        (initial_model.clone(), param.values.clone());
                    values[index] += perturbation;
                    perturbed_model.set_param(&param.name, &values).unwrap();
                    run_step(mlp.clone().learning_rate(1e-30), &perturbed_model).history().epochs[0]
                        .train
                        .loss
                });
            numerical_gradient
                .push((loss_plus - loss_minus) / f64::from(2.0 * FINITE_DIFFERENCE_STEP));
        }
    }
    let max_magnitude = numerical_gradient
        .iter()
        .fold(0f64, |max_magnitude, derivative| max_magnitude.max(derivative.abs()));
    assert!(max_magnitude > 0.02);
    for device in list_devices() {
        let updated_parameters = flatten_parameters(&run_step(
            mlp.clone().learning_rate(1.0).device(device),
            &initial_model,
        ));
        let gradient = flatten_parameters(&initial_model)
            .into_iter()
            .zip(updated_parameters)
            .map(|(before, after)| before - after);
        assert_all_close(gradient, numerical_gradient.clone(), 3e-4 + 1e-3 * max_magnitude);
    }
}

#[test]
fn activation_gradients_match_finite_differences() {
    let activation_names = "linear relu tanh logistic softplus softmax gelu silu selu prelu rect:min rect:minmax \
        norm:mean norm:max norm:std norm:z softplus+norm:z tanh+prelu+norm:mean";
    for name in activation_names.split_whitespace() {
        println!("{name}");
        assert_gradients_match(configure_mlp(name), |fit| fit);
    }
}

#[test]
fn regularizer_gradients_match_finite_differences() {
    let settings: [fn(Mlp) -> Mlp; _] = [
        |mlp| mlp.weight_l1(0.05).weight_l2(0.2),
        |mlp| mlp.hidden_l1(0.1).hidden_l2(0.2).hidden_dropout(0.25),
        |mlp| mlp.input_noise(0.3).input_dropout(0.2),
        |mlp| mlp.hidden_noise(0.3).hidden_dropout(0.2),
        |mlp| mlp.input_dropout(0.3).hidden_dropout(0.3),
        |mlp| mlp.label_smoothing(0.3).class_weight(ClassWeight::given([(1, 4.0)])),
    ];
    for (index, apply_settings) in settings.into_iter().enumerate() {
        for activation in ["relu", "tanh", "silu"] {
            println!("{index} with {activation}");
            assert_gradients_match(apply_settings(configure_mlp(activation)), |fit| fit);
        }
    }
}

#[test]
fn sample_weight_and_custom_penalty_gradients_match_finite_differences() {
    let mlp = Mlp::hidden([
        Layer::new(5).activation("tanh".parse().unwrap()).dropout(0.2),
        Layer::new(4),
    ]);
    assert_gradients_match(mlp.activation("prelu".parse().unwrap()).weight_l2(0.1), |fit| {
        fit.weights(&[1, 5, 0, 2, 1, 3, 1]).penalty(compute_custom_penalty)
    });
}

#[test]
fn gradients_stay_finite_for_zero_and_large_preactivations() {
    let x = [[0.0; 2], [200.0, -300.0], [-500.0, 100.0]];
    for name in [
        "relu+norm:z",
        "relu+norm:std",
        "relu+norm:max",
        "selu",
        "softplus",
        "logistic",
        "silu",
        "gelu",
    ] {
        for device in list_devices() {
            let model = configure_mlp(name).epochs(2).device(device).fit(&x, &[0, 1, 1]);
            assert!(model.is_ok(), "{name} on {device}: {model:?}");
        }
    }
}
