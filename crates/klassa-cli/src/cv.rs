//! The `cv` subcommand.

use std::io::{self, Write};

use anyhow::Result;
use klassa::{FoldScores, Note, Page};
use serde::Serialize;

use crate::{
    data_args::{ColumnTypeArgs, DataArgs, LayoutArgs, SplitArgs, TargetArgs},
    hardware::HardwareArgs,
    html_report::HtmlReportArgs,
    notes::{describe_notice, print_notes},
    output::print_json,
    settings::SettingsArgs,
};

/// Cross-validate: evaluate each fold with a model trained on the other folds
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  klassa cv people.csv --target politics
  klassa cv visits.csv --target outcome --group patient --folds 10"
)]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Number of folds, stratified by class
    #[arg(long, value_name = "N", default_value_t = 5)]
    folds: usize,
    #[command(flatten)]
    split: SplitArgs,
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    html_report: HtmlReportArgs,
    #[command(flatten)]
    column_types: ColumnTypeArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

#[derive(Serialize)]
struct JsonOutput<'a> {
    #[serde(flatten)]
    scores: &'a FoldScores,
    warnings: Vec<Note>,
}

pub fn run(args: &Args) -> Result<()> {
    let mlp = args.split.apply_to_settings(args.settings.build_mlp(&args.hardware)?);
    args.html_report.check_path(&args.data.list_input_paths(args.settings.iter_paths())?)?;
    let file = args.layout.configure_file(&args.data.paths, None, &args.hardware);
    let file = args.column_types.apply_to(args.target.apply_to(file, None));
    let file = args.split.apply_to(file).rereadable()?;
    let scores = mlp.cross_validation(args.folds).run_file(&file)?;
    let notes: Vec<_> = scores.notices.iter().map(describe_notice).collect();
    print_notes(&notes);
    let title = format!("{}: {}-fold cross-validation", args.data.format_name(), args.folds);
    let page = Page::new(&title, &scores.pooled).warnings(&notes);
    args.html_report.write_page(page, &scores.pooled, &file)?;
    match args.json {
        _ if args.html_report.uses_standard_output() => Ok(()),
        true => print_json(&JsonOutput { scores: &scores, warnings: notes }),
        false => Ok(writeln!(io::stdout(), "{scores}")?),
    }
}
