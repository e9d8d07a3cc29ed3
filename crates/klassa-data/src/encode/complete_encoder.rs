//! A serde adapter for an [`Encoder`] together with its target encoding, for exchange between processes.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::encoder::Encoder;
use crate::target_encoding::TargetEncoding;

/// Serializes `encoder` and its target encoding.
pub fn serialize<S: Serializer>(encoder: &Encoder, serializer: S) -> Result<S::Ok, S::Error> {
    (encoder, encoder.target_encoding().to_stored()).serialize(serializer)
}

/// Deserializes the result of [`serialize`].
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Encoder, D::Error> {
    let (mut encoder, (stored, arrays)): (Encoder, _) = Deserialize::deserialize(deserializer)?;
    let encoding = TargetEncoding::from_stored(stored, arrays).map_err(de::Error::custom)?;
    encoder.load_target_encoding(encoding).map_err(de::Error::custom)?;
    Ok(encoder)
}
