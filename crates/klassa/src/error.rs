//! The error type of the library.

use std::{fmt, io, path::PathBuf};

use klassa_data::Error as DataError;
use klassa_kernels::DeviceError;
use klassa_metrics::Error as ScoreError;

/// An error from any Klassa operation. The message gives the location and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Features or labels that cannot be read or used.
    #[error(transparent)]
    Data(#[from] DataError),
    /// Logits and labels that cannot be scored together.
    #[error(transparent)]
    Score(#[from] ScoreError),
    /// A setting or a parameter that is out of range, or does not match the data.
    #[error("{0}")]
    Settings(String),
    /// A device that is unavailable or has failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The loss or the weights became non-finite, and there is no earlier best epoch to return.
    #[error("training diverged in epoch {epoch}; reduce `learning_rate` or scale the features")]
    Diverged {
        /// The epoch number, starting at 1.
        epoch: usize,
    },
    /// A task or a transfer of a [`Cluster`](crate::Cluster) failed.
    #[error("{0}")]
    Cluster(String),
    /// No decision rule meets the `decision` setting on the available rows.
    #[error("{reason}")]
    #[non_exhaustive]
    UnreachableDecision {
        /// The cause, with the best value that can be reached.
        reason: String,
        /// After a fit, the trained model, which predicts the likeliest class.
        model: Option<ModelBytes>,
    },
    /// A model file, a checkpoint or the prediction output could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The path of the file.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// A file that is not a model, is corrupted, or has a newer format version.
    #[error("{}: {problem}", path.display())]
    ModelFile {
        /// The path of the file.
        path: PathBuf,
        /// The reason why the file is invalid.
        problem: String,
    },
}

/// The contents of a model file, for [`Classifier::from_bytes`](crate::Classifier::from_bytes).
#[derive(Clone)]
pub struct ModelBytes(pub Vec<u8>);

impl fmt::Debug for ModelBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ModelBytes").finish_non_exhaustive()
    }
}

/// The result type of Klassa operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Creates an error for invalid data at `location`.
    pub(crate) fn from_invalid_data(
        location: impl Into<String>,
        reason: impl Into<String>,
    ) -> Self {
        DataError::Invalid { place: location.into(), problem: reason.into() }.into()
    }
}

impl From<klassa_train::Error> for Error {
    fn from(error: klassa_train::Error) -> Self {
        match error {
            klassa_train::Error::Diverged(epoch) => Self::Diverged { epoch },
            klassa_train::Error::Remote(message) => Self::Cluster(message),
            klassa_train::Error::Data(error) => error.into(),
            klassa_train::Error::Model(error) => error.into(),
        }
    }
}

impl From<klassa_model::Error> for Error {
    fn from(error: klassa_model::Error) -> Self {
        match error {
            klassa_model::Error::Device(error) => error.into(),
            error => Self::Settings(error.to_string()),
        }
    }
}
