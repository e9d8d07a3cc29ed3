use std::fs;

use klassa::{Classifier, Mlp, Table};

use crate::{assert_all_close, assert_error_contains, generate_blobs, list_devices};

fn generate_table() -> (Table, Vec<&'static str>) {
    let (x, y) = generate_blobs(40, 1.0);
    let sizes = x.iter().map(|row| if row[0] > 1.5 { f64::NAN } else { f64::from(row[1]) / 3.0 });
    let colors = x.iter().map(|row| ["red", "grün", "a\"b"][(row[2].abs() * 9.0) as usize % 3]);
    let table = Table::new().numbers("size", sizes).unwrap().words("tint", colors).unwrap();
    (table, y.iter().map(|&class| ["x", "y", "z"][class]).collect())
}

#[test]
fn reloaded_model_predictions_are_bit_identical() {
    let ((x, y), output_directory) = (generate_table(), tempfile::tempdir().unwrap());
    let (first_path, second_path) =
        (output_directory.path().join("first"), output_directory.path().join("second"));
    for device in list_devices() {
        let model = Mlp::hidden([5]).epochs(2).device(device).fit(&x, &y).unwrap();
        model.save(&first_path).unwrap();
        let loaded = Classifier::load_on(&first_path, device).unwrap();
        let compute_logit_bits =
            |model: &Classifier| model.predict_logit(&x).unwrap().mapv(f32::to_bits);
        assert_eq!(compute_logit_bits(&loaded), compute_logit_bits(&model), "{device}");
        assert_eq!(
            (loaded.classes(), loaded.columns(), loaded.history()),
            (model.classes(), model.columns(), model.history())
        );

        let cpu_model = Classifier::load(&first_path).unwrap();
        assert_all_close(
            cpu_model.predict_proba(&x).unwrap(),
            model.predict_proba(&x).unwrap(),
            1e-5,
        );
        cpu_model.save(&second_path).unwrap();
        assert_eq!(
            fs::read(&first_path).unwrap(),
            fs::read(&second_path).unwrap(),
            "the saved bytes must not depend on the device"
        );
    }
}

#[test]
fn load_detects_bit_flip_or_truncation_at_every_offset() {
    let ((x, y), output_directory) = (generate_table(), tempfile::tempdir().unwrap());
    let path = output_directory.path().join("model");
    Mlp::hidden([2]).epochs(1).fit(&x, &y).unwrap().save(&path).unwrap();
    let original_bytes = fs::read(&path).unwrap();
    for offset in 0..original_bytes.len() {
        let mut flipped_bytes = original_bytes.clone();
        flipped_bytes[offset] ^= 1 << (offset % 8);
        for corrupted_bytes in [&flipped_bytes[..], &original_bytes[..offset]] {
            fs::write(&path, corrupted_bytes).unwrap();
            assert_error_contains(Classifier::load(&path), &path.display().to_string());
        }
    }
}

#[test]
fn load_error_identifies_unsupported_file_type() {
    let ((x, y), output_directory) = (generate_table(), tempfile::tempdir().unwrap());
    let path = output_directory.path().join("model");
    Mlp::hidden([2]).epochs(1).fit(&x, &y).unwrap().save(&path).unwrap();
    let mut future_version_bytes = fs::read(&path).unwrap();
    let key = br#""format_version":"2"#;
    let offset = future_version_bytes.windows(key.len()).position(|bytes| bytes == key).unwrap();
    future_version_bytes[offset + key.len() - 1] = b'9';
    let cases = [
        (&future_version_bytes[..], "format version 9"),
        (b"\x02\0\0\0\0\0\0\0{}", "a safetensors file, but not a Klassa model"),
        (b"sex,age,state\nF,24,michigan\n", "not a Klassa model"),
    ];
    for (bytes, expected) in cases {
        fs::write(&path, bytes).unwrap();
        assert_error_contains(Classifier::load(&path), expected);
    }
}

#[cfg(unix)]
#[test]
fn save_replaces_file_atomically_and_follows_symlink() {
    use std::io::Read;

    let ((x, y), output_directory) = (generate_table(), tempfile::tempdir().unwrap());
    let (path, symlink_path) =
        (output_directory.path().join("model"), output_directory.path().join("link"));
    fs::write(&path, "the old model").unwrap();
    std::os::unix::fs::symlink(&path, &symlink_path).unwrap();
    let (mut reader, mut old_contents) = (fs::File::open(&path).unwrap(), String::new());

    let model = Mlp::hidden([2]).epochs(1).fit(&x, &y).unwrap();
    model.save(&symlink_path).unwrap();
    reader.read_to_string(&mut old_contents).unwrap();
    assert_eq!(old_contents, "the old model", "save must not modify the old file in place");
    assert!(symlink_path.is_symlink() && Classifier::load(&path).is_ok());
    assert_error_contains(model.save(output_directory.path().join("absent/model")), "absent/model");
    assert_eq!(fs::read_dir(&output_directory).unwrap().count(), 2);
}
