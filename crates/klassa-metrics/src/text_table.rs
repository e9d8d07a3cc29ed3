//! Aligned columns of terminal text.

use std::fmt::{self, Display, Formatter};

use unicode_width::UnicodeWidthStr;

pub(crate) type TextRow = Vec<String>;

/// Displays rows of equal length, with the first column left-aligned and the others right-aligned.
#[derive(Clone, Debug)]
pub struct TextTable(pub Vec<TextRow>);

impl Display for TextTable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_table(f, &self.0)
    }
}

pub(crate) fn measure_column_widths(table: &[TextRow]) -> Vec<usize> {
    let measure_column = |column: usize| table.iter().map(|row| row[column].width()).max();
    (0..table[0].len()).filter_map(measure_column).collect()
}

/// Writes no trailing newline.
pub(crate) fn write_table(f: &mut Formatter<'_>, table: &[TextRow]) -> fmt::Result {
    let widths = measure_column_widths(table);
    for (row_index, row) in table.iter().enumerate() {
        let get_padding = |column: usize| " ".repeat(widths[column] - row[column].width());
        write!(f, "{}{}{}", if row_index == 0 { "" } else { "\n" }, row[0], get_padding(0))?;
        for (column, cell) in row.iter().enumerate().skip(1) {
            write!(f, "  {}{cell}", get_padding(column))?;
        }
    }
    Ok(())
}
