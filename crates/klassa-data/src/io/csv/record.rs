//! Tokenized rows from the start of a file, and the statistics that dialect detection uses.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::tokenizer::Tokenizer;
use crate::{
    io::data_file::{DataFile, MAX_COLUMN_COUNT},
    parse::{cell, date, duration, quantity},
};

/// Number of records that delimiter, preamble and header detection examine.
pub(super) const DETECTION_RECORD_COUNT: usize = 100;

/// A row with at least one non-empty cell.
pub(super) struct Record<'a> {
    pub cells: Vec<Cow<'a, str>>,
    pub line_number: u64,
    /// The line that follows the record.
    pub next_line_number: u64,
}

impl Record<'_> {
    /// Returns the cell at `column_index`, or an empty string if the index is out of bounds.
    pub fn get_cell(&self, column_index: usize) -> &str {
        self.cells.get(column_index).map_or("", |cell| cell)
    }

    /// Returns the cell count, excluding trailing empty cells.
    pub fn trimmed_len(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |index| index + 1)
    }

    pub fn count_non_empty_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Returns whether any non-empty cell satisfies [`is_typed_value`].
    pub fn has_typed_value(&self) -> bool {
        self.cells.iter().any(|cell| !cell.is_empty() && is_typed_value(cell))
    }
}

/// Parses up to `max_record_count` records of `text`, which starts at `line_number`. Stops at an
/// unterminated quote, unless the delimiter is a tab.
pub(super) fn parse_records(
    text: &str,
    delimiter: u8,
    mut line_number: u64,
    max_record_count: usize,
) -> Vec<Record<'_>> {
    let mut tokenizer = Tokenizer::new(text, delimiter, line_number);
    let (mut records, mut cells) = (Vec::new(), Vec::new());
    while !tokenizer.is_finished()
        && records.len() < max_record_count
        // A failed call does not advance the tokenizer.
        && let Ok(cell) = tokenizer.read_cell(true).or_else(|_| tokenizer.read_cell(delimiter != b'\t'))
    {
        if cells.len() <= MAX_COLUMN_COUNT {
            cells.push(cell);
        }
        if tokenizer.is_row_end {
            let next_line_number = tokenizer.line_number;
            let record =
                Record { cells: std::mem::take(&mut cells), line_number, next_line_number };
            line_number = next_line_number;
            records.extend((record.trimmed_len() > 0).then_some(record));
        }
    }
    records
}

/// Returns the most frequent of `values` and its frequency. The largest value wins a tie.
pub(super) fn compute_mode(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut frequencies = HashMap::default();
    values.for_each(|value| *frequencies.entry(value).or_default() += 1);
    frequencies.into_iter().max_by_key(|&(value, frequency)| (frequency, value)).unwrap_or_default()
}

/// Returns whether `text` is a number, a date or a missing value, and so is unlikely to be a name.
pub(super) fn is_typed_value(text: &str) -> bool {
    // Names such as "3 days" and "Dec-2011" are common, so other units and months do not count.
    let is_amount = |unit: &str| ["", "%"].contains(&unit) || quantity::is_currency(unit);
    cell::parse_number(text).is_some()
        || quantity::parse_quantity(text).is_some_and(|quantity| is_amount(quantity.unit))
        || (date::parse_date(text).is_some() && text.matches(['-', '/', '.', ' ']).nth(1).is_some())
        || duration::parse_clock(text).is_some()
}

/// The normalized column names that a header is expected to contain, including the target.
pub(super) struct ExpectedNames(HashSet<String>);

impl ExpectedNames {
    pub fn new(file: &DataFile) -> Self {
        let names = file.expected_columns.iter().chain(&file.target_column);
        Self(names.map(|name| cell::normalize_text(name)).collect())
    }

    /// Returns whether `text` is an expected name and is not a typed value.
    pub fn matches_cell(&self, text: &str) -> bool {
        !is_typed_value(text) && self.0.contains(&cell::normalize_text(text))
    }

    /// Returns whether there are expected names and all of them are column positions.
    pub fn are_positions(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|name| name.parse::<u32>().is_ok())
    }
}
