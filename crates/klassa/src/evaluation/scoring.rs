//! The metrics of a classifier on labeled rows in memory.

use klassa_data::{AsFeatures, AsLabels};
use klassa_metrics::{Report, Tally};
use klassa_model::Model;

use crate::{classifier::Classifier, error::Result, weights::convert_weights_to_f64};

impl<M: Model> Classifier<M> {
    /// Returns the fraction of rows that are classified correctly.
    #[doc(alias = "accuracy")]
    pub fn score(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<f64> {
        Ok(self.compute_report_without_auc(x, y, None)?.accuracy)
    }

    /// Returns the weight of the correctly classified rows divided by the total weight.
    pub fn score_weighted(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: &[impl Into<f64> + Copy],
    ) -> Result<f64> {
        Ok(self.compute_report_without_auc(x, y, Some(&convert_weights_to_f64(weights)))?.accuracy)
    }

    /// Equivalent to [`Classifier::score`].
    pub fn accuracy(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<f64> {
        self.score(x, y)
    }

    /// Returns the mean cross-entropy, in nats. It is not an error rate.
    pub fn error(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<f64> {
        Ok(self.compute_report_without_auc(x, y, None)?.log_loss)
    }

    /// Returns the weighted mean cross-entropy, in nats.
    pub fn error_weighted(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: &[impl Into<f64> + Copy],
    ) -> Result<f64> {
        Ok(self.compute_report_without_auc(x, y, Some(&convert_weights_to_f64(weights)))?.log_loss)
    }

    /// Computes every overall and per-class metric. A label that is not a class of the model is
    /// appended to the classes of the report, and its rows count as misclassified.
    pub fn report(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<Report> {
        self.predictions(x)?.report(y)
    }

    /// Computes every metric with row `weights`. Weight 2 is equivalent to duplicating a row, and
    /// weight 0 to removing it.
    pub fn report_weighted(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: &[impl Into<f64> + Copy],
    ) -> Result<Report> {
        let mut tally = self.create_tally();
        self.predictions(x)?.add_to(&mut tally, y, Some(&convert_weights_to_f64(weights)))?;
        Ok(tally.report()?)
    }

    /// Creates an empty tally with the classes and the decision rule of this model, for
    /// [`Predictions::add_to`](crate::Predictions::add_to).
    pub fn create_tally(&self) -> Tally {
        Tally::with_decision_rule(self.classes().into(), self.decision_rule().clone())
    }

    fn compute_report_without_auc(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
        weights: Option<&[f64]>,
    ) -> Result<Report> {
        let mut tally = self.create_tally();
        tally.forget_auc();
        self.predictions(x)?.add_to(&mut tally, y, weights)?;
        Ok(tally.report()?)
    }
}
