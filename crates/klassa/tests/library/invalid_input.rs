use klassa::{Activation, Device, Flat, Layer, Mlp, Optimizer, Schedule};

use crate::{assert_error_contains, list_devices};

const X: [[f32; 2]; 3] = [[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];

#[test]
fn invalid_features_return_error_with_location() {
    for mlp in [Mlp::hidden([2]), Mlp::default()] {
        assert_error_contains(mlp.fit(&X, &[0, 1]), "3 rows but 2 labels");
        assert_error_contains(mlp.fit(&X[..0], &[0; 0]), "no rows");
        assert_error_contains(mlp.fit(&[[0.0; 0]; 2], &[0, 1]), "no column to learn from");
        assert_error_contains(
            mlp.fit(&[[0.0, 1.0], [f32::NAN, 1.0]], &[0, 1]),
            "row 1, column 0: NaN",
        );
        assert_error_contains(
            mlp.fit(&[[0.0, 1e39], [1.0, 1.0f64]], &[0, 1]),
            "row 0, column 1: 1e39 is too large",
        );
        assert_error_contains(
            mlp.fit(&[vec![0.0, 1.0], vec![1.0]], &[0, 1]),
            "row 1: this row has 1 values",
        );
        assert_error_contains(
            mlp.fit(&Flat::new(&[0.0; 5], 2), &[0, 1]),
            "length of `values` (5), got 2",
        );

        let model = mlp.epochs(1).fit(&X, &[0, 1, 1]).unwrap();
        assert_error_contains(model.predict(&[[0.0; 3]]), "3 columns, but the model takes 2");
        assert_error_contains(
            model.predict(&[[0.0, f32::INFINITY]]),
            "row 0, column 1: inf is too large",
        );
        assert_error_contains(model.score(&X, &[0]), "3 rows but 1 labels");
        assert_error_contains(model.score(&X[..0], &[0; 0]), "no rows");
    }
}

#[test]
fn invalid_labels_return_error_with_location() {
    assert_error_contains(
        Mlp::layers([2, 3]).fit(&X, &[0, 1, 3]),
        "row 2: label \"3\" is out of range",
    );
    assert_error_contains(
        Mlp::layers([2, 3]).fit(&X, &[0, -1, 2]),
        "row 1: label \"-1\" is out of range",
    );
    assert_error_contains(Mlp::linear().fit(&X, &["a", "a", "a"]), "every label is \"a\"");
    assert_error_contains(Mlp::linear().fit(&X, &["a", "", "b"]), "row 1: the label is missing");
    let prices: Vec<_> = (0..30).map(|price| format!("{price}.5")).collect();
    assert_error_contains(Mlp::linear().fit(&[[0.0]; 30], &prices), "they look like a quantity");
    let ids: Vec<_> = (0..20_000).collect();
    assert_error_contains(Mlp::linear().fit(&X, &ids), "more than 10000 different labels");
    let model = Mlp::linear().epochs(1).fit(&X, &["a", "b", "a"]).unwrap();
    assert_error_contains(
        Mlp::default().start_from(&model).fit(&X, &["x", "y", "z"]),
        "no label matches a class of the starting model",
    );
}

#[test]
fn invalid_settings_return_error_naming_parameter() {
    let base_mlp = Mlp::hidden([2]);
    let cases = [
        (Mlp::layers([2]), "at least an input width and an output width"),
        (Mlp::layers([5, 4, 2]), "`layers` is [5, 4, 2], but the network must be 2-4-2"),
        (Mlp::layers([2, usize::MAX]), "2 to 10000 outputs"),
        (Mlp::hidden([4, 0]), "at least one unit"),
        (Mlp::hidden([usize::MAX, usize::MAX]), "more than 1000000000 parameters"),
        (base_mlp.clone().learning_rate(f64::NAN), "`learning_rate`"),
        (base_mlp.clone().learning_rate(0.0), "`learning_rate`"),
        (base_mlp.clone().valid_fraction(1.0), "`valid_fraction`"),
        (base_mlp.clone().batch_size(0), "`batch_size`"),
        (base_mlp.clone().patience(0), "patience"),
        (base_mlp.clone().threads(0), "threads"),
        (base_mlp.clone().hidden_dropout(1.0), "`hidden_dropout` must be at least 0 and under 1"),
        (base_mlp.clone().weight_l2(-1.0), "`weight_l2` must be at least 0"),
        (base_mlp.clone().clip_norm(0.0), "`clip_norm` must be above 0"),
        (
            base_mlp.clone().optimizer(Optimizer::Sgd { momentum: 0.0, nesterov: true }),
            "nesterov needs",
        ),
        (
            base_mlp.clone().optimizer(Optimizer::Adam { betas: [0.9, 1.0], epsilon: 1e-8 }),
            "under 1",
        ),
        (base_mlp.clone().schedule(Schedule::Cosine { warmup: 2.0 }), "warm-up"),
        (base_mlp.clone().activation("prelu+prelu".parse().unwrap()), "more than one prelu"),
        (Mlp::hidden([Layer::new(2).name("out")]), "two layers are named \"out\""),
        (Mlp::layers([Layer::new(2).name("in"), 2.into()]), "the input layer takes only"),
        (Mlp::layers([2.into(), Layer::new(2).activation(Activation::Tanh)]), "always softmax"),
    ];
    for (mlp, expected) in cases {
        assert_error_contains(mlp.fit(&X, &[0, 1, 1]), expected);
    }
    let explicit_softmax_mlp =
        Mlp::layers([2.into(), Layer::new(2).activation(klassa::DEFAULT_OUTPUT_ACTIVATION)]);
    assert!(explicit_softmax_mlp.fit(&X, &[0, 1, 1]).is_ok());
    assert_error_contains(
        base_mlp.penalty(|tensors| Ok(tensors.param("w")?.sum())).fit(&X, &[0, 1, 1]),
        "no parameter named \"w\"",
    );
    assert!(base_mlp.batch_size(usize::MAX).threads(usize::MAX).fit(&X, &[0, 1, 1]).is_ok());
}

#[test]
fn numeric_overflow_returns_error() {
    let mut model = Mlp::layers([2, 2]).epochs(0).fit(&X, &[0, 1, 1]).unwrap();
    model.set_param("out.w", &[9.0; 4]).unwrap();
    assert_error_contains(
        model.predict_proba(&[[0.0, 0.0], [3e38, 3e38]]),
        "row 1: feature values overflow",
    );
    let table = klassa::Table::new().numbers("a", [0.0, 0.1, 0.2]).unwrap();
    let result = Mlp::linear().validation(&[[3e38]], &[0]).fit(&table, &[0, 1, 1]);
    assert_error_contains(result, "row 0: column \"a\": 3e38 is too far");
}

#[test]
fn unavailable_device_error_lists_available_devices() {
    let available_devices: Vec<_> = list_devices().collect();
    assert_eq!(
        Device::available().iter().map(|adapter| adapter.device).collect::<Vec<_>>(),
        available_devices
    );
    assert!(!Device::Auto.adapter().unwrap().software);
    for device in [Device::Flex, Device::NdArray, Device::Wgpu]
        .into_iter()
        .filter(|device| !available_devices.contains(device))
    {
        let expected = format!(
            "rebuild with the Cargo feature `{device}` (available: {}",
            available_devices[0]
        );
        assert_error_contains(Mlp::default().device(device).fit(&X, &[0, 1, 1]), &expected);
    }
}
