//! Why a model predicts what it does: contributions to one row, and the effect of one column.

mod contributions;
mod effects;
mod shapley;

pub use contributions::{Contribution, Explanation};
pub use effects::Effect;
