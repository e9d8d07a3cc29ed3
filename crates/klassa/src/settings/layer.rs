//! Per-layer settings.

use klassa_model::{Activation, Init};
use serde::{Deserialize, Serialize};

/// A layer width with optional overrides. Unset options come from the [`Mlp`](crate::Mlp).
///
/// ```
/// use klassa::{Activation, Init, Layer, Mlp};
///
/// let first = Layer::new(8).name("wide").activation(Activation::Selu).init(Init::LecunNormal);
/// let model = Mlp::hidden([first.dropout(0.1), 4.into()]).fit(&[[0.0], [1.0]], &[0, 1])?;
/// assert_eq!(model.param("wide.w")?.shape, [1, 8]);
/// assert_eq!(model.param("hid2.w")?.shape, [8, 4]);
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Layer {
    pub(crate) width: usize,
    pub(crate) name: Option<String>,
    pub(crate) activation: Option<Activation>,
    #[serde(default, deserialize_with = "super::shorthand::deserialize_named")]
    pub(crate) init: Option<Init>,
    pub(crate) dropout: Option<f64>,
}

impl Layer {
    /// Creates a layer of `width` units.
    pub fn new(width: usize) -> Self {
        Self { width, name: None, activation: None, init: None, dropout: None }
    }

    /// Sets the name used for the layer's parameters, outputs and monitors.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the activation. The output layer's is always softmax.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Sets the weight initialiser.
    pub fn init(self, init: Init) -> Self {
        Self { init: Some(init), ..self }
    }

    /// Sets the dropout probability of the layer's outputs.
    pub fn dropout(self, probability: f64) -> Self {
        Self { dropout: Some(probability), ..self }
    }
}

impl From<usize> for Layer {
    fn from(width: usize) -> Self {
        Self::new(width)
    }
}
