//! Formatting predictions as CSV.

use csv::{QuoteStyle, Terminator, WriterBuilder};
use klassa_data::OutputColumn;

use crate::Printable;

/// CSV text. Fields that need no quotes bypass [`csv::Writer`], which would take a quarter of the time
/// of writing probabilities.
#[derive(Default)]
struct CsvBuffer {
    bytes: Vec<u8>,
    record_start: usize,
}

impl CsvBuffer {
    #[inline]
    fn push_unquoted(&mut self, field: &str) {
        self.bytes.extend_from_slice(field.as_bytes());
        self.bytes.push(b',');
    }

    /// Spreadsheets in many locales split at semicolons, so a field that contains one is also quoted.
    fn push_text(&mut self, field: &str) {
        if !field.bytes().any(|byte| matches!(byte, b',' | b';' | b'"' | b'\r' | b'\n')) {
            return self.push_unquoted(field);
        }
        let mut builder = WriterBuilder::new();
        builder.quote_style(QuoteStyle::Always).terminator(Terminator::Any(b','));
        let mut writer = builder.buffer_capacity(256).from_writer(&mut self.bytes);
        writer.write_record([field]).expect("writing to a `Vec` cannot fail");
    }

    fn end_record(&mut self) {
        self.bytes.pop();
        // Readers skip a blank line.
        if self.bytes.len() == self.record_start {
            self.bytes.extend(b"\"\"");
        }
        self.bytes.push(b'\n');
        self.record_start = self.bytes.len();
    }
}

/// Formats the header row.
pub(super) fn format_header(column_names: &[String]) -> Vec<u8> {
    let mut buffer = CsvBuffer::default();
    column_names.iter().for_each(|name| buffer.push_text(&escape_text(name)));
    buffer.end_record();
    buffer.bytes
}

/// Formats one record per row: its escaped cells of `kept_columns`, then those of `columns`. The
/// names of a categorical column are replaced by `escaped_class_names`.
pub(super) fn format_records(
    kept_columns: &[Vec<String>],
    escaped_class_names: &[String],
    columns: &[OutputColumn<'_>],
) -> Vec<u8> {
    let (mut buffer, mut float_buffer) = (CsvBuffer::default(), zmij::Buffer::new());
    for row in 0..columns[0].row_count() {
        kept_columns.iter().for_each(|column| buffer.push_text(&column[row]));
        for column in columns {
            match column {
                OutputColumn::Categories(_, indices) => {
                    buffer.push_text(&escaped_class_names[indices[row]])
                }
                OutputColumn::Text(cells) => buffer.push_text(&escape_text(&cells[row])),
                OutputColumn::Numbers(count, values) => (values[row * count..][..*count].iter())
                    .for_each(|&value| buffer.push_unquoted(float_buffer.format_finite(value))),
            }
        }
        buffer.end_record();
    }
    buffer.bytes
}

/// Escapes terminal control characters and formulas in `text`.
pub(super) fn escape_text(text: &str) -> String {
    format!("{}{}", if is_formula(text) { "'" } else { "" }, Printable(text))
}

/// Prefixes an apostrophe to a formula. If `is_for_terminal`, also escapes control characters other
/// than tabs and line breaks.
pub(super) fn escape_kept_cell(text: &mut String, is_for_terminal: bool) {
    if is_formula(text) {
        text.insert(0, '\'');
    }
    if is_for_terminal && !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        let escape_piece = |piece: &str| {
            let content =
                piece.strip_suffix("\r\n").or(piece.strip_suffix(['\n', '\t'])).unwrap_or(piece);
            format!("{}{}", Printable(content), &piece[content.len()..])
        };
        *text = text.split_inclusive(['\n', '\t']).map(escape_piece).collect();
    }
}

/// Returns whether a spreadsheet would evaluate `text`.
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
        && text.len() > 1
        && !text.trim().parse::<f64>().is_ok_and(f64::is_finite)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn csv_reader_restores_every_field() {
        for fields in [&[""][..], &["", ""], &["a,b", "a;b", "\"q\"", "two\r\nlines", " é ", ""]] {
            let mut buffer = CsvBuffer::default();
            for _ in 0..2 {
                fields.iter().for_each(|field| buffer.push_text(field));
                buffer.end_record();
            }
            let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&*buffer.bytes);
            let records: Vec<_> = reader.into_records().map(Result::unwrap).collect();
            assert_eq!(records, [fields.to_vec(), fields.to_vec()]);
        }
    }
}
