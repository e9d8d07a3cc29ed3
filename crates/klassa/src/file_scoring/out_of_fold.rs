//! Writing the out-of-fold predictions of a fit.

use std::io::{self, Write};

use klassa_data::OutputColumn;

use super::{csv_output, output_columns::PREDICTION_COLUMN};
use crate::Classifier;

impl Classifier {
    /// Writes the [held-out predictions](Classifier::held_out) as CSV, with the columns that
    /// [`Classifier::predict_file`] has with probabilities. There is one row for each row of the data,
    /// and it is empty if that row was not held out. Without held-out rows, only the header is written.
    pub fn write_held_out_csv(&self, output: impl Write) -> io::Result<()> {
        let mut output = io::BufWriter::new(output);
        output.write_all(&csv_output::format_header(
            &[&[PREDICTION_COLUMN.into()], self.classes()].concat(),
        ))?;
        let Some(held_out) = self.held_out() else { return output.flush() };
        let class_names: Vec<_> =
            self.classes().iter().map(|class| csv_output::escape_text(class)).collect();
        let empty_record = ",".repeat(class_names.len()) + "\n";
        let predicted: Vec<_> =
            held_out.predicted_classes.iter().map(|&class| class as usize).collect();
        let mut written_count = 0;
        for run in held_out.row_indices.chunk_by(|left, right| left + 1 == *right) {
            let start = held_out.row_indices.partition_point(|&row| row < run[0]);
            let rows = start..start + run.len();
            let scores = held_out.probabilities.slice_axis(ndarray::Axis(0), rows.clone().into());
            let columns = [
                OutputColumn::Categories(self.classes(), predicted[rows].into()),
                OutputColumn::Numbers(class_names.len(), scores.iter().copied().collect()),
            ];
            (written_count..run[0]).try_for_each(|_| output.write_all(empty_record.as_bytes()))?;
            output.write_all(&csv_output::format_records(&[], &class_names, &columns))?;
            written_count = run[0] + run.len();
        }
        (written_count..held_out.total_row_count)
            .try_for_each(|_| output.write_all(empty_record.as_bytes()))?;
        output.flush()
    }
}
