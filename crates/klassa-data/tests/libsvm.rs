//! Parsing of LIBSVM files into sparse rows.

use klassa_data::{DataFile, Dataset};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const CANONICAL_TEXT: &str = "+1 1:0.5 4:-2\n-1\n+1 2:1e-3\n";

type LabeledRows = Vec<(String, Vec<(u32, f32)>)>;

fn read_rows(bytes: impl AsRef<[u8]>) -> Result<LabeledRows, String> {
    let file = tempfile::Builder::new().suffix(".txt").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Dataset { x, y, .. } = Dataset::from_libsvm(&file).map_err(|error| error.to_string())?;
    let extract_row = |(row_index, &class_index): (usize, &u32)| {
        (y.classes()[class_index as usize].clone(), x.row(row_index).to_vec())
    };
    assert!((0..x.rows()).flat_map(|row_index| x.row(row_index)).all(|&(column_index, value)| {
        (column_index as usize) < x.columns() && value.is_finite()
    }));
    Ok(y.indices().iter().enumerate().map(extract_row).collect())
}

#[test]
fn equivalent_syntax_variants_parse_identically() {
    let expected = [
        ("+1".into(), vec![(0, 0.5), (3, -2.0)]),
        ("-1".into(), vec![]),
        ("+1".into(), vec![(1, 1e-3)]),
    ];
    let variants = [
        CANONICAL_TEXT.into(),
        format!("\u{feff}# made by hand\n\n{}", CANONICAL_TEXT.trim_end()),
        CANONICAL_TEXT.replace('\n', " \r\n"),
        CANONICAL_TEXT.replace('\n', "\r"),
        CANONICAL_TEXT.replace(' ', "\t "),
        CANONICAL_TEXT.replace('\n', " # a:1\n"),
        CANONICAL_TEXT.replace("+1 ", "+1 qid:7 "),
        CANONICAL_TEXT.replace("1:0.5 4:-2", "4:-2.0 1:.5"),
        "+1 0:0.5 3:-2\n-1\n+1 1:1e-3\n".into(),
    ];
    for variant in variants {
        assert_eq!(read_rows(&variant).unwrap(), expected, "{variant:?}");
    }
}

#[test]
fn syntax_errors_report_line_number() {
    let cases = [
        ("1 2:x", "\"2:x\" is not an index:value pair"),
        ("1 -2:1", "\"-2:1\" is not an index:value pair"),
        ("1 2", "\"2\" is not an index:value pair"),
        ("1 2:nan", "\"2:nan\": values must be finite"),
        ("1 2:1 2:3", "duplicate index 2"),
        ("1 4000000000:1", "index 4000000000 is too large"),
        ("1,2 3:1", "\"1,2\" is not a single label"),
    ];
    for (row, expected) in cases {
        let message = read_rows(format!("{CANONICAL_TEXT}\n{row}\n")).unwrap_err();
        assert!(message.contains(&format!(".txt:5: {expected}")), "{message}");
    }
}

#[test]
fn format_is_detected_from_extension_or_first_rows() {
    let directory = tempfile::tempdir().unwrap();
    let cases = [
        ("a", CANONICAL_TEXT, true),
        ("a", "1\n1 2:1\n", true),
        ("a.SVM", "1\n", true),
        ("a", "at\nby 12:30\n", false),
        ("a", "a 1:2,b\n", false),
    ];
    for (file_name, text, is_libsvm) in cases {
        std::fs::write(directory.path().join(file_name), text).unwrap();
        assert_eq!(
            DataFile::new(directory.path().join(file_name))
                .rows()
                .is_ok_and(|chunk| chunk.table().is_none()),
            is_libsvm,
            "{text:?}"
        );
    }
}

#[test]
fn corrupted_file_returns_valid_rows_or_error() {
    let (mut rng, alphabet) = (Xoshiro256PlusPlus::seed_from_u64(0), b": \n#-e09\xff");
    let mut parse_corrupted_copy = |_: &u32| {
        let mut bytes = CANONICAL_TEXT.as_bytes().to_vec();
        (0..2).for_each(|_| {
            bytes[rng.random_range(0..CANONICAL_TEXT.len())] =
                alphabet[rng.random_range(0..alphabet.len())]
        });
        read_rows(bytes).is_ok()
    };
    assert!((100..900).contains(&(0..1000).filter(&mut parse_corrupted_copy).count()));
}

#[test]
fn hash_in_label_does_not_start_comment() {
    assert_eq!(
        read_rows("C# 1:1# one\nC 1:2\n").unwrap(),
        [("C#".into(), vec![(0, 1.0)]), ("C".into(), vec![(0, 2.0)])]
    );
}

#[test]
fn index_zero_in_later_chunk_makes_file_zero_based() {
    let rows =
        read_rows("1 1:1\n".repeat(100_000) + "2 0:5\n" + &"1 2:1\n".repeat(100_000)).unwrap();
    assert_eq!(
        [0, 100_000, 200_000].map(|row_index| rows[row_index].1[0]),
        [(1, 1.0), (0, 5.0), (2, 1.0)]
    );
}
