//! Running one task.

use std::num::NonZero;

use klassa_data::{Chunk, Dataset};
use klassa_model::{Network, NetworkInternals, Param};
use klassa_train::{Epoch, Examples, MemberSnapshot};

use super::message::{Contents, Message, TrainingTask, create_protocol_error};
use crate::{
    error::Result,
    prepare::{collect_evidence, collect_statistics},
};

impl Message {
    /// Runs this task on a worker, with the `inputs` and the `partition` that
    /// [`Cluster::submit`](super::Cluster::submit) named, on up to `thread_count` threads.
    pub fn run(
        &self,
        inputs: &[Self],
        partition: Option<Dataset<Chunk>>,
        thread_count: NonZero<usize>,
    ) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(|input| &*input.0).collect();
        let result = match (&*self.0, &inputs[..], partition) {
            (&Contents::CollectEvidence(row_count), [], Some(rows)) => {
                Contents::Evidence(collect_evidence(&rows, row_count))
            }
            (Contents::CollectStatistics(schema, classes), [], Some(rows)) => {
                Contents::Statistics(collect_statistics(rows, schema, classes)?)
            }
            (&Contents::Encode(index), [Contents::Plan(plan)], Some(rows)) => {
                let (examples, summary) = plan.encode_partition(rows, index)?;
                Contents::Shard(examples, summary)
            }
            (Contents::Summarize, [Contents::Shard(_, summary)], None) => {
                Contents::Summary(summary.clone())
            }
            (
                Contents::Train(task),
                [Contents::Shard(rows, _), Contents::Trained(snapshot, rounds)],
                None,
            ) => {
                let mut task = task.clone();
                task.member.snapshot = snapshot.clone();
                let weights =
                    rows.labels.iter().zip(rows.weights.iter().flat_map(|weights| weights.iter()));
                let weights = weights.map(|(&label, &weight)| {
                    (f64::from(weight) * task.class_factors[label as usize]) as f32
                });
                let weights = Some(weights.collect());
                train_member(task, rounds, Examples { weights, ..rows.clone() }, thread_count)?
            }
            (Contents::Average, results, None) => {
                average_results(results).ok_or_else(create_protocol_error)?
            }
            (Contents::Train(task), [Contents::Rows(rows), Contents::Rows(shared)], None) => {
                train_member(
                    task.clone(),
                    &[],
                    Examples { inputs: shared.inputs.clone(), ..rows.clone() },
                    thread_count,
                )?
            }
            _ => return Err(create_protocol_error()),
        };
        Ok(result.into())
    }
}

fn train_member(
    task: TrainingTask,
    previous_rounds: &[Epoch],
    examples: Examples<'_>,
    thread_count: NonZero<usize>,
) -> Result<Contents> {
    let create_param = |(name, shape): (String, Vec<usize>)| Param {
        name,
        values: vec![0.0; shape.iter().product()],
        shape,
    };
    let params: Vec<_> = task.architecture.shapes().map(create_param).collect();
    let network = Network::new(task.architecture.clone(), &params, &task.device.burn()?)?;
    let (snapshot, epoch) = task.member.run(network, examples, thread_count)?;
    Ok(Contents::Trained(snapshot, [previous_rounds, &[epoch]].concat()))
}

/// Averages the weights and the monitors of `results`, which must all be `Trained`.
fn average_results(results: &[&Contents]) -> Option<Contents> {
    let (mut snapshots, mut latest_rounds, mut previous_rounds) = (Vec::new(), Vec::new(), None);
    for result in results {
        let Contents::Trained(snapshot, rounds) = result else { return None };
        let (latest, previous) = rounds.split_last()?;
        snapshots.push(snapshot);
        latest_rounds.push(latest.clone());
        previous_rounds = Some(previous);
    }
    let rounds = [previous_rounds?, &[Epoch::average(&latest_rounds)]].concat();
    Some(Contents::Trained(MemberSnapshot::average(&snapshots), rounds))
}
