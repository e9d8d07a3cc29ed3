//! The result of a training loop.

use std::ops::Range;

use crate::history::History;

/// The trained networks of an ensemble, with their histories.
#[derive(Debug)]
pub struct TrainedEnsemble<M> {
    /// The network and the history of each member.
    pub members: Vec<(M, History)>,
    /// The mean of the members' histories.
    pub history: History,
    /// A partition of the validation rows, for scores that do not gain from selecting the epoch.
    pub validation_parts: Vec<ValidationPart<M>>,
    /// The same members at the end of the schedule, if those were requested and an earlier epoch is
    /// the best.
    pub last_epoch: Option<Box<Self>>,
}

/// Some validation rows, and the weights that the other validation rows select.
#[derive(Debug)]
pub struct ValidationPart<M> {
    /// The members that hold out the rows.
    pub member_indices: Vec<usize>,
    /// The positions of the rows in the validation set of those members.
    pub positions: Range<usize>,
    /// Those members at the selected epoch, or `None` if it is the epoch of the ensemble.
    pub models: Option<Vec<M>>,
}
