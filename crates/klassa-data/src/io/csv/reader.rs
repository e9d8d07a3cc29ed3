//! Parsing a block of delimited text into a table.

use std::borrow::Cow;

use super::{
    dialect::Dialect,
    repeated_header::find_repeated_headers,
    stray_quote::is_stray_quote,
    tokenizer::{Tokenizer, UnterminatedQuote},
};
use crate::{
    Decimal, Hint, Result, Table,
    io::{chunk::Chunk, input::Input, kept_column::KeptColumn, text::TextBlock},
    parse::decimal::normalize_number,
    table::{Cells, HeaderlessLayout, SourceMap, format},
};

/// Parses `block`, and retains the exact cells of the columns at `kept_indices`.
pub(in crate::io) fn parse_block(
    input: &Input,
    dialect: &Dialect,
    block: &TextBlock,
    kept_indices: &[usize],
) -> Result<Chunk> {
    let (text, column_count) = (block.decode_text(), dialect.column_names.len());
    let row_capacity = block.count_lines().min(text.len() / column_count);
    let mut columns: Vec<_> =
        (0..column_count).map(|_| Cells::with_capacity(row_capacity)).collect();
    let (mut source_map, mut row_starts) = (create_source_map(dialect), Vec::new());
    let mut tokenizer = Tokenizer::new(&text, dialect.delimiter, block.first_line_number);
    while !tokenizer.is_finished() {
        let (line_number, row_start) = (tokenizer.line_number, tokenizer);
        let create_error = |message: &str| input.create_line_error(line_number, message);
        let RowLength { cell_count, trimmed_length } =
            parse_row(&mut tokenizer, dialect, &mut columns)
                .map_err(|_| create_error("a quote opens in this row and is never closed"))?;
        // In a table of one column, a blank line is a missing value.
        if trimmed_length == 0 && (column_count > 1 || cell_count > 1) {
            let row_count = source_map.positions.len();
            columns.iter_mut().take(cell_count).for_each(|column| column.truncate(row_count));
            source_map.empty_row_count += usize::from(cell_count > 1);
        } else if cell_count < column_count || trimmed_length > column_count {
            let message = format_cell_count_mismatch(dialect, cell_count);
            return Err(create_error(&message).with_hint(Hint::SetLayout));
        } else {
            source_map.positions.push(line_number);
            row_starts.extend((!kept_indices.is_empty()).then_some(row_start));
        }
    }
    let mut table = Table::from_columns(dialect.column_names.clone(), columns, source_map);
    if dialect.has_header {
        drop_repeated_headers(input, &mut table, &mut row_starts)?;
    }
    let read_column = |&column: &usize| {
        KeptColumn::from_text(
            row_starts.iter().map(|&start| read_exact_cell(start, dialect, column)),
        )
    };
    Ok(Chunk { table, sparse: None, kept_columns: kept_indices.iter().map(read_column).collect() })
}

fn create_source_map(dialect: &Dialect) -> SourceMap {
    let layout =
        HeaderlessLayout { column_count: dialect.column_names.len(), label_position: None };
    let mut source_map = SourceMap::default();
    source_map.headerless_layout = (!dialect.has_header).then_some(layout);
    source_map.decimal = dialect.decimal_separator;
    source_map.has_semicolons = dialect.delimiter == b';';
    source_map
}

fn drop_repeated_headers(
    input: &Input,
    table: &mut Table,
    row_starts: &mut Vec<Tokenizer<'_>>,
) -> Result<()> {
    let header_rows = find_repeated_headers(input, table)?;
    if !header_rows.is_empty() {
        let rows: Vec<_> =
            (0..table.rows()).filter(|row| header_rows.binary_search(row).is_err()).collect();
        *row_starts = rows.iter().filter_map(|&row| row_starts.get(row).copied()).collect();
        *table = table.select_rows(&rows);
        table.source_map.iter_mut().for_each(|map| map.repeated_header_count = header_rows.len());
    }
    Ok(())
}

/// Returns the cell at `column` of the row at which `tokenizer` starts.
fn read_exact_cell<'a>(
    mut tokenizer: Tokenizer<'a>,
    dialect: &Dialect,
    column: usize,
) -> Option<Cow<'a, str>> {
    let mut start_offset = 0;
    for index in 0..=column {
        start_offset = tokenizer.offset;
        read_cell(&mut tokenizer, dialect, index).ok()?;
    }
    Some(tokenizer.get_exact_cell(start_offset))
}

/// Consumes the cell at `column`. A quote that would merge several rows is an ordinary character.
#[inline]
fn read_cell<'a>(
    tokenizer: &mut Tokenizer<'a>,
    dialect: &Dialect,
    column: usize,
) -> Result<Cow<'a, str>, UnterminatedQuote> {
    let start = *tokenizer;
    let cell = tokenizer.read_cell(true);
    let is_multiline = tokenizer.line_number > start.line_number + u64::from(tokenizer.is_row_end);
    if tokenizer.was_quoted && (is_multiline || cell.is_err()) {
        let cell_length = cell.is_ok().then(|| tokenizer.offset - start.offset);
        if is_stray_quote(
            start.get_remainder(),
            cell_length,
            column,
            dialect.delimiter,
            &dialect.column_profiles,
        ) {
            *tokenizer = start;
            return tokenizer.read_cell(false);
        }
    }
    cell
}

struct RowLength {
    cell_count: usize,
    /// The cell count, excluding trailing empty cells.
    trimmed_length: usize,
}

/// Appends the cells of the next row to `columns`. Excess cells are counted and discarded.
#[inline(always)]
fn parse_row(
    tokenizer: &mut Tokenizer<'_>,
    dialect: &Dialect,
    columns: &mut [Cells],
) -> Result<RowLength, UnterminatedQuote> {
    // If the comma is also the delimiter, it is a decimal separator only inside quotes, and a point
    // is a thousands separator. NUL then restricts the fast path to integers.
    let separator_byte = match (dialect.decimal_separator, dialect.delimiter) {
        (Some(Decimal::Comma), b',') => b'\0',
        (Some(Decimal::Comma), _) => b',',
        _ => b'.',
    };
    let comma_offset =
        if dialect.decimal_separator == Some(Decimal::Comma) { format::COMMA } else { 0 };
    let (mut cell_count, mut trimmed_length) = (0, 0);
    loop {
        let column = columns.get_mut(cell_count);
        cell_count += 1;
        if let Some((value, precision)) = tokenizer.read_decimal(separator_byte) {
            if let Some(column) = column {
                column.push_decimal((value, precision + comma_offset));
            }
            trimmed_length = cell_count;
        } else {
            let cell = read_cell(tokenizer, dialect, cell_count - 1)?;
            if let Some(column) = column {
                match normalize_number(&cell, dialect.decimal_separator) {
                    Some(number) => column.push_with_offset(&number, comma_offset),
                    None => column.push(&cell),
                }
            }
            if !cell.is_empty() {
                trimmed_length = cell_count;
            }
        }
        if tokenizer.is_row_end {
            return Ok(RowLength { cell_count, trimmed_length });
        }
    }
}

fn format_cell_count_mismatch(dialect: &Dialect, cell_count: usize) -> String {
    let reference_row = if dialect.has_header { "the header" } else { "the first row" };
    format!(
        "this row has {cell_count} cells, but {reference_row} has {} (delimiter {:?})",
        dialect.column_names.len(),
        char::from(dialect.delimiter)
    )
}
