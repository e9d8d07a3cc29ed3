//! The training loop: objective, optimisers, schedules, monitors and early stopping.
//!
//! One `TrainingLoop` serves every backend and every [`Model`](klassa_model::Model). It never
//! prints, and derives all its randomness from the members' seeds.

mod backward_pass;
mod batch_cursor;
mod batch_loader;
mod config;
mod cross_selection;
mod early_stopping;
mod error;
mod examples;
mod forward_pass;
mod history;
mod member;
mod member_group;
mod monitors;
mod optimizer;
mod penalty;
mod placement;
mod remote;
mod residency;
mod schedule;
mod schema_v1;
mod time_budget;
mod trained_ensemble;
mod training_loop;
mod training_state;
mod weight_average;
mod workload;

pub use batch_loader::{BatchLoader, BatchRows};
pub use config::{MemberFactors, ParameterFactors, Regularizers, TrainingConfig};
pub use early_stopping::Metric;
pub use error::Error;
pub use examples::{CompactExamples, Examples, ShardSource, TrainingSource};
pub use history::{Epoch, History, Monitors, Stop};
pub use member::Member;
pub use monitors::Monitor;
pub use optimizer::{Optimizer, OptimizerInternals};
pub use penalty::{Penalty, Tensors};
pub use placement::should_train_on_gpu;
pub use remote::{MemberSnapshot, MemberTask, RemoteEpoch};
pub use schedule::{Schedule, ScheduleInternals};
pub use trained_ensemble::{TrainedEnsemble, ValidationPart};
pub use training_loop::TrainingLoop;
pub use training_state::TrainingProgress;
