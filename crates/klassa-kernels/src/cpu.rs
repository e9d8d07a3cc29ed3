//! The CPU kernels, generic over the instruction set. They operate on slices, so both CPU backends
//! share them.
//!
//! The summation order depends only on the operand shapes, so results are independent of the thread
//! count.

#![expect(unsafe_code, reason = "threads share an output matrix; tiles skip bounds checks")]

use std::{num::NonZero, ops::Range, sync::LazyLock};

use fearless_simd::{Level, dispatch};

use self::prefetch::prefetch;
use crate::RowSelection;

mod affinity;
mod bf16;
mod block_layout;
mod dense;
mod edited_rows;
mod embedding;
mod gemm;
mod logits;
mod math;
mod output_block;
mod packing;
mod prefetch;
mod regularizers;
mod row_activation;
mod scratch;
mod softmax;
mod split_depth;
mod thread_count_tuner;
mod thread_pool;
mod tile;
mod transpose;
mod update;
mod view;

pub(crate) use dense::{InputView, add_gradient, dense_backward, dense_forward, dense_update};
pub(crate) use edited_rows::sum_edited_rows;
pub(crate) use embedding::{compute_embedding_gradients, embed_rows};
pub use logits::{argmax_rows, softmax_rows, widen_probabilities};
pub(crate) use regularizers::{add_noise, differentiate_penalty};
pub(crate) use row_activation::{activate_rows, backpropagate_rows, compute_slope_gradient};
pub(crate) use softmax::softmax_cross_entropy;
pub(crate) use update::{ParameterView, sum_squares, update_parameter};
pub(crate) use view::{View, ViewMut};

/// Row strides are a multiple of this many values: one cache line, and the widest SIMD vector.
pub(crate) const ROW_ALIGNMENT: usize = 16;

/// Minimum number of multiply-adds that amortises dispatching a task to another thread.
const MIN_WORK_PER_THREAD: usize = 100_000;

/// The thread pool and the instruction set of the CPU kernels.
///
/// Worker threads are spawned on first use, park when idle, and are joined on drop.
#[derive(Debug)]
pub struct Cpu {
    level: Level,
    is_bf16_enabled: bool,
    thread_limit: usize,
    pool: thread_pool::ThreadPool,
    tuner: thread_count_tuner::ThreadCountTuner,
    /// Whether any operation has been large enough to run in parallel.
    has_parallel_work: bool,
    /// Reusable buffer of [`split_depth`].
    partial_sums: scratch::AlignedBuffer,
}

impl Cpu {
    /// Uses up to `thread_limit` threads. The core count is both the default and the maximum.
    pub fn new(thread_limit: Option<NonZero<usize>>) -> Self {
        static CORE_COUNT: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let thread_limit =
            thread_limit.map_or(*CORE_COUNT, |thread_limit| thread_limit.get().min(*CORE_COUNT));
        Self::from_simd_level(detect_simd_level(), thread_limit)
    }

    pub(crate) fn from_simd_level(level: Level, thread_limit: usize) -> Self {
        Self {
            level,
            is_bf16_enabled: false,
            thread_limit,
            pool: thread_pool::ThreadPool::default(),
            tuner: thread_count_tuner::ThreadCountTuner::new(thread_limit),
            has_parallel_work: false,
            partial_sums: scratch::AlignedBuffer::default(),
        }
    }

    /// Returns whether the processor supports AVX-512 BF16, which [`Cpu::with_bf16`] requires.
    pub fn has_bf16() -> bool {
        bf16::is_available() && Self::new(None).lane_count() == 16
    }

    /// Returns whether bf16 has twice the throughput of `f32` on this processor.
    pub fn has_fast_bf16() -> bool {
        Self::has_bf16() && bf16::is_double_rate()
    }

    /// If `is_bf16_enabled`, large matrix multiplications round their operands to bf16 where that
    /// is faster.
    #[must_use]
    pub fn with_bf16(self, is_bf16_enabled: bool) -> Self {
        Self { is_bf16_enabled: is_bf16_enabled && Self::has_bf16(), ..self }
    }

    /// Enables bf16, emulating it on narrower vectors, which is slow but gives identical sums.
    #[cfg(test)]
    pub(crate) fn force_bf16(self) -> Option<Self> {
        (self.lane_count() < 16 || bf16::is_available())
            .then_some(Self { is_bf16_enabled: true, ..self })
    }

    fn lane_count(&self) -> usize {
        fn get_lane_count<S: fearless_simd::Simd>(_: S) -> usize {
            math::lane_count::<S>()
        }
        dispatch!(self.level, simd => get_lane_count(simd))
    }

    /// Marks the end of one of many similar steps. Step durations are used to tune the thread
    /// count.
    pub fn end_step(&mut self) {
        if self.has_parallel_work && self.thread_limit > 1 {
            self.tuner.record_step(std::time::Instant::now());
        }
    }

    /// Returns the number of parallel tasks for `work` multiply-adds.
    fn choose_task_count(&mut self, work: usize) -> usize {
        self.has_parallel_work |= work >= 2 * MIN_WORK_PER_THREAD;
        // Once a batch's rows are distributed over several cores' caches, even a small operation is
        // faster on those cores.
        let min_task_count =
            if self.has_parallel_work && work > MIN_WORK_PER_THREAD / 5 { 2 } else { 1 };
        (work / MIN_WORK_PER_THREAD).max(min_task_count).min(self.tuner.thread_count)
    }

    /// Runs `job` on disjoint, non-empty ranges that cover `0..row_count`. `work_per_row` is an estimate in
    /// multiply-adds.
    fn split_rows(
        &mut self,
        row_count: usize,
        work_per_row: usize,
        job: impl Fn(Range<usize>) + Sync,
    ) {
        let task_count = self.choose_task_count(row_count * work_per_row);
        self.pool.run_tasks(task_count, &|task_index| {
            let range = partition_range(row_count, tile::ROW_COUNT, task_index, task_count);
            if !range.is_empty() {
                job(range);
            }
        });
    }
}

/// Returns the best supported instruction set, or AVX2 if `KLASSA_SIMD=avx2`.
fn detect_simd_level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("KLASSA_SIMD").is_some_and(|name| name == "avx2")
            && let Some(avx2) = Level::new().as_avx2()
        {
            return Level::Avx2(avx2);
        }
        Level::new()
    });
    *LEVEL
}

/// Returns range `task_index` of a partition of `0..len` into `task_count` nearly equal ranges,
/// split at multiples of `alignment`.
fn partition_range(
    len: usize,
    alignment: usize,
    task_index: usize,
    task_count: usize,
) -> Range<usize> {
    if task_count == 1 {
        return 0..len;
    }
    let get_boundary = |task_index: usize| {
        (len.div_ceil(alignment) * task_index / task_count * alignment).min(len)
    };
    get_boundary(task_index)..get_boundary(task_index + 1)
}

/// Returns the index of the first element of `values` that is aligned to a cache line.
pub(crate) fn get_alignment_offset(values: &[f32]) -> usize {
    (values.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % ROW_ALIGNMENT
}

/// Copies at least the first `len` values. A short fixed-size copy is several times faster than a
/// call to `memcpy`.
#[inline(always)]
pub(crate) fn copy_row(source: &[f32], target: &mut [f32], len: usize) {
    match (source.first_chunk::<ROW_ALIGNMENT>(), target.first_chunk_mut()) {
        (Some(source), Some(target)) if len <= ROW_ALIGNMENT => *target = *source,
        _ => target[..len].copy_from_slice(&source[..len]),
    }
}

pub(crate) fn gather_rows(
    cpu: &mut Cpu,
    RowSelection { values, overrides, rows: row_indices, dropout, .. }: RowSelection<'_>,
    batch: ViewMut<'_>,
) {
    /// Cost of one value of a randomly accessed row, in multiply-adds.
    const WORK_PER_ELEMENT: usize = 32;
    /// Software prefetch distance, in values. The hardware prefetcher cannot predict shuffled rows.
    const PREFETCH_DISTANCE: usize = 512;
    let ([_, column_count], level, is_shuffled) =
        (batch.shape, cpu.level, !row_indices.is_sorted());
    let padded_width = column_count.next_multiple_of(ROW_ALIGNMENT);
    let (prefetch_row_count, get_source_row) =
        (PREFETCH_DISTANCE.div_ceil(padded_width), |row: usize| {
            &values[row_indices[row] * column_count..]
        });
    cpu.split_rows(row_indices.len(), padded_width * WORK_PER_ELEMENT, |row_range| {
        for row in row_range.clone() {
            if is_shuffled && row + prefetch_row_count < row_range.end {
                let upcoming_row = get_source_row(row + prefetch_row_count);
                (0..column_count.min(PREFETCH_DISTANCE))
                    .step_by(ROW_ALIGNMENT)
                    .for_each(|offset| prefetch(upcoming_row, offset));
                // A row that is not aligned ends in a further cache line.
                prefetch(upcoming_row, column_count.min(PREFETCH_DISTANCE).saturating_sub(1));
                if overrides.count > 0 {
                    let start = row_indices[row + prefetch_row_count] * overrides.count;
                    (0..overrides.count + ROW_ALIGNMENT - 1)
                        .step_by(ROW_ALIGNMENT)
                        .for_each(|offset| prefetch(overrides.values, start + offset));
                }
            }
            // SAFETY: the row ranges are disjoint, so only this thread accesses these rows.
            let output_row = unsafe { batch.borrow_elements(row, 0..padded_width) };
            copy_row(get_source_row(row), output_row, column_count);
            overrides.apply_to_row(row_indices[row], output_row);
            if let Some(dropout) = &dropout {
                dispatch!(level, simd => math::apply_dropout(simd, dropout, [row, 0], output_row));
            }
        }
    });
}
