//! Activation functions, their kernels, and their definitions in Burn operations for other devices.

use std::{f64::consts::FRAC_1_SQRT_2, fmt, str::FromStr};

use burn::tensor::{Tensor, activation};
use klassa_kernels::RowActivation;
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// The function that a layer applies to its pre-activations z. Row statistics are computed over the
/// units of one row.
///
/// It is parsed from its name, and `+` composes functions from left to right.
///
/// ```
/// # use klassa_model::Activation;
/// assert_eq!("relu+norm:z".parse::<Activation>()?, Activation::Relu.then(Activation::NormZ));
/// # Ok::<(), klassa_model::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Activation {
    /// `linear`: z.
    Linear,
    /// `relu` or `rect:max`: max(0, z).
    #[default]
    Relu,
    /// `tanh`.
    Tanh,
    /// `logistic` or `sigmoid`: 1 / (1 + e⁻ᶻ).
    Logistic,
    /// `softplus`: ln(1 + eᶻ).
    Softplus,
    /// `softmax`: eᶻ, divided by its row's sum.
    Softmax,
    /// `gelu`: z·Φ(z), in its exact form.
    Gelu,
    /// `silu`: z·logistic(z).
    Silu,
    /// `selu`: 1.0507·z above 0, and 1.7581·(eᶻ − 1) below.
    Selu,
    /// `prelu` or `leaky-relu`: z above 0, and r·z below. Each unit learns its r, the parameter
    /// `leak`, which is initialised to 0.1.
    Prelu,
    /// `rect:min`: min(1, z).
    RectMin,
    /// `rect:minmax`: z, clamped to between 0 and 1.
    RectMinMax,
    /// `norm:mean`: z − the row's mean.
    NormMean,
    /// `norm:max`: z / (the row's largest |z| + 1e-8).
    NormMax,
    /// `norm:std`: z / (the row's standard deviation + 1e-8).
    NormStd,
    /// `norm:z`: `norm:mean`, then `norm:std`.
    NormZ,
    /// A composition of functions; see [`Activation::then`].
    #[non_exhaustive]
    Chain(Vec<Activation>),
}

/// The accepted names. `Display` and serialisation use the first name of each function.
const NAMES: [(&str, Activation); 19] = [
    ("linear", Activation::Linear),
    ("relu", Activation::Relu),
    ("tanh", Activation::Tanh),
    ("logistic", Activation::Logistic),
    ("softplus", Activation::Softplus),
    ("softmax", Activation::Softmax),
    ("gelu", Activation::Gelu),
    ("silu", Activation::Silu),
    ("selu", Activation::Selu),
    ("prelu", Activation::Prelu),
    ("rect:min", Activation::RectMin),
    ("rect:minmax", Activation::RectMinMax),
    ("norm:mean", Activation::NormMean),
    ("norm:max", Activation::NormMax),
    ("norm:std", Activation::NormStd),
    ("norm:z", Activation::NormZ),
    ("rect:max", Activation::Relu),
    ("sigmoid", Activation::Logistic),
    ("leaky-relu", Activation::Prelu),
];

impl Activation {
    /// Added to the denominator of the `norm:` functions to prevent division by zero.
    pub const NORM_EPSILON: f32 = 1e-8;

    /// Returns the composition that applies this function and then `next`.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self::Chain([self.parts(), next.parts()].concat())
    }

    /// Returns the component functions in order of application.
    pub fn parts(&self) -> &[Self] {
        if let Self::Chain(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// Returns the number of PReLU components, each of which needs a slope parameter.
    pub(crate) fn count_prelus(&self) -> usize {
        self.parts().iter().filter(|part| **part == Self::Prelu).count()
    }

    /// Returns the equivalent fused kernel activation, if one exists.
    pub(crate) fn find_kernel(&self) -> Option<klassa_kernels::Activation> {
        match self {
            Self::Linear => Some(klassa_kernels::Activation::Linear),
            Self::Relu => Some(klassa_kernels::Activation::Relu),
            Self::Tanh => Some(klassa_kernels::Activation::Tanh),
            Self::Selu => Some(klassa_kernels::Activation::Selu),
            _ => None,
        }
    }

    /// Returns the equivalent sequence of CPU row kernels.
    pub(crate) fn list_row_kernels(&self) -> Vec<RowActivation> {
        vec![match self {
            Self::Linear => RowActivation::Clamp(f32::NEG_INFINITY, f32::INFINITY),
            Self::Relu => RowActivation::Relu,
            Self::Tanh => RowActivation::Tanh,
            Self::Logistic => RowActivation::Logistic,
            Self::Softplus => RowActivation::Softplus,
            Self::Softmax => RowActivation::Softmax,
            Self::Gelu => RowActivation::Gelu,
            Self::Silu => RowActivation::Silu,
            Self::Selu => RowActivation::Selu,
            Self::Prelu => RowActivation::Prelu,
            Self::RectMin => RowActivation::Clamp(f32::NEG_INFINITY, 1.0),
            Self::RectMinMax => RowActivation::Clamp(0.0, 1.0),
            Self::NormMean => RowActivation::SubtractMean,
            Self::NormMax => RowActivation::DivideByMax(Self::NORM_EPSILON),
            Self::NormStd => RowActivation::DivideByStd(Self::NORM_EPSILON),
            Self::NormZ => return Self::NormMean.then(Self::NormStd).list_row_kernels(),
            Self::Chain(parts) => return parts.iter().flat_map(Self::list_row_kernels).collect(),
        }]
    }

    pub(crate) fn apply(&self, z: Tensor<2>, prelu_slopes: Option<&Tensor<2>>) -> Tensor<2> {
        let subtract_row_mean = |z: Tensor<2>| z.clone() - z.mean_dim(1);
        match self {
            Self::Linear => z,
            Self::Relu => activation::relu(z),
            Self::Tanh => z.tanh(),
            Self::Logistic => activation::sigmoid(z),
            Self::Softplus => -activation::log_sigmoid(-z),
            Self::Softmax => activation::softmax(z, 1),
            // Burn's `gelu` has an approximate gradient on some backends.
            Self::Gelu => z.clone() * ((z * FRAC_1_SQRT_2).erf() + 1.0) * 0.5,
            Self::Silu => activation::silu(z),
            Self::Selu => klassa_kernels::apply_selu(z),
            Self::Prelu => {
                let positive_part = activation::relu(z.clone());
                let slopes = prelu_slopes.expect("a PReLU layer has a slope parameter");
                positive_part.clone() + (z - positive_part) * slopes.clone()
            }
            Self::RectMin => z.clamp_max(1.0),
            Self::RectMinMax => z.clamp(0.0, 1.0),
            Self::NormMean => subtract_row_mean(z),
            Self::NormMax => z.clone() / (z.abs().max_dim(1) + Self::NORM_EPSILON),
            Self::NormStd => {
                // The square root is not differentiable at 0, the variance of a row of dead units.
                let variance = subtract_row_mean(z.clone()).square().mean_dim(1).clamp_min(1e-30);
                z / (variance.sqrt() + Self::NORM_EPSILON)
            }
            Self::NormZ => Self::NormStd.apply(subtract_row_mean(z), prelu_slopes),
            Self::Chain(parts) => parts.iter().fold(z, |z, part| part.apply(z, prelu_slopes)),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let get_name = |part| {
            NAMES.iter().find(|(_, activation)| activation == part).map_or("", |(name, _)| *name)
        };
        f.pad(&self.parts().iter().map(get_name).collect::<Vec<_>>().join("+"))
    }
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse_name = |name: &str| {
            let entry = NAMES
                .into_iter()
                .find(|(candidate, _)| candidate.eq_ignore_ascii_case(name.trim()));
            entry.map(|(_, activation)| activation).ok_or_else(|| {
                let names = NAMES.map(|(name, _)| name).join(", ");
                Error::Invalid(format!("unknown activation {name:?}; expected one of {names}"))
            })
        };
        let mut parts: Vec<_> = text.split('+').map(parse_name).collect::<Result<_, _>>()?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { Self::Chain(parts) })
    }
}

impl TryFrom<String> for Activation {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Activation> for String {
    fn from(activation: Activation) -> Self {
        activation.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activation_json_matches_released_names() {
        use Activation::*;
        let json = concat!(
            r#"["linear","relu","tanh","logistic","softplus","softmax","gelu","silu","selu","prelu","#,
            r#""rect:min","rect:minmax","norm:mean","norm:max","norm:std","norm:z","relu+norm:z"]"#,
        );
        let activations = [
            vec![Linear, Relu, Tanh, Logistic, Softplus, Softmax, Gelu, Silu, Selu, Prelu],
            vec![RectMin, RectMinMax, NormMean, NormMax, NormStd, NormZ, Relu.then(NormZ)],
        ]
        .concat();
        assert_eq!(serde_json::to_string(&activations).unwrap(), json);
        assert_eq!(serde_json::from_str::<Vec<Activation>>(json).unwrap(), activations);
        let aliases =
            serde_json::from_str::<Vec<Activation>>(r#"["rect:max","sigmoid","leaky-relu"]"#);
        assert_eq!(aliases.unwrap(), [Relu, Logistic, Prelu]);
    }
}
