//! Machine-readable training output, provenance and drift notes.

use std::fmt::Write;

use serde_json::json;

use crate::support::{PEOPLE_CSV, TRAIN_ARGUMENTS, TestDirectory, assert_contains, split_csv};

#[test]
fn train_json_and_oof_file_agree() {
    let directory = TestDirectory::new();
    directory.write_file(
        "people.csv",
        format!("{PEOPLE_CSV}{}", PEOPLE_CSV.split_once('\n').unwrap().1),
    );
    let output = directory.run_json(&format!("{TRAIN_ARGUMENTS} --oof oof.csv"));
    assert_eq!(
        [&output["columns"][1]["name"], &output["warnings"][0]["kind"]],
        ["age", "duplicate_rows"]
    );
    let oof_csv = String::from_utf8(directory.read_file("oof.csv")).unwrap();
    let (rows, people) = (split_csv(&oof_csv), split_csv(PEOPLE_CSV));
    assert_eq!((rows.len(), &rows[1..301]), (601, &rows[301..]));
    let correct_count = (1..301).filter(|&row| rows[row][0] == people[row][4]).count();
    assert_eq!(output["scores"]["accuracy"], correct_count as f64 / 300.0);
}

#[test]
fn inspect_shows_provenance() {
    let directory = TestDirectory::new();
    directory.write_file("changed.csv", PEOPLE_CSV.replacen("46700", "46800", 1));
    let [original, changed] = ["people.csv", "changed.csv"].map(|name| {
        directory.run_command(&format!(
            "{} --seed 7 --class-weight liberal=3",
            TRAIN_ARGUMENTS.replace("people.csv", name)
        ));
        directory.run_json("inspect model.klassa")["provenance"].take()
    });
    assert_eq!(
        ["seed", "row_count", "class_weights", "version"].map(|key| original[key].clone()),
        [json!(7), json!(300), json!([1.0, 3.0, 1.0]), json!(env!("CARGO_PKG_VERSION"))]
    );
    assert_ne!(original["data_hash"], changed["data_hash"]);
    assert_contains(&directory.run_command("inspect model.klassa").stdout, "seed 7, 300 rows");
}

#[test]
fn drift_notes_name_the_changed_columns_worst_first() {
    let directory = TestDirectory::with_trained_model();
    let mut csv = String::from("sex,age,state,income,politics\n");
    for (index, row) in split_csv(PEOPLE_CSV)[1..].iter().enumerate() {
        let age = if index % 3 == 0 { "" } else { row[1] };
        let state = if index % 3 == 0 { row[2] } else { "ohio" };
        writeln!(csv, "{},{age},{state},{}00,{}", row[0], row[3], row[4]).unwrap();
    }
    directory.write_file("drifted.csv", csv);
    for subcommand in ["predict", "eval"] {
        let list_drifted_columns = |file_name: &str| -> Vec<String> {
            let output = directory.run_command(&format!("{subcommand} model.klassa {file_name}"));
            let notes = output.stderr.lines().filter(|line| line.contains("drift in column"));
            notes.map(|line| line.split('"').nth(1).unwrap().into()).collect()
        };
        assert_eq!(list_drifted_columns("drifted.csv"), ["income", "state", "age"]);
        assert!(list_drifted_columns("people.csv").is_empty());
    }
}

#[test]
fn group_and_time_flags_select_the_split() {
    let directory = TestDirectory::new();
    let cases = [
        ("train", ["new groups in column \"age\"", "later in column \"age\""]),
        ("cv", ["as new groups", "later rows"]),
    ];
    for (subcommand, descriptions) in cases {
        let arguments = TRAIN_ARGUMENTS.replace("train", subcommand);
        for (flag, description) in ["--group", "--time"].into_iter().zip(descriptions) {
            assert_contains(
                &directory.run_command(&format!("{arguments} {flag} age")).stdout,
                description,
            );
        }
        directory.assert_error_contains(&format!("{arguments} --time state"), "state");
    }
}
