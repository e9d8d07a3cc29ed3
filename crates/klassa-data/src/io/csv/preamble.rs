//! Detection of titles and comments that precede the table.

use super::{
    header::{has_expected_name, has_text_above_typed_column, is_header},
    record::{ExpectedNames, Record, compute_mode, is_typed_value},
};

const COMMENT_PREFIXES: [&str; 3] = ["#", "%", "//"];

/// Returns the number of leading `records` that precede the table. It is less than `records.len()`,
/// which must be at least 1.
pub(super) fn count_preamble_records(
    records: &[Record<'_>],
    expected_names: &ExpectedNames,
) -> usize {
    let (modal_length, _) = compute_mode(records.iter().map(Record::trimmed_len));
    let (modal_width, _) = compute_mode(records.iter().map(|record| record.cells.len()));
    let is_preamble = |&index: &usize| {
        let (record, next, body) = (&records[index], &records[index + 1], &records[index + 2..]);
        let (length, non_empty_count) = (record.trimmed_len(), record.count_non_empty_cells());
        let has_modal_width = record.cells.len() == modal_width;
        let is_comment =
            COMMENT_PREFIXES.iter().any(|prefix| record.get_cell(0).starts_with(prefix));
        if non_empty_count > 1
            && !is_comment
            && has_expected_name(record, &records[index + 1..], expected_names)
        {
            return false;
        }
        let is_title = non_empty_count == 1
            && modal_length > 1
            && (record.cells.len() < modal_width || !is_typed_value(record.get_cell(length - 1)));
        let has_irregular_length = length != modal_length
            && length + 1 != modal_length
            && !(has_modal_width && length > modal_length);
        let precedes_complete_header = || {
            next.trimmed_len() >= modal_length
                && has_text_above_typed_column(next, body)
                && !next.has_typed_value()
        };
        is_title
            || (is_comment
                && (!has_modal_width || is_header(next, body, expected_names) && !body.is_empty()))
            || (has_irregular_length && 2 * non_empty_count <= modal_length && !has_modal_width)
            || ((has_irregular_length || non_empty_count < modal_length)
                && (precedes_complete_header() || has_expected_name(next, body, expected_names)))
    };
    (0..records.len() - 1).take_while(is_preamble).count()
}
