//! The forward and backward kernels of each [`RowActivation`].

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, ROW_ALIGNMENT, View, ViewMut,
    math::{
        Vector, apply_dropout, compute_dropout_mask, exp, lane_count, load, selu, splat, store,
        tanh, vector_offsets,
    },
};
use crate::{Activation, ActivationStage, RowActivation};

/// Cost of one element, in multiply-adds.
const WORK_PER_ELEMENT: usize = 32;
/// Exponentials below e to this power are zero, which keeps later products from being subnormal.
const EXP_CUTOFF: f32 = -50.0;
/// The lower bound of a row's variance, at which its square root has no gradient.
const MIN_VARIANCE: f32 = 1e-30;

/// Evaluates `$value` for each vector `$z` of `$input`, at `$offset`, and stores it in `$output`.
macro_rules! map_row {
    ($simd:ident, $input:expr, $output:ident, |$z:ident, $offset:ident| $value:expr) => {
        for $offset in vector_offsets::<S>($output.len()) {
            let $z = load($simd, $input, $offset);
            store::<S>($value, $output, $offset);
        }
    };
}

/// Reduces `$value`, of each vector `$z` in the first `$len` values of `$input`, with `$combine` and
/// then `$reduce`. `$identity` replaces the padding.
macro_rules! reduce_row {
    ($simd:ident, $input:expr, $len:expr, $identity:expr, $combine:ident, $reduce:ident, |$z:ident, $offset:ident| $value:expr) => {{
        let (mut total, lanes) =
            (splat($simd, $identity), Vector::<S>::from_fn($simd, |lane| lane as f32));
        for $offset in vector_offsets::<S>($len.next_multiple_of(lane_count::<S>())) {
            let $z = load($simd, $input, $offset);
            let value =
                lanes.simd_lt(($len - $offset) as f32).select($value, splat($simd, $identity));
            total = total.$combine(value);
        }
        total.$reduce()
    }};
}

macro_rules! sum_row {
    ($simd:ident, $input:expr, $len:expr, |$z:ident, $offset:ident| $value:expr) => {{
        use std::ops::Add;
        reduce_row!($simd, $input, $len, 0.0, add, reduce_sum, |$z, $offset| $value)
    }};
}

/// Returns logistic(z).
#[inline(always)]
fn compute_logistic<S: Simd>(simd: S, z: Vector<S>) -> Vector<S> {
    let exponential = exp(simd, -z.abs(), EXP_CUTOFF);
    z.simd_ge(0.0).select(splat(simd, 1.0), exponential) / (exponential + 1.0)
}

#[inline(always)]
fn compute_softplus<S: Simd>(simd: S, z: Vector<S>) -> Vector<S> {
    // ln(1 + e) = 2·atanh(e / (2 + e)), whose series converges fast for an argument up to 1/3.
    let exponential = exp(simd, -z.abs(), EXP_CUTOFF);
    let ratio = exponential / (exponential + 2.0);
    let (square, mut series) = ((ratio * ratio).max(1e-15), splat(simd, 2.0 / 13.0));
    for denominator in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series.mul_add(square, 2.0f32 / denominator);
    }
    series.mul_add(ratio, z.simd_lt(0.0).select(splat(simd, 0.0), z))
}

/// Returns the standard normal distribution function and density, the first within 2e-7.
#[inline(always)]
fn compute_normal<S: Simd>(simd: S, z: Vector<S>) -> (Vector<S>, Vector<S>) {
    /// Formula 26.2.17 of Abramowitz and Stegun, highest degree first.
    const COEFFICIENTS: [f32; 5] =
        [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
    let density = exp(simd, z * z * -0.5, EXP_CUTOFF) * 0.398_942_3;
    let argument = splat(simd, 1.0) / z.abs().mul_add(0.231_641_9, 1.0);
    let mut series = splat(simd, COEFFICIENTS[0]);
    for coefficient in &COEFFICIENTS[1..] {
        series = series.mul_add(argument, *coefficient);
    }
    let tail = series * argument * density;
    (z.simd_lt(0.0).select(tail, -tail + 1.0), density)
}

/// Returns the maximum of the first `len` values, and the sum of their shifted exponentials.
#[inline(always)]
fn compute_softmax_terms<S: Simd>(simd: S, input: &[f32], len: usize) -> (f32, f32) {
    let max = reduce_row!(simd, input, len, f32::MIN, max, reduce_max, |z, offset| z);
    (max, sum_row!(simd, input, len, |z, offset| exp(simd, z - max, EXP_CUTOFF)))
}

/// Returns the mean and the variance of the first `len` values.
#[inline(always)]
fn compute_moments<S: Simd>(simd: S, input: &[f32], len: usize) -> (f32, f32) {
    let mean = sum_row!(simd, input, len, |z, offset| z) / len as f32;
    (mean, sum_row!(simd, input, len, |z, offset| (z - mean) * (z - mean)) / len as f32)
}

/// The operands of one row. `input` and `slopes` have padding after their first `len` values.
#[derive(Clone, Copy)]
struct Row<'a> {
    activation: RowActivation,
    input: &'a [f32],
    slopes: &'a [f32],
    len: usize,
}

impl Row<'_> {
    #[inline(always)]
    fn activate<S: Simd>(self, simd: S, output: &mut [f32]) {
        let Self { activation, input, slopes, len } = self;
        macro_rules! map {
            (|$z:ident| $value:expr) => {
                map_row!(simd, input, output, |$z, offset| $value)
            };
        }
        match activation {
            // Unlike `min` and `max`, selection propagates NaN.
            RowActivation::Clamp(min, max) => {
                map!(|z| z
                    .simd_lt(min)
                    .select(splat(simd, min), z.simd_gt(max).select(splat(simd, max), z)))
            }
            RowActivation::Relu => map!(|z| z.simd_lt(0.0).select(splat(simd, 0.0), z)),
            RowActivation::Tanh => map!(|z| tanh(simd, z)),
            RowActivation::Selu => map!(|z| selu(simd, z)),
            RowActivation::Logistic => map!(|z| compute_logistic(simd, z)),
            RowActivation::Softplus => map!(|z| compute_softplus(simd, z)),
            RowActivation::Gelu => map!(|z| z * compute_normal(simd, z).0),
            RowActivation::Silu => map!(|z| z * compute_logistic(simd, z)),
            RowActivation::Prelu => {
                map_row!(simd, input, output, |z, offset| z
                    .simd_gt(0.0)
                    .select(z, z * load(simd, slopes, offset)))
            }
            RowActivation::Softmax => {
                let (max, sum) = compute_softmax_terms(simd, input, len);
                map!(|z| exp(simd, (z - max).min(0.0), EXP_CUTOFF) * sum.recip())
            }
            RowActivation::SubtractMean => {
                let mean = sum_row!(simd, input, len, |z, offset| z) / len as f32;
                map!(|z| z - mean)
            }
            RowActivation::DivideByMax(epsilon) => {
                let max = reduce_row!(simd, input, len, 0.0, max, reduce_max, |z, offset| z.abs());
                map!(|z| z * (max + epsilon).recip())
            }
            RowActivation::DivideByStd(epsilon) => {
                let divisor =
                    compute_moments(simd, input, len).1.max(MIN_VARIANCE).sqrt() + epsilon;
                map!(|z| z * divisor.recip())
            }
        }
    }

    #[inline(always)]
    fn backpropagate<S: Simd>(self, simd: S, gradient: &mut [f32]) {
        let Self { activation, input, slopes, .. } = self;
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        macro_rules! multiply {
            (|$z:ident, $offset:ident| $derivative:expr) => {
                map_row!(simd, input, gradient, |$z, $offset| load(simd, gradient, $offset)
                    * $derivative)
            };
        }
        match activation {
            RowActivation::Clamp(min, max) => {
                multiply!(|z, offset| z.simd_lt(min).select(zero, z.simd_gt(max).select(zero, one)))
            }
            RowActivation::Relu => multiply!(|z, offset| z.simd_gt(0.0).select(one, zero)),
            RowActivation::Tanh => multiply!(|z, offset| {
                let value = tanh(simd, z);
                value.mul_add(-value, 1.0)
            }),
            RowActivation::Selu => {
                let [slope, saturation] = Activation::SELU_COEFFICIENTS;
                multiply!(|z, offset| z
                    .simd_gt(0.0)
                    .select(one * slope, selu(simd, z) + saturation))
            }
            RowActivation::Logistic => multiply!(|z, offset| {
                let value = compute_logistic(simd, -z.abs());
                value * (one - value)
            }),
            RowActivation::Softplus => multiply!(|z, offset| compute_logistic(simd, z)),
            RowActivation::Gelu => multiply!(|z, offset| {
                let (distribution, density) = compute_normal(simd, z);
                z.mul_add(density, distribution)
            }),
            RowActivation::Silu => multiply!(|z, offset| {
                let value = compute_logistic(simd, z);
                value * z.mul_add(one - value, 1.0)
            }),
            RowActivation::Prelu => {
                multiply!(|z, offset| z.simd_gt(0.0).select(one, load(simd, slopes, offset)))
            }
            _ => self.backpropagate_normalization(simd, gradient),
        }
    }

    /// Backpropagates through a function in which each output depends on the whole row.
    #[inline(always)]
    fn backpropagate_normalization<S: Simd>(self, simd: S, gradient: &mut [f32]) {
        let Self { input, len, .. } = self;
        match self.activation {
            RowActivation::Softmax => {
                let (max, sum) = compute_softmax_terms(simd, input, len);
                let mean = sum_row!(simd, input, len, |z, offset| load(simd, gradient, offset)
                    * exp(simd, z - max, EXP_CUTOFF))
                    / sum;
                map_row!(simd, input, gradient, |z, offset| {
                    (load(simd, gradient, offset) - mean)
                        * sum.recip()
                        * exp(simd, (z - max).min(0.0), EXP_CUTOFF)
                });
            }
            RowActivation::DivideByMax(epsilon) => {
                let max = reduce_row!(simd, input, len, 0.0, max, reduce_max, |z, offset| z.abs());
                let (factor, product) = (
                    (max + epsilon).recip(),
                    sum_row!(simd, input, len, |z, offset| z * load(simd, gradient, offset)),
                );
                map_row!(simd, gradient, gradient, |value, offset| value * factor);
                if let Some(index) = input[..len].iter().position(|value| value.abs() == max) {
                    gradient[index] -= input[index].signum() * product * factor * factor;
                }
            }
            RowActivation::DivideByStd(epsilon) => {
                let (mean, variance) = compute_moments(simd, input, len);
                let deviation = variance.max(MIN_VARIANCE).sqrt();
                let (factor, product) = (
                    (deviation + epsilon).recip(),
                    sum_row!(simd, input, len, |z, offset| z * load(simd, gradient, offset)),
                );
                let slope = if variance < MIN_VARIANCE {
                    0.0
                } else {
                    product * factor / (len as f32 * deviation)
                };
                map_row!(simd, input, gradient, |z, offset| (load(simd, gradient, offset)
                    - (z - mean) * slope)
                    * factor);
            }
            _ => {
                let mean = sum_row!(simd, gradient, len, |value, offset| value) / len as f32;
                map_row!(simd, gradient, gradient, |value, offset| value - mean);
            }
        }
    }
}

/// Runs the forward or the backward kernel of `stage` on each row of `output`.
fn process_rows(cpu: &mut Cpu, stage: ActivationStage<'_>, output: ViewMut<'_>, is_backward: bool) {
    let ActivationStage { activation, dropout, .. } = stage;
    let (input, level) = (stage.input.as_cpu(), cpu.level);
    let slopes = stage.slopes.map_or(&[][..], |slopes| slopes.as_cpu().values);
    let ([row_count, len], padded_len) =
        (input.shape, input.shape[1].next_multiple_of(ROW_ALIGNMENT));
    assert_eq!(output.shape, input.shape);
    cpu.split_rows(row_count, padded_len * WORK_PER_ELEMENT, |rows| {
        dispatch!(level, simd => for index in rows {
            // SAFETY: the row ranges are disjoint, so only this thread accesses these rows.
            let values = unsafe { output.borrow_elements(index, 0..padded_len) };
            let row = Row { activation, input: input.row(index), slopes, len };
            if !is_backward {
                row.activate(simd, values);
            }
            if let Some(dropout) = &dropout {
                apply_dropout(simd, dropout, [index, 0], values);
            }
            if is_backward {
                row.backpropagate(simd, values);
            }
        });
    });
}

pub(crate) fn activate_rows(cpu: &mut Cpu, stage: ActivationStage<'_>, output: ViewMut<'_>) {
    process_rows(cpu, stage, output, false);
}

pub(crate) fn backpropagate_rows(cpu: &mut Cpu, stage: ActivationStage<'_>, gradient: ViewMut<'_>) {
    process_rows(cpu, stage, gradient, true);
}

/// Single-threaded, because every row accumulates into the same gradient.
pub(crate) fn compute_slope_gradient(
    cpu: &Cpu,
    stage: ActivationStage<'_>,
    gradient: View<'_>,
    mut output: ViewMut<'_>,
) {
    #[inline(always)]
    fn add_row<S: Simd>(
        simd: S,
        stage: ActivationStage<'_>,
        gradient: View<'_>,
        row: usize,
        sums: &mut [f32],
    ) {
        let input = stage.input.as_cpu().row(row);
        map_row!(simd, input, sums, |z, offset| {
            let mask = match &stage.dropout {
                Some(dropout) => compute_dropout_mask(simd, dropout, row, offset),
                None => splat(simd, 1.0),
            };
            (z.min(0.0) * mask)
                .mul_add(load(simd, gradient.row(row), offset), load(simd, sums, offset))
        });
    }
    let sums = &mut output.row(0)[..gradient.shape[1].next_multiple_of(ROW_ALIGNMENT)];
    sums.fill(0.0);
    dispatch!(cpu.level, simd => for row in 0..gradient.shape[0] {
        add_row(simd, stage, gradient, row, sums);
    });
}
