//! The side of a fit that hands its passes to a cluster.

use std::{
    num::NonZero,
    sync::{Arc, Mutex, PoisonError},
};

use klassa_data::{Schema, TableEvidence, TableStatistics, Vocabulary, mix_hash};
use klassa_kernels::Device;
use klassa_model::Architecture;
use klassa_train::{Epoch, Examples, MemberSnapshot, MemberTask, RemoteEpoch, TrainingSource};

use super::{
    cluster::{Cluster, Handle, Partitions},
    message::{Contents, TrainingTask, create_protocol_error},
};
use crate::{
    error::{Error, Result},
    members::RemoteTrainer,
    prepare::{PartitionSummary, RemoteRows, ShardPlan},
};

/// The number of partitions whose results are in the coordinator's memory at once, before training.
const FETCH_BATCH_SIZE: usize = 64;

type TrainingResults = Vec<(MemberSnapshot, Epoch)>;

pub(crate) struct Coordinator<'a> {
    cluster: &'a dyn Cluster,
    /// The device of each worker.
    device: Device,
    partitions: Option<Partitions>,
    /// The encoded partitions that have training rows.
    shards: Mutex<Arc<[Handle]>>,
}

impl<'a> Coordinator<'a> {
    pub fn new(cluster: &'a dyn Cluster, device: Device, partitions: Option<Partitions>) -> Self {
        Self { cluster, device, partitions, shards: Mutex::default() }
    }

    /// Submits the task of `create_task` for each partition.
    fn submit_partitions(
        &self,
        inputs: &[&Handle],
        create_task: impl Fn(usize) -> Contents,
    ) -> Result<Vec<Handle>> {
        let partition_count =
            self.partitions.map_or(0, |partitions| partitions.partition_count.get());
        (0..partition_count)
            .map(|index| self.cluster.submit(create_task(index).into(), inputs, Some(index)))
            .collect()
    }

    /// Passes the result of each of `handles`, in order, to `consume_result`, which must accept it.
    fn fetch_results(
        &self,
        handles: &[Handle],
        mut consume_result: impl FnMut(&Contents) -> Option<()>,
    ) -> Result<()> {
        for batch in handles.chunks(FETCH_BATCH_SIZE) {
            self.cluster
                .fetch(batch)?
                .iter()
                .try_for_each(|result| consume_result(&result.0))
                .ok_or_else(create_protocol_error)?;
        }
        Ok(())
    }

    fn fetch_trained(&self, handles: &[Handle]) -> Result<TrainingResults> {
        let mut results = Vec::new();
        self.fetch_results(handles, |contents| {
            let Contents::Trained(snapshot, rounds) = contents else { return None };
            results.push((snapshot.clone(), Epoch::average(rounds)));
            Some(())
        })?;
        Ok(results)
    }

    /// Stores the features that `members` share, followed by the rows of each.
    fn store_rows(&self, members: &[(&Architecture, &TrainingSource<'_>)]) -> Result<Vec<Handle>> {
        let mut handles = Vec::new();
        for (_, source) in members {
            let TrainingSource::Memory(examples) = source else {
                return Err(Error::Settings(
                    "the data exceeds `memory`, so a cluster needs it in partitions".into(),
                ));
            };
            let examples = examples.to_examples();
            if handles.is_empty() {
                let shared = Examples {
                    inputs: (*examples.inputs).clone().into_owned().into(),
                    ..Examples::default()
                };
                handles.push(self.cluster.store(Contents::Rows(shared).into())?);
            }
            let Examples { overrides, labels, weights, row_indices, .. } = examples;
            let rows = Examples { inputs: Arc::default(), overrides, labels, weights, row_indices };
            handles.push(self.cluster.store(Contents::Rows(rows).into())?);
        }
        Ok(handles)
    }

    /// Trains each member on its own rows, which are those of [`Coordinator::store_rows`].
    fn train_members(&self, tasks: Vec<TrainingTask>, rows: &[Handle]) -> Result<TrainingResults> {
        let submit_task = |(task, own_rows)| {
            self.cluster.submit(Contents::Train(task).into(), &[own_rows, &rows[0]], None)
        };
        self.fetch_trained(
            &tasks.into_iter().zip(&rows[1..]).map(submit_task).collect::<Result<Vec<_>>>()?,
        )
    }

    /// Trains every member on all `shards`, a few at a time, and averages its weights after each round.
    /// The whole epoch is submitted at once, so the weights pass directly between the workers.
    fn train_on_shards(
        &self,
        mut tasks: Vec<TrainingTask>,
        shards: &[Handle],
    ) -> Result<TrainingResults> {
        let (rounds, member_count) = (self.list_rounds(shards.len(), tasks.len()), tasks.len());
        let store_state = |task: &mut TrainingTask| {
            let snapshot = std::mem::take(&mut task.member.snapshot);
            self.cluster.store(Contents::Trained(snapshot, Vec::new()).into())
        };
        let mut states: Vec<_> = tasks.iter_mut().map(store_state).collect::<Result<_>>()?;
        for round_index in 0..rounds.len() {
            for (member_index, (task, state)) in tasks.iter().zip(&mut states).enumerate() {
                let submit_shard = |&index: &usize| {
                    let mut task = task.clone();
                    task.member.seed = mix_hash(task.member.seed, index as u64);
                    self.cluster.submit(
                        Contents::Train(task).into(),
                        &[&shards[index], state],
                        None,
                    )
                };
                // The members start at different rounds, whose shards are on different workers.
                let offset = member_index * rounds.len() / member_count;
                let round = &rounds[(round_index + offset) % rounds.len()];
                let mut results: Vec<_> = round.iter().map(submit_shard).collect::<Result<_>>()?;
                *state = match results.len() {
                    1 => results.remove(0),
                    _ => self.cluster.submit(
                        Contents::Average.into(),
                        &Vec::from_iter(&results),
                        None,
                    )?,
                };
            }
        }
        self.fetch_trained(&states)
    }
}

impl RemoteRows for Coordinator<'_> {
    fn collect_evidence(&self, row_count: usize) -> Result<TableEvidence> {
        let mut total: Option<TableEvidence> = None;
        self.fetch_results(
            &self.submit_partitions(&[], |_| Contents::CollectEvidence(row_count))?,
            |contents| {
                let Contents::Evidence(evidence) = contents else { return None };
                match &mut total {
                    Some(total) => total.merge(evidence),
                    None => total = Some(evidence.clone()),
                }
                Some(())
            },
        )?;
        total.ok_or_else(create_protocol_error)
    }

    fn collect_statistics(&self, schema: &Schema, classes: &Vocabulary) -> Result<TableStatistics> {
        let handles = self.submit_partitions(&[], |_| {
            Contents::CollectStatistics(schema.clone(), classes.clone())
        })?;
        let mut total: Option<TableStatistics> = None;
        self.fetch_results(&handles, |contents| {
            let Contents::Statistics(statistics) = contents else { return None };
            match &mut total {
                Some(total) => total.merge(statistics.clone()),
                None => total = Some(statistics.clone()),
            }
            Some(())
        })?;
        total.ok_or_else(create_protocol_error)
    }

    fn encode_partitions(&self, plan: ShardPlan) -> Result<Vec<PartitionSummary>> {
        let shards = self.submit_partitions(
            &[&self.cluster.store(Contents::Plan(plan).into())?],
            Contents::Encode,
        )?;
        let handles = shards
            .iter()
            .map(|shard| self.cluster.submit(Contents::Summarize.into(), &[shard], None));
        let mut summaries = Vec::new();
        self.fetch_results(&handles.collect::<Result<Vec<_>>>()?, |contents| {
            let Contents::Summary(summary) = contents else { return None };
            summaries.push(summary.clone());
            Some(())
        })?;
        let shards = shards
            .into_iter()
            .zip(&summaries)
            .filter(|(_, summary)| summary.training_row_count > 0);
        *self.shards.lock().unwrap_or_else(PoisonError::into_inner) =
            shards.map(|(shard, _)| shard).collect();
        Ok(summaries)
    }

    fn list_rounds(&self, shard_count: usize, member_count: usize) -> Vec<Vec<usize>> {
        // Consecutive shards tend to be on one worker, so a round takes evenly spaced ones.
        let round_count = shard_count.div_ceil(self.count_lanes(member_count));
        (0..round_count).map(|first| (first..shard_count).step_by(round_count).collect()).collect()
    }
}

impl RemoteTrainer for Coordinator<'_> {
    fn device(&self) -> Device {
        self.device
    }

    fn count_lanes(&self, member_count: usize) -> usize {
        self.partitions.map_or(1, |partitions| {
            let default_count = partitions.worker_count.get().div_ceil(member_count);
            partitions
                .concurrent_count
                .map_or(default_count, NonZero::get)
                .min(partitions.partition_count.get())
        })
    }

    fn create_epoch_runner(
        &self,
        members: &[(&Architecture, &TrainingSource<'_>)],
        class_factors: &[f64],
    ) -> Result<RemoteEpoch<'_>> {
        let shards = self.shards.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let rows = if shards.is_empty() { self.store_rows(members)? } else { Vec::new() };
        let architectures: Vec<_> = members.iter().map(|member| member.0.clone()).collect();
        let class_factors = class_factors.to_vec();
        Ok(Box::new(move |members: Vec<MemberTask>| {
            let create_task = |(member, architecture): (MemberTask, &Architecture)| TrainingTask {
                member,
                architecture: architecture.clone(),
                device: self.device,
                class_factors: class_factors.clone(),
            };
            let tasks = members.into_iter().zip(&architectures).map(create_task).collect();
            let results = if shards.is_empty() {
                self.train_members(tasks, &rows)
            } else {
                self.train_on_shards(tasks, &shards)
            };
            results.map_err(|error| klassa_train::Error::Remote(error.to_string()))
        }))
    }
}
