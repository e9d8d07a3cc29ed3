//! The mapping from the outputs of a model to predicted classes.

use serde::{Deserialize, Serialize};

use crate::softmax::RowSoftmax;

/// Selects the predicted class of a row from its class probabilities. Ties resolve to the lowest
/// class index.
///
/// Predictions, reports, permutation importance and ONNX export all apply the classifier's rule.
/// Training monitors and the tensor metrics always use the argmax. The serialised names are part of
/// model format 2.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DecisionRule {
    /// The class with the highest probability.
    #[default]
    #[serde(rename = "most_probable")]
    MostProbable,
    /// The class whose probability times its weight is highest. There is one weight per class.
    #[serde(rename = "weighted")]
    Weighted(Vec<f64>),
    /// `class` if its probability is at least `threshold`, and otherwise the most probable other class.
    #[serde(rename = "threshold")]
    Threshold {
        /// The class index.
        #[serde(rename = "class")]
        class: usize,
        /// The minimum probability.
        #[serde(rename = "threshold")]
        threshold: f64,
    },
    /// The class with the least expected cost. The matrix has a row for each true class and a column
    /// for each predicted class.
    #[serde(rename = "least_cost")]
    LeastCost(Vec<Vec<f64>>),
}

impl DecisionRule {
    /// Returns whether the parameters are finite, in range, and sized for `class_count` classes.
    pub fn is_valid_for(&self, class_count: usize) -> bool {
        let is_class_vector = |values: &Vec<f64>| {
            values.len() == class_count && values.iter().all(|value| value.is_finite())
        };
        match self {
            Self::MostProbable => true,
            Self::Weighted(weights) => {
                is_class_vector(weights) && weights.iter().all(|&weight| weight > 0.0)
            }
            Self::Threshold { class, threshold } => {
                *class < class_count && (0.0..=1.0).contains(threshold)
            }
            Self::LeastCost(costs) => {
                costs.len() == class_count && costs.iter().all(is_class_vector)
            }
        }
    }

    /// Returns the probability above which `class` is predicted, if that alone decides it.
    pub fn find_threshold(&self, class: usize, class_count: usize) -> Option<f64> {
        let other_class = (class_count == 2).then(|| 1 - class.min(1));
        match (self, other_class) {
            (&Self::Threshold { class: own_class, threshold }, _) if own_class == class => {
                Some(threshold)
            }
            (_, None) => None,
            (Self::MostProbable, _) => Some(0.5),
            (Self::Threshold { threshold, .. }, _) => Some(1.0 - threshold),
            (Self::Weighted(weights), Some(other)) => {
                Some(weights[other] / (weights[0] + weights[1]))
            }
            (Self::LeastCost(costs), Some(other)) => {
                let false_positive_cost = costs[other][class] - costs[other][other];
                let false_negative_cost = costs[class][other] - costs[class][class];
                (false_positive_cost > 0.0 && false_negative_cost > 0.0)
                    .then(|| false_positive_cost / (false_positive_cost + false_negative_cost))
            }
        }
    }

    /// Describes the rule in one phrase, with the names of the model's `classes`.
    pub fn describe(&self, classes: &[String]) -> String {
        let class = match self {
            Self::MostProbable => return "the most probable class".into(),
            Self::Threshold { class, .. } => *class,
            // Naming the favoured class keeps the threshold below 0.5.
            _ => {
                usize::from(self.find_threshold(1, classes.len()).is_some_and(|value| value < 0.5))
            }
        };
        match (self.find_threshold(class, classes.len()), self) {
            (Some(threshold), _) => {
                let alternative = match classes {
                    [_, _] => format!("{:?}", classes[1 - class]),
                    _ => "the most probable other class".into(),
                };
                let name = &classes[class];
                format!(
                    "{name:?} at a probability of {threshold:.4} or more, otherwise {alternative}"
                )
            }
            (_, Self::Weighted(_)) => "the class with the highest weighted probability".into(),
            _ => "the class with the least expected cost".into(),
        }
    }

    /// Returns the predicted class index of one row.
    pub(crate) fn select_class(&self, softmax: &RowSoftmax<'_>) -> usize {
        match self {
            Self::MostProbable => softmax.argmax,
            _ => self.select_from_probabilities(softmax.exponentials),
        }
    }

    /// Returns the predicted class index for `probabilities`, which may have any positive sum.
    pub(crate) fn select_from_probabilities<T: Copy + Into<f64>>(
        &self,
        probabilities: &[T],
    ) -> usize {
        let get_probability = |class: usize| -> f64 { probabilities[class].into() };
        let classes = 0..probabilities.len();
        match self {
            Self::MostProbable => find_best_class(classes, get_probability),
            Self::Weighted(weights) => {
                find_best_class(classes, |class| get_probability(class) * weights[class])
            }
            &Self::Threshold { class, threshold } => {
                // Comparing odds resolves thresholds whose probability rounds to 1.
                let others = classes.filter(|&other| other != class);
                let complement: f64 = others.clone().map(get_probability).sum();
                match get_probability(class) * (1.0 - threshold) >= complement * threshold {
                    true => class,
                    false => find_best_class(others, get_probability),
                }
            }
            Self::LeastCost(costs) => find_best_class(classes.clone(), |predicted| {
                -classes
                    .clone()
                    .map(|class| get_probability(class) * costs[class][predicted])
                    .sum::<f64>()
            }),
        }
    }
}

/// Returns the first of `classes` with the highest score.
fn find_best_class(
    classes: impl Iterator<Item = usize>,
    get_score: impl Fn(usize) -> f64,
) -> usize {
    let scores = classes.map(|class| (class, get_score(class)));
    scores.reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |best| best.0)
}

#[cfg(feature = "burn")]
impl DecisionRule {
    /// Returns the predicted class index of each row of the finite, row-major `logits`.
    ///
    /// Panics if `class_count` is 0 or does not divide the length of `logits`.
    pub fn predict_from_logits(&self, logits: &[f32], class_count: usize) -> Vec<u32> {
        if *self == Self::MostProbable {
            return self.predict_from_probabilities(logits, class_count);
        }
        let mut probabilities = logits.to_vec();
        klassa_kernels::softmax_rows(&mut probabilities, class_count);
        self.predict_from_probabilities(&probabilities, class_count)
    }

    /// Returns the predicted class index of each row of the row-major `probabilities`.
    ///
    /// Panics if `class_count` is 0 or does not divide the length of `probabilities`.
    pub fn predict_from_probabilities(
        &self,
        probabilities: &[f32],
        class_count: usize,
    ) -> Vec<u32> {
        if *self != Self::MostProbable {
            let rows = probabilities.chunks_exact(class_count);
            return rows.map(|row| self.select_from_probabilities(row) as u32).collect();
        }
        let mut class_indices = vec![0; probabilities.len() / class_count];
        klassa_kernels::argmax_rows(probabilities, class_count, &mut class_indices);
        class_indices
    }
}
