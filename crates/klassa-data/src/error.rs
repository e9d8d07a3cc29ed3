//! Data errors and the settings that may resolve them.

use std::{fmt::Display, io, path::PathBuf};

/// An error in reading or validating data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The path of the file.
        path: PathBuf,
        /// The error from the operating system or the decompressor.
        cause: io::Error,
    },
    /// The data is invalid.
    #[error("{place}: {problem}")]
    Invalid {
        /// The location: a file and 1-based line number, or a 0-based row index in memory.
        place: String,
        /// The description of the error.
        problem: String,
    },
    /// The data cannot be parsed with the current settings.
    #[error("{place}: {problem}; {hint}")]
    #[non_exhaustive]
    NeedsSetting {
        /// As in [`Error::Invalid`].
        place: String,
        /// As in [`Error::Invalid`].
        problem: String,
        /// The setting that may resolve the error.
        hint: Hint,
    },
}

/// A setting that may resolve an error. It displays as the method of [`DataFile`](crate::DataFile)
/// to call; other front ends render their own option names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Hint {
    /// The first row was read as data, and may be a header.
    #[error("if the first row is a header, set `header` to true")]
    EnableHeader,
    /// The first row was read as a header, and may be data.
    #[error("if the first row is data, set `header` to false")]
    DisableHeader,
    /// The delimiter or the number of leading lines may have been detected incorrectly.
    #[error("set `delimiter` or `skip` to override the detected layout")]
    SetLayout,
    /// No label column was given. This is the name of the last column.
    #[error("set `target`; the last column is {}", quote_text(.0))]
    SetTarget(String),
    /// The order of day and month is ambiguous, or differs from that of other values.
    #[error("set `dates` to day-first or month-first")]
    SetDateOrder,
    /// The decimal separator is ambiguous.
    #[error("set `decimal` to point or comma")]
    SetDecimalSeparator,
    /// A number has a different unit from its column.
    #[error("convert the value, or set `on_invalid` to missing")]
    ConvertUnit,
    /// A value is not of its column's type, and may stand for a missing value.
    #[error(
        "list it in `missing_values`, set `on_invalid` to missing, or list the column in `categorical`"
    )]
    SetMissingValues,
    /// Numeric labels look like a quantity, but may be codes.
    #[error("if they are codes, list the target in `categorical`")]
    SetCategoricalTarget,
    /// The first feature index of a LIBSVM file is ambiguous.
    #[error("set `index_base` to 0 or 1")]
    SetIndexBase,
}

/// The result of reading or validating data.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Creates an [`Error::Invalid`].
    pub fn new(location: impl Display, message: impl Display) -> Self {
        Self::Invalid { place: location.to_string(), problem: message.to_string() }
    }

    /// Adds `hint` to an [`Error::Invalid`].
    #[must_use]
    pub fn with_hint(self, hint: Hint) -> Self {
        match self {
            Self::Invalid { place, problem } => Self::NeedsSetting { place, problem, hint },
            other => other,
        }
    }
}

/// Formats user input for an error message: quoted, escaped and truncated.
pub(crate) fn quote_text(text: &str) -> String {
    const MAX_CHAR_COUNT: usize = 60;
    match text.char_indices().nth(MAX_CHAR_COUNT) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
