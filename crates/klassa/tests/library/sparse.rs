use klassa::{Csr, Dataset, Mlp, Monitor, Optimizer};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    assert_all_close, assert_error_contains, flatten_parameters, get_external_data_path,
    list_devices,
};

pub fn convert_to_csr(rows: &[Vec<f32>]) -> Csr {
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows {
        for (column_index, &value) in row.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            indices.push(column_index);
            values.push(value);
        }
        indptr.push(values.len());
    }
    Csr::new(rows[0].len(), &indptr, &indices, &values).unwrap()
}

/// Generates rows with a non-zero fraction of about `density`. The first five rows are all zero.
fn generate_sparse_rows(
    seed: u64,
    row_count: usize,
    column_count: usize,
    density: f64,
) -> (Vec<Vec<f32>>, Vec<usize>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut sample_value = |row_index: usize| {
        rng.random_range(-2.0..2.0) * f32::from(row_index >= 5 && rng.random_bool(density))
    };
    (
        (0..row_count)
            .map(|row_index| (0..column_count).map(|_| sample_value(row_index)).collect())
            .collect(),
        (0..row_count).map(|row_index| row_index % 3).collect(),
    )
}

#[test]
fn sparse_matches_dense_in_logits_gradients_and_sgd_updates() {
    for (device, seed) in list_devices().flat_map(|device| (0..4).map(move |seed| (device, seed))) {
        let (dense, y) = generate_sparse_rows(seed, 23, [7, 40, 19, 70][seed as usize], 0.15);
        let mlp = [
            Mlp::hidden([17]),
            Mlp::linear(),
            Mlp::hidden([70, 5]).input_dropout(0.2),
            Mlp::hidden([8]).clip_norm(0.1),
        ];
        let mlp = mlp[seed as usize]
            .clone()
            .optimizer(Optimizer::sgd())
            .learning_rate(0.2)
            .device(device);
        let mlp = mlp.batch_size(5).epochs(3).shuffle(false).valid_fraction(0.0);
        let mlp = mlp.monitors((seed % 2 == 1).then_some(Monitor::GradientNorms));
        let sparse = convert_to_csr(&dense);
        let (dense_model, sparse_model) =
            (mlp.fit(&dense, &y).unwrap(), mlp.fit(&sparse, &y).unwrap());
        assert_all_close(flatten_parameters(&sparse_model), flatten_parameters(&dense_model), 1e-5);
        let get_final_monitors = |model: &klassa::Classifier| {
            model.history().epochs[2].monitors().into_iter().map(|(_, value)| value)
        };
        assert_all_close(get_final_monitors(&sparse_model), get_final_monitors(&dense_model), 1e-5);
        assert_all_close(
            dense_model.predict_logit(&sparse).unwrap(),
            sparse_model.predict_logit(&dense).unwrap(),
            1e-5,
        );
    }
}

#[test]
fn weights_of_all_zero_features_are_not_updated() {
    let x = Csr::new(4, &[0, 1, 3], &[0, 2, 3], &[1.0, 2.0, 0.0]).unwrap();
    for device in list_devices() {
        let mlp = Mlp::hidden([3]).activation(klassa::Activation::Tanh).device(device);
        let mlp = mlp.weight_decay(0.1).weight_l2(0.1).input_noise(0.1).epochs(5);
        let before =
            mlp.clone().epochs(0).fit(&x, &[0, 1]).unwrap().param("hid1.w").unwrap().values;
        let after = mlp
            .penalty(|tensors| Ok(tensors.param("hid1.w")?.sum()))
            .fit(&x, &[0, 1])
            .unwrap()
            .param("hid1.w")
            .unwrap()
            .values;
        let is_updated: Vec<_> =
            before.chunks(3).zip(after.chunks(3)).map(|(before, after)| before != after).collect();
        assert_eq!(is_updated, [true, false, true, false], "{device}");
    }
}

#[test]
fn invalid_csr_returns_error_with_location() {
    assert_error_contains(Csr::new(3, &[0, 2], &[0, 1], &[1.0]), "2 indices but 1 values");
    assert_error_contains(Csr::new(3, &[0, 2, 1], &[0], &[1.0]), "`indptr` must be non-decreasing");
    assert_error_contains(Csr::new(3, &[0, 0, 1], &[3], &[1.0]), "row 1, column 3: out of range");
    assert_error_contains(Csr::new(3, &[0, 1], &[-1], &[1.0]), "row 0, column -1: out of range");
    assert_error_contains(Csr::new(3, &[0, 1], &[2], &[f32::NAN]), "row 0, column 2: NaN");
    let (x, y) = generate_sparse_rows(0, 9, 4, 0.9);
    let narrow_matrix = Csr::new(3, &[0, 1], &[2], &[1.0]).unwrap();
    assert_error_contains(
        Mlp::linear().fit(&x, &y).unwrap().predict(&narrow_matrix),
        "3 columns, but the model takes 4",
    );
    assert_error_contains(
        Mlp::default().epochs(1).fit(&x, &y).unwrap().predict(&convert_to_csr(&x)),
        "got sparse features, but",
    );
}

#[test]
fn model_retains_libsvm_column_count_and_index_base() {
    let directory = tempfile::tempdir().unwrap();
    let parse_libsvm = |text: &str| {
        std::fs::write(directory.path().join("x.svm"), text).unwrap();
        Dataset::from_libsvm(directory.path().join("x.svm")).unwrap()
    };
    for (text, column_count, expected_column_index) in
        [("+1 1:1 3:2\n-1 2:1\n", 3, 1), ("+1 0:1 3:2\n-1 2:1\n", 4, 2)]
    {
        let train = parse_libsvm(text);
        Mlp::linear()
            .fit(&train.x, &train.y)
            .unwrap()
            .save(directory.path().join("model"))
            .unwrap();
        let model = klassa::Classifier::load(directory.path().join("model")).unwrap();
        assert_eq!(
            (model.classes().join(" "), model.architecture().inputs),
            ("-1 +1".into(), column_count)
        );

        let mut dense = vec![vec![0.0; column_count]];
        dense[0][expected_column_index] = 5.0;
        let predictions = model.predictions(&parse_libsvm("1 2:5 9:1\n").x).unwrap();
        assert_eq!(predictions.unfamiliar().map(|(_, counts)| counts.indices).sum::<usize>(), 1);
        assert_eq!(predictions.into_logits(), model.predict_logit(&dense).unwrap());
        if column_count == 3 {
            assert_error_contains(
                model.predict(&parse_libsvm("1 3:5\n1 0:1\n").x),
                "x.svm:2: index 0, but",
            );
        }
    }
}

#[cfg(feature = "sprs")]
#[test]
fn sprs_csr_and_csc_matrices_are_accepted() {
    let (dense, y) = generate_sparse_rows(1, 12, 6, 0.4);
    let array = klassa::ndarray::Array2::from_shape_vec((12, 6), dense.concat()).unwrap();
    let mut triplets = sprs::TriMat::new((12, 6));
    array.indexed_iter().filter(|(_, value)| **value != 0.0).for_each(
        |((row_index, column_index), &value)| triplets.add_triplet(row_index, column_index, value),
    );
    let (csr, csc) = (triplets.to_csr::<usize>(), triplets.to_csc::<usize>());
    let model = Mlp::hidden([4]).epochs(2).fit(&csr, &y).unwrap();
    let expected = model.predict_logit(&convert_to_csr(&dense)).unwrap();
    assert_eq!(model.predict_logit(&csc).unwrap(), expected);
    assert_eq!(model.predict_logit(&csr.slice_outer(7..9)).unwrap().row(1), expected.row(8));
}

#[test]
#[ignore = "needs KLASSA_DATA"]
fn twenty_newsgroups_meets_accuracy_threshold() {
    let [train, test] = ["train", "test"].map(|split_name| {
        Dataset::from_libsvm(get_external_data_path(&format!(
            "sparse/20newsgroups/{split_name}.svm.gz"
        )))
        .unwrap()
    });
    let model = Mlp::layers([31_053, 100, 20])
        .epochs(8)
        .valid_fraction(0.0)
        .fit(&train.x, &train.y)
        .unwrap();
    assert!(model.score(&test.x, &test.y).unwrap() >= 0.85);
}

/// Returns LIBSVM rows in which the feature `offset` + 10,000 × class marks the class.
pub fn format_wide_rows(row_count: usize, offset: usize) -> String {
    let format_row =
        |row: usize| format!("{} 1:1 {}:1 99000:0.5\n", row % 3, offset + row % 3 * 10_000);
    (0..row_count).map(format_row).collect()
}

#[test]
fn only_features_that_occur_get_inputs() {
    let directory = tempfile::tempdir().unwrap();
    let write_file = |name: &str, contents: String| {
        std::fs::write(directory.path().join(name), contents).unwrap();
        directory.path().join(name)
    };
    let data = Dataset::from_libsvm(write_file("first.svm", format_wide_rows(60, 70_000))).unwrap();
    let mlp = Mlp::hidden([8]).learning_rate(0.05).epochs(20).valid_fraction(0.0);
    let model =
        klassa::Classifier::from_bytes(&mlp.fit(&data.x, &data.y).unwrap().to_bytes().unwrap())
            .unwrap();
    assert_eq!((model.architecture().inputs, model.count_features()), (5, 99_000));
    assert_eq!(model.score(&data.x, &data.y).unwrap(), 1.0);
    assert_eq!(model.explain(&data.x, 1).unwrap()[1].contributions[0].column, "80000");

    let mut dense = vec![vec![0.0; 99_000]; 3];
    for (row, values) in dense.iter_mut().enumerate() {
        data.x.row(row).iter().for_each(|&(column, value)| values[column as usize] = value);
        values[5] = 9.0;
    }
    let expected = model.predict_logit(&data.x).unwrap().into_iter().take(9);
    assert_all_close(model.predict_logit(&dense).unwrap(), expected, 1e-5);

    // A warm start adds features, and a streamed file has those of its last row too.
    let later = Dataset::from_libsvm(write_file("later.svm", format_wide_rows(60, 500))).unwrap();
    let widened = mlp.start_from(&model).fit(&later.x, &later.y).unwrap();
    assert_eq!(
        (widened.architecture().inputs, widened.score(&later.x, &later.y).unwrap()),
        (8, 1.0)
    );
    let path = write_file("long.svm", format_wide_rows(30_000, 70_000) + "0 77:1\n");
    let streamed = mlp.epochs(1).memory(1).fit_file(&klassa::DataFile::new(path)).unwrap();
    assert!(matches!(streamed.notices()[0], klassa::Notice::Streamed { .. }));
    assert_eq!(streamed.architecture().inputs, 6);
}
