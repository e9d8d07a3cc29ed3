//! Training time, measured through `fit` and including its setup.

use std::fmt::Write;

use anyhow::Result;
use klassa::{Dataset, Device, Flat, Mlp, Precision};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;

use crate::{
    BenchContext,
    burn_baseline::BurnTrainer,
    comparison::{Candidate, Comparison},
    peak_flops::measure_peak_gflops,
    shape::Shape,
};

const ACTIVATION_NAMES: [&str; 15] = [
    "tanh",
    "linear",
    "selu",
    "logistic",
    "softplus",
    "softmax",
    "gelu",
    "silu",
    "prelu",
    "rect:min",
    "rect:minmax",
    "norm:mean",
    "norm:max",
    "norm:std",
    "norm:z",
];

pub fn time_steps(context: &BenchContext) -> Result<()> {
    let mut comparison = Comparison::new(
        context,
        "µs for a training step: gather a shuffled batch, forward, loss, backward, update",
    );
    let peak_gflops = measure_peak_gflops();
    for shape in &context.shapes {
        let (x, y) = shape.generate_data(shape.step_count * shape.batch_size);
        let candidates = create_step_candidates(context, shape, &x, &y)?;
        let step_microseconds =
            comparison.run_case(&shape.name, 1e6 / shape.step_count as f64, candidates)?;
        let gflops = 2e-3 * count_multiply_adds_per_step(shape) as f64 / step_microseconds;
        println!(
            "    klassa reached an effective {gflops:.1} GFLOP/s, {:.0}% of the CPU's peak of {peak_gflops:.0}",
            100.0 * gflops / peak_gflops
        );
    }
    comparison.print_summary();
    Ok(())
}

fn create_step_candidates<'a>(
    context: &'a BenchContext,
    shape: &'a Shape,
    x: &'a [f32],
    y: &'a [u32],
) -> Result<Vec<Candidate<'a>>> {
    let features = Flat::new(x, shape.layers[0]);
    let create_candidate = |name: String, mlp: Mlp| {
        Candidate::from_loop(name, move |epoch_count| {
            Ok(mlp.clone().epochs(epoch_count).fit(&features, y)?)
        })
    };
    let mut candidates = Vec::new();
    for &device in &context.devices {
        let mlp = shape.build_mlp().device(device);
        candidates.push(create_candidate(format!("klassa {device}"), mlp));
    }
    if Precision::Bf16.is_available() && context.devices[0] != Device::Wgpu {
        let mlp = shape.build_mlp().device(context.devices[0]).precision(Precision::Bf16);
        candidates.push(create_candidate("klassa bf16".into(), mlp));
    }
    for &device in context.devices.iter().filter(|_| context.peers.is_selected("burn")) {
        let trainer = BurnTrainer::new(shape, x, y, device.burn()?);
        let time_epochs = move |epoch_count| trainer.time_epochs(epoch_count);
        candidates.push(Candidate::from_timer(format!("burn {device}"), time_epochs));
    }
    let is_gpu = context.devices == [Device::Wgpu];
    let peer_names: &[_] = if is_gpu {
        &["jax", "torch_eager", "torch_graphs"]
    } else {
        &["jax", "torch_eager", "torch_compiled", "torch_bf16", "sklearn"]
    };
    let case = json!({ "shape": shape, "gpu": is_gpu });
    candidates.extend(context.peers.create_candidates(peer_names, case));
    Ok(candidates)
}

/// Counts two matrix multiplications for the first layer, which has no input gradient, and three
/// for each other layer.
fn count_multiply_adds_per_step(shape: &Shape) -> usize {
    let layers = shape.layers.windows(2).enumerate();
    let counts = layers.map(|(index, widths)| widths[0] * widths[1] * (2 + index.min(1)));
    counts.sum::<usize>() * shape.batch_size
}

pub fn time_regularisers(context: &BenchContext) -> Result<()> {
    let mut comparison =
        Comparison::new(context, "µs for a training step, with and without regularisers");
    for shape in &context.shapes {
        let (x, y) = shape.generate_data(shape.step_count * shape.batch_size);
        let (x, y, base_mlp) =
            (&Flat::new(&x, shape.layers[0]), &y, &shape.build_mlp().device(context.devices[0]));
        let weights: Vec<_> = y.iter().map(|class| 1 + class % 3).collect();
        let create_candidate = |name, mlp: Mlp| {
            Candidate::from_loop(name, move |epoch_count| {
                Ok(mlp.clone().epochs(epoch_count).fit(x, y)?)
            })
        };
        let regularised_mlp =
            base_mlp.clone().input_dropout(0.1).hidden_dropout(0.2).weight_decay(0.01);
        let mut candidates = vec![
            create_candidate("plain", base_mlp.clone()),
            Candidate::from_loop("weights, dropout and decay", |epoch_count| {
                Ok(regularised_mlp.clone().epochs(epoch_count).weights(&weights).fit(x, y)?)
            }),
            create_candidate("clipping", base_mlp.clone().clip_norm(1.0)),
            create_candidate("hidden noise", base_mlp.clone().hidden_noise(0.1)),
            create_candidate("hidden penalty", base_mlp.clone().hidden_l2(1e-4)),
        ];
        for name in ACTIVATION_NAMES {
            candidates.push(create_candidate(name, base_mlp.clone().activation(name.parse()?)));
        }
        comparison.run_case(&shape.name, 1e6 / shape.step_count as f64, candidates)?;
    }
    Ok(())
}

pub fn time_concurrent_fits(context: &BenchContext) -> Result<()> {
    let mut comparison = Comparison::new(context, "ms for two fits of five epochs");
    for shape in &context.shapes {
        let (x, y) = shape.generate_data(shape.step_count * shape.batch_size);
        let device = context.devices[0];
        let run_fit = || {
            shape
                .build_mlp()
                .device(device)
                .epochs(5)
                .fit(&Flat::new(&x, shape.layers[0]), &y)
                .map(drop)
        };
        let fit_concurrently = || {
            std::thread::scope(|scope| {
                let fit_thread = scope.spawn(run_fit);
                Ok(run_fit().and(fit_thread.join().expect("the fit thread should not panic"))?)
            })
        };
        let candidates = vec![
            Candidate::from_iteration("sequential", || Ok(run_fit().and_then(|()| run_fit())?)),
            Candidate::from_iteration("concurrent", fit_concurrently),
        ];
        comparison.run_case(&shape.name, 1e3, candidates)?;
    }
    Ok(())
}

pub fn time_sparse_epoch(context: &BenchContext) -> Result<()> {
    let synthetic_file = tempfile::NamedTempFile::new()?;
    let path = match &context.args.libsvm {
        Some(path) => path,
        None => std::fs::write(&synthetic_file, generate_libsvm_documents()?)
            .map(|()| synthetic_file.path())?,
    };
    let data = &Dataset::from_libsvm(path)?;
    let mlp = &Mlp::hidden([100]).valid_fraction(0.0);
    let create_candidate = |&device: &Device| {
        Candidate::from_loop(format!("klassa {device}"), move |epoch_count| {
            Ok(mlp.clone().device(device).epochs(epoch_count).fit(&data.x, &data.y)?)
        })
    };
    let peers = context
        .peers
        .create_candidates(&["torch_sparse", "sklearn_sparse"], json!({ "path": path }));
    let mut comparison = Comparison::new(
        context,
        "ms for an epoch on sparse rows: 100 hidden units, Adam, batches of 200",
    );
    let name = format!("{} rows, {} features", data.x.rows(), data.x.columns());
    comparison
        .run_case(&name, 1e3, context.devices.iter().map(create_candidate).chain(peers).collect())
        .map(drop)
}

/// Returns LIBSVM rows whose token frequencies follow Zipf's law.
fn generate_libsvm_documents() -> Result<String> {
    let (mut rng, mut text) = (Xoshiro256PlusPlus::seed_from_u64(0), String::new());
    for row_index in 0..10_000 {
        let token_indices = (0..120).map(|_| rng.random_range(0.0..40_000f64.ln()).exp() as u32);
        write!(text, "{}", row_index % 10)?;
        token_indices
            .collect::<std::collections::BTreeSet<_>>()
            .iter()
            .try_for_each(|token_index| write!(text, " {token_index}:0.1"))?;
        text.push('\n');
    }
    Ok(text)
}
