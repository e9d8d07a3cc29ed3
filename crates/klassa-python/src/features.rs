//! Features from NumPy arrays, SciPy matrices and Arrow streams.

use arrow_array::ffi_stream::RecordBatchStreamReader;
use klassa::{AsFeatures, Chunk, Csr, Table};
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyCapsule, PyTuple},
};

use crate::error::run_detached;

pub type FeatureView<'a> = Box<dyn AsFeatures + Send + Sync + 'a>;

/// The `data`, `indices` and `indptr` of a CSR matrix, and its column count.
type CsrParts<'py> =
    (PyReadonlyArray1<'py, f32>, PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>, usize);

/// Converted features, or an array that is used in place.
#[expect(
    clippy::large_enum_variant,
    reason = "a call has one, and boxing would allocate for one row"
)]
pub enum Features {
    F32(Py<PyArray2<f32>>),
    F64(Py<PyArray2<f64>>),
    Sparse(Csr),
    Chunk(Chunk),
}

/// Features whose arrays are borrowed from Python.
pub enum BorrowedFeatures<'a, 'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
    Owned(&'a (dyn AsFeatures + Sync)),
}

impl Features {
    /// Accepts a two-dimensional array of `float32` or `float64`, or the parts of a CSR matrix.
    pub fn from_matrix(x: &Bound<'_, PyAny>) -> PyResult<Self> {
        if x.is_instance_of::<PyTuple>() {
            let (values, indices, indptr, column_count): CsrParts<'_> = x.extract()?;
            let (values, indices, indptr) =
                (values.as_slice()?, indices.as_slice()?, indptr.as_slice()?);
            return run_detached(x.py(), || {
                Ok(Self::Sparse(Csr::new(column_count, indptr, indices, values)?))
            });
        }
        match x.cast::<PyArray2<f32>>() {
            Ok(array) => Ok(Self::F32(array.clone().unbind())),
            Err(_) => Ok(Self::F64(x.cast::<PyArray2<f64>>()?.clone().unbind())),
        }
    }

    pub fn borrow_arrays<'a, 'py>(
        &'a self,
        py: Python<'py>,
    ) -> PyResult<BorrowedFeatures<'a, 'py>> {
        Ok(match self {
            Self::F32(array) => BorrowedFeatures::F32(array.bind(py).try_readonly()?),
            Self::F64(array) => BorrowedFeatures::F64(array.bind(py).try_readonly()?),
            Self::Sparse(matrix) => BorrowedFeatures::Owned(matrix),
            Self::Chunk(chunk) => BorrowedFeatures::Owned(chunk),
        })
    }
}

impl BorrowedFeatures<'_, '_> {
    /// Returns a view that can be used without the GIL.
    pub fn create_view(&self) -> FeatureView<'_> {
        match self {
            Self::F32(array) => Box::new(array.as_array()),
            Self::F64(array) => Box::new(array.as_array()),
            Self::Owned(features) => Box::new(*features),
        }
    }
}

/// Reads an object that implements the Arrow C stream interface.
pub fn read_table(source: &Bound<'_, PyAny>) -> PyResult<Table> {
    let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    #[expect(unsafe_code, reason = "the C interface passes a raw pointer")]
    // SAFETY: a capsule with this name holds an `ArrowArrayStream`, which `from_raw` moves out of it.
    let reader = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) };
    let reader =
        reader.map_err(|error| PyValueError::new_err(format!("cannot read the table: {error}")))?;
    run_detached(source.py(), || Ok(Table::from_arrow(reader)?))
}
