//! Tests of the types and values that training infers from the cells of a column.

mod support;

use klassa_data::{CalendarField, Encoder};
use support::*;

/// Fits an encoder on `cells`, and asserts that it reads them as `expected`.
#[track_caller]
fn assert_training_values(cells: &[&str], expected: &[f64]) -> Encoder {
    let table = read_column(cells);
    let encoder = fit_table(&table);
    assert_values(&encoder, &table, expected);
    encoder
}

#[test]
fn numbers_with_one_unit_are_numeric() {
    for (cells, expected, unit) in [
        (["8.90%", "-0.5%", "12 %"], [8.9, -0.5, 12.0], "%"),
        (["$1,200.50", "($12.50)", "$ -"], [1200.5, -12.5, 0.0], "$"),
        (["$1.5M", "$250K", "$900"], [1.5e6, 250e3, 900.0], "$"),
        (["1.234,50 €", "7,25 €", "-3 €"], [1234.5, 7.25, -3.0], "€"),
        (["R$ 1.205", "R$ 35", "R$ 12.001"], [1205.0, 35.0, 12_001.0], "R$"),
        (["￥4,781", "￥25", "￥1,001"], [4781.0, 25.0, 1001.0], "￥"),
        (["88.5 bhp", "70 bhp", "1.2e+02 bhp"], [88.5, 70.0, 120.0], "bhp"),
        (["(12.50)", "4 780.25", "–3.5"], [-12.5, 4780.25, -3.5], ""),
    ] {
        assert_eq!(get_numbers(&assert_training_values(&cells, &expected)).format.unit, unit);
    }
}

#[test]
fn integers_beside_three_digit_groups_show_a_thousands_separator() {
    for cells in [["958 kg", "4.780 kg"], ["958 kg", "4,780 kg"], ["958", "4,780"]] {
        assert_training_values(&cells, &[958.0, 4780.0]);
    }
    assert_training_values(&["0.958 kg", "4.780 kg"], &[0.958, 4.78]);
    let table = read_csv("x;other\n$958;0,5\n$4,780;1,5\n", |file| file).unwrap();
    assert_values(&fit_table(&table), &table, &[958.0, 4780.0]);
}

#[test]
fn three_decimals_among_semicolons_are_read_once_a_number_shows_the_separator() {
    for (text, expected) in [
        ("x;other\n46.700;a\n0.125;b\n", [46.7, 0.125]),
        ("x;other\n46.700;0.5\n1.250;1.5\n", [46.7, 1.25]),
        ("x;other\n46.700;0,5\n1.250;1,5\n", [46_700.0, 1250.0]),
    ] {
        let table = read_csv(text, |file| file).unwrap();
        assert_values(&fit_table(&table), &table, &expected);
    }
}

#[test]
fn abbreviated_counts_are_multiplied() {
    let table = read_column(["950", "1.5K", "2M"]);
    for suffixes in [["K", "M"], ["", "K"]] {
        let cells = (1..60).map(|row| format!("{row}{}", suffixes[row % 2]));
        assert_values(&fit_column(cells), &table, &[950.0, 1500.0, 2e6]);
    }
    let kelvins = fit_column((270..330).map(|value| format!("{value}K")));
    assert_values(&kelvins, &read_column(["300K"]), &[300.0]);
}

#[test]
fn limits_among_measurements_have_an_indicator() {
    let cells = (6..40).map(|value| format!("{value}.5")).chain(["<5".into(), ">50".into()]);
    let (encoder, table) = (fit_column(cells), read_column(["<5", "5", ">50"]));
    assert_values(&encoder, &table, &[5.0, 5.0, 50.0]);
    let (rows, _) = encode_rows(&encoder, &table).unwrap();
    let offset = get_numbers(&encoder).get_bound_offset();
    assert_eq!(rows.iter().map(|row| row[offset]).collect::<Vec<_>>(), [-1.0, 0.0, 1.0]);
}

#[test]
fn a_limit_among_few_levels_is_a_category() {
    assert_eq!(get_levels(&fit_column(["0", "1", "2", "3+"].repeat(10))), ["0", "1", "2", "3+"]);
}

#[test]
fn addresses_and_seats_are_not_numbers_with_units() {
    for suffixes in [[" Main St", " Oak Ave"], ["A", "C"]] {
        let cells = (0..120).map(|row| format!("{}{}", row % 30 + 1, suffixes[row % 2]));
        assert_eq!(describe_column(&fit_column(cells)), "categorical, 30 levels");
    }
}

#[test]
fn missing_tokens_are_counted() {
    let tokens = ["\\N", "NaT", "-inf", "Infinity", "#DIV/0!", "#WERT!", "#I/T", "—", "..", "nan%"];
    let encoder = fit_column(["1.5", "2.5"].iter().chain(&tokens));
    assert_eq!(describe_column(&encoder), "numeric, with 10 missing values");
    let dates = ["2024-02-01", "2024-02-03", "0000-00-00", "00/00/0000", "NaT"];
    assert_eq!(describe_column(&fit_column(dates)), "dates, with 3 missing values");
    assert_eq!(get_levels(&fit_column(["NA", "EU", "\\N", "#N/A"])), ["", "EU", "NA"]);
}

#[test]
fn named_missing_values_match_in_any_notation() {
    let table = read_column(["1.5%", "2.5%", "-999", "-999.0%", "Unknown"]);
    let encoder = fit_table(&table.missing_values(["-999", "unknown"]));
    let summary = get_numbers(&encoder).summary.unwrap();
    assert_eq!((summary.min, summary.max, summary.missing_count), (1.5, 2.5, 3));
}

#[test]
fn padded_and_long_digits_are_categories() {
    for cells in [["00501", "10001"], ["9007199254740992", "9007199254740993"]] {
        assert_eq!(get_levels(&fit_column(cells.repeat(3))), cells);
    }
}

#[test]
fn repeating_integers_are_categories_under_the_name_of_a_code() {
    let describe_name = |name| {
        let text = format_column(name, [107, 350, 912].repeat(10));
        describe_column(&fit_table(&read_csv(&text, |file| file).unwrap()))
    };
    for name in ["zip_code", "store_id", "StoreID", "region_cd"] {
        assert_eq!(describe_name(name), "categorical, 3 levels", "{name}");
    }
    for name in ["amount_paid", "lines_of_code", "id_count"] {
        assert_eq!(describe_name(name), "numeric", "{name}");
    }
}

#[test]
fn timestamps_give_the_calendar_fields_that_vary() {
    use CalendarField::{Day, Hour, Month, Weekday};
    for (cells, expected) in [
        (["2024-02-01 08:00", "2024-02-01 09:00", "2024-02-01 23:00"], &[Hour][..]),
        (["2024-02-01", "2024-02-02", "2024-02-09"], &[Weekday, Day]),
        (["Dec-2011", "2012-01", "Feb-2012"], &[Month]),
    ] {
        assert_eq!(get_numbers(&fit_column(cells)).calendar, expected, "{cells:?}");
    }
    // Thursday has the index 3, and 06:00 is a quarter of the day.
    let encoder = fit_column(["2024-02-01 06:00", "2024-03-02 09:00", "2024-04-09 23:00"]);
    let (rows, _) = encode_rows(&encoder, &read_column(["2024-02-01 06:00"])).unwrap();
    let phases = [0.25, 3.0 / 7.0, 0.0, 1.0 / 12.0].map(|phase| std::f32::consts::TAU * phase);
    let expected = phases.iter().flat_map(|phase| [phase.sin(), phase.cos()]);
    assert_eq!(rows[0].len(), 9);
    assert!(rows[0][1..].iter().zip(expected).all(|(left, right)| (left - right).abs() < 1e-5));
}

#[test]
fn offsets_and_zones_convert_to_utc() {
    let cells = ["2024-02-01 14:00:00+02", "2024-02-01 01:00:00 EST", "Thu Feb  1 18:00:00 2024"];
    assert_training_values(&cells, &[0.5, 0.25, 0.75].map(|time| FEBRUARY_FIRST + time));
}

#[test]
fn clock_times_and_durations_are_seconds() {
    for (cells, expected) in [
        (["07:30", "12:05 AM", "11:00 PM"], [27_000.0, 300.0, 82_800.0]),
        (["07:30:00+02", "01:00:00+02", "01:00:00Z"], [19_800.0, 82_800.0, 3600.0]),
        (["1 days 02:00:00", "1h 30m", "PT45S"], [93_600.0, 5400.0, 45.0]),
        (["59:30", "1:02:10", "45:00"], [3570.0, 3730.0, 2700.0]),
        (["2:40.25", "1:05.5", "0:59.0"], [160.25, 65.5, 59.0]),
    ] {
        assert_eq!(
            describe_column(&assert_training_values(&cells, &expected)),
            "times or durations"
        );
    }
}

#[test]
fn boolean_spellings_are_one_value_in_features_and_labels() {
    let cells = ["True", "t", "yes", "1", "False", "f", "no", "0"];
    let (rows, _) = encode_rows(&fit_column(cells), &read_column(cells)).unwrap();
    assert_eq!(rows.concat(), [1.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0, -1.0]);
    let labels = read_labels(cells).y;
    let (true_indices, false_indices) = labels.indices().split_at(4);
    assert_eq!(labels.classes().len(), 2);
    assert_eq!([true_indices, false_indices], [[true_indices[0]; 4], [1 - true_indices[0]; 4]]);
}

#[test]
fn letter_case_is_retained_when_the_labels_differ() {
    let table = read_column(["AA", "Aa", "aa", "bb"].repeat(40));
    let encoder = fit_with_labels(&table, &[0, 1, 2, 0].repeat(40)).unwrap();
    assert_eq!(get_levels(&encoder), ["AA", "Aa", "aa", "bb"]);
    assert_eq!(get_levels(&fit_table(&table)).len(), 2);
    assert_eq!(read_labels(["CO", "Co", "Fe"].repeat(5)).y.classes(), ["CO", "Co", "Fe"]);
}

#[test]
fn letter_case_is_merged_unless_the_table_is_case_sensitive() {
    let cells = ["Yes", "Yes", "YES", "yes", "No", "Maybe"];
    let encoder = fit_column(cells);
    let merged_spellings = encoder.columns()[0].coding.list_merged_spellings();
    assert_eq!(merged_spellings, [("YES", "Yes"), ("yes", "Yes")]);
    assert_eq!(get_levels(&fit_table(&read_column(cells).case_sensitive(true))).len(), 5);
    assert_eq!(read_labels(cells).y.classes(), ["Maybe", "No", "Yes"]);
}
