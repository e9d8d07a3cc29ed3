//! Atomic file output.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use atomic_write_file::AtomicWriteFile;

/// The maximum length of a chain of symbolic links, as on Linux.
const MAX_LINK_COUNT: usize = 40;

/// At most this many characters of a file name are repeated in its staging name.
const MAX_STAGED_NAME_LENGTH: usize = 48;

/// A file that atomically replaces the one at its path on [`OutputFile::commit`].
#[derive(Debug)]
pub struct OutputFile(Destination);

#[derive(Debug)]
enum Destination {
    /// The contents have no name until they are complete. They then pass through `staging_path`,
    /// whose pattern identifies what a killed process leaves behind.
    File { file: AtomicWriteFile, staging_path: PathBuf, path: PathBuf },
    /// A device or a pipe, which is written directly and never replaced.
    Stream(File),
}

impl OutputFile {
    /// Opens an output for `path`, following symbolic links. A read-only file is an error.
    pub fn create(path: &Path) -> io::Result<Self> {
        static OUTPUT_COUNT: AtomicUsize = AtomicUsize::new(0);
        if Self::is_stream(path) {
            return Ok(Self(Destination::Stream(File::options().append(true).open(path)?)));
        }
        let path = resolve_links(path)?;
        let existing_metadata = match File::options().write(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            existing_file => Some(existing_file?.metadata()?),
        };
        let suffix = format!("{}-{}", std::process::id(), OUTPUT_COUNT.fetch_add(1, Relaxed));
        let staging_path =
            path.with_file_name(format!(".{}{suffix}", format_staging_prefix(&path)?));
        let file = AtomicWriteFile::open(&staging_path)?;
        if let Some(metadata) = existing_metadata {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only a privileged user can keep the owner.
                _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
            }
            file.set_permissions(metadata.permissions())?;
        }
        Ok(Self(Destination::File { file, staging_path, path }))
    }

    /// Returns whether `path` is a device, a pipe or an open file descriptor. Such an output is
    /// written directly, and opening it can block or signal its reader.
    pub fn is_stream(path: &Path) -> bool {
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
            .iter()
            .any(|prefix| path.starts_with(prefix));
        fs::metadata(path)
            .is_ok_and(|metadata| !metadata.is_dir() && (is_descriptor || !metadata.is_file()))
    }

    /// Returns whether the destination is a regular file, rather than a device or a pipe.
    pub fn is_file(&self) -> bool {
        matches!(self.0, Destination::File { .. })
    }

    /// Renames the temporary file to the destination path. Does nothing for a device or a pipe.
    pub fn commit(self) -> io::Result<()> {
        let Destination::File { file, staging_path, path } = self.0 else { return Ok(()) };
        // The lock shows other processes that the staged file is in use.
        let lock = file.try_clone()?;
        _ = lock.try_lock();
        file.commit()?;
        fs::rename(&staging_path, &path).inspect_err(|_| _ = fs::remove_file(&staging_path))?;
        Self::remove_abandoned_files(&path);
        Ok(())
    }

    /// Removes the staged files that killed processes left while they were replacing `path`.
    pub fn remove_abandoned_files(path: &Path) {
        let (Ok(prefix), Ok(path)) = (format_staging_prefix(path), std::path::absolute(path))
        else {
            return;
        };
        for entry in path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.')
                && name.trim_start_matches('.').starts_with(&prefix)
                && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn format_staging_prefix(path: &Path) -> io::Result<String> {
    let name = path.file_name().ok_or(ErrorKind::IsADirectory)?.to_string_lossy();
    let name: String = name.trim_start_matches('.').chars().take(MAX_STAGED_NAME_LENGTH).collect();
    Ok(format!("{name}-klassa-staged-"))
}

/// Follows symbolic links to their final target, which need not exist.
fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINK_COUNT {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Destination::File { file, .. } => file.write(bytes),
            Destination::Stream(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
