//! Decides whether a fit is faster on a GPU, and how many members share a launch there.

use std::time::{Duration, Instant};

use klassa_data::parallel;
use klassa_kernels::{Adapter, Device, GpuMemory};
use klassa_model::Model;

use crate::{
    config::TrainingConfig,
    member::Member,
    workload::{DISCRETE_GPU_THROUGHPUT, INTEGRATED_GPU_THROUGHPUT, Workload},
};

/// Kernel compilation could consume all of a shorter time limit.
const MIN_GPU_TIME_LIMIT: Duration = Duration::from_secs(20);

/// Returns whether [`Device::Auto`] should train `members` on the GPU: a hardware adapter has enough
/// memory, and the estimated training time is lower. The GPU is opened only if it could be faster.
/// Its start-up cost is amortised over `fit_count` similar fits.
pub fn should_train_on_gpu<M: Model>(
    members: &[Member<'_, M>],
    config: &TrainingConfig,
    has_penalty: bool,
    fit_count: usize,
) -> bool {
    // The thread limit must not change the model, so the estimate uses all CPU cores.
    let core_count = parallel::resolve_thread_count(None);
    let has_time =
        config.deadline.is_none_or(|deadline| deadline >= Instant::now() + MIN_GPU_TIME_LIMIT);
    let workload = Workload::from_members(members, config, has_penalty)
        .map(|workload| workload.repeat_fit(fit_count));
    // The host prepares sparse batches, which takes about as long as a CPU step.
    let workload = workload.filter(|workload| {
        has_time
            && members[0].training.count_columns() > 0
            && workload.is_gpu_faster(core_count, DISCRETE_GPU_THROUGHPUT)
    });
    workload.is_some_and(|workload| {
        let is_faster = |adapter: Adapter| {
            !adapter.software
                && (adapter.discrete
                    || workload.is_gpu_faster(core_count, INTEGRATED_GPU_THROUGHPUT))
        };
        let has_enough_memory = |device| {
            let required_len =
                GpuMemory::query(&device).and_then(|memory| workload.get_required_len(memory));
            required_len.is_some_and(|required_len| GpuMemory::can_allocate(&device, required_len))
        };
        Device::Wgpu.adapter().is_ok_and(is_faster)
            && Device::Wgpu.burn().is_ok_and(has_enough_memory)
    })
}

/// Returns how many of `members` share each launch on their device.
pub(crate) fn choose_group_size<M: Model>(
    members: &[Member<'_, M>],
    config: &TrainingConfig,
    has_penalty: bool,
) -> usize {
    GpuMemory::query(members[0].model.device())
        .and_then(|memory| {
            Some(Workload::from_members(members, config, has_penalty)?.choose_group_size(memory))
        })
        .unwrap_or(1)
}
