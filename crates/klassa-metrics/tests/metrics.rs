//! Metric values against scikit-learn, report formatting, and tally serialization.

use klassa_metrics::{Confusion, Report, Tally, one_vs_rest_auc};
use serde_json::{Value, json};

fn create_report(classes: &[&str], labels: &[u32], predicted: &[usize]) -> Report {
    let encode_one_hot =
        |&index: &usize| (0..classes.len()).map(move |class| f32::from(class == index));
    let logits: Vec<_> = predicted.iter().flat_map(encode_one_hot).collect();
    create_tally(classes, &logits, labels, None).report().unwrap()
}

fn create_tally(
    classes: &[&str],
    logits: &[f32],
    labels: &[u32],
    weights: Option<&[f64]>,
) -> Tally {
    let mut tally = Tally::new(classes.iter().map(|&class| class.into()).collect());
    tally.add(logits, labels, weights).unwrap();
    tally
}

#[test]
fn one_vs_rest_auc_counts_ties_as_half() {
    let probabilities = [
        [0.6, 0.3, 0.1],
        [0.3, 0.4, 0.3],
        [0.2, 0.5, 0.3],
        [0.4, 0.4, 0.2],
        [0.1, 0.2, 0.7],
        [0.5, 0.2, 0.3f32],
    ];

    let weights = [1.0, 2.0, 3.0, 1.0, 1.0, 5.0];
    for (weights, expected) in
        [(None, [0.75, 0.9375, 0.875]), (Some(&weights[..]), [0.6, 0.97222, 0.70238])]
    {
        let auc =
            one_vs_rest_auc(probabilities.as_flattened(), 3, &[0, 0, 1, 1, 2, 2], weights).unwrap();
        assert!(
            auc.iter().zip(expected).all(|(auc, expected)| (auc.unwrap() - expected).abs() < 1e-5),
            "{auc:?}"
        );
    }
}

#[test]
fn tallies_with_different_unknown_labels_merge_by_name() {
    let [mut first, second] = [["x", "y"], ["y", "z"]].map(|names| {
        let mut tally = create_tally(&["a", "b"], &[1.0, 0.0], &[0], None);
        let labels = names.map(|name| tally.label(name));
        tally.add(&[0.0, 1.0, 0.0, 1.0], &labels, None).unwrap();
        tally
    });
    first.merge(&second).unwrap();
    let report = first.report().unwrap();
    assert_eq!(
        (report.classes.concat(), report.support),
        ("abxyz".into(), vec![2.0, 0.0, 1.0, 2.0, 1.0])
    );
    assert_eq!(report.top_k_accuracy, [1.0 / 3.0; 2]);
    assert!(first.merge(&Tally::new(vec!["b".into(), "a".into()])).is_err());
}

#[test]
fn counts_are_exact_beyond_f32_precision() {
    let mut confusion = Confusion::from_labels(&[0], &[0], Some(&[f64::from(1 << 24)]), 2).unwrap();
    confusion.merge(&Confusion::from_labels(&[0], &[0], None, 2).unwrap()).unwrap();
    assert_eq!(confusion.row(0), [16_777_217.0, 0.0]);
}

#[test]
fn recall_is_undefined_for_class_without_support() {
    let report = create_report(&["a", "b", "c", "d"], &[0, 0, 1, 1], &[0, 2, 1, 1]);
    assert_eq!(report.class_accuracy, [Some(0.5), Some(1.0), None, None]);
    assert_eq!(report.precision, [Some(1.0), Some(1.0), Some(0.0), None]);
    assert_eq!(report.f1, [Some(2.0 / 3.0), Some(1.0), Some(0.0), None]);
    assert_eq!((report.balanced_accuracy, report.kappa), (0.75, 0.6));
    // scikit-learn's f1_score(average="macro") and matthews_corrcoef.
    assert!((report.macro_f1 - 0.555556).abs() < 1e-6 && (report.mcc - 0.670820).abs() < 1e-6);
}

#[test]
fn mcc_is_zero_for_constant_predictions() {
    assert_eq!(Confusion::from_labels(&[0, 1, 1], &[1, 1, 1], None, 2).unwrap().mcc(), 0.0);
}

#[test]
fn log_loss_is_not_clamped() {
    let report =
        create_tally(&["a", "b"], &[1000.0, 0.0, 3.0, 3.0], &[1, 0], None).report().unwrap();
    assert_eq!(report.log_loss, (1000.0 + 2f64.ln()) / 2.0);
    assert_eq!(
        report.class_accuracy,
        [Some(1.0), Some(0.0)],
        "ties resolve to the lowest class index"
    );
}

#[test]
fn report_serializes_to_json() {
    let json =
        serde_json::to_value(create_report(&["a", "b", "c"], &[0, 0, 1], &[0, 2, 1])).unwrap();
    assert_eq!(json["confusion"].to_string(), "[[1,0,1],[0,1,0],[0,0,0]]");
    assert_eq!(json["class_accuracy"].to_string(), "[0.5,1.0,null]");
    assert_eq!(json["accuracy"], 2.0 / 3.0);
}

#[test]
fn report_display_aligns_columns_and_escapes_control_characters() {
    let expected = r"class      rows  accuracy (recall)  precision      F1     AUC
猫            2             0.5000     1.0000  0.6667  0.7500
\u{1b}[2J     2             1.0000     1.0000  1.0000  1.0000
c             0                  -     0.0000  0.0000       -

accuracy           0.7500  (95% interval 0.3006 to 0.9544)
majority baseline  0.5000
balanced accuracy  0.7500
macro F1           0.5556
Matthews           0.6708
kappa              0.6000
log-loss           0.8014
Brier              0.4516
calibration error  0.1739

true \ predicted  猫  \u{1b}[2J  c
猫                 1          0  1
\u{1b}[2J          0          2  0
c                  0          0  0";
    assert_eq!(
        create_report(&["猫", "\x1b[2J", "c"], &[0, 0, 1, 1], &[0, 2, 1, 1]).to_string(),
        expected
    );
}

#[test]
fn confusion_matrix_abbreviates_long_class_names_to_indices() {
    let names = ["a".repeat(40), "b".repeat(40)];
    let text = create_report(&[&names[0], &names[1]], &[0, 1], &[0, 0]).to_string();
    assert!(text.ends_with(&format!("#1 {}   1   0", names[1])), "{text}");
}

/// Returns tallies with fractional and zero weights, saturated logits (infinite log-odds), an
/// unknown label (infinite log-loss), an unused unknown label, and no rows.
fn create_partition_tallies() -> [Tally; 4] {
    let classes = ["a", "b"];
    let logits = [0.3, 1.7, 2.0, -0.1, 1000.0, 0.0, 0.2, 0.1];
    let weighted = create_tally(&classes, &logits, &[0, 0, 1, 1], Some(&[0.1, 2.5, 1e-3, 0.0]));
    let mut saturated = create_tally(&classes, &[1000.0, 0.0, -3e38, 3e38], &[0, 1], None);
    saturated.label("unused");
    let mut unknown_label = create_tally(&classes, &[0.5, 0.25], &[1], None);
    let label = unknown_label.label("c");
    unknown_label.add(&[0.0, 1.0], &[label], None).unwrap();
    [weighted, saturated, create_tally(&classes, &[], &[], None), unknown_label]
}

fn merge_tallies(tallies: &[Tally]) -> Report {
    let mut merged = tallies[0].clone();
    tallies[1..].iter().for_each(|tally| merged.merge(tally).unwrap());
    merged.report().unwrap()
}

fn round_trip_json(tally: &Tally) -> Tally {
    serde_json::from_str(&serde_json::to_string(tally).unwrap()).unwrap()
}

#[test]
fn deserialized_tallies_merge_to_identical_report() {
    let mut tallies = create_partition_tallies();
    let deserialized = tallies.each_ref().map(round_trip_json);
    for count in 1..=tallies.len() {
        assert_eq!(merge_tallies(&deserialized[..count]), merge_tallies(&tallies[..count]));
    }
    assert!(merge_tallies(&deserialized).macro_auc.is_some());
    assert_eq!(merge_tallies(&deserialized).log_loss, f64::INFINITY);

    tallies[1].forget_auc();
    let report = merge_tallies(&tallies.each_ref().map(round_trip_json));
    assert_eq!((report.macro_auc, &report), (None, &merge_tallies(&tallies)));
}

#[test]
fn inconsistent_tally_json_returns_error_naming_the_field() {
    let valid_json = json!(create_partition_tallies()[0]);
    for (pointer, value, expected_message) in [
        ("/output_count", json!(3), "`output_count` must be at most 2, got 3"),
        ("/scored_row_count", json!(0), "`scored_row_count` is 0"),
        ("/input_row_count", json!(1), "`scored_row_count` must be at most 1, got 3"),
        ("/classes", json!(["a", "b", "c"]), "`confusion` must have length 3, got 2"),
        ("/decision_rule", json!("random"), "unknown variant `random`"),
        ("/confusion/0", json!([1.0]), "`confusion` must be square"),
        ("/confusion/0/0", json!(-1.0), "`confusion` must be between 0 and"),
        ("/weight_norms", json!([]), "`weight_norms` must have length 2, got 0"),
        ("/rank_weights", json!([1.0]), "`rank_weights` must have length 2, got 1"),
        ("/log_loss_sum", json!(-1.0), "`log_loss_sum` must be between 0 and"),
        ("/calibration_bins/0/total_weight", json!(1e308), "`calibration_bins` must be between"),
        ("/mistakes/0/truth", json!(2), "`mistakes.truth` has index 2"),
        ("/mistakes/0/predicted", json!(2), "`mistakes.predicted` has index 2"),
        ("/mistakes/0/confidence", json!(0.0), "`mistakes` must be sorted"),
        ("/auc_samples/log_odds", json!([0]), "`log_odds` must have length 6, got 1"),
        ("/auc_samples/log_odds/1", json!(f32::NAN.to_bits()), "`log_odds` is NaN at index 1"),
        ("/auc_samples/labels_and_weights/0/0", json!(9), "`labels_and_weights` has index 9"),
    ] {
        let mut invalid_json = valid_json.clone();
        *invalid_json.pointer_mut(pointer).unwrap() = value;
        let message = serde_json::from_value::<Tally>(invalid_json).unwrap_err().to_string();
        assert!(message.contains(expected_message), "{pointer}: {message}");
    }
}

#[test]
fn deserialized_row_count_does_not_overflow() {
    let mut serialized = json!(create_partition_tallies()[0]);
    serialized["input_row_count"] = Value::from(usize::MAX);
    let mut tally: Tally = serde_json::from_value(serialized).unwrap();
    tally.merge(&tally.clone()).unwrap();
    tally.add(&[1.0, 0.0], &[1], None).unwrap();
    assert_eq!(tally.report().unwrap().rows, 7);
}
