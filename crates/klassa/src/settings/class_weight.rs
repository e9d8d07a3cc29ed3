//! The `class_weight` setting.

use std::collections::BTreeMap;

use klassa_data::Vocabulary;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The weight of each class: in the decision rule of the default model, and in the loss of a plain network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "\"balanced\", or a map from class name to weight")]
pub enum ClassWeight {
    /// Every class has the same total weight.
    Balanced,
    /// Positive weights by class name. An unlisted class has weight 1.
    #[serde(untagged)]
    Given(BTreeMap<String, f64>),
}

impl ClassWeight {
    /// Creates explicit weights from (label, weight) pairs.
    pub fn given(weights: impl IntoIterator<Item = (impl ToString, f64)>) -> Self {
        Self::Given(
            weights.into_iter().map(|(class, weight)| (class.to_string(), weight)).collect(),
        )
    }

    /// Returns the weight of each of `classes`. `class_totals` has the total row weight of each
    /// class in the training set.
    pub(crate) fn resolve_weights(
        &self,
        classes: &Vocabulary,
        class_totals: &[f64],
    ) -> Result<Vec<f64>> {
        let Self::Given(weights_by_name) = self else {
            let positive_totals = class_totals.iter().copied().filter(|&total| total > 0.0);
            let min_total = positive_totals.fold(f64::INFINITY, f64::min);
            return Ok(class_totals.iter().map(|total| min_total / total.max(min_total)).collect());
        };
        let mut weights = vec![1.0; classes.len()];
        for (class, &weight) in weights_by_name {
            if !(weight > 0.0 && weight <= f64::from(f32::MAX)) {
                return Err(Error::Settings(format!(
                    "`class_weight` of class {class:?} must be above 0 and finite, got {weight}"
                )));
            }
            let class_index = classes.find(class).ok_or_else(|| {
                Error::Settings(format!(
                    "`class_weight` has the key {class:?}, which is not a class"
                ))
            })?;
            weights[class_index as usize] = weight;
        }
        Ok(weights)
    }
}
