//! Output paths that are models, links, read-only files or streams.

#![cfg(unix)]

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use crate::support::{TRAIN_ARGUMENTS, TestDirectory};

#[test]
fn outputs_never_overwrite_a_model() {
    let directory = TestDirectory::with_trained_model();
    let model_bytes = directory.read_file("model.klassa");
    directory.write_file("other", &model_bytes);
    for arguments in [
        "predict model.klassa people.csv -o",
        "export model.klassa -o",
        "eval model.klassa people.csv --report",
        &format!("{TRAIN_ARGUMENTS} --report"),
        &format!("{TRAIN_ARGUMENTS} --oof"),
    ] {
        directory.assert_error_contains(&format!("{arguments} other"), "a model");
    }
    assert!(directory.read_file("other") == model_bytes);
}

#[test]
fn dangling_link_is_followed() {
    let directory = TestDirectory::with_trained_model();
    symlink("absent.csv", directory.resolve_path("link.csv")).unwrap();
    directory.run_command("predict model.klassa people.csv -o link.csv");
    assert!(directory.resolve_path("link.csv").is_symlink());
    assert_eq!(
        directory.read_file("absent.csv"),
        directory.run_command("predict model.klassa people.csv").stdout.as_bytes()
    );
    assert_eq!(
        fs::metadata(directory.resolve_path("absent.csv")).unwrap().permissions().mode() & 0o111,
        0
    );
}

#[test]
fn read_only_file_is_replaced_only_if_a_redirection_could() {
    let directory = TestDirectory::with_trained_model();
    let path = directory.resolve_path("out.csv");
    directory.write_file("out.csv", "original");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
    // The superuser may write to any file.
    let is_writable = fs::OpenOptions::new().append(true).open(&path).is_ok();
    let output =
        directory.build_command("predict model.klassa people.csv -o out.csv").output().unwrap();
    assert_eq!(
        [output.status.success(), directory.read_file("out.csv") != b"original"],
        [is_writable; 2]
    );
}

#[test]
fn streams_receive_exactly_the_bytes_of_a_file() {
    let directory = TestDirectory::with_trained_model();
    directory.run_command("export model.klassa -o model.onnx");
    assert!(Command::new("mkfifo").arg(directory.resolve_path("pipe")).status().unwrap().success());
    for (arguments, file_name) in
        [(TRAIN_ARGUMENTS, "model.klassa"), ("export model.klassa", "model.onnx")]
    {
        for stream_name in ["-", "/dev/stdout"] {
            let output =
                directory.build_command(&format!("{arguments} -o {stream_name}")).output().unwrap();
            assert!(
                output.stdout == directory.read_file(file_name),
                "{arguments} -o {stream_name}"
            );
        }
        let pipe_path = directory.resolve_path("pipe");
        let reader = std::thread::spawn(|| fs::read(pipe_path).unwrap());
        directory.run_command(&format!("{arguments} -o pipe"));
        assert!(reader.join().unwrap() == directory.read_file(file_name));
    }
    assert!(!directory.resolve_path("-").exists());
}
