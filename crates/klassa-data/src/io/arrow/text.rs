//! The text of Arrow values.

use std::fmt::Write;

use arrow_array::{Array, ArrayRef, Int64Array, cast::AsArray, make_array, types::Float32Type};
use arrow_cast::{
    cast,
    display::{ArrayFormatter, FormatOptions},
};
use arrow_schema::{ArrowError, DataType};

/// From this scale, trailing zeros are a default of the database, such as 9 in BigQuery and 18 in
/// Spark, and not the precision of the values.
const MIN_PADDED_SCALE: i8 = 9;

/// Calls `consume_text` for each of `values`. A null is an empty string.
pub(in crate::io) fn format_values(
    values: &ArrayRef,
    mut consume_text: impl FnMut(&str),
) -> Result<(), ArrowError> {
    match values.data_type() {
        DataType::Utf8 => {
            values.as_string::<i32>().iter().for_each(|text| consume_text(text.unwrap_or("")))
        }
        DataType::LargeUtf8 => {
            values.as_string::<i64>().iter().for_each(|text| consume_text(text.unwrap_or("")))
        }
        DataType::Utf8View => {
            values.as_string_view().iter().for_each(|text| consume_text(text.unwrap_or("")))
        }
        DataType::Dictionary(..) => {
            format_values(&expand_dictionary(values)?, &mut consume_text as &mut dyn FnMut(&str))?
        }
        DataType::Float16 => {
            let numbers = cast(values, &DataType::Float32)?;
            let texts =
                numbers.as_primitive::<Float32Type>().iter().map(|value| Some(value?.to_string()));
            texts.for_each(|text| consume_text(&text.unwrap_or_default()));
        }
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => {
            let has_uuid_size = *values.data_type() == DataType::FixedSizeBinary(16);
            for bytes in cast(values, &DataType::LargeBinary)?.as_binary::<i64>() {
                consume_text(&format_bytes(bytes.unwrap_or_default(), has_uuid_size));
            }
        }
        DataType::Date64 => format_generic_values(&cast(values, &DataType::Date32)?, consume_text)?,
        DataType::Decimal32(_, MIN_PADDED_SCALE..)
        | DataType::Decimal64(_, MIN_PADDED_SCALE..)
        | DataType::Decimal128(_, MIN_PADDED_SCALE..)
        | DataType::Decimal256(_, MIN_PADDED_SCALE..) => format_generic_values(values, |text| {
            consume_text(text.trim_end_matches('0').trim_end_matches('.'))
        })?,
        _ => format_generic_values(&replace_time_zone(values)?, consume_text)?,
    }
    Ok(())
}

/// Formats `values` in Arrow's own notation.
fn format_generic_values(
    values: &ArrayRef,
    mut consume_text: impl FnMut(&str),
) -> Result<(), ArrowError> {
    let formatter = ArrayFormatter::try_new(values, &FormatOptions::new())?;
    let is_date = matches!(values.data_type(), DataType::Date32 | DataType::Timestamp(..));
    let ticks = is_date.then(|| read_ticks(values)).transpose()?;
    let (infinite_tick, mut text) = (get_infinite_tick(values.data_type()), String::new());
    for row in 0..values.len() {
        text.clear();
        match ticks.as_ref().filter(|ticks| ticks.is_valid(row)).map(|ticks| ticks.value(row)) {
            Some(tick) if tick.unsigned_abs() >= infinite_tick => {
                text += if tick < 0 { "-infinity" } else { "infinity" }
            }
            _ => formatter.value(row).write(&mut text)?,
        }
        consume_text(&text);
    }
    Ok(())
}

/// Returns the integers that the temporal `values` are stored as.
pub(super) fn read_ticks(values: &ArrayRef) -> Result<Int64Array, ArrowError> {
    let ticks = match values.data_type() {
        DataType::Date32 | DataType::Time32(_) => {
            cast(&cast(values, &DataType::Int32)?, &DataType::Int64)?
        }
        _ => cast(values, &DataType::Int64)?,
    };
    Ok(ticks.as_primitive().clone())
}

/// Returns the magnitude with which DuckDB and PostgreSQL store an infinite value of `data_type`.
pub(super) fn get_infinite_tick(data_type: &DataType) -> u64 {
    if *data_type == DataType::Date32 { i32::MAX as u64 } else { i64::MAX as u64 }
}

/// Replaces the keys of a dictionary with its values. Strings are shared, not copied.
pub(super) fn expand_dictionary(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match values.as_any_dictionary().values().data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => cast(values, &DataType::Utf8View),
        value_type => cast(values, value_type),
    }
}

/// Labels timestamps as UTC, which leaves the instants unchanged and needs no time zone database.
fn replace_time_zone(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let DataType::Timestamp(unit, Some(_)) = values.data_type() else { return Ok(values.clone()) };
    let data_type = DataType::Timestamp(*unit, Some("+00:00".into()));
    Ok(make_array(values.to_data().into_builder().data_type(data_type).build()?))
}

/// Formats `bytes` as a UUID, as UTF-8 text, or else in hexadecimal.
fn format_bytes(bytes: &[u8], has_uuid_size: bool) -> String {
    let is_uuid = has_uuid_size && !bytes.iter().all(|byte| matches!(byte, b' '..=b'~'));
    let mut text = match str::from_utf8(bytes) {
        _ if is_uuid => String::new(),
        Ok(text) => return text.into(),
        Err(_) => String::from("0x"),
    };
    for (index, byte) in bytes.iter().enumerate() {
        let separator = if is_uuid && [4, 6, 8, 10].contains(&index) { "-" } else { "" };
        write!(text, "{separator}{byte:02x}").expect("writing to a `String` cannot fail");
    }
    text
}
