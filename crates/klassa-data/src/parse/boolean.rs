//! The spellings of boolean values.

use super::missing::is_missing_token;

/// The lowercase spellings, each as `[false, true]`.
pub const BOOLEAN_SPELLINGS: [[&str; 2]; 7] = [
    ["false", "true"],
    ["f", "t"],
    ["no", "yes"],
    ["n", "y"],
    ["off", "on"],
    ["0", "1"],
    ["0.0", "1.0"],
];

/// Returns the index of `text` in [`BOOLEAN_SPELLINGS`], and its value.
fn find_spelling(text: &str) -> Option<(usize, bool)> {
    BOOLEAN_SPELLINGS.iter().enumerate().find_map(|(index, pair)| {
        let value = pair.iter().position(|spelling| text.eq_ignore_ascii_case(spelling))?;
        Some((index, value == 1))
    })
}

/// Parses `text` as a boolean, in any letter case.
pub fn parse_boolean(text: &str) -> Option<bool> {
    find_spelling(text).map(|(_, value)| value)
}

/// Returns whether `values`, apart from missing ones, are spellings of both booleans.
///
/// A single letter needs its opposite or its full word in the column, so that the three codes `T`,
/// `F` and `N` remain distinct.
pub fn is_boolean_column<'a>(values: impl Iterator<Item = &'a str>) -> bool {
    let mut is_present = [[false; 2]; BOOLEAN_SPELLINGS.len()];
    for text in values.filter(|text| !is_missing_token(text)) {
        let Some((index, value)) = find_spelling(text) else { return false };
        is_present[index][usize::from(value)] = true;
    }
    let [true_false, t_f, yes_no, y_n, ..] = is_present;
    let has_lone_letter =
        |letters: [bool; 2], words: [bool; 2]| letters[0] != letters[1] && !words.contains(&true);
    [0, 1].iter().all(|&value| is_present.iter().any(|pair| pair[value]))
        && !has_lone_letter(t_f, true_false)
        && !has_lone_letter(y_n, yes_no)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boolean_columns_are_distinguished_from_letter_codes() {
        for values in ["True t yes 1 False", "Y N NA", "0 1", "on OFF"] {
            assert!(is_boolean_column(values.split(' ')), "{values}");
        }
        for values in ["T F N", "F M", "F N", "0 1 N", "yes YES", "yes no maybe"] {
            assert!(!is_boolean_column(values.split(' ')), "{values}");
        }
    }
}
