//! Tests of reading a table with the notation that an encoder stored in training.

mod support;

use klassa_data::{Encoder, OnInvalid, Table};
use support::*;

/// Fits an encoder on `text`, and reloads it from its stored form.
fn fit_and_reload(text: &str) -> Encoder {
    let encoder = fit_table(&read_text(text));
    serde_json::from_str(&serde_json::to_string(&encoder).unwrap()).unwrap()
}

fn reload_column(cells: &[&str]) -> Encoder {
    fit_and_reload(&format_column("x", cells))
}

fn read_text(text: &str) -> Table {
    read_csv(text, |file| file.header(true)).unwrap()
}

#[test]
fn the_decimal_separator_applies_unless_the_file_shows_another() {
    let encoder = fit_and_reload("x;other\n0,5;a\n2.500,25;a\n");
    assert_values(&encoder, &read_text("x;other\n1.234;a\n"), &[1234.0]);
    assert_values(&encoder, &read_text("x;other\n1,234;a\n"), &[1.234]);
    assert_values(&encoder, &read_text("x,other\n1.234,a\n2.5,a\n"), &[1.234, 2.5]);
}

#[test]
fn an_assumed_thousands_separator_must_give_a_plausible_value() {
    assert_encoding_error(&reload_column(&["0,5", "50,25"]), &read_column(["47.802"]), "ambiguous");
    assert_encoding_error(&reload_column(&["0.5", "50.25"]), &read_column(["47,802"]), "ambiguous");
}

#[test]
fn another_column_does_not_change_the_notation_of_whole_amounts() {
    let table = read_text("x;other\n$4,781;0,5\n");
    assert_values(&reload_column(&["$25", "$1,201"]), &table, &[4781.0]);
    let table = read_text("x,other\n4.781 €,0.5\n");
    assert_values(&reload_column(&["25 €", "1.201 €"]), &table, &[4781.0]);
}

#[test]
fn the_date_order_applies_unless_the_file_shows_another() {
    let encoder = reload_column(&["25/01/2024", "03/04/2024"]);
    assert_values(&encoder, &read_column(["01/02/2024"]), &[FEBRUARY_FIRST]);
    let expected = [FEBRUARY_FIRST, FEBRUARY_FIRST + 12.0];
    for cells in
        [["02/01/2024", "02/13/2024"], ["2024-02-01", "13 Feb 2024"], ["20240201", "20240213"]]
    {
        assert_values(&encoder, &read_column(cells), &expected);
    }
    let encoder = reload_column(&["2024-01-25", "2024-04-03"]);
    assert_encoding_error(&encoder, &read_column(["01/02/2024"]), "is an ambiguous date");
}

#[test]
fn a_two_digit_year_takes_the_century_nearest_the_training_range() {
    let table = read_column(["01-Jan-50"]);
    assert_values(&reload_column(&["1935-01-01", "1960-01-01"]), &table, &[-7305.0]);
    assert_values(&reload_column(&["2030-01-01", "2045-01-01"]), &table, &[29_220.0]);
}

#[test]
fn the_unit_may_be_omitted_or_respelled() {
    let table = read_column(["3.5", "4.5 KG", "5.5kg"]);
    assert_values(&reload_column(&["1.5 kg", "9.5 kg"]), &table, &[3.5, 4.5, 5.5]);
    let encoder = reload_column(&["5.5%", "25.5%"]);
    assert_values(&encoder, &read_column(["8.9"]), &[8.9]);
    assert_values(&encoder, &read_column(["0.089"]), &[8.9]);
}

#[test]
fn another_unit_is_an_error_that_names_both() {
    let expected = r#"has the unit "lb", but the column has the unit "kg""#;
    assert_encoding_error(&reload_column(&["1.5 kg", "9.5 kg"]), &read_column(["3 lb"]), expected);
    let expected = r#"has the unit "€", but the column has the unit "$""#;
    assert_encoding_error(&reload_column(&["$1.50", "$9.50"]), &read_column(["€3"]), expected);
}

#[test]
fn booleans_may_have_other_spellings() {
    let table = read_column(["TRUE", "0", "t", "No"]);
    for cells in [["yes", "no"], ["1", "0"], ["True", "False"]] {
        let (rows, _) = encode_rows(&reload_column(&cells), &table).unwrap();
        assert_eq!(rows.concat(), [1.0, -1.0, 1.0, -1.0], "{cells:?}");
    }
}

#[test]
fn codes_match_without_their_leading_zeros() {
    let encoder = reload_column(&["00501", "02134"]);
    let (rows, _) = encode_rows(&encoder, &read_column(["2134", "501.0"])).unwrap();
    assert_eq!(rows.concat(), [1.0, -1.0]);
}

#[test]
fn named_missing_values_are_stored() {
    let encoder = fit_table(&read_column(["1.5", "2.5", "-999"]).missing_values(["-999", "n.d."]));
    let (rows, _) = encode_rows(&encoder, &read_column(["-999", "n.d.", "2.5"])).unwrap();
    assert_eq!(rows, [[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]]);
}

#[test]
fn an_invalid_cell_is_an_error_or_a_counted_missing_value() {
    for (training_cells, cells) in [
        (["1.5 kg", "2.5 kg"], ["2.5", "heavy", "3 lb", "12,5"]),
        (["25/01/2024", "27/01/2024"], ["27/01/2024", "soon", "30/02/2024", "01/25/2024"]),
    ] {
        let (encoder, table) = (reload_column(&training_cells), read_column(cells));
        assert_encoding_error(&encoder, &table, r#":3: column "x""#);
        let (rows, counts) = encode_rows(&encoder, &table.on_invalid(OnInvalid::Missing)).unwrap();
        assert_eq!((rows.concat(), counts.invalid_count), (vec![1.0, 0.0, 0.0, 0.0], 3));
    }
}

#[test]
fn a_one_letter_column_name_matches_in_either_case() {
    assert_values(&reload_column(&["1.5", "2.5"]), &read_text("X,OTHER\n2.5,a\n"), &[2.5]);
}
