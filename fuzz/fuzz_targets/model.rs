//! Arbitrary bytes must produce a model that predicts without panicking, or an error. Checksum
//! verification is disabled under `cfg(fuzzing)`, because it would reject every mutated input.

#![no_main]

use klassa::{Classifier, Table};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Classifier::from_bytes(bytes) else { return };
    let append_column =
        |table: Table, column: &klassa::Column| table.words(&column.name, ["1", ""]);
    if let Ok(table) = model.columns().iter().try_fold(Table::new(), append_column) {
        let _ = model.predict_proba(&table);
    }
    let _ = model.predict_proba(&[[0.5; 3]]);
});
