//! File format detection, from magic bytes, the file extension and the first lines.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::{
    data_file::DataFile,
    input::{ByteStream, Input},
    libsvm,
};
use crate::{Error, Result};

/// Number of leading bytes that are compared with magic bytes.
const MAGIC_BYTE_COUNT: u64 = 16;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Magic bytes and description of each unsupported binary format.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 8] = [
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (xls)"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x89HDF", "an HDF5 file"),
    (b"SQLite format", "an SQLite database"),
    (b"%PDF-", "a PDF document"),
];

/// The format of an input. For those without a stream, the input is a seekable file.
pub(super) enum Contents {
    Text(ByteStream),
    JsonLines,
    Parquet,
    ArrowFile,
    ArrowStream(ByteStream),
    Workbook,
}

/// Opens `input`, decompresses gzip, and detects the format from the first bytes. If the format
/// needs a seekable file and `input` is not one, it is replaced with a copy.
pub(super) fn open_contents(input: &mut Input) -> Result<Contents> {
    let wrap_error = |cause| input.wrap_io_error(cause);
    let (mut prefix, mut stream) = input.open().and_then(peek_prefix).map_err(wrap_error)?;
    let is_gzipped = prefix.starts_with(GZIP_MAGIC);
    if is_gzipped {
        (prefix, stream) =
            peek_prefix(Box::new(MultiGzDecoder::new(stream))).map_err(wrap_error)?;
    }
    if let Some((_, description)) =
        UNSUPPORTED_FORMATS.iter().find(|(magic, _)| prefix.starts_with(magic))
    {
        return Err(create_unsupported_format_error(input, description));
    }
    let contents = match &prefix[..] {
        [b'P', b'A', b'R', b'1', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_graphic) => {
            Contents::Parquet
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Contents::ArrowFile,
        [b'P', b'K', 3, 4, ..] => Contents::Workbook,
        [0xff, 0xff, 0xff, 0xff, ..] => return Ok(Contents::ArrowStream(stream)),
        _ if starts_with_json_object(&prefix) => Contents::JsonLines,
        _ => return Ok(Contents::Text(stream)),
    };
    if is_gzipped || input.get_regular_file_path().is_none() {
        input.replace_with_copy(stream)?;
    }
    Ok(contents)
}

/// Returns whether `prefix` starts with `{` and, on the same line, a key or `}`.
fn starts_with_json_object(prefix: &[u8]) -> bool {
    // Dropping these bytes skips a byte order mark, and reads UTF-16 as ASCII.
    let is_content = |byte: &&u8| byte.is_ascii() && !b"\0 \t".contains(byte);
    let mut bytes = prefix.iter().filter(is_content).skip_while(|byte| byte.is_ascii_whitespace());
    matches!((bytes.next(), bytes.next()), (Some(b'{'), Some(b'"' | b'}')))
}

/// Returns the first bytes of `stream` and a stream that replays them, since a pipe cannot rewind.
fn peek_prefix(mut stream: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let mut prefix = Vec::new();
    stream.by_ref().take(MAGIC_BYTE_COUNT).read_to_end(&mut prefix)?;
    Ok((prefix.clone(), Box::new(Cursor::new(prefix).chain(stream))))
}

/// Returns an error if `prefix`, the first lines of `input`, is binary data, ARFF or JSON.
pub(super) fn validate_text_format(input: &Input, prefix: &str) -> Result<()> {
    let first_line = prefix
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('%'))
        .unwrap_or("")
        .to_ascii_lowercase();
    let is_json = ["{", "["].contains(&&*first_line) || first_line.starts_with("[{");
    // Fixed-width exports leave an occasional NUL in a cell.
    let description = if 100 * prefix.matches('\0').count() > prefix.len() {
        "binary data, or UTF-16 with no byte order mark"
    } else if first_line.starts_with("@relation") {
        "an ARFF file"
    } else if is_json {
        "JSON, but not JSON Lines with one object on each line"
    } else {
        return Ok(());
    };
    Err(create_unsupported_format_error(input, description))
}

/// Returns whether the text file that starts with `prefix` is LIBSVM rather than delimited text.
pub(super) fn is_libsvm(file: &DataFile, input: &Input, prefix: &str) -> bool {
    let file_name = input.format_name().to_lowercase();
    let has_extension = |extension| file_name.trim_end_matches(".gz").ends_with(extension);
    file.is_libsvm_forced
        || [".svm", ".libsvm"].into_iter().any(has_extension)
        || (file.delimiter.is_none() && libsvm::matches_syntax(prefix))
}

fn create_unsupported_format_error(input: &Input, description: &str) -> Error {
    input.create_error(format!(
        "unsupported format: the file is {description}; convert it to CSV or Parquet"
    ))
}
