//! Parsing LIBSVM rows, `label index:value …`, into a sparse matrix.

use foldhash::HashSet;

use super::{chunk::Chunk, input::Input, text::TextBlock};
use crate::{
    Csr, Result, Table,
    csr::{MAX_SPARSE_COLUMN_COUNT, SparseSource},
    error::quote_text,
    table::{Cells, SourceMap},
};

/// The name of the column of row weights in the table of a chunk.
pub(super) const WEIGHT_COLUMN: &str = "weight";

/// The variant of the format that a file uses.
#[derive(Clone, Copy)]
pub(super) struct LibsvmDialect {
    /// Whether a first token with a colon is `label:weight`, and not an entry of an unlabelled row.
    pub has_weights: bool,
    pub declared_base: Option<u32>,
}

/// Returns whether the rows in `prefix` start with `label:weight`, as XGBoost writes them.
pub(super) fn detect_weights(prefix: &str) -> bool {
    let parse_index = |token: &str| {
        token.split_once(':')?.0.parse::<u32>().ok().filter(|_| !token.starts_with('+'))
    };
    let (mut heads, mut later_indices, mut row_count) = (HashSet::default(), HashSet::default(), 0);
    let (mut plain_labels, mut has_non_unit_weight, mut is_evident) =
        (HashSet::default(), false, false);
    for line in prefix.lines().map(strip_comment).filter(|line| !line.is_empty()) {
        let mut tokens = line.split_whitespace();
        let first_token = tokens.next().unwrap_or("");
        let Some((head, weight)) = first_token.split_once(':').filter(|(head, _)| *head != "qid")
        else {
            plain_labels.insert(first_token.parse::<u32>().ok());
            continue;
        };
        let Some(weight) = weight.parse::<f64>().ok().filter(|&weight| weight >= 0.0) else {
            return false;
        };
        let indices: Vec<_> = tokens.filter_map(parse_index).collect();
        // Entries are normally sorted, so a first token that breaks the order is not one.
        let breaks_order =
            |index| indices.first().is_some_and(|&next| next <= index) && indices.is_sorted();
        is_evident |= parse_index(first_token).is_none_or(breaks_order);
        has_non_unit_weight |= weight != 1.0;
        heads.insert(head.parse::<u32>().ok());
        later_indices.extend(indices.into_iter().map(Some));
        row_count += 1;
    }
    // A few values that only ever come first are classes, unless they are a one-hot encoding.
    let has_class_heads =
        (2..=row_count / 4).contains(&heads.len()) && heads.is_disjoint(&later_indices);
    // If every row so far has a plain label, a later first token is not an entry either.
    let is_labelled = row_count == 0 && !plain_labels.is_empty();
    is_evident
        || is_labelled
        || (has_non_unit_weight && (has_class_heads || heads.is_subset(&plain_labels)))
}

/// Returns whether the first line of `prefix` that has more than a label is a LIBSVM row.
pub(super) fn matches_syntax(prefix: &str) -> bool {
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let first_row =
        prefix.lines().map(strip_comment).find(|line| !line.is_empty() && !is_number(line));
    let mut tokens = first_row.unwrap_or("").split_whitespace().skip(1).take(3).peekable();
    // `u128` accepts out-of-range indices, which `parse_entry` then reports.
    let is_entry = |token: &str| {
        token.split_once(':').is_some_and(|(index, value)| {
            index == "qid" || (index.parse::<u128>().is_ok() && is_number(value))
        })
    };
    tokens.peek().is_some() && tokens.all(is_entry)
}

/// Parses `block`, skipping comments and `qid:` entries. Unless the base is declared, indices are
/// one-based if index 0 does not occur.
pub(super) fn parse_block(
    input: &Input,
    dialect: LibsvmDialect,
    block: &TextBlock,
) -> Result<Chunk> {
    let (mut row_offsets, mut entries) = (vec![0], Vec::new());
    let (mut labels, mut weights, mut source_map) =
        (Cells::default(), Cells::default(), SourceMap::default());
    for (line_number, line) in (block.first_line_number..)
        .zip(block.decode_text().lines().map(strip_comment))
        .filter(|(_, line)| !line.is_empty())
    {
        let (label, weight) = parse_row(line, dialect, &mut entries)
            .map_err(|message| input.create_line_error(line_number, message))?;
        labels.push(label);
        weights.push(weight);
        row_offsets.push(entries.len());
        source_map.positions.push(line_number);
    }
    let index_base =
        dialect.declared_base.unwrap_or_else(|| entries.iter().all(|&(index, _)| index > 0).into());
    entries.iter_mut().for_each(|(index, _)| *index -= index_base);
    let column_count = entries.iter().map(|&(index, _)| index as usize + 1).max().unwrap_or(0);
    let names = vec!["label".into(), WEIGHT_COLUMN.into()];
    let table = Table::from_columns(names, vec![labels, weights], source_map.clone());
    let is_base_declared = dialect.declared_base.is_some();
    let file =
        Some(SparseSource { source_map, index_base, is_base_declared, first_chunk_range: None });
    Ok(Chunk {
        table,
        sparse: Some(Csr { column_count, row_offsets, entries, file }),
        kept_columns: Vec::new(),
    })
}

/// Removes a `#` comment and surrounding whitespace. A `#` in a label, as in `C#`, is retained.
fn strip_comment(line: &str) -> &str {
    let starts_comment = |&offset: &usize| {
        let preceding_text = line[..offset].trim_start();
        preceding_text.is_empty() || preceding_text.contains([' ', '\t'])
    };
    let comment_offset = line.match_indices('#').map(|(offset, _)| offset).find(starts_comment);
    line[..comment_offset.unwrap_or(line.len())].trim()
}

/// Appends the entries of `line` to `entries`, sorted by index. Returns the label, which may be empty,
/// and the weight.
fn parse_row<'a>(
    line: &'a str,
    dialect: LibsvmDialect,
    entries: &mut Vec<(u32, f32)>,
) -> Result<(&'a str, &'a str), String> {
    let mut tokens = line.split_whitespace().peekable();
    let is_head =
        |token: &&str| !token.contains(':') || (dialect.has_weights && !token.starts_with("qid:"));
    let head = tokens.next_if(is_head).unwrap_or("");
    let (label, weight) = head.split_once(':').unwrap_or((head, "1"));
    if label.contains([',', ';']) {
        return Err(format!(
            "{} is not a single label; expected a LIBSVM row, `label index:value …`",
            quote_text(label)
        ));
    }
    let row_offset = entries.len();
    for token in tokens {
        entries.extend(parse_entry(token)?);
    }
    let row_entries = &mut entries[row_offset..];
    row_entries.sort_by_key(|&(index, _)| index);
    match row_entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(duplicates) => Err(format!("duplicate index {}", duplicates[0].0)),
        None if dialect.declared_base == Some(1)
            && row_entries.first().is_some_and(|entry| entry.0 == 0) =>
        {
            Err("index 0, but the index base is 1".into())
        }
        None => Ok((label, weight)),
    }
}

/// Parses an `index:value` pair. Returns `None` for a query identifier.
fn parse_entry(token: &str) -> Result<Option<(u32, f32)>, String> {
    let format_syntax_error = || format!("{} is not an index:value pair", quote_text(token));
    let (index, value) = token.split_once(':').ok_or_else(format_syntax_error)?;
    if index == "qid" {
        return Ok(None);
    }
    match (index.parse::<u128>(), value.parse::<f32>()) {
        (Ok(index), _) if index >= MAX_SPARSE_COLUMN_COUNT as u128 => Err(format!(
            "index {index} is too large: indices must be less than {MAX_SPARSE_COLUMN_COUNT}"
        )),
        (Ok(index), Ok(value)) if value.is_finite() => Ok(Some((index as u32, value))),
        (Ok(_), Ok(_)) => {
            Err(format!("{}: values must be finite and less than 3.4e38", quote_text(token)))
        }
        _ => Err(format_syntax_error()),
    }
}
