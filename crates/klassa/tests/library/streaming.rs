//! Training on files that exceed the `memory` limit.

use std::fmt::Write;

use klassa::{Activation, ClassWeight, DataFile, Effort, Mlp};

use crate::{assert_all_close, flatten_parameters, generate_blobs, list_devices};

const ROW_COUNT: usize = 30_000;

/// Writes clustered data sorted by class, with each line formatted by `format_line`.
fn write_sorted_file(
    header: &str,
    format_line: fn([f32; 3], usize) -> String,
) -> tempfile::NamedTempFile {
    let ((x, y), file, mut text) = (
        generate_blobs(ROW_COUNT, 0.9),
        tempfile::NamedTempFile::new().unwrap(),
        String::from(header),
    );
    x.into_iter()
        .zip(y)
        .for_each(|(row, class)| writeln!(text, "{}", format_line(row, class)).unwrap());
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn streaming_sorted_file_matches_in_memory_accuracy() {
    let csv_file =
        write_sorted_file("a,b,c,y\n", |[a, b, c], class| format!("{a},{b},{c},{class}"));
    let libsvm_file =
        write_sorted_file("", |[a, b, c], class| format!("{class} 1:{a} 2:{b} 5:{c}"));
    for (path, mlp) in [
        (&csv_file, Mlp::default().effort(Effort::Fast).epochs(2)),
        (&libsvm_file, Mlp::hidden([16]).learning_rate(0.005).epochs(3)),
    ] {
        let file = DataFile::new(path).target("y");
        let (data, [in_memory_model, streamed_model]) = (
            file.read().unwrap(),
            [1000, 1].map(|megabytes| mlp.clone().memory(megabytes).fit_file(&file).unwrap()),
        );
        let validation_report = streamed_model.validation_report().unwrap();
        assert!(
            validation_report.rows < 2000 && streamed_model.choices().unwrap().rows == ROW_COUNT
        );
        assert_eq!(streamed_model.members(), in_memory_model.members());
        let [expected, actual] =
            [&in_memory_model, &streamed_model].map(|model| model.score(&data.x, &data.y).unwrap());
        assert!(
            actual > expected - 0.005,
            "streamed accuracy {actual}, in-memory accuracy {expected}"
        );
        let predicted = streamed_model.predict(&data.x).unwrap();
        assert!(validation_report.mistakes.iter().all(|mistake| (
            mistake.truth,
            mistake.predicted
        ) == (
            3 * mistake.row / ROW_COUNT,
            predicted[mistake.row]
        )));
        assert!(
            streamed_model.to_bytes().unwrap()
                == mlp.memory(1).threads(1).fit_file(&file).unwrap().to_bytes().unwrap()
        );
    }
}

#[test]
fn streamed_loss_uses_sample_and_class_weights() {
    let csv_file = write_sorted_file("a,w,y\n", |[a, ..], class| {
        format!("{},{},{class}", (a.abs() * 1e3) as u32 % 2, [6, 3, 1][class])
    });
    let (file, mlp) = (
        DataFile::new(&csv_file).target("y").weight("w"),
        Mlp::linear().learning_rate(0.01).epochs(3).memory(1),
    );
    // The only feature is uninformative, so the probabilities equal the weighted class frequencies.
    let fit_probabilities =
        |mlp: Mlp| mlp.fit_file(&file).unwrap().predict_proba(&[[0.5]]).unwrap();
    assert_all_close(fit_probabilities(mlp.clone()), [0.6, 0.3, 0.1], 0.03);
    assert_all_close(
        fit_probabilities(mlp.class_weight(ClassWeight::Balanced)),
        [1.0 / 3.0; 3],
        0.03,
    );
}

#[test]
fn streamed_ensemble_matches_cpu_on_every_backend() {
    let csv_file =
        write_sorted_file("a,b,c,y\n", |[a, b, c], class| format!("{a},{b},{c},{class}"));
    let file = DataFile::new(&csv_file).target("y");
    // Members read shards of unequal size in different orders, so their batch sizes differ.
    let mlp = Mlp::hidden([5]).activation(Activation::Tanh).members(3).epochs(1).memory(1);
    let expected = flatten_parameters(&mlp.fit_file(&file).unwrap());
    for device in list_devices() {
        let actual = flatten_parameters(&mlp.clone().device(device).fit_file(&file).unwrap());
        assert_all_close(actual, expected.clone(), 1e-4);
    }
}

/// Writes a file whose later rows have categories, missing values and a fraction that the first lack.
fn write_changing_file(last_label: usize) -> tempfile::NamedTempFile {
    let (file, mut text) =
        (tempfile::NamedTempFile::new().unwrap(), String::from("shop,amount,noise,y\n"));
    for row in 0..ROW_COUNT {
        let amount = match ROW_COUNT - row {
            2 => String::new(),
            3 => "0.5".into(),
            _ => (row * 7 % 13).to_string(),
        };
        let label = if row + 1 == ROW_COUNT { last_label } else { usize::from(row * 7 % 13 > 5) };
        writeln!(text, "s{},{amount},{},{label}", row / 10, row * 7919 % 10_007).unwrap();
    }
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn streamed_fit_has_the_schema_and_vocabulary_of_one_in_memory() {
    let path = write_changing_file(0);
    let [in_memory_model, streamed_model] = [1000, 1].map(|megabytes| {
        Mlp::default()
            .effort(Effort::Fast)
            .epochs(0)
            .memory(megabytes)
            .fit_file(&DataFile::new(&path).target("y"))
            .unwrap()
    });
    assert!(streamed_model.notices().contains(&klassa::Notice::Streamed { memory_megabytes: 1 }));
    assert_eq!(streamed_model.columns()[0].coding, in_memory_model.columns()[0].coding);
    assert!(
        matches!(&streamed_model.columns()[1].coding, klassa::Coding::Number(numbers) if numbers.gaps)
    );
    assert_eq!(streamed_model.provenance(), in_memory_model.provenance());
}

#[test]
fn cross_validation_and_validation_file_stream() {
    let path = write_changing_file(0);
    let (file, mlp) = (
        DataFile::new(&path).target("y").ignore(["shop"]),
        Mlp::linear().learning_rate(0.1).epochs(2).memory(1),
    );
    let scores = mlp.cross_validation(2).run_file(&file).unwrap();
    assert!(
        scores.pooled.support.iter().sum::<f64>() == ROW_COUNT as f64
            && scores.pooled.accuracy > 0.99
    );
    let model = klassa::Fit::from(&mlp).validation_file(&file).fit_file(&file).unwrap();
    assert!(
        model.held_out().is_some_and(|held_out| held_out.split == klassa::Split::ValidationSet
            && held_out.report.accuracy > 0.99)
    );
}

#[test]
fn checkpoint_fingerprint_covers_every_streamed_row() {
    let ([original_path, changed_path], directory) =
        ([0, 1].map(write_changing_file), tempfile::tempdir().unwrap());
    let (mlp, checkpoint_path) =
        (Mlp::linear().epochs(2).memory(1), directory.path().join("checkpoint"));
    let open_file = |path| DataFile::new(path).target("y").ignore(["shop"]);
    mlp.checkpoint(&checkpoint_path)
        .on_epoch(crate::stop_after_checkpoint)
        .fit_file(&open_file(&original_path))
        .unwrap();
    let resume_fit =
        |path| klassa::Fit::from(&mlp).resume(&checkpoint_path).fit_file(&open_file(path));
    crate::assert_error_contains(resume_fit(&changed_path), "other data or other settings");
    assert_eq!(resume_fit(&original_path).unwrap().history().epochs.len(), 2);
}

#[test]
fn large_file_that_is_read_again_gives_the_model_of_its_table() {
    // Only the last rows show that the dates have the day first.
    let (file, mut text) = (tempfile::NamedTempFile::new().unwrap(), String::from("date;"));
    (0..99).for_each(|column| write!(text, "x{column};").unwrap());
    text += "y\n";
    for row in 0..20_000u64 {
        let day = if row < 19_900 { 1 + row % 12 } else { 13 + row % 12 };
        write!(text, "{day:02}/{:02}/2024;", 1 + row / 1700).unwrap();
        (0..99).for_each(|column| {
            write!(text, "{},5;", (row + column) * (column + 7) % 1009).unwrap()
        });
        writeln!(text, "{}", row * 7 % 1009 > 500).unwrap();
    }
    std::fs::write(&file, text).unwrap();
    let mlp = Mlp::linear().epochs(1);
    // With a time column, a second run needs the table again.
    for file in [DataFile::new(&file).target("y"), DataFile::new(&file).target("y").time("date")] {
        let expected = klassa::Fit::from(&mlp).fit_dataset(&file.read().unwrap()).unwrap();
        assert_eq!(mlp.fit_file(&file).unwrap().to_bytes().unwrap(), expected.to_bytes().unwrap());
    }
}

#[test]
fn interrupt_stops_reading() {
    let file = write_sorted_file("a,b,y\n", |[a, b, _], class| format!("{a},{b:.40},{class}"));
    let file = DataFile::new(&file).target("y").interrupt(std::sync::Arc::new(true.into()));
    crate::assert_error_contains(Mlp::linear().fit_file(&file), "reading was interrupted");
}

#[test]
fn time_column_is_read_in_the_order_that_the_whole_file_shows() {
    let mut text = String::from("day,a,y\n");
    // The rows of the first twelve days fill whole chunks.
    for row in 0..60_000 {
        let (day, value) = (1 + row / 3000, f64::from(row * 7919 % 10_007) / 10_007.0);
        text += &format!("{day:02}/01/2024,{value:.5},{}\n", value > 0.5);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let file = DataFile::new(&file).target("y").time("day");
    let fit_bytes = |file: &DataFile| {
        Mlp::linear().epochs(1).memory(1).fit_file(file).unwrap().to_bytes().unwrap()
    };
    assert!(fit_bytes(&file) == fit_bytes(&file.clone().dates(klassa::DateOrder::DayFirst)));
}

#[test]
fn detected_time_column_is_read_in_the_order_that_the_whole_file_shows() {
    let mut text = String::from("day,a,y\n");
    // The rows of the first twelve days fill whole chunks, and the label runs in streaks of days.
    for row in 0..60_000 {
        let (day, value) = (1 + row / 3000, f64::from(row * 7919 % 10_007) / 10_007.0);
        text += &format!("{day:02}/01/2024,{value:.5},{}\n", day / 3 % 2);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let model = Mlp::linear().epochs(1).memory(1).fit_file(&DataFile::new(&file).target("y"));
    let model = model.unwrap();
    let held_out = model.held_out().unwrap();
    assert_eq!(held_out.split, klassa::Split::LaterRows);
    assert!(held_out.row_indices.iter().all(|&row| row >= 36_000));
}
