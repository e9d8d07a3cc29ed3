//! The cost of each combination of true and predicted class.

use std::{collections::BTreeMap, path::Path};

use klassa_data::{DataFile, Vocabulary};
use serde::{Deserialize, Serialize};

use super::class_lookup::find_class;
use crate::error::{Error, Result};

/// The maximum magnitude of a cost, which keeps sums of costs finite.
const MAX_COST: f64 = 1e30;

/// The cost of predicting each class for a row of each true class. A gain is a negative cost.
///
/// Every mistake needs a cost. A correct prediction costs 0 unless it is given.
///
/// ```
/// use klassa::{CostMatrix, Decision, Mlp};
///
/// let costs = CostMatrix::new([("fraud", "normal", 10.0), ("normal", "fraud", 1.0)]);
/// let settings = Mlp::linear().decision(Decision::LeastCost(costs));
/// let model = settings.fit(&[[0.0], [0.0], [0.0]], &["fraud", "normal", "normal"])?;
/// assert_eq!(model.classify(&[[0.0]])?, ["fraud"]);
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CostMatrix(BTreeMap<String, BTreeMap<String, f64>>);

impl CostMatrix {
    /// Creates a matrix from (true class, predicted class, cost) entries.
    pub fn new(entries: impl IntoIterator<Item = (impl ToString, impl ToString, f64)>) -> Self {
        let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (true_class, predicted_class, cost) in entries {
            rows.entry(true_class.to_string())
                .or_default()
                .insert(predicted_class.to_string(), cost);
        }
        Self(rows)
    }

    /// Reads a table whose first column has the true classes, and whose header has the predicted
    /// classes after its first cell.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let chunk = DataFile::new(&path).header(true).rows()?;
        let create_error =
            |reason: String| Error::from_invalid_data(path.as_ref().display().to_string(), reason);
        let Some(table) = chunk
            .table()
            .filter(|table| table.rows() > 1 && table.names().len() == table.rows() + 1)
        else {
            return Err(create_error(
                "a cost matrix must have a header, then a row for each true class: its name, and a cost for each predicted class in the header".into(),
            ));
        };
        let true_classes: Vec<_> =
            (0..table.rows()).filter_map(|row| table.row(row).next()).collect();
        let mut entries = Vec::new();
        for predicted_class in &table.names()[1..] {
            let costs = true_classes.iter().zip(table.read_numbers(predicted_class)?);
            entries.extend(
                costs
                    .filter(|(_, cost)| !cost.is_nan())
                    .map(|(true_class, cost)| (true_class, predicted_class, cost)),
            );
        }
        match (1..true_classes.len()).find(|&row| true_classes[..row].contains(&true_classes[row]))
        {
            Some(row) => {
                Err(create_error(format!("the true class {:?} has two rows", true_classes[row])))
            }
            None => Ok(Self::new(entries)),
        }
    }

    /// Returns a row of costs for each of `classes`.
    pub(crate) fn resolve_costs(&self, classes: &Vocabulary) -> Result<Vec<Vec<f64>>> {
        let mut costs = BTreeMap::new();
        for (true_class, row) in &self.0 {
            for (predicted_class, &cost) in row {
                let [true_index, predicted_index] = [true_class, predicted_class]
                    .map(|name| find_class(classes, name, "the cost matrix"));
                let is_repeated = costs.insert((true_index?, predicted_index?), cost).is_some();
                if is_repeated || !(-MAX_COST..=MAX_COST).contains(&cost) {
                    return Err(Error::Settings(format!(
                        "the cost matrix must have one finite cost of predicting {predicted_class:?} for true class {true_class:?}, got {}{cost}",
                        if is_repeated { "a second one, " } else { "" }
                    )));
                }
            }
        }
        let get_cost = |true_index: usize, predicted_index: usize| {
            let cost = costs.get(&(true_index, predicted_index)).copied();
            cost.or((true_index == predicted_index).then_some(0.0)).ok_or_else(|| {
                Error::Settings(format!(
                    "the cost matrix has no cost of predicting {:?} for true class {:?}",
                    classes[predicted_index], classes[true_index]
                ))
            })
        };
        (0..classes.len())
            .map(|row| (0..classes.len()).map(|column| get_cost(row, column)).collect())
            .collect()
    }
}
