//! Parsing JSON Lines: one object per line, whose keys are the columns.

use std::{borrow::Cow, fmt};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{
    Deserialize,
    de::{Deserializer, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    chunk::Chunk,
    data_file::MAX_COLUMN_COUNT,
    input::Input,
    kept_column::KeptColumn,
    text::{BlockReader, TextBlock},
};
use crate::{
    Result, Table,
    error::quote_text,
    parallel,
    table::{Cells, DeclaredType, SourceMap},
};

/// A block has at most about this many cells, even if its rows omit most keys.
const MAX_BLOCK_CELL_COUNT: usize = 1 << 24;

/// The keys of all objects, in order of first occurrence.
pub(super) type ColumnNames = IndexSet<String, RandomState>;

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The unparsed members of one object.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Calls `consume_row` with the line number and the members of each object in `block`.
fn visit_rows(
    input: &Input,
    block: &TextBlock,
    mut consume_row: impl FnMut(u64, Members<'_>) -> Result<(), String>,
) -> Result<()> {
    for (line_number, line) in (block.first_line_number..).zip(block.decode_text().lines()) {
        let line = line.trim().trim_start_matches('\u{feff}');
        let result = match serde_json::from_str(line) {
            _ if line.is_empty() => Ok(()),
            Ok(members) => consume_row(line_number, members),
            Err(error) => match serde_json::from_str(&replace_non_finite(line)) {
                Ok(members) => consume_row(line_number, members),
                Err(_) => Err(format!("expected one JSON object on each line: {error}")
                    .replace(" line 1 ", " ")),
            },
        };
        result.map_err(|message| input.create_line_error(line_number, message))?;
    }
    Ok(())
}

/// Replaces the literals `NaN` and `Infinity`, which Python writes, with `null`.
fn replace_non_finite(line: &str) -> String {
    let mut is_in_string = false;
    let replace_literals = |piece: &str| {
        let was_in_string = is_in_string;
        let backslash_count = piece.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        is_in_string ^= backslash_count % 2 == 0;
        match was_in_string {
            true => piece.to_owned(),
            false => piece
                .replace("-Infinity", "null")
                .replace("Infinity", "null")
                .replace("NaN", "null"),
        }
    };
    line.split_inclusive('"').map(replace_literals).collect()
}

/// Returns a reader of `input`, which must be seekable, for rows of `column_count` columns.
pub(super) fn open_blocks(input: &Input, column_count: usize) -> Result<BlockReader> {
    let mut reader = BlockReader::new(input, Box::new(input.open_file()?));
    reader.block_size = reader.block_size.min(3 * MAX_BLOCK_CELL_COUNT / column_count.max(1));
    Ok(reader)
}

/// Adds the keys in `input` to `names`. Any row may have a key that the others omit.
pub(super) fn collect_names(
    input: &Input,
    names: &mut ColumnNames,
    thread_count: usize,
) -> Result<()> {
    let scan_block = |block: Result<TextBlock>| {
        let mut block_names = ColumnNames::default();
        visit_rows(input, &block?, |_, Members(members)| {
            for (position, (Text(key), _)) in members.iter().enumerate() {
                if find_column(&block_names, key, position).is_none() {
                    block_names.insert(key.trim().into());
                }
            }
            Ok(())
        })?;
        Ok(block_names)
    };
    parallel::run_pipeline(
        thread_count,
        open_blocks(input, 1)?,
        scan_block,
        |block_names: Result<_>| {
            names.extend(block_names?);
            match names.len() > MAX_COLUMN_COUNT {
                true => Err(input.create_error(format!(
                    "more than {MAX_COLUMN_COUNT} columns; use LIBSVM for sparse data"
                ))),
                false => Ok(()),
            }
        },
    )
}

/// Returns the index of `key`, which is usually its `position` in the object.
fn find_column(names: &ColumnNames, key: &str, position: usize) -> Option<usize> {
    match names.get_index(position) {
        Some(name) if name == key => Some(position),
        _ => names.get_index_of(key.trim()),
    }
}

/// Parses `block`, and retains the exact values of the columns at `kept_indices`.
pub(super) fn parse_block(
    input: &Input,
    names: &ColumnNames,
    block: &TextBlock,
    kept_indices: &[usize],
) -> Result<Chunk> {
    let (mut columns, mut source_map) = (vec![Cells::default(); names.len()], SourceMap::default());
    let mut kept_cells = vec![Vec::new(); kept_indices.len()];
    visit_rows(input, block, |line_number, Members(members)| {
        let row = source_map.positions.len();
        kept_cells.iter_mut().for_each(|cells| cells.push(None));
        for (position, (Text(key), value)) in members.iter().enumerate() {
            let column =
                find_column(names, key, position).ok_or("the file changed while it was read")?;
            if columns[column].len() > row {
                return Err(format!("the object has two keys named {}", quote_text(key)));
            }
            let text = append_value(&mut columns[column], value.get())?;
            let kept_columns =
                kept_cells.iter_mut().zip(kept_indices).filter(|(_, index)| **index == column);
            kept_columns.for_each(|(cells, _)| cells[row] = text.as_deref().map(String::from));
        }
        columns.iter_mut().filter(|cells| cells.len() == row).for_each(|cells| cells.push(""));
        source_map.positions.push(line_number);
        Ok(())
    })?;
    Ok(Chunk {
        table: Table::from_columns(names.iter().cloned().collect(), columns, source_map),
        sparse: None,
        kept_columns: kept_cells
            .into_iter()
            .map(|cells| KeptColumn::from_text(cells.into_iter()))
            .collect(),
    })
}

/// Appends the value whose JSON text is `json`. Returns its exact text, or `None` for a null.
fn append_value<'a>(cells: &mut Cells, json: &'a str) -> Result<Option<Cow<'a, str>>, String> {
    match json.as_bytes().first() {
        Some(b'"') => {
            let Text(text) = serde_json::from_str(json).map_err(|error| error.to_string())?;
            cells.push(text.trim());
            return Ok(Some(text));
        }
        Some(b'[' | b'{') => {
            cells.declared_type = DeclaredType::Nested;
            cells.push("");
        }
        Some(b'n') => cells.push(""),
        _ => cells.push_number_text(json),
    }
    Ok((json != "null").then_some(json.into()))
}
