//! The input types that an encoder accepts.

use std::{
    borrow::{Borrow, Cow},
    fmt::Display,
};

use ndarray::{ArrayBase, Data, Ix2};

use crate::{
    array::{Array, Number},
    csr::Csr,
    error::{Error, Result},
    table::{SourceMap, Table, format_row_location},
};

/// Rows of features: a [`Table`], a sparse matrix, or an array of `f32` or `f64`.
///
/// An array is nested arrays, slices or vectors, a two-dimensional `ndarray`, or a [`Flat`] slice.
/// It cannot have missing values, so NaN is an error. A sparse matrix is a [`Csr`] or, with the
/// feature `sprs`, a matrix of that crate.
pub trait AsFeatures {
    /// Validates the shape, and borrows the values if they are contiguous and row-major.
    fn as_features(&self) -> Result<Features<'_>>;
}

/// The input of an [`Encoder`](crate::Encoder).
#[derive(Debug)]
pub struct Features<'a>(pub(crate) FeatureData<'a>);

#[derive(Debug)]
pub(crate) enum FeatureData<'a> {
    Array(Array<'a>),
    Table(Cow<'a, Table>),
    Sparse(Cow<'a, Csr>),
}

/// Per-row averages of a sparse matrix.
#[derive(Clone, Copy, Debug)]
pub struct SparseStatistics {
    /// The mean number of stored entries per row, rounded down.
    pub nonzero_count: usize,
    /// The root mean square of the rows' L2 norms, or 1 if that is 0.
    pub norm: f64,
}

impl<'a> Features<'a> {
    fn from_array<T: Number>(values: Cow<'a, [T]>, row_count: usize, column_count: usize) -> Self {
        Self(FeatureData::Array(Array::new(values, row_count, column_count)))
    }

    /// Returns the number of rows.
    pub fn row_count(&self) -> usize {
        match &self.0 {
            FeatureData::Array(array) => array.row_count,
            FeatureData::Table(table) => table.rows(),
            FeatureData::Sparse(matrix) => matrix.rows(),
        }
    }

    /// Returns the number of columns.
    pub fn column_count(&self) -> usize {
        match &self.0 {
            FeatureData::Array(array) => array.column_count,
            FeatureData::Table(table) => table.columns.len(),
            FeatureData::Sparse(matrix) => matrix.columns(),
        }
    }

    /// Returns the same features, without copying any that are owned.
    pub fn reborrow(&self) -> Features<'_> {
        Features(match &self.0 {
            FeatureData::Array(array) => FeatureData::Array(array.reborrow()),
            FeatureData::Table(table) => FeatureData::Table(Cow::Borrowed(table)),
            FeatureData::Sparse(matrix) => FeatureData::Sparse(Cow::Borrowed(matrix)),
        })
    }

    /// Returns the features if they are a table.
    pub fn as_table(&self) -> Option<&Table> {
        if let FeatureData::Table(table) = &self.0 { Some(table) } else { None }
    }

    pub(crate) fn as_array(&self) -> Option<&Array<'a>> {
        if let FeatureData::Array(array) = &self.0 { Some(array) } else { None }
    }

    /// Returns whether the features are a sparse matrix.
    pub fn is_sparse(&self) -> bool {
        matches!(self.0, FeatureData::Sparse(_))
    }

    /// Returns the number of rows of the source file that were skipped as repeats of its header.
    pub fn count_repeated_headers(&self) -> usize {
        self.get_source_map().map_or(0, |map| map.repeated_header_count)
    }

    /// Formats the location of `row` for an error message: its file and line, or its index.
    pub fn format_row_location(&self, row: usize) -> String {
        format_row_location(self.get_source_map(), row)
    }

    /// Creates an error about all rows, which names the source file if there is one.
    pub fn create_error(&self, message: impl Display) -> Error {
        let source_name = self.get_source_map().and_then(SourceMap::format_source_name);
        Error::new(source_name.as_deref().unwrap_or("features"), message)
    }

    /// Returns per-row averages if the features are a sparse matrix.
    pub fn compute_sparse_statistics(&self) -> Option<SparseStatistics> {
        let FeatureData::Sparse(matrix) = &self.0 else { return None };
        let row_count = matrix.rows().max(1);
        let squares = matrix.entries.iter().map(|&(_, value)| f64::from(value).powi(2));
        let norm = (squares.sum::<f64>() / row_count as f64).sqrt();
        Some(SparseStatistics {
            nonzero_count: matrix.entries.len() / row_count,
            norm: if norm > 0.0 { norm } else { 1.0 },
        })
    }

    fn get_source_map(&self) -> Option<&SourceMap> {
        match &self.0 {
            FeatureData::Array(_) => None,
            FeatureData::Table(table) => table.source_map.as_ref(),
            FeatureData::Sparse(matrix) => matrix.file.as_ref().map(|file| &file.source_map),
        }
    }
}

impl AsFeatures for Features<'_> {
    fn as_features(&self) -> Result<Features<'_>> {
        Ok(self.reborrow())
    }
}

impl From<Table> for Features<'_> {
    fn from(table: Table) -> Self {
        Self(FeatureData::Table(Cow::Owned(table)))
    }
}

/// A slice that contains a matrix in row-major order.
///
/// ```
/// # use klassa_data::{AsFeatures, Flat};
/// let values = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6];
/// assert!(Flat::new(&values, 2).as_features().is_ok());
/// assert!(Flat::new(&values, 4).as_features().is_err());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Flat<'a, T> {
    values: &'a [T],
    column_count: usize,
}

impl<'a, T: Number> Flat<'a, T> {
    /// Wraps `values` as rows of `column_count` elements.
    pub fn new(values: &'a [T], column_count: usize) -> Self {
        Self { values, column_count }
    }
}

impl<T: Number> AsFeatures for Flat<'_, T> {
    fn as_features(&self) -> Result<Features<'_>> {
        let (value_count, column_count) = (self.values.len(), self.column_count);
        if column_count == 0 || !value_count.is_multiple_of(column_count) {
            let message = format!(
                "`column_count` must be a positive divisor of the length of `values` ({value_count}), got {column_count}"
            );
            return Err(Error::new("array", message));
        }
        Ok(Features::from_array(self.values.into(), value_count / column_count, column_count))
    }
}

impl AsFeatures for Csr {
    fn as_features(&self) -> Result<Features<'_>> {
        Ok(Features(FeatureData::Sparse(Cow::Borrowed(self))))
    }
}

#[cfg(feature = "sprs")]
impl<N, I, P, PS, IS, DS> AsFeatures for sprs::CsMatBase<N, I, PS, IS, DS, P>
where
    N: Number + Default,
    I: sprs::SpIndex + TryInto<usize>,
    P: sprs::SpIndex + TryInto<usize>,
    PS: std::ops::Deref<Target = [P]>,
    IS: std::ops::Deref<Target = [I]>,
    DS: std::ops::Deref<Target = [N]>,
{
    fn as_features(&self) -> Result<Features<'_>> {
        let converted = self.is_csc().then(|| self.to_csr());
        let matrix = converted.as_ref().map_or(self.view(), |matrix| matrix.view());
        let csr =
            Csr::new(matrix.cols(), &matrix.proper_indptr(), matrix.indices(), matrix.data())?;
        Ok(Features(FeatureData::Sparse(Cow::Owned(csr))))
    }
}

impl AsFeatures for Table {
    fn as_features(&self) -> Result<Features<'_>> {
        Ok(Features(FeatureData::Table(Cow::Borrowed(self))))
    }
}

impl<S: Data<Elem: Number>> AsFeatures for ArrayBase<S, Ix2> {
    fn as_features(&self) -> Result<Features<'_>> {
        let values = self.as_slice().map_or_else(|| self.iter().copied().collect(), Cow::Borrowed);
        Ok(Features::from_array(values, self.nrows(), self.ncols()))
    }
}

impl<T: Number, const COLUMN_COUNT: usize> AsFeatures for [[T; COLUMN_COUNT]] {
    fn as_features(&self) -> Result<Features<'_>> {
        Ok(Features::from_array(self.as_flattened().into(), self.len(), COLUMN_COUNT))
    }
}

impl<T: Number> AsFeatures for [Vec<T>] {
    fn as_features(&self) -> Result<Features<'_>> {
        concatenate_rows(self)
    }
}

impl<T: Number> AsFeatures for [&[T]] {
    fn as_features(&self) -> Result<Features<'_>> {
        concatenate_rows(self)
    }
}

fn concatenate_rows<'a, T: Number + 'a>(rows: &[impl Borrow<[T]>]) -> Result<Features<'a>> {
    let column_count = rows.first().map_or(0, |row| row.borrow().len());
    let mut lengths = rows.iter().map(|row| row.borrow().len()).enumerate();
    if let Some((row, length)) = lengths.find(|&(_, length)| length != column_count) {
        let message = format!("this row has {length} values, but the first row has {column_count}");
        return Err(Error::new(format_args!("row {row}"), message));
    }
    Ok(Features::from_array(rows.concat().into(), rows.len(), column_count))
}

impl<Row, const ROW_COUNT: usize> AsFeatures for [Row; ROW_COUNT]
where
    [Row]: AsFeatures,
{
    fn as_features(&self) -> Result<Features<'_>> {
        self[..].as_features()
    }
}

impl<Row> AsFeatures for Vec<Row>
where
    [Row]: AsFeatures,
{
    fn as_features(&self) -> Result<Features<'_>> {
        self[..].as_features()
    }
}

impl<T: AsFeatures + ?Sized> AsFeatures for &T {
    fn as_features(&self) -> Result<Features<'_>> {
        T::as_features(self)
    }
}
