//! Text columns: inference, learning, storage, streaming and warm starts.

use std::fs;

use klassa::{Classifier, DataFile, Effort, Mlp, Notice, Table};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::assert_error_contains;

/// Generates texts of 8 random `words` and a cue, which is the word at the index of the class.
fn generate_texts(
    row_count: usize,
    words: &[String],
    separator: &str,
    seed: u64,
) -> (Vec<String>, Vec<usize>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let generate_row = |row: usize| {
        let mut text: Vec<_> = (0..8).map(|_| &*words[rng.random_range(3..words.len())]).collect();
        text.insert(rng.random_range(0..8), &words[row % 3]);
        (text.join(separator), row % 3)
    };
    (0..row_count).map(generate_row).unzip()
}

fn list_words(prefix: &str) -> Vec<String> {
    (0..200).map(|index| format!("{prefix}{index}")).collect()
}

fn generate_table(row_count: usize, prefix: &str, seed: u64) -> (Table, Vec<usize>) {
    let (texts, y) = generate_texts(row_count, &list_words(prefix), " ", seed);
    (Table::new().words("note", texts).unwrap(), y)
}

fn configure_fast() -> Mlp {
    Mlp::default().effort(Effort::Fast).widths([16]).epochs(15)
}

#[test]
fn text_is_learnt_with_and_without_spaces_and_survives_saving() {
    let ideographs: Vec<_> = ('一'..).take(200).map(String::from).collect();
    for (words, separator) in [(list_words("w"), " "), (ideographs, "")] {
        let [(x, y), (test_x, test_y)] = [0, 1].map(|seed| {
            let (texts, y) = generate_texts(450, &words, separator, seed);
            (Table::new().words("note", texts).unwrap(), y)
        });
        for mlp in [configure_fast(), Mlp::linear().learning_rate(0.05)] {
            let model = mlp.fit(&x, &y).unwrap();
            assert_eq!(model.columns()[0].coding.to_string(), "text");
            assert!(model.report(&test_x, &test_y).unwrap().accuracy > 0.95);
            let loaded = Classifier::from_bytes(&model.to_bytes().unwrap()).unwrap();
            assert_eq!(
                loaded.predict_proba(&test_x).unwrap(),
                model.predict_proba(&test_x).unwrap()
            );
            assert_error_contains(model.to_onnx_bytes(), "text column \"note\" cannot be exported");
        }
    }
}

#[test]
fn names_and_repeated_phrases_are_not_text() {
    let create_column = |format_row: fn(usize) -> String| (0..300).map(format_row);
    let x = (Table::new().words("name", create_column(|row| format!("Lee, Dr. Ann{row} May"))))
        .and_then(|table| {
            table.words("answer", create_column(|row| format!("I agree to degree {}", row % 5)))
        })
        .and_then(|table| table.words("title", create_column(|row| format!("a note on item{row}"))))
        .unwrap();
    let y: Vec<_> = (0..300).map(|row| row % 2).collect();
    let list_text_flags = |x: &Table| -> Vec<_> {
        let model = configure_fast().epochs(0).fit(x, &y).unwrap();
        model.columns().iter().map(|column| column.coding.is_text()).collect()
    };
    assert_eq!(list_text_flags(&x), [false, false, true]);
    assert_eq!(
        list_text_flags(&x.text("name").unwrap().categorical("title").unwrap()),
        [true, false, false]
    );
}

#[test]
fn empty_cells_and_long_documents_are_read_and_importance_names_the_column() {
    let (mut texts, y) = generate_texts(450, &list_words("w"), " ", 0);
    texts.iter_mut().step_by(10).for_each(String::clear);
    let noise = (0..450).map(|row| f64::from(row * 7 % 11));
    let x = Table::new().numbers("noise", noise).unwrap().words("note", texts).unwrap();
    let model = configure_fast().fit(&x, &y).unwrap();
    let importances = model.importance(&x, &y).unwrap();
    assert!(importances[0].column == "note" && importances[0].accuracy_drop > 0.4);
    // Unknown words do not dilute the cue at the end.
    let documents = ["zzzz ".repeat(50_000) + "w2", String::new(), "#N/A".into()];
    let x = Table::new().numbers("noise", [1, 1, 1]).unwrap().words("note", documents).unwrap();
    let probabilities = model.predict_proba(&x).unwrap();
    assert_eq!((model.predict(&x).unwrap()[0], probabilities.row(1)), (2, probabilities.row(2)));
}

#[test]
fn streamed_text_is_learnt_and_random_labels_score_at_chance() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (texts, y) = generate_texts(6000, &list_words("longword"), " ", 0);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let random_labels: Vec<_> = (0..y.len()).map(|_| rng.random_range(0..3)).collect();
    for (labels, expected_accuracy) in [(y, 1.0), (random_labels, 1.0 / 3.0)] {
        let rows: String =
            texts.iter().zip(labels).map(|(text, label)| format!("{text},{label}\n")).collect();
        fs::write(file.path(), format!("note,y\n{rows}")).unwrap();
        let model = configure_fast()
            .epochs(4)
            .memory(1)
            .fit_file(&DataFile::new(file.path()).target("y"))
            .unwrap();
        assert!(model.notices().iter().any(|notice| matches!(notice, Notice::Streamed { .. })));
        assert!((model.validation_report().unwrap().accuracy - expected_accuracy).abs() < 0.06);
        assert!((model.history().epochs[3].train.acc - expected_accuracy).abs() < 0.06);
    }
}

#[test]
fn warm_start_learns_new_words_and_keeps_old_ones() {
    let (x, y) = generate_table(600, "old", 0);
    let model = configure_fast().fit(&x, &y).unwrap();
    let (x, y) = generate_table(300, "new", 1);
    let updated = Mlp::default().epochs(5).start_from(&model).fit(&x, &y).unwrap();
    for prefix in ["old", "new"] {
        let (x, y) = generate_table(300, prefix, 2);
        assert!(updated.report(&x, &y).unwrap().accuracy > 0.9, "{prefix}");
    }
}
