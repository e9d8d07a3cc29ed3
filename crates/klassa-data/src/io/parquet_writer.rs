//! Writing predictions to a Parquet file.

use std::{
    io::{self, Write},
    sync::Arc,
};

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::{kept_column::KeptColumn, output_column::OutputColumn};
use crate::error::quote_text;

/// The memory usage at which a row group is written.
const ROW_GROUP_BYTE_COUNT: usize = 8 << 20;

/// Writes a Parquet file that has kept columns, followed by string and `f32` columns.
pub struct ParquetWriter<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Starts a file whose columns have the types of `kept_columns` and `columns`, and these `names`.
    pub fn new(
        output: W,
        names: &[String],
        kept_columns: &[KeptColumn],
        columns: &[OutputColumn<'_>],
    ) -> io::Result<Self> {
        let arrays: Vec<_> = columns.iter().flat_map(create_arrays).collect();
        let create_field = |(index, name): (usize, &String)| match kept_columns.get(index) {
            Some(KeptColumn { field, .. }) => {
                let data_type = select_output_type(field.data_type());
                field.clone().with_name(name).with_data_type(data_type).with_nullable(true)
            }
            None => Field::new(name, arrays[index - kept_columns.len()].data_type().clone(), false),
        };
        let schema =
            Arc::new(Schema::new(names.iter().enumerate().map(create_field).collect::<Vec<_>>()));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .build();
        Ok(Self { writer: ArrowWriter::try_new(output, schema.clone(), Some(properties))?, schema })
    }

    /// Appends the rows of `kept_columns` and `columns`.
    pub fn write_rows(
        &mut self,
        kept_columns: &[KeptColumn],
        columns: &[OutputColumn<'_>],
    ) -> io::Result<()> {
        let kept_arrays = (kept_columns.iter().zip(self.schema.fields()))
            .map(|(column, field)| convert_column(column, field));
        let columns = kept_arrays
            .chain(columns.iter().flat_map(create_arrays).map(Ok))
            .collect::<io::Result<Vec<_>>>()?;
        self.writer.write(
            &RecordBatch::try_new(self.schema.clone(), columns).map_err(io::Error::other)?,
        )?;
        if self.writer.memory_size() >= ROW_GROUP_BYTE_COUNT {
            self.writer.flush()?;
        }
        Ok(())
    }

    /// Writes the buffered rows and the footer.
    pub fn finish(self) -> io::Result<()> {
        Ok(self.writer.close().map(drop)?)
    }
}

fn create_arrays(column: &OutputColumn<'_>) -> Vec<ArrayRef> {
    match column {
        OutputColumn::Categories(names, indices) => vec![Arc::new(StringArray::from_iter_values(
            indices.iter().map(|&index| &names[index]),
        ))],
        OutputColumn::Text(cells) => vec![Arc::new(StringArray::from_iter_values(cells))],
        &OutputColumn::Numbers(column_count, ref values) => (0..column_count)
            .map(|index| -> ArrayRef {
                Arc::new(Float32Array::from_iter_values(
                    values.iter().skip(index).step_by(column_count).copied(),
                ))
            })
            .collect(),
    }
}

/// Replaces a type that Parquet lacks, which other readers would show as plain integers. A column of
/// nulls becomes a string column, since a later file may have values.
fn select_output_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Date64 => DataType::Date32,
        DataType::Time32(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Null => DataType::Utf8,
        _ => data_type.clone(),
    }
}

/// Casts `column` to the type of `field`. Returns an error if that changes a value, which is
/// possible if the input files have different types.
fn convert_column(column: &KeptColumn, field: &Field) -> io::Result<ArrayRef> {
    let (source_type, values) = (column.field.data_type(), &column.values);
    let is_lossless = |converted: &ArrayRef| {
        select_output_type(source_type) == *field.data_type()
            || *source_type == DataType::Null
            || cast(converted, values.data_type()).is_ok_and(|restored| *restored == **values)
    };
    cast(values, field.data_type()).ok().filter(is_lossless).ok_or_else(|| {
        io::Error::other(format!(
            "kept column {} has the type {} in the first file, which cannot hold the {source_type} \
             values of a later file; write CSV instead",
            quote_text(field.name()),
            field.data_type(),
        ))
    })
}
