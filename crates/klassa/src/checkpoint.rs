//! Saves and restores the training state.
//!
//! A checkpoint is the model file of the best model so far, plus the entries of [`StoredCheckpoint`].

mod fingerprint;
mod stored_schema;

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use klassa_data::Encoder;
use klassa_kernels::Device;
use klassa_model::Network;
use klassa_train::TrainingLoop;

pub(crate) use self::stored_schema::CheckpointEntries;
use self::{
    fingerprint::compute_fingerprints,
    stored_schema::{Fingerprints, RunKind, StoredCheckpoint},
};
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    held_out::Split,
    model_file::{self, Container, format_corruption_error},
    notice::Notice,
    prepare::{FitInputs, PreparedData, StreamedFile, plan_data, prepare_data},
    selection::{TrainingContext, build_unselected_classifier},
    settings::{Mlp, Seeds},
};

/// Minimum interval between checkpoints, as a multiple of the previous write duration.
const CHECKPOINT_INTERVAL_FACTOR: u32 = 20;

/// Delay before the first checkpoint. A shorter run is faster to repeat than to save.
const FIRST_CHECKPOINT_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct CheckpointOptions {
    pub path: PathBuf,
    /// Whether an existing checkpoint of a different fit is an error. Otherwise it is renamed.
    pub requires_match: bool,
}

/// The state of the checkpoint path before the first epoch.
pub(crate) enum Restoration {
    /// Training continues from the file.
    Resumed,
    /// The path is free for a new checkpoint.
    Started(Option<Notice>),
    /// The path has a file that must stay, so this run writes no checkpoints.
    Occupied(Option<Notice>),
}

/// Reads and writes the checkpoint file of one fit.
pub(crate) struct Checkpointer<'a> {
    options: CheckpointOptions,
    settings_json: String,
    warm_start_model: Option<&'a Classifier>,
    /// Whether this run is followed by one on all rows, which reuses the path.
    precedes_refit: bool,
    /// Computed on first use, since that reads all the training data.
    fingerprints: Option<Fingerprints>,
    next_save_time: Instant,
}

impl<'a> Checkpointer<'a> {
    pub fn new(
        options: CheckpointOptions,
        settings: &Mlp,
        warm_start_model: Option<&'a Classifier>,
        precedes_refit: bool,
    ) -> Self {
        Self {
            options,
            settings_json: settings.to_canonical_json(),
            warm_start_model,
            precedes_refit,
            fingerprints: None,
            next_save_time: Instant::now() + FIRST_CHECKPOINT_DELAY,
        }
    }

    /// Returns the encoder of the checkpoint file and the settings that reproduce its networks, if it has
    /// format 1 and belongs to this fit.
    /// [`Checkpointer::restore`] reports any error.
    pub fn find_format_1_fit(
        &self,
        settings: &Mlp,
        inputs: &FitInputs<'_>,
        streamed_file: Option<StreamedFile<'_>>,
    ) -> Option<(Encoder, Mlp)> {
        let read_entries = |bytes: &[u8]| {
            let contents = Container::parse(bytes)?;
            let device = Device::Auto.burn().map_err(|error| error.to_string())?;
            let read_fit =
                || Ok((Fingerprints::read(&contents)?, contents.load_classifier(&device)?));
            (contents.format_version == 1).then(read_fit).transpose()
        };
        let (stored, model) = model_file::read_file(&self.options.path, read_entries).ok()??;
        let settings = &pin_hyperparameters(settings.clone(), &model);
        let inputs = FitInputs { resumed_encoder: Some(model.encoder), ..inputs.reborrow() };
        let plan =
            plan_data(settings, inputs, streamed_file, Seeds::new(settings.seed).split_seed, 1)
                .ok()?;
        let (row_count, data) = (plan.shape.row_count, prepare_data(settings, plan, 1).ok()?);
        let expected =
            compute_fingerprints(&self.settings_json, &data, row_count, self.warm_start_model)
                .ok()?;
        stored.find_mismatch(&expected).is_none().then(|| (data.encoder, settings.clone()))
    }

    /// Restores `run` from the checkpoint file, if that exists and belongs to this fit.
    pub fn restore(
        &mut self,
        run: &mut TrainingLoop<'_, Network>,
        data: &PreparedData<'_>,
        context: &TrainingContext,
    ) -> Result<Restoration> {
        self.restore_with(data, context, |contents| restore_run(run, contents))
    }

    /// Passes the checkpoint file to `restore_state`, if it exists and belongs to this fit.
    pub fn restore_with(
        &mut self,
        data: &PreparedData<'_>,
        context: &TrainingContext,
        restore_state: impl FnOnce(&Container<'_>) -> Result<(), String>,
    ) -> Result<Restoration> {
        if !self.options.path.exists() {
            return Ok(Restoration::Started(None));
        }
        let (expected, own_kind) = (self.get_fingerprints(data, context)?, self.get_run_kind(data));
        let restoration = model_file::read_file(&self.options.path, |bytes| {
            let contents = Container::parse(bytes)?;
            let stored = Fingerprints::read(&contents)?;
            match (stored.find_mismatch(&expected), RunKind::read(&contents), own_kind) {
                (None, ..) => restore_state(&contents).map(|()| Some(Restoration::Resumed)),
                // The refit judges a checkpoint of a refit, and replaces that of the run before it.
                (_, RunKind::Refit, RunKind::BeforeRefit) => Ok(Some(Restoration::Occupied(None))),
                (_, RunKind::BeforeRefit, RunKind::Refit) => Ok(Some(Restoration::Started(None))),
                (Some([stored_hash, expected_hash]), ..) if self.options.requires_match => {
                    Err(format!(
                        "checkpoint fingerprint mismatch: expected {expected_hash}, found {stored_hash}; it was saved with other data or other settings, or another `start_from` model"
                    ))
                }
                _ => Ok(None),
            }
        })?;
        Ok(restoration.unwrap_or_else(|| self.move_stale_checkpoint()))
    }

    fn get_run_kind(&self, data: &PreparedData<'_>) -> RunKind {
        match data.split {
            _ if self.precedes_refit => RunKind::BeforeRefit,
            Split::LaterRows if data.validation_sets.is_empty() => RunKind::Refit,
            _ => RunKind::Single,
        }
    }

    /// Renames the checkpoint by adding the first number that gives an unused path.
    fn move_stale_checkpoint(&self) -> Restoration {
        let mut candidates =
            (1u64..).map(|number| self.options.path.with_added_extension(number.to_string()));
        let path = candidates.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        match fs::rename(&self.options.path, &path) {
            Ok(()) => Restoration::Started(Some(Notice::CheckpointMoved { path })),
            Err(cause) => {
                let reason = Error::Io { path: self.options.path.clone(), cause }.to_string();
                Restoration::Occupied(Some(Notice::CheckpointFailed { reason }))
            }
        }
    }

    /// Writes a checkpoint of `run`, if `is_forced` or the previous one is old enough. Returns whether
    /// it did.
    pub fn save_if_due(
        &mut self,
        run: &TrainingLoop<'_, Network>,
        data: &PreparedData<'_>,
        context: &TrainingContext,
        is_forced: bool,
    ) -> Result<bool> {
        self.save_with(data, context, is_forced, || {
            let progress = run.get_progress();
            let state = run.list_state_shapes(&progress).into_iter().zip(run.read_state()?);
            let best_model = build_unselected_classifier(run.copy_ensemble()?, data, context)?;
            Ok((best_model, StoredCheckpoint::new(progress, state).into_entries()))
        })
    }

    /// Like [`Checkpointer::save_if_due`], for the best model and the state that `create_contents` returns.
    pub fn save_with(
        &mut self,
        data: &PreparedData<'_>,
        context: &TrainingContext,
        is_forced: bool,
        create_contents: impl FnOnce() -> Result<(Classifier, CheckpointEntries)>,
    ) -> Result<bool> {
        if Instant::now() < self.next_save_time && !is_forced {
            return Ok(false);
        }
        let fingerprints = self.get_fingerprints(data, context)?;
        let start_time = Instant::now();
        let (best_model, entries) = create_contents()?;
        let bytes = entries.serialize(&best_model, fingerprints, self.get_run_kind(data))?;
        model_file::write_file(&self.options.path, &bytes)?;
        self.next_save_time = Instant::now() + CHECKPOINT_INTERVAL_FACTOR * start_time.elapsed();
        Ok(true)
    }

    fn get_fingerprints(
        &mut self,
        data: &PreparedData<'_>,
        context: &TrainingContext,
    ) -> Result<Fingerprints> {
        let fingerprints = match self.fingerprints.take() {
            Some(fingerprints) => fingerprints,
            None => {
                let row_count = context.choices.rows;
                compute_fingerprints(&self.settings_json, data, row_count, self.warm_start_model)?
            }
        };
        Ok(self.fingerprints.insert(fingerprints).clone())
    }
}

/// Returns `settings` with the hyperparameters of the format-1 `model`, whose defaults were different.
fn pin_hyperparameters(settings: Mlp, model: &Classifier) -> Mlp {
    let Some(choices) = model.choices().filter(|choices| choices.effort.is_some()) else {
        return settings;
    };
    let widths = model.architecture().layers.iter().map(|layer| layer.width);
    (settings.members(model.members()).widths(widths.take(model.architecture().layers.len() - 1)))
        .epochs(choices.epochs)
        .batch_size(choices.batch_size)
        .learning_rate(choices.learning_rate)
        .weight_decay(choices.weight_decay)
        .label_smoothing(choices.label_smoothing)
}

fn restore_run(
    run: &mut TrainingLoop<'_, Network>,
    contents: &Container<'_>,
) -> Result<(), String> {
    let StoredCheckpoint { progress, state } =
        StoredCheckpoint::read(contents, |progress| run.list_state_shapes(progress).len())?;
    let state_values: Vec<_> = state.into_iter().map(|tensor| tensor.values).collect();
    let best_networks = contents.load_classifier(run.device())?.ensemble.into_members();
    match run.restore_state(progress, &state_values, best_networks) {
        true => Ok(()),
        false => Err(format_corruption_error(
            "`progress` or the `state/N` tensors do not match the networks",
        )),
    }
}
