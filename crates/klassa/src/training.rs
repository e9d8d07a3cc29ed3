//! A fit in progress, advanced one epoch at a time.

use std::{fmt, ops::ControlFlow};

use klassa_model::{Model, Network};
use klassa_train::{Epoch, Penalty, Tensors, TrainedEnsemble, TrainingLoop};

use crate::{
    checkpoint::{Checkpointer, Restoration},
    classifier::Classifier,
    error::{Error, Result},
    notice::Notice,
    prepare::{DependentColumn, PreparedData},
    selection::{TrainingContext, build_classifier, evaluate_candidates},
};

pub(crate) type EpochCallback<'a> = Box<dyn FnMut(&Epoch) -> ControlFlow<()> + 'a>;

/// Returns a penalty that calls `penalty`, for one of several training loops.
pub(crate) fn reborrow_penalty<'b>(penalty: &'b Penalty<'_>) -> Penalty<'b> {
    Box::new(move |tensors: &Tensors<'_>| penalty(tensors))
}

fn select_members<M: Model>(
    trained: TrainedEnsemble<M>,
    data: &PreparedData<'_>,
    context: &TrainingContext,
) -> Result<Classifier<M>> {
    build_classifier(evaluate_candidates(trained, &context.trials, data, context)?, data, context)
}

/// Saves a checkpoint if one is due or the flag forces it, and returns whether it did. It is boxed
/// because only a [`Network`] supports checkpoints, while [`Training`] is generic.
type SaveCheckpoint<'a, M> = Box<
    dyn FnMut(&TrainingLoop<'a, M>, &PreparedData<'a>, &TrainingContext, bool) -> Result<bool> + 'a,
>;

/// A fit in progress, which the caller advances one epoch at a time.
///
/// ```
/// let (x, y) = ([[0.0], [1.0]], [0, 1]);
/// let mut training = klassa::Mlp::linear().learning_rate(0.1).begin(&x, &y)?;
/// while let Some(epoch) = training.epoch()? {
///     if epoch.train.loss < 0.1 {
///         break;
///     }
/// }
/// assert!(training.finish()?.error(&x, &y)? < 0.1);
/// # Ok::<(), klassa::Error>(())
/// ```
pub struct Training<'a, M: Model = Network> {
    run: TrainingLoop<'a, M>,
    data: PreparedData<'a>,
    context: TrainingContext,
    on_epoch: Option<EpochCallback<'a>>,
    /// Called after each epoch except the last.
    save_checkpoint: Option<SaveCheckpoint<'a, M>>,
    has_checkpoint: bool,
    latest_epoch: Option<Epoch>,
    is_stop_requested: bool,
}

impl<'a> Training<'a> {
    /// Restores the state from a matching checkpoint, if one exists, and enables periodic saves.
    pub(crate) fn enable_checkpoints(&mut self, mut checkpointer: Checkpointer<'a>) -> Result<()> {
        match checkpointer.restore(&mut self.run, &self.data, &self.context)? {
            Restoration::Resumed => self.has_checkpoint = true,
            Restoration::Started(notice) => self.data.notices.extend(notice),
            Restoration::Occupied(notice) => {
                self.data.notices.extend(notice);
                return Ok(());
            }
        }
        self.save_checkpoint = Some(Box::new(move |run, data, context, is_forced| {
            checkpointer.save_if_due(run, data, context, is_forced)
        }));
        Ok(())
    }
}

impl<'a, M: Model> Training<'a, M> {
    pub(crate) fn new(
        run: TrainingLoop<'a, M>,
        data: PreparedData<'a>,
        context: TrainingContext,
        on_epoch: Option<EpochCallback<'a>>,
    ) -> Self {
        Self {
            run,
            data,
            context,
            on_epoch,
            save_checkpoint: None,
            has_checkpoint: false,
            latest_epoch: None,
            is_stop_requested: false,
        }
    }

    /// Runs the next epoch. Returns `None` once a limit, early stopping or the callback has ended
    /// training.
    pub fn epoch(&mut self) -> Result<Option<&Epoch>> {
        if self.is_stop_requested {
            return Ok(None);
        }
        // An interrupt waits for the end of an epoch if that is needed to leave a checkpoint.
        let is_interruptible =
            self.has_checkpoint || self.save_checkpoint.is_none() || self.latest_epoch.is_none();
        self.latest_epoch = self.run.run_epoch(is_interruptible)?.cloned();
        let Some(epoch) = &self.latest_epoch else { return Ok(None) };
        if let Some(callback) = &mut self.on_epoch {
            self.is_stop_requested = callback(epoch).is_break();
        }
        if let Some(mut save_checkpoint) = self.save_checkpoint.take_if(|_| self.run.is_resumable())
        {
            match save_checkpoint(&self.run, &self.data, &self.context, self.run.has_stopped()) {
                Err(error @ Error::Io { .. }) => {
                    self.data.notices.push(Notice::CheckpointFailed { reason: error.to_string() })
                }
                is_saved => {
                    self.has_checkpoint |= is_saved?;
                    self.save_checkpoint = Some(save_checkpoint);
                }
            }
        }
        Ok(Some(epoch))
    }

    /// Returns a column by which the rows should have been split, and were not.
    pub(crate) fn get_dependent_column(&self) -> Option<&DependentColumn> {
        self.data.dependent_column.as_ref()
    }

    /// Returns a copy of the model that [`Training::finish`] would return now.
    pub fn model(&self) -> Result<Classifier<M>> {
        let trained = self.run.copy_ensemble()?;
        select_members(trained, &self.data, &self.context)
    }

    /// Ends training, and returns the model with the best weights so far.
    pub fn finish(self) -> Result<Classifier<M>> {
        let model = self.into_classifier()?;
        model.check_decision(|| None).map(|()| model)
    }

    fn into_classifier(self) -> Result<Classifier<M>> {
        let trained = self.run.finish()?;
        select_members(trained, &self.data, &self.context)
    }

    pub(crate) fn run_to_completion(mut self) -> Result<Classifier<M>> {
        while self.epoch()?.is_some() {}
        self.into_classifier()
    }
}

impl<M: Model> fmt::Debug for Training<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Training").finish_non_exhaustive()
    }
}
