//! Tests of which lines of a delimited file are rows.

mod support;

use klassa_data::{Result, Table};
use support::read_csv;

const ROW_COUNT: usize = 40;

/// Reads [`ROW_COUNT`] rows, in which `notes` gives the row index and the text of some cells.
fn read_notes(delimiter: char, notes: &[(usize, &str)]) -> Result<Table> {
    let format_row = |row: usize| {
        let note = notes.iter().find(|note| note.0 == row).map_or("plain", |note| note.1);
        format!("{row}.5{delimiter}{note}{delimiter}{}\n", ["no", "yes"][row % 2])
    };
    let rows: String = (0..ROW_COUNT).map(format_row).collect();
    read_csv(&format!("size{delimiter}note{delimiter}y\n{rows}"), |file| file)
}

fn list_cells(table: &Table, name: &str) -> Vec<String> {
    table.column(name).unwrap().map(Into::into).collect()
}

#[test]
fn stray_quotes_do_not_merge_rows() {
    for delimiter in [',', ';', '\t'] {
        let table = read_notes(delimiter, &[(20, "\"open"), (30, "12\"")]).unwrap();
        let notes = list_cells(&table, "note");
        assert_eq!((notes.len(), &*notes[20], &*notes[30]), (ROW_COUNT, "\"open", "12\""));
    }
}

#[test]
fn an_unclosed_quote_is_text_with_tabs_and_an_error_with_commas() {
    for row in [0, 20] {
        assert_eq!(read_notes('\t', &[(row, "\"open")]).unwrap().rows(), ROW_COUNT);
        let message = read_notes(',', &[(row, "\"open")]).unwrap_err().to_string();
        assert!(message.contains(&format!(":{}: a quote opens", row + 2)), "{message}");
    }
}

#[test]
fn a_quoted_cell_may_have_line_breaks_and_delimiters() {
    for delimiter in [',', '\t'] {
        let note = format!("one{delimiter} two\nthree{delimiter} four");
        let table = read_notes(delimiter, &[(20, &format!("\"{note}\""))]).unwrap();
        assert_eq!((table.rows(), &list_cells(&table, "note")[20]), (ROW_COUNT, &note));
    }
}

#[test]
fn a_blank_line_in_one_column_is_a_row() {
    let table = read_csv("x\n1.5\n\n2.5\n", |file| file).unwrap();
    assert_eq!(list_cells(&table, "x"), ["1.5", "", "2.5"]);
}

#[test]
fn row_names_of_r_are_an_unnamed_column() {
    let table = read_csv("\"x\" \"y\"\n\"1\" 0.5 \"a\"\n\"2\" 1.5 \"b\"\n", |file| file).unwrap();
    assert_eq!(table.names(), ["", "x", "y"]);
    assert_eq!(list_cells(&table, "x"), ["0.5", "1.5"]);
}

#[test]
fn a_repeated_header_is_skipped_unless_its_order_differs() {
    let table = read_csv("x,y\n0.5,a\nx,y\n1.5,b\n", |file| file).unwrap();
    assert_eq!(list_cells(&table, "x"), ["0.5", "1.5"]);
    let error = read_csv("x,y\n0.5,a\ny,x\nb,1.5\n", |file| file.header(true)).unwrap_err();
    assert!(error.to_string().contains(":3: the header is repeated"), "{error}");
}
