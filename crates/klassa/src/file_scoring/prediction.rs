//! Writing the predictions for a file.

use std::{
    collections::HashSet,
    io::{self, Write},
};

use flate2::{Compression, write::GzEncoder};
use klassa_data::{KeptColumn, OutputColumn, ParquetWriter};

use super::{
    chunking::process_chunks,
    csv_output,
    input_summary::InputSummary,
    options::{OutputFormat, PredictOptions},
    output_columns::OutputColumns,
};
use crate::{Chunk, Classifier, DataFile, Error, Result};

/// Higher levels take longer than prediction does.
const GZIP_LEVEL: u32 = 2;

impl Classifier {
    /// Predicts every row of `file` and writes one output row for each, in file order and in
    /// bounded memory. Returns the counts of rows and of unfamiliar values.
    ///
    /// Reading stops at the first error, so `output` may be incomplete; an
    /// [`OutputFile`](crate::OutputFile) replaces its destination only when committed. A write
    /// failure is an [`Error::Io`] with the writer's error as its `cause`.
    ///
    /// ```
    /// use klassa::{DataFile, Mlp, PredictOptions, Table};
    ///
    /// let x = Table::new().numbers("legs", [2, 4, 4, 2])?;
    /// let model = Mlp::default().fit(&x, &["bird", "mammal", "mammal", "bird"])?;
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("animals.csv");
    /// std::fs::write(&path, "name,legs\nhen,2\ncat,4\n")?;
    ///
    /// let (options, mut output) = (PredictOptions::default().keep(["name"]), Vec::new());
    /// let summary = model.predict_file(&DataFile::new(&path), &options, &mut output)?;
    /// assert_eq!(output, b"name,prediction\nhen,bird\ncat,mammal\n");
    /// assert_eq!((summary.row_count, summary.unfamiliar().count()), (2, 0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn predict_file(
        &self,
        file: &DataFile,
        options: &PredictOptions,
        output: impl Write + Send,
    ) -> Result<InputSummary> {
        let file = &file.clone().keep(&options.kept_columns);
        let predictor = FilePredictor {
            model: self,
            file,
            options,
            columns: OutputColumns::new(self, options)?,
        };
        match options.format {
            OutputFormat::Csv | OutputFormat::TerminalCsv => predictor.write_csv(output),
            OutputFormat::GzipCsv => {
                let mut encoder = GzEncoder::new(output, Compression::new(GZIP_LEVEL));
                let summary = predictor.write_csv(&mut encoder)?;
                encoder.finish().and_then(|mut output| output.flush()).map_err(wrap_write_error)?;
                Ok(summary)
            }
            OutputFormat::Parquet => predictor.write_parquet(output),
        }
    }
}

/// The arguments of one [`Classifier::predict_file`] call.
struct FilePredictor<'a> {
    model: &'a Classifier,
    file: &'a DataFile,
    options: &'a PredictOptions,
    columns: OutputColumns<'a>,
}

/// The output values for one chunk.
struct PredictedChunk<'a> {
    kept_columns: Vec<KeptColumn>,
    columns: Vec<OutputColumn<'a>>,
}

impl<'a> FilePredictor<'a> {
    fn write_csv(&self, mut output: impl Write) -> Result<InputSummary> {
        let escaped_class_names: Vec<_> =
            self.model.classes().iter().map(|class| csv_output::escape_text(class)).collect();
        // The header is written with the first chunk, so an incompatible table produces no output.
        let mut pending_header = csv_output::format_header(&self.list_column_names());
        let is_for_terminal = self.options.format == OutputFormat::TerminalCsv;
        let summary = self.predict_chunks(
            |PredictedChunk { kept_columns, columns }| {
                let mut kept_cells = kept_columns
                    .iter()
                    .map(KeptColumn::format_cells)
                    .collect::<Result<Vec<_>, _>>()?;
                kept_cells
                    .iter_mut()
                    .flatten()
                    .for_each(|cell| csv_output::escape_kept_cell(cell, is_for_terminal));
                Ok(csv_output::format_records(&kept_cells, &escaped_class_names, &columns))
            },
            |records| {
                output.write_all(&std::mem::take(&mut pending_header))?;
                output.write_all(&records)
            },
        )?;
        output.flush().map_err(wrap_write_error)?;
        Ok(summary)
    }

    fn write_parquet(&self, output: impl Write + Send) -> Result<InputSummary> {
        let (names, mut unique_names) = (self.list_column_names(), HashSet::new());
        if let Some(name) = names.iter().find(|name| !unique_names.insert(*name)) {
            return Err(Error::Settings(format!(
                "duplicate output column {name:?}: Parquet requires unique column names; write CSV instead"
            )));
        }
        // The first chunk provides the types of the kept columns.
        let (mut output, mut writer) = (Some(output), None);
        let summary = self.predict_chunks(Ok, |PredictedChunk { kept_columns, columns }| {
            if let Some(output) = output.take() {
                writer = Some(ParquetWriter::new(output, &names, &kept_columns, &columns)?);
            }
            writer.iter_mut().try_for_each(|writer| writer.write_rows(&kept_columns, &columns))
        })?;
        writer.into_iter().try_for_each(ParquetWriter::finish).map_err(wrap_write_error)?;
        Ok(summary)
    }

    fn list_column_names(&self) -> Vec<String> {
        [self.options.kept_columns.clone(), self.columns.list_names()].concat()
    }

    /// Predicts each chunk and applies `format_chunk` on worker threads, then passes the results to
    /// `write_chunk` in file order.
    fn predict_chunks<T: Send>(
        &self,
        format_chunk: impl Fn(PredictedChunk<'a>) -> Result<T> + Sync,
        mut write_chunk: impl FnMut(T) -> io::Result<()>,
    ) -> Result<InputSummary> {
        let mut summary = InputSummary::default();
        let map_chunk = |chunk: Chunk| {
            let (predicted_chunk, chunk_summary) = self.predict_chunk(&chunk)?;
            Ok((format_chunk(predicted_chunk)?, chunk_summary))
        };
        process_chunks(self.model, self.file, map_chunk, |(formatted_chunk, chunk_summary)| {
            summary.merge(&chunk_summary);
            write_chunk(formatted_chunk).map_err(wrap_write_error)
        })?;
        Ok(summary)
    }

    fn predict_chunk(&self, chunk: &Chunk) -> Result<(PredictedChunk<'a>, InputSummary)> {
        let kept_columns = chunk.kept_columns().to_vec();
        let predictions = self.model.predictions(chunk)?;
        let summary = InputSummary::new(chunk, &predictions);
        let columns = self.columns.compute_columns(chunk, predictions)?;
        Ok((PredictedChunk { kept_columns, columns }, summary))
    }
}

/// Wraps an error of the output writer, which has no path.
fn wrap_write_error(cause: io::Error) -> Error {
    Error::Io { path: "prediction output".into(), cause }
}
