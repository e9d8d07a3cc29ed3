//! The forward and backward passes of the numeric and categorical embeddings.

use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};

#[cfg(feature = "wgpu")]
use crate::gpu;
use crate::{
    CATEGORICAL_EMBEDDING_WIDTH, CategoryIndices, DeviceError, EmbeddingLayout, Executor, Input,
    Matrix, NUMERIC_EMBEDDING_WIDTH, Parameter, SparseBatch, Transfer, cpu,
};

/// The embedding parameters. A table that no column uses is not read.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddingTables<'a> {
    /// One row, with a factor for each output.
    pub scales: &'a Matrix,
    /// One row per knot, with the embedding of each numeric input at that knot.
    pub knots: &'a Matrix,
    /// A row for each category, and a bias that is added to all. No two inputs share a category.
    pub categories: Option<[&'a Matrix; 2]>,
}

/// The gradients of the [`EmbeddingTables`].
#[derive(Debug)]
pub struct EmbeddingGradients {
    /// One row.
    pub scales: Matrix,
    /// A row for each knot.
    pub knots: Matrix,
    /// A row for each categorical input of each row of the batch.
    pub categories: Matrix,
}

/// The intermediate values of [`Executor::embed_rows`] that the backward pass needs.
#[derive(Debug)]
pub struct EmbeddingCache {
    layout: EmbeddingLayout,
    /// The output before it is scaled.
    unscaled: Matrix,
    /// Like `category_vectors`, one row per categorical input of each batch row. The GPU kernels
    /// use neither.
    one_hot: [SparseBatch; 1],
    category_vectors: Matrix,
}

impl EmbeddingCache {
    /// For batches of about `row_count` rows, and a table of `level_count` categories.
    pub fn new(
        layout: EmbeddingLayout,
        level_count: usize,
        member_count: usize,
        row_count: usize,
        device: &Device,
    ) -> Self {
        Self {
            layout,
            unscaled: Matrix::empty(member_count, [row_count, layout.output_count()], device),
            one_hot: [SparseBatch::new(level_count)],
            category_vectors: Matrix::empty(member_count, [1, CATEGORICAL_EMBEDDING_WIDTH], device),
        }
    }

    /// The categories whose gradient [`Executor::update_categories`] last stored.
    pub fn one_hot(&self) -> &SparseBatch {
        &self.one_hot[0]
    }

    fn fill_one_hot(&mut self, category_indices: &CategoryIndices) -> Result<(), DeviceError> {
        category_indices.read_indices(|indices| {
            self.one_hot[0].fill(indices.iter().map(|&index| [(index, 1.0)]), |_, _, value| value);
        })
    }
}

impl Executor {
    /// Writes the scaled embeddings of `input` and `category_indices` to `output`. A single-member
    /// batch is broadcast to all members.
    pub fn embed_rows(
        &mut self,
        input: &Matrix,
        category_indices: &CategoryIndices,
        EmbeddingTables { scales, knots, categories }: EmbeddingTables<'_>,
        cache: &mut EmbeddingCache,
        output: &mut Matrix,
    ) -> Result<(), DeviceError> {
        let (layout, [row_count, _]) = (cache.layout, input.shape());
        assert_eq!(
            [category_indices.row_count, category_indices.column_count],
            [row_count, layout.categorical_count]
        );
        #[cfg(feature = "wgpu")]
        if let Self::Gpu(_) = self {
            let (input, scales) = (input.as_gpu(), scales.as_gpu());
            let indices =
                category_indices.device_indices.as_ref().expect("`gather_rows` ran on a GPU");
            let unscaled = cache.unscaled.resize_on_gpu(row_count);
            let views = gpu::EmbeddingViews { columns: layout, input, scales, unscaled };
            let categories = categories.map(|matrices| matrices.map(Matrix::as_gpu));
            gpu::embed(views, knots.as_gpu(), categories, indices, output.resize_on_gpu(row_count));
            return Ok(());
        }
        if let Some([table, bias]) = categories {
            cache.fill_one_hot(category_indices)?;
            let (one_hot, vectors) = (Input::Sparse(&cache.one_hot), &mut cache.category_vectors);
            self.dense_forward(one_hot, table, bias, &[Transfer::default()], vectors);
        }
        if let Self::Cpu(cpu) = self {
            let tables = [scales, knots, &cache.category_vectors].map(Matrix::as_cpu);
            let outputs =
                [&mut cache.unscaled, output].map(|matrix| matrix.resize_on_cpu(row_count));
            cpu::embed_rows(cpu, layout, input.as_cpu(), tables, outputs);
            return Ok(());
        }
        let mut column_blocks = Vec::new();
        if layout.plain_count > 0 {
            column_blocks.push(input.to_tensor().narrow(1, 0, layout.plain_count));
        }
        if layout.numeric_count > 0 {
            let knot_vectors = knots.to_tensor().reshape([-1, NUMERIC_EMBEDDING_WIDTH as i64]);
            let [lower, upper] = find_adjacent_knots(layout, input, knots)
                .map(|(indices, weights)| knot_vectors.clone().select(0, indices) * weights);
            column_blocks.push(
                (lower + upper)
                    .reshape([row_count, layout.numeric_count * NUMERIC_EMBEDDING_WIDTH]),
            );
        }
        if layout.categorical_count > 0 {
            let vectors = cache.category_vectors.to_tensor();
            column_blocks.push(
                vectors
                    .reshape([row_count, layout.categorical_count * CATEGORICAL_EMBEDDING_WIDTH]),
            );
        }
        cache.unscaled = Tensor::cat(column_blocks, 1).into();
        *output = (cache.unscaled.to_tensor() * scales.to_tensor()).into();
        Ok(())
    }

    /// Computes the `gradients` of the tables from the `gradient` of the output of
    /// [`Executor::embed_rows`].
    pub fn compute_embedding_gradients(
        &mut self,
        input: &Matrix,
        scales: &Matrix,
        gradient: &Matrix,
        EmbeddingCache { layout, unscaled, .. }: &EmbeddingCache,
        gradients: &mut EmbeddingGradients,
    ) {
        let (layout, [knot_count, knot_width]) = (*layout, gradients.knots.shape());
        let category_row_count = (input.shape()[0] * layout.categorical_count).max(1);
        let outputs = [
            (&mut gradients.scales, 1),
            (&mut gradients.knots, knot_count),
            (&mut gradients.categories, category_row_count),
        ];
        match self {
            Self::Cpu(cpu) => {
                let operands = [input, unscaled, scales, gradient].map(Matrix::as_cpu);
                let outputs = outputs.map(|(matrix, row_count)| matrix.resize_on_cpu(row_count));
                cpu::compute_embedding_gradients(cpu, layout, operands, outputs);
            }
            #[cfg(feature = "wgpu")]
            Self::Gpu(_) => {
                let [input, scales, unscaled] = [input, scales, unscaled].map(Matrix::as_gpu);
                let views = gpu::EmbeddingViews { columns: layout, input, scales, unscaled };
                let outputs = outputs.map(|(matrix, row_count)| matrix.resize_on_gpu(row_count));
                gpu::compute_embedding_gradients(views, gradient.as_gpu(), outputs);
            }
            Self::Reference => {
                gradients.scales = (gradient.to_tensor() * unscaled.to_tensor()).sum_dim(0).into();
                let select_outputs = |start: usize, len: usize, width: usize| {
                    let scaled = gradient.to_tensor() * scales.to_tensor();
                    scaled.narrow(1, start, len).reshape([-1, width as i64])
                };
                if layout.numeric_count > 0 {
                    let knot_vectors =
                        select_outputs(layout.plain_count, knot_width, NUMERIC_EMBEDDING_WIDTH);
                    let shape = [knot_count * layout.numeric_count, NUMERIC_EMBEDDING_WIDTH];
                    let accumulate_terms = |sums: Tensor<2>, (indices, weights)| {
                        let terms = knot_vectors.clone() * weights;
                        sums.select_assign(0, indices, terms, IndexingUpdateOp::Add)
                    };
                    let sums = find_adjacent_knots(layout, input, &gradients.knots)
                        .into_iter()
                        .fold(Tensor::zeros(shape, &knot_vectors.device()), accumulate_terms);
                    gradients.knots = sums.reshape([knot_count, knot_width]).into();
                }
                if layout.categorical_count > 0 {
                    let len = layout.categorical_count * CATEGORICAL_EMBEDDING_WIDTH;
                    gradients.categories = select_outputs(
                        layout.output_count() - len,
                        len,
                        CATEGORICAL_EMBEDDING_WIDTH,
                    )
                    .into();
                }
            }
        }
    }

    /// Updates `bias` and the rows of `table` in `category_indices`, from the `gradient` of each
    /// row's category vectors.
    #[cfg_attr(not(feature = "wgpu"), expect(unused_mut, unused_variables))]
    pub fn update_categories(
        &mut self,
        category_indices: &CategoryIndices,
        gradient: &Matrix,
        cache: &mut EmbeddingCache,
        mut table: Parameter<'_>,
        mut bias: Parameter<'_>,
    ) -> Result<(), DeviceError> {
        #[cfg(feature = "wgpu")]
        if let Some(indices) = &category_indices.device_indices {
            // A stored gradient has a row for each distinct category, which the host must list.
            if !matches!(table.steps[0].rule, crate::UpdateRule::Store) {
                let (table, bias) = (table.as_gpu(None), bias.as_gpu(None));
                gpu::update_categories(
                    indices,
                    cache.layout.categorical_count,
                    gradient.as_gpu(),
                    table,
                    bias,
                );
                return Ok(());
            }
            cache.fill_one_hot(category_indices)?;
        }
        cache.one_hot[0].transpose();
        self.dense_update(Input::Sparse(&cache.one_hot), gradient, table, bias);
        Ok(())
    }
}

/// For the lower and the upper knot of each position, returns its index in the flattened `knots`
/// table and its interpolation weight.
fn find_adjacent_knots(
    layout: EmbeddingLayout,
    input: &Matrix,
    knots: &Matrix,
) -> [(Tensor<1, Int>, Tensor<2>); 2] {
    let (positions, numeric_count) = (
        input.to_tensor().narrow(1, layout.plain_count, layout.numeric_count),
        layout.numeric_count as i64,
    );
    let lower = positions.clone().floor().clamp(0.0, knots.shape()[0] as f32 - 2.0);
    let column_indices = Tensor::<1, Int>::arange(0..numeric_count, &positions.device())
        .reshape([1, layout.numeric_count]);
    let (lower_indices, fractions) = (
        (lower.clone().int() * numeric_count + column_indices).reshape([-1]),
        (positions - lower).reshape([-1, 1]),
    );
    [(lower_indices.clone(), 1.0 - fractions.clone()), (lower_indices + numeric_count, fractions)]
}
