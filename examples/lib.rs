//! Code shared by the examples.

use klassa::Device;

/// Path of the bundled synthetic dataset.
pub const SYNTHETIC_PEOPLE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/people.csv");

/// Prints and returns the backend selected by the Cargo features: `wgpu`, `ndarray` or `flex`, in
/// that order of priority.
pub fn select_device() -> klassa::Result<Device> {
    let device = if cfg!(feature = "wgpu") {
        Device::Wgpu
    } else if cfg!(feature = "ndarray") {
        Device::NdArray
    } else {
        Device::Flex
    };
    let adapter = device.adapter()?;
    let suffix = if adapter.software { ", a software adapter" } else { "" };
    println!("Backend: {device} on {}{suffix}", adapter.name);
    Ok(device)
}
