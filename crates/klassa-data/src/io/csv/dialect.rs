//! The dialect of a delimited file, from its options and its first lines.

use super::{
    delimiter::{detect_delimiter, parse_delimiter_directive},
    header::{generate_positional_names, is_header, parse_column_names},
    preamble::count_preamble_records,
    record::{DETECTION_RECORD_COUNT, ExpectedNames, Record, parse_records},
    stray_quote::{ColumnProfile, profile_columns},
};
use crate::{
    Decimal, Result,
    io::{
        data_file::{DataFile, MAX_COLUMN_COUNT},
        input::Input,
    },
};

pub(in crate::io) struct Dialect {
    pub delimiter: u8,
    /// `None` if it is not set and the first lines do not determine it.
    pub decimal_separator: Option<Decimal>,
    pub column_names: Vec<String>,
    pub has_header: bool,
    /// One-based number of the first line after the preamble and the header.
    pub first_data_line: u64,
    /// Empty if every quote is known to be correct.
    pub column_profiles: Vec<ColumnProfile>,
}

impl Dialect {
    /// Detects from `prefix`, the first lines of `file`, each value that the options leave unset.
    pub fn detect(file: &DataFile, input: &Input, prefix: &str) -> Result<Self> {
        let declared_delimiter = parse_delimiter_directive(prefix);
        let skipped_line_count =
            file.skipped_line_count.unwrap_or(0).max(usize::from(declared_delimiter.is_some()));
        let skipped_lines = prefix.split_inclusive('\n').take(skipped_line_count);
        let text = &prefix[skipped_lines.map(str::len).sum()..];
        let expected_names = ExpectedNames::new(file);
        let delimiter = match file.delimiter.or(declared_delimiter) {
            Some(delimiter) => validate_delimiter(input, delimiter)?,
            None => detect_delimiter(text, &expected_names),
        };
        let records = parse_records(text, delimiter, skipped_line_count as u64 + 1, usize::MAX);
        if records.is_empty() {
            return Err(input.create_error(if text.contains('"') {
                "unterminated quoted cell in the first row"
            } else {
                "the file is empty"
            }));
        }
        Self::detect_from_records(file, input, &records, delimiter, &expected_names)
    }

    /// Detects the preamble, the header and the decimal separator. `records` must not be empty.
    fn detect_from_records(
        file: &DataFile,
        input: &Input,
        records: &[Record<'_>],
        delimiter: u8,
        expected_names: &ExpectedNames,
    ) -> Result<Self> {
        let sample = &records[..records.len().min(DETECTION_RECORD_COUNT)];
        let table_start = match file.skipped_line_count {
            Some(_) => 0,
            None => count_preamble_records(sample, expected_names),
        };
        let (first, body) = (&sample[table_start], &sample[table_start + 1..]);
        let has_header = file.has_header.unwrap_or_else(|| is_header(first, body, expected_names));
        let (column_names, first_data_line) = if has_header {
            (parse_column_names(file, input, first, body, delimiter)?, first.next_line_number)
        } else {
            (generate_positional_names(&sample[table_start..]), first.line_number)
        };
        if column_names.len() > MAX_COLUMN_COUNT {
            let message =
                format!("more than {MAX_COLUMN_COUNT} columns; use LIBSVM for sparse data");
            return Err(input.create_line_error(first.line_number, message));
        }
        let data_records = &records[table_start + usize::from(has_header)..];
        let decimal_separator =
            file.cell_options.decimal.or_else(|| detect_decimal_separator(data_records));
        let column_profiles = profile_columns(body, column_names.len());
        Ok(Self {
            delimiter,
            decimal_separator,
            column_names,
            has_header,
            first_data_line,
            column_profiles,
        })
    }
}

fn validate_delimiter(input: &Input, delimiter: char) -> Result<u8> {
    if delimiter.is_ascii() && !delimiter.is_alphanumeric() && !"\"\r\n.-".contains(delimiter) {
        return Ok(delimiter as u8);
    }
    Err(input.create_error(format!(
        "invalid `delimiter` {delimiter:?}: expected an ASCII character other than a letter, a \
         digit, a double quote, a line break, '.' or '-'"
    )))
}

/// Returns the decimal separator, if a cell of `records` determines it. A point takes precedence.
fn detect_decimal_separator(records: &[Record<'_>]) -> Option<Decimal> {
    let is_implied = |&separator: &Decimal| {
        let mut cells = records.iter().flat_map(|record| &record.cells);
        cells.any(|cell| {
            cell.contains(['.', ',']) && Decimal::infer_from_cell(cell) == Some(separator)
        })
    };
    [Decimal::Point, Decimal::Comma].into_iter().find(is_implied)
}
