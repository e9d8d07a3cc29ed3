//! Splitting record batches into slices of bounded size, and converting those to chunks.

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use foldhash::HashSet;

use super::cells::append_array;
use crate::{
    Result, Table,
    error::quote_text,
    io::{chunk::Chunk, data_file::MAX_COLUMN_COUNT, input::Input, kept_column::KeptColumn},
    table::{Cells, SourceMap},
};

/// The approximate size of a slice, unless that allows fewer than [`WIDE_SLICE_ROW_COUNT`] rows of
/// numbers.
pub(super) const SLICE_BYTE_COUNT: usize = 512 * 1024;

pub(super) const WIDE_SLICE_ROW_COUNT: usize = 64;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// The columns of a Parquet or Arrow file.
#[derive(Clone)]
pub(in crate::io) struct ArrowSource {
    pub(super) input: Input,
    pub(super) format_name: &'static str,
    pub(super) schema: SchemaRef,
    pub names: Vec<String>,
}

/// Consecutive rows of a file.
pub(in crate::io) struct BatchSlice {
    batch: RecordBatch,
    /// The number of preceding rows.
    row_offset: u64,
}

impl ArrowSource {
    pub(super) fn new(input: &Input, format_name: &'static str, schema: SchemaRef) -> Result<Self> {
        // pandas stores an unnamed index under this prefix.
        let clean_name = |name: &str| {
            if name.starts_with("__index_level_") { "" } else { name.trim() }.to_owned()
        };
        let names: Vec<_> = schema.fields().iter().map(|field| clean_name(field.name())).collect();
        if !(1..=MAX_COLUMN_COUNT).contains(&names.len()) {
            return Err(input.create_error(format!(
                "the column count must be between 1 and {MAX_COLUMN_COUNT}, got {}",
                names.len()
            )));
        }
        let mut unique_names = HashSet::default();
        if let Some(name) =
            names.iter().find(|name| !name.is_empty() && !unique_names.insert(*name))
        {
            return Err(input
                .create_error(format!("the schema has two columns named {}", quote_text(name))));
        }
        Ok(Self { input: input.clone(), format_name, schema, names })
    }

    /// Returns slices of `batches` with at most `max_row_count` rows. There is at least one item.
    pub fn slice_batches(
        &self,
        mut batches: Batches,
        max_row_count: usize,
    ) -> impl Iterator<Item = Result<BatchSlice>> + Send + use<> {
        let (input, format_name) = (self.input.clone(), self.format_name);
        let mut pending = Some(RecordBatch::new_empty(self.schema.clone()));
        let mut row_offset = 0;
        std::iter::from_fn(move || {
            let mut batch = pending.take()?;
            while batch.num_rows() == 0 {
                match input.catch_decode_failure(format_name, || batches.next().transpose()) {
                    Ok(Some(next_batch)) => batch = next_batch,
                    Ok(None) => {
                        return (row_offset == 0).then_some(Ok(BatchSlice { batch, row_offset }));
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
            let row_count = count_slice_rows(&batch).min(max_row_count.max(1));
            pending = Some(batch.slice(row_count, batch.num_rows() - row_count));
            let slice = BatchSlice { batch: batch.slice(0, row_count), row_offset };
            row_offset += row_count as u64;
            Some(Ok(slice))
        })
    }

    /// Converts `slice`, and retains the arrays at `kept_indices`.
    pub fn convert_slice(&self, slice: &BatchSlice, kept_indices: &[usize]) -> Result<Chunk> {
        let BatchSlice { batch, row_offset } = slice;
        let convert_array = |values: &ArrayRef| {
            let mut cells = Cells::with_capacity(values.len());
            append_array(&mut cells, values).map(|()| cells)
        };
        let columns = self.input.catch_decode_failure(self.format_name, || {
            batch.columns().iter().map(convert_array).collect()
        })?;
        let keep_column = |&index: &usize| KeptColumn {
            field: self.schema.field(index).clone(),
            values: batch.column(index).clone(),
        };
        let source_map = SourceMap::from_positions((row_offset + 1..).take(batch.num_rows()));
        Ok(Chunk {
            table: Table::from_columns(self.names.clone(), columns, source_map),
            sparse: None,
            kept_columns: kept_indices.iter().map(keep_column).collect(),
        })
    }
}

/// Returns the number of leading rows of the non-empty `batch` whose cells fit in one slice.
fn count_slice_rows(batch: &RecordBatch) -> usize {
    let numeric_row_count =
        (SLICE_BYTE_COUNT / (8 * batch.num_columns())).max(WIDE_SLICE_ROW_COUNT);
    let row_count = batch.num_rows().min(numeric_row_count);
    let text_size: usize =
        batch.columns().iter().map(|values| measure_text(&values.slice(0, row_count))).sum();
    row_count.div_ceil(text_size.div_ceil(2 * SLICE_BYTE_COUNT).max(1))
}

/// Returns the approximate size of the text in `values` once shared strings are copied.
fn measure_text(values: &ArrayRef) -> usize {
    match values.data_type() {
        DataType::Utf8View => values.as_string_view().lengths().map(|length| length as usize).sum(),
        DataType::BinaryView => {
            values.as_binary_view().lengths().map(|length| length as usize).sum()
        }
        DataType::Dictionary(..) => {
            let dictionary = values.as_any_dictionary().values();
            dictionary.get_buffer_memory_size() / dictionary.len().max(1) * values.len()
        }
        data_type if data_type.is_primitive() => 0,
        _ => values.to_data().get_slice_memory_size().unwrap_or(0),
    }
}
