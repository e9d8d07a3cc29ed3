//! Tells a GPU where steps begin and end. On other devices this does nothing.

#[cfg(feature = "wgpu")]
use crate::gpu;

/// Submits the launches of many steps together, and replays repeated submissions from a graph.
/// It stays on the thread that created it.
#[derive(Default)]
pub struct LaunchQueue {
    #[cfg(feature = "wgpu")]
    queue: gpu::Queue,
    not_send: std::marker::PhantomData<*const ()>,
}

#[cfg(feature = "wgpu")]
impl LaunchQueue {
    /// Without `is_replay_enabled`, every kernel is launched separately.
    pub fn new(is_replay_enabled: bool) -> Self {
        Self { queue: gpu::Queue::new(is_replay_enabled), ..Self::default() }
    }

    /// Runs `steps`, which calls [`LaunchQueue::end_step`] after each one.
    pub fn collect_launches<T>(&mut self, steps: impl FnOnce() -> T) -> T {
        self.queue.collect_launches(steps)
    }

    /// Marks the end of a step.
    pub fn end_step() {
        gpu::end_step();
    }

    /// Returns how many times this thread has waited to read from a GPU.
    pub fn get_read_count() -> u64 {
        gpu::get_read_count()
    }
}

#[cfg(not(feature = "wgpu"))]
#[expect(missing_docs, reason = "the methods are documented for a build with a GPU")]
impl LaunchQueue {
    pub fn new(_is_replay_enabled: bool) -> Self {
        Self::default()
    }

    pub fn collect_launches<T>(&mut self, steps: impl FnOnce() -> T) -> T {
        steps()
    }

    pub fn end_step() {}
}
