//! Matrix transposition, in square blocks of vectors.

use fearless_simd::prelude::*;

use super::{
    ROW_ALIGNMENT,
    math::{Vector, lane_count, load_unchecked, splat, store_unchecked, vector_offsets},
};

/// Transposes the first `row_count` × `column_count` values of `source` into `target`. Both counts
/// are rounded up to whole vectors: extra rows repeat the last row, and extra columns read the
/// padding.
#[inline(always)]
pub fn transpose<S: Simd>(
    simd: S,
    source: &[f32],
    stride: usize,
    [row_count, column_count]: [usize; 2],
    target: &mut [f32],
    target_stride: usize,
) {
    let padded_row_count = row_count.next_multiple_of(lane_count::<S>());
    let padded_column_count = column_count.next_multiple_of(lane_count::<S>());
    assert!(
        row_count > 0
            && column_count > 0
            && (row_count - 1) * stride + padded_column_count <= source.len()
            && (padded_column_count - 1) * target_stride + padded_row_count <= target.len()
    );
    for row in vector_offsets::<S>(padded_row_count) {
        for column in vector_offsets::<S>(padded_column_count) {
            let mut block = [splat(simd, 0.0); ROW_ALIGNMENT];
            for (index, vector) in block[..lane_count::<S>()].iter_mut().enumerate() {
                let offset = (row + index).min(row_count - 1) * stride + column;
                // SAFETY: the assertion covers the last vector of the last row.
                *vector = unsafe { load_unchecked(simd, source, offset) };
            }
            transpose_block::<S>(&mut block);
            for (index, vector) in block[..lane_count::<S>()].iter().enumerate() {
                // SAFETY: the assertion covers the last vector of the last padded column.
                unsafe {
                    store_unchecked::<S>(*vector, target, (column + index) * target_stride + row)
                };
            }
        }
    }
}

/// Transposes the square matrix of the leading vectors of `block`.
#[inline(always)]
pub fn transpose_block<S: Simd>(block: &mut [Vector<S>; ROW_ALIGNMENT]) {
    #[cfg(target_arch = "x86_64")]
    if lane_count::<S>() == 8 {
        // SAFETY: only AVX2 has 8 lanes. Its vector has the size and the alignment of `__m256`.
        return unsafe { transpose_avx_block(&mut *block.as_mut_ptr().cast()) };
    }
    // Each interleaving round rotates an element's index bits by one, so log₂(lane count) rounds swap its
    // row and column.
    let half_lane_count = lane_count::<S>() / 2;
    for _ in 0..lane_count::<S>().ilog2() {
        let previous = *block;
        for index in 0..half_lane_count {
            (block[2 * index], block[2 * index + 1]) =
                previous[index].interleave(previous[index + half_lane_count]);
        }
    }
}

/// Takes half as many shuffles as full interleaving, because only the last round crosses 128-bit lanes.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx")]
fn transpose_avx_block(block: &mut [std::arch::x86_64::__m256; 8]) {
    use std::arch::x86_64::{_mm256_permute2f128_ps, _mm256_unpackhi_ps, _mm256_unpacklo_ps};
    for _ in 0..2 {
        let previous = *block;
        for (source, target) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
            block[target] = _mm256_unpacklo_ps(previous[source], previous[source + 2]);
            block[target + 1] = _mm256_unpackhi_ps(previous[source], previous[source + 2]);
        }
    }
    for index in 0..4 {
        let (upper, lower) = (block[index], block[index + 4]);
        block[index] = _mm256_permute2f128_ps::<0x20>(upper, lower);
        block[index + 4] = _mm256_permute2f128_ps::<0x31>(upper, lower);
    }
}
