//! Trains a custom Burn module, with a skip connection and layer normalisation, using `fit_module`.

use anyhow::Result;
use klassa::{
    Dataset, Logits, Mlp, Report,
    burn::{
        self,
        module::Module,
        nn::{LayerNorm, LayerNormConfig, Linear, LinearConfig},
        tensor::{Device, Tensor, activation::gelu},
    },
};

#[derive(Module, Debug)]
struct ResidualNetwork {
    input_layer: Linear,
    norm: LayerNorm,
    hidden_layer: Linear,
    output_layer: Linear,
}

impl ResidualNetwork {
    fn new(input_count: usize, class_count: usize, device: &Device) -> Self {
        Self {
            input_layer: LinearConfig::new(input_count, 32).init(device),
            norm: LayerNormConfig::new(32).init(device),
            hidden_layer: LinearConfig::new(32, 32).init(device),
            output_layer: LinearConfig::new(32, class_count).init(device),
        }
    }
}

impl Logits for ResidualNetwork {
    fn logits(&self, features: Tensor<2>) -> Tensor<2> {
        let projected = self.input_layer.forward(features);
        let residual = gelu(self.hidden_layer.forward(self.norm.forward(projected.clone())));
        self.output_layer.forward(projected + residual)
    }
}

fn train_and_evaluate(device: klassa::Device) -> Result<Report> {
    let (train, test) =
        Dataset::from_csv(klassa_examples::SYNTHETIC_PEOPLE_PATH, "politics")?.split(0.8)?;
    // Burn's RNG initialises the module's weights, so it needs its own seed.
    device.burn()?.seed(0);
    let mlp = Mlp::default().learning_rate(0.003).weight_decay(0.01).device(device);
    Ok(mlp.fit_module(ResidualNetwork::new, &train.x, &train.y)?.report(&test.x, &test.y)?)
}

fn main() -> Result<()> {
    println!("\n{}", train_and_evaluate(klassa_examples::select_device()?)?);
    Ok(())
}

#[test]
fn meets_accuracy_threshold_on_synthetic_data() -> Result<()> {
    assert!(train_and_evaluate(klassa::Device::Auto)?.accuracy > 0.7);
    Ok(())
}
