//! Each kernel against its reference definition, and the reference gradients against Burn's autodiff.

use std::ops::Range;

use burn::tensor;
use fearless_simd::Level;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::*;

mod dense;
#[cfg(feature = "wgpu")]
mod gpu;
mod inputs;
mod logits;

/// Maximum error, relative to the largest expected magnitude.
const TOLERANCE: f32 = 2e-5;

/// Returns every instruction set that the processor supports.
pub fn list_simd_levels() -> Vec<Level> {
    let best_level = Level::new();
    #[cfg(target_arch = "x86_64")]
    let list_simd_levels = [
        best_level.as_sse2().map(Level::Sse2),
        best_level.as_sse4_2().map(Level::Sse4_2),
        best_level.as_avx2().map(Level::Avx2),
        best_level.as_avx512().map(Level::Avx512),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let list_simd_levels = [Some(best_level)];
    list_simd_levels.into_iter().flatten().collect()
}

fn list_cpu_devices() -> Vec<tensor::Device> {
    let devices: Vec<_> =
        [Device::Flex, Device::NdArray].into_iter().flat_map(Device::burn).collect();
    assert!(!devices.is_empty(), "these tests need the feature flex or ndarray");
    devices
}

/// Returns [row count, input count, unit count] shapes: each dimension on both sides of every
/// vector, tile, panel and block boundary, then sizes that use packing, several strips and chunks, and
/// several threads.
fn list_shapes() -> Vec<[usize; 3]> {
    let boundaries = [8, 12, 16, 24, 32, 48, 64, 128, 256]
        .into_iter()
        .flat_map(|size| [size - 1, size, size + 1]);
    let sizes = (1..=6).chain(boundaries);
    let small_shapes =
        sizes.flat_map(|size| [[size, 5, 19], [7, size, 3], [13, 9, size], [1, 3, size]]);
    small_shapes
        .chain([
            [67, 70, 83],
            [200, 33, 17],
            [14, 530, 150],
            [14, 150, 530],
            [520, 13, 140],
            [300, 80, 140],
            [1, 300, 270],
            [5, 65, 129],
            [101, 290, 281],
            [293, 107, 99],
            [64, 130, 403],
            [300, 97, 35],
            [130, 403, 85],
        ])
        .collect()
}

/// Generates random operands for a range of members. A member's values are independent of the other
/// members and of the executor.
struct Operands {
    members: Range<usize>,
    rngs: Vec<Xoshiro256PlusPlus>,
    device: tensor::Device,
    is_reference: bool,
    /// Whether values are quantised so that rounding to 16 bits is lossless.
    is_quantized: bool,
}

impl Operands {
    fn new(device: &tensor::Device, is_reference: bool) -> Self {
        Self::for_members(0..1, device, is_reference)
    }

    fn for_members(members: Range<usize>, device: &tensor::Device, is_reference: bool) -> Self {
        let rngs =
            members.clone().map(|member| Xoshiro256PlusPlus::seed_from_u64(1 + member as u64));
        Self {
            rngs: rngs.collect(),
            members,
            device: device.clone(),
            is_reference,
            is_quantized: false,
        }
    }

    fn map_members<T>(&self, create: impl FnMut(usize) -> T) -> Vec<T> {
        self.members.clone().map(create).collect()
    }

    /// `values` is row-major, with the members stored consecutively.
    fn create_matrix(&self, values: &[f32], column_count: usize) -> Matrix {
        let mut matrix = Matrix::empty(self.members.len(), [1, column_count], &self.device);
        matrix.write(values);
        if self.is_reference { matrix.to_tensor().into() } else { matrix }
    }

    fn generate_values(&mut self, range: Range<f32>, len: usize) -> Vec<f32> {
        let quantize = |value: f32| (value * 128.0).round() / 128.0;
        let mut values = Vec::new();
        for rng in &mut self.rngs {
            let samples = (0..len).map(|_| rng.random_range(range.clone()));
            values.extend(
                samples.map(|value| if self.is_quantized { quantize(value) } else { value }),
            );
        }
        values
    }

    fn generate_uniform(
        &mut self,
        range: Range<f32>,
        [row_count, column_count]: [usize; 2],
    ) -> Matrix {
        let values = self.generate_values(range, row_count * column_count);
        self.create_matrix(&values, column_count)
    }

    fn generate_matrix(&mut self, shape: [usize; 2]) -> Matrix {
        self.generate_uniform(-1.0..1.0, shape)
    }

    /// Applies ReLU if `selector` is odd, so that both the dense and the zero-skipping GEMM are tested.
    fn generate_activations(
        &mut self,
        [row_count, column_count]: [usize; 2],
        selector: usize,
    ) -> Matrix {
        let lower_bound = if selector % 2 == 1 { 0.0 } else { -1.0 };
        let values = self.generate_values(-1.0..1.0, row_count * column_count);
        self.create_matrix(
            &values.iter().map(|value| value.max(lower_bound)).collect::<Vec<_>>(),
            column_count,
        )
    }

    /// Generates batches with an empty first row and a density of 0.3 in the others.
    fn generate_sparse(&mut self, [row_count, column_count]: [usize; 2]) -> Vec<SparseBatch> {
        let generate_batch = |rng: &mut Xoshiro256PlusPlus| {
            let mut generate_value = |row: usize| {
                rng.random_range(-1.0..1.0) * f32::from(row > 0 && rng.random_bool(0.3))
            };
            let entries: Vec<Vec<_>> = (0..row_count)
                .map(|row| {
                    (0..column_count as u32).map(|column| (column, generate_value(row))).collect()
                })
                .collect();
            let mut batch = SparseBatch::new(column_count);
            batch.fill(entries.iter().map(Vec::as_slice), |_, _, value| value);
            batch.transpose();
            batch
        };
        self.rngs.iter_mut().map(generate_batch).collect()
    }

    /// Returns `len` indices under `bound` for each member.
    fn generate_indices(&mut self, len: usize, bound: usize) -> Vec<Vec<u32>> {
        let generate = |rng: &mut Xoshiro256PlusPlus| {
            (0..len).map(|_| rng.random_range(0..bound as u32)).collect()
        };
        self.rngs.iter_mut().map(generate).collect()
    }

    /// Returns a parameter's values, then the moments of `rule`.
    fn generate_state(&mut self, shape: [usize; 2], rule: UpdateRule) -> Vec<Matrix> {
        let value = self.generate_matrix(shape);
        let moments = (0..rule.moment_count()).map(|_| self.generate_uniform(0.1..1.0, shape));
        [value].into_iter().chain(moments).collect()
    }
}

fn to_parameter<'a>(state: &'a mut [Matrix], steps: &'a [Step]) -> Parameter<'a> {
    let (value, moments) = state.split_first_mut().unwrap();
    Parameter { value, moments, steps }
}

/// Runs an operation on operands of shape [row count, input count, unit count].
type Operation = fn(&mut Executor, &mut Operands, [usize; 3]) -> Vec<Matrix>;

fn read_results(results: Vec<Matrix>) -> Vec<Vec<f32>> {
    results.iter().map(|result| result.to_vec().unwrap()).collect()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], case: &str) {
    let max_magnitude =
        expected.iter().fold(1e-3f32, |max_magnitude, value| max_magnitude.max(value.abs()));
    assert_eq!(actual.len(), expected.len(), "{case}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= TOLERANCE * max_magnitude,
            "{case}: {actual} ≠ {expected} at {index}"
        );
    }
}

/// Checks `operation` on every shape, CPU backend and instruction set: it must match the reference,
/// and give identical bits with any number of threads.
fn assert_cpu_matches_reference(operation: Operation) {
    for device in list_cpu_devices() {
        for shape in list_shapes() {
            let operands = &mut Operands::new(&device, true);
            let expected = read_results(operation(&mut Executor::Reference, operands, shape));
            let run_kernel = |level, thread_count| {
                let executor = &mut Executor::Cpu(Cpu::from_simd_level(level, thread_count));
                let results = operation(executor, &mut Operands::new(&device, false), shape);
                assert!(results.iter().all(Matrix::is_fused), "{shape:?}");
                read_results(results)
            };
            for level in list_simd_levels() {
                let (actual, case) =
                    (run_kernel(level, 1), format!("{shape:?} on {level:?}, {device:?}"));
                for (actual, expected) in actual.iter().zip(&expected) {
                    assert_close(actual, expected, &case);
                }
                for thread_count in [2, 3, 4] {
                    assert!(
                        actual == run_kernel(level, thread_count),
                        "{case}, {thread_count} threads"
                    );
                }
            }
        }
    }
}
