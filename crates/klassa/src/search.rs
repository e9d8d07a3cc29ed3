//! Spends a budget of time or trials on hyperparameters beyond those of the default model.
//!
//! Each generation is a population of variants in one training loop. It first trains on one fold.
//! Only the variant that adds most to the ensemble so far is then trained on every fold.

mod checkpoint;
mod generation;
mod padding;
mod pool;
mod runner;

pub(crate) use runner::{Search, TrialCallback};
