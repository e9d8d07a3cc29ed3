//! The class statistics of categories as ONNX nodes.

use klassa_data::CountTable;

use super::{builder::GraphBuilder, proto::Attribute};

/// The name of a column of keys.
#[derive(Clone)]
pub enum KeyColumn {
    /// Level indices, which start at `base_index` for an unknown category.
    Category { name: String, base_index: i64 },
    /// `f32` values, with [`CountTable::MISSING_NUMBER`] for a missing one.
    Number { name: String },
}

impl KeyColumn {
    pub fn name(&self) -> &String {
        let (Self::Category { name, .. } | Self::Number { name }) = self;
        name
    }
}

/// Looks up the inputs of `table`. `key_columns` has its one or two columns.
pub fn add_count_table(
    graph: &GraphBuilder,
    table: &CountTable,
    key_columns: &[&KeyColumn],
) -> String {
    let mut combined_keys = vec![0; table.iter_keys().count()];
    let mut combined_column = graph.add_i64_tensor(&[], &[0]);
    for (position, column) in key_columns.iter().enumerate() {
        let keys: Vec<_> = table.iter_keys().map(|key| key[position]).collect();
        let (indices, name) = add_key_indices(graph, column, &keys);
        // Every index is below 2³¹, so two of them fit in one integer.
        combined_keys.iter_mut().zip(indices).for_each(|(key, index)| *key = *key << 31 | index);
        let shifted =
            graph.add_op("Mul", [&combined_column, &graph.add_i64_tensor(&[], &[1 << 31])]);
        combined_column = graph.add_op("Add", [&shifted, &name]);
    }
    // Row 0 has the inputs of a key that did not occur in training.
    let (row_count, input_count) = (1 + combined_keys.len(), table.input_count());
    let mut inputs = vec![0.0; row_count * input_count];
    for (key, inputs) in table.iter_keys().zip(inputs.chunks_mut(input_count).skip(1)) {
        table.write_inputs(key, inputs);
    }
    let keys = Attribute::from_ints("keys_int64s", combined_keys);
    let rows = add_index_lookup(graph, &combined_column, keys, row_count - 1);
    let rows = graph.add_op("Squeeze", [&rows, &graph.add_i64_tensor(&[1], &[1])]);
    graph.add_op("Gather", [&graph.add_f32_tensor(&[row_count, input_count], &inputs), &rows])
}

/// Returns an integer for each of `keys`, and a column with the same integers for the rows.
fn add_key_indices(graph: &GraphBuilder, column: &KeyColumn, keys: &[u32]) -> (Vec<i64>, String) {
    match column {
        KeyColumn::Category { name, base_index } => {
            (keys.iter().map(|&key| base_index + i64::from(key)).collect(), name.clone())
        }
        KeyColumn::Number { name } => {
            let mut distinct_keys = keys.to_vec();
            distinct_keys.sort_unstable();
            distinct_keys.dedup();
            let find_index = |key| distinct_keys.partition_point(|other| other <= key) as i64;
            let values = distinct_keys.iter().copied().map(f32::from_bits).collect();
            let attribute = Attribute::from_floats("keys_floats", values);
            (
                keys.iter().map(find_index).collect(),
                add_index_lookup(graph, name, attribute, distinct_keys.len()),
            )
        }
    }
}

/// Maps each element of `input` to its one-based index among the `key_count` `keys`, or to 0.
fn add_index_lookup(
    graph: &GraphBuilder,
    input: &String,
    keys: Attribute,
    key_count: usize,
) -> String {
    let indices = Attribute::from_ints("values_int64s", (1..=key_count as i64).collect());
    graph.add_node(
        "LabelEncoder",
        [input],
        [keys, indices, Attribute::from_int("default_int64", 0)],
    )
}
