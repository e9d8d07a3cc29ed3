//! A trained classifier. Structured results are returned as JSON.

use std::path::PathBuf;

use klassa::{
    Classifier, Device, Note, Notice, TuningRows,
    ndarray::{Array2, Zip},
};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyBytes};
use serde_json::json;

use crate::{
    error::{convert_error, format_json, run_detached},
    features::Features,
    interruption::{FitHooks, run_interruptibly},
    options::parse_decision,
    rows::{Rows, Source},
    scores::Tally,
};

type Array1Of<'py, T> = Bound<'py, PyArray1<T>>;
type Array2Of<'py, T> = Bound<'py, PyArray2<T>>;
/// The name, shape and values of a parameter.
type Param<'py> = (String, Vec<usize>, Array1Of<'py, f32>);
/// The row indices, probabilities, class indices and weights of the held-out rows, the total row
/// count and the sharpening factor.
type HeldOut<'py> =
    (Array1Of<'py, usize>, Array2Of<'py, f32>, Array1Of<'py, u32>, Array1Of<'py, f64>, usize, f32);

/// Immutable, so that threads can share it. A method that changes the model returns a new one.
#[pyclass(frozen, module = "klassa._native")]
pub struct Model(pub Classifier);

fn format_notes(notes: Vec<Note>) -> Vec<String> {
    notes.iter().map(Note::to_string).collect()
}

/// Calls `operation` on `x`, which is [`Rows`] or, to save their construction, an array.
fn with_features<T: Send>(
    x: &Bound<'_, PyAny>,
    operation: impl FnOnce(&dyn klassa::AsFeatures) -> klassa::Result<T> + Send,
) -> PyResult<T> {
    match x.cast::<Rows>() {
        Ok(rows) => rows.get().with_features(x.py(), operation),
        Err(_) => {
            let source = Source::Matrix(Features::from_matrix(x)?, None);
            Rows { source, weights: None, groups: None, times: None }
                .with_features(x.py(), operation)
        }
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run_detached(py, || Classifier::from_bytes(bytes)).map(Self)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &run_detached(py, || self.0.to_bytes())?),))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        run_detached(py, || Classifier::load(path)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run_detached(py, || self.0.save(path))
    }

    /// Returns what to pass for each input that needs a conversion.
    fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<(String, String)>> {
        run_detached(py, || self.0.export_onnx(path).map(|()| self.0.describe_onnx_inputs()))
    }

    fn with_hardware(
        &self,
        py: Python<'_>,
        device: Option<&str>,
        thread_count: Option<usize>,
    ) -> PyResult<Self> {
        let device = device
            .map(str::parse::<Device>)
            .transpose()
            .map_err(|error| PyValueError::new_err(format!("invalid `device`: {error}")))?;
        run_detached(py, || {
            self.0
                .clone()
                .with_device(device.unwrap_or_default())?
                .with_threads(thread_count.unwrap_or(usize::MAX))
        })
        .map(Self)
    }

    /// Returns one of the model's descriptions.
    fn describe(&self, name: &str) -> PyResult<String> {
        let model = &self.0;
        let describe_column =
            |column: &klassa::Column| [column.name.clone(), column.coding.to_string()];
        let list_monitors = |epoch: &klassa::Epoch| {
            epoch
                .monitors()
                .into_iter()
                .map(|(name, value)| (name.to_string(), json!(value)))
                .collect::<serde_json::Map<_, _>>()
        };
        Ok(match name {
            "classes" => format_json(&model.classes()),
            "target" => format_json(&model.target()),
            "columns" => {
                format_json(&model.columns().iter().map(describe_column).collect::<Vec<_>>())
            }
            "has_column_names" => format_json(&model.has_column_names()),
            "feature_count" => format_json(&model.count_features()),
            "num_params" => format_json(&model.num_params()),
            "monitors" => {
                format_json(&model.history().epochs.iter().map(list_monitors).collect::<Vec<_>>())
            }
            "choices" => format_json(&model.choices()),
            "provenance" => format_json(&model.provenance()),
            "trials" => format_json(&model.trials()),
            "decision_rule" => format_json(&model.decision_rule().describe(model.classes())),
            "notices" => {
                format_json(&model.notices().iter().map(Notice::to_string).collect::<Vec<_>>())
            }
            _ => return Err(PyValueError::new_err(format!("no description named {name:?}"))),
        })
    }

    fn find_classes(&self, labels: Vec<String>) -> Vec<Option<usize>> {
        labels.iter().map(|label| self.0.find_class(label)).collect()
    }

    fn get_held_out<'py>(&self, py: Python<'py>) -> Option<HeldOut<'py>> {
        let rows = self.0.held_out()?.clone();
        let (indices, probabilities) =
            (rows.row_indices.into_pyarray(py), rows.probabilities.into_pyarray(py));
        Some((
            indices,
            probabilities,
            rows.labels.into_pyarray(py),
            rows.weights.into_pyarray(py),
            rows.total_row_count,
            rows.sharpening_factor,
        ))
    }

    fn get_params<'py>(&self, py: Python<'py>) -> PyResult<Vec<Param<'py>>> {
        let params = run_detached(py, || self.0.params())?;
        Ok(params
            .into_iter()
            .map(|param| (param.name, param.shape, param.values.into_pyarray(py)))
            .collect())
    }

    fn with_param(&self, py: Python<'_>, name: &str, values: Vec<f32>) -> PyResult<Self> {
        let mut model = self.0.clone();
        run_detached(py, || model.set_param(name, &values).map(|()| Self(model)))
    }

    /// Returns the model with a new decision rule, and whether `rows` were training rows.
    fn with_decision(
        &self,
        py: Python<'_>,
        decision: &str,
        rows: Option<&Rows>,
    ) -> PyResult<(Self, bool)> {
        let (decision, mut model) = (parse_decision(decision)?.unwrap_or_default(), self.0.clone());
        let are_training_rows = match rows {
            Some(rows) => {
                rows.with_labels(py, |x, y, weights| model.tune_decision(decision, x, y, weights))?
                    == TuningRows::HeldOut
            }
            None => run_detached(py, || model.set_decision(decision).map(|()| false))?,
        };
        Ok((Self(model), are_training_rows))
    }

    /// Returns the distilled model and its cost.
    fn distill(
        &self,
        x: &Bound<'_, PyAny>,
        widths: Option<Vec<usize>>,
    ) -> PyResult<(Self, String)> {
        let (model, cost) = with_features(x, |x| {
            let features = x.as_features()?;
            let distill = |hooks: FitHooks| {
                self.0.distill_until(&features, widths.as_deref(), hooks.interrupt_flag)
            };
            Ok(Python::attach(|py| run_interruptibly(py, None, distill)))
        })??;
        Ok((Self(model), format_json(&cost)))
    }

    fn predict_proba<'py>(
        &self,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<(Array2Of<'py, f64>, Vec<String>)> {
        let (probabilities, notes) = with_features(x, |x| self.0.predict_proba_with_notes(x))?;
        Ok((probabilities.into_pyarray(x.py()), format_notes(notes)))
    }

    fn predict<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<(Array1Of<'py, usize>, Vec<String>)> {
        let (classes, notes) = with_features(x, |x| self.0.predict_with_notes(x))?;
        Ok((classes.into_pyarray(x.py()), format_notes(notes)))
    }

    fn predict_logit<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Array2Of<'py, f32>> {
        Ok(with_features(x, |x| self.0.predict_logit(x))?.into_pyarray(x.py()))
    }

    /// Returns whether each class is in each row's set, and the classes that are in every set.
    fn predict_sets<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        coverage: f64,
    ) -> PyResult<(Array2Of<'py, bool>, Vec<usize>)> {
        let predictor = self.0.create_set_predictor(coverage).map_err(convert_error)?;
        let sets = with_features(x, |x| Ok(predictor.predict_sets(&self.0.predictions(x)?)))?;
        let mut mask = Array2::default((sets.len(), self.0.classes().len()));
        Zip::from(mask.rows_mut())
            .and(&sets)
            .for_each(|mut row, set| set.iter().for_each(|&class| row[class] = true));
        Ok((mask.into_pyarray(x.py()), predictor.list_always_included()))
    }

    fn compute_layer_outputs<'py>(
        &self,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<(String, Array2Of<'py, f32>)>> {
        let layers = with_features(x, |x| self.0.layer_outputs(x))?;
        Ok(layers.into_iter().map(|(name, values)| (name, values.into_pyarray(x.py()))).collect())
    }

    fn explain(
        &self,
        py: Python<'_>,
        rows: &Rows,
        count: usize,
        baseline: Option<&Rows>,
    ) -> PyResult<String> {
        let explanations = match baseline.map(|baseline| &baseline.source) {
            Some(Source::Matrix(baseline, _)) => {
                let arrays = baseline.borrow_arrays(py)?;
                let view = arrays.create_view();
                rows.with_features(py, |x| self.0.explain_against(x, &*view, count))
            }
            _ => rows.with_features(py, |x| self.0.explain(x, count)),
        };
        Ok(format_json(&explanations?))
    }

    fn tally_rows(&self, py: Python<'_>, rows: &Rows) -> PyResult<Tally> {
        let mut tally = self.0.create_tally();
        rows.with_labels(py, |x, y, weights| {
            self.0.predictions(x)?.add_to(&mut tally, y, weights)
        })?;
        Ok(Tally(tally))
    }

    /// Scores held-out rows. The decision rule gets their logits times `sharpening_factor`.
    fn tally_logits(
        &self,
        logits: PyReadonlyArray2<'_, f32>,
        labels: PyReadonlyArray1<'_, u32>,
        weights: PyReadonlyArray1<'_, f64>,
        sharpening_factor: f32,
    ) -> PyResult<Tally> {
        let mut tally = self.0.create_tally();
        let (logits, labels) = (logits.as_slice()?, labels.as_slice()?);
        tally
            .add_with_sharpening(logits, labels, Some(weights.as_slice()?), sharpening_factor)
            .map_err(convert_error)?;
        Ok(Tally(tally))
    }

    fn score(&self, py: Python<'_>, rows: &Rows) -> PyResult<f64> {
        rows.with_labels(py, |x, y, weights| {
            weights
                .map_or_else(|| self.0.score(x, y), |weights| self.0.score_weighted(x, y, weights))
        })
    }

    fn compute_importance(&self, py: Python<'_>, rows: &Rows) -> PyResult<String> {
        let importance = rows.with_labels(py, |x, y, weights| match weights {
            Some(weights) => self.0.importance_weighted(x, y, weights),
            None => self.0.importance(x, y),
        });
        Ok(format_json(&importance?))
    }

    fn evaluate_segments(&self, py: Python<'_>, rows: &Rows, column: &str) -> PyResult<String> {
        let table =
            if let Source::Dataset(dataset) = &rows.source { dataset.x.table() } else { None };
        let table =
            table.ok_or_else(|| PyValueError::new_err("`by` requires `X` to be a table"))?;
        Ok(format_json(&rows.with_labels(py, |_, y, weights| {
            self.0.evaluate_segments(table, y, weights, column)
        })?))
    }

    fn compare(&self, py: Python<'_>, other: &Self, rows: &Rows) -> PyResult<String> {
        Ok(format_json(
            &rows.with_labels(py, |x, y, weights| self.0.compare(&other.0, x, y, weights))?,
        ))
    }
}
