//! Writing to standard output, standard error and output files.

use std::{
    fmt::Display,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use klassa::{Classifier, OutputFile};

/// Writes a line to standard error. A write error is ignored, since it cannot be reported.
pub fn print_diagnostic(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes `value` to standard output as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

pub fn is_standard_output(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Returns whether `path` is standard output, a device or a pipe.
pub fn is_stream(path: &Path) -> bool {
    is_standard_output(path) || OutputFile::is_stream(path)
}

/// Calls `write_contents` with the output at `path`, where `-` is standard output. A file is replaced
/// atomically, and only if that succeeds.
pub fn write_output<T>(
    path: &Path,
    write_contents: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    let format_context = || format!("cannot write {}", path.display());
    if is_standard_output(path) {
        let result = write_contents(&mut io::stdout())?;
        return io::stdout().flush().map(|()| result).with_context(format_context);
    }
    let mut file = OutputFile::create(path).with_context(format_context)?;
    let result = write_contents(&mut file)?;
    file.commit().map(|()| result).with_context(format_context)
}

/// Writes `bytes` as [`write_output`] does.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write_output(path, |output| {
        output.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))
    })
}

/// Fails if `output_path` is the same file as one of `input_paths`.
pub fn check_distinct_path(output_path: &Path, input_paths: &[PathBuf]) -> Result<()> {
    let resolve_file = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
    let is_input = resolve_file(output_path).is_some_and(|output_file| {
        input_paths.iter().any(|path| resolve_file(path).as_ref() == Some(&output_file))
    });
    ensure!(!is_input, "{}: the output would overwrite an input file", output_path.display());
    Ok(())
}

/// Fails if a model cannot be written to `output_path`, or would replace one of `input_paths`.
pub fn check_model_path(output_path: &Path, input_paths: &[PathBuf]) -> Result<()> {
    check_distinct_path(output_path, input_paths)?;
    // Opening a pipe would signal the end of the data to its reader.
    if !is_stream(output_path) {
        OutputFile::create(output_path)
            .with_context(|| format!("cannot write {}", output_path.display()))?;
    }
    Ok(())
}

/// Like [`check_model_path`], for any other output, which must not replace a model either.
pub fn check_output_path(output_path: &Path, input_paths: &[PathBuf]) -> Result<()> {
    check_model_path(output_path, input_paths)?;
    ensure!(
        is_stream(output_path) || !Classifier::is_model_file(output_path),
        "{}: the output would overwrite a model; remove it or choose another path",
        output_path.display()
    );
    Ok(())
}
