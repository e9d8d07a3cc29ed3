//! Deciding which spellings of labels are one class.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{
    features::{FeatureData, Features},
    parse::{boolean, cell},
    table::Cell,
    vocabulary::{
        ContingencyTable, Frequency, Vocabulary, get_boolean_key, get_folded_key, group_spellings,
        merge_spellings,
    },
};

/// Words that are as short as a symbol such as `Co`, but whose letter case has no meaning.
const TWO_LETTER_WORDS: [&str; 4] = ["no", "ok", "on", "up"];

/// A spelling of a symbol with less than this fraction of its rows is a typing error.
const MIN_SYMBOL_FRACTION: f64 = 0.05;

/// The features are compared on at most this many rows of each spelling.
const MAX_SAMPLE_ROW_COUNT: usize = 500;

/// The largest probability of separating two spellings whose features have one distribution.
const MAX_FALSE_SPLIT_PROBABILITY: f64 = 1e-3;

/// Returns the sorted class names for the distinct labels in `frequencies`.
///
/// Spellings that differ in letter case are one class, unless they are symbols or `are_separable`
/// holds for them.
pub(super) fn select_class_names(
    frequencies: Vec<Frequency>,
    is_case_sensitive: bool,
    are_separable: impl Fn(&[Frequency]) -> bool,
) -> Vec<String> {
    let spellings = merge_spellings(group_spellings(frequencies, cell::canonicalize_text));
    let is_boolean = spellings.iter().all(|label| boolean::parse_boolean(&label.value).is_some())
        && boolean::is_boolean_column(spellings.iter().map(|label| label.value.as_str()));
    let classes = if is_case_sensitive {
        spellings
    } else if is_boolean {
        merge_spellings(group_spellings(spellings, get_boolean_key))
    } else {
        let groups = group_spellings(spellings, get_folded_key);
        // If all classes have several spellings, sources with different styles were probably joined.
        let has_mixed_styles = groups.len() > 1 && groups.iter().all(|group| group.len() > 1);
        let resolve_group = |group: Vec<Frequency>| {
            let is_separate = group.len() > 1
                && (are_symbols(&group) || (!has_mixed_styles && are_separable(&group)));
            if is_separate { group } else { merge_spellings([group]) }
        };
        groups.into_iter().flat_map(resolve_group).collect()
    };
    let mut names: Vec<_> = classes.into_iter().map(|class| class.value).collect();
    Vocabulary::sort_values(&mut names);
    names
}

/// Returns whether the two most frequent spellings in `group` are like `CO` and `Co`, or `AaBb`.
fn are_symbols(group: &[Frequency]) -> bool {
    let is_symbol = |text: &str| {
        let has_inner_capital = |word: &str| {
            word.contains(char::is_lowercase) && word.chars().skip(1).any(char::is_uppercase)
        };
        (text.chars().count() == 2 && !TWO_LETTER_WORDS.contains(&&*text.to_lowercase()))
            || (text.len() <= 6 && text.split([' ', '-', '_']).any(has_inner_capital))
    };
    group.iter().any(|spelling| is_symbol(&spelling.value))
        && group[1].count as f64 >= MIN_SYMBOL_FRACTION * group[0].count as f64
}

/// Returns whether some column of `features` has a different distribution in each list of
/// `rows_by_spelling`.
pub(super) fn differ_in_features(features: &Features<'_>, rows_by_spelling: &[Vec<usize>]) -> bool {
    let mut rows: Vec<_> = (rows_by_spelling.iter().zip(0..))
        .flat_map(|(rows, spelling)| {
            let stride = rows.len().div_ceil(MAX_SAMPLE_ROW_COUNT).max(1);
            rows.iter().step_by(stride).map(move |&row| (row, spelling))
        })
        .collect();
    rows.sort_unstable();
    let column_count = features.column_count();
    let is_associated = |column: usize| {
        let get_cell = |&(row, _): &(usize, u32)| match &features.0 {
            FeatureData::Array(array) => Cell::Number(array.get_value(row, column)),
            FeatureData::Table(table) => table.columns[column].get_cell(row),
            FeatureData::Sparse(_) => Cell::Missing,
        };
        let mut table = ContingencyTable::default();
        let buckets = assign_buckets(&rows.iter().map(get_cell).collect::<Vec<_>>());
        rows.iter().zip(buckets).for_each(|(row, bucket)| table.add_pairs([row.1, bucket], 1));
        table
            .measure_association()
            .is_significant(MAX_FALSE_SPLIT_PROBABILITY / column_count as f64)
    };
    !matches!(features.0, FeatureData::Sparse(_)) && (0..column_count).any(is_associated)
}

/// Maps numbers to their quartile and text to a hash bucket. Strictly increasing numbers only give
/// the row order, so they share one bucket.
fn assign_buckets(cells: &[Cell<'_>]) -> Vec<u32> {
    let get_number =
        |cell: &Cell<'_>| if let Cell::Number(value) = cell { Some(*value) } else { None };
    let mut numbers: Vec<_> = cells.iter().filter_map(get_number).collect();
    let is_counter = numbers.is_sorted_by(|left, right| left < right);
    numbers.sort_by(f64::total_cmp);
    let get_bucket = |cell: &Cell<'_>| match *cell {
        Cell::Number(value) if !is_counter => {
            (4 * numbers.partition_point(|&number| number < value) / numbers.len()) as u32
        }
        Cell::Text(text) => 5 + (FixedState::default().hash_one(text) % 16) as u32,
        _ => 4,
    };
    cells.iter().map(get_bucket).collect()
}
