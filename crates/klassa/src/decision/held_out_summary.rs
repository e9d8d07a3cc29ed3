//! What a model file retains of the predictions for held-out rows.

use klassa_metrics::{ConformalScores, ScoredRows};

use crate::error::Result;

/// The maximum number of logits in a [`ScoredSample`].
const MAX_LOGIT_COUNT: usize = 1 << 16;
/// No sample is kept if it could not have this many rows of each class.
const MIN_CLASS_ROW_COUNT: usize = 50;

#[derive(Debug)]
pub(crate) struct HeldOutSummary {
    pub conformal_scores: ConformalScores,
    /// Empty if there are too many classes.
    pub sample: ScoredSample,
}

/// Held-out rows, thinned in the large classes. The weights restore the total weight of each class.
#[derive(Debug, Default)]
pub(crate) struct ScoredSample {
    pub logits: Vec<f32>,
    pub labels: Vec<u32>,
    pub weights: Vec<f64>,
}

impl HeldOutSummary {
    pub fn new(rows: &ScoredRows<'_>) -> Self {
        Self { conformal_scores: ConformalScores::new(rows), sample: ScoredSample::new(rows) }
    }
}

impl ScoredSample {
    fn new(rows: &ScoredRows<'_>) -> Self {
        let (class_count, mut sample) = (rows.class_count(), Self::default());
        let max_row_count = MAX_LOGIT_COUNT / class_count / class_count;
        if max_row_count < MIN_CLASS_ROW_COUNT {
            return sample;
        }
        let mut rows_by_class = vec![Vec::new(); class_count];
        rows.iter_rows()
            .for_each(|(logits, label, weight)| rows_by_class[label].push((logits, weight)));
        let max_weight = rows.iter_rows().map(|row| row.2).fold(0.0, f64::max);
        for (label, rows) in (0..).zip(rows_by_class) {
            let row_count = rows.len().min(max_row_count);
            let selected = (0..row_count).map(|index| rows[index * rows.len() / row_count]);
            let factor = rows.iter().map(|row| row.1).sum::<f64>()
                / selected.clone().map(|row| row.1).sum::<f64>();
            for (logits, weight) in selected {
                sample.logits.extend(logits);
                sample.labels.push(label);
                // The model file stores `f32` weights, and a loaded model must give the same rules.
                sample.weights.push(((weight / max_weight * factor) as f32).into());
            }
        }
        sample
    }

    /// Validates the rows. Returns `None` if there are none.
    pub fn as_rows(&self, class_count: usize) -> Result<Option<ScoredRows<'_>>> {
        let is_empty = self.logits.is_empty() && self.labels.is_empty() && self.weights.is_empty();
        Ok((!is_empty)
            .then(|| ScoredRows::new(&self.logits, class_count, &self.labels, &self.weights))
            .transpose()?)
    }
}
