//! The interface to the processes that run the tasks of a fit.

use std::{any::Any, num::NonZero};

use super::message::Message;
use crate::error::Result;

/// A cluster's reference to a [`Message`] that it holds. Dropping it releases the message.
pub type Handle = Box<dyn Any + Send + Sync>;

/// Runs tasks on workers, and holds their inputs and results.
pub trait Cluster: Sync {
    /// Makes `message` available as an input of later tasks.
    fn store(&self, message: Message) -> Result<Handle>;

    /// Schedules [`Message::run`] for `task`, with the messages of `inputs` and the rows of any partition.
    fn submit(
        &self,
        task: Message,
        inputs: &[&Handle],
        partition_index: Option<usize>,
    ) -> Result<Handle>;

    /// Waits for the messages of `handles`, and returns them in order.
    fn fetch(&self, handles: &[Handle]) -> Result<Vec<Message>>;
}

/// A table that is divided among the workers. Each partition must be a uniform sample of its rows.
#[derive(Clone, Copy, Debug)]
pub struct Partitions {
    /// The number of partitions.
    pub partition_count: NonZero<usize>,
    /// The total number of rows.
    pub row_count: usize,
    /// The number of workers.
    pub worker_count: NonZero<usize>,
    /// The number of partitions that each member trains on at once, after which its weights are
    /// averaged. The default is the fewest with which the members occupy all workers.
    pub concurrent_count: Option<NonZero<usize>>,
}
