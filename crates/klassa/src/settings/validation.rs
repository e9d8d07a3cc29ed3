//! Rejects settings that are out of range, conflict, or do not match the data.

use std::num::NonZero;

use klassa_data::Encoder;
use klassa_model::{Activation, Architecture, Dense, MAX_PARAMETER_COUNT};
use klassa_train::{OptimizerInternals, ScheduleInternals};

use super::{decision::Decision, layer::Layer, mlp::Mlp};
use crate::error::{Error, Result};

const MAX_MEMBER_COUNT: usize = 256;

impl Mlp {
    /// Returns an error if a setting is out of range or conflicts with another. Every fit calls it.
    pub fn check(&self) -> Result<()> {
        self.check_probabilities()?;
        self.check_numeric_ranges()?;
        self.check_ensemble()?;
        self.check_default_model_settings()?;
        self.check_layers()?;
        self.decision.iter().try_for_each(Decision::check_floor)?;
        if let Some(optimizer) = self.optimizer
            && let Some(reason) = optimizer.find_option_error()
        {
            return Err(Error::Settings(format!("invalid `optimizer` {optimizer:?}: {reason}")));
        }
        if let Some(schedule) = self.schedule
            && let Some(reason) = schedule.find_option_error()
        {
            return Err(Error::Settings(format!("invalid `schedule` {schedule:?}: {reason}")));
        }
        Ok(())
    }

    fn check_probabilities(&self) -> Result<()> {
        let probabilities = [
            ("valid_fraction", self.valid_fraction),
            ("label_smoothing", self.label_smoothing),
            ("input_dropout", Some(self.input_dropout)),
            ("hidden_dropout", self.hidden_dropout),
        ];
        let layers = self.layers.iter().chain(&self.hidden).flatten();
        let values =
            probabilities.into_iter().chain(layers.map(|layer| ("dropout", layer.dropout)));
        check_range(values, "at least 0 and under 1", |value| (0.0..1.0).contains(&value))
    }

    fn check_numeric_ranges(&self) -> Result<()> {
        let non_negative_values = [
            ("weight_l1", Some(self.weight_l1)),
            ("weight_l2", Some(self.weight_l2)),
            ("weight_decay", self.weight_decay),
            ("hidden_l1", Some(self.hidden_l1)),
            ("hidden_l2", Some(self.hidden_l2)),
            ("input_noise", Some(self.input_noise)),
            ("hidden_noise", Some(self.hidden_noise)),
            ("time_limit", self.time_limit),
            ("search", self.search),
        ];
        let positive_values = [
            ("learning_rate", self.learning_rate),
            ("clip_norm", self.clip_norm),
            ("batch_size", self.batch_size.map(|row_count| row_count as f64)),
            ("trials", self.trials.map(|count| count as f64)),
            ("memory", Some(self.memory as f64)),
            ("patience", self.patience.map(|epoch_count| epoch_count as f64)),
        ];
        check_range(non_negative_values, "at least 0 and finite", |value| {
            value >= 0.0 && value.is_finite()
        })?;
        check_range(positive_values, "above 0 and finite", |value| value > 0.0 && value.is_finite())
    }

    fn check_ensemble(&self) -> Result<()> {
        let message = match (
            self.members,
            self.effort,
            self.layers.as_ref().or(self.hidden.as_ref()),
        ) {
            (Some(member_count), ..) if !(1..=MAX_MEMBER_COUNT).contains(&member_count) => {
                format!("`members` must be between 1 and {MAX_MEMBER_COUNT}, got {member_count}")
            }
            (_, Some(effort), Some(layers)) => format!(
                "`effort` {} conflicts with `{}` {:?}: `effort` selects the layers, so give either, not both",
                serde_json::json!(effort),
                if self.layers.is_some() { "layers" } else { "hidden" },
                list_widths(layers)
            ),
            _ => return Ok(()),
        };
        Err(Error::Settings(message))
    }

    fn check_default_model_settings(&self) -> Result<()> {
        if self.widths.as_ref().is_some_and(|widths| widths.is_empty() || widths.contains(&0)) {
            let widths = serde_json::json!(self.widths);
            return Err(Error::Settings(format!(
                "`widths` must have at least one width, each above 0, got {widths}"
            )));
        }
        let name = if self.layers.is_some() { "layers" } else { "hidden" };
        match self.find_default_model_setting().filter(|_| self.has_explicit_layers()) {
            Some(setting) => Err(Error::Settings(format!(
                "`{setting}` conflicts with `{name}`: it applies to the default model, and `{name}` selects a plain network"
            ))),
            None => Ok(()),
        }
    }

    /// Returns the name of a given setting that only a new default model can use.
    fn find_default_model_setting(&self) -> Option<&'static str> {
        let settings = [
            ("search", self.search.is_some()),
            ("trials", self.trials.is_some()),
            ("widths", self.widths.is_some()),
        ];
        settings.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }

    /// Rejects a search in the method or option `feature`.
    pub(crate) fn check_no_search(&self, feature: &str) -> Result<()> {
        match self.find_default_model_setting().filter(|_| self.has_search()) {
            Some(setting) => {
                Err(Error::Settings(format!("`{setting}` is not supported with `{feature}`")))
            }
            None => Ok(()),
        }
    }

    fn check_layers(&self) -> Result<()> {
        let Some(layers) = self.layers.as_deref() else { return Ok(()) };
        let reason = match (layers, &self.hidden) {
            (_, Some(hidden)) => {
                format!(
                    "it conflicts with `hidden` {:?}; give either, not both",
                    list_widths(hidden)
                )
            }
            ([] | [_], _) => "expected at least an input width and an output width".into(),
            ([input, ..], _)
                if input.name.is_some() || input.activation.is_some() || input.init.is_some() =>
            {
                format!("the input layer takes only `width` and `dropout`, got {input:?}")
            }
            ([.., Layer { dropout: Some(dropout), .. }], _) => {
                format!("the output layer does not support `dropout`, got {dropout}")
            }
            ([.., Layer { activation: Some(activation), .. }], _)
                if *activation != Activation::Softmax =>
            {
                format!("the output layer's `activation` is always softmax, got {activation}")
            }
            _ => return Ok(()),
        };
        Err(Error::Settings(format!("invalid `layers` {:?}: {reason}", list_widths(layers))))
    }

    /// Rejects the hidden-layer and ensemble settings, which a custom module cannot use.
    pub(crate) fn check_module_support(&self) -> Result<()> {
        let is_positive = |value: f64| value > 0.0;
        let has_hidden_layers = self.get_hidden_layers().is_some_and(|layers| !layers.is_empty());
        let unsupported_settings = [
            (if self.layers.is_some() { "layers" } else { "hidden" }, has_hidden_layers),
            ("hidden_l1", is_positive(self.hidden_l1)),
            ("hidden_l2", is_positive(self.hidden_l2)),
            ("hidden_noise", is_positive(self.hidden_noise)),
            ("hidden_dropout", self.hidden_dropout.is_some_and(is_positive)),
            ("activation", self.activation.is_some()),
            ("init", self.init.is_some()),
            ("effort", self.effort.is_some()),
            ("members", self.members.is_some()),
            ("widths", self.widths.is_some()),
            ("search", self.search.is_some()),
            ("trials", self.trials.is_some()),
        ];
        match unsupported_settings.into_iter().find(|&(_, is_set)| is_set) {
            Some((name, _)) => Err(Error::Settings(format!(
                "hidden-layer and ensemble settings do not apply to `fit_module`, got `{name}` = {}",
                serde_json::json!(self)[name]
            ))),
            None => Ok(()),
        }
    }

    /// Rejects an ensemble that is too large to train in typical memory. If `members` is unset, the
    /// limit applies to the members up to `member_index`.
    pub(crate) fn check_parameter_count(
        &self,
        architecture: &Architecture,
        member_index: usize,
    ) -> Result<()> {
        let member_count = self.members.unwrap_or(member_index + 1);
        if architecture.num_params().saturating_mul(member_count) > MAX_PARAMETER_COUNT {
            return Err(Error::Settings(format!(
                "an ensemble with `members` = {member_count} and layers {architecture} has more than {MAX_PARAMETER_COUNT} parameters"
            )));
        }
        Ok(())
    }

    /// Rejects input noise and input dropout with embeddings, whose inputs are knot positions and
    /// category indices that either would corrupt.
    pub(crate) fn check_input_noise(&self, encoder: &Encoder) -> Result<()> {
        let Self { input_noise, input_dropout, .. } = self;
        if input_noise + input_dropout > 0.0
            && encoder.layout().direct_count < encoder.input_count()
        {
            return Err(Error::Settings(format!(
                "`input_noise` ({input_noise}) and `input_dropout` ({input_dropout}) must be 0 with embeddings; set `hidden` to train without embeddings"
            )));
        }
        Ok(())
    }

    /// Rejects explicit layers that differ from `architecture`, which the data or the warm-start
    /// model determines.
    pub(crate) fn check_architecture(&self, architecture: &Architecture) -> Result<()> {
        let widths: Vec<_> = architecture.widths().collect();
        let hidden_widths = &widths[1..widths.len() - 1];
        self.check_activations(&architecture.layers[..hidden_widths.len()])?;
        let (name, requested_widths) = match (
            self.layers.as_deref().map(list_widths),
            self.hidden.as_deref().map(list_widths),
        ) {
            (Some(requested), _) if requested != widths => ("layers", requested),
            (_, Some(requested)) if requested != hidden_widths => ("hidden", requested),
            _ => match &self.widths {
                Some(requested) if requested != hidden_widths => ("widths", requested.clone()),
                _ => return Ok(()),
            },
        };
        let (input_count, class_count) = (architecture.inputs, architecture.outputs());
        Err(Error::Settings(format!(
            "`{name}` is {requested_widths:?}, but the network must be {architecture}, with {input_count} inputs and {class_count} classes"
        )))
    }

    fn check_activations(&self, hidden_layers: &[Dense]) -> Result<()> {
        for (layer_index, Dense { name, activation, .. }) in hidden_layers.iter().enumerate() {
            let layer_activation = (self.get_hidden_layers())
                .and_then(|layers| layers.get(layer_index)?.activation.as_ref());
            if let Some(requested) = layer_activation.or(self.activation.as_ref())
                && requested != activation
            {
                return Err(Error::Settings(format!(
                    "`activation` is {requested}, but the `start_from` model's {name:?} is {activation}"
                )));
            }
        }
        Ok(())
    }
}

fn list_widths(layers: &[Layer]) -> Vec<usize> {
    layers.iter().map(|layer| layer.width).collect()
}

/// Returns an error for the first of `named_values` that is set and fails `is_in_range`.
fn check_range(
    named_values: impl IntoIterator<Item = (&'static str, Option<f64>)>,
    range_description: &str,
    is_in_range: fn(f64) -> bool,
) -> Result<()> {
    named_values.into_iter().try_for_each(|(name, value)| match value {
        Some(value) if !is_in_range(value) => {
            Err(Error::Settings(format!("`{name}` must be {range_description}, got {value}")))
        }
        _ => Ok(()),
    })
}

/// Validates the `threads` setting.
pub(crate) fn validate_thread_limit(thread_count: usize) -> Result<NonZero<usize>> {
    NonZero::new(thread_count)
        .ok_or_else(|| Error::Settings(format!("`threads` must be at least 1, got {thread_count}")))
}
