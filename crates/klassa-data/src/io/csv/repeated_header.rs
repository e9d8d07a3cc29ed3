//! Detection of the header rows that concatenating files leaves among the data.

use foldhash::HashSet;

use crate::{
    Result, Table,
    io::input::Input,
    parse::cell,
    table::{Cell, Cells},
};

/// Returns the ascending indices of the rows that equal the header. A row that has the names in
/// another order is an error.
pub(super) fn find_repeated_headers(input: &Input, table: &Table) -> Result<Vec<usize>> {
    // A header puts text in every column, so the column with the least text is the fastest to search.
    let named_columns = (table.names.iter().zip(&table.columns))
        .filter(|(name, _)| cell::parse_number(name).is_none())
        .map(|(_, cells)| cells);
    let probe_column = named_columns.min_by_key(|cells| cells.count_text_cells());
    let has_text = |cells: &&Cells| cells.count_text_cells() > 0 && table.columns.len() > 1;
    let Some(probe_column) = probe_column.filter(has_text) else { return Ok(Vec::new()) };
    let clean_name = |text: &str| text.trim_start_matches('\u{feff}').trim_matches('"').to_owned();
    let names: HashSet<_> = table.names.iter().map(String::as_str).collect();
    let mut header_rows = Vec::new();
    for row in 0..table.rows() {
        let Cell::Text(text) = probe_column.get_cell(row) else { continue };
        if !names.contains(text) && !text.starts_with('\u{feff}') {
            continue;
        }
        let cells: Vec<_> = table.row(row).map(|text| clean_name(&text)).collect();
        if cells == table.names {
            header_rows.push(row);
        } else if cells.iter().map(String::as_str).collect::<HashSet<_>>() == names {
            let line_number = table.source_map.as_ref().map_or(0, |map| map.get_line_number(row));
            let message = "the header is repeated with the columns in another order; pass the files separately";
            return Err(input.create_line_error(line_number, message));
        }
    }
    Ok(header_rows)
}
