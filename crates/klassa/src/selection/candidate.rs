//! The members that share their hyperparameters, with their predictions for the held-out rows.

use klassa_kernels::softmax_rows;
use klassa_train::History;

use crate::settings::Trial;

/// The networks of one trial, at one epoch.
#[derive(Clone)]
pub(crate) struct Candidate<M> {
    pub trial: Trial,
    pub members: Vec<M>,
    pub member_histories: Vec<History>,
    /// The history of the training loop that it was part of.
    pub history: History,
    pub scores: ValidationScores,
}

/// Predictions for the rows of the validation sets, in order. They may cover only the first sets.
#[derive(Clone, Default)]
pub(crate) struct ValidationScores {
    /// The row count at the end of each part. The other parts make every choice for a part.
    pub part_ends: Vec<usize>,
    /// The probability of each row's label, by which candidates are selected.
    pub label_probabilities: Vec<f32>,
    /// The same where new rows copy training rows: a row that has copies gets its probability from a
    /// network that trained on them. It is empty if no copies are expected.
    pub repeated_probabilities: Vec<f32>,
    /// Whether the networks are from the last epoch, although an earlier one was the best.
    pub is_overfitted: bool,
    /// Row-major logits, at the epoch and the temperature that the other parts select.
    pub held_out_logits: Vec<f32>,
}

/// Returns the logits whose softmax is the mean of the probabilities of `member_logits` at `temperature`.
pub(super) fn average_logits<'a>(
    member_logits: impl ExactSizeIterator<Item = &'a [f32]>,
    temperature: f32,
    class_count: usize,
) -> Vec<f32> {
    let member_count = member_logits.len();
    let convert_logits = |logits: &[f32]| {
        let mut values: Vec<_> = logits.iter().map(|logit| logit / temperature).collect();
        if member_count > 1 {
            softmax_rows(&mut values, class_count);
        }
        values
    };
    let add_values = |mut sums: Vec<f32>, values: Vec<f32>| {
        sums.iter_mut().zip(values).for_each(|(sum, probability)| *sum += probability);
        sums
    };
    let mut values = member_logits.map(convert_logits).reduce(add_values).unwrap_or_default();
    if member_count > 1 {
        values
            .iter_mut()
            .for_each(|sum| *sum = (*sum / member_count as f32).max(f32::MIN_POSITIVE).ln());
    }
    values
}
