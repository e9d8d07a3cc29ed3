//! Registers a Burn device that compiles to WGSL.
//!
//! With the `vulkan` or `metal` feature, Burn has no option for this. Its own operations must avoid
//! the native compiler too, so a separate CubeCL client for Klassa's kernels would not be enough.

use std::sync::Arc;

use burn::tensor::{self, wgpu::wgpu};
use cubecl::{
    client::Client,
    features::{AtomicUsage, Features, TypeUsage},
    ir::{AddressType, ElemType, FloatKind, IntKind, TargetProperties, Type, UIntKind},
    server::ServerUtilities,
    wgpu::{AutoCompiler, MemoryConfiguration, WgpuDevice, WgpuDeviceKind, WgpuServer},
};
use cubecl_common::device::{Device as _, ServiceId};
use cubecl_server::{allocator::ContiguousMemoryLayoutPolicy, logging::ServerLogger};

use crate::gpu;

/// CubeCL numbers external devices from 0, so this one is far from those of the program.
const DEVICE_INDEX: u32 = u16::MAX as u32;

/// Opens `adapter` again, with the hardware properties of `native_device`.
pub fn register_wgsl_runtime(
    native_device: &tensor::Device,
    adapter: &wgpu::Adapter,
    max_task_count: usize,
) -> Result<(tensor::Device, wgpu::Device), Box<dyn std::error::Error>> {
    let limits = adapter.limits();
    let (wgpu_device, queue) =
        cubecl::future::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_limits: limits.clone(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..wgpu::DeviceDescriptor::default()
        }))?;

    let native_client = gpu::get_client(native_device).expect("a wgpu device has a client");
    let mut properties = native_client.properties().clone();
    properties.memory.max_page_size =
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    properties.hardware.max_vector_size = 4;
    properties.timing_method = cubecl_common::profile::TimingMethod::System;
    // Only what every WGSL implementation has.
    properties.features = Features::default();
    properties.register_address_type(AddressType::U32);
    let integers = [ElemType::UInt(UIntKind::U32), ElemType::Int(IntKind::I32)];
    let others = [ElemType::Index, ElemType::Float(FloatKind::F32), ElemType::Bool];
    for element in integers.into_iter().chain(others) {
        properties.register_type_usage(element, TypeUsage::all());
    }
    for element in integers {
        let usage = AtomicUsage::LoadStore | AtomicUsage::Exchange | AtomicUsage::Add;
        properties.register_atomic_type_usage(Type::atomic(element), usage);
    }

    let device = WgpuDevice::new(WgpuDeviceKind::Existing(DEVICE_INDEX));
    let (memory, timing_method) = (properties.memory.clone(), properties.timing_method);
    let (utilities, captures) = ServerUtilities::init(
        ServiceId::of::<WgpuServer<AutoCompiler>>(device.to_id()),
        "wgpu<wgsl>",
        properties,
        TargetProperties::default(),
        Arc::new(ServerLogger::default()),
        ContiguousMemoryLayoutPolicy::new(memory.alignment as usize),
    );
    // The default compilation options enable neither native compiler.
    let server = WgpuServer::<AutoCompiler>::new(
        memory,
        MemoryConfiguration::default(),
        Default::default(),
        wgpu_device.clone(),
        queue,
        max_task_count,
        adapter.get_info().backend,
        timing_method,
        utilities,
        captures,
    );
    Client::try_init(device.to_id(), server).map_err(|error| format!("{error:?}"))?;
    Ok((device.into(), wgpu_device))
}
