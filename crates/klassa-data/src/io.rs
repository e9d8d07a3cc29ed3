//! File input and output: format detection, chunked reading, sampling and atomic writes.

mod arrow;
mod chunk;
mod column_roles;
mod csv;
mod data_file;
mod dataset_loading;
mod file_list;
mod file_sequence;
mod format;
mod input;
mod json_lines;
mod kept_column;
mod libsvm;
mod output;
mod output_column;
mod panic_guard;
mod parquet_writer;
mod read;
mod sample;
mod segment;
mod text;
mod workbook;

pub use self::{
    chunk::Chunk, data_file::DataFile, kept_column::KeptColumn, output::OutputFile,
    output_column::OutputColumn, parquet_writer::ParquetWriter, sample::Sample,
};
