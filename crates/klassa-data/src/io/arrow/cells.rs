//! Converting Arrow arrays to typed cells.

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};

use super::text::{expand_dictionary, format_values, get_infinite_tick, read_ticks};
use crate::{
    parse::{cell::EXACT_INTEGER_LIMIT, date},
    table::{Cells, DeclaredType, format},
};

/// Returns whether the values of `data_type` are lists, structs or maps.
pub(super) fn is_nested(data_type: &DataType) -> bool {
    data_type.is_nested() && !matches!(data_type, DataType::RunEndEncoded(..))
}

/// Appends `row_count` placeholders for values that are not read.
pub(super) fn append_nested(cells: &mut Cells, row_count: usize) {
    cells.declared_type = DeclaredType::Nested;
    cells.extend_values(std::iter::repeat_n(f64::NAN, row_count), format::SHORTEST);
}

/// Appends `values` to `cells`.
pub(super) fn append_array(cells: &mut Cells, values: &ArrayRef) -> Result<(), ArrowError> {
    match values.data_type() {
        data_type if is_nested(data_type) => append_nested(cells, values.len()),
        DataType::Float64 => {
            append_numbers(cells, values.as_primitive::<Float64Type>(), format::SHORTEST, |value| {
                value
            })
        }
        DataType::Float32 | DataType::Float16 => {
            let values = cast(values, &DataType::Float32)?;
            append_numbers(
                cells,
                values.as_primitive::<Float32Type>(),
                format::SHORTEST_F32,
                f64::from,
            );
        }
        DataType::Dictionary(..) => append_array(cells, &expand_dictionary(values)?)?,
        data_type if data_type.is_integer() => append_integers(cells, values)?,
        data_type if data_type.is_temporal() && !matches!(data_type, DataType::Interval(_)) => {
            append_temporal(cells, values)?
        }
        data_type if data_type.is_numeric() => {
            format_values(values, |text| cells.push_number_text(text))?
        }
        _ => format_values(values, |text| cells.push(text.trim()))?,
    }
    Ok(())
}

fn append_numbers<T: ArrowPrimitiveType>(
    cells: &mut Cells,
    values: &PrimitiveArray<T>,
    format: u8,
    convert_value: impl Fn(T::Native) -> f64,
) {
    match values.null_count() {
        0 => cells.extend_values(values.values().iter().map(|&value| convert_value(value)), format),
        _ => cells.extend_values(
            values.iter().map(|value| value.map_or(f64::NAN, &convert_value)),
            format,
        ),
    }
}

/// Appends integers as numbers or, if an `f64` cannot hold them all, as their digits.
fn append_integers(cells: &mut Cells, values: &ArrayRef) -> Result<(), ArrowError> {
    let numbers = cast(values, &DataType::Float64)?;
    let numbers = numbers.as_primitive::<Float64Type>();
    // A fold has no early exit, so it vectorises.
    if numbers
        .values()
        .iter()
        .fold(true, |is_exact, value| is_exact & (value.abs() < EXACT_INTEGER_LIMIT))
    {
        append_numbers(cells, numbers, format::SHORTEST, |value| value);
        return Ok(());
    }
    format_values(values, |text| cells.push(text))
}

fn append_temporal(cells: &mut Cells, values: &ArrayRef) -> Result<(), ArrowError> {
    let (mut ticks, infinite_tick) = (read_ticks(values)?, get_infinite_tick(values.data_type()));
    let is_finite = |tick: &i64| tick.unsigned_abs() < infinite_tick;
    if !ticks.values().iter().all(is_finite) {
        ticks = ticks.iter().map(|tick| tick.filter(is_finite)).collect();
    }
    let ticks = &ticks;
    let get_exponent = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 1,
        TimeUnit::Microsecond => 2,
        TimeUnit::Nanosecond => 3,
    };
    match values.data_type() {
        DataType::Timestamp(unit, _) => {
            let ticks_per_second = 1000i64.pow(get_exponent(unit).into());
            append_numbers(cells, ticks, format::TIMESTAMP, |tick| {
                let nanoseconds =
                    tick.rem_euclid(ticks_per_second) * (1_000_000_000 / ticks_per_second);
                date::convert_timestamp(tick.div_euclid(ticks_per_second), nanoseconds as u32)
            });
        }
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit) => {
            append_numbers(cells, ticks, format::SECONDS + get_exponent(unit), |tick| tick as f64)
        }
        DataType::Date32 => append_numbers(cells, ticks, format::DATE, |days| days as f64),
        _ => append_numbers(cells, ticks, format::DATE, |milliseconds| {
            milliseconds as f64 / 86_400_000.0
        }),
    }
    Ok(())
}
