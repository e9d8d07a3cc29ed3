//! Reading Parquet, Arrow IPC, JSON Lines, workbooks, directories and weighted LIBSVM files.

mod arrow;
mod corruption;
mod directories;
mod kept_columns;
mod text;
mod workbook;

use std::{fmt::Display, fs, io::Write, path::Path};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use klassa_data::{DataFile, Error, Result};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};
use tempfile::NamedTempFile;

fn create_file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn create_batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
        .unwrap()
}

fn encode_parquet(batch: &RecordBatch, properties: Option<WriterProperties>) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// Returns `batch` in the Arrow IPC file format and in the stream format.
fn encode_ipc(batch: &RecordBatch, options: IpcWriteOptions) -> [Vec<u8>; 2] {
    let schema = batch.schema();
    let mut file = FileWriter::try_new_with_options(Vec::new(), &schema, options.clone()).unwrap();
    let mut stream = StreamWriter::try_new_with_options(Vec::new(), &schema, options).unwrap();
    file.write(batch).unwrap();
    stream.write(batch).unwrap();
    [file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Returns the header and each row of `file`, with `|` between the cells.
fn read_lines(file: &DataFile) -> Result<Vec<String>> {
    let chunk = file.rows()?;
    let table = chunk.table().expect("the file should be a table");
    let rows = (0..table.rows()).map(|row| table.row(row).collect::<Vec<_>>().join("|"));
    Ok([table.names().join("|")].into_iter().chain(rows).collect())
}

fn decode_lines(bytes: impl AsRef<[u8]>) -> Result<Vec<String>> {
    read_lines(&DataFile::new(create_file(bytes).path()))
}

/// Returns the exact text of each cell of the column `name`.
fn read_kept_cells(path: impl AsRef<Path>, name: &str) -> Result<Vec<String>> {
    let mut cells = Vec::new();
    DataFile::new(path).keep([name]).each_chunk(usize::MAX, Ok, |chunk| {
        cells.extend(chunk.kept_columns()[0].format_cells()?);
        Ok::<_, Error>(())
    })?;
    Ok(cells)
}

#[track_caller]
fn assert_error_contains<T>(result: Result<T, impl Display>, expected: &str) {
    let message = result.err().expect("the result should be an error").to_string();
    assert!(message.contains(expected), "{message:?} does not contain {expected:?}");
}
