//! What a report finds in the rows themselves: weak segments, and the effects of the main columns.

use klassa_data::{
    AsFeatures, AsLabels, Chunk, DataFile, Dataset, Features, LabelsInternals, SegmentLimits,
    Segments,
};
use klassa_metrics::{ClassCounts, Proportion, check_lengths, check_weights};
use klassa_model::Model;
use serde::Serialize;

use super::segment_scores::{RowOutcome, SegmentCounts, list_outcomes};
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    explanation::Effect,
    held_out::HeldOut,
    inference::list_columns,
};

const LIMITS: SegmentLimits =
    SegmentLimits { category_count: 50, number_count: 10, range_count: 5 };
/// The probability of reporting any segment if the errors do not depend on the columns.
const FALSE_REPORT_PROBABILITY: f64 = 0.05;
/// A segment whose accuracy is within this of the overall one is not reported, however certain that is.
const MIN_ACCURACY_DIFFERENCE: f64 = 0.02;
const MAX_SEGMENT_COUNT: usize = 10;
const EFFECT_COUNT: usize = 6;
/// The maximum number of rows, and of cells, that are read from a file.
const MAX_ROW_COUNT: usize = 50_000;
const MAX_CELL_COUNT: usize = 3_000_000;

/// The findings for a [`Page`](crate::Page) that need the columns of the scored rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnostics {
    /// Up to ten segments, at most one for each column, with the most certain loss of accuracy first.
    pub weak_segments: Vec<WeakSegment>,
    /// The effects of up to six columns.
    pub effects: Vec<Effect>,
}

/// Rows that are classified worse than chance can explain, allowing for the number of segments tested.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WeakSegment {
    /// The column name.
    pub column: String,
    /// The value or the range of values.
    pub segment: String,
    /// The index of the true class of the rows, or `None` for all classes.
    pub class: Option<usize>,
    /// The accuracy of that class within the segment.
    pub within: Proportion,
    /// The accuracy of that class on all rows.
    pub overall_accuracy: f64,
}

impl WeakSegment {
    /// Returns −ln of Hoeffding's bound on the probability of so low an accuracy in a random subset.
    fn compute_evidence(&self) -> f64 {
        let compute_term = |observed: f64, expected: f64| {
            if observed > 0.0 { observed * (observed / expected).ln() } else { 0.0 }
        };
        let (observed, expected) = (self.within.accuracy, self.overall_accuracy);
        self.within.effective_row_count
            * (compute_term(observed, expected) + compute_term(1.0 - observed, 1.0 - expected))
    }

    fn get_certain_loss(&self) -> f64 {
        self.overall_accuracy - self.within.interval[1]
    }
}

impl<M: Model> Classifier<M> {
    /// Examines labelled rows that the model was not trained on, with optional row `weights`.
    pub fn diagnose(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<Diagnostics> {
        let (predicted, (labels, _)) =
            (self.predict(x)?, y.as_labels()?.map_to_classes(&self.classes));
        check_lengths(predicted.len(), labels.len())?;
        weights.map_or(Ok(()), |weights| check_weights(labels.len(), weights))?;
        self.diagnose_rows(
            x,
            &Vec::from_iter(0..labels.len()),
            &list_outcomes(&labels, predicted, weights),
        )
    }

    /// Examines the [held-out rows](Classifier::held_out). `x` is the data that their indices refer to.
    pub fn diagnose_held_out(&self, x: &(impl AsFeatures + ?Sized)) -> Result<Diagnostics> {
        let (held_out, outcomes) = self.list_held_out_outcomes()?;
        check_lengths(x.as_features()?.row_count(), held_out.total_row_count)?;
        self.diagnose_rows(x, &held_out.row_indices, &outcomes)
    }

    /// Like [`Classifier::diagnose`], on evenly spaced rows of a labelled `file` of `row_count` rows.
    pub fn diagnose_file(&self, file: &DataFile, row_count: usize) -> Result<Diagnostics> {
        let data = self.read_rows(file, &self.thin_rows(0..row_count))?;
        self.diagnose(&data.x, &data.y, data.w.as_deref())
    }

    /// Like [`Classifier::diagnose_held_out`], on evenly spaced held-out rows of `file`.
    pub fn diagnose_held_out_file(&self, file: &DataFile) -> Result<Diagnostics> {
        let (held_out, outcomes) = self.list_held_out_outcomes()?;
        let data = self.read_rows(file, &self.thin_rows(held_out.row_indices.iter().copied()))?;
        let outcomes = self.thin_rows(outcomes.into_iter());
        check_lengths(data.x.rows(), outcomes.len())?;
        self.diagnose_rows(&data.x, &Vec::from_iter(0..outcomes.len()), &outcomes)
    }

    fn thin_rows<T>(&self, rows: impl ExactSizeIterator<Item = T>) -> Vec<T> {
        let max_row_count =
            (MAX_CELL_COUNT / self.columns().len().max(1)).clamp(1000, MAX_ROW_COUNT);
        let stride = rows.len().div_ceil(max_row_count).max(1);
        rows.step_by(stride).collect()
    }

    fn read_rows(&self, file: &DataFile, row_indices: &[usize]) -> Result<Dataset<Chunk>> {
        Ok(file.labelled(self.expect_columns(file).select_rows(row_indices)?)?)
    }

    fn list_held_out_outcomes(&self) -> Result<(&HeldOut, Vec<RowOutcome>)> {
        let held_out = self
            .held_out()
            .ok_or_else(|| Error::Settings("the model has no held-out rows".into()))?;
        let predicted = held_out.predicted_classes.iter().map(|&class| class as usize);
        Ok((held_out, list_outcomes(&held_out.labels, predicted, Some(&held_out.weights))))
    }

    fn diagnose_rows(
        &self,
        x: &(impl AsFeatures + ?Sized),
        rows: &[usize],
        outcomes: &[RowOutcome],
    ) -> Result<Diagnostics> {
        let features = x.as_features()?;
        if features.is_sparse() {
            return Ok(Diagnostics::default());
        }
        let weak_segments = self.find_weak_segments(&features, rows, outcomes)?;
        Ok(Diagnostics { weak_segments, effects: self.compute_effects(x, EFFECT_COUNT)? })
    }

    fn find_weak_segments(
        &self,
        features: &Features<'_>,
        rows: &[usize],
        outcomes: &[RowOutcome],
    ) -> Result<Vec<WeakSegment>> {
        let (reader, mut totals) = (self.encoder.bind_features(features)?, ClassCounts::default());
        outcomes
            .iter()
            .for_each(|outcome| totals.add_row(outcome.label, outcome.is_correct, outcome.weight));
        let classes = [None].into_iter().chain((0..self.classes.len()).map(Some));
        let overall_scores: Vec<_> = classes
            .filter_map(|class| Some((class, totals.compute_accuracy(class)?.accuracy)))
            .collect();
        let (mut candidates, mut test_count) = (Vec::new(), 0usize);
        for column in list_columns(&self.encoder) {
            let (coding, values) = (
                self.columns().get(column.index).map(|column| &column.coding),
                reader.read_values(column.index, rows)?,
            );
            let mut counts = SegmentCounts::new(Segments::new(coding, &values, LIMITS));
            counts.add_rows(&values, outcomes);
            for (segment, counts) in counts.segments.names.iter().zip(&counts.counts) {
                for &(class, overall_accuracy) in &overall_scores {
                    let Some(within) = counts.compute_accuracy(class) else { continue };
                    test_count += 1;
                    if within.interval[1] < overall_accuracy - MIN_ACCURACY_DIFFERENCE {
                        let (column, segment) =
                            (reader.format_column_name(column.index), segment.clone());
                        candidates.push(WeakSegment {
                            column,
                            segment,
                            class,
                            within,
                            overall_accuracy,
                        });
                    }
                }
            }
        }
        candidates.retain(|segment| {
            segment.compute_evidence() > (test_count as f64 / FALSE_REPORT_PROBABILITY).ln()
        });
        candidates
            .sort_by(|left, right| right.get_certain_loss().total_cmp(&left.get_certain_loss()));
        let mut columns = std::collections::HashSet::new();
        Ok(candidates
            .into_iter()
            .filter(|segment| columns.insert(segment.column.clone()))
            .take(MAX_SEGMENT_COUNT)
            .collect())
    }
}
