//! The `compare` subcommand.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;

use crate::{
    data_args::{DataArgs, LayoutArgs, TargetArgs},
    eval::name_data_in_error,
    hardware::HardwareArgs,
    output::print_json,
};

/// Compare two models on the same labelled rows, with an interval for each difference
#[derive(clap::Args)]
#[command(after_help = "Example:\n  klassa compare old.klassa new.klassa test.csv")]
pub struct Args {
    /// The first model file
    #[arg(value_name = "A")]
    first_model: PathBuf,
    /// The second model file; differences are B minus A
    #[arg(value_name = "B")]
    second_model: PathBuf,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let [first, second] = [
        args.hardware.load_model(&args.first_model)?,
        args.hardware.load_model(&args.second_model)?,
    ];
    let file = args.layout.configure_file(&args.data.paths, Some(&first), &args.hardware);
    let file =
        args.target.apply_to(file, Some(if first.target().is_some() { &first } else { &second }));
    let comparison = first
        .compare_file(&second, &file)
        .map_err(|error| name_data_in_error(error, &args.data.format_name()))?;
    if args.json {
        return print_json(&comparison);
    }
    let (first_name, second_name) = (args.first_model.display(), args.second_model.display());
    Ok(writeln!(
        io::stdout(),
        "A is {first_name} and B is {second_name}, on {} rows\n\n{comparison}",
        comparison.rows
    )?)
}
