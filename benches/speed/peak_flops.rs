//! Peak floating-point throughput of the CPU.

use std::{hint::black_box, thread, time::Instant};

use fearless_simd::{Level, dispatch, prelude::*};

const ITERATION_COUNT: usize = 4_000_000;

/// Number of independent dependency chains, enough to saturate the FMA units.
const ACCUMULATOR_COUNT: usize = 12;

/// Returns the GFLOP/s of register-only `f32` multiply-adds on all cores concurrently.
pub fn measure_peak_gflops() -> f64 {
    let core_count = thread::available_parallelism().map_or(1, usize::from);
    let measure_gflops = |_| {
        let start_time = Instant::now();
        let flop_count: usize = thread::scope(|scope| {
            let threads: Vec<_> = (0..core_count)
                .map(|_| scope.spawn(|| dispatch!(Level::new(), simd => run_multiply_adds(simd))))
                .collect();
            threads.into_iter().flat_map(|thread| thread.join()).sum()
        });
        flop_count as f64 / start_time.elapsed().as_secs_f64() / 1e9
    };
    (0..15).map(measure_gflops).fold(0.0, f64::max)
}

#[inline(always)]
fn run_multiply_adds<S: Simd>(simd: S) -> usize {
    let [factor, addend] = [0.5, 1.0].map(|value| S::f32s::splat(simd, black_box(value)));
    let mut accumulators = [(); ACCUMULATOR_COUNT]
        .map(|()| black_box(1.0))
        .map(|initial_value| S::f32s::splat(simd, initial_value));
    for _ in 0..ITERATION_COUNT {
        for accumulator in &mut accumulators {
            *accumulator = accumulator.mul_add(factor, addend);
        }
    }
    for accumulator in accumulators {
        black_box(accumulator);
    }
    2 * ITERATION_COUNT * ACCUMULATOR_COUNT * S::f32s::LEN
}
