//! Delimiter detection.

use super::record::{DETECTION_RECORD_COUNT, ExpectedNames, Record, compute_mode, parse_records};

/// In increasing priority for ties: a comma may be a decimal separator, and a space may be in a cell.
const CANDIDATE_DELIMITERS: [u8; 5] = *b" ,|;\t";

/// Number of leading records that are searched for an expected column name.
const NAME_SEARCH_RECORD_COUNT: usize = 20;

/// Returns the delimiter of Excel's `sep=` directive, if that is the first line of `text`.
pub(super) fn parse_delimiter_directive(text: &str) -> Option<char> {
    let first_line = text.lines().next()?;
    match first_line.trim_end_matches('\r').trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, ..] => Some((*delimiter).into()),
        _ => None,
    }
}

/// Returns the best delimiter for `text`. The first criterion is an expected name in a row of about
/// the modal width, and the second is the number of rows that have the modal width.
pub(super) fn detect_delimiter(text: &str, expected_names: &ExpectedNames) -> u8 {
    let score_delimiter = |&delimiter: &u8| {
        let records = parse_records(text, delimiter, 1, DETECTION_RECORD_COUNT);
        let (modal_width, frequency) =
            compute_mode(records.iter().map(|record| record.cells.len()));
        let is_header_candidate = |record: &Record<'_>| {
            record.trimmed_len() <= modal_width
                && 2 * record.trimmed_len() > modal_width
                && record.cells.iter().any(|cell| expected_names.matches_cell(cell))
        };
        let has_expected_name =
            records.iter().take(NAME_SEARCH_RECORD_COUNT).any(is_header_candidate);
        // Text cells contain spaces, so a space must give the modal width in about 90% of the rows.
        let is_consistent =
            modal_width > 1 && (delimiter != b' ' || 10 * (frequency + 3) >= 9 * records.len());
        let consistent_row_count = if is_consistent { frequency } else { 0 };
        (has_expected_name, consistent_row_count, modal_width > 1 || delimiter == b',')
    };
    CANDIDATE_DELIMITERS.into_iter().max_by_key(score_delimiter).unwrap_or(b',')
}
