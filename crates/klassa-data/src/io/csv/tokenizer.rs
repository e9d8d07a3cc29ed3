//! Splitting delimited text into cells as in RFC 4180, with whitespace allowed around a cell.
//!
//! Numbers are parsed in the same pass, which a general-purpose CSV parser cannot do.

use std::borrow::Cow;

use memchr::{memchr, memrchr};

use crate::{io::text::count_lines, parse::cell};

/// A quoted cell that spans a line break and is not terminated correctly. Accepting it would merge
/// many rows into one cell.
pub(super) struct UnterminatedQuote;

/// A cursor over text that ends with a line feed.
#[derive(Clone, Copy)]
pub(super) struct Tokenizer<'a> {
    text: &'a str,
    delimiter: u8,
    pub offset: usize,
    /// The line on which the next cell starts.
    pub line_number: u64,
    /// Whether the previous cell was the last of its row.
    pub is_row_end: bool,
    /// Whether the previous cell was quoted.
    pub was_quoted: bool,
}

fn is_padding(byte: u8, delimiter: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r') && (byte != delimiter || delimiter == b' ')
}

fn is_cell_terminator(byte: u8, delimiter: u8) -> bool {
    byte == delimiter || byte == b'\n' || (byte == b'\t' && delimiter == b' ')
}

/// Returns the offset of the quote that closes the one at `opening_offset`.
fn find_closing_quote(bytes: &[u8], opening_offset: usize) -> Option<usize> {
    let mut offset = opening_offset + 1;
    loop {
        offset += memchr(b'"', &bytes[offset..])?;
        if bytes.get(offset + 1) != Some(&b'"') {
            return Some(offset);
        }
        offset += 2;
    }
}

/// Returns the offset of the last line feed in `bytes` that is outside quotes.
pub(in crate::io) fn find_last_row_end(bytes: &[u8], delimiter: u8) -> Option<usize> {
    let (mut offset, mut row_end) = (0, None);
    loop {
        let quote_offset =
            memchr(b'"', &bytes[offset..]).map_or(bytes.len(), |index| offset + index);
        row_end =
            memrchr(b'\n', &bytes[offset..quote_offset]).map(|index| offset + index).or(row_end);
        if quote_offset == bytes.len() {
            return row_end;
        }
        let is_opening_quote = bytes[..quote_offset]
            .iter()
            .rfind(|&&byte| is_cell_terminator(byte, delimiter) || !is_padding(byte, delimiter))
            .is_none_or(|&byte| is_cell_terminator(byte, delimiter));
        offset = quote_offset + 1;
        if is_opening_quote {
            let Some(closing_offset) = find_closing_quote(bytes, quote_offset) else {
                return row_end;
            };
            offset = closing_offset + 1;
        }
    }
}

impl<'a> Tokenizer<'a> {
    pub fn new(text: &'a str, delimiter: u8, line_number: u64) -> Self {
        Self { text, delimiter, offset: 0, line_number, is_row_end: true, was_quoted: false }
    }

    pub fn is_finished(&self) -> bool {
        self.offset >= self.text.len()
    }

    /// Returns the text from the next cell onwards.
    pub fn get_remainder(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Returns the previous cell, which began at `start_offset`, with its whitespace.
    pub fn get_exact_cell(&self, start_offset: usize) -> Cow<'a, str> {
        let text = &self.text[start_offset..self.offset];
        let text = match self.delimiter {
            b' ' => text.trim(),
            _ if self.is_row_end => text.trim_end_matches(['\r', '\n']),
            _ => &text[..text.len() - 1],
        };
        let content = text.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        content
            .filter(|_| self.was_quoted)
            .map_or(text.into(), |content| content.replace("\"\"", "\"").into())
    }

    /// Consumes the next cell if it is exactly a plain decimal number with `decimal_separator`.
    /// Returns its value and its number of fractional digits.
    #[inline(always)]
    pub fn read_decimal(&mut self, decimal_separator: u8) -> Option<(f64, u8)> {
        let remainder = &self.text.as_bytes()[self.offset..];
        let (decimal, length) = cell::parse_decimal_prefix(remainder, decimal_separator)?;
        let (terminator_length, is_row_end) = match remainder[length..] {
            [byte, ..] if byte == self.delimiter && byte != b' ' => (1, false),
            [b'\n', ..] => (1, true),
            [b'\r', b'\n', ..] => (2, true),
            _ => return None,
        };
        self.offset += length + terminator_length;
        (self.is_row_end, self.was_quoted) = (is_row_end, false);
        self.line_number += u64::from(is_row_end);
        Some(decimal)
    }

    /// Consumes the next cell, and returns it without quotes or surrounding whitespace.
    /// Unless `has_quoting`, a quote is an ordinary character.
    pub fn read_cell(&mut self, has_quoting: bool) -> Result<Cow<'a, str>, UnterminatedQuote> {
        let (bytes, delimiter) = (self.text.as_bytes(), self.delimiter);
        let skip_padding = |offset: usize| {
            offset + bytes[offset..].iter().take_while(|&&byte| is_padding(byte, delimiter)).count()
        };
        let find_cell_end = |offset: usize| {
            let is_content = |&&byte: &&u8| !is_cell_terminator(byte, delimiter);
            offset + bytes[offset..].iter().take_while(is_content).count()
        };
        let start = skip_padding(self.offset);
        let (cell, end);
        self.was_quoted = has_quoting && bytes.get(start) == Some(&b'"');
        if self.was_quoted {
            let closing_offset = find_closing_quote(bytes, start).ok_or(UnterminatedQuote)?;
            let content = &self.text[start + 1..closing_offset];
            let line_break_count = count_lines(content.as_bytes()) as u64;
            end = find_cell_end(closing_offset);
            cell = match self.text[closing_offset + 1..end].trim() {
                "" if content.contains(['"', '\r']) => {
                    content.trim().replace("\"\"", "\"").replace("\r\n", "\n").into()
                }
                "" => content.trim().into(),
                _ if line_break_count > 0 => return Err(UnterminatedQuote),
                _ => self.text[start..end].trim().into(),
            };
            self.line_number += line_break_count;
        } else {
            end = find_cell_end(start);
            cell = self.text[start..end].trim().into();
        }
        let next_offset = if delimiter == b' ' { skip_padding(end) } else { end };
        self.is_row_end = bytes.get(next_offset).is_none_or(|&byte| byte == b'\n');
        let terminator_length = usize::from(self.is_row_end || delimiter != b' ');
        self.offset = (next_offset + terminator_length).min(bytes.len());
        self.line_number += u64::from(self.is_row_end);
        Ok(cell)
    }
}
