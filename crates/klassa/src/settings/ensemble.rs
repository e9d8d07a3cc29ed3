//! The number of members of a fit, and how they hold out rows.

use super::{
    defaults::{self, DataShape, DefaultHyperparameters},
    mlp::Mlp,
    population::Population,
    variant::Variant,
};

/// The default model has at most this many members with equal hyperparameters.
const MAX_MEMBERS_PER_VARIANT: usize = 6;

/// The approximate maximum number of validation rows of one member. Larger data has more folds.
const MAX_FOLD_ROW_COUNT: usize = 20_000;

/// The memory budget never reduces the validation rows of one member below this.
const MIN_FOLD_ROW_COUNT: usize = 500;

/// The fraction of the memory budget for the held-out logits, which scoring holds about four times.
const LOGIT_MEMORY_FRACTION: f64 = 0.2;

/// The size of the ensemble and how its validation rows are selected.
#[derive(Clone, Copy)]
pub(crate) struct EnsembleConfig {
    /// The number of sets of hyperparameters.
    pub variant_count: usize,
    /// The number of members for each of them.
    pub member_count: usize,
    /// The minimum fold count, if each member is validated on a separate fold.
    pub min_fold_count: Option<usize>,
    /// The row count that a fold should not exceed.
    pub max_fold_row_count: usize,
    /// Whether the fold count stays at that minimum on large data, so that every row is in a fold.
    pub holds_out_all_rows: bool,
    /// The fraction of rows in the shared validation set, if there are no folds.
    pub validation_fraction: f64,
}

impl Mlp {
    /// Resolves the ensemble for `row_count` rows, with one fold for each member if there are several.
    pub(crate) fn resolve_ensemble(
        &self,
        defaults: Option<DefaultHyperparameters>,
        row_count: usize,
    ) -> EnsembleConfig {
        let allows_folds = row_count >= defaults::MIN_SPLIT_ROW_COUNT;
        let (variant_count, member_count) =
            match defaults.filter(|_| allows_folds && self.members.is_none()) {
                Some(defaults) => {
                    let total_count = defaults.get_member_count(&self.resolve_widths(defaults));
                    let variant_count = defaults.list_variants().len().min(total_count);
                    (variant_count, (total_count / variant_count).min(MAX_MEMBERS_PER_VARIANT))
                }
                None => (1, self.members.unwrap_or(1)),
            };
        let min_fold_count = defaults.map_or(10, DefaultHyperparameters::get_min_fold_count);
        let default_fraction =
            defaults.map_or(0.1, DefaultHyperparameters::get_validation_fraction);
        EnsembleConfig {
            max_fold_row_count: MAX_FOLD_ROW_COUNT,
            variant_count,
            member_count,
            min_fold_count: (allows_folds && member_count > 1)
                .then_some(min_fold_count.max(member_count)),
            holds_out_all_rows: false,
            validation_fraction: self.valid_fraction.unwrap_or(default_fraction),
        }
    }
}

impl EnsembleConfig {
    /// Returns the ensemble that by default holds out no more rows than `memory` has room for logits.
    pub fn limit_held_out_rows(self, settings: &Mlp, shape: DataShape) -> Self {
        let row_byte_count =
            size_of::<f32>() * shape.class_count * self.variant_count * self.member_count;
        let byte_count = LOGIT_MEMORY_FRACTION * 1e6 * settings.memory as f64;
        let row_count = ((byte_count / row_byte_count as f64) as usize).max(MIN_FOLD_ROW_COUNT);
        let default_fraction =
            self.validation_fraction.min(row_count as f64 / shape.row_count as f64);
        Self {
            max_fold_row_count: self.max_fold_row_count.min(row_count),
            validation_fraction: settings.valid_fraction.unwrap_or(default_fraction),
            ..self
        }
    }

    /// Returns the ensemble that has only the first variant, since no rows select among them.
    pub fn without_variants(self) -> Self {
        let member_count = (self.variant_count * self.member_count)
            .min(MAX_MEMBERS_PER_VARIANT)
            .max(self.member_count);
        Self { variant_count: 1, member_count, ..self }
    }

    pub fn create_population(self, defaults: Option<DefaultHyperparameters>) -> Population {
        let mut variants =
            defaults.map_or(vec![Variant::BASE], DefaultHyperparameters::list_variants);
        variants.truncate(self.variant_count);
        Population::new(variants, self.member_count)
    }

    pub fn without_validation(self) -> Self {
        Self { min_fold_count: None, validation_fraction: 0.0, ..self }
    }

    /// Returns the ensemble of a run that only scores: `member_count` members or, if `allows_folds`,
    /// by default one for each fold.
    pub fn for_scoring(self, member_count: Option<usize>, allows_folds: bool) -> Self {
        let fold_count = self.min_fold_count.unwrap_or(10);
        match member_count {
            None if allows_folds => Self {
                member_count: fold_count,
                min_fold_count: Some(fold_count),
                holds_out_all_rows: true,
                ..self
            },
            _ => Self { member_count: member_count.unwrap_or(self.member_count), ..self },
        }
    }
}
