//! Arbitrary bytes must produce in-range column indices, finite values and valid weights, or an error.

#![no_main]

use klassa_data::Dataset;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The second prefix makes the file one with `label:weight`.
    for prefix in [&b""[..], b"1:0.5 1:1\n"] {
        let file = klassa_fuzz::create_file(&[prefix, bytes].concat());
        let Ok(Dataset { x, w, .. }) = Dataset::from_libsvm(&file) else { continue };
        let mut entries = (0..x.rows()).flat_map(|row_index| x.row(row_index));
        assert!(entries.all(
            |&(column_index, value)| (column_index as usize) < x.columns() && value.is_finite()
        ));
        assert!(w.iter().flatten().all(|weight| weight.is_finite() && *weight >= 0.0));
    }
});
