//! The `klassa` executable.

use std::process::ExitCode;

fn main() -> ExitCode {
    klassa_cli::run(std::env::args_os()).into()
}
