//! The forward pass of one thread, block by block, averaged over the ensemble members.

use klassa_data::{ColumnCounts, find_non_finite};
use klassa_kernels::{Matrix, softmax_rows};
use klassa_model::Model;

use super::{
    row_source::{ExpandedRows, RowSource},
    workspace::Workspace,
};
use crate::error::{Error, Result};

/// Rows per block on the CPU: enough to amortize packing the weights, and few enough to fit the cache.
const CPU_BLOCK_ROW_COUNT: usize = 288;

/// Maximum activation count of one layer in a block on other devices, per member and for all
/// members of one launch. Both fit the buffer size limit of any GPU.
const MAX_MEMBER_ACTIVATION_COUNT: usize = 4 << 20;
const MAX_STACKED_ACTIVATION_COUNT: usize = 16 << 20;

/// Number of blocks submitted to a device before the first is read back, so that device computation
/// overlaps with encoding and upload on the host.
const MAX_PENDING_BLOCK_COUNT: usize = 8;

/// The values that a forward pass returns for each row.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputKind {
    Logits,
    Probabilities,
}

/// Returns the number of rows that `model` processes at a time.
pub(super) fn compute_block_row_count(model: &impl Model) -> usize {
    if model.is_fused() {
        return CPU_BLOCK_ROW_COUNT;
    }
    let (input_count, layers) = model.get_layout();
    let widths =
        layers.map(|(_, width)| width).chain(model.get_dense_widths().into_iter().flatten());
    let activation_count =
        MAX_MEMBER_ACTIVATION_COUNT.min(MAX_STACKED_ACTIVATION_COUNT / model.member_count());
    let min_row_count = (CPU_BLOCK_ROW_COUNT / model.member_count()).max(1);
    (activation_count / widths.fold(input_count, usize::max)).max(min_row_count)
}

/// The arguments of one forward pass, shared by all its threads.
pub(super) struct ForwardPass<'a, M, S> {
    /// One stacked model, or one model per member.
    pub models: &'a [M],
    pub temperature: f32,
    pub source: &'a S,
    pub output_kind: OutputKind,
    pub block_row_count: usize,
}

impl<M: Model, S: RowSource> ForwardPass<'_, M, S> {
    /// Writes the outputs of the rows from `start_row` into the zero-initialized `outputs`. Returns
    /// the unfamiliar value counts by column.
    pub fn compute_outputs(
        &self,
        workspace: &mut Workspace<M>,
        start_row: usize,
        outputs: &mut [f32],
    ) -> Result<Vec<ColumnCounts>> {
        let (class_count, mut column_counts) = (self.models[0].class_count(), Vec::new());
        let mut blocks = (start_row..)
            .step_by(self.block_row_count)
            .zip(outputs.chunks_mut(self.block_row_count * class_count))
            .peekable();
        let mut pending_blocks = Vec::new();
        while let Some((start_row, outputs)) = blocks.next() {
            let (row_count, mut pending_logits) = (outputs.len() / class_count, Vec::new());
            let row_range = start_row..start_row + row_count;
            let features = self.source.encode_block(row_range, &mut column_counts)?;
            workspace.forward_block(
                self.models,
                &features,
                row_count,
                |layer_outputs, buffer| {
                    let logits = layer_outputs.last().expect("a model has an output layer");
                    if logits.is_fused() {
                        return self.add_logits(logits, start_row, outputs, buffer);
                    }
                    pending_logits.push(logits.clone());
                    Ok(())
                },
            )?;
            if pending_logits.is_empty() {
                self.average_members(outputs);
                continue;
            }
            pending_blocks.push((pending_logits, start_row, outputs));
            if pending_blocks.len() == MAX_PENDING_BLOCK_COUNT || blocks.peek().is_none() {
                for (pending_logits, start_row, outputs) in pending_blocks.drain(..) {
                    for logits in &pending_logits {
                        self.add_logits(logits, start_row, outputs, &mut workspace.logit_buffer)?;
                    }
                    self.average_members(outputs);
                }
            }
        }
        Ok(column_counts)
    }

    fn count_members(&self) -> usize {
        self.models.len() * self.models[0].member_count()
    }

    /// Adds the probabilities of each member of `logits` to `outputs`. A single network writes its
    /// final output directly.
    fn add_logits(
        &self,
        logits: &Matrix,
        start_row: usize,
        outputs: &mut [f32],
        buffer: &mut Vec<f32>,
    ) -> Result<()> {
        if self.count_members() == 1 {
            logits.read(outputs)?;
            return self.convert_logits(outputs, start_row, self.output_kind);
        }
        buffer.resize(logits.member_count() * outputs.len(), 0.0);
        logits.read(buffer)?;
        for member_outputs in buffer.chunks_exact_mut(outputs.len()) {
            self.convert_logits(member_outputs, start_row, OutputKind::Probabilities)?;
            for (sum, probability) in outputs.iter_mut().zip(member_outputs) {
                *sum += *probability;
            }
        }
        Ok(())
    }

    /// Converts the probability sums of an ensemble to `output_kind`, in place.
    fn average_members(&self, outputs: &mut [f32]) {
        let member_count = self.count_members();
        if member_count > 1 {
            outputs.iter_mut().for_each(|sum| *sum /= member_count as f32);
            if self.output_kind == OutputKind::Logits {
                outputs.iter_mut().for_each(|mean| *mean = mean.max(f32::MIN_POSITIVE).ln());
            }
        }
    }

    /// Applies the temperature to the `logits` of one member and converts them to `output_kind`,
    /// in place. `start_row` locates an overflow error.
    fn convert_logits(
        &self,
        logits: &mut [f32],
        start_row: usize,
        output_kind: OutputKind,
    ) -> Result<()> {
        let class_count = self.models[0].class_count();
        if self.temperature != 1.0 {
            logits.iter_mut().for_each(|logit| *logit /= self.temperature);
        }
        if let Some(index) = find_non_finite(logits) {
            return Err(Error::from_invalid_data(
                self.source.format_location(start_row + index / class_count),
                format!("feature values overflow the network: a logit is {}", logits[index]),
            ));
        }
        if output_kind == OutputKind::Probabilities {
            softmax_rows(logits, class_count);
        }
        Ok(())
    }
}

impl<M: Model> ForwardPass<'_, M, ExpandedRows<'_>> {
    /// Like [`ForwardPass::compute_outputs`], without expanding the rows.
    pub fn compute_edited_outputs(
        &self,
        workspace: &mut Workspace<M>,
        outputs: &mut [f32],
    ) -> Result<()> {
        let class_count = self.models[0].class_count();
        for model in self.models {
            for (start_row, outputs) in (0..)
                .step_by(self.block_row_count)
                .zip(outputs.chunks_mut(self.block_row_count * class_count))
            {
                let range = start_row..start_row + outputs.len() / class_count;
                let (logits, buffer) = workspace.forward_edited(model, self.source.rows, range)?;
                self.add_logits(logits, start_row, outputs, buffer)?;
            }
        }
        self.average_members(outputs);
        Ok(())
    }
}
