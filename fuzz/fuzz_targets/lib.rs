//! The checks that the fuzz targets share.
//!
//! libFuzzer's panic hook aborts the process. `klassa-data` wraps that hook, so a panic that it
//! catches in a third-party decoder is an error, and any other panic is still a crash.

use klassa_data::{
    AsFeatures, DataFile, Encoder, EncodingMode, Error, Features, Result, TrainingRows,
};
use tempfile::NamedTempFile;

pub fn create_file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// Fits encoders on `training`, and checks that they encode it and `later` to finite values.
pub fn check_encoding(training: &impl AsFeatures, later: &impl AsFeatures) -> Result<()> {
    let features: Features<'_> = training.as_features()?;
    let indices: Vec<_> = (0..features.row_count()).collect();
    let labels: Vec<_> = indices.iter().map(|&index| index as u32 % 2).collect();
    let rows = TrainingRows { indices: &indices, labels: &labels, weights: None };
    for mode in [EncodingMode::Plain, EncodingMode::Embedded(8)] {
        let encoder = Encoder::fit(&features, rows, mode, 1)?;
        for features in [training.as_features()?, later.as_features()?] {
            if let Ok(encoded) = encoder.encode(features, 1) {
                assert!(encoded.dense.values.iter().all(|value| value.is_finite()));
            }
        }
    }
    Ok(())
}

/// Reads `bytes` as a file, in chunks and whole, and encodes it with its last column as the target.
pub fn check_file(bytes: &[u8]) -> Result<()> {
    let temporary_file = create_file(bytes);
    let file = DataFile::new(&temporary_file);
    let rows = file.rows()?;
    let names = rows.table().map_or(&[][..], |table| table.names());
    let _ = file.clone().keep(names).each_chunk(16, Ok, |chunk| {
        for column in chunk.kept_columns() {
            assert_eq!(column.format_cells()?.len(), chunk.rows());
        }
        Ok::<_, Error>(())
    });
    let data = file.target(names.last().cloned().unwrap_or_default()).read()?;
    check_encoding(&data.x, &rows)
}
