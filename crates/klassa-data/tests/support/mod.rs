//! Fitting an encoder on generated CSV text, and decoding the values that it reads.

#![allow(dead_code, reason = "each test crate uses some of the helpers")]

use std::{fmt::Display, io::Write};

use klassa_data::{
    AsFeatures, Coding, DataFile, Dataset, Encoder, EncodingMode, Numbers, Result, Table,
    TrainingRows, Unfamiliar,
};
use tempfile::NamedTempFile;

/// 2024-02-01, in days since the Unix epoch.
pub const FEBRUARY_FIRST: f64 = 19_754.0;

pub fn write_csv(text: &str) -> NamedTempFile {
    let mut file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

/// Reads `text` with the options that `configure_file` sets.
pub fn read_csv(text: &str, configure_file: impl Fn(DataFile) -> DataFile) -> Result<Table> {
    let file = write_csv(text);
    let mut tables = Vec::new();
    configure_file(DataFile::new(&file)).each_chunk(
        usize::MAX,
        |chunk| -> Result<_> { Ok(chunk.table().unwrap().clone()) },
        |table| {
            tables.push(table);
            Ok(())
        },
    )?;
    assert_eq!(tables.len(), 1, "the text must fit in one chunk");
    Ok(tables.remove(0))
}

/// Formats a CSV file with the quoted `cells` in the column `name`, and a constant column.
pub fn format_column(name: &str, cells: impl IntoIterator<Item = impl Display>) -> String {
    let rows: String = cells.into_iter().map(|cell| format!("\"{cell}\",same\n")).collect();
    format!("{name},other\n{rows}")
}

/// Reads a table whose column `x` has `cells`.
pub fn read_column(cells: impl IntoIterator<Item = impl Display>) -> Table {
    read_csv(&format_column("x", cells), |file| file.header(true)).unwrap()
}

pub fn fit_with_labels(table: &Table, labels: &[u32]) -> Result<Encoder> {
    let indices: Vec<_> = (0..table.rows()).collect();
    let rows = TrainingRows { indices: &indices, labels, weights: None };
    Encoder::fit(&table.as_features()?, rows, EncodingMode::Plain, 1)
}

#[track_caller]
pub fn fit_table(table: &Table) -> Encoder {
    fit_with_labels(table, &vec![0; table.rows()]).unwrap()
}

#[track_caller]
pub fn fit_column(cells: impl IntoIterator<Item = impl Display>) -> Encoder {
    fit_table(&read_column(cells))
}

/// Reads a file whose label column has `labels`.
pub fn read_labels(labels: impl IntoIterator<Item = impl Display>) -> Dataset {
    Dataset::from_csv(write_csv(&format_column("y", labels)), "y").unwrap()
}

/// Returns the description of the first column.
pub fn describe_column(encoder: &Encoder) -> String {
    encoder.columns()[0].coding.to_string()
}

/// Returns the coding of the first column, which must be numeric.
#[track_caller]
pub fn get_numbers(encoder: &Encoder) -> &Numbers {
    match &encoder.columns()[0].coding {
        Coding::Number(numbers) => numbers,
        coding => panic!("expected a numeric column, got {coding}"),
    }
}

/// Returns the levels of the first column, which must be one-hot encoded.
#[track_caller]
pub fn get_levels(encoder: &Encoder) -> &[String] {
    match &encoder.columns()[0].coding {
        Coding::Words { levels, .. } => levels,
        coding => panic!("expected a categorical column, got {coding}"),
    }
}

/// Returns the dense inputs of each row, and the unfamiliar counts of the first column.
pub fn encode_rows(encoder: &Encoder, table: &Table) -> Result<(Vec<Vec<f32>>, Unfamiliar)> {
    let (features, mut counts) = (table.as_features()?, Vec::new());
    let encoded = encoder.bind_features(&features)?.encode(0..table.rows(), &mut counts)?;
    let rows = (0..table.rows()).map(|row| encoded.dense.get_row(row).to_vec()).collect();
    Ok((rows, counts.first().map(|counts| counts.unfamiliar).unwrap_or_default()))
}

/// Asserts that `encoder` reads `expected` from the first column of `table`, within `f32` precision.
#[track_caller]
pub fn assert_values(encoder: &Encoder, table: &Table, expected: &[f64]) {
    let (numbers, (rows, _)) = (get_numbers(encoder), encode_rows(encoder, table).unwrap());
    let actual: Vec<_> =
        rows.iter().map(|row| f64::from(row[0]) / numbers.scale + numbers.center).collect();
    let is_close = |(actual, expected): (&f64, &f64)| {
        (actual - expected).abs() <= 1e-6 * (expected - numbers.center).abs() + 1e-9
    };
    let is_equal = actual.len() == expected.len() && actual.iter().zip(expected).all(is_close);
    assert!(is_equal, "expected {expected:?}, got {actual:?}");
}

/// Asserts that encoding `table` fails with a message that contains `expected`.
#[track_caller]
pub fn assert_encoding_error(encoder: &Encoder, table: &Table, expected: &str) {
    let message = encode_rows(encoder, table).unwrap_err().to_string();
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}
