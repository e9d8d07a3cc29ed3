use klassa::{
    ClassWeight, Coding, Confusion, Mlp, Optimizer, Report, Table, Tally,
    burn::tensor::{Int, Tensor, TensorData},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::Value;

use crate::{
    assert_all_close, assert_error_contains, flatten_parameters, generate_blobs, list_devices,
};

/// Returns the metrics of `report` that are invariant to the weight scale and the row count.
fn collect_invariant_metrics(report: &Report) -> Vec<f64> {
    let Value::Object(mut fields) = serde_json::to_value(report).unwrap() else {
        panic!("expected a JSON object")
    };
    [
        "rows",
        "support",
        "confusion",
        "classes",
        "mistakes",
        "accuracy_interval",
        "class_accuracy_interval",
    ]
    .iter()
    .for_each(|key| drop(fields.remove(*key)));
    let metrics =
        fields.into_values().flat_map(|value| value.as_array().cloned().unwrap_or(vec![value]));
    let metrics = metrics.flat_map(|value| {
        value.as_object().map_or(vec![value.clone()], |bin| bin.values().cloned().collect())
    });
    metrics.map(|value| value.as_f64().unwrap_or(-9.0)).collect()
}

#[test]
fn metrics_are_invariant_to_weight_scale_row_repetition_and_batching() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(4);
    for _ in 0..200 {
        let (row_count, class_count) = (rng.random_range(1..30), rng.random_range(2..6));
        let logits: Vec<Vec<f32>> = (0..row_count)
            .map(|_| (0..class_count).map(|_| f32::from(rng.random_range(0..5u8))).collect())
            .collect();
        let labels: Vec<u32> = (0..row_count).map(|_| rng.random_range(0..class_count)).collect();
        let weights: Vec<f64> = (0..row_count)
            .map(|row_index| rng.random_range(u8::from(row_index == 0)..4).into())
            .collect();
        let empty_tally = Tally::new((0..class_count).map(|class| class.to_string()).collect());
        let report_with_scale = |factor: f64| {
            let (mut tally, weights) = (
                empty_tally.clone(),
                weights.iter().map(|weight| weight * factor).collect::<Vec<_>>(),
            );
            tally.add(&logits.concat(), &labels, Some(&weights)).unwrap();
            tally.report().unwrap()
        };
        // Repeat each row according to its weight in a separate tally, then merge the tallies.
        let mut repeated = empty_tally.clone();
        for row_index in 0..row_count {
            let mut row_tally = empty_tally.clone();
            (0..weights[row_index] as usize).for_each(|_| {
                row_tally.add(&logits[row_index], &[labels[row_index]], None).unwrap()
            });
            repeated.merge(&row_tally).unwrap();
        }
        let expected = repeated.report().unwrap();
        assert_eq!(
            (&report_with_scale(1.0).confusion, expected.top_k_accuracy[0]),
            (&expected.confusion, expected.accuracy)
        );
        for factor in [1.0, 0.37, 1e-200, 1e30] {
            assert_all_close(
                collect_invariant_metrics(&report_with_scale(factor)),
                collect_invariant_metrics(&expected),
                1e-7,
            );
            assert_all_close(
                report_with_scale(factor).accuracy_interval,
                report_with_scale(1.0).accuracy_interval,
                1e-7,
            );
        }
    }
}

#[test]
fn sample_weights_are_equivalent_to_repeating_or_removing_rows() {
    let (x, y) = generate_blobs(30, 1.0);
    let weights: Vec<_> = (0..30).map(|row_index| [2, 0, 1, 3][row_index % 4]).collect();
    let select_rows = |row_indices: &[usize]| {
        let append_column = |table: Table, column_index: usize| {
            table
                .numbers(
                    ["a", "b", "c"][column_index],
                    row_indices.iter().map(|&row_index| x[row_index][column_index]),
                )
                .unwrap()
        };
        (
            (0..3).fold(Table::new(), append_column),
            row_indices.iter().map(|&row_index| y[row_index]).collect::<Vec<_>>(),
        )
    };
    let (full_table, _) = select_rows(&(0..30).collect::<Vec<_>>());
    let (repeated_table, selected_labels) = select_rows(
        &(0..30)
            .flat_map(|row_index| vec![row_index; weights[row_index] as usize])
            .collect::<Vec<_>>(),
    );
    for device in list_devices() {
        // With a single batch, all copies of a row are in the same step.
        let mlp =
            Mlp::hidden([6]).learning_rate(0.05).epochs(10).valid_fraction(0.0).device(device);
        let (weighted, repeated) = (
            mlp.weights(&weights).fit(&full_table, &y).unwrap(),
            mlp.fit(&repeated_table, &selected_labels).unwrap(),
        );
        assert_all_close(flatten_parameters(&weighted), flatten_parameters(&repeated), 1e-4);
        let get_final_monitors = |model: &klassa::Classifier| {
            model.history().epochs[9].monitors().into_iter().map(|(_, value)| value)
        };
        assert_all_close(get_final_monitors(&weighted), get_final_monitors(&repeated), 1e-5);
    }

    // Zero weights equal row removal and the weight scale is irrelevant, even with mini-batches,
    // a validation split and early stopping.
    let nonzero_indices: Vec<_> = (0..30).filter(|&row_index| weights[row_index] > 0).collect();
    let ((filtered_table, selected_labels), scaled_weights) = (
        select_rows(&nonzero_indices),
        nonzero_indices.iter().map(|&row_index| weights[row_index] * 1024).collect::<Vec<_>>(),
    );
    let mlp = Mlp::hidden([6]).batch_size(4).epochs(10).valid_fraction(0.3);
    let (weighted, filtered) = (
        mlp.weights(&weights).fit(&full_table, &y).unwrap(),
        mlp.weights(&scaled_weights).fit(&filtered_table, &selected_labels).unwrap(),
    );
    assert_eq!(
        (flatten_parameters(&weighted), weighted.history()),
        (flatten_parameters(&filtered), filtered.history())
    );
    let valid = weighted.history().epochs[weighted.history().kept - 1].valid.clone().unwrap();
    let mut held_out_weights = vec![0; weights.len()];
    weighted
        .held_out()
        .unwrap()
        .row_indices
        .iter()
        .for_each(|&row| held_out_weights[row] = weights[row]);
    let report = weighted.report_weighted(&full_table, &y, &held_out_weights).unwrap();
    assert_all_close([report.log_loss], [valid.err], 1e-6);
}

#[test]
fn sample_weights_apply_to_scaling_and_single_row_batches() {
    let x = Table::new().numbers("x", [0, 4, 0, 4]).unwrap();
    let mlp = Mlp::linear()
        .optimizer(Optimizer::sgd())
        .learning_rate(0.01)
        .batch_size(1)
        .epochs(400)
        .valid_fraction(0.0);
    let model = mlp.weights(&[9, 3, 3, 1]).fit(&x, &["a", "a", "b", "b"]).unwrap();
    let Coding::Number(scaling) = &model.columns()[0].coding else {
        panic!("expected a numeric column")
    };
    assert_eq!((scaling.center, scaling.scale), (1.0, 3f64.sqrt().recip()));
    assert_all_close(model.predict_proba(&x).unwrap().column(0).to_vec(), [0.75; 4], 0.02);
}

#[test]
fn class_weights_equal_equivalent_sample_weights() {
    let (x, y) =
        (generate_blobs(12, 1.0).0, ["a", "a", "a", "a", "a", "a", "a", "a", "b", "b", "b", "c"]);
    let mlp = Mlp::hidden([4]).batch_size(5).epochs(4).valid_fraction(0.0);
    let sample_weighted_model = mlp
        .weights(&y.map(|class| match class {
            "a" => 3,
            "b" => 8,
            _ => 24,
        }))
        .fit(&x, &y)
        .unwrap();
    for class_weight in
        [ClassWeight::Balanced, ClassWeight::given([("a", 0.125), ("b", 1.0 / 3.0)])]
    {
        assert_all_close(
            flatten_parameters(&mlp.clone().class_weight(class_weight).fit(&x, &y).unwrap()),
            flatten_parameters(&sample_weighted_model),
            1e-6,
        );
    }
    assert_error_contains(
        mlp.clone().class_weight(ClassWeight::given([("d", 2.0)])).fit(&x, &y),
        "\"d\", which is not a class",
    );
    assert_error_contains(
        mlp.class_weight(ClassWeight::given([("a", -2.0)])).fit(&x, &y),
        "must be above 0",
    );
}

#[test]
fn model_and_tensor_metrics_match() {
    let (x, y) = generate_blobs(40, 1.0);
    let (model, weights) = (
        Mlp::hidden([4]).epochs(5).fit(&x, &y).unwrap(),
        (0..40).map(|row_index| (row_index % 4) as f32).collect::<Vec<_>>(),
    );
    let (probabilities, predicted) = (model.predict_proba(&x).unwrap(), model.predict(&x).unwrap());
    let compute_weighted_mean = |get_value: &dyn Fn(usize) -> f32| {
        (0..40).map(|row_index| weights[row_index] * get_value(row_index)).sum::<f32>() / 60.0
    };
    let weighted = [
        model.error_weighted(&x, &y, &weights).unwrap(),
        model.score_weighted(&x, &y, &weights).unwrap(),
    ];
    assert_all_close(
        weighted,
        [
            compute_weighted_mean(&|row_index| -probabilities[[row_index, y[row_index]]].ln()),
            compute_weighted_mean(&|row_index| f32::from(predicted[row_index] == y[row_index])),
        ],
        1e-6,
    );
    let unweighted = [model.error(&x, &y).unwrap(), model.accuracy(&x, &y).unwrap()];
    for device in list_devices().map(|device| device.burn().unwrap()) {
        let logits = Tensor::from_data(
            TensorData::new(model.predict_logit(&x).unwrap().into_iter().collect(), [40, 3]),
            &device,
        );
        let (labels, weight_tensor) = (
            Tensor::<1, Int>::from_data(&y[..], &device),
            Tensor::from_data(&weights[..], &device),
        );
        for (weights, expected) in [(None, unweighted), (Some(weight_tensor.clone()), weighted)] {
            let actual = [klassa::error, klassa::accuracy].map(|compute_metric| {
                compute_metric(logits.clone(), labels.clone(), weights.clone()).unwrap()
            });
            assert_all_close(actual, expected, 1e-6);
        }
        let confusion =
            Confusion::from_tensors(logits.clone(), labels.clone(), Some(weight_tensor.clone()))
                .unwrap();
        assert_eq!(confusion, model.report_weighted(&x, &y, &weights).unwrap().confusion);
        assert_error_contains(
            klassa::error(logits.clone(), labels.clone() + 1, None),
            "label 3 is out of range",
        );
        assert_error_contains(
            klassa::accuracy(logits, labels, Some(-weight_tensor)),
            "row 1: a weight must be",
        );
    }
}

#[test]
fn invalid_weights_return_error_with_location() {
    let (x, y) = generate_blobs(3, 1.0);
    let model = Mlp::linear().epochs(1).fit(&x, &y).unwrap();
    let cases: [(&[f64], _); _] = [
        (&[1.0, -1.0, 1.0], "row 1: a weight must be"),
        (&[1.0, 1.0, f64::NAN], "row 2: a weight must be"),
        (&[f64::INFINITY, 1.0, 1.0], "row 0: a weight must be"),
        (&[0.0; 3], "every weight is 0"),
        (&[1.0; 2], "3 rows but 2 weights"),
    ];
    for (weights, expected) in cases {
        assert_error_contains(Mlp::linear().weights(weights).fit(&x, &y), expected);
        assert_error_contains(
            Mlp::linear().validation(&x, &y).validation_weights(weights).fit(&x, &y),
            expected,
        );
        assert_error_contains(model.score_weighted(&x, &y, weights), expected);
    }
}

#[test]
fn unseen_label_with_zero_weight_is_ignored() {
    let (x, y) = ([[0.0], [1.0], [2.0]], ["a", "b", "zzz"]);
    let model = Mlp::linear().fit(&x[..2], &y[..2]).unwrap();
    assert_eq!(
        model.report_weighted(&x, &y, &[1, 1, 0]).unwrap(),
        model.report(&x[..2], &y[..2]).unwrap()
    );

    let mut tally = Tally::new(model.classes().into());
    for label in ["Cat", "cat"] {
        model.predictions(&x[..1]).unwrap().add_to(&mut tally, &[label], None).unwrap();
    }
    assert_eq!(tally.report().unwrap().support, [0.0, 0.0, 2.0]);
}

#[test]
fn most_frequent_categories_are_selected_by_weight() {
    let x = Table::new()
        .words("x", (0..2200).map(|row_index| format!("w{:04}", row_index / 2)))
        .unwrap();
    let (y, weights): (Vec<_>, Vec<_>) =
        (0..2200).map(|row_index| (row_index % 2, row_index + 1)).unzip();
    let model = Mlp::linear().epochs(0).valid_fraction(0.0).weights(&weights).fit(&x, &y).unwrap();
    let Coding::Words { levels, .. } = &model.columns()[0].coding else {
        panic!("expected a categorical column")
    };
    assert_eq!((levels.len(), &levels[0][..]), (1000, "w0100"));
}
