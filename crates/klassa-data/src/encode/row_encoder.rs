//! Applying a fitted encoder to rows, one cache-sized block at a time.

use std::{borrow::Cow, collections::BTreeSet, ops::Range};

use super::{
    coding::{Coding, Column, Numbers},
    column_binding::{ColumnBinding, OutputBlock},
    encoder::{Encoder, InputOffsets},
    index_base::compute_index_shift,
    profile::ColumnCounts,
    target_inputs::write_target_inputs,
};
use crate::{
    array::{Array, ArrayValues},
    csr::Csr,
    encoded_features::{EncodedFeatures, RowMajor},
    error::{Result, quote_text},
    features::{FeatureData, Features},
    huge_pages::allocate_zeros,
    parallel,
    schema::{ColumnMatching, ValueBuffer, find_named_column},
};

/// The number of inputs in a block, which stays in cache while each column is written in turn.
const BLOCK_INPUT_COUNT: usize = 8 * 1024;

/// The number of blocks in one parallel task.
const BLOCKS_PER_TASK: usize = 16;

/// An encoder bound to features whose columns match it.
#[derive(Debug)]
pub struct RowEncoder<'a> {
    encoder: &'a Encoder,
    pub(super) features: &'a Features<'a>,
    /// Empty if the features are used unchanged.
    pub(super) bindings: Vec<ColumnBinding<'a>>,
    /// Added, with wrapping, to sparse column indices if the file's index base differs from training.
    index_shift: u32,
    /// Whether the inputs that are computed from labels are written. Otherwise they are zero.
    writes_cross_fitted_inputs: bool,
}

impl Encoder {
    /// Encodes all rows. Values that need no conversion are borrowed.
    pub fn encode<'a>(
        &self,
        features: Features<'a>,
        thread_count: usize,
    ) -> Result<EncodedFeatures<'a>> {
        self.encode_all_rows(features, true, thread_count)
    }

    /// Like [`Encoder::encode`], but leaves the inputs that are computed from labels zero, for training
    /// rows whose cross-fitted inputs replace them.
    pub fn encode_training_rows<'a>(
        &self,
        features: Features<'a>,
        thread_count: usize,
    ) -> Result<EncodedFeatures<'a>> {
        self.encode_all_rows(features, false, thread_count)
    }

    fn encode_all_rows<'a>(
        &self,
        features: Features<'a>,
        writes_cross_fitted_inputs: bool,
        thread_count: usize,
    ) -> Result<EncodedFeatures<'a>> {
        let row_encoder =
            RowEncoder { writes_cross_fitted_inputs, ..self.bind_features(&features)? };
        let all_rows = 0..features.row_count();
        if !row_encoder.bindings.is_empty() {
            return row_encoder.encode_columns(all_rows, thread_count, &mut Vec::new());
        }
        let encoded = row_encoder.encode(all_rows, &mut Vec::new())?;
        let is_borrowed = match &encoded.tokens {
            Some(tokens) => matches!(tokens, Cow::Borrowed(_)),
            None => matches!(encoded.dense.values, Cow::Borrowed(_)),
        };
        if !is_borrowed {
            return Ok(encoded.into_owned());
        }
        Ok(match features.0 {
            FeatureData::Array(Array {
                values: ArrayValues::F32(values), column_count, ..
            }) => EncodedFeatures::from_dense(values, column_count),
            FeatureData::Sparse(matrix) => EncodedFeatures::from_tokens(matrix),
            _ => unreachable!("only `f32` arrays and sparse matrices are borrowed"),
        })
    }

    /// Matches the encoder's columns with those of `features`.
    pub fn bind_features<'a>(&'a self, features: &'a Features<'a>) -> Result<RowEncoder<'a>> {
        let (bindings, index_shift) = match (&features.0, self.matching) {
            (FeatureData::Sparse(matrix), ColumnMatching::Passthrough { .. })
                if matrix.file.is_some() =>
            {
                (Vec::new(), compute_index_shift(features, matrix, self.matching)?)
            }
            (FeatureData::Table(_), ColumnMatching::Passthrough { .. }) => {
                static IDENTITY_CODING: Coding = Coding::Number(Numbers::IDENTITY);
                self.validate_shape(features)?;
                let bind_column = |index| {
                    let offsets = InputOffsets { direct_count: index, ..InputOffsets::default() };
                    ColumnBinding::new(
                        self,
                        features,
                        &IDENTITY_CODING,
                        offsets,
                        [index, self.get_input_feature(index)],
                    )
                };
                ((0..self.input_count()).map(bind_column).collect::<Result<_>>()?, 0)
            }
            _ => {
                self.validate_shape(features)?;
                (self.bind_columns(features)?, 0)
            }
        };
        Ok(RowEncoder {
            encoder: self,
            features,
            bindings,
            index_shift,
            writes_cross_fitted_inputs: true,
        })
    }

    fn validate_shape(&self, features: &Features<'_>) -> Result<()> {
        let column_count = features.column_count();
        let expected_count = match (self.matching, &features.0) {
            (ColumnMatching::Passthrough { column_count, .. }, _) => column_count,
            (_, FeatureData::Sparse(_)) => {
                let message =
                    "got sparse features, but the model was fitted on scaled dense columns";
                return Err(features.create_error(message));
            }
            _ => self.columns().len(),
        };
        match &features.0 {
            FeatureData::Table(_) if self.has_column_names() => Ok(()),
            FeatureData::Array(array) if array.row_count == 0 => Ok(()),
            _ if column_count == expected_count => Ok(()),
            _ => Err(features.create_error(format!(
                "{column_count} columns, but the model takes {expected_count}, matched by position"
            ))),
        }
    }

    fn bind_columns<'a>(&'a self, features: &'a Features<'a>) -> Result<Vec<ColumnBinding<'a>>> {
        let is_model_column = |name: &str| self.columns().iter().any(|column| column.name == name);
        let mut bindings: Vec<ColumnBinding<'_>> = Vec::new();
        let used_columns =
            self.columns().iter().enumerate().filter(|(_, column)| column.coding.is_used());
        for (encoder_index, Column { name, coding, .. }) in used_columns {
            let source_index = match (&features.0, coding) {
                (FeatureData::Table(table), _) if self.has_column_names() => {
                    let start_index = bindings.last().map_or(0, |last| last.source_index + 1);
                    find_named_column(table, name, self.matching, start_index, is_model_column)?
                }
                (
                    FeatureData::Array(_),
                    Coding::Words { levels, .. } | Coding::Embedded { levels, .. },
                ) if levels
                    .iter()
                    .any(|level| !level.is_empty() && level.parse::<f64>().is_err()) =>
                {
                    return Err(features.create_error(format!(
                        "column {} is categorical, so the features must be a `Table`",
                        quote_text(name)
                    )));
                }
                (FeatureData::Array(_), Coding::Text { .. }) => {
                    let name = quote_text(name);
                    return Err(features.create_error(format!(
                        "column {name} is text, so the features must be a `Table`"
                    )));
                }
                _ => encoder_index,
            };
            let (offsets, indices) =
                (self.input_offsets()[encoder_index], [encoder_index, source_index]);
            bindings.push(ColumnBinding::new(self, features, coding, offsets, indices)?);
        }
        Ok(bindings)
    }
}

impl<'a> RowEncoder<'a> {
    /// Encodes `rows`, and adds to `column_counts`, which is indexed by the encoder's columns
    /// and extended as needed.
    pub fn encode(
        &self,
        rows: Range<usize>,
        column_counts: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'a>> {
        match &self.features.0 {
            FeatureData::Array(array) if self.bindings.is_empty() => {
                let mut values = array.read_finite_rows(rows)?;
                if let Some(features) = &self.encoder.used_features {
                    let rows = values.chunks(array.column_count.max(1));
                    values = rows
                        .flat_map(|row| features.iter().map(|&feature| row[feature as usize]))
                        .collect();
                }
                Ok(EncodedFeatures::from_dense(values, self.encoder.input_count()))
            }
            FeatureData::Sparse(matrix) => {
                Ok(EncodedFeatures::from_tokens(self.encode_sparse(matrix, rows, column_counts)))
            }
            _ => self.encode_columns(rows, 1, column_counts),
        }
    }

    /// Formats the location of `row` for an error message.
    pub fn format_row_location(&self, row: usize) -> String {
        self.features.format_row_location(row)
    }

    /// Returns the name of the encoder's column at `column_index`. Without names, that is its index in
    /// the features, as a LIBSVM file writes it.
    pub fn format_column_name(&self, column_index: usize) -> String {
        let column_index = self.encoder.get_input_feature(column_index);
        match (self.encoder.columns().get(column_index), &self.features.0) {
            (Some(column), _) => column.name.clone(),
            (_, FeatureData::Sparse(Cow::Borrowed(Csr { file: Some(file), .. }))) => (column_index
                as u32)
                .wrapping_sub(self.index_shift)
                .wrapping_add(file.index_base)
                .to_string(),
            _ => column_index.to_string(),
        }
    }

    /// Returns the features in the sparse `rows` that are within the encoder's width and have no input.
    pub(super) fn list_new_features(&self, rows: &[usize]) -> BTreeSet<u32> {
        let (FeatureData::Sparse(matrix), encoder) = (&self.features.0, self.encoder) else {
            return BTreeSet::new();
        };
        let entries = rows.iter().flat_map(|&row| matrix.row(row));
        let features = entries.map(|entry| entry.0.wrapping_add(self.index_shift));
        let is_new = |&feature: &u32| {
            (feature as usize) < encoder.count_features()
                && encoder.find_feature_input(feature).is_none()
        };
        features.filter(is_new).collect()
    }

    fn encode_sparse(
        &self,
        matrix: &'a Csr,
        rows: Range<usize>,
        column_counts: &mut Vec<ColumnCounts>,
    ) -> Cow<'a, Csr> {
        let (input_count, feature_count) =
            (self.encoder.input_count(), self.encoder.count_features());
        if (rows.len(), matrix.columns(), self.index_shift) == (matrix.rows(), input_count, 0)
            && self.encoder.used_features.is_none()
        {
            return Cow::Borrowed(matrix);
        }
        let mut counts = ColumnCounts::default();
        let encoded = matrix.remap_columns(rows, input_count, |column| {
            let column = column.wrapping_add(self.index_shift);
            let is_in_range = (column as usize) < feature_count;
            counts.unfamiliar.indices += usize::from(!is_in_range);
            self.encoder.find_feature_input(column).filter(|_| is_in_range)
        });
        counts.add_to_totals(column_counts, 0);
        Cow::Owned(encoded)
    }

    /// Encodes `rows` column by column. `column_counts` is updated only if `thread_count` is 1.
    fn encode_columns(
        &self,
        rows: Range<usize>,
        thread_count: usize,
        column_counts: &mut Vec<ColumnCounts>,
    ) -> Result<EncodedFeatures<'static>> {
        let [value_count, category_count] = self.encoder.column_counts();
        let mut dense = allocate_zeros(rows.len() * value_count);
        let mut categories = vec![0; rows.len() * category_count];
        let output = OutputBlock { rows, dense: &mut dense, categories: &mut categories };
        if thread_count == 1 {
            self.write_rows(output, column_counts)?;
        } else {
            let task_row_count =
                (BLOCKS_PER_TASK * BLOCK_INPUT_COUNT).div_ceil(self.encoder.input_count());
            let results = parallel::map(thread_count, output.split_rows(task_row_count), |block| {
                self.write_rows(block, &mut Vec::new())
            });
            results.into_iter().collect::<Result<()>>()?;
        }
        Ok(EncodedFeatures {
            dense: RowMajor::new(dense, value_count),
            categories: RowMajor::new(categories, category_count),
            tokens: None,
        })
    }

    /// Writes the inputs of all columns to `output`, which must be zeroed.
    fn write_rows(
        &self,
        output: OutputBlock<'_>,
        column_counts: &mut Vec<ColumnCounts>,
    ) -> Result<()> {
        let block_row_count = BLOCK_INPUT_COUNT.div_ceil(self.encoder.input_count()).max(16);
        let mut buffer = ValueBuffer::default();
        for mut block in output.split_rows(block_row_count) {
            if let FeatureData::Array(array) = &self.features.0 {
                array.read_finite_rows(block.rows.clone())?;
            }
            for binding in &self.bindings {
                let counts = binding.write_block(&mut block, &mut buffer)?;
                counts.add_to_totals(column_counts, binding.encoder_index);
            }
            let encoding = self.encoder.target_encoding();
            let first_input = if self.writes_cross_fitted_inputs {
                0
            } else {
                encoding.count_cross_fitted_inputs()
            };
            if first_input < encoding.input_count() {
                write_target_inputs(
                    encoding,
                    &self.bindings,
                    [self.encoder.get_target_offset(), first_input],
                    &mut block,
                )?;
            }
        }
        Ok(())
    }
}
