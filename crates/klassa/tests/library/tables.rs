use klassa::{Coding, Dataset, Mlp, Numbers, Table};

use crate::{assert_all_close, assert_error_contains, generate_blobs, get_external_data_path};

#[test]
fn scaling_ignores_the_validation_set() {
    let [x, valid_x] =
        [[0, 2, 101, 109], [500; 4]].map(|values| Table::new().numbers("x", values).unwrap());
    let y = ["a", "a", "b", "b"];
    let model = Mlp::linear().epochs(1).validation(&valid_x, &y).fit(&x, &y).unwrap();
    let Coding::Number(Numbers { center: mean, .. }) = model.columns()[0].coding else {
        panic!("expected a numeric column")
    };
    assert_eq!(mean, 53.0);
}

#[test]
fn numeric_table_and_array_inputs_are_interchangeable() {
    let (x, y) = generate_blobs(60, 1.0);
    let append_column = |table: Table, column_index: usize| {
        table.numbers(["a", "b", "c"][column_index], x.iter().map(|row| row[column_index])).unwrap()
    };
    let (table, reordered) = (
        [0, 1, 2].into_iter().fold(Table::new(), append_column),
        [2, 0, 1].into_iter().fold(Table::new(), append_column),
    );
    let model = Mlp::hidden([6]).epochs(3).fit(&table, &y).unwrap();
    let expected = model.predict_logit(&table).unwrap();
    assert_eq!(model.predict_logit(&x).unwrap(), expected);
    assert_eq!(
        model.predict_logit(&reordered.clone().words("extra", ["?"; 60]).unwrap()).unwrap(),
        expected
    );
    assert_error_contains(model.predict(&reordered.without("b").unwrap()), "no column named \"b\"");

    let array_model = Mlp::hidden([6]).epochs(3).fit(&x, &y).unwrap();
    assert_eq!(array_model.predict_logit(&table).unwrap(), array_model.predict_logit(&x).unwrap());
}

#[test]
fn unseen_label_adds_confusion_row_and_counts_as_error() {
    let (x, y) = generate_blobs(30, 0.1);
    let model = Mlp::linear().learning_rate(0.1).fit(&x, &y).unwrap();
    let report = model.report(&[x[0], x[29]], &[0, 7]).unwrap();
    assert_eq!(report.classes, ["0", "1", "2", "7"]);
    assert_eq!(report.class_accuracy, [Some(1.0), None, None, Some(0.0)]);
    assert_eq!((report.accuracy, report.log_loss), (0.5, f64::INFINITY));
    assert_eq!(report.confusion.row(3), [0.0, 0.0, 1.0, 0.0]);
}

#[test]
fn split_keeps_features_aligned_with_labels() {
    let labels = (0..50).map(|row_index| if row_index % 5 == 0 { "rare" } else { "usual" });
    let table = Table::new().words("copy", labels.clone()).unwrap().words("y", labels).unwrap();
    let (train, test) = Dataset::new(table, "y").unwrap().split(0.8).unwrap();
    let report = Mlp::linear()
        .learning_rate(0.1)
        .fit(&train.x, &train.y)
        .unwrap()
        .report(&test.x, &test.y)
        .unwrap();
    assert_all_close(report.support, [2, 8], 0.0);
    assert_eq!((train.x.rows(), report.accuracy), (40, 1.0));
}

#[test]
#[ignore = "needs KLASSA_DATA"]
fn plain_network_is_no_worse_than_scikit_learn_on_13_datasets() {
    /// Error rate of scikit-learn 1.9.1's `MLPClassifier()`, aggregated in the same way.
    const SCIKIT_LEARN_ERROR_RATE: f64 = 0.1026;
    let mut log_error_rates = Vec::new();
    for directory in std::fs::read_dir(get_external_data_path("tables")).unwrap() {
        let directory = directory.unwrap().path();
        let [train, test] = ["train.csv.gz", "test.csv.gz"]
            .map(|file_name| Dataset::from_csv(directory.join(file_name), "target").unwrap());
        let model = Mlp::hidden([256, 256]).fit(&train.x, &train.y).unwrap();
        log_error_rates.push((1.0 - model.score(&test.x, &test.y).unwrap() + 0.01).ln());
    }
    let error_rate = (log_error_rates.iter().sum::<f64>() / log_error_rates.len() as f64).exp();
    assert!(
        log_error_rates.len() == 13 && error_rate <= SCIKIT_LEARN_ERROR_RATE,
        "{error_rate} on {} tables",
        log_error_rates.len()
    );
}
