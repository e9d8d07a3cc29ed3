//! Incremental construction of an ONNX graph.

use std::cell::RefCell;

use super::proto::{Attribute, DOUBLE, FLOAT, Graph, INT64, Node, STRING, Tensor, ValueInfo};

/// The name prefix of intermediate values and constants.
pub const INTERNAL_NAME_PREFIX: &str = "klassa/";

/// Each `add_` method returns the name of the value it defines, so calls nest like expressions.
#[derive(Default)]
pub struct GraphBuilder(RefCell<Graph>);

impl GraphBuilder {
    pub fn into_graph(self, name: &str) -> Graph {
        Graph { name: name.into(), ..self.0.into_inner() }
    }

    /// Declares an input with a dynamic row count. It is a vector if `column_count` is `None`.
    pub fn add_input(&self, name: &str, data_type: i32, column_count: Option<usize>) -> String {
        self.0.borrow_mut().input.push(ValueInfo::new(name, data_type, column_count));
        name.into()
    }

    /// Exposes `value` as the graph output `name`.
    pub fn add_output(
        &self,
        name: &str,
        value: String,
        data_type: i32,
        column_count: Option<usize>,
    ) {
        let mut graph = self.0.borrow_mut();
        graph.node.push(Node {
            input: vec![value],
            output: vec![name.into()],
            op_type: "Identity".into(),
            ..Node::default()
        });
        graph.output.push(ValueInfo::new(name, data_type, column_count));
    }

    /// Adds a node without attributes.
    pub fn add_op<const N: usize>(&self, operator: &str, inputs: [&String; N]) -> String {
        self.add_node(operator, inputs, [])
    }

    pub fn add_node<'a>(
        &self,
        operator: &str,
        inputs: impl IntoIterator<Item = &'a String>,
        attributes: impl Into<Vec<Attribute>>,
    ) -> String {
        let name = self.generate_name();
        // This operator requires a second output, the number of substrings.
        let count_output = (operator == "StringSplit").then(|| format!("{name}/count"));
        self.0.borrow_mut().node.push(Node {
            input: inputs.into_iter().cloned().collect(),
            output: [name.clone()].into_iter().chain(count_output).collect(),
            op_type: operator.into(),
            attribute: attributes.into(),
            domain: if operator == "LabelEncoder" { "ai.onnx.ml" } else { "" }.into(),
        });
        name
    }

    pub fn add_cast(&self, value: &String, data_type: i32) -> String {
        self.add_node("Cast", [value], [Attribute::from_int("to", data_type.into())])
    }

    /// Concatenates `matrices` along the column axis.
    pub fn add_concat(&self, matrices: &[String]) -> String {
        self.add_node("Concat", matrices, [Attribute::from_int("axis", 1)])
    }

    /// Applies the softmax to each row of `matrix`.
    pub fn add_softmax(&self, matrix: &String) -> String {
        self.add_node("Softmax", [matrix], [Attribute::from_int("axis", 1)])
    }

    /// Reduces each row of `matrix` with `operator`. The result has one column.
    pub fn add_row_reduction(&self, operator: &str, matrix: &String) -> String {
        self.add_op(operator, [matrix, &self.add_i64_tensor(&[1], &[1])])
    }

    pub fn add_f32_tensor(&self, shape: &[usize], values: &[f32]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.add_initializer(FLOAT, shape, bytes, Vec::new())
    }

    pub fn add_f64_tensor(&self, shape: &[usize], values: &[f64]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.add_initializer(DOUBLE, shape, bytes, Vec::new())
    }

    pub fn add_i64_tensor(&self, shape: &[usize], values: &[i64]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.add_initializer(INT64, shape, bytes, Vec::new())
    }

    pub fn add_string_tensor(&self, values: &[String]) -> String {
        self.add_initializer(STRING, &[values.len()], Vec::new(), values.into())
    }

    pub fn add_f32(&self, value: f32) -> String {
        self.add_f32_tensor(&[], &[value])
    }

    pub fn add_f64(&self, value: f64) -> String {
        self.add_f64_tensor(&[], &[value])
    }

    fn add_initializer(
        &self,
        data_type: i32,
        shape: &[usize],
        raw_data: Vec<u8>,
        string_data: Vec<String>,
    ) -> String {
        let name = self.generate_name();
        let dims = shape.iter().map(|&length| length as i64).collect();
        let tensor = Tensor { dims, data_type, string_data, name: name.clone(), raw_data };
        self.0.borrow_mut().initializer.push(tensor);
        name
    }

    fn generate_name(&self) -> String {
        let graph = self.0.borrow();
        format!("{INTERNAL_NAME_PREFIX}{}", graph.node.len() + graph.initializer.len())
    }
}
