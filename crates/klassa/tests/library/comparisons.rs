//! Comparisons of numeric columns, as the default model uses them.

use std::fmt::Write;

use klassa::{Classifier, DataFile, Dataset, Effort, Mlp};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Generates a billed amount, a paid amount that equals it in half of the rows, and a useless column.
/// The label is whether they are equal.
fn generate_payments(row_count: usize, seed: u64) -> (Vec<[f64; 3]>, Vec<bool>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let generate_row = |_| {
        let (billed, is_equal) = (rng.random_range(0.0..1e4), rng.random());
        let paid = if is_equal { billed } else { rng.random_range(0.0..1e4) };
        ([billed, rng.random(), paid], is_equal)
    };
    (0..row_count).map(generate_row).unzip()
}

fn configure_fast() -> Mlp {
    Mlp::default().effort(Effort::Fast).widths([16]).epochs(10)
}

#[test]
fn equality_is_learnt_stored_and_attributed_to_both_columns() {
    let [(x, y), (test_x, test_y)] = [0, 1].map(|seed| generate_payments(2000, seed));
    let model = configure_fast().fit(&x, &y).unwrap();
    let updated = Mlp::default().epochs(2).start_from(&model).fit(&test_x, &test_y).unwrap();
    assert!(model.report(&test_x, &test_y).unwrap().accuracy > 0.998);
    assert!(updated.report(&x, &y).unwrap().accuracy > 0.998);
    let loaded = Classifier::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.predict_proba(&test_x).unwrap(), model.predict_proba(&test_x).unwrap());
    for importance in model.importance(&test_x, &test_y).unwrap() {
        let expected = if importance.column == "1" { 0.0 } else { 0.5 };
        assert!((importance.accuracy_drop - expected).abs() < 0.05, "{importance:?}");
    }
}

#[test]
fn random_labels_select_no_comparison() {
    let ((x, y), (_, random_y)) = (generate_payments(2000, 0), generate_payments(2000, 1));
    let [input_count, random_input_count] = [y, random_y]
        .map(|y| configure_fast().epochs(1).fit(&x, &y).unwrap().architecture().inputs);
    // Each column has a value and a knot position.
    assert_eq!([input_count, random_input_count], [6 + 3, 6]);
}

#[test]
fn interval_between_dates_is_learnt_in_memory_and_streamed() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut csv = String::from("ordered,delivered,is_late\n");
    for _ in 0..40_000 {
        let [year, month, day, delay] =
            [2000..2025, 1..13, 1..19, 1..11].map(|range| rng.random_range(range));
        writeln!(
            csv,
            "{year}-{month:02}-{day:02},{year}-{month:02}-{:02},{}",
            day + delay,
            delay > 5
        )
        .unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), csv).unwrap();
    let data = Dataset::from_csv(file.path(), "is_late").unwrap();
    for memory in [1000, 1] {
        let settings = configure_fast().epochs(2).memory(memory);
        let model = settings.fit_file(&DataFile::new(file.path()).target("is_late")).unwrap();
        let accuracy = model.report(&data.x, &data.y).unwrap().accuracy;
        assert!(accuracy > 0.999, "memory {memory}: {accuracy}");
    }
}
