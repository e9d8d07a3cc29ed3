//! Reusable per-thread inference buffers.

use std::{
    fmt,
    num::NonZero,
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use klassa_data::EncodedFeatures;
use klassa_kernels::{EditedRows, Executor, LaunchQueue, Matrix};
use klassa_model::Model;
use klassa_train::{BatchLoader, BatchRows};

use crate::error::Result;

/// The inference buffers of one thread.
pub(super) struct Workspace<M: Model> {
    executor: Executor,
    loader: BatchLoader,
    trace: M::Trace,
    row_indices: Vec<usize>,
    /// Scratch buffer for logits that are read back from a model.
    pub logit_buffer: Vec<f32>,
}

impl<M: Model> Workspace<M> {
    pub fn new(model: &M, row_count: usize) -> Self {
        Self {
            executor: Executor::new(model.device(), NonZero::new(1), false),
            loader: BatchLoader::new(model.device()),
            trace: model.allocate_trace(row_count),
            row_indices: Vec::new(),
            logit_buffer: Vec::new(),
        }
    }

    /// Runs the `row_count` rows of `features` through each of `models`, and passes the layer
    /// outputs of that model and `logit_buffer` to `consume_outputs`.
    pub fn forward_block(
        &mut self,
        models: &[M],
        features: &EncodedFeatures<'_>,
        row_count: usize,
        mut consume_outputs: impl FnMut(&[Matrix], &mut Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        self.row_indices.extend(self.row_indices.len()..row_count);
        let mut run_models = || {
            let batch = std::iter::once(BatchRows {
                features,
                overrides: None,
                rows: &self.row_indices[..row_count],
            });
            let input = self.loader.load_batch(&mut self.executor, batch, None)?;
            models.iter().try_for_each(|model| {
                model.forward(&mut self.executor, input, None, &mut self.trace)?;
                consume_outputs(M::get_outputs(&self.trace), &mut self.logit_buffer)
            })
        };
        match models[0].is_fused() {
            true => run_models(),
            false => LaunchQueue::default().collect_launches(run_models),
        }
    }

    /// Runs the `range` of `rows` through `model`, and returns the logits and `logit_buffer`.
    pub fn forward_edited(
        &mut self,
        model: &M,
        rows: &EditedRows,
        range: Range<usize>,
    ) -> Result<(&Matrix, &mut Vec<f32>)> {
        model.forward_edited(&mut self.executor, rows, range, &mut self.trace)?;
        Ok((
            M::get_outputs(&self.trace).last().expect("a model has an output layer"),
            &mut self.logit_buffer,
        ))
    }
}

/// Idle workspaces, cached because allocation costs more than a small forward pass. The pool grows
/// to the peak number of concurrent threads.
pub(super) struct WorkspacePool<M: Model>(Mutex<Vec<Box<Workspace<M>>>>);

impl<M: Model> WorkspacePool<M> {
    /// Calls `operation` with an idle workspace, or with a new workspace for `model`.
    pub fn with_workspace<T>(
        &self,
        model: &M,
        operation: impl FnOnce(&mut Workspace<M>) -> T,
    ) -> T {
        let idle_workspace = self.lock().pop();
        let mut workspace = idle_workspace.unwrap_or_else(|| Box::new(Workspace::new(model, 1)));
        let result = operation(&mut workspace);
        self.lock().push(workspace);
        result
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Box<Workspace<M>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<M: Model> Default for WorkspacePool<M> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// A clone starts empty.
impl<M: Model> Clone for WorkspacePool<M> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<M: Model> fmt::Debug for WorkspacePool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkspacePool").finish_non_exhaustive()
    }
}
