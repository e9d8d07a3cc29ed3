//! Estimates the run time and the GPU memory of a fit.

use klassa_kernels::{GpuMemory, Matrix};
use klassa_model::Model;

use crate::{
    config::TrainingConfig, early_stopping::Metric, member::Member, monitors::Monitor,
    residency::count_resident_values,
};

/// The maximum member count per launch. Larger groups are no faster on any GPU.
const MAX_GROUP_SIZE: usize = 1024;

/// Multiply-adds per second of training. The GPU values are conservative for current hardware.
const CPU_CORE_THROUGHPUT: f64 = 5e10;
pub(crate) const DISCRETE_GPU_THROUGHPUT: f64 = 2e12;
pub(crate) const INTEGRATED_GPU_THROUGHPUT: f64 = 2e11;

/// Additional threads give a negligible speed-up for the step of one member.
const MAX_THREADS_PER_MEMBER: usize = 4;

/// Seconds to open a GPU and load its kernels, including some kernel compilation.
const GPU_START_UP_SECONDS: f64 = 2.0;

/// The fixed cost per layer of a GPU step in seconds, with kernels and with reference operations.
const KERNEL_LAYER_SECONDS: f64 = 4e-5;
const REFERENCE_LAYER_SECONDS: f64 = 1e-3;

/// Seconds to upload one value of a row that is not device-resident.
const UPLOAD_VALUE_SECONDS: f64 = 1e-9;

/// The maximum epoch count that the estimate assumes when early stopping can end the fit.
const EXPECTED_EPOCH_COUNT: usize = 20;

/// The size of a fit. Lengths are in 32-bit values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Workload {
    member_count: usize,
    layer_count: usize,
    is_stackable: bool,
    /// For each member, over the whole fit.
    step_count: f64,
    /// For one step of one member.
    multiply_add_count: f64,
    streamed_batch_len: usize,
    /// The rows that all members share.
    data_len: usize,
    /// One member's parameters, with their moments and best values.
    state_len: usize,
    /// One member's activations, gradients and validation logits.
    workspace_len: usize,
    /// One member's part of the largest buffer.
    max_buffer_len: usize,
}

impl Workload {
    /// Returns `None` for a model whose layers are unknown.
    pub fn from_members<M: Model>(
        members: &[Member<'_, M>],
        config: &TrainingConfig,
        has_penalty: bool,
    ) -> Option<Self> {
        let (first_member, batch_size) = (&members[0], config.batch_size);
        let mut widths = first_member.model.get_dense_widths()?;
        let weight_count: usize = widths.windows(2).map(|pair| pair[0] * pair[1]).sum();
        let input_count = first_member.training.count_columns();
        // Sparse rows have no dense buffer.
        widths[0] *= usize::from(input_count > 0);
        let parameter_lens = first_member.model.params().iter().map(Matrix::shape);
        let parameter_lens = parameter_lens
            .map(|[row_count, column_count]| row_count * column_count.next_multiple_of(4));
        let validation_row_count = members.iter().map(Member::count_validation_rows).max()?;
        let calibration_len = match config.stop_on {
            Metric::Calibrated => validation_row_count * (first_member.model.class_count() + 2),
            _ => 0,
        };
        let batch_lens = widths.iter().chain([&input_count]);
        let batch_lens = batch_lens.map(|width| batch_size * width.next_multiple_of(4));
        let epoch_count = estimate_epoch_count(config, validation_row_count > 0);
        let data_len = count_resident_values(&first_member.training);
        let models: Vec<_> = members.iter().map(|member| &member.model).collect();
        Some(Self {
            member_count: members.len(),
            layer_count: widths.len() - 1,
            is_stackable: M::can_stack(&models) && !has_penalty && uses_only_kernels(config),
            step_count: epoch_count as f64 * first_member.count_steps(batch_size) as f64,
            multiply_add_count: 3.0 * batch_size as f64 * weight_count as f64,
            streamed_batch_len: if data_len == 0 { batch_size * input_count } else { 0 },
            data_len,
            state_len: 5 * parameter_lens.clone().sum::<usize>(),
            workspace_len: 3 * batch_lens.clone().sum::<usize>() + calibration_len,
            max_buffer_len: parameter_lens.chain(batch_lens).fold(calibration_len, usize::max),
        })
    }

    /// Returns the workload of `fit_count` consecutive fits of this size.
    pub fn repeat_fit(self, fit_count: usize) -> Self {
        Self { step_count: self.step_count * fit_count as f64, ..self }
    }

    /// Returns the number of values that remain on the device for the whole fit.
    fn get_persistent_len(self, memory: GpuMemory) -> usize {
        let is_resident = self.data_len <= memory.max_resident_len();
        self.member_count * self.state_len + if is_resident { self.data_len } else { 0 }
    }

    /// Returns the size of the fewest equal groups that fit in `memory` one at a time.
    pub fn choose_group_size(self, memory: GpuMemory) -> usize {
        let free_len = memory.budget_len.saturating_sub(self.get_persistent_len(memory));
        let max_size = (free_len / self.workspace_len)
            .min(memory.max_buffer_len / self.max_buffer_len)
            .clamp(1, if self.is_stackable { MAX_GROUP_SIZE } else { 1 });
        self.member_count.div_ceil(self.member_count.div_ceil(max_size))
    }

    /// Returns the number of values that training allocates, if they fit in `memory` with the data.
    pub fn get_required_len(self, memory: GpuMemory) -> Option<usize> {
        let len =
            self.get_persistent_len(memory) + self.choose_group_size(memory) * self.workspace_len;
        let fits_in_memory = len <= memory.budget_len
            && self.data_len <= memory.max_resident_len()
            && self.max_buffer_len <= memory.max_buffer_len;
        fits_in_memory.then_some(len)
    }

    pub fn is_gpu_faster(self, core_count: usize, gpu_throughput: f64) -> bool {
        let member_count = self.member_count as f64;
        let multiply_add_count = member_count * self.multiply_add_count;
        let thread_count = core_count.min(self.member_count * MAX_THREADS_PER_MEMBER);
        let cpu_step_seconds = multiply_add_count / CPU_CORE_THROUGHPUT / thread_count as f64;
        let layer_seconds = match self.is_stackable {
            true => KERNEL_LAYER_SECONDS,
            false => member_count * REFERENCE_LAYER_SECONDS,
        };
        let gpu_step_seconds = self.layer_count as f64 * layer_seconds
            + member_count * self.streamed_batch_len as f64 * UPLOAD_VALUE_SECONDS
            + multiply_add_count / gpu_throughput;
        self.step_count * (cpu_step_seconds - gpu_step_seconds) > GPU_START_UP_SECONDS
    }
}

fn estimate_epoch_count(config: &TrainingConfig, has_validation_set: bool) -> usize {
    let can_stop_early = has_validation_set && config.patience < config.max_epoch_count;
    if can_stop_early {
        config.max_epoch_count.min(EXPECTED_EPOCH_COUNT)
    } else {
        config.max_epoch_count
    }
}

/// Returns whether a step needs neither reference operations nor a read of one member's values.
fn uses_only_kernels(config: &TrainingConfig) -> bool {
    config.clip_norm.is_none()
        && config.monitors.iter().all(|&monitor| monitor == Monitor::ClassAccuracy)
        && config.regularizers.activation_penalty == [0.0; 2]
        && config
            .regularizers
            .noise
            .iter()
            .all(|&[standard_deviation, _]| standard_deviation == 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Six members of 250-256-256-2, on 200,000 rows in batches of 512.
    const WORKLOAD: Workload = Workload {
        member_count: 6,
        layer_count: 3,
        is_stackable: true,
        step_count: 3000.0,
        multiply_add_count: 2e8,
        streamed_batch_len: 0,
        data_len: 20_000_000,
        state_len: 700_000,
        workspace_len: 1_400_000,
        max_buffer_len: 131_072,
    };

    #[test]
    fn gpu_is_faster_only_when_it_recovers_start_up_and_launch_costs() {
        let is_faster = |workload: Workload, core_count| {
            workload.is_gpu_faster(core_count, DISCRETE_GPU_THROUGHPUT)
        };
        assert!(is_faster(WORKLOAD, 2) && is_faster(WORKLOAD, 8));
        assert!(!is_faster(Workload { step_count: 100.0, ..WORKLOAD }, 2));
        assert!(!is_faster(Workload { multiply_add_count: 1e6, step_count: 1e9, ..WORKLOAD }, 2));
        assert!(!is_faster(Workload { is_stackable: false, ..WORKLOAD }, 2));
        assert!(!WORKLOAD.is_gpu_faster(8, INTEGRATED_GPU_THROUGHPUT));
    }

    #[test]
    fn members_split_into_equal_groups_that_fit_memory() {
        let large_memory = GpuMemory { max_buffer_len: 1 << 29, budget_len: 1 << 32 };
        assert_eq!(WORKLOAD.choose_group_size(large_memory), 6);
        assert_eq!(Workload { is_stackable: false, ..WORKLOAD }.choose_group_size(large_memory), 1);
        assert_eq!(
            WORKLOAD.choose_group_size(GpuMemory { max_buffer_len: 5 << 17, ..large_memory }),
            3
        );

        let (workload, memory) = (
            Workload { data_len: 1_000_000, ..WORKLOAD },
            GpuMemory { budget_len: 8_500_000, ..large_memory },
        );
        assert_eq!(workload.choose_group_size(memory), 2);
        assert_eq!(workload.get_required_len(memory), Some(8_000_000));
        assert_eq!(WORKLOAD.get_required_len(memory), None, "the data does not fit");
    }
}
