//! Reading the cells of a column as numbers, in the notation of training.

use std::{borrow::Cow, ops::Range};

use super::value_format::{ValueFormat, ValueKind, ValueSummary};
use crate::{
    error::{Error, Hint, Result, quote_text},
    parse::{
        boolean, cell,
        date::{self, DateOrder},
        decimal::Decimal,
        duration,
        missing::{self, MissingValues},
        quantity,
    },
    table::{Cell, Conventions, DeclaredType, OnInvalid, Table},
};

/// This many numbers suffice to show that percentages are written as fractions.
const MIN_FRACTION_SAMPLE_SIZE: usize = 20;

/// An ambiguous number such as 1.234 that exceeds the training values by this factor when read as
/// 1234 is probably in the other notation.
const MAX_EXTRAPOLATION_FACTOR: f64 = 10.0;

/// The values of some rows of one column.
#[derive(Default)]
pub(crate) struct ValueBuffer {
    /// NaN is a missing value.
    pub values: Vec<f64>,
    /// The index in `values` and the direction of each limit, such as −1 for `<5`.
    pub bounds: Vec<(usize, i8)>,
    /// The number of invalid cells that were read as missing values.
    pub invalid_count: usize,
}

/// The reason that a cell cannot be read.
enum Fault {
    WrongType,
    TooLarge,
    Unit(String),
    AmbiguousNumber,
    OppositeDecimal,
    AmbiguousDate,
    OppositeDateOrder,
}

/// A column of a table, with its notation resolved.
#[derive(Debug)]
pub(crate) struct ValueReader<'a> {
    table: &'a Table,
    column: usize,
    format: &'a ValueFormat,
    missing_values: MissingValues,
    decimal: Option<Decimal>,
    date_order: Option<DateOrder>,
    /// Whether `decimal` is that of training, because the table shows none.
    is_decimal_assumed: bool,
    /// Whether the column has numbers such as 1.234, and nothing determines their separator.
    may_have_thousands_points: bool,
    /// Whether 1.234 cannot be read.
    is_point_ambiguous: bool,
    /// The largest magnitude at which an assumed thousands separator is accepted.
    max_grouped_value: f64,
    /// The multiplier of a number without a unit: 100 if percentages are written as fractions.
    unitless_factor: f64,
    /// Whether a typed duration is read as its tick count, as a format-1 model was trained.
    reads_ticks: bool,
}

impl<'a> ValueReader<'a> {
    /// Binds `format` to `column`. `summary` is `None` for a column that is not a feature,
    /// and for a format-1 model.
    pub fn new(
        table: &'a Table,
        column: usize,
        format: &'a ValueFormat,
        summary: Option<&ValueSummary>,
        missing_values: MissingValues,
    ) -> Self {
        let own = detect_relevant_conventions(table, column, format);
        let shown = table.get_first_chunk_conventions(column).unwrap_or(own);
        let had_only_integers = summary.is_some_and(|summary| summary.is_integer);
        // Other columns do not override the notation of text such as `$1,200` that had no fractions.
        let retained_decimal = (own.integer_decimal).filter(|_| {
            own.integer_decimal == format.decimal && (had_only_integers || summary.is_none())
        });
        let shown_decimal = (table.options.decimal.or(shown.decimal))
            .or(retained_decimal)
            .or(table.get_source_decimal());
        let decimal = shown_decimal
            .or(format.decimal)
            .or(own.decimal)
            .or(own.infer_from_grouping())
            .or(own.guessed_decimal);
        let is_declared_number = table.columns[column].declared_type == DeclaredType::Number;
        let has_fractions = format.unit == "%"
            && !is_declared_number
            && summary.is_some_and(|summary| are_fractions(&shown, summary));
        let is_point_assumed = shown_decimal.is_none() && table.may_have_thousands_points(&own);
        let may_have_thousands_points = is_point_assumed && decimal.is_none();
        Self {
            table,
            column,
            format,
            missing_values,
            decimal,
            date_order: resolve_date_order(table.get_declared_date_order(column), &shown, format)
                .or(own.get_required_order(None)),
            is_decimal_assumed: shown_decimal.is_none(),
            may_have_thousands_points,
            is_point_ambiguous: (may_have_thousands_points && own.has_three_digit_integer)
                || (is_point_assumed && had_only_integers && decimal != Some(Decimal::Comma)),
            max_grouped_value: summary
                .filter(|summary| shown_decimal.is_none() && !summary.is_integer)
                .map_or(f64::INFINITY, |summary| {
                    MAX_EXTRAPOLATION_FACTOR * summary.max.max(-summary.min)
                }),
            unitless_factor: if has_fractions { 100.0 } else { 1.0 },
            reads_ticks: summary.is_none(),
        }
    }

    /// Binds `format`, which was inferred from `table` or from the file that it is a part of.
    pub fn for_training(table: &'a Table, column: usize, format: &'a ValueFormat) -> Self {
        let reader = Self::new(table, column, format, None, table.options.missing_values.clone());
        // A model would keep a wrong guess, and then misread every later file in another notation.
        Self { is_point_ambiguous: reader.may_have_thousands_points, ..reader }
    }

    /// Returns the values of all rows.
    pub fn read_all(&self) -> Result<Vec<f64>> {
        let mut buffer = ValueBuffer::default();
        self.read_rows(0..self.table.rows(), &mut buffer)?;
        Ok(buffer.values)
    }

    /// Replaces the contents of `buffer` with the values of `rows`.
    pub fn read_rows(&self, rows: Range<usize>, buffer: &mut ValueBuffer) -> Result<()> {
        buffer.values.clear();
        buffer.bounds.clear();
        buffer.invalid_count = 0;
        if let Some(values) = self.get_plain_values(rows.clone()) {
            buffer.values.extend_from_slice(&values);
            return Ok(());
        }
        let is_invalid_missing = self.table.options.on_invalid == OnInvalid::Missing;
        for (index, row) in rows.enumerate() {
            let (value, bound) = match self.read_cell(row) {
                Ok(result) => result,
                // An ambiguous cell is valid, and only lacks a setting.
                Err(fault)
                    if is_invalid_missing
                        && !matches!(fault, Fault::AmbiguousNumber | Fault::AmbiguousDate) =>
                {
                    buffer.invalid_count += 1;
                    (f64::NAN, 0)
                }
                Err(fault) => return Err(self.create_error(row, fault)),
            };
            buffer.values.push(value);
            buffer.bounds.extend((bound != 0).then_some((index, bound)));
        }
        Ok(())
    }

    /// Returns the stored values of `rows`, if they need no conversion.
    fn get_plain_values(&self, rows: Range<usize>) -> Option<Cow<'_, [f64]>> {
        let cells = &self.table.columns[self.column];
        let is_verbatim = self.accepts_numbers()
            && self.missing_values.numbers().is_empty()
            && self.unitless_factor == 1.0
            && !self.is_point_ambiguous
            && (self.decimal != Some(Decimal::Comma)
                || !rows.clone().any(|row| {
                    matches!(cells.get_written_separator(row), Some((Decimal::Point, _)))
                }));
        let values = is_verbatim.then(|| cells.read_numbers(rows))??;
        // A fold has no early exit, so it vectorises.
        let overflows =
            values.iter().fold(false, |overflows, &value| overflows | (value as f32).is_infinite());
        (!overflows).then_some(values)
    }

    /// Returns whether a plain number is valid. For dates and durations, the user must declare that
    /// the column is in days or seconds.
    fn accepts_numbers(&self) -> bool {
        let declared_type = self.table.columns[self.column].declared_type;
        matches!(self.format.kind, ValueKind::Number | ValueKind::Binary)
            || matches!(declared_type, DeclaredType::Number | DeclaredType::ForcedNumeric)
    }

    fn read_cell(&self, row: usize) -> Result<(f64, i8), Fault> {
        let (value, bound) = match (self.table.columns[self.column].get_cell(row), self.format.kind)
        {
            (Cell::Missing, _) => (f64::NAN, 0),
            (Cell::Number(value), _) if self.missing_values.numbers().contains(&value) => {
                (f64::NAN, 0)
            }
            (Cell::Number(value), _) if self.accepts_numbers() => {
                (self.convert_number(row, value)?, 0)
            }
            (Cell::Number(value), ValueKind::Date) => {
                (date::convert_compact_date(value).ok_or(Fault::WrongType)?, 0)
            }
            (Cell::Text(text), _) if self.missing_values.contains_text(text) => (f64::NAN, 0),
            (Cell::Text(text), _) => match self.parse_text(text) {
                Err(_) if missing::is_missing_token(text) => (f64::NAN, 0),
                result => result?,
            },
            (Cell::Date(days), ValueKind::Date) => (days, 0),
            (Cell::Duration { tick_count, ticks_per_second }, _) => {
                let value = self.convert_seconds(tick_count / ticks_per_second);
                (value.or(self.reads_ticks.then_some(tick_count)).ok_or(Fault::WrongType)?, 0)
            }
            _ => return Err(Fault::WrongType),
        };
        if (value as f32).is_infinite() { Err(Fault::TooLarge) } else { Ok((value, bound)) }
    }

    /// Applies the decimal separator and the scale of percentages to the number in `row`.
    fn convert_number(&self, row: usize, value: f64) -> Result<f64, Fault> {
        let is_comma = self.decimal == Some(Decimal::Comma);
        match self.table.columns[self.column].get_written_separator(row) {
            Some((Decimal::Point, true)) if self.is_point_ambiguous => Err(Fault::AmbiguousNumber),
            Some((Decimal::Point, true)) if is_comma => {
                self.check_grouped_value((1000.0 * value).round())
            }
            Some((Decimal::Point, false)) if is_comma && self.is_decimal_assumed => {
                Err(Fault::OppositeDecimal)
            }
            _ => Ok(value * self.unitless_factor),
        }
    }

    /// Rejects `value`, whose only separator was read as a thousands separator, if it is implausible.
    fn check_grouped_value(&self, value: f64) -> Result<f64, Fault> {
        if value.abs() > self.max_grouped_value { Err(Fault::AmbiguousNumber) } else { Ok(value) }
    }

    /// Converts a duration to the unit of the column, if that is a unit of time.
    fn convert_seconds(&self, seconds: f64) -> Option<f64> {
        match self.format.kind {
            ValueKind::Duration => Some(seconds),
            _ => Some(seconds / duration::get_unit_seconds(&self.format.unit)?),
        }
    }

    fn parse_text(&self, text: &str) -> Result<(f64, i8), Fault> {
        let value = match self.format.kind {
            ValueKind::Date => Some(self.parse_days(text)?),
            ValueKind::Duration => duration::parse_duration(text).map(|clock| {
                clock.seconds
                    / if clock.is_short && self.format.is_minutes_first { 60.0 } else { 1.0 }
            }),
            ValueKind::Binary => {
                boolean::parse_boolean(text).map(f64::from).or(cell::parse_number(text))
            }
            ValueKind::Number => match cell::parse_number(text) {
                Some(value) => Some(value * self.unitless_factor),
                None => return self.parse_quantity(text),
            },
        };
        Ok((value.ok_or(Fault::WrongType)?, 0))
    }

    fn parse_quantity(&self, text: &str) -> Result<(f64, i8), Fault> {
        let Some(quantity) = quantity::parse_quantity(text) else {
            let value = duration::parse_duration(text)
                .and_then(|clock| self.convert_seconds(clock.seconds));
            let value = value.or_else(|| cell::parse_number(&cell::canonicalize_text(text)));
            return Ok((value.ok_or(Fault::WrongType)?, 0));
        };
        let expected_unit = &self.format.unit;
        let multiplier = quantity::get_count_multiplier(quantity.unit)
            .filter(|_| expected_unit == quantity::ABBREVIATED_COUNT_UNIT);
        // A spreadsheet adds a currency symbol without changing the amount.
        let is_expected = quantity.unit.is_empty()
            || multiplier.is_some()
            || quantity::is_same_unit(quantity.unit, expected_unit)
            || (expected_unit.is_empty() && quantity::is_currency(quantity.unit));
        let value = quantity.to_value(self.decimal).map(|value| value * multiplier.unwrap_or(1.0));
        match (value, self.decimal) {
            _ if !is_expected => Err(Fault::Unit(quantity.unit.into())),
            (Some(value), _) if self.missing_values.numbers().contains(&value) => Ok((f64::NAN, 0)),
            (Some(value), Some(_))
                if self.max_grouped_value.is_finite()
                    && !quantity::is_currency(quantity.unit)
                    && quantity.find_integer_separator() == self.decimal =>
            {
                Ok((self.check_grouped_value(value)?, quantity.bound))
            }
            (Some(value), _) => Ok((value, quantity.bound)),
            (None, Some(_)) => Err(Fault::OppositeDecimal),
            (None, None) => Err(Fault::AmbiguousNumber),
        }
    }

    fn parse_days(&self, text: &str) -> Result<f64, Fault> {
        let date = date::parse_date(text).ok_or(Fault::WrongType)?;
        date.to_days(self.date_order, self.format.year_range).ok_or_else(|| {
            match (date.get_implied_order(), self.date_order) {
                (Some(implied), Some(order)) if implied != order => Fault::OppositeDateOrder,
                (None, None) if date.is_ambiguous() => Fault::AmbiguousDate,
                _ => Fault::WrongType,
            }
        })
    }

    #[cold]
    fn create_error(&self, row: usize, fault: Fault) -> Error {
        let (message, hint) = match fault {
            Fault::WrongType => {
                let type_name = match self.format.kind {
                    ValueKind::Number | ValueKind::Binary => "number",
                    ValueKind::Date => "date",
                    ValueKind::Duration => "time or a duration",
                };
                (format!("is not a {type_name}"), Hint::SetMissingValues)
            }
            Fault::TooLarge => {
                ("is too large: values must be less than 3.4e38".into(), Hint::SetMissingValues)
            }
            Fault::Unit(unit) => {
                let expected = match &*self.format.unit {
                    "" => "no unit".into(),
                    expected_unit => format!("the unit {}", quote_text(expected_unit)),
                };
                let message =
                    format!("has the unit {}, but the column has {expected}", quote_text(&unit));
                (message, Hint::ConvertUnit)
            }
            Fault::AmbiguousNumber => {
                let message = "is ambiguous: it may have a decimal or a thousands separator";
                (message.into(), Hint::SetDecimalSeparator)
            }
            Fault::OppositeDecimal => (
                "has a different decimal separator from the column".into(),
                Hint::SetDecimalSeparator,
            ),
            Fault::AmbiguousDate => ("is an ambiguous date".into(), Hint::SetDateOrder),
            Fault::OppositeDateOrder => {
                ("has the opposite day and month order to the column".into(), Hint::SetDateOrder)
            }
        };
        self.table.create_value_error(row, self.column, &message).with_hint(hint)
    }
}

/// Scans `column`, unless it has only plain numbers whose values no convention could change.
fn detect_relevant_conventions(table: &Table, column: usize, format: &ValueFormat) -> Conventions {
    let cells = &table.columns[column];
    let may_have_thousands = format.decimal == Some(Decimal::Comma)
        || table.options.decimal == Some(Decimal::Comma)
        || table.source_map.as_ref().is_some_and(|map| map.has_semicolons && map.decimal.is_none());
    let has_plain_notation = cells.has_only_numbers()
        && format.unit != "%"
        && !(may_have_thousands && cells.has_written_point());
    if has_plain_notation { Conventions::default() } else { table.detect_conventions(column) }
}

/// Returns the user's order, else the order that the table shows, else the order of training.
fn resolve_date_order(
    declared_order: Option<DateOrder>,
    shown: &Conventions,
    format: &ValueFormat,
) -> Option<DateOrder> {
    let required_order = shown.get_required_order(format.date_order);
    // Dates with periods have the day first, whatever order the dates with slashes have.
    let dotted_order = (shown.has_dotted_date && !format.is_dotted).then_some(DateOrder::DayFirst);
    (required_order.filter(|_| shown.has_dotted_date))
        .or(declared_order)
        .or(required_order)
        .or(dotted_order)
        .or(format.date_order)
}

/// Returns whether numbers in a column of percentages are fractions, such as 0.089 for 8.9%.
fn are_fractions(shown: &Conventions, training: &ValueSummary) -> bool {
    let mean = shown.bare_sum / shown.bare_count as f64;
    !shown.has_unit
        && mean < training.mean.abs() / 10.0
        && (shown.bare_count >= MIN_FRACTION_SAMPLE_SIZE || shown.bare_max < training.min / 2.0)
}
