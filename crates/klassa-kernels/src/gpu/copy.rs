//! Copies of matrices: within the device, and to and from the host and Burn's tensors.

use std::{any::Any, ops::Range};

use burn::{
    backend::wgpu::{CubeTensor, Wgpu},
    tensor::{DType, Tensor},
};
use cubecl::prelude::*;

use super::{
    buffer::{Buffer, View},
    fault::catch_faults,
    intrinsics::get_unit_index,
    launch::Grid,
    queue::flush_queue,
};
use crate::DeviceError;

/// Where a copy reads and writes, in values. Destination columns past `column_count` become zeros.
struct CopyLayout {
    row_count: usize,
    column_count: usize,
    source_offset: usize,
    source_strides: [usize; 2],
    destination_offset: usize,
    destination_stride: usize,
}

#[cube(launch)]
fn copy_kernel(
    source: &[f32],
    destination: &mut [f32],
    row_count: usize,
    column_count: usize,
    source_offset: usize,
    source_row_stride: usize,
    source_column_stride: usize,
    destination_offset: usize,
    destination_stride: usize,
) {
    let index = get_unit_index();
    let (row, column) = (index / destination_stride, index % destination_stride);
    if row < row_count {
        let mut value = 0.0f32;
        if column < column_count {
            value = source[source_offset + row * source_row_stride + column * source_column_stride];
        }
        destination[destination_offset + index] = value;
    }
}

fn copy_values(source: BufferArg, destination: &Buffer, layout: CopyLayout) {
    flush_queue();
    let grid = Grid::cover_units(layout.row_count * layout.destination_stride, 1);
    copy_kernel::launch(
        &destination.gpu().client,
        grid.get_cube_count(),
        grid.get_cube_dim(),
        source,
        destination.to_argument(),
        layout.row_count,
        layout.column_count,
        layout.source_offset,
        layout.source_strides[0],
        layout.source_strides[1],
        layout.destination_offset,
        layout.destination_stride,
    );
}

impl View<'_> {
    /// The layout that copies all its rows to the start of a buffer with the same padding.
    fn get_copy_layout(self) -> CopyLayout {
        CopyLayout {
            row_count: self.member_count * self.row_count,
            column_count: self.column_count,
            source_offset: 0,
            source_strides: [self.row_stride(), 1],
            destination_offset: 0,
            destination_stride: self.row_stride(),
        }
    }

    /// Copies its `members` to those of `destination` from index `first_destination` on.
    pub fn copy_members(self, members: Range<usize>, destination: Self, first_destination: usize) {
        assert!(self.shape() == destination.shape());
        let layout = CopyLayout {
            row_count: members.len() * self.row_count,
            source_offset: members.start * self.member_stride(),
            destination_offset: first_destination * destination.member_stride(),
            ..self.get_copy_layout()
        };
        copy_values(self.buffer.to_argument(), destination.buffer, layout);
        // Submitting the copy makes it visible to other threads. A fault reappears when it is read.
        let _ = catch_faults(|| self.buffer.gpu().client.flush());
    }

    /// Returns a copy as a tensor, with the rows of one member after another.
    pub fn to_tensor(self) -> Tensor<2> {
        let (gpu, row_count) = (self.buffer.gpu().clone(), self.member_count * self.row_count);
        let copy = Buffer::allocate(&gpu, row_count * self.column_count);
        let layout = CopyLayout { destination_stride: self.column_count, ..self.get_copy_layout() };
        copy_values(self.buffer.to_argument(), &copy, layout);
        let tensor: Box<dyn Any> = Box::new(CubeTensor::new_contiguous(
            gpu.client,
            gpu.cube_device,
            [row_count, self.column_count].into(),
            copy.handle().clone(),
            DType::F32,
        ));
        Tensor::from_primitive::<Wgpu>(*tensor.downcast().expect("fusion is disabled"))
    }

    /// Takes the values of `tensor`, which is on the same device.
    pub fn assign_tensor(self, tensor: Tensor<2>) {
        assert_eq!(tensor.dims(), [self.member_count * self.row_count, self.column_count]);
        let primitive = tensor.without_autodiff().cast(DType::F32).try_into_primitive::<Wgpu>();
        let primitive: Box<dyn Any> = Box::new(primitive.expect("the tensor is on this device"));
        let tensor = *primitive.downcast::<CubeTensor>().expect("fusion is disabled");
        let source_strides = [0, 1].map(|axis| tensor.meta.strides()[axis]);
        let layout = CopyLayout { source_strides, ..self.get_copy_layout() };
        copy_values(tensor.into_buffer_arg(), self.buffer, layout);
    }

    /// Replaces its first rows with unpadded `values`, and the rest with zeros.
    pub fn write_values(self, values: &[f32]) {
        let mut padded = vec![0.0; self.padded_len()];
        let rows = values.chunks_exact(self.column_count);
        for (padded_row, row) in padded.chunks_exact_mut(self.row_stride()).zip(rows) {
            padded_row[..self.column_count].copy_from_slice(row);
        }
        flush_queue();
        self.buffer.upload(0, padded);
    }

    /// Copies its values into `output`, without the padding.
    pub fn read_values(self, output: &mut [f32]) -> Result<(), DeviceError> {
        if output.is_empty() {
            return Ok(());
        }
        flush_queue();
        let bytes = self.buffer.gpu().read_buffers(&[(self.buffer, self.padded_len())])?;
        let padded_rows = f32::from_bytes(&bytes[0]).chunks_exact(self.row_stride());
        for (row, padded_row) in output.chunks_exact_mut(self.column_count).zip(padded_rows) {
            row.copy_from_slice(&padded_row[..self.column_count]);
        }
        Ok(())
    }
}
