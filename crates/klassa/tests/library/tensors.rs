use klassa::{
    Confusion, accuracy_by_class,
    burn::tensor::{DType, Int, Tensor, TensorData},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{assert_error_contains, list_devices};

#[test]
fn accuracy_by_class_returns_recall_or_none_for_absent_class() {
    for device in list_devices().map(|device| device.burn().unwrap()) {
        let logits =
            [[2.0, 2.0, 0.0], [0.0, 1.0, 3.0], [f32::NEG_INFINITY, 1.0, 1.0], [-5.0, -4.0, -9.0]];
        let (logits, labels) =
            (Tensor::from_data(logits, &device), Tensor::from_data([0, 0, 1, 1], &device));
        assert_eq!(accuracy_by_class(logits, labels).unwrap(), [Some(0.5), Some(1.0), None]);
    }
}

#[test]
fn confusion_from_tensors_matches_confusion_from_labels() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for (row_count, class_count) in [(1, 2), (257, 7), (3000, 40)] {
        // Only four distinct logit values, so that ties are frequent.
        let logits: Vec<_> =
            (0..row_count * class_count).map(|_| f32::from(rng.random_range(0..4u8))).collect();
        let true_labels: Vec<_> =
            (0..row_count).map(|_| rng.random_range(0..class_count)).collect();
        let find_argmax = |row: &[f32]| {
            row.iter().position(|logit| row.iter().all(|other| logit >= other)).unwrap()
        };
        let predicted: Vec<_> = logits.chunks(class_count).map(find_argmax).collect();
        let expected = Confusion::from_labels(&true_labels, &predicted, None, class_count).unwrap();
        for device in list_devices().map(|device| device.burn().unwrap()) {
            let logits = Tensor::from_data(
                TensorData::new(logits.clone(), [row_count, class_count]),
                &device,
            );
            let labels = Tensor::<1, Int>::from_data(&true_labels[..], &device);
            assert_eq!(
                Confusion::from_tensors(logits.clone(), labels.clone(), None).unwrap(),
                expected
            );
            for dtype in [DType::U8, DType::U32, DType::I64]
                .into_iter()
                .filter(|&dtype| device.supports_dtype(dtype))
            {
                assert_eq!(
                    Confusion::from_tensors(logits.clone(), labels.clone().cast(dtype), None)
                        .unwrap(),
                    expected
                );
            }
        }
    }
}

#[test]
fn invalid_tensors_return_error_with_location() {
    for device in list_devices().map(|device| device.burn().unwrap()) {
        let compute_class_accuracy = |logits: [[f32; 2]; 3], labels: &[i32]| {
            accuracy_by_class(
                Tensor::from_data(logits, &device),
                Tensor::from_data(labels, &device),
            )
        };
        let valid_logits = [[0.0, 1.0]; 3];
        assert_error_contains(
            compute_class_accuracy(valid_logits, &[0, 2, 5]),
            "row 1: label 2 is out of range for 2 classes",
        );
        assert_error_contains(
            compute_class_accuracy(valid_logits, &[0, 1, -1]),
            "row 2: label -1 is out of range",
        );
        assert_error_contains(compute_class_accuracy(valid_logits, &[0, 1]), "3 rows but 2 labels");
        assert_error_contains(
            compute_class_accuracy([[0.0, 1.0], [0.0, f32::NAN], [0.0, 1.0]], &[0, 1, 1]),
            "row 1: a logit is not finite",
        );
    }
}
