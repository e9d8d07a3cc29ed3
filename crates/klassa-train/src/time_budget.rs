//! Accounting for the `time_limit` setting.

use std::time::{Duration, Instant};

/// One member group's portion of the time limit. The timer is paused between the group's epochs, so
/// time spent waiting for other groups is not counted.
pub(crate) struct TimeBudget {
    total_time: Duration,
    /// Excludes the running epoch.
    elapsed_time: Duration,
    epoch_start_time: Option<Instant>,
    step_count: usize,
    /// The cost of the final validation, in training steps.
    reserved_step_count: f64,
    elapsed_fraction: f64,
}

impl TimeBudget {
    pub fn new(reserved_step_count: f64) -> Self {
        Self {
            total_time: Duration::MAX,
            elapsed_time: Duration::ZERO,
            epoch_start_time: None,
            step_count: 0,
            reserved_step_count,
            elapsed_fraction: 0.0,
        }
    }

    /// Must be called between epochs.
    pub fn set_remaining_time(&mut self, remaining_time: Duration) {
        self.total_time = self.elapsed_time + remaining_time;
    }

    pub fn start_timer(&mut self) {
        self.epoch_start_time = Some(Instant::now());
    }

    pub fn stop_timer(&mut self) {
        self.elapsed_time = self.measure_elapsed_time();
        self.epoch_start_time = None;
        self.update_elapsed_fraction();
    }

    pub fn record_step(&mut self) {
        self.step_count += 1;
        self.update_elapsed_fraction();
    }

    /// Returns the elapsed fraction of the budget, including the time reserved for final validation.
    /// The value is in [0, 1] and non-decreasing.
    pub fn get_elapsed_fraction(&self) -> f64 {
        self.elapsed_fraction
    }

    fn measure_elapsed_time(&self) -> Duration {
        self.elapsed_time + self.epoch_start_time.map_or(Duration::ZERO, |time| time.elapsed())
    }

    fn update_elapsed_fraction(&mut self) {
        // The ratio is capped because the first steps are slow and overestimate the step time.
        let reserved_ratio = (self.reserved_step_count / self.step_count.max(1) as f64).min(1.0);
        let fraction =
            self.measure_elapsed_time().div_duration_f64(self.total_time) * (1.0 + reserved_ratio);
        self.elapsed_fraction = self.elapsed_fraction.max(fraction.min(1.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budget_reserves_time_for_final_validation() {
        for (reserved_step_count, expected_step_count) in [(0.0, 100), (29.5, 71), (1000.0, 50)] {
            let mut budget = TimeBudget::new(reserved_step_count);
            budget.set_remaining_time(Duration::from_secs(100));
            while budget.get_elapsed_fraction() < 1.0 {
                budget.elapsed_time += Duration::from_secs(1);
                budget.record_step();
            }
            assert_eq!(budget.step_count, expected_step_count);
        }
    }
}
