//! The cross-entropy with its gradient, its sums over a pass, and the calibrated loss.

use cubecl::prelude::*;

use super::{
    buffer::{Buffer, Gpu, VECTOR_SIZE, View},
    intrinsics::{
        Vec4, get_cube_index, get_member_index, locate_record, read_float, reduce_cube, splat,
    },
    launch::{Grid, build_launch},
    queue::{enqueue_launch, flush_queue},
};
use crate::{
    DeviceError, PassScores, TargetSelection,
    calibration::{EARLY_STOPPING_LOGIT_COUNT, EARLY_STOPPING_ROUND_COUNT, TEMPERATURE_RANGE},
};

/// Rows that one cube scores.
const BLOCK_ROW_COUNT: usize = 64;
const CALIBRATION_UNIT_COUNT: usize = 256;

/// A member's row count, first kept row and label smoothing.
const HEADER_LEN: usize = 3;

const MIN_TEMPERATURE: f32 = TEMPERATURE_RANGE[0];
const MAX_TEMPERATURE: f32 = TEMPERATURE_RANGE[1];

/// −ln of `f32::MIN_POSITIVE`, at which the host also caps a row's calibrated loss.
const MAX_ROW_LOSS: f32 = 87.336_55;

/// One unit for each row. A member's record is its header, then each row's label, then with
/// `weight_count` above 0 each row's weight.
///
/// `totals` has a vector for each class in each block of rows: the weight, the correct weight and
/// both weighted cross-entropies. Only one unit adds to a vector, so the sums are reproducible.
/// With `kept_row_count` above 0, each row's logits, label and weight are copied to `kept_rows`.
#[cube(launch_unchecked)]
fn cross_entropy_kernel(
    records: &[u32],
    slot: usize,
    logits: &[f32],
    deltas: &mut [f32],
    totals: &mut [Vec4<f32>],
    kept_rows: &mut [f32],
    row_count: usize,
    class_count: usize,
    weight_count: usize,
    block_count: usize,
    kept_row_count: usize,
) {
    let (unit, block, member) = (UNIT_POS as usize, get_cube_index(), get_member_index());
    let (row, stride) = (block * BLOCK_ROW_COUNT + unit, class_count.div_ceil(4) * 4);
    let record = locate_record(records, slot, HEADER_LEN + row_count + weight_count);
    let (member_row_count, start) = (records[record] as usize, (member * row_count + row) * stride);
    let mut label = class_count;
    let mut scores = splat(0.0);
    let mut first_zero_class = 0usize;
    if row < member_row_count {
        label = records[record + HEADER_LEN + row] as usize;
        let mut weight = 1.0f32;
        if weight_count > 0 {
            weight = read_float(records, record + HEADER_LEN + row_count + row);
        }
        let mut maximum = logits[start];
        let mut prediction = 0usize;
        for class in 1..class_count {
            if logits[start + class] > maximum {
                maximum = logits[start + class];
                prediction = class;
            }
        }
        let mut total = 0.0f32;
        let mut logit_sum = 0.0f32;
        for class in 0..class_count {
            total += (logits[start + class] - maximum).exp();
            logit_sum += logits[start + class] - maximum;
        }
        scores.insert(0usize, 1.0);
        scores.insert(1usize, select(prediction == label, 1.0f32, 0.0f32));
        scores.insert(2usize, total.ln() + (maximum - logits[start + label]));
        scores.insert(3usize, total.ln() - logit_sum / class_count as f32);
        scores *= splat(weight);

        let (smoothing, scale) =
            (read_float(records, record + 2), weight / member_row_count as f32);
        for class in 0..class_count {
            let target =
                smoothing / class_count as f32 + select(class == label, 1.0 - smoothing, 0.0);
            let probability = (logits[start + class] - maximum).exp() / total;
            deltas[start + class] = (probability - target) * scale;
        }
        first_zero_class = class_count;
        if kept_row_count > 0 {
            let kept_row = member * kept_row_count + records[record + 1] as usize + row;
            let kept_start = kept_row * (class_count + 2);
            for class in 0..class_count {
                kept_rows[kept_start + class] = logits[start + class] - maximum;
            }
            kept_rows[kept_start + class_count] = logits[start + label] - maximum;
            kept_rows[kept_start + class_count + 1] = weight;
        }
    }
    if row < row_count {
        for class in first_zero_class..stride {
            deltas[start + class] = 0.0;
        }
    }

    let mut block_labels = Shared::<[u32]>::new_slice(BLOCK_ROW_COUNT);
    let mut block_scores = Shared::<[Vec4<f32>]>::new_slice(BLOCK_ROW_COUNT);
    block_labels[unit] = label as u32;
    block_scores[unit] = scores;
    sync_cube();
    let mut sum = splat(0.0);
    let mut last_unit = 0usize;
    for other in 0..BLOCK_ROW_COUNT {
        let is_same_class = block_labels[other] == label as u32;
        sum += select(is_same_class, block_scores[other], splat(0.0));
        last_unit = select(is_same_class, other, last_unit);
    }
    if unit == last_unit && label < class_count {
        totals[(member * block_count + block) * class_count + label] += sum;
    }
}

/// One cube for each member, whose record is its row count. It computes `calibrated_loss` from the
/// rows that [`cross_entropy_kernel`] kept, whose largest logit is 0.
#[cube(launch_unchecked)]
fn calibration_kernel(
    records: &[u32],
    slot: usize,
    kept_rows: &[f32],
    losses: &mut [f32],
    class_count: usize,
    kept_row_count: usize,
) {
    let (unit, member) = (UNIT_POS as usize, get_member_index());
    let row_count = records[locate_record(records, slot, 1)] as usize;
    let smoothing = 1.0 / ((row_count + 1) as f32 * class_count as f32);
    let sample_stride = (row_count * class_count).div_ceil(EARLY_STOPPING_LOGIT_COUNT).max(1);
    let mut scratch = Shared::<[Vec4<f32>]>::new_slice(CALIBRATION_UNIT_COUNT);
    let mut low = MIN_TEMPERATURE.runtime();
    let mut high = MAX_TEMPERATURE.runtime();
    // Each round but the last halves the range by the sign of the slope, on a sample of the rows.
    for round in 0..EARLY_STOPPING_ROUND_COUNT + 1 {
        let is_last_round = round == EARLY_STOPPING_ROUND_COUNT;
        let (temperature, stride) = ((low * high).sqrt(), select(is_last_round, 1, sample_stride));
        let mut sums = splat(0.0);
        for sample in range_stepped(unit, row_count.div_ceil(stride), CALIBRATION_UNIT_COUNT) {
            let start = (member * kept_row_count + sample * stride) * (class_count + 2);
            let label_logit = kept_rows[start + class_count];
            let mut total = 0.0f32;
            let mut weighted_margins = 0.0f32;
            let mut margin_sum = 0.0f32;
            for class in 0..class_count {
                let logit = kept_rows[start + class];
                let odds = (logit / temperature).exp();
                total += odds;
                weighted_margins += odds * (logit - label_logit);
                margin_sum += logit - label_logit;
            }
            let loss = total.ln() - label_logit / temperature;
            let mut terms = splat(1.0);
            terms.insert(1usize, weighted_margins / total - smoothing * margin_sum);
            terms.insert(2usize, select(loss > MAX_ROW_LOSS, MAX_ROW_LOSS, loss));
            sums += terms * splat(kept_rows[start + class_count + 1]);
        }
        let totals = reduce_cube(&mut scratch, sums, CALIBRATION_UNIT_COUNT, false);
        if totals.extract(1usize) > 0.0 {
            low = temperature;
        } else {
            high = temperature;
        }
        if is_last_round && unit == 0 {
            losses[member] = totals.extract(2usize) / totals.extract(0usize);
        }
    }
}

/// The scores of a pass, accumulated on the device.
#[derive(Debug)]
pub struct DeviceScores {
    totals: Buffer,
    block_count: usize,
    class_count: usize,
    /// Rows scored so far, for each member.
    row_counts: Vec<usize>,
    calibration: Option<Calibration>,
}

#[derive(Debug)]
struct Calibration {
    kept_rows: Buffer,
    /// Capacity in rows, for each member.
    kept_row_count: usize,
    losses: Buffer,
}

impl DeviceScores {
    /// With `calibration_row_count`, passes of up to that many rows also get their calibrated loss.
    pub fn new(
        gpu: &Gpu,
        member_count: usize,
        [max_batch_size, class_count]: [usize; 2],
        calibration_row_count: Option<usize>,
    ) -> Self {
        let block_count = max_batch_size.div_ceil(BLOCK_ROW_COUNT);
        let calibration = calibration_row_count.map(|kept_row_count| Calibration {
            kept_rows: Buffer::allocate(gpu, member_count * kept_row_count * (class_count + 2)),
            kept_row_count,
            losses: Buffer::allocate(gpu, member_count),
        });
        let totals = Buffer::allocate(gpu, member_count * block_count * class_count * VECTOR_SIZE);
        let row_counts = vec![0; member_count];
        let mut scores = Self { totals, block_count, class_count, row_counts, calibration };
        scores.reset();
        scores
    }

    fn reset(&mut self) {
        self.totals.upload(0, vec![0.0f32; self.totals.capacity()]);
        self.row_counts.fill(0);
    }

    /// Scores a batch, and writes the gradient to `delta`. It is 0 past a member's last row.
    pub fn add_batch<'a>(
        &mut self,
        logits: View<'_>,
        targets: impl Iterator<Item = TargetSelection<'a>> + Clone,
        smoothing: f32,
        delta: View<'_>,
    ) {
        let (member_count, row_count) = (self.row_counts.len(), logits.row_count);
        let Self { totals, block_count, class_count, .. } = &*self;
        let (block_count, class_count) = (*block_count, *class_count);
        logits.assert_shape(member_count, [row_count, class_count]);
        delta.assert_shape(member_count, [row_count, class_count]);
        assert!(row_count <= block_count * BLOCK_ROW_COUNT);
        assert_eq!(targets.clone().count(), member_count);

        let is_weighted = targets.clone().any(|target| target.weights.is_some());
        let weight_count = if is_weighted { row_count } else { 0 };
        let (logits, deltas) = (logits.buffer, delta.buffer);
        let (kept_rows, kept_row_count) = (self.calibration.as_ref())
            .map_or((deltas, 0), |calibration| {
                (&calibration.kept_rows, calibration.kept_row_count)
            });
        let cube_count = row_count.div_ceil(BLOCK_ROW_COUNT);
        let launch = build_launch!(
            cross_entropy_kernel,
            Grid { cube_count, unit_count: BLOCK_ROW_COUNT, member_count },
            [logits, deltas, totals, kept_rows],
            [row_count, class_count, weight_count, block_count, kept_row_count],
        );
        enqueue_launch(launch, |record| {
            for (target, scored_count) in targets.zip(&mut self.row_counts) {
                let (rows, first_row) = (target.rows, *scored_count);
                *scored_count += rows.len();
                assert!(rows.len() <= row_count);
                assert!(kept_row_count == 0 || *scored_count <= kept_row_count);
                record.extend([rows.len() as u32, first_row as u32, smoothing.to_bits()]);
                let start = record.len();
                record.extend(rows.iter().map(|&row| target.labels[row]));
                assert!(record[start..].iter().fold(0, |a, &b| b.max(a)) < class_count as u32);
                record.resize(start + row_count, 0);
                if is_weighted {
                    record.extend(rows.iter().map(|&row| target.get_weight(row).to_bits()));
                    record.resize(start + 2 * row_count, 0);
                }
            }
        });
    }

    fn launch_calibration(&self) {
        let Some(Calibration { kept_rows, kept_row_count, losses }) = &self.calibration else {
            return;
        };
        let (class_count, kept_row_count) = (self.class_count, *kept_row_count);
        let member_count = self.row_counts.len();
        let launch = build_launch!(
            calibration_kernel,
            Grid { cube_count: 1, unit_count: CALIBRATION_UNIT_COUNT, member_count },
            [kept_rows, losses],
            [class_count, kept_row_count],
        );
        enqueue_launch(launch, |record| {
            record.extend(self.row_counts.iter().map(|&row_count| row_count as u32));
        });
    }

    /// Returns each member's scores in each of `passes` with one read, and resets the passes.
    pub fn take_scores(passes: Vec<&mut Self>) -> Result<Vec<Vec<PassScores>>, DeviceError> {
        passes.iter().for_each(|pass| pass.launch_calibration());
        flush_queue();
        let buffers = passes.iter().flat_map(|pass| {
            let losses = pass.calibration.as_ref().map(|calibration| &calibration.losses);
            [&pass.totals].into_iter().chain(losses)
        });
        let prefixes: Vec<_> = buffers.map(|buffer| (buffer, buffer.capacity())).collect();
        let bytes = passes[0].totals.gpu().read_buffers(&prefixes)?;
        let mut results = bytes.iter().map(|bytes| f32::from_bytes(bytes));
        let collect_scores = |pass: &mut Self| {
            let totals = results.next().expect("the totals were read").as_chunks::<VECTOR_SIZE>().0;
            let losses = pass.calibration.as_ref().and_then(|_| results.next());
            pass.reset();
            let members = totals.chunks(pass.block_count * pass.class_count).enumerate();
            let sum_blocks = |(member, totals): (usize, &[[f32; VECTOR_SIZE]])| {
                let mut scores = PassScores::new(pass.class_count);
                for (class, sums) in (0..pass.class_count).cycle().zip(totals) {
                    scores.add_sums(class, sums.map(f64::from));
                }
                scores.calibrated_loss = losses.map(|losses| losses[member].into());
                scores
            };
            members.map(sum_blocks).collect()
        };
        Ok(passes.into_iter().map(collect_scores).collect())
    }
}
