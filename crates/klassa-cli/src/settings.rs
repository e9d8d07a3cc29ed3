//! The training settings of `train` and `cv`. Flags override the config file.

use std::{mem::discriminant, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use klassa::{
    Activation, ClassWeight, Device, Effort, Init, Metric, Mlp, Monitor, Optimizer, Precision,
    Schedule,
};

use crate::{
    config_file::{ConfiguredValues, read_config, replace_hidden_layers},
    decision_args::DecisionArgs,
    hardware::HardwareArgs,
    output::print_diagnostic,
    value_parsers::{
        HiddenWidths, create_choice_parser, parse_class_weight, parse_finite, parse_hidden_widths,
        parse_megabytes, parse_tagged_variant, parse_variant,
    },
};

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// TOML file of settings; flags override it
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// Random seed for the initial weights, validation split, batches and noise [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Compute budget of the default model [default: default]
    #[arg(long, conflicts_with = "hidden")]
    #[arg(value_parser = create_choice_parser::<Effort>(&["fast", "default", "best"]))]
    effort: Option<Effort>,
    /// Hidden layer widths of the default model [default: derived from the data]
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',', conflicts_with = "hidden")]
    widths: Option<Vec<usize>>,
    /// Spend this long on other hyperparameters of the default model, and keep those that help
    #[arg(long, value_name = "SECONDS", value_parser = parse_finite, conflicts_with = "hidden")]
    search: Option<f64>,
    /// Search until this many sets of hyperparameters have been tried; the result is reproducible
    #[arg(long, value_name = "N", conflicts_with = "hidden")]
    trials: Option<usize>,
    /// Memory limit for rows; larger data is streamed through temporary files [default: 1000]
    #[arg(long, value_name = "MB", value_parser = parse_megabytes)]
    memory: Option<usize>,
    /// `balanced`, or weights such as fraud=20,normal=1; they move the decision, or with --hidden the loss
    #[arg(long, value_name = "WEIGHTS", value_parser = parse_class_weight)]
    class_weight: Option<ClassWeight>,
    #[command(flatten)]
    decision: DecisionArgs,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    optimization: OptimizationArgs,
    #[command(flatten)]
    regularization: RegularizationArgs,
    #[command(flatten)]
    stopping: StoppingArgs,
}

impl SettingsArgs {
    /// Iterates over the files that the settings are read from.
    pub fn iter_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.config.iter().chain(&self.decision.cost_matrix)
    }

    /// Reads the config file, if there is one, and applies the flags to it.
    pub fn build_mlp(&self, hardware: &HardwareArgs) -> Result<Mlp> {
        let mut mlp = self.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
        let configured = ConfiguredValues::from_mlp(&mlp)?;
        let device = hardware.validate_device()?.unwrap_or(configured.device);
        mlp = self
            .network
            .apply_to(mlp, &configured)?
            .device(device)
            .apply_flag(hardware.threads.map(usize::from), Mlp::threads)
            .apply_flag(self.seed, Mlp::seed)
            .apply_flag(self.effort, Mlp::effort)
            .apply_flag(self.widths.clone(), Mlp::widths)
            .apply_flag(convert_seconds(self.search, "--search")?, Mlp::search)
            .apply_flag(self.trials, Mlp::trials)
            .apply_flag(self.memory, Mlp::memory)
            .apply_flag(self.decision.read_decision()?, Mlp::decision)
            .apply_flag(self.class_weight.clone(), Mlp::class_weight);
        mlp = self.optimization.apply_to(mlp, &configured)?;
        mlp = self.regularization.apply_to(mlp);
        mlp = self.stopping.apply_to(mlp)?;

        let precision = self.optimization.precision.or(configured.precision);
        if precision == Some(Precision::Bf16)
            && device != Device::Wgpu
            && !Precision::Bf16.is_available()
        {
            print_diagnostic("note: this CPU lacks AVX-512 BF16, so training on it is using f32");
        }
        Ok(mlp)
    }
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "Network (the defaults below apply with --hidden; otherwise they are derived from the data)"
)]
struct NetworkArgs {
    /// Hidden layer widths of a plain network, or `none` for softmax regression
    #[arg(long, value_name = "WIDTHS", value_parser = parse_hidden_widths)]
    hidden: Option<HiddenWidths>,
    /// Number of ensemble members, trained over folds and averaged [default: 1]
    #[arg(long, value_name = "N")]
    members: Option<usize>,
    /// Activation of the hidden layers, such as tanh, gelu, selu or relu+norm:z [default: relu]
    #[arg(long, value_name = "NAME")]
    activation: Option<Activation>,
    /// xavier-uniform, xavier-normal, he-uniform, he-normal or lecun-normal [default: xavier-uniform]
    #[arg(long, value_name = "NAME")]
    init: Option<String>,
}

impl NetworkArgs {
    fn apply_to(&self, mut mlp: Mlp, configured: &ConfiguredValues) -> Result<Mlp> {
        if let Some(HiddenWidths(widths)) = &self.hidden {
            mlp = replace_hidden_layers(&mlp, widths)?;
        }
        let init = match (self.init.as_deref(), configured.init) {
            // `normal` has no default `std`, so it is valid only if the config file defines it.
            (None, _) | (Some("normal"), Some(Init::Normal { .. })) => None,
            (Some(name), _) => Some(
                parse_tagged_variant(name).with_context(|| format!("invalid --init {name:?}"))?,
            ),
        };
        Ok(mlp
            .apply_flag(self.members, Mlp::members)
            .apply_flag(self.activation.clone(), Mlp::activation)
            .apply_flag(init, Mlp::init))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Optimisation")]
struct OptimizationArgs {
    /// adam, adamw, sgd, rmsprop, adagrad or adadelta [default: adam]
    #[arg(long, value_name = "NAME", value_parser = parse_tagged_variant::<Optimizer>)]
    optimizer: Option<Optimizer>,
    /// Learning rate [default: PyTorch's for the optimiser, 0.001 for adam]
    #[arg(long = "lr", visible_alias = "learning-rate", value_name = "X", value_parser = parse_finite)]
    learning_rate: Option<f64>,
    /// SGD momentum
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    momentum: Option<f64>,
    /// Use Nesterov momentum with SGD
    #[arg(long)]
    nesterov: bool,
    /// Learning-rate schedule: constant, cosine or plateau [default: constant]
    #[arg(long, value_name = "NAME", value_parser = parse_tagged_variant::<Schedule>)]
    schedule: Option<Schedule>,
    /// Clip each step's gradient to this L2 norm
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    clip_norm: Option<f64>,
    /// Number of rows per step [default: 200]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// Precision of matrix multiplication in training; bf16 needs AVX-512 BF16 or tensor cores
    /// [default: f32, but bf16 for the default model on a GPU]
    #[arg(long, value_parser = create_choice_parser::<Precision>(&["f32", "bf16"]))]
    precision: Option<Precision>,
    /// Train on the rows in file order
    #[arg(long)]
    no_shuffle: bool,
}

impl OptimizationArgs {
    fn apply_to(&self, mlp: Mlp, configured: &ConfiguredValues) -> Result<Mlp> {
        let mut optimizer = select_variant(self.optimizer, configured.optimizer);
        if let Some(Optimizer::Sgd { momentum, nesterov }) = &mut optimizer {
            *momentum = self.momentum.unwrap_or(*momentum);
            *nesterov |= self.nesterov;
        } else {
            ensure!(
                self.momentum.is_none() && !self.nesterov,
                "--momentum and --nesterov require --optimizer sgd"
            );
        }
        Ok(mlp
            .apply_flag(optimizer, Mlp::optimizer)
            .apply_flag(self.learning_rate, Mlp::learning_rate)
            .apply_flag(select_variant(self.schedule, configured.schedule), Mlp::schedule)
            .apply_flag(self.clip_norm, Mlp::clip_norm)
            .apply_flag(self.batch_size, Mlp::batch_size)
            .apply_flag(self.precision, Mlp::precision)
            .apply_flag(self.no_shuffle.then_some(false), Mlp::shuffle))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Regularisation")]
struct RegularizationArgs {
    /// Dropout probability of each hidden output
    #[arg(long, visible_alias = "dropout", value_name = "P", value_parser = parse_finite)]
    hidden_dropout: Option<f64>,
    /// Dropout probability of each input
    #[arg(long, value_name = "P", value_parser = parse_finite)]
    input_dropout: Option<f64>,
    /// Standard deviation of Gaussian noise on each hidden output
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    hidden_noise: Option<f64>,
    /// Standard deviation of Gaussian noise on each input
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    input_noise: Option<f64>,
    /// Fraction of each target's probability that is distributed over all classes
    #[arg(long, value_name = "F", value_parser = parse_finite)]
    label_smoothing: Option<f64>,
    /// Decoupled weight decay [default: 0, or 0.01 for adamw]
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    weight_decay: Option<f64>,
    /// L1 penalty on the weights
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    weight_l1: Option<f64>,
    /// L2 penalty on the weights
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    weight_l2: Option<f64>,
    /// L1 penalty on the hidden outputs
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    hidden_l1: Option<f64>,
    /// L2 penalty on the hidden outputs
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    hidden_l2: Option<f64>,
}

impl RegularizationArgs {
    fn apply_to(&self, mlp: Mlp) -> Mlp {
        mlp.apply_flag(self.hidden_dropout, Mlp::hidden_dropout)
            .apply_flag(self.input_dropout, Mlp::input_dropout)
            .apply_flag(self.hidden_noise, Mlp::hidden_noise)
            .apply_flag(self.input_noise, Mlp::input_noise)
            .apply_flag(self.label_smoothing, Mlp::label_smoothing)
            .apply_flag(self.weight_decay, Mlp::weight_decay)
            .apply_flag(self.weight_l1, Mlp::weight_l1)
            .apply_flag(self.weight_l2, Mlp::weight_l2)
            .apply_flag(self.hidden_l1, Mlp::hidden_l1)
            .apply_flag(self.hidden_l2, Mlp::hidden_l2)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stopping and monitors")]
struct StoppingArgs {
    /// Maximum number of epochs [default: 200]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// Fraction of rows in the validation set; 0 trains on all rows [default: a fold for each member, or 0.1]
    #[arg(long, value_name = "F", value_parser = parse_finite)]
    valid_fraction: Option<f64>,
    /// Metric that selects the best epoch: loss, accuracy, balanced-accuracy or calibrated [default: loss]
    #[arg(long, value_name = "METRIC", value_parser = parse_variant::<Metric>)]
    stop_on: Option<Metric>,
    /// Stop after this many epochs without improvement [default: 10, more for a small table]
    #[arg(long, value_name = "N")]
    patience: Option<usize>,
    /// Time limit for training
    #[arg(long, value_name = "SECONDS", value_parser = parse_finite)]
    time_limit: Option<f64>,
    /// Also record class-accuracy, gradient-norms or activations for each epoch
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = parse_variant::<Monitor>)]
    monitors: Option<Vec<Monitor>>,
}

impl StoppingArgs {
    fn apply_to(&self, mlp: Mlp) -> Result<Mlp> {
        Ok(mlp
            .apply_flag(convert_seconds(self.time_limit, "--time-limit")?, Mlp::time_limit)
            .apply_flag(self.epochs, Mlp::epochs)
            .apply_flag(self.valid_fraction, Mlp::valid_fraction)
            .apply_flag(self.stop_on, Mlp::stop_on)
            .apply_flag(self.patience, Mlp::patience)
            .apply_flag(self.monitors.clone(), Mlp::monitors))
    }
}

/// Converts the value of the flag `name` to a duration.
fn convert_seconds(seconds: Option<f64>, name: &str) -> Result<Option<Duration>> {
    let Some(seconds) = seconds else { return Ok(None) };
    ensure!(seconds >= 0.0, "{name} must be at least 0, got {seconds}");
    Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
}

/// Returns `flag` if it is set, and otherwise `configured`. A flag that names the configured variant
/// preserves the configured options.
fn select_variant<T>(flag: Option<T>, configured: Option<T>) -> Option<T> {
    let is_same_variant = flag.as_ref().map(discriminant) == configured.as_ref().map(discriminant);
    if is_same_variant { configured } else { flag.or(configured) }
}

trait ApplyFlag: Sized {
    /// Calls the builder method `set_value` if `flag` is set.
    fn apply_flag<T>(self, flag: Option<T>, set_value: fn(Self, T) -> Self) -> Self {
        flag.into_iter().fold(self, set_value)
    }
}

impl ApplyFlag for Mlp {}
