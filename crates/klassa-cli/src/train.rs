//! The `train` subcommand.

mod leaderboard;
mod saving;
mod scores;

use std::{
    io::{self, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use klassa::{Classifier, DataFile, Epoch, Fit, Mlp, Note, Page, Printable};
use serde_json::json;

use self::{
    leaderboard::{format_leaderboard, format_trial},
    saving::{save_finished_model, save_interrupted_model, save_undecided_model},
    scores::{NamedFile, Scores},
};
use crate::{
    data_args::{ColumnTypeArgs, DataArgs, LayoutArgs, SplitArgs, TargetArgs},
    hardware::HardwareArgs,
    html_report::HtmlReportArgs,
    interrupt::{INTERRUPTED_EXIT_CODE, InterruptHandler},
    model_summary::{ColumnListing, format_networks, write_columns},
    notes::{describe_notice, print_notes},
    output::{
        check_distinct_path, check_model_path, check_output_path, is_standard_output, is_stream,
        print_diagnostic, print_json, write_output,
    },
    progress::TrainingProgress,
    settings::SettingsArgs,
};

/// Train a classifier, print its scores on held-out rows, and save it
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  klassa train people.csv --target politics -o people.klassa --report people.html
  klassa train people.csv --target politics --hidden 10,10 --activation tanh
  klassa train bookings/ --target cancelled --time arrival_date --json
  klassa train reviews.csv --target stars --text review --search 60
  klassa train news.svm.gz --effort fast --class-weight balanced"
)]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Output path of the model; `-` is standard output
    #[arg(short, long, value_name = "MODEL", default_value = "model.klassa")]
    output: PathBuf,
    #[command(flatten)]
    html_report: HtmlReportArgs,
    /// Print the scores, the columns and the notes as JSON
    #[arg(long)]
    json: bool,
    /// Write each row's out-of-fold probabilities as CSV
    #[arg(long, value_name = "FILE", conflicts_with = "valid")]
    oof: Option<PathBuf>,
    #[command(flatten)]
    split: SplitArgs,
    #[command(flatten)]
    column_types: ColumnTypeArgs,
    /// Validation set that selects the best epoch; every network is trained on all of DATA
    #[arg(long, value_name = "FILE", conflicts_with = "valid_fraction")]
    valid: Option<PathBuf>,
    /// Warm start from this model's weights, encoding and classes; new categories and classes are added
    #[arg(long, value_name = "MODEL")]
    start_from: Option<PathBuf>,
    /// Checkpoint path; the file is deleted when training completes [default: MODEL.checkpoint]
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Resume from the checkpoint; fails if its data or settings differ
    #[arg(long)]
    resume: bool,
    /// Print every epoch's monitors to standard error
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

/// The files that `train` reads.
struct TrainingInputs {
    warm_start_model: Option<Classifier>,
    training_data: NamedFile,
    validation_data: Option<NamedFile>,
}

pub fn run(args: &Args) -> Result<u8> {
    let mlp = args.split.apply_to_settings(args.settings.build_mlp(&args.hardware)?);
    let interrupt = InterruptHandler::install()?;
    let checkpoint_path = check_output_paths(args)?;
    let inputs = open_inputs(args)?;

    let start_time = Instant::now();
    let model = fit_model(args, &mlp, &inputs, checkpoint_path.as_deref(), &interrupt)?;
    let (duration, is_interrupted) = (start_time.elapsed(), interrupt.is_interrupted());
    // Writing to a pipe can block indefinitely.
    interrupt.set_graceful(!is_stream(&args.output));
    let save_model = if is_interrupted { save_interrupted_model } else { save_finished_model };
    let saved_lines = save_model(&model, &args.output, checkpoint_path.as_deref())?;

    let mut notes: Vec<_> = model.notices().iter().map(describe_notice).collect();
    print_training_summary(&model, duration, &notes)?;
    if mlp.has_search() {
        print_diagnostic(format_leaderboard(model.trials()));
    }
    print_diagnostic(saved_lines);
    let mut scores =
        Scores::compute(&model, &inputs.training_data, inputs.validation_data.as_ref())?;
    print_notes(&scores.notes);
    notes.append(&mut scores.notes);
    // Reports on an interrupted model would not match the existing model file.
    if !is_interrupted {
        write_reports(args, &model, &inputs, &scores, &notes)?;
    }
    print_scores(args, &model, &scores, &notes)?;
    Ok(if is_interrupted { INTERRUPTED_EXIT_CODE } else { 0 })
}

impl Args {
    fn list_output_paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.output].into_iter().chain(&self.html_report.report).chain(&self.oof)
    }
}

/// Validates every output path, so that none fails after training. Returns the checkpoint path.
fn check_output_paths(args: &Args) -> Result<Option<PathBuf>> {
    let mut input_paths = args.data.list_input_paths(args.settings.iter_paths())?;
    if let Some(path) = &args.valid {
        input_paths.extend(DataFile::new(path).list_paths()?);
    }
    check_model_path(&args.output, &input_paths)?;
    let default_checkpoint_path =
        (!is_stream(&args.output)).then(|| args.output.with_added_extension("checkpoint"));
    let checkpoint_path =
        args.checkpoint.clone().or(default_checkpoint_path).filter(|path| !is_stream(path));

    let standard_output_count =
        args.list_output_paths().filter(|path| is_standard_output(path)).count();
    ensure!(
        standard_output_count + usize::from(args.json) <= 1,
        "only one of --output, --report, --oof and --json can use standard output"
    );
    let mut absolute_paths = Vec::new();
    for path in args.list_output_paths().chain(&checkpoint_path).filter(|path| !is_stream(path)) {
        let absolute_path = std::path::absolute(path)?;
        ensure!(
            !absolute_paths.contains(&absolute_path),
            "--output, --checkpoint, --report and --oof must be different files, got {} twice",
            path.display()
        );
        absolute_paths.push(absolute_path);
    }

    // Only the model may overwrite the `--start-from` file.
    input_paths.extend(args.start_from.clone());
    checkpoint_path.iter().try_for_each(|path| check_distinct_path(path, &input_paths))?;
    args.list_output_paths().skip(1).try_for_each(|path| check_output_path(path, &input_paths))?;
    Ok(checkpoint_path)
}

fn open_inputs(args: &Args) -> Result<TrainingInputs> {
    let warm_start_model = args.start_from.as_ref().map(Classifier::load).transpose()?;
    let open_file = |paths| {
        let file = args.layout.configure_file(paths, warm_start_model.as_ref(), &args.hardware);
        args.target.apply_to(file, warm_start_model.as_ref()).rereadable()
    };
    let file = args.split.apply_to(args.column_types.apply_to(open_file(&args.data.paths)?));
    let training_data = NamedFile { file, name: args.data.format_name() };
    let validation_data = match &args.valid {
        Some(path) => Some(NamedFile {
            file: open_file(std::slice::from_ref(path))?,
            name: path.display().to_string(),
        }),
        None => None,
    };
    Ok(TrainingInputs { warm_start_model, training_data, validation_data })
}

fn fit_model(
    args: &Args,
    mlp: &Mlp,
    inputs: &TrainingInputs,
    checkpoint_path: Option<&Path>,
    interrupt: &InterruptHandler,
) -> Result<Classifier> {
    let mut fit = Fit::from(mlp).interrupt(interrupt.stop_flag.clone());
    if let Some(model) = &inputs.warm_start_model {
        fit = fit.start_from(model);
    }
    fit = inputs.validation_data.iter().fold(fit, |fit, data| fit.validation_file(&data.file));
    if args.oof.is_some() {
        fit = fit.score_all_rows();
    }
    if let Some(path) = checkpoint_path {
        fit = if args.resume { fit.resume(path) } else { fit.checkpoint(path) };
    }
    if args.resume && !checkpoint_path.is_some_and(Path::exists) {
        print_diagnostic("note: there is no checkpoint, so training starts from the first epoch");
    }
    let progress = TrainingProgress::start(args.verbose)?;
    let on_epoch = |epoch: &Epoch| {
        interrupt.set_graceful(true);
        progress.show_epoch(epoch);
        ControlFlow::Continue(())
    };
    let fit = fit.on_trial(|trial| progress.print_line(format_trial(trial)));
    let result = fit.on_epoch(on_epoch).fit_file(&inputs.training_data.file);
    progress.clear_bar();
    result.map_err(|error| save_undecided_model(error, &args.output))
}

/// Prints the data size, the column encodings, the notes and the training result to standard error.
fn print_training_summary(model: &Classifier, duration: Duration, notes: &[Note]) -> Result<()> {
    let row_count = model.choices().map_or(0, |choices| choices.rows);
    print_diagnostic(format_args!("read {row_count} rows in {} classes", model.classes().len()));
    write_columns(&mut io::stderr(), model, ColumnListing::Compact)?;
    print_notes(notes);
    if let Some(adapter) = model.training_adapter() {
        let adapter_name = Printable(&adapter.name);
        print_diagnostic(format_args!("used device {} ({adapter_name})", adapter.device));
    }
    let history = model.history();
    print_diagnostic(format_args!(
        "trained {} for {} epochs in {:.2} s: {}",
        format_networks(model),
        history.epochs.len(),
        duration.as_secs_f64(),
        history.stop
    ));
    Ok(())
}

/// Writes the files of `--report` and `--oof`.
fn write_reports(
    args: &Args,
    model: &Classifier,
    inputs: &TrainingInputs,
    scores: &Scores,
    notes: &[Note],
) -> Result<()> {
    let data = inputs.validation_data.as_ref().unwrap_or(&inputs.training_data);
    let rows = scores.describe_rows(model, args.split.get_column());
    let title = format!("{} on the {rows} of {}", args.output.display(), data.name);
    if args.html_report.report.is_some() {
        let diagnostics = match scores.file_row_count {
            Some(row_count) => model.diagnose_file(&data.file, row_count)?,
            None => model.diagnose_held_out_file(&data.file)?,
        };
        let page = Page::new(&title, &scores.report)
            .history(model.history())
            .provenance(model.provenance());
        args.html_report.write_page(
            page.diagnostics(&diagnostics).warnings(notes),
            &scores.report,
            &data.file,
        )?;
    }
    let Some(path) = &args.oof else { return Ok(()) };
    ensure!(
        model.held_out().is_some(),
        "--oof needs held-out rows, and there were none; the model was saved"
    );
    write_output(path, |output| Ok(model.write_held_out_csv(output)?))
}

/// Prints the scores to standard output or, if a file goes there, to standard error.
fn print_scores(args: &Args, model: &Classifier, scores: &Scores, notes: &[Note]) -> Result<()> {
    let Scores { report, split, .. } = scores;
    if args.json {
        return print_json(&json!({
            "scores": report,
            "split": split.map_or(json!("training_rows"), |split| json!(split)),
            "target": model.target(),
            "classes": model.classes(),
            "columns": model.columns(),
            "trials": model.trials(),
            "provenance": model.provenance(),
            "warnings": notes,
        }));
    }
    let rows = scores.describe_rows(model, args.split.get_column());
    let text = format!("Scores on {} {}\n\n{report}", report.rows, Printable(&rows));
    if args.list_output_paths().any(|path| is_standard_output(path)) {
        print_diagnostic(text);
        return Ok(());
    }
    Ok(writeln!(io::stdout(), "{text}")?)
}
