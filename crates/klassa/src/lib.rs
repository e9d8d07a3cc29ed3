//! A fast feed-forward neural classifier for tables and arrays, on CPU or GPU.
//!
//! An [`Mlp`] holds the settings, and fitting it returns a [`Classifier`].
//!
//! ```
//! use klassa::Mlp;
//!
//! let x = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
//! let y = ["same", "differ", "differ", "same"];
//! let model = Mlp::hidden([16]).learning_rate(0.05).valid_fraction(0.0).fit(&x, &y)?;
//!
//! assert_eq!(model.classify(&[[1.0, 0.0]])?, ["differ"]);
//! assert_eq!(model.report(&x, &y)?.class_accuracy, [Some(1.0), Some(1.0)]);
//! # Ok::<(), klassa::Error>(())
//! ```
//!
//! [`Dataset::from_csv`] reads a table of numeric and categorical columns, which needs no manual
//! encoding, and [`Dataset::from_libsvm`] reads sparse rows. [`Mlp::default`] derives the network
//! from the data. The Cargo features `flex` (the default), `ndarray` and `wgpu` each add a
//! [`Device`].

mod checkpoint;
mod classifier;
mod decision;
mod decision_tuning;
mod distillation;
mod distributed;
mod error;
mod evaluation;
mod explanation;
mod file_scoring;
mod fit;
mod held_out;
mod html_report;
mod inference;
mod members;
mod model_file;
mod note;
mod notice;
mod onnx;
mod prepare;
mod provenance;
mod pytorch;
mod search;
mod selection;
mod settings;
mod training;
mod warm_start;
mod weights;

/// Burn, for tensors, custom penalties and custom modules.
pub use burn;
pub use classifier::Classifier;
pub use decision_tuning::TuningRows;
pub use distillation::DistillationCost;
pub use distributed::{Cluster, Handle, Message, Partitions};
pub use error::{Error, ModelBytes, Result};
pub use evaluation::{
    CrossValidation, Diagnostics, FoldScores, Importance, Segment, SegmentScores, WeakSegment,
};
pub use explanation::{Contribution, Effect, Explanation};
pub use file_scoring::{ClassScores, FileEvaluation, InputSummary, OutputFormat, PredictOptions};
pub use fit::Fit;
pub use held_out::{HeldOut, Split};
pub use html_report::Page;
pub use inference::{Predictions, SetPredictor};
pub use klassa_data::{
    AsFeatures, AsLabels, CalendarField, Chunk, Coding, Column, Csr, DataFile, Dataset, DateOrder,
    Decimal, Dependence, Drift, DriftKind, Error as DataError, Flat, Hint, KeptColumn, Label,
    Labels, Numbers, OnInvalid, OutputFile, Profile, SpellingRule, Table, Unfamiliar, Unused,
    ValueFormat, ValueKind, ValueSummary, arrow_array,
};
pub use klassa_kernels::{Adapter, Device, DeviceError};
pub use klassa_metrics::{
    Averages, Comparison, Confusion, CurvePoint, DecisionRule, Difference, Error as ScoreError,
    Mistake, Printable, ProbabilityBin, Proportion, Reliability, Report, Tally, accuracy,
    accuracy_by_class, error, one_vs_rest_auc,
};
pub use klassa_model::{
    Activation, Architecture, Custom, Dense, Embedding, Error as ModelError, Init, Logits, Network,
    Param,
};
pub use klassa_train::{
    Epoch, History, Metric, Monitor, Monitors, Optimizer, Schedule, Stop, Tensors,
};
/// The `ndarray` crate whose arrays Klassa accepts and returns.
pub use ndarray;
pub use note::Note;
pub use notice::{Notice, ScoreSummary};
pub use provenance::Provenance;
pub use settings::{
    Choices, ClassWeight, CostMatrix, Decision, Effort, Layer, Mlp, Precision, Trial,
};
pub use training::Training;

/// The activation that converts logits to probabilities. No other output activation is supported.
pub const DEFAULT_OUTPUT_ACTIVATION: Activation = Activation::Softmax;

#[cfg(doctest)]
#[doc = concat!(include_str!("../../../README.md"), include_str!("../../../docs/guide.md"))]
struct ManualSnippets;
