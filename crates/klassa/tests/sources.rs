//! One table gives the same model from every source.

use std::{fs, path::Path, process::Command, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{DataType, TimeUnit};
use klassa::{Dataset, Mlp, Table};
use parquet::arrow::ArrowWriter;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, XlsxError};

const COLUMNS: [(&str, DataType); 8] = [
    ("height", DataType::Float64),
    ("visits", DataType::Int64),
    ("rate", DataType::Utf8),
    ("color", DataType::Utf8),
    ("member", DataType::Boolean),
    ("born", DataType::Date32),
    ("seen", DataType::Timestamp(TimeUnit::Microsecond, None)),
    ("y", DataType::Utf8),
];

/// The CSV text of each of [`COLUMNS`].
type Row = [String; COLUMNS.len()];

fn generate_rows() -> Vec<Row> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let generate_row = |index: usize| {
        let mut draw = |low: u32, high: u32| rng.random_range(low..high);
        let height = f64::from(draw(100, 200)) / 100.0;
        [
            if index % 7 == 3 { String::new() } else { height.to_string() },
            draw(0, 30).to_string(),
            format!("{}.{}%", draw(1, 30), draw(1, 10)),
            ["red", "dark green", "blue", ""][draw(0, 4) as usize].into(),
            (draw(0, 2) == 1).to_string(),
            format!("{}-{:02}-{:02}", draw(1950, 2000), draw(1, 13), draw(1, 29)),
            format!("2024-02-{:02} {:02}:{:02}:07", draw(1, 30), draw(0, 24), draw(0, 60)),
            if height > 1.5 { "tall" } else { "short" }.into(),
        ]
    };
    (0..80).map(generate_row).collect()
}

fn format_csv(rows: &[Row]) -> String {
    let header = COLUMNS.map(|(name, _)| name.to_owned());
    [&header].into_iter().chain(rows).map(|row| row.join(",") + "\n").collect()
}

fn format_json_lines(rows: &[Row]) -> String {
    let format_member = |((name, data_type), cell): (&(&str, DataType), &String)| match data_type {
        _ if cell.is_empty() => format!("{name:?}: null"),
        DataType::Float64 | DataType::Int64 | DataType::Boolean => format!("{name:?}: {cell}"),
        _ => format!("{name:?}: {cell:?}"),
    };
    let format_row = |row| COLUMNS.iter().zip(row).map(format_member).collect::<Vec<_>>();
    rows.iter().map(|row| format!("{{{}}}\n", format_row(row).join(", "))).collect()
}

fn create_batch(rows: &[Row]) -> RecordBatch {
    let create_column = |(index, (name, data_type)): (usize, &(&'static str, DataType))| {
        let cells = rows.iter().map(|row| Some(&row[index]).filter(|cell| !cell.is_empty()));
        let text: ArrayRef = Arc::new(cells.collect::<StringArray>());
        (*name, arrow_cast::cast(&text, data_type).unwrap())
    };
    RecordBatch::try_from_iter(COLUMNS.iter().enumerate().map(create_column)).unwrap()
}

fn encode_workbook(rows: &[Row]) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, COLUMNS.map(|(name, _)| name))?;
    let [percent_format, date_format] =
        ["0.0%", "dd/mm/yyyy hh:mm"].map(|code| Format::new().set_num_format(code));
    for (cells, row) in rows.iter().zip(1..) {
        for ((cell, (_, data_type)), column) in cells.iter().zip(&COLUMNS).zip(0..) {
            let number = cell.replace('%', "e-2").parse::<f64>();
            match (data_type, number) {
                (DataType::Utf8, Ok(fraction)) => {
                    sheet.write_with_format(row, column, fraction, &percent_format)
                }
                (_, Ok(number)) => sheet.write(row, column, number),
                (DataType::Boolean, _) => sheet.write(row, column, cell == "true"),
                (DataType::Date32 | DataType::Timestamp(..), _) => {
                    let time = ExcelDateTime::parse_from_str(cell)?;
                    sheet.write_with_format(row, column, &time, &date_format)
                }
                _ => sheet.write(row, column, cell),
            }?;
        }
    }
    workbook.save_to_buffer()
}

fn create_table(rows: &[Row]) -> Table {
    let add_column = |table: Table, (index, (name, data_type)): (usize, &(&str, DataType))| {
        let cells = rows.iter().map(|row| &row[index]);
        match data_type.is_numeric() {
            true => table.numbers(name, cells.map(|cell| cell.parse().unwrap_or(f64::NAN))),
            false => table.words(name, cells),
        }
    };
    COLUMNS.iter().enumerate().try_fold(Table::new(), add_column).unwrap()
}

/// Returns the bytes of a model that uses every column of `table`.
fn train_model(table: Table) -> Vec<u8> {
    let data = Dataset::new(table, "y").unwrap();
    let model = Mlp::default().members(1).epochs(1).fit(&data.x, &data.y).unwrap();
    assert!(model.columns().iter().all(|column| column.coding.is_used()));
    model.to_bytes().unwrap()
}

/// Checks that each entry of `directory` gives the same model as `rows` do in memory.
fn assert_same_models(rows: &[Row], directory: &Path, expected_count: usize) {
    let (expected, mut different_paths) = (train_model(create_table(rows)), Vec::new());
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if train_model(Table::from_csv(&path).unwrap()) != expected {
            different_paths.push(path);
        }
    }
    assert!(different_paths.is_empty(), "different models from {different_paths:?}");
    assert_eq!(fs::read_dir(directory).unwrap().count(), expected_count);
}

#[test]
fn every_format_gives_the_same_model() {
    let (rows, directory) = (generate_rows(), tempfile::tempdir().unwrap());
    let batch = create_batch(&rows);
    let mut parquet_writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let mut arrow_writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    parquet_writer.write(&batch).unwrap();
    arrow_writer.write(&batch).unwrap();
    for (name, bytes) in [
        ("table.csv", format_csv(&rows).into()),
        ("table.jsonl", format_json_lines(&rows).into()),
        ("table.parquet", parquet_writer.into_inner().unwrap()),
        ("table.arrow", arrow_writer.into_inner().unwrap()),
        ("table.xlsx", encode_workbook(&rows).unwrap()),
    ] {
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    assert_same_models(&rows, directory.path(), 5);
}

#[test]
#[ignore = "needs KLASSA_PYTHON, with pandas, polars, pyarrow, duckdb and openpyxl"]
fn files_from_pandas_polars_and_duckdb_give_the_same_model() {
    let (rows, directory) = (generate_rows(), tempfile::tempdir().unwrap());
    fs::write(directory.path().join("table.csv"), format_csv(&rows)).unwrap();
    let python_path = std::env::var_os("KLASSA_PYTHON")
        .expect("KLASSA_PYTHON should be set to a Python interpreter");
    let output = Command::new(python_path)
        .args(["-c", include_str!("reference/convert_table.py")])
        .arg(directory.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_same_models(&rows, directory.path(), 21);
}
