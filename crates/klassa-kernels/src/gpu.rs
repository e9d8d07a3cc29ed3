//! The GPU kernels, in CubeCL.
//!
//! Every buffer has a member axis, and one launch serves all members. Nothing is read back during a
//! step. Whatever differs between members or steps (rows, learning rates, dropout keys) is data in a
//! device buffer and not a launch argument, so the launches repeat and can be replayed.

#![expect(unsafe_code, reason = "kernels run without bounds checks, and graph replay is unchecked")]

mod activation;
mod buffer;
mod copy;
mod embedding;
mod fault;
mod gather;
mod gemm;
mod intrinsics;
mod launch;
mod loss;
mod queue;
mod self_check;
mod sparse;
mod update;
mod variant;

pub(crate) use buffer::{Buffer, Gpu, VECTOR_SIZE, View, get_client, get_read_count};
pub(crate) use embedding::{EmbeddingViews, compute_embedding_gradients, embed, update_categories};
pub(crate) use fault::report_fault;
pub(crate) use gather::{Chunk, append_row, gather, read_category_indices};
pub(crate) use gemm::Operands;
pub(crate) use loss::DeviceScores;
pub(crate) use queue::{Queue, end_step};
pub(crate) use self_check::is_variant_correct;
pub(crate) use sparse::{sparse_forward, sparse_update};
pub(crate) use update::{ParameterView, update};
#[cfg(test)]
pub(crate) use variant::TILE_SIZES;
pub(crate) use variant::{OperandType, Product, Variant};

/// Chooses the variant of each matrix multiplication on a GPU.
#[derive(Clone, Copy, Debug)]
pub struct GpuKernels {
    allows_16_bit: bool,
    /// Overrides the choice, so that tests reach every variant.
    forced_variant: Option<(OperandType, usize)>,
}

impl GpuKernels {
    pub(crate) fn new(allows_16_bit: bool) -> Self {
        Self { allows_16_bit, forced_variant: None }
    }

    #[cfg(test)]
    pub(crate) fn force_variant(operand_type: OperandType, tile_size: usize) -> Self {
        Self { allows_16_bit: true, forced_variant: Some((operand_type, tile_size)) }
    }

    /// Queues the product on the fastest variant that computes correct results on its adapter.
    pub(crate) fn multiply(self, operands: &Operands<'_>) {
        let ((product, shape), output) = (operands.describe_product(), operands.get_output());
        let gpu = output.buffer.gpu();
        let properties = gpu.client.properties();
        let variant = match self.forced_variant {
            Some((operand_type, tile_size)) => {
                Variant::new_f32(product, tile_size).with_operand_type(operand_type, properties)
            }
            None => {
                let member_count = output.member_count;
                Variant::list_candidates(
                    product,
                    shape,
                    member_count,
                    self.allows_16_bit,
                    properties,
                )
                .find(|&variant| is_variant_correct(gpu, variant))
            }
        };
        match variant {
            Some(variant) => gemm::multiply_matrices(variant, operands),
            None => report_fault("no matrix multiplication kernel gives correct results on it"),
        }
    }
}
