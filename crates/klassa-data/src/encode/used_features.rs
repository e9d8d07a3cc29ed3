//! Giving network inputs only to the sparse features that occur in training.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::encoder::Encoder;
use crate::schema::ColumnMatching;

/// With up to this many features, each has an input whether it occurs or not.
const MAX_FULL_FEATURE_COUNT: usize = 1 << 16;

/// Feature indices from 0, in the order of their inputs.
pub(super) type FeatureSet = IndexSet<u32, RandomState>;

impl Encoder {
    /// Returns the number of columns in the features, used or not.
    pub fn count_features(&self) -> usize {
        match self.matching {
            ColumnMatching::Passthrough { column_count, .. } => column_count,
            _ => self.columns.len(),
        }
    }

    /// Returns the index of each input's feature, unless every feature has an input.
    pub fn list_used_features(&self) -> Option<Vec<u32>> {
        self.used_features.as_ref().map(|features| features.iter().copied().collect())
    }

    /// Returns a copy of a wide passthrough encoder that has only one input, for feature 0, until
    /// [`Encoder::add_levels`] adds more. Returns `None` for any other encoder.
    pub fn without_features(&self) -> Option<Self> {
        (self.columns.is_empty() && self.count_features() > MAX_FULL_FEATURE_COUNT)
            .then(|| self.clone().with_used_features(FeatureSet::from_iter([0])))
    }

    pub(super) fn with_used_features(mut self, features: FeatureSet) -> Self {
        self.layout.direct_count = features.len();
        self.used_features = Some(Arc::new(features));
        self
    }

    /// Sets stored `features`. Returns an error if they do not match the columns.
    pub(super) fn load_used_features(self, features: &[u32]) -> Result<Self, String> {
        let (set, count) =
            (features.iter().copied().collect::<FeatureSet>(), self.count_features());
        let is_valid = self.columns.is_empty()
            && set.len() == features.len()
            && set.iter().all(|&feature| (feature as usize) < count);
        match is_valid {
            true => Ok(self.with_used_features(set)),
            false => {
                Err("`features` must be distinct indices under the `width` of `as_given`".into())
            }
        }
    }

    /// Returns the input of a passthrough encoder's `feature`, if it has one.
    pub(super) fn find_feature_input(&self, feature: u32) -> Option<u32> {
        match &self.used_features {
            Some(features) => features.get_index_of(&feature).map(|input| input as u32),
            None => Some(feature),
        }
    }

    /// Returns the feature of a passthrough encoder's `input`.
    pub(super) fn get_input_feature(&self, input: usize) -> usize {
        self.used_features.as_ref().map_or(input, |features| features[input] as usize)
    }
}
