//! The `eval` subcommand.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use klassa::{
    Classifier, DataFile, Error, FileEvaluation, Importance, Note, Page, Printable, Report,
    SegmentScores,
};
use serde::Serialize;

use crate::{
    data_args::{DataArgs, LayoutArgs, TargetArgs},
    hardware::HardwareArgs,
    html_report::HtmlReportArgs,
    notes::print_notes,
    output::print_json,
};

/// Maximum size of the row sample for permutation importance.
const IMPORTANCE_SAMPLE_BYTES: usize = 50_000_000;

/// Evaluate a model on labelled rows, overall and per class
#[derive(clap::Args)]
#[command(after_help = "Examples:
  klassa eval people.klassa test.csv
  klassa eval people.klassa test.csv --importance --report test.html
  klassa eval people.klassa test.csv --by state
  klassa eval people.klassa test.csv --json")]
pub struct Args {
    /// Model file
    model: PathBuf,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
    /// Also compute the permutation importance of each column
    #[arg(long)]
    importance: bool,
    /// Also score each class within each value, or range of values, of these columns
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    by: Vec<String>,
    #[command(flatten)]
    html_report: HtmlReportArgs,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

#[derive(Serialize)]
struct JsonOutput<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    importance: Vec<Importance>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    by: Vec<SegmentScores>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Note>,
}

pub fn run(args: &Args) -> Result<()> {
    args.html_report.check_path(&args.data.list_input_paths([&args.model])?)?;
    let model = args.hardware.load_model(&args.model)?;
    let file = args.layout.configure_file(&args.data.paths, Some(&model), &args.hardware);
    let mut file = args.target.apply_to(file, Some(&model));
    if args.importance || !args.by.is_empty() || args.html_report.report.is_some() {
        file = file.rereadable()?;
    }
    let by: Vec<_> = args
        .by
        .iter()
        .map(|column| model.evaluate_file_segments(&file, column))
        .collect::<Result<_, _>>()?;
    let evaluation = evaluate_file(&model, &file, &args.data.format_name())?;
    let (warnings, report) = (evaluation.list_notes(&model), evaluation.report);
    print_notes(&warnings);
    let importance = if args.importance { compute_importance(&model, &file)? } else { Vec::new() };
    if args.html_report.report.is_some() {
        let title = format!("{} on {}", args.model.display(), args.data.format_name());
        let diagnostics = model.diagnose_file(&file, evaluation.input_summary.row_count)?;
        let page =
            Page::new(&title, &report).history(model.history()).provenance(model.provenance());
        let page = page.importance(&importance).diagnostics(&diagnostics).warnings(&warnings);
        args.html_report.write_page(page, &report, &file)?;
    }
    if args.html_report.uses_standard_output() {
        return Ok(());
    } else if args.json {
        return print_json(&JsonOutput { report: &report, importance, by, warnings });
    }
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{report}")?;
    by.iter().try_for_each(|segments| writeln!(stdout, "\n{segments}"))?;
    if args.importance {
        writeln!(stdout, "\nlog-loss rise  accuracy drop  when this column is shuffled")?;
    }
    for Importance { column, accuracy_drop, log_loss_rise, .. } in importance {
        writeln!(stdout, "{log_loss_rise:13.4}  {accuracy_drop:13.4}  {}", Printable(&column))?;
    }
    Ok(())
}

/// Evaluates `model` on `file`, which is named `data_name`.
pub fn evaluate_file(
    model: &Classifier,
    file: &DataFile,
    data_name: &str,
) -> Result<FileEvaluation> {
    model.evaluate_file(file).map_err(|error| name_data_in_error(error, data_name))
}

/// Adds `data_name` to an error about scoring, which unlike a data error does not name the file.
pub fn name_data_in_error(error: Error, data_name: &str) -> anyhow::Error {
    match error {
        Error::Score(_) | Error::Settings(_) => {
            anyhow::Error::new(error).context(data_name.to_owned())
        }
        error => error.into(),
    }
}

fn compute_importance(model: &Classifier, file: &DataFile) -> Result<Vec<Importance>> {
    let sample = file.sample(IMPORTANCE_SAMPLE_BYTES)?.data;
    let weights = sample.w.unwrap_or_else(|| vec![1.0; sample.y.indices().len()]);
    Ok(model.importance_weighted(&sample.x, &sample.y, &weights)?)
}
