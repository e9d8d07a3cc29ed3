//! Decoding a Parquet file, in batches or whole.

use std::{fs::File, sync::Arc};

use arrow_schema::{ArrowError, DataType, FieldRef, Schema, TimeUnit};
use parquet::{
    arrow::{
        ArrowBinaryType, ArrowStringType, ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    basic::Type as PhysicalType,
    errors::ParquetError,
    schema::types::TypePtr,
};

use super::{
    batches::{ArrowSource, Batches, SLICE_BYTE_COUNT, WIDE_SLICE_ROW_COUNT},
    cells::{append_array, append_nested, is_nested},
};
use crate::{
    Result, Table,
    io::input::Input,
    parallel,
    table::{Cells, SourceMap},
};

const FORMAT_NAME: &str = "Parquet";

/// The rows per batch when one column is decoded, which stay in cache until they are copied.
const COLUMN_BATCH_ROW_COUNT: usize = 8192;

/// At most this many cells are reserved per column, since a corrupt file can claim any row count.
const MAX_RESERVED_ROW_COUNT: usize = 1 << 24;

/// The metadata of a Parquet file.
pub(in crate::io) struct ParquetFile {
    pub source: ArrowSource,
    /// Decodes strings as views, so that a long dictionary entry is not copied for each row.
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(input: &Input) -> Result<Self> {
        let file = input.open_file()?;
        let (schema, metadata) = input.catch_decode_failure(FORMAT_NAME, || {
            let declared = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
            let options = ArrowReaderOptions::new()
                .with_arrow_string_type(Some(ArrowStringType::Utf8View))
                .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
            let metadata = ArrowReaderMetadata::try_new(declared.metadata().clone(), options)?;
            let schema = widen_int96_range(declared)?.schema().clone();
            widen_int96_range(metadata).map(|metadata| (schema, metadata))
        })?;
        Ok(Self { source: ArrowSource::new(input, FORMAT_NAME, schema)?, metadata })
    }

    /// Returns the rows in batches whose size is about that of a slice.
    pub fn read_batches(&self) -> Result<Batches> {
        let (file, metadata) = (self.source.input.open_file()?, self.metadata.clone());
        let read_row_group = move |index: usize| -> Result<Batches, ArrowError> {
            let row_group = metadata.metadata().row_group(index);
            let byte_count: i64 =
                row_group.columns().iter().map(|column| column.uncompressed_size()).sum();
            let row_size = (byte_count / row_group.num_rows().max(1)).max(0) as usize;
            let row_count = SLICE_BYTE_COUNT / row_size.max(8 * row_group.num_columns()).max(1);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                file.try_clone()?,
                metadata.clone(),
            );
            let builder = builder
                .with_row_groups(vec![index])
                .with_batch_size(row_count.max(WIDE_SLICE_ROW_COUNT));
            Ok(Box::new(builder.build()?))
        };
        Ok(Box::new((0..self.metadata.metadata().num_row_groups()).flat_map(move |index| {
            read_row_group(index).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }

    /// Reads all rows, decoding the columns in parallel.
    pub fn read_table(&self, thread_count: usize) -> Result<Table> {
        let (input, fields) = (&self.source.input, self.source.schema.fields());
        let results = parallel::map(thread_count, 0..fields.len(), |column| {
            // Handles that are cloned from one file share its position.
            let file = input.open_file()?;
            input.catch_decode_failure(FORMAT_NAME, || self.read_column(file, column))
        });
        let mut columns: Vec<_> = results.into_iter().collect::<Result<_>>()?;
        let row_count = columns.iter().map(Cells::len).max().unwrap_or(0);
        for (cells, field) in columns.iter_mut().zip(fields) {
            if is_nested(field.data_type()) {
                append_nested(cells, row_count);
            } else if cells.len() < row_count {
                return Err(input.create_error(format!(
                    "cannot read this Parquet file: column {:?} has {} rows, expected {row_count}",
                    field.name(),
                    cells.len()
                )));
            }
        }
        let source_map = SourceMap::from_positions(1..row_count as u64 + 1);
        Ok(Table::from_columns(self.source.names.clone(), columns, source_map))
    }

    /// Decodes one column. A nested one is left empty.
    fn read_column(&self, file: File, column: usize) -> Result<Cells, ArrowError> {
        if is_nested(self.source.schema.field(column).data_type()) {
            return Ok(Cells::default());
        }
        let row_count = self.metadata.metadata().file_metadata().num_rows();
        let mut cells =
            Cells::with_capacity((row_count.max(0) as usize).min(MAX_RESERVED_ROW_COUNT));
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [column]))
                .with_batch_size(COLUMN_BATCH_ROW_COUNT)
                .build()?;
        for batch in reader {
            append_array(&mut cells, batch?.column(0))?;
        }
        Ok(cells)
    }
}

/// Decodes the INT96 timestamps of Spark and Hive in microseconds. The default of nanoseconds
/// overflows silently after the year 2262.
fn widen_int96_range(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let convert_field = |(field, column): (&FieldRef, &TypePtr)| match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone)
            if column.is_primitive() && column.get_physical_type() == PhysicalType::INT96 =>
        {
            let data_type = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
            Arc::new(field.as_ref().clone().with_data_type(data_type))
        }
        _ => field.clone(),
    };
    let (fields, columns) =
        (metadata.schema().fields(), metadata.parquet_schema().root_schema().get_fields());
    let converted_fields: Vec<_> = fields.iter().zip(columns).map(convert_field).collect();
    if converted_fields == **fields {
        return Ok(metadata);
    }
    let options = ArrowReaderOptions::new().with_schema(Schema::new(converted_fields).into());
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}
