//! The trained model: its state, its prediction methods and access to its parameters.

use std::{collections::BTreeSet, num::NonZero};

use klassa_data::{
    AsFeatures, Column, ColumnCounts, DataFile, Encoder, Features, FoldAssignment, Vocabulary,
    parallel,
};
use klassa_kernels::{Adapter, Device, EditedRows};
use klassa_metrics::{DecisionRule, Report};
use klassa_model::{
    Architecture, Custom, CustomInternals, Logits, Model, Network, NetworkInternals, Param,
};
use klassa_train::History;
use ndarray::Array2;

use crate::{
    Choices,
    decision::DecisionState,
    error::{Error, ModelBytes, Result},
    held_out::HeldOut,
    inference::{Ensemble, OutputKind, OutputValue, Predictions, SetPredictor},
    notice::Notice,
    provenance::Provenance,
    settings::{Decision, Trial, validate_thread_limit},
};

/// A trained network or ensemble, with its column encoding, class names and [`DecisionRule`]. It is
/// `Send + Sync`, and predicts through a shared reference.
///
/// It accepts features in the format it was fitted on. Table columns are matched by name, and extra
/// columns are ignored. A model fitted on a numeric table also accepts an array of the raw columns
/// in training order.
///
/// ```
/// use klassa::{Mlp, Table};
///
/// let x = Table::new()
///     .numbers("legs", [2, 4, 4, 2])?
///     .words("coat", ["feathers", "fur", "scales", "feathers"])?;
/// let y = ["bird", "beast", "beast", "bird"];
/// let model = Mlp::default().fit(&x, &y)?;
///
/// let sample = Table::new().words("coat", ["feathers"])?.numbers("legs", [2])?;
/// assert_eq!(model.classes(), ["beast", "bird"]);
/// assert_eq!(model.classify(&sample)?, ["bird"]);
/// assert!(model.predict_proba(&sample)?[[0, 1]] > 0.9);
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classifier<M: Model = Network> {
    pub(crate) encoder: Encoder,
    pub(crate) classes: Vocabulary,
    pub(crate) target: Option<String>,
    pub(crate) ensemble: Ensemble<M>,
    pub(crate) decision: DecisionState,
    pub(crate) choices: Option<Choices>,
    pub(crate) provenance: Option<Provenance>,
    /// The rows that each member has never trained on, if that is known.
    pub(crate) folds: Option<FoldAssignment>,
    pub(crate) history: History,
    /// One history per member. Empty for a single network.
    pub(crate) member_histories: Vec<History>,
    pub(crate) held_out: Option<HeldOut>,
    pub(crate) trials: Vec<Trial>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) training_adapter: Option<Adapter>,
    pub(crate) max_thread_count: Option<NonZero<usize>>,
}

impl<M: Model> Classifier<M> {
    /// Returns the class that the [`DecisionRule`] selects for each row, as an index into
    /// [`Classifier::classes`].
    pub fn predict(&self, x: &(impl AsFeatures + ?Sized)) -> Result<Vec<usize>> {
        Ok(self.predictions(x)?.indices())
    }

    /// Returns the name of the predicted class of each row, as spelled in the training labels.
    pub fn classify(&self, x: &(impl AsFeatures + ?Sized)) -> Result<Vec<&str>> {
        Ok(self.predictions(x)?.labels())
    }

    /// Returns the probabilities, with shape rows × classes: the softmax of
    /// [`Classifier::predict_logit`].
    pub fn predict_proba(&self, x: &(impl AsFeatures + ?Sized)) -> Result<Array2<f32>> {
        let (probabilities, _) =
            self.run_forward_pass(&x.as_features()?, OutputKind::Probabilities)?;
        Ok(reshape_rows(probabilities, self.classes.len()))
    }

    /// Returns the logits divided by the temperature, with shape rows × classes. For an ensemble
    /// they are the logarithm of the mean member probabilities, with a lower bound of −87.
    pub fn predict_logit(&self, x: &(impl AsFeatures + ?Sized)) -> Result<Array2<f32>> {
        Ok(self.predictions(x)?.into_logits())
    }

    /// Returns the name and the activations (rows × units) of each layer, without noise or dropout.
    /// The last layer outputs the probabilities. The hidden layers of an ensemble are those of its
    /// first member.
    pub fn layer_outputs(
        &self,
        x: &(impl AsFeatures + ?Sized),
    ) -> Result<Vec<(String, Array2<f32>)>> {
        let features = x.as_features()?;
        let source = self.encoder.bind_features(&features)?;
        let mut activations =
            self.ensemble.compute_hidden_activations(&source, features.row_count())?;
        activations.push(self.run_forward_pass(&features, OutputKind::Probabilities)?.0);
        let layers = self.ensemble.first_member().get_layout().1.zip(activations);
        Ok(layers
            .map(|((name, width), values)| (name.into(), reshape_rows(values, width)))
            .collect())
    }

    /// Runs one forward pass over `x`. The result provides classes, probabilities and metrics.
    pub fn predictions(&self, x: &(impl AsFeatures + ?Sized)) -> Result<Predictions<'_>> {
        let (logits, column_counts) =
            self.run_forward_pass(&x.as_features()?, OutputKind::Logits)?;
        let decision_rule = self.decision_rule();
        Ok(Predictions {
            encoder: &self.encoder,
            classes: &self.classes,
            decision_rule,
            logits,
            column_counts,
        })
    }

    pub(crate) fn run_forward_pass<T: OutputValue>(
        &self,
        features: &Features<'_>,
        output_kind: OutputKind,
    ) -> Result<(Vec<T>, Vec<ColumnCounts>)> {
        let source = self.encoder.bind_features(features)?;
        self.ensemble.compute_outputs(
            &source,
            features.row_count(),
            output_kind,
            self.count_threads(),
        )
    }

    /// Returns the class names, in output order.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Returns the index of the class that `label` is a spelling of, as scoring matches labels.
    pub fn find_class(&self, label: &str) -> Option<usize> {
        self.classes.find(label).map(|index| index as usize)
    }

    /// Returns the training columns and their encodings. It is empty for an unscaled array.
    pub fn columns(&self) -> &[Column] {
        self.encoder.columns()
    }

    /// Returns the name of the label column, if the training labels came from a table.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// Returns whether table columns are matched by name rather than by position.
    pub fn has_column_names(&self) -> bool {
        self.encoder.has_column_names()
    }

    /// Returns the number of networks in the ensemble.
    pub fn members(&self) -> usize {
        self.ensemble.members().len()
    }

    /// Returns the divisor of the logits of each member. [`Mlp::default`](crate::Mlp::default) fits
    /// it on the validation set; otherwise it is 1.
    pub fn temperature(&self) -> f32 {
        self.ensemble.temperature
    }

    /// Returns the rule that selects the predicted class from the probabilities.
    pub fn decision_rule(&self) -> &DecisionRule {
        &self.decision.rule
    }

    /// Returns the setting that the [decision rule](Classifier::decision_rule) was fitted for, if any.
    pub fn decision(&self) -> Option<&Decision> {
        self.decision.decision.as_ref()
    }

    /// Returns the predictor of class sets that hold the true class at the rate `coverage`, within
    /// every class. The rate is approximate for an ensemble, whose held-out scores are those of its members.
    ///
    /// ```
    /// let x: Vec<_> = (0..300).map(|row| [f64::from(row)]).collect();
    /// let y: Vec<_> = (0..300).map(|row| row + row * 37 % 101 > 200).collect();
    /// let model = klassa::Mlp::default().fit(&x, &y)?;
    /// let sets = model.create_set_predictor(0.95)?.predict_sets(&model.predictions(&[[5.0], [150.0]])?);
    /// assert_eq!(sets, [vec![0], vec![0, 1]]);
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn create_set_predictor(&self, coverage: f64) -> Result<SetPredictor> {
        SetPredictor::new(&self.decision, coverage)
    }

    pub(crate) fn compute_edited_probabilities(&self, rows: &EditedRows) -> Result<Vec<f32>> {
        self.ensemble.compute_edited_outputs(
            rows,
            self.encoder.column_counts(),
            OutputKind::Probabilities,
        )
    }

    pub(crate) fn count_threads(&self) -> usize {
        parallel::resolve_thread_count(self.max_thread_count)
    }

    /// Applies `run_task`, which runs the networks, to each of `tasks`. Only a CPU runs several at once.
    pub(crate) fn map_tasks<T: Send, R: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        run_task: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let thread_count =
            if self.ensemble.first_member().is_fused() { self.count_threads() } else { 1 };
        parallel::map(thread_count, tasks, run_task).into_iter().collect()
    }

    /// Returns an error if the fit could not meet its `decision` setting.
    pub(crate) fn check_decision(&self, get_bytes: impl FnOnce() -> Option<Vec<u8>>) -> Result<()> {
        let failure = self.decision.failure.clone();
        failure.map_or(Ok(()), |reason| {
            Err(Error::UnreachableDecision { reason, model: get_bytes().map(ModelBytes) })
        })
    }

    /// Returns `file` with the column names of this model, which guide header detection.
    pub(crate) fn expect_columns(&self, file: &DataFile) -> DataFile {
        match self.has_column_names() {
            true => file.clone().expecting(self.columns().iter().map(|column| &column.name)),
            false => file.clone(),
        }
    }

    /// Returns the number of columns that it was fitted on, including those that it does not use.
    pub fn count_features(&self) -> usize {
        self.encoder.count_features()
    }

    /// Returns the main training hyperparameters, or `None` for an imported model.
    pub fn choices(&self) -> Option<&Choices> {
        self.choices.as_ref()
    }

    /// Returns the training history. For an ensemble it is the mean over the members.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Returns the epochs that the members' weights are from, in ascending order.
    pub fn kept_epochs(&self) -> Vec<usize> {
        let histories = self.member_histories.iter().chain([&self.history]);
        BTreeSet::from_iter(histories.map(|history| history.kept)).into_iter().collect()
    }

    /// Returns what the model was trained on and with, or `None` for an imported or format-1 model.
    pub fn provenance(&self) -> Option<&Provenance> {
        self.provenance.as_ref()
    }

    /// Returns the predictions for the rows that the fit held out. It is `None` if there were none,
    /// and after loading a model or setting a parameter.
    pub fn held_out(&self) -> Option<&HeldOut> {
        self.held_out.as_ref()
    }

    /// Returns the scores of [`Classifier::held_out`].
    pub fn validation_report(&self) -> Option<&Report> {
        self.held_out.as_ref().map(|held_out| &held_out.report)
    }

    /// Returns the sets of hyperparameters that the fit tried, in order. It is empty after loading a model.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Returns what the fit found out about the data. It is empty after loading a model.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Returns the hardware used for training, which [`Device::Auto`] selects per fit. It is `None`
    /// after loading a model.
    pub fn training_adapter(&self) -> Option<&Adapter> {
        self.training_adapter.as_ref()
    }

    /// Limits the model to `thread_count` CPU threads.
    pub fn with_threads(self, thread_count: usize) -> Result<Self> {
        Ok(Self { max_thread_count: Some(validate_thread_limit(thread_count)?), ..self })
    }
}

impl<M: Logits> Classifier<Custom<M>> {
    /// Returns the trained Burn module, for inference or for saving with Burn.
    pub fn module(&self) -> M {
        self.ensemble.first_member().to_inference_module()
    }
}

impl Classifier {
    /// Returns the layer structure, which is common to all members.
    pub fn architecture(&self) -> &Architecture {
        self.ensemble.first_member().architecture()
    }

    /// Returns a copy of the member at the zero-based `index`, as a model with that member's history.
    pub fn member(&self, index: usize) -> Option<Self> {
        Some(Self {
            ensemble: self.ensemble.extract_member(index)?,
            decision: self.decision.clone(),
            encoder: self.encoder.clone(),
            classes: self.classes.clone(),
            target: self.target.clone(),
            choices: self.choices.clone(),
            provenance: self.provenance.clone(),
            folds: None,
            history: self.member_histories.get(index).unwrap_or(&self.history).clone(),
            member_histories: Vec::new(),
            held_out: None,
            trials: Vec::new(),
            notices: Vec::new(),
            training_adapter: self.training_adapter.clone(),
            max_thread_count: self.max_thread_count,
        })
    }

    /// Returns copies of the parameters: `hid1.w`, `hid1.b`, …, `out.w`, `out.b`. In an ensemble
    /// each name is prefixed with the member index, as in `0.hid1.w`.
    pub fn params(&self) -> Result<Vec<Param>> {
        let mut params = Vec::new();
        for (member_index, member) in self.ensemble.members().iter().enumerate() {
            params.extend(member.to_params()?.into_iter().map(|param| Param {
                name: qualify_param_name(member_index, self.members(), &param.name),
                ..param
            }));
        }
        Ok(params)
    }

    /// Returns the total number of scalar parameters.
    pub fn num_params(&self) -> usize {
        self.ensemble.members().iter().map(|member| member.architecture().num_params()).sum()
    }

    /// Returns a copy of the parameter `name`.
    pub fn param(&self, name: &str) -> Result<Param> {
        let (member_index, local_name) = self.parse_param_name(name)?;
        Ok(Param {
            name: name.into(),
            ..self.ensemble.members()[member_index].read_param(local_name)?
        })
    }

    /// Replaces the parameter `name` with the finite `values`. Weight matrices are row-major with
    /// shape inputs × units, which is the transpose of the PyTorch layout.
    pub fn set_param(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let (member_index, local_name) = self.parse_param_name(name)?;
        self.ensemble.members_mut()[member_index].set_param(local_name, values)?;
        self.held_out = None;
        Ok(())
    }

    /// Splits `name` into the member index and the parameter name within that member.
    fn parse_param_name<'a>(&self, name: &'a str) -> Result<(usize, &'a str)> {
        let member_count = self.members();
        if member_count == 1 {
            return Ok((0, name));
        }
        name.split_once('.')
            .and_then(|(prefix, local_name)| Some((prefix.parse().ok()?, local_name)))
            .filter(|&(member_index, _)| member_index < member_count)
            .ok_or_else(|| {
                Error::Settings(format!(
                    "no parameter named {name:?}: `name` must start with a member index less than {member_count}, as in \"0.out.w\""
                ))
            })
    }

    /// Moves the model to `device`.
    pub fn with_device(self, device: Device) -> Result<Self> {
        Ok(Self { ensemble: self.ensemble.move_to_device(&device.burn()?)?, ..self })
    }

    /// Renames the classes. `names` must have one distinct name per output, in output order.
    pub fn with_classes(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
        let classes = Vocabulary::from(names);
        if classes.len() != self.classes.len() || !classes.is_distinct() {
            return Err(Error::Settings(format!(
                "`names` must contain {} different names, one per class, got {:?}",
                self.classes.len(),
                &classes[..]
            )));
        }
        // The setting has the old names; its rule has class indices.
        let decision = DecisionState { decision: None, ..self.decision };
        Ok(Self { classes, decision, held_out: None, ..self })
    }
}

/// Prefixes `local_name` with `member_index` if the model has more than one member.
pub(crate) fn qualify_param_name(
    member_index: usize,
    member_count: usize,
    local_name: &str,
) -> String {
    if member_count == 1 { local_name.into() } else { format!("{member_index}.{local_name}") }
}

pub(crate) fn reshape_rows<T>(values: Vec<T>, column_count: usize) -> Array2<T> {
    Array2::from_shape_vec((values.len() / column_count, column_count), values)
        .expect("the value count is a multiple of `column_count`")
}
