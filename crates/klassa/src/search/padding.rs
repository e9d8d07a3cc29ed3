//! Gives networks the same layer widths, which the members of an ensemble must have.

use klassa_model::{
    Activation, Architecture, ArchitectureInternals, Model, Network, NetworkInternals, Param,
};

use crate::error::Result;

/// Returns `network` with hidden layers of `widths`. An added unit has no outgoing weights, so the
/// predictions are unchanged.
pub(super) fn resize_network(network: &Network, widths: &[usize]) -> Result<Network> {
    let old = network.architecture();
    let mut layers = old.layers.clone();
    layers.iter_mut().zip(widths).for_each(|(layer, &width)| layer.width = width);
    let architecture = Architecture::new(old.inputs, old.embedding, layers)?;
    let resize_param = |(param, (name, shape)): (Param, (String, Vec<usize>))| {
        let [old_width, width] = [&param.shape, &shape].map(|shape| shape[shape.len() - 1]);
        let mut values = vec![0.0; shape.iter().product()];
        for (row, old_row) in values.chunks_mut(width).zip(param.values.chunks(old_width)) {
            row.iter_mut().zip(old_row).for_each(|(value, old_value)| *value = *old_value);
        }
        Param { name, shape, values }
    };
    let params: Vec<_> =
        network.to_params()?.into_iter().zip(architecture.shapes()).map(resize_param).collect();
    Ok(Network::new(architecture, &params, network.device())?)
}

/// Returns whether `activation` acts on each unit separately, so that added units change nothing.
pub(super) fn is_elementwise(activation: &Activation) -> bool {
    use Activation::{NormMax, NormMean, NormStd, NormZ, Softmax};
    !activation
        .parts()
        .iter()
        .any(|part| matches!(part, Softmax | NormMax | NormMean | NormStd | NormZ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mlp, inference::Ensemble};

    #[test]
    fn added_units_change_no_prediction() {
        let (x, y) = ([[0.0, 1.0], [1.0, 0.5], [2.0, 0.0]], [0, 1, 0]);
        for activation in [Activation::Logistic, Activation::Prelu] {
            let mut model =
                Mlp::hidden([3, 2]).activation(activation).epochs(2).fit(&x, &y).unwrap();
            let expected = model.predict_logit(&x).unwrap();
            model.ensemble = Ensemble::new(
                vec![resize_network(model.ensemble.first_member(), &[7, 5]).unwrap()],
                1.0,
            );
            assert!(
                (model.predict_logit(&x).unwrap() - expected)
                    .iter()
                    .all(|difference| difference.abs() < 1e-6)
            );
        }
    }
}
