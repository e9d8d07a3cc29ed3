//! Slice access to the buffers of the CPU backends.

#![cfg_attr(feature = "ndarray", expect(deprecated, reason = "Burn deprecates this backend"))]
#![cfg_attr(not(any(feature = "flex", feature = "ndarray")), allow(unused))]

#[cfg(feature = "flex")]
use burn::backend::flex::{Flex, FlexTensor};
#[cfg(feature = "ndarray")]
use burn::backend::ndarray::{NdArray, NdArrayTensor};
use burn::{
    backend::DispatchDevice,
    tensor::{Device, Tensor},
};

use crate::cpu::{ROW_ALIGNMENT, get_alignment_offset};

#[derive(Debug)]
pub(super) struct Buffer {
    primitive: Primitive,
    /// The index of the first value that is aligned to a cache line.
    alignment_offset: usize,
}

#[derive(Clone, Debug)]
enum Primitive {
    #[cfg(feature = "flex")]
    Flex(FlexTensor),
    #[cfg(feature = "ndarray")]
    NdArray(ndarray::ArcArray1<f32>),
}

/// Returns whether the CPU kernels can borrow the memory of `device`.
pub fn is_cpu_device(device: &Device) -> bool {
    Buffer::zeros(0, device).is_some()
}

impl Buffer {
    /// Allocates `len` zeros. Returns `None` if `device` is not a CPU backend.
    pub fn zeros(len: usize, device: &Device) -> Option<Self> {
        let len = len + ROW_ALIGNMENT;
        let primitive = match device.as_dispatch() {
            #[cfg(feature = "flex")]
            DispatchDevice::Flex(_) => {
                let data = burn::tensor::TensorData::new(vec![0f32; len], [len]);
                Some(Primitive::Flex(FlexTensor::from_data(data)))
            }
            #[cfg(feature = "ndarray")]
            DispatchDevice::NdArray(_) => Some(Primitive::NdArray(ndarray::ArcArray1::zeros(len))),
            #[allow(unreachable_patterns, reason = "a build may have only CPU backends")]
            _ => None,
        }?;
        let mut buffer = Self { primitive, alignment_offset: 0 };
        buffer.alignment_offset = get_alignment_offset(buffer.values());
        Some(buffer)
    }

    pub fn values(&self) -> &[f32] {
        let values: &[f32] = match self.primitive {
            #[cfg(feature = "flex")]
            Primitive::Flex(ref tensor) => tensor.storage(),
            #[cfg(feature = "ndarray")]
            Primitive::NdArray(ref array) => array.as_slice().expect("the array is contiguous"),
        };
        &values[self.alignment_offset..]
    }

    /// Both backends copy the buffer first if a tensor still shares it.
    pub fn values_mut(&mut self) -> &mut [f32] {
        let values: &mut [f32] = match self.primitive {
            #[cfg(feature = "flex")]
            Primitive::Flex(ref mut tensor) => tensor.storage_mut(),
            #[cfg(feature = "ndarray")]
            Primitive::NdArray(ref mut array) => {
                array.as_slice_mut().expect("the array is contiguous")
            }
        };
        &mut values[self.alignment_offset..]
    }

    /// Returns the first `len` values as a tensor.
    pub fn to_tensor(&self, len: usize) -> Tensor<1> {
        let full_tensor: Tensor<1> = match self.primitive.clone() {
            #[cfg(feature = "flex")]
            Primitive::Flex(tensor) => Tensor::from_primitive::<Flex>(tensor),
            #[cfg(feature = "ndarray")]
            Primitive::NdArray(array) => {
                Tensor::from_primitive::<NdArray>(NdArrayTensor::from(array.into_dyn()))
            }
        };
        full_tensor.narrow(0, self.alignment_offset, len)
    }
}
