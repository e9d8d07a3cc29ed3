//! The decision rule as ONNX nodes.

use klassa_metrics::DecisionRule;

use super::{
    builder::GraphBuilder,
    proto::{Attribute, DOUBLE},
};
use crate::error::{Error, Result};

/// Adds the nodes that map `probabilities` to the predicted class index of each row.
pub(super) fn add_decision_rule(
    graph: &GraphBuilder,
    rule: &DecisionRule,
    probabilities: &String,
    class_count: usize,
) -> Result<String> {
    let add_doubles = || graph.add_cast(probabilities, DOUBLE);
    let scores = match rule {
        DecisionRule::MostProbable => probabilities.clone(),
        DecisionRule::Weighted(weights) => {
            graph.add_op("Mul", [&add_doubles(), &graph.add_f64_tensor(&[class_count], weights)])
        }
        DecisionRule::LeastCost(costs) => {
            let gains: Vec<_> = costs.iter().flatten().map(|cost| -cost).collect();
            graph.add_op(
                "MatMul",
                [&add_doubles(), &graph.add_f64_tensor(&[class_count; 2], &gains)],
            )
        }
        &DecisionRule::Threshold { class, threshold } => {
            let add_class_vector = |shape: &[usize], own_value: f64, other_value: f64| {
                let values = (0..class_count)
                    .map(|index| if index == class { own_value } else { other_value });
                graph.add_f64_tensor(shape, &values.collect::<Vec<_>>())
            };
            let probabilities = add_doubles();
            let margin = graph.add_op(
                "MatMul",
                [&probabilities, &add_class_vector(&[class_count, 1], 1.0 - threshold, -threshold)],
            );
            let is_selected = graph
                .add_cast(&graph.add_op("GreaterOrEqual", [&margin, &graph.add_f64(0.0)]), DOUBLE);
            // The class scores above every probability if it is selected, and below every one if not.
            let signs = graph.add_op("Sub", [&is_selected, &graph.add_f64(0.5)]);
            let offsets =
                graph.add_op("Mul", [&signs, &add_class_vector(&[class_count], 4.0, 0.0)]);
            graph.add_op("Add", [&probabilities, &offsets])
        }
        _ => {
            return Err(Error::Settings(format!(
                "decision rule {rule:?} cannot be exported to ONNX"
            )));
        }
    };
    Ok(graph.add_node(
        "ArgMax",
        [&scores],
        [Attribute::from_int("axis", 1), Attribute::from_int("keepdims", 0)],
    ))
}
