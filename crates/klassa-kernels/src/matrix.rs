//! A Burn tensor whose memory the CPU kernels can borrow.

use std::ops::Range;

use burn::tensor::{Device, Tensor, TensorData};

#[cfg(feature = "wgpu")]
use crate::gpu;
use crate::{
    DeviceError,
    cpu::{ROW_ALIGNMENT, View, ViewMut, copy_row},
};

mod buffer;
use buffer::Buffer;
pub(crate) use buffer::is_cpu_device;

/// An `f32` matrix for each of one or more ensemble members, reused from step to step.
///
/// On a CPU backend it owns a native buffer of that backend, with rows aligned and padded to whole
/// vectors. On wgpu it owns one device buffer. Elsewhere it wraps a tensor. Only wgpu supports
/// several members, which are stored consecutively.
#[derive(Debug)]
pub struct Matrix {
    member_count: usize,
    row_count: usize,
    column_count: usize,
    storage: Storage,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a box would add a load to every kernel call")]
enum Storage {
    Padded {
        buffer: Buffer,
        stride: usize,
    },
    #[cfg(feature = "wgpu")]
    Gpu(gpu::Buffer),
    Reference(Tensor<2>),
}

impl Matrix {
    /// A matrix of zeros for each of `member_count` members.
    pub fn zeros(member_count: usize, shape: [usize; 2], device: &Device) -> Self {
        let matrix = Self::empty(member_count, shape, device);
        #[cfg(feature = "wgpu")]
        if let Some(view) = matrix.try_as_gpu() {
            view.write_values(&[]);
        }
        matrix
    }

    /// An uninitialised matrix for each of `member_count` members.
    pub fn empty(
        member_count: usize,
        [row_count, column_count]: [usize; 2],
        device: &Device,
    ) -> Self {
        #[cfg(feature = "wgpu")]
        if let Some(gpu) = gpu::Gpu::from_device(device) {
            let len = member_count * row_count * column_count.next_multiple_of(gpu::VECTOR_SIZE);
            let storage = Storage::Gpu(gpu::Buffer::allocate(&gpu, len));
            return Self { member_count, row_count, column_count, storage };
        }
        assert_eq!(member_count, 1, "`member_count` must be 1 except on a GPU");
        let mut stride = column_count.next_multiple_of(ROW_ALIGNMENT);
        // A stride that is a multiple of 512 bytes would cause cache set conflicts.
        if stride.is_multiple_of(128) {
            stride += ROW_ALIGNMENT;
        }
        match Buffer::zeros(row_count * stride, device) {
            Some(buffer) => Self {
                member_count,
                row_count,
                column_count,
                storage: Storage::Padded { buffer, stride },
            },
            None => Tensor::zeros([row_count, column_count], device).into(),
        }
    }

    /// Creates a matrix from row-major `values`.
    pub fn new(values: &[f32], column_count: usize, device: &Device) -> Self {
        let mut matrix = Self::empty(1, [values.len() / column_count, column_count], device);
        matrix.write(values);
        matrix
    }

    /// Copies `tensor` into the storage that the kernels of its device use.
    pub fn from_tensor(tensor: Tensor<2>) -> Result<Self, DeviceError> {
        let mut matrix = Self::empty(1, tensor.dims(), &tensor.device().without_autodiff());
        matrix.assign(tensor)?;
        Ok(matrix)
    }

    /// Copies single-member matrices of one shape, on one GPU, into the members of a new one.
    pub fn stack(members: &[&Self]) -> Self {
        let mut stacked = Self::empty(members.len(), members[0].shape(), &members[0].device());
        for (index, member) in members.iter().enumerate() {
            stacked.copy_members(index, member, 0..1);
        }
        stacked
    }

    /// Returns a copy of the member at `index`.
    pub fn copy_member(&self, index: usize) -> Self {
        let mut copy = Self::empty(1, self.shape(), &self.device());
        copy.copy_members(0, self, index..index + 1);
        copy
    }

    /// Returns the number of members.
    pub fn member_count(&self) -> usize {
        self.member_count
    }

    /// Returns the row count and column count of each member.
    pub fn shape(&self) -> [usize; 2] {
        [self.row_count, self.column_count]
    }

    /// Returns the device that stores the matrix.
    pub fn device(&self) -> Device {
        match &self.storage {
            Storage::Padded { buffer, .. } => buffer.to_tensor(1).device(),
            #[cfg(feature = "wgpu")]
            Storage::Gpu(buffer) => buffer.gpu().device.clone(),
            Storage::Reference(tensor) => tensor.device(),
        }
    }

    /// Returns whether the storage is that of the fused CPU kernels.
    pub fn is_fused(&self) -> bool {
        matches!(self.storage, Storage::Padded { .. })
    }

    /// Returns the values as a tensor, which later writes to the matrix do not affect.
    pub fn to_tensor(&self) -> Tensor<2> {
        match &self.storage {
            _ if self.row_count == 0 => Tensor::empty(self.shape(), &self.device()),
            Storage::Padded { buffer, stride } => (buffer.to_tensor(self.row_count * stride))
                .reshape([self.row_count, *stride])
                .narrow(1, 0, self.column_count),
            #[cfg(feature = "wgpu")]
            Storage::Gpu(_) => self.as_gpu().to_tensor(),
            Storage::Reference(tensor) => tensor.clone(),
        }
    }

    /// Replaces the contents with row-major `values`.
    pub fn write(&mut self, values: &[f32]) {
        let (row_count, column_count) =
            (values.len() / self.column_count / self.member_count, self.column_count);
        assert_eq!(
            self.member_count * row_count * column_count,
            values.len(),
            "`values` has an incomplete row"
        );
        #[cfg(feature = "wgpu")]
        if self.try_as_gpu().is_some() {
            return self.resize_on_gpu(row_count).write_values(values);
        }
        if self.is_fused() {
            let mut view = self.resize_on_cpu(row_count);
            for (row, values) in values.chunks_exact(column_count).enumerate() {
                view.row(row)[..column_count].copy_from_slice(values);
            }
        } else {
            let data = TensorData::new(values.to_vec(), [row_count, column_count]);
            *self = Tensor::from_data(data, &self.device()).into();
        }
    }

    /// Replaces the contents with `tensor`, which must have the same column count and device.
    pub fn assign(&mut self, tensor: Tensor<2>) -> Result<(), DeviceError> {
        assert_eq!(tensor.dims()[1], self.column_count);
        #[cfg(feature = "wgpu")]
        if self.try_as_gpu().is_some() {
            self.resize_on_gpu(tensor.dims()[0] / self.member_count).assign_tensor(tensor);
            return Ok(());
        }
        if self.is_fused() {
            self.write(&tensor.try_into_vec_as()?);
        } else {
            *self = tensor.without_autodiff().into();
        }
        Ok(())
    }

    /// Copies the values to `output` in row-major order. Asynchronous GPU errors are reported here.
    pub fn read(&self, output: &mut [f32]) -> Result<(), DeviceError> {
        assert_eq!(output.len(), self.member_count * self.row_count * self.column_count);
        #[cfg(feature = "wgpu")]
        if let Some(view) = self.try_as_gpu() {
            return view.read_values(output);
        }
        if self.is_fused() {
            let view = self.as_cpu();
            for (row, offset) in (0..output.len()).step_by(self.column_count).enumerate() {
                copy_row(view.row(row), &mut output[offset..], self.column_count);
            }
        } else {
            output.copy_from_slice(&self.to_tensor().try_into_vec_as()?);
        }
        Ok(())
    }

    /// Copies `members` of `source`, which has the same shape and device, to the members starting
    /// at `first_member`.
    fn copy_members(&mut self, first_member: usize, source: &Self, members: Range<usize>) {
        assert!(first_member + members.len() <= self.member_count);
        assert!(members.end <= source.member_count);
        match &mut self.storage {
            Storage::Padded { buffer, .. } if source.is_fused() => {
                let values = source.as_cpu().values;
                buffer.values_mut()[..values.len()].copy_from_slice(values);
            }
            #[cfg(feature = "wgpu")]
            Storage::Gpu(_) if source.try_as_gpu().is_some() => {
                source.as_gpu().copy_members(members, self.as_gpu(), first_member);
            }
            _ => *self = source.to_tensor().into(),
        }
    }

    /// Returns the values in row-major order.
    pub fn to_vec(&self) -> Result<Vec<f32>, DeviceError> {
        let mut values = vec![0.0; self.member_count * self.row_count * self.column_count];
        self.read(&mut values)?;
        Ok(values)
    }

    /// Borrows the storage. Panics unless it is on a CPU backend.
    pub(crate) fn as_cpu(&self) -> View<'_> {
        let Storage::Padded { buffer, stride } = &self.storage else {
            panic!("expected a matrix with CPU storage")
        };
        View::new(buffer.values(), self.shape(), *stride)
    }

    /// Resizes to `row_count` rows and borrows the storage. Reallocation discards the values.
    pub(crate) fn resize_on_cpu(&mut self, row_count: usize) -> ViewMut<'_> {
        if let Storage::Padded { buffer, stride } = &self.storage
            && row_count > self.row_count
            && row_count * stride > buffer.values().len()
        {
            *self = Self::empty(1, [row_count + row_count / 4, self.column_count], &self.device());
        }
        let Storage::Padded { buffer, stride } = &mut self.storage else {
            panic!("expected a matrix with CPU storage")
        };
        self.row_count = row_count;
        ViewMut::new(buffer.values_mut(), [row_count, self.column_count], *stride)
    }
}

#[cfg(feature = "wgpu")]
impl Matrix {
    pub(crate) fn try_as_gpu(&self) -> Option<gpu::View<'_>> {
        let Storage::Gpu(buffer) = &self.storage else { return None };
        let (member_count, row_count, column_count) =
            (self.member_count, self.row_count, self.column_count);
        Some(gpu::View { buffer, member_count, row_count, column_count })
    }

    pub(crate) fn as_gpu(&self) -> gpu::View<'_> {
        self.try_as_gpu().expect("expected a matrix with GPU storage")
    }

    /// Resizes to `row_count` rows and borrows the buffer. A size change invalidates the values.
    pub(crate) fn resize_on_gpu(&mut self, row_count: usize) -> gpu::View<'_> {
        self.row_count = row_count;
        let view = self.as_gpu();
        if view.padded_len() > view.buffer.capacity() {
            self.storage =
                Storage::Gpu(gpu::Buffer::allocate(view.buffer.gpu(), view.padded_len()));
        }
        self.as_gpu()
    }
}

/// Copies eagerly, because a copy-on-write allocation would not be aligned.
impl Clone for Matrix {
    fn clone(&self) -> Self {
        if let Storage::Reference(tensor) = &self.storage {
            return tensor.clone().into();
        }
        let mut copy = Self::empty(self.member_count, self.shape(), &self.device());
        copy.copy_members(0, self, 0..self.member_count);
        copy
    }
}

/// Wraps the tensor without copying, for [`Executor::Reference`](crate::Executor::Reference).
impl From<Tensor<2>> for Matrix {
    fn from(tensor: Tensor<2>) -> Self {
        let [row_count, column_count] = tensor.dims();
        Self { member_count: 1, row_count, column_count, storage: Storage::Reference(tensor) }
    }
}
