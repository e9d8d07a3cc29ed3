//! Tests of the cross-entropy, softmax and argmax kernels.

use super::*;

/// Scores a pass of two batches, with the calibrated loss.
pub fn run_cross_entropy(
    executor: &mut Executor,
    operands: &mut Operands,
    [row_count, _, class_count]: [usize; 3],
) -> Vec<Matrix> {
    let (row_indices, mut results): (Vec<_>, _) = ((0..2 * row_count).rev().collect(), Vec::new());
    let (member_count, device) = (operands.members.len(), operands.device.clone());
    let scores = &mut ScoreAccumulator::new(
        executor,
        &device,
        member_count,
        [row_count, class_count],
        Some(2 * row_count),
    );
    // Ordinary logits, logits below the zeros of the padding, and saturated ones.
    for (range, smoothing) in [(-3.0..3.0, 0.2), (-203.0..-200.0, 0.0), (-1e4..1e4, 0.0)] {
        let labels = operands.generate_indices(2 * row_count, class_count);
        let weights = operands.generate_values(0.1..3.0, 2 * row_count);
        for batch_rows in row_indices.chunks(row_count) {
            let targets =
                labels.iter().zip(weights.chunks(2 * row_count)).map(|(labels, weights)| {
                    let weights = (smoothing > 0.0).then_some(weights);
                    TargetSelection { labels, weights, rows: batch_rows }
                });
            let logits = operands.generate_uniform(range.clone(), [row_count, class_count]);
            let mut delta = operands.generate_matrix([row_count, class_count]);
            executor.score_logits(&logits, targets, smoothing, &mut delta, scores).unwrap();
            results.push(delta);
        }
        let members = ScoreAccumulator::take_scores([&mut *scores]).unwrap().remove(0);
        let selectors: [fn(&PassScores) -> Vec<f64>; 3] = [
            |scores| scores.class_weights.concat(),
            |scores| vec![scores.label_loss, scores.uniform_loss],
            |scores| vec![1.0, scores.calibrated_loss.unwrap()],
        ];
        for select in selectors {
            let values: Vec<_> =
                members.iter().flat_map(select).map(|value| value as f32).collect();
            results.push(operands.create_matrix(&values, 2));
        }
    }
    results
}

#[test]
fn cross_entropy_matches_reference() {
    assert_cpu_matches_reference(run_cross_entropy);
}

#[test]
fn softmax_and_argmax_match_reference() {
    let mut operands = Operands::new(&list_cpu_devices()[0], true);
    for [row_count, _, class_count] in list_shapes() {
        let logits = operands.generate_uniform(-50.0..50.0, [row_count, class_count]);
        let mut actual = logits.to_vec().unwrap();
        softmax_rows(&mut actual, class_count);
        let expected =
            tensor::activation::softmax(logits.to_tensor(), 1).try_into_vec_as().unwrap();
        assert_close(&actual, &expected, &format!("{row_count} × {class_count}"));

        // Rounding creates ties.
        let mut logits: Vec<_> =
            logits.to_vec().unwrap().iter().map(|logit| (logit / 10.0).round()).collect();
        let find_argmax = |row: &[f32]| {
            row.iter().position(|candidate| row.iter().all(|logit| logit <= candidate))
        };
        logits[class_count - 1] = f32::NAN;
        let expected = logits
            .chunks(class_count)
            .map(|row| find_argmax(row).map_or(u32::MAX, |candidate| candidate as u32));
        let mut class_indices = vec![0; row_count];
        argmax_rows(&logits, class_count, &mut class_indices);
        assert!(class_indices.into_iter().eq(expected), "{row_count} × {class_count}");
    }
}

#[test]
fn ties_resolve_to_lowest_class_index_on_every_backend() {
    for adapter in Device::available() {
        let device = adapter.device.burn().unwrap();
        let mut row = [0.0; 20];
        (row[2], row[3], row[19]) = (1.0, 1.0, 1.0);
        let (logits, mut delta) =
            (Matrix::new(&row, 20, &device), Matrix::zeros(1, [1, 20], &device));
        let mut executor = Executor::new(&device, None, false);
        let mut scores = ScoreAccumulator::new(&executor, &device, 1, [1, 20], None);
        let labels = [0, 2, 3, 19];
        for label in labels {
            let targets = [TargetSelection { labels: &[label], weights: None, rows: &[0] }];
            executor
                .score_logits(&logits, targets.into_iter(), 0.0, &mut delta, &mut scores)
                .unwrap();
        }
        let scores = &ScoreAccumulator::take_scores([&mut scores]).unwrap()[0][0];
        let correct_weights = labels.map(|label| scores.class_weights[label as usize][1]);
        assert_eq!(correct_weights, [0.0, 1.0, 0.0, 0.0], "{adapter:?}");
    }
}
