//! `Classifier::predict_file` and `Classifier::evaluate_file`.

use std::{fs, io};

use klassa::{
    ClassScores, Classifier, DataFile, Error, Mlp, OutputFormat, PredictOptions, Result, Table,
};
use tempfile::TempDir;

const PEOPLE_CSV: &str = include_str!("../../../examples/data/people.csv");

/// A model trained on [`PEOPLE_CSV`], and a temporary directory for input files.
struct Fixture {
    directory: TempDir,
    model: Classifier,
}

impl Fixture {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("people.csv");
        fs::write(&path, PEOPLE_CSV).unwrap();
        let file = DataFile::new(path).target("politics");
        Self { directory, model: Mlp::hidden([4]).epochs(2).fit_file(&file).unwrap() }
    }

    fn write_input(&self, contents: impl AsRef<[u8]>) -> DataFile {
        let path = self.directory.path().join("input");
        fs::write(&path, contents).unwrap();
        DataFile::new(path)
    }

    fn predict(&self, contents: &str, options: &PredictOptions) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.model.predict_file(&self.write_input(contents), options, &mut output)?;
        Ok(output)
    }
}

fn parse_column(table: &Table, name: &str) -> Vec<f32> {
    table.column(name).unwrap().map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn each_output_format_matches_in_memory_predictions() {
    let fixture = Fixture::new();
    let (model, features) = (&fixture.model, fixture.write_input(PEOPLE_CSV).rows().unwrap());
    for format in [OutputFormat::Csv, OutputFormat::Parquet] {
        let options = PredictOptions::default().scores(ClassScores::Logits).format(format);
        let output = fixture.predict(PEOPLE_CSV, &options.keep(["state"])).unwrap();
        let output_rows = fixture.write_input(output).rows().unwrap();
        let table = output_rows.table().unwrap();
        assert_eq!(table.names(), ["state", "prediction", "conservative", "liberal", "moderate"]);
        assert!(table.column("prediction").unwrap().eq(model.classify(&features).unwrap()));
        let expected_logits = model.predict_logit(&features).unwrap().column(1).to_vec();
        assert_eq!(parse_column(table, "liberal"), expected_logits);
    }
}

#[test]
fn csv_output_escapes_formulas_and_quotes_separators() {
    let fixture = Fixture::new();
    let cases = [
        ("plain", "plain"),
        ("", ""),
        ("a;b", r#""a;b""#),
        (r#""a,""b""#, r#""a,""b""#),
        ("=1+1", "'=1+1"),
        ("@a;b", r#""'@a;b""#),
        ("-1", "-1"),
        ("\"a\nb\"", "\"a\nb\""),
        ("\"1,234\"", "\"1,234\""),
        (" 1'000 ", " 1'000 "),
    ];
    for (input_field, expected_field) in cases {
        let input = format!("note,sex,age,state,income\n{input_field},F,30,michigan,1\n");
        let output = fixture.predict(&input, &PredictOptions::default().keep(["note"])).unwrap();
        let output = String::from_utf8(output).unwrap();
        assert!(output.starts_with(&format!("note,prediction\n{expected_field},")), "{output}");
    }
}

#[test]
fn input_summary_accumulates_over_chunks() {
    let fixture = Fixture::new();
    let repeat_count = 60_000;
    let rows = "F,,ohio,1,liberal\n,,,,\nM,30,michigan,1,moderate\n".repeat(repeat_count);
    let file = fixture.write_input(format!("sex,age,state,income,politics\n{rows}"));
    let summary = fixture.model.predict_file(&file, &Default::default(), io::sink()).unwrap();
    assert_eq!((summary.row_count, summary.empty_row_count), (2 * repeat_count, repeat_count));
    let counts: Vec<_> =
        summary.unfamiliar().map(|(index, counts)| (index, counts.gaps, counts.words)).collect();
    assert_eq!(counts, [(1, repeat_count, 0), (2, 0, repeat_count)]);
    let evaluation = fixture.model.evaluate_file(&file.target("politics")).unwrap();
    assert_eq!(evaluation.input_summary, summary);
}

#[test]
fn write_failure_preserves_the_io_error_kind() {
    let fixture = Fixture::new();
    let (file, mut full_buffer) = (fixture.write_input(PEOPLE_CSV), [0; 16]);
    let result = fixture.model.predict_file(&file, &Default::default(), &mut full_buffer[..]);
    assert!(
        matches!(result, Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::WriteZero)
    );
}

#[test]
fn evaluate_file_matches_in_memory_report() {
    let fixture = Fixture::new();
    let file = fixture.write_input(PEOPLE_CSV).target("politics").weight("age");
    let file_without_weights = fixture.write_input(PEOPLE_CSV).target("politics");
    let dataset = file_without_weights.read().unwrap();
    let weights = file.read().unwrap().w.unwrap();
    let model = Mlp::linear().epochs(1).fit_file(&file).unwrap();

    let evaluation = model.evaluate_file(&file).unwrap();
    assert_eq!(evaluation.report, model.report_weighted(&dataset.x, &dataset.y, &weights).unwrap());
    assert!(!evaluation.is_auc_omitted);
}

#[test]
fn evaluate_file_rejects_labels_disjoint_from_the_classes() {
    let fixture = Fixture::new();
    let evaluate_label = |label: &str| {
        let input = format!("sex,age,state,income,politics\nF,30,michigan,1,{label}\n");
        fixture.model.evaluate_file(&fixture.write_input(input).target("politics"))
    };
    assert!(evaluate_label("green").unwrap_err().to_string().contains("no label matches"));
    assert_eq!(evaluate_label("liberal.").unwrap().report.support, [0.0, 1.0, 0.0]);
}
