//! Online tuning of the thread count.
//!
//! For short steps, the optimum depends on inter-core latency and system load, and both vary.
//! Results are independent of the thread count, so it can change between any two steps.

use std::time::{Duration, Instant};

/// Minimum duration of a trial. It also spans at least two steps after one cache warm-up step.
const TRIAL_DURATION: Duration = Duration::from_micros(500);

/// Minimum interval between trials. After a slower trial, the interval is at least 100 times the
/// time lost.
const MIN_TRIAL_INTERVAL: Duration = Duration::from_millis(20);

/// Steps longer than this do not start a trial with fewer threads than `thread_limit`.
const MAX_TUNED_STEP_DURATION: Duration = Duration::from_millis(3);

#[derive(Debug)]
pub(super) struct ThreadCountTuner {
    thread_limit: usize,
    /// The current thread count.
    pub thread_count: usize,
    /// During a trial, the previous thread count and its step duration.
    baseline: Option<(usize, Duration)>,
    is_increasing: bool,
    window_duration: Duration,
    /// The end time of the measurement window's first step, and the number of steps since.
    window: Option<(Instant, u32)>,
}

impl ThreadCountTuner {
    pub fn new(thread_limit: usize) -> Self {
        Self {
            thread_limit,
            thread_count: thread_limit,
            baseline: None,
            is_increasing: false,
            window_duration: MIN_TRIAL_INTERVAL / 10,
            window: None,
        }
    }

    /// Records a step that ended at `now`.
    pub fn record_step(&mut self, now: Instant) {
        let Some((start_time, step_count)) = &mut self.window else {
            return self.window = Some((now, 0));
        };
        *step_count += 1;
        let (step_count, elapsed) = (*step_count, now - *start_time);
        if step_count < 2 || elapsed < self.window_duration {
            return;
        }
        let step_duration = elapsed / step_count;
        self.window = None;
        match self.baseline.take() {
            Some((_, baseline_duration)) if step_duration < baseline_duration => {
                self.window_duration = MIN_TRIAL_INTERVAL
            }
            Some((thread_count, baseline_duration)) => {
                (self.thread_count, self.is_increasing) = (thread_count, !self.is_increasing);
                self.window_duration = MIN_TRIAL_INTERVAL
                    .max(100 * (step_count + 1) * (step_duration - baseline_duration));
            }
            None if step_duration > MAX_TUNED_STEP_DURATION
                && self.thread_count == self.thread_limit => {}
            None => {
                (self.baseline, self.window_duration) =
                    (Some((self.thread_count, step_duration)), TRIAL_DURATION);
                self.is_increasing = self.thread_count == 1
                    || (self.is_increasing && self.thread_count < self.thread_limit);
                self.thread_count = if self.is_increasing {
                    (2 * self.thread_count).min(self.thread_limit)
                } else {
                    self.thread_count / 2
                };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the duration of 50,000 steps relative to the optimum. `get_step_micros` maps a
    /// thread count to a step duration.
    fn measure_slowdown(
        tuner: &mut ThreadCountTuner,
        now: &mut Instant,
        get_step_micros: fn(u64) -> u64,
    ) -> f64 {
        let (start_time, min_step_micros) =
            (*now, (1..=tuner.thread_limit as u64).map(get_step_micros).min().unwrap());
        for _ in 0..50_000 {
            *now += Duration::from_micros(get_step_micros(tuner.thread_count as u64));
            tuner.record_step(*now);
        }
        (*now - start_time).as_micros() as f64 / (50_000 * min_step_micros) as f64
    }

    #[test]
    fn tuner_converges_to_fastest_thread_count_after_cost_change() {
        let (mut tuner, mut now) = (ThreadCountTuner::new(8), Instant::now());
        let cost_models: [fn(u64) -> u64; _] =
            [|n| 100 * n, |n| 1600 / n, |n| 400 / n + 25 * n, |n| 100 * n];
        for get_step_micros in cost_models {
            let slowdown = measure_slowdown(&mut tuner, &mut now, get_step_micros);
            assert!(slowdown < 1.1, "{slowdown}");
        }
    }
}
