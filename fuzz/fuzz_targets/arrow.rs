//! An Arrow IPC stream or file must produce finite encoded features or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = klassa_fuzz::check_file(&[b"\xff\xff\xff\xff", bytes].concat());
    let _ = klassa_fuzz::check_file(&[b"ARROW1\0\0", bytes, b"ARROW1"].concat());
});
