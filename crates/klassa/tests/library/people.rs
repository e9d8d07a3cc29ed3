//! James McCaffrey's demo: the published metrics from its trained weights, and PyTorch's metrics
//! after training from its initial weights.

use std::fs;

use klassa::{
    Activation, Classifier, Device, Mlp, Optimizer, accuracy_by_class,
    burn::tensor::{Tensor, TensorData},
};

use crate::{assert_all_close, get_external_data_path, list_devices};

struct ExpectedMetrics {
    accuracy: [f64; 2],
    cross_entropy: [f64; 2],
    confusion: [[f64; 3]; 3],
    class_accuracy: [f64; 3],
    probabilities: [f64; 3],
}

fn read_dataset(path: &str) -> (Vec<Vec<f32>>, Vec<usize>) {
    let parse_row = |line: &str| {
        let mut fields: Vec<f32> =
            line.split_whitespace().map(|field| field.parse().unwrap()).collect();
        let label = fields.pop().unwrap() as usize;
        (fields, label)
    };
    fs::read_to_string(get_external_data_path(path)).unwrap().lines().map(parse_row).unzip()
}

fn configure_mlp(device: Device) -> Mlp {
    let mlp = Mlp::layers([6, 10, 10, 3]).activation(Activation::Tanh).optimizer(Optimizer::sgd());
    mlp.learning_rate(0.01)
        .batch_size(10)
        .epochs(1000)
        .shuffle(false)
        .valid_fraction(0.0)
        .device(device)
}

fn import_model(path: &str, device: Device) -> Classifier {
    Classifier::from_pytorch(get_external_data_path(path), Activation::Tanh)
        .unwrap()
        .with_device(device)
        .unwrap()
}

fn assert_metrics_match(model: &Classifier, device: Device, expected: &ExpectedMetrics) {
    let [train, test] = ["people/train.txt", "people/test.txt"].map(read_dataset);
    let reports = [&train, &test].map(|(x, y)| model.report(x, y).unwrap());
    assert_eq!(reports.each_ref().map(|report| report.accuracy), expected.accuracy, "{device}");
    assert_all_close(
        reports.each_ref().map(|report| report.log_loss),
        expected.cross_entropy,
        2e-5,
    );
    assert_eq!(
        [0, 1, 2].map(|class_index| reports[1].confusion.row(class_index)),
        expected.confusion
    );
    let person = [[-1.0, 0.30, 0.0, 0.0, 1.0, 0.5]];
    assert_all_close(model.predict_proba(&person).unwrap(), expected.probabilities, 6e-5);

    let (logits, device) = (model.predict_logit(&test.0).unwrap(), device.burn().unwrap());
    let logits = Tensor::from_data(TensorData::new(logits.into_iter().collect(), [40, 3]), &device);
    let class_accuracies =
        accuracy_by_class(logits, Tensor::from_data(&test.1[..], &device)).unwrap();
    assert_eq!(class_accuracies, reports[1].class_accuracy);
    assert_all_close(class_accuracies.into_iter().flatten(), expected.class_accuracy, 5e-5);
}

#[test]
#[ignore = "needs KLASSA_DATA"]
fn reference_weights_reproduce_published_metrics() {
    let published_metrics = ExpectedMetrics {
        accuracy: [0.815, 0.75],
        cross_entropy: [0.51518, 0.96648],
        confusion: [[6.0, 4.0, 1.0], [1.0, 13.0, 0.0], [2.0, 2.0, 11.0]],
        class_accuracy: [0.5455, 0.9286, 0.7333],
        probabilities: [0.6905, 0.3049, 0.0047],
    };
    for device in list_devices() {
        assert_metrics_match(
            &import_model("people/trained.safetensors", device),
            device,
            &published_metrics,
        );
    }
}

#[test]
#[ignore = "needs KLASSA_DATA"]
fn training_from_reference_initialization_matches_pytorch() {
    let pytorch_metrics = ExpectedMetrics {
        accuracy: [0.795, 0.75],
        cross_entropy: [0.51839, 0.98216],
        confusion: [[6.0, 4.0, 1.0], [2.0, 12.0, 0.0], [2.0, 1.0, 12.0]],
        class_accuracy: [0.5455, 0.8571, 0.8],
        probabilities: [0.7583, 0.2388, 0.0028],
    };
    let (x, y) = read_dataset("people/train.txt");
    for device in list_devices() {
        let initial_model = import_model("people/initial.safetensors", device);
        assert_metrics_match(
            &configure_mlp(device).start_from(&initial_model).fit(&x, &y).unwrap(),
            device,
            &pytorch_metrics,
        );
    }
}
