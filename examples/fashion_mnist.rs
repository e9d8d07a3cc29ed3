//! Fashion-MNIST (Xiao, Rasul and Vollgraf, MIT licence), from a directory with its four gzipped IDX
//! files. The default is the installation directory of Debian's `dataset-fashion-mnist`.

use std::{fs::File, io::Read, ops::ControlFlow, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use klassa::{Device, Flat, Mlp, Report, Schedule};

const DEFAULT_DATA_DIRECTORY: &str = "/usr/share/datasets/fashion-mnist";
const PIXEL_COUNT: usize = 28 * 28;
const CLASS_NAMES: [&str; 10] = [
    "T-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
];

/// Returns the data of an IDX array, skipping the magic number and the dimension sizes.
fn read_idx(path: &Path, dimension_count: u8) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| GzDecoder::new(file).read_to_end(&mut bytes))
        .with_context(|| path.display().to_string())?;
    let header_size = 4 + 4 * usize::from(dimension_count);
    ensure!(
        bytes.starts_with(&[0, 0, 8, dimension_count]) && bytes.len() >= header_size,
        "{}: not an IDX array of bytes",
        path.display()
    );
    Ok(bytes.split_off(header_size))
}

fn read_split(data_directory: &Path, split_name: &str) -> Result<(Vec<f32>, Vec<&'static str>)> {
    let pixels = read_idx(&data_directory.join(format!("{split_name}-images-idx3-ubyte.gz")), 3)?;
    let labels = read_idx(&data_directory.join(format!("{split_name}-labels-idx1-ubyte.gz")), 1)?;
    let class_names = labels.into_iter().map(|label| {
        CLASS_NAMES
            .get(usize::from(label))
            .copied()
            .with_context(|| format!("label must be less than 10, got {label}"))
    });
    Ok((
        pixels.into_iter().map(|pixel| f32::from(pixel) / 255.0).collect(),
        class_names.collect::<Result<_>>()?,
    ))
}

fn train_and_evaluate(data_directory: &Path, device: Device) -> Result<Report> {
    let ((x, y), (test_x, test_y)) =
        (read_split(data_directory, "train")?, read_split(data_directory, "t10k")?);
    let mlp = Mlp::layers([PIXEL_COUNT, 512, 256, 10])
        .schedule(Schedule::cosine())
        .batch_size(128)
        .epochs(10);
    let start_time = Instant::now();
    let print_progress = |epoch: &klassa::Epoch| {
        println!(
            "epoch {:2}  loss {:.4}  {:.1} s",
            epoch.number,
            epoch.train.loss,
            start_time.elapsed().as_secs_f64()
        );
        ControlFlow::Continue(())
    };
    let model = mlp
        .valid_fraction(0.0)
        .device(device)
        .on_epoch(print_progress)
        .fit(&Flat::new(&x, PIXEL_COUNT), &y)?;
    Ok(model.report(&Flat::new(&test_x, PIXEL_COUNT), &test_y)?)
}

fn main() -> Result<()> {
    let data_directory = std::env::args_os().nth(1).unwrap_or(DEFAULT_DATA_DIRECTORY.into());
    println!(
        "\n{}",
        train_and_evaluate(data_directory.as_ref(), klassa_examples::select_device()?)?
    );
    Ok(())
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn meets_accuracy_threshold() -> Result<()> {
    assert!(train_and_evaluate(DEFAULT_DATA_DIRECTORY.as_ref(), Device::Auto)?.accuracy >= 0.89);
    Ok(())
}
