//! The numeric values of a column's cells, in four bytes each where that loses nothing.

use std::{borrow::Cow, ops::Range};

use super::format;
use crate::huge_pages::allocate_vector;

/// For each format code, ten to the power of its fractional digit count.
static SCALES: [f64; 256] = {
    let (mut scales, mut code) = ([1.0; 256], 1);
    while code < format::SHORTEST as usize {
        if code != format::COMMA as usize {
            scales[code] = 10.0 * scales[code - 1];
        }
        code += 1;
    }
    scales
};

fn expand_value(significand: f32, format: u8) -> f64 {
    f64::from(significand) / SCALES[usize::from(format)]
}

/// Returns the significand from which [`expand_value`] restores `value` exactly, if there is one.
fn compact_value(value: f64, format: u8) -> Option<f32> {
    let significand = (value * SCALES[usize::from(format)]) as f32;
    (expand_value(significand, format) == value || value.is_nan()).then_some(significand)
}

/// A sequence of `f64` values, each with a [`format`] code.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    /// The leading values, as their digits without the decimal point.
    significands: Vec<f32>,
    /// The values that follow them.
    remaining_values: Vec<f64>,
    formats: Vec<u8>,
}

impl Values {
    pub fn with_capacity(len: usize) -> Self {
        Self {
            significands: Vec::new(),
            remaining_values: allocate_vector(len),
            formats: allocate_vector(len),
        }
    }

    pub fn formats(&self) -> &[u8] {
        &self.formats
    }

    /// Returns the value and the format code at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> (f64, u8) {
        let format = self.formats[index];
        match self.significands.get(index) {
            Some(&significand) => (expand_value(significand, format), format),
            None => (self.remaining_values[index - self.significands.len()], format),
        }
    }

    pub fn read_range(&self, range: Range<usize>) -> Cow<'_, [f64]> {
        let compact_len = self.significands.len();
        let [start, end] = [range.start, range.end].map(|index| index.saturating_sub(compact_len));
        let remaining_values = &self.remaining_values[start..end];
        if range.start >= compact_len {
            return remaining_values.into();
        }
        let significands = self.significands[range.start..].iter().zip(&self.formats[range]);
        let mut values: Vec<_> =
            significands.map(|(&significand, &format)| expand_value(significand, format)).collect();
        values.extend_from_slice(remaining_values);
        values.into()
    }

    #[inline(always)]
    pub fn push(&mut self, value: f64, format: u8) {
        self.remaining_values.push(value);
        self.formats.push(format);
    }

    /// Appends `values` that share one `format` code.
    pub fn extend(&mut self, values: impl Iterator<Item = f64>, format: u8) {
        self.remaining_values.extend(values);
        self.formats.resize(self.significands.len() + self.remaining_values.len(), format);
    }

    /// Appends `other`, and adds `text_offset` to the index of each of its text cells.
    pub fn append(&mut self, other: &Self, text_offset: usize) {
        let start = self.remaining_values.len();
        self.remaining_values.extend_from_slice(&other.read_range(0..other.formats.len()));
        self.formats.extend(&other.formats);
        if text_offset > 0 {
            let appended = self.remaining_values[start..].iter_mut().zip(&other.formats);
            appended
                .filter(|(_, format)| **format == format::TEXT)
                .for_each(|(text_index, _)| *text_index += text_offset as f64);
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.significands.truncate(len);
        self.remaining_values.truncate(len - self.significands.len());
        self.formats.truncate(len);
    }

    /// Stores the values as significands, up to the first that has too many digits.
    pub fn compact(&mut self) {
        let previous_len = self.significands.len();
        let values = self.remaining_values.iter().zip(&self.formats[previous_len..]);
        self.significands
            .extend(values.map_while(|(&value, &format)| compact_value(value, format)));
        // Draining an empty range moves nothing.
        self.remaining_values.drain(..self.significands.len() - previous_len);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn compaction_preserves_every_value() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut expected = vec![(f64::NAN, format::SHORTEST), (-0.0, 1), (3.0, format::TEXT)];
        expected.push((0.1f32.into(), format::SHORTEST_F32));
        for _ in 0..1000 {
            let (digits, precision) =
                (rng.random_range(-9_999_999..9_999_999), rng.random_range(0..9));
            let value = format!("{digits}e-{precision}").parse().unwrap();
            expected.push((value, precision + format::COMMA * rng.random_range(0..2)));
        }
        let short_count = expected.len();
        expected.extend([(0.1, format::SHORTEST), (1.5, 1), (16_777_217.0, 0)]);

        let mut values = Values::default();
        for chunk in expected.chunks(300) {
            chunk.iter().for_each(|&(value, format)| values.push(value, format));
            values.compact();
        }
        assert_eq!(values.significands.len(), short_count);
        // The text distinguishes the zeros, and equates NaN.
        let actual: Vec<_> = (0..expected.len()).map(|index| values.get(index)).collect();
        assert_eq!(format!("{actual:?}"), format!("{expected:?}"));
        for range in [1..5, short_count - 2..short_count + 2, short_count + 1..expected.len()] {
            let expected = expected[range.clone()].iter().map(|&(value, _)| value);
            assert_eq!(*values.read_range(range), *expected.collect::<Vec<_>>());
        }
    }
}
