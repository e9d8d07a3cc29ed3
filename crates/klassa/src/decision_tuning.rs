//! Changing the decision rule of a trained model.

use klassa_data::{AsFeatures, AsLabels, DataFile};
use klassa_metrics::ScoredRows;
use klassa_model::Model;

use crate::{
    classifier::Classifier,
    decision::{DecisionGoal, HeldOutSummary},
    error::{Error, Result},
    prepare::validate_labels_and_weights,
    settings::Decision,
};

/// The maximum size of the cells that are read from a file, and of their logits.
const MAX_SAMPLE_BYTE_COUNT: usize = 200_000_000;

/// The rows that a decision rule was fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TuningRows {
    /// The rows that were passed, which also replace the model's scores for prediction sets.
    Given,
    /// The out-of-fold predictions that the model retains, because most of the rows that were passed
    /// are training rows, whose probabilities are too confident.
    HeldOut,
}

impl<M: Model> Classifier<M> {
    /// Fits the rule for `decision` on the out-of-fold predictions that the model retains. On error,
    /// the model is unchanged.
    ///
    /// ```
    /// let x: Vec<_> = (0..400).map(|row| [f64::from(row % 10)]).collect();
    /// let y: Vec<_> = (0..400).map(|row| row % 10 == 9 && row % 30 == 9).collect();
    /// let mut model = klassa::Mlp::default().effort(klassa::Effort::Fast).fit(&x, &y)?;
    /// model.set_decision("recall:true=0.9".parse()?)?;
    /// assert_eq!(model.classify(&[[9.0], [2.0]])?, ["true", "false"]);
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn set_decision(&mut self, decision: Decision) -> Result<()> {
        let summary = self.decision.held_out.clone();
        let rows = summary
            .as_ref()
            .map(|summary| summary.sample.as_rows(self.classes.len()))
            .transpose()?;
        self.fit_decision(decision, rows.flatten().as_ref())
    }

    /// Fits the rule for `decision` on labelled rows, with optional row `weights`. On error, the model
    /// is unchanged.
    pub fn tune_decision(
        &mut self,
        decision: Decision,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<TuningRows> {
        self.resolve_decision(&decision)?;
        let features = x.as_features()?;
        let rows = validate_labels_and_weights(
            &features,
            &*y.as_labels()?,
            weights.map(Vec::from),
            &self.classes,
        )?;
        let hashes = self.encoder.hash_rows(&features, self.count_threads())?;
        if self.decision.training_rows.contains_most_rows(&hashes) {
            return self.set_decision(decision).map(|()| TuningRows::HeldOut);
        }
        let logits = self.predictions(x)?.logits;
        let weights: Vec<_> = (0..rows.labels.len()).map(|row| rows.get_weight(row)).collect();
        let scored_rows = ScoredRows::new(&logits, self.classes.len(), &rows.labels, &weights)?;
        self.fit_decision(decision, Some(&scored_rows))?;
        self.decision.held_out = Some(HeldOutSummary::new(&scored_rows).into());
        Ok(TuningRows::Given)
    }

    /// Like [`Classifier::tune_decision`], on a labelled file or, if it is large, a uniform sample of it.
    pub fn tune_decision_file(
        &mut self,
        decision: Decision,
        file: &DataFile,
    ) -> Result<TuningRows> {
        self.resolve_decision(&decision)?;
        // A cell takes about twice the memory of a logit.
        let logit_factor = (self.classes.len() / (2 * self.columns().len().max(1))).max(1);
        let data = self.expect_columns(file).sample(MAX_SAMPLE_BYTE_COUNT / logit_factor)?.data;
        self.tune_decision(decision, &data.x, &data.y, data.w.as_deref())
    }

    fn resolve_decision(&self, decision: &Decision) -> Result<DecisionGoal> {
        let is_plain = self.choices().is_some_and(|choices| choices.effort.is_none());
        let has_class_weights =
            self.provenance().is_some_and(|provenance| provenance.class_weights.is_some());
        DecisionGoal::new(decision, &self.classes, is_plain && has_class_weights)
    }

    fn fit_decision(&mut self, decision: Decision, rows: Option<&ScoredRows<'_>>) -> Result<()> {
        let rule = self.resolve_decision(&decision)?.fit_rule(rows, &self.classes);
        self.decision.rule =
            rule.map_err(|reason| Error::UnreachableDecision { reason, model: None })?;
        // The scores of the fit are those of its own rule.
        (self.decision.decision, self.held_out) = (Some(decision), None);
        Ok(())
    }
}
