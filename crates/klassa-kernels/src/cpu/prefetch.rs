//! Software prefetching. An operand is often in L3 or in another core's cache, and its rows are too
//! short for the hardware prefetcher.

use super::ROW_ALIGNMENT;

/// Prefetches the cache line of `values[offset]`. `offset` may be out of bounds.
#[inline(always)]
pub fn prefetch(values: &[f32], offset: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor supports the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().wrapping_add(offset).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (values, offset);
}

/// Like [`prefetch`], and also invalidates the line in other cores, so that a store does not wait.
#[inline(always)]
pub fn prefetch_for_write(values: &[f32], offset: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction never faults, and a processor without it decodes it as a no-op.
    unsafe {
        let address = values.as_ptr().wrapping_add(offset);
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (values, offset);
}

/// Prefetches a submatrix a few rows at a time, so that the loads overlap with arithmetic. The
/// default prefetches nothing.
#[derive(Clone, Copy, Default)]
pub struct Prefetcher<'a> {
    values: &'a [f32],
    stride: usize,
    column_count: usize,
    /// The offsets of the next row, and of the end.
    offset: usize,
    end_offset: usize,
    rows_per_step: usize,
}

impl<'a> Prefetcher<'a> {
    /// Covers the first `row_count` × `column_count` of `values` within `step_count` steps.
    #[inline(always)]
    pub fn new(
        values: &'a [f32],
        stride: usize,
        [row_count, column_count]: [usize; 2],
        step_count: usize,
    ) -> Self {
        let rows_per_step = row_count.div_ceil(step_count);
        Self {
            values,
            stride,
            column_count,
            offset: 0,
            end_offset: row_count * stride,
            rows_per_step,
        }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        let end_offset = self.end_offset.min(self.offset + self.rows_per_step * self.stride);
        while self.offset < end_offset {
            let mut column = 0;
            while column < self.column_count {
                prefetch(self.values, self.offset + column);
                column += ROW_ALIGNMENT;
            }
            self.offset += self.stride;
        }
    }
}
