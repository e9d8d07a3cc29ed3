//! The error type of this crate.

/// An error that leaves training without usable weights.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another process could not run its part of an epoch.
    #[error("{0}")]
    Remote(String),
    /// The loss or the weights became non-finite in this epoch, and no earlier best epoch exists.
    #[error("training diverged in epoch {0}")]
    Diverged(usize),
    /// A shard could not be read from disk.
    #[error(transparent)]
    Data(#[from] klassa_data::Error),
    /// The model or its device failed.
    #[error(transparent)]
    Model(#[from] klassa_model::Error),
}

impl From<klassa_kernels::DeviceError> for Error {
    fn from(error: klassa_kernels::DeviceError) -> Self {
        Self::Model(error.into())
    }
}
