//! No label reaches the inputs of its own row, or those of the members that hold it out.

use klassa_data::{AsFeatures, CrossFitting, Encoder, EncodingMode, Table, TrainingRows};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const ROW_COUNT: usize = 1200;

/// Returns the cross-fitted inputs of each of `fold_count` folds. Row i is in fold i mod 8.
fn fit_inputs(table: &Table, labels: &[u32], fold_count: usize) -> (Encoder, Vec<Vec<Vec<f32>>>) {
    let (features, rows) = (table.as_features().unwrap(), Vec::from_iter(0..ROW_COUNT));
    let training_rows = TrainingRows { indices: &rows, labels, weights: None };
    let mut encoder = Encoder::fit(&features, training_rows, EncodingMode::Embedded(8), 1).unwrap();
    let hashes = encoder.hash_rows(&features, 1).unwrap();
    let folds: Vec<_> =
        (0..fold_count).map(|fold| (fold..ROW_COUNT).step_by(8).collect()).collect();
    let fitting = CrossFitting {
        row_indices: &rows,
        labels,
        weights: None,
        class_count: 3,
        validation_rows: &folds,
        row_hashes: &hashes,
        unit_keys: &hashes,
        selects_key_features: true,
        thread_count: 2,
    };
    let cross_fitted = encoder.fit_target_encoding(&features, &fitting, false).unwrap();
    let read_fold = |fold| {
        let values = cross_fitted.create_overrides(fold, 0).unwrap().values;
        rows.iter().map(|&row| values.get_row(row).to_vec()).collect()
    };
    (encoder, (0..fold_count.max(1)).map(read_fold).collect())
}

fn generate_table() -> (Table, Vec<u32>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let shops: Vec<u32> = (0..ROW_COUNT).map(|_| rng.random_range(0..60)).collect();
    let mut generate_text =
        |_| (0..6).map(|_| format!("w{} ", rng.random_range(0..300))).collect::<String>();
    let table = (Table::new().words("shop", shops.iter().map(|shop| format!("s{shop}"))))
        .and_then(|table| table.words("note", (0..ROW_COUNT).map(&mut generate_text)));
    (
        table.unwrap(),
        shops.iter().map(|shop| (shop + u32::from(rng.random_bool(0.2))) % 3).collect(),
    )
}

#[test]
fn changing_a_label_changes_neither_its_row_nor_its_fold() {
    let (table, labels) = generate_table();
    for fold_count in [0, 1, 2, 6, 8] {
        let (encoder, expected) = fit_inputs(&table, &labels, fold_count);
        // A count, three class statistics and three text scores.
        assert_eq!(encoder.target_encoding().input_count(), 7);
        for row in [0, 9, 23] {
            let mut labels = labels.clone();
            labels[row] = (labels[row] + 1) % 3;
            let (_, actual) = fit_inputs(&table, &labels, fold_count);
            for (fold, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
                assert_eq!(actual[row], expected[row]);
                let is_held_out = row % 8 == fold && fold_count > 0;
                // With 6 folds or more, a fold's inputs also exclude some other rows.
                if is_held_out || fold_count < 6 {
                    assert_eq!(actual == expected, is_held_out, "{fold_count} {row} {fold}");
                }
            }
        }
    }
}

#[test]
fn class_statistics_are_smoothed_log_odds_ratios() {
    let (table, labels) = generate_table();
    let (encoder, _) = fit_inputs(&table, &labels, 0);
    let features = encoder.encode(table.as_features().unwrap(), 1).unwrap();
    let inputs = &features.dense.get_row(0)[encoder.get_target_offset()..];
    let is_same_shop =
        |row: &usize| features.categories.get_row(*row) == features.categories.get_row(0);
    let shop_labels: Vec<_> = (0..ROW_COUNT).filter(is_same_shop).map(|row| labels[row]).collect();
    let count_class =
        |labels: &[u32], class| labels.iter().filter(|&&label| label == class).count() as f32;
    let compute_logit = |probability: f32| (probability / (1.0 - probability)).ln();
    for class in 0..3 {
        let prior = (count_class(&labels, class) + 1.0) / (ROW_COUNT + 2) as f32;
        let frequency =
            (count_class(&shop_labels, class) + 5.0 * prior) / (shop_labels.len() + 5) as f32;
        assert!(
            (inputs[1 + class as usize] - (compute_logit(frequency) - compute_logit(prior))).abs()
                < 1e-4
        );
    }
}
