//! Tables with many useless or skewed columns.

use klassa::{Flat, Mlp};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

fn generate_values(value_count: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..value_count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

#[test]
fn variant_with_l1_penalty_is_selected_among_useless_columns() {
    let values = generate_values(800 * 60, 0);
    let y: Vec<_> = values.chunks(60).map(|row| row[0].abs() + row[1] > 0.5).collect();
    let model = Mlp::default().widths([32]).fit(&Flat::new(&values, 60), &y).unwrap();
    let [base, sparse] = model.trials() else { panic!("the default model has two trials") };
    assert!(sparse.input_l1 > 0.0 && sparse.is_selected);
    assert!(sparse.log_loss.unwrap() < 0.8 * base.log_loss.unwrap(), "{base:?} {sparse:?}");
    assert!(model.validation_report().unwrap().accuracy > 0.93);
}

#[test]
fn skewed_column_is_learnt_without_numeric_embeddings() {
    let values: Vec<_> =
        generate_values(1500 * 400, 0).iter().map(|value| (12.0 * value).exp()).collect();
    let y: Vec<_> = values.chunks(400).map(|row| row[7] > (-4.0f64).exp()).collect();
    let model = Mlp::default().epochs(15).widths([16]).fit(&Flat::new(&values, 400), &y).unwrap();
    assert_eq!(model.architecture().embedding.unwrap().curves, 0);
    assert!(model.validation_report().unwrap().accuracy > 0.9);
}
