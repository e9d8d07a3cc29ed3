//! The monitors that training records for each epoch.

use std::{collections::HashMap, fmt};

use serde::{Deserialize, Serialize};

use crate::schema_v1::{self, convert_elements};

/// The metrics of a network on one set of rows, with the same row weights as the loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "schema_v1::Monitors", into = "schema_v1::Monitors")]
#[non_exhaustive]
pub struct Monitors {
    /// The objective: `err` with label smoothing, plus the penalties. In validation it equals `err`.
    pub loss: f64,
    /// The mean cross-entropy, in nats.
    pub err: f64,
    /// The fraction of rows that were classified correctly.
    pub acc: f64,
    /// The mean accuracy over the classes that have rows.
    pub balanced_acc: f64,
    /// `err` at the optimal temperature for these rows. Present only if it selects the best epoch.
    pub calibrated_err: Option<f64>,
}

impl Monitors {
    /// Returns the mean of each metric over `members`, or `None` if `members` is empty.
    pub(crate) fn average<'a>(members: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let first_member = members.clone().next()?;
        let average_metric =
            |get_metric: fn(&Self) -> f64| compute_mean(members.clone().map(get_metric));
        Some(Self {
            loss: average_metric(|member| member.loss),
            err: average_metric(|member| member.err),
            acc: average_metric(|member| member.acc),
            balanced_acc: average_metric(|member| member.balanced_acc),
            calibrated_err: (first_member.calibrated_err)
                .map(|_| average_metric(|member| member.calibrated_err.unwrap_or(member.err))),
        })
    }
}

/// One pass over the training set. For an ensemble, each value is the mean over its members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "schema_v1::Epoch", into = "schema_v1::Epoch")]
#[non_exhaustive]
pub struct Epoch {
    /// The epoch number, starting at 1.
    pub number: usize,
    /// The maximum number of epochs of the fit.
    pub most_epochs: usize,
    /// The learning rate of the last step of the epoch.
    pub learning_rate: f64,
    /// The metrics on the training set. Each row is scored by its training step, with noise and dropout.
    pub train: Monitors,
    /// The metrics on the validation set, at the end of the epoch.
    pub valid: Option<Monitors>,
    /// The names and values of the requested [`Monitor`](crate::Monitor)s.
    pub extras: Vec<(String, f64)>,
}

impl Epoch {
    /// Returns the mean of each value over the `members` that report it. `members` must not be empty.
    pub fn average(members: &[Self]) -> Self {
        let mut extras = Vec::<(&String, Vec<f64>)>::new();
        let mut indices_by_name = HashMap::new();
        for (name, value) in members.iter().flat_map(|member| &member.extras) {
            let index = *indices_by_name.entry(name).or_insert(extras.len());
            if index == extras.len() {
                extras.push((name, Vec::new()));
            }
            extras[index].1.push(*value);
        }
        Self {
            train: Monitors::average(members.iter().map(|member| &member.train))
                .expect("`members` is not empty"),
            valid: Monitors::average(members.iter().flat_map(|member| &member.valid)),
            extras: (extras.into_iter())
                .map(|(name, values)| (name.clone(), compute_mean(values.into_iter())))
                .collect(),
            ..members[0]
        }
    }

    pub(crate) fn is_finite(&self) -> bool {
        let mut losses = self.valid.iter().chain([&self.train]).map(|monitors| monitors.loss);
        losses.all(f64::is_finite) && self.extras.iter().all(|(_, value)| value.is_finite())
    }

    /// Returns every value with its name: `loss`, `err` and `acc`, the same names with the prefix
    /// `valid_`, then `extras`.
    pub fn monitors(&self) -> Vec<(String, f64)> {
        let name_metrics = |prefix: &str, monitors: &Monitors| {
            [("loss", monitors.loss), ("err", monitors.err), ("acc", monitors.acc)]
                .map(|(name, value)| (format!("{prefix}{name}"), value))
        };
        let training = name_metrics("", &self.train).into_iter();
        let validation = self.valid.iter().flat_map(|monitors| name_metrics("valid_", monitors));
        training.chain(validation).chain(self.extras.iter().cloned()).collect()
    }
}

fn compute_mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The reason that training stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "schema_v1::Stop", into = "schema_v1::Stop")]
#[non_exhaustive]
pub enum Stop {
    /// The maximum number of epochs was reached.
    #[default]
    Epochs,
    /// The validation metric did not improve for `patience` epochs.
    Patience,
    /// The time limit expired.
    TimeLimit,
    /// The caller requested the stop.
    Requested,
    /// The loss became non-finite.
    Diverged,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Epochs => "reached the epoch limit",
            Self::Patience => "the validation score stopped improving",
            Self::TimeLimit => "reached the time limit",
            Self::Requested => "stopped on request",
            Self::Diverged => "training diverged; try a lower learning rate",
        })
    }
}

/// The record of a training run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "schema_v1::History", into = "schema_v1::History")]
#[non_exhaustive]
pub struct History {
    /// Every completed epoch.
    pub epochs: Vec<Epoch>,
    /// The number of the epoch whose weights the model has: the best epoch, or the last if there is no
    /// validation set or it selects that. 0 denotes the initial weights.
    pub kept: usize,
    /// The reason that training stopped.
    pub stop: Stop,
}

impl From<schema_v1::Monitors> for Monitors {
    fn from(stored: schema_v1::Monitors) -> Self {
        let schema_v1::Monitors { loss, err, acc, balanced_acc, calibrated_err } = stored;
        Self { loss, err, acc, balanced_acc, calibrated_err }
    }
}

impl From<Monitors> for schema_v1::Monitors {
    fn from(Monitors { loss, err, acc, balanced_acc, calibrated_err }: Monitors) -> Self {
        Self { loss, err, acc, balanced_acc, calibrated_err }
    }
}

impl From<schema_v1::Epoch> for Epoch {
    fn from(stored: schema_v1::Epoch) -> Self {
        let schema_v1::Epoch { number, most_epochs, learning_rate, train, valid, extras } = stored;
        let (train, valid) = (train.into(), valid.map(Into::into));
        Self { number, most_epochs, learning_rate, train, valid, extras }
    }
}

impl From<Epoch> for schema_v1::Epoch {
    fn from(Epoch { number, most_epochs, learning_rate, train, valid, extras }: Epoch) -> Self {
        let (train, valid) = (train.into(), valid.map(Into::into));
        Self { number, most_epochs, learning_rate, train, valid, extras }
    }
}

impl From<schema_v1::Stop> for Stop {
    fn from(stored: schema_v1::Stop) -> Self {
        match stored {
            schema_v1::Stop::Epochs => Self::Epochs,
            schema_v1::Stop::Patience => Self::Patience,
            schema_v1::Stop::TimeLimit => Self::TimeLimit,
            schema_v1::Stop::Requested => Self::Requested,
            schema_v1::Stop::Diverged => Self::Diverged,
        }
    }
}

impl From<Stop> for schema_v1::Stop {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Epochs => Self::Epochs,
            Stop::Patience => Self::Patience,
            Stop::TimeLimit => Self::TimeLimit,
            Stop::Requested => Self::Requested,
            Stop::Diverged => Self::Diverged,
        }
    }
}

impl From<schema_v1::History> for History {
    fn from(schema_v1::History { epochs, kept, stop }: schema_v1::History) -> Self {
        Self { epochs: convert_elements(epochs), kept, stop: stop.into() }
    }
}

impl From<History> for schema_v1::History {
    fn from(History { epochs, kept, stop }: History) -> Self {
        Self { epochs: convert_elements(epochs), kept, stop: stop.into() }
    }
}
