//! Gaussian noise and dropout on the output of a layer.

use burn::tensor::{Tensor, TensorData};
use klassa_kernels::{DeviceError, Dropout, Executor, Matrix};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

/// The perturbation of a layer's output in one training step: Gaussian noise, then dropout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    /// The standard deviation of the Gaussian noise.
    pub standard_deviation: f32,
    /// The seed of the Gaussian noise.
    pub seed: u64,
    /// The dropout mask.
    pub dropout: Option<Dropout>,
}

impl Noise {
    /// Returns an infinite iterator over the Gaussian samples.
    pub fn iter_samples(&self) -> impl Iterator<Item = f32> + use<> {
        let standard_deviation = self.standard_deviation;
        let rng = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        rng.sample_iter(StandardNormal).map(move |sample: f32| sample * standard_deviation)
    }

    /// Like [`Noise::apply`], in place and without autodiff.
    pub fn apply_in_place(
        &self,
        executor: &Executor,
        values: &mut Matrix,
    ) -> Result<(), DeviceError> {
        let Executor::Cpu(cpu) = executor else {
            return values.assign(self.apply(values.to_tensor()));
        };
        cpu.add_noise(values, self.iter_samples(), self.dropout);
        Ok(())
    }

    /// Applies the Gaussian noise and the dropout mask to `values`. The operation is differentiable.
    pub fn apply(&self, mut values: Tensor<2>) -> Tensor<2> {
        if self.standard_deviation > 0.0 {
            let noise = self.iter_samples().take(values.shape().num_elements()).collect();
            values =
                Tensor::from_data(TensorData::new(noise, values.dims()), &values.device()) + values;
        }
        klassa_kernels::apply_dropout(values, self.dropout)
    }
}
