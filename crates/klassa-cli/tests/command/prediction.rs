//! The output of `predict`.

use klassa::{Dataset, Mlp};

use crate::support::{PEOPLE_CSV, TestDirectory, assert_contains, split_csv};

#[test]
fn logits_match_the_library_exactly() {
    let directory = TestDirectory::with_trained_model();
    let dataset = Dataset::from_csv(directory.resolve_path("people.csv"), "politics").unwrap();
    let model =
        Mlp::hidden([8]).learning_rate(0.02).epochs(40).fit(&dataset.x, &dataset.y).unwrap();
    directory.run_command("predict model.klassa people.csv --logits -o out.csv --threads 1");
    let csv = String::from_utf8(directory.read_file("out.csv")).unwrap();
    let fields = split_csv(&csv).into_iter().skip(1).flat_map(|row| row.into_iter().skip(1));
    let logits = fields.map(|field| field.parse::<f32>().unwrap());
    assert!(logits.eq(model.predict_logit(&dataset.x).unwrap()));
}

#[test]
fn row_order_is_preserved_across_chunks() {
    let directory = TestDirectory::with_trained_model();
    let (header, rows) = PEOPLE_CSV.split_once('\n').unwrap();
    directory.write_file("long.csv", format!("{header}\n{}", rows.repeat(800)));
    let short_output = directory.run_command("predict model.klassa people.csv").stdout;
    let expected_rows = short_output.strip_prefix("prediction\n").unwrap().repeat(800);
    let long_output = directory.run_command("predict model.klassa long.csv").stdout;
    assert!(long_output == format!("prediction\n{expected_rows}"));
    let [short_scores, long_scores] =
        ["people", "long"].map(|name| directory.run_json(&format!("eval model.klassa {name}.csv")));
    assert_eq!(long_scores["rows"], 240_000);
    assert_eq!(long_scores["class_accuracy"], short_scores["class_accuracy"]);
}

#[test]
fn unfamiliar_values_and_labels_are_counted() {
    let directory = TestDirectory::with_trained_model();
    directory.write_file(
        "new.csv",
        "income,state,age,sex,politics\n5e4,ohio,,M,green\n4e4,utah,30,F,liberal\n",
    );
    let output = directory.run_command("predict model.klassa new.csv");
    assert_eq!(output.stdout.lines().count(), 3);
    assert_contains(&output.stderr, "\"age\": 1 cell has a missing value");
    assert_contains(&output.stderr, "\"state\": 2 cells have a category not seen");
    assert_eq!(directory.run_json("eval model.klassa new.csv")["classes"][3], "green");

    directory.write_file("empty_row.csv", "sex,age,state,income\n,,,\nF,30,michigan,1\n");
    let output = directory.run_command("predict model.klassa empty_row.csv");
    assert_contains(&output.stderr, "every cell empty were skipped: 1");

    directory.write_file("no_rows.csv", "sex,age,state,income\n");
    assert_eq!(directory.run_command("predict model.klassa no_rows.csv").stdout, "prediction\n");
}

#[test]
fn formulas_and_control_characters_in_labels_are_escaped() {
    let directory = TestDirectory::new();
    directory.write_file("labels.csv", "x,y\n1,=1+1\n2,-1\n4,-\n8,\x1b[2J\n9,\"a,\"\"b\"\n");
    let report = directory.run_command("train labels.csv --target y --epochs 1").stdout;
    let csv = directory.run_command("predict model.klassa labels.csv --keep y").stdout;
    assert!(csv.starts_with("y,prediction\n'=1+1,"));
    let csv = directory.run_command("predict model.klassa labels.csv --proba").stdout;
    assert_eq!(csv.lines().next().unwrap(), r#"prediction,\u{1b}[2J,-,-1,'=1+1,"a,""b""#);
    assert!(!(report + &directory.run_command("inspect model.klassa").stdout).contains('\x1b'));
}

#[test]
fn parquet_output_contains_kept_columns_and_is_readable() {
    let directory = TestDirectory::with_trained_model();
    directory.run_command(
        "predict model.klassa people.csv --keep sex,age,state,income,politics --proba -o out.parquet",
    );
    assert!(directory.read_file("out.parquet").starts_with(b"PAR1"));
    assert_eq!(
        directory.run_json("eval model.klassa out.parquet"),
        directory.run_json("eval model.klassa people.csv")
    );
    directory.assert_error_contains(
        "predict model.klassa people.csv --keep age,age -o out.parquet",
        "duplicate output column \"age\"",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn output_to_dev_stdout_appends() {
    let directory = TestDirectory::with_trained_model();
    directory.write_file("log", "original\n");
    let log = std::fs::File::options().append(true).open(directory.resolve_path("log")).unwrap();
    let mut command = directory.build_command("predict model.klassa people.csv -o /dev/stdout");
    assert!(command.stdout(log).status().unwrap().success());
    assert!(directory.read_file("log").starts_with(b"original\nprediction\n"));
}
