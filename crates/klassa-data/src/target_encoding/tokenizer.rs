//! Conversion of text to hashed n-grams. Models store these hashes, so the rules are frozen.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::hash::{hash_text, mix_hash};

/// A token is a hash of this many bits. The lowest is set for a character n-gram.
pub(super) const TOKEN_BIT_COUNT: u32 = 22;

/// The length of a character n-gram, which may include the start or the end of its word.
const CHARACTER_NGRAM_LENGTH: usize = 4;

/// A token in the upper 24 bits and its frequency in one text in the lower 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(u32);

impl Term {
    pub fn new(token: u32, frequency: usize) -> Self {
        Self(token << u8::BITS | frequency.min(u8::MAX.into()) as u32)
    }

    pub fn token(self) -> u32 {
        self.0 >> u8::BITS
    }

    pub fn frequency(self) -> usize {
        usize::from(self.0 as u8)
    }
}

pub(super) fn is_character_ngram(token: u32) -> bool {
    token & 1 == 1
}

fn normalize_text(text: &str) -> String {
    let text = if text.is_ascii() { Cow::Borrowed(text) } else { text.nfkc().collect() };
    let lowercase = text.to_lowercase();
    // Word processors substitute the typographic apostrophe.
    if lowercase.contains('’') { lowercase.replace('’', "'") } else { lowercase }
}

/// Returns the distinct words, word pairs and character n-grams of `text`. Punctuation marks and
/// emoji are words too. `salt` distinguishes the columns of a table.
pub(super) fn extract_terms(text: &str, salt: u64) -> Vec<Term> {
    let create_token = |hash: u64, is_character_ngram: bool| {
        (hash >> (u64::BITS - TOKEN_BIT_COUNT)) as u32 & !1 | u32::from(is_character_ngram)
    };
    let (text, mut previous_hash) = (normalize_text(text), None);
    let mut tokens = Vec::with_capacity(text.len() * 3 / 2);
    for word in text.split_word_bounds().filter(|word| !word.starts_with(char::is_whitespace)) {
        let hash = mix_hash(salt, hash_text(word));
        tokens.push(create_token(hash, false));
        let pair_hash = previous_hash.replace(hash).map(|previous| mix_hash(previous, hash));
        tokens.extend(pair_hash.map(|hash| create_token(hash, false)));
        // Each character takes 16 bits, so the oldest leaves the window.
        let mut window = u64::from(b' ');
        for (length, character) in (2..).zip(word.chars().chain([' '])) {
            window = window << 16 | u64::from(character as u16);
            if length >= CHARACTER_NGRAM_LENGTH {
                tokens.push(create_token(mix_hash(!salt, window), true));
            }
        }
    }
    tokens.sort_unstable();
    tokens.chunk_by(u32::eq).map(|run| Term::new(run[0], run.len())).collect()
}

/// Hashes `text`, regardless of its letter case, Unicode form and spacing.
pub(crate) fn hash_words(text: &str) -> u64 {
    normalize_text(text).split_whitespace().map(hash_text).fold(0, mix_hash)
}

/// Returns the number of letters and digits in `text`, which its line endings do not change.
pub(crate) fn measure_length(text: &str) -> usize {
    text.chars().filter(|character| character.is_alphanumeric()).count()
}

/// Estimates the word count of `text`, up to `max_count`. A code such as a UUID is one word. A
/// capitalised word, as in a name, counts half, and so does each segment of a script without spaces.
pub(crate) fn count_words(text: &str, max_count: usize) -> f64 {
    let count_halves = |run: &str| {
        let mut letters = run.chars().filter(|character| character.is_alphabetic());
        let is_capitalized = letters.next().is_some_and(char::is_uppercase)
            && letters.next().is_none_or(char::is_lowercase);
        match run.is_ascii() {
            _ if is_capitalized => 1,
            true => 2,
            false => run.unicode_words().take(2 * max_count).count().max(2),
        }
    };
    let half_count: usize = text.split_whitespace().take(2 * max_count).map(count_halves).sum();
    half_count.min(2 * max_count) as f64 / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_variants_give_equal_terms() {
        let expected = extract_terms("the café isn't open", 0);
        assert_eq!(extract_terms("  THE Cafe\u{301}\n isn’t\u{a0}ｏｐｅｎ ", 0), expected);
        assert_ne!(extract_terms("the café isn't open", 1), expected);
    }

    #[test]
    fn terms_are_words_pairs_and_character_ngrams() {
        // Words: good, "!". Pairs: good good, good "!". N-grams: " goo", "good", "ood ".
        let mut frequencies: Vec<_> = (extract_terms("good good!", 0).into_iter())
            .map(|term| (is_character_ngram(term.token()), term.frequency()))
            .collect();
        frequencies.sort_unstable();
        let expected = [[(false, 1); 3].as_slice(), &[(false, 2)], &[(true, 2); 3]].concat();
        assert_eq!(frequencies, expected);
    }

    #[test]
    fn text_without_spaces_is_segmented() {
        let terms = extract_terms("这个产品很好", 0);
        assert!(extract_terms("很好", 0).iter().all(|term| terms.contains(term)));
        assert_eq!(count_words("这个产品很好", 10), 3.0);
        assert_eq!(count_words("550e8400-e29b-41d4-a716-446655440000", 10), 1.0);
        assert_eq!(count_words("Müller, Dr. Ann (Lee) PAID it", 10), 4.0);
    }

    #[test]
    fn token_hashes_are_frozen() {
        let tokens: Vec<_> = extract_terms("a cat", 0).into_iter().map(Term::token).collect();
        assert_eq!(tokens, [506000, 830867, 1113931, 2588036, 4156968]);
    }
}
