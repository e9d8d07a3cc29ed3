//! A trainable parameter, borrowed for one optimiser step.

use crate::{Matrix, Step};

/// A parameter with its optimiser state and pending step.
#[derive(Debug)]
pub struct Parameter<'a> {
    /// The parameter values.
    pub value: &'a mut Matrix,
    /// The optimiser state. Each matrix has the shape of `value`.
    pub moments: &'a mut [Matrix],
    /// The step of each member.
    pub steps: &'a [Step],
}
