//! A file with the magic bytes of Parquet must produce finite encoded features or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = klassa_fuzz::check_file(&[b"PAR1", bytes, b"PAR1"].concat());
});
