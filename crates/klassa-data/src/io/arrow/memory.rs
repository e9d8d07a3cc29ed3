//! Converting record batches in memory to a table.

use arrow_array::{RecordBatch, RecordBatchReader, new_empty_array};
use arrow_schema::{ArrowError, DataType};

use super::{batches::ArrowSource, cells::append_array};
use crate::{
    Error, Result, Table,
    error::quote_text,
    io::input::Input,
    parallel,
    table::{Cells, DeclaredType},
};

/// With fewer cells than this, an additional thread costs more than it saves.
const MIN_CELLS_PER_THREAD: usize = 50_000;

impl Table {
    /// Reads Arrow record batches, whose columns are treated like those of a Parquet file. A dictionary
    /// of numbers is categorical.
    pub fn from_arrow(reader: impl RecordBatchReader) -> Result<Self> {
        let ArrowSource { names, schema, .. } =
            ArrowSource::new(&Input::new("table".as_ref()), "Arrow", reader.schema())?;
        let batches: Vec<RecordBatch> =
            reader.collect::<Result<_, _>>().map_err(|error| Error::new("table", error))?;
        let row_count: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let convert_column = |index: usize| {
            let (mut cells, data_type) =
                (Cells::with_capacity(row_count), schema.field(index).data_type());
            let empty_array = batches.is_empty().then(|| new_empty_array(data_type));
            let mut arrays = batches.iter().map(|batch| batch.column(index)).chain(&empty_array);
            let create_error = |error: ArrowError| {
                Error::new(format_args!("column {}", quote_text(&names[index])), error)
            };
            arrays.try_for_each(|values| append_array(&mut cells, values)).map_err(create_error)?;
            if matches!(data_type, DataType::Dictionary(_, values) if values.is_numeric()) {
                cells.declared_type = DeclaredType::ForcedCategorical;
            }
            Ok(cells)
        };
        let thread_count = parallel::resolve_thread_count(None)
            .min(1 + row_count * names.len() / MIN_CELLS_PER_THREAD);
        let columns = parallel::map(thread_count, 0..names.len(), convert_column)
            .into_iter()
            .collect::<Result<_>>()?;
        Ok(Self { names, columns, row_count, ..Self::default() })
    }
}
