//! The loops of one thread's part of a GEMM, in the order that `block_layout` describes.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{
    ROW_ALIGNMENT,
    block_layout::BlockLayout,
    gemm::{Gemm, GemmMethod, OutputBlock, RowGroup, chunk_range},
    math::lane_count,
    packing::{PanelChunk, Strip},
    prefetch::Prefetcher,
    scratch::Scratch,
    tile::{self, Tile},
    transpose::transpose,
};

/// Runs `kernel` in a separate function. A tile inlined next to an epilogue would lose registers to
/// the epilogue's constants.
#[inline(never)]
fn run_out_of_line<S: Simd, T>(simd: S, kernel: impl FnOnce() -> T) -> T {
    simd.vectorize(kernel)
}

/// Multiplies one strip by one chunk of a panel.
struct ChunkProduct<'a> {
    gemm: &'a Gemm<'a>,
    layout: &'a BlockLayout,
    strip: &'a Strip<'a>,
    chunk_index: usize,
    /// The depth and the column count.
    shape: [usize; 2],
    right: &'a [f32],
    right_stride: usize,
    /// Of the next chunk. It takes one step for each row or tile.
    prefetcher: Prefetcher<'a>,
}

impl<'a> ChunkProduct<'a> {
    /// Packs `chunk` into `packed` if `layout` says so, and prepares to prefetch `next_chunk`.
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        (gemm, layout, strip): (&'a Gemm<'a>, &'a BlockLayout, &'a Strip<'a>),
        chunk: &PanelChunk,
        next_chunk: Option<&PanelChunk>,
        packed: &'a mut [f32],
    ) -> Self {
        let shape = [chunk.depth_range.len(), chunk.columns.len()];
        let (mut right, mut right_stride) = (chunk.locate_source(gemm).0, gemm.right.stride);
        let mut prefetcher = Prefetcher::default();
        if layout.is_right_packed {
            run_out_of_line(
                simd,
                #[inline(always)]
                || chunk.pack(simd, gemm, packed, layout.panel_width),
            );
            (right, right_stride) = (packed, layout.panel_width);
            let step_count = match gemm.method {
                GemmMethod::SkipZeros => strip.row_count,
                _ => {
                    strip.row_count.div_ceil(tile::ROW_COUNT) * shape[1].div_ceil(layout.tile_width)
                }
            };
            prefetcher =
                next_chunk.map_or(prefetcher, |chunk| chunk.create_prefetcher(gemm, step_count));
        }
        Self {
            gemm,
            layout,
            strip,
            chunk_index: chunk.index,
            shape,
            right,
            right_stride,
            prefetcher,
        }
    }

    /// Accumulates the product of the output's `rows` into `sums`.
    #[inline(always)]
    fn multiply_rows<S: Simd>(&mut self, simd: S, rows: Range<usize>, sums: &mut [f32]) {
        let (left, masks) = self.strip.get_chunk(self.chunk_index, rows.clone());
        let ([depth, column_count], tile_width) = (self.shape, self.layout.tile_width);
        let tile = Tile {
            shape: [rows.len(), depth, column_count],
            left,
            right: self.right,
            right_stride: self.right_stride,
            sums,
            sums_stride: self.layout.panel_width,
            is_accumulating: self.chunk_index > 0,
            prefetcher: &mut self.prefetcher,
        };
        match self.gemm.method {
            GemmMethod::Dense => run_out_of_line(
                simd,
                #[inline(always)]
                || tile.multiply::<S, false>(simd, tile_width),
            ),
            GemmMethod::Bf16 => {
                let tile = Tile { shape: [rows.len(), depth.div_ceil(2), column_count], ..tile };
                run_out_of_line(
                    simd,
                    #[inline(always)]
                    || tile.multiply::<S, true>(simd, tile_width),
                )
            }
            GemmMethod::SkipZeros | GemmMethod::SkipRightZeros => run_out_of_line(
                simd,
                #[inline(always)]
                || tile.multiply_masked(simd, masks, tile_width),
            ),
            GemmMethod::Sparse(left) => run_out_of_line(
                simd,
                #[inline(always)]
                || tile.multiply_sparse(simd, left, rows),
            ),
        }
    }
}

/// The last chunk of a panel, which completes the sums of one group of rows at a time.
struct PanelOutput<'a> {
    product: ChunkProduct<'a>,
    /// The panel's rows and columns in the output.
    block: OutputBlock,
    group_height: usize,
    sums: &'a mut [f32],
    /// The row stride by which `sums` advances with the groups. It is 0 if they reuse one buffer.
    sums_stride: usize,
    /// The buffer of one group of a transposed product. Otherwise it is empty.
    transposed_sums: &'a mut [f32],
}

impl<'a> PanelOutput<'a> {
    /// Returns the output of a product that is not transposed, whose rows and columns are `block`.
    #[inline(always)]
    fn new(product: ChunkProduct<'a>, block: OutputBlock, sums: &'a mut [f32]) -> Self {
        let BlockLayout { group_height, panel_width, .. } = *product.layout;
        let sums_stride = if product.chunk_index > 0 { panel_width } else { 0 };
        Self { product, block, group_height, sums, sums_stride, transposed_sums: &mut [] }
    }

    /// Completes all the sums, and returns their transpose as the output, up to `end_row`.
    #[inline(always)]
    fn transpose<S: Simd>(
        mut self,
        simd: S,
        end_row: usize,
        transposed_sums: &'a mut [f32],
    ) -> Self {
        self.product.multiply_rows(simd, self.block.rows.clone(), self.sums);
        let mut block = self.block.transpose().pad_columns::<S>();
        block.rows.end = block.rows.end.min(end_row);
        Self { block, group_height: lane_count::<S>(), transposed_sums, ..self }
    }

    /// Returns the final sums of `rows`, and their row stride.
    #[inline(always)]
    fn compute_group<S: Simd>(&mut self, simd: S, rows: Range<usize>) -> (&[f32], usize) {
        let (position, width) =
            (rows.start - self.block.rows.start, self.product.layout.panel_width);
        if self.transposed_sums.is_empty() {
            let sums = &mut self.sums[position * self.sums_stride..];
            self.product.multiply_rows(simd, rows, sums);
            return (sums, width);
        }
        let (source, shape) = (&self.sums[position..], [self.product.strip.row_count, rows.len()]);
        let (target, stride) = (&mut *self.transposed_sums, self.block.columns.len());
        run_out_of_line(
            simd,
            #[inline(always)]
            || transpose(simd, source, width, shape, target, stride),
        );
        (target, stride)
    }
}

impl Gemm<'_> {
    /// Computes `block` and passes each group of its rows to `epilogue`, one panel at a time.
    #[inline(always)]
    pub fn compute_block<S: Simd>(
        &self,
        simd: S,
        block: OutputBlock,
        scratch: &mut Scratch,
        mut epilogue: impl FnMut(RowGroup<'_>),
    ) {
        let is_transposed = matches!(self.method, GemmMethod::SkipRightZeros);
        let transposed_product = is_transposed.then(|| self.transpose_product());
        let gemm = transposed_product.as_ref().unwrap_or(self);
        let product_block = if is_transposed { block.transpose() } else { block.clone() };
        let OutputBlock { rows: all_rows, columns } = product_block.pad_columns::<S>();
        let layout = &BlockLayout::new::<S>(gemm, all_rows.len(), columns.len());
        let [sums, packed, strip_scratch, transposed_sums] =
            scratch.values.borrow_parts(count_scratch_values(gemm, layout, is_transposed));

        for rows in chunk_range(all_rows, layout.strip_height) {
            let mut strip = Strip::borrow_rows(gemm, layout, rows.clone());
            if layout.is_left_packed || matches!(gemm.method, GemmMethod::SkipZeros) {
                let (values, masks) = (&mut *strip_scratch, &mut scratch.masks);
                strip = run_out_of_line(
                    simd,
                    #[inline(always)]
                    || strip.prepare(simd, gemm, layout, values, masks),
                );
            }
            let mut next_chunk = Some(PanelChunk::new(gemm, layout, columns.clone(), 0));
            while let Some(chunk) = next_chunk {
                next_chunk = chunk.find_next(gemm, layout, columns.end);
                let operands = (gemm, layout, &strip);
                let mut product =
                    ChunkProduct::new(simd, operands, &chunk, next_chunk.as_ref(), packed);
                if chunk.depth_range.end < gemm.depth {
                    product.multiply_rows(simd, rows.clone(), sums);
                    continue;
                }
                let panel = OutputBlock { rows: rows.clone(), columns: chunk.columns };
                let mut output = PanelOutput::new(product, panel, sums);
                if is_transposed {
                    output = output.transpose(simd, block.rows.end, transposed_sums);
                }
                let panel = output.block.clone();
                for rows in chunk_range(panel.rows.clone(), output.group_height) {
                    let next_block =
                        match is_transposed || rows.end < panel.rows.end || next_chunk.is_none() {
                            true => OutputBlock { rows: rows.end..block.rows.end, ..panel.clone() },
                            false => OutputBlock {
                                columns: panel.columns.end..columns.end,
                                ..panel.clone()
                            },
                        };
                    let (sums, stride) = output.compute_group(simd, rows.clone());
                    epilogue(RowGroup {
                        rows,
                        columns: panel.columns.clone(),
                        sums,
                        stride,
                        next_block,
                    });
                }
            }
        }
    }
}

/// Returns the lengths of the sums, of a packed chunk, of a packed strip and of a transposed group.
#[inline(always)]
fn count_scratch_values(gemm: &Gemm<'_>, layout: &BlockLayout, is_transposed: bool) -> [usize; 4] {
    let BlockLayout { panel_width, chunk_depth, strip_height, group_height, .. } = *layout;
    let retains_strip = is_transposed || chunk_depth < gemm.depth;
    [
        if retains_strip { strip_height } else { group_height } * panel_width,
        if layout.is_right_packed { chunk_depth * panel_width } else { 0 },
        Strip::count_scratch_values(gemm, layout),
        if is_transposed {
            ROW_ALIGNMENT * strip_height.next_multiple_of(ROW_ALIGNMENT)
        } else {
            0
        },
    ]
}
