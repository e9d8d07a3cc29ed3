//! Fitting an encoder, on features in memory or on the merged statistics of a file's chunks.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    categorical::CategoryCounts,
    coding::{Coding, Column, EncodingMode},
    encoder::Encoder,
    numeric::NumericStatistics,
    text::TextStatistics,
    training_rows::TrainingRows,
    wide_tables::limit_numeric_embeddings,
};
use crate::{
    array::Array,
    error::{Result, quote_text},
    features::{FeatureData, Features},
    parallel,
    schema::{
        ColumnMatching, ColumnType, Schema, TableEvidence, ValueFormat, ValueKind, ValueReader,
    },
    table::Table,
};

/// With fewer cells than this, an additional thread costs more than it saves.
const MIN_CELLS_PER_THREAD: usize = 10_000;

/// The exact statistics of the training rows of each column. Those of a file's chunks can be merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableStatistics(Vec<ColumnStatistics>);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum ColumnStatistics {
    Numeric(NumericStatistics),
    Categorical(CategoryCounts),
    Text(TextStatistics),
    Unused,
}

impl TableStatistics {
    /// Summarises `rows` of `table`. Returns an error for a cell that is not of its type in `schema`.
    pub fn collect(table: &Table, schema: &Schema, rows: TrainingRows<'_>) -> Result<Self> {
        let collect_column = |(column, column_type): (usize, &ColumnType)| {
            Ok(match column_type {
                ColumnType::Numeric(format) => {
                    ColumnStatistics::Numeric(NumericStatistics::collect(
                        &read_values(table, column, format)?,
                        format.kind,
                        rows,
                    ))
                }
                ColumnType::Categorical => ColumnStatistics::Categorical(CategoryCounts::collect(
                    &table.columns[column],
                    rows,
                    &table.options.missing_values,
                )),
                ColumnType::Text => {
                    ColumnStatistics::Text(TextStatistics::collect(&table.columns[column], rows))
                }
                ColumnType::Unused(_) => ColumnStatistics::Unused,
            })
        };
        schema.column_types.iter().enumerate().map(collect_column).collect::<Result<_>>().map(Self)
    }

    /// Adds the statistics of later rows, which have the same schema.
    pub fn merge(&mut self, other: Self) {
        for pair in self.0.iter_mut().zip(other.0) {
            match pair {
                (ColumnStatistics::Numeric(total), ColumnStatistics::Numeric(other)) => {
                    total.merge(&other)
                }
                (ColumnStatistics::Categorical(total), ColumnStatistics::Categorical(other)) => {
                    total.merge(other)
                }
                (ColumnStatistics::Text(total), ColumnStatistics::Text(other)) => {
                    total.merge(other)
                }
                _ => {}
            }
        }
    }
}

fn read_values(table: &Table, column: usize, format: &ValueFormat) -> Result<Vec<f64>> {
    ValueReader::for_training(table, column, format).read_all()
}

impl Encoder {
    /// Infers the column types from all rows of `features`, then fits their encodings on `rows`. A
    /// sparse matrix is never encoded.
    pub fn fit(
        features: &Features<'_>,
        rows: TrainingRows<'_>,
        mode: EncodingMode,
        thread_count: usize,
    ) -> Result<Self> {
        let cell_count = features.row_count() * features.column_count();
        let thread_count = thread_count.min(1 + cell_count / MIN_CELLS_PER_THREAD);
        let fitter = ColumnFitter { rows, mode, thread_count };
        let columns = match &features.0 {
            _ if features.column_count() == 0 => Vec::new(),
            FeatureData::Array(array) if mode == EncodingMode::Plain => {
                return Ok(Self::new_passthrough(array.column_count, 1));
            }
            FeatureData::Sparse(matrix) => {
                return Ok(Self::new_passthrough(matrix.columns(), matrix.index_base()));
            }
            FeatureData::Array(array) => fitter.fit_array(array)?,
            FeatureData::Table(table) => {
                let schema =
                    TableEvidence::collect(table, table.rows(), thread_count).infer_schema(table);
                fitter.fit_table(table, &schema, None)?
            }
        };
        Self::from_fitted_columns(features, columns, mode)
    }

    /// Fits the encodings of a streamed table from its `schema` and `statistics`. Only quantiles are
    /// estimated, from `rows` of `sample`.
    pub fn fit_streamed(
        sample: &Table,
        rows: TrainingRows<'_>,
        (schema, statistics): (&Schema, &TableStatistics),
        mode: EncodingMode,
        thread_count: usize,
    ) -> Result<Self> {
        let columns = ColumnFitter { rows, mode, thread_count }.fit_table(
            sample,
            schema,
            Some(statistics),
        )?;
        Self::from_fitted_columns(
            &Features(FeatureData::Table(Cow::Borrowed(sample))),
            columns,
            mode,
        )
    }

    fn from_fitted_columns(
        features: &Features<'_>,
        mut columns: Vec<Column>,
        mode: EncodingMode,
    ) -> Result<Self> {
        if !columns.iter().any(|column| column.coding.is_used()) {
            let describe_column =
                |column: &Column| format!("; {} is {}", quote_text(&column.name), column.coding);
            let reasons: String = columns.iter().take(5).map(describe_column).collect();
            return Err(features.create_error(format!("there is no column to learn from{reasons}")));
        }
        limit_numeric_embeddings(&mut columns);
        let knot_count =
            if let EncodingMode::Embedded(count) = mode { Some(count.max(2)) } else { None };
        let FeatureData::Table(table) = &features.0 else {
            return Ok(Self::new(ColumnMatching::ByIndex, columns, knot_count));
        };
        let matching = table
            .get_headerless_layout()
            .map_or(ColumnMatching::ByName, ColumnMatching::Headerless);
        let mut encoder = Self::new(matching, columns, knot_count);
        encoder.missing_values = table.options.missing_values.clone();
        Ok(encoder)
    }
}

/// The arguments of [`Encoder::fit`] that apply to every column.
struct ColumnFitter<'a> {
    rows: TrainingRows<'a>,
    mode: EncodingMode,
    thread_count: usize,
}

impl ColumnFitter<'_> {
    fn fit_array(&self, array: &Array<'_>) -> Result<Vec<Column>> {
        array.validate_finite()?;
        Ok(parallel::map(self.thread_count, 0..array.column_count, |column| {
            let values: Vec<_> =
                (0..array.row_count).map(|row| array.get_value(row, column)).collect();
            let statistics = NumericStatistics::collect(&values, ValueKind::Number, self.rows);
            let coding = statistics.fit_coding(&values, self.rows, ValueFormat::PLAIN, self.mode);
            Column { name: column.to_string(), coding, profile: None }
        }))
    }

    /// Fits each column on `statistics` or, without them, on `table` itself.
    fn fit_table(
        &self,
        table: &Table,
        schema: &Schema,
        statistics: Option<&TableStatistics>,
    ) -> Result<Vec<Column>> {
        let column_types = schema.column_types.iter().enumerate();
        let results = parallel::map(self.thread_count, column_types, |(column, column_type)| {
            let totals = statistics.map(|statistics| &statistics.0[column]);
            let coding = self.fit_table_column(table, column, column_type, totals)?;
            Ok(Column { name: table.names[column].clone(), coding, profile: None })
        });
        results.into_iter().collect()
    }

    fn fit_table_column(
        &self,
        table: &Table,
        column: usize,
        column_type: &ColumnType,
        totals: Option<&ColumnStatistics>,
    ) -> Result<Coding> {
        let Self { rows, mode, .. } = *self;
        let is_case_sensitive = table.options.is_case_sensitive;
        Ok(match (column_type, totals) {
            (ColumnType::Numeric(format), totals) => {
                let values = read_values(table, column, format)?;
                let statistics = match totals {
                    Some(ColumnStatistics::Numeric(statistics)) => statistics,
                    _ => &NumericStatistics::collect(&values, format.kind, rows),
                };
                statistics.fit_coding(&values, rows, format.clone(), mode)
            }
            (_, Some(ColumnStatistics::Categorical(counts))) => {
                counts.fit_coding(is_case_sensitive, mode)
            }
            (ColumnType::Categorical, _) => {
                CategoryCounts::collect(&table.columns[column], rows, &table.options.missing_values)
                    .fit_coding(is_case_sensitive, mode)
            }
            (_, Some(ColumnStatistics::Text(statistics))) => statistics.fit_coding(),
            (ColumnType::Text, _) => {
                TextStatistics::collect(&table.columns[column], rows).fit_coding()
            }
            (&ColumnType::Unused(reason), _) => Coding::Unused { reason },
        })
    }
}
