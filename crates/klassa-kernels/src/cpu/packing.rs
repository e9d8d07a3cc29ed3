//! Copies of a GEMM's operands in the order in which its tiles read them.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{
    ROW_ALIGNMENT, bf16,
    block_layout::{BlockLayout, MASK_DEPTH},
    gemm::{Gemm, GemmMethod, chunk_range},
    math::{lane_count, load, store, vector_offsets},
    prefetch::Prefetcher,
    tile::LeftOperand,
    transpose::transpose,
};

/// One strip of the left operand, divided into chunks.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    /// The first chunk.
    left: LeftOperand<'a>,
    /// The offset between chunks in the values of `left`.
    chunk_stride: usize,
    /// For each chunk and row, a bit for each non-zero. Empty unless zeros are skipped.
    masks: &'a [u64],
    /// The output index of its first row.
    first_row: usize,
    pub row_count: usize,
}

/// Returns the row stride of a packed strip. Packing bf16 pairs needs two vectors of padding.
#[inline(always)]
fn get_strip_stride(gemm: &Gemm<'_>, layout: &BlockLayout) -> usize {
    layout.chunk_depth + if matches!(gemm.method, GemmMethod::Bf16) { 2 * ROW_ALIGNMENT } else { 0 }
}

impl<'a> Strip<'a> {
    /// Returns the scratch length that [`Strip::prepare`] needs.
    #[inline(always)]
    pub fn count_scratch_values(gemm: &Gemm<'_>, layout: &BlockLayout) -> usize {
        match layout.is_left_packed {
            true => {
                gemm.depth.div_ceil(layout.chunk_depth)
                    * layout.strip_height.next_multiple_of(ROW_ALIGNMENT)
                    * get_strip_stride(gemm, layout)
            }
            false => 0,
        }
    }

    /// Returns `rows` of the left operand, in place and without masks.
    #[inline(always)]
    pub fn borrow_rows(gemm: &Gemm<'a>, layout: &BlockLayout, rows: Range<usize>) -> Self {
        Self {
            left: gemm.left.skip_rows(rows.start),
            chunk_stride: layout.chunk_depth * gemm.left.depth_stride,
            masks: &[],
            first_row: rows.start,
            row_count: rows.len(),
        }
    }

    /// Returns the strip, packed into `scratch` if `layout` says so, with any masks in `masks`.
    #[inline(always)]
    pub fn prepare<S: Simd>(
        mut self,
        simd: S,
        gemm: &Gemm<'_>,
        layout: &BlockLayout,
        scratch: &'a mut [f32],
        masks: &'a mut Vec<u64>,
    ) -> Self {
        if layout.is_left_packed {
            self = self.pack_chunks(simd, gemm, layout, scratch);
        }
        if let GemmMethod::SkipZeros = gemm.method {
            masks.resize(
                masks.len().max(gemm.depth.div_ceil(layout.chunk_depth) * self.row_count),
                0,
            );
            let chunks = chunk_range(0..gemm.depth, layout.chunk_depth).enumerate();
            for ((index, depth_range), masks) in chunks.zip(masks.chunks_mut(self.row_count)) {
                let (values, depth) =
                    (&self.left.values[index * self.chunk_stride..], depth_range.len());
                for (row, mask) in masks.iter_mut().enumerate() {
                    *mask = find_nonzeros(simd, &values[row * self.left.row_stride..], depth);
                }
            }
            self.masks = masks;
        }
        self
    }

    #[inline(always)]
    fn pack_chunks<S: Simd>(
        self,
        simd: S,
        gemm: &Gemm<'_>,
        layout: &BlockLayout,
        scratch: &'a mut [f32],
    ) -> Self {
        let Self { left: LeftOperand { values, row_stride, depth_stride }, row_count, .. } = self;
        let stride = get_strip_stride(gemm, layout);
        let chunk_stride = row_count.next_multiple_of(ROW_ALIGNMENT) * stride;
        let list_chunks = || chunk_range(0..gemm.depth, layout.chunk_depth);
        if depth_stride == 1 {
            for row in 0..row_count {
                let source = &values[row * row_stride..];
                for (index, depth_range) in list_chunks().enumerate() {
                    let len = depth_range.len().next_multiple_of(lane_count::<S>());
                    let target = &mut scratch[index * chunk_stride + row * stride..][..len];
                    copy_vectors(simd, &source[depth_range.start..][..len], target);
                }
            }
        } else {
            for (depth_range, chunk) in list_chunks().zip(scratch.chunks_mut(chunk_stride)) {
                let source = &values[depth_range.start * depth_stride..];
                transpose(
                    simd,
                    source,
                    depth_stride,
                    [depth_range.len(), row_count],
                    chunk,
                    stride,
                );
            }
        }
        if let GemmMethod::Bf16 = gemm.method {
            for (depth_range, chunk) in list_chunks().zip(scratch.chunks_mut(chunk_stride)) {
                for row in chunk.chunks_mut(stride).take(row_count) {
                    bf16::pack_adjacent_pairs(simd, row, depth_range.len());
                }
            }
        }
        let left = LeftOperand { values: scratch, row_stride: stride, depth_stride: 1 };
        Self { left, chunk_stride, ..self }
    }

    /// Returns the output's `rows` of the chunk at `index`, and their masks if there are any.
    #[inline(always)]
    pub fn get_chunk(&self, index: usize, rows: Range<usize>) -> (LeftOperand<'a>, &'a [u64]) {
        let rows = rows.start - self.first_row..rows.end - self.first_row;
        let left =
            LeftOperand { values: &self.left.values[index * self.chunk_stride..], ..self.left };
        let masks =
            self.masks.get(index * self.row_count..).and_then(|masks| masks.get(rows.clone()));
        (left.skip_rows(rows.start), masks.unwrap_or_default())
    }
}

/// Returns a bit for each non-zero among the first `depth` of `values`.
#[inline(always)]
fn find_nonzeros<S: Simd>(simd: S, values: &[f32], depth: usize) -> u64 {
    let mut zeros = 0;
    // A fixed length unrolls the loop. The values past `depth` are masked.
    match values.first_chunk::<MASK_DEPTH>() {
        Some(values) => {
            for offset in vector_offsets::<S>(MASK_DEPTH) {
                zeros |= load(simd, values, offset).simd_eq(0.0).to_bitmask() << offset;
            }
        }
        None => {
            for (index, &value) in values[..depth].iter().enumerate() {
                zeros |= u64::from(value == 0.0) << index;
            }
        }
    }
    !zeros & (u64::MAX >> (MASK_DEPTH - depth))
}

#[inline(always)]
fn copy_vectors<S: Simd>(simd: S, source: &[f32], target: &mut [f32]) {
    for offset in vector_offsets::<S>(source.len()) {
        store::<S>(load(simd, source, offset), target, offset);
    }
}

/// The submatrix `depth_range` × `columns` of the right operand.
pub struct PanelChunk {
    /// The index among the chunks of its panel.
    pub index: usize,
    pub columns: Range<usize>,
    pub depth_range: Range<usize>,
}

impl PanelChunk {
    /// Returns the chunk at `index` of the first panel of `columns`.
    #[inline(always)]
    pub fn new(gemm: &Gemm<'_>, layout: &BlockLayout, columns: Range<usize>, index: usize) -> Self {
        Self {
            index,
            columns: columns.start..columns.end.min(columns.start + layout.panel_width),
            depth_range: index * layout.chunk_depth
                ..gemm.depth.min((index + 1) * layout.chunk_depth),
        }
    }

    /// Returns the next chunk of this panel, or else the first of a next panel before `end_column`.
    #[inline(always)]
    pub fn find_next(
        &self,
        gemm: &Gemm<'_>,
        layout: &BlockLayout,
        end_column: usize,
    ) -> Option<Self> {
        match self.depth_range.end < gemm.depth {
            true => Some(Self::new(gemm, layout, self.columns.clone(), self.index + 1)),
            false => (self.columns.end < end_column)
                .then(|| Self::new(gemm, layout, self.columns.end..end_column, 0)),
        }
    }

    /// Returns the stored values from the chunk's first on, and its row and column count as stored.
    #[inline(always)]
    pub fn locate_source<'a>(&self, gemm: &Gemm<'a>) -> (&'a [f32], [usize; 2]) {
        let (columns, depth_range) = (&self.columns, &self.depth_range);
        match gemm.is_right_transposed {
            true => (
                &gemm.right.values_from_row(columns.start)[depth_range.start..],
                [columns.end.min(gemm.column_count) - columns.start, depth_range.len()],
            ),
            false => (
                &gemm.right.values_from_row(depth_range.start)[columns.start..],
                [depth_range.len(), columns.len()],
            ),
        }
    }

    /// Returns a prefetcher of the chunk that finishes within `step_count` steps.
    #[inline(always)]
    pub fn create_prefetcher<'a>(&self, gemm: &Gemm<'a>, step_count: usize) -> Prefetcher<'a> {
        let (values, shape) = self.locate_source(gemm);
        Prefetcher::new(values, gemm.right.stride, shape, step_count)
    }

    /// Copies the chunk to `packed`, whose row stride is `width`.
    #[inline(always)]
    pub fn pack<S: Simd>(&self, simd: S, gemm: &Gemm<'_>, packed: &mut [f32], width: usize) {
        let ((source, shape), stride) = (self.locate_source(gemm), gemm.right.stride);
        if gemm.is_right_transposed {
            // Padding columns repeat the last valid column.
            transpose(simd, source, stride, shape, packed, width);
        } else {
            for row in 0..shape[0] {
                let target = &mut packed[row * width..][..shape[1]];
                copy_vectors(simd, &source[row * stride..][..shape[1]], target);
            }
        }
        if let GemmMethod::Bf16 = gemm.method {
            bf16::pack_row_pairs(simd, &mut packed[..self.depth_range.len() * width], width);
        }
    }
}
