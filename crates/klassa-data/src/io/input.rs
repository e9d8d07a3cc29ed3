//! The byte source of a data file: a path or standard input.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::NamedTempFile;

use super::panic_guard::catch_panic;
use crate::{Error, Result};

pub(super) type ByteStream = Box<dyn Read + Send>;

/// A path to read from, where `-` is standard input. Errors created here name it.
#[derive(Clone, Debug, Default)]
pub(super) struct Input {
    path: PathBuf,
    /// The contents of a pipe, after [`Input::make_rereadable`].
    temporary_copy: Option<Arc<NamedTempFile>>,
    /// The worksheet that is read, which error messages name.
    pub sheet_name: Option<String>,
}

impl Input {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_directory(&self) -> bool {
        self.get_readable_path().is_some_and(Path::is_dir)
    }

    /// Copies the input to a temporary file, unless it is a regular file or a directory.
    pub fn make_rereadable(&mut self) -> Result<()> {
        if self.get_regular_file_path().is_none() && !self.is_directory() {
            self.replace_with_copy(self.open().map_err(|cause| self.wrap_io_error(cause))?)?;
        }
        Ok(())
    }

    /// Copies `stream` to a temporary file, which is read from then on.
    pub fn replace_with_copy(&mut self, mut stream: ByteStream) -> Result<()> {
        let copy = NamedTempFile::new()
            .and_then(|mut copy| io::copy(&mut stream, &mut copy).map(|_| copy));
        self.temporary_copy = Some(Arc::new(copy.map_err(|cause| self.wrap_io_error(cause))?));
        Ok(())
    }

    /// Opens a new handle to the input, which must be a regular file or a copy.
    pub fn open_file(&self) -> Result<File> {
        File::open(self.get_readable_path().unwrap_or(&self.path))
            .map_err(|cause| self.wrap_io_error(cause))
    }

    pub fn open(&self) -> io::Result<ByteStream> {
        Ok(match self.get_readable_path() {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        })
    }

    /// Returns the path of a seekable file with the input's bytes, if one exists.
    pub fn get_regular_file_path(&self) -> Option<&Path> {
        self.get_readable_path().filter(|path| path.is_file())
    }

    /// Returns the path to open, or `None` to read standard input.
    fn get_readable_path(&self) -> Option<&Path> {
        match &self.temporary_copy {
            Some(copy) => Some(copy.path()),
            None => (!self.is_standard_input()).then_some(&self.path),
        }
    }

    fn is_standard_input(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn format_name(&self) -> String {
        let sheet = self.sheet_name.as_ref().map_or(String::new(), |name| format!("[{name}]"));
        match self.is_standard_input() {
            true => format!("standard input{sheet}"),
            false => format!("{}{sheet}", self.path.display()),
        }
    }

    pub fn wrap_io_error(&self, cause: io::Error) -> Error {
        Error::Io { path: self.format_name().into(), cause }
    }

    pub fn create_error(&self, message: impl Display) -> Error {
        Error::new(self.format_name(), message)
    }

    /// Runs `decode`, and converts its error or panic. Decoders panic on some corrupt files.
    pub fn catch_decode_failure<T, E: Display>(
        &self,
        format_name: &str,
        decode: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        let reason = match catch_panic(decode) {
            Some(Ok(value)) => return Ok(value),
            Some(Err(error)) => error.to_string(),
            None => "the file is corrupt".into(),
        };
        Err(self.create_error(format!("cannot read this {format_name} file: {reason}")))
    }

    pub fn create_line_error(&self, line_number: u64, message: impl Display) -> Error {
        Error::new(format_args!("{}:{line_number}", self.format_name()), message)
    }
}
