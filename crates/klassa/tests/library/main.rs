//! Integration tests of the public API, on every compiled backend.

mod allocation;
mod checkpoints;
mod comparisons;
mod custom_module;
mod decisions;
mod defaults;
mod distillation;
mod evaluation;
mod explanations;
mod export;
mod gradients;
mod held_out_scores;
mod invalid_input;
mod model_file;
mod people;
mod reference;
mod search;
mod segments;
mod sparse;
mod streaming;
mod tables;
mod target_encoding;
mod tensors;
mod text;
mod training;
mod training_control;
mod weights;
mod wide_tables;

use klassa::{Classifier, Device, Table};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Returns every compiled backend. A backend that cannot be opened fails the test; none is skipped.
fn list_devices() -> impl Iterator<Item = Device> {
    let enabled_features =
        [cfg!(feature = "flex"), cfg!(feature = "ndarray"), cfg!(feature = "wgpu")];
    [Device::Flex, Device::NdArray, Device::Wgpu]
        .into_iter()
        .zip(enabled_features)
        .filter_map(|(device, is_enabled)| is_enabled.then_some(device))
}

/// Generates three clusters centred on the unit vectors, sorted by class. They overlap when
/// `spread` is at least 0.5.
fn generate_blobs(row_count: usize, spread: f32) -> (Vec<[f32; 3]>, Vec<usize>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    let y: Vec<_> = (0..row_count).map(|row_index| 3 * row_index / row_count).collect();
    let mut sample_point =
        |class| [0, 1, 2].map(|axis| f32::from(axis == class) + rng.random_range(-spread..spread));
    (y.iter().map(|&class| sample_point(class)).collect(), y)
}

#[track_caller]
fn assert_all_close<A: Into<f64>, B: Into<f64>>(
    actual: impl IntoIterator<Item = A>,
    expected: impl IntoIterator<Item = B>,
    tolerance: f64,
) {
    let actual: Vec<f64> = actual.into_iter().map(Into::into).collect();
    let expected: Vec<f64> = expected.into_iter().map(Into::into).collect();
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= tolerance,
            "index {index}: expected {expected} ± {tolerance}, got {actual}"
        );
    }
}

#[track_caller]
fn assert_error_contains<T>(result: Result<T, impl std::fmt::Display>, expected: &str) {
    let message = result.err().expect("the result should be an error").to_string();
    assert!(message.contains(expected), "{message:?} does not contain {expected:?}");
}

/// Resolves `path` relative to the `KLASSA_DATA` directory.
fn get_external_data_path(path: &str) -> std::path::PathBuf {
    std::path::Path::new(
        &std::env::var_os("KLASSA_DATA").expect("KLASSA_DATA should be set to a directory"),
    )
    .join(path)
}

/// Concatenates the values of all parameters of `model`.
fn flatten_parameters(model: &Classifier) -> Vec<f32> {
    model.params().unwrap().into_iter().flat_map(|param| param.values).collect()
}

/// Generates numeric and categorical columns. The label is a noisy function of `wave` and `shop`.
fn generate_mixed_table(row_count: usize) -> (Table, Vec<&'static str>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    let samples: Vec<(f64, u32, f64)> = (0..row_count)
        .map(|_| (rng.random_range(0.0..9.0), rng.random_range(0..40), rng.random()))
        .collect();
    let compute_label = |&(wave, shop, noise_sample): &(f64, u32, f64)| match shop % 4 {
        _ if noise_sample < 0.05 => "low",
        0 => "shut",
        _ => ["low", "high"][usize::from(wave.sin() > 0.0)],
    };
    let table = Table::new()
        .numbers("wave", samples.iter().map(|sample| sample.0))
        .and_then(|table| {
            table.words("shop", samples.iter().map(|sample| format!("s{}", sample.1)))
        })
        .and_then(|table| {
            table.numbers(
                "noise",
                (0..row_count).map(|row_index| {
                    if row_index % 9 == 0 { f64::NAN } else { (row_index * 37 % 11) as f64 }
                }),
            )
        })
        .and_then(|table| {
            table.words(
                "tint",
                (0..row_count).map(|row_index| ["red", "Red", "green", "blue"][row_index * 7 % 4]),
            )
        });
    (table.unwrap(), samples.iter().map(compute_label).collect())
}

/// Scores the final weights of `model` on the rows that it held out.
fn score_held_out_rows<M: klassa_model::Model>(
    model: &Classifier<M>,
    x: &[[f32; 3]],
    y: &[usize],
) -> klassa::Report {
    let (x, y): (Vec<_>, Vec<_>) =
        model.held_out().unwrap().row_indices.iter().map(|&row| (x[row], y[row])).unzip();
    model.report(&x, &y).unwrap()
}

/// An epoch callback that stops training once the minimum checkpoint interval has elapsed.
fn stop_after_checkpoint(_: &klassa::Epoch) -> std::ops::ControlFlow<()> {
    std::thread::sleep(std::time::Duration::from_millis(250));
    std::ops::ControlFlow::Break(())
}
