//! The optimiser update rules, applied in place to row slices.

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, View, ViewMut,
    gemm::{OutputBlock, RowGroup},
    math::{Vector, lane_count, load, splat, store, vector_offsets},
    prefetch::{prefetch, prefetch_for_write},
    view::ColumnsMut,
};
use crate::{Step, UpdateRule};

/// Decaying values are flushed to zero or clamped at this magnitude. Those of a dead unit would
/// otherwise become subnormal, which is about 100 times slower on many processors.
const FLUSH_THRESHOLD: f32 = 1e-30;

/// The prefetch distance in the update with a stored gradient.
const PREFETCH_ROW_COUNT: usize = 6;

/// Cost of updating one weight, in multiply-adds.
pub const WORK_PER_ELEMENT: usize = 24;

pub(crate) struct ParameterView<'a> {
    pub value: ViewMut<'a>,
    pub moments: [Option<ViewMut<'a>>; 2],
    pub step: Step,
    /// For a sparse gradient, the distinct row of `value` for each gradient row.
    pub touched_rows: Option<&'a [u32]>,
}

pub(crate) fn update_parameter(cpu: &mut Cpu, gradient: View<'_>, parameter: ParameterView<'_>) {
    let ([row_count, column_count], level) = (gradient.shape, cpu.level);
    assert_eq!(gradient.shape, parameter.gradient_shape());
    let columns = 0..column_count.next_multiple_of(cpu.lane_count());
    cpu.split_rows(row_count, column_count * WORK_PER_ELEMENT, |rows| {
        let next_block = OutputBlock {
            rows: rows.start + PREFETCH_ROW_COUNT..rows.end,
            columns: columns.clone(),
        };
        let (sums, stride) = (gradient.values_from_row(rows.start), gradient.stride);
        let group = RowGroup { rows, columns: columns.clone(), sums, stride, next_block };
        // SAFETY: the row ranges are disjoint, so only this thread accesses these rows.
        dispatch!(level, simd => unsafe { parameter.apply_gradient(simd, &group) });
    });
}

pub(crate) fn sum_squares(cpu: &Cpu, matrix: View<'_>) -> f64 {
    let [row_count, column_count] = matrix.shape;
    let sum_row = |row| dispatch!(cpu.level, simd => sum_slice_squares(simd, &matrix.row(row)[..column_count]));
    (0..row_count).map(sum_row).sum()
}

#[inline(always)]
fn sum_slice_squares<S: Simd>(simd: S, values: &[f32]) -> f64 {
    let mut total = splat(simd, 0.0);
    for offset in vector_offsets::<S>(values.len()) {
        total = load(simd, values, offset).mul_add(load(simd, values, offset), total);
    }
    let sum_squares_f64 =
        |values: &[f32]| values.iter().map(|&value| f64::from(value).powi(2)).sum();
    match total.reduce_sum() {
        // An exploding gradient overflows `f32`, and clipping needs its correct norm.
        f32::INFINITY => sum_squares_f64(values),
        total => {
            f64::from(total) + sum_squares_f64(values.chunks_exact(lane_count::<S>()).remainder())
        }
    }
}

#[inline(always)]
fn flush_to_zero<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    x.abs().simd_lt(FLUSH_THRESHOLD).select(splat(simd, 0.0), x)
}

impl ParameterView<'_> {
    pub fn gradient_shape(&self) -> [usize; 2] {
        [self.touched_rows.map_or(self.value.shape[0], <[u32]>::len), self.value.shape[1]]
    }

    /// Applies the optimiser step to the elements whose gradients are in `group`.
    ///
    /// # Safety
    ///
    /// No other thread may update the same elements.
    #[inline(always)]
    pub unsafe fn apply_gradient<'a, S: Simd>(&'a self, simd: S, group: &RowGroup<'_>) {
        let (rows, columns) = (group.iter_rows(), &group.columns);
        let touched_rows = self.touched_rows;
        let get_parameter_row =
            |row: usize| touched_rows.map_or(row, |touched_rows| touched_rows[row] as usize);
        // SAFETY: `touched_rows` are distinct, so the caller has exclusive access to these elements of each
        // matrix, and each is borrowed once.
        let borrow_elements = |view: ColumnsMut<'a>, row| unsafe { view.borrow_row(row) };
        let values = self.value.select_columns(columns.clone());
        // The next group's weights and moments load while its gradient is computed.
        let (prefetch_distance, prefetch_end) = match touched_rows {
            None => group.locate_next_rows(self.value.stride),
            Some(_) => (0, 0),
        };
        let get_moment = |index: usize| {
            self.moments[index]
                .as_ref()
                .expect("`moments` matches the update rule")
                .select_columns(columns.clone())
        };
        let Step { rule, learning_rate: rate, scale, l1, l2, decay, .. } = self.step;
        let (is_penalised, has_decay) = ((scale, l1, l2) != (1.0, 0.0, 0.0), decay != 0.0);

        // Applies an update rule to each vector. `$direction` reads the gradient and the named
        // moments.
        macro_rules! for_each_vector {
            (|$g:ident $(, $moment:ident: $index:literal)*| $direction:expr) => {{
                let _moment_views = [$(get_moment($index)),*] as [ColumnsMut<'_>; _];
                for (row, gradient) in rows {
                    let parameter_row = get_parameter_row(row);
                    let value = borrow_elements(values, parameter_row);
                    let mut _moments: [&mut [f32]; _] =
                        [$(borrow_elements(_moment_views[$index], parameter_row)),*];
                    let distance = if row < prefetch_end { prefetch_distance } else { 0 };
                    for offset in vector_offsets::<S>(gradient.len()) {
                        let (mut $g, mut w) =
                            (load(simd, gradient, offset), load(simd, value, offset));
                        if is_penalised {
                            $g = apply_penalties(simd, $g, w, scale, l1, l2);
                        }
                        if is_penalised || has_decay {
                            w = flush_to_zero(simd, w.mul_add(-decay, w));
                        }
                        prefetch_for_write(value, distance.wrapping_add(offset));
                        $(
                            prefetch(_moments[$index], distance.wrapping_add(offset));
                            let mut $moment = load(simd, _moments[$index], offset);
                        )*
                        let direction: Vector<S> = $direction;
                        $(store::<S>($moment, _moments[$index], offset);)*
                        store::<S>(direction.mul_add(-rate, w), value, offset);
                    }
                }
            }};
        }
        match rule {
            UpdateRule::Store => {
                let stored_gradients = get_moment(0);
                for (row, gradient) in rows {
                    let (value, stored_gradient) = (
                        borrow_elements(values, get_parameter_row(row)),
                        borrow_elements(stored_gradients, row),
                    );
                    for offset in vector_offsets::<S>(gradient.len()) {
                        let (g, w) = (load(simd, gradient, offset), load(simd, value, offset));
                        store::<S>(
                            apply_penalties(simd, g, w, scale, l1, l2),
                            stored_gradient,
                            offset,
                        );
                    }
                }
            }
            UpdateRule::Sgd => for_each_vector!(|g| g),
            UpdateRule::Momentum { momentum, nesterov } => for_each_vector!(|g, m: 0| {
                m = flush_to_zero(simd, m.mul_add(momentum, g));
                if nesterov { m.mul_add(momentum, g) } else { m }
            }),
            UpdateRule::Adam { gains, epsilon } => for_each_vector!(|g, m: 0, v: 1| {
                m = flush_to_zero(simd, (g - m).mul_add(gains[0], m));
                v = g.mul_sub(g, v).mul_add(gains[1], v).max(FLUSH_THRESHOLD);
                m / (v.sqrt() + epsilon)
            }),
            UpdateRule::Rms { decay_rate: keep, gain, epsilon } => for_each_vector!(|g, v: 0| {
                v = (g * gain).mul_add(g, v * keep).max(FLUSH_THRESHOLD);
                g / (v.sqrt() + epsilon)
            }),
            UpdateRule::Adadelta { gain, epsilon } => for_each_vector!(|g, v: 0, u: 1| {
                v = g.mul_sub(g, v).mul_add(gain, v).max(FLUSH_THRESHOLD);
                let d = g * ((u + epsilon) / (v + epsilon)).sqrt();
                u = d.mul_sub(d, u).mul_add(gain, u).max(FLUSH_THRESHOLD);
                d
            }),
        }
    }
}

/// Returns `scale`·`gradient` + `l1`·sign(`weights`) + `l2`·`weights`.
#[inline(always)]
pub(super) fn apply_penalties<S: Simd>(
    simd: S,
    gradient: Vector<S>,
    weights: Vector<S>,
    scale: f32,
    l1: f32,
    l2: f32,
) -> Vector<S> {
    let l1_gradient =
        weights.simd_eq(0.0).select(splat(simd, 0.0), splat(simd, l1).copysign(weights));
    gradient.mul_add(scale, weights.mul_add(l2, l1_gradient))
}
