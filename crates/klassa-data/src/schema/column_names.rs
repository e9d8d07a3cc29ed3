//! What the name of a column suggests about its integers.

/// Final words of the name of a code, besides `id`.
const CODE_WORDS: [&str; 11] = [
    "code",
    "cd",
    "zip",
    "zipcode",
    "postcode",
    "postalcode",
    "postal",
    "plz",
    "fips",
    "sku",
    "key",
];

/// Words that make a name that of a count, as in `id_count` or `lines_of_code`.
const COUNT_WORDS: [&str; 6] = ["count", "cnt", "n", "of", "per", "length"];

/// Words in the name of a point in time.
const TIME_WORDS: [&str; 9] =
    ["time", "timestamp", "ts", "date", "datetime", "dt", "epoch", "unixtime", "at"];

/// The names that data frames and databases give to a row index.
const ROW_INDEX_NAMES: [&str; 9] =
    ["id", "index", "idx", "unnamed", "level", "row", "rowid", "rownum", "rownames"];

/// Endings of English words that are not a compound with `id`.
const WORD_ENDINGS: [&str; 9] = ["aid", "oid", "acid", "uid", "lid", "pid", "rid", "mid", "vid"];

/// Splits `name` into lowercase words, at non-letters and where a capital follows a small letter.
fn split_words(name: &str) -> Vec<String> {
    let mut spaced_name = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced_name.ends_with(char::is_lowercase) {
            spaced_name.push(' ');
        }
        spaced_name.push(character);
    }
    let words = spaced_name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Returns whether `name` is like `index` or `Unnamed: 0`.
pub(super) fn is_row_index_name(name: &str) -> bool {
    let word = split_words(name).concat();
    ROW_INDEX_NAMES.contains(&&*word) && (word != "level" || name == "level_0")
}

/// Returns whether `name` is like `timestamp`, `order_date` or `created_at`.
pub(crate) fn is_time_name(name: &str) -> bool {
    split_words(name).iter().any(|word| TIME_WORDS.contains(&&**word))
}

/// Returns whether `name` is like `store_id`, `CUSTOMERID` or `zip_code`, but not `BID` or `paid`.
pub(crate) fn is_code_name(name: &str) -> bool {
    let words = split_words(name);
    let is_compound_id = |word: &str| {
        let is_english_word = WORD_ENDINGS.iter().any(|ending| word.ends_with(ending));
        word.len() > 5 && word.ends_with("id") && (!is_english_word || word.ends_with("erid"))
    };
    // In `country_of_birth_code`, the word `of` does not apply to the code.
    let is_count = words.iter().rev().take(2).any(|word| COUNT_WORDS.contains(&&**word));
    let has_code_suffix = words
        .last()
        .is_some_and(|word| word == "id" || CODE_WORDS.contains(&&**word) || is_compound_id(word));
    !is_count && (words.first().is_some_and(|word| word == "id") || has_code_suffix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_names_are_distinguished_from_words() {
        let codes =
            ["store_id", "StoreID", "CUSTOMERID", "productid", "id_store", "ZIP Code", "zip5"];
        codes.iter().for_each(|name| assert!(is_code_name(name), "{name}"));
        let others = [
            "BID",
            "PAID",
            "amount_unpaid",
            "liquid",
            "hybrid",
            "code_lines",
            "thyroid",
            "lines_of_code",
            "id_count",
        ];
        others.iter().for_each(|name| assert!(!is_code_name(name), "{name}"));
        let indices = ["Unnamed: 0", "index", "level_0", "level", "price_index"];
        assert_eq!(indices.map(is_row_index_name), [true, true, true, false, false]);
    }
}
