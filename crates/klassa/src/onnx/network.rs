//! One network as ONNX nodes.

use std::f32::consts::FRAC_1_SQRT_2;

use klassa_model::{Activation, Embedding, Network, NetworkInternals};
use ndarray::{ArrayView1, ArrayView2};

use super::{builder::GraphBuilder, encoder::EncodedInputs, proto::INT64};
use crate::error::{Error, Result};

/// Adds the layers of `network`, and returns the name of its logits.
pub fn add_network(
    graph: &GraphBuilder,
    network: &Network,
    inputs: &EncodedInputs,
) -> Result<String> {
    let mut values = match &network.architecture().embedding {
        Some(embedding) => add_embedding_layer(graph, network, embedding, inputs)?,
        None => {
            (inputs.direct_values.clone()).expect("a network without embeddings has direct inputs")
        }
    };
    for layer in &network.architecture().layers {
        let add_layer_param =
            |suffix: &str| add_param(graph, network, &format!("{}.{suffix}", layer.name));
        values = graph.add_op("Gemm", [&values, &add_layer_param("w")?, &add_layer_param("b")?]);
        for activation in layer.activation.parts() {
            values = match activation {
                Activation::Prelu => graph.add_op("PRelu", [&values, &add_layer_param("leak")?]),
                _ => add_activation(graph, activation, &values)?,
            };
        }
    }
    Ok(values)
}

fn add_param(graph: &GraphBuilder, network: &Network, name: &str) -> Result<String> {
    let param = network.read_param(name)?;
    Ok(graph.add_f32_tensor(&param.shape, &param.values))
}

/// Concatenates the direct inputs with the numeric and categorical embeddings, and scales the result.
fn add_embedding_layer(
    graph: &GraphBuilder,
    network: &Network,
    embedding: &Embedding,
    inputs: &EncodedInputs,
) -> Result<String> {
    let flatten_rows = |vectors: String, width: usize| {
        graph.add_op("Reshape", [&vectors, &graph.add_i64_tensor(&[2], &[0, width as i64])])
    };
    let mut blocks: Vec<_> = inputs.direct_values.iter().cloned().collect();
    if let Some(knot_positions) = &inputs.knot_positions {
        let vectors = add_numeric_embedding(graph, network, embedding, knot_positions)?;
        blocks.push(flatten_rows(vectors, embedding.curves * Embedding::CURVE_WIDTH));
    }
    if let Some(category_indices) = &inputs.category_indices {
        let table = add_param(graph, network, "words.w")?;
        let vectors = graph.add_op("Gather", [&table, category_indices]);
        let vectors = graph.add_op("Add", [&vectors, &add_param(graph, network, "words.b")?]);
        blocks.push(flatten_rows(vectors, embedding.words * Embedding::WORD_WIDTH));
    }
    Ok(graph.add_op("Mul", [&graph.add_concat(&blocks), &add_param(graph, network, "in.scale")?]))
}

/// Interpolates linearly between the embedding vectors of the two knots around each position. The
/// result has shape rows × embedded columns × embedding width.
fn add_numeric_embedding(
    graph: &GraphBuilder,
    network: &Network,
    embedding: &Embedding,
    knot_positions: &String,
) -> Result<String> {
    let (knot_count, column_count, basis) =
        (embedding.knots, embedding.curves, embedding.compute_cosine_basis());
    let (weights, bias) =
        (network.read_param("curves.w")?.values, network.read_param("curves.b")?.values);
    let view_matrix = |values, width| {
        ArrayView2::from_shape((knot_count, width), values)
            .expect("the matrix has one row per knot")
    };
    let table = view_matrix(&basis[..], knot_count).dot(&view_matrix(&weights[..], bias.len()))
        + ArrayView1::from(&bias);
    let table_shape = [knot_count * column_count, Embedding::CURVE_WIDTH];
    let table = graph.add_f32_tensor(&table_shape, &table.into_iter().collect::<Vec<_>>());

    let floor = graph.add_op("Floor", [knot_positions]);
    let lower_knot = graph.add_op("Min", [&floor, &graph.add_f32(knot_count as f32 - 2.0)]);
    let fraction = graph.add_op("Sub", [knot_positions, &lower_knot]);
    let fraction = graph.add_op("Unsqueeze", [&fraction, &graph.add_i64_tensor(&[1], &[2])]);
    let lower_knot = graph.add_cast(&lower_knot, INT64);
    let base_index =
        graph.add_op("Mul", [&lower_knot, &graph.add_i64_tensor(&[], &[column_count as i64])]);
    let [lower_vectors, upper_vectors] = [0, column_count as i64].map(|knot_offset| {
        let offsets: Vec<_> = (knot_offset..).take(column_count).collect();
        let offsets = graph.add_i64_tensor(&[column_count], &offsets);
        graph.add_op("Gather", [&table, &graph.add_op("Add", [&base_index, &offsets])])
    });
    let slope = graph.add_op("Sub", [&upper_vectors, &lower_vectors]);
    Ok(graph.add_op("Add", [&lower_vectors, &graph.add_op("Mul", [&fraction, &slope])]))
}

fn add_activation(graph: &GraphBuilder, activation: &Activation, input: &String) -> Result<String> {
    let subtract_mean =
        || graph.add_op("Sub", [input, &graph.add_row_reduction("ReduceMean", input)]);
    let divide_by_norm = |norm: String| {
        let divisor = graph.add_op("Add", [&norm, &graph.add_f32(Activation::NORM_EPSILON)]);
        graph.add_op("Div", [input, &divisor])
    };
    Ok(match activation {
        Activation::Linear => input.clone(),
        Activation::Relu => graph.add_op("Relu", [input]),
        Activation::Tanh => graph.add_op("Tanh", [input]),
        Activation::Logistic => graph.add_op("Sigmoid", [input]),
        Activation::Softplus => graph.add_op("Softplus", [input]),
        Activation::Selu => graph.add_op("Selu", [input]),
        Activation::Softmax => graph.add_softmax(input),
        Activation::Silu => graph.add_op("Mul", [input, &graph.add_op("Sigmoid", [input])]),
        Activation::Gelu => add_gelu(graph, input),
        Activation::RectMin => graph.add_op("Min", [input, &graph.add_f32(1.0)]),
        Activation::RectMinMax => {
            graph.add_op("Clip", [input, &graph.add_f32(0.0), &graph.add_f32(1.0)])
        }
        Activation::NormMean => subtract_mean(),
        Activation::NormMax => {
            divide_by_norm(graph.add_row_reduction("ReduceMax", &graph.add_op("Abs", [input])))
        }
        Activation::NormStd => {
            let deviations = subtract_mean();
            let squares = graph.add_op("Mul", [&deviations, &deviations]);
            divide_by_norm(graph.add_op("Sqrt", [&graph.add_row_reduction("ReduceMean", &squares)]))
        }
        Activation::NormZ => add_activation(graph, &Activation::NormStd, &subtract_mean())?,
        _ => {
            let message = format!("activation {activation} cannot be exported to ONNX");
            return Err(Error::Settings(message));
        }
    })
}

fn add_gelu(graph: &GraphBuilder, input: &String) -> String {
    let erf = graph.add_op("Erf", [&graph.add_op("Mul", [input, &graph.add_f32(FRAC_1_SQRT_2)])]);
    let doubled_cdf = graph.add_op("Add", [&erf, &graph.add_f32(1.0)]);
    graph.add_op("Mul", [&graph.add_op("Mul", [input, &doubled_cdf]), &graph.add_f32(0.5)])
}
