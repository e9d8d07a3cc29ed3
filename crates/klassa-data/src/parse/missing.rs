//! The spellings of a missing value.

/// Case-insensitive tokens that are missing among numbers and dates, but may name a category.
const AMBIGUOUS_TOKENS: [&str; 12] =
    ["na", "none", "nil", "nat", "-", "--", "---", "–", "—", ".", "..", "..."];

/// Case-insensitive tokens that a category column may use in place of an empty cell.
const PLACEHOLDER_TOKENS: [&str; 9] =
    ["n/a", "n.a.", "nan", "-nan", "null", "(null)", "<null>", "[null]", "?"];

/// Case-insensitive spellings of non-finite numbers, without a sign or a percent sign.
const NON_FINITE_TOKENS: [&str; 8] =
    ["nan", "inf", "infinity", "∞", "1.#inf", "1.#ind", "1.#qnan", "nan(ind)"];

/// Spreadsheet errors without final punctuation: `#N/A` in several locales, and a pending query.
const UNPUNCTUATED_ERRORS: [&str; 11] =
    ["N/A", "N/A N/A", "NV", "N/D", "N/B", "Н/Д", "I/T", "YOK", "HIÁNYZIK", "Δ/Υ", "GETTING_DATA"];

/// The dates that databases write for a null. A time of zeros may follow.
const ZERO_DATES: [&str; 4] = ["0000-00-00", "0000/00/00", "00/00/0000", "00.00.0000"];

fn contains_token(tokens: &[&str], text: &str) -> bool {
    tokens.iter().any(|token| text.eq_ignore_ascii_case(token))
}

/// Returns whether `text` is a missing value in a column of any type.
pub fn is_null_token(text: &str) -> bool {
    match text.as_bytes() {
        [] | b"\\N" | b"NaT" | b"<NA>" | b"<na>" => true,
        [b'#', ..] => is_spreadsheet_error(&text[1..]),
        [b'E', b'r', b'r', b':', code @ ..] => {
            code.len() == 3 && code.iter().all(u8::is_ascii_digit)
        }
        [b'0', b'0', ..] => (ZERO_DATES.iter().find_map(|date| text.strip_prefix(date)))
            .is_some_and(|time| time.bytes().all(|byte| b" T0:.".contains(&byte))),
        _ => false,
    }
}

/// Returns whether `name`, which follows a `#`, is an error such as `DIV/0!` or `NAME?`.
fn is_spreadsheet_error(name: &str) -> bool {
    let is_error_name = |stem: &str| {
        stem.contains(char::is_uppercase)
            && stem.chars().all(|c| c.is_uppercase() || "/0_.¡¿".contains(c))
    };
    // A cell that is too narrow for its value is exported as a run of `#`.
    let is_overflow = name.len() >= 3 && name.bytes().all(|byte| byte == b'#');
    name.strip_suffix(['!', '?']).is_some_and(is_error_name)
        || contains_token(&UNPUNCTUATED_ERRORS, name)
        || is_overflow
}

/// Returns whether `text` is a null token or a common placeholder, such as `?` or `NULL`.
pub fn is_placeholder(text: &str) -> bool {
    is_null_token(text) || contains_token(&PLACEHOLDER_TOKENS, text)
}

/// Returns whether `text` is a missing value in a numeric, date or boolean column.
pub fn is_missing_token(text: &str) -> bool {
    is_placeholder(text)
        || contains_token(&AMBIGUOUS_TOKENS, text)
        || contains_token(
            &NON_FINITE_TOKENS,
            text.trim_start_matches(['-', '+']).trim_end_matches('%'),
        )
}

/// Additional missing values that the user named.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MissingValues {
    tokens: Vec<String>,
    /// The tokens that are numbers, which match in any notation.
    numbers: Vec<f64>,
}

impl MissingValues {
    /// Adds `tokens`, ignoring duplicates.
    #[must_use]
    pub fn with_tokens(mut self, tokens: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for token in tokens {
            let token = token.as_ref().trim();
            if !token.is_empty() && !self.contains_text(token) {
                self.tokens.push(token.into());
                self.numbers.extend(token.parse::<f64>().ok().filter(|value| value.is_finite()));
            }
        }
        self
    }

    /// Returns the tokens, as given.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    /// Returns the values of the numeric tokens.
    pub fn numbers(&self) -> &[f64] {
        &self.numbers
    }

    /// Returns whether `text` is one of the tokens, ignoring ASCII case and numeric notation.
    pub fn contains_text(&self, text: &str) -> bool {
        self.tokens.iter().any(|token| text.eq_ignore_ascii_case(token))
            || (!self.numbers.is_empty()
                && text.parse().is_ok_and(|value| self.numbers.contains(&value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_tokens_exclude_plausible_categories() {
        let errors = ["#DIV/0!", "#VALUE!", "#NAME?", "#¡REF!", "#ЗНАЧ!", "#NV", "Err:502", "####"];
        for text in errors.into_iter().chain(["\\N", "NaT", "0000-00-00", "0000-00-00 00:00:00"]) {
            assert!(is_null_token(text), "{text}");
        }
        for text in ["NA", "Nat", "None", "null", "#1", "#rust!", "#", "#FF0000", "0000"] {
            assert!(!is_null_token(text), "{text}");
        }
    }

    #[test]
    fn named_numbers_match_in_any_notation() {
        let missing_values = MissingValues::default().with_tokens(["-999", "unknown"]);
        let results = ["-999.0", "Unknown", "999"].map(|text| missing_values.contains_text(text));
        assert_eq!(results, [true, true, false]);
    }
}
