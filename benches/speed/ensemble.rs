//! Ensembles on a GPU: the stacked step, and complete default fits compared with the CPU.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use klassa::{Device, Flat, Mlp, Precision};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;

use crate::{
    BenchContext,
    comparison::{Candidate, Comparison},
};

const COLUMN_COUNT: usize = 50;
const TEST_ROW_COUNT: usize = 20_000;

/// Thread count of the CPU baseline.
const CPU_THREAD_COUNT: usize = 2;

/// Times epochs of initialised ensembles. Setup is excluded, as it is for the peers.
pub fn time_stacked_steps(context: &BenchContext) -> Result<()> {
    for (precision, name) in [(Precision::Bf16, "16-bit"), (Precision::F32, "f32")] {
        let title = format!("µs for one Adam step of all members, with {name} operands");
        let mut comparison = Comparison::new(context, &title);
        for shape in &context.shapes {
            let (x, y) = shape.generate_data(shape.step_count * shape.batch_size);
            let x = Flat::new(&x, shape.layers[0]);
            for &member_count in &context.args.members {
                let mlp =
                    shape.build_mlp().members(member_count).precision(precision).epochs(1 << 30);
                let mut training = mlp.device(Device::Wgpu).begin(&x, &y)?;
                let klassa = Candidate::from_iteration("klassa wgpu", move || {
                    ensure!(training.epoch()?.is_some(), "training ended early");
                    Ok(())
                });
                let case =
                    json!({ "shape": shape, "members": member_count, "precision": precision });
                let peers =
                    context.peers.create_candidates(&["jax_stacked", "torch_stacked"], case);
                let name = format!("{member_count} × {}", shape.name);
                let candidates = [klassa].into_iter().chain(peers).collect();
                comparison.run_case(&name, 1e6 / shape.step_count as f64, candidates)?;
            }
        }
    }
    Ok(())
}

/// Times one default fit on each device, through the library and through the command.
pub fn time_default_fits(context: &BenchContext) -> Result<()> {
    println!("\nSeconds for a default fit on {COLUMN_COUNT} numeric columns");
    let directory = tempfile::tempdir()?;
    let (test_x, test_y) = generate_rows(TEST_ROW_COUNT, 1);
    for &row_count in &context.args.rows {
        let ((x, y), data_path) = (generate_rows(row_count, 0), directory.path().join("data.csv"));
        write_csv(&data_path, &x, &y)?;
        println!("  {row_count} rows{:>22}{:>10}{:>15}", "library", "command", "test log-loss");
        for &device in &context.devices {
            let thread_count = if device == Device::Wgpu { usize::MAX } else { CPU_THREAD_COUNT };
            let start_time = Instant::now();
            let mlp = Mlp::default().device(device).threads(thread_count);
            let model = mlp.fit(&Flat::new(&x, COLUMN_COUNT), &y)?;
            let library_seconds = start_time.elapsed().as_secs_f64();
            let log_loss = model.error(&Flat::new(&test_x, COLUMN_COUNT), &test_y)?;

            let mut command = Command::new(&context.args.command);
            command.arg("train").arg(&data_path).args(["--target", "target"]);
            command.args(["--device", &device.to_string(), "--threads", &thread_count.to_string()]);
            command.arg("--output").arg(directory.path().join("model.klassa"));
            let start_time = Instant::now();
            let output = command.stdout(Stdio::null()).output()?;
            let command_seconds = start_time.elapsed().as_secs_f64();
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            println!("    {device:21}{library_seconds:10.2}{command_seconds:10.2}{log_loss:15.4}");
        }
    }
    Ok(())
}

/// Returns uniform features, and a noisy label that depends non-linearly on a third of them.
fn generate_rows(row_count: usize, seed: u64) -> (Vec<f32>, Vec<u32>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let x: Vec<f32> = (0..row_count * COLUMN_COUNT).map(|_| rng.random_range(-2.0..2.0)).collect();
    let draw_label = |row: &[f32; COLUMN_COUNT]| {
        let terms =
            row.as_chunks::<2>().0.iter().take(8).map(|pair| (2.0 * pair[0]).sin() * pair[1]);
        u32::from(terms.sum::<f32>() + rng.random_range(-1.0..1.0) > 0.0)
    };
    let y = x.as_chunks::<COLUMN_COUNT>().0.iter().map(draw_label).collect();
    (x, y)
}

fn write_csv(path: &Path, x: &[f32], y: &[u32]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    (0..COLUMN_COUNT).try_for_each(|column| write!(file, "x{column},"))?;
    writeln!(file, "target")?;
    for (row, label) in x.as_chunks::<COLUMN_COUNT>().0.iter().zip(y) {
        row.iter().try_for_each(|value| write!(file, "{value},"))?;
        writeln!(file, "{label}")?;
    }
    Ok(file.flush()?)
}
