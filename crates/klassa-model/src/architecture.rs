//! The layers of a network, and the parameters that they define.

use std::{collections::HashSet, fmt};

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{
    activation::Activation,
    embedding::Embedding,
    error::Error,
    init::Init,
    parameter::{Param, ParameterKind, ParameterSpec},
    schema_v1,
};

/// The maximum number of parameter values in a network. Training that many with Adam uses 16 GB.
pub const MAX_PARAMETER_COUNT: usize = 1_000_000_000;

/// In memory, every layer is padded to at least this width.
const MIN_PADDED_WIDTH: usize = 16;

const INITIAL_PRELU_SLOPE: f32 = 0.1;

/// A dense layer: activation(input · w + b).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "schema_v1::Dense", into = "schema_v1::Dense")]
pub struct Dense {
    /// The layer name; by default `hid1`, `hid2` and so on, and `out` for the output layer.
    pub name: String,
    /// The number of units.
    pub width: usize,
    /// The activation function.
    pub activation: Activation,
}

/// The layers of a network. The last layer is linear and outputs the logits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "schema_v1::Architecture", into = "schema_v1::Architecture")]
#[non_exhaustive]
pub struct Architecture {
    /// The number of input values per row.
    pub inputs: usize,
    /// The embedding layer that precedes the dense layers. `None` for a plain network.
    pub embedding: Option<Embedding>,
    /// The hidden layers, followed by the output layer.
    pub layers: Vec<Dense>,
}

impl Dense {
    /// Returns the number of parameter tensors: the weights, the bias and any PReLU slopes.
    pub(crate) fn count_parameters(&self) -> usize {
        2 + self.activation.count_prelus()
    }

    fn iter_parameter_specs(
        &self,
        layer_index: usize,
        input_count: usize,
    ) -> impl Iterator<Item = ParameterSpec> {
        let Self { name, width, .. } = self;
        let weight_kind = ParameterKind::DenseWeights { layer_index };
        let specs = [
            ParameterSpec::new(format!("{name}.w"), &[input_count, *width], weight_kind),
            ParameterSpec::new(format!("{name}.b"), &[*width], ParameterKind::Other),
            ParameterSpec::new(format!("{name}.leak"), &[*width], ParameterKind::Other),
        ];
        specs.into_iter().take(self.count_parameters())
    }
}

impl Architecture {
    /// Returns the number of logits per row.
    pub fn outputs(&self) -> usize {
        self.layers.last().map_or(self.inputs, |layer| layer.width)
    }

    /// Returns the input width of the first dense layer, followed by the width of each layer.
    pub fn widths(&self) -> impl Iterator<Item = usize> {
        let input_width = (self.embedding)
            .map_or(self.inputs, |embedding| embedding.count_columns(self.inputs).output_count());
        [input_width].into_iter().chain(self.layers.iter().map(|layer| layer.width))
    }

    /// Returns the name and shape of each parameter: those of the embedding, then the weights, the
    /// bias and any PReLU slopes of each layer.
    pub fn shapes(&self) -> impl Iterator<Item = (String, Vec<usize>)> {
        self.iter_parameter_specs().map(|spec| (spec.name, spec.shape))
    }

    /// Returns the total number of parameter values.
    pub fn num_params(&self) -> usize {
        self.count_parameter_values(1)
    }

    pub(crate) fn iter_parameter_specs(&self) -> impl Iterator<Item = ParameterSpec> {
        let layer_specs = (self.widths().zip(&self.layers).enumerate()).flat_map(
            |(index, (input_count, layer))| layer.iter_parameter_specs(index, input_count),
        );
        self.iter_embedding_specs().chain(layer_specs)
    }

    /// Returns the index and the description of the parameter `name`.
    pub(crate) fn find_parameter(&self, name: &str) -> Result<(usize, ParameterSpec), Error> {
        self.iter_parameter_specs().enumerate().find(|(_, spec)| spec.name == name).ok_or_else(
            || {
                let names: Vec<_> = self.iter_parameter_specs().map(|spec| spec.name).collect();
                Error::Invalid(format!("no parameter named {name:?}; expected one of {names:?}"))
            },
        )
    }

    fn iter_embedding_specs(&self) -> impl Iterator<Item = ParameterSpec> {
        self.embedding.iter().flat_map(|embedding| embedding.list_parameter_specs(self.inputs))
    }

    /// Returns the number of parameter values with every layer padded to at least `min_width` units.
    fn count_parameter_values(&self, min_width: usize) -> usize {
        let count_layer_values = |(input_count, layer): (usize, &Dense)| {
            let row_count = input_count.saturating_add(layer.count_parameters() - 1);
            row_count.saturating_mul(layer.width.max(min_width))
        };
        let layer_counts = self.widths().zip(&self.layers).map(count_layer_values);
        let embedding_counts = self.iter_embedding_specs().map(|spec| spec.count_values());
        layer_counts.chain(embedding_counts).fold(0, usize::saturating_add)
    }
}

/// The methods of [`Architecture`] that are not part of the public API of `klassa`.
pub trait ArchitectureInternals: Sized {
    /// Creates and validates an architecture.
    fn new(
        input_count: usize,
        embedding: Option<Embedding>,
        layers: Vec<Dense>,
    ) -> Result<Self, Error>;

    /// Samples the initial parameters. `inits` contains the weight initialiser of each layer.
    fn initialize_params(&self, inits: &[Init], rng: &mut impl Rng) -> Result<Vec<Param>, Error>;

    /// Validates the architecture. Deserialisation does not call this.
    fn validate(&self) -> Result<(), Error>;
}

impl ArchitectureInternals for Architecture {
    fn new(
        input_count: usize,
        embedding: Option<Embedding>,
        layers: Vec<Dense>,
    ) -> Result<Self, Error> {
        let architecture = Self { inputs: input_count, embedding, layers };
        architecture.validate()?;
        Ok(architecture)
    }

    fn initialize_params(&self, inits: &[Init], rng: &mut impl Rng) -> Result<Vec<Param>, Error> {
        let mut params = match self.embedding {
            Some(embedding) => embedding.initialize_params(self.inputs, rng)?,
            None => Vec::new(),
        };
        let layers = self.widths().zip(&self.layers).zip(inits);
        for (index, ((input_count, layer), init)) in layers.enumerate() {
            let values = [
                init.sample_weights(input_count, layer.width, rng)?,
                vec![0.0; layer.width],
                vec![INITIAL_PRELU_SLOPE; layer.width],
            ];
            let specs = layer.iter_parameter_specs(index, input_count);
            params.extend(specs.zip(values).map(|(spec, values)| spec.into_param(values)));
        }
        Ok(params)
    }

    fn validate(&self) -> Result<(), Error> {
        self.embedding.map_or(Ok(()), |embedding| embedding.validate(self.inputs))?;
        let Some(Dense { activation: output_activation, .. }) = self.layers.last() else {
            return Err(Error::Invalid("`layers` must contain an output layer, got []".into()));
        };
        let (mut names, layers) = (HashSet::new(), &self.layers);
        let message = if *output_activation != Activation::Linear {
            format!("`activation` of the output layer must be linear, got {output_activation}")
        } else if self.widths().any(|width| width == 0) {
            format!("every layer must have at least one unit, got widths {self}")
        } else if self.count_parameter_values(MIN_PADDED_WIDTH) > MAX_PARAMETER_COUNT {
            format!(
                "architecture {self} has more than {MAX_PARAMETER_COUNT} parameters, including padding"
            )
        } else if let Some(layer) = layers.iter().find(|layer| !names.insert(&layer.name)) {
            format!("layer names must be unique, but two layers are named {:?}", layer.name)
        } else if let Some(Dense { name, activation, .. }) =
            layers.iter().find(|layer| layer.activation.count_prelus() > 1)
        {
            format!("`activation` of layer {name:?} contains more than one prelu: {activation}")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(message))
    }
}

/// Formats the widths, as in `6-10-10-3`.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.widths().map(|width| width.to_string()).collect::<Vec<_>>().join("-"))
    }
}

impl From<schema_v1::Dense> for Dense {
    fn from(schema_v1::Dense { name, width, activation }: schema_v1::Dense) -> Self {
        Self { name, width, activation }
    }
}

impl From<Dense> for schema_v1::Dense {
    fn from(Dense { name, width, activation }: Dense) -> Self {
        Self { name, width, activation }
    }
}

impl From<schema_v1::Architecture> for Architecture {
    fn from(
        schema_v1::Architecture { inputs, embedding, layers }: schema_v1::Architecture,
    ) -> Self {
        let layers = layers.into_iter().map(Into::into).collect();
        Self { inputs, embedding: embedding.map(Into::into), layers }
    }
}

impl From<Architecture> for schema_v1::Architecture {
    fn from(Architecture { inputs, embedding, layers }: Architecture) -> Self {
        let layers = layers.into_iter().map(Into::into).collect();
        Self { inputs, embedding: embedding.map(Into::into), layers }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARCHITECTURE_JSON: &str = concat!(
        r#"{"inputs":6,"embedding":{"curves":3,"knots":8,"smoothness":1.5,"words":2,"levels":7},"#,
        r#""layers":[{"name":"hid1","width":4,"activation":"prelu"},"#,
        r#"{"name":"out","width":2,"activation":"linear"}]}"#,
    );

    #[test]
    fn architecture_json_matches_format_1() {
        let architecture: Architecture = serde_json::from_str(ARCHITECTURE_JSON).unwrap();
        architecture.validate().unwrap();
        assert_eq!(serde_json::to_string(&architecture).unwrap(), ARCHITECTURE_JSON);
    }

    #[test]
    fn unknown_keys_are_rejected_at_every_level() {
        for key in [r#""inputs""#, r#""knots""#, r#""width""#] {
            let json = ARCHITECTURE_JSON.replacen(key, &format!(r#""extra":0,{key}"#), 1);
            let error = serde_json::from_str::<Architecture>(&json).unwrap_err();
            assert!(error.to_string().contains("unknown field `extra`"), "{error}");
        }
    }

    #[test]
    fn parameter_kinds_match_parameter_names() {
        let architecture: Architecture = serde_json::from_str(ARCHITECTURE_JSON).unwrap();
        let expected = [
            ("in.scale", ParameterKind::InputScale),
            ("curves.w", ParameterKind::NumericEmbeddingWeights),
            ("curves.b", ParameterKind::Other),
            ("words.w", ParameterKind::CategoricalEmbeddingTable),
            ("words.b", ParameterKind::Other),
            ("hid1.w", ParameterKind::DenseWeights { layer_index: 0 }),
            ("hid1.b", ParameterKind::Other),
            ("hid1.leak", ParameterKind::Other),
            ("out.w", ParameterKind::DenseWeights { layer_index: 1 }),
            ("out.b", ParameterKind::Other),
        ];
        let actual: Vec<_> =
            architecture.iter_parameter_specs().map(|spec| (spec.name, spec.kind)).collect();
        assert_eq!(actual, expected.map(|(name, kind)| (name.to_owned(), kind)));
    }
}
