//! Permutation feature importance.

use klassa_data::{AsFeatures, AsLabels};
use klassa_kernels::{EditedRows, RowOrigin};
use klassa_model::Model;
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use serde::Serialize;

use crate::{
    classifier::Classifier,
    error::{Error, Result},
    inference::{ColumnInputs, EditableRows, add_anchor, list_columns},
    prepare::validate_labels_and_weights,
    weights::convert_weights_to_f64,
};

/// Maximum number of scored rows per column, summed over all its permutations.
const MAX_SAMPLE_COUNT: usize = 10_000;

/// Maximum number of permutations per column.
const MAX_PERMUTATION_COUNT: usize = 5;
/// The approximate number of samples × columns in one task.
const TASK_ROW_COUNT: usize = 16_384;

/// The change in the metrics of a model when the values of one column are permuted across rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Importance {
    /// The column name, or the column index for an array.
    pub column: String,
    /// The decrease in accuracy.
    pub accuracy_drop: f64,
    /// The increase in log-loss.
    pub log_loss_rise: f64,
}

/// One row in one permutation.
#[derive(Clone, Copy)]
struct Sample {
    row_index: usize,
    /// The row that provides the values of the permuted column.
    donor_index: usize,
    label: u32,
    /// The row weight, normalized to sum to 1 over all samples.
    weight: f64,
}

impl<M: Model> Classifier<M> {
    /// Returns the permutation importance of each used column, by descending log-loss increase.
    /// Pass rows that the model was not trained on; up to 10,000 of them are sampled. Correlated
    /// columns each score lower than their joint importance.
    ///
    /// ```
    /// let x: Vec<_> = (0..90).map(|row| [f64::from(row % 5), f64::from(row % 2)]).collect();
    /// let y: Vec<_> = (0..90).map(|row| row % 2).collect();
    /// let importance = klassa::Mlp::linear().learning_rate(0.1).fit(&x, &y)?.importance(&x, &y)?;
    /// assert_eq!(importance[0].column, "1");
    /// assert!(importance[0].accuracy_drop > 0.3 && importance[1].accuracy_drop == 0.0);
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn importance(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<Vec<Importance>> {
        self.compute_importances(x, y, None)
    }

    /// Like [`Classifier::importance`], with row `weights`.
    pub fn importance_weighted(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: &[impl Into<f64> + Copy],
    ) -> Result<Vec<Importance>> {
        self.compute_importances(x, y, Some(convert_weights_to_f64(weights)))
    }

    fn compute_importances(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: Option<Vec<f64>>,
    ) -> Result<Vec<Importance>> {
        let features = x.as_features()?;
        let targets =
            validate_labels_and_weights(&features, &*y.as_labels()?, weights, &self.classes)?;
        if features.is_sparse() {
            return Err(Error::Settings(
                "permutation importance requires `x` to be a table or an array, got sparse rows"
                    .into(),
            ));
        }
        let rows = EditableRows::new(&self.encoder, features.reborrow(), self.count_threads())?;
        let samples = draw_samples(targets.row_indices.clone(), &targets.labels, |row| {
            targets.get_weight(row)
        });
        let (columns, names) =
            (list_columns(&self.encoder), self.encoder.bind_features(&features)?);
        let tasks = samples.chunks(TASK_ROW_COUNT.div_ceil(1 + columns.len()));
        let changes =
            self.map_tasks(tasks, |samples| self.measure_changes(&rows, &columns, samples))?;
        let create_importance = |(index, column): (usize, &ColumnInputs<'_>)| {
            let [accuracy_drop, log_loss_rise] = [0, 1]
                .map(|metric| changes.iter().fold(0.0, |sum, task| sum + task[index][metric]));
            Importance {
                column: names.format_column_name(column.index),
                accuracy_drop,
                log_loss_rise,
            }
        };
        let mut importances: Vec<_> = columns.iter().enumerate().map(create_importance).collect();
        importances.sort_by(|left, right| right.log_loss_rise.total_cmp(&left.log_loss_rise));
        Ok(importances)
    }

    /// Returns the weighted loss of accuracy and gain of log-loss in `samples`, for each of `columns`.
    fn measure_changes(
        &self,
        rows: &EditableRows<'_>,
        columns: &[ColumnInputs<'_>],
        samples: &[Sample],
    ) -> Result<Vec<[f64; 2]>> {
        // The sample of each edited row, and its permuted column unless it is the anchor.
        let (mut edited_rows, mut sources) = (EditedRows::default(), Vec::new());
        for sample in samples {
            let pair = [sample.row_index, sample.donor_index].map(|index| rows.get_row(index));
            add_anchor(&mut edited_rows, &self.encoder, pair[0]);
            sources.push((sample, None));
            for (index, column) in columns.iter().enumerate() {
                column.add_edits(&mut edited_rows, pair, |_| false);
                // In a low-cardinality column many samples keep their value, and need no forward pass.
                if edited_rows.has_pending_edits() {
                    edited_rows.end_row(RowOrigin::Anchor);
                    sources.push((sample, Some(index)));
                }
            }
        }
        let (probabilities, class_count) =
            (self.compute_edited_probabilities(&edited_rows)?, self.classes.len());
        let predicted_labels =
            self.decision_rule().predict_from_probabilities(&probabilities, class_count);
        let (mut changes, mut anchor_losses) = (vec![[0.0; 2]; columns.len()], [0.0; 2]);
        for (row, (sample, column)) in sources.into_iter().enumerate() {
            let likelihood =
                probabilities[row * class_count + sample.label as usize].max(f32::MIN_POSITIVE);
            let losses =
                [f64::from(predicted_labels[row] != sample.label), -f64::from(likelihood.ln())];
            match column {
                None => anchor_losses = losses,
                Some(index) => (0..2).for_each(|metric| {
                    changes[index][metric] +=
                        sample.weight * (losses[metric] - anchor_losses[metric])
                }),
            }
        }
        Ok(changes)
    }
}

/// Subsamples the non-empty `row_indices` with a fixed seed, and pairs each row with a donor row
/// in each permutation.
fn draw_samples(
    mut row_indices: Vec<usize>,
    labels: &[u32],
    get_weight: impl Fn(usize) -> f64,
) -> Vec<Sample> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    row_indices.shuffle(&mut rng);
    row_indices.truncate(MAX_SAMPLE_COUNT);
    let permutation_count = (MAX_SAMPLE_COUNT / row_indices.len()).min(MAX_PERMUTATION_COUNT);
    let sample_rows = row_indices.repeat(permutation_count);
    let mut donor_rows = sample_rows.clone();
    donor_rows.chunks_mut(row_indices.len()).for_each(|permutation| permutation.shuffle(&mut rng));

    let total_weight: f64 = sample_rows.iter().map(|&row| get_weight(row)).sum();
    let create_sample = |(row_index, donor_index): (usize, usize)| Sample {
        row_index,
        donor_index,
        label: labels[row_index],
        weight: get_weight(row_index) / total_weight,
    };
    sample_rows.into_iter().zip(donor_rows).map(create_sample).collect()
}
