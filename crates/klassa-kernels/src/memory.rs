//! GPU memory limits, and device-resident training rows.

use burn::tensor::Device;

#[cfg(feature = "wgpu")]
use crate::gpu::{Buffer, Chunk, Gpu, append_row};

/// The memory limits of a GPU that runs Klassa's kernels, in 32-bit values.
#[derive(Clone, Copy, Debug)]
pub struct GpuMemory {
    /// The largest buffer.
    pub max_buffer_len: usize,
    /// The total memory budget of a fit.
    pub budget_len: usize,
}

impl GpuMemory {
    /// Returns the maximum length of a device-resident data set.
    pub fn max_resident_len(self) -> usize {
        self.budget_len / 2
    }
}

#[cfg(feature = "wgpu")]
impl GpuMemory {
    /// Returns `None` unless `device` runs the GPU kernels.
    pub fn query(device: &Device) -> Option<Self> {
        /// Only Vulkan reports a capacity. Nearly every GPU has this many bytes.
        const DEFAULT_CAPACITY: u64 = 3 << 30;
        let gpu = Gpu::from_device(device)?;
        let capacity = gpu.client.properties().memory.max_memory().unwrap_or(DEFAULT_CAPACITY);
        // The remaining third is for the driver, the display and the slack of the memory pools.
        let budget_len = capacity as usize / size_of::<f32>() / 3 * 2;
        Some(Self { max_buffer_len: gpu.get_max_buffer_len(), budget_len })
    }

    /// Returns whether `device` has `len` values free now. Other programs may hold its memory.
    pub fn can_allocate(device: &Device, len: usize) -> bool {
        let Some(gpu) = Gpu::from_device(device) else { return false };
        let buffer_count = len.div_ceil(gpu.get_max_buffer_len() / 2);
        let allocate =
            |_| Some(Buffer::allocate(&gpu, len / buffer_count)).filter(Buffer::is_allocated);
        let is_free = (0..buffer_count).map(allocate).collect::<Option<Vec<_>>>().is_some();
        is_free && gpu.client.memory_cleanup().is_ok()
    }
}

#[cfg(not(feature = "wgpu"))]
#[expect(missing_docs, reason = "the methods are documented for a build with a GPU")]
impl GpuMemory {
    pub fn query(_device: &Device) -> Option<Self> {
        None
    }

    pub fn can_allocate(_device: &Device, _len: usize) -> bool {
        false
    }
}

/// The dense rows of a data set on a GPU, in chunks that each fit one buffer.
#[derive(Debug)]
pub struct ResidentRows {
    #[cfg(feature = "wgpu")]
    pub(crate) chunks: Vec<Chunk>,
    #[cfg(feature = "wgpu")]
    column_counts: [usize; 2],
}

#[cfg(feature = "wgpu")]
impl ResidentRows {
    /// Allocates rows with `column_counts` dense values and category indices, if `device` is a GPU
    /// with enough memory. A CPU reads rows in place.
    pub fn allocate(row_count: usize, column_counts: [usize; 2], device: &Device) -> Option<Self> {
        let (memory, row_len) = (GpuMemory::query(device)?, column_counts[0] + column_counts[1]);
        let is_within_budget =
            (1..=memory.max_resident_len()).contains(&row_count.saturating_mul(row_len));
        is_within_budget.then(|| {
            Self::allocate_chunks(row_count, column_counts, memory.max_buffer_len, device)
        })?
    }

    pub(crate) fn allocate_chunks(
        row_count: usize,
        column_counts: [usize; 2],
        max_chunk_len: usize,
        device: &Device,
    ) -> Option<Self> {
        let (gpu, row_len) = (Gpu::from_device(device)?, column_counts[0] + column_counts[1]);
        let chunk_row_count = (max_chunk_len / row_len).max(1);
        let allocate_chunk = |first_row: usize| {
            let row_count = chunk_row_count.min(row_count - first_row);
            let buffer = Buffer::allocate(&gpu, row_count * row_len);
            buffer.is_allocated().then_some(Chunk { buffer, row_count })
        };
        let chunks = (0..row_count).step_by(chunk_row_count).map(allocate_chunk);
        Some(Self { chunks: chunks.collect::<Option<_>>()?, column_counts })
    }

    /// Uploads `values` and `categories` to the rows from `first_row` on.
    pub fn write_rows(&self, first_row: usize, values: &[f32], categories: &[u32]) {
        /// Maximum length of one upload, which bounds the host staging memory.
        const UPLOAD_LEN: usize = 1 << 20;
        let row_len = self.column_counts[0] + self.column_counts[1];
        let end_row = first_row + (values.len() + categories.len()) / row_len;
        let (upload_row_count, mut chunk_start) = (UPLOAD_LEN.div_ceil(row_len), 0);
        for chunk in &self.chunks {
            let rows = first_row.max(chunk_start)..end_row.min(chunk_start + chunk.row_count);
            for upload_start in rows.clone().step_by(upload_row_count) {
                let upload_rows = upload_start..rows.end.min(upload_start + upload_row_count);
                let mut staging_buffer = Vec::with_capacity(upload_rows.len() * row_len);
                for row in upload_rows {
                    append_row(
                        &mut staging_buffer,
                        (values, categories),
                        self.column_counts,
                        row - first_row,
                    );
                }
                chunk.buffer.upload((upload_start - chunk_start) * row_len, staging_buffer);
            }
            chunk_start += chunk.row_count;
        }
        assert!(
            end_row <= chunk_start,
            "`end_row` {end_row} exceeds the {chunk_start} allocated rows"
        );
    }
}

#[cfg(not(feature = "wgpu"))]
#[expect(missing_docs, reason = "the methods are documented for a build with a GPU")]
impl ResidentRows {
    pub fn allocate(
        _row_count: usize,
        _column_counts: [usize; 2],
        _device: &Device,
    ) -> Option<Self> {
        None
    }

    pub fn write_rows(&self, _first_row: usize, _values: &[f32], _categories: &[u32]) {}
}
