//! Corrupt and truncated files give rows or an error, and never a panic or an abort.

use std::sync::Arc;

use arrow_array::{types::Int32Type, *};
use arrow_ipc::{CompressionType, writer::IpcWriteOptions};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rust_xlsxwriter::Workbook;

use crate::{create_batch, create_file, decode_lines, encode_ipc, encode_parquet, read_kept_cells};

const MUTATION_COUNT: usize = 200;

fn create_sample_batch() -> RecordBatch {
    let lists = (0..20).map(|value| Some([Some(value)]));
    create_batch([
        ("v", Arc::new(DictionaryArray::<Int32Type>::from_iter(["a", "bc"].repeat(10)))),
        ("x", Arc::new(Float64Array::from_iter([Some(0.5), None].repeat(10)))),
        ("time", Arc::new(TimestampMillisecondArray::from_iter_values(0..20))),
        ("price", Arc::new(Decimal128Array::from_iter_values(0..20))),
        ("tags", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ])
}

/// Reads seeded mutations of `bytes`, whole and in chunks. The first half alone must be an error.
fn assert_mutations_are_handled(bytes: &[u8]) {
    decode_lines(bytes).unwrap();
    decode_lines(&bytes[..bytes.len() / 2]).unwrap_err();
    let (mut rng, mut error_count) = (Xoshiro256PlusPlus::seed_from_u64(0), 0);
    for _ in 0..MUTATION_COUNT {
        let mut mutated = bytes.to_vec();
        for _ in 0..rng.random_range(1..4) {
            // The magic bytes remain, so that the same reader is used.
            mutated[rng.random_range(8..bytes.len())] = rng.random();
        }
        error_count += usize::from(decode_lines(&mutated).is_err());
        let _ = read_kept_cells(create_file(&mutated).path(), "v");
    }
    assert!(error_count > MUTATION_COUNT / 10, "only {error_count} mutations were detected");
}

#[test]
fn mutated_parquet_is_handled() {
    assert_mutations_are_handled(&encode_parquet(&create_sample_batch(), None));
}

#[test]
fn mutated_arrow_is_handled() {
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        for bytes in encode_ipc(&create_sample_batch(), options) {
            assert_mutations_are_handled(&bytes);
        }
    }
}

#[test]
fn mutated_json_lines_are_handled() {
    let line = "{\"v\": \"\\u00e9\", \"x\": -1.5e3, \"y\": NaN, \"tags\": [{\"a\": null}]}\n";
    assert_mutations_are_handled(line.repeat(3).as_bytes());
}

#[test]
fn mutated_workbook_is_handled() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, ["v", "x"]).unwrap();
    sheet.write_row_matrix(1, 0, (0..20).map(|value| [value, -value])).unwrap();
    assert_mutations_are_handled(&workbook.save_to_buffer().unwrap());
}
