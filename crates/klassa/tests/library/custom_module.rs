//! Training a user-defined Burn module with `fit_module`.

use klassa::{
    Activation, Logits, Mlp, Optimizer,
    burn::{
        self,
        module::{Module, Param},
        nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig},
        tensor::{Device, Tensor, TensorData},
    },
};

use crate::{
    assert_all_close, assert_error_contains, generate_blobs, list_devices, score_held_out_rows,
    sparse::convert_to_csr,
};

#[derive(Module, Debug)]
struct TwoLayerModule {
    first: Linear,
    second: Linear,
}

impl Logits for TwoLayerModule {
    fn logits(&self, features: Tensor<2>) -> Tensor<2> {
        self.second.forward(self.first.forward(features).tanh())
    }
}

#[derive(Module, Debug)]
struct BatchNormModule {
    norm: BatchNorm,
    dropout: Dropout,
    frozen: Linear,
    out: Linear,
}

impl Logits for BatchNormModule {
    fn logits(&self, features: Tensor<2>) -> Tensor<2> {
        self.out.forward(self.dropout.forward(self.frozen.forward(self.norm.forward(features))))
    }
}

fn build_batch_norm_module(
    input_count: usize,
    class_count: usize,
    device: &Device,
) -> BatchNormModule {
    BatchNormModule {
        norm: BatchNormConfig::new(input_count).init(device),
        dropout: DropoutConfig::new(0.2).init(),
        frozen: LinearConfig::new(input_count, 32).init(device).no_grad(),
        out: LinearConfig::new(32, class_count).init(device),
    }
}

#[test]
fn equivalent_custom_module_matches_builtin_network() {
    let (x, y) = generate_blobs(40, 1.0);
    let apply_settings = |mlp: Mlp| {
        let mlp =
            mlp.optimizer(Optimizer::adamw()).learning_rate(0.03).weight_decay(0.2).clip_norm(0.5);
        mlp.input_dropout(0.1).label_smoothing(0.1).batch_size(8).epochs(4)
    };
    let builtin_mlp = apply_settings(Mlp::hidden([5]).activation(Activation::Tanh));
    let initial_model = builtin_mlp.clone().epochs(0).fit(&x, &y).unwrap();
    let expected = builtin_mlp.start_from(&initial_model).fit(&x, &y).unwrap();
    let build_module = |_, _, device: &Device| {
        let copy_linear_layer = |name: &str| {
            let [weight, bias] =
                ["w", "b"].map(|suffix| initial_model.param(&format!("{name}.{suffix}")).unwrap());
            let [weight, bias] =
                [weight, bias].map(|param| TensorData::new(param.values, param.shape));
            Linear {
                weight: Param::from_data(weight, device),
                bias: Some(Param::from_data(bias, device)),
            }
        };
        TwoLayerModule { first: copy_linear_layer("hid1"), second: copy_linear_layer("out") }
    };
    for device in list_devices() {
        let model =
            apply_settings(Mlp::linear()).device(device).fit_module(build_module, &x, &y).unwrap();
        assert_all_close(
            model.predict_proba(&x).unwrap(),
            expected.predict_proba(&x).unwrap(),
            1e-5,
        );
        assert_eq!(
            model.validation_report().unwrap().confusion,
            expected.validation_report().unwrap().confusion
        );
        let weights = model.module().second.weight.val().try_into_vec_as::<f32>().unwrap();
        assert_all_close(weights, expected.param("out.w").unwrap().values, 1e-5);
    }
}

#[test]
fn custom_module_supports_batch_norm_dropout_and_frozen_layers() {
    let (x, y) = generate_blobs(120, 0.4);
    let x: Vec<_> = x.iter().map(|row| row.map(|value| value + 5.0)).collect();
    for device in list_devices() {
        let get_frozen_weights =
            |module: &BatchNormModule| module.frozen.weight.val().try_into_vec_as::<f32>().unwrap();
        let module = build_batch_norm_module(3, 3, &device.burn().unwrap());
        let (initial_weights, mlp) = (
            get_frozen_weights(&module),
            Mlp::linear().learning_rate(0.05).batch_size(12).epochs(8).device(device),
        );
        let model = mlp.fit_module(|_, _, _| module, &x, &y).unwrap();
        assert!(model.score(&x, &y).unwrap() > 0.95, "{device}");
        assert_eq!(get_frozen_weights(&model.module()), initial_weights);
        assert_all_close(
            model.predict_logit(&x[..1]).unwrap(),
            model.predict_logit(&x).unwrap().row(0).to_vec(),
            1e-4,
        );
        let best_monitors =
            model.history().epochs[model.history().kept - 1].valid.as_ref().unwrap();
        assert_all_close([score_held_out_rows(&model, &x, &y).log_loss], [best_monitors.err], 1e-5);
    }
}

#[test]
fn fit_module_rejects_wrong_output_shape_and_unsupported_options() {
    let (x, y) = generate_blobs(9, 0.4);
    assert_error_contains(
        Mlp::linear().fit_module(
            |input_count, _, device| build_batch_norm_module(input_count, 4, device),
            &x,
            &y,
        ),
        "shape [8, 4], not [8, 3]",
    );
    assert_error_contains(
        Mlp::linear().hidden_dropout(0.5).fit_module(build_batch_norm_module, &x, &y),
        "do not apply",
    );
    let sparse = convert_to_csr(&x.iter().map(|row| row.to_vec()).collect::<Vec<_>>());
    assert_error_contains(
        Mlp::linear().fit_module(build_batch_norm_module, &sparse, &y),
        "not sparse ones",
    );
}
