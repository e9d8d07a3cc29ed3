//! Tallies and reports.

use klassa::{Diagnostics, Page};
use numpy::PyReadonlyArray1;
use pyo3::{exceptions::PyValueError, prelude::*, types::PyBytes};

use crate::{
    error::{format_json, run_detached},
    model::Model,
    rows::Rows,
};

/// The mergeable statistics behind a report.
#[pyclass(frozen, module = "klassa._native")]
pub struct Tally(pub klassa::Tally);

#[pymethods]
impl Tally {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        rmp_serde::from_slice(bytes)
            .map(Self)
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let bytes = rmp_serde::to_vec_named(&self.0)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok((PyBytes::new(py, &bytes),))
    }

    /// Returns the tally of these rows followed by those of `others`.
    fn merge(&self, py: Python<'_>, others: Vec<Bound<'_, Self>>) -> PyResult<Self> {
        let others: Vec<_> = others.iter().map(|other| &other.get().0).collect();
        run_detached(py, || {
            let mut total = self.0.clone();
            for other in others {
                total.merge(other)?;
                total.limit_memory();
            }
            Ok(Self(total))
        })
    }

    /// Computes the scores. Any `row_indices` are those of the tallied rows in the caller's data.
    fn report(
        &self,
        py: Python<'_>,
        row_indices: Option<PyReadonlyArray1<'_, usize>>,
    ) -> PyResult<Report> {
        let mut report = run_detached(py, || Ok(self.0.report()?))?;
        if let Some(indices) = row_indices {
            report
                .mistakes
                .iter_mut()
                .for_each(|mistake| mistake.row = indices.as_array()[mistake.row]);
        }
        Ok(Report(report))
    }
}

/// The scores of some rows.
#[pyclass(frozen, module = "klassa._native")]
pub struct Report(klassa::Report);

#[pymethods]
impl Report {
    fn to_json(&self) -> String {
        format_json(&self.0)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    /// Renders the page of `model`, with the diagnostics of any `rows` that were scored.
    fn to_html(
        &self,
        py: Python<'_>,
        title: &str,
        model: &Model,
        warnings: Vec<String>,
        rows: Option<&Rows>,
    ) -> PyResult<String> {
        let diagnostics: Option<Diagnostics> = rows
            .map(|rows| rows.with_labels(py, |x, y, weights| model.0.diagnose(x, y, weights)))
            .transpose()?;
        run_detached(py, || {
            let page = Page::new(title, &self.0)
                .history(model.0.history())
                .provenance(model.0.provenance())
                .warnings(warnings);
            Ok(diagnostics.iter().fold(page, Page::diagnostics).to_html())
        })
    }
}
