//! The flags and the notes about the types of columns.

use crate::support::{TestDirectory, assert_contains};

const TRAIN_ARGUMENTS: &str = "train data.csv --target y --hidden 2 --epochs 1";

/// Writes `data.csv`, whose 60 rows cycle through `cells` and through `labels`.
fn create_directory(cells: &[&str], labels: &[&str]) -> TestDirectory {
    let format_row =
        |row: usize| format!("{},{}\n", cells[row % cells.len()], labels[row % labels.len()]);
    let directory = TestDirectory::new();
    directory
        .write_file("data.csv", format!("x,y\n{}", (0..60).map(format_row).collect::<String>()));
    directory
}

#[test]
fn train_describes_the_unit_and_counts_missing_values() {
    let directory = create_directory(&["8.90%", "12.5%", "#DIV/0!"], &["low", "high"]);
    let output = directory.run_command(TRAIN_ARGUMENTS);
    assert_contains(&output.stderr, "numeric, in %, with 20 missing values");
}

#[test]
fn the_model_stores_missing_values() {
    let directory = create_directory(&["1.5", "2.5", "-999"], &["low", "high"]);
    let output = directory.run_command(&format!("{TRAIN_ARGUMENTS} --missing-values -999,unknown"));
    assert_contains(&output.stderr, "with 20 missing values");
    directory.write_file("new.csv", "x\nNaN\n-999\nunknown\n1.5\n");
    let output = directory.run_command("predict model.klassa new.csv --proba");
    let rows: Vec<_> = output.stdout.lines().skip(1).collect();
    assert_eq!(rows[1..3], [rows[0]; 2]);
    assert_ne!(rows[3], rows[0]);
}

#[test]
fn on_invalid_missing_predicts_past_an_invalid_cell() {
    let directory = create_directory(&["1.5", "2.5", "3.5"], &["low", "high"]);
    directory.run_command(TRAIN_ARGUMENTS);
    directory.write_file("new.csv", "x\n1.5\nbroken\n2.5\n");
    let arguments = "predict model.klassa new.csv";
    directory
        .assert_error_contains(arguments, r#"new.csv:3: column "x": "broken" is not a number"#);
    let output = directory.run_command(&format!("{arguments} --on-invalid missing"));
    assert_eq!(output.stdout.lines().count(), 4);
    assert_contains(&output.stderr, r#"column "x": 1 "#);
}

#[test]
fn train_lists_merged_spellings_and_case_sensitive_retains_them() {
    let directory =
        create_directory(&["red", "red", "RED", "blue", "blue"], &["cat", "cat", "Cat", "dog"]);
    let stderr = directory.run_command(TRAIN_ARGUMENTS).stderr;
    for expected in ["in 2 classes", "2 levels", r#""RED" into "red""#, r#""Cat" into "cat""#] {
        assert_contains(&stderr, expected);
    }
    let stderr = directory.run_command(&format!("{TRAIN_ARGUMENTS} --case-sensitive")).stderr;
    for expected in ["in 3 classes", "3 levels, case-sensitive"] {
        assert_contains(&stderr, expected);
    }
    assert!(!stderr.contains("merged"), "{stderr}");
}

#[test]
fn categorical_applies_to_the_target() {
    let labels: Vec<_> = (0..30).map(|class| format!("{class}.5")).collect();
    let labels: Vec<_> = labels.iter().map(String::as_str).collect();
    let directory = create_directory(&["1.5", "2.5", "3.5"], &labels);
    let output = directory.run_command(&format!("{TRAIN_ARGUMENTS} --categorical y"));
    assert_contains(&output.stderr, "60 rows in 30 classes");
}

#[test]
fn train_counts_repeated_headers() {
    let directory = create_directory(&["1.5", "2.5", "3.5"], &["low", "high"]);
    directory.write_file("data.csv", directory.read_file("data.csv").repeat(2));
    let stderr = directory.run_command(TRAIN_ARGUMENTS).stderr;
    assert_contains(&stderr, "read 120 rows in 2 classes");
    assert_contains(&stderr, "rows that repeat the header were skipped: 1");
}
