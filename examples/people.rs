//! Political leaning from sex, age, state and income, with the network of James McCaffrey's demo.
//!
//! Usage: `people [TRAIN.csv [TEST.csv]]`, with the columns `sex`, `age`, `state`, `income` and
//! `politics`. The default is the bundled synthetic dataset.

use anyhow::{Result, bail};
use klassa::{Activation, Dataset, Mlp, Optimizer, Table};

fn configure_mlp() -> Mlp {
    // The table encodes to six inputs: sex as ±1, age, three states and income.
    Mlp::layers([6, 10, 10, 3])
        .activation(Activation::Tanh)
        .optimizer(Optimizer::sgd())
        .learning_rate(0.01)
        .batch_size(10)
        .epochs(1000)
        .valid_fraction(0.0)
}

fn load_datasets(paths: &[String]) -> Result<(Dataset, Dataset)> {
    let read_csv = |path: &str| Dataset::from_csv(path, "politics");
    Ok(match paths {
        [] => {
            println!("Data: the bundled synthetic table");
            read_csv(klassa_examples::SYNTHETIC_PEOPLE_PATH)?.split(0.8)?
        }
        [path] => read_csv(path)?.split(0.8)?,
        [train_path, test_path] => (read_csv(train_path)?, read_csv(test_path)?),
        _ => bail!("usage: people [TRAIN.csv [TEST.csv]]"),
    })
}

fn main() -> Result<()> {
    let device = klassa_examples::select_device()?;
    let (train, test) = load_datasets(&std::env::args().skip(1).collect::<Vec<_>>())?;
    let model = configure_mlp().device(device).fit(&train.x, &train.y)?;

    println!(
        "\nAccuracy on {} training rows: {:.4}",
        train.x.rows(),
        model.score(&train.x, &train.y)?
    );
    println!("\nOn {} test rows:\n\n{}", test.x.rows(), model.report(&test.x, &test.y)?);

    let person = Table::new()
        .words("sex", ["M"])?
        .numbers("age", [30])?
        .words("state", ["oklahoma"])?
        .numbers("income", [50_000])?;
    println!("\nA man of 30 in Oklahoma, earning 50,000:");
    for (class, probability) in model.classes().iter().zip(model.predict_proba(&person)?) {
        println!("  {:12}  {probability:.4}", klassa::Printable(class).to_string());
    }
    Ok(())
}

#[test]
fn meets_accuracy_threshold_on_synthetic_data() -> Result<()> {
    let (train, test) = load_datasets(&[])?;
    let model = configure_mlp().fit(&train.x, &train.y)?;
    assert!(model.score(&test.x, &test.y)? > 0.7);
    Ok(())
}
