//! The entry points of a fit whose training steps run on a cluster.

use klassa_data::{Chunk, Dataset};
use klassa_kernels::Device;

use super::Fit;
use crate::{
    classifier::Classifier,
    distributed::{Cluster, Coordinator, Partitions},
    error::{Error, Result},
    prepare::{RawData, StreamedFile},
};

impl<'a> Fit<'a> {
    /// Trains each member on a worker of `cluster`, on the `device` of that worker. On equal CPUs, the
    /// model is that of a local fit. `time_limit` and an interrupt take effect after an epoch.
    pub fn cluster(self, cluster: &'a dyn Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Trains on a table that the workers of the [cluster](Fit::cluster) hold as `partitions`.
    ///
    /// `sample` is a uniform sample of the rows that includes every class. It gives the quantiles and the
    /// class statistics; the column types and the categories come from all rows.
    pub fn fit_partitions(
        mut self,
        partitions: Partitions,
        sample: &'a Dataset<Chunk>,
    ) -> Result<Classifier> {
        let has_row_options =
            self.weights.is_some() || self.groups.is_some() || self.times.is_some();
        if self.cluster.is_none()
            || self.warm_start_model.is_some()
            || self.checkpoint.is_some()
            || has_row_options
            || sample.x.table().is_none()
        {
            return Err(Error::Settings(
                "`fit_partitions` requires `cluster` and a table, and does not support `start_from`, `checkpoint`, `weights`, `groups` or `times`".into(),
            ));
        }
        // A second run by a detected column would need that column's keys on the workers.
        self.settings.random_folds = true;
        self.partitions = Some(partitions);
        self.fit_dataset(sample)
    }

    /// Trains on `data`, with the training steps on `cluster`.
    pub(super) fn fit_on_cluster(
        mut self,
        cluster: &dyn Cluster,
        data: RawData<'a>,
        streamed_file: Option<StreamedFile<'_>>,
    ) -> Result<Classifier> {
        if self.penalty.is_some() {
            return Err(Error::Settings("`cluster` does not support `penalty`".into()));
        }
        let worker_device = self.settings.device;
        if worker_device == Device::Wgpu {
            self.settings.device = Device::Auto;
        }
        let coordinator = Coordinator::new(cluster, worker_device, self.partitions);
        let partitioned_file = self.partitions.map(|partitions| {
            StreamedFile::from_partitions(&self.settings, &coordinator, partitions.row_count)
        });
        let is_default_model = self.is_default_model();
        let (mut run, mut inputs) = self.into_run(data, is_default_model)?;
        run.with_remote_trainer(&coordinator)
            .fit_networks(&mut inputs, partitioned_file.or(streamed_file))
    }
}
