//! Computes the monitors of an epoch from the scores of its passes.

use klassa_kernels::PassScores;
use serde::{Deserialize, Serialize};

use crate::history::Monitors;

/// Optional values to report for each epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Monitor {
    /// `acc[CLASS]` and `valid_acc[CLASS]`, for each class that has rows.
    ClassAccuracy,
    /// `grad(PARAM)`: the L2 norm of each parameter's gradient before clipping, averaged over steps.
    GradientNorms,
    /// `LAYER:mean`, `LAYER:std` and `LAYER:zeros`: statistics of each layer's outputs at the end of
    /// the epoch, on one batch of evenly spaced training rows.
    Activations,
}

/// Returns the monitors of a pass, whose objective has label `smoothing` and adds `penalty`.
pub(crate) fn compute_monitors(scores: &PassScores, smoothing: f64, penalty: f64) -> Monitors {
    let [total_weight, correct_weight] =
        [0, 1].map(|index| scores.class_weights.iter().map(|class| class[index]).sum::<f64>());
    let cross_entropy = scores.label_loss / total_weight;
    let smoothing_loss = if smoothing > 0.0 {
        smoothing * (scores.uniform_loss / total_weight - cross_entropy)
    } else {
        0.0
    };
    let balanced_accuracy =
        compute_class_accuracy(scores).map(|(_, accuracy)| accuracy).sum::<f64>()
            / compute_class_accuracy(scores).count() as f64;
    Monitors {
        loss: cross_entropy + smoothing_loss + penalty,
        err: cross_entropy,
        acc: correct_weight / total_weight,
        balanced_acc: balanced_accuracy,
        calibrated_err: scores.calibrated_loss,
    }
}

/// Returns the index and the accuracy of each class that has rows.
fn compute_class_accuracy(scores: &PassScores) -> impl Iterator<Item = (usize, f64)> {
    let classes = scores.class_weights.iter().enumerate().filter(|(_, [weight, _])| *weight > 0.0);
    classes.map(|(class, [weight, correct_weight])| (class, correct_weight / weight))
}

/// Returns the `acc[CLASS]` monitors of a pass, with `prefix` prepended to each name.
pub(crate) fn list_class_accuracy_monitors(
    prefix: &str,
    scores: &PassScores,
    class_names: &[String],
) -> impl Iterator<Item = (String, f64)> {
    compute_class_accuracy(scores)
        .map(move |(class, accuracy)| (format!("{prefix}acc[{}]", class_names[class]), accuracy))
}

/// Returns the [`Monitor::Activations`] values of one layer's `outputs`.
pub(crate) fn compute_activation_statistics(
    layer_name: &str,
    outputs: &[f32],
) -> [(String, f64); 3] {
    let compute_mean = |transform: &dyn Fn(f64) -> f64| {
        outputs.iter().map(|&output| transform(output.into())).sum::<f64>() / outputs.len() as f64
    };
    let mean = compute_mean(&|output| output);
    [
        ("mean", mean),
        ("std", compute_mean(&|output| (output - mean).powi(2)).sqrt()),
        ("zeros", compute_mean(&|output| f64::from(output == 0.0))),
    ]
    .map(|(name, value)| (format!("{layer_name}:{name}"), value))
}
