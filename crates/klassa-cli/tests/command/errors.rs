//! Error messages and exit status.

use std::fs;

use crate::support::{PEOPLE_CSV, TRAIN_ARGUMENTS, TestDirectory};

#[test]
fn failures_report_the_cause_and_modify_no_files() {
    let directory = TestDirectory::with_trained_model();
    directory.write_file("ragged.csv", format!("{PEOPLE_CSV}F,30\n"));
    directory.write_file("short.csv", "sex,age,state\nF,30,michigan\n");
    directory.write_file("out.csv", "original");
    let model_bytes = directory.read_file("model.klassa");
    directory.write_file("truncated.klassa", &model_bytes[..model_bytes.len() - 1]);
    let cases = [
        ("train people.csv --target politcs", "did you mean \"politics\"?"),
        ("train absent.csv --target politics", "absent.csv: "),
        ("train ragged.csv --target politics", "ragged.csv:302: this row has 2 cells"),
        ("train people.csv --target politics --lr 1e30 --optimizer sgd", "diverged"),
        ("train people.csv --target politics -o ./people.csv", "would overwrite an input"),
        ("train people.csv --target politics -o absent/model", "cannot write absent/model"),
        ("predict model.klassa ragged.csv -o out.csv", "ragged.csv:302"),
        ("predict model.klassa short.csv", "no column named \"income\""),
        ("predict model.klassa people.csv -o model.klassa", "would overwrite an input"),
        ("predict truncated.klassa people.csv", "corrupt"),
        ("eval people.csv model.klassa", "people.csv: not a Klassa model"),
    ];
    for (arguments, expected_message) in cases {
        directory.assert_error_contains(arguments, expected_message);
    }
    assert_eq!(
        ["model.klassa", "people.csv", "out.csv"].map(|name| directory.read_file(name)),
        [model_bytes, PEOPLE_CSV.into(), "original".into()]
    );
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 6);
}

#[test]
fn invalid_settings_are_rejected() {
    let directory = TestDirectory::new();
    directory.write_file("nan.toml", "learning_rate = nan");
    directory.write_file("typo.toml", "epochs = 9\ndropuot = 0.5\n");
    let cases = [
        ("--config nan.toml", "nan.toml: `learning_rate` must be"),
        ("--config typo.toml", "typo.toml:2: unknown field `dropuot`"),
        ("--momentum 0.9", "require --optimizer sgd"),
        ("--epoch 3", "'--epoch'"),
        ("--activation rellu", r#"unknown activation "rellu""#),
        ("--optimizer adom", "unknown variant `adom`"),
        ("--init normal", "invalid --init \"normal\""),
        ("--time-limit -1", "--time-limit must be at least 0, got -1"),
        ("--lr nan", "expected a finite number"),
        ("--lr -1", "`learning_rate` must be above 0"),
    ];
    for (flags, expected_message) in cases {
        let arguments = format!("train people.csv --target politics {flags}");
        directory.assert_error_contains(&arguments, expected_message);
    }
}

#[test]
fn data_error_hints_name_the_flags() {
    let directory = TestDirectory::new();
    let cases = [
        ("x,y\n1,a\n2,b\n", "", "--target \"y\""),
        ("1,a\n2,b\n3,a\n", " --target y", "pass --header"),
        ("x,x,y\n1,2,a\n2,3,b\n", " --target y", "pass --no-header"),
        (&format!("{PEOPLE_CSV}F,30\n"), " --target politics", "--delimiter or --skip"),
        ("x,y\n01/02/2024,a\n03/04/2024,b\n", " --target y", "--dates day-first or"),
        ("x;y\n1,234;a\n5,678;b\n", " --target y", "--decimal point or --decimal comma"),
        (&format!("{PEOPLE_CSV}F,old,ohio,1,liberal\n"), " --target politics", "--categorical"),
    ];
    for (contents, flags, expected_hint) in cases {
        directory.write_file("data.csv", contents);
        for subcommand in ["train", "cv --folds 2"] {
            directory
                .assert_error_contains(&format!("{subcommand} data.csv{flags}"), expected_hint);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn missing_gpu_error_lists_the_available_devices() {
    use crate::support::assert_command_fails;

    let directory = TestDirectory::new();
    let mut command = directory.build_command(&format!("{TRAIN_ARGUMENTS} --device wgpu"));
    let variables = ["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"];
    command.envs(variables.map(|variable| (variable, "absent.json")));
    assert_command_fails(&mut command, "cannot use device wgpu: ");
    assert_command_fails(&mut command, "(available: ");
}

#[test]
fn broken_pipe_exits_successfully() {
    let directory = TestDirectory::new();
    directory.run_command(TRAIN_ARGUMENTS);
    for arguments in [
        "predict model.klassa people.csv",
        "eval model.klassa people.csv --json",
        "inspect model.klassa",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = directory.build_command(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
