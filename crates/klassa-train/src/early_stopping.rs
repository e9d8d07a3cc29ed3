//! Selects the best epoch and decides when training stops.

use serde::{Deserialize, Serialize};

use crate::history::{Monitors, Stop};

/// The validation metric that selects the best epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Metric {
    /// The lowest cross-entropy.
    #[default]
    #[serde(alias = "err")]
    Loss,
    /// The highest accuracy. The lowest cross-entropy breaks ties.
    #[serde(alias = "acc")]
    Accuracy,
    /// The highest balanced accuracy. The lowest cross-entropy breaks ties.
    BalancedAccuracy,
    /// The lowest product of the error rate and the cross-entropy at the optimal temperature. Unlike
    /// `Loss`, it does not penalise overconfidence, which temperature scaling corrects.
    Calibrated,
}

/// A validation score, compared lexicographically. Lower is better.
pub(crate) type Score = (f64, f64);

impl Metric {
    pub(crate) fn compute_score(self, monitors: &Monitors) -> Score {
        match self {
            Self::Loss => (0.0, monitors.err),
            // The offset of 0.01 preserves the cross-entropy factor when the error rate is 0.
            Self::Calibrated => {
                ((1.01 - monitors.acc) * monitors.calibrated_err.unwrap_or(monitors.err), 0.0)
            }
            Self::Accuracy => (-monitors.acc, monitors.err),
            Self::BalancedAccuracy => (-monitors.balanced_acc, monitors.err),
        }
    }
}

/// The epoch whose weights training returns if it stops now.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BestEpoch {
    /// 0 denotes the initial weights.
    pub number: usize,
    /// `None` until an epoch has been validated.
    pub score: Option<Score>,
}

impl BestEpoch {
    /// Selects the epoch `number` if its `score` is the best so far, and returns whether it is.
    pub fn update(&mut self, number: usize, score: Score) -> bool {
        let is_best = self.score.is_none_or(|best_score| score < best_score);
        if is_best {
            *self = Self { number, score: Some(score) };
        }
        is_best
    }
}

/// The stopping criteria of a training loop, and its best epoch so far.
pub(crate) struct EarlyStopping {
    metric: Metric,
    patience: usize,
    max_epoch_count: usize,
    pub best_epoch: BestEpoch,
}

impl EarlyStopping {
    pub fn new(metric: Metric, patience: usize, max_epoch_count: usize) -> Self {
        Self { metric, patience, max_epoch_count, best_epoch: BestEpoch::default() }
    }

    /// Records an epoch, and returns whether its `validation` score is the best so far. Without a
    /// validation set, the latest epoch is always selected and the result is `false`.
    pub fn record_epoch(&mut self, epoch_number: usize, validation: Option<&Monitors>) -> bool {
        let Some(score) = validation.map(|monitors| self.metric.compute_score(monitors)) else {
            self.best_epoch.number = epoch_number;
            return false;
        };
        self.best_epoch.update(epoch_number, score)
    }

    /// Returns the highest-priority reason to stop after the epoch `epoch_number`, if any applies.
    pub fn find_stop_reason(
        &self,
        epoch_number: usize,
        is_interrupted: bool,
        is_out_of_time: bool,
    ) -> Option<Stop> {
        let conditions = [
            (is_interrupted, Stop::Requested),
            (is_out_of_time, Stop::TimeLimit),
            (epoch_number == self.max_epoch_count, Stop::Epochs),
            (epoch_number - self.best_epoch.number >= self.patience, Stop::Patience),
        ];
        conditions.into_iter().find_map(|(is_met, reason)| is_met.then_some(reason))
    }
}
