//! The device and thread flags.

use std::{num::NonZero, path::Path};

use anyhow::Result;
use klassa::{Classifier, Device};

use crate::output::print_diagnostic;

#[derive(clap::Args)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArgs {
    /// Compute device: auto, flex, ndarray or wgpu [default: auto]
    #[arg(long)]
    device: Option<Device>,
    /// Maximum number of CPU threads [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
}

impl HardwareArgs {
    /// Returns the value of `--device`, after checking that the device is available.
    pub fn validate_device(&self) -> Result<Option<Device>> {
        if let Some(adapter) = self.device.map(Device::adapter).transpose()?
            && adapter.software
        {
            print_diagnostic(format_args!(
                "note: {} is a software adapter, far slower than the CPU backends",
                adapter.name
            ));
        }
        Ok(self.device)
    }

    /// Loads the model at `path` with the requested device and thread limit.
    pub fn load_model(&self, path: &Path) -> Result<Classifier> {
        let model = Classifier::load_on(path, self.validate_device()?.unwrap_or_default())?;
        Ok(model.with_threads(self.threads.map_or(usize::MAX, NonZero::get))?)
    }
}
