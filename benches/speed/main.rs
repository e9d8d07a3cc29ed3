//! Benchmarks of Klassa's public interfaces against its peers.
//!
//! Machine speed drifts, so measurements are interleaved and each result is a median over rounds.

mod accuracy;
mod agreement;
mod burn_baseline;
mod comparison;
mod ensemble;
mod files;
mod peak_flops;
mod peer;
mod prediction;
mod python;
mod shape;
mod training;

use std::{num::NonZero, path::PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use klassa::Device;

use crate::{peer::Peers, shape::Shape};

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// No timing: checks that training and prediction give the CPU's results
    Agreement,
    /// A training step
    Steps,
    /// A training step of a whole ensemble on the GPU, for each of --members
    Stacked,
    /// A default fit on synthetic tables, for each of --rows; a CPU uses two threads
    Fits,
    /// A training step with weights, dropout and weight decay
    Regularisers,
    /// Two concurrent fits, against the same two run sequentially
    Sharing,
    /// An epoch on sparse rows
    Sparse,
    /// Probabilities for many rows
    Bulk,
    /// Probabilities for one row
    Row,
    /// A confusion matrix from logits
    Scores,
    /// Reading a CSV file, and the command from file to file
    Files,
    /// Default settings on the directory given by --tables
    Accuracy,
    /// Fits and predictions through the Python package, against Rust and scikit-learn
    Python,
    /// Recall floors, conformal sets and cost matrices on --tables
    Decisions,
    /// Explanations on --tables, against shap
    Explanations,
    /// Prediction with the default and the distilled model on --tables, against boosted trees
    Serving,
    /// A sharded fit on two Dask workers, on --tables and on synthetic rows
    Cluster,
}

#[derive(Parser)]
struct Args {
    /// The suites to run
    #[arg(default_value = "steps")]
    suites: Vec<Suite>,
    /// Shapes by name, or as WIDTHS:BATCH such as 54-256-7:128; random:N:SEED draws N of them
    #[arg(long, value_delimiter = ',', default_value = "tiny,small,medium,image,large")]
    shapes: Vec<String>,
    /// A Python that has the packages of requirements.txt, to time the peers too
    #[arg(long, env = "KLASSA_PYTHON")]
    python: Option<PathBuf>,
    /// Only the peers whose names start with one of these, such as jax, torch or burn
    #[arg(long, value_delimiter = ',')]
    peers: Option<Vec<String>>,
    /// Klassa's devices [default: all but software adapters]
    #[arg(long, value_delimiter = ',')]
    devices: Option<Vec<Device>>,
    /// Ensemble sizes for the stacked suite
    #[arg(long, env = "MEMBERS", value_delimiter = ',', default_value = "1,8,32,64,256")]
    members: Vec<usize>,
    /// Table sizes for the fits suite
    #[arg(long, env = "ROWS", value_delimiter = ',', default_value = "30000,1000000")]
    rows: Vec<usize>,
    /// A LIBSVM file for the sparse suite [default: synthetic documents]
    #[arg(long)]
    libsvm: Option<PathBuf>,
    /// A directory of NAME/train.csv and NAME/test.csv, plain or gzipped, with labels in `target`
    #[arg(long)]
    tables: Option<PathBuf>,
    /// The efforts for the accuracy suite; a search gets the time of the first peer
    #[arg(long, value_delimiter = ',', default_value = "fast,default", value_parser = ["fast", "default", "best", "search"])]
    efforts: Vec<String>,
    /// Number of seeds per effort
    #[arg(long, default_value = "3")]
    seeds: NonZero<u64>,
    /// The klassa binary, for the files and fits suites
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/klassa"))]
    command: PathBuf,
    /// Steps per epoch, to shorten a trial run [default: 10 to 200, depending on the shape]
    #[arg(long, env = "STEPS")]
    steps: Option<NonZero<usize>>,
    /// Number of measurements per implementation
    #[arg(long, default_value = "5")]
    rounds: NonZero<usize>,
    /// Passed by `cargo bench` and ignored
    #[arg(long, hide = true)]
    bench: bool,
}

/// Configuration and peer processes shared by all suites.
struct BenchContext {
    args: Args,
    shapes: Vec<Shape>,
    devices: Vec<Device>,
    peers: Peers,
}

/// Returns the available devices, excluding software adapters.
fn list_hardware_devices() -> Vec<Device> {
    let adapters = Device::available().into_iter();
    adapters.filter(|adapter| !adapter.software).map(|adapter| adapter.device).collect()
}

fn main() -> Result<()> {
    let args = Args::parse();
    let devices = args.devices.clone().unwrap_or_else(list_hardware_devices);
    for device in &devices {
        let adapter = device.adapter()?;
        println!(
            "{device}: {}{}",
            adapter.name,
            if adapter.software { " (SOFTWARE: these are not GPU timings)" } else { "" }
        );
    }
    if args.python.is_none() {
        println!("To time the peers too, use benches/run.");
    }
    let mut shapes =
        args.shapes.iter().map(|spec| Shape::parse(spec)).collect::<Result<Vec<_>>>()?.concat();
    shapes
        .iter_mut()
        .for_each(|shape| shape.step_count = args.steps.map_or(shape.step_count, NonZero::get));
    let context = BenchContext {
        peers: Peers::new(args.python.clone(), args.peers.clone())?,
        args,
        shapes,
        devices,
    };
    let is_gpu = context.devices == [Device::Wgpu];
    let prediction_peers: &[_] =
        if is_gpu { &["torch_predict", "jax_predict"] } else { &["onnxruntime"] };
    context.args.suites.iter().try_for_each(|suite| match suite {
        Suite::Agreement => agreement::check_agreement(&context),
        Suite::Steps => training::time_steps(&context),
        Suite::Stacked => ensemble::time_stacked_steps(&context),
        Suite::Fits => ensemble::time_default_fits(&context),
        Suite::Regularisers => training::time_regularisers(&context),
        Suite::Sparse => training::time_sparse_epoch(&context),
        Suite::Bulk => prediction::time_predictions(&context, 20_000, prediction_peers),
        Suite::Row => prediction::time_predictions(&context, 1, prediction_peers),
        Suite::Python => python::time_package(&context),
        Suite::Decisions => python::run_script(&context, "decisions"),
        Suite::Explanations => python::run_script(&context, "explanations"),
        Suite::Serving => python::run_script(&context, "serving"),
        Suite::Cluster => python::run_script(&context, "cluster"),
        Suite::Scores => prediction::time_confusion_matrix(&context),
        Suite::Sharing => training::time_concurrent_fits(&context),
        Suite::Accuracy => accuracy::compare_accuracy(&context),
        Suite::Files => files::time_file_processing(&context),
    })
}
