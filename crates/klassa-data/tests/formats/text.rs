//! JSON Lines, the weights and index base of LIBSVM, and the row size limit.

use klassa_data::{AsFeatures, DataFile, Dataset, Encoder};

use crate::{assert_error_contains, compress_gzip, create_file, decode_lines, read_kept_cells};

#[test]
fn json_lines_have_the_keys_of_all_rows() {
    let text = concat!(
        "{\"x\": 1.50, \"s\": \" \\u00e9 \", \"id\": 9007199254740993}\r\n\n",
        "{\"s\": \"NaN\", \"x\": NaN, \"on\": true, \"tags\": [1, 2], \"id\": null}",
    );
    let expected = ["x|s|id|on|tags", "1.5|é|9007199254740993||", "|NaN||true|"];
    assert_eq!(decode_lines(text).unwrap(), expected);
    assert_eq!(decode_lines(compress_gzip(text.as_bytes())).unwrap(), expected);
    let file = create_file(text);
    for (name, expected) in [("x", ["1.50", ""]), ("s", [" é ", "NaN"]), ("tags", ["", "[1, 2]"])]
    {
        assert_eq!(read_kept_cells(&file, name).unwrap(), expected);
    }
}

#[test]
fn invalid_json_is_rejected_with_its_line() {
    assert_error_contains(decode_lines("{\"x\": 1}\n{\"x\": "), ":2: expected one JSON object");
    assert_error_contains(decode_lines("{\"x\": 1, \"x\": 2}"), ":1: the object has two keys");
    assert_error_contains(decode_lines("[{\"x\": 1}]"), "not JSON Lines");
}

#[test]
fn libsvm_weight_is_not_a_feature() {
    let data = Dataset::from_libsvm(create_file("1:0.5 1:3\n0:2 2:4\n0 1:5\n").path()).unwrap();
    assert_eq!(data.w, Some(vec![0.5, 2.0, 1.0]));
    assert_eq!(data.y.indices(), [1, 0, 0]);
    assert_eq!([data.x.row(0), data.x.row(1)], [[(0, 3.0)], [(1, 4.0)]]);
}

#[test]
fn libsvm_weight_may_first_occur_late_in_the_file() {
    let file = create_file("0 1:1\n".repeat(20_000) + "1:9 2:4\n");
    let data = Dataset::from_libsvm(&file).unwrap();
    assert_eq!((data.w.unwrap()[20_000], data.x.row(20_000)), (9.0, &[(1, 4.0)][..]));
}

#[test]
fn libsvm_index_base_follows_the_option_then_the_model() {
    let encode_row = |text: &str, declared_base: Option<u32>, model_base| {
        let file = create_file(text);
        let file = declared_base.into_iter().fold(DataFile::new(&file), DataFile::index_base);
        let chunk = file.rows()?;
        let encoded = Encoder::new_passthrough(3, model_base).encode(chunk.as_features()?, 1)?;
        Ok::<_, klassa_data::Error>(match encoded.tokens {
            Some(matrix) => matrix.row(0)[0].0 as usize,
            None => encoded.dense.values.iter().position(|&value| value != 0.0).unwrap(),
        })
    };
    assert_eq!(encode_row("0 1:5\n", None, 0).unwrap(), 1);
    assert_eq!(encode_row("0 1:5\n", None, 1).unwrap(), 0);
    assert_eq!(encode_row("0 1:5\n", Some(0), 1).unwrap(), 1);
    assert_eq!(encode_row("0 1:5\n", Some(1), 0).unwrap(), 0);
    assert_error_contains(encode_row("0 0:5\n", Some(1), 1), ":1: index 0");
    assert_error_contains(encode_row("0 1:5\n", Some(2), 1), "must be 0 or 1, got 2");
}

#[test]
fn row_size_limit_is_exact() {
    const MAX_ROW_SIZE: usize = 64 << 20;
    let count_rows = |row_size: usize, line_ending: &str| {
        let (rows, cell) = ("1,a\n".repeat(20_000), "b".repeat(row_size - 2));
        let file = create_file(format!("x,y\n{rows}2,{cell}{line_ending}"));
        DataFile::new(&file).rows().map(|chunk| chunk.rows())
    };
    assert_eq!(count_rows(MAX_ROW_SIZE, "\r\n").unwrap(), 20_001);
    assert_error_contains(
        count_rows(MAX_ROW_SIZE + 1, "\n"),
        ":20002: the row is longer than 64 MB",
    );
}
