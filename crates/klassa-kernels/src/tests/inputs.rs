//! Tests of row gathering, dropout, embeddings and matrix storage.

use super::{
    dense::{ADAM, vary_step},
    *,
};

pub fn run_gather(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, input_count, _]: [usize; 3],
) -> Vec<Matrix> {
    let column_counts @ [_, category_count] = [input_count, row_count % 3];
    let values: Vec<_> = (0..9 * input_count).map(|index| index as f32).collect();
    // `f32` cannot represent these.
    let categories: Vec<_> =
        (0..9 * category_count as u32).map(|index| (1 << 30) + index).collect();
    let to_rows = |indices: Vec<u32>| indices.into_iter().map(|row| row as usize).collect();
    let member_rows: Vec<Vec<_>> =
        operands.generate_indices(row_count, 9).into_iter().map(to_rows).collect();
    // On a GPU, even row counts upload from the host, and odd ones use three resident chunks.
    #[cfg(feature = "wgpu")]
    let resident = ResidentRows::allocate_chunks(
        9,
        column_counts,
        4 * (input_count + category_count) + 1,
        &operands.device,
    )
    .filter(|_| row_count % 2 == 1)
    .inspect(|resident| {
        resident.write_rows(5, &values[5 * input_count..], &categories[5 * category_count..]);
        resident.write_rows(0, &values[..5 * input_count], &categories[..5 * category_count]);
    });
    #[cfg(not(feature = "wgpu"))]
    let resident = None;
    // Each member replaces a middle third of the values with its own.
    let (offset, count) = (input_count / 3, input_count / 3);
    let member_overrides: Vec<Vec<_>> = (operands.members.clone())
        .map(|member| (0..9 * count).map(|index| -((member + index) as f32)).collect())
        .collect();
    let mut indices = CategoryIndices::default();
    let [without_dropout, with_dropout] = [0.0, 0.4].map(|probability| {
        let mut batch = operands.generate_matrix([2, input_count]);
        let selections = operands.members.clone().zip(&member_rows).zip(&member_overrides).map(
            |((member, rows), overrides)| RowSelection {
                overrides: ValueOverrides { offset, count, values: overrides },
                values: &values,
                categories: &categories,
                rows,
                dropout: Dropout::new(probability, member as u32),
            },
        );
        executor.gather_rows(
            selections,
            resident.as_ref(),
            column_counts,
            &mut batch,
            &mut indices,
        );
        batch
    });
    let create_row = |row: usize, overrides: &[f32]| {
        let values = &values[row * input_count..][..input_count];
        [&values[..offset], &overrides[row * count..][..count], &values[offset + count..]].concat()
    };
    let expected = (member_rows.iter().zip(&member_overrides))
        .flat_map(|(rows, overrides)| rows.iter().flat_map(|&row| create_row(row, overrides)));
    assert!(without_dropout.to_vec().unwrap().into_iter().eq(expected));
    let expected =
        member_rows[0].iter().flat_map(|row| &categories[row * category_count..][..category_count]);
    indices.read_indices(|actual| assert!(actual.iter().eq(expected))).unwrap();
    vec![with_dropout]
}

pub fn run_sum_of_squares(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, input_count, _]: [usize; 3],
) -> Vec<Matrix> {
    let sum = executor.sum_squares(&operands.generate_matrix([row_count, input_count])).unwrap();
    vec![operands.create_matrix(&[sum as f32], 1)]
}

#[test]
fn gather_and_sum_of_squares_match_reference() {
    assert_cpu_matches_reference(run_gather);
    assert_cpu_matches_reference(run_sum_of_squares);
}

#[test]
fn dropout_mask_has_unit_mean_and_uncorrelated_elements() {
    let list_positions = || (0..400).flat_map(|row| (0..250).map(move |column| (row, column)));
    let [first, second] = [1, 0x5bd1_e995].map(|key| Dropout::new(0.2, key).unwrap());
    let compute_mean = |value: &dyn Fn(usize, usize) -> f32| {
        list_positions().map(|(row, column)| f64::from(value(row, column))).sum::<f64>() / 1e5
    };
    assert!(
        list_positions().all(|(row, column)| [0.0, 1.25].contains(&first.get_factor(row, column)))
    );
    let means = [
        compute_mean(&|row, column| first.get_factor(row, column)),
        compute_mean(&|row, column| {
            first.get_factor(row, column) * first.get_factor(row, column + 1)
        }),
        compute_mean(&|row, column| {
            first.get_factor(row, column) * first.get_factor(row + 1, column)
        }),
        compute_mean(&|row, column| first.get_factor(row, column) * second.get_factor(row, column)),
    ];
    assert!(means.iter().all(|mean| (mean - 1.0).abs() < 0.01), "{means:?}");
}

/// Runs the lookup, its gradients and the update of the category table.
pub fn run_embedding(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, plain_size, numeric_size]: [usize; 3],
) -> Vec<Matrix> {
    const LEVELS_PER_INPUT: usize = 11;
    let knot_count = if plain_size == 9 { 70 } else { 5 };
    let layout = EmbeddingLayout {
        plain_count: plain_size % 5 * 3,
        numeric_count: numeric_size % 7,
        categorical_count: row_count % 3,
    };
    let layout = EmbeddingLayout {
        plain_count: layout.plain_count.max(usize::from(layout.output_count() == 0)),
        ..layout
    };
    let (numeric_count, level_count) =
        (layout.plain_count + layout.numeric_count, 2 * LEVELS_PER_INPUT);
    // Some positions are exactly on the last knot.
    let mut values = operands.generate_values(0.0..1.2, row_count * numeric_count);
    values.iter_mut().for_each(|value| *value = value.min(1.0) * (knot_count - 1) as f32);
    let mut categories =
        operands.generate_indices(row_count * layout.categorical_count, LEVELS_PER_INPUT).concat();
    for (index, input) in categories.iter_mut().zip((0..layout.categorical_count).cycle()) {
        *index += (input * LEVELS_PER_INPUT) as u32;
    }
    let row_indices: Vec<_> = (0..operands.members.len() * row_count).collect();
    let selections = (row_indices.chunks(row_count)).map(|rows| RowSelection {
        overrides: ValueOverrides::default(),
        values: &values,
        categories: &categories,
        rows,
        dropout: None,
    });
    let (mut input, mut indices) =
        (operands.generate_matrix([1, numeric_count.max(1)]), CategoryIndices::default());
    executor.gather_rows(
        selections,
        None,
        [numeric_count, layout.categorical_count],
        &mut input,
        &mut indices,
    );
    let scales = operands.generate_matrix([1, layout.output_count()]);
    let knots = operands
        .generate_matrix([knot_count, NUMERIC_EMBEDDING_WIDTH * layout.numeric_count.max(1)]);
    let [mut table, mut bias] = [level_count, 1]
        .map(|row_count| operands.generate_state([row_count, CATEGORICAL_EMBEDDING_WIDTH], ADAM));
    let [mut output, gradient] =
        [(); 2].map(|()| operands.generate_matrix([row_count, layout.output_count()]));

    let member_count = operands.members.len();
    let cache = &mut EmbeddingCache::new(layout, level_count, member_count, 1, &operands.device);
    let categories = (layout.categorical_count > 0).then_some([&table[0], &bias[0]]);
    let tables = EmbeddingTables { scales: &scales, knots: &knots, categories };
    executor.embed_rows(&input, &indices, tables, cache, &mut output).unwrap();
    let categories = operands.generate_matrix([1, CATEGORICAL_EMBEDDING_WIDTH]);
    let mut gradients = EmbeddingGradients { scales: scales.clone(), knots, categories };
    executor.compute_embedding_gradients(&input, &scales, &gradient, cache, &mut gradients);

    let mut results = vec![output, gradients.scales];
    results.extend((layout.numeric_count > 0).then_some(gradients.knots));
    if layout.categorical_count > 0 {
        let [steps, bias_steps] = [0.3, 0.1]
            .map(|rate| vary_step(operands, Step { decay: 0.05, ..Step::new(ADAM, rate) }));
        let parameters = (to_parameter(&mut table, &steps), to_parameter(&mut bias, &bias_steps));
        let gradient = gradients.categories;
        executor.update_categories(&indices, &gradient, cache, parameters.0, parameters.1).unwrap();
        results.extend(table.into_iter().chain(bias).chain([gradient]));
    }
    results
}

#[test]
fn embedding_matches_reference() {
    assert_cpu_matches_reference(run_embedding);
}

#[test]
fn tensor_and_clone_are_unaffected_by_later_matrix_writes() {
    for adapter in Device::available() {
        let mut matrix = Matrix::new(&[1.0, 2.0, 3.0, 4.0], 2, &adapter.device.burn().unwrap());
        let (tensor, copy) = (matrix.to_tensor(), matrix.clone());
        matrix.write(&[5.0, 6.0]);
        assert_eq!(tensor.try_into_vec_as::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(copy.to_vec().unwrap(), [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(matrix.to_vec().unwrap(), [5.0, 6.0]);
    }
}
