//! The forward and backward passes through the embedding layer.

use std::sync::OnceLock;

use burn::tensor::Device;
use klassa_kernels::{
    CATEGORICAL_EMBEDDING_WIDTH, CategoryIndices, DeviceError, EmbeddingCache, EmbeddingGradients,
    EmbeddingLayout, EmbeddingTables, Executor, Input, Matrix, NUMERIC_EMBEDDING_WIDTH, Parameter,
    Transfer,
};

use crate::embedding::Embedding;

/// The [`Embedding`] of each member of a network, on a device. The network owns the parameters.
#[derive(Clone, Debug)]
pub(crate) struct Embedder {
    columns: EmbeddingLayout,
    category_count: usize,
    basis: Matrix,
    /// The knot vectors, cached between CPU predictions until the parameters change.
    knot_cache: OnceLock<Matrix>,
}

/// The buffers of an [`Embedder`]'s passes.
#[derive(Debug)]
pub(crate) struct EmbeddingTrace {
    pub output: Matrix,
    /// The gradient with respect to `output`.
    pub gradient: Matrix,
    pub cache: EmbeddingCache,
    knots: Matrix,
    /// One per member.
    linear_transfers: Vec<Transfer>,
    table_gradients: Option<EmbeddingGradients>,
}

impl Embedder {
    pub fn new(embedding: &Embedding, input_count: usize, device: &Device) -> Self {
        Self {
            columns: embedding.count_columns(input_count),
            category_count: embedding.levels,
            basis: Matrix::new(&embedding.compute_cosine_basis(), embedding.knots, device),
            knot_cache: OnceLock::new(),
        }
    }

    /// Stacks embedders that differ only in `smoothness`.
    pub fn stack_members(members: &[&Self]) -> Self {
        let basis: Vec<_> = members.iter().map(|member| &member.basis).collect();
        members[0].with_basis(Matrix::stack(&basis))
    }

    pub fn copy_member(&self, index: usize) -> Self {
        self.with_basis(self.basis.copy_member(index))
    }

    fn with_basis(&self, basis: Matrix) -> Self {
        Self { basis, knot_cache: OnceLock::new(), ..*self }
    }

    /// Returns the number of parameter tensors.
    pub fn count_parameters(&self) -> usize {
        1 + 2 * usize::from(self.columns.numeric_count > 0)
            + 2 * usize::from(self.columns.categorical_count > 0)
    }

    /// Returns the parameter index of the categorical embedding table.
    pub fn find_category_table(&self) -> Option<usize> {
        (self.columns.categorical_count > 0).then(|| self.count_parameters() - 2)
    }

    /// Must be called before any change to the parameters.
    pub fn invalidate_knot_cache(&mut self) {
        self.knot_cache.take();
    }

    fn allocate_matrix(&self, shape: [usize; 2]) -> Matrix {
        Matrix::empty(self.basis.member_count(), shape, &self.basis.device())
    }

    fn allocate_knots(&self) -> Matrix {
        self.allocate_matrix([
            self.basis.shape()[0],
            (self.columns.numeric_count * NUMERIC_EMBEDDING_WIDTH).max(1),
        ])
    }

    pub fn allocate_trace(&self, row_count: usize) -> EmbeddingTrace {
        let (member_count, device) = (self.basis.member_count(), self.basis.device());
        let (columns, category_count) = (self.columns, self.category_count);
        EmbeddingTrace {
            output: self.allocate_matrix([row_count, columns.output_count()]),
            gradient: self.allocate_matrix([1, columns.output_count()]),
            cache: EmbeddingCache::new(columns, category_count, member_count, row_count, &device),
            knots: self.allocate_knots(),
            linear_transfers: vec![Transfer::default(); member_count],
            table_gradients: None,
        }
    }

    pub fn forward(
        &self,
        executor: &mut Executor,
        input: &Matrix,
        category_indices: &CategoryIndices,
        params: &[Matrix],
        is_training: bool,
        trace: &mut EmbeddingTrace,
    ) -> Result<(), DeviceError> {
        // On a GPU a cached buffer would be reallocated each epoch, which prevents graph replay.
        let tables = if is_training || !self.basis.is_fused() {
            self.compute_knots(executor, params, &trace.linear_transfers, &mut trace.knots);
            self.create_tables(params, &trace.knots)
        } else {
            self.get_cached_tables(executor, params).1
        };
        executor.embed_rows(input, category_indices, tables, &mut trace.cache, &mut trace.output)
    }

    /// Returns the layout and the tables for inference on a CPU.
    pub fn get_cached_tables<'a>(
        &'a self,
        executor: &mut Executor,
        params: &'a [Matrix],
    ) -> (EmbeddingLayout, EmbeddingTables<'a>) {
        let knots = self.knot_cache.get_or_init(|| {
            let mut knots = self.allocate_knots();
            self.compute_knots(executor, params, &[Transfer::default()], &mut knots);
            knots
        });
        (self.columns, self.create_tables(params, knots))
    }

    fn compute_knots(
        &self,
        executor: &mut Executor,
        params: &[Matrix],
        transfers: &[Transfer],
        knots: &mut Matrix,
    ) {
        if self.columns.numeric_count > 0 {
            executor.dense_forward(
                Input::Dense(&self.basis),
                &params[1],
                &params[2],
                transfers,
                knots,
            );
        }
    }

    fn create_tables<'a>(&self, params: &'a [Matrix], knots: &'a Matrix) -> EmbeddingTables<'a> {
        let categories =
            self.find_category_table().map(|index| [&params[index], &params[index + 1]]);
        EmbeddingTables { scales: &params[0], knots, categories }
    }

    /// Updates `params` with the gradient in `trace`.
    pub fn backward<'a>(
        &mut self,
        executor: &mut Executor,
        input: &Matrix,
        category_indices: &CategoryIndices,
        mut params: impl Iterator<Item = Parameter<'a>>,
        EmbeddingTrace { gradient, cache, table_gradients, .. }: &mut EmbeddingTrace,
    ) -> Result<(), DeviceError> {
        self.invalidate_knot_cache();
        let mut take_parameter = || params.next().expect("the embedding parameters are first");
        let scales = take_parameter();
        let gradients = table_gradients.get_or_insert_with(|| EmbeddingGradients {
            scales: scales.value.clone(),
            knots: self.allocate_knots(),
            categories: self.allocate_matrix([1, CATEGORICAL_EMBEDDING_WIDTH]),
        });
        executor.compute_embedding_gradients(input, scales.value, gradient, cache, gradients);
        executor.update_parameter(&gradients.scales, None, scales);
        if self.columns.numeric_count > 0 {
            let (weights, bias) = (take_parameter(), take_parameter());
            executor.dense_update(Input::Dense(&self.basis), &gradients.knots, weights, bias);
        }
        if self.columns.categorical_count > 0 {
            let (table, bias) = (take_parameter(), take_parameter());
            executor.update_categories(
                category_indices,
                &gradients.categories,
                cache,
                table,
                bias,
            )?;
        }
        Ok(())
    }
}
