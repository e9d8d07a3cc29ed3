//! Writing the inputs of a target encoding, which follow the other direct inputs.

use super::column_binding::{ColumnBinding, OutputBlock};
use crate::{error::Result, target_encoding::TargetEncoding};

/// Returns the binding of the used column at `encoder_index`.
pub(super) fn find_binding<'b, 'a>(
    bindings: &'b [ColumnBinding<'a>],
    encoder_index: usize,
) -> &'b ColumnBinding<'a> {
    &bindings[find_position(bindings, encoder_index)]
}

fn find_position(bindings: &[ColumnBinding<'_>], encoder_index: usize) -> usize {
    bindings.partition_point(|binding| binding.encoder_index < encoder_index)
}

/// Writes the inputs of `encoding` to each row of `block`, from the index `offset` on. It skips those
/// before `first_input`.
pub(super) fn write_target_inputs(
    encoding: &TargetEncoding,
    bindings: &[ColumnBinding<'_>],
    [offset, first_input]: [usize; 2],
    block: &mut OutputBlock<'_>,
) -> Result<()> {
    let (rows, mut keys) = (Vec::from_iter(block.rows.clone()), vec![Vec::new(); bindings.len()]);
    let row_length = block.dense.len() / rows.len();
    for (feature, range) in
        encoding.iter_key_features().filter(|(_, range)| range.start >= first_input)
    {
        let positions = feature.columns().iter().map(|&column| find_position(bindings, column));
        for position in positions.clone() {
            if keys[position].is_empty() {
                keys[position] = bindings[position].read_keys(&rows)?;
            }
        }
        let columns: Vec<_> = positions.map(|position| &keys[position]).collect();
        for (block_row, inputs) in block.dense.chunks_mut(row_length).enumerate() {
            let get_key = |column| columns[usize::from(column != feature.columns()[0])][block_row];
            feature.write_inputs(get_key, &mut inputs[offset..][range.clone()]);
        }
    }
    for (position, (column, range)) in encoding
        .iter_text_columns()
        .enumerate()
        .filter(|(_, (_, range))| range.start >= first_input)
    {
        for (&row, inputs) in rows.iter().zip(block.dense.chunks_mut(row_length)) {
            let text = find_binding(bindings, column).get_text(row);
            encoding.add_text_scores(position, &text, &mut inputs[offset..][range.clone()]);
        }
    }
    Ok(())
}
