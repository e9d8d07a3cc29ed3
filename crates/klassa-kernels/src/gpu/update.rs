//! The optimisers' update rules in kernels, and their encoding in a record.

use cubecl::prelude::*;

use super::{
    buffer::{Buffer, View},
    intrinsics::{Vec4, get_member_index, get_unit_index, locate_record, read_float, splat},
    launch::{Grid, build_launch},
    queue::enqueue_launch,
};
use crate::{Step, UpdateRule};

/// Words of an encoded [`Step`].
pub const STEP_LEN: usize = 9;

// The rules, in order of how many moments they read.
const SKIP: u32 = 0;
const STORE: u32 = 1;
const SGD: u32 = 2;
const MOMENTUM: u32 = 3;
const RMS: u32 = 4;
const ADAM: u32 = 5;
const ADADELTA: u32 = 6;

/// A parameter of every member, and each member's step.
pub struct ParameterView<'a> {
    pub value: View<'a>,
    pub moments: [Option<View<'a>>; 2],
    pub steps: &'a [Step],
}

impl<'a> ParameterView<'a> {
    /// Returns the buffers of the values and both moments, after asserting that they have `shape`.
    /// The values stand in for an absent moment, which the kernel does not access.
    pub fn get_buffers(&self, shape: [usize; 2]) -> [&'a Buffer; 3] {
        self.value.assert_shape(self.steps.len(), shape);
        let is_stored = matches!(self.steps[0].rule, UpdateRule::Store);
        for moment in self.moments.iter().flatten() {
            let row_count = if is_stored { moment.row_count } else { shape[0] };
            moment.assert_shape(self.steps.len(), [row_count, shape[1]]);
        }
        let [first, second] = self.moments.map(|moment| moment.unwrap_or(self.value).buffer);
        [self.value.buffer, first, second]
    }
}

pub fn encode_step(step: &Step) -> [u32; STEP_LEN] {
    let (rule, [first, second, epsilon]) = match step.rule {
        _ if step.is_skipped => (SKIP, [0.0; 3]),
        UpdateRule::Store => (STORE, [0.0; 3]),
        UpdateRule::Sgd => (SGD, [0.0; 3]),
        UpdateRule::Momentum { momentum, nesterov } => (MOMENTUM, [momentum, nesterov.into(), 0.0]),
        UpdateRule::Rms { decay_rate: keep, gain, epsilon } => (RMS, [keep, gain, epsilon]),
        UpdateRule::Adam { gains, epsilon } => (ADAM, [gains[0], gains[1], epsilon]),
        UpdateRule::Adadelta { gain, epsilon } => (ADADELTA, [gain, 0.0, epsilon]),
    };
    let values =
        [0.0, step.learning_rate, step.scale, step.l1, step.l2, step.decay, first, second, epsilon];
    let mut words = values.map(f32::to_bits);
    words[0] = rule;
    words
}

/// One member's [`Step`].
#[derive(CubeType)]
pub struct DeviceStep {
    rule: u32,
    rate: f32,
    scale: f32,
    l1: f32,
    l2: f32,
    decay: f32,
    first_option: f32,
    second_option: f32,
    epsilon: f32,
}

#[cube]
pub fn read_step(records: &[u32], start: usize) -> DeviceStep {
    DeviceStep {
        rule: records[start],
        rate: read_float(records, start + 1),
        scale: read_float(records, start + 2),
        l1: read_float(records, start + 3),
        l2: read_float(records, start + 4),
        decay: read_float(records, start + 5),
        first_option: read_float(records, start + 6),
        second_option: read_float(records, start + 7),
        epsilon: read_float(records, start + 8),
    }
}

/// Four values of a parameter, with their moments.
#[derive(CubeType)]
pub struct ParameterState {
    pub value: Vec4<f32>,
    pub first_moment: Vec4<f32>,
    pub second_moment: Vec4<f32>,
}

/// Loads vector `index` of a parameter, and of the moments that the rule reads.
#[cube]
pub fn load_state(
    step: &DeviceStep,
    values: &[Vec4<f32>],
    first_moments: &[Vec4<f32>],
    second_moments: &[Vec4<f32>],
    index: usize,
) -> ParameterState {
    let mut first_moment = splat(0.0);
    let mut second_moment = splat(0.0);
    if step.rule >= MOMENTUM {
        first_moment = first_moments[index];
    }
    if step.rule >= ADAM {
        second_moment = second_moments[index];
    }
    ParameterState { value: values[index], first_moment, second_moment }
}

/// Applies the step to the `state` that was loaded from `index`, and stores the result.
/// [`Rule::Store`] writes the first moment at `gradient_index` instead.
#[cube]
pub fn apply_step(
    step: &DeviceStep,
    raw_gradient: Vec4<f32>,
    state: &ParameterState,
    values: &mut [Vec4<f32>],
    first_moments: &mut [Vec4<f32>],
    second_moments: &mut [Vec4<f32>],
    index: usize,
    gradient_index: usize,
) {
    let value = state.value;
    let positive_pull = select_many(value.greater_than(&splat(0.0)), splat(step.l1), splat(0.0));
    let pull = select_many(value.less_than(&splat(0.0)), splat(-step.l1), positive_pull);
    let gradient = raw_gradient * splat(step.scale) + pull + value * splat(step.l2);
    let (first_option, second_option) = (splat(step.first_option), splat(step.second_option));
    let epsilon = splat(step.epsilon);
    let mut first = state.first_moment;
    let mut second = state.second_moment;
    let mut direction = gradient;
    if step.rule == ADAM {
        first += (gradient - first) * first_option;
        second += (gradient * gradient - second) * second_option;
        direction = first / (second.sqrt() + epsilon);
    } else if step.rule == MOMENTUM {
        first = first * first_option + gradient;
        direction = first;
        if step.second_option > 0.0 {
            direction = gradient + first * first_option;
        }
    } else if step.rule == RMS {
        first = first * first_option + gradient * gradient * second_option;
        direction = gradient / (first.sqrt() + epsilon);
    } else if step.rule == ADADELTA {
        first += (gradient * gradient - first) * first_option;
        direction = gradient * ((second + epsilon) / (first + epsilon)).sqrt();
        second += (direction * direction - second) * first_option;
    }
    if step.rule == STORE {
        first_moments[gradient_index] = gradient;
    }
    if step.rule >= SGD {
        values[index] = value - value * splat(step.decay) - direction * splat(step.rate);
    }
    if step.rule >= MOMENTUM {
        first_moments[index] = first;
    }
    if step.rule >= ADAM {
        second_moments[index] = second;
    }
}

/// [`load_state`], then [`apply_step`], for the step that starts at word `step_start`.
#[cube]
pub fn update_vector(
    records: &[u32],
    step_start: usize,
    gradient: Vec4<f32>,
    values: &mut [Vec4<f32>],
    first_moments: &mut [Vec4<f32>],
    second_moments: &mut [Vec4<f32>],
    index: usize,
    gradient_index: usize,
) {
    let step = read_step(records, step_start);
    let state = load_state(&step, &*values, &*first_moments, &*second_moments, index);
    apply_step(
        &step,
        gradient,
        &state,
        values,
        first_moments,
        second_moments,
        index,
        gradient_index,
    );
}

/// One unit for each vector of the gradient. A member's record is its step and then, if
/// `touched_row_count` is not 0, the parameter's row for each row of the gradient.
#[cube(launch_unchecked)]
fn update_kernel(
    records: &[u32],
    slot: usize,
    gradients: &[Vec4<f32>],
    values: &mut [Vec4<f32>],
    first_moments: &mut [Vec4<f32>],
    second_moments: &mut [Vec4<f32>],
    gradient_len: usize,
    vector_count: usize,
    touched_row_count: usize,
) {
    let unit_index = get_unit_index();
    if unit_index < gradient_len {
        let record = locate_record(records, slot, STEP_LEN);
        let gradient_index = get_member_index() * gradient_len + unit_index;
        let mut index = gradient_index;
        if touched_row_count > 0 {
            let row = records[record + STEP_LEN + unit_index / vector_count] as usize;
            index = row * vector_count + unit_index % vector_count;
        }
        let gradient = gradients[gradient_index];
        update_vector(
            records,
            record,
            gradient,
            values,
            first_moments,
            second_moments,
            index,
            gradient_index,
        );
    }
}

/// Updates `parameter` with a stored `gradient`. With `touched_rows` there is one member, and the
/// gradient has only those rows.
pub fn update(gradient: View<'_>, touched_rows: Option<&[u32]>, parameter: ParameterView<'_>) {
    let (member_count, shape) = (parameter.steps.len(), parameter.value.shape());
    let row_count = touched_rows.map_or(shape[0], <[u32]>::len);
    gradient.assert_shape(member_count, [row_count, shape[1]]);
    assert!(touched_rows.is_none() || member_count == 1);
    let touched_rows = touched_rows.unwrap_or_default();
    assert!(touched_rows.iter().all(|&row| (row as usize) < shape[0]));

    let (gradients, [values, first_moments, second_moments]) =
        (gradient.buffer, parameter.get_buffers(shape));
    let (vector_count, touched_row_count) = (gradient.vector_count(), touched_rows.len());
    let gradient_len = row_count * vector_count;
    let launch = build_launch!(
        update_kernel,
        Grid::cover_units(gradient_len, member_count),
        [gradients, values, first_moments, second_moments],
        [gradient_len, vector_count, touched_row_count],
    );
    enqueue_launch(launch, |record| {
        record.extend(parameter.steps.iter().flat_map(encode_step));
        record.extend(touched_rows);
    });
}
