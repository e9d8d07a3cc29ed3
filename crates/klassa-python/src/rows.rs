//! Features with their labels, weights, groups and times.

use std::path::PathBuf;

use klassa::{AsFeatures, Chunk, DataFile, Dataset, Labels, Table};
use numpy::PyReadonlyArray1;
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    error::{convert_error, run_detached},
    features::{Features, read_table},
    options::create_data_file,
};

/// The distinct names, each row's index in them, whether they are integers, and the name of their column.
type LabelParts<'py> = (Vec<String>, PyReadonlyArray1<'py, u32>, bool, Option<String>);

#[expect(
    clippy::large_enum_variant,
    reason = "a call has one, and boxing would allocate for one row"
)]
pub enum Source {
    /// Features, with labels unless they are only predicted.
    Matrix(Features, Option<Labels>),
    /// A labelled table.
    Dataset(Dataset<Chunk>),
    /// Labelled files that a fit reads within its memory limit.
    Files(DataFile),
}

/// The input of every method of a model.
#[pyclass(frozen, module = "klassa._native")]
pub struct Rows {
    pub source: Source,
    pub weights: Option<Vec<f64>>,
    pub groups: Option<Vec<u64>>,
    pub times: Option<Vec<f64>>,
}

fn convert_labels((names, indices, are_integers, column): LabelParts<'_>) -> PyResult<Labels> {
    let labels = Labels::from_indices(names, indices.as_array().to_vec(), are_integers)
        .map_err(convert_error)?;
    Ok(column.into_iter().fold(labels, Labels::with_column))
}

/// Reads the only column of `source` with `read_column`.
fn read_keys<T>(
    source: Option<Bound<'_, PyAny>>,
    read_column: fn(&Table, &str) -> Result<T, klassa::DataError>,
) -> PyResult<Option<T>> {
    let table = source.as_ref().map(read_table).transpose()?;
    table.map(|table| read_column(&table, &table.names()[0])).transpose().map_err(convert_error)
}

#[pymethods]
impl Rows {
    /// `x` is a list of paths, an Arrow stream, or what [`Features::from_matrix`] accepts. `purpose` is
    /// `predict`, `score` or `fit`. `groups` and `times` are Arrow streams of one column.
    #[new]
    #[pyo3(signature = (x, options, purpose, labels=None, weights=None, groups=None, times=None))]
    fn new(
        x: &Bound<'_, PyAny>,
        options: &str,
        purpose: &str,
        labels: Option<LabelParts<'_>>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        groups: Option<Bound<'_, PyAny>>,
        times: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (py, labels) = (x.py(), labels.map(convert_labels).transpose()?);
        let convert_chunk = |file: &DataFile, chunk, labels| match purpose {
            "predict" => Ok(Source::Matrix(Features::Chunk(chunk), None)),
            _ => Ok(Source::Dataset(file.apply_column_options(chunk, labels)?)),
        };
        let source = if x.is_instance_of::<pyo3::types::PyList>() {
            let file = create_data_file(&x.extract::<Vec<PathBuf>>()?, options)?;
            match purpose == "fit" && labels.is_none() {
                true => Source::Files(file),
                false => run_detached(py, || convert_chunk(&file, file.rows()?, labels))?,
            }
        } else if x.hasattr("__arrow_c_stream__")? {
            let (file, table) = (create_data_file(&[], options)?, read_table(x)?);
            run_detached(py, || convert_chunk(&file, file.adopt_table(table), labels))?
        } else {
            Source::Matrix(Features::from_matrix(x)?, labels)
        };
        let weights = weights.map(|weights| weights.as_array().to_vec());
        Ok(Self {
            source,
            weights,
            groups: read_keys(groups, Table::hash_column)?,
            times: read_keys(times, Table::read_times)?,
        })
    }
}

impl Rows {
    /// Calls `operation` on the features, without the GIL.
    pub fn with_features<T: Send>(
        &self,
        py: Python<'_>,
        operation: impl FnOnce(&dyn AsFeatures) -> klassa::Result<T> + Send,
    ) -> PyResult<T> {
        match &self.source {
            Source::Matrix(features, _) => {
                let arrays = features.borrow_arrays(py)?;
                let view = arrays.create_view();
                run_detached(py, || operation(&*view))
            }
            Source::Dataset(dataset) => run_detached(py, || operation(&dataset.x)),
            Source::Files(_) => Err(PyValueError::new_err("these rows were prepared for a fit")),
        }
    }

    /// Returns the labels and any weights.
    pub fn get_labels(&self) -> PyResult<(&Labels, Option<&[f64]>)> {
        match &self.source {
            Source::Matrix(_, Some(labels)) => Ok((labels, self.weights.as_deref())),
            Source::Dataset(dataset) => {
                Ok((&dataset.y, self.weights.as_deref().or(dataset.w.as_deref())))
            }
            _ => Err(PyValueError::new_err(
                "`y` must be an array of labels, since `X` has no named columns",
            )),
        }
    }

    /// Calls `operation` on the features, the labels and any weights, without the GIL.
    pub fn with_labels<T: Send>(
        &self,
        py: Python<'_>,
        operation: impl FnOnce(&dyn AsFeatures, &Labels, Option<&[f64]>) -> klassa::Result<T> + Send,
    ) -> PyResult<T> {
        let (labels, weights) = self.get_labels()?;
        self.with_features(py, |features| operation(features, labels, weights))
    }
}
