//! The entry points of a fit, which call its stages in order.

mod on_cluster;
mod shortcuts;
mod stages;

use std::{
    fmt,
    hash::Hash,
    ops::ControlFlow,
    path::Path,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use burn::tensor::{self, Tensor};
use klassa_data::{AsFeatures, AsLabels, Chunk, DataFile, Dataset, Table, hash_values};
use klassa_model::{Custom, CustomInternals, Error as ModelError, Logits};
use klassa_train::{Epoch, Penalty, Tensors};

use self::stages::Run;
use crate::{
    checkpoint::CheckpointOptions,
    classifier::Classifier,
    distributed::{Cluster, Partitions},
    error::{Error, Result},
    members::MemberConfig,
    prepare::{
        FitInputs, ModelInputs, RawData, ReloadableFile, Stage, StreamedFile, WarmStart,
        sample_file, sample_validation_file,
    },
    search::TrialCallback,
    settings::{Mlp, Trial},
    training::{EpochCallback, Training},
    weights::convert_weights_to_f64,
};

/// An [`Mlp`] with the options of a single fit, such as row weights or a callback.
#[must_use]
pub struct Fit<'a> {
    pub(crate) settings: Mlp,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) groups: Option<Vec<u64>>,
    pub(crate) times: Option<Vec<f64>>,
    pub(crate) scores_all_rows: bool,
    pub(crate) validation: Option<Result<RawData<'a>>>,
    pub(crate) validation_weights: Option<Vec<f64>>,
    pub(crate) validation_file: Option<DataFile>,
    pub(crate) warm_start_model: Option<&'a Classifier>,
    pub(crate) penalty: Option<Penalty<'a>>,
    pub(crate) on_epoch: Option<EpochCallback<'a>>,
    pub(crate) on_trial: Option<TrialCallback<'a>>,
    pub(crate) interrupt: Option<Arc<AtomicBool>>,
    pub(crate) checkpoint: Option<CheckpointOptions>,
    cluster: Option<&'a dyn Cluster>,
    partitions: Option<Partitions>,
    /// Set before a file is read, so that `time_limit` includes the reading.
    pub(crate) start_time: Option<Instant>,
    /// The number of similar fits that amortise the start-up cost of a GPU.
    pub(crate) fit_count: usize,
}

impl From<&Mlp> for Fit<'_> {
    fn from(settings: &Mlp) -> Self {
        Self {
            settings: settings.clone(),
            weights: None,
            groups: None,
            times: None,
            scores_all_rows: false,
            validation: None,
            validation_weights: None,
            validation_file: None,
            warm_start_model: None,
            penalty: None,
            on_epoch: None,
            on_trial: None,
            interrupt: None,
            checkpoint: None,
            cluster: None,
            partitions: None,
            start_time: None,
            fit_count: 1,
        }
    }
}

impl<'a> Fit<'a> {
    /// Sets a weight for each row, which applies to the loss, the validation scores and the fitted
    /// scaling. Only the ratios matter, and a row of weight 0 is excluded.
    pub fn weights(self, weights: &[impl Into<f64> + Copy]) -> Self {
        Self { weights: Some(convert_weights_to_f64(weights)), ..self }
    }

    /// Sets the group of each row, such as a patient ID. The held-out rows are then whole groups.
    pub fn groups(self, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        Self { groups: Some(hash_values(groups)), ..self }
    }

    /// Sets the time of each row, such as the result of [`Table::read_times`](crate::Table::read_times).
    ///
    /// A first run holds out the latest fifth of the rows, and gives the scores, the epoch and the
    /// temperature. The model is then trained on all rows. [`Fit::begin`] and [`Fit::fit_module`] do
    /// only the first run.
    pub fn times(self, times: &[impl Into<f64> + Copy]) -> Self {
        Self { times: Some(convert_weights_to_f64(times)), ..self }
    }

    /// Requests [out-of-fold probabilities](Classifier::held_out) for every row. If the members do not
    /// hold out all rows, a second run does; the model is unchanged.
    pub fn score_all_rows(self) -> Self {
        Self { scores_all_rows: true, ..self }
    }

    /// Sets the validation set, which selects the best epoch. No training rows are then held out.
    pub fn validation(
        self,
        x: &'a (impl AsFeatures + ?Sized),
        y: &'a (impl AsLabels + ?Sized),
    ) -> Self {
        Self { validation: Some(RawData::new(x, y)), ..self }
    }

    /// Sets a weight for each row of the [validation set](Fit::validation).
    pub fn validation_weights(self, weights: &[impl Into<f64> + Copy]) -> Self {
        Self { validation_weights: Some(convert_weights_to_f64(weights)), ..self }
    }

    /// Sets the validation set to the rows of `file`, with its weights. If they exceed a tenth of
    /// [`Mlp::memory`], a uniform sample of them is used. It applies to [`Fit::fit_file`] only.
    pub fn validation_file(self, file: &DataFile) -> Self {
        Self { validation_file: Some(file.clone()), ..self }
    }

    /// Warm-starts from `model`, with its architecture, weights, encoding, classes and decision, and a new
    /// optimiser state. New categories and classes are added. If no epoch improves on the initial
    /// validation score, the initial weights are returned.
    ///
    /// Each member holds out the rows that it held out before, and a share of any new ones. If the
    /// model does not record them, there are no held-out scores without a validation set.
    pub fn start_from(self, model: &'a Classifier) -> Self {
        Self { warm_start_model: Some(model), ..self }
    }

    /// Adds a custom term to the objective. Burn's autodiff computes its gradient.
    ///
    /// ```
    /// // Pulls the hidden biases towards 3.
    /// let model = klassa::Mlp::hidden([2])
    ///     .learning_rate(0.1)
    ///     .penalty(|tensors| Ok((tensors.param("hid1.b")? - 3.0).square().sum()))
    ///     .fit(&[[0.0], [1.0]], &[0, 1])?;
    /// assert!(model.param("hid1.b")?.values.iter().all(|bias| (bias - 3.0).abs() < 0.1));
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn penalty(
        self,
        penalty: impl Fn(&Tensors<'_>) -> Result<Tensor<1>, ModelError> + 'a,
    ) -> Self {
        Self { penalty: Some(Box::new(penalty)), ..self }
    }

    /// Calls `callback` after each epoch. If it returns `Break`, training stops and keeps the best
    /// weights so far.
    ///
    /// ```
    /// # use std::ops::ControlFlow;
    /// let model = klassa::Mlp::hidden([4])
    ///     .on_epoch(|epoch| match epoch.number {
    ///         3 => ControlFlow::Break(()),
    ///         _ => ControlFlow::Continue(()),
    ///     })
    ///     .fit(&[[0.0], [1.0]], &[false, true])?;
    /// assert_eq!(model.history().epochs.len(), 3);
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn on_epoch(self, callback: impl FnMut(&Epoch) -> ControlFlow<()> + 'a) -> Self {
        Self { on_epoch: Some(Box::new(callback)), ..self }
    }

    /// Calls `callback` when a trial of a [search](Mlp::search) has finished or has been dropped.
    pub fn on_trial(self, callback: impl FnMut(&Trial) + 'a) -> Self {
        Self { on_trial: Some(Box::new(callback)), ..self }
    }

    /// Stops training within one step after `flag` is set, and keeps the best weights so far.
    pub fn interrupt(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt: Some(flag), ..self }
    }

    /// Saves the training state to `path` between epochs, using at most about 5% of the training
    /// time. If the file has a checkpoint of the same fit, training resumes from it, and the result
    /// is bit-identical to that of an uninterrupted run. A checkpoint also loads as the best model
    /// so far. A checkpoint of another fit is renamed, and a file that is not a checkpoint is an
    /// error. A failure to write is only a [notice](Classifier::notices).
    pub fn checkpoint(self, path: impl AsRef<Path>) -> Self {
        let options = CheckpointOptions { path: path.as_ref().into(), requires_match: false };
        Self { checkpoint: Some(options), ..self }
    }

    /// Like [`Fit::checkpoint`], but returns an error if an existing checkpoint has different data,
    /// different settings or a different [warm-start model](Fit::start_from).
    pub fn resume(self, path: impl AsRef<Path>) -> Self {
        let options = CheckpointOptions { path: path.as_ref().into(), requires_match: true };
        Self { checkpoint: Some(options), ..self }
    }

    /// Trains, as [`Mlp::fit`] does.
    pub fn fit(
        self,
        x: &'a (impl AsFeatures + ?Sized),
        y: &'a (impl AsLabels + ?Sized),
    ) -> Result<Classifier> {
        self.fit_data(RawData::new(x, y)?, None)
    }

    /// Trains on the result of [`DataFile::read`] or [`DataFile::labelled`], with its weights, groups and times.
    pub fn fit_dataset(self, dataset: &'a Dataset<Chunk>) -> Result<Classifier> {
        self.fit_data(RawData::from_dataset(dataset)?, None)
    }

    /// Trains on `file`, whose options name the label column and any other special columns. Rows that exceed
    /// [`Mlp::memory`] are streamed through temporary files.
    pub fn fit_file(mut self, file: &DataFile) -> Result<Classifier> {
        let start_time = Some(Instant::now());
        self.settings.check()?;
        if self.weights.is_some() || self.groups.is_some() || self.times.is_some() {
            return Err(Error::Settings(
                "`fit_file` does not support `weights`, `groups` or `times`; select their columns in the `DataFile`".into(),
            ));
        }
        let file = file.clone().rereadable()?;
        let validation_set = self
            .validation_file
            .take()
            .map(|file| sample_validation_file(&self.settings, &file))
            .transpose()?;
        let (mut dataset, streamed_file) =
            sample_file(&self.settings, &file, self.is_default_model())?;
        let mut fit = Fit { start_time, ..self };
        if let Some(set) = &validation_set {
            fit = Fit { validation_weights: set.w.clone(), ..fit.validation(&set.x, &set.y) };
        }
        if streamed_file.is_some() || !dataset.x.table().is_some_and(ReloadableFile::is_beneficial)
        {
            return fit.fit_data(RawData::from_dataset(&dataset)?, streamed_file);
        }
        let features = std::mem::replace(&mut dataset.x, Table::new().into()).into_table()?.into();
        let file = Some(ReloadableFile { file: &file, labels: &dataset.y });
        fit.fit_data(RawData { features, file, ..RawData::from_dataset(&dataset)? }, None)
    }

    /// Prepares to train one epoch at a time.
    pub fn begin(
        self,
        x: &'a (impl AsFeatures + ?Sized),
        y: &'a (impl AsLabels + ?Sized),
    ) -> Result<Training<'a>> {
        self.settings.check_no_search("begin")?;
        let is_default_model = self.is_default_model();
        let (run, inputs) = self.into_run(RawData::new(x, y)?, is_default_model)?;
        run.begin_networks(inputs, None)
    }

    /// Trains a custom Burn module instead of the dense layers. `build` receives the width of an
    /// encoded row, the class count and the device.
    ///
    /// [`Mlp::default`] scales array features for the module, and [`Mlp::linear`] passes them
    /// unchanged. The module's initial weights and dropout use Burn's random generator, not the
    /// `seed` setting.
    pub fn fit_module<M: Logits>(
        self,
        build: impl FnOnce(usize, usize, &tensor::Device) -> M,
        x: &'a (impl AsFeatures + ?Sized),
        y: &'a (impl AsLabels + ?Sized),
    ) -> Result<Classifier<Custom<M>>> {
        self.settings.check_module_support()?;
        if self.warm_start_model.is_some() || self.checkpoint.is_some() {
            return Err(Error::Settings(
                "`fit_module` does not support `start_from`, `checkpoint` or `resume`".into(),
            ));
        }
        let (device, mut build) = (self.settings.device.burn()?, Some(build));
        let build_module = |MemberConfig {
                                inputs: ModelInputs { encoder, class_count, .. },
                                ..
                            }: MemberConfig<'_>| {
            let build = build.take().expect("`fit_module` trains exactly one member");
            let module = build(encoder.input_count(), class_count, &device);
            Ok(Custom::new(module, encoder.input_count(), class_count, &device)?)
        };
        let (run, inputs) = self.into_run(RawData::new(x, y)?, false)?;
        let model = run.begin_training(inputs, None, build_module)?.run_to_completion()?;
        model.check_decision(|| None).map(|()| model)
    }
}

impl<'a> Fit<'a> {
    /// Whether the default model's encoding and hyperparameters apply.
    fn is_default_model(&self) -> bool {
        let was_default_model =
            |model: &Classifier| model.choices().is_some_and(|choices| choices.effort.is_some());
        !self.settings.has_explicit_layers() && self.warm_start_model.is_none_or(was_default_model)
    }

    /// Trains on `data`. With a `streamed_file`, that is a sample of it.
    pub(crate) fn fit_data(
        self,
        data: RawData<'a>,
        streamed_file: Option<StreamedFile<'_>>,
    ) -> Result<Classifier> {
        if let Some(cluster) = self.cluster {
            return self.fit_on_cluster(cluster, data, streamed_file);
        }
        let is_default_model = self.is_default_model();
        let (run, mut inputs) = self.into_run(data, is_default_model)?;
        run.fit_networks(&mut inputs, streamed_file)
    }

    /// Validates the options, and divides them into those of training and those of `data`.
    fn into_run(
        mut self,
        mut data: RawData<'a>,
        is_default_model: bool,
    ) -> Result<(Run<'a>, FitInputs<'a>)> {
        self.settings.check()?;
        if let Some(model) = self.warm_start_model {
            self.settings.check_no_search("start_from")?;
            if self.settings.decision.is_none() && self.settings.class_weight.is_none() {
                self.settings.decision = model.decision().cloned();
            }
        }
        let validation = combine_validation_options(
            self.validation,
            self.validation_weights,
            self.validation_file.is_some(),
        )?;
        data.weights = self.weights.or(data.weights);
        (data.groups, data.times) = (self.groups.or(data.groups), self.times.or(data.times));
        data.check_keys()?;
        let warm_start = self.warm_start_model.map(describe_warm_start);
        let run = Run {
            settings: self.settings,
            warm_start_model: self.warm_start_model,
            penalty: self.penalty,
            on_epoch: self.on_epoch,
            on_trial: self.on_trial,
            interrupt: self.interrupt,
            checkpoint: self.checkpoint,
            start_time: self.start_time.unwrap_or_else(Instant::now),
            fit_count: self.fit_count,
            scores_all_rows: self.scores_all_rows,
            allows_second_run: false,
            scored_trials: Vec::new(),
            remote_trainer: None,
        };
        let (training, stage, resumed_encoder) = (data, Stage::Main, None);
        let inputs = FitInputs {
            training,
            validation,
            warm_start,
            is_default_model,
            stage,
            resumed_encoder,
        };
        Ok((run, inputs))
    }
}

fn combine_validation_options(
    data: Option<Result<RawData<'_>>>,
    weights: Option<Vec<f64>>,
    has_file: bool,
) -> Result<Option<RawData<'_>>> {
    match (data, weights) {
        _ if has_file => {
            Err(Error::Settings("`validation_file` requires `fit_file`; call `validation`".into()))
        }
        (Some(data), weights) => Ok(Some(RawData { weights, ..data? })),
        (None, Some(weights)) => Err(Error::Settings(format!(
            "`validation_weights` has {} values, but there is no validation set; call `validation`",
            weights.len()
        ))),
        (None, None) => Ok(None),
    }
}

fn describe_warm_start(model: &Classifier) -> WarmStart<'_> {
    WarmStart {
        classes: &model.classes,
        encoder: &model.encoder,
        target: model.target(),
        member_count: model.members(),
        folds: model.folds.as_ref(),
    }
}

impl fmt::Debug for Fit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit").field("settings", &self.settings).finish_non_exhaustive()
    }
}
