//! Replaces every unset option of an [`Mlp`] with its default.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use klassa_data::{Encoder, EncodingMode};
use klassa_kernels::{Cpu, Device};
use klassa_model::{
    Activation, Architecture, ArchitectureInternals, Dense, Embedding, Init, Model, ParameterKind,
};
use klassa_train::{MemberFactors, Metric, Optimizer, Regularizers, Schedule, TrainingConfig};

use super::{
    choices::Choices,
    defaults::{self, DataShape, DefaultHyperparameters},
    layer::Layer,
    mlp::{Mlp, Precision},
    population::Population,
    trial::Trial,
    variant::Variant,
};
use crate::error::Result;

/// No variant raises the dropout probability above this.
const MAX_DROPOUT: f64 = 0.7;

/// On a CPU, the default model trains in bf16 only if a layer has at least this many weights.
const MIN_BF16_WEIGHT_COUNT: usize = 512 * 256;

/// The options of one run that are not settings.
#[derive(Clone)]
pub(crate) struct RuntimeOptions {
    pub thread_count: usize,
    pub deadline: Option<Instant>,
    /// Whether it resumes a format-1 checkpoint, whose default model neither averages its weights nor
    /// anneals its label smoothing.
    pub resumes_format_1: bool,
    pub interrupt: Option<Arc<AtomicBool>>,
}

/// An [`Mlp`] with every default resolved for one dataset.
pub(crate) struct ResolvedConfig<'a> {
    pub settings: &'a Mlp,
    pub choices: Choices,
    pub population: Population,
    /// `None` for a plain network or a custom module.
    defaults: Option<DefaultHyperparameters>,
    training_row_count: usize,
    steps_per_epoch: usize,
}

impl Mlp {
    /// Returns how the columns are encoded.
    pub(crate) fn resolve_encoding_mode(&self, is_default_model: bool) -> EncodingMode {
        let effort = self.effort.unwrap_or_default();
        match (is_default_model, self.has_explicit_layers()) {
            (true, _) => EncodingMode::Embedded(defaults::get_knot_count(effort)),
            (false, true) => EncodingMode::Plain,
            (false, false) => EncodingMode::Scaled,
        }
    }

    /// Returns the default model's hyperparameters for data of this `shape`.
    pub(crate) fn get_default_hyperparameters(&self, shape: DataShape) -> DefaultHyperparameters {
        DefaultHyperparameters { effort: self.effort.unwrap_or_default(), shape }
    }

    pub(super) fn resolve_widths(&self, defaults: DefaultHyperparameters) -> Vec<usize> {
        self.widths.clone().unwrap_or_else(|| defaults.get_hidden_widths())
    }
}

/// Resolves `settings` for the networks of `population`, each of which trains on `training_row_count`
/// of the `row_count` rows.
pub(crate) fn resolve_config(
    settings: &Mlp,
    defaults: Option<DefaultHyperparameters>,
    population: Population,
    training_row_count: usize,
    row_count: usize,
) -> ResolvedConfig<'_> {
    let optimizer =
        settings.optimizer.or(defaults.map(|_| defaults::OPTIMIZER)).unwrap_or(Optimizer::adam());
    let batch_size = resolve_batch_size(settings, defaults, training_row_count);
    let steps_per_epoch = training_row_count.div_ceil(batch_size);
    let default_epoch_count = defaults.map(|defaults| defaults.get_epoch_count(steps_per_epoch));
    let epoch_count = settings.epochs.or(default_epoch_count).unwrap_or(200);
    // The default learning rate and weight decay are tuned for Adam only.
    let adam_defaults =
        defaults.filter(|_| matches!(optimizer, Optimizer::Adam { .. } | Optimizer::AdamW { .. }));
    let default_learning_rate =
        adam_defaults.map_or(optimizer.default_rate(), DefaultHyperparameters::get_learning_rate);
    let default_weight_decay = match (adam_defaults, optimizer) {
        (Some(defaults), _) => {
            defaults.get_weight_decay(steps_per_epoch.saturating_mul(epoch_count))
        }
        (None, Optimizer::AdamW { .. }) => 0.01,
        (None, _) => 0.0,
    };
    let (default_schedule, default_dropout, default_smoothing) = match defaults {
        Some(defaults) => (defaults::SCHEDULE, defaults.get_dropout(), defaults::LABEL_SMOOTHING),
        None => (Schedule::Constant, 0.0, 0.0),
    };
    let choices = Choices {
        rows: row_count,
        effort: defaults.map(|defaults| defaults.effort),
        epochs: epoch_count,
        batch_size,
        optimizer,
        learning_rate: settings.learning_rate.unwrap_or(default_learning_rate),
        schedule: settings.schedule.unwrap_or(default_schedule),
        weight_decay: settings.weight_decay.unwrap_or(default_weight_decay),
        hidden_dropout: settings.hidden_dropout.unwrap_or(default_dropout),
        label_smoothing: settings.label_smoothing.unwrap_or(default_smoothing),
    };
    ResolvedConfig { settings, choices, population, defaults, training_row_count, steps_per_epoch }
}

fn resolve_batch_size(
    settings: &Mlp,
    defaults: Option<DefaultHyperparameters>,
    training_row_count: usize,
) -> usize {
    let default_batch_size = match defaults {
        Some(defaults) => defaults.get_batch_size(),
        None if settings.has_explicit_layers() => 200,
        None => (training_row_count / 32).clamp(16, 200),
    };
    settings.batch_size.unwrap_or(default_batch_size).min(training_row_count)
}

impl ResolvedConfig<'_> {
    /// Returns the configuration of other `settings` and another `population` on the same data.
    pub fn with_population<'b>(
        &self,
        settings: &'b Mlp,
        population: Population,
    ) -> ResolvedConfig<'b> {
        resolve_config(
            settings,
            self.defaults,
            population,
            self.training_row_count,
            self.choices.rows,
        )
    }

    /// Returns `variant` without the factors of the settings that the user gave.
    fn restrict_variant(&self, variant: Variant) -> Variant {
        let restrict_factor = |setting: Option<f64>, factor| setting.map_or(factor, |_| 1.0);
        Variant {
            learning_rate_factor: restrict_factor(
                self.settings.learning_rate,
                variant.learning_rate_factor,
            ),
            weight_decay_factor: restrict_factor(
                self.settings.weight_decay,
                variant.weight_decay_factor,
            ),
            dropout_factor: restrict_factor(
                self.settings.hidden_dropout,
                variant.dropout_factor.min(MAX_DROPOUT / self.choices.hidden_dropout),
            ),
            ..variant
        }
    }

    /// Returns the hyperparameters of each variant, before training.
    pub fn list_trials(&self) -> Vec<Trial> {
        let Choices {
            epochs, learning_rate, weight_decay, hidden_dropout, label_smoothing, ..
        } = self.choices;
        let create_trial = |((number, &variant), &temperature)| {
            let variant = self.restrict_variant(variant);
            Trial {
                number,
                widths: self.resolve_hidden_layers().iter().map(|layer| layer.width).collect(),
                epochs,
                learning_rate: learning_rate * variant.learning_rate_factor,
                weight_decay: weight_decay * variant.weight_decay_factor,
                hidden_dropout: hidden_dropout * variant.dropout_factor,
                label_smoothing,
                input_l1: self.defaults.map_or(0.0, |defaults| defaults.get_input_l1(variant)),
                log_loss: None,
                is_selected: false,
                selected_epochs: Vec::new(),
                variant,
                epoch_fraction: self.population.epoch_fraction,
                temperature,
            }
        };
        (1..)
            .zip(&self.population.variants)
            .zip(&self.population.temperatures)
            .map(create_trial)
            .collect()
    }

    /// Returns the hyperparameters of `model`, the member at `member_index`.
    pub fn build_member_factors(&self, model: &impl Model, member_index: usize) -> MemberFactors {
        let variant = self.restrict_variant(self.population.locate_member(member_index).0);
        let parameters = self.defaults.iter().flat_map(|defaults| {
            let parameters =
                model.list_parameter_kinds().into_iter().zip(model.list_parameter_shapes());
            parameters
                .map(|(kind, (_, shape))| defaults.get_parameter_factors(kind, &shape, variant))
        });
        MemberFactors { parameters: parameters.collect(), dropout: variant.dropout_factor }
    }

    /// Returns the architecture of the member at `member_index`.
    pub fn build_architecture(
        &self,
        encoder: &Encoder,
        class_count: usize,
        member_index: usize,
    ) -> Result<Architecture> {
        let default_activation = self.settings.activation.clone().unwrap_or_default();
        let build_hidden_layer = |(layer_number, layer): (usize, Layer)| Dense {
            name: layer.name.unwrap_or_else(|| format!("hid{layer_number}")),
            width: layer.width,
            activation: layer.activation.unwrap_or_else(|| default_activation.clone()),
        };
        let output_name = self.settings.get_output_layer().and_then(|layer| layer.name.clone());
        let output_layer = Dense {
            name: output_name.unwrap_or("out".into()),
            width: class_count,
            activation: Activation::Linear,
        };
        let (layout, (variant, index)) =
            (encoder.layout(), self.population.locate_member(member_index));
        let embedding = encoder.knot_count().map(|knot_count| Embedding {
            curves: layout.numeric_embedding_count,
            knots: knot_count,
            smoothness: defaults::get_smoothness(index, self.population.member_count)
                + variant.smoothness_offset,
            words: layout.categorical_embedding_count,
            levels: layout.level_count,
        });
        let hidden_layers = (1..).zip(self.resolve_hidden_layers()).map(build_hidden_layer);
        let layers = hidden_layers.chain([output_layer]).collect();
        Ok(Architecture::new(encoder.input_count(), embedding, layers)?)
    }

    /// Returns the initialiser of each dense layer, including the output layer.
    pub fn resolve_initializers(&self) -> Vec<Init> {
        let hidden_layer_count = self.resolve_hidden_layers().len();
        let resolve_initializer = |(layer_index, layer_init): (usize, Option<Init>)| {
            let default_init =
                self.defaults.map(|defaults| defaults.get_init(layer_index, hidden_layer_count));
            layer_init.or(self.settings.init).or(default_init).unwrap_or(Init::XavierUniform)
        };
        let hidden_inits = self.resolve_hidden_layers().into_iter().map(|layer| layer.init);
        let output_init = self.settings.get_output_layer().and_then(|layer| layer.init);
        hidden_inits.chain([output_init]).enumerate().map(resolve_initializer).collect()
    }

    fn resolve_hidden_layers(&self) -> Vec<Layer> {
        match self.settings.get_hidden_layers() {
            Some(layers) => layers.to_vec(),
            None => (self.defaults.into_iter())
                .flat_map(|defaults| self.settings.resolve_widths(defaults))
                .map(Layer::new)
                .collect(),
        }
    }

    /// Returns the batch size of each of `lane_count` copies of a member that train at once. Dividing
    /// the default keeps the number of steps, as long as the batches stay efficient.
    pub fn get_lane_batch_size(&self, lane_count: usize) -> usize {
        let batch_size = self.choices.batch_size;
        self.settings
            .batch_size
            .map_or((batch_size / lane_count).max(batch_size.min(64)), |_| batch_size)
    }

    /// Whether training `model` on `device` may round the operands of large matrix multiplications to 16 bits.
    pub fn allows_16_bit(&self, model: &impl Model, device: Device) -> bool {
        match self.settings.precision {
            Some(precision) => precision == Precision::Bf16,
            None if self.defaults.is_none() => false,
            None => {
                // The first layer of sparse rows has no matrix multiplication.
                let is_dense =
                    self.defaults.is_some_and(|defaults| defaults.shape.sparsity.is_none());
                let mut parameters =
                    model.list_parameter_kinds().into_iter().zip(model.list_parameter_shapes());
                let has_large_layer = parameters.any(|(kind, (_, shape))| {
                    matches!(kind, ParameterKind::DenseWeights { .. })
                        && shape.iter().product::<usize>() >= MIN_BF16_WEIGHT_COUNT
                });
                device == Device::Wgpu || (is_dense && has_large_layer && Cpu::has_fast_bf16())
            }
        }
    }

    /// Returns the training configuration for members with the same layers as `model`.
    pub fn build_training_config(
        &self,
        model: &impl Model,
        runtime: RuntimeOptions,
    ) -> TrainingConfig {
        let (settings, choices) = (self.settings, &self.choices);
        let default_metric =
            if self.defaults.is_some() { Metric::Calibrated } else { Metric::Loss };
        let is_current_default = self.defaults.is_some() && !runtime.resumes_format_1;
        TrainingConfig {
            optimizer: choices.optimizer,
            learning_rate: choices.learning_rate,

            averaging_fraction: if is_current_default { defaults::AVERAGING_FRACTION } else { 0.0 },
            schedule: choices.schedule,
            clip_norm: settings.clip_norm,
            regularizers: self
                .build_regularizers(model.get_layout().1.count() - 1, is_current_default),
            batch_size: choices.batch_size,
            max_epoch_count: choices.epochs,
            last_epoch: ((self.population.epoch_fraction * choices.epochs as f64).round() as usize)
                .max(1)
                .min(choices.epochs),
            keeps_last_epoch: is_current_default && self.keeps_last_epoch(),
            shuffle: settings.shuffle,
            stop_on: settings.stop_on.unwrap_or(default_metric),
            patience: settings.patience.unwrap_or_else(|| self.get_default_patience()),
            deadline: runtime.deadline,
            interrupt_flag: runtime.interrupt,
            thread_count: runtime.thread_count,
            allows_16_bit: self.allows_16_bit(model, settings.device),
            monitors: settings.monitors.clone(),
            replay: settings.replay,
        }
    }

    /// Returns whether the default model may have members from the last epoch.
    fn keeps_last_epoch(&self) -> bool {
        self.population.keeps_last_epoch
            && self.settings.members.is_none()
            && self.settings.stop_on.is_none()
            // The first layer of sparse rows is too large to copy.
            && self.defaults.is_some_and(|defaults| defaults.shape.sparsity.is_none())
    }

    fn build_regularizers(
        &self,
        hidden_layer_count: usize,
        anneals_label_smoothing: bool,
    ) -> Regularizers {
        let (settings, choices) = (self.settings, &self.choices);
        let input_dropout = settings.get_input_layer().and_then(|layer| layer.dropout);
        let input_noise = [settings.input_noise, input_dropout.unwrap_or(settings.input_dropout)];
        let hidden_noise = (0..hidden_layer_count).map(|layer_index| {
            let dropout =
                settings.get_hidden_layers().and_then(|layers| layers[layer_index].dropout);
            [settings.hidden_noise, dropout.unwrap_or(choices.hidden_dropout)]
        });
        Regularizers {
            label_smoothing: choices.label_smoothing,
            anneals_label_smoothing,
            weight_penalty: [settings.weight_l1, settings.weight_l2],
            activation_penalty: [settings.hidden_l1, settings.hidden_l2],
            weight_decay: choices.weight_decay,
            anneals_dropout: self.defaults.is_some() && settings.hidden_dropout.is_none(),
            noise: [input_noise].into_iter().chain(hidden_noise).collect(),
        }
    }

    /// Returns the default of the early-stopping setting `patience`, in epochs.
    fn get_default_patience(&self) -> usize {
        let schedule_epoch_count = match self.choices.schedule {
            Schedule::Cosine { .. } => self.choices.epochs,
            Schedule::Plateau { patience, .. } => patience.saturating_add(1).saturating_mul(3),
            _ => 0,
        };
        // At least 200 steps: ten epochs of a few steps cannot distinguish a plateau from noise.
        200usize.div_ceil(self.steps_per_epoch).max(10).max(schedule_epoch_count)
    }
}
