//! The network: layers, activations, initialisation and parameters.
//!
//! An [`Architecture`] describes the layers, and a [`Network`] is an architecture with parameters on
//! a device. [`Custom`] wraps a user-defined Burn module. Both implement [`Model`], the only
//! interface that training and inference use.

mod activation;
mod activation_stages;
mod architecture;
mod autodiff;
mod custom;
mod dense_pass;
mod embedder;
mod embedding;
mod error;
mod init;
mod model;
mod network;
mod noise;
mod parameter;
mod parameter_updates;
mod schema_v1;

pub use activation::Activation;
pub use architecture::{Architecture, ArchitectureInternals, Dense, MAX_PARAMETER_COUNT};
pub use custom::{Custom, CustomInternals, Logits};
pub use embedding::Embedding;
pub use error::Error;
pub use init::Init;
pub use model::Model;
pub use network::{Network, NetworkInternals};
pub use noise::Noise;
pub use parameter::{Param, ParameterKind};
pub use parameter_updates::ParameterUpdates;
