//! SIMD vector helpers and elementwise functions.

use fearless_simd::prelude::*;

use crate::{Activation, Dropout};

/// The widest vector of an instruction set.
pub type Vector<S> = <S as Simd>::f32s;

/// Returns the number of values in a vector.
#[inline(always)]
pub const fn lane_count<S: Simd>() -> usize {
    Vector::<S>::LEN
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    Vector::<S>::splat(simd, value)
}

/// Loads the vector at `offset`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], offset: usize) -> Vector<S> {
    Vector::<S>::from_slice(simd, &values[offset..offset + lane_count::<S>()])
}

#[inline(always)]
pub fn store<S: Simd>(vector: Vector<S>, values: &mut [f32], offset: usize) {
    vector.store_slice(&mut values[offset..offset + lane_count::<S>()]);
}

/// Loads the vector at `offset`.
///
/// # Safety
///
/// The whole vector must be within `values`.
#[inline(always)]
pub unsafe fn load_unchecked<S: Simd>(simd: S, values: &[f32], offset: usize) -> Vector<S> {
    // SAFETY: the caller guarantees the bounds.
    Vector::<S>::from_slice(simd, unsafe {
        values.get_unchecked(offset..offset + lane_count::<S>())
    })
}

/// # Safety
///
/// The whole vector must be within `values`.
#[inline(always)]
pub unsafe fn store_unchecked<S: Simd>(vector: Vector<S>, values: &mut [f32], offset: usize) {
    // SAFETY: the caller guarantees the bounds, and a vector has the layout of its lanes.
    unsafe { values.as_mut_ptr().add(offset).cast::<Vector<S>>().write_unaligned(vector) }
}

/// Returns the offset of each complete vector in `len` values.
#[inline(always)]
pub fn vector_offsets<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    (0..len / lane_count::<S>()).map(move |index| {
        let offset = index * lane_count::<S>();
        // SAFETY: `index` is less than the quotient. This removes the bounds checks of slices of `len`.
        unsafe { std::hint::assert_unchecked(offset + lane_count::<S>() <= len) };
        offset
    })
}

/// [`Dropout::get_factor`] for the vector at `column` of `row`.
#[inline(always)]
pub fn compute_dropout_mask<S: Simd>(
    simd: S,
    dropout: &Dropout,
    row: usize,
    column: usize,
) -> Vector<S> {
    let first_counter = dropout.get_row_counter(row).wrapping_add(column as u32);
    let mut hash = S::u32s::from_fn(simd, |lane| lane as u32) + first_counter;
    for (shift, multiplier) in Dropout::HASH_ROUNDS {
        hash = (hash ^ (hash >> shift)) * multiplier;
    }
    hash.simd_lt(dropout.threshold).select(splat(simd, 0.0), splat(simd, dropout.scale))
}

/// Applies the dropout mask to `values`, which start at `first_column` of `row`.
#[inline(always)]
pub fn apply_dropout<S: Simd>(
    simd: S,
    dropout: &Dropout,
    [row, first_column]: [usize; 2],
    values: &mut [f32],
) {
    for offset in vector_offsets::<S>(values.len()) {
        store::<S>(
            load(simd, values, offset)
                * compute_dropout_mask(simd, dropout, row, first_column + offset),
            values,
            offset,
        );
    }
}

/// Below this, eˣ is no longer a normal `f32`.
const MIN_EXP_ARGUMENT: f32 = -87.0;

/// For x ≤ 0, returns a power of two s and a small p with eˣ = s·(1 + p). Propagates NaN.
#[inline(always)]
fn decompose_exp<S: Simd>(simd: S, x: Vector<S>) -> (Vector<S>, Vector<S>) {
    /// Adding this rounds to an integer and leaves it in the low bits as a biased exponent.
    const ROUNDING_BIAS: f32 = 1.5 * (1 << 23) as f32 + 127.0;
    /// ln 2 as a high and a low part. The high part has few enough bits that its products are
    /// exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

    let x = x.simd_lt(MIN_EXP_ARGUMENT).select(splat(simd, MIN_EXP_ARGUMENT), x);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDING_BIAS);
    let exponent = rounded - ROUNDING_BIAS;
    let remainder = exponent.mul_add(-LN_2[1], exponent.mul_add(-LN_2[0], x));
    // Taylor series; the first omitted term is below 1e-8 for |remainder| ≤ ln 2 / 2.
    let mut series = splat(simd, 1.0 / 5040.0);
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0] {
        series = series.mul_add(remainder, 1.0f32 / factorial);
    }
    (Vector::<S>::from_bits(rounded.to_bits() << 23), series * remainder)
}

/// Returns eˣ for x ≤ 0 with relative error at most 3e-7, or zero where x < `cutoff`.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: Vector<S>, cutoff: f32) -> Vector<S> {
    let (scale, fraction) = decompose_exp(simd, x);
    x.simd_lt(cutoff.max(MIN_EXP_ARGUMENT)).select(splat(simd, 0.0), fraction.mul_add(scale, scale))
}

/// Returns ln(x) for x ≥ 1 with relative error at most 3e-7. Propagates NaN.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    const MANTISSA_BIT_COUNT: u32 = f32::MANTISSA_DIGITS - 1;
    /// An integer in the low bits of this is added to it.
    const INTEGER_BIAS: f32 = (1 << MANTISSA_BIT_COUNT) as f32;
    // x = 2^exponent · mantissa, with the mantissa between √½ and √2.
    let exponent = (x.to_bits() - std::f32::consts::FRAC_1_SQRT_2.to_bits()) >> MANTISSA_BIT_COUNT;
    let mantissa = Vector::<S>::from_bits(x.to_bits() - (exponent << MANTISSA_BIT_COUNT));
    let exponent = Vector::<S>::from_bits(exponent | INTEGER_BIAS.to_bits()) - INTEGER_BIAS;
    // ln(mantissa) = 2·atanh(ratio), whose series needs five terms.
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = splat(simd, 2.0 / 9.0);
    for divisor in [7.0, 5.0, 3.0, 1.0] {
        series = series.mul_add(ratio * ratio, 2.0f32 / divisor);
    }
    exponent.mul_add(std::f32::consts::LN_2, series.mul_add(ratio, x * 0.0))
}

/// Returns tanh(x) with relative error at most 7e-7, including near zero. Propagates NaN.
#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    /// Minimax rational approximation of tanh(x) / x for |x| ≤ 9, in x², highest degree first.
    const NUMERATOR: [f32; 5] = [1.341_975_15e-8, 2.066_121_3e-5, 0.003_498_993, 0.133_839_77, 1.0];
    const DENOMINATOR: [f32; 5] =
        [7.804_701e-7, 0.000_329_103_35, 0.025_890_196, 0.467_172_98, 1.0];
    let square = x * x;
    let (mut numerator, mut denominator) = (splat(simd, NUMERATOR[0]), splat(simd, DENOMINATOR[0]));
    for power in 1..NUMERATOR.len() {
        (numerator, denominator) = (
            numerator.mul_add(square, NUMERATOR[power]),
            denominator.mul_add(square, DENOMINATOR[power]),
        );
    }
    // Above 7.5 the approximation could round to more than 1.
    square.simd_gt(7.5 * 7.5).select(splat(simd, 1.0).copysign(x), x * numerator / denominator)
}

#[inline(always)]
pub fn selu<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    let ([positive_slope, saturation], (scale, fraction)) =
        (Activation::SELU_COEFFICIENTS, decompose_exp(simd, -x.abs()));
    x.simd_gt(0.0).select(x * positive_slope, fraction.mul_add(scale, scale - 1.0) * saturation)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::tests::list_simd_levels;

    #[test]
    fn elementary_functions_stay_within_error_bounds() {
        let is_exp_accurate = |actual: f32, expected: f64| {
            (f64::from(actual) - expected).abs() <= 3e-7 * expected.abs()
        };
        let is_tanh_accurate = |actual: f32, x: f32| {
            actual.abs() <= 1.0 && (f64::from(actual) / f64::from(x).tanh() - 1.0).abs() <= 7e-7
        };
        // A geometric sequence from 1e-12 to 86 with ratio 1.001.
        let magnitudes = std::iter::successors(Some(1e-12f32), |x| Some(x * 1.001));
        for level in list_simd_levels() {
            let evaluate = |x| {
                dispatch!(level, simd => {
                    let x = splat(simd, x);
                    (exp(simd, -x.abs(), f32::MIN)[0], tanh(simd, x)[0])
                })
            };
            for x in magnitudes.clone().take_while(|&x| x < 86.0).flat_map(|x| [x, -x]) {
                assert!(
                    is_exp_accurate(evaluate(x).0, (-f64::from(x).abs()).exp()),
                    "exp {x} on {level:?}"
                );
                assert!(is_tanh_accurate(evaluate(x).1, x), "tanh {x} on {level:?}");
            }
            let evaluate_ln = |x| dispatch!(level, simd => ln(simd, splat(simd, x))[0]);
            for x in magnitudes.clone().take_while(|&x| x < 1e6).map(|x| 1.0 + x) {
                let expected = f64::from(x).ln();
                assert!(
                    (f64::from(evaluate_ln(x)) - expected).abs() <= 3e-7 * expected,
                    "ln {x} on {level:?}"
                );
            }
            assert!(evaluate_ln(f32::NAN).is_nan());
            assert_eq!(evaluate(0.0), (1.0, 0.0));
            assert_eq!(evaluate(f32::NEG_INFINITY), (0.0, -1.0));
            assert!(evaluate(f32::NAN).0.is_nan() && evaluate(f32::NAN).1.is_nan());
        }
    }
}
