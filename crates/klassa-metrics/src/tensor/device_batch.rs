//! Metrics computed with Burn operations, for tensors that are not in host memory.

use burn::tensor::{
    Bool, DType, IndexingUpdateOp, Int, Tensor, TensorReadError, activation::log_softmax,
};

use crate::{confusion::Confusion, error::Error, validation::check_lengths};

/// Logits and labels on one device, with a mask of the invalid rows. Creating it reads nothing back.
pub struct DeviceBatch {
    logits: Tensor<2>,
    labels: Tensor<1, Int>,
    /// `labels` with out-of-range values replaced by 0, because GPUs do not check bounds.
    in_bounds_labels: Tensor<1, Int>,
    invalid_mask: Tensor<1, Bool>,
}

impl DeviceBatch {
    pub fn new(logits: Tensor<2>, labels: Tensor<1, Int>) -> Result<Self, Error> {
        let ([row_count, class_count], logits) = (logits.dims(), logits.without_autodiff());
        check_lengths(row_count, labels.dims()[0])?;
        if row_count == 0 || class_count == 0 {
            return Err(Error::Empty);
        }
        // A row sum is NaN if the row contains NaN or both infinities.
        let nan_mask = logits.clone().sum_dim(1).reshape([row_count]).is_nan();

        // Narrow labels are widened before any arithmetic; wide labels are checked before narrowing.
        let device = logits.device();
        let labels = labels.without_autodiff().to_device(&device);
        let index_dtype = device.settings().int_dtype.into();
        let is_narrow = labels.dtype().size() < DType::size(&index_dtype);
        let labels = if is_narrow { labels.cast(index_dtype) } else { labels };
        let out_of_range_mask = (labels.clone().lower_scalar(0))
            .bool_or(labels.clone().greater_equal_scalar(class_count as i64));
        let in_bounds_labels =
            labels.clone().mask_fill(out_of_range_mask.clone(), 0).cast(index_dtype);
        let invalid_mask = out_of_range_mask.bool_or(nan_mask);
        Ok(Self { logits, labels, in_bounds_labels, invalid_mask })
    }

    /// Returns the error of the first invalid row, if there is one.
    pub fn require_valid_rows(self) -> Result<Self, Error> {
        if self.invalid_mask.clone().any().try_into_scalar::<bool>()? {
            return Err(self.describe_first_invalid_row());
        }
        Ok(self)
    }

    /// Returns the log-probability of the label of each row.
    pub fn read_log_likelihoods(self) -> Result<Vec<f64>, Error> {
        let label_indices = self.in_bounds_labels.unsqueeze_dim(1);
        Ok(log_softmax(self.logits, 1).gather(1, label_indices).try_into_vec_as()?)
    }

    pub fn compute_confusion(self, weights: Option<Vec<f64>>) -> Result<Confusion, Error> {
        let [row_count, class_count] = self.logits.dims();
        let predicted_labels = self.logits.clone().argmax(1).reshape([row_count]);

        // Invalid rows are counted in an extra cell, so one read returns the counts and the status.
        let invalid_cell = class_count * class_count;
        let cell_indices = (self.in_bounds_labels.clone() * class_count as i64 + predicted_labels)
            .mask_fill(self.invalid_mask.clone(), invalid_cell as i64);
        let (mut cells, has_invalid_rows) = match weights {
            None => {
                let (device, dtype) = (cell_indices.device(), cell_indices.dtype());
                let increments = cell_indices.ones_like();
                let cells: Vec<f64> = Tensor::<1, Int>::zeros([invalid_cell + 1], (&device, dtype))
                    .scatter(0, cell_indices, increments, IndexingUpdateOp::Add)
                    .try_into_vec_as()?;
                let has_invalid_rows = cells[invalid_cell] > 0.0;
                (cells, has_invalid_rows)
            }
            // Weights are summed on the host, because GPUs lack `f64`.
            Some(weights) => {
                let cell_indices = cell_indices.try_into_vec_as::<u32>()?;
                let mut cells = vec![0.0; invalid_cell + 1];
                for (&cell_index, weight) in cell_indices.iter().zip(weights) {
                    cells[cell_index as usize] += weight;
                }
                (cells, cell_indices.contains(&(invalid_cell as u32)))
            }
        };
        if has_invalid_rows {
            return Err(self.describe_first_invalid_row());
        }
        cells.pop();
        Confusion { class_count, cells }.require_non_empty()
    }

    fn describe_first_invalid_row(self) -> Error {
        let class_count = self.logits.dims()[1];
        let row_index = self.invalid_mask.int().argmax(0).try_into_scalar::<i64>();
        let row_and_label = row_index.and_then(|row| {
            Ok((row as usize, self.labels.narrow(0, row as usize, 1).try_into_scalar()?))
        });
        match row_and_label {
            Ok((row, label)) if (0..class_count as i64).contains(&label) => {
                Error::NotFinite { row }
            }
            Ok((row, label)) => Error::LabelOutOfRange { row, label, classes: class_count },
            Err(error) => error.into(),
        }
    }
}

impl From<TensorReadError> for Error {
    fn from(error: TensorReadError) -> Self {
        Self::Device(error.to_string())
    }
}
