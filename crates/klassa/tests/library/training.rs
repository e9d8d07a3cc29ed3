use std::ops::ControlFlow;

use klassa::{Activation, Classifier, Flat, Mlp, Optimizer, Stop, ndarray::Array2};

use crate::{
    assert_all_close, assert_error_contains, flatten_parameters, generate_blobs, list_devices,
    score_held_out_rows,
};

#[test]
fn every_backend_trains_same_model() {
    let (x, y) = generate_blobs(90, 0.4);
    for (activation, optimizer, learning_rate) in
        [(Activation::Relu, Optimizer::adam(), 0.03), (Activation::Tanh, Optimizer::sgd(), 0.5)]
    {
        let mlp = Mlp::hidden([9, 5])
            .activation(activation)
            .optimizer(optimizer)
            .learning_rate(learning_rate);
        let mlp = mlp.batch_size(20).epochs(6);
        let expected = mlp.fit(&x, &y).unwrap();
        for device in list_devices() {
            let model = mlp.clone().device(device).fit(&x, &y).unwrap();
            assert!(model.score(&x, &y).unwrap() > 0.95, "{device}");
            assert_all_close(flatten_parameters(&model), flatten_parameters(&expected), 1e-4);
            let get_losses = |model: &Classifier| {
                model.history().epochs.iter().map(|epoch| epoch.train.loss).collect::<Vec<_>>()
            };
            assert_all_close(get_losses(&model), get_losses(&expected), 1e-4);
        }
    }
}

#[test]
fn prediction_methods_are_consistent() {
    let (x, y) = generate_blobs(50, 1.0);
    let true_labels: Vec<_> = y.iter().map(|&class| [10, -1, 7][class]).collect();
    let cpu_model = Mlp::hidden([8]).epochs(3).fit(&x, &true_labels).unwrap();
    assert_eq!(cpu_model.classes(), ["-1", "7", "10"]);
    for device in list_devices() {
        let model = cpu_model.clone().with_device(device).unwrap();
        let (logits, probabilities) =
            (model.predict_logit(&x).unwrap(), model.predict_proba(&x).unwrap());
        let (indices, labels) = (model.predict(&x).unwrap(), model.classify(&x).unwrap());
        for row_index in 0..x.len() {
            let exp_logits = logits.row(row_index).mapv(f32::exp);
            assert_all_close(
                probabilities.row(row_index).to_vec(),
                &exp_logits / exp_logits.sum(),
                1e-6,
            );
            assert!(
                logits
                    .row(row_index)
                    .iter()
                    .all(|&logit| logit <= logits[[row_index, indices[row_index]]])
            );
            assert_eq!(labels[row_index], model.classes()[indices[row_index]]);
        }
        let correct_count = labels
            .iter()
            .zip(&true_labels)
            .filter(|(label, name)| **label == name.to_string())
            .count();
        assert_eq!(model.score(&x, &true_labels).unwrap(), correct_count as f64 / 50.0);
        assert_eq!(model.predict_proba(&x[..0]).unwrap().dim(), (0, 3));
    }
}

#[test]
fn every_array_type_trains_same_model() {
    let (x, y) = generate_blobs(30, 1.0);
    let mlp = Mlp::layers([3, 4, 3]).epochs(2);
    let expected = flatten_parameters(&mlp.fit(&x, &y).unwrap());
    let array = Array2::from(x.clone());
    let transposed = array.t().as_standard_layout().into_owned();
    let f64_rows: Vec<Vec<f64>> = x.iter().map(|row| row.map(f64::from).into()).collect();
    let slices: Vec<&[f32]> = x.iter().map(|row| &row[..]).collect();
    let results = [
        mlp.fit(&x[..], &y[..]),
        mlp.fit(&array, &klassa::ndarray::Array1::from(y.clone())),
        mlp.fit(&transposed.t(), &y),
        mlp.fit(&f64_rows, &y),
        mlp.fit(&slices, &y),
        mlp.fit(&Flat::new(x.as_flattened(), 3), &y),
    ];
    results.into_iter().for_each(|model| assert_eq!(flatten_parameters(&model.unwrap()), expected));
}

#[test]
fn parameters_are_readable_and_writable_by_name() {
    let mut model = Mlp::layers([784, 100, 10]).epochs(0).fit(&[[0.0; 784]], &[3]).unwrap();
    let shapes: Vec<_> = model
        .params()
        .unwrap()
        .into_iter()
        .map(|param| format!("{} {:?}", param.name, param.shape))
        .collect();
    assert_eq!(shapes, ["hid1.w [784, 100]", "hid1.b [100]", "out.w [100, 10]", "out.b [10]"]);
    assert_eq!(model.num_params(), 79_510);

    let (weights, bound) = (model.param("hid1.w").unwrap().values, (6.0f32 / 884.0).sqrt());
    let (min_weight, max_weight) =
        weights.iter().fold((0f32, 0f32), |(min_weight, max_weight), &weight| {
            (min_weight.min(weight), max_weight.max(weight))
        });
    assert_all_close([min_weight, max_weight], [-bound, bound], 1e-4);
    assert_eq!(
        model.predict(&[[0.0; 784]]).unwrap(),
        [0],
        "a tie must resolve to the lowest class index"
    );

    let bias = [0.0, 1.0, 2.0, 9.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
    model.set_param("out.b", &bias).unwrap();
    assert_eq!(model.predict_logit(&[[0.0; 784]]).unwrap().as_slice().unwrap(), bias);
    assert_eq!(model.predict(&[[0.0; 784]]).unwrap(), [3]);
    assert_error_contains(model.set_param("out.b", &[0.0]), "has shape [10], but 1 values");
    assert_error_contains(model.set_param("out.b", &[f32::NAN; 10]), "is NaN");
    assert_error_contains(model.param("hid2.w"), "no parameter named \"hid2.w\"");
}

#[test]
fn seeded_fit_is_deterministic_across_thread_counts_and_concurrent_fits() {
    let (x, y) = generate_blobs(700, 1.0);
    let mlp = Mlp::hidden([150, 130]).epochs(3).seed(5);
    let expected = mlp.clone().threads(1).fit(&x, &y).unwrap();
    std::thread::scope(|scope| {
        for thread_count in [2, 3, 8] {
            let (mlp, x, y, expected) = (mlp.clone().threads(thread_count), &x, &y, &expected);
            scope.spawn(move || {
                let model = mlp.fit(x, y).unwrap();
                assert_eq!(
                    (flatten_parameters(&model), model.history()),
                    (flatten_parameters(expected), expected.history())
                );
                assert_eq!(model.predict_logit(x).unwrap(), expected.predict_logit(x).unwrap());
            });
        }
    });
    assert_ne!(
        flatten_parameters(&mlp.seed(6).fit(&x, &y).unwrap()),
        flatten_parameters(&expected)
    );
}

#[test]
fn single_row_logits_equal_batched_logits() {
    let (x, y) = generate_blobs(3000, 1.0);
    let model = Mlp::hidden([300, 70]).epochs(1).fit(&x, &y).unwrap();
    let batched_logits = model.predict_logit(&x).unwrap();
    for row_index in (0..3000).step_by(97) {
        assert_eq!(
            model.predict_logit(&[x[row_index]]).unwrap().row(0),
            batched_logits.row(row_index)
        );
    }
}

#[test]
fn best_weights_are_restored_for_every_stop_reason() {
    let (x, y) = generate_blobs(120, 1.5);
    let mlp =
        Mlp::hidden([64]).learning_rate(0.1).batch_size(16).valid_fraction(0.25).patience(100);
    let stop_at_40 = |epoch: &klassa::Epoch| {
        if epoch.number == 40 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let results = [
        (mlp.clone().patience(5).fit(&x, &y), Stop::Patience),
        (mlp.clone().epochs(40).fit(&x, &y), Stop::Epochs),
        (mlp.on_epoch(stop_at_40).fit(&x, &y), Stop::Requested),
        (
            mlp.clone()
                .activation(Activation::Linear)
                .optimizer(Optimizer::sgd())
                .learning_rate(5.0)
                .batch_size(90)
                .fit(&x, &y),
            Stop::Diverged,
        ),
    ];
    for (model, stop_reason) in results {
        let model = model.unwrap();
        let history = model.history();
        let losses: Vec<_> =
            history.epochs.iter().map(|epoch| epoch.valid.as_ref().unwrap().loss).collect();
        let min_loss = losses.iter().copied().fold(f64::INFINITY, f64::min);
        assert_eq!((history.stop, losses[history.kept - 1]), (stop_reason, min_loss));
        assert!(
            history.kept < losses.len()
                && (stop_reason != Stop::Patience || losses.len() == history.kept + 5)
        );
        let report = score_held_out_rows(&model, &x, &y);
        assert_eq!(report.support, [10.0; 3]);
        assert_all_close(
            [report.log_loss, report.accuracy],
            [min_loss, history.epochs[history.kept - 1].valid.as_ref().unwrap().acc],
            1e-5,
        );
    }
}

#[test]
fn divergence_without_best_epoch_returns_error() {
    let (x, y) = generate_blobs(30, 1.0);
    let mlp = Mlp::hidden([8]).optimizer(Optimizer::sgd()).learning_rate(1e30).valid_fraction(0.0);
    for device in list_devices() {
        assert_error_contains(
            mlp.clone().device(device).fit(&x, &y),
            "training diverged in epoch 2",
        );
    }
    assert_error_contains(
        mlp.learning_rate(1e39).epochs(1).fit(&x, &y),
        "training diverged in epoch 1",
    );
}

#[test]
fn training_converges_with_edge_case_batch_sizes_and_sorted_classes() {
    for (row_count, batch_size) in [(30, 200), (201, 200), (300, 10), (12, 1)] {
        let (x, y) = generate_blobs(row_count, 0.3);
        let model = Mlp::hidden([64]).batch_size(batch_size).fit(&x, &y).unwrap();
        assert!(model.score(&x, &y).unwrap() > 0.95, "{row_count} rows in batches of {batch_size}");
    }
}

#[test]
fn training_without_validation_runs_all_epochs_and_respects_shuffle() {
    let (x, y) = generate_blobs(30, 1.0);
    let initial_model = Mlp::hidden([4]).epochs(0).fit(&x, &y).unwrap();
    let mlp = Mlp::hidden([4])
        .optimizer(Optimizer::sgd())
        .learning_rate(0.1)
        .batch_size(10)
        .valid_fraction(0.0);
    let unshuffled_mlp = mlp.clone().shuffle(false).epochs(1);
    // Each chunk contains a single class.
    let chunkwise_model = (x.chunks(10).zip(y.chunks(10)))
        .fold(initial_model.clone(), |model, (x, y)| {
            unshuffled_mlp.start_from(&model).fit(x, y).unwrap()
        });
    assert_eq!(
        flatten_parameters(&unshuffled_mlp.start_from(&initial_model).fit(&x, &y).unwrap()),
        flatten_parameters(&chunkwise_model)
    );
    assert_ne!(
        flatten_parameters(&mlp.clone().epochs(1).start_from(&initial_model).fit(&x, &y).unwrap()),
        flatten_parameters(&chunkwise_model)
    );

    let model = mlp.patience(1).epochs(50).fit(&x, &y).unwrap();
    assert_eq!((model.history().kept, model.validation_report()), (50, None));
}

#[test]
fn singleton_class_stays_in_training_set() {
    let (mut x, mut y) = generate_blobs(60, 0.3);
    x.push([-3.0; 3]);
    y.push(3);
    let model = Mlp::hidden([32]).learning_rate(0.02).valid_fraction(0.5).fit(&x, &y).unwrap();
    assert_eq!(model.validation_report().unwrap().class_accuracy[3], None);
    assert_eq!(model.predict(&[[-3.0; 3]]).unwrap(), [3]);
}

#[test]
fn only_default_model_scales_array_features() {
    let (x, y) = generate_blobs(150, 0.4);
    let x: Vec<_> = x.iter().map(|row| row.map(|value| 1e9 + f64::from(value))).collect();
    assert!(Mlp::default().epochs(10).fit(&x, &y).unwrap().score(&x, &y).unwrap() > 0.95);
    assert!(Mlp::hidden([4]).epochs(0).fit(&x, &y).unwrap().columns().is_empty());
}

#[test]
fn settings_round_trip_through_serde_and_reject_unknown_keys() {
    let mlp =
        Mlp::layers([2, 3, 2]).activation(Activation::Tanh).optimizer(Optimizer::sgd()).seed(9);
    assert_eq!(serde_json::from_str::<Mlp>(&serde_json::to_string(&mlp).unwrap()).unwrap(), mlp);
    assert_eq!(serde_json::from_str::<Mlp>(r#"{"hidden": [5]}"#).unwrap(), Mlp::hidden([5]));
    assert_error_contains(serde_json::from_str::<Mlp>(r#"{"epoch": 5}"#), "unknown field `epoch`");
}
