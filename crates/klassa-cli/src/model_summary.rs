//! Descriptions of a model that both `train` and `inspect` print.

use std::io::{self, Write};

use klassa::{Classifier, Column, Printable};

/// Maximum column count that a compact listing prints without grouping.
const MAX_UNGROUPED_COLUMN_COUNT: usize = 40;

/// Maximum width to which column names are padded.
const MAX_NAME_WIDTH: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnListing {
    /// One line per column.
    Full,
    /// In a wide table, adjacent columns with the same encoding share a line.
    Compact,
}

/// Formats the epochs that the weights of `model` are from, such as "epochs 5 and 36".
pub fn format_kept_epochs(model: &Classifier) -> String {
    let mut numbers: Vec<_> = model.kept_epochs().iter().map(usize::to_string).collect();
    let last = numbers.pop().unwrap_or_default();
    match numbers.is_empty() {
        true => format!("epoch {last}"),
        false => format!("epochs {} and {last}", numbers.join(", ")),
    }
}

/// Formats the member count and architecture, such as `6 networks of 80-128-128-2`.
pub fn format_networks(model: &Classifier) -> String {
    match model.members() {
        1 => model.architecture().to_string(),
        member_count => format!("{member_count} networks of {}", model.architecture()),
    }
}

/// Writes the encoding of each column of `model`.
pub fn write_columns(
    output: &mut impl Write,
    model: &Classifier,
    listing: ColumnListing,
) -> io::Result<()> {
    let columns = model.columns();
    match columns.len() {
        0 => writeln!(output, "columns   {} numeric, not scaled", model.count_features())?,
        column_count => writeln!(output, "columns   {column_count}")?,
    }
    let is_grouped =
        listing == ColumnListing::Compact && columns.len() > MAX_UNGROUPED_COLUMN_COUNT;
    let lines: Vec<_> = columns
        .chunk_by(|left, right| is_grouped && left.coding.to_string() == right.coding.to_string())
        .map(|group| (format_group_name(group), &group[0].coding))
        .collect();
    let max_name_length = lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let width = max_name_length.min(MAX_NAME_WIDTH);
    lines.iter().try_for_each(|(name, encoding)| writeln!(output, "  {name:width$}  {encoding}"))
}

fn format_group_name(group: &[Column]) -> String {
    match group {
        [first, .., last] => {
            format!("{} … {} ({})", Printable(&first.name), Printable(&last.name), group.len())
        }
        _ => Printable(&group[0].name).to_string(),
    }
}
