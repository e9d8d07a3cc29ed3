//! A model's decision rule, and what it retains of its held-out rows to change that rule and to build
//! prediction sets.

mod goal;
mod held_out_summary;
mod row_sketch;

use std::sync::Arc;

pub(crate) use goal::DecisionGoal;
pub(crate) use held_out_summary::{HeldOutSummary, ScoredSample};
use klassa_metrics::DecisionRule;
pub(crate) use row_sketch::RowSketch;

use crate::settings::Decision;

/// The part of a model between its probabilities and its outputs.
#[derive(Clone, Debug, Default)]
pub(crate) struct DecisionState {
    pub rule: DecisionRule,
    /// The setting that `rule` was fitted for.
    pub decision: Option<Decision>,
    /// Why a fit could not meet its `decision` setting. It is never stored.
    pub failure: Option<String>,
    /// `None` if no rows were held out, and in a format-1 model.
    pub held_out: Option<Arc<HeldOutSummary>>,
    pub training_rows: RowSketch,
}
