//! Replacing an ensemble with one network that imitates it.

mod student;
mod synthetic_rows;

use std::sync::{Arc, atomic::AtomicBool};

use klassa_data::{AsFeatures, DataFile};
use klassa_train::BatchRows;
use rand::seq::SliceRandom;
use serde::Serialize;

use self::{
    student::{BATCH_ROW_COUNT, train_student},
    synthetic_rows::SyntheticRows,
};
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    inference::{Ensemble, OutputKind},
    settings::{DataShape, Seeds},
};

/// The number of synthetic rows for each given one, and its limits.
const SYNTHETIC_ROW_FACTOR: usize = 40;
const SYNTHETIC_ROW_LIMITS: [usize; 2] = [100_000, 1_000_000];

/// A tenth of the given rows, up to this many, is held out to estimate the cost.
const MAX_HELD_OUT_ROW_COUNT: usize = 10_000;
const MIN_ROW_COUNT: usize = 10;

/// The maximum number of rows on which the members are compared with the ensemble.
const MAX_COMPARED_ROW_COUNT: usize = 1000;

/// The maximum size of the cells that are read from a file.
const MAX_SAMPLE_BYTE_COUNT: usize = 200_000_000;

/// How far a distilled model is from the original, on rows that the distillation held out.
///
/// It needs no labels, because it takes the original's probabilities as the truth.
/// [`Classifier::compare`] measures the differences on labelled rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DistillationCost {
    /// The number of held-out rows.
    pub row_count: usize,
    /// The fraction of them for which both models predict the same class.
    pub agreement: f64,
    /// The expected decrease in accuracy.
    pub accuracy_drop: f64,
    /// The expected increase in log-loss, which is the Kullback–Leibler divergence.
    pub log_loss_rise: f64,
}

impl Classifier {
    /// Returns one network that imitates this model on rows like `x`, which need no labels, and what
    /// that costs. Its hidden layers are `widths`, or else those of one member. It keeps the encoding
    /// and the decision rule.
    ///
    /// ```
    /// let x: Vec<_> = (0..60).map(|row| [f64::from(row % 6)]).collect();
    /// let y: Vec<_> = (0..60).map(|row| row % 6 > 2).collect();
    /// let ensemble = klassa::Mlp::hidden([4]).members(3).learning_rate(0.1).fit(&x, &y)?;
    /// let (model, cost) = ensemble.distill(&x, None)?;
    /// assert_eq!((model.members(), cost.agreement), (1, 1.0));
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn distill(
        &self,
        x: &(impl AsFeatures + ?Sized),
        widths: Option<&[usize]>,
    ) -> Result<(Self, DistillationCost)> {
        self.distill_until(x, widths, Arc::default())
    }

    /// Like [`Classifier::distill`], but stops training within one step after `interrupt_flag` is set.
    pub fn distill_until(
        &self,
        x: &(impl AsFeatures + ?Sized),
        widths: Option<&[usize]>,
        interrupt_flag: Arc<AtomicBool>,
    ) -> Result<(Self, DistillationCost)> {
        let (features, thread_count) = (x.as_features()?, self.count_threads());
        let shape = DataShape {
            row_count: features.row_count(),
            column_count: if features.is_sparse() {
                self.encoder.input_count()
            } else {
                self.encoder.count_features()
            },
            class_count: self.classes.len(),
            sparsity: features.compute_sparse_statistics(),
        };
        if shape.row_count < MIN_ROW_COUNT {
            let row_count = shape.row_count;
            return Err(Error::Settings(format!(
                "distillation needs at least {MIN_ROW_COUNT} rows, got {row_count}"
            )));
        }
        let features = Arc::new(self.encoder.encode(features, thread_count)?.into_owned());
        let mut source_rows = Vec::from_iter(0..shape.row_count);
        source_rows.shuffle(&mut Seeds::new(0).member_seed_rng);
        let held_out_rows: Vec<_> =
            source_rows.drain(..(shape.row_count / 10).min(MAX_HELD_OUT_ROW_COUNT)).collect();

        let rows = &source_rows[..source_rows.len().min(MAX_COMPARED_ROW_COUNT)];
        let member_index =
            self.find_closest_member(&BatchRows { features: &features, overrides: None, rows })?;
        let [min_row_count, max_row_count] = SYNTHETIC_ROW_LIMITS;
        let row_count =
            (SYNTHETIC_ROW_FACTOR * shape.row_count).clamp(min_row_count, max_row_count);
        let teacher = (&self.ensemble, &self.encoder);
        let rows = SyntheticRows::new(
            teacher,
            (features.clone(), source_rows),
            [row_count, BATCH_ROW_COUNT],
            thread_count,
        );
        let (network, history) =
            train_student((self, member_index), rows, shape, widths, interrupt_flag)?;
        let student = Self {
            ensemble: Ensemble::new(vec![network], 1.0),
            history,
            // Every member has shaped the student, so it has no rows that it never saw.
            folds: None,
            held_out: None,
            member_histories: Vec::new(),
            trials: Vec::new(),
            notices: Vec::new(),
            ..self.clone()
        };
        let source = BatchRows { features: &features, overrides: None, rows: &held_out_rows };
        self.estimate_cost(&student, &source).map(|cost| (student, cost))
    }

    /// Like [`Classifier::distill`], on the rows of `file` or, if it is large, a uniform sample of them.
    pub fn distill_file(
        &self,
        file: &DataFile,
        widths: Option<&[usize]>,
    ) -> Result<(Self, DistillationCost)> {
        self.distill(&self.expect_columns(file).sample_unlabelled(MAX_SAMPLE_BYTE_COUNT)?, widths)
    }

    /// Returns the index of the member whose probabilities are closest to the ensemble's. A student
    /// could not recover from a member whose units are all inactive.
    fn find_closest_member(&self, source: &BatchRows<'_>) -> Result<usize> {
        let (row_count, kind) = (source.rows.len(), OutputKind::Probabilities);
        let (expected, _) = self.ensemble.compute_outputs::<f32>(source, row_count, kind, 1)?;
        let mut closest = (0, f32::INFINITY);
        for index in 0..self.members() {
            let (actual, _) =
                self.ensemble.compute_member_outputs(index, source, row_count, kind, 1)?;
            let distance: f32 = expected
                .iter()
                .zip(actual)
                .map(|(expected, actual)| (expected - actual).powi(2))
                .sum();
            if distance < closest.1 {
                closest = (index, distance);
            }
        }
        Ok(closest.0)
    }

    fn estimate_cost(&self, student: &Self, source: &BatchRows<'_>) -> Result<DistillationCost> {
        let (row_count, class_count) = (source.rows.len(), self.classes.len());
        let predict = |model: &Self| -> Result<_> {
            let (probabilities, _) = model.ensemble.compute_outputs::<f32>(
                source,
                row_count,
                OutputKind::Probabilities,
                self.count_threads(),
            )?;
            Ok((
                self.decision_rule().predict_from_probabilities(&probabilities, class_count),
                probabilities,
            ))
        };
        let ((expected_classes, expected), (classes, probabilities)) =
            (predict(self)?, predict(student)?);
        let compute_log = |probability: f32| f64::from(probability.max(f32::MIN_POSITIVE)).ln();
        let divergences = expected.iter().zip(probabilities).map(|(&expected, actual)| {
            f64::from(expected) * (compute_log(expected) - compute_log(actual))
        });
        let class_pairs = expected_classes.iter().zip(&classes);
        let drops = class_pairs.clone().zip(expected.chunks(class_count)).map(
            |((&expected, &actual), row)| f64::from(row[expected as usize] - row[actual as usize]),
        );
        Ok(DistillationCost {
            row_count,
            agreement: class_pairs.filter(|(expected, actual)| expected == actual).count() as f64
                / row_count as f64,
            accuracy_drop: drops.sum::<f64>() / row_count as f64,
            log_loss_rise: divergences.sum::<f64>() / row_count as f64,
        })
    }
}
