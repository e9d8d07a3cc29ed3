//! The penalty terms that training adds to the cross-entropy.

use std::cell::OnceCell;

use burn::tensor::Tensor;
use klassa_kernels::{DeviceError, Matrix};
use klassa_model::Error;

/// A user-defined term of the objective: a scalar computed with Burn operations on [`Tensors`].
pub type Penalty<'a> = Box<dyn Fn(&Tensors<'_>) -> Result<Tensor<1>, Error> + 'a>;

/// The arguments of a penalty: the parameters of a network and its layer outputs for one batch.
#[derive(Debug)]
pub struct Tensors<'a> {
    params: LazyLeaves<'a>,
    outputs: LazyLeaves<'a>,
}

/// Named matrices that become leaves of the autodiff graph on first access.
#[derive(Debug)]
pub(crate) struct LazyLeaves<'a> {
    names: &'a [String],
    matrices: &'a [Matrix],
    leaves: Vec<OnceCell<Tensor<2>>>,
}

impl<'a> LazyLeaves<'a> {
    pub fn new(names: &'a [String], matrices: &'a [Matrix]) -> Self {
        Self { names, matrices, leaves: vec![OnceCell::new(); names.len()] }
    }

    fn get_leaf(&self, index: usize) -> Tensor<2> {
        let create_leaf = || self.matrices[index].to_tensor().autodiff().require_grad();
        self.leaves[index].get_or_init(create_leaf).clone()
    }

    fn find_leaf(&self, kind: &str, name: &str) -> Result<Tensor<2>, Error> {
        let index = self.names.iter().position(|candidate| candidate == name).ok_or_else(|| {
            Error::Invalid(format!("no {kind} named {name:?}; expected one of {:?}", self.names))
        })?;
        Ok(self.get_leaf(index))
    }
}

/// The gradients of the activation penalty and the custom penalty, for one batch.
#[derive(Default)]
pub(crate) struct PenaltyGradients {
    pub params: Vec<Option<Tensor<2>>>,
    pub outputs: Vec<Option<Matrix>>,
}

impl<'a> Tensors<'a> {
    pub(crate) fn new(params: LazyLeaves<'a>, outputs: LazyLeaves<'a>) -> Self {
        Self { params, outputs }
    }

    /// Returns the parameter `name`, such as `hid1.w`. A bias is a single row.
    pub fn param(&self, name: &str) -> Result<Tensor<2>, Error> {
        self.params.find_leaf("parameter", name)
    }

    /// Returns the output of the layer `name`, after noise and dropout. The output of the last
    /// layer is the logits.
    pub fn output(&self, name: &str) -> Result<Tensor<2>, Error> {
        self.outputs.find_leaf("layer", name)
    }

    /// Returns the sum of the activation penalty and `custom_penalty`, and its gradients.
    pub(crate) fn differentiate_penalties(
        self,
        [l1, l2]: [f64; 2],
        custom_penalty: Option<&Penalty<'_>>,
    ) -> Result<(Option<Tensor<1>>, PenaltyGradients), Error> {
        let hidden_indices = (0..self.outputs.names.len() - 1).filter(|_| l1 + l2 > 0.0);
        let activation_terms = hidden_indices.map(|index| {
            let output = self.outputs.get_leaf(index);
            (output.clone().abs() * l1 + output.square() * (l2 / 2.0)).sum_dim(1).mean()
        });
        let custom_term = custom_penalty.map(|penalty| penalty(&self)).transpose()?;
        let custom_term = custom_term.map(|term| term.sum().autodiff());
        let total = activation_terms.chain(custom_term).reduce(|sum, term| sum + term);
        let mut gradients = total.as_ref().filter(|total| total.is_tracked()).map(Tensor::backward);
        let [params, outputs] = [self.params, self.outputs].map(|LazyLeaves { leaves, .. }| {
            leaves
                .iter()
                .map(|leaf| leaf.get()?.grad_remove(gradients.as_mut()?))
                .collect::<Vec<_>>()
        });
        let outputs = outputs.into_iter().map(|gradient| gradient.map(Matrix::from)).collect();
        Ok((total.map(Tensor::without_autodiff), PenaltyGradients { params, outputs }))
    }
}

/// Returns λ₁·Σ|w| + ½λ₂·Σw² for each member. The update kernel applies its gradient.
pub(crate) fn compute_weight_penalties<'a>(
    [l1, l2]: [f64; 2],
    member_count: usize,
    weights: impl Iterator<Item = &'a Matrix>,
) -> Result<Vec<f64>, DeviceError> {
    let compute_term =
        |&weight: &f32| l1 * f64::from(weight).abs() + l2 / 2.0 * f64::from(weight).powi(2);
    let mut penalties = vec![0.0; member_count];
    for matrix in weights.filter(|_| l1 + l2 > 0.0) {
        let values = matrix.to_vec()?;
        for (penalty, values) in
            penalties.iter_mut().zip(values.chunks(values.len() / member_count))
        {
            *penalty += values.iter().map(compute_term).sum::<f64>();
        }
    }
    Ok(penalties)
}
