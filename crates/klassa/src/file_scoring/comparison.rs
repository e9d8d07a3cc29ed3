//! Comparing two models on the same labelled rows.

use klassa_data::{AsFeatures, AsLabels};
use klassa_metrics::{Comparison, PairedTallies};

use super::{chunking::process_chunks, evaluation::check_label_overlap};
use crate::{Classifier, DataFile, Predictions, Result};

/// Above this many rows × classes, the AUC and the average precision are left out, since each row group
/// would rank them again.
const MAX_RANKED_SCORE_COUNT: usize = 4_000_000;

impl Classifier {
    /// Returns how the scores of `other` differ from those of this model on labelled rows, with
    /// optional row `weights`.
    ///
    /// ```
    /// use klassa::Mlp;
    ///
    /// let x: Vec<_> = (0..200).map(|row| [f64::from(row % 20) / 10.0 - 1.0]).collect();
    /// let y: Vec<_> = x.iter().map(|row| row[0].abs() > 0.45).collect();
    /// let comparison = Mlp::linear().fit(&x, &y)?.compare(&Mlp::default().fit(&x, &y)?, &x, &y, None)?;
    /// assert_eq!((&*comparison.scores[0].name, comparison.scores[0].is_better), ("accuracy", Some(true)));
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn compare(
        &self,
        other: &Self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<Comparison> {
        let mut tallies = PairedTallies::new([self.create_tally(), other.create_tally()]);
        add_rows(&mut tallies, &[self.predictions(x)?, other.predictions(x)?], y, weights, 0)?;
        Ok(tallies.compare()?.0)
    }

    /// Like [`Classifier::compare`], on a labelled file, in bounded memory.
    pub fn compare_file(&self, other: &Self, file: &DataFile) -> Result<Comparison> {
        let (mut tallies, mut row_count) =
            (PairedTallies::new([self.create_tally(), other.create_tally()]), 0);
        let predict_chunk = |chunk| {
            let dataset = file.labelled(chunk)?;
            Ok(([self.predictions(&dataset.x)?, other.predictions(&dataset.x)?], dataset))
        };
        process_chunks(self, file, predict_chunk, |(predictions, dataset)| {
            add_rows(&mut tallies, &predictions, &dataset.y, dataset.w.as_deref(), row_count)?;
            row_count += dataset.x.rows();
            if row_count * self.classes().len() > MAX_RANKED_SCORE_COUNT {
                tallies.0.as_flattened_mut().iter_mut().for_each(|tally| tally.forget_auc());
            }
            Ok(())
        })?;
        let (comparison, reports) = tallies.compare()?;
        for (model, report) in [self, other].into_iter().zip(&reports) {
            check_label_overlap(model.classes(), report)?;
        }
        Ok(comparison)
    }
}

/// Adds each row to the tallies of a pseudorandom group. `first_row` is the index of the first in its file.
fn add_rows(
    tallies: &mut PairedTallies,
    predictions: &[Predictions<'_>; 2],
    y: &(impl AsLabels + ?Sized),
    weights: Option<&[f64]>,
    first_row: usize,
) -> Result<()> {
    let (labels, group_count) = (y.as_labels()?, tallies.0.len());
    let mut groups = vec![Vec::new(); group_count];
    for row in 0..labels.indices().len() {
        groups[(klassa_data::mix_hash(0, (first_row + row) as u64) % group_count as u64) as usize]
            .push(row);
    }
    for (model_index, predictions) in predictions.iter().enumerate() {
        // The first group's tally assigns the indices of the labels that are not classes.
        let labels = predictions.index_labels(&mut tallies.0[0][model_index], &*labels, weights)?;
        let class_count = predictions.classes.len();
        let appended_classes = tallies.0[0][model_index].classes()[class_count..].to_vec();
        for (rows, pair) in groups.iter().zip(&mut tallies.0) {
            let tally = &mut pair[model_index];
            appended_classes.iter().for_each(|class| _ = tally.label(class));
            let logits =
                rows.iter().flat_map(|row| &predictions.logits[row * class_count..][..class_count]);
            let group_labels: Vec<_> = rows.iter().map(|&row| labels[row]).collect();
            let group_weights: Option<Vec<_>> =
                weights.map(|weights| rows.iter().map(|&row| weights[row]).collect());
            tally.add(&Vec::from_iter(logits.copied()), &group_labels, group_weights.as_deref())?;
        }
    }
    Ok(())
}
