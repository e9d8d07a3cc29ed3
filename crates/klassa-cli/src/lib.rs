//! The `klassa` command: train, evaluate and apply neural classifiers.

mod compare;
mod config_file;
mod convert;
mod cv;
mod data_args;
mod decision_args;
mod devices;
mod distill;
mod error_message;
mod eval;
mod hardware;
mod html_report;
mod inspect;
mod interrupt;
mod model_summary;
mod notes;
mod output;
mod predict;
mod progress;
mod settings;
mod train;
mod tune_decision;
mod value_parsers;

use std::{
    ffi::OsString,
    io::{self, Write},
};

use clap::{CommandFactory, Parser};
use klassa::Printable;

use crate::{error_message::format_error, output::print_diagnostic};

/// Train a neural classifier on tabular or sparse data, evaluate it per class, and predict with it.
#[derive(Parser)]
#[command(
    name = "klassa",
    version,
    after_help = "Example:\n  klassa train people.csv --target politics"
)]
enum Command {
    Train(Box<train::Args>),
    Predict(predict::Args),
    Eval(eval::Args),
    Cv(Box<cv::Args>),
    Compare(compare::Args),
    TuneDecision(tune_decision::Args),
    Distill(distill::Args),
    Inspect(inspect::Args),
    Export(convert::ExportArgs),
    Import(convert::ImportArgs),
    /// List the devices that this build can use on this machine
    #[command(after_help = "Example:\n  klassa devices")]
    Devices,
    /// Print a shell completion script
    #[command(after_help = "Example:\n  source <(klassa completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the command with `arguments`, of which the first is its name, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    match run_command(Command::parse_from(arguments)) {
        Ok(exit_code) => exit_code,
        // A reader such as `head` may close the pipe early, which is not a failure.
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => {
            print_diagnostic(format_args!("error: {}", Printable(&format_error(&error))));
            1
        }
    }
}

fn run_command(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Train(args) => return train::run(&args),
        Command::Predict(args) => predict::run(&args),
        Command::Eval(args) => eval::run(&args),
        Command::Cv(args) => cv::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::TuneDecision(args) => tune_decision::run(&args),
        Command::Distill(args) => distill::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Export(args) => convert::export_model(&args),
        Command::Import(args) => convert::import_model(args),
        Command::Devices => devices::print_devices(),
        Command::Completions { shell } => print_completions(shell),
    }
    .map(|()| 0)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics on a write error, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "klassa", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
