//! Interleaved timing of several implementations, with ratios to the first one.

use std::{
    collections::BTreeMap,
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::BenchContext;

/// Target duration of one measurement.
const MEASUREMENT_SECONDS: f64 = 0.4;

/// Delay before each measurement, so that the previous candidate's threads stop spinning.
const COOLDOWN_DURATION: Duration = Duration::from_millis(200);

/// A named implementation to benchmark.
pub struct Candidate<'a> {
    name: String,
    measure_seconds: Box<dyn FnMut(usize) -> Result<f64> + 'a>,
}

impl<'a> Candidate<'a> {
    /// Wraps `measure_seconds`, which takes an iteration count and returns the elapsed seconds.
    pub fn from_timer(
        name: impl Into<String>,
        measure_seconds: impl FnMut(usize) -> Result<f64> + 'a,
    ) -> Self {
        Self { name: name.into(), measure_seconds: Box::new(measure_seconds) }
    }

    /// Times `run_iterations`, which takes an iteration count.
    pub fn from_loop<T>(
        name: impl Into<String>,
        mut run_iterations: impl FnMut(usize) -> Result<T> + 'a,
    ) -> Self {
        Self::from_timer(name, move |iteration_count| {
            let start_time = Instant::now();
            run_iterations(iteration_count).map(|_| start_time.elapsed().as_secs_f64())
        })
    }

    /// Times repeated calls of `run_iteration`.
    pub fn from_iteration<T>(
        name: impl Into<String>,
        mut run_iteration: impl FnMut() -> Result<T> + 'a,
    ) -> Self {
        Self::from_loop(name, move |iteration_count| {
            (0..iteration_count)
                .try_for_each(|_| run_iteration().map(|result| drop(black_box(result))))
        })
    }

    /// Returns the iteration count that takes about `MEASUREMENT_SECONDS`.
    fn calibrate_iteration_count(&mut self) -> Result<usize> {
        // The warm-up iteration absorbs compilation and cold caches.
        (self.measure_seconds)(1)?;
        let mut iteration_count = 1;
        loop {
            let seconds = (self.measure_seconds)(iteration_count)?;
            if seconds >= MEASUREMENT_SECONDS / 20.0 {
                return Ok((iteration_count as f64 * MEASUREMENT_SECONDS / seconds).ceil() as usize);
            }
            iteration_count *= 8;
        }
    }
}

/// A printed table of cases. Each time is also shown as a ratio to the case's first candidate.
pub struct Comparison {
    round_count: usize,
    ratios_by_name: BTreeMap<String, Vec<f64>>,
}

impl Comparison {
    pub fn new(context: &BenchContext, title: &str) -> Self {
        println!("\n{title}");
        Self { round_count: context.args.rounds.get(), ratios_by_name: BTreeMap::new() }
    }

    /// Prints each candidate's median seconds per iteration times `scale`, and returns the first.
    pub fn run_case(
        &mut self,
        case_name: &str,
        scale: f64,
        mut candidates: Vec<Candidate<'_>>,
    ) -> Result<f64> {
        let mut measurements = Vec::new();
        for candidate in &mut candidates {
            measurements.push((candidate.calibrate_iteration_count()?, Vec::new()));
        }
        for _ in 0..self.round_count {
            for (candidate, (iteration_count, times)) in
                candidates.iter_mut().zip(&mut measurements)
            {
                std::thread::sleep(COOLDOWN_DURATION);
                let seconds = (candidate.measure_seconds)(*iteration_count)?;
                times.push(seconds / *iteration_count as f64 * scale);
            }
        }
        let compute_median = |(_, mut times): (_, Vec<f64>)| {
            *times.select_nth_unstable_by(self.round_count / 2, f64::total_cmp).1
        };
        let median_times: Vec<_> = measurements.into_iter().map(compute_median).collect();
        println!("  {case_name}");
        for (Candidate { name, .. }, time) in candidates.into_iter().zip(&median_times) {
            let ratio = time / median_times[0];
            println!("    {name:32}{time:12.3}{ratio:9.2}×");
            self.ratios_by_name.entry(name).or_default().push(ratio);
        }
        Ok(median_times[0])
    }

    pub fn print_summary(self) {
        println!("  over all cases: geometric mean, then minimum");
        for (name, ratios) in self.ratios_by_name {
            let geometric_mean =
                (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
            let min_ratio = ratios.into_iter().fold(f64::INFINITY, f64::min);
            println!("    {name:32}{geometric_mean:11.2}×{min_ratio:9.2}×");
        }
    }
}
