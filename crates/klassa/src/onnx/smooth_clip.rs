//! The smooth clip of a scaled input as ONNX nodes.

use klassa_data::{MAX_UNCLIPPED_MAGNITUDE, Numbers};

use super::builder::GraphBuilder;

/// Computes z / √(1 + (z / [`Numbers::CLIP`])²) of the `f32` matrix `z`.
pub fn add_smooth_clip(graph: &GraphBuilder, z: &String) -> String {
    let [min, max] = [-1.0, 1.0].map(|sign| graph.add_f32(sign * MAX_UNCLIPPED_MAGNITUDE));
    let z = graph.add_op("Clip", [z, &min, &max]);
    let ratio = graph.add_op("Div", [&z, &graph.add_f32(Numbers::CLIP as f32)]);
    let radicand =
        graph.add_op("Add", [&graph.add_op("Mul", [&ratio, &ratio]), &graph.add_f32(1.0)]);
    graph.add_op("Div", [&z, &graph.add_op("Sqrt", [&radicand])])
}
