//! Format and dialect detection: each variant parses to the canonical cells, or returns a specific error.

use klassa_data::{DataFile, Decimal, Hint, OutputColumn, ParquetWriter};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

const CANONICAL_ROWS: [[&str; 4]; 9] = [
    ["weight", "city", "count", "kind"],
    ["1.5", "Zürich", "3", "a"],
    ["-0.25", "São Paulo", "12", "b"],
    ["1200.125", "Zürich", "", "a"],
    ["3.75", "Köln", "7", "b"],
    ["8", "Köln", "1", "a"],
    ["2.5", "São Paulo", "4", "b"],
    ["0.5", "Köln", "9", "a"],
    ["4.125", "Zürich", "2", "b"],
];

type CellGrid = Vec<Vec<String>>;

/// Parses `bytes` and returns the column names, followed by the rows.
fn read_cells_with(
    bytes: impl AsRef<[u8]>,
    configure_file: impl Fn(DataFile) -> DataFile,
) -> Result<CellGrid, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let chunk = configure_file(DataFile::new(&file)).rows().map_err(|error| error.to_string())?;
    let table = chunk.table().ok_or("expected a table, found sparse rows")?;
    Ok([table.names().to_vec()]
        .into_iter()
        .chain((0..table.rows()).map(|row_index| table.row(row_index).map(String::from).collect()))
        .collect())
}

fn read_cells(bytes: impl AsRef<[u8]>) -> Result<CellGrid, String> {
    read_cells_with(bytes, |file| file)
}

fn to_cell_grid<const N: usize>(rows: &[[&str; N]]) -> CellGrid {
    rows.iter().map(|row| row.map(String::from).into()).collect()
}

fn format_rows(
    rows: &[[&str; 4]],
    delimiter: &str,
    format_cell: impl Fn(&str) -> String,
) -> String {
    rows.iter().map(|row| row.map(&format_cell).join(delimiter) + "\n").collect()
}

/// Formats `rows` with each delimiter, decimal separator and quoting style.
fn format_all_dialects(rows: &[[&str; 4]]) -> Vec<String> {
    let quote_cell = |cell: &str| format!("\"{cell}\"");
    let quote_if_needed = |cell: &str| {
        if cell.is_empty() || cell.contains(' ') { quote_cell(cell) } else { cell.into() }
    };
    let use_decimal_comma = |cell: &str| cell.replace('.', ",");
    let delimiter_variants = [",", ";", "\t", "|", " , ", "; "]
        .map(|delimiter| format_rows(rows, delimiter, str::to_owned));
    let format_variants = [
        format_rows(rows, ",", quote_cell),
        format_rows(rows, ", ", quote_cell),
        format_rows(rows, " ", quote_if_needed),
        format_rows(rows, "", |cell| format!("{:>14}", quote_if_needed(cell))),
        format_rows(rows, ";", use_decimal_comma),
        format_rows(rows, "\t", use_decimal_comma),
        format_rows(rows, ",", |cell| quote_cell(&use_decimal_comma(cell))),
        format_rows(rows, ";", |cell| use_decimal_comma(cell).replace("1200", "1.200")),
        format_rows(rows, ",", |cell| quote_cell(&cell.replace("1200", "1,200"))),
    ];
    delimiter_variants.into_iter().chain(format_variants).collect()
}

/// Encodes `text` with each character encoding and line ending.
fn encode_all_variants(text: &str) -> [Vec<u8>; 8] {
    let text_with_bom = format!("\u{feff}{text}");
    [
        text.into(),
        text.trim_end_matches('\n').into(),
        text.replace('\n', "\r\n").into(),
        text.replacen('\n', "\r", 3).into(),
        encoding_rs::WINDOWS_1252.encode(text).0.into(),
        text_with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text_with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text_with_bom.into(),
    ]
}

#[test]
fn all_dialects_encodings_and_preambles_parse_identically() {
    let preambles = [
        "",
        "\n\n",
        "Survey of 2024\n\n",
        "# made by hand, twice\n# on Monday\n",
        "Survey\nSource: the office\n",
    ];
    for (table_text, preamble) in format_all_dialects(&CANONICAL_ROWS)
        .iter()
        .flat_map(|table_text| preambles.map(|preamble| (table_text, preamble)))
    {
        let text = format!("{preamble}{table_text}");
        for bytes in encode_all_variants(&text) {
            assert_eq!(read_cells(&bytes), Ok(to_cell_grid(&CANONICAL_ROWS)), "{text}");
        }
        assert_eq!(
            read_cells_with(&text, |file| file.target("kind")),
            Ok(to_cell_grid(&CANONICAL_ROWS)),
            "{text}"
        );
    }
}

#[test]
fn export_artifacts_are_ignored() {
    let canonical_text = format_rows(&CANONICAL_ROWS, ";", str::to_owned);
    let variants = [
        format!("sep=;\n{canonical_text}"),
        format!("Survey;;;\nSaved;2024-01-02;;\n;;;\n{canonical_text};;;\n"),
        canonical_text.replace('\n', ";;\n"),
        format!("# {canonical_text}"),
        format!("{canonical_text}\x1a"),
    ];
    for variant in variants {
        assert_eq!(read_cells(&variant), Ok(to_cell_grid(&CANONICAL_ROWS)), "{variant}");
    }
    assert_eq!(
        read_cells("\"x\" \"y\"\n\"1\" 5 a\n\"2\" 6 b\n"),
        Ok(to_cell_grid(&[["", "x", "y"], ["1", "5", "a"], ["2", "6", "b"]]))
    );
}

#[test]
fn headerless_columns_are_named_by_position() {
    let expected = to_cell_grid(&[&[["1", "2", "3", "4"]], &CANONICAL_ROWS[1..]].concat());
    for table_text in format_all_dialects(&CANONICAL_ROWS[1..]) {
        assert_eq!(read_cells(&table_text).as_ref(), Ok(&expected), "{table_text}");
        assert_eq!(
            read_cells_with(format!("|a title\n{table_text}"), |file| file.target("4")).as_ref(),
            Ok(&expected),
            "{table_text}"
        );
    }
    let read_first_column_name = |text: String| read_cells(text).unwrap()[0][0].clone();
    let (categorical_rows, numeric_rows) = (
        "low,big,no\nhigh,small,yes\nlow,small,no\n".repeat(4),
        "5.5,1,2,a\n6.5,2,3,b\n".repeat(6),
    );
    assert_eq!(read_first_column_name(categorical_rows.clone()), "1");
    assert_eq!(read_first_column_name(format!("price,size,sold\n{categorical_rows}")), "price");
    assert_eq!(read_first_column_name(format!("2019,2020,2021,kind\n{numeric_rows}")), "2019");
    assert_eq!(read_first_column_name(format!("0,1,2,3\n{}", "5.5,1,2,7\n".repeat(3))), "0");
}

#[test]
fn options_resolve_ambiguous_dialect() {
    let text = "price;kind\n950;a\n1.200;b\n";
    let read_price =
        |separator| read_cells_with(text, |file| file.decimal(separator)).unwrap()[2][0].clone();
    assert_eq!([Decimal::Point, Decimal::Comma].map(read_price), ["1.200", "1200"]);
    assert_eq!(
        read_cells_with("a,b\n1:2\n3:4\n", |file| file.skip(1).delimiter(':').header(true)),
        Ok(to_cell_grid(&[["1", "2"], ["3", "4"]]))
    );
}

#[test]
fn errors_carry_hint_for_relevant_option() {
    let cases = [
        ("a,a,y\n1,2,p\n", Hint::DisableHeader),
        ("a,y\n1,p\n2,q\n3,p,4\n", Hint::SetLayout),
        ("a,y\n1,p\n2,q\n", Hint::SetTarget("y".into())),
    ];
    for (text, expected_hint) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        match DataFile::new(&file).read().unwrap_err() {
            klassa_data::Error::NeedsSetting { hint, .. } => assert_eq!(hint, expected_hint),
            error => panic!("expected {expected_hint:?}, got {error:?}"),
        }
    }
}

#[test]
fn unsupported_or_oversized_input_returns_specific_error() {
    let cases = [
        (b"PK\x03\x04rest".to_vec(), "cannot read this xlsx file"),
        (b"% about\n\n@RELATION x\n@data\n1,2\n".into(), "an ARFF file"),
        (b"[{\"a\": 1}]\n".into(), "not JSON Lines"),
        (b"a\0,\0b\0\n\0".into(), "binary data"),
        (b"PAR1\x15\x04 truncated".into(), "cannot read this Parquet file"),
        ("1,".repeat(100_001).into(), "more than 100000 columns"),
        ([b"a,b\n1,2\n", &vec![b'x'; 130 << 20][..]].concat(), "longer than 64 MB"),
    ];
    for (bytes, expected) in cases {
        let message = read_cells(bytes).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn random_cells_round_trip_through_csv_crate() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let fragments = ["a", "é", "7", "0", ".", "-", "e", "\"", ",", ";", "\n", "x y"];
    for row_count in [3, 50, 30_000] {
        let mut generate_cell = || {
            let cell: String =
                (0..rng.random_range(0..5)).map(|_| *fragments.choose(&mut rng).unwrap()).collect();
            // The prefix prevents a cell with a comma from being normalized as a number.
            if cell.contains(',') { format!("w{}", cell.trim()) } else { cell.trim().into() }
        };
        let expected: CellGrid = [vec!["a".into(), "b".into(), "c".into()]]
            .into_iter()
            .chain((0..row_count).map(|_| vec![generate_cell(), generate_cell(), "k".into()]))
            .collect();
        let mut writer = csv::Writer::from_writer(Vec::new());
        expected.iter().for_each(|row| writer.write_record(row).unwrap());
        let actual =
            read_cells_with(writer.into_inner().unwrap(), |file| file.delimiter(',').header(true))
                .unwrap();
        assert_eq!(actual.len(), expected.len());
        actual.iter().zip(&expected).for_each(|(actual, expected)| assert_eq!(actual, expected));
    }
}

#[test]
fn parquet_round_trips_labels_and_rejects_truncated_files() {
    let (labels, mut bytes) = (["=1+1", "007", "a\"b\nc", "+1", "1.50"], Vec::new());
    let columns = [
        OutputColumn::Text(labels.map(String::from).into()),
        OutputColumn::Numbers(1, vec![0.5, 0.25, 1.0, 0.0, -2.0]),
    ];
    let mut writer =
        ParquetWriter::new(&mut bytes, &["label".into(), "p".into()], &[], &columns).unwrap();
    writer.write_rows(&[], &columns).unwrap();
    writer.finish().unwrap();
    let expected = [
        ["label", "p"],
        ["=1+1", "0.5"],
        ["007", "0.25"],
        ["a\"b\nc", "1"],
        ["+1", "0"],
        ["1.50", "-2"],
    ];
    assert_eq!(read_cells(&bytes), Ok(to_cell_grid(&expected)));
    assert!((5..bytes.len()).all(|length| read_cells(&bytes[..length]).is_err()));
}

#[test]
fn sample_is_uniform_and_includes_every_class() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let get_label = |row_index: usize| {
        if row_index == 77_777 { "singleton" } else { ["early", "late"][row_index / 50_000] }
    };
    std::fs::write(
        &file,
        (0..100_000).fold(String::from("x,y\n"), |text, row_index| {
            text + &format!("{row_index},{}\n", get_label(row_index))
        }),
    )
    .unwrap();
    let sample = DataFile::new(&file).target("y").sample(200_000).unwrap();
    let (labels, sampled_row_count) = (sample.data.y.indices(), sample.data.x.rows());
    assert_eq!(
        (sample.total_row_count, sample.data.y.classes()),
        (100_000, &["early", "late", "singleton"].map(String::from)[..])
    );
    let early_fraction =
        labels.iter().filter(|&&label| label == 0).count() as f64 / sampled_row_count as f64;
    assert!(
        (2000..6000).contains(&sampled_row_count) && (early_fraction - 0.5).abs() < 0.04,
        "{sampled_row_count} {early_fraction}"
    );
}
