//! The output of an encoder and the input of a network.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{csr::Csr, huge_pages::allocate_vector};

/// Network inputs. The three feature kinds have the same row count, and any may be absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EncodedFeatures<'a> {
    /// Finite values: the direct inputs, then the knot positions of the numeric embeddings.
    pub dense: RowMajor<'a, f32>,
    /// Indices into the table of categorical embeddings.
    pub categories: RowMajor<'a, u32>,
    /// A weighted bag of token indices for each row.
    pub tokens: Option<Cow<'a, Csr>>,
}

/// Values that replace consecutive dense values in each row of some [`EncodedFeatures`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "(usize, RowMajor<'static, f32>)", into = "(usize, RowMajor<'static, f32>)")]
pub struct InputOverrides {
    /// The index in a row of the first value that is replaced.
    pub offset: usize,
    /// The replacements for each row.
    pub values: Arc<RowMajor<'static, f32>>,
}

impl InputOverrides {
    /// Writes the replacements of `row` to `inputs`, which are the dense values of one row.
    pub fn apply_to_row(&self, row: usize, inputs: &mut [f32]) {
        inputs[self.offset..][..self.values.column_count].copy_from_slice(self.values.get_row(row));
    }
}

impl From<(usize, RowMajor<'static, f32>)> for InputOverrides {
    fn from((offset, values): (usize, RowMajor<'static, f32>)) -> Self {
        Self { offset, values: values.into() }
    }
}

impl From<InputOverrides> for (usize, RowMajor<'static, f32>) {
    fn from(overrides: InputOverrides) -> Self {
        (overrides.offset, Arc::unwrap_or_clone(overrides.values))
    }
}

/// A row-major matrix. It may have no columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowMajor<'a, T: Copy> {
    /// The elements.
    pub values: Cow<'a, [T]>,
    /// The number of elements per row.
    pub column_count: usize,
}

impl<'a, T: Copy> RowMajor<'a, T> {
    /// Wraps `values`, whose length is a multiple of `column_count`.
    pub fn new(values: impl Into<Cow<'a, [T]>>, column_count: usize) -> Self {
        Self { values: values.into(), column_count }
    }

    /// Returns the row at `index`.
    #[inline]
    pub fn get_row(&self, index: usize) -> &[T] {
        &self.values[index * self.column_count..][..self.column_count]
    }

    /// Returns a copy of `rows`.
    pub fn select_rows(&self, rows: &[usize]) -> RowMajor<'static, T> {
        let mut values = Vec::with_capacity(rows.len() * self.column_count);
        rows.iter().for_each(|&row| values.extend_from_slice(self.get_row(row)));
        RowMajor::new(values, self.column_count)
    }

    fn into_owned(self) -> RowMajor<'static, T> {
        RowMajor::new(self.values.into_owned(), self.column_count)
    }
}

impl<'a> EncodedFeatures<'a> {
    /// Creates features that have only dense values.
    pub fn from_dense(values: impl Into<Cow<'a, [f32]>>, column_count: usize) -> Self {
        Self { dense: RowMajor::new(values, column_count), ..Self::default() }
    }

    /// Creates features with no rows, and room for `row_count` rows with these [`Self::column_counts`].
    pub fn with_capacity(row_count: usize, [value_count, category_count]: [usize; 2]) -> Self {
        Self {
            dense: RowMajor::new(allocate_vector(row_count * value_count), value_count),
            categories: RowMajor::new(allocate_vector(row_count * category_count), category_count),
            tokens: None,
        }
    }

    /// Creates features that have only tokens.
    pub fn from_tokens(tokens: Cow<'a, Csr>) -> Self {
        Self { tokens: Some(tokens), ..Self::default() }
    }

    /// Returns the number of rows.
    pub fn row_count(&self) -> usize {
        let dense_row_count = self.dense.values.len().checked_div(self.dense.column_count);
        let category_row_count =
            self.categories.values.len().checked_div(self.categories.column_count);
        let token_row_count = self.tokens.as_ref().map(|tokens| tokens.rows());
        dense_row_count.or(category_row_count).or(token_row_count).unwrap_or(0)
    }

    /// Returns the number of dense values and the number of category indices per row.
    pub fn column_counts(&self) -> [usize; 2] {
        [self.dense.column_count, self.categories.column_count]
    }

    /// Copies any borrowed data.
    pub fn into_owned(self) -> EncodedFeatures<'static> {
        EncodedFeatures {
            dense: self.dense.into_owned(),
            categories: self.categories.into_owned(),
            tokens: self.tokens.map(|tokens| Cow::Owned(tokens.into_owned())),
        }
    }

    /// Appends the dense values and the category indices of `other`, and takes its column counts.
    pub fn append_dense_rows(&mut self, other: &EncodedFeatures<'_>) {
        [self.dense.column_count, self.categories.column_count] = other.column_counts();
        self.dense.values.to_mut().extend(&*other.dense.values);
        self.categories.values.to_mut().extend(&*other.categories.values);
    }

    /// Returns a copy of `rows`.
    pub fn select_rows(&self, rows: &[usize]) -> EncodedFeatures<'static> {
        EncodedFeatures {
            dense: self.dense.select_rows(rows),
            categories: self.categories.select_rows(rows),
            tokens: self.tokens.as_ref().map(|tokens| Cow::Owned(tokens.select_rows(rows))),
        }
    }
}
