//! The columns that are computed for each predicted row.

use klassa_data::OutputColumn;

use super::options::{ClassScores, PredictOptions};
use crate::{Chunk, Classifier, Explanation, Predictions, Result, SetPredictor};

/// Name of the output column with the predicted class.
pub(super) const PREDICTION_COLUMN: &str = "prediction";
const SET_SEPARATOR: &str = "|";

/// Computes the output columns that follow the kept ones.
pub(super) struct OutputColumns<'a> {
    model: &'a Classifier,
    scores: ClassScores,
    set_predictor: Option<SetPredictor>,
    explained_count: Option<usize>,
}

impl<'a> OutputColumns<'a> {
    pub fn new(model: &'a Classifier, options: &PredictOptions) -> Result<Self> {
        let set_predictor =
            options.coverage.map(|coverage| model.create_set_predictor(coverage)).transpose()?;
        let column_count =
            match model.columns().iter().filter(|column| column.coding.is_used()).count() {
                0 => model.architecture().inputs,
                count => count,
            };
        let explained_count = options.explained_count.map(|count| count.min(column_count));
        Ok(Self { model, scores: options.scores, set_predictor, explained_count })
    }

    pub fn list_names(&self) -> Vec<String> {
        let mut names = vec![PREDICTION_COLUMN.to_owned()];
        names.extend(self.set_predictor.as_ref().map(|_| "prediction_set".into()));
        names.extend(
            self.model.classes().iter().filter(|_| self.scores != ClassScores::None).cloned(),
        );
        if let Some(count) = self.explained_count {
            names.extend(
                (1..=count)
                    .flat_map(|rank| [format!("column_{rank}"), format!("contribution_{rank}")]),
            );
            names.extend(["other_contributions", "logit", "baseline_logit"].map(String::from));
        }
        names
    }

    /// Returns the columns for `chunk`, given its `predictions`.
    pub fn compute_columns(
        &self,
        chunk: &Chunk,
        predictions: Predictions<'a>,
    ) -> Result<Vec<OutputColumn<'a>>> {
        let classes = self.model.classes();
        let mut columns = vec![OutputColumn::Categories(classes, predictions.indices())];
        columns.extend(self.set_predictor.as_ref().map(|predictor| {
            let format_set = |set: Vec<usize>| {
                set.iter().map(|&class| &*classes[class]).collect::<Vec<_>>().join(SET_SEPARATOR)
            };
            OutputColumn::Text(
                predictor.predict_sets(&predictions).into_iter().map(format_set).collect(),
            )
        }));
        let scores = match self.scores {
            ClassScores::None => None,
            ClassScores::Probabilities => Some(predictions.into_proba()),
            ClassScores::Logits => Some(predictions.into_logits()),
        };
        columns.extend(scores.map(|scores| {
            OutputColumn::Numbers(classes.len(), scores.into_raw_vec_and_offset().0)
        }));
        if let Some(count) = self.explained_count {
            columns.extend(list_explanation_columns(&self.model.explain(chunk, count)?, count));
        }
        Ok(columns)
    }
}

fn list_explanation_columns<'a>(
    explanations: &[Explanation],
    count: usize,
) -> impl Iterator<Item = OutputColumn<'a>> {
    let create_pair = move |rank: usize| {
        let contributions =
            explanations.iter().map(|explanation| explanation.contributions.get(rank));
        let (names, values) = contributions
            .map(|entry| {
                entry.map_or((String::new(), 0.0), |entry| {
                    (entry.column.clone(), entry.value as f32)
                })
            })
            .unzip();
        [OutputColumn::Text(names), OutputColumn::Numbers(1, values)]
    };
    let totals = explanations
        .iter()
        .flat_map(|row| [row.remainder, row.logit, row.baseline_logit].map(|value| value as f32));
    (0..count).flat_map(create_pair).chain([OutputColumn::Numbers(3, totals.collect())])
}
