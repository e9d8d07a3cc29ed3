//! Builds rows in which whole columns take their values from other rows.

use std::collections::HashMap;

use klassa_data::{EncodedFeatures, Encoder, Features, KeyFeature};
use klassa_kernels::{EditedRows, InputEdit, RowOrigin};

use crate::error::Result;

/// A key that no count table has, and that is not a number.
const UNKNOWN_KEY: u32 = u32::MAX;

/// Encoded rows, with the keys from which the inputs of the key features are recomputed.
pub(crate) struct EditableRows<'a> {
    pub features: EncodedFeatures<'a>,
    /// The key of each row, by column index. The neutral row has none.
    keys: HashMap<usize, Vec<u32>>,
}

/// One of some [`EditableRows`].
#[derive(Clone, Copy)]
pub(crate) struct EditableRow<'a> {
    rows: &'a EditableRows<'a>,
    index: usize,
}

impl<'a> EditableRows<'a> {
    pub fn new(encoder: &Encoder, features: Features<'a>, thread_count: usize) -> Result<Self> {
        let read_keys = |column| Ok((column, encoder.read_keys(&features, column)?));
        let key_columns = encoder.target_encoding().list_key_columns();
        let keys = key_columns.into_iter().map(read_keys).collect::<Result<_>>()?;
        Ok(Self { keys, features: encoder.encode(features, thread_count)? })
    }

    /// Returns [`Encoder::create_neutral_row`] as the only row.
    pub fn from_neutral_row(encoder: &Encoder) -> Self {
        Self { features: encoder.create_neutral_row(), keys: HashMap::new() }
    }

    pub fn get_row(&self, index: usize) -> EditableRow<'_> {
        EditableRow { rows: self, index }
    }
}

impl<'a> EditableRow<'a> {
    /// Returns the entries of a sparse row.
    pub fn get_tokens(self) -> Option<&'a [(u32, f32)]> {
        self.rows.features.tokens.as_ref().map(|tokens| tokens.row(self.index))
    }

    /// Every category index is exactly representable as an `f32`.
    fn get_input(self, input: usize) -> f32 {
        let EncodedFeatures { dense, categories, .. } = &self.rows.features;
        match input.checked_sub(dense.column_count) {
            None => dense.get_row(self.index)[input],
            Some(column) => categories.get_row(self.index)[column] as f32,
        }
    }

    fn get_key(self, column: usize) -> u32 {
        self.rows.keys.get(&column).map_or(UNKNOWN_KEY, |keys| keys[self.index])
    }
}

/// The inputs that depend on one used column.
pub(crate) struct ColumnInputs<'a> {
    /// The index among the encoder's columns.
    pub index: usize,
    /// The inputs that depend on no other column.
    own_inputs: Vec<usize>,
    /// The key features that read the column, each with the index of its first input.
    key_features: Vec<(KeyFeature<'a>, usize)>,
}

/// Returns the used columns of a dense `encoder`.
pub(crate) fn list_columns(encoder: &Encoder) -> Vec<ColumnInputs<'_>> {
    let column_count =
        if encoder.columns().is_empty() { encoder.input_count() } else { encoder.columns().len() };
    let is_used =
        |&index: &usize| encoder.columns().get(index).is_none_or(|column| column.coding.is_used());
    let create_column = |index: usize| ColumnInputs {
        index,
        own_inputs: encoder.list_column_inputs(index),
        key_features: (encoder.target_encoding().iter_key_features())
            .filter(|(feature, _)| feature.columns().contains(&index))
            .map(|(feature, range)| (feature, encoder.get_target_offset() + range.start))
            .collect(),
    };
    (0..column_count).filter(is_used).map(create_column).collect()
}

/// Appends the dense `row` to `output` as its new anchor.
pub(crate) fn add_anchor(output: &mut EditedRows, encoder: &Encoder, row: EditableRow<'_>) {
    let edits = (0..encoder.input_count()).map(|input| InputEdit {
        input,
        old_value: None,
        new_value: row.get_input(input),
    });
    output.add_edits(
        edits.filter(|edit| edit.new_value != 0.0 || edit.input >= encoder.layout().direct_count),
    );
    output.end_row(RowOrigin::Empty);
}

impl ColumnInputs<'_> {
    /// Returns the column's own inputs, and those of the key features whose first column it is.
    pub fn list_leading_inputs(&self) -> Vec<usize> {
        let key_features =
            self.key_features.iter().filter(|(feature, _)| feature.columns()[0] == self.index);
        let feature_inputs = key_features
            .flat_map(|&(feature, first_input)| first_input..first_input + feature.input_count());
        self.own_inputs.iter().copied().chain(feature_inputs).collect()
    }

    /// Returns whether the column has different values in the two rows.
    pub fn differs(&self, [old_row, new_row]: [EditableRow<'_>; 2]) -> bool {
        self.own_inputs.iter().any(|&input| old_row.get_input(input) != new_row.get_input(input))
            || (!self.key_features.is_empty()
                && old_row.get_key(self.index) != new_row.get_key(self.index))
    }

    /// Adds the edits that change the column from its value in `old_row` to that in `new_row`.
    /// `is_changed` tells, by column index, whether another column has its value in `new_row`.
    pub fn add_edits(
        &self,
        output: &mut EditedRows,
        [old_row, new_row]: [EditableRow<'_>; 2],
        is_changed: impl Fn(usize) -> bool,
    ) {
        let create_edit = |input, old_value: f32, new_value: f32| {
            (old_value != new_value).then_some(InputEdit {
                input,
                old_value: Some(old_value),
                new_value,
            })
        };
        output.add_edits(self.own_inputs.iter().filter_map(|&input| {
            create_edit(input, old_row.get_input(input), new_row.get_input(input))
        }));
        for &(feature, first_input) in &self.key_features {
            let [old_inputs, new_inputs] = [false, true].map(|is_new| {
                let get_key = |column| {
                    let is_new = if column == self.index { is_new } else { is_changed(column) };
                    if is_new { new_row.get_key(column) } else { old_row.get_key(column) }
                };
                let mut inputs = vec![0.0; feature.input_count()];
                feature.write_inputs(get_key, &mut inputs);
                inputs
            });
            output.add_edits((first_input..).zip(old_inputs).zip(new_inputs).filter_map(
                |((input, old_value), new_value)| create_edit(input, old_value, new_value),
            ));
        }
    }
}
