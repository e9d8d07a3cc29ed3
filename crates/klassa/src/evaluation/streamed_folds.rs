//! Cross-validation on a file, which is streamed if it exceeds the memory budget.

use klassa_data::{AsFeatures, Chunk, DataFile, Dataset, Encoder, mix_hash};

use super::{
    cross_validation::{CrossValidation, FoldScores},
    fold_splitting::{Periods, analyze_rows},
};
use crate::{
    error::{Error, Result},
    notice::Notice,
    prepare::{DependentColumn, RawData, StreamedFile, sample_file},
};

impl CrossValidation {
    /// Like [`CrossValidation::run`], on `file`, whose options name the label column and any weight,
    /// group and time columns. Rows that exceed [`Mlp::memory`](crate::Mlp::memory) are streamed;
    /// their folds are then random, not stratified.
    pub fn run_file(&self, file: &DataFile) -> Result<FoldScores> {
        if self.weights.is_some() || self.groups.is_some() || self.times.is_some() {
            return Err(Error::Settings(
                "`run_file` does not support `weights`, `groups` or `times`; select their columns in the `DataFile`".into(),
            ));
        }
        self.settings.check()?;
        let file = file.clone().rereadable()?;
        let (sample, streamed_file) =
            sample_file(&self.settings, &file, !self.settings.has_explicit_layers())?;
        let data = RawData::from_dataset(&sample)?;
        let (source, Some(file)) = (&file, streamed_file) else { return self.run_in_memory(data) };
        data.check_keys()?;
        self.check_fold_count(file.row_count)?;
        let rows: Vec<_> = (0..sample.x.rows()).collect();
        let (encoder, analysis) = analyze_rows(&data, &rows, file.row_count, 1)?;
        let encoder = (!analysis.has_natural_repeats).then_some(&encoder);
        let mut scores = self.score_splits(&data, &analysis, |column| {
            self.run_streamed(&sample, (source, file), encoder, column)
        })?;
        scores.notices.insert(0, Notice::Streamed { memory_megabytes: self.settings.memory });
        Ok(scores)
    }

    /// Scores folds that are split by any `column`, by the file's groups or times, or else by the row
    /// hashes of any `encoder`.
    fn run_streamed(
        &self,
        sample: &Dataset<Chunk>,
        (source, file): (&DataFile, StreamedFile<'_>),
        encoder: Option<&Encoder>,
        column: Option<&DependentColumn>,
    ) -> Result<FoldScores> {
        let mut data = RawData::from_dataset(sample)?;
        data.add_keys(column)?;
        let rows: Vec<_> = (0..sample.x.rows()).collect();
        let periods = data
            .times
            .as_ref()
            .map(|times| Periods::new(times, &rows, self.fold_count))
            .transpose()?;
        // Keeps the weights of the test rows of `fold`, or of its training rows.
        let select_rows = |dataset: &mut Dataset<Chunk>, fold: usize, is_test: bool| {
            let folds = self.assign_folds(dataset, encoder, column, periods.as_ref())?;
            let weights = dataset.w.get_or_insert_with(|| vec![1.0; folds.len()]);
            for (weight, row_fold) in weights.iter_mut().zip(folds) {
                let is_training =
                    if periods.is_some() { row_fold < Some(fold) } else { row_fold != Some(fold) };
                *weight *= f64::from(if is_test { row_fold == Some(fold) } else { is_training });
            }
            Ok(())
        };
        let score_fold = |fold: usize| {
            let select_training_rows = |dataset: &mut _| select_rows(dataset, fold, false);
            let mut training_sample = sample.clone();
            select_training_rows(&mut training_sample)?;
            let streamed_file = Some(file.with_filter(&select_training_rows));
            let model = self
                .create_fit()
                .fit_data(RawData::from_dataset(&training_sample)?, streamed_file)?;
            let select_test_rows = |dataset: &mut _| select_rows(dataset, fold, true);
            Ok(model.tally_file(source, Some(&select_test_rows))?.0)
        };
        let tallies: Vec<_> = (0..self.fold_count).map(score_fold).collect::<Result<_>>()?;
        // Every tally has all rows of the file, those of the other folds with weight 0.
        FoldScores::new(data.get_split(), &tallies, |_, row| row % file.row_count)
    }

    /// Returns the fold that is tested on each row of a chunk.
    fn assign_folds(
        &self,
        dataset: &Dataset<Chunk>,
        encoder: Option<&Encoder>,
        column: Option<&DependentColumn>,
        periods: Option<&Periods>,
    ) -> Result<Vec<Option<usize>>> {
        let mut data = RawData::from_dataset(dataset)?;
        data.add_keys(column)?;
        let keys = match (data.times.zip(periods), data.groups, encoder) {
            (Some((times, periods)), ..) => {
                return Ok(times.into_iter().map(|time| periods.find_fold(time)).collect());
            }
            (_, Some(groups), _) => groups,
            (.., Some(encoder)) => encoder.hash_rows(&dataset.x.as_features()?, 1)?,
            _ => (0..dataset.x.rows()).map(|row| dataset.x.line(row)).collect(),
        };
        // The salt differs from that of the fits, whose validation rows must not follow these folds.
        let find_fold =
            |key| Some((mix_hash(!self.settings.seed, key) % self.fold_count as u64) as usize);
        Ok(keys.into_iter().map(find_fold).collect())
    }
}
