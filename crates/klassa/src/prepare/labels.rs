//! Determines the classes, and validates labels and row weights.

use std::sync::Arc;

use klassa_data::{
    AsFeatures, Chunk, Dataset, EncodedFeatures, Features, Hint, Labels, LabelsInternals,
    MAX_CLASS_COUNT, TrainingRows, Vocabulary,
};
use klassa_metrics::{check_lengths, check_weights};
use klassa_train::Examples;

use crate::{
    error::{Error, Result},
    settings::Mlp,
};

/// Numeric labels with more distinct non-integer values than this are rejected as a regression target.
const MAX_FRACTIONAL_CLASS_COUNT: usize = 20;

/// A selection of rows, with the class index and the weight of every row of the dataset.
#[derive(Clone, Default)]
pub(crate) struct LabeledRows {
    pub labels: Arc<[u32]>,
    pub weights: Option<Arc<[f64]>>,
    /// The selected rows. Their weights are positive.
    pub row_indices: Vec<usize>,
}

impl LabeledRows {
    pub fn get_weight(&self, row_index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row_index])
    }

    pub fn as_training_rows(&self) -> TrainingRows<'_> {
        TrainingRows {
            indices: &self.row_indices,
            labels: &self.labels,
            weights: self.weights.as_deref(),
        }
    }

    /// Returns the row's weight multiplied by the weight of its class.
    pub fn get_loss_weight(&self, row_index: usize, class_weights: Option<&[f64]>) -> f64 {
        let class_index = self.labels[row_index] as usize;
        self.get_weight(row_index) * class_weights.map_or(1.0, |weights| weights[class_index])
    }

    /// Returns another selection of the same dataset.
    pub fn with_rows(&self, row_indices: Vec<usize>) -> Self {
        Self { labels: self.labels.clone(), weights: self.weights.clone(), row_indices }
    }

    /// Returns the selection without `excluded_rows`.
    pub fn without_rows(&self, excluded_rows: &[usize]) -> Self {
        let mut is_excluded = vec![false; self.labels.len()];
        excluded_rows.iter().for_each(|&row_index| is_excluded[row_index] = true);
        let mut row_indices = self.row_indices.clone();
        row_indices.retain(|&row_index| !is_excluded[row_index]);
        row_indices.shrink_to_fit();
        self.with_rows(row_indices)
    }

    /// Returns the total weight of the selected rows in each class.
    pub fn sum_weights_by_class(&self, class_count: usize) -> Vec<f64> {
        let mut class_totals = vec![0.0; class_count];
        for &row_index in &self.row_indices {
            class_totals[self.labels[row_index] as usize] += self.get_weight(row_index);
        }
        class_totals
    }

    /// Pairs the selection with its `features`. The loss weights are normalised to a mean of 1 over
    /// the selected rows.
    pub fn into_examples<'a>(
        self,
        features: &Arc<EncodedFeatures<'a>>,
        class_weights: Option<&[f64]>,
    ) -> Examples<'a> {
        let get_weight = |row_index| self.get_loss_weight(row_index, class_weights);
        let weights = (self.weights.is_some() || class_weights.is_some()).then(|| {
            let total_weight: f64 = self.row_indices.iter().copied().map(get_weight).sum();
            let mean_weight = total_weight / self.row_indices.len() as f64;
            (0..self.labels.len())
                .map(|row_index| (get_weight(row_index) / mean_weight) as f32)
                .collect()
        });
        Examples {
            inputs: features.clone(),
            overrides: None,
            labels: self.labels,
            weights,
            row_indices: self.row_indices,
        }
    }
}

/// Returns the classes: the output indices if `layers` is set and the labels are integers, and
/// otherwise the distinct labels.
pub(super) fn resolve_classes(
    settings: &Mlp,
    features: &Features<'_>,
    labels: &Labels,
) -> Result<Vocabulary> {
    let classes: Vec<_> = match settings.get_output_layer().map(|layer| layer.width) {
        Some(output_width) if labels.has_integer_type() => {
            if !(2..=MAX_CLASS_COUNT).contains(&output_width) {
                return Err(Error::Settings(format!(
                    "`layers` must end with 2 to {MAX_CLASS_COUNT} outputs, got {output_width}"
                )));
            }
            (0..output_width).map(|class_index| class_index.to_string()).collect()
        }
        _ => labels.select_classes(features),
    };
    let numbers: Option<Vec<f64>> = classes.iter().map(|class| class.parse().ok()).collect();
    let fractional_count = numbers.iter().flatten().filter(|number| number.fract() != 0.0).count();
    match &classes[..] {
        _ if fractional_count > MAX_FRACTIONAL_CLASS_COUNT && !labels.is_forced_categorical() => {
            let reason = format!(
                "the labels have {} distinct numeric values, {fractional_count} of them non-integer (maximum {MAX_FRACTIONAL_CLASS_COUNT}); they look like a quantity for regression, not classes",
                classes.len()
            );
            Err(features.create_error(reason).with_hint(Hint::SetCategoricalTarget).into())
        }
        [class] => {
            let reason = format!(
                "every label is {class:?}, which is one class, but a classifier requires at least 2 classes"
            );
            Err(features.create_error(reason).into())
        }
        _ => Ok(classes.into()),
    }
}

/// Returns `known_classes` followed by the classes that only `labels` has.
pub(super) fn extend_classes(
    known_classes: &Vocabulary,
    features: &Features<'_>,
    labels: &Labels,
) -> Result<Vocabulary> {
    let new_classes = labels
        .select_classes(features)
        .into_iter()
        .filter(|class| known_classes.find(class).is_none());
    let classes: Vec<_> = known_classes.iter().cloned().chain(new_classes).collect();
    let reason = if classes.len() > MAX_CLASS_COUNT {
        format!(
            "the labels and the starting model have more than {MAX_CLASS_COUNT} classes together"
        )
    } else if let Some(label) = labels.classes().first()
        && labels.classes().len() > 1
        && classes.len() >= known_classes.len() + labels.classes().len()
    {
        format!(
            "no label matches a class of the starting model: found labels such as {label:?}, expected classes such as {:?}",
            known_classes[0]
        )
    } else {
        return Ok(classes.into());
    };
    Err(features.create_error(reason).into())
}

/// Maps `labels` to indices into `classes`, and selects the rows with a positive weight.
pub(crate) fn validate_labels_and_weights(
    features: &Features<'_>,
    labels: &Labels,
    weights: Option<Vec<f64>>,
    classes: &Vocabulary,
) -> Result<LabeledRows> {
    let (row_count, class_count) = (features.row_count(), classes.len());
    check_lengths(row_count, labels.indices().len())?;
    if let Some(weights) = &weights {
        check_weights(row_count, weights)?;
    }
    let (class_indices, unknown_labels) = labels.map_to_classes(classes);
    if let Some(row_index) = class_indices.iter().position(|&index| index as usize >= class_count) {
        let label = &unknown_labels[class_indices[row_index] as usize - class_count];
        let [first_class, last_class] =
            [classes.first(), classes.last()].map(|class| class.map_or("", String::as_str));
        let reason = format!(
            "label {label:?} is out of range: expected one of the model's {class_count} classes, {first_class:?} to {last_class:?}"
        );
        return Err(Error::from_invalid_data(features.format_row_location(row_index), reason));
    }
    let row_indices: Vec<_> = (0..row_count)
        .filter(|&row_index| weights.as_ref().is_none_or(|weights| weights[row_index] > 0.0))
        .collect();
    if row_indices.is_empty() {
        let reason = match row_count {
            0 => "the dataset has no rows",
            _ => "every weight is 0; `weights` must contain a positive value",
        };
        return Err(features.create_error(reason).into());
    }
    Ok(LabeledRows { labels: class_indices.into(), weights: weights.map(Into::into), row_indices })
}

/// Takes the weights of one chunk, and returns its rows of positive weight. There may be none.
pub(super) fn select_weighted_rows(
    dataset: &mut Dataset<Chunk>,
    classes: &Vocabulary,
) -> Result<LabeledRows> {
    let weights = dataset.w.take();
    if dataset.x.rows() == 0
        || weights.as_ref().is_some_and(|weights| weights.iter().all(|&weight| weight == 0.0))
    {
        return Ok(LabeledRows::default());
    }
    validate_labels_and_weights(&dataset.x.as_features()?, &dataset.y, weights, classes)
}
