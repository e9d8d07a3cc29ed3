//! The features of one batch, and how they are gathered from a data set.

#[cfg(feature = "wgpu")]
use crate::gpu;
use crate::{
    DeviceError, Executor, Input, Matrix, ResidentRows, RowSelection, cpu, input::get_only,
    reference,
};

/// The features that a model reads in one step.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The dense values or the tokens.
    pub input: Input<'a>,
    /// The indices that an embedding looks up.
    pub categories: &'a CategoryIndices,
}

/// The `u32` category indices of a batch, for each member.
#[derive(Debug, Default)]
pub struct CategoryIndices {
    pub(crate) column_count: usize,
    pub(crate) row_count: usize,
    /// Row-major. Unused on a GPU.
    host_indices: Vec<u32>,
    /// Column-major within each member.
    #[cfg(feature = "wgpu")]
    pub(crate) device_indices: Option<gpu::Buffer>,
}

impl CategoryIndices {
    /// Passes the indices of the only member to `consume_indices`, in row-major order.
    pub(crate) fn read_indices(
        &self,
        consume_indices: impl FnOnce(&[u32]),
    ) -> Result<(), DeviceError> {
        #[cfg(feature = "wgpu")]
        if let Some(buffer) = &self.device_indices {
            consume_indices(&gpu::read_category_indices(
                buffer,
                [self.row_count, self.column_count],
            )?);
            return Ok(());
        }
        consume_indices(&self.host_indices);
        Ok(())
    }
}

impl Executor {
    /// Fills `values` and `categories` with each member's selection, padded to the longest.
    /// `column_counts` is the dense values and the category indices in a row; with no dense values,
    /// `values` has one unused column. With `resident`, all the members select from those rows.
    #[cfg_attr(not(feature = "wgpu"), expect(unused_variables))]
    pub fn gather_rows<'a>(
        &mut self,
        selections: impl Iterator<Item = RowSelection<'a>> + Clone,
        resident: Option<&ResidentRows>,
        column_counts: [usize; 2],
        values: &mut Matrix,
        categories: &mut CategoryIndices,
    ) {
        let [value_count, category_count] = column_counts;
        assert_eq!(values.shape()[1], value_count.max(1));
        let row_count = selections.clone().map(|selection| selection.rows.len()).max().unwrap_or(0);
        (categories.row_count, categories.column_count) = (row_count, category_count);
        #[cfg(feature = "wgpu")]
        if let Self::Gpu(_) = self {
            let values = values.resize_on_gpu(row_count);
            let index_count = values.member_count * row_count * category_count;
            categories.device_indices.take_if(|indices| indices.capacity() < index_count);
            let indices = (categories.device_indices)
                .get_or_insert_with(|| gpu::Buffer::allocate(values.buffer.gpu(), index_count));
            let chunks = resident.map_or(&[][..], |resident| &resident.chunks);
            return gpu::gather(selections, chunks, column_counts, values, indices);
        }
        let selection = get_only(selections);
        categories.host_indices.clear();
        for row in selection.rows.iter().take_while(|_| category_count > 0) {
            let indices = &selection.categories[row * category_count..][..category_count];
            categories.host_indices.extend_from_slice(indices);
        }
        match self {
            Self::Cpu(_) if value_count == 0 => _ = values.resize_on_cpu(row_count),
            Self::Cpu(cpu) => {
                let output = values.resize_on_cpu(row_count);
                cpu::gather_rows(cpu, selection, output);
            }
            _ => {
                let get_row = |row: &usize| &selection.values[row * value_count..][..value_count];
                let mut gathered = selection.rows.iter().map(get_row).collect::<Vec<_>>().concat();
                for (&row, output) in
                    selection.rows.iter().zip(gathered.chunks_mut(value_count.max(1)))
                {
                    selection.overrides.apply_to_row(row, output);
                }
                gathered.resize(row_count * value_count.max(1), 0.0);
                values.write(&gathered);
                *values = reference::apply_dropout(values.to_tensor(), selection.dropout).into();
            }
        }
    }
}
