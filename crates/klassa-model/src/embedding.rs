//! The configuration of the embedding layer: numeric embeddings, categorical embeddings, and one
//! scale factor per output.
//!
//! A numeric embedding interpolates linearly between knot vectors. The knot vectors are not
//! parameters: they are a dense layer applied to a fixed cosine basis, so low frequencies are learnt
//! faster than individual knots. A categorical embedding is a dense layer applied to a one-hot vector.

use std::f64::consts::PI;

use klassa_kernels::{CATEGORICAL_EMBEDDING_WIDTH, EmbeddingLayout, NUMERIC_EMBEDDING_WIDTH};
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    init::Init,
    parameter::{Param, ParameterKind, ParameterSpec},
    schema_v1,
};

const MAX_KNOT_COUNT: usize = 1024;
const MAX_SMOOTHNESS: f64 = 8.0;

/// Every category index must be exactly representable as an `f32`.
const MAX_CATEGORY_COUNT: usize = (1 << f32::MANTISSA_DIGITS) - 1;

const RANDOM_INIT: Init = Init::Normal { mean: 0.0, std: 0.3 };
const CATEGORICAL_BIAS_NAME: &str = "words.b";

/// The embedding layer of a network. The inputs are ordered: values that are not embedded, then
/// numeric embedding positions, then category indices.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "schema_v1::Embedding", into = "schema_v1::Embedding")]
pub struct Embedding {
    /// The number of inputs with a numeric embedding.
    pub curves: usize,
    /// The number of knots per numeric embedding; at least 2.
    pub knots: usize,
    /// Basis function k has amplitude k^(−`smoothness`), so a larger value gives smoother embeddings.
    pub smoothness: f64,
    /// The number of inputs with a categorical embedding.
    pub words: usize,
    /// The total number of categories over all categorical inputs.
    pub levels: usize,
}

impl Embedding {
    /// The dimension of a numeric embedding.
    pub const CURVE_WIDTH: usize = NUMERIC_EMBEDDING_WIDTH;

    /// The dimension of a categorical embedding.
    pub const WORD_WIDTH: usize = CATEGORICAL_EMBEDDING_WIDTH;

    /// Returns the cosine basis, a row-major `knots` × `knots` matrix with one basis function per
    /// column. The knot vectors of the numeric embeddings are basis · `curves.w` + `curves.b`.
    pub fn compute_cosine_basis(&self) -> Vec<f32> {
        let knot_count = self.knots;
        let raw_amplitudes =
            (1..=knot_count).map(|frequency| (frequency as f64).powf(-self.smoothness));
        let norm =
            raw_amplitudes.clone().map(|amplitude| amplitude.powi(2) / 2.0).sum::<f64>().sqrt();
        let amplitudes: Vec<_> = raw_amplitudes.map(|amplitude| amplitude / norm).collect();
        let cosines: Vec<_> = (0..4 * knot_count)
            .map(|index| (PI * index as f64 / (2 * knot_count) as f64).cos())
            .collect();
        let compute_entry = |row: usize, column: usize| {
            cosines[(2 * row + 1) * (column + 1) % cosines.len()] * amplitudes[column]
        };
        (0..knot_count)
            .flat_map(|row| (0..knot_count).map(move |column| compute_entry(row, column) as f32))
            .collect()
    }

    pub(crate) fn validate(&self, input_count: usize) -> Result<(), Error> {
        let Self { curves, knots, smoothness, words, levels } = *self;
        let message = if curves.saturating_add(words) > input_count {
            format!("`curves` + `words` must be at most {input_count}, got {curves} + {words}")
        } else if input_count > u32::MAX as usize {
            format!("`inputs` must be at most {}, got {input_count}", u32::MAX)
        } else if !(2..=MAX_KNOT_COUNT).contains(&knots) {
            format!("`knots` must be between 2 and {MAX_KNOT_COUNT}, got {knots}")
        } else if !(0.0..=MAX_SMOOTHNESS).contains(&smoothness) {
            format!("`smoothness` must be between 0 and {MAX_SMOOTHNESS}, got {smoothness}")
        } else if !(words..=MAX_CATEGORY_COUNT).contains(&levels) {
            format!("`levels` must be between {words} and {MAX_CATEGORY_COUNT}, got {levels}")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("invalid `embedding`: {message}")))
    }

    /// Returns the number of inputs of each type, out of `input_count`.
    pub(crate) fn count_columns(&self, input_count: usize) -> EmbeddingLayout {
        let unembedded_count = input_count - self.curves - self.words;
        EmbeddingLayout {
            plain_count: unembedded_count,
            numeric_count: self.curves,
            categorical_count: self.words,
        }
    }

    pub(crate) fn list_parameter_specs(&self, input_count: usize) -> Vec<ParameterSpec> {
        let output_count = self.count_columns(input_count).output_count();
        let mut specs =
            vec![ParameterSpec::new("in.scale", &[output_count], ParameterKind::InputScale)];
        if self.curves > 0 {
            let (width, kind) =
                (self.curves * NUMERIC_EMBEDDING_WIDTH, ParameterKind::NumericEmbeddingWeights);
            specs.push(ParameterSpec::new("curves.w", &[self.knots, width], kind));
            specs.push(ParameterSpec::new("curves.b", &[width], ParameterKind::Other));
        }
        if self.words > 0 {
            let (width, kind) =
                (CATEGORICAL_EMBEDDING_WIDTH, ParameterKind::CategoricalEmbeddingTable);
            specs.push(ParameterSpec::new("words.w", &[self.levels, width], kind));
            specs.push(ParameterSpec::new(CATEGORICAL_BIAS_NAME, &[width], ParameterKind::Other));
        }
        specs
    }

    pub(crate) fn initialize_params(
        &self,
        input_count: usize,
        rng: &mut impl Rng,
    ) -> Result<Vec<Param>, Error> {
        let initialize_param = |spec: ParameterSpec| {
            let values = match spec.kind {
                ParameterKind::InputScale => vec![1.0; spec.count_values()],
                // Random coefficients give the first dense layer diverse features from the first step.
                ParameterKind::NumericEmbeddingWeights => {
                    RANDOM_INIT.sample_weights(spec.shape[0], spec.shape[1], rng)?
                }
                // With a zero bias and only categorical columns, every ReLU input would be 0, where
                // the gradient is 0. The table itself starts at 0, so rare categories add no noise.
                _ if spec.name == CATEGORICAL_BIAS_NAME => {
                    RANDOM_INIT.sample_weights(1, spec.shape[0], rng)?
                }
                _ => vec![0.0; spec.count_values()],
            };
            Ok(spec.into_param(values))
        };
        self.list_parameter_specs(input_count).into_iter().map(initialize_param).collect()
    }
}

impl From<schema_v1::Embedding> for Embedding {
    fn from(stored: schema_v1::Embedding) -> Self {
        let schema_v1::Embedding { curves, knots, smoothness, words, levels } = stored;
        Self { curves, knots, smoothness, words, levels }
    }
}

impl From<Embedding> for schema_v1::Embedding {
    fn from(Embedding { curves, knots, smoothness, words, levels }: Embedding) -> Self {
        Self { curves, knots, smoothness, words, levels }
    }
}
