//! The settings of a fit: [`Mlp`], its validation, and the resolution of its defaults.

mod choices;
mod class_lookup;
mod class_weight;
mod cost_matrix;
mod decision;
mod defaults;
mod ensemble;
mod layer;
mod mlp;
mod population;
mod resolve;
mod seeds;
mod shorthand;
mod trial;
mod validation;
mod variant;

pub use choices::Choices;
pub(crate) use class_lookup::find_class;
pub use class_weight::ClassWeight;
pub use cost_matrix::CostMatrix;
pub use decision::Decision;
pub use defaults::Effort;
pub(crate) use defaults::{DataShape, DefaultHyperparameters};
pub(crate) use ensemble::EnsembleConfig;
pub use layer::Layer;
pub use mlp::{Mlp, Precision};
pub(crate) use population::Population;
pub(crate) use resolve::{ResolvedConfig, RuntimeOptions, resolve_config};
pub(crate) use seeds::Seeds;
pub use trial::Trial;
pub(crate) use trial::merge_trials;
pub(crate) use validation::validate_thread_limit;
pub(crate) use variant::Variant;
