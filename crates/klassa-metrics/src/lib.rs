//! Classification metrics from logits and labels.
//!
//! Every label metric derives from one [`Confusion`] matrix, computed from slices or, with the
//! `burn` feature, from tensors on any device. A [`Tally`] also accumulates the statistics of the
//! probability metrics and produces a [`Report`], which implements `Display` and `Serialize`.
//! A [`DecisionRule`] maps the outputs of a row to its predicted class.

mod auc;
mod class_counts;
mod comparison;
mod conformal;
mod confusion;
mod decision_rule;
mod display;
mod error;
mod ranking;
mod report;
mod rule_fitting;
mod scored_rows;
mod softmax;
mod tally;
#[cfg(feature = "burn")]
mod tensor;
mod text_table;
mod validation;

pub use auc::one_vs_rest_auc;
pub use class_counts::{ClassCounts, Proportion};
pub use comparison::{Comparison, Difference, PairedTallies};
pub use conformal::ConformalScores;
pub use confusion::{Averages, Confusion};
pub use decision_rule::DecisionRule;
pub use display::Printable;
pub use error::Error;
pub use ranking::CurvePoint;
pub use report::{Mistake, ProbabilityBin, Reliability, Report};
pub use rule_fitting::ThresholdGoal;
pub use scored_rows::ScoredRows;
pub use softmax::compute_log_odds;
pub use tally::Tally;
#[cfg(feature = "burn")]
pub use tensor::{accuracy, accuracy_by_class, error};
pub use text_table::TextTable;
pub use validation::{check_lengths, check_weights};
