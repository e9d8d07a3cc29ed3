//! K-fold cross-validation.

use std::{fmt, hash::Hash, ops::Range};

use klassa_data::{
    AsFeatures, AsLabels, ColumnCounts, EncodedFeatures, Features, LabelsInternals, hash_values,
    parallel,
};
use klassa_metrics::{Report, Tally, check_lengths, check_weights};
use serde::Serialize;

use super::fold_splitting::{analyze_rows, split_test_rows};
use crate::{
    Fit, Mlp,
    error::{Error, Result},
    held_out::Split,
    inference::{OutputKind, RowSource},
    notice::Notice,
    prepare::{DependentColumn, RawData, RowAnalysis},
    weights::convert_weights_to_f64,
};

/// The configuration of a cross-validation. Each fold is scored by a model that is fitted on the
/// rows of the other folds.
///
/// ```
/// let x: Vec<_> = (0..60).map(|row| [f64::from(row % 2), f64::from(row % 7)]).collect();
/// let y: Vec<_> = (0..60).map(|row| row % 2).collect();
/// let customers = (0..60).map(|row| row / 4);
/// let scores = klassa::Mlp::linear().learning_rate(0.1).cross_validation(3).groups(customers).run(&x, &y)?;
/// assert_eq!((scores.folds.len(), scores.pooled.rows, scores.pooled.accuracy), (3, 60, 1.0));
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CrossValidation {
    pub(super) settings: Mlp,
    pub(super) fold_count: usize,
    pub(super) groups: Option<Vec<u64>>,
    pub(super) times: Option<Vec<f64>>,
    pub(super) weights: Option<Vec<f64>>,
}

/// The metrics of a [`CrossValidation`]. `Display` formats them as tables.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FoldScores {
    /// The metrics of the out-of-fold predictions of all rows.
    #[serde(flatten)]
    pub pooled: Report,
    /// The metrics of each fold.
    pub folds: Vec<Report>,
    /// How the test rows of a fold relate to its training rows.
    pub split: Split,
    /// What the cross-validation found out about the data.
    #[serde(skip)]
    pub notices: Vec<Notice>,
}

impl Mlp {
    /// Configures a cross-validation of these settings with `folds` stratified folds.
    pub fn cross_validation(&self, folds: usize) -> CrossValidation {
        let settings = self.clone();
        CrossValidation { settings, fold_count: folds, groups: None, times: None, weights: None }
    }
}

impl CrossValidation {
    /// Sets the group of each row, such as a customer ID. A group is never split between folds.
    pub fn groups(self, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        Self { groups: Some(hash_values(groups)), ..self }
    }

    /// Sets the time of each row. The rows are divided into one more period than there are folds, and
    /// each period but the first is scored by a model that is fitted on the earlier ones.
    pub fn times(self, times: &[impl Into<f64> + Copy]) -> Self {
        Self { times: Some(convert_weights_to_f64(times)), ..self }
    }

    /// Sets the weight of each row, for both training and scoring.
    pub fn weights(self, weights: &[impl Into<f64> + Copy]) -> Self {
        Self { weights: Some(convert_weights_to_f64(weights)), ..self }
    }

    /// Fits and scores one model per fold. The fold count must not exceed the row count or the
    /// group count.
    pub fn run(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<FoldScores> {
        let (weights, groups, times) =
            (self.weights.clone(), self.groups.clone(), self.times.clone());
        self.run_in_memory(RawData { weights, groups, times, ..RawData::new(x, y)? })
    }

    pub(super) fn run_in_memory(&self, mut data: RawData<'_>) -> Result<FoldScores> {
        let row_count = data.features.row_count();
        check_lengths(row_count, data.labels.indices().len())?;
        data.check_keys()?;
        let weights = data.weights.take().unwrap_or_else(|| vec![1.0; row_count]);
        check_weights(row_count, &weights)?;
        let rows: Vec<_> = (0..row_count).filter(|&row| weights[row] > 0.0).collect();
        self.check_fold_count(rows.len())?;
        let thread_count =
            parallel::resolve_thread_count(self.settings.threads.and_then(std::num::NonZero::new));
        let (_, analysis) = analyze_rows(&data, &rows, rows.len(), thread_count)?;
        self.score_splits(&data, &analysis, |column| {
            let mut keyed_data = data.reborrow();
            keyed_data.add_keys(column)?;
            let split = keyed_data.get_split();
            let folds = split_test_rows(
                &keyed_data,
                &rows,
                &analysis,
                self.fold_count,
                self.settings.seed,
            )?;
            let score_fold = |fold: usize| {
                let last_excluded = if split == Split::LaterRows { folds.len() - 1 } else { fold };
                self.score_fold(&data, &weights, &folds[fold], &folds[fold..=last_excluded])
            };
            let tallies: Vec<_> = (0..folds.len()).map(score_fold).collect::<Result<_>>()?;
            let pooled_rows = folds.concat();
            FoldScores::new(split, &tallies, |fold, row| {
                fold.map_or(&pooled_rows, |fold| &folds[fold])[row]
            })
        })
    }

    /// Calls `run_folds` with no column. If that gives random folds and the labels depend on a column,
    /// returns the scores of a second call with that column instead.
    pub(super) fn score_splits(
        &self,
        data: &RawData<'_>,
        analysis: &RowAnalysis,
        run_folds: impl Fn(Option<&DependentColumn>) -> Result<FoldScores>,
    ) -> Result<FoldScores> {
        let (mut scores, split) = (run_folds(None)?, data.get_split());
        let mut notices: Vec<_> = analysis.list_notices(split != Split::LaterRows).collect();
        let is_checked = split == Split::RandomRows && !self.settings.random_folds;
        if let Some(column) = analysis.dependent_column.as_ref().filter(|_| is_checked) {
            let DependentColumn { name, dependence, .. } = column.clone();
            notices.push(Notice::DependentRows {
                column: name,
                dependence,
                random_fold_scores: None,
            });
            match run_folds(Some(column)) {
                // The column has too few groups or dates for this many folds.
                Err(Error::Settings(_)) => {}
                keyed_scores => {
                    Notice::set_random_fold_scores(&mut notices, &scores.pooled);
                    scores = keyed_scores?;
                }
            }
        }
        notices.extend(Notice::from_uninformative_report(&scores.pooled));
        Ok(FoldScores { notices, ..scores })
    }

    /// Returns the fit of one fold, which needs no scores of its own.
    pub(super) fn create_fit<'a>(&self) -> Fit<'a> {
        let mut fit = Fit::from(&self.settings.clone().random_folds(true));
        fit.fit_count = self.fold_count;
        fit
    }

    pub(super) fn check_fold_count(&self, row_count: usize) -> Result<()> {
        if !(2..=row_count).contains(&self.fold_count) {
            return Err(Error::Settings(format!(
                "`folds` must be between 2 and the row count ({row_count}), got {}",
                self.fold_count
            )));
        }
        Ok(())
    }

    /// Fits a model on all rows except `excluded_folds`, and returns its tally on `test_rows`.
    fn score_fold(
        &self,
        data: &RawData<'_>,
        weights: &[f64],
        test_rows: &[usize],
        excluded_folds: &[Vec<usize>],
    ) -> Result<Tally> {
        // Excluding rows by weight 0, instead of removing them, gives every model the same classes.
        let mut training_weights = weights.to_vec();
        excluded_folds.iter().flatten().for_each(|&row| training_weights[row] = 0.0);
        let training =
            RawData { weights: Some(training_weights), ignored: None, ..data.reborrow() };
        let model = match self.create_fit().fit_data(training.reborrow(), None) {
            // The training rows have too few groups to hold one out for early stopping.
            Err(Error::Settings(_)) if training.groups.is_some() => {
                self.create_fit().fit_data(RawData { groups: None, ..training }, None)
            }
            result => result,
        }?;

        let thread_count = parallel::resolve_thread_count(model.max_thread_count);
        let encoded_features = model.encoder.encode(data.features.reborrow(), thread_count)?;
        let source = FoldRows {
            features: data.features.reborrow(),
            encoded_features,
            row_indices: test_rows,
        };
        let (logits, _) = model.ensemble.compute_outputs(
            &source,
            test_rows.len(),
            OutputKind::Logits,
            thread_count,
        )?;
        let (class_indices, _) = data.labels.map_to_classes(&model.classes);
        let (test_labels, test_weights): (Vec<_>, Vec<_>) =
            test_rows.iter().map(|&row| (class_indices[row], weights[row])).unzip();
        let mut tally = model.create_tally();
        tally.add(&logits, &test_labels, Some(&test_weights))?;
        Ok(tally)
    }
}

/// The rows of one fold, selected from the encoded dataset.
struct FoldRows<'a> {
    /// Provides the file and line of a row for error messages.
    features: Features<'a>,
    encoded_features: EncodedFeatures<'a>,
    row_indices: &'a [usize],
}

impl RowSource for FoldRows<'_> {
    fn encode_block(
        &self,
        row_range: Range<usize>,
        _: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'_>> {
        Ok(self.encoded_features.select_rows(&self.row_indices[row_range]))
    }

    fn format_location(&self, row_index: usize) -> String {
        self.features.format_row_location(self.row_indices[row_index])
    }
}

impl FoldScores {
    /// Computes the reports of the folds' `tallies`. `get_source_row` maps a row of one fold's tally,
    /// or of the pooled tally, to its index in the dataset.
    pub(super) fn new(
        split: Split,
        tallies: &[Tally],
        get_source_row: impl Fn(Option<usize>, usize) -> usize,
    ) -> Result<Self> {
        let compute_report = |fold: Option<usize>, tally: &Tally| {
            let mut report = tally.report()?;
            report
                .mistakes
                .iter_mut()
                .for_each(|mistake| mistake.row = get_source_row(fold, mistake.row));
            Ok(report)
        };
        let mut pooled_tally = tallies[0].clone();
        tallies[1..].iter().try_for_each(|tally| pooled_tally.merge_fold(tally))?;
        let folds =
            tallies.iter().enumerate().map(|(fold, tally)| compute_report(Some(fold), tally));
        Ok(Self {
            folds: folds.collect::<Result<_>>()?,
            pooled: compute_report(None, &pooled_tally)?,
            split,
            notices: Vec::new(),
        })
    }
}

impl fmt::Display for FoldScores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "fold      rows  accuracy  balanced  log-loss")?;
        for (fold_number, fold) in (1..).zip(&self.folds) {
            writeln!(
                f,
                "{fold_number:<4}{:10}{:10.4}{:10.4}{:10.4}",
                fold.rows, fold.accuracy, fold.balanced_accuracy, fold.log_loss
            )?;
        }
        let Self { pooled, .. } = self;
        let description = match self.split {
            Split::LaterRows => format!("{} later rows", pooled.rows),
            Split::NewGroups => format!("all {} rows as new groups", pooled.rows),
            _ => format!("all {} rows", pooled.rows),
        };
        let column = self.notices.iter().find_map(|notice| match notice {
            Notice::DependentRows { column, random_fold_scores: Some(_), .. } => {
                Some(format!(" in column {column:?}"))
            }
            _ => None,
        });
        let description = description + &column.unwrap_or_default();
        write!(f, "\nScores on {description}, from out-of-fold predictions\n\n{pooled}")
    }
}
