//! Scores by segment, weak segments, and the comparison of two models.

use klassa::{Classifier, Mlp, Table};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::assert_all_close;

/// Generates a label that `signal` gives, and that is flipped at `noise_rates[1]` in the region `west`
/// and at `noise_rates[0]` elsewhere. Twenty more columns are noise.
fn generate_rows(row_count: usize, noise_rates: [f64; 2], seed: u64) -> (Table, Vec<bool>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let regions: Vec<_> = (0..row_count)
        .map(|_| ["east", "north", "south", "west"][rng.random_range(0..4)])
        .collect();
    let signals: Vec<bool> = (0..row_count).map(|_| rng.random()).collect();
    let y = (0..row_count)
        .map(|row| {
            signals[row] != rng.random_bool(noise_rates[usize::from(regions[row] == "west")])
        })
        .collect();
    let table = Table::new().words("region", regions).unwrap().numbers("signal", signals).unwrap();
    let add_noise = |table: Table, index| {
        table
            .numbers(&format!("noise{index}"), (0..row_count).map(|_| rng.random::<f64>()))
            .unwrap()
    };
    ((0..20).fold(table, add_noise), y)
}

fn fit_model(seed: u64, epoch_count: usize) -> Classifier {
    let (x, y) = generate_rows(400, [0.0; 2], seed);
    Mlp::linear().learning_rate(0.05).valid_fraction(0.0).epochs(epoch_count).fit(&x, &y).unwrap()
}

#[test]
fn planted_weak_segment_is_found_and_noise_is_not() {
    let model = fit_model(0, 40);
    let find_segments = |noise_rates, seed| {
        let (x, y) = generate_rows(2000, noise_rates, seed);
        let segments = model.diagnose(&x, &y, None).unwrap().weak_segments.into_iter();
        // Every row whose label contradicts `signal` is misclassified, which is a true finding.
        segments
            .filter(|found| found.column != "signal")
            .map(|found| [found.column, found.segment])
            .collect::<Vec<_>>()
    };
    assert_eq!(find_segments([0.1, 0.35], 1), [["region", "west"].map(String::from)]);
    assert!((2..10).all(|seed| find_segments([0.2; 2], seed).is_empty()));
}

#[test]
fn each_segment_has_the_scores_of_its_rows_alone() {
    let ((x, y), model) = (generate_rows(600, [0.1, 0.4], 1), fit_model(0, 40));
    let weights: Vec<_> = (0..600).map(|row| f64::from(1 + row % 4)).collect();
    let scores = model.evaluate_segments(&x, &y, Some(&weights), "region").unwrap();
    assert_eq!(scores.segments.len(), 4);
    for segment in &scores.segments {
        let rows = x.column("region").unwrap().zip(&weights);
        let weights: Vec<_> =
            rows.map(|(region, weight)| weight * f64::from(region == segment.name)).collect();
        let report = model.report_weighted(&x, &y, &weights).unwrap();
        assert_eq!(segment.overall.rows, report.rows);
        assert_all_close(segment.overall.interval, report.accuracy_interval, 1e-9);
        let intervals = segment.classes.iter().flatten().flat_map(|class| class.interval);
        assert_all_close(
            intervals,
            report.class_accuracy_interval.into_iter().flatten().flatten(),
            1e-9,
        );
    }
    let ranges = model.evaluate_segments(&x, &y, None, "noise3").unwrap().segments;
    assert_eq!(ranges.iter().map(|range| range.overall.rows).collect::<Vec<_>>(), [120; 5]);
}

#[test]
fn comparison_interval_is_that_of_the_paired_differences() {
    let ((x, y), [weak, strong]) =
        (generate_rows(4000, [0.1; 2], 1), [2, 40].map(|epoch_count| fit_model(0, epoch_count)));
    let comparison = weak.compare(&strong, &x, &y, None).unwrap();
    let [before, after] = [&weak, &strong].map(|model| model.predict(&x).unwrap());
    let differences: Vec<_> = (0..4000)
        .map(|row| {
            f64::from(after[row] == usize::from(y[row]))
                - f64::from(before[row] == usize::from(y[row]))
        })
        .collect();
    let mean = differences.iter().sum::<f64>() / 4000.0;
    let half_width = 1.96
        * (differences.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 3999.0 / 4000.0)
            .sqrt();
    let accuracy = &comparison.scores[0];
    assert_all_close([accuracy.difference], [mean], 1e-12);
    assert_all_close(
        accuracy.interval.unwrap(),
        [mean - half_width, mean + half_width],
        0.3 * half_width,
    );
    assert!(comparison.classes.iter().all(|class| class.is_better == Some(true)));
    assert!(
        strong
            .compare(&strong, &x, &y, None)
            .unwrap()
            .scores
            .iter()
            .all(|score| score.is_better.is_none())
    );
}
