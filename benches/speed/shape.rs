//! Benchmark network configurations and their synthetic data.

use anyhow::{Context, Result};
use klassa::{Activation, Mlp, Optimizer};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde::Serialize;

/// A network and its training settings. Sent to the peers as JSON.
#[derive(Clone, Serialize)]
pub struct Shape {
    pub name: String,
    pub layers: Vec<usize>,
    pub batch_size: usize,
    /// Steps per epoch. Larger for short steps, so that the per-epoch overhead is negligible.
    pub step_count: usize,
    pub activation: Activation,
    pub optimizer: Optimizer,
    pub learning_rate: f64,
}

impl Shape {
    /// Parses `spec`, which is a shape name, `WIDTHS:BATCH` or `random:N:SEED`.
    pub fn parse(spec: &str) -> Result<Vec<Self>> {
        if let Some((shape_count, seed)) =
            spec.strip_prefix("random:").and_then(|suffix| suffix.split_once(':'))
        {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed.parse()?);
            return Ok((0..shape_count.parse()?)
                .map(|_| Self::generate_random(&mut rng))
                .collect());
        }
        let expanded_spec = match spec {
            "tiny" => "6-10-10-3:10",
            "small" => "16-100-26:200",
            "medium" => "54-256-256-7:256",
            "member" => "128-256-256-8:256",
            "image" => "784-512-256-10:128",
            "large" => "256-1024-1024-100:1024",
            "huge" => "512-4096-4096-100:8192",
            expanded_spec => expanded_spec,
        };
        let (layers, batch_size) = expanded_spec
            .split_once(':')
            .with_context(|| format!("shape must be a name or WIDTHS:BATCH, got {spec:?}"))?;
        let mut shape = Self::new(
            layers.split('-').map(str::parse).collect::<Result<_, _>>()?,
            batch_size.parse()?,
        );
        if spec == "tiny" {
            (shape.activation, shape.optimizer, shape.learning_rate) =
                (Activation::Tanh, Optimizer::sgd(), 0.01);
        }
        Ok(vec![Self { name: spec.into(), ..shape }])
    }

    fn new(layers: Vec<usize>, batch_size: usize) -> Self {
        let name = format!(
            "{}:{batch_size}",
            layers.iter().map(usize::to_string).collect::<Vec<_>>().join("-")
        );
        let weight_count: usize = layers.windows(2).map(|widths| widths[0] * widths[1]).sum();
        let step_count = (2_000_000_000 / (weight_count * batch_size)).clamp(10, 200);
        Self {
            name,
            layers,
            batch_size,
            step_count,
            activation: Activation::Relu,
            optimizer: Optimizer::adam(),
            learning_rate: 0.001,
        }
    }

    /// Samples 1 to 4 hidden layers, with log-uniform odd widths and batch size (8 to 2,048).
    fn generate_random(rng: &mut Xoshiro256PlusPlus) -> Self {
        let hidden_layer_count = rng.random_range(1..=4);
        let mut sample_log_uniform =
            |low: f64, high: f64| rng.random_range(low.ln()..high.ln()).exp() as usize;
        let mut layers = vec![sample_log_uniform(4.0, 800.0) | 1];
        layers.extend((0..hidden_layer_count).map(|_| sample_log_uniform(8.0, 1024.0) | 1));
        layers.push(sample_log_uniform(2.0, 100.0) | 1);
        Self::new(layers, sample_log_uniform(8.0, 2048.0))
    }

    pub fn get_class_count(&self) -> usize {
        self.layers[self.layers.len() - 1]
    }

    pub fn build_mlp(&self) -> Mlp {
        let mlp = Mlp::layers(self.layers.clone())
            .activation(self.activation.clone())
            .optimizer(self.optimizer);
        mlp.learning_rate(self.learning_rate).batch_size(self.batch_size).valid_fraction(0.0)
    }

    /// Returns `row_count` rows of unit-variance features and random labels.
    pub fn generate_data(&self, row_count: usize) -> (Vec<f32>, Vec<u32>) {
        let (mut rng, bound) = (Xoshiro256PlusPlus::seed_from_u64(0), 3f32.sqrt());
        let x = (0..row_count * self.layers[0]).map(|_| rng.random_range(-bound..bound)).collect();
        (x, (0..row_count).map(|_| rng.random_range(0..self.get_class_count() as u32)).collect())
    }
}
