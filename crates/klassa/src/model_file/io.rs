//! Whole-file reads and writes, with the path attached to errors.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use klassa_data::OutputFile;

use crate::error::{Error, Result};

/// Writes `bytes` to `path` atomically: an existing file stays intact until the write completes.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let result = OutputFile::create(path).and_then(|mut file| {
        file.write_all(bytes)?;
        file.commit()
    });
    result.map_err(|cause| Error::Io { path: path.into(), cause })
}

/// Reads the file at `path` and returns the result of `parse_bytes` on its contents.
pub(crate) fn read_file<T>(
    path: &Path,
    parse_bytes: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T> {
    let bytes = fs::read(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
    parse_bytes(&bytes).map_err(|problem| Error::ModelFile { path: path.into(), problem })
}

/// Returns whether the file starts with a safetensors header that declares a Klassa model.
pub(super) fn has_model_header(path: &Path) -> io::Result<bool> {
    let (mut file, mut length_bytes, mut header) = (File::open(path)?, [0; 8], String::new());
    file.read_exact(&mut length_bytes)?;
    let header_length = u64::from_le_bytes(length_bytes);
    if header_length < file.metadata()?.len() {
        file.take(header_length).read_to_string(&mut header)?;
    }
    Ok(header.contains(r#""format":"klassa""#))
}
