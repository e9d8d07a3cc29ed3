//! Computing the metrics of a model on a labelled file.

use super::{chunking::process_chunks, input_summary::InputSummary};
use crate::{
    AsLabels, Classifier, DataFile, Error, Report, Result, SegmentScores, Table, Tally,
    evaluation::{SegmentTally, list_outcomes},
    prepare::RowFilter,
};

/// Maximum size of the row sample from which the segments of a column are chosen.
const SEGMENT_SAMPLE_BYTE_COUNT: usize = 50_000_000;

/// The result of [`Classifier::evaluate_file`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileEvaluation {
    /// The metrics, overall and per class.
    pub report: Report,
    /// The counts of rows and of unfamiliar values.
    pub input_summary: InputSummary,
    /// Whether the AUC was omitted to bound memory, as it is above about 50 million rows × classes.
    pub is_auc_omitted: bool,
}

impl Classifier {
    /// Computes the [report](Classifier::report) for a labelled file, in bounded memory.
    ///
    /// Unless `file` is LIBSVM, it must name its [`target`](DataFile::target) column;
    /// [`Classifier::target`] returns the name used in training. Any [`weight`](DataFile::weight)
    /// column weights the metrics. Rows whose label is not a class of the model count as
    /// misclassified, and it is an error if that applies to every row.
    ///
    /// ```
    /// use klassa::{DataFile, Mlp};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("animals.csv");
    /// std::fs::write(&path, "legs,kind\n2,bird\n4,mammal\n4,mammal\n2,bird\n")?;
    /// let file = DataFile::new(&path).target("kind");
    /// let evaluation = Mlp::default().fit_file(&file)?.evaluate_file(&file)?;
    /// assert_eq!(evaluation.report.accuracy, 1.0);
    /// assert_eq!(evaluation.input_summary.row_count, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn evaluate_file(&self, file: &DataFile) -> Result<FileEvaluation> {
        let (mut tally, input_summary) = self.tally_file(file, None)?;
        let report = tally.report()?;
        check_label_overlap(self.classes(), &report)?;
        let is_auc_omitted = tally.limit_memory();
        Ok(FileEvaluation { report, input_summary, is_auc_omitted })
    }

    /// Returns the accuracy by class within each segment of the column `column` of the table `x`,
    /// which the model need not use.
    pub fn evaluate_segments(
        &self,
        x: &Table,
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
        column: &str,
    ) -> Result<SegmentScores> {
        let (mut segments, mut tally) = (SegmentTally::new(x, column)?, self.create_tally());
        self.add_segment_rows(&mut segments, &mut tally, x, y, weights)?;
        Ok(segments.into_scores(tally.classes()))
    }

    /// Like [`Classifier::evaluate_segments`], for a labelled file, in bounded memory.
    pub fn evaluate_file_segments(&self, file: &DataFile, column: &str) -> Result<SegmentScores> {
        const MESSAGE: &str = "segments require a table with named columns, got sparse rows";
        let file = &self.expect_columns(file).rereadable()?;
        let sample = file.sample(SEGMENT_SAMPLE_BYTE_COUNT)?.data.x;
        let mut segments =
            SegmentTally::new(sample.table().ok_or(Error::Settings(MESSAGE.into()))?, column)?;
        let mut tally = self.create_tally();
        process_chunks(
            self,
            file,
            |chunk| Ok(file.labelled(chunk)?),
            |data| {
                let table = data.x.table().expect("every chunk of a table is a table");
                self.add_segment_rows(&mut segments, &mut tally, table, &data.y, data.w.as_deref())
            },
        )?;
        Ok(segments.into_scores(tally.classes()))
    }

    /// Adds rows to `segments`. `tally` only assigns indices to the labels that are not classes.
    fn add_segment_rows(
        &self,
        segments: &mut SegmentTally,
        tally: &mut Tally,
        table: &Table,
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<()> {
        let predictions = self.predictions(table)?;
        let labels = predictions.index_labels(tally, y, weights)?;
        segments.add_rows(table, &list_outcomes(&labels, predictions.indices(), weights))
    }

    /// Adds every row of `file` to a tally, with the weights that `filter` leaves.
    pub(crate) fn tally_file(
        &self,
        file: &DataFile,
        filter: Option<&RowFilter<'_>>,
    ) -> Result<(Tally, InputSummary)> {
        let mut tally = self.create_tally();
        let mut input_summary = InputSummary::default();
        let predict_chunk = |chunk| {
            let mut dataset = file.labelled(chunk)?;
            filter.iter().try_for_each(|filter| filter(&mut dataset))?;
            Ok((self.predictions(&dataset.x)?, dataset))
        };
        process_chunks(self, file, predict_chunk, |(predictions, dataset)| {
            input_summary.merge(&InputSummary::new(&dataset.x, &predictions));
            predictions.add_to(&mut tally, &dataset.y, dataset.w.as_deref())?;
            tally.limit_memory();
            Ok(())
        })?;
        Ok((tally, input_summary))
    }
}

/// Returns an error if no label counted in `report` is one of `model_classes`.
pub(super) fn check_label_overlap(model_classes: &[String], report: &Report) -> Result<()> {
    let has_known_label = report.support[..model_classes.len()].iter().any(|&weight| weight > 0.0);
    let Some(label) = report.classes.get(model_classes.len()).filter(|_| !has_known_label) else {
        return Ok(());
    };
    Err(Error::Settings(format!(
        "no label matches a class of the model: found labels such as {label:?}, expected classes such as {:?}",
        model_classes[0]
    )))
}
