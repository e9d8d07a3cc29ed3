//! Against the cases that `tests/reference/make_cases.py` stored.

use klassa::{Classifier, Device, Fit, Mlp, Tally};
use serde::Deserialize;
use serde_json::Value;

use crate::{assert_near, devices, sparse::compress, values};

#[derive(Deserialize)]
struct Training {
    x: Vec<Vec<f32>>,
    sparse_x: Vec<Vec<f32>>,
    y: Vec<usize>,
    dense: Vec<Case>,
    sparse: Case,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Case {
    settings: Value,
    weights: Option<Vec<f64>>,
    start: Vec<Vec<f32>>,
    end: Vec<Vec<f64>>,
    losses: Vec<f64>,
    rates: Vec<f64>,
}

impl Case {
    /// Twenty steps from PyTorch's initial weights.
    fn train(&self, device: Device, x: &impl klassa::AsFeatures, y: &[usize]) -> Classifier {
        let mut settings = self.settings.clone();
        settings["layers"] = [9, 4, 3].into();
        let mlp = serde_json::from_value::<Mlp>(settings).unwrap().device(device);
        let mlp = mlp.batch_size(6).epochs(5).shuffle(false).valid_fraction(0.0);
        let mut start = mlp.clone().epochs(0).fit(x, y).unwrap();
        for (param, values) in start.params().unwrap().iter().zip(&self.start) {
            start.set_param(&param.name, values).unwrap();
        }
        self.weights
            .iter()
            .fold(mlp.start_from(&start), |fit, w| Fit::weights(fit, w))
            .fit(x, y)
            .unwrap()
    }
}

fn training() -> Training {
    serde_json::from_str(include_str!("../reference/training.json")).unwrap()
}

#[test]
fn optimisers_schedules_penalties_and_activations_follow_pytorch() {
    let Training { x, y, dense, .. } = training();
    for (device, case) in devices().flat_map(|device| dense.iter().map(move |case| (device, case)))
    {
        println!("{} on {device}", case.settings);
        let model = case.train(device, &x, &y);
        let epochs = &model.history().epochs;
        assert_near(values(&model), case.end.concat(), 2e-5);
        assert_near(epochs.iter().map(|epoch| epoch.train.loss), case.losses.clone(), 2e-5);
        assert_near(epochs.iter().map(|epoch| epoch.learning_rate), case.rates.clone(), 1e-12);
    }
}

#[test]
fn sparse_rows_follow_pytorchs_sparse_adam() {
    let Training { sparse_x, y, sparse, .. } = training();
    // SparseAdam leaves the bias correction out of epsilon, which shows in the smallest gradients.
    for device in devices() {
        assert_near(
            values(&sparse.train(device, &compress(&sparse_x), &y)),
            sparse.end.concat(),
            1e-4,
        );
    }
}

#[test]
fn every_score_equals_scikit_learns() {
    #[derive(Deserialize)]
    struct Scored {
        logits: Vec<Vec<f32>>,
        labels: Vec<u32>,
        weights: Option<Vec<f64>>,
        scores: serde_json::Map<String, Value>,
    }
    fn numbers(value: &Value) -> Vec<f64> {
        // No score is ever −9, so it can stand for none.
        value.as_array().map_or(vec![value.as_f64().unwrap_or(-9.0)], |all| {
            all.iter().flat_map(numbers).collect()
        })
    }
    let file: Value = serde_json::from_str(include_str!("../reference/scores.json")).unwrap();
    for case in Vec::<Scored>::deserialize(&file["cases"]).unwrap() {
        let mut tally =
            Tally::new((0..case.logits[0].len()).map(|class| class.to_string()).collect());
        tally.add(&case.logits.concat(), &case.labels, case.weights.as_deref()).unwrap();
        let report = serde_json::to_value(tally.report().unwrap()).unwrap();
        for (name, expected) in &case.scores {
            println!("{name}");
            assert_near(numbers(&report[name]), numbers(expected), 1e-6);
        }
    }
}
