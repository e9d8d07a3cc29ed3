//! The lookup of a categorical input as ONNX nodes.

use std::collections::{BTreeMap, HashMap};

use klassa_data::{BOOLEAN_SPELLINGS, SpellingRule, Vocabulary};

use super::{
    builder::GraphBuilder,
    proto::{Attribute, FLOAT},
};

/// The common spellings of a missing value, in a file or after a data frame converts it to a string.
const NULL_STRINGS: [&str; 12] =
    ["", "nan", "NaN", "None", "<NA>", "NaT", "\\N", "#N/A", "na", "n/a", "null", "?"];

/// Categories that pandas reads as a missing value.
const PANDAS_NULL_TOKENS: [&str; 8] = ["NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan"];

/// From this magnitude, an `f64` cannot distinguish consecutive integers.
const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Returns the levels that pandas reads as NaN, including the missing value.
fn list_null_levels(levels: &Vocabulary) -> Vec<&str> {
    let is_null = |level: &&str| level.is_empty() || PANDAS_NULL_TOKENS.contains(level);
    levels.iter().map(String::as_str).filter(is_null).collect()
}

/// Returns the level index of each string that the graph recognises.
fn build_lookup_table(
    levels: &Vocabulary,
    spellings: &[String],
    missing_values: &[String],
) -> BTreeMap<String, u32> {
    let mut table = BTreeMap::new();
    let mut add_key = |key: String, index: Option<u32>| {
        index.into_iter().for_each(|index| _ = table.entry(key.clone()).or_insert(index));
    };
    let seen_spellings = || levels.iter().chain(spellings);
    let booleans = BOOLEAN_SPELLINGS.as_flattened().iter().filter(|_| levels.is_boolean());
    let words = seen_spellings().map(String::as_str).chain(booleans.copied()).chain(NULL_STRINGS);
    // The vocabulary decides each variant, so a case-sensitive column accepts none.
    for key in words.flat_map(list_case_variants) {
        let index = levels.find(&key);
        add_key(key, index);
    }
    for spelling in seen_spellings() {
        list_number_variants(spelling)
            .into_iter()
            .for_each(|key| add_key(key, levels.find(spelling)));
    }
    for token in missing_values {
        let keys = list_number_variants(token).into_iter().chain(list_case_variants(token));
        keys.for_each(|key| add_key(key, levels.find("")));
    }
    if let [level] = list_null_levels(levels)[..] {
        add_key("nan".into(), levels.find(level));
    }
    table
}

/// Returns `text` as it is, in lowercase, in uppercase, capitalised, and in title case.
fn list_case_variants(text: &str) -> [String; 5] {
    let capitalize = |text: &str| {
        let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    let title = text.split_inclusive(|c: char| !c.is_alphabetic()).map(capitalize).collect();
    [text.into(), text.to_lowercase(), text.to_uppercase(), capitalize(text), title]
}

/// Returns the forms that a decimal number has in a file, and after a data frame has parsed it.
fn list_number_variants(text: &str) -> Vec<String> {
    let Some(value) = parse_decimal(text) else { return Vec::new() };
    let (integer_part, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let group_digits = |separator: &str| {
        let groups: Vec<_> =
            integer_part.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(separator)
    };
    let comma_fraction = fraction.replace('.', ",");
    let mut variants =
        vec![format!("{integer_part}{comma_fraction}"), group_digits(",") + fraction];
    variants.push(group_digits(".") + &comma_fraction);
    // A column of integers with a missing value becomes a column of floats.
    variants.push(format_python_float(value));
    variants.extend((value.abs() < MAX_EXACT_INTEGER).then(|| value.to_string()));
    if let Ok(integer) = text.parse::<i128>() {
        variants.push(integer.to_string());
    }
    variants
}

fn parse_decimal(text: &str) -> Option<f64> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| b"0123456789.-+".contains(&byte)))
}

/// Formats `value` as Python's `str` does, with a signed exponent of at least two digits.
fn format_python_float(value: f64) -> String {
    let text = format!("{value:?}");
    match text.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>())) {
        Some((mantissa, Ok(exponent))) => format!("{mantissa}e{exponent:+03}"),
        _ => text,
    }
}

/// Returns two levels that are the same `f64`, such as `01` and `1`.
fn find_equal_numbers(levels: &Vocabulary) -> Option<[&String; 2]> {
    let mut levels_by_value = HashMap::new();
    levels.iter().find_map(|level| {
        Some([levels_by_value.insert(parse_decimal(level)?.to_bits(), level)?, level])
    })
}

/// Maps the string vector `input` to a column with `base_index + 1 + i` for level `i`, and
/// `base_index` for an unknown category.
pub fn add_category_lookup(
    graph: &GraphBuilder,
    (levels, spellings): (&Vocabulary, &[String]),
    missing_values: &[String],
    input: &String,
    base_index: i64,
) -> String {
    let (keys, indices): (Vec<_>, Vec<_>) = build_lookup_table(levels, spellings, missing_values)
        .into_iter()
        .map(|(key, index)| (key, base_index + 1 + i64::from(index)))
        .unzip();
    let attributes = [
        Attribute::from_ints("values_int64s", indices),
        Attribute::from_strings("keys_strings", keys),
        Attribute::from_int("default_int64", base_index),
    ];
    graph.add_node("LabelEncoder", [&add_trim(graph, input)], attributes)
}

/// Converts the string vector `input` to a column without surrounding spaces.
fn add_trim(graph: &GraphBuilder, input: &String) -> String {
    // Splitting only blank strings gives no column, so a non-blank one is added and removed.
    let placeholder = graph.add_string_tensor(&["x".into()]);
    let extended =
        graph.add_node("Concat", [input, &placeholder], [Attribute::from_int("axis", 0)]);
    let trimmed = graph.add_node("StringSplit", [&extended], [Attribute::from_int("maxsplit", 0)]);
    graph.add_op(
        "Slice",
        [&trimmed, &graph.add_i64_tensor(&[1], &[0]), &graph.add_i64_tensor(&[1], &[-1])],
    )
}

/// Encodes the one-based `category_index` as one-hot columns, or as one ±1 column for two
/// categories. Index 0 encodes as zeros.
pub fn add_one_hot(graph: &GraphBuilder, category_count: usize, category_index: &String) -> String {
    if category_count == 2 {
        let signs = graph.add_f32_tensor(&[3], &[0.0, -1.0, 1.0]);
        return graph.add_op("Gather", [&signs, category_index]);
    }
    let indices: Vec<_> = (1..=category_count as i64).collect();
    let indices = graph.add_i64_tensor(&[category_count], &indices);
    graph.add_cast(&graph.add_op("Equal", [category_index, &indices]), FLOAT)
}

/// Describes the spellings of a categorical input that the graph treats differently from Klassa.
pub fn describe_limits(levels: &Vocabulary) -> String {
    let spellings = match levels.rule() {
        SpellingRule::CaseSensitive => "letter case matters",
        _ => "in training's letter case, or in lower, upper or title case",
    };
    let mut description = format!(
        "strings; {spellings}; other spellings, and padding other than spaces, are unseen categories"
    );
    description += &match &list_null_levels(levels)[..] {
        [] | [""] => String::new(),
        [level] => format!("; NaN is the category {level:?}"),
        nulls => format!("; {nulls:?} are different categories, so do not read them as NaN"),
    };
    if let Some(pair) = find_equal_numbers(levels) {
        description +=
            &format!("; {pair:?} are different categories, so do not read them as numbers");
    }
    description
}
