//! Import of a PyTorch `state_dict` of sequential linear layers.

use std::{collections::BTreeMap, path::Path};

use half::{bf16, f16};
use klassa_data::{Encoder, MAX_CLASS_COUNT};
use klassa_kernels::Device;
use klassa_model::{
    Activation, Architecture, ArchitectureInternals, Dense, Network, NetworkInternals, Param,
};
use klassa_train::History;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::{
    classifier::Classifier,
    error::{Error, Result},
    inference::Ensemble,
    model_file,
};

/// Maximum layer count. A larger file is unlikely to be a sequential network, and is slow to order.
const MAX_LAYER_COUNT: usize = 256;

/// Bounds the search over many layers of the same shape, whose order is ambiguous in any case.
const MAX_SEARCH_STEP_COUNT: usize = 100_000;

struct LinearLayer {
    /// The tensor name without its `weight` or `bias` suffix.
    prefix: String,
    input_count: usize,
    /// Row-major, with shape inputs × units.
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Classifier {
    /// Imports the `state_dict` of sequential `nn.Linear` layers from a safetensors file. The file
    /// does not store the hidden activation function, so `activation` specifies it.
    ///
    /// The model accepts unscaled arrays, and its classes are 0, 1, … until
    /// [`Classifier::with_classes`] renames them. A single output is the logit of class 1.
    /// [`Mlp::start_from`](crate::Mlp::start_from) uses the model as a warm start.
    ///
    /// The layer order is inferred from the shapes and from the numbers in the tensor names. Returns
    /// an error if the order is ambiguous, or if the file contains any other tensor.
    pub fn from_pytorch(path: impl AsRef<Path>, activation: Activation) -> Result<Self> {
        let mut layers =
            model_file::read_file(path.as_ref(), |bytes| order_layers(parse_layers(bytes)?))?;
        if let Some(output_layer) = layers.last_mut().filter(|layer| layer.bias.len() == 1) {
            output_layer.weights =
                output_layer.weights.iter().flat_map(|&weight| [0.0, weight]).collect();
            output_layer.bias.insert(0, 0.0);
        }
        let architecture = build_architecture(&layers, &activation)?;
        let param_values = layers.into_iter().flat_map(|layer| [layer.weights, layer.bias]);
        let params: Vec<_> = (architecture.shapes().zip(param_values))
            .map(|((name, shape), values)| Param { name, shape, values })
            .collect();
        let classes: Vec<_> = (0..architecture.outputs()).map(|index| index.to_string()).collect();
        let encoder = Encoder::new_passthrough(architecture.inputs, 0);
        let network = Network::new(architecture, &params, &Device::Auto.burn()?)?;
        Ok(Self {
            encoder,
            classes: classes.into(),
            ensemble: Ensemble::new(vec![network], 1.0),
            target: None,
            decision: Default::default(),
            choices: None,
            provenance: None,
            folds: None,
            history: History::default(),
            member_histories: Vec::new(),
            held_out: None,
            trials: Vec::new(),
            notices: Vec::new(),
            training_adapter: None,
            max_thread_count: None,
        })
    }
}

fn build_architecture(layers: &[LinearLayer], activation: &Activation) -> Result<Architecture> {
    if activation.parts().contains(&Activation::Prelu) {
        return Err(Error::Settings(format!(
            "`activation` must not contain prelu, whose parameters the state dict lacks, got {activation}"
        )));
    }
    let create_dense_layer = |(layer_number, layer): (usize, &LinearLayer)| {
        let (name, activation) = match layer_number == layers.len() {
            true => ("out".into(), Activation::Linear),
            false => (format!("hid{layer_number}"), activation.clone()),
        };
        Dense { name, width: layer.bias.len(), activation }
    };
    let dense_layers = (1..).zip(layers).map(create_dense_layer).collect();
    let architecture = Architecture::new(layers[0].input_count, None, dense_layers)?;
    if architecture.outputs() > MAX_CLASS_COUNT {
        return Err(Error::Settings(format!(
            "the output layer must have at most {MAX_CLASS_COUNT} outputs, got {}",
            architecture.outputs()
        )));
    }
    Ok(architecture)
}

fn parse_layers(bytes: &[u8]) -> Result<Vec<LinearLayer>, String> {
    let file = SafeTensors::deserialize(bytes).map_err(|error| {
        format!(
            "not a safetensors file ({:?}); save the state dict with safetensors.torch.save_file",
            error.to_string()
        )
    })?;
    let mut tensors: BTreeMap<_, _> = file.tensors().into_iter().collect();
    let weight_tensors: Vec<_> =
        tensors.extract_if(.., |name, _| name.ends_with("weight")).collect();
    let mut layers = Vec::new();
    for (name, weight) in weight_tensors {
        let prefix = &name[..name.len() - "weight".len()];
        layers.push(parse_layer(prefix, &weight, tensors.remove(&format!("{prefix}bias")))?);
    }
    if let Some(name) = tensors.keys().next() {
        return Err(format_unsupported_tensor_error(name));
    }
    if !(1..=MAX_LAYER_COUNT).contains(&layers.len()) {
        return Err(format!(
            "the state dict must have between 1 and {MAX_LAYER_COUNT} linear layers, got {}",
            layers.len()
        ));
    }
    Ok(layers)
}

fn parse_layer(
    prefix: &str,
    weight: &TensorView<'_>,
    bias: Option<TensorView<'_>>,
) -> Result<LinearLayer, String> {
    let &[unit_count @ 1..=usize::MAX, input_count @ 1..=usize::MAX] = weight.shape() else {
        return Err(format_unsupported_tensor_error(&format!("{prefix}weight")));
    };
    let transposed_weights = decode_tensor(weight)?;
    let bias = match bias {
        Some(bias) if bias.shape() != [unit_count] => {
            return Err(format_unsupported_tensor_error(&format!("{prefix}bias")));
        }
        Some(bias) => decode_tensor(&bias)?,
        None => vec![0.0; unit_count],
    };
    let weights = (0..input_count * unit_count)
        .map(|index| transposed_weights[index % unit_count * input_count + index / unit_count])
        .collect();
    Ok(LinearLayer { prefix: prefix.into(), input_count, weights, bias })
}

fn format_unsupported_tensor_error(name: &str) -> String {
    format!("tensor {name:?} is not the weight or the bias of a linear layer")
}

fn decode_tensor(tensor: &TensorView<'_>) -> Result<Vec<f32>, String> {
    fn decode_values<const N: usize>(bytes: &[u8], decode: impl Fn([u8; N]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(decode).collect()
    }
    Ok(match tensor.dtype() {
        Dtype::F32 => decode_values(tensor.data(), f32::from_le_bytes),
        Dtype::F64 => decode_values(tensor.data(), |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::F16 => decode_values(tensor.data(), |bytes| f16::from_le_bytes(bytes).into()),
        Dtype::BF16 => decode_values(tensor.data(), |bytes| bf16::from_le_bytes(bytes).into()),
        dtype => return Err(format!("tensor dtype must be F16, BF16, F32 or F64, got {dtype}")),
    })
}

/// Returns `layers` in the unique order in which each output width equals the next input width, and
/// prefixes that differ only in their numbers ascend.
fn order_layers(mut layers: Vec<LinearLayer>) -> Result<Vec<LinearLayer>, String> {
    layers.sort_by_cached_key(|layer| (strip_digits(&layer.prefix), parse_numbers(&layer.prefix)));
    let order = search_layer_order(&layers)?;
    let mut layers: Vec<_> = layers.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| layers[index].take()).collect())
}

/// Finds the unique valid permutation of the name-sorted `layers` by depth-first search.
fn search_layer_order(layers: &[LinearLayer]) -> Result<Vec<usize>, String> {
    let stems: Vec<_> = layers.iter().map(|layer| strip_digits(&layer.prefix)).collect();
    let has_predecessor: Vec<_> =
        (0..layers.len()).map(|index| index > 0 && stems[index - 1] == stems[index]).collect();
    let (mut partial_orders, mut complete_orders) = (vec![Vec::<usize>::new()], Vec::new());
    for _ in 0..MAX_SEARCH_STEP_COUNT {
        let Some(order) = partial_orders.pop().filter(|_| complete_orders.len() < 2) else { break };
        let output_count = order.last().map(|&index| layers[index].bias.len());
        let can_append = |&index: &usize| {
            !order.contains(&index)
                && (!has_predecessor[index] || order.contains(&(index - 1)))
                && output_count.is_none_or(|count| count == layers[index].input_count)
        };
        let candidates = (0..layers.len()).filter(can_append);
        partial_orders.extend(candidates.map(|index| [&order[..], &[index]].concat()));
        complete_orders.extend((order.len() == layers.len()).then_some(order));
    }
    match (complete_orders.len(), partial_orders.is_empty()) {
        (1, true) => Ok(complete_orders.remove(0)),
        (0, true) => Err("incompatible layer shapes: no order forms a sequential network".into()),
        _ => Err(
            "ambiguous layer order: the shapes allow several orders; number the layer names, as nn.Sequential does"
                .into(),
        ),
    }
}

fn strip_digits(name: &str) -> String {
    name.replace(|character: char| character.is_ascii_digit(), "")
}

fn parse_numbers(name: &str) -> Vec<u64> {
    let digit_runs = name.split(|character: char| !character.is_ascii_digit());
    digit_runs.filter_map(|digits| digits.parse().ok()).collect()
}
