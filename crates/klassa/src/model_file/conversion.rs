//! Conversion between a [`Classifier`] and its model file.

use std::{ops::Range, path::Path};

use burn::tensor;
use klassa_data::{FoldAssignment, MAX_CLASS_COUNT, TargetEncoding};
use klassa_kernels::Device;
use klassa_model::{Architecture, ArchitectureInternals, Network, NetworkInternals, Param};

use super::{
    container::{Container, serialize_container},
    decision_entries::store_decision,
    io::{has_model_header, read_file, write_file},
    metadata::format_corruption_error,
    stored_schema::StoredModel,
};
use crate::{
    classifier::{Classifier, qualify_param_name},
    error::{Error, Result},
    inference::Ensemble,
};

const TEMPERATURE_RANGE: Range<f32> = 1e-3..1e3;

impl Classifier {
    /// Writes the model to one file, atomically: an existing file stays intact until the write
    /// completes.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// Loads a model file onto [`Device::Auto`]. Model files are device-independent.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_on(path, Device::Auto)
    }

    /// Loads a model file onto `device`. Model files are device-independent.
    pub fn load_on(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        let device = device.burn()?;
        read_file(path.as_ref(), |bytes| Container::parse(bytes)?.load_classifier(&device))
    }

    /// Returns whether `path` is a regular file with the header of a model or a checkpoint.
    pub fn is_model_file(path: impl AsRef<Path>) -> bool {
        path.as_ref().is_file() && has_model_header(path.as_ref()).unwrap_or(false)
    }

    /// Serializes the model in the model file format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.serialize_with_extras(Vec::new(), Vec::new())
    }

    /// Deserializes a model from the bytes of a model file, for example from `include_bytes!`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let device = Device::Auto.burn()?;
        let model =
            Container::parse(bytes).and_then(|container| container.load_classifier(&device));
        model.map_err(|problem| Error::ModelFile { path: "model bytes".into(), problem })
    }

    /// Serializes the model with additional metadata entries and tensors.
    pub(crate) fn serialize_with_extras(
        &self,
        extra_entries: Vec<(&str, String)>,
        extra_tensors: Vec<Param>,
    ) -> Result<Vec<u8>> {
        let encoding =
            Some(self.encoder.target_encoding()).filter(|encoding| encoding.input_count() > 0);
        let (target_encoding, arrays) = encoding.map(|encoding| encoding.to_stored()).unzip();
        let mut metadata = StoredModel { target_encoding, ..self.into() }.to_metadata();
        metadata.extend(extra_entries.into_iter().map(|(key, value)| (key.into(), value)));
        let (decision_entry, decision_tensors) = store_decision(&self.decision);
        metadata.extend([decision_entry]);
        serialize_container(
            metadata,
            self.params()?.into_iter().chain(decision_tensors).chain(extra_tensors),
            arrays.unwrap_or_default(),
        )
    }
}

impl From<&Classifier> for StoredModel {
    fn from(model: &Classifier) -> Self {
        Self {
            members: model.ensemble.members().iter().map(Network::architecture).cloned().collect(),
            temperature: model.temperature(),
            columns: model.encoder.clone(),
            target_encoding: None,
            classes: model.classes.clone(),
            target: model.target.clone(),
            choices: model.choices.clone(),
            provenance: model.provenance.clone(),
            folds: model.folds.clone(),
            history: model.history.clone(),
            member_histories: model.member_histories.clone(),
        }
    }
}

impl Container<'_> {
    /// Validates the metadata, and loads the model onto `device`.
    pub fn load_classifier(&self, device: &tensor::Device) -> Result<Classifier, String> {
        let mut stored_model = StoredModel::from_metadata(&self.metadata)?;
        if let Some(stored) = stored_model.target_encoding.take() {
            TargetEncoding::from_stored(stored, self.read_target_arrays())
                .and_then(|encoding| stored_model.columns.load_target_encoding(encoding))
                .map_err(format_corruption_error)?;
        }
        validate_model(&stored_model).map_err(format_corruption_error)?;
        let load_member = |(index, architecture)| {
            self.load_network(
                architecture,
                |name| qualify_param_name(index, stored_model.members.len(), name),
                device,
            )
        };
        let members =
            stored_model.members.iter().enumerate().map(load_member).collect::<Result<_, _>>()?;
        Ok(Classifier {
            ensemble: Ensemble::new(members, stored_model.temperature),
            decision: self.load_decision(stored_model.classes.len())?,
            encoder: stored_model.columns,
            classes: stored_model.classes,
            target: stored_model.target,
            choices: stored_model.choices,
            provenance: stored_model.provenance,
            folds: stored_model.folds,
            history: stored_model.history,
            member_histories: stored_model.member_histories,
            held_out: None,
            trials: Vec::new(),
            notices: Vec::new(),
            training_adapter: None,
            max_thread_count: None,
        })
    }

    /// Loads a network. `format_tensor_name` maps the name of a parameter to that of its tensor.
    pub fn load_network(
        &self,
        architecture: &Architecture,
        format_tensor_name: impl Fn(&str) -> String,
        device: &tensor::Device,
    ) -> Result<Network, String> {
        architecture.validate().map_err(format_corruption_error)?;
        let read_param = |(name, _): (String, _)| {
            let tensor = self.read_tensor(&format_tensor_name(&name))?;
            Ok(Param { name, ..tensor })
        };
        let params: Vec<_> =
            architecture.shapes().map(read_param).collect::<Result<_, String>>()?;
        Network::new(architecture.clone(), &params, device).map_err(format_corruption_error)
    }
}

/// Checks that the metadata entries are in range and consistent with each other.
fn validate_model(model: &StoredModel) -> Result<(), String> {
    let (temperature, class_count) = (model.temperature, model.classes.len());
    if model.members.is_empty() {
        return Err("`members` must not be empty".into());
    }
    if !TEMPERATURE_RANGE.contains(&temperature) {
        return Err(format!("`temperature` must be in {TEMPERATURE_RANGE:?}, got {temperature}"));
    }
    if !(2..=MAX_CLASS_COUNT).contains(&class_count) {
        return Err(format!(
            "`classes` must have between 2 and {MAX_CLASS_COUNT} entries, got {class_count}"
        ));
    }
    let is_valid = |folds: &FoldAssignment| {
        (1..=model.members.len()).contains(&folds.fold_count) && folds.fold_fraction > 0.0
    };
    if !model.folds.as_ref().is_none_or(is_valid) {
        return Err(
            "`folds` must have a positive `fold_fraction`, and at most one fold for each member"
                .into(),
        );
    }
    model.members.iter().enumerate().try_for_each(|(member_index, architecture)| {
        validate_member(architecture, model)
            .map_err(|reason| format!("`members[{member_index}]` {reason}"))
    })
}

fn validate_member(architecture: &Architecture, model: &StoredModel) -> Result<(), String> {
    let shape = [architecture.inputs, architecture.outputs()];
    let expected_shape = [model.columns.input_count(), model.classes.len()];
    if shape != expected_shape {
        return Err(format!(
            "has input and output widths {shape:?}, but `columns` and `classes` require {expected_shape:?}"
        ));
    }
    let layout = model.columns.layout();
    let expected_sizes =
        [layout.numeric_embedding_count, layout.categorical_embedding_count, layout.level_count];
    let embedding = architecture.embedding;
    let sizes =
        embedding.map_or([0; 3], |embedding| [embedding.curves, embedding.words, embedding.levels]);
    let (knot_count, expected_knot_count) =
        (embedding.map(|embedding| embedding.knots), model.columns.knot_count());
    if (sizes, knot_count) != (expected_sizes, expected_knot_count) {
        return Err(format!(
            "has embedding sizes {sizes:?} and knot count {knot_count:?}, but `columns` requires {expected_sizes:?} and {expected_knot_count:?}"
        ));
    }
    let [widths, expected_widths] = [architecture, &model.members[0]]
        .map(|member| member.layers.iter().map(|layer| layer.width).collect::<Vec<_>>());
    if widths != expected_widths {
        return Err(format!(
            "has layer widths {widths:?}, but `members[0]` has {expected_widths:?}"
        ));
    }
    Ok(())
}
