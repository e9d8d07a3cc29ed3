//! The settings builder.

use std::time::Duration;

use klassa_kernels::Device;
use klassa_model::{Activation, Init};
use klassa_train::{Metric, Monitor, Optimizer, Schedule};
use serde::{Deserialize, Serialize};

use super::shorthand;
use super::{class_weight::ClassWeight, decision::Decision, defaults::Effort, layer::Layer};

/// The settings of a multi-layer perceptron. [`Mlp::fit`] trains one and returns a [`Classifier`](crate::Classifier).
///
/// [`Mlp::layers`] and [`Mlp::hidden`] specify a plain network. Its defaults are ReLU,
/// Xavier-uniform weights, zero biases, Adam with learning rate 0.001, shuffled batches of 200
/// rows, up to 200 epochs, and early stopping on a tenth of the rows.
///
/// [`Mlp::default`] derives every unset option from the data, and trains an ensemble over folds
/// with embeddings and calibrated probabilities.
/// [`Classifier::choices`](crate::Classifier::choices) returns the resolved values. The defaults
/// documented on the methods are those of a plain network.
///
/// Training minimises the cross-entropy plus the penalties. With serde, each setting has the name of
/// its method, and an unknown name is an error.
///
/// ```
/// use klassa::{Activation, Mlp, Optimizer};
///
/// let x = [[0.1, 0.9], [0.8, 0.1], [0.3, 0.3]];
/// let model = Mlp::layers([2, 10, 3])
///     .activation(Activation::Tanh)
///     .optimizer(Optimizer::sgd())
///     .learning_rate(0.5)
///     .fit(&x, &[0, 1, 2])?;
/// assert_eq!(model.predict(&x)?, [0, 1, 2]);
/// assert_eq!(model.num_params(), 63);
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Mlp {
    #[serde(deserialize_with = "shorthand::deserialize_layers")]
    pub(super) layers: Option<Vec<Layer>>,
    #[serde(deserialize_with = "shorthand::deserialize_layers")]
    pub(super) hidden: Option<Vec<Layer>>,
    pub(super) effort: Option<Effort>,
    pub(crate) widths: Option<Vec<usize>>,
    /// In seconds.
    pub(crate) search: Option<f64>,
    pub(crate) trials: Option<usize>,
    pub(crate) members: Option<usize>,
    pub(crate) activation: Option<Activation>,
    #[serde(deserialize_with = "shorthand::deserialize_named")]
    pub(super) init: Option<Init>,
    #[serde(deserialize_with = "shorthand::deserialize_named")]
    pub(super) optimizer: Option<Optimizer>,
    pub(super) learning_rate: Option<f64>,
    #[serde(deserialize_with = "shorthand::deserialize_named")]
    pub(super) schedule: Option<Schedule>,
    pub(super) clip_norm: Option<f64>,
    pub(super) batch_size: Option<usize>,
    pub(crate) epochs: Option<usize>,
    pub(crate) shuffle: bool,
    pub(crate) class_weight: Option<ClassWeight>,
    pub(crate) decision: Option<Decision>,
    pub(crate) label_smoothing: Option<f64>,
    pub(super) weight_l1: f64,
    pub(super) weight_l2: f64,
    pub(super) weight_decay: Option<f64>,
    pub(super) hidden_l1: f64,
    pub(super) hidden_l2: f64,
    pub(super) input_noise: f64,
    pub(super) hidden_noise: f64,
    pub(super) input_dropout: f64,
    pub(super) hidden_dropout: Option<f64>,
    pub(crate) valid_fraction: Option<f64>,
    pub(crate) random_folds: bool,
    pub(super) stop_on: Option<Metric>,
    pub(super) patience: Option<usize>,
    /// In seconds.
    pub(crate) time_limit: Option<f64>,
    pub(super) monitors: Vec<Monitor>,
    pub(crate) seed: u64,
    pub(crate) device: Device,
    pub(crate) threads: Option<usize>,
    pub(super) precision: Option<Precision>,
    /// In megabytes.
    pub(crate) memory: usize,
    pub(super) replay: bool,
}

impl Default for Mlp {
    fn default() -> Self {
        Self {
            layers: None,
            hidden: None,
            effort: None,
            widths: None,
            search: None,
            trials: None,
            members: None,
            activation: None,
            init: None,
            optimizer: None,
            learning_rate: None,
            schedule: None,
            clip_norm: None,
            batch_size: None,
            epochs: None,
            shuffle: true,
            class_weight: None,
            decision: None,
            label_smoothing: None,
            weight_l1: 0.0,
            weight_l2: 0.0,
            weight_decay: None,
            hidden_l1: 0.0,
            hidden_l2: 0.0,
            input_noise: 0.0,
            hidden_noise: 0.0,
            input_dropout: 0.0,
            hidden_dropout: None,
            valid_fraction: None,
            random_folds: false,
            stop_on: None,
            patience: None,
            time_limit: None,
            monitors: Vec::new(),
            seed: 0,
            device: Device::Auto,
            threads: None,
            precision: None,
            memory: 1000,
            replay: true,
        }
    }
}

impl Mlp {
    /// Creates a network of `layers`: the input layer, any hidden layers, then an output layer with
    /// one unit per class. Each is a width or a [`Layer`]. Integer labels are then zero-based class
    /// indices. Fitting rejects data of other dimensions.
    pub fn layers(layers: impl IntoIterator<Item = impl Into<Layer>>) -> Self {
        Self { layers: Some(layers.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// Creates a network with the hidden `layers`, each a width or a [`Layer`]. The input and
    /// output widths come from the data, and the classes are the distinct labels.
    pub fn hidden(layers: impl IntoIterator<Item = impl Into<Layer>>) -> Self {
        Self { hidden: Some(layers.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// Creates a network with no hidden layer, which is softmax regression.
    pub fn linear() -> Self {
        Self { hidden: Some(Vec::new()), ..Self::default() }
    }

    /// Sets the compute budget of [`Mlp::default`]. Combining it with explicit layers is an error.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// Sets the widths of the hidden layers of [`Mlp::default`], which keeps its embeddings and its other
    /// defaults. [`Mlp::hidden`] gives a plain network instead.
    pub fn widths(self, widths: impl IntoIterator<Item = usize>) -> Self {
        Self { widths: Some(widths.into_iter().collect()), ..self }
    }

    /// Spends about `duration` on other hyperparameters of [`Mlp::default`], and averages the networks
    /// that lower the held-out log-loss. The default model is always trained first, even if that takes
    /// longer. Settings that are given stay fixed. The result depends on the speed of the machine.
    /// [`Classifier::trials`](crate::Classifier::trials) lists what was tried.
    pub fn search(self, duration: Duration) -> Self {
        Self { search: Some(duration.as_secs_f64()), ..self }
    }

    /// Like [`Mlp::search`], but ends after `trial_count` trials, so that the result is reproducible.
    /// With both, the first limit that is reached ends the search.
    pub fn trials(self, trial_count: usize) -> Self {
        Self { trials: Some(trial_count), ..self }
    }

    /// Sets the number of networks to train and average. Each is validated on a different fold,
    /// unless a validation set or a validation fraction is set, which all members then use.
    pub fn members(self, members: usize) -> Self {
        Self { members: Some(members), ..self }
    }

    /// Sets the activation of hidden layers that do not override it.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Sets the weight initialiser of layers that do not override it.
    pub fn init(self, init: Init) -> Self {
        Self { init: Some(init), ..self }
    }

    /// Sets the optimiser.
    pub fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer: Some(optimizer), ..self }
    }

    /// Sets the learning rate. The default is PyTorch's default for the optimiser.
    pub fn learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate: Some(learning_rate), ..self }
    }

    /// Sets the learning-rate schedule.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule: Some(schedule), ..self }
    }

    /// Clips each step's gradient to this L2 norm, computed over all parameters.
    pub fn clip_norm(self, clip_norm: f64) -> Self {
        Self { clip_norm: Some(clip_norm), ..self }
    }

    /// Sets the row count of a batch. The last batch of an epoch may be smaller.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: Some(batch_size), ..self }
    }

    /// Sets the maximum epoch count. With 0, the model keeps its initial weights.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs: Some(epochs), ..self }
    }

    /// Sets whether each epoch shuffles the rows or reads them in input order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Sets what the predicted classes should achieve; the default is the likeliest class. The rule is
    /// fitted on the held-out rows, and does not affect training.
    pub fn decision(self, decision: Decision) -> Self {
        Self { decision: Some(decision), ..self }
    }

    /// Sets the weight of each class. [`Mlp::default`] predicts the class with the highest weighted
    /// probability, and its probabilities are unchanged. A plain network weights its loss and its
    /// validation monitors instead.
    pub fn class_weight(self, class_weight: ClassWeight) -> Self {
        Self { class_weight: Some(class_weight), ..self }
    }

    /// Sets the fraction ε of each target that is distributed over all K classes: (1 − ε)·one_hot +
    /// ε/K.
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        Self { label_smoothing: Some(label_smoothing), ..self }
    }

    /// Adds λ·Σ|w| over the weight matrices. Biases are never penalised.
    pub fn weight_l1(self, weight_l1: f64) -> Self {
        Self { weight_l1, ..self }
    }

    /// Adds ½λ·Σw² over the weight matrices.
    pub fn weight_l2(self, weight_l2: f64) -> Self {
        Self { weight_l2, ..self }
    }

    /// Sets the decoupled weight decay λ: with any optimiser, each step first multiplies the weight
    /// matrices by 1 − learning_rate·λ. The default is 0, or 0.01 for AdamW.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay: Some(weight_decay), ..self }
    }

    /// Adds λ·Σ|h| over a row's hidden outputs, as a mean over rows.
    pub fn hidden_l1(self, hidden_l1: f64) -> Self {
        Self { hidden_l1, ..self }
    }

    /// Adds ½λ·Σh² over a row's hidden outputs, as a mean over rows.
    pub fn hidden_l2(self, hidden_l2: f64) -> Self {
        Self { hidden_l2, ..self }
    }

    /// Sets the standard deviation of the Gaussian noise added to each input during training. In a
    /// sparse row, only the non-zero values receive noise.
    pub fn input_noise(self, input_noise: f64) -> Self {
        Self { input_noise, ..self }
    }

    /// Sets the standard deviation of the Gaussian noise added to each hidden output during
    /// training.
    pub fn hidden_noise(self, hidden_noise: f64) -> Self {
        Self { hidden_noise, ..self }
    }

    /// Sets the dropout probability p of the inputs. Retained inputs are scaled by 1 / (1 − p).
    pub fn input_dropout(self, input_dropout: f64) -> Self {
        Self { input_dropout, ..self }
    }

    /// Sets the dropout probability of hidden layers that do not override it.
    pub fn hidden_dropout(self, hidden_dropout: f64) -> Self {
        Self { hidden_dropout: Some(hidden_dropout), ..self }
    }

    /// Sets the fraction of each class that is held out to select the best epoch, unless there is a
    /// [validation set](Mlp::validation). With 0, training uses every row and runs for exactly
    /// [`Mlp::epochs`]. All members of an ensemble then hold out the same rows.
    pub fn valid_fraction(self, valid_fraction: f64) -> Self {
        Self { valid_fraction: Some(valid_fraction), ..self }
    }

    /// Sets whether the held-out scores are always those of random folds. By default, they are for
    /// new groups or later dates if the labels depend on an identifier or a date column.
    pub fn random_folds(self, random_folds: bool) -> Self {
        Self { random_folds, ..self }
    }

    /// Sets the validation metric that selects the best epoch.
    pub fn stop_on(self, stop_on: Metric) -> Self {
        Self { stop_on: Some(stop_on), ..self }
    }

    /// Stops training after this many epochs without improvement. The default is 10, or on small
    /// data the epoch count of 200 steps. The default is extended so that a cosine schedule
    /// completes and a plateau schedule can reduce the learning rate twice.
    pub fn patience(self, patience: usize) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Sets the approximate maximum duration of the fit. A cosine schedule, which [`Mlp::default`]
    /// uses, is compressed to complete within `limit`.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit.as_secs_f64()), ..self }
    }

    /// Sets additional monitors to report for each epoch.
    pub fn monitors(self, monitors: impl IntoIterator<Item = Monitor>) -> Self {
        Self { monitors: monitors.into_iter().collect(), ..self }
    }

    /// Seeds the initial weights, the validation split, the batch order and the noise. The default
    /// is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the device for training and prediction. With [`Device::Auto`], prediction runs on the
    /// CPU.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Sets the maximum CPU thread count; the default is the core count. It never changes the
    /// model.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets whether a GPU replays repeated steps from a recorded graph; the default is true.
    /// Disabling it is slower and gives the same model, but exposes each kernel launch to a
    /// profiler.
    pub fn replay(self, replay: bool) -> Self {
        Self { replay, ..self }
    }

    /// Sets the precision of matrix multiplications in training. The default is [`Precision::F32`],
    /// except for the default model on a GPU. Parameters and predictions are always `f32`.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Sets the memory budget of [`Mlp::fit_file`] for rows; the default is 1,000 MB. Larger data
    /// is streamed.
    pub fn memory(self, megabytes: usize) -> Self {
        Self { memory: megabytes, ..self }
    }
}

impl Mlp {
    /// Whether `layers` or `hidden` is set.
    pub(crate) fn has_explicit_layers(&self) -> bool {
        self.layers.is_some() || self.hidden.is_some()
    }

    /// Whether `search` or `trials` is set.
    pub fn has_search(&self) -> bool {
        self.search.is_some() || self.trials.is_some()
    }

    /// Returns the first entry of `layers`, if that is set.
    pub(crate) fn get_input_layer(&self) -> Option<&Layer> {
        self.layers.as_ref()?.first()
    }

    /// Returns the last entry of `layers`, if that is set.
    pub(crate) fn get_output_layer(&self) -> Option<&Layer> {
        self.layers.as_ref()?.last()
    }

    /// Returns the hidden layers, if `layers` or `hidden` is set.
    pub(super) fn get_hidden_layers(&self) -> Option<&[Layer]> {
        match (self.layers.as_deref(), self.hidden.as_deref()) {
            (Some([_, hidden @ .., _]), _) | (_, Some(hidden)) => Some(hidden),
            _ => None,
        }
    }

    /// Returns the settings that determine the trained model, as JSON with sorted keys. Checkpoint
    /// fingerprints hash this text, so its format is frozen.
    pub(crate) fn to_canonical_json(&self) -> String {
        let Self { threads, device, replay, time_limit, memory, .. } = Self::default();
        // Explicit `f32` equals the CPU default, and the device is excluded.
        let precision = self.precision.filter(|&precision| precision != Precision::F32);
        // A search can resume with another budget.
        let (search, trials) = (self.has_search().then_some(0.0), None);
        let settings = Self {
            threads,
            device,
            replay,
            time_limit,
            memory,
            precision,
            search,
            trials,
            decision: None,
            ..self.clone()
        };
        // Default values are omitted, so that adding a setting does not change the text.
        let (mut json, default_json) =
            (serde_json::json!(settings), serde_json::json!(Self::default()));
        let entries = json.as_object_mut().expect("`Mlp` serialises to a JSON object");
        entries.retain(|name, value| default_json[name] != *value);
        json.sort_all_objects();
        json.to_string()
    }
}

/// The floating-point precision of matrix multiplications in training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Single precision throughout.
    #[default]
    F32,
    /// Large matrix multiplications round their operands to bf16, or to scaled f16 on a GPU that
    /// supports only f16. Accumulators and weights remain `f32`.
    Bf16,
}

impl Precision {
    /// Whether this CPU supports the precision. Otherwise training falls back to `f32`.
    pub fn is_available(self) -> bool {
        self == Self::F32 || klassa_kernels::Cpu::has_bf16()
    }
}
