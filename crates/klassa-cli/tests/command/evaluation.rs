//! The HTML report and cross-validation.

use crate::support::{PEOPLE_CSV, TRAIN_ARGUMENTS, TestDirectory, assert_contains, split_csv};

#[test]
fn html_report_lists_misclassified_rows_with_line_numbers_and_cells() {
    let directory = TestDirectory::with_trained_model();
    let scores = directory.run_json("eval model.klassa people.csv --importance --report page.html");
    let html = String::from_utf8(directory.read_file("page.html")).unwrap();
    let row_index = scores["mistakes"][0]["row"].as_u64().unwrap() as usize;
    let income = split_csv(PEOPLE_CSV)[row_index + 1][3];
    let (_, remaining_html) = html.split_once(&format!("<td>line {}<", row_index + 2)).unwrap();
    let table_row = remaining_html.split("<tr>").next().unwrap();
    assert_contains(table_row, &format!("income</i>&nbsp;{income}"));
    assert_contains(&html, "Importance of each column");
    assert_eq!(scores["importance"].as_array().unwrap().len(), 4);
}

#[test]
fn cv_scores_every_row_once_and_never_splits_a_group() {
    let (directory, cv_arguments) = (TestDirectory::new(), TRAIN_ARGUMENTS.replace("train", "cv"));
    let scores = directory.run_json(&format!("{cv_arguments} --folds 3"));
    assert_eq!([&scores["rows"], &scores["folds"][2]["rows"]], [300, 100]);
    assert!(scores["accuracy"].as_f64() > scores["baseline_accuracy"].as_f64());

    let group_size = PEOPLE_CSV.matches("\nM,").count();
    let scores = directory.run_json(&format!("{cv_arguments} --folds 2 --group sex"));
    assert!(scores["folds"].as_array().unwrap().iter().any(|fold| fold["rows"] == group_size));
    directory
        .assert_error_contains(&format!("{cv_arguments} --group sex"), "the group count, got 5");
}
