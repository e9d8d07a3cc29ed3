//! Widening a trained network for new categories and classes, without changing its predictions on
//! the known ones.

use klassa_data::{Coding, Encoder};
use klassa_model::{
    Architecture, ArchitectureInternals, Embedding, Network, NetworkInternals, Param,
};

use crate::error::Result;

/// Returns the architecture and the parameters of `network`, which was trained with `old_encoder`,
/// for `encoder` and `class_count` classes. Those may only append levels and classes.
pub(crate) fn widen_network(
    network: &Network,
    old_encoder: &Encoder,
    encoder: &Encoder,
    class_count: usize,
) -> Result<(Architecture, Vec<Param>)> {
    let (old, mut params) = (network.architecture(), network.to_params()?);
    let mut layers = old.layers.clone();
    layers.last_mut().into_iter().for_each(|layer| layer.width = class_count);
    let embedding = old
        .embedding
        .map(|embedding| Embedding { levels: encoder.layout().level_count, ..embedding });
    let architecture = Architecture::new(encoder.input_count(), embedding, layers)?;
    let input_sources = map_inputs(old_encoder, encoder, old.widths().next().unwrap_or(0));
    let (first_name, last_name) = (&old.layers[0].name, &old.layers[old.layers.len() - 1].name);
    for (param, (name, shape)) in params.iter_mut().zip(architecture.shapes()) {
        if name == "in.scale" && embedding.is_some() {
            let get_scale = |source: &Option<(usize, f32)>| {
                source.map_or(1.0, |(index, _)| param.values[index])
            };
            param.values = input_sources.iter().map(get_scale).collect();
        } else if name == "words.w" && embedding.is_some() {
            select_rows(param, &map_levels(old_encoder, encoder));
        } else if name == format!("{first_name}.w") {
            select_rows(param, &input_sources);
        }
        if name.strip_suffix(".w").or(name.strip_suffix(".b")) == Some(last_name) {
            append_outputs(param, old.outputs(), class_count);
        }
        param.shape = shape;
    }
    Ok((architecture, params))
}

/// Returns, for each input of the first dense layer, the old input and the factor of its weights.
fn map_inputs(
    old_encoder: &Encoder,
    encoder: &Encoder,
    old_width: usize,
) -> Vec<Option<(usize, f32)>> {
    let keep_input = |index| Some((index, 1.0));
    if encoder.columns().is_empty() {
        let new_inputs = (old_encoder.input_count()..encoder.input_count()).map(|_| None);
        return (0..old_width).map(keep_input).chain(new_inputs).collect();
    }
    let mut sources = vec![None; encoder.get_target_offset()];
    for (column, old_column) in old_encoder.columns().iter().enumerate() {
        let [old_offset, offset] =
            [old_encoder, encoder].map(|encoder| encoder.input_offsets()[column].direct_count);
        let [old_count, count] =
            [&old_column.coding, &encoder.columns()[column].coding].map(Coding::direct_input_count);
        (0..old_count).for_each(|index| sources[offset + index] = keep_input(old_offset + index));
        // Two levels shared one input with the values −1 and 1, and now have one each.
        if old_count == 1 && count > 1 {
            sources[offset..offset + 2]
                .copy_from_slice(&[Some((old_offset, -1.0)), keep_input(old_offset)]);
        }
    }
    sources
        .into_iter()
        .chain((old_encoder.get_target_offset()..old_width).map(keep_input))
        .collect()
}

/// Returns the old row for each row of the embedding table. A new level starts as an unknown one.
fn map_levels(old_encoder: &Encoder, encoder: &Encoder) -> Vec<Option<(usize, f32)>> {
    let mut sources = vec![None; encoder.layout().level_count];
    for (column, (old_column, new_column)) in
        old_encoder.columns().iter().zip(encoder.columns()).enumerate()
    {
        if let (Coding::Embedded { levels: old_levels, .. }, Coding::Embedded { levels, .. }) =
            (&old_column.coding, &new_column.coding)
        {
            let [old_offset, offset] =
                [old_encoder, encoder].map(|encoder| encoder.input_offsets()[column].level_count);
            for index in 0..=levels.len() {
                sources[offset + index] =
                    Some((old_offset + if index <= old_levels.len() { index } else { 0 }, 1.0));
            }
        }
    }
    sources
}

/// Replaces the rows of the matrix `param` with scaled copies of `sources`, or with zeros.
fn select_rows(param: &mut Param, sources: &[Option<(usize, f32)>]) {
    let (width, values) = (param.shape[1], &param.values);
    let copy_row = |&source: &Option<(usize, f32)>| {
        (0..width).map(move |column| {
            source.map_or(0.0, |(row, factor)| factor * values[row * width + column])
        })
    };
    param.values = sources.iter().flat_map(copy_row).collect();
}

/// Widens each row of `param` to `class_count` values. A new class gets the mean logit of the old
/// ones, which is never the largest.
fn append_outputs(param: &mut Param, old_count: usize, class_count: usize) {
    let widen_row = |row: &[f32]| {
        let mean = row.iter().sum::<f32>() / old_count as f32;
        row.iter().copied().chain(std::iter::repeat(mean)).take(class_count).collect::<Vec<_>>()
    };
    if class_count > old_count {
        param.values = param.values.chunks(old_count).flat_map(widen_row).collect();
    }
}
