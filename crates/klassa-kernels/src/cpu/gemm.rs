//! Matrix multiplication (GEMM), blocked for threads and caches.
//!
//! Each thread computes one block of the output. The sums of a few rows go to a small buffer, from
//! which the operation's fused epilogue writes the output, so there is no intermediate matrix.

use std::ops::Range;

use fearless_simd::Simd;

use super::{
    Cpu, ROW_ALIGNMENT, View,
    math::lane_count,
    partition_range,
    scratch::{Scratch, with_scratch},
    tile::{self, LeftOperand},
};
use crate::sparse::CsrMatrix;

/// Fraction of non-zeros in the left operand below which skipping zeros is faster.
const MAX_SKIP_ZEROS_DENSITY: f32 = 0.64;

/// Depth from which skipping the zeros of the right operand outweighs transposing the product.
const MIN_TRANSPOSED_PRODUCT_DEPTH: usize = 64;

/// A thread gets at least this many indices of the preferred axis.
pub const MIN_OWNED_LEN: usize = 32;

/// A right operand of up to this many values fits in L1 and does not benefit from packing.
pub const MAX_UNPACKED_LEN: usize = 4096;

/// The output elements that one thread computes. `columns` starts at a multiple of
/// [`ROW_ALIGNMENT`].
#[derive(Clone)]
pub struct OutputBlock {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl OutputBlock {
    #[inline(always)]
    pub fn transpose(&self) -> Self {
        Self { rows: self.columns.clone(), columns: self.rows.clone() }
    }

    /// Extends `columns` to whole vectors.
    #[inline(always)]
    pub fn pad_columns<S: Simd>(self) -> Self {
        Self {
            columns: self.columns.start..self.columns.end.next_multiple_of(lane_count::<S>()),
            ..self
        }
    }
}

/// The final sums of a range of rows. `columns` covers whole vectors, so it may include padding.
pub struct RowGroup<'a> {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub sums: &'a [f32],
    pub stride: usize,
    /// The block that this thread passes to the epilogue next. It is empty after the last.
    pub next_block: OutputBlock,
}

impl<'a> RowGroup<'a> {
    /// Returns each row's output index and sums.
    #[inline(always)]
    pub fn iter_rows(&self) -> impl Iterator<Item = (usize, &'a [f32])> + use<'a> {
        let (sums, stride, first_row, len) =
            (self.sums, self.stride, self.rows.start, self.columns.len());
        self.rows.clone().map(move |row| (row, &sums[(row - first_row) * stride..][..len]))
    }

    /// Returns the wrapping offset from each row to the same one of `next_block`, in a matrix with this
    /// `stride`, and the end of the rows that have such a counterpart.
    #[inline(always)]
    pub fn locate_next_rows(&self, stride: usize) -> (usize, usize) {
        let OutputBlock { rows, columns } = &self.next_block;
        let offset = (rows.start * stride + columns.start)
            .wrapping_sub(self.rows.start * stride + self.columns.start);
        (offset, self.rows.start + rows.len())
    }
}

/// The accumulation algorithm of a GEMM.
#[derive(Clone, Copy)]
pub enum GemmMethod<'a> {
    Dense,
    /// Skips the zeros of the left operand, which are frequent after ReLU. The sums are identical.
    SkipZeros,
    /// Skips the zeros of the right operand, by computing the transposed product. The left operand must
    /// be transposed.
    SkipRightZeros,
    /// Rounds both operands to bf16.
    Bf16,
    /// Uses this sparse matrix as the left operand.
    Sparse(&'a CsrMatrix),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Rows,
    Columns,
}

#[derive(Clone, Copy)]
pub struct Gemm<'a> {
    pub(super) row_count: usize,
    pub(super) depth: usize,
    pub(super) column_count: usize,
    pub(super) left: LeftOperand<'a>,
    pub(super) right: View<'a>,
    pub(super) is_right_transposed: bool,
    pub(super) method: GemmMethod<'a>,
    /// The axis of the output that threads divide, as far as each gets enough of it.
    preferred_axis: Option<Axis>,
}

impl<'a> Gemm<'a> {
    /// left · right
    pub fn from_dense(left: View<'a>, right: View<'a>) -> Self {
        assert_eq!(left.shape[1], right.shape[0]);
        let operand = LeftOperand { values: left.values, row_stride: left.stride, depth_stride: 1 };
        Self::new(left.shape[0], operand, right)
    }

    /// leftᵀ · right
    pub fn from_transposed_left(left: View<'a>, right: View<'a>) -> Self {
        assert_eq!(left.shape[0], right.shape[0]);
        let operand = LeftOperand { values: left.values, row_stride: 1, depth_stride: left.stride };
        Self::new(left.shape[1], operand, right)
    }

    /// left · rightᵀ
    pub fn from_transposed_right(left: View<'a>, right: View<'a>) -> Self {
        let shape = [right.shape[1], right.shape[0]];
        Self { right, is_right_transposed: true, ..Self::from_dense(left, View { shape, ..right }) }
    }

    /// left · right, for a sparse left operand
    pub fn from_sparse(left: &'a CsrMatrix, right: View<'a>) -> Self {
        Self {
            row_count: left.row_ends.len(),
            method: GemmMethod::Sparse(left),
            ..Self::from_column_sums(right)
        }
    }

    /// A row of ones · right
    pub fn from_column_sums(right: View<'a>) -> Self {
        Self::new(1, LeftOperand { values: &[1.0], row_stride: 0, depth_stride: 0 }, right)
    }

    fn new(row_count: usize, left: LeftOperand<'a>, right: View<'a>) -> Self {
        let [depth, column_count] = right.shape;
        Self {
            row_count,
            depth,
            column_count,
            left,
            right,
            is_right_transposed: false,
            method: GemmMethod::Dense,
            preferred_axis: None,
        }
    }

    /// Chooses the fastest method for these operands on `cpu`.
    #[inline]
    pub fn select_method(self, cpu: &Cpu) -> Self {
        let method = match self.method {
            GemmMethod::Dense
                if self.depth * self.column_count <= MAX_UNPACKED_LEN || self.depth < 24 =>
            {
                GemmMethod::Dense
            }
            GemmMethod::Dense if cpu.is_bf16_enabled && self.row_count > 4 * tile::ROW_COUNT => {
                GemmMethod::Bf16
            }
            GemmMethod::Dense if self.benefits_from_skipping(cpu) => GemmMethod::SkipZeros,
            GemmMethod::Dense
                if self.left.depth_stride > 1
                    && self.depth >= MIN_TRANSPOSED_PRODUCT_DEPTH
                    && self.transpose_product().benefits_from_skipping(cpu) =>
            {
                GemmMethod::SkipRightZeros
            }
            method => method,
        };
        Self { method, ..self }
    }

    /// Returns whether [`GemmMethod::SkipZeros`] is faster. Its tile needs several accumulator vectors to
    /// hide the FMA latency.
    fn benefits_from_skipping(&self, cpu: &Cpu) -> bool {
        self.column_count > 5 * cpu.lane_count() && self.estimate_density() < MAX_SKIP_ZEROS_DENSITY
    }

    /// Returns rightᵀ · left, with skipped zeros, for a GEMM of leftᵀ · right.
    #[inline]
    pub(super) fn transpose_product(&self) -> Self {
        let (values, stride) = (self.left.values, self.left.depth_stride);
        let left = View { values, shape: [self.depth, self.row_count], stride };
        Self { method: GemmMethod::SkipZeros, ..Self::from_transposed_left(self.right, left) }
    }

    /// Returns the fraction of non-zeros in a sample of the left operand.
    fn estimate_density(&self) -> f32 {
        let LeftOperand { values, row_stride, depth_stride } = self.left;
        let (line_count, line_stride, len) = match depth_stride {
            1 => (self.row_count, row_stride, self.depth.min(256)),
            _ => (self.depth, depth_stride, self.row_count.min(256)),
        };
        let sample_count = line_count.min(512 / len).min(8);
        let count_nonzeros = |line: usize| {
            let line = &values[line * (line_count / sample_count) * line_stride..][..len];
            line.iter().map(|&value| u32::from(value != 0.0)).sum::<u32>()
        };
        (0..sample_count).map(count_nonzeros).sum::<u32>() as f32 / (sample_count * len) as f32
    }

    /// Makes threads divide `axis`, so that each computes the same part in every step.
    pub fn prefer_axis(self, axis: Option<Axis>) -> Self {
        Self { preferred_axis: axis, ..self }
    }

    pub fn get_full_block(&self) -> OutputBlock {
        OutputBlock { rows: 0..self.row_count, columns: 0..self.column_count }
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.row_count, self.column_count]
    }

    /// Runs `job` on disjoint blocks that cover the output, passing the thread-local scratch
    /// buffer.
    pub fn for_each_block(&self, cpu: &mut Cpu, job: impl Fn(OutputBlock, &mut Scratch) + Sync) {
        // A sparse term is a random memory access, which costs several multiply-adds.
        let (term_count, row_alignment) = match self.method {
            GemmMethod::Sparse(left) => (8 * left.entries.len(), tile::ROW_COUNT),
            // A transposed left operand is packed in square blocks.
            _ if self.left.depth_stride > 1 => (self.row_count * self.depth, ROW_ALIGNMENT),
            _ => (self.row_count * self.depth, tile::ROW_COUNT),
        };
        let task_count =
            cpu.choose_task_count(term_count * self.column_count.next_multiple_of(ROW_ALIGNMENT));
        if task_count == 1 {
            return with_scratch(|scratch| job(self.get_full_block(), scratch));
        }
        // Every thread reads the whole of an unpartitioned operand, so prefer square blocks.
        let column_task_count = (1..=task_count)
            .filter(|&column_task_count| {
                task_count.is_multiple_of(column_task_count)
                    && (column_task_count == 1 || !matches!(self.method, GemmMethod::Sparse(_)))
            })
            .min_by_key(|&column_task_count| {
                let block_height = self.row_count.div_ceil(task_count / column_task_count);
                let block_width =
                    self.column_count.div_ceil(column_task_count).next_multiple_of(ROW_ALIGNMENT);
                // Cost of a block per unit of depth: arithmetic plus operand loads.
                let cost = block_height * block_width + 8 * block_height + 8 * block_width;
                let is_preferred = match self.preferred_axis {
                    Some(Axis::Rows) => {
                        task_count / column_task_count
                            >= task_count.min(self.row_count / MIN_OWNED_LEN)
                    }
                    Some(Axis::Columns) => {
                        column_task_count >= task_count.min(self.column_count / MIN_OWNED_LEN)
                    }
                    None => true,
                };
                (!is_preferred, cost)
            })
            .expect("1 divides every `task_count`");
        cpu.pool.run_tasks(task_count, &|task_index| {
            let rows = partition_range(
                self.row_count,
                row_alignment,
                task_index / column_task_count,
                task_count / column_task_count,
            );
            let columns = partition_range(
                self.column_count,
                ROW_ALIGNMENT,
                task_index % column_task_count,
                column_task_count,
            );
            if !rows.is_empty() && !columns.is_empty() {
                with_scratch(|scratch| job(OutputBlock { rows, columns }, scratch));
            }
        });
    }
}

/// Splits `range` into chunks of `len`; the last may be shorter.
#[inline(always)]
pub fn chunk_range(mut range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let chunk = range.start..range.end.min(range.start + len);
        range.start = chunk.end;
        (!chunk.is_empty()).then_some(chunk)
    })
}
