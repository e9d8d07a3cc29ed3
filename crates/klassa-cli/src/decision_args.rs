//! The flags that choose a decision rule.

use std::path::PathBuf;

use anyhow::Result;
use klassa::{CostMatrix, Decision};

#[derive(clap::Args)]
pub struct DecisionArgs {
    /// What the predicted class is chosen for: likeliest, balanced-accuracy, f1, f1:CLASS,
    /// recall:CLASS=FLOOR or precision:CLASS=FLOOR [default: likeliest]
    #[arg(long, value_name = "GOAL", conflicts_with = "cost_matrix")]
    decision: Option<Decision>,
    /// Predict the class with the least expected cost; the table has a row for each true class and a
    /// column for each predicted class
    #[arg(long, value_name = "FILE")]
    pub cost_matrix: Option<PathBuf>,
}

impl DecisionArgs {
    /// Returns the decision that either flag gives.
    pub fn read_decision(&self) -> Result<Option<Decision>> {
        let costs = self.cost_matrix.as_ref().map(CostMatrix::from_file).transpose()?;
        Ok(costs.map(Decision::LeastCost).or(self.decision.clone()))
    }
}
