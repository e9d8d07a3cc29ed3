//! Fitting the levels of a categorical column.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    coding::{Coding, EMBEDDING_THRESHOLD, EncodingMode, MAX_ONE_HOT_LEVEL_COUNT},
    training_rows::TrainingRows,
};
use crate::{
    parse::{
        boolean, cell,
        missing::{self, MissingValues},
    },
    schema::Unused,
    table::{CellValue, Cells},
    vocabulary::{
        Association, ContingencyTable, Frequency, SpellingRule, Vocabulary, get_boolean_key,
        get_folded_key, group_spellings, merge_spellings,
    },
};

/// An embedding retains at most this many levels, those with the largest weight.
pub(super) const MAX_EMBEDDED_LEVEL_COUNT: usize = 1_000_000;

/// Above this many distinct values, merging discards the rarer half to bound memory.
const MAX_COUNTED_VALUE_COUNT: usize = 4 * MAX_EMBEDDED_LEVEL_COUNT;

/// An upper bound on the probability of keeping spellings apart whose labels do not differ.
const MAX_FALSE_SPLIT_PROBABILITY: f64 = 0.02;

/// The frequency of each spelling in a column. Those of a file's chunks can be merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<(String, Frequency)>", into = "Vec<(String, Frequency)>")]
pub(super) struct CategoryCounts(IndexMap<String, Frequency, RandomState>);

impl From<Vec<(String, Frequency)>> for CategoryCounts {
    fn from(entries: Vec<(String, Frequency)>) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl From<CategoryCounts> for Vec<(String, Frequency)> {
    fn from(counts: CategoryCounts) -> Self {
        counts.0.into_iter().collect()
    }
}

impl CategoryCounts {
    pub fn collect(cells: &Cells, rows: TrainingRows<'_>, missing_values: &MissingValues) -> Self {
        let mut totals = IndexMap::<CellValue<'_>, Frequency, RandomState>::default();
        for &row in rows.indices {
            let frequency = totals.entry(cells.get_value(row)).or_default();
            frequency.add_rows(rows.labels[row], 1, rows.get_weight(row));
        }
        let mut counts = Self(IndexMap::default());
        for (value, frequency) in &totals {
            let text = value.to_text();
            let is_missing = missing::is_null_token(&text) || missing_values.contains_text(&text);
            counts
                .0
                .entry(if is_missing { String::new() } else { text.into() })
                .or_default()
                .merge(frequency);
        }
        counts
    }

    /// Adds the counts of later rows.
    pub fn merge(&mut self, other: Self) {
        for (text, frequency) in other.0 {
            self.0.entry(text).or_default().merge(&frequency);
        }
        if self.0.len() > MAX_COUNTED_VALUE_COUNT {
            self.0.sort_by(|_, left, _, right| right.count.cmp(&left.count));
            self.0.truncate(MAX_COUNTED_VALUE_COUNT / 2);
        }
    }

    pub fn list_frequencies(&self) -> Vec<Frequency> {
        let name_frequency = |(text, frequency): (&String, &Frequency)| Frequency {
            value: text.clone(),
            ..frequency.clone()
        };
        self.0.iter().map(name_frequency).collect()
    }

    pub fn fit_coding(&self, is_case_sensitive: bool, mode: EncodingMode) -> Coding {
        let groups = group_spellings(self.list_frequencies(), cell::canonicalize_text);
        let (mut frequencies, rule) = merge_variants(merge_spellings(groups), is_case_sensitive);
        if frequencies.len() < 2 {
            return Coding::Unused { reason: Unused::Constant };
        }
        let has_merged_spellings = frequencies.len() < self.0.len();
        let is_embedded =
            matches!(mode, EncodingMode::Embedded(_)) && frequencies.len() > EMBEDDING_THRESHOLD;
        // Categories that occur once use the embedding of unknown categories, which trains it.
        frequencies.retain(|frequency| !is_embedded || frequency.count > 1);
        if frequencies.is_empty() {
            return Coding::Unused { reason: Unused::Identifier };
        }
        frequencies.sort_by(|left, right| right.weight.total_cmp(&left.weight));
        frequencies.truncate(if is_embedded {
            MAX_EMBEDDED_LEVEL_COUNT
        } else {
            MAX_ONE_HOT_LEVEL_COUNT
        });
        let levels = create_levels(frequencies, rule);
        let is_alternative = |text: &&String| {
            has_merged_spellings
                && levels.find(text).is_some_and(|index| levels[index as usize] != **text)
        };
        let mut spellings: Vec<_> = self.0.keys().filter(is_alternative).cloned().collect();
        spellings.sort_unstable();
        if is_embedded {
            Coding::Embedded { levels, spellings }
        } else {
            Coding::Words { levels, spellings }
        }
    }
}

/// Merges the spellings of booleans, and those that differ in letter case unless that would lose
/// information.
fn merge_variants(
    spellings: Vec<Frequency>,
    is_case_sensitive: bool,
) -> (Vec<Frequency>, SpellingRule) {
    if is_case_sensitive {
        return (spellings, SpellingRule::CaseSensitive);
    }
    if boolean::is_boolean_column(spellings.iter().map(|spelling| spelling.value.as_str())) {
        let mut levels = merge_spellings(group_spellings(spellings, get_boolean_key));
        for level in &mut levels {
            // Typed sources spell booleans and missing values as the key does.
            let key = get_boolean_key(&level.value);
            if key.is_empty() || key.eq_ignore_ascii_case(&level.value) {
                level.value = key;
            }
        }
        return (levels, SpellingRule::Lenient);
    }
    let groups = group_spellings(spellings, get_folded_key);
    let is_only_variation = matches!(&groups[..], [group] if group.len() > 1 && boolean::parse_boolean(&group[0].value).is_none());
    match is_only_variation || differ_in_labels(&groups) {
        true => (groups.concat(), SpellingRule::CaseSensitive),
        false => (merge_spellings(groups), SpellingRule::Lenient),
    }
}

/// Returns whether the spellings within one of `groups`, or within all, have different labels.
fn differ_in_labels(groups: &[Vec<Frequency>]) -> bool {
    let measure_group = |group: &Vec<Frequency>| {
        let mut table = ContingencyTable::default();
        for (spelling, index) in group.iter().zip(0..) {
            spelling
                .class_counts
                .iter()
                .for_each(|&(class, count)| table.add_pairs([index, class], count));
        }
        table.measure_association()
    };
    let associations: Vec<_> =
        groups.iter().filter(|group| group.len() > 1).map(measure_group).collect();
    let total = Association {
        statistic: associations.iter().map(|association| association.statistic).sum(),
        degrees_of_freedom: associations
            .iter()
            .map(|association| association.degrees_of_freedom)
            .sum(),
    };
    let group_probability = MAX_FALSE_SPLIT_PROBABILITY / associations.len() as f64;
    total.is_significant(MAX_FALSE_SPLIT_PROBABILITY)
        || associations.iter().any(|association| association.is_significant(group_probability))
}

/// Sorts the levels. False precedes true, however they are spelled.
fn create_levels(frequencies: Vec<Frequency>, rule: SpellingRule) -> Vocabulary {
    let mut values: Vec<_> = frequencies.into_iter().map(|level| level.value).collect();
    Vocabulary::sort_values(&mut values);
    if boolean::is_boolean_column(values.iter().map(String::as_str)) {
        values.sort_by_key(|value| boolean::parse_boolean(value));
    }
    Vocabulary::new(values, rule)
}
