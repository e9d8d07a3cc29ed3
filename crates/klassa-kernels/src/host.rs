//! Zero-copy access to the tensors of a CPU backend.

#![cfg_attr(feature = "ndarray", expect(deprecated, reason = "Burn deprecates this backend"))]
#![cfg_attr(not(any(feature = "flex", feature = "ndarray")), allow(unused))]

use burn::tensor::Tensor;

/// Passes the values of `tensor` to `consume_values`. Returns `None` unless they are contiguous
/// row-major `f32` in host memory.
pub fn with_host_values<T>(
    tensor: &Tensor<2>,
    consume_values: impl FnOnce(&[f32]) -> T,
) -> Option<T> {
    #[cfg(feature = "flex")]
    if let Ok(primitive) = tensor.clone().try_into_primitive::<burn::backend::flex::Flex>() {
        return primitive.as_slice().map(consume_values);
    }
    #[cfg(feature = "ndarray")]
    if let Ok(burn::backend::ndarray::NdArrayTensor::F32(primitive)) =
        tensor.clone().try_into_primitive::<burn::backend::ndarray::NdArray>()
    {
        return primitive.view().as_slice().map(consume_values);
    }
    None
}
