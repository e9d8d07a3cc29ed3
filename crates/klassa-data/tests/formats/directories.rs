//! Several files, directories and Hive partition keys.

use std::fs;

use klassa_data::DataFile;
use tempfile::TempDir;

use crate::{assert_error_contains, read_kept_cells, read_lines};

fn create_directory(files: &[(&str, &str)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    directory
}

#[test]
fn files_are_read_in_natural_order_and_matched_by_name() {
    let directory = create_directory(&[
        ("part-10.csv", "y,x\nc,3\n"),
        ("part-2.jsonl", "{\"x\": 2, \"y\": \"b\"}\n"),
        ("part-1.csv", "x,y\n1,a\n"),
        ("part-3.csv", ""),
        ("_SUCCESS", "done"),
        (".part-1.csv.crc", "crc"),
        ("README.txt", "notes"),
    ]);
    assert_eq!(read_lines(&DataFile::new(&directory)).unwrap(), ["x|y", "1|a", "2|b", "3|c"]);
}

#[test]
fn mismatched_columns_are_rejected_with_the_file_name() {
    let cases = [
        ("x,z\n2,b\n", "b.csv: no column named \"y\""),
        ("x,y,z\n2,b,3\n", "b.csv: column \"z\" is not in"),
        ("1 1:0.5\n", "b.csv: LIBSVM files and tables cannot be read together"),
    ];
    for (text, expected) in cases {
        let directory = create_directory(&[("a.csv", "x,y\n1,a\n"), ("b.csv", text)]);
        assert_error_contains(DataFile::new(&directory).rows(), expected);
    }
    assert_error_contains(DataFile::new(create_directory(&[]).path()).rows(), "no data files");
}

#[test]
fn partition_keys_are_columns_if_they_vary_or_are_named() {
    let directory = create_directory(&[
        ("w=2/city=New%20York/0.csv", "x,y\n1,a\n"),
        ("w=2/city=__HIVE_DEFAULT_PARTITION__/0.csv", "x,y\n2,b\n"),
    ]);
    let file = DataFile::new(&directory);
    assert_eq!(read_lines(&file).unwrap(), ["x|y|city", "1|a|New York", "2|b|"]);
    assert_eq!(read_kept_cells(&directory, "w").unwrap(), ["2", "2"]);
    assert_eq!(file.target("y").weight("w").read().unwrap().w, Some(vec![2.0, 2.0]));

    let partition = DataFile::new(directory.path().join("w=2/city=New%20York"));
    assert_eq!(read_lines(&partition).unwrap(), ["x|y", "1|a"]);
    let lines = read_lines(&partition.expecting(["x", "city"])).unwrap();
    assert_eq!(lines, ["x|y|city", "1|a|New York"]);
}

#[test]
fn partition_key_can_be_the_target() {
    let directory = create_directory(&[("y=a/0.csv", "x\n1\n2\n"), ("y=b/0.csv", "x\n3\n")]);
    let labels = DataFile::new(&directory).target("y").read().unwrap().y;
    assert_eq!(labels.classes(), ["a", "b"]);
    assert_eq!(labels.indices(), [0, 0, 1]);
}
