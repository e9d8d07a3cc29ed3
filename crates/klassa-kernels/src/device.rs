//! Device selection and initialisation.

use std::{fmt, str::FromStr};

use burn::tensor;
use serde::{Deserialize, Serialize};

#[cfg(feature = "wgpu")]
mod wgpu;
#[cfg(feature = "wgpu")]
mod wgsl_runtime;

#[cfg(feature = "wgpu")]
pub use wgpu::get_wgpu_device;

/// The compute device. Each backend requires the Cargo feature of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Device {
    /// The CPU, or a hardware GPU if the fit is estimated to be faster on it, including start-up.
    /// In a build with no CPU backend it is [`Device::Wgpu`].
    #[default]
    Auto,
    /// The CPU, through `burn-flex`.
    Flex,
    /// The CPU, through `burn-ndarray`.
    NdArray,
    /// The highest-performance GPU that wgpu finds, or a software adapter if there is none.
    Wgpu,
}

/// The hardware behind a [`Device`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adapter {
    /// The [`Device`] that selects this adapter; never [`Device::Auto`].
    pub device: Device,
    /// The name that the driver reports.
    pub name: String,
    /// Whether the adapter emulates a GPU in software.
    pub software: bool,
    /// Whether the adapter is a GPU with dedicated memory.
    pub discrete: bool,
}

/// A device is unavailable, or failed during a computation.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DeviceError(String);

impl From<tensor::TensorReadError> for DeviceError {
    fn from(error: tensor::TensorReadError) -> Self {
        Self::from_cause(error)
    }
}

impl DeviceError {
    pub(crate) fn from_cause(cause: impl fmt::Display) -> Self {
        // Strip the backtrace and limit the message length.
        let cause = cause.to_string();
        let cause = cause
            .split("Backtrace")
            .next()
            .unwrap_or("")
            .split_whitespace()
            .take(60)
            .collect::<Vec<_>>()
            .join(" ");
        Self(format!(
            "the device ran out of memory or was lost; use a smaller batch or network, or start again on the CPU [{cause}]"
        ))
    }
}

const BACKENDS: [Device; 3] = [Device::Flex, Device::NdArray, Device::Wgpu];

impl Device {
    /// Returns the adapter of each compiled-in backend that can be opened.
    pub fn available() -> Vec<Adapter> {
        let opened_devices = BACKENDS.into_iter().flat_map(Self::try_open);
        opened_devices.map(|(_, adapter)| adapter).collect()
    }

    /// Returns the wgpu adapters other than the one that [`Device::Wgpu`] selects.
    pub fn other_adapters() -> Vec<Adapter> {
        #[cfg(feature = "wgpu")]
        return wgpu::list_other_adapters();
        #[cfg(not(feature = "wgpu"))]
        Vec::new()
    }

    /// Opens the device and returns its adapter.
    pub fn adapter(self) -> Result<Adapter, DeviceError> {
        Ok(self.open()?.1)
    }

    /// Opens the device and returns its Burn handle, for creating tensors directly.
    pub fn burn(self) -> Result<tensor::Device, DeviceError> {
        Ok(self.open()?.0)
    }

    fn open(self) -> Result<(tensor::Device, Adapter), DeviceError> {
        self.try_open().map_err(|reason| {
            let available_names: Vec<_> =
                Self::available().iter().map(|adapter| adapter.device.name()).collect();
            let available_names =
                if available_names.is_empty() { "none".into() } else { available_names.join(", ") };
            DeviceError(format!(
                "cannot use device {self}: {reason} (available: {available_names})"
            ))
        })
    }

    fn try_open(self) -> Result<(tensor::Device, Adapter), String> {
        match self {
            Self::Auto => (BACKENDS.into_iter().flat_map(Self::try_open))
                .next()
                .ok_or_else(|| "no CPU backend is compiled in, and no GPU was found".into()),
            #[cfg(feature = "flex")]
            Self::Flex => Ok((tensor::Device::flex(), self.describe_cpu_adapter())),
            #[cfg(feature = "ndarray")]
            #[expect(deprecated, reason = "Burn deprecates its ndarray backend")]
            Self::NdArray => Ok((tensor::Device::ndarray(), self.describe_cpu_adapter())),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => wgpu::open_device(),
            #[allow(unreachable_patterns, reason = "a build may have every backend")]
            _ => Err(format!("backend not compiled in; rebuild with the Cargo feature `{self}`")),
        }
    }

    #[cfg(any(feature = "flex", feature = "ndarray"))]
    fn describe_cpu_adapter(self) -> Adapter {
        Adapter { device: self, name: "CPU".into(), software: false, discrete: false }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Flex => "flex",
            Self::NdArray => "ndarray",
            Self::Wgpu => "wgpu",
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Device {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}
