//! The error type of this crate.

/// An error in constructing or running a network.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An invalid layer, parameter or name.
    #[error("{0}")]
    Invalid(String),
    /// A device operation failed.
    #[error(transparent)]
    Device(#[from] klassa_kernels::DeviceError),
}
