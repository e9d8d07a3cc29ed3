//! Topic classification from sparse bag-of-words features.
//!
//! Usage: `sparse_text [TRAIN.svm TEST.svm]`. The default is a synthetic corpus.

use anyhow::{Result, bail};
use klassa::{AsLabels, Csr, Dataset, Device, Mlp, Report};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const TOPICS: [&str; 4] = ["cooking", "football", "gardening", "space"];
const VOCABULARY_SIZE: usize = 20_000;

/// Generates documents of 40 tokens. A tenth of the tokens come from 200 topic-specific ones.
fn generate_documents(seed: u64, document_count: usize) -> Result<(Csr, Vec<&'static str>)> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut indptr, mut token_indices, mut labels) = (vec![0], Vec::new(), Vec::new());
    for topic_index in (0..TOPICS.len()).cycle().take(document_count) {
        for _ in 0..40 {
            let range = if rng.random_bool(0.1) {
                200 * topic_index..200 * (topic_index + 1)
            } else {
                0..VOCABULARY_SIZE
            };
            token_indices.push(rng.random_range(range));
        }
        indptr.push(token_indices.len());
        labels.push(TOPICS[topic_index]);
    }
    Ok((
        Csr::new(VOCABULARY_SIZE, &indptr, &token_indices, &vec![0.16f32; token_indices.len()])?,
        labels,
    ))
}

fn train_and_evaluate<Y: AsLabels>(
    device: Device,
    (x, y): (Csr, Y),
    test: (Csr, Y),
) -> Result<Report> {
    println!("{} documents, {} words", x.rows(), x.columns());
    let model = Mlp::hidden([100]).epochs(8).valid_fraction(0.0).device(device).fit(&x, &y)?;
    Ok(model.report(&test.0, &test.1)?)
}

fn main() -> Result<()> {
    let device = klassa_examples::select_device()?;
    let read_libsvm = |path: &String| Dataset::from_libsvm(path).map(|data| (data.x, data.y));
    let report = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            train_and_evaluate(device, generate_documents(0, 8000)?, generate_documents(1, 2000)?)?
        }
        [train_path, test_path] => {
            train_and_evaluate(device, read_libsvm(train_path)?, read_libsvm(test_path)?)?
        }
        _ => bail!("usage: sparse_text [TRAIN.svm TEST.svm]"),
    };
    println!("\n{report}");
    Ok(())
}

#[test]
fn meets_accuracy_threshold_on_synthetic_corpus() -> Result<()> {
    assert!(
        train_and_evaluate(
            Device::Auto,
            generate_documents(0, 8000)?,
            generate_documents(1, 500)?
        )?
        .accuracy
            > 0.8
    );
    Ok(())
}
