//! The result of one forward pass.

use klassa_data::{
    AsLabels, ColumnCounts, Drift, Encoder, LabelsInternals, Unfamiliar, Vocabulary,
};
use klassa_kernels::softmax_rows;
use klassa_metrics::{DecisionRule, Report, Tally, check_lengths, check_weights};
use ndarray::Array2;

use crate::error::Result;

/// The logits of a [`Classifier`](crate::Classifier) for a batch of rows. Classes, probabilities
/// and metrics are derived from them without another forward pass.
#[derive(Clone, Debug)]
pub struct Predictions<'a> {
    pub(crate) encoder: &'a Encoder,
    pub(crate) classes: &'a Vocabulary,
    pub(crate) decision_rule: &'a DecisionRule,
    pub(crate) logits: Vec<f32>,
    pub(crate) column_counts: Vec<ColumnCounts>,
}

impl<'a> Predictions<'a> {
    /// Returns the class index that the [`DecisionRule`] selects for each row.
    pub fn indices(&self) -> Vec<usize> {
        let class_indices =
            self.decision_rule.predict_from_logits(&self.logits, self.classes.len());
        class_indices.into_iter().map(|class_index| class_index as usize).collect()
    }

    /// Returns the name of the predicted class of each row.
    pub fn labels(&self) -> Vec<&'a str> {
        self.indices().into_iter().map(|class_index| &*self.classes[class_index]).collect()
    }

    /// Returns the logits, with shape rows × classes.
    pub fn into_logits(self) -> Array2<f32> {
        let class_count = self.classes.len();
        Array2::from_shape_vec((self.logits.len() / class_count, class_count), self.logits)
            .expect("the logit count is a multiple of the class count")
    }

    /// Returns the probabilities, with shape rows × classes: the softmax of the logits.
    pub fn into_proba(mut self) -> Array2<f32> {
        softmax_rows(&mut self.logits, self.classes.len());
        self.into_logits()
    }

    /// Computes every metric against the true labels `y`. A label that is not a class of the model
    /// is appended to the classes of the report, and its rows count as misclassified.
    pub fn report(&self, y: &(impl AsLabels + ?Sized)) -> Result<Report> {
        let mut tally =
            Tally::with_decision_rule(self.classes.to_vec(), self.decision_rule.clone());
        self.add_to(&mut tally, y, None)?;
        Ok(tally.report()?)
    }

    /// Adds the rows to `tally`, which must have the classes and the decision rule of the model, as
    /// the result of [`Classifier::create_tally`](crate::Classifier::create_tally) does.
    pub fn add_to(
        &self,
        tally: &mut Tally,
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<()> {
        let labels = self.index_labels(tally, y, weights)?;
        Ok(tally.add(&self.logits, &labels, weights)?)
    }

    /// Validates `y` and `weights`, and returns the index of each label among the classes of `tally`,
    /// to which unknown labels are appended.
    pub(crate) fn index_labels(
        &self,
        tally: &mut Tally,
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<Vec<u32>> {
        let known_class_count = tally.classes().len();
        // A class that an earlier batch appended can have a different spelling in this batch.
        let extended_classes = (known_class_count > self.classes.len())
            .then(|| Vocabulary::from(tally.classes().to_vec()));
        let (mut labels, unknown_classes) =
            y.as_labels()?.map_to_classes(extended_classes.as_ref().unwrap_or(self.classes));
        check_lengths(self.logits.len() / self.classes.len(), labels.len())?;
        weights.map_or(Ok(()), |weights| check_weights(labels.len(), weights))?;
        // Rows with weight 0 are ignored, so their labels do not append classes.
        let mut is_present = vec![false; known_class_count + unknown_classes.len()];
        for (row_index, &label) in labels.iter().enumerate() {
            is_present[label as usize] |=
                weights.is_none_or(|weights| weights.get(row_index) != Some(&0.0));
        }
        let appended_labels = (unknown_classes.iter().zip(&is_present[known_class_count..]))
            .map(|(class, &is_present)| if is_present { tally.label(class) } else { 0 });
        let label_map: Vec<_> = (0..known_class_count as u32).chain(appended_labels).collect();
        labels.iter_mut().for_each(|label| *label = label_map[*label as usize]);
        Ok(labels)
    }

    /// Returns the index and the counts of each model column that had an unseen category or an
    /// unexpected missing value.
    pub fn unfamiliar(&self) -> impl Iterator<Item = (usize, Unfamiliar)> {
        list_unfamiliar(&self.column_counts)
    }

    /// Returns each column whose range, missing rate or share of unseen categories is far from that
    /// of training, the worst first. A format-1 model has no profile to compare with.
    pub fn drift(&self) -> Vec<Drift> {
        self.encoder.detect_drift(&self.column_counts, self.logits.len() / self.classes.len())
    }
}

/// Iterates over the indices and the counts of the columns that had unfamiliar values.
pub(crate) fn list_unfamiliar(
    column_counts: &[ColumnCounts],
) -> impl Iterator<Item = (usize, Unfamiliar)> {
    let counts = column_counts.iter().map(|counts| counts.unfamiliar).enumerate();
    counts.filter(|(_, counts)| *counts != Unfamiliar::default())
}
