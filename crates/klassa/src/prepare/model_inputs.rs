//! The properties of the data that determine a member's initial network.

use klassa_data::{CrossFitted, Encoder};

#[derive(Clone, Copy)]
pub(crate) struct ModelInputs<'a> {
    pub encoder: &'a Encoder,
    pub class_count: usize,
    pub(super) cross_fitted: &'a CrossFitted,
    pub(super) fold_count: usize,
}

impl ModelInputs<'_> {
    /// Iterates over the indices of the inputs that a variant's member at `member_index` must ignore.
    pub fn iter_ignored_inputs(&self, member_index: usize) -> impl Iterator<Item = usize> {
        let inputs =
            self.cross_fitted.iter_unselected_inputs(member_index % self.fold_count.max(1));
        inputs.map(|index| self.encoder.get_target_offset() + index)
    }
}
