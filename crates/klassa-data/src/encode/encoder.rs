//! The fitted encodings of all columns, and the offsets of their network inputs.

use std::sync::Arc;

use super::{
    coding::{Coding, Column},
    used_features::FeatureSet,
};
use crate::{
    parse::{boolean, cell, missing::MissingValues},
    schema::ColumnMatching,
    target_encoding::{KeyFeature, TargetEncoding},
};

/// Converts features to network inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoder {
    pub(super) matching: ColumnMatching,
    /// The missing values that the user named in training.
    pub(super) missing_values: MissingValues,
    pub(super) columns: Vec<Column>,
    /// The column indices, in the order of their inputs.
    pub(super) input_order: Vec<usize>,
    /// The number of knots per numeric embedding, if the network has embeddings.
    knot_count: Option<usize>,
    /// For each column, the number of used columns whose inputs precede its own.
    column_ranks: Vec<usize>,
    input_offsets: Vec<InputOffsets>,
    pub(super) layout: InputLayout,
    /// The features of a passthrough encoder that have inputs, unless all do.
    pub(super) used_features: Option<Arc<FeatureSet>>,
    target_encoding: Arc<TargetEncoding>,
}

/// The number of network inputs of each kind per row, in input order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InputLayout {
    /// Inputs that reach the network directly. Those of the target encoding are the last.
    pub direct_count: usize,
    /// Knot positions of numeric embeddings.
    pub numeric_embedding_count: usize,
    /// Indices into the table of categorical embeddings.
    pub categorical_embedding_count: usize,
    /// Rows of the table of categorical embeddings.
    pub level_count: usize,
}

/// The offsets of one column's inputs: the number of inputs of each kind that precede them.
pub type InputOffsets = InputLayout;

impl Encoder {
    /// Creates an encoder that leaves rows of `column_count` values unchanged. In a LIBSVM file, the
    /// first column has the index `index_base`.
    pub fn new_passthrough(column_count: usize, index_base: u32) -> Self {
        Self::new(
            ColumnMatching::Passthrough { column_count, index_base, is_base_fixed: false },
            Vec::new(),
            None,
        )
    }

    /// Extends a passthrough encoder to at least `min_column_count` columns, because a sparse file
    /// may not contain the highest index. Other encoders are unchanged.
    #[must_use]
    pub fn with_min_column_count(self, min_column_count: usize) -> Self {
        match self.matching {
            ColumnMatching::Passthrough { column_count, index_base, .. } => {
                Self::new_passthrough(column_count.max(min_column_count), index_base)
            }
            _ => self,
        }
    }

    pub(super) fn new(
        matching: ColumnMatching,
        columns: Vec<Column>,
        knot_count: Option<usize>,
    ) -> Self {
        let input_order = compute_input_order(&columns, knot_count);
        Self::with_input_order(matching, columns, knot_count, input_order)
    }

    pub(super) fn with_input_order(
        matching: ColumnMatching,
        columns: Vec<Column>,
        knot_count: Option<usize>,
        input_order: Vec<usize>,
    ) -> Self {
        let mut input_offsets = vec![InputOffsets::default(); columns.len()];
        let mut layout = InputLayout::default();
        let (mut column_ranks, mut used_count) = (vec![0; columns.len()], 0);
        for &index in &input_order {
            let coding = &columns[index].coding;
            column_ranks[index] = used_count;
            used_count += usize::from(coding.is_used());
            input_offsets[index] = layout;
            layout.direct_count += coding.direct_input_count();
            layout.numeric_embedding_count += coding.numeric_embedding_count();
            if let Coding::Embedded { levels, .. } = coding {
                layout.categorical_embedding_count += 1;
                layout.level_count += 1 + levels.len();
            }
        }
        if let ColumnMatching::Passthrough { column_count, .. } = matching {
            layout.direct_count = column_count;
        }
        let missing_values = MissingValues::default();
        Self {
            matching,
            missing_values,
            columns,
            input_order,
            knot_count,
            column_ranks,
            input_offsets,
            layout,
            used_features: None,
            target_encoding: Arc::default(),
        }
    }

    /// Returns the encoding of the inputs that are computed from the training labels.
    pub fn target_encoding(&self) -> &Arc<TargetEncoding> {
        &self.target_encoding
    }

    /// Returns the index of the first input of the target encoding.
    pub fn get_target_offset(&self) -> usize {
        self.layout.direct_count - self.target_encoding.input_count()
    }

    pub(super) fn set_target_encoding(&mut self, encoding: Arc<TargetEncoding>) {
        self.layout.direct_count = self.get_target_offset() + encoding.input_count();
        self.target_encoding = encoding;
    }

    /// Sets a stored target encoding. Returns an error if it does not match the columns.
    pub fn load_target_encoding(&mut self, encoding: TargetEncoding) -> Result<(), String> {
        let get_coding = |index: usize| self.columns.get(index).map(|column| &column.coding);
        let has_keys =
            |index| get_coding(index).is_some_and(|coding| coding.is_used() && !coding.is_text());
        let is_comparable = |feature: KeyFeature<'_>| {
            matches!(feature, KeyFeature::Counts(_))
                || feature
                    .columns()
                    .iter()
                    .all(|&index| matches!(get_coding(index), Some(Coding::Number(_))))
        };
        if !encoding.list_key_columns().into_iter().all(has_keys)
            || !encoding.iter_key_features().all(|(feature, _)| is_comparable(feature))
            || !encoding
                .iter_text_columns()
                .all(|(index, _)| get_coding(index).is_some_and(Coding::is_text))
        {
            return Err(
                "`target_encoding` refers to a column that is missing or has another type".into()
            );
        }
        self.set_target_encoding(encoding.into());
        Ok(())
    }

    /// Returns the missing values that the user named in training.
    pub fn missing_values(&self) -> &MissingValues {
        &self.missing_values
    }

    /// Returns the fitted columns. A passthrough encoder has none.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Returns the offsets of each column's inputs.
    pub fn input_offsets(&self) -> &[InputOffsets] {
        &self.input_offsets
    }

    /// Returns the position of a used column in input order.
    pub(super) fn get_column_rank(&self, column: usize) -> usize {
        self.column_ranks.get(column).copied().unwrap_or(column)
    }

    /// Returns the number of inputs of each kind.
    pub fn layout(&self) -> InputLayout {
        self.layout
    }

    /// Returns the number of knots per numeric embedding, if the network has embeddings.
    pub fn knot_count(&self) -> Option<usize> {
        self.knot_count
    }

    /// Returns the total number of inputs per row.
    pub fn input_count(&self) -> usize {
        self.layout.direct_count
            + self.layout.numeric_embedding_count
            + self.layout.categorical_embedding_count
    }

    /// Returns the number of dense values and the number of category indices per row.
    pub fn column_counts(&self) -> [usize; 2] {
        [
            self.layout.direct_count + self.layout.numeric_embedding_count,
            self.layout.categorical_embedding_count,
        ]
    }

    /// Returns whether the columns of a table are matched by name.
    pub fn has_column_names(&self) -> bool {
        matches!(self.matching, ColumnMatching::ByName | ColumnMatching::Headerless(_))
    }
}

/// With embeddings, orders inputs by column contents, so that the model is independent of column
/// order and names.
pub(super) fn compute_input_order(columns: &[Column], knot_count: Option<usize>) -> Vec<usize> {
    let mut input_order: Vec<_> = (0..columns.len()).collect();
    if knot_count.is_some() {
        input_order.sort_by_cached_key(|&index| compute_sort_key(&columns[index].coding));
    }
    input_order
}

fn compute_sort_key(coding: &Coding) -> (Vec<u64>, Vec<String>) {
    match coding {
        Coding::Number(numbers) => {
            let values =
                [numbers.center, numbers.scale].into_iter().chain(numbers.knots.iter().copied());
            // Adding 0.0 converts −0.0 to 0.0.
            (values.map(|value| (value + 0.0).to_bits()).collect(), Vec::new())
        }
        Coding::Words { levels, .. } | Coding::Embedded { levels, .. } => {
            let normalize_level = |level: &String| match boolean::parse_boolean(level) {
                Some(value) if levels.is_boolean() => value.to_string(),
                _ => cell::normalize_text(level),
            };
            (vec![levels.len() as u64], levels.iter().take(8).map(normalize_level).collect())
        }
        Coding::Text { mean_length } => (vec![mean_length.to_bits()], Vec::new()),
        Coding::Unused { .. } => Default::default(),
    }
}
