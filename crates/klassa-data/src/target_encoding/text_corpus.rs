//! The vectors of the training texts, and the vocabulary that they determine.

use std::{borrow::Cow, cmp::Reverse};

use super::{
    partition::Sample,
    text_model::{Document, TextModel, TokenVocabulary},
    tokenizer::{TOKEN_BIT_COUNT, Term, extract_terms},
};
use crate::parallel;

/// The approximate memory that fitting takes for each letter of text.
pub(crate) const CORPUS_BYTES_PER_CHARACTER: usize = 7;

/// A token must occur in this many texts.
const MIN_DOCUMENT_COUNT: u32 = 2;

/// The vocabulary keeps at most this many tokens, the most frequent.
const MAX_TOKEN_COUNT: usize = 1 << 18;

/// With many classes it keeps fewer, so that the model has at most this many weights.
const MAX_WEIGHT_COUNT: usize = 1 << 23;

/// The number of samples in one parallel task.
const TASK_SAMPLE_COUNT: usize = 256;

/// Returns the text at a column index and a row index.
pub(super) type TextSource<'a> = dyn Fn(usize, usize) -> Cow<'a, str> + Sync + 'a;

/// Extends the vocabulary of `model` with the texts of `samples`, and returns their vectors, with one
/// for each column of each sample.
pub(super) fn build_corpus(
    model: &mut TextModel,
    samples: &[Sample],
    get_text: &TextSource<'_>,
    thread_count: usize,
) -> Vec<Document> {
    let tasks = parallel::map(thread_count, samples.chunks(TASK_SAMPLE_COUNT), |samples| {
        let extract_row = |&Sample { row, .. }: &Sample| {
            (model.columns.iter().zip(0..))
                .map(move |(&column, salt)| extract_terms(&get_text(column, row), salt).into())
        };
        samples.iter().flat_map(extract_row).collect::<Vec<Box<[Term]>>>()
    });
    let mut document_counts = vec![0u32; 1 << TOKEN_BIT_COUNT];
    let mut tokens = Vec::new();
    for term in tasks.iter().flatten().flatten() {
        let count = &mut document_counts[term.token() as usize];
        *count += 1;
        tokens.extend((*count == MIN_DOCUMENT_COUNT).then_some(term.token()));
    }
    let TokenVocabulary { tokens: known_tokens, inverse_frequencies } = &mut model.vocabulary;
    tokens.retain(|token| !known_tokens.contains(token));
    tokens.sort_unstable_by_key(|&token| (Reverse(document_counts[token as usize]), token));
    let max_token_count = MAX_TOKEN_COUNT.min(MAX_WEIGHT_COUNT / model.output_count);
    tokens.truncate(max_token_count.saturating_sub(known_tokens.len()));
    inverse_frequencies.extend(tokens.iter().map(|&token| {
        1.0 + ((1 + samples.len()) as f32 / (1 + document_counts[token as usize]) as f32)
            .ln()
            .max(0.0)
    }));
    known_tokens.extend(tokens);
    drop(document_counts);
    model.weights.resize(known_tokens.len() * model.output_count, 0.0);
    let tasks = parallel::map(thread_count, tasks.into_iter(), |texts| {
        texts.into_iter().map(|terms| model.vocabulary.vectorize(&terms)).collect::<Vec<_>>()
    });
    tasks.into_iter().flatten().collect()
}
