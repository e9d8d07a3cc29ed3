//! The optimiser steps that a backward pass applies.

use klassa_kernels::{Matrix, Parameter, Step};

/// The optimiser step and the optimiser state of every parameter of a model.
#[derive(Debug)]
pub struct ParameterUpdates<'a> {
    /// Indexed by parameter, then by member.
    pub steps: &'a [Step],
    /// The moment estimates of each parameter.
    pub moments: &'a mut [Vec<Matrix>],
}

impl ParameterUpdates<'_> {
    /// Pairs each of `params`, starting at `first_index`, with its steps and moments. `params` must
    /// contain all the parameters of the model.
    pub fn bind_parameters<'a>(
        &'a mut self,
        params: &'a mut [Matrix],
        first_index: usize,
    ) -> impl Iterator<Item = Parameter<'a>> {
        let steps = self.steps.chunks_exact(self.steps.len() / params.len());
        let states = self.moments[first_index..].iter_mut().zip(steps.skip(first_index));
        let pairs = params[first_index..].iter_mut().zip(states);
        pairs.map(|(value, (moments, steps))| Parameter { value, moments, steps })
    }
}
