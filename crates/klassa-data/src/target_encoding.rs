//! Network inputs that depend on the training labels: class statistics of categories, linear scores
//! of text, and the comparisons of numeric columns that the labels select.
//!
//! Prediction uses the statistics of all training rows. Training uses cross-fitted ones, which
//! exclude both the row itself and the validation fold of the member.

mod cell_effects;
mod comparison;
mod comparison_selection;
mod count_table;
mod fitting;
mod key_feature;
mod model;
mod partition;
mod storage;
mod table_selection;
mod text_corpus;
mod text_model;
mod text_training;
mod tokenizer;

pub use comparison::Comparison;
pub use count_table::CountTable;
pub use fitting::CrossFitted;
pub(crate) use fitting::{TargetSources, fit_target_encoding};
pub use key_feature::KeyFeature;
pub use model::TargetEncoding;
pub use partition::CrossFitting;
pub use storage::{StoredArrays, StoredTargetEncoding};
pub(crate) use table_selection::{KeyColumn, KeyKind};
pub(crate) use text_corpus::CORPUS_BYTES_PER_CHARACTER;
pub(crate) use tokenizer::{count_words, hash_words, measure_length};
