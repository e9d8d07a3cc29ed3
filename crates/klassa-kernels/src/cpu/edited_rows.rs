//! The first layer's sums for rows that are changes to earlier rows.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::{
    Cpu, ROW_ALIGNMENT, View, ViewMut,
    embedding::locate_knot_interval,
    math::{load, store, vector_offsets},
    tile,
};
use crate::{
    CATEGORICAL_EMBEDDING_WIDTH, EditState, EditedRows, EmbeddingLayout, FirstLayer, InputEdit,
    Matrix, NUMERIC_EMBEDDING_WIDTH, RowOrigin,
};

/// The CPU views of an embedding.
struct EmbeddingViews<'a> {
    layout: EmbeddingLayout,
    scales: &'a [f32],
    knots: View<'a>,
    /// The table and the bias.
    categories: Option<[View<'a>; 2]>,
}

impl EmbeddingViews<'_> {
    /// Appends the index and the change of each embedded value that `edit` affects.
    #[inline(always)]
    fn add_terms(&self, edit: &InputEdit, terms: &mut Vec<(u32, f32)>) {
        let EmbeddingLayout { plain_count, numeric_count, .. } = self.layout;
        let Some(column) = edit.input.checked_sub(plain_count) else {
            return self.add_differences(edit, edit.input, terms, |value| [value]);
        };
        match column.checked_sub(numeric_count).zip(self.categories) {
            None => self.add_differences(
                edit,
                plain_count + column * NUMERIC_EMBEDDING_WIDTH,
                terms,
                |position| {
                    let (lower, fraction) = locate_knot_interval(position, self.knots.shape[0]);
                    let [lower, upper]: [[f32; NUMERIC_EMBEDDING_WIDTH]; 2] =
                        [lower, lower + 1].map(|knot| self.knots.row(knot).as_chunks().0[column]);
                    std::array::from_fn::<_, NUMERIC_EMBEDDING_WIDTH, _>(|index| {
                        lower[index] + fraction * (upper[index] - lower[index])
                    })
                },
            ),
            Some((column, [table, bias])) => {
                let start = plain_count
                    + numeric_count * NUMERIC_EMBEDDING_WIDTH
                    + column * CATEGORICAL_EMBEDDING_WIDTH;
                self.add_differences(edit, start, terms, |level| {
                    std::array::from_fn::<_, CATEGORICAL_EMBEDDING_WIDTH, _>(|index| {
                        table.row(level as usize)[index] + bias.values[index]
                    })
                });
            }
        }
    }

    #[inline(always)]
    fn add_differences<const WIDTH: usize>(
        &self,
        edit: &InputEdit,
        start: usize,
        terms: &mut Vec<(u32, f32)>,
        embed_value: impl Fn(f32) -> [f32; WIDTH],
    ) {
        let (new_values, old_values) =
            (embed_value(edit.new_value), edit.old_value.map_or([0.0; WIDTH], &embed_value));
        terms.extend((0..WIDTH).map(|index| {
            (
                (start + index) as u32,
                (new_values[index] - old_values[index]) * self.scales[start + index],
            )
        }));
    }
}

pub(crate) fn sum_edited_rows(
    cpu: &Cpu,
    layer: FirstLayer<'_>,
    rows: &EditedRows,
    range: Range<usize>,
    EditState { anchor_sums, previous_sums }: &mut EditState,
    mut output: ViewMut<'_>,
) {
    let embedding = layer.embedding.map(|(layout, tables)| EmbeddingViews {
        layout,
        scales: tables.scales.as_cpu().values,
        knots: tables.knots.as_cpu(),
        categories: tables.categories.map(|matrices| matrices.map(Matrix::as_cpu)),
    });
    let (weights, bias, mut terms) =
        (layer.weights.as_cpu(), layer.bias.as_cpu().values, Vec::new());
    let padded_width = weights.shape[1].next_multiple_of(ROW_ALIGNMENT);
    dispatch!(cpu.level, simd => for (index, row) in range.enumerate() {
        let ((origin, edits), sums) = (rows.get_row(row), &mut output.row(index)[..padded_width]);
        terms.clear();
        for edit in edits {
            match &embedding {
                Some(embedding) => embedding.add_terms(edit, &mut terms),
                None => terms.push((edit.input as u32, edit.new_value - edit.old_value.unwrap_or(0.0))),
            }
        }
        let origin_sums = match origin {
            RowOrigin::Empty => bias,
            RowOrigin::Anchor => &*anchor_sums,
            RowOrigin::Previous => &*previous_sums,
        };
        add_products(simd, &terms, weights, origin_sums, sums);
        if origin == RowOrigin::Empty {
            (*sums).clone_into(anchor_sums);
        }
        (*sums).clone_into(previous_sums);
    });
}

/// `sums` = `origin_sums` + `terms` · `weights`
#[inline(always)]
fn add_products<S: Simd>(
    simd: S,
    terms: &[(u32, f32)],
    weights: View<'_>,
    origin_sums: &[f32],
    sums: &mut [f32],
) {
    tile::multiply_sparse_row(simd, terms, weights.values, weights.stride, sums);
    for offset in vector_offsets::<S>(sums.len()) {
        store::<S>(load(simd, sums, offset) + load(simd, origin_sums, offset), sums, offset);
    }
}
