//! The source location of each row.

use std::sync::Arc;

use foldhash::HashMap;

use super::conventions::Conventions;
use crate::parse::decimal::Decimal;

/// A position has the line number in this many low bits, and the file index in the others.
const LINE_BIT_COUNT: u32 = 40;

/// Maps rows to their source, and records how the source was read.
#[derive(Clone, Debug, Default)]
pub(crate) struct SourceMap {
    /// The name of each file. Empty for rows selected from an in-memory table.
    file_names: Arc<[String]>,
    /// The line on which each row starts or, with no file, its original index.
    pub positions: Vec<u64>,
    /// The number of rows that were dropped because all their cells were empty.
    pub empty_row_count: usize,
    /// The number of rows that were dropped because they repeat the header.
    pub repeated_header_count: usize,
    /// The decimal separator with which the reader converted numbers.
    pub decimal: Option<Decimal>,
    /// Whether the delimiter is a semicolon, which is usual in locales with a decimal comma.
    pub has_semicolons: bool,
    /// `Some` if the file has no header.
    pub headerless_layout: Option<HeaderlessLayout>,
    /// For a later chunk of a file, the conventions of each column in the first chunk. All chunks
    /// follow those, so that they are read alike.
    pub first_chunk_conventions: Option<Arc<HashMap<String, Conventions>>>,
}

/// The column layout of a file with no header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct HeaderlessLayout {
    pub column_count: usize,
    /// The 1-based position of the label column.
    pub label_position: Option<usize>,
}

impl SourceMap {
    /// Creates a map of rows at `positions`, with no file.
    pub fn from_positions(positions: impl Iterator<Item = u64>) -> Self {
        let mut map = Self {
            positions: crate::huge_pages::allocate_vector(positions.size_hint().0),
            ..Self::default()
        };
        map.positions.extend(positions);
        map
    }

    /// Declares that the positions are line numbers in `file_names[file_index]`.
    pub fn assign_file(&mut self, file_names: Arc<[String]>, file_index: usize) {
        self.file_names = file_names;
        self.positions.iter_mut().for_each(|line| *line |= (file_index as u64) << LINE_BIT_COUNT);
    }

    /// Returns the name of the source, for an error about all rows.
    pub fn format_source_name(&self) -> Option<String> {
        match &*self.file_names {
            [] => None,
            [name] => Some(name.clone()),
            [first, others @ ..] => Some(format!("{first} and {} more", others.len())),
        }
    }

    pub fn get_line_number(&self, row: usize) -> u64 {
        self.positions[row] % (1 << LINE_BIT_COUNT)
    }

    /// Returns the map of `rows`.
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        Self {
            file_names: self.file_names.clone(),
            positions: rows.iter().map(|&row| self.positions[row]).collect(),
            first_chunk_conventions: self.first_chunk_conventions.clone(),
            ..*self
        }
    }

    pub fn append(&mut self, other: &Self) {
        self.positions.extend(&other.positions);
        self.empty_row_count += other.empty_row_count;
        self.repeated_header_count += other.repeated_header_count;
        self.decimal = self.decimal.or(other.decimal);
    }
}

/// Formats the location of `row` as `file:line` or, with no file, as its index.
pub(crate) fn format_row_location(source_map: Option<&SourceMap>, row: usize) -> String {
    match source_map.filter(|map| !map.file_names.is_empty()) {
        Some(map) => {
            let file_name = &map.file_names[(map.positions[row] >> LINE_BIT_COUNT) as usize];
            format!("{file_name}:{}", map.get_line_number(row))
        }
        None => format!("row {row}"),
    }
}
