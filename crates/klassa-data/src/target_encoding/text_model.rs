//! A linear model on the TF-IDF vectors of the text columns.

use std::sync::LazyLock;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::tokenizer::{Term, extract_terms, is_character_ngram};

/// The norm of the character n-grams of a text. That of its words and word pairs is 1.
const CHARACTER_NORM: f32 = 0.7;

/// 1 + ln(frequency), by frequency.
static FREQUENCY_FACTORS: LazyLock<[f32; 256]> =
    LazyLock::new(|| std::array::from_fn(|frequency| 1.0 + (frequency.max(1) as f32).ln()));

/// The tokens that have weights.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TokenVocabulary {
    pub tokens: IndexSet<u32, RandomState>,
    /// The inverse document frequency of each token.
    pub inverse_frequencies: Vec<f32>,
}

/// The TF-IDF vector of one text. The tokens of its terms are indices into a [`TokenVocabulary`].
#[derive(Debug, Default)]
pub(super) struct Document {
    terms: Box<[Term]>,
    /// The number of leading terms that are words or word pairs.
    word_count: u32,
    /// The normalising factors of those terms and of the others.
    scales: [f32; 2],
}

impl TokenVocabulary {
    /// Returns the vector of the known `terms`.
    pub fn vectorize(&self, terms: &[Term]) -> Document {
        let (mut known_terms, mut word_count) = (Vec::with_capacity(terms.len()), 0);
        let scales = [(false, 1.0), (true, CHARACTER_NORM)].map(|(is_character, norm)| {
            word_count = known_terms.len() as u32;
            let mut squared_norm = f32::MIN_POSITIVE;
            for term in terms.iter().filter(|term| is_character_ngram(term.token()) == is_character)
            {
                let Some(index) = self.tokens.get_index_of(&term.token()) else { continue };
                known_terms.push(Term::new(index as u32, term.frequency()));
                squared_norm +=
                    (FREQUENCY_FACTORS[term.frequency()] * self.inverse_frequencies[index]).powi(2);
            }
            norm / squared_norm.sqrt()
        });
        Document { terms: known_terms.into(), word_count, scales }
    }
}

impl Document {
    /// Calls `visit` with the index of each token and its value, without the factor of the inverse
    /// document frequency, which the weights include.
    #[inline]
    pub fn for_each_entry(&self, mut visit: impl FnMut(usize, f32)) {
        let (words, ngrams) = self.terms.split_at(self.word_count as usize);
        let factors = &*FREQUENCY_FACTORS;
        for (terms, scale) in [words, ngrams].into_iter().zip(self.scales) {
            for term in terms {
                visit(term.token() as usize, scale * factors[term.frequency()]);
            }
        }
    }
}

/// One linear function for each output. Each column contributes a separate input to the network.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TextModel {
    /// The column indices. The position of a column salts its tokens.
    pub columns: Vec<usize>,
    pub output_count: usize,
    pub vocabulary: TokenVocabulary,
    /// A row of `output_count` weights for each token.
    pub weights: Vec<f32>,
}

impl TextModel {
    /// Creates a model with no tokens.
    pub fn new(columns: Vec<usize>, output_count: usize) -> Self {
        Self { columns, output_count, vocabulary: TokenVocabulary::default(), weights: Vec::new() }
    }

    /// Adds the scores of `text`, from the column at `position`, to `scores`.
    pub fn add_scores(&self, position: usize, text: &str, scores: &mut [f32]) {
        let document = self.vocabulary.vectorize(&extract_terms(text, position as u64));
        document.for_each_entry(|token, value| {
            let weights = &self.weights[token * self.output_count..][..self.output_count];
            scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += value * weight);
        });
    }
}
