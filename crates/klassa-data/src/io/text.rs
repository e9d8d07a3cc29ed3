//! Splitting a byte stream into text blocks at row boundaries.

use std::{borrow::Cow, io::Read};

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr_iter, memrchr};

use super::input::{ByteStream, Input};
use crate::{Error, Result};

/// Maximum size of one row in bytes, excluding its line ending.
const MAX_ROW_SIZE: usize = 64 << 20;

/// Bytes that are read for format and dialect detection. The prefix grows beyond this size until it
/// has [`MIN_PREFIX_LINE_COUNT`] lines.
const PREFIX_SIZE: usize = 64 * 1024;

const MIN_PREFIX_LINE_COUNT: usize = 8;

/// The control character with which DOS programs terminate a file.
const DOS_END_OF_FILE: u8 = 0x1a;

/// Complete rows, each terminated by a line feed.
pub(super) struct TextBlock {
    bytes: Vec<u8>,
    /// One-based line number of the first row.
    pub first_line_number: u64,
}

impl TextBlock {
    pub fn decode_text(&self) -> Cow<'_, str> {
        decode_text(&self.bytes)
    }

    pub fn count_lines(&self) -> usize {
        count_lines(&self.bytes)
    }
}

/// Decodes `bytes` as UTF-8, and invalid UTF-8 sequences as Windows-1252.
fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    let decode_chunk = |chunk: std::str::Utf8Chunk<'_>| {
        chunk.valid().to_owned() + &WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0
    };
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.utf8_chunks().map(decode_chunk).collect(), Cow::Borrowed)
}

pub(super) fn count_lines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

/// Returns the offset of the last line feed that terminates a row.
type RowEndFinder = Box<dyn Fn(&[u8]) -> Option<usize> + Send>;

/// An iterator over the text blocks of a stream. It yields at least one item.
pub(super) struct BlockReader {
    input: Input,
    /// `None` after the end of the stream.
    stream: Option<ByteStream>,
    buffer: Vec<u8>,
    /// Line number of the first byte in `buffer`.
    line_number: u64,
    is_finished: bool,
    /// By default every line feed terminates a row. In CSV, a quoted cell may contain one.
    pub find_last_row_end: RowEndFinder,
    /// Maximum bytes per block, unless a single row is longer.
    pub block_size: usize,
}

impl BlockReader {
    pub fn new(input: &Input, stream: ByteStream) -> Self {
        let decoder =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
        Self {
            input: input.clone(),
            stream: Some(Box::new(decoder)),
            buffer: Vec::new(),
            line_number: 1,
            is_finished: false,
            find_last_row_end: Box::new(|bytes| memrchr(b'\n', bytes)),
            block_size: PREFIX_SIZE,
        }
    }

    /// Returns the first lines without consuming them: `skipped_line_count` lines, followed by
    /// enough for format detection. The result contains a NUL character if the data is binary.
    pub fn peek_lines(&mut self, skipped_line_count: usize) -> Result<String> {
        let min_line_count = skipped_line_count.saturating_add(MIN_PREFIX_LINE_COUNT);
        self.fill_buffer(PREFIX_SIZE)?;
        while self.stream.is_some()
            && count_lines(&self.buffer) < min_line_count
            && self.buffer.len() <= MAX_ROW_SIZE
            && !self.buffer.contains(&0)
        {
            self.fill_buffer((2 * self.buffer.len()).min(MAX_ROW_SIZE + 2))?;
        }
        match memrchr(b'\n', &self.buffer) {
            Some(last_offset) => Ok(decode_text(&self.buffer[..=last_offset]).into()),
            None if self.buffer.contains(&0) => Ok("\0".into()),
            None => Err(self.create_row_size_error()),
        }
    }

    /// Discards the lines before `line_number`, which must be within the peeked lines.
    pub fn skip_to_line(&mut self, line_number: u64) {
        let last_offset = memchr_iter(b'\n', &self.buffer).take(line_number as usize - 1).last();
        self.buffer.drain(..last_offset.map_or(0, |offset| offset + 1));
        self.line_number = line_number;
    }

    /// Reads until the buffer has `target_size` bytes or the stream ends. Every line in the buffer
    /// then ends in a line feed, including the last line of the stream.
    fn fill_buffer(&mut self, target_size: usize) -> Result<()> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        let previous_size = self.buffer.len();
        let expected_byte_count = target_size.saturating_sub(previous_size);
        self.buffer.reserve(expected_byte_count + 1);
        let byte_count = (stream.take(expected_byte_count as u64).read_to_end(&mut self.buffer))
            .map_err(|cause| self.input.wrap_io_error(cause))?;
        if byte_count < expected_byte_count {
            self.stream = None;
            self.buffer.pop_if(|byte| *byte == DOS_END_OF_FILE);
            let is_at_line_start = self.buffer.is_empty() && self.line_number > 1;
            if self.buffer.last() != Some(&b'\n') && !is_at_line_start {
                self.buffer.push(b'\n');
            }
        }
        normalize_line_endings(&mut self.buffer[previous_size.saturating_sub(1)..]);
        Ok(())
    }

    fn create_row_size_error(&self) -> Error {
        let message = format!(
            "the row is longer than {} MB, or has an unterminated quoted cell",
            MAX_ROW_SIZE >> 20
        );
        self.input.create_line_error(self.line_number, message)
    }

    fn read_block(&mut self) -> Result<TextBlock> {
        let mut search_size = self.block_size;
        let end_offset = loop {
            self.fill_buffer(search_size)?;
            if self.stream.is_none() && self.buffer.len() <= search_size {
                self.is_finished = true;
                break self.buffer.len();
            }
            match (self.find_last_row_end)(&self.buffer[..search_size]) {
                Some(offset) => break offset + 1,
                None if search_size <= MAX_ROW_SIZE => {
                    search_size = (2 * search_size).min(MAX_ROW_SIZE + 1)
                }
                None if self.buffer[MAX_ROW_SIZE..search_size] == *b"\r" => search_size += 1,
                None => return Err(self.create_row_size_error()),
            }
        };
        let remainder = self.buffer.split_off(end_offset);
        let bytes = std::mem::replace(&mut self.buffer, remainder);
        let block = TextBlock { bytes, first_line_number: self.line_number };
        self.line_number += block.count_lines() as u64;
        Ok(block)
    }
}

/// Replaces each carriage return that is not part of a CRLF with a line feed. The last byte is
/// unchanged, since its successor is unknown.
fn normalize_line_endings(bytes: &mut [u8]) {
    let is_bare = |&offset: &usize| bytes.get(offset + 1).is_some_and(|&next| next != b'\n');
    for offset in memchr_iter(b'\r', bytes).filter(is_bare).collect::<Vec<_>>() {
        bytes[offset] = b'\n';
    }
}

impl Iterator for BlockReader {
    type Item = Result<TextBlock>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_finished).then(|| self.read_block().inspect_err(|_| self.is_finished = true))
    }
}
