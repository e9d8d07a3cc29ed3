//! The distinct values of a categorical column or of labels.

mod association;
mod spellings;

use std::ops::Deref;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    association::{Association, ContingencyTable},
    spellings::{Frequency, get_boolean_key, get_folded_key, group_spellings, merge_spellings},
};
use crate::parse::{boolean, cell, missing};

/// The spellings of a value that a [`Vocabulary`] accepts. Surrounding whitespace, the Unicode normal
/// form and the notation of an integer never matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpellingRule {
    /// Any letter case. This is the rule of a format-1 model.
    AnyCase,
    /// Any letter case, a final period, and equivalent booleans, numbers and missing values.
    #[default]
    Lenient,
    /// The same letter case, and equivalent numbers and missing values.
    CaseSensitive,
}

/// An ordered list of values, with lookup by any spelling. It dereferences to the list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Vocabulary {
    values: Vec<String>,
    rule: SpellingRule,
    is_boolean: bool,
    /// Maps each value, both canonical and verbatim, to its index. The verbatim entry lets most
    /// lookups skip normalisation.
    indices: HashMap<String, u32>,
    /// Keys that are tried if no value matches exactly. One that several values share maps to `None`.
    aliases: HashMap<Alias, Option<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Alias {
    Folded(String),
    Boolean(bool),
    Number { bits: u64 },
    Missing,
}

impl Vocabulary {
    /// Creates a vocabulary of `values`, in that order.
    pub fn new(values: Vec<String>, rule: SpellingRule) -> Self {
        let present_values = values.iter().filter(|value| !value.is_empty());
        let mut booleans: Vec<_> =
            present_values.take(3).map(|value| boolean::parse_boolean(value)).collect();
        booleans.sort_unstable();
        let is_boolean = rule == SpellingRule::Lenient && booleans == [Some(false), Some(true)];
        let mut vocabulary = Self { rule, is_boolean, ..Self::default() };
        for (value, index) in values.iter().zip(0..) {
            let canonical = cell::canonicalize_text(value);
            for alias in vocabulary.list_aliases(&canonical) {
                let entry = vocabulary.aliases.entry(alias);
                entry.and_modify(|shared| *shared = None).or_insert(Some(index));
            }
            vocabulary.indices.entry(canonical).or_insert(index);
            vocabulary.indices.insert(value.clone(), index);
        }
        Self { values, ..vocabulary }
    }

    /// Returns the index of `value`.
    #[inline]
    pub fn find(&self, value: &str) -> Option<u32> {
        self.indices.get(value).copied().or_else(|| self.find_variant(value))
    }

    fn find_variant(&self, value: &str) -> Option<u32> {
        let canonical = cell::canonicalize_text(value);
        let find_empty_value = || {
            let is_missing =
                self.rule != SpellingRule::AnyCase && missing::is_missing_token(&canonical);
            self.indices.get("").copied().filter(|_| is_missing)
        };
        (self.indices.get(&canonical).copied())
            .or_else(|| {
                self.list_aliases(&canonical).find_map(|alias| *self.aliases.get(&alias)?)
            })
            .or_else(find_empty_value)
    }

    /// Returns the aliases of `canonical`, the most specific first.
    fn list_aliases(&self, canonical: &str) -> impl Iterator<Item = Alias> + use<> {
        let folded_key = match self.rule {
            SpellingRule::AnyCase => Some(cell::normalize_text(canonical)),
            SpellingRule::Lenient => Some(get_folded_key(canonical)),
            SpellingRule::CaseSensitive => None,
        };
        let is_plain_number = canonical.bytes().all(|byte| b"0123456789.-".contains(&byte));
        let number = (is_plain_number.then(|| canonical.parse::<f64>().ok()).flatten())
            .filter(|number| number.abs() < cell::EXACT_INTEGER_LIMIT);
        let equivalent = match (boolean::parse_boolean(canonical), number) {
            _ if self.rule == SpellingRule::AnyCase => None,
            (Some(value), _) if self.is_boolean => Some(Alias::Boolean(value)),
            (_, Some(number)) => Some(Alias::Number { bits: number.to_bits() }),
            _ => missing::is_placeholder(canonical).then_some(Alias::Missing),
        };
        folded_key.map(Alias::Folded).into_iter().chain(equivalent)
    }

    /// Returns a key that is equal for the spellings of a value, whether or not it is listed.
    pub(crate) fn create_key(&self, value: &str) -> String {
        match self.rule {
            _ if boolean::parse_boolean(value).is_some() => get_boolean_key(value),
            SpellingRule::CaseSensitive => cell::canonicalize_text(value),
            SpellingRule::AnyCase | SpellingRule::Lenient => get_folded_key(value),
        }
    }

    /// Returns the rule for alternative spellings.
    pub fn rule(&self) -> SpellingRule {
        self.rule
    }

    /// Returns whether the values are spellings of false and true, and perhaps of a missing value.
    pub fn is_boolean(&self) -> bool {
        self.is_boolean
    }

    /// Returns whether all values have different canonical text.
    pub fn is_distinct(&self) -> bool {
        let mut indexed_values = self.values.iter().zip(0..);
        indexed_values.all(|(value, index)| self.indices[&cell::canonicalize_text(value)] == index)
            && self.values.iter().collect::<foldhash::HashSet<_>>().len() == self.values.len()
    }

    /// Sorts `values` numerically if all are numbers, and otherwise by normalised text.
    pub(crate) fn sort_values(values: &mut [String]) {
        values.sort_by_cached_key(|value| (cell::normalize_text(value), value.clone()));
        if values.iter().all(|value| value.parse::<f64>().is_ok()) {
            let parse_value = |value: &str| value.parse().unwrap_or(f64::NAN);
            values.sort_by(|left, right| parse_value(left).total_cmp(&parse_value(right)));
        }
    }
}

impl From<Vec<String>> for Vocabulary {
    fn from(values: Vec<String>) -> Self {
        Self::new(values, SpellingRule::Lenient)
    }
}

impl From<Vocabulary> for Vec<String> {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.values
    }
}

impl Deref for Vocabulary {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.values
    }
}
