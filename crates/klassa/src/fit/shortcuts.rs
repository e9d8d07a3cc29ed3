//! The methods of [`Mlp`] that forward to a new [`Fit`].

use std::{hash::Hash, ops::ControlFlow, path::Path};

use burn::tensor::{self, Tensor};
use klassa_data::{AsFeatures, AsLabels, DataFile};
use klassa_model::{Custom, Error as ModelError, Logits};
use klassa_train::{Epoch, Tensors};

use super::Fit;
use crate::{classifier::Classifier, error::Result, settings::Mlp, training::Training};

impl Mlp {
    /// Trains on the rows `x` with the labels `y`.
    ///
    /// A table is always encoded and scaled. Returns an error for invalid data or settings, an
    /// unavailable device, or divergence before the first validated epoch.
    pub fn fit(
        &self,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<Classifier> {
        Fit::from(self).fit(x, y)
    }

    /// See [`Fit::fit_file`].
    pub fn fit_file(&self, file: &DataFile) -> Result<Classifier> {
        Fit::from(self).fit_file(file)
    }

    /// See [`Fit::checkpoint`].
    pub fn checkpoint<'a>(&self, path: impl AsRef<Path>) -> Fit<'a> {
        Fit::from(self).checkpoint(path)
    }

    /// See [`Fit::begin`].
    pub fn begin<'a>(
        &self,
        x: &'a (impl AsFeatures + ?Sized),
        y: &'a (impl AsLabels + ?Sized),
    ) -> Result<Training<'a>> {
        Fit::from(self).begin(x, y)
    }

    /// See [`Fit::fit_module`].
    pub fn fit_module<M: Logits>(
        &self,
        build: impl FnOnce(usize, usize, &tensor::Device) -> M,
        x: &(impl AsFeatures + ?Sized),
        y: &(impl AsLabels + ?Sized),
    ) -> Result<Classifier<Custom<M>>> {
        Fit::from(self).fit_module(build, x, y)
    }

    /// See [`Fit::weights`].
    pub fn weights<'a>(&self, weights: &[impl Into<f64> + Copy]) -> Fit<'a> {
        Fit::from(self).weights(weights)
    }

    /// See [`Fit::groups`].
    pub fn groups<'a>(&self, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Fit<'a> {
        Fit::from(self).groups(groups)
    }

    /// See [`Fit::times`].
    pub fn times<'a>(&self, times: &[impl Into<f64> + Copy]) -> Fit<'a> {
        Fit::from(self).times(times)
    }

    /// See [`Fit::validation`].
    pub fn validation<'a>(
        &self,
        x: &'a (impl AsFeatures + ?Sized),
        y: &'a (impl AsLabels + ?Sized),
    ) -> Fit<'a> {
        Fit::from(self).validation(x, y)
    }

    /// See [`Fit::start_from`].
    pub fn start_from<'a>(&self, model: &'a Classifier) -> Fit<'a> {
        Fit::from(self).start_from(model)
    }

    /// See [`Fit::penalty`].
    pub fn penalty<'a>(
        &self,
        penalty: impl Fn(&Tensors<'_>) -> Result<Tensor<1>, ModelError> + 'a,
    ) -> Fit<'a> {
        Fit::from(self).penalty(penalty)
    }

    /// See [`Fit::on_epoch`].
    pub fn on_epoch<'a>(&self, callback: impl FnMut(&Epoch) -> ControlFlow<()> + 'a) -> Fit<'a> {
        Fit::from(self).on_epoch(callback)
    }
}
