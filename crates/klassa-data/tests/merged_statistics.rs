//! A property test: the merged statistics of a file's chunks equal those of the entire file.

mod support;

use klassa_data::{
    Coding, Encoder, EncodingMode, Schema, Table, TableEvidence, TableStatistics, TrainingRows,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use support::{fit_with_labels, read_csv};

const HEADER: &str = "id,store_id,code,rate,level,day,time,flag,gene,late,name,shuffled\n";
const ROW_COUNT: usize = 300;

/// Formats a row. Rare cells decide the types, so that most chunks alone would give other types.
fn format_row(row: usize, label: u32, rng: &mut Xoshiro256PlusPlus) -> String {
    let (is_rare, value) = (rng.random_bool(0.02), rng.random_range(1..13));
    let select_cell = |rare_cell: &str, cell: String| if is_rare { rare_cell.into() } else { cell };
    let cells = [
        row.to_string(),
        (100 * value).to_string(),
        select_cell("007", value.to_string()),
        select_cell("#N/A", format!("{}.5%", rng.random_range(0..90))),
        select_cell("<5", rng.random_range(5..60).to_string()),
        select_cell("25/12/1999", format!("{value}/3/2021")),
        select_cell("1:02:10", format!("{}:30", 20 + value)),
        select_cell("yes", (value % 2).to_string()),
        select_cell("bb", ["AA", "Aa"][label as usize].into()),
        if row < ROW_COUNT / 2 { String::new() } else { format!("group {}", row / 20) },
        format!("name{row}"),
        (row * 7 % ROW_COUNT).to_string(),
    ];
    cells.join(",") + "\n"
}

fn merge_statistics(chunks: &[(Table, &[u32])], schema: &Schema) -> TableStatistics {
    let collect_chunk = |(table, labels): &(Table, &[u32])| {
        let indices: Vec<_> = (0..table.rows()).collect();
        let rows = TrainingRows { indices: &indices, labels, weights: None };
        TableStatistics::collect(table, schema, rows).unwrap()
    };
    let mut statistics = collect_chunk(&chunks[0]);
    chunks[1..].iter().for_each(|chunk| statistics.merge(collect_chunk(chunk)));
    statistics
}

#[track_caller]
fn assert_same_codings(actual: &Encoder, expected: &Encoder) {
    for (actual, expected) in actual.columns().iter().zip(expected.columns()) {
        let (Coding::Number(left), Coding::Number(right)) = (&actual.coding, &expected.coding)
        else {
            assert_eq!(actual, expected);
            continue;
        };
        assert_eq!(left.to_string(), right.to_string());
        for ratio in [left.center / right.center, left.scale / right.scale] {
            assert!((ratio - 1.0).abs() < 1e-9, "{left:?} differs from {right:?}");
        }
    }
}

#[test]
fn merged_chunks_give_the_schema_and_the_levels_of_the_entire_table() {
    let read_rows = |rows: &[String]| {
        read_csv(&format!("{HEADER}{}", rows.concat()), |file| file.header(true)).unwrap()
    };
    for seed in 0..20 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let labels: Vec<u32> = (0..ROW_COUNT).map(|_| rng.random_range(0..2)).collect();
        let rows: Vec<_> =
            (0..ROW_COUNT).map(|row| format_row(row, labels[row], &mut rng)).collect();
        let (table, chunk_size) = (read_rows(&rows), rng.random_range(5..150));
        let chunks: Vec<_> =
            rows.chunks(chunk_size).map(read_rows).zip(labels.chunks(chunk_size)).collect();

        let collect_evidence = |table| TableEvidence::collect(table, ROW_COUNT, 1);
        let mut evidence = collect_evidence(&chunks[0].0);
        chunks[1..].iter().for_each(|(chunk, _)| evidence.merge(&collect_evidence(chunk)));
        let schema = evidence.infer_schema(&table);
        assert_eq!(schema, collect_evidence(&table).infer_schema(&table), "seed {seed}");

        let (sample, sample_labels) = &chunks[0];
        let indices: Vec<_> = (0..sample.rows()).collect();
        let sample_rows = TrainingRows { indices: &indices, labels: sample_labels, weights: None };
        let totals = (&schema, &merge_statistics(&chunks, &schema));
        let encoder = Encoder::fit_streamed(sample, sample_rows, totals, EncodingMode::Plain, 1);
        assert_same_codings(&encoder.unwrap(), &fit_with_labels(&table, &labels).unwrap());
    }
}
