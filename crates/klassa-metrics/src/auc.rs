//! The area under the ROC curve (AUC).

use crate::{
    error::Error,
    ranking::{BinarySample, Ranking},
    validation::check_scores,
};

/// Returns the one-vs-rest AUC of each class. `scores`, such as probabilities, is a row-major matrix
/// with `class_count` columns. The AUC is `None` for a class without positive or negative rows.
///
/// ```
/// let probabilities = [0.9, 0.1, 0.4, 0.6, 0.4, 0.6];
/// let auc = klassa_metrics::one_vs_rest_auc(&probabilities, 2, &[0, 0, 1], None)?;
/// assert_eq!(auc, [Some(0.75), Some(0.75)]);
/// # Ok::<(), klassa_metrics::Error>(())
/// ```
pub fn one_vs_rest_auc(
    scores: &[f32],
    class_count: usize,
    labels: &[u32],
    weights: Option<&[f64]>,
) -> Result<Vec<Option<f64>>, Error> {
    check_scores(scores, class_count, labels, class_count, weights)?;
    let compute_class_auc = |class: usize| {
        let ranking = Ranking::new((0..labels.len()).map(move |row| BinarySample {
            score: scores[row * class_count + class],
            is_positive: labels[row] as usize == class,
            weight: weights.map_or(1.0, |weights| weights[row]),
        }));
        ranking.compute_auc()
    };
    Ok((0..class_count).map(compute_class_auc).collect())
}
