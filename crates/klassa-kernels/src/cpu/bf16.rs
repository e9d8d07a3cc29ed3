//! bf16 multiplication with f32 accumulation. Each `f32` packs the values of two consecutive depth
//! indices.

use fearless_simd::prelude::*;

use super::math::{Vector, lane_count, load, splat, store, vector_offsets};

const HIGH_HALF_MASK: u32 = 0xffff_0000;

/// Returns whether the processor has the bf16 dot-product instruction.
pub fn is_available() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Returns whether the processor is AMD's, which issues that instruction as often as an FMA.
pub fn is_double_rate() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Rounds both vectors to the nearest bf16 and packs them, with `first` in the low 16 bits.
#[inline(always)]
fn pack_pair<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
    const ROUNDING_BIAS: u32 = 0x8000;
    Vector::<S>::from_bits(
        ((first.to_bits() + ROUNDING_BIAS) >> 16)
            | ((second.to_bits() + ROUNDING_BIAS) & HIGH_HALF_MASK),
    )
}

/// Packs rows 2k and 2k + 1 of `rows` into row k, in place. Each row has `width` values.
#[inline(always)]
pub fn pack_row_pairs<S: Simd>(simd: S, rows: &mut [f32], width: usize) {
    let row_count = rows.len() / width;
    for pair_index in 0..row_count.div_ceil(2) {
        for offset in vector_offsets::<S>(width) {
            let second = match 2 * pair_index + 1 < row_count {
                true => load(simd, rows, (2 * pair_index + 1) * width + offset),
                false => splat(simd, 0.0),
            };
            store::<S>(
                pack_pair::<S>(load(simd, rows, 2 * pair_index * width + offset), second),
                rows,
                pair_index * width + offset,
            );
        }
    }
}

/// Packs adjacent pairs of the first `len` values of `row`, in place. `row` needs two vectors of
/// padding.
#[inline(always)]
pub fn pack_adjacent_pairs<S: Simd>(simd: S, row: &mut [f32], len: usize) {
    row[len] = 0.0;
    for offset in vector_offsets::<S>(len.div_ceil(2).next_multiple_of(lane_count::<S>())) {
        let (even, odd) = load(simd, row, 2 * offset).deinterleave(load(
            simd,
            row,
            2 * offset + lane_count::<S>(),
        ));
        store::<S>(pack_pair::<S>(even, odd), row, offset);
    }
}

/// Returns `accumulator` plus the dot product of each pair in `a` and `b`. Narrower vectors emulate
/// the instruction, which is no faster but makes the packing testable on every processor.
#[inline(always)]
pub fn accumulate_dot_product<S: Simd>(
    a: Vector<S>,
    b: Vector<S>,
    accumulator: Vector<S>,
) -> Vector<S> {
    #[cfg(target_arch = "x86_64")]
    if lane_count::<S>() == 16 {
        use std::{arch::x86_64::__m512, mem::transmute_copy};

        /// Uses inline assembly, because the intrinsic is not inlined into code compiled for
        /// baseline AVX-512.
        #[inline]
        #[target_feature(enable = "avx512f")]
        unsafe fn execute_vdpbf16ps(a: __m512, b: __m512, mut accumulator: __m512) -> __m512 {
            // SAFETY: the instruction accesses only its operands, and the caller guarantees that
            // the processor supports it.
            unsafe {
                std::arch::asm!(
                    "vdpbf16ps {}, {}, {}",
                    inout(zmm_reg) accumulator, in(zmm_reg) a, in(zmm_reg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            accumulator
        }
        // SAFETY: a 16-lane vector has the layout of `__m512`, and `Cpu` enables bf16 with AVX-512
        // only if the instruction is available.
        return unsafe {
            transmute_copy(&execute_vdpbf16ps(
                transmute_copy(&a),
                transmute_copy(&b),
                transmute_copy(&accumulator),
            ))
        };
    }
    let (a, b, from_bits) = (a.to_bits(), b.to_bits(), Vector::<S>::from_bits);
    from_bits(a << 16).mul_add(
        from_bits(b << 16),
        from_bits(a & HIGH_HALF_MASK).mul_add(from_bits(b & HIGH_HALF_MASK), accumulator),
    )
}
