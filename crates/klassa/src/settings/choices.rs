//! The resolved hyperparameters that a model records, and their stored form.

use klassa_train::{Optimizer, Schedule};
use serde::{Deserialize, Serialize};

use super::defaults::Effort;

/// The main hyperparameters that a model was trained with, whether explicit or default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "ChoicesV1", into = "ChoicesV1")]
#[non_exhaustive]
pub struct Choices {
    /// The row count of the training data, including the validation rows split from it.
    pub rows: usize,
    /// The effort level, or `None` for a plain network.
    pub effort: Option<Effort>,
    /// The maximum epoch count.
    pub epochs: usize,
    /// The row count of a batch.
    pub batch_size: usize,
    /// The optimiser.
    pub optimizer: Optimizer,
    /// The peak learning rate.
    pub learning_rate: f64,
    /// The learning-rate schedule.
    pub schedule: Schedule,
    /// The decoupled weight decay.
    pub weight_decay: f64,
    /// The dropout probability of hidden layers that do not override it.
    pub hidden_dropout: f64,
    /// The label smoothing.
    pub label_smoothing: f64,
}

/// The `choices` value of a format-1 model file. Frozen: the field names and their order are the
/// file format, as are the setting names that the field types serialise to.
#[derive(Serialize, Deserialize)]
struct ChoicesV1 {
    rows: usize,
    effort: Option<Effort>,
    epochs: usize,
    batch_size: usize,
    optimizer: Optimizer,
    learning_rate: f64,
    schedule: Schedule,
    weight_decay: f64,
    hidden_dropout: f64,
    label_smoothing: f64,
}

impl From<Choices> for ChoicesV1 {
    fn from(choices: Choices) -> Self {
        Self {
            rows: choices.rows,
            effort: choices.effort,
            epochs: choices.epochs,
            batch_size: choices.batch_size,
            optimizer: choices.optimizer,
            learning_rate: choices.learning_rate,
            schedule: choices.schedule,
            weight_decay: choices.weight_decay,
            hidden_dropout: choices.hidden_dropout,
            label_smoothing: choices.label_smoothing,
        }
    }
}

impl From<ChoicesV1> for Choices {
    fn from(stored: ChoicesV1) -> Self {
        Self {
            rows: stored.rows,
            effort: stored.effort,
            epochs: stored.epochs,
            batch_size: stored.batch_size,
            optimizer: stored.optimizer,
            learning_rate: stored.learning_rate,
            schedule: stored.schedule,
            weight_decay: stored.weight_decay,
            hidden_dropout: stored.hidden_dropout,
            label_smoothing: stored.label_smoothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_json_round_trips_unchanged() {
        let expected = concat!(
            r#"{"rows":300,"effort":"fast","epochs":8,"batch_size":64,"#,
            r#""optimizer":{"name":"adam","betas":[0.9,0.95],"epsilon":1e-8},"learning_rate":0.01,"#,
            r#""schedule":{"name":"cosine","warmup":0.1},"weight_decay":0.1,"#,
            r#""hidden_dropout":0.05,"label_smoothing":0.03}"#
        );
        let choices: Choices = serde_json::from_str(expected).unwrap();
        assert_eq!(serde_json::to_string(&choices).unwrap(), expected);
    }
}
