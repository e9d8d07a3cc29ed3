//! Tests from the bytes of a CSV file to network inputs, and of the equivalent in-memory tables.

use std::io::Write;

use klassa_data::{
    AsFeatures, Chunk, DataFile, Dataset, DateOrder, Encoder, EncodingMode, Error, Hint, Result,
    Table, TrainingRows, Unfamiliar,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tempfile::NamedTempFile;

const VALID_CSV: &str = "size,color,y\n1,red,no\n3,\"sky, pale\",yes\n,green,no\n2,,yes\n";
const CONSTANT: &str = "left out: constant or empty";
const COUNTER: &str = "left out: row counter";
const IDENTIFIER: &str = "left out: identifier (almost all values are unique)";

fn write_csv(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn read_table(text: &str) -> Table {
    Table::from_csv(write_csv(text)).unwrap()
}

fn format_csv(header: &str, row_count: usize, format_row: impl Fn(usize) -> String) -> String {
    (0..row_count).fold(format!("{header}\n"), |text, row| text + &format_row(row) + "\n")
}

fn fit_encoder(table: &Table, mode: EncodingMode) -> Result<Encoder> {
    let (indices, labels): (Vec<_>, _) = ((0..table.rows()).collect(), vec![0; table.rows()]);
    Encoder::fit(
        &table.as_features()?,
        TrainingRows { indices: &indices, labels: &labels, weights: None },
        mode,
        2,
    )
}

/// Returns each row's dense values followed by its category indices, and the unfamiliar counts.
fn encode_table(encoder: &Encoder, table: &Table) -> Result<(Vec<f32>, Vec<Unfamiliar>)> {
    let (features, mut unfamiliar_counts) = (table.as_features()?, Vec::new());
    let encoded =
        encoder.bind_features(&features)?.encode(0..table.rows(), &mut unfamiliar_counts)?;
    let concatenate_row = |row| {
        let categories = encoded.categories.get_row(row).iter().map(|&index| index as f32);
        encoded.dense.get_row(row).iter().copied().chain(categories)
    };
    Ok((
        (0..table.rows()).flat_map(concatenate_row).collect(),
        unfamiliar_counts.iter().map(|counts| counts.unfamiliar).collect(),
    ))
}

#[derive(Debug, PartialEq)]
struct EncodedCsv {
    encoder: Encoder,
    inputs: Vec<f32>,
    labels: Vec<String>,
}

/// Fits an encoder on a file whose label column is `y`, and encodes the file.
fn encode_csv(bytes: impl AsRef<[u8]>) -> Result<EncodedCsv> {
    let Dataset { x, y, .. } = Dataset::from_csv(write_csv(bytes), "y")?;
    let encoder = fit_encoder(&x, EncodingMode::Plain)?;
    let labels = y.indices().iter().map(|&class| y.classes()[class as usize].clone()).collect();
    Ok(EncodedCsv { inputs: encode_table(&encoder, &x)?.0, encoder, labels })
}

fn describe_columns(encoder: &Encoder) -> Vec<String> {
    encoder.columns().iter().map(|column| column.coding.to_string()).collect()
}

#[track_caller]
fn assert_error_contains<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("expected an error").to_string();
    assert!(message.contains(expected), "{message:?} does not contain {expected:?}");
}

#[track_caller]
fn assert_hint<T>(result: Result<T>, expected: Hint) {
    match result.err() {
        Some(Error::NeedsSetting { hint, .. }) => assert_eq!(hint, expected),
        other => panic!("expected the hint {expected:?}, got {other:?}"),
    }
}

#[test]
fn numbers_are_standardized_and_categories_one_hot_encoded() {
    let EncodedCsv { inputs, labels, .. } = encode_csv(VALID_CSV).unwrap();
    let z = 1.5f64.sqrt() as f32;
    // `size` and its missing indicator, then the levels of `color`: missing, green, red and sky.
    let expected = [
        [-z, 0.0, 0.0, 0.0, 1.0, 0.0],
        [z, 0.0, 0.0, 0.0, 0.0, 1.0],
        [0.0, 1.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
    ];
    assert_eq!(inputs, expected.as_flattened());
    assert_eq!(labels, ["no", "yes", "no", "yes"]);
}

#[test]
fn equivalent_file_formats_give_identical_results() {
    let compress_text = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let replace_delimiter = |delimiter: &str| {
        VALID_CSV.replace(',', delimiter).replace(&format!("sky{delimiter}"), "sky,")
    };
    let variants: [Vec<u8>; _] = [
        compress_text(VALID_CSV),
        [compress_text(&VALID_CSV[..20]), compress_text(&VALID_CSV[20..])].concat(),
        format!("\u{feff}{VALID_CSV}").into(),
        format!("\u{feff}{VALID_CSV}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        VALID_CSV.replace('\n', "\r\n").into(),
        VALID_CSV.replace('\n', "\r").into(),
        VALID_CSV.trim_end().into(),
        VALID_CSV.replace('\n', "\n\n,,\n").into(),
        VALID_CSV.replace('\n', ",,\n").into(),
        replace_delimiter(";").into(),
        replace_delimiter("\t").into(),
        replace_delimiter(" ; ").into(),
        VALID_CSV.replace("\n,", "\nNA,").into(),
        VALID_CSV.replace("\n,", "\n?,").replace("\n3,", "\n+3,").into(),
    ];
    let expected = encode_csv(VALID_CSV).unwrap();
    for bytes in variants {
        assert_eq!(encode_csv(&bytes).unwrap(), expected, "{:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn errors_report_line_numbers_for_lf_and_crlf() {
    let cases = [
        ("a,y\n1,p\n\n2,q,3\n", ".csv:4: this row has 3 cells, but the header has 2"),
        ("a,b,y\n1,\"two\nlines\",p\n2,q\n", ".csv:4: this row has 2 cells"),
        ("a,y\n1,p\n2,\n", ".csv:3: column \"y\": the label is missing"),
        ("a,y\n1,0\n2,1\n3,NA", ".csv:4: column \"y\": the label is missing"),
        ("a,y\n1,p\n1e999,q\n", ".csv:3: column \"a\": \"1e999\" is too large"),
        ("a;y\n950;p\n1.200;q\n", ".csv:3: column \"a\": \"1.200\" is ambiguous"),
        ("a;y\n46.700;p\n1.250;q\n", ".csv:2: column \"a\": \"46.700\" is ambiguous"),
        ("a,y\n1e39,p\n2,q\n", ".csv:2: column \"a\": \"1e39\" is too large"),
        ("a,y\n1,p\n2,\"q\n3,p\n", ".csv:3: a quote opens in this row and is never closed"),
        (
            "a,y\n1,p\n2,\"q\n3,p\n4,\"q\n5,p\n",
            ".csv:3: a quote opens in this row and is never closed",
        ),
        ("a,y\n1,TRUE\n2,NA\n", ".csv:3: column \"y\": the label is missing"),
        ("5.1,y\n4.9,y\n6.3,n\n", "no header was detected, so the columns are named by position"),
        ("a,a,y\n", ".csv:1: the header has two columns named \"a\""),
        ("a,yy\n1,p\n", "no column named \"y\"; did you mean \"yy\"?"),
        ("a,y\n1,p\n1,q\n", "no column to learn from"),
        ("\n\n", "the file is empty"),
    ];
    for (text, expected) in cases {
        assert_error_contains(encode_csv(text), expected);
        assert_error_contains(encode_csv(text.replace('\n', "\r\n")), expected);
    }
}

#[test]
fn errors_carry_the_setting_that_resolves_them() {
    assert_hint(encode_csv("5.1,y\n4.9,y\n6.3,n\n"), Hint::EnableHeader);
    assert_hint(read_table(VALID_CSV).without("3"), Hint::DisableHeader);
    assert_hint(encode_csv("a,y\n\"1,234\",p\n7,q\n"), Hint::SetDecimalSeparator);
    assert_hint(encode_csv("a,y\n01/02/2024,p\n01/03/2024,q\n"), Hint::SetDateOrder);
}

#[test]
fn invalid_text_in_numeric_column_is_an_error() {
    let valid_rows = format_csv("a,y", 40, |row| format!("{},{}", row * row, row % 2));
    assert_error_contains(
        encode_csv(format!("{valid_rows}invalid,1\n")),
        ".csv:42: column \"a\": \"invalid\" is not a number",
    );
    let with_sentinels = valid_rows + &"unknown,1\n".repeat(20);
    assert_error_contains(
        encode_csv(&with_sentinels),
        ".csv:42: column \"a\": \"unknown\" is not a number",
    );
    let forced = read_table(&with_sentinels).without("y").unwrap().categorical("a").unwrap();
    let rows = TrainingRows { indices: &[0, 1, 59], labels: &[0; 60], weights: None };
    let encoder = Encoder::fit(&forced.as_features().unwrap(), rows, EncodingMode::Plain, 2);
    assert_eq!(encoder.unwrap().input_count(), 3);
}

#[test]
fn uninformative_columns_are_excluded() {
    let text = format_csv(",id,name,constant,empty,real,y", 30, |row| {
        format!("{row},{},n{row},same,,{},{}", row + 1, row * row, row / 15)
    });
    let encoder = encode_csv(text).unwrap().encoder;
    assert_eq!(
        describe_columns(&encoder),
        ["left out: unnamed column", COUNTER, IDENTIFIER, CONSTANT, CONSTANT, "numeric"]
    );
    assert_eq!(encode_table(&encoder, &read_table("real,empty\n4,text\n")).unwrap().0.len(), 1);
}

#[test]
fn new_data_is_parsed_with_training_column_types() {
    let encoder =
        encode_csv("doors,region,km,y\n2,NA,1,p\n4,EU,3,q\nmore,EU,2,p\n").unwrap().encoder;
    let table = read_table("KM,region,doors\n2,NA,4.0\n,eu,5\n2,,2\n");
    let (inputs, unfamiliar_counts) = encode_table(&encoder, &table).unwrap();
    let expected =
        [[0.0, 1.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, -1.0, 0.0], [1.0, 0.0, 0.0, 0.0, 0.0]];
    assert_eq!(inputs, expected.as_flattened());
    let counts: Vec<_> =
        unfamiliar_counts.iter().map(|counts| (counts.words, counts.gaps)).collect();
    assert_eq!(counts, [(1, 0), (0, 1), (0, 1)]);
    assert_error_contains(
        encode_table(&encoder, &read_table("km,region,doors\nfar,EU,2\n")),
        ".csv:2: column \"km\": \"far\" is not a number",
    );
}

#[test]
fn classes_preserve_spelling_and_sort_numerically() {
    let list_classes = |labels: &str| {
        let file = write_csv(format!("y\n{}", labels.replace(' ', "\n")));
        Dataset::from_csv(file, "y").unwrap().y.classes().join(" ")
    };
    assert_eq!(list_classes("10 +1 -1 2 +1 1.0"), "-1 +1 2 10");
    assert_eq!(list_classes("True False TRUE True"), "False True");
    assert_eq!(list_classes("NA EU a A"), "A a EU NA");
}

#[test]
fn chunks_cover_all_rows_in_order() {
    let file = write_csv(format_csv("a\n", 40_000, |row| row.to_string()));
    let (mut values, mut chunk_count) = (Vec::new(), 0);
    let read_column = |chunk: Chunk| {
        Ok(chunk.table().unwrap().column("a")?.map(String::from).collect::<Vec<_>>())
    };
    let append_values = |chunk_values| {
        values.extend(chunk_values);
        chunk_count += 1;
        Ok::<_, Error>(())
    };
    DataFile::new(&file).each_chunk(1000, read_column, append_values).unwrap();
    let expected = [String::new()].into_iter().chain((0..40_000).map(|row| row.to_string()));
    assert!(chunk_count > 40);
    assert!(values.into_iter().eq(expected));
}

#[test]
fn shuffled_counter_and_id_column_are_excluded() {
    let text = format_csv("n,customer_id,paid,y", 30, |row| {
        format!("{},{},{},{}", row * 7 % 30, 1000 * row * row, row * row, row % 2)
    });
    assert_eq!(
        describe_columns(&encode_csv(text).unwrap().encoder),
        [COUNTER, IDENTIFIER, "numeric"]
    );
}

#[test]
fn dates_are_encoded_as_days_and_ambiguous_order_is_an_error() {
    let encode_dates = |[first, second, third]: [&str; 3]| {
        encode_csv(format!("day,y\n{first},p\n{second},q\nNA,p\n{third},q\n"))
    };
    let expected = encode_dates(["2024-02-01", "2024-02-13", "2024-03-03"]).unwrap().inputs;
    // The trend and its missing indicator precede the six calendar inputs.
    let trend: Vec<_> = expected.chunks(8).flat_map(|inputs| &inputs[..2]).copied().collect();
    assert_eq!(trend, encode_csv("day,y\n19754,p\n19766,q\n,p\n19785,q\n").unwrap().inputs);
    let variants = [
        ["2024-02-01", "2024-02-13", "2024-03-03"],
        ["01/02/2024", "13/02/2024", "03/03/2024"],
        ["2/1/24", "2/13/24", "3/3/24"],
        ["01.02.2024", "13.02.2024", "03.03.2024"],
        ["1 Feb 2024", "2024-02-13T00:00:00Z", "\"March 3, 2024\""],
    ];
    for dates in variants {
        assert_eq!(encode_dates(dates).unwrap().inputs, expected, "{dates:?}");
    }
    assert_error_contains(
        encode_dates(["01/02/2024", "01/03/2024", "01/04/2024"]),
        ".csv:2: column \"day\": \"01/02/2024\" is an ambiguous date",
    );
    assert_error_contains(
        encode_dates(["13/02/2024", "02/13/2024", "01/04/2024"]),
        ".csv:3: column \"day\": \"02/13/2024\" has the opposite day and month order",
    );

    // New data is parsed with the order inferred in training.
    let encoder = encode_dates(variants[1]).unwrap().encoder;
    assert_eq!(encode_table(&encoder, &read_table("day\n01/02/2024\n")).unwrap().0, expected[..8]);
}

#[test]
fn embedded_mode_gives_clipped_values_knot_positions_and_indices() {
    let table = read_table(&format_csv("a,b", 200, |row| {
        format!("{},w{}", [0, 1, 3, 4, 1000][row % 5], if row == 0 { 99 } else { row % 40 })
    }));
    let encoder = fit_encoder(&table, EncodingMode::Embedded(9)).unwrap();
    let (inputs, _) =
        encode_table(&encoder, &read_table("a,b\n3,w0\n3.5,W1\n1e30,w99\n-7,new\n")).unwrap();
    // The quartiles are 1, 3 and 4, and the five values are two knots apart. A category that
    // occurs once is unknown.
    let clip_value = |z: f32| z / (1.0 + z * z / 9.0).sqrt();
    let expected = [
        [0.0, 4.0, 1.0],
        [clip_value(0.5 / 3.0), 5.0, 2.0],
        [3.0, 8.0, 0.0],
        [clip_value(-10.0 / 3.0), 0.0, 0.0],
    ];
    for (actual, expected) in inputs.iter().zip(expected.as_flattened()) {
        assert!((actual - expected).abs() < 1e-6, "{inputs:?}");
    }
}

#[test]
fn corrupted_csv_returns_finite_features_or_error() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let (alphabet, mut accepted_count) = (b",;\"\n\r\t .-e09y\xc3\xa9\xff\0", 0);
    for _ in 0..2000 {
        let mut bytes = VALID_CSV.as_bytes().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let index = rng.random_range(0..bytes.len());
            bytes.splice(
                index..index + rng.random_range(0..2),
                [alphabet[rng.random_range(0..alphabet.len())]],
            );
        }
        if let Ok(EncodedCsv { encoder, inputs, labels }) = encode_csv(&bytes) {
            assert_eq!(inputs.len(), encoder.input_count() * labels.len());
            assert!(inputs.iter().all(|input| input.is_finite()));
            accepted_count += 1;
        }
    }
    assert!((200..1800).contains(&accepted_count), "{accepted_count}");
}

#[test]
fn quoted_cells_can_span_read_buffer_boundaries() {
    let rows = "\"a \"\"b\"\",\nc\",p\n5\" disk,\"q\"\n";
    let encoded = encode_csv(format!("a,y\n{}", rows.repeat(9000))).unwrap();
    assert_eq!(describe_columns(&encoded.encoder), ["categorical, 2 levels"]);
    assert_eq!(encoded.labels.len(), 18_000);
}

/// Returns a table with a column of every inferred type, and the label column `y`.
fn create_mixed_table() -> Result<Table> {
    let rows = 0..120u32;
    Table::new()
        .numbers("counter", rows.clone())?
        .numbers("shuffled", rows.clone().map(|row| row * 7 % 120))?
        .numbers("customer_id", rows.clone().map(|row| 1000 * row * row))?
        .numbers(
            "amount",
            rows.clone().map(|row| if row == 3 { f64::NAN } else { f64::from(row) / 4.0 }),
        )?
        .words("name", rows.clone().map(|row| format!("n{row}")))?
        .words("day", rows.clone().map(|row| format!("{}/2/2024", row % 28 + 1)))?
        .words("color", rows.clone().map(|row| ["red", "green", ""][row as usize % 3]))?
        .words("y", rows.map(|row| ["p", "q"][row as usize % 2]))
}

fn convert_to_csv(table: &Table) -> NamedTempFile {
    let format_row = |row| table.row(row).collect::<Vec<_>>().join(",");
    write_csv(format_csv(&table.names().join(","), table.rows(), format_row))
}

#[test]
fn in_memory_table_gives_same_encoder_as_its_csv() -> Result<()> {
    let table = create_mixed_table()?;
    let from_file = Dataset::from_csv(convert_to_csv(&table), "y")?;
    let in_memory = Dataset::new(table, "y")?;
    // After this split, only the original row positions reveal the counter.
    let subsets = (in_memory.split(0.3)?.0, from_file.split(0.3)?.0);
    assert_eq!(describe_columns(&fit_encoder(&subsets.0.x, EncodingMode::Plain)?)[0], COUNTER);
    assert_eq!(
        describe_columns(&fit_encoder(&in_memory.x, EncodingMode::Plain)?),
        [
            COUNTER,
            COUNTER,
            IDENTIFIER,
            "numeric, with 1 missing value",
            IDENTIFIER,
            "dates, day first (trend, weekday, day)",
            "categorical, 3 levels"
        ]
    );
    for (in_memory, from_file) in [(in_memory, from_file), subsets] {
        for mode in [EncodingMode::Plain, EncodingMode::Embedded(8)] {
            let encoder = fit_encoder(&in_memory.x, mode)?;
            assert_eq!(encoder, fit_encoder(&from_file.x, mode)?);
            assert_eq!(
                encode_table(&encoder, &in_memory.x)?,
                encode_table(&encoder, &from_file.x)?
            );
        }
    }
    Ok(())
}

#[test]
fn forced_types_disable_inference() -> Result<()> {
    let table = create_mixed_table()?;
    let file = convert_to_csv(&table);
    let options =
        DataFile::new(&file).target("y").numeric(["counter"]).categorical(["name", "day"]);
    let table = table.without("y")?.numeric("counter")?.categorical("name")?.categorical("day")?;
    let encoder = fit_encoder(&table, EncodingMode::Plain)?;
    let descriptions = describe_columns(&encoder);
    assert_eq!(descriptions[0], "numeric");
    assert_eq!(descriptions[4..6], ["categorical, 120 levels", "categorical, 28 levels"]);
    assert_eq!(encoder, fit_encoder(options.read()?.x.table().unwrap(), EncodingMode::Plain)?);
    Ok(())
}

#[test]
fn numeric_text_in_memory_stays_categorical() -> Result<()> {
    let table =
        Table::new().words("zip_code", (0..60).map(|row| (10_000 + row % 30).to_string()))?;
    assert_eq!(
        describe_columns(&fit_encoder(&table, EncodingMode::Plain)?),
        ["categorical, 30 levels"]
    );
    Ok(())
}

#[test]
fn in_memory_dates_use_declared_order_in_training_and_prediction() -> Result<()> {
    let table = Table::new().words("day", ["01/02/2024", "03/02/2024"])?;
    assert_hint(fit_encoder(&table, EncodingMode::Plain), Hint::SetDateOrder);
    let encoder = fit_encoder(&table.dates("day", DateOrder::DayFirst)?, EncodingMode::Plain)?;
    let dates = Table::new().words("day", ["04/02/2024", "2024-02-01", ""])?;
    assert_eq!(encode_table(&encoder, &dates)?.0, [2.0, -1.0, 0.0]);
    let epoch_days = Table::new().numbers("day", [19_757])?;
    assert_eq!(encode_table(&encoder, &epoch_days)?.0, [2.0]);
    Ok(())
}
