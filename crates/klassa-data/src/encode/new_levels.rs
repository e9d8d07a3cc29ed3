//! Extending an encoder with the categories or the sparse features of new training data.

use std::collections::BTreeSet;

use super::{
    categorical::{CategoryCounts, MAX_EMBEDDED_LEVEL_COUNT},
    coding::{Coding, MAX_ONE_HOT_LEVEL_COUNT},
    encoder::Encoder,
    training_rows::TrainingRows,
};
use crate::{
    error::Result,
    features::Features,
    vocabulary::{Vocabulary, group_spellings, merge_spellings},
};

/// The values that an encoder may add levels for. Those of a file's chunks can be merged.
#[derive(Clone, Debug, Default)]
pub struct LevelCounts {
    /// The frequencies in each categorical column, with its index.
    categories: Vec<(usize, CategoryCounts)>,
    /// The sparse features that occur and have no input.
    new_features: BTreeSet<u32>,
}

impl LevelCounts {
    /// Adds the counts of later rows.
    pub fn merge(&mut self, other: Self) {
        self.categories
            .iter_mut()
            .zip(other.categories)
            .for_each(|((_, counts), (_, other))| counts.merge(other));
        self.new_features.extend(other.new_features);
    }
}

impl Encoder {
    /// Counts the values of the categorical columns in `rows`.
    pub fn count_levels(
        &self,
        features: &Features<'_>,
        rows: TrainingRows<'_>,
    ) -> Result<LevelCounts> {
        if self.used_features.is_some() {
            let new_features = self.bind_features(features)?.list_new_features(rows.indices);
            return Ok(LevelCounts { new_features, categories: Vec::new() });
        }
        let Some(table) = features.as_table() else { return Ok(LevelCounts::default()) };
        let row_encoder = self.bind_features(features)?;
        let bindings =
            row_encoder.bindings.iter().filter(|binding| binding.coding.get_levels().is_some());
        let counts = bindings.map(|binding| {
            let cells = &table.columns[binding.source_index];
            (binding.encoder_index, CategoryCounts::collect(cells, rows, &binding.missing_values))
        });
        Ok(LevelCounts { categories: counts.collect(), new_features: BTreeSet::new() })
    }

    /// Returns a copy in which each categorical column also has the new values in `counts`. They
    /// follow the existing levels, and the columns keep their order.
    #[must_use]
    pub fn add_levels(&self, counts: &LevelCounts) -> Self {
        if let Some(features) = &self.used_features {
            return self.clone().with_used_features(
                features.iter().chain(&counts.new_features).copied().collect(),
            );
        }
        let mut columns = self.columns().to_vec();
        for (index, counts) in &counts.categories {
            let (levels, min_count, max_level_count) = match &mut columns[*index].coding {
                Coding::Words { levels, .. } => (levels, 1, MAX_ONE_HOT_LEVEL_COUNT),
                Coding::Embedded { levels, .. } => (levels, 2, MAX_EMBEDDED_LEVEL_COUNT),
                _ => continue,
            };
            let mut frequencies = counts.list_frequencies();
            frequencies.retain(|frequency| levels.find(&frequency.value).is_none());
            let frequencies =
                merge_spellings(group_spellings(frequencies, |value| levels.create_key(value)));
            let new_levels = frequencies
                .into_iter()
                .filter(|level| level.count >= min_count)
                .map(|level| level.value);
            let values =
                levels.iter().cloned().chain(new_levels).take(max_level_count.max(levels.len()));
            *levels = Vocabulary::new(values.collect(), levels.rule());
        }
        let mut encoder = Self::with_input_order(
            self.matching,
            columns,
            self.knot_count(),
            self.input_order.clone(),
        );
        encoder.missing_values = self.missing_values.clone();
        encoder.set_target_encoding(self.target_encoding().clone());
        encoder
    }
}
