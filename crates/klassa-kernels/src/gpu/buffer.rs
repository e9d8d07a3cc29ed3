//! Device memory that kernels update in place.

use std::{cell::Cell, sync::Arc};

use burn::{
    backend::{
        DispatchDevice,
        tensor::FloatTensor,
        wgpu::{CubeTensor, Wgpu},
    },
    tensor::Device,
};
use cubecl::{bytes::Bytes, client::Client, prelude::*, server::Handle};

use super::fault::catch_faults;
use crate::DeviceError;

/// Values in a kernel's vector. Rows are padded with zeros to a multiple of it.
pub const VECTOR_SIZE: usize = 4;

/// Shared memory that the largest `f32` kernel needs, in bytes.
const MIN_SHARED_MEMORY_SIZE: usize = 28 << 10;

thread_local! {
    static READ_COUNT: Cell<u64> = const { Cell::new(0) };
}

/// Returns how many times this thread has waited to read from a GPU.
pub fn get_read_count() -> u64 {
    READ_COUNT.get()
}

/// Returns the CubeCL client of `device`, unless it is a CPU.
pub fn get_client(device: &Device) -> Option<Client> {
    let DispatchDevice::Cube(cube_device) = device.as_dispatch() else { return None };
    Some(cube_device.client())
}

/// A device that the kernels run on.
#[derive(Clone)]
pub struct Gpu {
    pub device: Device,
    pub client: Client,
    pub cube_device: cubecl::Device,
}

impl Gpu {
    /// Returns `None` if `device` is a CPU or has too little shared memory, or if Burn's `fusion`
    /// feature prevents access to tensor buffers.
    pub fn from_device(device: &Device) -> Option<Self> {
        let DispatchDevice::Cube(cube_device) = device.as_dispatch() else { return None };
        let client = cube_device.client();
        let is_unfused =
            std::any::TypeId::of::<FloatTensor<Wgpu>>() == std::any::TypeId::of::<CubeTensor>();
        let shared_memory_size = client.properties().hardware.max_shared_memory_size;
        (is_unfused && shared_memory_size >= MIN_SHARED_MEMORY_SIZE).then(|| Self {
            device: device.clone(),
            client,
            cube_device: cube_device.clone(),
        })
    }

    /// Returns the most 32-bit values that one buffer can hold and a kernel can index.
    pub fn get_max_buffer_len(&self) -> usize {
        (self.client.properties().memory.max_page_size as usize / size_of::<f32>()).min(1 << 29)
    }

    /// Reads the first values of each buffer, with one wait for the device.
    pub fn read_buffers(&self, prefixes: &[(&Buffer, usize)]) -> Result<Vec<Bytes>, DeviceError> {
        READ_COUNT.set(READ_COUNT.get() + 1);
        let handles = prefixes.iter().map(|&(buffer, len)| buffer.get_range(0, len)).collect();
        catch_faults(|| self.client.read(handles))
    }
}

/// An array of 32-bit values. Clones share the memory, and compare equal.
///
/// Its methods ignore queued launches, so callers flush the queue first.
#[derive(Clone)]
pub struct Buffer(Arc<Allocation>);

struct Allocation {
    gpu: Gpu,
    handle: Handle,
    capacity: usize,
}

impl Buffer {
    /// Allocates `len` uninitialised values. If that fails, so does every read that depends on them.
    pub fn allocate(gpu: &Gpu, len: usize) -> Self {
        let capacity = len.max(1).next_multiple_of(VECTOR_SIZE);
        // A buffer that the kernels cannot index must fail like one that the device cannot hold.
        let byte_count = match capacity > gpu.get_max_buffer_len() {
            true => 2 * gpu.client.properties().memory.max_page_size as usize,
            false => 0,
        };
        let handle = gpu.client.empty(byte_count.max(capacity * size_of::<f32>()));
        Self(Arc::new(Allocation { gpu: gpu.clone(), handle, capacity }))
    }

    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    pub fn handle(&self) -> &Handle {
        &self.0.handle
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    /// Returns whether the allocation succeeded.
    pub fn is_allocated(&self) -> bool {
        catch_faults(|| self.gpu().client.check([self.handle()])).is_ok()
    }

    pub fn to_argument(&self) -> BufferArg {
        // SAFETY: the handle was allocated for at least `capacity` values.
        unsafe { BufferArg::from_raw_parts(self.handle().clone(), self.capacity()) }
    }

    fn get_range(&self, start: usize, len: usize) -> Handle {
        let [start, end] = [start, start + len].map(|index| (index * size_of::<f32>()) as u64);
        self.handle().clone().offset_end(self.handle().size_in_used() - end).offset_start(start)
    }

    /// Replaces the values from index `start` on, after the work that is already submitted.
    pub fn upload<T: CubeElement>(&self, start: usize, values: Vec<T>) {
        if !values.is_empty() {
            let range = self.get_range(start, values.len());
            self.gpu().client.write(&range, Bytes::from_elems(values));
        }
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} values)", self.capacity())
    }
}

/// A buffer that holds one row-major matrix for each member, with padded rows.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub buffer: &'a Buffer,
    pub member_count: usize,
    pub row_count: usize,
    pub column_count: usize,
}

impl View<'_> {
    pub fn shape(self) -> [usize; 2] {
        [self.row_count, self.column_count]
    }

    /// Vectors in a row.
    pub fn vector_count(self) -> usize {
        self.column_count.div_ceil(VECTOR_SIZE)
    }

    /// Values from one row to the next.
    pub fn row_stride(self) -> usize {
        self.vector_count() * VECTOR_SIZE
    }

    /// Values from one member to the next. It is 0 for a single matrix, which all members share.
    pub fn member_stride(self) -> usize {
        if self.member_count == 1 { 0 } else { self.row_count * self.row_stride() }
    }

    /// Values of all members, with the padding.
    pub fn padded_len(self) -> usize {
        self.member_count * self.row_count * self.row_stride()
    }

    /// Panics unless it has `shape`, and either `member_count` members or one that they all read.
    #[track_caller]
    pub fn assert_readable_as(self, member_count: usize, shape: [usize; 2]) {
        assert!(self.shape() == shape && [1, member_count].contains(&self.member_count));
    }

    /// Panics unless it has `shape` and exactly `member_count` members.
    #[track_caller]
    pub fn assert_shape(self, member_count: usize, shape: [usize; 2]) {
        assert_eq!((self.member_count, self.shape()), (member_count, shape));
    }
}
