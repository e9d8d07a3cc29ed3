//! The safetensors container: deterministic serialization, parsing and the checksum.

use std::collections::BTreeMap;

use klassa_data::StoredArrays;
use klassa_model::Param;
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::{
    metadata::{Metadata, format_corruption_error, parse_entry},
    stored_schema::{CHECKSUM_KEY, TARGET_ENCODING_PREFIX, check_format},
};
use crate::error::{Error, Result};

type TensorMap<'a> = BTreeMap<String, TensorView<'a>>;

/// A parsed model file with a verified format version and checksum.
pub(crate) struct Container<'a> {
    pub format_version: u32,
    pub(super) metadata: Metadata,
    tensors: TensorMap<'a>,
}

impl<'a> Container<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let format_parse_error = |error: SafeTensorError| {
            format!("not a Klassa model, or corrupt: invalid safetensors ({:?})", error.to_string())
        };
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(format_parse_error)?;
        let mut metadata: Metadata = header.metadata().clone().into_iter().flatten().collect();
        let format_version = check_format(&metadata)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(format_parse_error)?.tensors();
        let tensors = tensors.into_iter().collect();
        let stored_checksum = metadata.remove(CHECKSUM_KEY).unwrap_or_default();
        let computed_checksum = compute_checksum(&metadata, &tensors);
        if stored_checksum != computed_checksum && !cfg!(fuzzing) {
            return Err(format_corruption_error(format!(
                "checksum mismatch: stored {stored_checksum:?}, computed {computed_checksum:?}"
            )));
        }
        Ok(Self { format_version, metadata, tensors })
    }

    /// Deserializes the JSON value of the metadata entry `key`.
    pub fn parse_metadata_entry<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        parse_entry(&self.metadata, key)
    }

    /// Returns a copy of the arrays of the target encoding.
    pub(super) fn read_target_arrays(&self) -> StoredArrays {
        let mut arrays = StoredArrays::default();
        for (name, tensor) in &self.tensors {
            let Some(name) = name.strip_prefix(TARGET_ENCODING_PREFIX) else { continue };
            let words = tensor.data().as_chunks().0.iter().copied();
            match tensor.dtype() {
                Dtype::U32 => {
                    _ = arrays.integers.insert(name.into(), words.map(u32::from_le_bytes).collect())
                }
                Dtype::F32 => {
                    _ = arrays.floats.insert(name.into(), words.map(f32::from_le_bytes).collect())
                }
                _ => {}
            }
        }
        arrays
    }

    /// Returns a copy of the `f32` tensor `name`.
    pub fn read_tensor(&self, name: &str) -> Result<Param, String> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.dtype() == Dtype::F32);
        let tensor = tensor
            .ok_or_else(|| format_corruption_error(format!("missing f32 tensor {name:?}")))?;
        let values = tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        Ok(Param { name: name.into(), shape: tensor.shape().into(), values })
    }
}

/// Serializes `metadata`, `params`, `target_arrays` and their checksum as a safetensors file.
pub(super) fn serialize_container(
    mut metadata: Metadata,
    params: impl Iterator<Item = Param>,
    target_arrays: StoredArrays,
) -> Result<Vec<u8>> {
    let encode_param = |Param { name, shape, values }| {
        (name, Dtype::F32, shape, values.into_iter().flat_map(f32::to_le_bytes).collect())
    };
    let create_param = |(name, values): (String, Vec<f32>)| Param {
        name: format!("{TARGET_ENCODING_PREFIX}{name}"),
        shape: vec![values.len()],
        values,
    };
    let encode_integers = |(name, values): (String, Vec<u32>)| {
        let (name, shape) = (format!("{TARGET_ENCODING_PREFIX}{name}"), vec![values.len()]);
        (name, Dtype::U32, shape, values.into_iter().flat_map(u32::to_le_bytes).collect())
    };
    let encoded_params: Vec<(_, _, _, Vec<u8>)> = (params
        .chain(target_arrays.floats.into_iter().map(create_param)))
    .map(encode_param)
    .chain(target_arrays.integers.into_iter().map(encode_integers))
    .collect();
    let tensors: TensorMap<'_> = (encoded_params.iter())
        .map(|(name, data_type, shape, bytes)| {
            let view = TensorView::new(*data_type, shape.clone(), bytes);
            (name.clone(), view.expect("the value count of a parameter matches its shape"))
        })
        .collect();
    metadata.insert(CHECKSUM_KEY.into(), compute_checksum(&metadata, &tensors));
    let mut bytes = safetensors::serialize(tensors, Some(metadata.into_iter().collect()))
        .map_err(|error| Error::Settings(format!("failed to serialize the model: {error}")))?;
    sort_header_keys(&mut bytes);
    Ok(bytes)
}

/// Sorts the JSON header in place. `safetensors` writes the metadata in hash map order, and equal
/// models must produce identical files.
fn sort_header_keys(file_bytes: &mut [u8]) {
    let (header_length, remainder) =
        file_bytes.split_first_chunk_mut().expect("the file starts with the header length");
    let mut header_bytes = &mut remainder[..u64::from_le_bytes(*header_length) as usize];
    let mut header: serde_json::Value =
        serde_json::from_slice(header_bytes).expect("the header is valid JSON");
    header.sort_all_objects();
    serde_json::to_writer(&mut header_bytes, &header).expect("sorting preserves the header length");
}

fn compute_checksum(metadata: &Metadata, tensors: &TensorMap<'_>) -> String {
    let mut hasher = Sha256::new();
    let mut hash_length_prefixed = |bytes: &[u8]| {
        hasher.update((bytes.len() as u64).to_le_bytes());
        hasher.update(bytes);
    };
    for (key, value) in metadata {
        hash_length_prefixed(key.as_bytes());
        hash_length_prefixed(value.as_bytes());
    }
    for (name, tensor) in tensors {
        let shape_bytes: Vec<_> =
            tensor.shape().iter().flat_map(|&length| (length as u64).to_le_bytes()).collect();
        hash_length_prefixed(name.as_bytes());
        hash_length_prefixed(&shape_bytes);
        hash_length_prefixed(tensor.data());
    }
    format!("sha256:{}", hex::encode(hasher.finalize()))
}
