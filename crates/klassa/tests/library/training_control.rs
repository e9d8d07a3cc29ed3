//! Monitors, stopping criteria, layer configuration and model introspection.

use std::{collections::HashMap, time::Duration};

use klassa::{Activation, Classifier, Init, Layer, Metric, Mlp, Monitor, Optimizer, Stop};

use crate::{
    assert_all_close, assert_error_contains, flatten_parameters, generate_blobs, list_devices,
    score_held_out_rows,
};

#[test]
fn stepwise_training_matches_fit() {
    let (x, y) = generate_blobs(90, 1.0);
    let mlp = Mlp::hidden([8]).hidden_dropout(0.2).batch_size(16).epochs(6);
    let mut training = mlp.begin(&x, &y).unwrap();
    for epoch_number in 1..=3 {
        assert_eq!(training.epoch().unwrap().unwrap().number, epoch_number);
    }
    let intermediate_model = training.model().unwrap();
    assert_eq!(
        (flatten_parameters(&intermediate_model), intermediate_model.history().stop),
        (flatten_parameters(&mlp.clone().epochs(3).fit(&x, &y).unwrap()), Stop::Requested)
    );
    while training.epoch().unwrap().is_some() {}
    let (stepwise_model, fitted_model) = (training.finish().unwrap(), mlp.fit(&x, &y).unwrap());
    assert_eq!(
        (flatten_parameters(&stepwise_model), stepwise_model.history()),
        (flatten_parameters(&fitted_model), fitted_model.history())
    );
}

#[test]
fn validation_excludes_noise_dropout_and_penalties() {
    let (x, y) = generate_blobs(60, 1.0);
    let (valid_x, valid_y) = generate_blobs(21, 1.2);
    for device in list_devices() {
        let mlp = Mlp::hidden([8])
            .input_noise(0.5)
            .hidden_dropout(0.5)
            .label_smoothing(0.2)
            .weight_l2(0.1);
        let model =
            mlp.epochs(1).device(device).validation(&valid_x, &valid_y).fit(&x, &y).unwrap();
        let (epoch, report) =
            (&model.history().epochs[0], model.report(&valid_x, &valid_y).unwrap());
        let valid = epoch.valid.as_ref().unwrap();
        assert_all_close(
            [valid.loss, valid.err, valid.acc],
            [report.log_loss, report.log_loss, report.accuracy],
            1e-6,
        );
        assert_eq!(model.validation_report(), Some(&report));
        assert!(epoch.train.loss > epoch.train.err + 0.2);
    }
    assert_error_contains(
        Mlp::linear().validation(&[[0.0; 3]], &[7]).fit(&x, &y),
        "row 0: label \"7\"",
    );
}

#[test]
fn requested_monitors_are_computed_and_saved() {
    let (x, y) = generate_blobs(30, 1.0);
    let directory = tempfile::tempdir().unwrap();
    for device in list_devices() {
        let mlp = Mlp::hidden([8]).optimizer(Optimizer::sgd()).learning_rate(0.5).device(device);
        let mlp =
            mlp.monitors([Monitor::ClassAccuracy, Monitor::GradientNorms, Monitor::Activations]);
        let [before, after] = [0, 1].map(|epoch_count| {
            mlp.clone().epochs(epoch_count).validation(&x, &y).fit(&x, &y).unwrap()
        });
        let monitors = after.history().epochs[0].monitors();
        assert_eq!(
            monitors[..4].iter().map(|(name, _)| &name[..]).collect::<Vec<_>>(),
            ["loss", "err", "acc", "valid_loss"]
        );
        let monitors: HashMap<_, _> = monitors.into_iter().collect();

        for (name, model) in [("acc[1]", &before), ("valid_acc[1]", &after)] {
            assert_eq!(Some(monitors[name]), model.report(&x, &y).unwrap().class_accuracy[1]);
        }
        let weight_pairs = before
            .param("out.w")
            .unwrap()
            .values
            .into_iter()
            .zip(after.param("out.w").unwrap().values);
        assert_all_close(
            [monitors["grad(out.w)"]],
            [weight_pairs.map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt() / 0.5],
            1e-5,
        );
        let hidden_output = &after.layer_outputs(&x).unwrap()[0].1;
        let expected = [
            hidden_output.mean().unwrap(),
            hidden_output.std(0.0),
            hidden_output.mapv(|h| f32::from(h == 0.0)).mean().unwrap(),
        ];
        assert_all_close(
            ["hid1:mean", "hid1:std", "hid1:zeros"].map(|name| monitors[name]),
            expected,
            1e-5,
        );

        after.save(directory.path().join("model")).unwrap();
        assert_eq!(
            Classifier::load(directory.path().join("model")).unwrap().history(),
            after.history()
        );
    }
}

#[test]
fn stop_on_metric_selects_best_epoch() {
    let (x, mut y) = generate_blobs(300, 1.6);
    y.iter_mut().for_each(|class| *class = usize::from(*class == 2));
    let mlp = Mlp::hidden([32])
        .learning_rate(0.1)
        .batch_size(16)
        .epochs(30)
        .patience(30)
        .valid_fraction(0.4);
    let best_epochs = [Metric::Loss, Metric::Accuracy, Metric::BalancedAccuracy].map(|metric| {
        let model = mlp.clone().stop_on(metric).fit(&x, &y).unwrap();
        let (report, epochs) = (score_held_out_rows(&model, &x, &y), model.history().epochs.iter());
        let metric_index = metric as usize;
        let scores = epochs
            .filter_map(|epoch| epoch.valid.as_ref())
            .map(|valid| [-valid.err, valid.acc, valid.balanced_acc][metric_index]);
        assert_all_close(
            [[-report.log_loss, report.accuracy, report.balanced_accuracy][metric_index]],
            [scores.fold(f64::MIN, f64::max)],
            1e-6,
        );
        model.history().kept
    });
    assert!(
        best_epochs[0] != best_epochs[1] || best_epochs[0] != best_epochs[2],
        "{best_epochs:?}"
    );
}

#[test]
fn time_limit_stops_training_mid_epoch() {
    let (x, y) = generate_blobs(60, 1.0);
    let mlp = Mlp::hidden([4]).batch_size(10).shuffle(false).valid_fraction(0.0);
    let model = mlp.clone().time_limit(Duration::ZERO).fit(&x, &y).unwrap();
    assert_eq!((model.history().stop, model.history().epochs.len()), (Stop::TimeLimit, 1));
    let initial_model = mlp.clone().epochs(0).fit(&x, &y).unwrap();
    assert_eq!(
        flatten_parameters(&model),
        flatten_parameters(
            &mlp.clone().epochs(1).start_from(&initial_model).fit(&x[..10], &y[..10]).unwrap()
        )
    );
    assert_eq!(mlp.time_limit(Duration::MAX).fit(&x, &y).unwrap().history().stop, Stop::Epochs);
}

#[test]
fn warm_start_never_increases_validation_loss() {
    let (x, y) = generate_blobs(90, 0.6);
    let model = Mlp::hidden([8]).learning_rate(0.05).fit(&x, &y).unwrap();
    let diverged_model =
        Mlp::default().learning_rate(1e30).epochs(3).start_from(&model).fit(&x, &y).unwrap();
    assert_eq!(
        (flatten_parameters(&diverged_model), diverged_model.history().kept),
        (flatten_parameters(&model), 0)
    );
    assert_error_contains(
        Mlp::hidden([9]).start_from(&model).fit(&x, &y),
        "the network must be 3-8-3",
    );
    assert_error_contains(
        Mlp::hidden([8]).activation(Activation::Tanh).start_from(&model).fit(&x, &y),
        "`activation` is tanh, but",
    );
}

#[test]
fn layer_outputs_match_activation_formulas() {
    let cases = [
        ("rect:min", [-3.0, -1.0, 0.0, 1.0]),
        ("rect:max+rect:minmax", [0.0, 0.0, 0.0, 1.0]),
        ("leaky-relu", [-0.3, -0.1, 0.0, 2.0]),
        ("norm:mean", [-2.5, -0.5, 0.5, 2.5]),
        ("norm:max", [-1.0, -1.0 / 3.0, 0.0, 2.0 / 3.0]),
        ("norm:std", [-3.0, -1.0, 0.0, 2.0].map(|z| z / 3.25f32.sqrt())),
        ("relu+norm:mean", [-0.5, -0.5, -0.5, 1.5]),
    ];
    let directory = tempfile::tempdir().unwrap();
    for (device, (name, expected)) in
        list_devices().flat_map(|device| cases.map(|case| (device, case)))
    {
        let layer = Layer::new(4).name("custom").activation(name.parse().unwrap()).dropout(0.5);
        let mut model =
            Mlp::layers([1.into(), layer, 2.into()]).epochs(0).fit(&[[0.0]], &[0]).unwrap();
        model.set_param("custom.w", &[-3.0, -1.0, 0.0, 2.0]).unwrap();
        model.save(directory.path().join("model")).unwrap();
        let model = Classifier::load_on(directory.path().join("model"), device).unwrap();
        let [(hidden_name, hidden_output), (_, output)] =
            model.layer_outputs(&[[1.0]]).unwrap().try_into().unwrap();
        assert_eq!((&hidden_name[..], output), ("custom", model.predict_proba(&[[1.0]]).unwrap()));
        assert_all_close(hidden_output, expected, 1e-6);
        assert_eq!(model.num_params(), if name == "leaky-relu" { 22 } else { 18 });
    }
}

#[test]
fn initializers_have_expected_mean_and_variance() {
    let cases = [
        (Init::XavierUniform, 0.0, 2.0 / 500.0),
        (Init::XavierNormal, 0.0, 2.0 / 500.0),
        (Init::HeUniform, 0.0, 2.0 / 100.0),
        (Init::HeNormal, 0.0, 2.0 / 100.0),
        (Init::LecunNormal, 0.0, 1.0 / 100.0),
        (Init::Normal { mean: 0.5, std: 0.3 }, 0.5, 0.09f32),
    ];
    for (init, mean, variance) in cases {
        let mlp = Mlp::layers([100.into(), Layer::new(400).init(init), 2.into()])
            .init(Init::Normal { mean: 0.0, std: 0.0 });
        let model = mlp.epochs(0).fit(&[[0.0; 100]], &[0]).unwrap();
        let standardized_weights =
            (klassa::ndarray::Array1::from(model.param("hid1.w").unwrap().values) - mean)
                / variance.sqrt();
        assert_all_close(
            [standardized_weights.mean().unwrap(), standardized_weights.std(0.0)],
            [0.0, 1.0],
            0.02,
        );
        assert_eq!(
            standardized_weights.iter().any(|z| z.abs() > 1.74),
            !matches!(init, Init::XavierUniform | Init::HeUniform)
        );
        assert_eq!(model.param("out.w").unwrap().values, [0.0; 800]);
    }
}

#[test]
fn noise_and_dropout_have_configured_variance() {
    let (x, y) = (vec![[1.0]; 2000], [0, 1].repeat(1000));
    let unit_weight_layer =
        Layer::new(10).activation(Activation::Linear).init(Init::Normal { mean: 1.0, std: 0.0 });
    let base_mlp = Mlp::hidden([unit_weight_layer.clone()]);
    // Each case has mean 1. Dropout with probability p has variance p / (1 − p).
    let cases = [
        (base_mlp.clone().input_noise(0.5), 0.25),
        (base_mlp.clone().hidden_noise(0.5), 0.25),
        (base_mlp.clone().input_dropout(0.2), 0.25),
        (base_mlp.hidden_dropout(0.2), 0.25),
        (
            Mlp::layers([Layer::new(1).dropout(0.1), unit_weight_layer.dropout(0.1), 2.into()])
                .hidden_dropout(0.9),
            1.0 / 0.81 - 1.0,
        ),
    ];
    for (mlp, variance) in cases {
        let activations = std::cell::RefCell::new(Vec::<f32>::new());
        let record_activations = |tensors: &klassa::Tensors<'_>| {
            activations
                .borrow_mut()
                .extend(tensors.output("hid1")?.try_into_vec_as::<f32>().unwrap());
            Ok(tensors.param("out.b")?.sum() * 0.0)
        };
        mlp.learning_rate(1e-30)
            .epochs(1)
            .valid_fraction(0.0)
            .penalty(record_activations)
            .fit(&x, &y)
            .unwrap();
        let activations = klassa::ndarray::Array1::from(activations.into_inner());
        assert_all_close(
            [activations.mean().unwrap(), activations.var(0.0)],
            [1.0, variance],
            0.03,
        );
    }
}

#[test]
fn settings_toml_accepts_short_and_full_forms() {
    let text = r#"
        hidden = [8, { width = 4, name = "b", activation = "relu+norm:z", init = "he-normal" }]
        optimizer = { name = "sgd", momentum = 0.9 }
        schedule = "cosine"
        class_weight = { cat = 2 }
        time_limit = 60
    "#;
    let second_layer = Layer::new(4)
        .name("b")
        .activation(Activation::Relu.then(Activation::NormZ))
        .init(Init::HeNormal);
    let expected = Mlp::hidden([8.into(), second_layer])
        .optimizer(Optimizer::Sgd { momentum: 0.9, nesterov: false })
        .schedule(klassa::Schedule::cosine())
        .class_weight(klassa::ClassWeight::given([("cat", 2.0)]))
        .time_limit(Duration::from_secs(60));
    assert_eq!(toml::from_str::<Mlp>(text).unwrap(), expected);
    assert_eq!(toml::from_str::<Mlp>(&toml::to_string(&expected).unwrap()).unwrap(), expected);
    for text in [
        "hidden = [{ width = 4, drop = 1 }]",
        "optimizer = { name = 'adam', drop = 1 }",
        "schedule = { name = 'constant', drop = 1 }",
    ] {
        assert_error_contains(toml::from_str::<Mlp>(text), "unknown field `drop`");
    }
}
