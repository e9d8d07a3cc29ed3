//! The comparison of two numeric columns as ONNX nodes.

use klassa_data::{Comparison, CountTable};

use super::{builder::GraphBuilder, proto::FLOAT, smooth_clip::add_smooth_clip};

/// Computes the inputs of `comparison` from two `f32` columns, in which a missing value is
/// [`CountTable::MISSING_NUMBER`].
pub fn add_comparison(graph: &GraphBuilder, comparison: &Comparison, keys: [&String; 2]) -> String {
    let add_scalar_op =
        |operator, value: &String, scalar| graph.add_op(operator, [value, &graph.add_f32(scalar)]);
    let [has_left, has_right] = keys
        .map(|key| add_scalar_op("Less", &graph.add_op("Abs", [key]), CountTable::MISSING_NUMBER));
    let difference = graph.add_op("Sub", keys);
    let centered = add_scalar_op("Sub", &difference, comparison.center);
    let scaled = add_scalar_op("Mul", &centered, comparison.scale);
    let inputs = graph.add_concat(&[
        graph.add_cast(&add_scalar_op("Equal", &difference, 0.0), FLOAT),
        graph.add_op("Sign", [&difference]),
        add_smooth_clip(graph, &scaled),
    ]);
    let has_both = graph.add_op("And", [&has_left, &has_right]);
    graph.add_op("Where", [&has_both, &inputs, &graph.add_f32(0.0)])
}
