//! The string map in the safetensors header, and the JSON encoding of its values.

use std::{collections::BTreeMap, fmt::Display};

use serde::{Serialize, de::DeserializeOwned};

pub(super) type Metadata = BTreeMap<String, String>;

pub(crate) fn serialize_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("metadata values have only string map keys")
}

/// Deserializes the JSON value of `key`.
pub(super) fn parse_entry<T: DeserializeOwned>(
    metadata: &Metadata,
    key: &str,
) -> Result<T, String> {
    let text = metadata
        .get(key)
        .ok_or_else(|| format_corruption_error(format!("missing metadata key `{key}`")))?;
    // The serde message can quote file contents, so `Debug` escapes it.
    serde_json::from_str(text).map_err(|error| {
        format_corruption_error(format!("invalid `{key}` metadata: {:?}", error.to_string()))
    })
}

/// Like [`parse_entry`], for a value that may be absent or `null`.
pub(super) fn parse_optional_entry<T: DeserializeOwned>(
    metadata: &Metadata,
    key: &str,
) -> Result<Option<T>, String> {
    if metadata.contains_key(key) { parse_entry(metadata, key) } else { Ok(None) }
}

pub(crate) fn format_corruption_error(reason: impl Display) -> String {
    format!("corrupt model file: {reason}")
}
