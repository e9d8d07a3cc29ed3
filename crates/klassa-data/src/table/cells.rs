//! Column storage that is fast to read as numbers and preserves the source text.

use std::{borrow::Cow, fmt, ops::Range};

use super::{format, values::Values};
use crate::parse::{
    cell,
    date::{self, DateOrder},
    decimal::Decimal,
    duration,
};

/// The type that a column was given, which limits type inference.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DeclaredType {
    /// Read from a file: any type can be inferred.
    #[default]
    Untyped,
    /// Given as numbers.
    Number,
    /// Given as strings: any type except plain numbers can be inferred.
    Text,
    /// Lists or objects, which are not read.
    Nested,
    /// Numeric, even if it is a counter or a code.
    ForcedNumeric,
    /// Categorical, with no inference.
    ForcedCategorical,
    /// Free text, with no inference.
    ForcedText,
}

/// The cells of one column.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    pub declared_type: DeclaredType,
    /// Overrides the date order of the table.
    pub(super) date_order: Option<DateOrder>,
    values: Values,
    has_temporal_values: bool,
    /// The concatenated text of all text cells.
    text: String,
    /// The end offset of each of those cells in `text`.
    text_ends: Vec<usize>,
}

/// The typed content of a cell.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cell<'a> {
    /// An empty cell, a null or an infinity.
    Missing,
    Number(f64),
    /// Days since the Unix epoch.
    Date(f64),
    Duration {
        tick_count: f64,
        ticks_per_second: f64,
    },
    Text(&'a str),
}

/// The content of a cell, which can be compared and hashed without being formatted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CellValue<'a> {
    Typed { bits: u64, format: u8 },
    Text(&'a str),
}

fn get_ticks_per_second(format: u8) -> f64 {
    [1.0, 1e3, 1e6, 1e9][usize::from(format - format::SECONDS)]
}

impl<'a> CellValue<'a> {
    /// The value of an empty cell.
    pub const EMPTY: Self = Self::Text("");

    pub fn from_number(value: f64) -> Self {
        Self::Typed { bits: value.to_bits(), format: format::SHORTEST }
    }

    /// Returns the source text, with any decimal comma as a point.
    pub fn to_text(self) -> Cow<'a, str> {
        let (value, format) = match self {
            Self::Text(text) => return text.into(),
            Self::Typed { bits, format } => (f64::from_bits(bits), format),
        };
        Cow::Owned(match format {
            ..format::SHORTEST => format!("{value:.*}", usize::from(format % format::COMMA)),
            format::SHORTEST => value.to_string(),
            format::SHORTEST_F32 => (value as f32).to_string(),
            format::DATE | format::TIMESTAMP => date::format_days(value, format != format::DATE),
            _ => duration::format_duration(value / get_ticks_per_second(format)),
        })
    }

    /// Returns the form that the levels of format-1 models have, if that is not the source text: the
    /// stored `f64` of a typed value, or the hexadecimal bytes of a UUID.
    pub fn to_stored_text(self) -> Option<String> {
        match self {
            Self::Typed { bits, format: format::SHORTEST_F32 | format::SECONDS.. } => {
                Some(f64::from_bits(bits).to_string())
            }
            Self::Text(text) if text.len() == 36 && text.matches('-').count() == 4 => {
                Some(format!("0x{}", text.replace('-', "")))
            }
            _ => None,
        }
    }
}

impl fmt::Display for CellValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

impl Cells {
    pub fn with_capacity(row_count: usize) -> Self {
        Self { values: Values::with_capacity(row_count), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.values.formats().len()
    }

    /// Returns the approximate memory usage without compaction.
    pub fn byte_count(&self) -> usize {
        9 * self.len() + self.text.len() + 8 * self.text_ends.len()
    }

    pub fn count_text_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn count_text_cells(&self) -> usize {
        self.text_ends.len()
    }

    /// Appends a number. NaN is a missing value.
    pub fn push_number(&mut self, value: f64) {
        self.push_decimal((value, format::SHORTEST));
    }

    /// Appends `values` that share one [`format`] code. NaN is a missing value.
    pub fn extend_values(&mut self, values: impl Iterator<Item = f64>, format: u8) {
        self.values.extend(values, format);
        self.has_temporal_values |= format >= format::DATE;
    }

    /// Appends a number and its [`format`] code.
    #[inline(always)]
    pub fn push_decimal(&mut self, (value, format): (f64, u8)) {
        self.values.push(value, format);
    }

    /// Appends a cell. `text` must be trimmed.
    pub fn push(&mut self, text: &str) {
        self.push_with_offset(text, 0);
    }

    /// Appends a cell like [`Cells::push`], and adds `format_offset` to the code of a number.
    pub fn push_with_offset(&mut self, text: &str, format_offset: u8) {
        match cell::parse_decimal_prefix(text.as_bytes(), b'.') {
            Some(((value, precision), length)) if length == text.len() => {
                self.push_decimal((value, precision + format_offset))
            }
            _ if text.is_empty() => self.push_number(f64::NAN),
            _ => self.push_text(text),
        }
    }

    /// Appends the text of a number from a typed source. An integer retains all its digits.
    pub fn push_number_text(&mut self, text: &str) {
        match text.parse() {
            Ok(value) if text.contains(['.', 'e', 'E']) => self.push_number(value),
            _ => self.push(text),
        }
    }

    fn push_text(&mut self, text: &str) {
        self.push_decimal((self.text_ends.len() as f64, format::TEXT));
        self.text.push_str(text);
        self.text_ends.push(self.text.len());
    }

    pub fn truncate(&mut self, row_count: usize) {
        self.values.truncate(row_count);
    }

    /// Reduces the memory of short numbers, which makes them slower to read.
    pub fn compact(&mut self) {
        self.values.compact();
    }

    pub fn append(&mut self, other: &Self) {
        let (text_offset, byte_offset) = (self.text_ends.len(), self.text.len());
        self.values.append(&other.values, text_offset);
        self.has_temporal_values |= other.has_temporal_values;
        if other.declared_type == DeclaredType::Nested {
            self.declared_type = DeclaredType::Nested;
        }
        self.text.push_str(&other.text);
        self.text_ends.extend(other.text_ends.iter().map(|end| byte_offset + end));
    }

    /// Returns a copy of `rows`.
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        let mut selected = Self {
            declared_type: self.declared_type,
            date_order: self.date_order,
            has_temporal_values: self.has_temporal_values,
            ..Self::with_capacity(rows.len())
        };
        for &row in rows {
            match self.values.get(row) {
                (index, format::TEXT) => selected.push_text(self.get_text(index)),
                value => selected.push_decimal(value),
            }
        }
        selected
    }

    /// Returns the text of the text cell whose value is `index`.
    fn get_text(&self, index: f64) -> &str {
        let index = index as usize;
        let start = index.checked_sub(1).map_or(0, |previous| self.text_ends[previous]);
        &self.text[start..self.text_ends[index]]
    }

    pub fn has_only_numbers(&self) -> bool {
        self.text_ends.is_empty() && !self.has_temporal_values
    }

    /// Returns the values of `rows` if every cell is a number. Missing values are not finite.
    pub fn read_numbers(&self, rows: Range<usize>) -> Option<Cow<'_, [f64]>> {
        self.has_only_numbers().then(|| self.values.read_range(rows))
    }

    /// Returns whether any number was written with a point before its last digits.
    pub fn has_written_point(&self) -> bool {
        self.values.formats().iter().any(|format| (1..format::COMMA).contains(format))
    }

    /// If the number in `row` was written with a decimal separator, returns that separator and
    /// whether it is ambiguous, as the point in 1.234 is.
    #[inline]
    pub fn get_written_separator(&self, row: usize) -> Option<(Decimal, bool)> {
        let (value, format) = self.values.get(row);
        // These conditions vary from cell to cell, so branches would be mispredicted.
        let is_ambiguous = (format == 3) & (value.abs() >= 1.0) & (value.abs() < 1000.0);
        let has_separator = (format < format::SHORTEST) & !format.is_multiple_of(format::COMMA);
        let separator = if format < format::COMMA { Decimal::Point } else { Decimal::Comma };
        has_separator.then_some((separator, is_ambiguous))
    }

    /// Returns the typed content of `row`.
    #[inline]
    pub fn get_cell(&self, row: usize) -> Cell<'_> {
        match self.values.get(row) {
            (index, format::TEXT) => Cell::Text(self.get_text(index)),
            (value, _) if !value.is_finite() => Cell::Missing,
            (value, ..format::DATE) => Cell::Number(value),
            (days, ..format::SECONDS) => Cell::Date(days),
            (tick_count, format) => {
                Cell::Duration { tick_count, ticks_per_second: get_ticks_per_second(format) }
            }
        }
    }

    /// Returns the hashable content of `row`.
    #[inline]
    pub fn get_value(&self, row: usize) -> CellValue<'_> {
        match self.values.get(row) {
            (index, format::TEXT) => CellValue::Text(self.get_text(index)),
            (value, _) if value.is_nan() => CellValue::EMPTY,
            (value, format) => CellValue::Typed { bits: value.to_bits(), format },
        }
    }
}
