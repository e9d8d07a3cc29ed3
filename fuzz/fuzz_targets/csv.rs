//! Arbitrary bytes must produce finite encoded features or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = klassa_fuzz::check_file(bytes);
});
