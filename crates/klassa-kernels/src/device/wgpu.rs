//! Opens wgpu with a shader compiler that is safe on the adapter, and lists the adapters.

use std::sync::{Arc, LazyLock, OnceLock};

use burn::tensor::{
    self, DeviceKind,
    wgpu::{WgpuInitError, wgpu},
};
use cubecl::{
    config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig},
    records::RecordLevel,
};

use super::{Adapter, Device, wgsl_runtime::register_wgsl_runtime};
use crate::gpu::{self, Gpu, Product, Variant};

/// Launches in one command buffer. The default of 32 leaves a gap on the GPU every few steps.
const MAX_TASK_COUNT: usize = 256;

static WGPU_DEVICE: OnceLock<wgpu::Device> = OnceLock::new();

/// Returns the device behind [`Device::Wgpu`], if Klassa has opened it.
pub fn get_wgpu_device() -> Option<&'static wgpu::Device> {
    WGPU_DEVICE.get()
}

pub fn open_device() -> Result<(tensor::Device, Adapter), String> {
    // Burn refuses to initialise an adapter twice.
    static OPENED: LazyLock<Result<(tensor::Device, Adapter), String>> = LazyLock::new(|| {
        initialize_device().map_err(|error| {
            format!("no GPU could be opened; install or check its driver [{error}]")
        })
    });
    OPENED.clone()
}

fn initialize_device() -> Result<(tensor::Device, Adapter), Box<dyn std::error::Error>> {
    enable_kernel_cache();
    let options = tensor::Device::wgpu_options().tasks_max(MAX_TASK_COUNT);
    let (mut device, adapter, mut wgpu_device) = match options.init_with_setup() {
        Ok((device, setup)) => (device, setup.adapter, Some(setup.device)),
        // The program has opened it already.
        Err(WgpuInitError::Registration { .. }) => {
            let device = tensor::Device::wgpu(DeviceKind::DefaultDevice);
            let name = device.identity().map(|identity| identity.name);
            let adapter = (list_adapters().into_iter())
                .find(|adapter| Some(&adapter.get_info().name) == name.as_ref());
            (device, adapter.ok_or("the adapter that Burn opened is unknown to wgpu")?, None)
        }
        Err(error) => return Err(error.into()),
    };
    if !is_default_compiler_safe(&device) {
        let fallback = register_wgsl_runtime(&device, &adapter, MAX_TASK_COUNT)?;
        (device, wgpu_device) = (fallback.0, Some(fallback.1));
    }
    if let Some(wgpu_device) = wgpu_device {
        wgpu_device.on_uncaptured_error(Arc::new(gpu::report_fault));
        WGPU_DEVICE.get_or_init(|| wgpu_device);
    }
    Ok((device, describe_adapter(&adapter)))
}

/// Stores compiled kernels in the user's cache directory, unless the program has configured CubeCL.
fn enable_kernel_cache() {
    let mut config = CubeClRuntimeConfig::from_current_dir();
    config.compilation.cache = true;
    config.environment.records.level = RecordLevel::Off;
    // The default is under whichever Cargo project contains the working directory.
    if matches!(config.environment.path, CacheConfig::Target) {
        config.environment.path = CacheConfig::Global;
    }
    CubeClRuntimeConfig::try_set(config.override_from_env());
}

/// CubeCL compiles to SPIR-V or MSL wherever it can, which crashes some old drivers. Klassa keeps
/// that only for cooperative matrices, which those drivers lack, and only if a kernel runs correctly.
fn is_default_compiler_safe(device: &tensor::Device) -> bool {
    let client = gpu::get_client(device).expect("a wgpu device has a client");
    let is_correct =
        |gpu: Gpu| gpu::is_variant_correct(&gpu, Variant::new_f32(Product::Forward, 32));
    client.name().contains("wgsl")
        || (!client.features().matmul.cmma.is_empty()
            && Gpu::from_device(device).is_none_or(is_correct))
}

pub fn list_other_adapters() -> Vec<Adapter> {
    let mut adapters: Vec<_> = list_adapters().iter().map(describe_adapter).collect();
    if let Ok((_, selected)) = open_device()
        && let Some(index) = adapters.iter().position(|adapter| *adapter == selected)
    {
        adapters.remove(index);
    }
    adapters
}

fn list_adapters() -> Vec<wgpu::Adapter> {
    let backends = wgpu::Backends::PRIMARY;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    cubecl::future::block_on(instance.enumerate_adapters(backends))
}

fn describe_adapter(adapter: &wgpu::Adapter) -> Adapter {
    let wgpu::AdapterInfo { name, device_type, .. } = adapter.get_info();
    let (software, discrete) =
        (device_type == wgpu::DeviceType::Cpu, device_type == wgpu::DeviceType::DiscreteGpu);
    Adapter { device: Device::Wgpu, name, software, discrete }
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;
    use crate::Matrix;

    #[test]
    fn wgpu_error_fails_later_reads_without_panic() {
        // The fault lasts for the process, so the test runs itself again in a child.
        if env::var_os("KLASSA_FAULT").is_none() {
            let name = std::thread::current().name().unwrap().to_string();
            let mut child = Command::new(env::current_exe().unwrap());
            let output =
                child.args([&name, "--nocapture"]).env("KLASSA_FAULT", "").output().unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            return assert!(text.contains("1 passed") && !text.contains("panicked"), "{text}");
        }
        let matrix = Matrix::new(&[1.0], 1, &open_device().unwrap().0);
        assert_eq!(matrix.to_vec().unwrap(), [1.0]);
        let usage = wgpu::BufferUsages::STORAGE;
        let too_large =
            wgpu::BufferDescriptor { label: None, size: 1 << 60, usage, mapped_at_creation: false };
        let _ = get_wgpu_device().unwrap().create_buffer(&too_large);
        assert!(matrix.to_vec().unwrap_err().to_string().contains("start again on the CPU"));
    }
}
