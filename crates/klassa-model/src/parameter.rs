//! Host copies of parameters, and the role of each parameter in its model.

/// A host copy of one parameter tensor of a network.
#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    /// The layer name followed by `.w` (weights), `.b` (bias) or `.leak` (PReLU slopes).
    pub name: String,
    /// Inputs × units for weights, and otherwise units.
    pub shape: Vec<usize>,
    /// The values in row-major order.
    pub values: Vec<f32>,
}

/// The role of a parameter tensor in its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// `in.scale`: one scale factor per output of the embedding layer.
    InputScale,
    /// `curves.w`: the basis coefficients of the numeric embeddings.
    NumericEmbeddingWeights,
    /// `words.w`: one embedding vector per category.
    CategoricalEmbeddingTable,
    /// The weight matrix of a dense layer.
    DenseWeights {
        /// The index of the layer among the dense layers, starting at 0.
        layer_index: usize,
    },
    /// Any other parameter, such as a bias vector or the PReLU slopes.
    Other,
}

/// The description of a parameter tensor, without its values.
pub(crate) struct ParameterSpec {
    pub name: String,
    pub shape: Vec<usize>,
    pub kind: ParameterKind,
}

impl ParameterSpec {
    pub fn new(name: impl Into<String>, shape: &[usize], kind: ParameterKind) -> Self {
        Self { name: name.into(), shape: shape.into(), kind }
    }

    pub fn count_values(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn into_param(self, values: Vec<f32>) -> Param {
        Param { name: self.name, shape: self.shape, values }
    }
}
