//! The Python package: its time against Rust's, and the scripts that benchmark it on tables.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use klassa::Flat;
use serde_json::json;

use crate::{
    BenchContext,
    comparison::{Candidate, Comparison},
    prediction::time_predictions,
};

const EPOCH_COUNT: usize = 5;

/// Times whole fits, bulk prediction and one row, through Rust and through Python.
pub fn time_package(context: &BenchContext) -> Result<()> {
    let mut comparison = Comparison::new(context, &format!("ms for a fit of {EPOCH_COUNT} epochs"));
    for shape in &context.shapes {
        for step_count in [shape.step_count.div_ceil(10), shape.step_count] {
            let (x, y) = shape.generate_data(step_count * shape.batch_size);
            let mlp = shape.build_mlp().device(context.devices[0]).epochs(EPOCH_COUNT);
            let fit = || Ok(mlp.fit(&Flat::new(&x, shape.layers[0]), &y)?);
            let case = json!({ "shape": shape, "rows": y.len(), "epochs": EPOCH_COUNT });
            let peers = context.peers.create_candidates(&["python_fit", "sklearn_fit"], case);
            let candidates = [Candidate::from_iteration("rust", fit)].into_iter().chain(peers);
            let case_name = format!("{}, {} rows", shape.name, y.len());
            comparison.run_case(&case_name, 1e3, candidates.collect())?;
        }
    }
    comparison.print_summary();
    time_predictions(context, 20_000, &["python_predict", "sklearn_predict"])?;
    time_predictions(context, 1, &["python_predict", "sklearn_predict"])
}

/// Runs `benches/python/NAME.py` on the tables of `--tables`.
pub fn run_script(context: &BenchContext, name: &str) -> Result<()> {
    let args = &context.args;
    let mut command = Command::new(args.python.as_ref().context("this suite requires --python")?);
    command.arg(format!("{}/python/{name}.py", env!("CARGO_MANIFEST_DIR")));
    command.arg(args.tables.as_ref().context("this suite requires --tables")?);
    command.args(["--seeds", &args.seeds.to_string()]);
    if !context.peers.is_selected("catboost") {
        command.arg("--no-catboost");
    }
    ensure!(command.status()?.success(), "{name}.py failed");
    Ok(())
}
