//! The networks of a classifier, and the distribution of a forward pass over threads.

use std::sync::OnceLock;

use burn::tensor::Device;
use klassa_data::{ColumnCounts, parallel};
use klassa_kernels::{EditedRows, GpuMemory, Matrix};
use klassa_model::Model;

use super::{
    forward_pass::{ForwardPass, OutputKind, compute_block_row_count},
    output_value::OutputValue,
    row_source::{ExpandedRows, RowSource},
    workspace::{Workspace, WorkspacePool},
};
use crate::error::Result;

/// Minimum number of multiply-adds that amortizes waking a thread.
const MIN_TASK_COST: usize = 2_000_000;

/// One or more networks with the same layer widths, whose probabilities are averaged.
#[derive(Clone, Debug)]
pub(crate) struct Ensemble<M: Model> {
    members: Vec<M>,
    /// On a GPU, a lazily created copy of the members that runs all of them in each launch.
    stacked_model: OnceLock<Option<M>>,
    /// The divisor of the logits of each member.
    pub temperature: f32,
    workspace_pool: WorkspacePool<M>,
}

impl<M: Model> Ensemble<M> {
    pub fn new(members: Vec<M>, temperature: f32) -> Self {
        Self {
            members,
            stacked_model: OnceLock::new(),
            temperature,

            workspace_pool: WorkspacePool::default(),
        }
    }

    pub fn members(&self) -> &[M] {
        &self.members
    }

    pub fn members_mut(&mut self) -> &mut [M] {
        self.stacked_model.take();
        &mut self.members
    }

    pub fn into_members(self) -> Vec<M> {
        self.members
    }

    pub fn first_member(&self) -> &M {
        &self.members[0]
    }

    /// Returns a single-member ensemble with a copy of the member at `member_index`.
    pub fn extract_member(&self, member_index: usize) -> Option<Self>
    where
        M: Clone,
    {
        let members = vec![self.members.get(member_index)?.clone()];

        Some(Self::new(members, self.temperature))
    }

    pub fn move_to_device(self, device: &Device) -> Result<Self> {
        let members = self.members.into_iter().map(|member| member.move_to_device(device));
        let members = members.collect::<Result<_, _>>()?;
        Ok(Self::new(members, self.temperature))
    }

    /// Returns the row-major outputs for the `row_count` rows of `source`, and the value
    /// counts by column.
    pub fn compute_outputs<T: OutputValue>(
        &self,
        source: &impl RowSource,
        row_count: usize,
        output_kind: OutputKind,
        thread_count: usize,
    ) -> Result<(Vec<T>, Vec<ColumnCounts>)> {
        self.run_models(self.get_models(), source, row_count, output_kind, thread_count)
    }

    /// Returns the row-major outputs for `rows`, on the calling thread. `column_counts` are those of the encoder.
    pub fn compute_edited_outputs(
        &self,
        rows: &EditedRows,
        column_counts: [usize; 2],
        output_kind: OutputKind,
    ) -> Result<Vec<f32>> {
        let (source, model) = (&ExpandedRows { rows, column_counts }, self.first_member());
        if !model.supports_edited_rows() {
            return Ok(self.compute_outputs(source, rows.row_count(), output_kind, 1)?.0);
        }
        let (temperature, block_row_count) = (self.temperature, compute_block_row_count(model));
        let pass = ForwardPass {
            models: &self.members,
            temperature,
            source,
            output_kind,
            block_row_count,
        };
        let mut outputs = vec![0.0; rows.row_count() * model.class_count()];
        self.workspace_pool.with_workspace(model, |workspace| {
            pass.compute_edited_outputs(workspace, &mut outputs)
        })?;
        Ok(outputs)
    }

    /// Like `compute_outputs`, for only the member at `member_index`.
    pub fn compute_member_outputs(
        &self,
        member_index: usize,
        source: &impl RowSource,
        row_count: usize,
        output_kind: OutputKind,
        thread_count: usize,
    ) -> Result<(Vec<f32>, Vec<ColumnCounts>)> {
        let models = &self.members[member_index..=member_index];
        self.run_models(models, source, row_count, output_kind, thread_count)
    }

    /// Returns the row-major activations of each hidden layer of the first member.
    pub fn compute_hidden_activations(
        &self,
        source: &impl RowSource,
        row_count: usize,
    ) -> Result<Vec<Vec<f32>>> {
        let (models, model) = (&self.members[..1], self.first_member());
        let mut workspace = Workspace::new(model, 1);
        let block_row_count = compute_block_row_count(model);
        let mut activations = vec![Vec::new(); model.get_layout().1.count() - 1];
        for start_row in (0..row_count).step_by(block_row_count) {
            let row_range = start_row..row_count.min(start_row + block_row_count);
            let features = source.encode_block(row_range.clone(), &mut Vec::new())?;
            workspace.forward_block(models, &features, row_range.len(), |layer_outputs, _| {
                for (layer_activations, output) in activations.iter_mut().zip(layer_outputs) {
                    layer_activations.extend(output.to_vec()?);
                }
                Ok(())
            })?;
        }
        Ok(activations)
    }

    /// Returns the stacked model if the members can run in one launch, and otherwise the members.
    fn get_models(&self) -> &[M] {
        let stacked_model = self.stacked_model.get_or_init(|| {
            let memory = GpuMemory::query(self.first_member().device())?;
            let shapes = self.first_member().params().iter().map(Matrix::shape);
            let max_parameter_length = shapes
                .map(|[row_count, column_count]| row_count * column_count.next_multiple_of(4))
                .max()?;
            let members: Vec<_> = self.members.iter().collect();
            let fits_buffer = members.len() * max_parameter_length <= memory.max_buffer_len;
            (members.len() > 1 && fits_buffer && M::can_stack(&members))
                .then(|| M::stack_members(&members))
        });
        stacked_model.as_ref().map_or(&self.members, std::slice::from_ref)
    }

    fn run_models<T: OutputValue>(
        &self,
        models: &[M],
        source: &impl RowSource,
        row_count: usize,
        output_kind: OutputKind,
        thread_count: usize,
    ) -> Result<(Vec<T>, Vec<ColumnCounts>)> {
        let (temperature, block_row_count) =
            (self.temperature, compute_block_row_count(&models[0]));
        let pass = ForwardPass { models, temperature, source, output_kind, block_row_count };
        let class_count = self.first_member().class_count();
        let mut outputs = vec![T::default(); row_count * class_count];
        let column_counts = if self.first_member().is_fused() {
            self.run_cpu_tasks(&pass, &mut outputs, thread_count)?
        } else {
            let mut workspace = Workspace::new(&models[0], row_count.clamp(1, block_row_count));
            T::fill_rows(&mut outputs, class_count, |outputs| {
                pass.compute_outputs(&mut workspace, 0, outputs)
            })?
        };
        Ok((outputs, column_counts))
    }

    /// Divides the rows of `outputs` into tasks, and runs `pass` on up to `thread_count` threads.
    fn run_cpu_tasks<T: OutputValue>(
        &self,
        pass: &ForwardPass<'_, M, impl RowSource>,
        outputs: &mut [T],
        thread_count: usize,
    ) -> Result<Vec<ColumnCounts>> {
        let model = self.first_member();
        let run_task = |start_row, outputs: &mut [T]| {
            self.workspace_pool.with_workspace(model, |workspace| {
                T::fill_rows(outputs, model.class_count(), |outputs| {
                    pass.compute_outputs(workspace, start_row, outputs)
                })
            })
        };
        let (class_count, block_row_count) = (model.class_count(), pass.block_row_count);
        let row_count = outputs.len() / class_count;
        let min_row_count = MIN_TASK_COST.div_ceil(pass.models.len() * estimate_row_cost(model));
        if row_count <= min_row_count || thread_count == 1 {
            return run_task(0, outputs);
        }
        let task_row_count = match min_row_count > block_row_count {
            true => min_row_count.next_multiple_of(block_row_count),
            false => row_count.div_ceil(thread_count).clamp(min_row_count, block_row_count),
        };
        let tasks = outputs.chunks_mut(task_row_count * class_count).enumerate();
        let task_results = parallel::map(thread_count, tasks, |(task_index, outputs)| {
            run_task(task_index * task_row_count, outputs)
        });
        let mut total_counts = Vec::new();
        for column_counts in task_results {
            for (column_index, counts) in column_counts?.into_iter().enumerate() {
                counts.add_to_totals(&mut total_counts, column_index);
            }
        }
        Ok(total_counts)
    }
}

/// Estimates the multiply-adds of `model` per row. A narrow layer costs as much as a full SIMD
/// vector, and every parameter tensor adds a fixed overhead.
fn estimate_row_cost(model: &impl Model) -> usize {
    let shapes = model.params().iter().map(Matrix::shape);
    shapes.map(|[input_count, unit_count]| input_count.min(4096) * unit_count.max(16) + 128).sum()
}
