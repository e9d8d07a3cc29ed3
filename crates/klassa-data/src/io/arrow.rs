//! The formats that are read as Arrow record batches: Parquet and Arrow IPC.

mod batches;
mod cells;
mod ipc;
mod memory;
mod parquet;
mod text;

pub(super) use self::{
    batches::{ArrowSource, BatchSlice},
    ipc::{open_ipc_file, open_ipc_stream},
    parquet::ParquetFile,
    text::format_values,
};
