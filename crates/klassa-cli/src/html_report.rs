//! The HTML report of `train`, `eval` and `cv`.

use std::path::PathBuf;

use anyhow::Result;
use klassa::{Chunk, DataFile, Page, Report};

use crate::output::{check_output_path, is_standard_output, print_diagnostic, write_bytes};

#[derive(clap::Args)]
pub struct HtmlReportArgs {
    /// Also write an HTML report with the scores, charts and most confident misclassifications
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

impl HtmlReportArgs {
    /// Fails if the report path is not writable, or is a model or one of `input_paths`.
    pub fn check_path(&self, input_paths: &[PathBuf]) -> Result<()> {
        self.report.iter().try_for_each(|path| check_output_path(path, input_paths))
    }

    /// Returns whether the report replaces the scores on standard output.
    pub fn uses_standard_output(&self) -> bool {
        self.report.as_deref().is_some_and(is_standard_output)
    }

    /// Writes `page` if `--report` was given. Rereads `file` for the misclassified rows of `report`.
    pub fn write_page(&self, mut page: Page<'_>, report: &Report, file: &DataFile) -> Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        for SourceRow { index, line_number, cells } in read_misclassified_rows(report, file)? {
            page = page.row(index, format!("line {line_number}"), cells);
        }
        write_bytes(path, page.to_html().as_bytes())?;
        print_diagnostic(format_args!("wrote the report to {}", path.display()));
        Ok(())
    }
}

/// A row as it appears in the input file.
struct SourceRow {
    index: usize,
    line_number: u64,
    /// Pairs of column name and text. Empty for a sparse row.
    cells: Vec<(String, String)>,
}

fn read_misclassified_rows(report: &Report, file: &DataFile) -> Result<Vec<SourceRow>> {
    let (mut chunk_start, mut source_rows) = (0, Vec::new());
    file.each_chunk(usize::MAX, Ok, |chunk: Chunk| {
        let chunk_range = chunk_start..chunk_start + chunk.rows();
        for mistake in report.mistakes.iter().filter(|mistake| chunk_range.contains(&mistake.row)) {
            let offset = mistake.row - chunk_start;
            let cells = chunk.table().into_iter().flat_map(|table| {
                table.names().iter().cloned().zip(table.row(offset).map(String::from))
            });
            let (line_number, cells) = (chunk.line(offset), cells.collect());
            source_rows.push(SourceRow { index: mistake.row, line_number, cells });
        }
        chunk_start = chunk_range.end;
        anyhow::Ok(())
    })?;
    Ok(source_rows)
}
