//! The feature encoder as ONNX nodes.

use std::f64::consts::TAU;

use klassa_data::{
    Coding, Column, CountTable, Decimal, Encoder, InputOffsets, KeyFeature, Numbers, ValueKind,
};

use super::{
    builder::GraphBuilder,
    calendar::add_phase,
    categories::{self, add_category_lookup, add_one_hot},
    comparisons::add_comparison,
    count_tables::{KeyColumn, add_count_table},
    proto::{Attribute, DOUBLE, FLOAT, STRING},
    smooth_clip::add_smooth_clip,
};

/// A column input is declared as `f64` if rounding it to `f32` could change its scaled value or its
/// knot position by more than this.
const MAX_ROUNDING_ERROR: f64 = 1e-3;

/// The names of the encoded input matrices, each with one row per input row.
pub struct EncodedInputs {
    /// Scaled values, missing value indicators and one-hot encodings.
    pub direct_values: Option<String>,
    /// The inputs of the numeric embeddings.
    pub knot_positions: Option<String>,
    /// The inputs of the categorical embeddings.
    pub category_indices: Option<String>,
}

/// The column blocks of each matrix of [`EncodedInputs`], as (column offset, value name).
#[derive(Default)]
struct InputBlocks {
    direct_values: Vec<(usize, String)>,
    knot_positions: Vec<(usize, String)>,
    category_indices: Vec<(usize, String)>,
}

/// The decoded values of one column.
enum ColumnValues {
    Levels { name: String, base_index: i64 },
    Numbers { name: String, is_missing: String },
}

impl ColumnValues {
    fn into_key_column(self, graph: &GraphBuilder) -> KeyColumn {
        match self {
            Self::Levels { name, base_index } => KeyColumn::Category { name, base_index },
            Self::Numbers { name, is_missing } => {
                let missing_number = graph.add_f32(CountTable::MISSING_NUMBER);
                KeyColumn::Number {
                    name: graph.add_op(
                        "Where",
                        [&is_missing, &missing_number, &graph.add_cast(&name, FLOAT)],
                    ),
                }
            }
        }
    }
}

/// Declares the graph inputs and adds the nodes that encode them.
pub fn add_encoder(graph: &GraphBuilder, encoder: &Encoder) -> EncodedInputs {
    if encoder.columns().is_empty() {
        let mut values = graph.add_input("features", FLOAT, Some(encoder.count_features()));
        if let Some(features) = encoder.list_used_features() {
            let indices: Vec<_> = features.into_iter().map(i64::from).collect();
            let indices = graph.add_i64_tensor(&[indices.len()], &indices);
            values =
                graph.add_node("Gather", [&values, &indices], [Attribute::from_int("axis", 1)]);
        }
        let direct_values = Some(values);
        return EncodedInputs { direct_values, knot_positions: None, category_indices: None };
    }
    let feature_matrix = (!encoder.has_column_names())
        .then(|| graph.add_input("features", FLOAT, Some(encoder.columns().len())));
    let (mut blocks, mut key_columns) = (InputBlocks::default(), Vec::new());
    let counted_columns = encoder.target_encoding().list_key_columns();
    for (column_index, (column, offsets)) in
        (0..).zip(encoder.columns().iter().zip(encoder.input_offsets()))
    {
        let add_column_input = |name: &str, data_type| match &feature_matrix {
            Some(matrix) => {
                let indices = graph.add_i64_tensor(&[1], &[column_index]);
                graph.add_node("Gather", [matrix, &indices], [Attribute::from_int("axis", 1)])
            }
            None => {
                let vector = graph.add_input(name, data_type, None);
                graph.add_op("Unsqueeze", [&vector, &graph.add_i64_tensor(&[1], &[1])])
            }
        };
        let keys = blocks.add_column(graph, encoder, column, *offsets, add_column_input);
        let is_counted = counted_columns.contains(&(column_index as usize));
        key_columns.push(keys.filter(|_| is_counted).map(|keys| keys.into_key_column(graph)));
    }
    for (feature, range) in encoder.target_encoding().iter_key_features() {
        let columns: Vec<_> =
            feature.columns().iter().flat_map(|&column| &key_columns[column]).collect();
        let inputs = match feature {
            KeyFeature::Counts(table) => add_count_table(graph, table, &columns),
            KeyFeature::Comparison(comparison) => {
                add_comparison(graph, comparison, [columns[0].name(), columns[1].name()])
            }
        };
        blocks.direct_values.push((encoder.get_target_offset() + range.start, inputs));
    }
    EncodedInputs {
        direct_values: concatenate_blocks(graph, blocks.direct_values),
        knot_positions: concatenate_blocks(graph, blocks.knot_positions),
        category_indices: concatenate_blocks(graph, blocks.category_indices),
    }
}

impl InputBlocks {
    /// Encodes one column. `add_numeric_input` declares a column of numbers by name and data type.
    fn add_column(
        &mut self,
        graph: &GraphBuilder,
        encoder: &Encoder,
        column: &Column,
        offsets: InputOffsets,
        add_numeric_input: impl Fn(&str, i32) -> String,
    ) -> Option<ColumnValues> {
        let add_lookup = |categories, base_index| {
            let input = graph.add_input(&column.name, STRING, None);
            add_category_lookup(
                graph,
                categories,
                encoder.missing_values().tokens(),
                &input,
                base_index,
            )
        };
        match &column.coding {
            Coding::Number(coding) => {
                let data_type = if requires_f64(coding) { DOUBLE } else { FLOAT };
                let values = self.add_numeric(
                    graph,
                    encoder,
                    coding,
                    offsets,
                    (&add_numeric_input(&column.name, data_type), data_type),
                );
                if coding.format.has_bounds {
                    let bound = add_numeric_input(&format_bound_input_name(&column.name), FLOAT);
                    self.direct_values
                        .push((offsets.direct_count + coding.get_bound_offset(), bound));
                }
                Some(values)
            }
            Coding::Words { levels, spellings } => {
                let index = add_lookup((levels, spellings), 0);
                self.direct_values
                    .push((offsets.direct_count, add_one_hot(graph, levels.len(), &index)));
                Some(ColumnValues::Levels { name: index, base_index: 0 })
            }
            Coding::Embedded { levels, spellings } => {
                let index = add_lookup((levels, spellings), offsets.level_count as i64);
                self.category_indices.push((offsets.categorical_embedding_count, index.clone()));
                Some(ColumnValues::Levels { name: index, base_index: offsets.level_count as i64 })
            }
            _ => None,
        }
    }

    fn add_numeric(
        &mut self,
        graph: &GraphBuilder,
        encoder: &Encoder,
        coding: &Numbers,
        offsets: InputOffsets,
        (input, data_type): (&String, i32),
    ) -> ColumnValues {
        let input = graph.add_cast(input, DOUBLE);
        let is_missing = add_missing_mask(graph, encoder, &input, data_type);
        let impute = |value: &String, constant| {
            graph.add_op("Where", [&is_missing, &graph.add_f64(constant), value])
        };
        let (value, offset) = (impute(&input, coding.center), offsets.direct_count);
        self.direct_values.push((offset, add_scaling(graph, coding, &value, &is_missing)));
        if coding.gaps {
            self.direct_values.push((offset + 1, graph.add_cast(&is_missing, FLOAT)));
        }
        let (knot_count, position_offset) = (
            encoder.knot_count().filter(|_| !coding.knots.is_empty()),
            offsets.numeric_embedding_count,
        );
        let add_position =
            |count| (position_offset, add_knot_position(graph, &coding.knots, count, &value));
        self.knot_positions.extend(knot_count.map(add_position));
        for (index, &field) in coding.calendar.iter().enumerate() {
            let phase = add_phase(graph, field, &value);
            let scale_value = |value: &String, factor| {
                graph.add_cast(&graph.add_op("Mul", [value, &graph.add_f64(factor)]), FLOAT)
            };
            let angle = scale_value(&phase, TAU);
            for (input_offset, operator) in
                (offset + coding.get_calendar_offset() + 2 * index..).zip(["Sin", "Cos"])
            {
                let wave = graph.add_op(
                    "Where",
                    [&is_missing, &graph.add_f32(0.0), &graph.add_op(operator, [&angle])],
                );
                self.direct_values.push((input_offset, wave));
            }
            let add_position = |count: usize| scale_value(&impute(&phase, 0.5), (count - 1) as f64);
            self.knot_positions
                .extend(knot_count.map(|count| (position_offset + 1 + index, add_position(count))));
        }
        ColumnValues::Numbers { name: input, is_missing }
    }
}

/// Returns whether each `f64` of `input`, which was declared as `data_type`, is a missing value.
fn add_missing_mask(
    graph: &GraphBuilder,
    encoder: &Encoder,
    input: &String,
    data_type: i32,
) -> String {
    let mut is_missing =
        graph.add_op("Or", [&graph.add_op("IsNaN", [input]), &graph.add_op("IsInf", [input])]);
    for &number in encoder.missing_values().numbers() {
        let number =
            graph.add_f64(if data_type == FLOAT { f64::from(number as f32) } else { number });
        is_missing = graph.add_op("Or", [&is_missing, &graph.add_op("Equal", [input, &number])]);
    }
    is_missing
}

fn format_bound_input_name(column_name: &str) -> String {
    format!("{column_name}:bound")
}

/// Returns the name of each input that the graph reads differently from Klassa, and what to pass.
pub fn describe_inputs(encoder: &Encoder) -> Vec<(String, String)> {
    let mut descriptions = Vec::new();
    for Column { name, coding, .. } in encoder.columns() {
        let description = match coding {
            Coding::Number(coding) => describe_numeric_input(coding),
            Coding::Words { levels, .. } | Coding::Embedded { levels, .. } => {
                Some(categories::describe_limits(levels))
            }
            _ => None,
        };
        descriptions.extend(description.map(|description| (name.clone(), description)));
        if matches!(coding, Coding::Number(coding) if coding.format.has_bounds) {
            let description = "floats: -1 for an upper limit such as <5, 1 for a lower limit such as >5, and otherwise 0";
            descriptions.push((format_bound_input_name(name), description.into()));
        }
    }
    descriptions
}

fn describe_numeric_input(coding: &Numbers) -> Option<String> {
    let (format, data_type) =
        (&coding.format, if requires_f64(coding) { "doubles" } else { "floats" });
    let meaning = match format.kind {
        ValueKind::Date => "days since 1970-01-01 in UTC; the graph does not parse dates".into(),
        ValueKind::Duration => "seconds; the graph does not parse times".into(),
        ValueKind::Binary => "0, 1 or NaN; the graph does not parse text such as yes".into(),
        _ if !format.unit.is_empty() => {
            format!(
                "the number without {:?}, unscaled; the graph does not parse units",
                format.unit
            )
        }
        _ if format.has_bounds => {
            "the number without < or >; the graph does not parse limits".into()
        }
        _ if format.decimal == Some(Decimal::Comma) => {
            "parsed numbers; the graph does not parse decimal commas".into()
        }
        _ if coding.gaps => {
            "NaN for a missing value; the graph does not parse text such as NA".into()
        }
        _ => return None,
    };
    Some(format!("{data_type}: {meaning}"))
}

fn concatenate_blocks(graph: &GraphBuilder, mut blocks: Vec<(usize, String)>) -> Option<String> {
    blocks.sort();
    let names: Vec<_> = blocks.into_iter().map(|(_, name)| name).collect();
    (!names.is_empty()).then(|| graph.add_concat(&names))
}

fn requires_f64(coding: &Numbers) -> bool {
    let rounding_error = coding.center.abs() * f64::from(f32::EPSILON);
    let amplification = (coding.knots.len() as f64).max(10.0);
    // The knots are training values, so their own rounding errors are typical.
    let has_inexact_knots = [&coding.knots, &coding.rank_knots]
        .into_iter()
        .flat_map(|knots| knots.array_windows())
        .any(|&[left, right]| {
            let measure_error = |knot: f64| (knot - f64::from(knot as f32)).abs();
            measure_error(left).max(measure_error(right)) > MAX_ROUNDING_ERROR * (right - left)
        });
    let has_large_integers = coding.summary.is_some_and(|summary| {
        summary.is_integer && summary.max.max(-summary.min) > f64::from(1 << f32::MANTISSA_DIGITS)
    });
    coding.dates
        || has_inexact_knots
        || has_large_integers
        || rounding_error * coding.scale * amplification > MAX_ROUNDING_ERROR
}

/// Scales the imputed `value` by rank, or else centers and scales it, with any smooth clipping.
fn add_scaling(
    graph: &GraphBuilder,
    coding: &Numbers,
    value: &String,
    is_missing: &String,
) -> String {
    if !coding.rank_knots.is_empty() {
        let position = add_knot_position(graph, &coding.rank_knots, 2, value);
        let centered = graph.add_op("Sub", [&position, &graph.add_f32(0.5)]);
        let scaled = graph.add_op("Mul", [&centered, &graph.add_f32(Numbers::RANK_RANGE as f32)]);
        return graph.add_op("Where", [is_missing, &graph.add_f32(0.0), &scaled]);
    }
    let centered = graph.add_op("Sub", [value, &graph.add_f64(coding.center)]);
    let scaled = graph.add_op("Mul", [&centered, &graph.add_f64(coding.scale)]);
    let scaled = graph.add_cast(&scaled, FLOAT);
    if coding.clipped { add_smooth_clip(graph, &scaled) } else { scaled }
}

/// Maps `value` piecewise linearly to `[0, knot_count - 1]`, by summing the fraction of each
/// interval of `knots` that lies below it.
fn add_knot_position(
    graph: &GraphBuilder,
    knots: &[f64],
    knot_count: usize,
    value: &String,
) -> String {
    let interval_count = knots.len() - 1;
    let interval_widths: Vec<_> = knots.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let interval_starts = graph.add_f64_tensor(&[interval_count], &knots[..interval_count]);
    let distances = graph.add_op("Sub", [value, &interval_starts]);
    let interval_widths = graph.add_f64_tensor(&[interval_count], &interval_widths);
    let fractions = graph.add_op("Div", [&distances, &interval_widths]);
    let fractions = graph.add_op("Clip", [&fractions, &graph.add_f64(0.0), &graph.add_f64(1.0)]);
    let fraction_sum = graph.add_row_reduction("ReduceSum", &fractions);
    let scale = graph.add_f64((knot_count - 1) as f64 / interval_count as f64);
    graph.add_cast(&graph.add_op("Mul", [&fraction_sum, &scale]), FLOAT)
}
