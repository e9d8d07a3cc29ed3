//! The confusion matrix of logits in host memory, computed with the SIMD argmax kernel.

use burn::tensor::{Int, Tensor};
use klassa_kernels::argmax_rows;
use rayon::prelude::*;

use crate::{confusion::Confusion, error::Error};

/// The approximate number of logits in one parallel task.
const BLOCK_LOGIT_COUNT: usize = 1 << 16;

/// The number of blocks whose cell indices are buffered at a time.
const BATCH_BLOCK_COUNT: usize = 64;

pub fn compute_host_confusion(
    logits: &[f32],
    class_count: usize,
    labels: &Tensor<1, Int>,
    weights: Option<&[f64]>,
) -> Result<Confusion, Error> {
    if logits.is_empty() {
        return Err(Error::Empty);
    }
    let block_row_count = BLOCK_LOGIT_COUNT.div_ceil(class_count);
    let block_length = block_row_count * class_count;
    let (mut confusion, mut row) = (Confusion::zeros(class_count), 0);
    for batch_logits in logits.chunks(BATCH_BLOCK_COUNT * block_length) {
        let map_block = |(block_index, block_logits): (usize, &[f32])| {
            let start_row = row + block_index * block_row_count;
            compute_cell_indices(block_logits, class_count, labels, start_row)
        };
        let blocks: Vec<_> =
            batch_logits.par_chunks(block_length).enumerate().map(map_block).collect();
        // Sequential accumulation makes the sums and the first error independent of the thread count.
        for cell_indices in blocks {
            for cell_index in cell_indices? {
                confusion.cells[cell_index as usize] += weights.map_or(1.0, |weights| weights[row]);
                row += 1;
            }
        }
    }
    confusion.require_non_empty()
}

/// Returns the confusion matrix cell of each row of `logits`, which starts at row `start_row`.
fn compute_cell_indices(
    logits: &[f32],
    class_count: usize,
    labels: &Tensor<1, Int>,
    start_row: usize,
) -> Result<Vec<u32>, Error> {
    let row_count = logits.len() / class_count;
    let mut cell_indices = vec![0; row_count];
    argmax_rows(logits, class_count, &mut cell_indices);
    let labels = labels.clone().narrow(0, start_row, row_count).try_into_vec_as::<i64>()?;
    for (row, (cell_index, label)) in (start_row..).zip(cell_indices.iter_mut().zip(labels)) {
        if !(0..class_count as i64).contains(&label) {
            return Err(Error::LabelOutOfRange { row, label, classes: class_count });
        }
        if *cell_index == u32::MAX {
            return Err(Error::NotFinite { row });
        }
        *cell_index += label as u32 * class_count as u32;
    }
    Ok(cell_indices)
}
