//! Reading a file in chunks that are sized for a model.

use crate::{Chunk, Classifier, DataFile, Result};

/// Approximate maximum logit count per chunk, which is 4 MB of `f32`.
const MAX_CHUNK_LOGIT_COUNT: usize = 1 << 20;

/// Applies `map_chunk` to each chunk of `file` on worker threads, and passes the results to
/// `consume_result` in file order. The column names of `model` guide header detection.
pub(super) fn process_chunks<T: Send>(
    model: &Classifier,
    file: &DataFile,
    map_chunk: impl Fn(Chunk) -> Result<T> + Sync,
    consume_result: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let file = model.expect_columns(file);
    file.each_chunk(MAX_CHUNK_LOGIT_COUNT / model.classes().len(), map_chunk, consume_result)
}
