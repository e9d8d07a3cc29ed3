//! Resuming from checkpoints, and compatibility with the fixtures of each format version.

use std::{
    fs,
    ops::ControlFlow,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use klassa::{Classifier, Effort, Epoch, Fit, Mlp, Schedule, Stop, Table};

use crate::{assert_all_close, assert_error_contains, generate_mixed_table, list_devices};

/// Trains through epoch `last_epoch`, leaving its checkpoint at `path`.
fn train_until_checkpoint(mlp: &Mlp, last_epoch: usize, path: &Path, x: &Table, y: &[&str]) {
    let stop_after_delay = |epoch: &Epoch| match epoch.number == last_epoch {
        true => crate::stop_after_checkpoint(epoch),
        false => ControlFlow::Continue(()),
    };
    mlp.checkpoint(path).on_epoch(stop_after_delay).fit(x, y).unwrap();
}

#[test]
fn resumed_training_is_bit_identical_to_uninterrupted_training() {
    let ((x, y), directory) = (generate_mixed_table(150), tempfile::tempdir().unwrap());
    let plain_mlp = Mlp::hidden([8])
        .hidden_dropout(0.2)
        .learning_rate(0.3)
        .schedule(Schedule::Plateau { factor: 0.5, patience: 0 });
    let ensembles = list_devices().map(|device| Mlp::default().effort(Effort::Fast).device(device));
    for (index, mlp) in
        [plain_mlp.clone(), plain_mlp.valid_fraction(0.0)].into_iter().chain(ensembles).enumerate()
    {
        let (mlp, path, mut first_epoch) =
            (mlp.epochs(8), directory.path().join(index.to_string()), None);
        train_until_checkpoint(&mlp, 4, &path, &x, &y);
        let completed_epoch_count = Classifier::load(&path).unwrap().history().epochs.len();
        let record_first_epoch = |epoch: &Epoch| {
            first_epoch.get_or_insert(epoch.number);
            ControlFlow::Continue(())
        };
        let resumed = Fit::from(&mlp.clone().threads(1))
            .resume(&path)
            .on_epoch(record_first_epoch)
            .fit(&x, &y)
            .unwrap();
        assert!(
            first_epoch == Some(completed_epoch_count + 1)
                && resumed.to_bytes().unwrap() == mlp.fit(&x, &y).unwrap().to_bytes().unwrap()
        );

        assert_error_contains(
            Fit::from(&mlp.clone().seed(1)).resume(&path).fit(&x, &y),
            "other data or other settings",
        );
        let reversed_labels: Vec<_> = y.iter().rev().copied().collect();
        assert_error_contains(
            Fit::from(&mlp).resume(&path).fit(&x, &reversed_labels),
            "other data or other settings",
        );
        resumed.save(&path).unwrap();
        assert_error_contains(mlp.checkpoint(&path).fit(&x, &y), "a model, and not a checkpoint");
    }
}

#[test]
fn interrupt_flag_stops_training() {
    let ((x, y), interrupt_flag) = (generate_mixed_table(150), Arc::new(AtomicBool::new(false)));
    let set_interrupt_flag = |epoch: &Epoch| {
        interrupt_flag.store(epoch.number == 3, Ordering::Relaxed);
        ControlFlow::Continue(())
    };
    let model = Mlp::hidden([8])
        .on_epoch(set_interrupt_flag)
        .interrupt(interrupt_flag.clone())
        .fit(&x, &y)
        .unwrap();
    assert_eq!((model.history().stop, model.history().epochs.len()), (Stop::Requested, 4));
}

fn get_fixture_path(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The fixtures are never regenerated: every later version must read them.
#[test]
fn format_1_fixtures_load_and_resume() {
    let table = Table::from_csv(get_fixture_path("rows.csv")).unwrap();
    let read_expected_probabilities = |name: &str| -> Vec<f32> {
        let text = fs::read_to_string(get_fixture_path(name)).unwrap();
        text.lines()
            .skip(1)
            .flat_map(|line| line.split(',').skip(1))
            .map(|cell| cell.parse().unwrap())
            .collect()
    };
    let model = Classifier::load(get_fixture_path("format-1.klassa")).unwrap();
    assert_all_close(
        model.predict_proba(&table).unwrap(),
        read_expected_probabilities("format-1.csv"),
        1e-5,
    );

    let (directory, data) =
        (tempfile::tempdir().unwrap(), klassa::Dataset::new(table, "kind").unwrap());
    let checkpoint_path = directory.path().join("checkpoint");
    fs::copy(get_fixture_path("format-1.checkpoint"), &checkpoint_path).unwrap();
    let mlp = Mlp::hidden([4]).activation(klassa::Activation::Tanh).epochs(6);
    let resumed = Fit::from(&mlp).resume(&checkpoint_path).fit(&data.x, &data.y).unwrap();
    assert_eq!(
        resumed.history().epochs[..3],
        Classifier::load(get_fixture_path("format-1.checkpoint")).unwrap().history().epochs
    );
    assert_all_close(
        resumed.predict_proba(&data.x).unwrap(),
        read_expected_probabilities("format-1-resumed.csv"),
        1e-5,
    );
}

#[test]
fn checkpoint_of_another_fit_is_kept_under_another_name() {
    let ((x, y), directory) = (generate_mixed_table(150), tempfile::tempdir().unwrap());
    let (mlp, path) = (Mlp::hidden([8]).epochs(8), directory.path().join("checkpoint"));
    let starting_models = [0, 1].map(|seed| mlp.clone().seed(seed).fit(&x, &y).unwrap());
    let start_fit = |index: usize| mlp.start_from(&starting_models[index]);
    start_fit(0).checkpoint(&path).on_epoch(crate::stop_after_checkpoint).fit(&x, &y).unwrap();
    let original_bytes = fs::read(&path).unwrap();
    assert_error_contains(start_fit(1).resume(&path).fit(&x, &y), "other data or other settings");
    let (model, moved_path) =
        (start_fit(1).checkpoint(&path).fit(&x, &y).unwrap(), path.with_extension("1"));
    assert!(fs::read(&moved_path).unwrap() == original_bytes);
    assert!(model.notices().contains(&klassa::Notice::CheckpointMoved { path: moved_path }));
    assert!(model.to_bytes().unwrap() == start_fit(1).fit(&x, &y).unwrap().to_bytes().unwrap());
}

#[test]
fn unwritable_checkpoint_does_not_stop_training() {
    let ((x, y), directory) = (generate_mixed_table(150), tempfile::tempdir().unwrap());
    let delay_first_epoch = |epoch: &Epoch| {
        std::thread::sleep(Duration::from_millis(if epoch.number == 1 { 250 } else { 0 }));
        ControlFlow::Continue(())
    };
    let fit = Mlp::hidden([8]).epochs(4).checkpoint(directory.path().join("absent/checkpoint"));
    let model = fit.on_epoch(delay_first_epoch).fit(&x, &y).unwrap();
    assert_eq!(model.history().epochs.len(), 4);
    assert!(
        model
            .notices()
            .iter()
            .any(|notice| matches!(notice, klassa::Notice::CheckpointFailed { .. }))
    );
}
