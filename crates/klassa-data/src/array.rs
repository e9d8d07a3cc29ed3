//! Dense arrays of `f32` or `f64`.

use std::{borrow::Cow, ops::Range};

pub(crate) use self::sealed::ArrayValues;
use crate::error::{Error, Result};

mod sealed {
    use std::borrow::Cow;

    #[derive(Debug)]
    pub enum ArrayValues<'a> {
        F32(Cow<'a, [f32]>),
        F64(Cow<'a, [f64]>),
    }

    pub trait Sealed: Copy {
        fn wrap_values(values: Cow<'_, [Self]>) -> ArrayValues<'_>;
    }

    impl Sealed for f32 {
        fn wrap_values(values: Cow<'_, [f32]>) -> ArrayValues<'_> {
            ArrayValues::F32(values)
        }
    }

    impl Sealed for f64 {
        fn wrap_values(values: Cow<'_, [f64]>) -> ArrayValues<'_> {
            ArrayValues::F64(values)
        }
    }
}

/// `f32` or `f64`.
pub trait Number: sealed::Sealed + Into<f64> {}
impl Number for f32 {}
impl Number for f64 {}

/// A dense row-major matrix.
#[derive(Debug)]
pub(crate) struct Array<'a> {
    pub values: ArrayValues<'a>,
    pub row_count: usize,
    pub column_count: usize,
}

impl<'a> Array<'a> {
    pub fn new<T: Number>(values: Cow<'a, [T]>, row_count: usize, column_count: usize) -> Self {
        Self { values: T::wrap_values(values), row_count, column_count }
    }

    pub fn reborrow(&self) -> Array<'_> {
        let values = match &self.values {
            ArrayValues::F32(values) => ArrayValues::F32(Cow::Borrowed(values)),
            ArrayValues::F64(values) => ArrayValues::F64(Cow::Borrowed(values)),
        };
        Array { values, row_count: self.row_count, column_count: self.column_count }
    }

    /// Returns an error for the first value that is not finite as an `f32`.
    pub fn validate_finite(&self) -> Result<()> {
        /// Bounds the temporary copy of `f64` values.
        const BLOCK_ROW_COUNT: usize = 1024;
        (0..self.row_count).step_by(BLOCK_ROW_COUNT).try_for_each(|start| {
            self.read_finite_rows(start..self.row_count.min(start + BLOCK_ROW_COUNT)).map(drop)
        })
    }

    /// Returns the values of `rows` as `f32`, or an error if one is not finite.
    pub fn read_finite_rows(&self, rows: Range<usize>) -> Result<Cow<'_, [f32]>> {
        let (start, end) = (rows.start * self.column_count, rows.end * self.column_count);
        let values = match &self.values {
            ArrayValues::F32(values) => Cow::Borrowed(&values[start..end]),
            ArrayValues::F64(values) => {
                values[start..end].iter().map(|&value| value as f32).collect()
            }
        };
        let Some(index) = find_non_finite(&values).map(|offset| start + offset) else {
            return Ok(values);
        };
        let (row, column) = (index / self.column_count, index % self.column_count);
        let value = self.get_value(row, column);
        let message = if value.is_nan() {
            "NaN is not allowed in an array; use a `Table` for missing values".into()
        } else {
            format!("{value:e} is too large: values must be finite and less than 3.4e38")
        };
        Err(Error::new(format_args!("row {row}, column {column}"), message))
    }

    pub fn get_value(&self, row: usize, column: usize) -> f64 {
        match &self.values {
            ArrayValues::F32(values) => values[row * self.column_count + column].into(),
            ArrayValues::F64(values) => values[row * self.column_count + column],
        }
    }
}

/// Returns the index of the first of `values` that is NaN or infinite.
pub fn find_non_finite(values: &[f32]) -> Option<usize> {
    // A fold has no early exit, so the common case vectorises.
    let all_finite = values.iter().fold(true, |all_finite, value| all_finite & value.is_finite());
    if all_finite { None } else { values.iter().position(|value| !value.is_finite()) }
}
