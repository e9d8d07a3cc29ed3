//! The reference implementation of each operation in built-in Burn operations. It runs on any
//! device, and the kernels are tested against it.

use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor, TensorData, activation};

use crate::{
    Activation, Dropout, Input, Matrix, Parameter, SparseBatch, Step, Transfer, UpdateRule,
    input::get_only, selection::Targets, sparse::CsrMatrix,
};

/// `input` · `weights`
pub fn multiply_input(input: Input<'_>, weights: Tensor<2>) -> Tensor<2> {
    match input {
        Input::Dense(input) => input.to_tensor().matmul(weights),
        Input::Sparse(batches) => multiply_sparse(&get_only(batches).rows, weights),
    }
}

/// `input`ᵀ · `delta`, which for a sparse input has only the touched rows.
pub fn compute_weight_gradient(input: Input<'_>, delta: Tensor<2>) -> Tensor<2> {
    match input {
        Input::Dense(input) => input.to_tensor().transpose().matmul(delta),
        Input::Sparse(batches) => multiply_sparse(&get_only(batches).transposed, delta),
    }
}

fn multiply_sparse(left: &CsrMatrix, right: Tensor<2>) -> Tensor<2> {
    let (row_count, device) = (left.row_ends.len(), right.device());
    let sums = Tensor::zeros([row_count, right.dims()[1]], &device);
    if left.entries.is_empty() {
        return sums;
    }
    let entry_rows: Vec<_> =
        (0..row_count).flat_map(|row| left.row(row).iter().map(move |_| row as u32)).collect();
    let (columns, values): (Vec<_>, Vec<_>) = left.entries.iter().copied().unzip();
    let terms = right.select(0, create_index_tensor(&columns, &device))
        * create_column_tensor(&values, &device);
    sums.select_assign(0, create_index_tensor(&entry_rows, &device), terms, IndexingUpdateOp::Add)
}

fn create_index_tensor(values: &[u32], device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(values, device)
}

fn create_column_tensor(values: &[f32], device: &Device) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values.to_vec(), [values.len(), 1]), device)
}

/// Multiplies `values` by the mask of `dropout`. Supports autodiff.
pub fn apply_dropout(values: Tensor<2>, dropout: Option<Dropout>) -> Tensor<2> {
    let Some(dropout) = dropout else { return values };
    let [row_count, column_count] = values.dims();
    let mask = (0..row_count)
        .flat_map(|row| (0..column_count).map(move |column| dropout.get_factor(row, column)));
    Tensor::from_data(TensorData::new(mask.collect(), [row_count, column_count]), &values.device())
        * values
}

/// Applies SELU. Burn's implementation overflows in the unselected branch, which corrupts its
/// gradient.
pub fn apply_selu(sums: Tensor<2>) -> Tensor<2> {
    let ([positive_slope, saturation], positive_part) =
        (Activation::SELU_COEFFICIENTS, activation::relu(sums.clone()));
    positive_part.clone() * positive_slope + ((sums - positive_part).exp() - 1.0) * saturation
}

pub fn apply_transfer(sums: Tensor<2>, transfer: Transfer) -> Tensor<2> {
    let activated = match transfer.activation {
        Activation::Linear => sums,
        Activation::Relu => activation::relu(sums),
        Activation::Tanh => sums.tanh(),
        Activation::Selu => apply_selu(sums),
    };
    apply_dropout(activated, transfer.dropout)
}

/// Backpropagates the `gradient` at the `output` of `transfer` to its pre-activations.
pub fn backpropagate_transfer(
    gradient: Tensor<2>,
    output: Tensor<2>,
    transfer: Transfer,
) -> Tensor<2> {
    let gradient = apply_dropout(gradient, transfer.dropout);
    let undo_dropout_scale = || {
        transfer.dropout.into_iter().fold(output.clone(), |output, dropout| output / dropout.scale)
    };
    match transfer.activation {
        Activation::Linear => gradient,
        Activation::Relu => gradient.mask_fill(output.lower_equal_scalar(0.0), 0.0),
        Activation::Tanh => gradient * (1.0 - undo_dropout_scale().square()),
        Activation::Selu => {
            let [positive_slope, saturation] = Activation::SELU_COEFFICIENTS;
            gradient
                * (undo_dropout_scale() + saturation)
                    .mask_fill(output.greater_scalar(0.0), positive_slope)
        }
    }
}

pub fn update_parameter(
    gradient: Tensor<2>,
    sparse: Option<&SparseBatch>,
    parameter: Parameter<'_>,
) {
    let Parameter { value, moments, steps } = parameter;
    let Step { rule, learning_rate: rate, scale, l1, l2, decay, .. } = *get_only(steps);
    if gradient.dims()[0] == 0 {
        if let (UpdateRule::Store, [stored_gradient]) = (rule, moments) {
            *stored_gradient = gradient.into();
        }
        return;
    }
    let touched_rows =
        sparse.map(|batch| create_index_tensor(batch.touched_columns(), &gradient.device()));
    let read_rows = |matrix: &Matrix| {
        touched_rows.iter().fold(matrix.to_tensor(), |tensor, rows| tensor.select(0, rows.clone()))
    };
    let write_rows = |matrix: &mut Matrix, new_values: Tensor<2>| {
        *matrix = match &touched_rows {
            Some(rows) => matrix.to_tensor().select_assign(
                0,
                rows.clone(),
                new_values.clone(),
                IndexingUpdateOp::Assign,
            ),
            None => new_values.clone(),
        }
        .into();
        new_values
    };
    let update_moment = |moment: &mut Matrix, decay_rate: f32, gain: f32, sample: Tensor<2>| {
        write_rows(moment, read_rows(moment) * decay_rate + sample * gain)
    };

    let (mut weights, mut g) = (read_rows(value), gradient);
    if (scale, l1, l2) != (1.0, 0.0, 0.0) {
        g = g * scale + weights.clone().sign() * l1 + weights.clone() * l2;
    }
    let direction = match rule {
        UpdateRule::Store => return moments[0] = g.into(),
        UpdateRule::Sgd => g,
        UpdateRule::Momentum { momentum, nesterov } => {
            let m = update_moment(&mut moments[0], momentum, 1.0, g.clone());
            if nesterov { g + m * momentum } else { m }
        }
        UpdateRule::Adam { gains, epsilon } => {
            let m = update_moment(&mut moments[0], 1.0 - gains[0], gains[0], g.clone());
            m / (update_moment(&mut moments[1], 1.0 - gains[1], gains[1], g.square()).sqrt()
                + epsilon)
        }
        UpdateRule::Rms { decay_rate: keep, gain, epsilon } => {
            g.clone() / (update_moment(&mut moments[0], keep, gain, g.square()).sqrt() + epsilon)
        }
        UpdateRule::Adadelta { gain, epsilon } => {
            let v = update_moment(&mut moments[0], 1.0 - gain, gain, g.clone().square());
            let direction = g * ((read_rows(&moments[1]) + epsilon) / (v + epsilon)).sqrt();
            update_moment(&mut moments[1], 1.0 - gain, gain, direction.clone().square());
            direction
        }
    };
    if decay != 0.0 {
        weights = weights.clone() - weights * decay;
    }
    write_rows(value, weights - direction * rate);
}

/// Returns the gradient of `logits`, and each row's label loss, uniform loss and correctness.
pub fn softmax_cross_entropy(logits: Tensor<2>, targets: Targets<'_>) -> (Tensor<2>, Tensor<2>) {
    let ([row_count, class_count], device) = (logits.dims(), logits.device());
    let labels = create_index_tensor(targets.labels, &device).reshape([row_count, 1]);
    let is_correct = logits.clone().argmax(1).equal(labels.clone()).float();
    let log_probabilities = activation::log_softmax(logits, 1);
    let label_loss = -log_probabilities.clone().gather(1, labels.clone());
    let uniform_loss = -log_probabilities.clone().mean_dim(1);

    let one_hot = labels
        .equal(Tensor::arange(0..class_count as i64, &device).reshape([1, class_count]))
        .float();
    let target = one_hot * (1.0 - targets.smoothing) + targets.smoothing / class_count as f32;
    let gradient = (log_probabilities.exp() - target)
        * create_column_tensor(targets.weights, &device)
        / row_count as f32;
    (gradient, Tensor::cat(vec![label_loss, uniform_loss, is_correct], 1))
}
