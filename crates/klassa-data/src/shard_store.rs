//! Encoded rows in a temporary file, for datasets that do not fit in memory.
//!
//! A serialized row is a sequence of little-endian values: the label (`u32`), the weight (`f64`),
//! the dense values (`f32`) and the category indices (`u32`). Among the dense values, a one-hot
//! encoding is the index of its 1 (`u32`). A sparse row continues with its entry count (`u32`) and
//! its entries (`u32` token, `f32` value).

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    sync::{Mutex, PoisonError},
};

use crate::{Coding, Csr, EncodedFeatures, Encoder, Error, Result, RowMajor};

/// A shard's buffer is written to the file when it reaches this many bytes.
const FLUSH_THRESHOLD: usize = 32 * 1024;

/// Rows partitioned into shards that each fit in memory. The temporary file is deleted when the
/// store is dropped or the process exits.
#[derive(Debug)]
pub struct ShardStore {
    /// All shards use one file, because the number of file descriptors per process is limited.
    file: Mutex<File>,
    file_size: u64,
    shards: Vec<SerializedShard>,
    column_counts: [usize; 2],
    /// The dense values that are one-hot encodings, in ascending order.
    one_hot_spans: Vec<Range<usize>>,
    /// The number of distinct tokens, or `None` if the rows are not sparse.
    token_count: Option<usize>,
}

#[derive(Clone, Debug, Default)]
struct SerializedShard {
    row_count: usize,
    /// File offset and length of each flushed buffer.
    extents: Vec<(u64, usize)>,
    /// The rows that have not been flushed.
    buffer: Vec<u8>,
}

/// One shard of a [`ShardStore`], loaded into memory.
#[derive(Debug)]
pub struct Shard {
    /// The encoded rows.
    pub features: EncodedFeatures<'static>,
    /// The class index of each row.
    pub labels: Vec<u32>,
    /// The weight of each row.
    pub weights: Vec<f64>,
}

fn wrap_io_error(cause: io::Error) -> Error {
    Error::Io { path: std::env::temp_dir(), cause }
}

impl ShardStore {
    /// Creates `shard_count` empty shards for the output of `encoder`, which is tokens if `is_sparse`.
    pub fn new(shard_count: usize, encoder: &Encoder, is_sparse: bool) -> Result<Self> {
        Ok(Self {
            file: Mutex::new(tempfile::tempfile().map_err(wrap_io_error)?),
            file_size: 0,
            shards: vec![SerializedShard::default(); shard_count],
            column_counts: if is_sparse { [0; 2] } else { encoder.column_counts() },
            one_hot_spans: list_one_hot_spans(encoder),
            token_count: is_sparse.then(|| encoder.input_count()),
        })
    }

    /// Returns the row count of shard `shard_index`.
    pub fn get_row_count(&self, shard_index: usize) -> usize {
        self.shards[shard_index].row_count
    }

    /// Returns the number of dense values and the number of category indices per row.
    pub fn column_counts(&self) -> [usize; 2] {
        self.column_counts
    }

    /// Appends row `row_index` of `features` to shard `shard_index`.
    pub fn push_row(
        &mut self,
        shard_index: usize,
        features: &EncodedFeatures<'_>,
        row_index: usize,
        label: u32,
        weight: f64,
    ) -> Result<()> {
        let SerializedShard { row_count, extents, buffer } = &mut self.shards[shard_index];
        *row_count += 1;
        buffer.extend(label.to_le_bytes().into_iter().chain(weight.to_le_bytes()));
        serialize_features(features, row_index, &self.one_hot_spans, buffer);
        if buffer.len() >= FLUSH_THRESHOLD {
            let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(self.file_size))
                .and_then(|_| file.write_all(buffer))
                .map_err(wrap_io_error)?;
            extents.push((self.file_size, buffer.len()));
            self.file_size += buffer.len() as u64;
            buffer.clear();
        }
        Ok(())
    }

    /// Reads shard `shard_index`. Its rows are in insertion order.
    pub fn load_shard(&self, shard_index: usize) -> Result<Shard> {
        let SerializedShard { row_count, extents, buffer } = &self.shards[shard_index];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut decoder = ShardDecoder::new(*row_count, self.column_counts, self.token_count);
        let mut extent_bytes = Vec::new();
        for &(offset, length) in extents {
            extent_bytes.resize(length, 0);
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_exact(&mut extent_bytes))
                .map_err(wrap_io_error)?;
            decoder.decode_rows(&extent_bytes, &self.one_hot_spans);
        }
        decoder.decode_rows(buffer, &self.one_hot_spans);
        Ok(decoder.into_shard())
    }
}

fn list_one_hot_spans(encoder: &Encoder) -> Vec<Range<usize>> {
    let mut spans: Vec<_> = (encoder.columns().iter().zip(encoder.input_offsets()))
        .filter(|(column, _)| matches!(&column.coding, Coding::Words { levels, .. } if levels.len() > 2))
        .map(|(column, offsets)| offsets.direct_count..offsets.direct_count + column.coding.direct_input_count())
        .collect();
    spans.sort_by_key(|span| span.start);
    spans
}

fn serialize_features(
    features: &EncodedFeatures<'_>,
    row_index: usize,
    one_hot_spans: &[Range<usize>],
    buffer: &mut Vec<u8>,
) {
    let (values, indices) =
        (features.dense.get_row(row_index), features.categories.get_row(row_index));
    let mut offset = 0;
    for span in one_hot_spans {
        buffer.extend(values[offset..span.start].iter().flat_map(|value| value.to_le_bytes()));
        // An unknown category has no 1, and gets an index that is out of range.
        let level = values[span.clone()].iter().take_while(|&&value| value == 0.0).count();
        buffer.extend((level as u32).to_le_bytes());
        offset = span.end;
    }
    buffer.extend(values[offset..].iter().flat_map(|value| value.to_le_bytes()));
    buffer.extend(indices.iter().flat_map(|index| index.to_le_bytes()));
    if let Some(tokens) = &features.tokens {
        let entries = tokens.row(row_index);
        let fields = entries.iter().flat_map(|&(token, value)| [token, value.to_bits()]);
        buffer.extend((entries.len() as u32).to_le_bytes());
        buffer.extend(fields.flat_map(u32::to_le_bytes));
    }
}

/// Accumulates the deserialized rows of one shard.
#[derive(Default)]
struct ShardDecoder {
    column_counts: [usize; 2],
    token_count: Option<usize>,
    labels: Vec<u32>,
    weights: Vec<f64>,
    dense_values: Vec<f32>,
    category_indices: Vec<u32>,
    token_entries: Vec<(u32, f32)>,
    token_row_offsets: Vec<usize>,
}

impl ShardDecoder {
    fn new(row_count: usize, column_counts: [usize; 2], token_count: Option<usize>) -> Self {
        let [dense_count, category_count] = column_counts;
        Self {
            column_counts,
            token_count,
            dense_values: Vec::with_capacity(row_count * dense_count),
            category_indices: Vec::with_capacity(row_count * category_count),
            token_row_offsets: vec![0],
            ..Self::default()
        }
    }

    /// Appends the rows in `bytes`, which must end at a row boundary.
    fn decode_rows(&mut self, bytes: &[u8], one_hot_spans: &[Range<usize>]) {
        let [dense_count, category_count] = self.column_counts;
        let mut fields: &[[u8; 4]] = bytes.as_chunks().0;
        while let Some(&[label, weight_low, weight_high]) = fields.split_off(..3) {
            let [low_bits, high_bits] =
                [weight_low, weight_high].map(|field| u64::from(u32::from_le_bytes(field)));
            self.labels.push(u32::from_le_bytes(label));
            self.weights.push(f64::from_bits(high_bits << 32 | low_bits));
            let mut take_fields = |count: usize| fields.split_off(..count).unwrap_or(&[]);
            let mut offset = 0;
            for span in one_hot_spans {
                let values = take_fields(span.start - offset).iter().copied();
                self.dense_values.extend(values.map(f32::from_le_bytes));
                let level = u32::from_le_bytes(take_fields(1)[0]) as usize;
                self.dense_values.extend((0..span.len()).map(|index| f32::from(index == level)));
                offset = span.end;
            }
            let (values, indices) =
                (take_fields(dense_count - offset), take_fields(category_count));
            self.dense_values.extend(values.iter().copied().map(f32::from_le_bytes));
            self.category_indices.extend(indices.iter().copied().map(u32::from_le_bytes));
            if let [entry_count] = take_fields(usize::from(self.token_count.is_some())) {
                let entry_fields = take_fields(2 * u32::from_le_bytes(*entry_count) as usize);
                self.token_entries.extend(
                    entry_fields.as_chunks().0.iter().map(|&[token, value]| {
                        (u32::from_le_bytes(token), f32::from_le_bytes(value))
                    }),
                );
                self.token_row_offsets.push(self.token_entries.len());
            }
        }
    }

    fn into_shard(self) -> Shard {
        let [dense_count, category_count] = self.column_counts;
        let tokens = self.token_count.map(|token_count| Csr {
            column_count: token_count,
            row_offsets: self.token_row_offsets,
            entries: self.token_entries,
            file: None,
        });
        let features = EncodedFeatures {
            dense: RowMajor::new(self.dense_values, dense_count),
            categories: RowMajor::new(self.category_indices, category_count),
            tokens: tokens.map(Cow::Owned),
        };
        Shard { features, labels: self.labels, weights: self.weights }
    }
}
