//! Fixtures and assertions for running the binary.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

pub const PEOPLE_CSV: &str = include_str!("../../../../examples/data/people.csv");
pub const TRAIN_ARGUMENTS: &str =
    "train people.csv --target politics --hidden 8 --lr 0.02 --epochs 40";

/// A temporary working directory that contains `people.csv`.
pub struct TestDirectory(tempfile::TempDir);

pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
}

impl TestDirectory {
    pub fn new() -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        directory.write_file("people.csv", PEOPLE_CSV);
        directory
    }

    /// Also trains `model.klassa` with [`TRAIN_ARGUMENTS`].
    pub fn with_trained_model() -> Self {
        let directory = Self::new();
        directory.run_command(TRAIN_ARGUMENTS);
        directory
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn resolve_path(&self, file_name: &str) -> PathBuf {
        self.path().join(file_name)
    }

    pub fn write_file(&self, file_name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.resolve_path(file_name), contents).unwrap();
    }

    pub fn read_file(&self, file_name: &str) -> Vec<u8> {
        fs::read(self.resolve_path(file_name)).unwrap()
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_klassa"));
        command.args(arguments.split(' ')).current_dir(self.path());
        command
    }

    /// Runs the binary and asserts that it succeeds.
    #[track_caller]
    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        let output = self.build_command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{arguments}: {stderr}");
        CommandOutput { stdout, stderr }
    }

    /// Runs the binary with `--json` appended, and parses its standard output.
    #[track_caller]
    pub fn run_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run_command(&format!("{arguments} --json")).stdout).unwrap()
    }

    #[track_caller]
    pub fn assert_error_contains(&self, arguments: &str, expected_message: &str) {
        assert_command_fails(&mut self.build_command(arguments), expected_message);
    }
}

#[track_caller]
pub fn assert_command_fails(command: &mut Command, expected_message: &str) {
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    assert_contains(&String::from_utf8_lossy(&output.stderr), expected_message);
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}

/// Splits CSV without quoted fields into rows of fields.
pub fn split_csv(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().map(|line| line.split(',').collect()).collect()
}
