//! A cluster that a Python object implements, and its messages.

use std::{num::NonZero, sync::OnceLock};

use klassa::{Cluster, Error, Handle};
use pyo3::{prelude::*, types::PyBytes};

use crate::{
    error::run_detached,
    rows::{Rows, Source},
};

/// A task, an input or a result of a distributed fit. It is serialized only when it is pickled.
#[pyclass(frozen, module = "klassa._native")]
pub struct Message(klassa::Message);

#[pymethods]
impl Message {
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run_detached(py, || klassa::Message::from_bytes(bytes)).map(Self)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &run_detached(py, || self.0.to_bytes())?),))
    }

    fn __sizeof__(&self) -> usize {
        self.0.estimate_size()
    }

    /// Runs this task on one thread.
    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<Bound<'_, Self>>,
        partition: Option<&Rows>,
    ) -> PyResult<Self> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.get().0.clone()).collect();
        let dataset = partition.and_then(|rows| {
            if let Source::Dataset(dataset) = &rows.source { Some(dataset) } else { None }
        });
        run_detached(py, || self.0.run(&inputs, dataset.cloned(), NonZero::<usize>::MIN)).map(Self)
    }
}

/// Forwards each method of [`Cluster`] to the method of the same name of a Python object.
pub struct PythonCluster {
    object: Py<PyAny>,
    first_exception: OnceLock<PyErr>,
}

impl PythonCluster {
    pub fn new(object: Py<PyAny>) -> Self {
        Self { object, first_exception: OnceLock::new() }
    }

    pub fn into_exception(self) -> Option<PyErr> {
        self.first_exception.into_inner()
    }

    fn call_object<T>(
        &self,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> klassa::Result<T> {
        Python::attach(|py| call(self.object.bind(py))).map_err(|exception| {
            let error = Error::Cluster(exception.to_string());
            let _ = self.first_exception.set(exception);
            error
        })
    }
}

fn get_future(handle: &Handle) -> &Py<PyAny> {
    handle.downcast_ref().expect("every handle comes from this cluster")
}

impl Cluster for PythonCluster {
    fn store(&self, message: klassa::Message) -> klassa::Result<Handle> {
        self.call_object(|object| {
            Ok(Box::new(object.call_method1("store", (Message(message),))?.unbind()) as Handle)
        })
    }

    fn submit(
        &self,
        task: klassa::Message,
        inputs: &[&Handle],
        partition_index: Option<usize>,
    ) -> klassa::Result<Handle> {
        let arguments = (
            Message(task),
            inputs.iter().map(|&handle| get_future(handle)).collect::<Vec<_>>(),
            partition_index,
        );
        self.call_object(|object| {
            Ok(Box::new(object.call_method1("submit", arguments)?.unbind()) as Handle)
        })
    }

    fn fetch(&self, handles: &[Handle]) -> klassa::Result<Vec<klassa::Message>> {
        self.call_object(|object| {
            let results = object
                .call_method1("fetch", (handles.iter().map(get_future).collect::<Vec<_>>(),))?;
            Ok(results
                .extract::<Vec<Bound<'_, Message>>>()?
                .iter()
                .map(|result| result.get().0.clone())
                .collect())
        })
    }
}
