//! Passing the arguments of a fit to the library.

use std::{
    num::NonZero,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};

use klassa::{AsFeatures, Classifier, Fit, Labels, Partitions};
use pyo3::prelude::*;

use crate::{
    cluster::PythonCluster,
    interruption::run_interruptibly,
    model::Model,
    options::{parse_decision, parse_settings},
    rows::{Rows, Source},
};

/// The fields of [`Partitions`], in order.
type PartitionFields = (NonZero<usize>, usize, NonZero<usize>, Option<NonZero<usize>>);

/// The attributes of the Python object that describes a fit.
#[derive(FromPyObject)]
pub struct FitRequest<'py> {
    settings: String,
    decision: String,
    rows: Bound<'py, Rows>,
    validation: Option<Bound<'py, Rows>>,
    start_from: Option<Bound<'py, Model>>,
    checkpoint: Option<PathBuf>,
    scores_all_rows: bool,
    cluster: Option<Py<PyAny>>,
    /// Set if `rows` is a sample.
    partitions: Option<PartitionFields>,
    /// Called with the progress of each epoch. An exception stops the fit.
    on_epoch: Option<Bound<'py, PyAny>>,
}

/// Trains a model.
#[pyfunction]
pub fn fit_model(py: Python<'_>, request: FitRequest<'_>) -> PyResult<Model> {
    let settings = parse_decision(&request.decision)?
        .into_iter()
        .fold(parse_settings(&request.settings)?, klassa::Mlp::decision);
    let (rows, validation) = (request.rows.get(), request.validation.as_ref().map(Bound::get));
    let [training_arrays, validation_arrays] =
        [Some(rows), validation].map(|rows| match rows.map(|rows| &rows.source) {
            Some(Source::Matrix(features, _)) => features.borrow_arrays(py).map(Some),
            _ => Ok(None),
        });
    let (training_arrays, validation_arrays) = (training_arrays?, validation_arrays?);
    let [training_view, validation_view] = [&training_arrays, &validation_arrays]
        .map(|arrays| arrays.as_ref().map(|arrays| arrays.create_view()));
    let training_labels = training_view.as_ref().map(|_| rows.get_labels()).transpose()?;
    let validation_labels = validation.map(Rows::get_labels).transpose()?;
    let (start_model, cluster) = (
        request.start_from.as_ref().map(|model| &model.get().0),
        request.cluster.map(PythonCluster::new),
    );
    let (checkpoint, scores_all_rows, partitions) =
        (request.checkpoint, request.scores_all_rows, request.partitions);

    let result = run_interruptibly(py, request.on_epoch.as_ref(), |fit_hooks| {
        let interrupt_flag = fit_hooks.interrupt_flag.clone();
        let mut fit = fit_hooks.apply_to(Fit::from(&settings));
        fit = rows.weights.iter().fold(fit, |fit, weights| fit.weights(weights));
        fit = rows.groups.iter().fold(fit, Fit::groups);
        fit = rows.times.iter().fold(fit, |fit, times| fit.times(times));
        fit = checkpoint
            .iter()
            .fold(start_model.into_iter().fold(fit, Fit::start_from), Fit::checkpoint);
        fit = cluster.iter().fold(fit, |fit, cluster| fit.cluster(cluster));
        fit = if scores_all_rows { fit.score_all_rows() } else { fit };
        let validation_features: Option<&dyn AsFeatures> =
            match (&validation_view, validation.map(|rows| &rows.source)) {
                (Some(view), _) => Some(&**view),
                (_, Some(Source::Dataset(dataset))) => Some(&dataset.x),
                _ => None,
            };
        if let Some((features, (labels, weights))) = validation_features.zip(validation_labels) {
            fit =
                weights.into_iter().fold(fit.validation(features, labels), Fit::validation_weights);
        }
        let matrix = training_view
            .as_deref()
            .zip(training_labels)
            .map(|(view, (labels, _))| (view as &dyn AsFeatures, labels));
        train_on_source(fit, &rows.source, matrix, partitions, interrupt_flag)
    });
    // A failure in the cluster is raised as the exception that it was.
    cluster
        .and_then(PythonCluster::into_exception)
        .filter(|_| result.is_err())
        .map_or(result.map(Model), Err)
}

fn train_on_source<'a>(
    fit: Fit<'a>,
    source: &'a Source,
    matrix: Option<(&'a dyn AsFeatures, &'a Labels)>,
    partitions: Option<PartitionFields>,
    interrupt_flag: Arc<AtomicBool>,
) -> klassa::Result<Classifier> {
    match (source, matrix, partitions) {
        (Source::Files(file), ..) => fit.fit_file(&file.clone().interrupt(interrupt_flag)),
        (
            Source::Dataset(sample),
            _,
            Some((partition_count, row_count, worker_count, concurrent_count)),
        ) => fit.fit_partitions(
            Partitions { partition_count, row_count, worker_count, concurrent_count },
            sample,
        ),
        (Source::Dataset(dataset), ..) => fit.fit_dataset(dataset),
        (Source::Matrix(..), matrix, _) => {
            let (features, labels) = matrix.expect("a matrix was borrowed, and has labels");
            fit.fit(features, labels)
        }
    }
}
