//! Number parsing and text normalisation for one cell.

use unicode_normalization::UnicodeNormalization;

use super::missing::is_missing_token;

/// From this magnitude, an `f64` cannot distinguish consecutive integers.
pub const EXACT_INTEGER_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The powers of ten that an `f64` represents exactly, each as `[positive, negative]`. Indexing by
/// the sign avoids a branch that is often mispredicted.
const POWERS_OF_TEN: [[f64; 2]; 23] = {
    let (mut powers, mut exponent) = ([[1.0, -1.0]; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = [powers[exponent - 1][0] * 10.0, powers[exponent - 1][1] * 10.0];
        exponent += 1;
    }
    powers
};

/// Parses the number at the start of `bytes` into `((value, precision), byte_count)`.
///
/// Returns `None` unless formatting `value` with `precision` fractional digits reproduces the text,
/// so that the caller need not store it.
#[inline(always)]
pub fn parse_decimal_prefix(bytes: &[u8], separator: u8) -> Option<((f64, u8), usize)> {
    let start = usize::from(*bytes.first()? == b'-');
    let mut mantissa = 0u64;
    let mut scan_digits = |mut index: usize| {
        while let Some(digit @ 0..=9) = bytes.get(index).map(|byte| byte.wrapping_sub(b'0')) {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into());
            index += 1;
        }
        index
    };
    let integer_end = scan_digits(start);
    let has_separator = bytes.get(integer_end) == Some(&separator);
    let end = if has_separator { scan_digits(integer_end + 1) } else { integer_end };
    let integer_digit_count = integer_end - start;
    let precision = (end - integer_end).saturating_sub(1);
    if integer_digit_count == 0
        || end == integer_end + 1
        || (usize::from(bytes[start] == b'0') * integer_digit_count > 1)
    {
        return None;
    }
    let value = if integer_digit_count + precision <= f64::DIGITS as usize {
        // Both operands are exact, so the quotient is correctly rounded.
        mantissa as i64 as f64 / POWERS_OF_TEN[precision][start]
    } else if (1..POWERS_OF_TEN.len()).contains(&precision)
        && integer_digit_count <= f64::DIGITS as usize
        && separator == b'.'
        && fits_f64_precision(&bytes[start..end])
    {
        fast_float2::parse(&bytes[..end]).ok()?
    } else {
        return None;
    };
    Some(((value, precision as u8), end))
}

/// Returns whether `text`, which has a decimal point, has at most the 17 significant digits that
/// a formatted `f64` needs.
fn fits_f64_precision(text: &[u8]) -> bool {
    let first_significant = text.iter().position(|byte| !b"0.".contains(byte)).unwrap_or(0);
    text.len() - first_significant <= 17 + usize::from(first_significant == 0)
}

/// Parses `text` as a number. Returns NaN for a missing value and `None` for other text.
#[inline]
pub fn parse_number(text: &str) -> Option<f64> {
    match fast_float2::parse::<f64, _>(text) {
        // A literal such as 1e999 overflows, which is an error and not a missing value.
        Ok(value) if value.is_finite() || text.ends_with(|c: char| c.is_ascii_digit()) => {
            Some(value)
        }
        Ok(_) => Some(f64::NAN),
        Err(_) => is_missing_token(text).then_some(f64::NAN),
    }
}

/// Returns `text` without surrounding whitespace, in Unicode normal form KC, and with an integer in
/// its shortest notation.
pub fn canonicalize_text(text: &str) -> String {
    let text: String =
        if text.is_ascii() { text.trim().into() } else { text.trim().nfkc().collect() };
    if (text.contains('.') || text.starts_with('+'))
        && let Ok(value) = text.parse::<f64>()
        && value.fract() == 0.0
        && value.abs() < EXACT_INTEGER_LIMIT
    {
        return (value as i64).to_string();
    }
    text
}

/// Returns the canonical text in lowercase. A single letter retains its case.
pub fn normalize_text(text: &str) -> String {
    let text = canonicalize_text(text);
    if text.chars().nth(1).is_some() { text.to_lowercase() } else { text }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn normalization_merges_spellings_and_preserves_distinct_values() {
        for (left, right) in [
            (" Yes", "YES"),
            ("e\u{301}", "é"),
            ("12.0", "12"),
            ("+1", "1"),
            ("1.000e+00", "1"),
            ("-0.0", "0"),
        ] {
            assert_eq!(normalize_text(left), normalize_text(right));
        }
        let large_integers = ("9007199254740993.0", "9007199254740992.0");
        for (left, right) in
            [("a", "A"), ("01", "1"), ("250.1", "250.10"), ("1e1", "10"), large_integers]
        {
            assert_ne!(normalize_text(left), normalize_text(right));
        }
    }

    #[test]
    fn decimal_parsing_matches_std_and_round_trips() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for _ in 0..20_000 {
            let value = rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-3..9));
            for text in [value.to_string(), format!("{value:.*}", rng.random_range(0..7))] {
                let ((parsed, precision), length) =
                    parse_decimal_prefix(text.as_bytes(), b'.').expect(&text);
                assert_eq!(
                    parse_decimal_prefix(format!("{text}é1.2.3456").as_bytes(), b'.'),
                    Some(((parsed, precision), length))
                );
                assert_eq!((parsed, length), (text.parse().unwrap(), text.len()));
                assert_eq!(format!("{parsed:.*}", precision.into()), text);
            }
        }
        for text in ["01", "1.", ".5", "+1", "-", "12345678901234567", "0.123456789012345678901"] {
            assert_eq!(parse_decimal_prefix(text.as_bytes(), b'.'), None, "{text}");
        }
    }
}
