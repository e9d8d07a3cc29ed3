//! Fitting on several processes. The caller provides the scheduler and the transport, as a [`Cluster`].
//!
//! The fit runs as usual in one process, the coordinator, which hands the passes over the training
//! rows to workers as [`Message`]s. Each task is a pure function of its inputs, so a cluster may repeat
//! one whose worker was lost, with the same result.

mod cluster;
mod coordinator;
mod message;
mod worker;

pub use cluster::{Cluster, Handle, Partitions};
pub(crate) use coordinator::Coordinator;
pub use message::Message;
