//! The types, codecs and layouts of Parquet and Arrow IPC files.

use std::sync::Arc;

use arrow_array::{types::Int32Type, *};
use arrow_cast::cast;
use arrow_ipc::{CompressionType, writer::IpcWriteOptions};
use arrow_schema::{DataType, TimeUnit};
use klassa_data::DataFile;
use parquet::{
    basic::Compression,
    data_type::{Int96, Int96Type},
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};

use crate::{
    assert_error_contains, compress_gzip, create_batch, create_file, decode_lines, encode_ipc,
    encode_parquet, read_kept_cells, read_lines,
};

/// Checks the parsed and the kept text of `values` in each format. `expected` has `|` between cells.
#[track_caller]
fn assert_cells(values: impl Array + 'static, expected: &str, expected_kept: &str) {
    let batch = create_batch([("v", make_array(values.to_data()))]);
    let [ipc_file, ipc_stream] = encode_ipc(&batch, IpcWriteOptions::default());
    for bytes in [encode_parquet(&batch, None), ipc_file, ipc_stream] {
        let (file, data_type) = (create_file(bytes), values.data_type());
        let cells = read_lines(&DataFile::new(&file)).unwrap()[1..].join("|");
        assert_eq!(cells, expected, "{data_type}");
        assert_eq!(read_kept_cells(&file, "v").unwrap().join("|"), expected_kept, "{data_type}");
    }
}

#[test]
fn numbers_retain_their_digits() {
    assert_cells(Int8Array::from(vec![Some(-1), None]), "-1|", "-1|");
    assert_cells(Float32Array::from(vec![0.1, f32::NAN]), "0.1|", "0.1|NaN");
    let integers = "9007199254740993|18446744073709551615";
    assert_cells(UInt64Array::from(vec![(1 << 53) + 1, u64::MAX]), integers, integers);
}

#[test]
fn decimals_of_every_width_are_exact() {
    let parse_decimals =
        |cells: [&str; 2], data_type| cast(&StringArray::from(cells.to_vec()), &data_type).unwrap();
    for create_type in
        [DataType::Decimal32, DataType::Decimal64, DataType::Decimal128, DataType::Decimal256]
    {
        assert_cells(parse_decimals(["1.5", "-20"], create_type(9, 2)), "1.5|-20", "1.50|-20.00");
    }
    for data_type in [DataType::Decimal128(38, 18), DataType::Decimal256(76, 38)] {
        let expected = "9007199254740993|-1234.5";
        assert_cells(
            parse_decimals(["9007199254740993", "-1234.5"], data_type),
            expected,
            expected,
        );
        assert_cells(parse_decimals(["0", "100"], DataType::Decimal128(38, 9)), "0|100", "0|100");
    }
}

#[test]
fn time_units_give_the_same_cells() {
    use TimeUnit::*;
    for (unit, exponent) in [Second, Millisecond, Microsecond, Nanosecond].into_iter().zip(0..) {
        let convert_seconds = |seconds: i64, data_type| {
            let ticks = Int64Array::from(vec![Some(seconds * 1000i64.pow(exponent)), None]);
            make_array(ticks.into_data().into_builder().data_type(data_type).build().unwrap())
        };
        let local = convert_seconds(-1, DataType::Timestamp(unit, None));
        assert_cells(local, "1969-12-31 23:59:59|", "1969-12-31T23:59:59|");
        let zoned = convert_seconds(60, DataType::Timestamp(unit, Some("Asia/Tokyo".into())));
        assert_cells(zoned, "1970-01-01 00:01:00|", "1970-01-01T00:01:00Z|");
        assert_cells(convert_seconds(90, DataType::Duration(unit)), "00:01:30|", "PT90S|");
    }
    assert_cells(Time32SecondArray::from(vec![45_000]), "12:30:00", "12:30:00");
    assert_cells(Time64MicrosecondArray::from(vec![45_000_000_000]), "12:30:00", "12:30:00");
    assert_cells(Date64Array::from(vec![-86_400_000]), "1969-12-31", "1969-12-31");
}

#[test]
fn infinite_dates_are_missing() {
    let dates = Date32Array::from(vec![i32::MAX, 1, -i32::MAX]);
    assert_cells(dates, "|1970-01-02|", "infinity|1970-01-02|-infinity");
    assert_cells(TimestampMicrosecondArray::from(vec![i64::MAX]), "", "infinity");
}

#[test]
fn int96_timestamps_do_not_overflow() {
    const JULIAN_DAY_OF_9999_12_31: u32 = 5_373_484;
    let schema = parse_message_type("message m { required int96 v; }").unwrap().into();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut row_group = writer.next_row_group().unwrap();
    let mut column = row_group.next_column().unwrap().unwrap();
    let values = [Int96::from(vec![0, 0, JULIAN_DAY_OF_9999_12_31])];
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    row_group.close().unwrap();
    let file = create_file(writer.into_inner().unwrap());
    assert_eq!(read_lines(&DataFile::new(&file)).unwrap(), ["v", "9999-12-31 00:00:00"]);
    assert_eq!(read_kept_cells(&file, "v").unwrap(), ["9999-12-31T00:00:00"]);
}

#[test]
fn strings_booleans_and_bytes_become_text() {
    let cells = [Some(" a "), None, Some("007")];
    assert_cells(LargeStringArray::from_iter(cells), "a||007", " a ||007");
    assert_cells(DictionaryArray::<Int32Type>::from_iter(cells), "a||007", " a ||007");
    assert_cells(BooleanArray::from(vec![Some(true), None]), "true|", "true|");
    assert_cells(BinaryArray::from_vec(vec![b"a", b"\xff"]), "a|0xff", "a|0xff");
    let values = [(1u128 << 127 | 5).to_be_bytes(), *b"sixteen letters!"];
    let expected = "80000000-0000-0000-0000-000000000005|sixteen letters!";
    assert_cells(FixedSizeBinaryArray::try_from_iter(values.iter()).unwrap(), expected, expected);
}

#[test]
fn codecs_and_row_groups_give_the_same_rows() {
    let batch = create_batch([("v", Arc::new(Int32Array::from_iter_values(0..5)))]);
    let mut files = Vec::new();
    for codec in ["UNCOMPRESSED", "SNAPPY", "LZ4_RAW", "GZIP(1)", "ZSTD(1)", "BROTLI(1)"] {
        let properties = WriterProperties::builder()
            .set_compression(codec.parse::<Compression>().unwrap())
            .set_max_row_group_row_count(Some(2));
        files.push(encode_parquet(&batch, Some(properties.build())));
    }
    for codec in [CompressionType::LZ4_FRAME, CompressionType::ZSTD] {
        let options = IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
        files.extend(encode_ipc(&batch, options));
    }
    for bytes in files.into_iter().flat_map(|bytes| [compress_gzip(&bytes), bytes]) {
        assert_eq!(decode_lines(bytes).unwrap(), ["v", "0", "1", "2", "3", "4"]);
    }
}

#[test]
fn empty_file_has_its_columns() {
    assert_cells(Int32Array::from(Vec::<i32>::new()), "", "");
}

#[test]
fn nested_column_does_not_prevent_reading() {
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), Some(2)]), None]);
    let numbers = Int32Array::from(vec![3, 4]);
    let batch = create_batch([("tags", Arc::new(lists)), ("x", Arc::new(numbers))]);
    let file = create_file(encode_parquet(&batch, None));
    assert_eq!(read_lines(&DataFile::new(&file)).unwrap(), ["tags|x", "|3", "|4"]);
    assert_eq!(read_kept_cells(&file, "tags").unwrap(), ["[1, 2]", ""]);
}

#[test]
fn duplicate_column_name_is_rejected() {
    let values: ArrayRef = Arc::new(Int32Array::from(vec![1]));
    let bytes = encode_parquet(&create_batch([("v", values.clone()), ("v", values)]), None);
    assert_error_contains(decode_lines(bytes), "two columns named \"v\"");
}
