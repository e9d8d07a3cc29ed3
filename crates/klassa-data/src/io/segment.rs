//! Splitting one file into segments, which are read sequentially and parsed in parallel.

use std::{io::Cursor, sync::Arc};

use super::{
    arrow::{self, ArrowSource, BatchSlice, ParquetFile},
    chunk::Chunk,
    csv::{self, Dialect},
    data_file::DataFile,
    format::{self, Contents},
    input::{ByteStream, Input},
    json_lines::{self, ColumnNames},
    libsvm::{self, LibsvmDialect},
    text::{BlockReader, TextBlock},
    workbook,
};
use crate::{Decimal, Result};

const MIN_BLOCK_SIZE: usize = 1024;

/// Bytes per text block: small enough to stay in cache from parsing to prediction.
const PREFERRED_BLOCK_SIZE: usize = 256 * 1024;

/// A block exceeds [`PREFERRED_BLOCK_SIZE`] if this many of the shortest possible rows do.
const WIDE_BLOCK_ROW_COUNT: usize = 64;

/// Assumed minimum size of a LIBSVM row, in bytes.
const MIN_LIBSVM_ROW_SIZE: usize = 32;

/// Consecutive rows of a file.
pub(super) enum Segment {
    Text(TextBlock),
    Batch(BatchSlice),
}

/// The segments of one file. There is at least one item.
pub(super) type Segments = Box<dyn Iterator<Item = Result<Segment>> + Send>;

enum Syntax {
    Csv(Dialect),
    /// The text of a worksheet, and a function from its line numbers to row numbers.
    Sheet(Dialect, Box<dyn Fn(u64) -> u64 + Send + Sync>),
    Libsvm(LibsvmDialect),
    JsonLines(Arc<ColumnNames>),
    Arrow(ArrowSource),
}

pub(super) struct SegmentParser {
    pub input: Input,
    syntax: Syntax,
}

/// Opens the `contents` of `input` in segments of at most about `max_row_count` rows. `json_names`
/// are the columns if it is JSON Lines.
pub(super) fn open_segments(
    file: &DataFile,
    mut input: Input,
    contents: Contents,
    json_names: &Arc<ColumnNames>,
    max_row_count: usize,
) -> Result<(Segments, SegmentParser)> {
    let slice_batches = |(source, batches): (ArrowSource, _)| -> (Segments, _) {
        let slices = source.slice_batches(batches, max_row_count);
        (Box::new(slices.map(|slice| slice.map(Segment::Batch))), Syntax::Arrow(source))
    };
    let (segments, syntax) = match contents {
        Contents::Text(stream) => open_text(file, &input, stream, max_row_count)?,
        Contents::Parquet => {
            let parquet_file = ParquetFile::open(&input)?;
            slice_batches((parquet_file.source.clone(), parquet_file.read_batches()?))
        }
        Contents::ArrowFile => slice_batches(arrow::open_ipc_file(&input)?),
        Contents::ArrowStream(stream) => slice_batches(arrow::open_ipc_stream(&input, stream)?),
        Contents::JsonLines => {
            let reader = json_lines::open_blocks(&input, json_names.len())?;
            (limit_blocks(reader, max_row_count, 8), Syntax::JsonLines(json_names.clone()))
        }
        Contents::Workbook => open_sheet(file, &mut input, max_row_count)?,
    };
    Ok((segments, SegmentParser { input, syntax }))
}

fn open_text(
    file: &DataFile,
    input: &Input,
    stream: ByteStream,
    max_row_count: usize,
) -> Result<(Segments, Syntax)> {
    let mut reader = BlockReader::new(input, stream);
    let prefix = reader.peek_lines(file.skipped_line_count.unwrap_or(0))?;
    format::validate_text_format(input, &prefix)?;
    if !format::is_libsvm(file, input, &prefix) {
        let dialect = Dialect::detect(file, input, &prefix)?;
        return Ok((open_delimited_blocks(reader, &dialect, max_row_count), Syntax::Csv(dialect)));
    }
    if let Some(index_base @ 2..) = file.index_base {
        return Err(input.create_error(format!("`index_base` must be 0 or 1, got {index_base}")));
    }
    let dialect = LibsvmDialect {
        has_weights: libsvm::detect_weights(&prefix),
        declared_base: file.index_base,
    };
    reader.block_size = PREFERRED_BLOCK_SIZE;
    Ok((limit_blocks(reader, max_row_count, MIN_LIBSVM_ROW_SIZE), Syntax::Libsvm(dialect)))
}

fn open_sheet(
    file: &DataFile,
    input: &mut Input,
    max_row_count: usize,
) -> Result<(Segments, Syntax)> {
    let mut sheet = workbook::read_sheet(file, input)?;
    let map_row = Box::new(sheet.create_row_mapper());
    let mut reader = BlockReader::new(input, Box::new(Cursor::new(sheet.text)));
    let prefix = reader.peek_lines(file.skipped_line_count.unwrap_or(0))?;
    let dialect = Dialect {
        decimal_separator: file.cell_options.decimal.or(Some(Decimal::Point)),
        column_profiles: Vec::new(),
        ..Dialect::detect(&file.clone().delimiter(','), input, &prefix)?
    };
    Ok((open_delimited_blocks(reader, &dialect, max_row_count), Syntax::Sheet(dialect, map_row)))
}

fn open_delimited_blocks(
    mut reader: BlockReader,
    dialect: &Dialect,
    max_row_count: usize,
) -> Segments {
    let (delimiter, min_row_size) = (dialect.delimiter, 2 * dialect.column_names.len());
    reader.skip_to_line(dialect.first_data_line);
    reader.find_last_row_end = Box::new(move |bytes| csv::find_last_row_end(bytes, delimiter));
    reader.block_size = PREFERRED_BLOCK_SIZE.max(WIDE_BLOCK_ROW_COUNT * min_row_size);
    limit_blocks(reader, max_row_count, min_row_size)
}

/// Reduces the block size of `reader` to that of `max_row_count` rows of `min_row_size` bytes.
fn limit_blocks(mut reader: BlockReader, max_row_count: usize, min_row_size: usize) -> Segments {
    reader.block_size =
        reader.block_size.min(max_row_count.saturating_mul(min_row_size).max(MIN_BLOCK_SIZE));
    Box::new(reader.map(|block| block.map(Segment::Text)))
}

impl SegmentParser {
    /// Returns the column names, or `None` for LIBSVM.
    pub fn list_column_names(&self) -> Option<Vec<String>> {
        match &self.syntax {
            Syntax::Csv(dialect) | Syntax::Sheet(dialect, _) => Some(dialect.column_names.clone()),
            Syntax::Libsvm(_) => None,
            Syntax::JsonLines(names) => Some(names.iter().cloned().collect()),
            Syntax::Arrow(source) => Some(source.names.clone()),
        }
    }

    /// Parses `segment`, and retains the exact cells of the columns at `kept_indices`.
    pub fn parse_segment(&self, segment: &Segment, kept_indices: &[usize]) -> Result<Chunk> {
        let input = &self.input;
        match (&self.syntax, segment) {
            (Syntax::Csv(dialect), Segment::Text(block)) => {
                csv::parse_block(input, dialect, block, kept_indices)
            }
            (Syntax::Sheet(dialect, map_row), Segment::Text(block)) => {
                let mut chunk = csv::parse_block(input, dialect, block, kept_indices)?;
                let positions =
                    chunk.table.source_map.iter_mut().flat_map(|map| &mut map.positions);
                positions.for_each(|position| *position = map_row(*position));
                Ok(chunk)
            }
            (Syntax::Libsvm(dialect), Segment::Text(block)) => {
                libsvm::parse_block(input, *dialect, block)
            }
            (Syntax::JsonLines(names), Segment::Text(block)) => {
                json_lines::parse_block(input, names, block, kept_indices)
            }
            (Syntax::Arrow(source), Segment::Batch(slice)) => {
                source.convert_slice(slice, kept_indices)
            }
            _ => unreachable!("a parser receives only the segments that were opened with it"),
        }
    }
}
