//! Loads a batch of rows for each member onto the device.

use std::sync::Arc;

use burn::tensor::Device;
use klassa_data::{Csr, EncodedFeatures, InputOverrides};
use klassa_kernels::{
    Batch, CategoryIndices, DeviceError, Executor, Input, Matrix, ResidentRows, RowSelection,
    SparseBatch, ValueOverrides,
};
use klassa_model::Noise;

/// The rows of one member's batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchRows<'a> {
    /// The inputs of the whole dataset.
    pub features: &'a EncodedFeatures<'a>,
    /// The inputs that this member replaces.
    pub overrides: Option<&'a InputOverrides>,
    /// The indices of the selected rows.
    pub rows: &'a [usize],
}

/// The buffers that dense or sparse batches are loaded into.
#[derive(Debug)]
pub struct BatchLoader {
    device: Device,
    dense: Option<Matrix>,
    categories: CategoryIndices,
    sparse: Vec<SparseBatch>,
    /// Device-resident rows, each keyed by the address of the host features that it replaces.
    resident: Vec<(usize, Arc<ResidentRows>)>,
}

impl BatchLoader {
    /// Creates a loader whose buffers grow on demand.
    pub fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            dense: None,
            categories: CategoryIndices::default(),
            sparse: Vec::new(),
            resident: Vec::new(),
        }
    }

    /// Registers `rows` as the device copy of `inputs`, which must outlive the loader.
    pub(crate) fn add_resident(&mut self, inputs: &EncodedFeatures<'_>, rows: ResidentRows) {
        self.resident.push((get_address(inputs), rows.into()));
    }

    pub(crate) fn is_resident(&self, inputs: &EncodedFeatures<'_>) -> bool {
        self.resident.iter().any(|(address, _)| *address == get_address(inputs))
    }

    /// Returns a loader with no buffers, which shares the device-resident rows.
    pub(crate) fn clone_empty(&self) -> Self {
        Self { resident: self.resident.clone(), ..Self::new(&self.device) }
    }

    /// Loads one batch per member. The member count must be
    /// the same in every call. In training, `noise` has one element per member; it does not affect
    /// the zeros of a sparse row.
    pub fn load_batch<'a>(
        &mut self,
        executor: &mut Executor,
        members: impl ExactSizeIterator<Item = BatchRows<'a>> + Clone,
        noise: Option<&[Noise]>,
    ) -> Result<Batch<'_>, DeviceError> {
        let get_noise = |member: usize| noise.map_or_else(Noise::default, |noise| noise[member]);
        let BatchRows { features: first_features, rows: first_rows, .. } =
            members.clone().next().expect("`members` is not empty");
        if let Some(tokens) = &first_features.tokens {
            self.sparse.resize_with(members.len(), || SparseBatch::new(tokens.columns()));
            for (member, (batch, BatchRows { features, rows, .. })) in
                self.sparse.iter_mut().zip(members).enumerate()
            {
                let tokens = features.tokens.as_ref().expect("all members have tokens");
                load_tokens(batch, tokens, rows, noise.map(|noise| noise[member]));
            }
            return Ok(Batch { input: Input::Sparse(&self.sparse), categories: &self.categories });
        }
        let column_counts = first_features.column_counts();
        let values = self.dense.get_or_insert_with(|| {
            Matrix::empty(members.len(), [first_rows.len(), column_counts[0].max(1)], &self.device)
        });
        let resident = (self.resident.iter())
            .find(|(address, _)| {
                members.clone().all(|member| get_address(member.features) == *address)
            })
            .map(|(_, rows)| &**rows);
        // Gaussian noise has no kernel, and dropout must be applied after it.
        let gaussian_noise = Some(get_noise(0)).filter(|noise| noise.standard_deviation > 0.0);
        let selections =
            members.enumerate().map(|(member, BatchRows { features, overrides, rows })| {
                RowSelection {
                    values: &features.dense.values,
                    categories: &features.categories.values,
                    overrides: overrides.map_or_default(|InputOverrides { offset, values }| {
                        ValueOverrides {
                            offset: *offset,
                            count: values.column_count,
                            values: &values.values,
                        }
                    }),
                    rows,
                    dropout: get_noise(member).dropout.filter(|_| gaussian_noise.is_none()),
                }
            });
        executor.gather_rows(selections, resident, column_counts, values, &mut self.categories);
        gaussian_noise.map(|noise| noise.apply_in_place(executor, values)).transpose()?;
        Ok(Batch { input: Input::Dense(values), categories: &self.categories })
    }
}

/// Fills `batch` with `rows` of `tokens`. In training, `noise` is `Some` and the batch is also transposed.
fn load_tokens(batch: &mut SparseBatch, tokens: &Csr, rows: &[usize], noise: Option<Noise>) {
    let dropout = noise.and_then(|noise| noise.dropout);
    let mut samples =
        noise.filter(|noise| noise.standard_deviation > 0.0).map(|noise| noise.iter_samples());
    batch.fill(rows.iter().map(|&row| tokens.row(row)), |row, column, value| {
        let sample = samples.as_mut().and_then(Iterator::next).unwrap_or(0.0);
        (value + sample) * dropout.map_or(1.0, |dropout| dropout.get_factor(row, column))
    });
    if noise.is_some() {
        batch.transpose();
    }
}

fn get_address(inputs: &EncodedFeatures<'_>) -> usize {
    std::ptr::from_ref(inputs).addr()
}
