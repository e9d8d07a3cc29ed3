//! Deciding how many members train, and whether and by which rule they hold out rows.

use klassa_data::FoldAssignment;

use super::inputs::{FitInputs, Stage};
use crate::{
    held_out::Split,
    settings::{DataShape, DefaultHyperparameters, EnsembleConfig, Mlp},
};

/// The default fraction of the rows that validation on later rows holds out.
const LATER_ROW_FRACTION: f64 = 0.2;

/// No member of the default model trains on the held-out rows of streamed data, so they are only this
/// fraction, unless that is fewer than `MIN_STREAMED_ROW_COUNT`.
const STREAMED_FRACTION: f64 = 0.03;
const MIN_STREAMED_ROW_COUNT: f64 = 1500.0;

/// The ensemble of a fit, and the kind of its validation rows.
#[derive(Clone)]
pub(crate) struct ValidationPlan {
    pub ensemble: EnsembleConfig,
    pub split: Split,
    /// The folds of the warm-start model, which this fit keeps.
    pub inherited_folds: Option<FoldAssignment>,
    /// Whether the warm-start model may have trained on any of the training data.
    pub is_contaminated: bool,
}

impl ValidationPlan {
    pub fn new(
        settings: &Mlp,
        inputs: &FitInputs<'_>,
        defaults: Option<DefaultHyperparameters>,
        shape: DataShape,
        is_streamed: bool,
    ) -> Self {
        let (data, is_format_1) = (&inputs.training, inputs.resumed_encoder.is_some());
        let split =
            if inputs.validation.is_some() { Split::ValidationSet } else { data.get_split() };
        let mut ensemble = settings.resolve_ensemble(defaults, shape.row_count);
        if !is_format_1 {
            ensemble = ensemble.limit_held_out_rows(settings, shape);
            if is_streamed
                && defaults.is_some()
                && settings.valid_fraction.is_none()
                && split == Split::RandomRows
            {
                let fraction =
                    STREAMED_FRACTION.max(MIN_STREAMED_ROW_COUNT / shape.row_count as f64);
                ensemble.validation_fraction = ensemble.validation_fraction.min(fraction);
            }
        }
        let is_shared = settings.valid_fraction.is_some() || split == Split::ValidationSet;
        if let Stage::Scoring { member_count } = inputs.stage {
            ensemble =
                ensemble.for_scoring(member_count, !is_streamed && split != Split::LaterRows);
        }
        let is_shared = is_shared && !ensemble.holds_out_all_rows;
        // Streamed members read the same shards, so they have the same validation rows.
        if is_shared || is_streamed || split == Split::LaterRows || inputs.warm_start.is_some() {
            ensemble.min_fold_count = None;
        }
        match (split, inputs.stage) {
            (Split::ValidationSet, _) | (_, Stage::Refit) => {
                ensemble = ensemble.without_validation()
            }
            (Split::LaterRows, _) => {
                ensemble.validation_fraction = settings.valid_fraction.unwrap_or(LATER_ROW_FRACTION)
            }
            _ => {}
        }
        let mut plan = Self { ensemble, split, inherited_folds: None, is_contaminated: false };
        let is_validated = split == Split::ValidationSet || plan.holds_out_rows();
        if !is_validated && inputs.stage != Stage::Refit {
            plan.ensemble = ensemble.without_variants();
        }
        if let Some(model) = inputs.warm_start {
            (plan.ensemble.variant_count, plan.ensemble.member_count) = (1, model.member_count);
            if plan.ensemble.validation_fraction > 0.0 && !is_format_1 {
                plan.inherit_folds(settings, model.folds, is_streamed, inputs.is_default_model);
            }
            plan.is_contaminated = plan.inherited_folds.is_none() && split != Split::ValidationSet;
        }
        plan
    }

    /// Keeps the `folds` of a warm-start model if this fit can hold out the same rows.
    fn inherit_folds(
        &mut self,
        settings: &Mlp,
        folds: Option<&FoldAssignment>,
        is_streamed: bool,
        is_default_model: bool,
    ) {
        let is_repeatable = |folds: &&FoldAssignment| {
            let has_same_keys =
                self.split == if folds.is_grouped { Split::NewGroups } else { Split::RandomRows };
            let has_same_fraction =
                |fraction| folds.fold_count == 1 && fraction == folds.fold_fraction;
            has_same_keys
                && settings.valid_fraction.is_none_or(has_same_fraction)
                && (!is_streamed || folds.fold_count == 1)
        };
        self.inherited_folds = folds.filter(is_repeatable).cloned();
        // Rows that the model has trained on would select its initial weights. The default model
        // needs no early stopping, since its schedule ends.
        if self.inherited_folds.is_none() && is_default_model && settings.valid_fraction.is_none() {
            self.ensemble = self.ensemble.without_validation();
        }
    }

    /// Returns whether rows of the training data are held out.
    pub fn holds_out_rows(&self) -> bool {
        self.ensemble.min_fold_count.is_some() || self.ensemble.validation_fraction > 0.0
    }
}
