//! Constructors that read a dataset from a file with the default options.

use std::path::Path;

use super::data_file::DataFile;
use crate::{csr::Csr, dataset::Dataset, error::Result};

impl Dataset {
    /// Reads a table in any format of [`DataFile`], with labels in the column `target`.
    /// Use [`DataFile`] to set options.
    pub fn from_csv(path: impl AsRef<Path>, target: &str) -> Result<Self> {
        Self::new(DataFile::new(&path).target(target).rows()?.into_table()?, target)
    }
}

impl Dataset<Csr> {
    /// Reads a LIBSVM file, optionally gzipped.
    pub fn from_libsvm(path: impl AsRef<Path>) -> Result<Self> {
        let Dataset { x: chunk, y, w, groups, times, ignored } =
            DataFile::new(&path).force_libsvm().read()?;
        let x = chunk
            .sparse
            .ok_or_else(|| chunk.table.create_error("expected a LIBSVM file, found a table"))?;
        Ok(Self { x, y, w, groups, times, ignored })
    }
}
