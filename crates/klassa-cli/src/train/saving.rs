//! Saving the model of a finished or an interrupted run.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use klassa::{Classifier, Notice, OutputFile};

use crate::{
    model_summary::format_kept_epochs,
    output::{is_stream, write_bytes},
};

/// Saves `model` and removes the checkpoint. Returns a line that says so.
pub fn save_finished_model(
    model: &Classifier,
    output_path: &Path,
    checkpoint_path: Option<&Path>,
) -> Result<String> {
    write_bytes(output_path, &model.to_bytes()?)?;
    let has_failed =
        model.notices().iter().any(|notice| matches!(notice, Notice::CheckpointFailed { .. }));
    if let Some(path) = checkpoint_path {
        // After a failure, the file may be the checkpoint of another fit.
        if path.is_file() && !has_failed {
            fs::remove_file(path)?;
        }
        OutputFile::remove_abandoned_files(path);
    }
    Ok(format_saved_line(model, output_path))
}

/// Saves `model` without replacing any file, and keeps the checkpoint. Returns lines that say where
/// the work is.
pub fn save_interrupted_model(
    model: &Classifier,
    output_path: &Path,
    checkpoint_path: Option<&Path>,
) -> Result<String> {
    let checkpoint_path = checkpoint_path.filter(|path| path.is_file());
    let mut lines = Vec::new();
    if output_path.exists() && !is_stream(output_path) {
        lines.push(format!("interrupted, so {} was left as it was", output_path.display()));
        if checkpoint_path.is_none() {
            let path = find_unused_path(output_path, "interrupted");
            write_bytes(&path, &model.to_bytes()?)?;
            lines.push(format_saved_line(model, &path));
        }
    } else {
        write_bytes(output_path, &model.to_bytes()?)?;
        lines.push(format!("interrupted; {}", format_saved_line(model, output_path)));
    }
    lines.extend(checkpoint_path.map(|path| {
        format!("to resume, run the same command with --resume; the checkpoint {} also works as a model", path.display())
    }));
    Ok(lines.join("\n"))
}

/// Returns `error`. If the fit only missed its decision target, first saves the trained model next to
/// `output_path`, where it is not mistaken for one that meets the target.
pub fn save_undecided_model(error: klassa::Error, output_path: &Path) -> anyhow::Error {
    let klassa::Error::UnreachableDecision { model: Some(bytes), .. } = &error else {
        return error.into();
    };
    let path = find_unused_path(
        if is_stream(output_path) { Path::new("model.klassa") } else { output_path },
        "likeliest",
    );
    match write_bytes(&path, &bytes.0) {
        Ok(()) => anyhow!(
            "{error}; the trained model was saved to {}, for `klassa tune-decision`",
            path.display()
        ),
        Err(write_error) => write_error.context(error),
    }
}

/// Returns the first of `path.SUFFIX-1`, `path.SUFFIX-2` and so on that does not exist.
fn find_unused_path(path: &Path, suffix: &str) -> PathBuf {
    let mut candidates =
        (1u64..).map(|number| path.with_added_extension(format!("{suffix}-{number}")));
    candidates.find(|path| !path.exists()).unwrap_or_default()
}

fn format_saved_line(model: &Classifier, path: &Path) -> String {
    format!("saved the weights of {} to {}", format_kept_epochs(model), path.display())
}
