//! Activations and dropout in kernels, and their encoding in a record.

use cubecl::prelude::*;

use super::intrinsics::{Vec4, read_float, splat};
use crate::{Activation, Dropout, Transfer};

/// Words of an encoded [`Transfer`].
pub const TRANSFER_LEN: usize = 4;

const RELU: u32 = Activation::Relu as u32;
const TANH: u32 = Activation::Tanh as u32;
const SELU: u32 = Activation::Selu as u32;
const SELU_SLOPE: f32 = Activation::SELU_COEFFICIENTS[0];
const SELU_DEPTH: f32 = Activation::SELU_COEFFICIENTS[1];

const ROW_STEP: u32 = Dropout::ROW_COUNTER_STRIDE;
const FIRST_SHIFT: u32 = Dropout::HASH_ROUNDS[0].0;
const FIRST_MULTIPLIER: u32 = Dropout::HASH_ROUNDS[0].1;
const SECOND_SHIFT: u32 = Dropout::HASH_ROUNDS[1].0;
const SECOND_MULTIPLIER: u32 = Dropout::HASH_ROUNDS[1].1;

pub fn encode_transfer(transfer: &Transfer) -> [u32; TRANSFER_LEN] {
    let Dropout { key, threshold, scale } =
        transfer.dropout.unwrap_or(Dropout { key: 0, threshold: 0, scale: 1.0 });
    [transfer.activation as u32, key, threshold, scale.to_bits()]
}

/// One member's [`Transfer`]. A `threshold` of 0 means no dropout.
#[derive(CubeType)]
pub struct DeviceTransfer {
    activation: u32,
    key: u32,
    threshold: u32,
    scale: f32,
}

#[cube]
pub fn read_transfer(records: &[u32], start: usize) -> DeviceTransfer {
    DeviceTransfer {
        activation: records[start],
        key: records[start + 1],
        threshold: records[start + 2],
        scale: read_float(records, start + 3),
    }
}

/// Multiplies the four values from `column` on by their [`Dropout::get_factor`].
#[cube]
fn apply_dropout(
    transfer: &DeviceTransfer,
    values: Vec4<f32>,
    row: usize,
    column: usize,
) -> Vec4<f32> {
    let mut factors = splat(1.0);
    if transfer.threshold > 0 {
        #[unroll]
        for lane in 0..4usize {
            let mut hash = row as u32 * ROW_STEP + transfer.key + (column + lane) as u32;
            hash = (hash ^ (hash >> FIRST_SHIFT)) * FIRST_MULTIPLIER;
            hash = (hash ^ (hash >> SECOND_SHIFT)) * SECOND_MULTIPLIER;
            factors.insert(lane, select(hash < transfer.threshold, 0.0f32, transfer.scale));
        }
    }
    values * factors
}

/// Applies the activation and then the dropout to the four `sums` from `column` on.
#[cube]
pub fn apply_transfer(
    transfer: &DeviceTransfer,
    sums: Vec4<f32>,
    row: usize,
    column: usize,
) -> Vec4<f32> {
    // Comparisons keep a NaN, which `max` and `clamp` may drop.
    let is_negative = sums.less_than(&splat(0.0));
    let mut outputs = sums;
    if transfer.activation == RELU {
        outputs = select_many(is_negative, splat(0.0), sums);
    } else if transfer.activation == TANH {
        // Some drivers' tanh overflows long after it has reached 1.
        let limits = select_many(is_negative, splat(-15.0f32), splat(15.0));
        outputs = select_many(sums.abs().greater_than(&splat(15.0)), limits, sums).tanh();
    } else if transfer.activation == SELU {
        let negative_part = ((-sums.abs()).exp() - splat(1.0)) * splat(SELU_DEPTH);
        outputs = select_many(is_negative, negative_part, sums * splat(SELU_SLOPE));
    }
    apply_dropout(transfer, outputs, row, column)
}

/// Turns the `gradients` at the `outputs` of [`apply_transfer`] into those at its sums.
#[cube]
pub fn differentiate_transfer(
    transfer: &DeviceTransfer,
    gradients: Vec4<f32>,
    outputs: Vec4<f32>,
    row: usize,
    column: usize,
) -> Vec4<f32> {
    let mut result = apply_dropout(transfer, gradients, row, column);
    let is_inactive = outputs.less_equal(&splat(0.0));
    if transfer.activation == RELU {
        result = select_many(is_inactive, splat(0.0), result);
    } else if transfer.activation == TANH {
        let activations = outputs / splat(transfer.scale);
        result -= result * activations * activations;
    } else if transfer.activation == SELU {
        let negative_slopes = outputs / splat(transfer.scale) + splat(SELU_DEPTH);
        result *= select_many(is_inactive, negative_slopes, splat(SELU_SLOPE));
    }
    result
}
