//! A checkpoint resumes only the fit that wrote it.

use std::{fs, ops::ControlFlow, path::Path, thread, time::Duration};

use klassa::{Classifier, DataFile, Epoch, Fit, Mlp, Result};
use safetensors::SafeTensors;

/// Returns a fit that writes a checkpoint after epoch 1 and then stops.
fn stop_at_first_checkpoint<'a>(settings: &Mlp, checkpoint_path: &Path) -> Fit<'a> {
    settings.checkpoint(checkpoint_path).on_epoch(|_| {
        // Exceeds the delay before the first checkpoint.
        thread::sleep(Duration::from_millis(250));
        ControlFlow::Break(())
    })
}

/// Returns a fit that resumes from `checkpoint_path`, and panics if it repeats epoch 1.
fn resume_after_first_epoch<'a>(settings: &Mlp, checkpoint_path: &Path) -> Fit<'a> {
    Fit::from(settings).resume(checkpoint_path).on_epoch(|epoch: &Epoch| {
        assert_ne!(epoch.number, 1, "training restarted instead of resuming");
        ControlFlow::Continue(())
    })
}

fn read_metadata_value(checkpoint_path: &Path, key: &str) -> String {
    let (_, header) = SafeTensors::read_metadata(&fs::read(checkpoint_path).unwrap()).unwrap();
    header.metadata().as_ref().unwrap()[key].clone()
}

/// Asserts that the two checkpoints differ in `fit_full` but not in `fit`.
fn assert_only_full_fingerprint_differs(checkpoint_paths: [&Path; 2]) {
    let [base_hashes, full_hashes] =
        ["fit", "fit_full"].map(|key| checkpoint_paths.map(|path| read_metadata_value(path, key)));
    assert_eq!(base_hashes[0], base_hashes[1]);
    assert_ne!(full_hashes[0], full_hashes[1]);
}

fn assert_fingerprint_mismatch(result: Result<Classifier>) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains("checkpoint fingerprint mismatch"), "{message}");
}

/// Writes a LIBSVM file that exceeds a 1 MB memory budget. Its last row has `last_value`.
fn write_streamed_file(path: &Path, last_value: u32) -> DataFile {
    let rows = "0 1:1\n1 2:1\n".repeat(20_000);
    fs::write(path, format!("{rows}1 2:{last_value}\n")).unwrap();
    DataFile::new(path)
}

#[test]
fn resume_rejects_change_in_last_shard() {
    let directory = tempfile::tempdir().unwrap();
    let [original_path, changed_path] =
        ["original", "changed"].map(|name| directory.path().join(name));
    let original_file = write_streamed_file(&original_path.with_extension("svm"), 1);
    let changed_file = write_streamed_file(&changed_path.with_extension("svm"), 2);
    // Without shuffling or validation rows, the last row is in the last shard.
    let settings = Mlp::linear().epochs(2).memory(1).shuffle(false).valid_fraction(0.0);
    stop_at_first_checkpoint(&settings, &original_path).fit_file(&original_file).unwrap();
    stop_at_first_checkpoint(&settings, &changed_path).fit_file(&changed_file).unwrap();
    assert_only_full_fingerprint_differs([&original_path, &changed_path]);

    let resume = |file| resume_after_first_epoch(&settings, &original_path).fit_file(file);
    assert_fingerprint_mismatch(resume(&changed_file));
    let expected = settings.fit_file(&original_file).unwrap().to_bytes().unwrap();
    assert!(resume(&original_file).unwrap().to_bytes().unwrap() == expected);
}

#[test]
fn resume_rejects_different_warm_start_model() {
    let directory = tempfile::tempdir().unwrap();
    let [original_path, changed_path] =
        ["original", "changed"].map(|name| directory.path().join(name));
    let (x, y) = ([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]);
    let settings = Mlp::hidden([3]).epochs(3).valid_fraction(0.0);
    let [original_model, changed_model] =
        [1, 2].map(|seed| settings.clone().seed(seed).fit(&x, &y).unwrap());
    for (model, path) in [(&original_model, &original_path), (&changed_model, &changed_path)] {
        stop_at_first_checkpoint(&settings, path).start_from(model).fit(&x, &y).unwrap();
    }
    assert_only_full_fingerprint_differs([&original_path, &changed_path]);

    let resume = |model: &Classifier| {
        resume_after_first_epoch(&settings, &original_path).start_from(model).fit(&x, &y)
    };
    assert_fingerprint_mismatch(resume(&changed_model));
    let reloaded_model = Classifier::from_bytes(&original_model.to_bytes().unwrap()).unwrap();
    let expected = settings.start_from(&original_model).fit(&x, &y).unwrap().to_bytes().unwrap();
    assert!(resume(&reloaded_model).unwrap().to_bytes().unwrap() == expected);
}
