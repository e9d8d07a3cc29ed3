//! Checks that training and prediction on each device match the CPU.

use anyhow::{Result, ensure};
use klassa::{Activation, Device, Flat, Mlp, Optimizer, Schedule};

use crate::{BenchContext, shape::Shape};

/// Maximum absolute difference of a probability or a loss. Tanh and SGD prevent the amplification
/// of rounding errors that ReLU's discontinuous derivative causes.
const TOLERANCE: f64 = 1e-4;

pub fn check_agreement(context: &BenchContext) -> Result<()> {
    println!("\nLargest difference from the CPU");
    for shape in &context.shapes {
        for &device in &context.devices {
            let max_difference = compute_max_difference(shape, device)?;
            println!("  {:10} on {device}: {max_difference:.1e}", shape.name);
            ensure!(
                max_difference < TOLERANCE,
                "{device} differs from the CPU by {max_difference:.1e}; tolerance is {TOLERANCE:e}"
            );
        }
    }
    Ok(())
}

fn compute_max_difference(shape: &Shape, device: Device) -> Result<f64> {
    let batch_size = shape.batch_size.min(256);
    let (x, y) = shape.generate_data(batch_size * 4 + 1);
    let x = Flat::new(&x, shape.layers[0]);
    let weights: Vec<_> = y.iter().map(|class| 1 + class % 3).collect();
    let compute_outputs = |mlp: Mlp| -> Result<Vec<f64>> {
        let model = mlp.schedule(Schedule::cosine()).weights(&weights).fit(&x, &y)?;
        let losses = model.history().epochs.iter().map(|epoch| epoch.train.loss);
        Ok(model.predict_proba(&x)?.into_iter().map(f64::from).chain(losses).collect())
    };
    let base_mlp = shape.build_mlp().activation(Activation::Tanh).hidden_dropout(0.1);
    let base_mlp = base_mlp.batch_size(batch_size).epochs(2);
    let sgd = Optimizer::Sgd { momentum: 0.9, nesterov: false };
    // An epsilon far above the rounding error keeps Adam's update smooth in the gradient.
    let adam = Optimizer::Adam { betas: [0.9, 0.999], epsilon: 1e-3 };

    let mut max_difference = 0f64;
    for (optimizer, learning_rate) in [(sgd, 0.02), (adam, 1e-4)] {
        let mlp = base_mlp.clone().optimizer(optimizer).learning_rate(learning_rate);
        let actual = compute_outputs(mlp.clone().device(device))?;
        let expected = compute_outputs(mlp.device(Device::Flex))?;
        max_difference = actual
            .iter()
            .zip(expected)
            .map(|(actual, expected)| (actual - expected).abs())
            .fold(max_difference, f64::max);
    }
    Ok(max_difference)
}
