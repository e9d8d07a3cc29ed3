//! The `--config` file.
//!
//! [`Mlp`] has no getters, and only its constructors set the layers. This module covers those two
//! cases through its serde representation.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow};
use klassa::{Device, Init, Mlp, Optimizer, Precision, Schedule};
use serde::Deserialize;
use serde_json::{Value, json};

/// Reads and validates the TOML file at `path`.
pub fn read_config(path: &Path) -> Result<Mlp> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let mlp: Mlp = toml::from_str(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line_number = 1 + text[..offset].matches('\n').count();
        anyhow!("{}:{line_number}: {}", path.display(), error.message())
    })?;
    mlp.check().with_context(|| path.display().to_string())?;
    Ok(mlp)
}

/// Returns `mlp` with hidden layers of `widths` in place of its `hidden`, `layers`, `widths` or `effort`.
pub fn replace_hidden_layers(mlp: &Mlp, widths: &[usize]) -> Result<Mlp> {
    let mut settings = json!(mlp);
    settings["hidden"] = json!(widths);
    for name in ["layers", "widths", "effort"] {
        settings[name] = Value::Null;
    }
    Ok(serde_json::from_value(settings)?)
}

/// The settings whose configured values affect how flags are applied.
#[derive(Deserialize)]
pub struct ConfiguredValues {
    pub init: Option<Init>,
    pub optimizer: Option<Optimizer>,
    pub schedule: Option<Schedule>,
    pub precision: Option<Precision>,
    pub device: Device,
}

impl ConfiguredValues {
    pub fn from_mlp(mlp: &Mlp) -> Result<Self> {
        Ok(serde_json::from_value(json!(mlp))?)
    }
}
