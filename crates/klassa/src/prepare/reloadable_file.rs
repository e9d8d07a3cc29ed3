//! Reading a training file a second time, so that its table and its encoding are never both in memory.

use klassa_data::{AsFeatures, DataFile, EncodedFeatures, Encoder, Labels, Table};

use crate::error::{Error, Result};

/// A smaller table is not worth parsing twice.
const MIN_CELL_COUNT: usize = 2_000_000;

/// A file whose rows have all been read once.
#[derive(Clone, Copy)]
pub(crate) struct ReloadableFile<'a> {
    pub file: &'a DataFile,
    /// The labels of the first pass.
    pub labels: &'a Labels,
}

impl ReloadableFile<'_> {
    /// Returns whether `table` is large enough to be freed and read again.
    pub fn is_beneficial(table: &Table) -> bool {
        table.rows() * table.names().len() >= MIN_CELL_COUNT
    }

    pub fn read_table(&self) -> Result<Table> {
        let dataset = self.file.sample(usize::MAX)?.data;
        check_unchanged(dataset.y == *self.labels)?;
        Ok(dataset.x.into_table()?)
    }

    /// Like [`Encoder::encode_training_rows`]. `row_hashes` are those of the first pass.
    pub fn encode_rows(
        &self,
        encoder: &Encoder,
        row_hashes: &[u64],
    ) -> Result<EncodedFeatures<'static>> {
        let mut encoded = EncodedFeatures::with_capacity(row_hashes.len(), encoder.column_counts());
        // The times are known, and those of a single chunk could be ambiguous.
        let file = self.file.clone().without_time();
        let encode_chunk = |chunk| {
            let dataset = file.labelled(chunk)?;
            let features = dataset.x.as_features()?;
            Ok((
                encoder.hash_rows(&features, 1)?,
                encoder.encode_training_rows(features, 1)?.into_owned(),
            ))
        };
        let mut remaining_hashes = row_hashes;
        file.each_chunk(usize::MAX, encode_chunk, |(hashes, features)| {
            encoded.append_dense_rows(&features);
            check_unchanged(remaining_hashes.split_off(..hashes.len()) == Some(&hashes[..]))
        })?;
        check_unchanged(remaining_hashes.is_empty()).map(|()| encoded)
    }
}

fn check_unchanged(is_unchanged: bool) -> Result<()> {
    is_unchanged
        .ok_or_else(|| Error::from_invalid_data("training data", "the file changed during the fit"))
}
