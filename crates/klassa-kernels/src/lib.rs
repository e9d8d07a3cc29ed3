//! Fused operations on Burn tensors: the only Klassa crate that names a backend or uses `unsafe`.
//!
//! An [`Executor`] runs each operation on [`Matrix`] operands: with a CPU or GPU kernel that writes
//! into the existing output, or with its reference definition in built-in Burn operations.
//!
//! An operand with the wrong shape or device is a programming error, and panics.

mod batch;
mod calibration;
mod cpu;
mod device;
mod edited_rows;
mod embedding;
mod embedding_layout;
mod executor;
#[cfg(feature = "wgpu")]
mod gpu;
mod host;
mod input;
mod launch_queue;
mod loss;
mod matrix;
mod memory;
mod parameter;
mod pass_scores;
mod reference;
mod regularizers;
mod row_activation;
mod selection;
mod sparse;
mod step;
#[cfg(test)]
mod tests;
mod transfer;

pub use batch::{Batch, CategoryIndices};
pub use calibration::fit_temperature;
pub use cpu::{Cpu, argmax_rows, softmax_rows, widen_probabilities};
#[cfg(feature = "wgpu")]
pub use device::get_wgpu_device;
pub use device::{Adapter, Device, DeviceError};
pub use edited_rows::{EditState, EditedRows, FirstLayer, InputEdit, RowOrigin};
pub use embedding::{EmbeddingCache, EmbeddingGradients, EmbeddingTables};
pub use embedding_layout::{CATEGORICAL_EMBEDDING_WIDTH, EmbeddingLayout, NUMERIC_EMBEDDING_WIDTH};
pub use executor::Executor;
pub use host::with_host_values;
pub use input::Input;
pub use launch_queue::LaunchQueue;
pub use loss::ScoreAccumulator;
pub use matrix::Matrix;
pub use memory::{GpuMemory, ResidentRows};
pub use parameter::Parameter;
pub use pass_scores::PassScores;
pub use reference::{apply_dropout, apply_selu};
pub use row_activation::{ActivationStage, RowActivation};
pub use selection::{RowSelection, TargetSelection, ValueOverrides};
pub use sparse::SparseBatch;
pub use step::{Step, UpdateRule};
pub use transfer::{Activation, Dropout, Transfer};
