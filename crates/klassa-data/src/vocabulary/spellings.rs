//! Grouping the spellings of one value.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::parse::{boolean, cell};

/// Classes share this many counters, which bounds the memory for each value.
const CLASS_BUCKET_COUNT: u32 = 32;

/// The number and total weight of the rows that have one value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Frequency {
    pub value: String,
    pub count: usize,
    pub weight: f64,
    /// The row count of each class bucket that occurs.
    pub class_counts: Vec<(u32, usize)>,
}

impl Frequency {
    pub fn add_rows(&mut self, class: u32, count: usize, weight: f64) {
        self.count += count;
        self.weight += weight;
        let bucket = class % CLASS_BUCKET_COUNT;
        match self.class_counts.iter_mut().find(|entry| entry.0 == bucket) {
            Some(entry) => entry.1 += count,
            None => self.class_counts.push((bucket, count)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.class_counts.iter().for_each(|&(class, count)| self.add_rows(class, count, 0.0));
        self.weight += other.weight;
    }
}

/// Returns a key that ignores letter case, except for a single letter, and a period after a word.
pub(crate) fn get_folded_key(text: &str) -> String {
    let word = text.strip_suffix('.').filter(|word| word.ends_with(char::is_alphabetic));
    cell::normalize_text(word.unwrap_or(text))
}

/// Returns a key that is equal for all spellings of a boolean, and empty for other text.
pub(crate) fn get_boolean_key(text: &str) -> String {
    boolean::parse_boolean(text).map_or(String::new(), |value| value.to_string())
}

/// Groups `frequencies` by key. The groups and their members are in descending order of count.
pub(crate) fn group_spellings(
    mut frequencies: Vec<Frequency>,
    get_key: impl Fn(&str) -> String,
) -> Vec<Vec<Frequency>> {
    frequencies.sort_by(|left, right| {
        right.count.cmp(&left.count).then_with(|| left.value.cmp(&right.value))
    });
    let mut groups = IndexMap::<String, Vec<Frequency>, RandomState>::default();
    for frequency in frequencies {
        groups
            .entry(get_key(&frequency.value))
            .or_insert_with(|| Vec::with_capacity(1))
            .push(frequency);
    }
    groups.into_values().collect()
}

/// Sums the frequencies in each group under its first spelling.
pub(crate) fn merge_spellings(groups: impl IntoIterator<Item = Vec<Frequency>>) -> Vec<Frequency> {
    let add_spelling = |mut total: Frequency, spelling: Frequency| {
        total.merge(&spelling);
        total
    };
    groups.into_iter().filter_map(|group| group.into_iter().reduce(add_spelling)).collect()
}
