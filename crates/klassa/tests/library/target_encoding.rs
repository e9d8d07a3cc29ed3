//! Class statistics of categories, as the default model uses them.

use klassa::{Classifier, Effort, Mlp, Table};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Generates users, items and a number that makes rows distinct. The label is `compute_label`.
fn generate_table(
    row_count: usize,
    seed: u64,
    mut compute_label: impl FnMut(u32, u32) -> bool,
) -> (Table, Vec<bool>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let pairs: Vec<[u32; 2]> =
        (0..row_count).map(|_| [(); 2].map(|()| rng.random_range(0..40))).collect();
    let x = (Table::new().words("user", pairs.iter().map(|pair| format!("u{}", pair[0]))))
        .and_then(|table| table.words("item", pairs.iter().map(|pair| format!("i{}", pair[1]))))
        .and_then(|table| table.numbers("noise", (0..row_count).map(|_| rng.random::<f64>())));
    (x.unwrap(), pairs.iter().map(|&[user, item]| compute_label(user, item)).collect())
}

/// A pseudorandom function of the pair, with no effect of either column alone.
fn compute_pair_label(user: u32, item: u32) -> bool {
    Xoshiro256PlusPlus::seed_from_u64(u64::from(user * 40 + item)).random()
}

fn configure_fast() -> Mlp {
    Mlp::default().effort(Effort::Fast).widths([16]).epochs(5)
}

#[test]
fn pair_statistics_are_learnt_stored_and_attributed_to_both_columns() {
    let [(x, y), (test_x, test_y)] =
        [0, 1].map(|seed| generate_table(6000, seed, compute_pair_label));
    let model = configure_fast().fit(&x, &y).unwrap();
    assert!(model.report(&test_x, &test_y).unwrap().accuracy > 0.95);
    let loaded = Classifier::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.predict_proba(&test_x).unwrap(), model.predict_proba(&test_x).unwrap());
    for importance in model.importance(&test_x, &test_y).unwrap() {
        let expected = if importance.column == "noise" { 0.0 } else { 0.48 };
        assert!((importance.accuracy_drop - expected).abs() < 0.05, "{importance:?}");
    }
}

#[test]
fn random_labels_score_at_chance_before_and_after_a_warm_start() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(9);
    // The statistics are selected, but half of the labels are noise: 0.75 is the best accuracy,
    // and a leak of the row's own label would give 0.84.
    let (x, y) = generate_table(8000, 0, |user, item| {
        if user % 2 == 0 { compute_pair_label(user, item) } else { rng.random() }
    });
    let model = configure_fast().fit(&x, &y).unwrap();
    let updated = Mlp::default().epochs(5).start_from(&model).fit(&x, &y).unwrap();
    for model in [model, updated] {
        let accuracy = model.validation_report().unwrap().accuracy;
        assert!((0.68..0.77).contains(&accuracy), "{accuracy}");
    }
}

#[test]
fn number_statistics_do_not_depend_on_the_alignment_of_the_bins() {
    // Two adjacent values share each label. With `offset` 0, they also share a bin.
    for offset in [0, 1] {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let values: Vec<u32> = (0..6000).map(|_| rng.random_range(0..400)).collect();
        let y: Vec<_> =
            values.iter().map(|value| compute_pair_label(0, (value + offset) / 2)).collect();
        let x: Vec<_> = values.iter().map(|&value| [f64::from(value), rng.random()]).collect();
        let accuracy = configure_fast().fit(&x, &y).unwrap().validation_report().unwrap().accuracy;
        assert!(accuracy > 0.95, "offset {offset}: {accuracy}");
    }
}
