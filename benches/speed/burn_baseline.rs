//! Baseline training loop in plain Burn, with its modules, autodiff and optimisers.

use std::time::Instant;

use burn::{
    module::Module,
    nn::{Linear, LinearConfig, loss::CrossEntropyLossConfig},
    optim::{AdamConfig, GradientsParams, SgdConfig},
    tensor::{Device, Int, Tensor, TensorData, activation::relu},
};
use klassa::{Activation, Optimizer};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::shape::Shape;

#[derive(Module, Debug)]
struct Network {
    layers: Vec<Linear>,
}

impl Network {
    fn forward(&self, inputs: Tensor<2>, activation: &Activation) -> Tensor<2> {
        let activate = if *activation == Activation::Tanh { Tensor::tanh } else { relu };
        let first_output = self.layers[0].forward(inputs);
        self.layers[1..]
            .iter()
            .fold(first_output, |preactivations, layer| layer.forward(activate(preactivations)))
    }
}

pub struct BurnTrainer<'a> {
    shape: &'a Shape,
    x: Tensor<2>,
    y: Tensor<1, Int>,
    device: Device,
}

impl<'a> BurnTrainer<'a> {
    pub fn new(shape: &'a Shape, x: &[f32], y: &[u32], device: Device) -> Self {
        let device = device.autodiff();
        let x = Tensor::from_data(TensorData::new(x.to_vec(), [y.len(), shape.layers[0]]), &device);
        Self { shape, x, y: Tensor::from_data(y, &device), device }
    }

    /// Trains a new network for `epoch_count` epochs and returns the elapsed seconds.
    pub fn time_epochs(&self, epoch_count: usize) -> anyhow::Result<f64> {
        let Self { shape, x, y, device } = self;
        let create_layer = |widths: &[usize]| LinearConfig::new(widths[0], widths[1]).init(device);
        let mut network = Network { layers: shape.layers.windows(2).map(create_layer).collect() };
        let mut optimizer = match shape.optimizer {
            Optimizer::Sgd { .. } => SgdConfig::new().init(),
            _ => AdamConfig::new().init(),
        };
        let loss = CrossEntropyLossConfig::new().init(device);
        let mut row_indices: Vec<_> = (0..y.dims()[0] as i32).collect();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);

        let start_time = Instant::now();
        for _ in 0..epoch_count {
            row_indices.shuffle(&mut rng);
            for batch in row_indices.chunks(shape.batch_size) {
                let batch = Tensor::<1, Int>::from_data(batch, device);
                let logits = network.forward(x.clone().select(0, batch.clone()), &shape.activation);
                let gradients = loss.forward(logits, y.clone().select(0, batch)).backward();
                let gradients = GradientsParams::from_grads(gradients, &network);
                network = optimizer.step(shape.learning_rate, network, gradients);
            }
        }
        device.sync()?;
        Ok(start_time.elapsed().as_secs_f64())
    }
}
