//! The complete ONNX model: encoder, members, averaging and decision rule.

use std::{collections::HashSet, path::Path};

use prost::Message;

use super::{
    builder::{GraphBuilder, INTERNAL_NAME_PREFIX},
    decision::add_decision_rule,
    encoder::{add_encoder, describe_inputs},
    network::add_network,
    proto::{FLOAT, Graph, MetadataEntry, Model, OperatorSet, STRING},
};
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    model_file,
};

const LABEL_OUTPUT: &str = "label";
const PROBABILITIES_OUTPUT: &str = "probabilities";

/// Maximum parameter count that fits the 2 GB size limit of a protocol buffer.
const MAX_PARAM_COUNT: usize = 500_000_000;

impl Classifier {
    /// Writes the model, including its encoder, as an ONNX graph with the outputs `label` and
    /// `probabilities`.
    ///
    /// A model fitted on a table has one input per used column, named after the column: a string
    /// vector for a categorical column, and a numeric vector otherwise. A missing value is NaN or
    /// an empty string. [`Classifier::describe_onnx_inputs`] lists the conversions that are left to
    /// the caller. Any other model has the single input `features`, with shape rows × columns.
    ///
    /// Returns an error if a column is text or has the name of an output.
    pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
        model_file::write_file(path.as_ref(), &self.to_onnx_bytes()?)
    }

    /// Serializes the graph that [`Classifier::export_onnx`] writes.
    pub fn to_onnx_bytes(&self) -> Result<Vec<u8>> {
        self.check_onnx_limits()?;
        let descriptions = self.describe_onnx_inputs().into_iter();
        let metadata = [("classes".into(), model_file::serialize_json(&self.classes))]
            .into_iter()
            .chain(descriptions.map(|(name, description)| (format!("input:{name}"), description)));
        let model = Model {
            ir_version: 9,
            producer_name: "klassa".into(),
            graph: Some(self.build_onnx_graph()?),
            opset_import: [("", 20), ("ai.onnx.ml", 2)]
                .map(|(domain, version)| OperatorSet { domain: domain.into(), version })
                .into(),
            metadata_props: metadata.map(|(key, value)| MetadataEntry { key, value }).collect(),
        };
        Ok(model.encode_to_vec())
    }

    /// Returns the name of each ONNX input whose raw text the graph cannot read as this model does,
    /// and what to pass for it. The graph's metadata has the same text under `input:NAME`.
    pub fn describe_onnx_inputs(&self) -> Vec<(String, String)> {
        describe_inputs(&self.encoder)
    }

    fn check_onnx_limits(&self) -> Result<()> {
        let is_reserved = |name: &str| {
            [LABEL_OUTPUT, PROBABILITIES_OUTPUT].contains(&name)
                || name.starts_with(INTERNAL_NAME_PREFIX)
        };
        if let Some(column) = self.columns().iter().find(|column| column.coding.is_text()) {
            return Err(Error::Settings(format!(
                "text column {:?} cannot be exported: ONNX has no operator for Unicode word segmentation; ignore the column or make it categorical, and retrain",
                column.name
            )));
        }
        let mut used_columns = self.columns().iter().filter(|column| column.coding.is_used());
        let mut names = HashSet::new();
        if let Some(column) =
            used_columns.find(|column| is_reserved(&column.name) || !names.insert(&column.name))
        {
            return Err(Error::Settings(format!(
                "column {:?} cannot be exported: the name is repeated or reserved in the ONNX graph; rename the column and retrain",
                column.name
            )));
        }
        if self.num_params() > MAX_PARAM_COUNT {
            return Err(Error::Settings(format!(
                "ONNX export supports at most {MAX_PARAM_COUNT} parameters, got {}",
                self.num_params()
            )));
        }
        Ok(())
    }

    fn build_onnx_graph(&self) -> Result<Graph> {
        let graph = GraphBuilder::default();
        let inputs = add_encoder(&graph, &self.encoder);
        let mut member_probabilities = Vec::new();
        for member in self.ensemble.members() {
            let logits = add_network(&graph, member, &inputs)?;
            let logits = graph.add_op("Div", [&logits, &graph.add_f32(self.temperature())]);
            member_probabilities.push(graph.add_softmax(&logits));
        }
        let probabilities = graph.add_node("Mean", &member_probabilities, []);
        let class_indices =
            add_decision_rule(&graph, self.decision_rule(), &probabilities, self.classes.len())?;
        let labels =
            graph.add_op("Gather", [&graph.add_string_tensor(self.classes()), &class_indices]);
        graph.add_output(LABEL_OUTPUT, labels, STRING, None);
        graph.add_output(PROBABILITIES_OUTPUT, probabilities, FLOAT, Some(self.classes.len()));
        Ok(graph.into_graph("klassa"))
    }
}
