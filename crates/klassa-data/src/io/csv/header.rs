//! Header detection and column names. In this module, `body` is the records below the candidate.

use foldhash::HashSet;

use super::record::{ExpectedNames, Record, compute_mode, is_typed_value};
use crate::{
    Hint, Result,
    error::quote_text,
    io::{data_file::DataFile, input::Input},
    parse::cell,
};

/// This many distinct integers in the first column are row names in any order.
const MIN_ROW_NAME_COUNT: usize = 50;

/// Returns whether `record` is a header rather than data.
pub(super) fn is_header(
    record: &Record<'_>,
    body: &[Record<'_>],
    expected_names: &ExpectedNames,
) -> bool {
    if is_column_index_sequence(record)
        || has_expected_name(record, body, expected_names)
        || has_text_above_typed_column(record, body)
    {
        return true;
    }
    // A cell that recurs in its column indicates data. One that is absent from a low-cardinality
    // column indicates a name.
    let (mut data_votes, mut header_votes) = (0, 0);
    for index in (0..record.trimmed_len()).filter(|&index| !is_typed_value(record.get_cell(index)))
    {
        let categories: HashSet<_> =
            body.iter().map(|row| cell::normalize_text(row.get_cell(index))).collect();
        if categories.contains(&cell::normalize_text(record.get_cell(index))) {
            data_votes += 1;
        } else if 4 * categories.len() <= body.len() && !categories.is_empty() {
            header_votes += 1;
        }
    }
    let has_typed_value = record.has_typed_value();
    if expected_names.are_positions() && (has_typed_value || header_votes == 0) {
        return false;
    }
    header_votes > data_votes
        || (header_votes == data_votes && (data_votes > 0 || !has_typed_value))
}

/// Returns whether the numbers in `record` are 0, 1, 2 and so on: a data frame's default names.
fn is_column_index_sequence(record: &Record<'_>) -> bool {
    let numbers: Vec<_> = record.cells.iter().filter_map(|cell| cell.parse::<f64>().ok()).collect();
    numbers.len() > 2
        && record.cells.iter().all(|cell| !cell.contains('.'))
        && (0..).zip(&numbers).all(|(index, &number)| number == f64::from(index))
}

/// Returns whether `record` has an expected name that does not recur in the same column of `body`,
/// except in a repetition of the entire record.
pub(super) fn has_expected_name(
    record: &Record<'_>,
    body: &[Record<'_>],
    expected_names: &ExpectedNames,
) -> bool {
    record.cells.iter().enumerate().any(|(index, cell)| {
        expected_names.matches_cell(cell)
            && body.iter().all(|row| row.get_cell(index) != cell || row.cells == record.cells)
    })
}

/// Returns whether `record` has text in a column that contains numbers or dates in `body`.
pub(super) fn has_text_above_typed_column(record: &Record<'_>, body: &[Record<'_>]) -> bool {
    // Concatenated files repeat their header.
    let rows: Vec<_> = body.iter().filter(|row| row.cells != record.cells).collect();
    (0..record.trimmed_len())
        .any(|index| !is_typed_value(record.get_cell(index)) && is_typed_column(&rows, index))
}

/// Returns whether the column is not empty and at least 95% of its cells are typed values.
fn is_typed_column(body: &[&Record<'_>], column_index: usize) -> bool {
    let cells = body.iter().map(|row| row.get_cell(column_index));
    cells.clone().any(|cell| !cell.is_empty())
        && 20 * cells.filter(|cell| !is_typed_value(cell)).count() <= body.len()
}

/// Returns the column names in `header`. Duplicate non-empty names are an error.
pub(super) fn parse_column_names(
    file: &DataFile,
    input: &Input,
    header: &Record<'_>,
    body: &[Record<'_>],
    delimiter: u8,
) -> Result<Vec<String>> {
    let (body_length, _) = compute_mode(body.iter().map(Record::trimmed_len));
    // Spreadsheets add or drop empty cells after the last named column.
    let column_count = header.trimmed_len().max(body_length.min(header.cells.len()));
    let mut names: Vec<String> =
        header.cells[..column_count].iter().map(|name| name.to_string()).collect();
    // NumPy writes the header as a comment.
    if let Some(name) = names[0].strip_prefix("# ")
        && file.target_column.as_ref() != Some(&names[0])
    {
        names[0] = name.trim().into();
    } else if names[0] == "#" && delimiter == b' ' && column_count == body_length + 1 {
        names.remove(0);
    }
    if has_row_names(names.len(), body, delimiter) {
        names.insert(0, String::new());
    }
    let mut unique_names = HashSet::default();
    match names.iter().find(|name| !name.is_empty() && !unique_names.insert(*name)) {
        Some(duplicate) => {
            let message = format!("the header has two columns named {}", quote_text(duplicate));
            let error = input.create_line_error(header.line_number, message);
            Err(error.with_hint(Hint::DisableHeader))
        }
        None => Ok(names),
    }
}

/// Returns whether each row starts with a name that has no header cell, as R writes them.
fn has_row_names(name_count: usize, body: &[Record<'_>], delimiter: u8) -> bool {
    let mut row_names = HashSet::default();
    let are_unique = body.iter().all(|row| row_names.insert(row.get_cell(0)));
    // An unquoted decimal comma also adds a cell, but its integer part does not keep increasing.
    let numbers: Option<Vec<i64>> = body.iter().map(|row| row.get_cell(0).parse().ok()).collect();
    let may_be_split_number = delimiter == b','
        && numbers.is_some_and(|numbers| !numbers.is_sorted() && body.len() < MIN_ROW_NAME_COUNT);
    let is_only_text_column = |row: &Record<'_>| {
        row.cells.iter().enumerate().all(|(index, cell)| is_typed_value(cell) == (index > 0))
    };
    compute_mode(body.iter().map(Record::trimmed_len)).0 == name_count + 1
        && body.iter().all(|row| row.cells.len() > name_count)
        && body.len() > 1
        && ((are_unique && !may_be_split_number) || body.iter().all(is_only_text_column))
}

/// Returns the names `1`, `2` and so on, for a table that starts with the data row `records[0]`.
pub(super) fn generate_positional_names(records: &[Record<'_>]) -> Vec<String> {
    let lengths = records.iter().map(|record| record.trimmed_len().min(records[0].cells.len()));
    (1..=lengths.max().unwrap_or(1)).map(|position| position.to_string()).collect()
}
