//! The `tune-decision` subcommand.

use std::path::PathBuf;

use anyhow::{Context, Result};
use klassa::{DataFile, TuningRows};

use crate::{
    data_args::{LayoutArgs, TargetArgs},
    decision_args::DecisionArgs,
    hardware::HardwareArgs,
    output::{check_model_path, print_diagnostic, write_bytes},
};

/// Change a model's decision rule, with no retraining
#[derive(clap::Args)]
#[command(after_help = "Examples:
  klassa tune-decision fraud.klassa --decision recall:fraud=0.8 -o fraud.klassa
  klassa tune-decision fraud.klassa recent.csv --decision f1 -o tuned.klassa
  klassa tune-decision fraud.klassa --cost-matrix costs.csv -o tuned.klassa")]
pub struct Args {
    /// Model file
    model: PathBuf,
    /// Labelled rows to fit the rule on [default: the out-of-fold predictions in the model]
    #[arg(value_name = "DATA")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    decision: DecisionArgs,
    /// Output path of the model, which may be MODEL; `-` is standard output
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut input_paths = Vec::from_iter(args.decision.cost_matrix.clone());
    if !args.paths.is_empty() {
        input_paths.extend(DataFile::from_paths(&args.paths).list_paths()?);
    }
    check_model_path(&args.output, &input_paths)?;
    let mut model = args.hardware.load_model(&args.model)?;
    let decision = args.decision.read_decision()?.or(model.decision().cloned());
    let decision =
        decision.context("the model has no decision to refit; pass --decision or --cost-matrix")?;
    if args.paths.is_empty() {
        model.set_decision(decision)?;
    } else {
        let file = args.layout.configure_file(&args.paths, Some(&model), &args.hardware);
        let file = args.target.apply_to(file, Some(&model));
        if model.tune_decision_file(decision, &file)? == TuningRows::HeldOut {
            print_diagnostic(
                "note: most of these rows are training rows, so the model's out-of-fold predictions were used instead",
            );
        }
    }
    write_bytes(&args.output, &model.to_bytes()?)?;
    print_diagnostic(format_args!(
        "decision rule: {}",
        model.decision_rule().describe(model.classes())
    ));
    print_diagnostic(format_args!("saved the model to {}", args.output.display()));
    Ok(())
}
