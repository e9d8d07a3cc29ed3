//! Copying kept columns to a Parquet file.

use std::{error::Error, sync::Arc};

use arrow_array::{types::Int8Type, *};
use arrow_ipc::writer::IpcWriteOptions;
use bytes::Bytes;
use klassa_data::{DataFile, ParquetWriter};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::{assert_error_contains, create_batch, create_file, encode_ipc, encode_parquet};

/// Keeps the column `v` of the files with `contents`, and returns it from the Parquet output.
fn copy_column(contents: &[Vec<u8>]) -> Result<ArrayRef, Box<dyn Error>> {
    let (files, mut chunks) = (contents.iter().map(create_file).collect::<Vec<_>>(), Vec::new());
    DataFile::from_paths(&files).keep(["v"]).each_chunk(usize::MAX, Ok, |chunk| {
        chunks.push(chunk);
        Ok::<_, klassa_data::Error>(())
    })?;
    let (names, mut output) = (["v".into(), "prediction".into()], Vec::new());
    let create_labels = |row_count| [klassa_data::OutputColumn::Text(vec!["a".into(); row_count])];
    let mut writer =
        ParquetWriter::new(&mut output, &names, chunks[0].kept_columns(), &create_labels(0))?;
    for chunk in &chunks {
        writer.write_rows(chunk.kept_columns(), &create_labels(chunk.rows()))?;
    }
    writer.finish()?;
    let mut reader = ParquetRecordBatchReader::try_new(Bytes::from(output), 1024)?;
    Ok(reader.next().expect("the output should have rows")?.column(0).clone())
}

fn encode_column(values: impl Array) -> Vec<u8> {
    encode_parquet(&create_batch([("v", make_array(values.into_data()))]), None)
}

#[test]
fn typed_columns_retain_their_types() {
    let columns: [ArrayRef; _] = [
        Arc::new(UInt64Array::from(vec![Some(u64::MAX), None])),
        Arc::new(Float32Array::from(vec![0.1])),
        Arc::new(Decimal128Array::from(vec![150]).with_precision_and_scale(20, 2).unwrap()),
        Arc::new(TimestampNanosecondArray::from(vec![1]).with_timezone("Europe/Paris")),
        Arc::new(StringArray::from(vec![Some(" a "), Some(""), None])),
        Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b", "a"])),
        Arc::new(ListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1), None])])),
    ];
    for values in columns {
        assert_eq!(&copy_column(&[encode_column(values.clone())]).unwrap(), &values);
    }
}

#[test]
fn types_that_parquet_lacks_are_converted() {
    let cases: [(ArrayRef, ArrayRef); _] = [
        (Arc::new(Date64Array::from(vec![86_400_000])), Arc::new(Date32Array::from(vec![1]))),
        (
            Arc::new(Time32SecondArray::from(vec![1])),
            Arc::new(Time32MillisecondArray::from(vec![1000])),
        ),
        (
            Arc::new(TimestampSecondArray::from(vec![1]).with_timezone("Asia/Tokyo")),
            Arc::new(TimestampMillisecondArray::from(vec![1000]).with_timezone("Asia/Tokyo")),
        ),
    ];
    for (values, expected) in cases {
        let [bytes, _] = encode_ipc(&create_batch([("v", values)]), IpcWriteOptions::default());
        assert_eq!(&copy_column(&[bytes]).unwrap(), &expected);
    }
}

#[test]
fn csv_cells_are_exact_strings() {
    let values = copy_column(&[b"v,x\n\"1,234\",1\n\" s \",2\n1.50,3\n".into()]).unwrap();
    assert_eq!(values.to_data(), StringArray::from(vec!["1,234", " s ", "1.50"]).into_data());
}

#[test]
fn later_file_is_cast_only_without_loss() {
    let copy_after_integers =
        |bytes| copy_column(&[encode_column(Int64Array::from(vec![1])), bytes]);
    let values = copy_after_integers(encode_column(Float64Array::from(vec![2.0]))).unwrap();
    assert_eq!(values.to_data(), Int64Array::from(vec![1, 2]).into_data());
    for bytes in [encode_column(Float64Array::from(vec![2.5])), b"v\n007\n".into()] {
        assert_error_contains(copy_after_integers(bytes), "\"v\" has the type Int64 in the first");
    }
    let contents = [encode_column(NullArray::new(1)), encode_column(StringArray::from(vec!["a"]))];
    let expected = StringArray::from(vec![None, Some("a")]);
    assert_eq!(copy_column(&contents).unwrap().to_data(), expected.into_data());
}
