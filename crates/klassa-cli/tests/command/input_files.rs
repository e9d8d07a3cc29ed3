//! Input sources and formats.

use std::{fs, path::Path};

use crate::support::{PEOPLE_CSV, TRAIN_ARGUMENTS, TestDirectory, assert_contains};

#[test]
fn standard_input_gives_the_same_model_and_predictions() {
    let directory = TestDirectory::with_trained_model();
    let expected_csv = directory.run_command("predict model.klassa people.csv --proba").stdout;
    let expected_model = directory.read_file("model.klassa");
    let run_with_stdin = |arguments: &str| {
        let stdin = fs::File::open(directory.resolve_path("people.csv")).unwrap();
        let output = directory.build_command(arguments).stdin(stdin).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    run_with_stdin(&(TRAIN_ARGUMENTS.replace("people.csv", "-") + " --report page.html"));
    assert!(directory.read_file("model.klassa") == expected_model);
    assert!(run_with_stdin("predict model.klassa - --proba") == expected_csv);
}

#[test]
fn headerless_files_give_the_same_predictions() {
    let directory = TestDirectory::with_trained_model();
    let expected_csv = directory.run_command("predict model.klassa people.csv --proba").stdout;
    // The label column is first, so the feature indices shift in a file without it.
    let rows = PEOPLE_CSV.lines().skip(1).map(|line| line.rsplit_once(',').unwrap());
    let (labelled_csv, unlabelled_csv): (String, String) = rows
        .map(|(features, label)| (format!("{label},{features}\n"), format!("{features}\n")))
        .unzip();
    directory.write_file("labelled.csv", labelled_csv);
    directory.write_file("unlabelled.csv", &unlabelled_csv);
    directory.write_file("one_row.csv", unlabelled_csv.lines().next().unwrap());
    directory.run_command(
        &TRAIN_ARGUMENTS.replace("people.csv", "labelled.csv").replace("politics", "1"),
    );
    for file_name in ["labelled.csv", "unlabelled.csv", "one_row.csv"] {
        let csv =
            directory.run_command(&format!("predict model.klassa {file_name} --proba")).stdout;
        assert!(expected_csv.starts_with(&csv) && csv.lines().count() > 1, "{file_name}");
    }
    directory.write_file("two_columns.csv", "F,30\nM,40\n");
    directory.assert_error_contains(
        "predict model.klassa two_columns.csv",
        "2 columns and no header, but the training file had 5 columns",
    );
}

#[test]
fn libsvm_requires_no_target() {
    let directory = TestDirectory::new();
    directory
        .write_file("rows.txt", "# sparse\n".to_string() + &"+1 1:1 4:0.5\n-1 2:1\n".repeat(10));
    directory.run_command("train rows.txt --hidden 4 --lr 0.05");
    assert_eq!(directory.run_json("eval model.klassa rows.txt")["accuracy"], 1.0);
    directory.write_file("new.svm", "2:1 9:1\n0 1:1\n");
    let output = directory.run_command("predict model.klassa new.svm");
    assert_eq!(output.stdout, "prediction\n-1\n+1\n");
    assert_contains(&output.stderr, "skipped: 1");
    directory.assert_error_contains(
        "eval model.klassa new.svm",
        "new.svm:1: column \"label\": the label is missing",
    );
}

#[test]
#[ignore = "needs KLASSA_DATA"]
fn published_datasets_require_only_a_target() {
    let directory = TestDirectory::new();
    let source_directory = Path::new(&std::env::var("KLASSA_DATA").unwrap()).join("raw");
    for entry in fs::read_dir(source_directory).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
    }
    let cases = [
        ("Heart.csv", "AHD", 303, 0.7),
        ("heart_scale", "none", 270, 0.7),
        ("iris.data", "5", 150, 0.9),
        ("penguins.csv", "species", 344, 0.95),
        ("winequality-red.csv", "quality", 1599, 0.55),
        ("titanic-train.csv", "Survived", 891, 0.75),
        ("adult.data", "15", 4000, 0.84),
    ];
    for (file_name, target, row_count, min_accuracy) in cases {
        directory.run_command(&format!(
            "train {file_name} --target {target} --effort fast -o {target}.klassa"
        ));
        let scores = directory.run_json(&format!("eval {target}.klassa {file_name}"));
        assert_eq!(scores["rows"], row_count, "{file_name}");
        assert!(scores["accuracy"].as_f64().unwrap() > min_accuracy, "{file_name}: {scores}");
    }
    let output =
        directory.run_command("predict Survived.klassa titanic-test.csv --keep PassengerId");
    assert_eq!(output.stdout.lines().count(), 419);
    let columns = &directory.run_json("inspect Survived.klassa")["columns"];
    assert_eq!(
        [0, 2].map(|index| [&columns[index]["name"], &columns[index]["kind"]]),
        [["PassengerId", "unused"], ["Name", "unused"]]
    );
    // The labels of this file have a trailing dot.
    let scores = directory.run_json("eval 15.klassa adult.test");
    assert!(
        scores["classes"].as_array().unwrap().len() == 2 && scores["accuracy"].as_f64() > Some(0.8)
    );
    directory.assert_error_contains("train credit-g.arff --target class", "ARFF");
}
