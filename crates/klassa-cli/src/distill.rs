//! The `distill` subcommand.

use std::path::PathBuf;

use anyhow::Result;
use klassa::DataFile;

use crate::{
    data_args::LayoutArgs,
    hardware::HardwareArgs,
    output::{check_model_path, print_diagnostic, write_bytes},
};

/// Turn an ensemble into one network that predicts faster, and estimate what that costs
#[derive(clap::Args)]
#[command(after_help = "Example:
  klassa distill people.klassa people.csv -o small.klassa
  klassa compare people.klassa small.klassa test.csv")]
pub struct Args {
    /// Model file
    model: PathBuf,
    /// Typical rows, such as the training data; they need no labels
    #[arg(value_name = "DATA", required = true)]
    paths: Vec<PathBuf>,
    /// Hidden layers of the network, such as 64,64 [default: those of one member]
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',')]
    widths: Option<Vec<usize>>,
    /// Output path of the distilled model; `-` is standard output
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut input_paths = DataFile::from_paths(&args.paths).list_paths()?;
    input_paths.push(args.model.clone());
    check_model_path(&args.output, &input_paths)?;
    let model = args.hardware.load_model(&args.model)?;
    let file = args.layout.configure_file(&args.paths, Some(&model), &args.hardware);
    let (student, cost) = model.distill_file(&file, args.widths.as_deref())?;
    write_bytes(&args.output, &student.to_bytes()?)?;
    print_diagnostic(format_args!(
        "parameters  {}, from {}\nagreement   {:.4} on {} held-out rows\naccuracy    {:+.4}, estimated\nlog-loss    {:+.4}, estimated",
        student.num_params(),
        model.num_params(),
        cost.agreement,
        cost.row_count,
        0.0 - cost.accuracy_drop,
        cost.log_loss_rise
    ));
    print_diagnostic(format_args!("saved the model to {}", args.output.display()));
    Ok(())
}
