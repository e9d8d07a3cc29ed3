//! The last stage of a fit: scoring each group of members with equal hyperparameters on the held-out
//! rows, selecting among the groups, and building the [`Classifier`](crate::Classifier).

mod assembly;
mod calibration;
mod candidate;
mod evaluation;
mod greedy;
mod held_out_scores;

pub(crate) use assembly::{build_classifier, build_unselected_classifier, scale_logits};
pub(crate) use calibration::TrainingContext;
pub(crate) use candidate::{Candidate, ValidationScores};
pub(crate) use evaluation::evaluate_candidates;
pub(crate) use greedy::Selector;
