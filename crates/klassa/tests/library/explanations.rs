//! Contributions and effects, against values computed from predictions on whole rows.

use klassa::{Classifier, Effort, Explanation, Mlp, Table};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{assert_all_close, generate_blobs, list_devices, sparse::convert_to_csr};

/// Returns the exact Shapley value of each of `column_count` columns, given the log-odds of the row of
/// each bit mask.
fn compute_shapley_values(column_count: usize, log_odds: &[f64]) -> Vec<f64> {
    let count_subsets = |size: usize| {
        (0..size)
            .map(|index| (column_count - 1 - index) as f64 / (index + 1) as f64)
            .product::<f64>()
    };
    let compute_value = |column: usize| {
        let masks = (0..log_odds.len()).filter(|mask| mask >> column & 1 == 0);
        masks
            .map(|mask| {
                (log_odds[mask | 1 << column] - log_odds[mask])
                    / count_subsets(mask.count_ones() as usize)
            })
            .sum::<f64>()
            / column_count as f64
    };
    (0..column_count).map(compute_value).collect()
}

fn predict_log_odds(model: &Classifier, x: &impl klassa::AsFeatures, class: usize) -> Vec<f64> {
    let convert_row = |row: klassa::ndarray::ArrayView1<'_, f32>| {
        let complement: f64 =
            (0..row.len()).filter(|&other| other != class).map(|other| f64::from(row[other])).sum();
        (f64::from(row[class]) / complement).ln()
    };
    model.predict_proba(x).unwrap().outer_iter().map(convert_row).collect()
}

/// Returns the contribution of each column, whose names end in their indices.
fn list_values(explanation: &Explanation, column_count: usize) -> Vec<f64> {
    let find_value = |column: usize| {
        let mut contributions = explanation.contributions.iter();
        contributions
            .find(|entry| entry.column.trim_start_matches('c') == column.to_string())
            .map_or(0.0, |entry| entry.value)
    };
    (0..column_count).map(find_value).collect()
}

/// Returns each row that takes the columns of a bit mask from `row`, and the others from `baseline`.
fn mix_rows<T: Clone>(baseline: &[T], row: &[T]) -> Vec<Vec<T>> {
    let mix_row = |mask: usize| {
        (0..row.len()).map(|column| [baseline, row][mask >> column & 1][column].clone()).collect()
    };
    (0..1 << row.len()).map(mix_row).collect()
}

fn create_table(rows: &[Vec<String>]) -> Table {
    let numbers = rows.iter().map(|row| row[0].parse().unwrap_or(f64::NAN));
    let table = Table::new().numbers("c0", numbers).unwrap();
    let table = (1..5).fold(table, |table, column| {
        table.words(&format!("c{column}"), rows.iter().map(|row| &row[column])).unwrap()
    });
    table.text("c4").unwrap()
}

#[test]
fn contributions_equal_exact_shapley_values_for_every_encoding() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let generate_row = |index: usize| {
        let (number, first, second, word) = (
            rng.random_range(-2.0..2.0),
            rng.random_range(0..40usize),
            rng.random_range(0..6usize),
            rng.random_range(0..3),
        );
        let score = number
            + f64::from((first * 7 + second * second) % 5 < 2) * 3.0
            + f64::from(word == 0)
            + rng.random::<f64>();
        let text = format!("a {} order of {index}", ["late", "prompt", "large"][word]);
        let number = if index.is_multiple_of(9) { String::new() } else { number.to_string() };
        (
            vec![
                number,
                format!("s{first}"),
                format!("k{second}"),
                format!("2024-{:02}-{:02}", 1 + index % 12, 1 + index % 28),
                text,
            ],
            (score as usize).min(2),
        )
    };
    let (rows, y): (Vec<_>, Vec<_>) = (0..3000).map(generate_row).unzip();
    let model = Mlp::default()
        .effort(Effort::Fast)
        .widths([24, 16])
        .epochs(3)
        .fit(&create_table(&rows), &y)
        .unwrap();
    for device in list_devices() {
        let model = model.clone().with_device(device).unwrap();
        let explanations = model
            .explain_against(&create_table(&rows[..4]), &create_table(&rows[20..21]), 5)
            .unwrap();
        for (row, explanation) in rows.iter().zip(&explanations) {
            let log_odds = predict_log_odds(
                &model,
                &create_table(&mix_rows(&rows[20], row)),
                explanation.class,
            );
            assert_all_close(
                [explanation.baseline_logit, explanation.logit],
                [log_odds[0], log_odds[31]],
                1e-4,
            );
            assert_all_close(
                list_values(explanation, 5),
                compute_shapley_values(5, &log_odds),
                1e-4,
            );
        }
    }
}

#[test]
fn estimated_contributions_are_near_the_exact_ones_and_add_up() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let x: Vec<Vec<f32>> =
        (0..1000).map(|_| (0..10).map(|_| rng.random_range(-1.0..1.0)).collect()).collect();
    let y: Vec<_> = x
        .iter()
        .map(|row| {
            row[0] * row[1] + row[2].abs() + 0.5 * row[3] + rng.random_range(-0.5..0.5) > 0.5
        })
        .collect();
    let model = Mlp::hidden([32, 16]).learning_rate(0.01).epochs(20).fit(&x, &y).unwrap();
    let (mut error_sum, mut magnitude_sum) = (0.0, 0.0);
    let [complete, shortened] = [10, 3].map(|count| model.explain(&x[..20], count).unwrap());
    for ((row, explanation), short) in x.iter().zip(&complete).zip(shortened) {
        let expected = compute_shapley_values(
            10,
            &predict_log_odds(&model, &mix_rows(&[0.0; 10], row), explanation.class),
        );
        error_sum += list_values(explanation, 10)
            .iter()
            .zip(&expected)
            .map(|(actual, expected)| (actual - expected).abs())
            .sum::<f64>();
        magnitude_sum += expected.iter().map(|value| value.abs()).sum::<f64>();
        assert_eq!(short.contributions, explanation.contributions[..3]);
        let total =
            short.remainder + short.contributions.iter().map(|entry| entry.value).sum::<f64>();
        assert_all_close([total], [short.logit - short.baseline_logit], 1e-9);
    }
    assert!(error_sum < 0.12 * magnitude_sum, "{error_sum} of {magnitude_sum}");
    assert_eq!(
        model.explain(&x[7..8], 10).unwrap()[0].contributions[0].column,
        complete[7].contributions[0].column
    );
}

#[test]
fn sparse_rows_are_explained_like_their_dense_form() {
    let (x, y) = generate_blobs(60, 0.6);
    let x: Vec<Vec<f32>> =
        x.iter().map(|row| row.map(|value| value.max(0.0)).into()).chain([vec![0.0; 3]]).collect();
    let model = Mlp::hidden([8]).learning_rate(0.05).epochs(10).fit(&x[..60], &y).unwrap();
    let sparse = model.explain(&convert_to_csr(&x), 3).unwrap();
    for (sparse, dense) in sparse.iter().zip(model.explain(&x, 3).unwrap()) {
        assert_all_close(list_values(sparse, 3), list_values(&dense, 3), 1e-5);
    }
    assert!(sparse[60].contributions.is_empty());
}

#[test]
fn effect_is_the_mean_prediction_with_one_column_replaced() {
    let (x, _) = generate_blobs(200, 1.0);
    let y: Vec<_> = x.iter().map(|row| row[1] + 0.2 * row[0] > 0.4).collect();
    let model = Mlp::default().effort(Effort::Fast).fit(&x, &y).unwrap();
    let effect = &model.compute_effects(&x, 1).unwrap()[0];
    assert_eq!((&*effect.column, effect.values.len()), ("1", 16));
    for (value, probabilities) in effect.values.iter().zip(&effect.probabilities) {
        let changed: Vec<_> =
            x.iter().map(|row| [row[0], value.parse().unwrap(), row[2]]).collect();
        assert_all_close(
            [probabilities[1]],
            model.predict_proba(&changed).unwrap().column(1).mean(),
            1e-4,
        );
    }
}
