//! The `predict` subcommand.

use std::{
    io::Write,
    num::NonZero,
    path::{Path, PathBuf},
};

use anyhow::Result;
use klassa::{ClassScores, Classifier, OutputFormat, PredictOptions};

use crate::{
    data_args::{DataArgs, LayoutArgs},
    hardware::HardwareArgs,
    notes::print_notes,
    output::{check_output_path, is_stream, print_diagnostic, write_output},
};

/// Predict the class of each row, as CSV or Parquet
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  klassa predict people.klassa new.csv
  klassa predict people.klassa new.csv --keep id --proba -o predictions.parquet
  klassa predict people.klassa new.csv --coverage 0.9 --explain 3"
)]
pub struct Args {
    /// Model file
    model: PathBuf,
    #[command(flatten)]
    data: DataArgs,
    /// Add each class's probability
    #[arg(long, conflicts_with = "logits")]
    proba: bool,
    /// Add each class's logit
    #[arg(long)]
    logits: bool,
    /// Add a set of classes that holds the true one at this rate within every class, such as 0.9
    #[arg(long, value_name = "RATE")]
    coverage: Option<f64>,
    /// Add the K columns that contribute most to each prediction
    #[arg(long, value_name = "K")]
    explain: Option<NonZero<usize>>,
    /// Copy these columns, such as an id, to the start of each row
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    keep: Vec<String>,
    /// Write to this file instead of standard output; as Parquet for .parquet, and gzipped for .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let model = args.hardware.load_model(&args.model)?;
    let output_path = args.output.as_deref().unwrap_or(Path::new("-"));
    check_output_path(output_path, &args.data.list_input_paths([&args.model])?)?;
    let format = match output_path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("parquet") => OutputFormat::Parquet,
        Some(extension) if extension.eq_ignore_ascii_case("gz") => OutputFormat::GzipCsv,
        _ if is_stream(output_path) => OutputFormat::TerminalCsv,
        _ => OutputFormat::Csv,
    };
    write_output(output_path, |output| write_predictions(args, &model, format, output))
}

fn write_predictions(
    args: &Args,
    model: &Classifier,
    format: OutputFormat,
    output: impl Write + Send,
) -> Result<()> {
    let scores = match (args.proba, args.logits) {
        (true, _) => ClassScores::Probabilities,
        (_, true) => ClassScores::Logits,
        _ => ClassScores::None,
    };
    let mut options = PredictOptions::default().keep(&args.keep).scores(scores).format(format);
    options = args.explain.into_iter().map(NonZero::get).fold(options, PredictOptions::explain);
    if let Some(coverage) = args.coverage {
        options = options.coverage(coverage);
        let classes = model.create_set_predictor(coverage)?.list_always_included();
        let names: Vec<_> = classes.into_iter().map(|class| &model.classes()[class]).collect();
        if !names.is_empty() {
            print_diagnostic(format_args!(
                "note: these classes had too few held-out rows for --coverage {coverage}, so they are in every set: {names:?}"
            ));
        }
    }
    let file = args.layout.configure_file(&args.data.paths, Some(model), &args.hardware);
    let summary = model.predict_file(&file, &options, output).map_err(|error| match error {
        // `main` detects a broken pipe by downcasting to `io::Error`.
        klassa::Error::Io { cause, .. } => {
            anyhow::Error::new(cause).context("cannot write the predictions")
        }
        error => error.into(),
    })?;
    print_notes(&summary.list_notes(model));
    Ok(())
}
