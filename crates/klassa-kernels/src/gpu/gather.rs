//! Gathers a batch of rows for each member.

use cubecl::prelude::*;

use super::{
    activation::{TRANSFER_LEN, apply_transfer, encode_transfer, read_transfer},
    buffer::{Buffer, VECTOR_SIZE, View},
    intrinsics::{Vec4, get_member_index, get_unit_index, locate_record, splat},
    launch::{Grid, Launch, build_launch},
    queue::{enqueue_launch, flush_queue},
};
use crate::{DeviceError, RowSelection, Transfer};

/// Consecutive rows of a data set on the device, as [`append_row`] writes them.
#[derive(Debug)]
pub struct Chunk {
    pub buffer: Buffer,
    pub row_count: usize,
}

/// Appends the dense values of `row`, then its category indices.
pub fn append_row(
    words: &mut Vec<u32>,
    (values, categories): (&[f32], &[u32]),
    [value_count, category_count]: [usize; 2],
    row: usize,
) {
    words.extend(values[row * value_count..][..value_count].iter().map(|value| value.to_bits()));
    words.extend_from_slice(&categories[row * category_count..][..category_count]);
}

/// Returns word `index` of the chunk or, if there is none, of the records.
#[cube]
fn read_word(records: &[u32], chunk: &[u32], chunk_row_count: usize, index: usize) -> u32 {
    if chunk_row_count == 0 { records[index] } else { chunk[index] }
}

/// One unit for each vector of dense values and for each category index. A member's record is its
/// dropout, then for each row its overrides and its index in `chunk` or, if `chunk_row_count` is 0,
/// the row itself.
#[cube(launch_unchecked)]
fn gather_kernel(
    records: &[u32],
    slot: usize,
    chunk: &[u32],
    values: &mut [Vec4<f32>],
    category_indices: &mut [u32],
    row_count: usize,
    value_count: usize,
    category_count: usize,
    chunk_row_count: usize,
    override_offset: usize,
    override_count: usize,
) {
    let (member, vector_count) = (get_member_index(), value_count.div_ceil(4));
    let row = get_unit_index() / (vector_count + category_count);
    let part = get_unit_index() % (vector_count + category_count);
    if row < row_count {
        let row_len = value_count + category_count;
        let words_per_row = override_count + select(chunk_row_count == 0, row_len, 1);
        let record = locate_record(records, slot, TRANSFER_LEN + row_count * words_per_row);
        let override_record = record + TRANSFER_LEN + row * words_per_row;
        let row_record = override_record + override_count;
        let source_row = records[row_record] as usize;
        let start = select(chunk_row_count == 0, row_record, source_row * row_len);
        if chunk_row_count == 0 || source_row < chunk_row_count {
            if part < vector_count {
                let mut vector = splat(0.0);
                #[unroll]
                for lane in 0..4usize {
                    let column = 4 * part + lane;
                    if column < value_count {
                        let mut word = read_word(records, chunk, chunk_row_count, start + column);
                        if column >= override_offset && column < override_offset + override_count {
                            word = records[override_record + column - override_offset];
                        }
                        vector.insert(lane, f32::reinterpret(word));
                    }
                }
                values[(member * row_count + row) * vector_count + part] =
                    apply_transfer(&read_transfer(records, record), vector, row, 4 * part);
            } else {
                let column = part - vector_count;
                category_indices[(member * category_count + column) * row_count + row] =
                    read_word(records, chunk, chunk_row_count, start + value_count + column);
            }
        }
    }
}

fn build_gather_launch(
    source: Option<&Chunk>,
    [value_count, category_count]: [usize; 2],
    [override_offset, override_count]: [usize; 2],
    output: View<'_>,
    category_indices: &Buffer,
) -> Launch {
    let (row_count, values) = (output.row_count, output.buffer);
    assert_eq!(output.column_count, value_count.max(1));
    assert!(output.member_count * row_count * category_count <= category_indices.capacity());
    let (chunk, chunk_row_count) =
        source.map_or((values, 0), |chunk| (&chunk.buffer, chunk.row_count));
    assert!(chunk_row_count * (value_count + category_count) <= chunk.capacity());
    let unit_count = row_count * (value_count.div_ceil(VECTOR_SIZE) + category_count);
    build_launch!(
        gather_kernel,
        Grid::cover_units(unit_count, output.member_count),
        [chunk, values, category_indices],
        [row_count, value_count, category_count, chunk_row_count, override_offset, override_count],
    )
}

/// Fills each member's `output` and `category_indices` with its selection. The rows come from
/// `chunks`, or from the host if there are none. A short selection is padded with its first row.
pub fn gather<'a>(
    selections: impl Iterator<Item = RowSelection<'a>> + Clone,
    chunks: &[Chunk],
    column_counts: [usize; 2],
    output: View<'_>,
    category_indices: &Buffer,
) {
    assert_eq!(selections.clone().count(), output.member_count);
    let encode_dropout = |selection: &RowSelection<'_>| {
        encode_transfer(&Transfer { dropout: selection.dropout, ..Transfer::default() })
    };
    let list_rows = |selection: RowSelection<'a>| {
        let padding = std::iter::repeat(selection.rows.first().unwrap_or(&0));
        selection.rows.iter().chain(padding.take(output.row_count - selection.rows.len()))
    };
    let mut override_ranges =
        selections.clone().map(|selection| [selection.overrides.offset, selection.overrides.count]);
    let override_range = override_ranges.next().unwrap_or_default();
    assert!(override_ranges.all(|range| range == override_range));
    let list_overrides = |selection: RowSelection<'a>, row| {
        selection.overrides.get_row(row).iter().map(|value| value.to_bits())
    };
    let build_launch =
        |chunk| build_gather_launch(chunk, column_counts, override_range, output, category_indices);
    if chunks.is_empty() {
        return enqueue_launch(build_launch(None), |record| {
            for selection in selections {
                record.extend(encode_dropout(&selection));
                let source = (selection.values, selection.categories);
                for &row in list_rows(selection) {
                    record.extend(list_overrides(selection, row));
                    append_row(record, source, column_counts, row);
                }
            }
        });
    }
    let mut first_row = 0;
    for chunk in chunks {
        enqueue_launch(build_launch(Some(chunk)), |record| {
            for selection in selections.clone() {
                record.extend(encode_dropout(&selection));
                for &row in list_rows(selection) {
                    record.extend(list_overrides(selection, row));
                    // A row before the chunk wraps around to an index past it.
                    record.push(row.wrapping_sub(first_row) as u32);
                }
            }
        });
        first_row += chunk.row_count;
    }
}

/// Returns the first member's category indices, row after row.
pub fn read_category_indices(
    buffer: &Buffer,
    [row_count, column_count]: [usize; 2],
) -> Result<Vec<u32>, DeviceError> {
    flush_queue();
    let bytes = buffer.gpu().read_buffers(&[(buffer, buffer.capacity())])?;
    let indices = u32::from_bytes(&bytes[0]);
    let get_index = |index: usize| indices[index % column_count * row_count + index / column_count];
    Ok((0..row_count * column_count).map(get_index).collect())
}
