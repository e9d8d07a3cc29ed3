//! The top-level metadata keys. Format 2 only adds optional keys to format 1.
//!
//! This schema is frozen: released files depend on every string literal in this module. Each nested
//! type has a frozen schema in the module that defines it.

use klassa_data::{Encoder, FoldAssignment, StoredTargetEncoding, Vocabulary};
use klassa_model::Architecture;
use klassa_train::History;

use super::metadata::{Metadata, parse_entry, parse_optional_entry, serialize_json};
use crate::{Choices, Provenance};

const FORMAT_NAME: &str = "klassa";
const FORMAT_VERSION: u32 = 2;

/// The prefix of the names of the tensors of the target encoding.
pub(super) const TARGET_ENCODING_PREFIX: &str = "target_encoding/";

/// The key of the hash of all other metadata and all tensors.
pub(super) const CHECKSUM_KEY: &str = "checksum";

/// The metadata of a model. Each field is stored as JSON under the key of the same name.
pub(super) struct StoredModel {
    pub members: Vec<Architecture>,
    pub temperature: f32,
    pub columns: Encoder,
    /// From format 2. Its arrays are tensors.
    pub target_encoding: Option<StoredTargetEncoding>,
    pub classes: Vocabulary,
    pub target: Option<String>,
    pub choices: Option<Choices>,
    /// From format 2.
    pub provenance: Option<Provenance>,
    /// From format 2.
    pub folds: Option<FoldAssignment>,
    pub history: History,
    pub member_histories: Vec<History>,
}

impl StoredModel {
    pub fn to_metadata(&self) -> Metadata {
        let entries = [
            ("format", FORMAT_NAME.into()),
            ("format_version", serialize_json(&FORMAT_VERSION)),
            ("members", serialize_json(&self.members)),
            ("temperature", serialize_json(&self.temperature)),
            ("columns", serialize_json(&self.columns)),
            ("target_encoding", serialize_json(&self.target_encoding)),
            ("classes", serialize_json(&self.classes)),
            ("target", serialize_json(&self.target)),
            ("choices", serialize_json(&self.choices)),
            ("provenance", serialize_json(&self.provenance)),
            ("folds", serialize_json(&self.folds)),
            ("history", serialize_json(&self.history)),
            ("member_histories", serialize_json(&self.member_histories)),
        ];
        entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }

    pub fn from_metadata(metadata: &Metadata) -> Result<Self, String> {
        Ok(Self {
            members: parse_entry(metadata, "members")?,
            temperature: parse_entry(metadata, "temperature")?,
            columns: parse_entry(metadata, "columns")?,
            target_encoding: parse_optional_entry(metadata, "target_encoding")?,
            classes: parse_entry(metadata, "classes")?,
            target: parse_entry(metadata, "target")?,
            choices: parse_entry(metadata, "choices")?,
            provenance: parse_optional_entry(metadata, "provenance")?,
            folds: parse_optional_entry(metadata, "folds")?,
            history: parse_entry(metadata, "history")?,
            member_histories: parse_entry(metadata, "member_histories")?,
        })
    }
}

/// Returns the format version, or an error unless `metadata` declares one of this schema.
pub(super) fn check_format(metadata: &Metadata) -> Result<u32, String> {
    if metadata.get("format").is_none_or(|format| format != FORMAT_NAME) {
        return Err(format!(
            "a safetensors file, but not a Klassa model: metadata key `format` must be {FORMAT_NAME:?}"
        ));
    }
    let version: u32 = parse_entry(metadata, "format_version")?;
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(format!(
            "unsupported format version {version}, expected 1 to {FORMAT_VERSION}; upgrade Klassa"
        ));
    }
    Ok(version)
}
