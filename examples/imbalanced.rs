//! A synthetic problem with 99 ordinary rows for each rare one, with and without class weights.
//!
//! Overall accuracy hides the unweighted model's low recall on the rare class. Per-class accuracy
//! shows it.

use anyhow::Result;
use klassa::{ClassWeight, Device, Mlp, Report};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Generates two overlapping clusters with a 99:1 class ratio.
fn generate_data(seed: u64) -> (Vec<[f32; 4]>, Vec<&'static str>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let generate_row = |row_index: u32| {
        let (centre, label) =
            if row_index.is_multiple_of(100) { (1.0, "rare") } else { (0.0, "ordinary") };
        ([(); 4].map(|()| centre + (0..3).map(|_| rng.random_range(-1.0..1.0)).sum::<f32>()), label)
    };
    (0..20_000).map(generate_row).unzip()
}

fn train_and_evaluate(device: Device) -> Result<[Report; 2]> {
    let ((x, y), (test_x, test_y)) = (generate_data(0), generate_data(1));
    let unweighted = Mlp::hidden([16]).learning_rate(0.01).device(device);
    let balanced = unweighted.clone().class_weight(ClassWeight::Balanced);
    Ok([
        unweighted.fit(&x, &y)?.report(&test_x, &test_y)?,
        balanced.fit(&x, &y)?.report(&test_x, &test_y)?,
    ])
}

fn main() -> Result<()> {
    let [unweighted, balanced] = train_and_evaluate(klassa_examples::select_device()?)?;
    println!("\nWithout weights:\n\n{unweighted}\n\nWith balanced class weights:\n\n{balanced}");
    Ok(())
}

#[test]
fn class_weights_improve_minority_class_recall() -> Result<()> {
    let [unweighted, balanced] =
        train_and_evaluate(Device::Auto)?.map(|report| report.class_accuracy[1]);
    assert!(unweighted < Some(0.3) && balanced > Some(0.7), "{unweighted:?} {balanced:?}");
    Ok(())
}
