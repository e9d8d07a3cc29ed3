//! The number types in which a forward pass returns its outputs.

/// An element of the outputs. Each task converts its own rows, while they are in cache.
pub(crate) trait OutputValue: Copy + Default + Send {
    /// Fills the zeroed `outputs`, which have rows of `class_count`, with what `compute` writes.
    fn fill_rows<R>(
        outputs: &mut [Self],
        class_count: usize,
        compute: impl FnOnce(&mut [f32]) -> R,
    ) -> R;
}

impl OutputValue for f32 {
    fn fill_rows<R>(outputs: &mut [f32], _: usize, compute: impl FnOnce(&mut [f32]) -> R) -> R {
        compute(outputs)
    }
}

/// For probabilities only, since each row is rescaled to sum to 1.
impl OutputValue for f64 {
    fn fill_rows<R>(
        outputs: &mut [f64],
        class_count: usize,
        compute: impl FnOnce(&mut [f32]) -> R,
    ) -> R {
        let mut probabilities = vec![0.0; outputs.len()];
        let result = compute(&mut probabilities);
        klassa_kernels::widen_probabilities(&probabilities, class_count, outputs);
        result
    }
}
