//! Decision rules, prediction sets, explanations, segments and comparisons.

use crate::support::{TestDirectory, assert_contains, split_csv};

const FAST_ARGUMENTS: &str =
    "train people.csv --target politics --effort fast --members 8 --epochs 5";

#[test]
fn tuned_rule_is_stored_and_followed() {
    let directory = TestDirectory::new();
    directory.run_command(FAST_ARGUMENTS);
    let tuning = directory.run_command(
        "tune-decision model.klassa people.csv --decision recall:liberal=1 -o tuned.klassa",
    );
    assert_contains(&tuning.stderr, "out-of-fold predictions were used");
    assert_contains(
        &directory.run_command("inspect tuned.klassa").stdout,
        "(for recall:liberal=1)",
    );
    let scores = directory.run_json("eval tuned.klassa people.csv");
    assert_eq!(scores["class_accuracy"][1], 1.0);
    let predicted_count =
        directory.run_command("predict tuned.klassa people.csv").stdout.matches("liberal").count();
    assert_eq!(
        (0..3).map(|row| scores["confusion"][row][1].as_u64().unwrap()).sum::<u64>(),
        predicted_count as u64
    );

    let comparison = directory.run_json("compare model.klassa tuned.klassa people.csv");
    assert_eq!(
        (&comparison["classes"][2]["name"], &comparison["classes"][2]["is_better"]),
        (&"liberal".into(), &true.into())
    );
}

#[test]
fn cost_matrix_is_read_by_name_and_its_faults_are_named() {
    let directory = TestDirectory::new();
    directory.write_file("costs.csv", "\u{feff};Moderate;liberal;conservative\r\nliberal;1;;1\r\nconservative;1000,5;1000;0\r\nmoderate;0;1;1\r\n");
    let scores = directory.run_json(&format!("{FAST_ARGUMENTS} --cost-matrix costs.csv"));
    assert_eq!(
        scores["scores"]["decision_rule"]["least_cost"][0],
        serde_json::json!([0.0, 1000.0, 1000.5])
    );
    for (contents, expected_message) in [
        ("0,1,1\n1,0,1\n1,1,0\n", "costs.csv"),
        (",liberal,green\nliberal,0,1\ngreen,1,0\n", "\"green\", which is not a class"),
        (",liberal,moderate\nliberal,0,high\nmoderate,1,0\n", "\"high\""),
        (",liberal,moderate\nliberal,0,1\nliberal,1,0\n", "\"liberal\" has two rows"),
    ] {
        directory.write_file("costs.csv", contents);
        directory.assert_error_contains(
            "tune-decision model.klassa --cost-matrix costs.csv -o tuned.klassa",
            expected_message,
        );
    }
}

#[test]
fn unreachable_target_saves_the_model_under_another_name() {
    let directory = TestDirectory::new();
    directory.write_file(
        "noise.csv",
        (0..400)
            .fold("x,y\n".to_owned(), |csv, row| format!("{csv}{},{}\n", row % 3, row % 4 == 0)),
    );
    directory.assert_error_contains(
        "train noise.csv --target y --hidden none --decision precision:true=0.99",
        "the best that can be reached",
    );
    assert!(!directory.resolve_path("model.klassa").exists());
    directory.run_command("tune-decision model.klassa.likeliest-1 --decision f1 -o model.klassa");
}

#[test]
fn predictions_have_sets_and_contributions_that_add_up() {
    let directory = TestDirectory::new();
    directory.run_command(FAST_ARGUMENTS);
    let output =
        directory.run_command("predict model.klassa people.csv --coverage 0.999 --explain 1");
    assert_contains(&output.stderr, r#"in every set: ["conservative", "liberal", "moderate"]"#);
    let rows = split_csv(&output.stdout);
    assert_eq!(
        rows[0],
        [
            "prediction",
            "prediction_set",
            "column_1",
            "contribution_1",
            "other_contributions",
            "logit",
            "baseline_logit"
        ]
    );
    for row in &rows[1..] {
        let [first, others, logit, baseline] =
            [3, 4, 5, 6].map(|index| row[index].parse::<f64>().unwrap());
        assert!(
            (first + others - logit + baseline).abs() < 1e-4
                && row[1] == "conservative|liberal|moderate",
            "{row:?}"
        );
    }
    directory.assert_error_contains("predict model.klassa people.csv --coverage 90", "got 90");
}

#[test]
fn eval_scores_segments_and_its_report_has_every_section() {
    let directory = TestDirectory::with_trained_model();
    let scores =
        directory.run_json("eval model.klassa people.csv --by state,age --report report.html");
    for column in scores["by"].as_array().unwrap() {
        let row_counts = column["segments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|segment| segment["rows"].as_u64().unwrap());
        assert_eq!(row_counts.sum::<u64>(), 300);
    }
    let html = String::from_utf8(directory.read_file("report.html")).unwrap();
    for heading in ["ROC", "Thresholds", "Calibration", "Weak segments", "Effects", "Provenance"] {
        assert_contains(&html, &format!("<h2>{heading}"));
    }
    assert!(!html.contains("<script") && !html.contains("NaN"));
    directory.assert_error_contains(
        "eval model.klassa people.csv --by county",
        "no column named \"county\"",
    );
}

#[test]
fn distillation_needs_no_labels_and_keeps_the_original() {
    let directory = TestDirectory::new();
    directory.run_command(&format!("{FAST_ARGUMENTS} --widths 8"));
    let people = String::from_utf8(directory.read_file("people.csv")).unwrap();
    let rows: Vec<_> = people.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    directory.write_file("rows.csv", rows.join("\n"));
    let output = directory.run_command("distill model.klassa rows.csv -o small.klassa");
    assert_contains(&output.stderr, "on 30 held-out rows");
    let [large, small] =
        ["model.klassa", "small.klassa"].map(|name| directory.read_file(name).len());
    assert!(2 * small < large, "{small} {large}");
    directory.assert_error_contains("distill model.klassa rows.csv -o model.klassa", "input");
}
