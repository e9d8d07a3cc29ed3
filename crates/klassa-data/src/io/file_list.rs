//! The files that paths and directories stand for, and their Hive partition keys.

use std::path::Path;

use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use super::input::Input;
use crate::{Error, Result};

/// Files in a directory with these extensions are not data.
const IGNORED_EXTENSIONS: [&str; 6] = ["checkpoint", "crc", "html", "klassa", "md", "onnx"];

/// The directory name that Hive and Spark write for a null key.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) struct ListedFile {
    pub input: Input,
    /// The key and the value of each directory named `key=value` in its path.
    pub partition: Vec<(String, String)>,
}

/// Replaces each directory in `inputs` with its data files. The result is not empty.
pub(super) fn list_files(inputs: &[Input]) -> Result<Vec<ListedFile>> {
    let mut files = Vec::new();
    for input in inputs {
        match input.is_directory() {
            true => files.extend(list_directory(input)?),
            false => files.push(input.clone()),
        }
    }
    if files.is_empty() {
        return Err(Error::new("data", "`paths` must not be empty"));
    }
    Ok(files
        .into_iter()
        .map(|input| ListedFile { partition: parse_partition(input.path()), input })
        .collect())
}

fn list_directory(directory: &Input) -> Result<Vec<Input>> {
    if directory.path().join("_delta_log").exists() {
        let message = "a Delta table also contains deleted rows; export it to Parquet";
        return Err(directory.create_error(message));
    }
    // Spark writes its markers and metadata under such names, and Excel its lock files.
    let is_visible = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || name.contains('=') || !name.starts_with(['.', '_', '~'])
    };
    let entries = WalkDir::new(directory.path())
        .follow_links(true)
        .sort_by_key(|entry| create_natural_sort_key(&entry.file_name().to_string_lossy()))
        .into_iter()
        .filter_entry(is_visible);
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry.map_err(|error| directory.wrap_io_error(error.into()))?;
        files.extend(is_data_file(entry.path()).then(|| Input::new(entry.path())));
    }
    if files.is_empty() {
        Err(directory.create_error("the directory has no data files"))
    } else {
        Ok(files)
    }
}

fn is_data_file(path: &Path) -> bool {
    let has_extension =
        |extension| path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension));
    let is_readme = path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"));
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
        && !is_readme
        && !IGNORED_EXTENSIONS.into_iter().any(has_extension)
}

/// Pads each run of digits, so that `part-2` precedes `part-10`.
fn create_natural_sort_key(name: &str) -> (Vec<u8>, String) {
    let mut key = Vec::new();
    for run in
        name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit())
    {
        let padding = if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
        key.extend(std::iter::repeat_n(b'0', padding).chain(run.iter().copied()));
    }
    (key, name.into())
}

fn parse_partition(path: &Path) -> Vec<(String, String)> {
    let decode_text = |text| percent_decode_str(text).decode_utf8_lossy().trim().to_owned();
    let parse_directory = |name| {
        let (key, value) = str::split_once(name, '=').filter(|(key, _)| !key.is_empty())?;
        Some((
            decode_text(key),
            if value == NULL_PARTITION { String::new() } else { decode_text(value) },
        ))
    };
    path.parent().into_iter().flatten().filter_map(|name| parse_directory(name.to_str()?)).collect()
}
