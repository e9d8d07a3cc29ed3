//! Signals and write failures never corrupt existing files.

#![cfg(unix)]

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::Duration,
};

use crate::support::{TRAIN_ARGUMENTS, TestDirectory, assert_command_fails, assert_contains};

const SLOW_TRAIN_ARGUMENTS: &str =
    "train people.csv --target politics --hidden 64 --batch-size 2 --epochs 150 --patience 150 -v";

fn send_signal(process_id: u32, signal: &str) {
    let script = format!("kill -{signal} {process_id}");
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

/// Runs [`SLOW_TRAIN_ARGUMENTS`] until a checkpoint exists, sends `signal`, and returns the exit code.
fn send_signal_after_checkpoint(directory: &TestDirectory, signal: &str) -> Option<i32> {
    let mut command = directory.build_command(SLOW_TRAIN_ARGUMENTS);
    let mut child = command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut stderr_lines = BufReader::new(child.stderr.take().unwrap()).lines();
    // The checkpoint interval elapses while the process is suspended, however fast the machine is.
    stderr_lines.next();
    send_signal(child.id(), "STOP");
    std::thread::sleep(Duration::from_millis(300));
    send_signal(child.id(), "CONT");
    let checkpoint_path = directory.resolve_path("model.klassa.checkpoint");
    stderr_lines.find(|_| checkpoint_path.exists()).unwrap().unwrap();
    send_signal(child.id(), signal);
    stderr_lines.for_each(drop);
    child.wait().unwrap().code()
}

#[test]
fn sigkill_preserves_the_existing_model_and_resume_is_deterministic() {
    let directory = TestDirectory::with_trained_model();
    let original_model = directory.read_file("model.klassa");
    assert_eq!(send_signal_after_checkpoint(&directory, "KILL"), None);
    assert!(directory.read_file("model.klassa") == original_model);
    directory.assert_error_contains(
        &format!("{SLOW_TRAIN_ARGUMENTS} --resume --seed 1"),
        "other data or other settings",
    );
    let output = directory.run_command(&format!("{SLOW_TRAIN_ARGUMENTS} --resume"));
    assert_contains(&output.stderr, "resumed from the checkpoint");
    directory.run_command(&format!("{SLOW_TRAIN_ARGUMENTS} -o uninterrupted"));
    assert!(directory.read_file("model.klassa") == directory.read_file("uninterrupted"));
    assert!(!directory.resolve_path("model.klassa.checkpoint").exists());
}

#[test]
fn sigint_saves_the_best_model_so_far() {
    let directory = TestDirectory::new();
    assert_eq!(send_signal_after_checkpoint(&directory, "INT"), Some(130));
    assert_eq!(directory.run_json("inspect model.klassa")["history"]["stop"], "requested");
}

#[test]
fn interrupted_run_keeps_the_existing_model_and_its_checkpoint() {
    let directory = TestDirectory::with_trained_model();
    let original_model = directory.read_file("model.klassa");
    assert_eq!(send_signal_after_checkpoint(&directory, "TERM"), Some(130));
    assert!(directory.read_file("model.klassa") == original_model);
    directory.run_command("predict model.klassa.checkpoint people.csv");
    directory.run_command(&format!("{SLOW_TRAIN_ARGUMENTS} --resume"));
    directory.run_command(&format!("{SLOW_TRAIN_ARGUMENTS} -o uninterrupted"));
    assert!(directory.read_file("model.klassa") == directory.read_file("uninterrupted"));
}

/// Starts [`SLOW_TRAIN_ARGUMENTS`] after the shell commands in `prelude`, sends `signals` during
/// training, and returns the exit code.
fn send_signals_during_training(
    directory: &TestDirectory,
    prelude: &str,
    signals: &[&str],
) -> Option<i32> {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("{prelude} exec \"$0\" {SLOW_TRAIN_ARGUMENTS}"),
        env!("CARGO_BIN_EXE_klassa"),
    ]);
    let mut child = command
        .current_dir(directory.path())
        .stderr(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut stderr_lines = BufReader::new(child.stderr.take().unwrap()).lines();
    stderr_lines.next();
    signals.iter().for_each(|signal| send_signal(child.id(), signal));
    stderr_lines.for_each(drop);
    child.wait().unwrap().code()
}

#[test]
fn ignored_sighup_stays_ignored_and_repeated_signal_counts_once() {
    let directory = TestDirectory::new();
    assert_eq!(
        send_signals_during_training(&directory, "", &["STOP", "TERM", "INT", "CONT"]),
        Some(130)
    );
    assert_eq!(directory.run_json("inspect model.klassa")["history"]["stop"], "requested");
    assert_eq!(send_signals_during_training(&directory, "trap '' HUP;", &["HUP"]), Some(0));
}

#[test]
fn write_failure_preserves_the_existing_file() {
    let directory = TestDirectory::with_trained_model();
    directory.write_file("out.csv", "original");
    let original_model = directory.read_file("model.klassa");
    for arguments in [TRAIN_ARGUMENTS, "predict model.klassa people.csv --proba -o out.csv"] {
        // With SIGXFSZ ignored, the file size limit fails a write as a full disk would.
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {arguments}");
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_klassa")]).current_dir(directory.path());
        assert_command_fails(&mut command, "File too large");
    }
    assert_eq!(
        ["model.klassa", "out.csv"].map(|name| directory.read_file(name)),
        [original_model, "original".into()]
    );
    let cases = [("people.csv", "would overwrite an input"), ("model.klassa", "different files")];
    for (report_path, expected_message) in cases {
        let arguments = format!("{TRAIN_ARGUMENTS} --report {report_path}");
        directory.assert_error_contains(&arguments, expected_message);
    }
}
