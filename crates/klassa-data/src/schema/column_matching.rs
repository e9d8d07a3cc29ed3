//! Matching the columns of a model with those of new data.

use std::borrow::Cow;

use crate::{
    error::{Result, quote_text},
    table::{HeaderlessLayout, Table},
};

/// How a model's columns are found in new data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ColumnMatching {
    /// An array or a sparse matrix of `column_count` columns is used without encoding. In a LIBSVM
    /// file, its first column has the index `index_base`. If `is_base_fixed`, as in a format-1 model,
    /// a file whose last index is `column_count` does not change a base of 0.
    Passthrough { column_count: usize, index_base: u32, is_base_fixed: bool },
    /// By index, as in an array.
    ByIndex,
    /// By name.
    ByName,
    /// By position in a file with no header.
    Headerless(HeaderlessLayout),
}

/// Returns the index in `table` of the model's column `name`.
///
/// Columns usually keep their order, and a full search for each of thousands would be slow, so the
/// search begins at `start_index`. `is_model_column` tests whether the model has a given name.
pub(crate) fn find_named_column(
    table: &Table,
    name: &str,
    matching: ColumnMatching,
    start_index: usize,
    is_model_column: impl Fn(&str) -> bool,
) -> Result<usize> {
    let name = translate_positional_name(table, name, matching)?;
    let index = match table.names[start_index..].iter().position(|candidate| *candidate == name) {
        Some(offset) => start_index + offset,
        None => table.find_column(&name)?,
    };
    // An inexact match must not be another of the model's columns.
    if table.names[index] != name && is_model_column(&table.names[index]) {
        return Err(table.create_error(format!("no column named {}", quote_text(&name))));
    }
    Ok(index)
}

/// Adjusts a positional `name` for a headerless file that lacks the label column.
fn translate_positional_name<'a>(
    table: &Table,
    name: &'a str,
    matching: ColumnMatching,
) -> Result<Cow<'a, str>> {
    let (ColumnMatching::Headerless(expected), Some(actual)) =
        (matching, table.get_headerless_layout())
    else {
        return Ok(name.into());
    };
    match (expected.label_position, name.parse::<usize>()) {
        _ if actual.column_count == expected.column_count => Ok(name.into()),
        (Some(label_position), Ok(position))
            if actual.column_count + 1 == expected.column_count =>
        {
            Ok((position - usize::from(position > label_position)).to_string().into())
        }
        _ => Err(table.create_error(format!(
            "{} columns and no header, but the training file had {} columns",
            actual.column_count, expected.column_count
        ))),
    }
}
