//! `Mlp::default`: embeddings, ensembling and temperature scaling.

use std::time::Duration;

use klassa::{
    Classifier, Dataset, Device, Effort, Mlp, Optimizer, Schedule, Stop, Table, ndarray::Axis,
};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    assert_all_close, assert_error_contains, flatten_parameters, generate_mixed_table,
    get_external_data_path, list_devices,
};

fn configure_fast_mlp() -> Mlp {
    Mlp::default().effort(Effort::Fast)
}

#[test]
fn default_model_learns_mixed_columns_and_reports_out_of_fold_metrics() {
    let ((x, y), (test_x, test_y)) = (generate_mixed_table(600), generate_mixed_table(3000));
    let model = Mlp::default().fit(&x, &y).unwrap();
    let (validation_report, test_report) =
        (model.validation_report().unwrap(), model.report(&test_x, &test_y).unwrap());
    assert!(
        model.members() > 1 && validation_report.rows == 600 && test_report.accuracy > 0.92,
        "{test_report}"
    );
    // One label in thirty is noise, which a member could predict only by training on that row.
    assert!(
        validation_report.accuracy < 0.98
            && (validation_report.log_loss - test_report.log_loss).abs() < 0.1,
        "{validation_report}"
    );
    assert!(test_report.calibration_error < 0.04, "{test_report}");
}

#[test]
fn probabilities_equal_member_mean_and_softmax_of_logits() {
    let (x, y) = generate_mixed_table(200);
    let model = configure_fast_mlp().members(3).epochs(5).fit(&x, &y).unwrap();
    let (probabilities, exp_logits) =
        (model.predict_proba(&x).unwrap(), model.predict_logit(&x).unwrap().exp());
    assert_all_close(
        &exp_logits / &exp_logits.sum_axis(Axis(1)).insert_axis(Axis(1)),
        probabilities.clone(),
        1e-6,
    );
    let [a, b, c] = [0, 1, 2].map(|index| model.member(index).unwrap().predict_proba(&x).unwrap());
    assert!(a != b && model.temperature() != 1.0 && model.member(3).is_none());
    assert_all_close((a + b + c) / 3.0, probabilities.clone(), 1e-6);

    let loaded = Classifier::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(
        (loaded.predict_proba(&x).unwrap(), loaded.choices()),
        (probabilities, model.choices())
    );
    assert_eq!(loaded.member(2).unwrap().history(), model.member(2).unwrap().history());
    assert_eq!(
        loaded.param("1.out.b").unwrap().values,
        model.member(1).unwrap().param("out.b").unwrap().values
    );
}

#[test]
fn model_is_independent_of_thread_count_and_column_order() {
    let (x, y) = generate_mixed_table(300);
    let wave_values = x.column("wave").unwrap().map(|cell| cell.parse::<f64>().unwrap());
    let reordered_table =
        x.clone().without("wave").unwrap().numbers("renamed", wave_values).unwrap();
    let fit_parameters = |x: &Table, thread_count| {
        flatten_parameters(
            &configure_fast_mlp().epochs(3).threads(thread_count).fit(x, &y).unwrap(),
        )
    };
    assert!(
        fit_parameters(&x, 1) == fit_parameters(&x, 2)
            && fit_parameters(&x, 1) == fit_parameters(&reordered_table, 2)
    );
}

#[test]
fn every_backend_matches_cpu() {
    let (x, y) = generate_mixed_table(96);
    // A large epsilon prevents Adam from amplifying rounding errors.
    let mlp = configure_fast_mlp()
        .members(2)
        .epochs(2)
        .batch_size(40)
        .optimizer(Optimizer::Adam { betas: [0.9, 0.95], epsilon: 1e-3 });
    let expected = mlp.fit(&x, &y).unwrap().predict_proba(&x).unwrap();
    for device in list_devices() {
        assert_all_close(
            mlp.clone().device(device).fit(&x, &y).unwrap().predict_proba(&x).unwrap(),
            expected.clone(),
            1e-3,
        );
    }
}

#[test]
fn embedding_gradients_match_finite_differences() {
    // Labels that depend on no category give no statistics, which differ in training.
    let (x, y) = (generate_mixed_table(120).0, Vec::from_iter((0..120).map(|row| row % 3)));
    let mlp = configure_fast_mlp()
        .activation(klassa::Activation::Tanh)
        .valid_fraction(0.0)
        .members(1)
        .hidden_dropout(0.0)
        .label_smoothing(0.0)
        .weight_decay(0.0);
    let initial_model = mlp.clone().epochs(3).fit(&x, &y).unwrap();
    let single_step_mlp = mlp
        .optimizer(Optimizer::sgd())
        .schedule(Schedule::Constant)
        .learning_rate(0.01)
        .batch_size(120)
        .epochs(1);
    for single_step_mlp in [single_step_mlp.clone(), single_step_mlp.clip_norm(1e6)] {
        let updated_model = single_step_mlp.start_from(&initial_model).fit(&x, &y).unwrap();
        for name in ["in.scale", "curves.w", "curves.b", "words.w", "words.b"] {
            let (before, after) = (
                initial_model.param(name).unwrap().values,
                updated_model.param(name).unwrap().values,
            );
            // Each parameter has its own learning rate, so compare the implied rates of its elements.
            let mut sorted_indices: Vec<_> = (0..before.len()).collect();
            sorted_indices.sort_by(|&a, &b| {
                (before[b] - after[b]).abs().total_cmp(&(before[a] - after[a]).abs())
            });
            let estimate_learning_rate = |index: usize| {
                let [loss_plus, loss_minus] = [0.02, -0.02].map(|perturbation| {
                    let (mut model, mut values) = (initial_model.clone(), before.clone());
                    values[index] += perturbation;
                    model.set_param(name, &values).unwrap();
                    model.error(&x, &y).unwrap()
                });
                f64::from(before[index] - after[index]) / ((loss_plus - loss_minus) / 0.04)
            };
            let reference_rate = estimate_learning_rate(sorted_indices[0]);
            assert!(
                reference_rate > 0.0
                    && sorted_indices[1..4].iter().all(|&index| (estimate_learning_rate(index)
                        / reference_rate
                        - 1.0)
                        .abs()
                        < 0.03),
                "{name}"
            );
        }
    }
}

#[test]
fn column_with_100_000_categories_is_an_index_a_count_and_a_statistic() {
    let x = Table::new()
        .words("user", (0..200_000).map(|row_index| format!("u{}", row_index / 2)))
        .unwrap();
    let model = configure_fast_mlp()
        .epochs(0)
        .fit(&x, &(0..200_000).map(|row_index| row_index / 2 % 2).collect::<Vec<_>>())
        .unwrap();
    assert_eq!(
        (model.architecture().inputs, model.param("0.words.w").unwrap().shape),
        (3, vec![100_001, 8])
    );
}

#[test]
fn default_model_fits_small_datasets_with_singleton_class() {
    for row_count in [6, 40] {
        let x: Vec<_> = (0..row_count)
            .map(|row_index| {
                [f64::from(row_index % 2) + f64::from(row_index) / 200.0, f64::from(row_index == 3)]
            })
            .collect();
        let y: Vec<_> = (0..row_count)
            .map(|row_index| if row_index == 3 { 2 } else { row_index % 2 })
            .collect();
        assert!(Mlp::default().fit(&x, &y).unwrap().score(&x, &y).unwrap() >= 0.97, "{row_count}");
    }
}

#[test]
fn explicit_validation_set_keeps_ensemble_and_time_limit_stops_ensemble() {
    let (x, y) = generate_mixed_table(200);
    assert_eq!(configure_fast_mlp().epochs(1).validation(&x, &y).fit(&x, &y).unwrap().members(), 2);
    assert_eq!(
        configure_fast_mlp().epochs(1).valid_fraction(0.1).fit(&x, &y).unwrap().members(),
        2
    );
    let model = Mlp::default()
        .epochs(1_000_000)
        .time_limit(Duration::from_millis(50))
        .device(Device::Auto)
        .fit(&x, &y)
        .unwrap();
    assert_eq!(model.history().stop, Stop::TimeLimit);
    assert_error_contains(Mlp::hidden([4]).effort(Effort::Best).fit(&x, &y), "give either");
    assert_error_contains(
        configure_fast_mlp().input_noise(0.1).fit(&x, &y),
        "must be 0 with embeddings",
    );
}

#[test]
#[ignore = "needs KLASSA_DATA"]
fn fast_effort_is_no_worse_than_lightgbm_on_13_datasets() {
    /// Error rate and log-loss of LightGBM 4.7's `LGBMClassifier()`, aggregated in the same way.
    const LIGHTGBM_SCORES: [f64; 2] = [0.0826, 0.2288];
    let mut mean_log_scores = [0.0; 2];
    for directory in std::fs::read_dir(get_external_data_path("tables")).unwrap() {
        let directory = directory.unwrap().path();
        let [train, test] = ["train.csv.gz", "test.csv.gz"]
            .map(|file_name| Dataset::from_csv(directory.join(file_name), "target").unwrap());
        let report =
            configure_fast_mlp().fit(&train.x, &train.y).unwrap().report(&test.x, &test.y).unwrap();
        mean_log_scores = [
            mean_log_scores[0] + (1.01 - report.accuracy).ln() / 13.0,
            mean_log_scores[1] + (report.log_loss + 0.01).ln() / 13.0,
        ];
    }
    // The 0.003 margin covers the variation of one seed's error rate across instruction sets.
    assert!(
        mean_log_scores[0].exp() < LIGHTGBM_SCORES[0] + 0.003
            && mean_log_scores[1].exp() < LIGHTGBM_SCORES[1],
        "{:?}",
        mean_log_scores.map(f64::exp)
    );
}

/// The kinds of column that the default model encodes differently.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ColumnKind {
    Continuous,
    Binary,
    SmallCategorical,
    LargeCategorical,
}

impl ColumnKind {
    const ALL: [Self; 4] =
        [Self::Continuous, Self::Binary, Self::SmallCategorical, Self::LargeCategorical];

    /// Appends a random column to `table`, and returns the labels that it determines.
    fn append_column(self, table: Table, row_count: usize, seed: u64) -> (Table, Vec<bool>) {
        let level_count = match self {
            Self::Continuous => 1000,
            Self::Binary => 2,
            Self::SmallCategorical => 6,
            Self::LargeCategorical => 40,
        };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let levels: Vec<u32> = (0..row_count).map(|_| rng.random_range(0..level_count)).collect();
        let name = format!("{self:?}");
        let table = match self {
            Self::Continuous | Self::Binary => table.numbers(&name, levels.iter().copied()),
            _ => table.words(&name, levels.iter().map(|level| format!("level {level}"))),
        };
        (table.unwrap(), levels.iter().map(|level| 2 * level < level_count).collect())
    }
}

#[test]
fn default_model_learns_from_each_column_in_every_type_combination() {
    for mask in 1..1u64 << ColumnKind::ALL.len() {
        let (mut table, mut label_sets) = (Table::new(), Vec::new());
        for (bit, kind) in (0..).zip(ColumnKind::ALL).filter(|(bit, _)| mask >> bit & 1 == 1) {
            let labels;
            (table, labels) = kind.append_column(table, 400, 4 * mask + bit);
            label_sets.push((kind, labels));
        }
        for (kind, labels) in label_sets {
            let model =
                configure_fast_mlp().seed(mask).random_folds(true).fit(&table, &labels).unwrap();
            let accuracy = model.validation_report().unwrap().accuracy;
            assert!(accuracy > 0.93, "{kind:?} in combination {mask:04b}: accuracy {accuracy}");
        }
    }
}
