//! Arbitrary cells must produce finite encoded features or an error. This reaches the parsers of
//! dates, durations, quantities, booleans and missing values without a file.

#![no_main]

use klassa_data::Table;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let create_table = |text: &str| Table::new().words("x", text.split('\n')).unwrap();
    let (training_text, later_text) = text.split_once('\0').unwrap_or((text, text));
    let _ = klassa_fuzz::check_encoding(&create_table(training_text), &create_table(later_text));
});
