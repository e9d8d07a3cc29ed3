//! Metrics computed directly from Burn tensors, on any backend. The predicted class is the argmax.

mod device_batch;
mod host_confusion;

use burn::tensor::{Int, Tensor};
use klassa_kernels::with_host_values;

use crate::{
    confusion::Confusion,
    error::Error,
    validation::{check_lengths, check_weights},
};
use device_batch::DeviceBatch;
use host_confusion::compute_host_confusion;

/// Returns the accuracy of each class, given `logits` of shape rows × classes and the class index
/// of each row. The accuracy is `None` for a class without rows.
///
/// The computation is vectorized: the rows stay on their device and only the counts are read back.
/// [`Confusion::from_tensors`] accepts weights and provides the other label metrics.
pub fn accuracy_by_class(
    logits: Tensor<2>,
    labels: Tensor<1, Int>,
) -> Result<Vec<Option<f64>>, Error> {
    Ok(Confusion::from_tensors(logits, labels, None)?.class_accuracy())
}

/// Returns the weighted fraction of the rows of `logits` whose argmax equals their label.
pub fn accuracy(
    logits: Tensor<2>,
    labels: Tensor<1, Int>,
    weights: Option<Tensor<1>>,
) -> Result<f64, Error> {
    Ok(Confusion::from_tensors(logits, labels, weights)?.accuracy())
}

/// Returns the weighted mean cross-entropy of the rows of `logits`, in nats. It is not an error rate.
pub fn error(
    logits: Tensor<2>,
    labels: Tensor<1, Int>,
    weights: Option<Tensor<1>>,
) -> Result<f64, Error> {
    let row_count = logits.dims()[0];
    let batch = DeviceBatch::new(logits, labels)?.require_valid_rows()?;
    let weights = read_weights(weights, row_count)?;
    // The sums are accumulated on the host, because GPUs lack `f64`.
    let (mut loss_sum, mut total_weight) = (0.0, 0.0);
    for (row, log_likelihood) in batch.read_log_likelihoods()?.into_iter().enumerate() {
        let weight = weights.as_ref().map_or(1.0, |weights| weights[row]);
        if log_likelihood.is_nan() {
            return Err(Error::NotFinite { row });
        } else if weight > 0.0 {
            loss_sum -= weight * log_likelihood;
            total_weight += weight;
        }
    }
    if total_weight > 0.0 { Ok(loss_sum / total_weight) } else { Err(Error::Empty) }
}

impl Confusion {
    /// Computes the matrix from `labels` and the row-wise argmax of `logits`, which has shape
    /// rows × classes. Ties resolve to the lowest class index.
    pub fn from_tensors(
        logits: Tensor<2>,
        labels: Tensor<1, Int>,
        weights: Option<Tensor<1>>,
    ) -> Result<Self, Error> {
        let (logits, labels) = (logits.without_autodiff(), labels.without_autodiff());
        let [row_count, class_count] = logits.dims();
        check_lengths(row_count, labels.dims()[0])?;
        let weights = read_weights(weights, row_count)?;
        let compute_on_host = |values: &[f32]| {
            compute_host_confusion(values, class_count, &labels, weights.as_deref())
        };
        with_host_values(&logits, compute_on_host)
            .unwrap_or_else(|| DeviceBatch::new(logits, labels)?.compute_confusion(weights))
    }
}

fn read_weights(weights: Option<Tensor<1>>, row_count: usize) -> Result<Option<Vec<f64>>, Error> {
    let weights = weights.map(Tensor::try_into_vec_as).transpose()?;
    weights.as_ref().map_or(Ok(()), |weights| check_weights(row_count, weights))?;
    Ok(weights)
}
