//! Opening Arrow IPC files and streams.

use std::{
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom},
};

use arrow_ipc::{
    Block,
    reader::{FileReader, StreamReader, read_footer_length},
    root_as_footer,
};
use arrow_schema::ArrowError;

use super::batches::{ArrowSource, Batches};
use crate::{
    Result,
    io::input::{ByteStream, Input},
};

pub(in crate::io) fn open_ipc_file(input: &Input) -> Result<(ArrowSource, Batches)> {
    let file = input.open_file()?;
    let reader = input.catch_decode_failure("Arrow", || {
        validate_footer(&file)?;
        FileReader::try_new_buffered(file, None)
    })?;
    Ok((ArrowSource::new(input, "Arrow", reader.schema())?, Box::new(reader)))
}

/// Checks the sizes in the footer of an IPC file, since the reader allocates them before it reads.
fn validate_footer(mut file: &File) -> Result<(), ArrowError> {
    let create_error = || ArrowError::IpcError("the footer is corrupt".into());
    let mut trailer = [0; 10];
    let footer_end = file.seek(SeekFrom::End(-(trailer.len() as i64)))?;
    file.read_exact(&mut trailer)?;
    let footer_size = read_footer_length(trailer)?;
    let footer_start = footer_end.checked_sub(footer_size as u64).ok_or_else(create_error)?;
    let mut bytes = vec![0; footer_size];
    file.seek(SeekFrom::Start(footer_start))?;
    file.read_exact(&mut bytes)?;
    let footer = root_as_footer(&bytes).map_err(|_| create_error())?;
    let is_in_file = |block: &Block| {
        let sizes = [block.bodyLength(), block.metaDataLength().into()];
        sizes.iter().all(|size| (0..=footer_start as i64).contains(size))
    };
    let mut blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    if blocks.all(is_in_file) { Ok(()) } else { Err(create_error()) }
}

pub(in crate::io) fn open_ipc_stream(
    input: &Input,
    stream: ByteStream,
) -> Result<(ArrowSource, Batches)> {
    let reader = input
        .catch_decode_failure("Arrow", || StreamReader::try_new(BufReader::new(stream), None))?;
    Ok((ArrowSource::new(input, "Arrow", reader.schema())?, Box::new(reader)))
}
