//! Temperature scaling of one candidate, and its predictions for the held-out rows.

use std::num::NonZero;

use klassa_data::parallel;
use klassa_kernels::{Adapter, fit_temperature, softmax_rows};
use klassa_model::Model;
use klassa_train::{BatchRows, ValidationPart};

use super::candidate::{ValidationScores, average_logits};
use crate::{
    error::Result,
    inference::{Ensemble, OutputKind},
    prepare::{PreparedData, ValidationSet},
    settings::{Choices, Trial},
};

/// The properties of a training loop that its classifier records, besides those of the data.
#[derive(Clone)]
pub(crate) struct TrainingContext {
    pub prediction_device: burn::tensor::Device,
    pub training_adapter: Adapter,
    pub thread_limit: Option<NonZero<usize>>,
    pub choices: Choices,
    /// One for each consecutive group of members. A temperature is kept if no validation rows
    /// determine one.
    pub trials: Vec<Trial>,
}

/// The raw logits of the members that hold out one part of the validation rows.
struct PartLogits<'a> {
    set: &'a ValidationSet<'a>,
    row_indices: &'a [usize],
    /// A row-major rows × classes matrix for each member.
    member_logits: Vec<Vec<f32>>,
}

/// Calibrates and scores the members of one epoch.
pub(super) struct Calibrator<'a> {
    pub data: &'a PreparedData<'a>,
    pub context: &'a TrainingContext,
    /// Whether that epoch is later than the best.
    pub is_overfitted: bool,
}

impl<'a> Calibrator<'a> {
    /// Returns the temperature of `ensemble`, if one is fitted, and its predictions for `parts`.
    pub fn score_members<M: Model>(
        &self,
        ensemble: &Ensemble<M>,
        parts: Vec<ValidationPart<M>>,
    ) -> Result<(Option<f32>, ValidationScores)> {
        let kept_logits: Vec<_> = (parts.iter())
            .map(|part| self.compute_part_logits(ensemble, &part.member_indices, part))
            .collect::<Result<_>>()?;
        let temperature = self.fit_temperature(kept_logits.iter());
        let mut scores =
            ValidationScores { is_overfitted: self.is_overfitted, ..ValidationScores::default() };
        for (part, logits) in parts.iter().zip(&kept_logits) {
            let probabilities = self.compute_label_probabilities(logits, temperature);
            scores.label_probabilities.extend(&probabilities);
            scores.part_ends.push(scores.label_probabilities.len());
            if !self.data.copy_agreements.is_empty() {
                let member_index = (part.member_indices[0] + 1) % ensemble.members().len();
                let (member, rows) = ((ensemble, member_index), logits.row_indices);
                let probabilities = self.score_copies(member, temperature, rows, probabilities)?;
                scores.repeated_probabilities.extend(probabilities);
            }
        }
        let parts: Vec<_> = (parts.into_iter().zip(kept_logits))
            .map(|(part, logits)| self.select_logits(part, logits))
            .collect::<Result<_>>()?;
        for (index, part) in parts.iter().enumerate() {
            let temperature =
                self.fit_temperature(parts[..index].iter().chain(&parts[index + 1..]));
            scores.held_out_logits.extend(self.average_members(part, temperature));
        }
        Ok((temperature.map(|value| value.get_temperature(ensemble.members().len())), scores))
    }

    /// Returns the `probabilities` of `rows`, with those of the rows that have copies replaced by the
    /// prediction of a member that trained on them.
    fn score_copies<M: Model>(
        &self,
        (ensemble, member_index): (&Ensemble<M>, usize),
        temperature: Option<Calibration>,
        rows: &[usize],
        mut probabilities: Vec<f32>,
    ) -> Result<Vec<f32>> {
        let (copied_rows, targets): (Vec<_>, Vec<_>) = (rows.iter().zip(&mut probabilities))
            .filter_map(|(&row, target)| Some((row, (target, self.data.copy_agreements.get(row)?))))
            .unzip();
        let set = &self.data.validation_sets[self.data.get_fold(member_index)];
        let logits = self.compute_logits(ensemble, &[member_index], set, &copied_rows)?;
        let predictions = self.compute_label_probabilities(&logits, temperature);
        for ((target, agreement), prediction) in targets.into_iter().zip(predictions) {
            // An overfitted network may have memorised the row's own label. The label of a new copy
            // is no more predictable than the copies' agreement.
            *target = if self.is_overfitted { prediction.min(agreement) } else { prediction };
        }
        Ok(probabilities)
    }

    fn compute_label_probabilities(
        &self,
        part: &PartLogits<'_>,
        temperature: Option<Calibration>,
    ) -> Vec<f32> {
        let (mut values, class_count) =
            (self.average_members(part, temperature), self.data.classes.len());
        softmax_rows(&mut values, class_count);
        let rows = values.chunks(class_count).zip(part.row_indices);
        rows.map(|(values, &row)| values[part.set.rows.labels[row] as usize]).collect()
    }

    fn average_members(&self, part: &PartLogits<'_>, temperature: Option<Calibration>) -> Vec<f32> {
        let temperature =
            temperature.map_or(1.0, |value| value.get_temperature(part.member_logits.len()));
        average_logits(
            part.member_logits.iter().map(Vec::as_slice),
            temperature,
            self.data.classes.len(),
        )
    }

    /// Runs the members of `ensemble` at `member_indices` on the rows of `part`.
    fn compute_part_logits<M: Model>(
        &self,
        ensemble: &Ensemble<M>,
        member_indices: &[usize],
        part: &ValidationPart<M>,
    ) -> Result<PartLogits<'a>> {
        let set = &self.data.validation_sets[self.data.get_fold(part.member_indices[0])];
        let row_indices = &set.rows.row_indices[part.positions.clone()];
        self.compute_logits(ensemble, member_indices, set, row_indices)
    }

    /// Runs the members of `ensemble` at `member_indices` on `row_indices`, with the inputs of `set`.
    fn compute_logits<'r, M: Model>(
        &self,
        ensemble: &Ensemble<M>,
        member_indices: &[usize],
        set: &'r ValidationSet<'r>,
        row_indices: &'r [usize],
    ) -> Result<PartLogits<'r>> {
        let source = BatchRows {
            features: &set.features,
            overrides: set.overrides.as_ref(),
            rows: row_indices,
        };
        let thread_count = parallel::resolve_thread_count(self.context.thread_limit);
        let run_member = |&index: &usize| {
            let row_count = row_indices.len();
            Ok(ensemble
                .compute_member_outputs(
                    index,
                    &source,
                    row_count,
                    OutputKind::Logits,
                    thread_count,
                )?
                .0)
        };
        let member_logits = member_indices.iter().map(run_member).collect::<Result<_>>()?;
        Ok(PartLogits { set, row_indices, member_logits })
    }

    /// Returns the logits of `part` at the epoch that the other parts select.
    fn select_logits<M: Model>(
        &self,
        mut part: ValidationPart<M>,
        kept_logits: PartLogits<'a>,
    ) -> Result<PartLogits<'a>> {
        let Some(models) = part.models.take() else { return Ok(kept_logits) };
        let member_indices: Vec<_> = (0..models.len()).collect();
        let ensemble =
            Ensemble::new(models, 1.0).move_to_device(&self.context.prediction_device)?;
        self.compute_part_logits(&ensemble, &member_indices, &part)
    }

    /// Fits the temperature of one member on `parts`. A plain network has none.
    fn fit_temperature<'p>(
        &self,
        parts: impl Iterator<Item = &'p PartLogits<'p>>,
    ) -> Option<Calibration> {
        self.context.choices.effort?;
        let (mut logits, mut targets) = (Vec::new(), Vec::new());
        let class_weights = self.data.class_weights.as_deref();
        for PartLogits { set, row_indices, member_logits } in parts {
            let get_target =
                |&row: &usize| (set.rows.labels[row], set.rows.get_loss_weight(row, class_weights));
            for values in member_logits {
                logits.extend_from_slice(values);
                targets.extend(row_indices.iter().map(get_target));
            }
        }
        (!targets.is_empty()).then(|| {
            let (temperature, log_loss) =
                fit_temperature(&logits, self.data.classes.len(), &targets);
            // Beside calibrated networks, overconfident ones do best if they are corrected only halfway.
            let temperature =
                if self.is_overfitted { temperature.min(temperature.sqrt()) } else { temperature };
            Calibration { temperature, log_loss: log_loss as f32 }
        })
    }
}

/// The optimal temperature of one network, and its log-loss at that temperature.
#[derive(Clone, Copy)]
struct Calibration {
    temperature: f32,
    log_loss: f32,
}

impl Calibration {
    /// Returns the temperature of the mean of `member_count` networks.
    fn get_temperature(self, member_count: usize) -> f32 {
        self.temperature / compute_sharpening_factor(self.log_loss, member_count)
    }
}

/// Returns the factor on the logits of `member_count` averaged networks, each with this `log_loss`.
///
/// Averaging reduces confidence, which the out-of-fold logits of single networks cannot measure.
/// The effect is largest where the loss is small, since that loss is mostly variance.
pub(super) fn compute_sharpening_factor(log_loss: f32, member_count: usize) -> f32 {
    if member_count > 1 { 1.03 + 0.25 / (1.0 + log_loss / 0.07) } else { 1.0 }
}
