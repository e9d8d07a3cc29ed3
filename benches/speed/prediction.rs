//! Prediction latency and throughput, and confusion matrix computation.

use anyhow::Result;
use klassa::{
    Confusion, Flat,
    burn::tensor::{Int, Tensor, TensorData},
};
use serde_json::json;

use crate::{
    BenchContext,
    comparison::{Candidate, Comparison},
    shape::Shape,
};

pub fn time_predictions(
    context: &BenchContext,
    row_count: usize,
    peer_names: &'static [&'static str],
) -> Result<()> {
    let mut comparison =
        Comparison::new(context, &format!("µs per row for predict_proba, {row_count} per call"));
    for shape in &context.shapes {
        let (x, y) = shape.generate_data(row_count);
        let (x, mut candidates) = (Flat::new(&x, shape.layers[0]), Vec::new());
        for &device in &context.devices {
            let model = shape.build_mlp().device(device).epochs(0).fit(&x, &y)?;
            candidates.push(Candidate::from_iteration(format!("klassa {device}"), move || {
                Ok(model.predict_proba(&x)?)
            }));
        }
        let is_gpu = context.devices == [klassa::Device::Wgpu];
        candidates.extend(context.peers.create_candidates(
            peer_names,
            json!({ "shape": shape, "rows": row_count, "gpu": is_gpu }),
        ));
        comparison.run_case(&shape.name, 1e6 / row_count as f64, candidates)?;
    }
    comparison.print_summary();
    Ok(())
}

pub fn time_confusion_matrix(context: &BenchContext) -> Result<()> {
    let mut comparison = Comparison::new(context, "ms for a confusion matrix from logits");
    for (row_count, class_count) in [(10_000_000, 10), (100_000, 300), (1000, 3)] {
        let (logits, labels) =
            Shape::parse(&format!("{class_count}-{class_count}:1"))?[0].generate_data(row_count);
        let mut candidates = Vec::new();
        for device in &context.devices {
            let logits = Tensor::from_data(
                TensorData::new(logits.clone(), [row_count, class_count]),
                &device.burn()?,
            );
            let labels = Tensor::<1, Int>::from_data(&labels[..], &device.burn()?);
            let compute_confusion =
                move || Ok(Confusion::from_tensors(logits.clone(), labels.clone(), None)?);
            candidates.push(Candidate::from_iteration(
                format!("klassa {device} tensors"),
                compute_confusion,
            ));
        }
        candidates.extend(context.peers.create_candidates(
            &["torchmetrics"],
            json!({ "rows": row_count, "classes": class_count }),
        ));
        comparison.run_case(&format!("{row_count} × {class_count}"), 1e3, candidates)?;
    }
    Ok(())
}
