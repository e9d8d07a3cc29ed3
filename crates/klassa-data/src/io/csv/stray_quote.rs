//! Distinguishing a stray quote from one that opens a cell with line breaks.

use foldhash::HashSet;

use super::record::{Record, is_typed_value};

/// What the cells of a column look like in the first rows.
pub(in crate::io) enum ColumnProfile {
    /// Numbers or dates.
    Typed,
    /// A few repeating values.
    Levels(HashSet<String>),
    /// Any text.
    Free,
}

impl ColumnProfile {
    fn accepts_cell(&self, text: &str) -> bool {
        match self {
            Self::Typed => is_typed_value(text),
            Self::Levels(levels) => levels.contains(text),
            Self::Free => true,
        }
    }
}

pub(super) fn profile_columns(body: &[Record<'_>], column_count: usize) -> Vec<ColumnProfile> {
    let profile_column = |column| {
        let cells = body.iter().map(|record| record.get_cell(column));
        if cells.clone().all(is_typed_value) && cells.clone().any(|cell| !cell.is_empty()) {
            return ColumnProfile::Typed;
        }
        let levels: HashSet<_> = cells.collect();
        match 4 * levels.len() <= body.len() {
            true => ColumnProfile::Levels(levels.into_iter().map(String::from).collect()),
            false => ColumnProfile::Free,
        }
    };
    (0..column_count).map(profile_column).collect()
}

/// Returns whether the quote at the start of `text`, in `column`, is an ordinary character: each
/// line that it would enclose is a complete row that resembles the first rows.
///
/// `cell_length` is the size of the quoted cell with its terminator, or `None` if it is malformed.
#[cold]
pub(super) fn is_stray_quote(
    text: &str,
    cell_length: Option<usize>,
    column: usize,
    delimiter: u8,
    profiles: &[ColumnProfile],
) -> bool {
    // Files with tabs or bars are often written with no quoting.
    let may_lack_quoting = b"\t|".contains(&delimiter);
    let has_evidence = profiles
        .iter()
        .enumerate()
        .any(|(index, profile)| index != column && !matches!(profile, ColumnProfile::Free));
    if profiles.len() < 2
        || column >= profiles.len()
        || !(may_lack_quoting || (has_evidence && cell_length.is_some()))
    {
        return false;
    }
    let (mut offset, mut line_count, mut match_count) = (0, 0, 0);
    for line in text.split_inclusive('\n') {
        if offset >= cell_length.unwrap_or(1) {
            break;
        }
        let first_column = if offset == 0 { column } else { 0 };
        offset += line.len();
        let cells = line.split(char::from(delimiter));
        if first_column + cells.clone().count() != profiles.len() {
            return false;
        }
        let is_accepted = |(index, cell): (usize, &str)| {
            index == column || profiles[index].accepts_cell(cell.trim())
        };
        line_count += 1;
        match_count += usize::from((first_column..).zip(cells).all(is_accepted));
    }
    5 * match_count >= 4 * line_count
}
