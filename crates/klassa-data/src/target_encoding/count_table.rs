//! The class frequencies of the values of one column or of a pair of columns.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::partition::{INNER_PART_COUNT, Partition, Sample};

/// The weight of the overall class frequencies in those of a value, in rows.
const PRIOR_ROW_COUNT: f32 = 5.0;

/// Scales the logarithm of a count to the magnitude of other inputs.
const COUNT_SCALE: f32 = 0.3;

/// The keys of a row in the columns of a table. The second is 0 for a single column.
pub(super) type CellKey = [u32; 2];

/// The class frequencies of the values of one column or of a pair of columns.
///
/// The key of a category is 1 plus its level index, or 0 if it is unknown. The key of a number is
/// the bits of its `f32`.
#[derive(Clone, Debug, PartialEq)]
pub struct CountTable {
    /// One or two column indices.
    pub columns: Vec<usize>,
    pub(super) keys: IndexSet<CellKey, RandomState>,
    pub(super) sums: ClassSums,
}

/// For each cell and for all cells: the total row weight, then the weight of each leading class.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ClassSums {
    pub cells: Vec<f32>,
    pub totals: Vec<f32>,
}

impl ClassSums {
    fn get_cell(&self, cell: usize) -> &[f32] {
        &self.cells[cell * self.totals.len()..][..self.totals.len()]
    }

    /// Returns these sums plus the `samples` for which `is_included` holds. `cells` has the cell of each.
    fn add_samples(
        &self,
        samples: &[Sample],
        cells: &[u32],
        is_included: impl Fn(&Sample) -> bool,
    ) -> Self {
        let (mut sums, width) = (self.clone(), self.totals.len());
        let mut totals = vec![0.0; width];
        for (sample, &cell) in samples.iter().zip(cells).filter(|(sample, _)| is_included(sample)) {
            let class_index = Some(1 + sample.label as usize).filter(|&index| index < width);
            for index in [0].into_iter().chain(class_index) {
                sums.cells[cell as usize * width + index] += sample.weight;
                totals[index] += f64::from(sample.weight);
            }
        }
        sums.totals.iter_mut().zip(totals).for_each(|(sum, total)| *sum += total as f32);
        sums
    }

    /// Writes the log count of `cell`, then each class's log odds minus its overall log odds. The
    /// count is extrapolated to `total_weight` rows.
    fn write_inputs(&self, cell: usize, total_weight: f32, inputs: &mut [f32]) {
        let (sums, totals) = (self.get_cell(cell), &self.totals);
        inputs[0] = COUNT_SCALE * (sums[0] * total_weight / totals[0].max(1.0)).ln_1p();
        for index in 1..totals.len() {
            let prior = (totals[index] + 1.0) / (totals[0] + 2.0);
            let other_weight = (sums[0] - sums[index]).max(0.0);
            let [class_ratio, other_ratio] = [(sums[index], prior), (other_weight, 1.0 - prior)]
                .map(|(weight, prior)| 1.0 + weight / (PRIOR_ROW_COUNT * prior.max(f32::EPSILON)));
            inputs[index] = (class_ratio / other_ratio).ln();
        }
    }
}

impl CountTable {
    pub(super) fn new(columns: Vec<usize>, output_count: usize) -> Self {
        let sums = ClassSums { cells: Vec::new(), totals: vec![0.0; 1 + output_count] };
        Self { columns, keys: IndexSet::default(), sums }
    }

    /// The number whose key a missing number has.
    pub const MISSING_NUMBER: f32 = f32::MAX;

    /// Returns the key of a number.
    pub(crate) fn create_number_key(value: f64) -> u32 {
        // Adding 0.0 converts −0.0 to 0.0.
        (if value.is_nan() { Self::MISSING_NUMBER } else { value as f32 + 0.0 }).to_bits()
    }

    /// Returns the number of network inputs.
    pub fn input_count(&self) -> usize {
        self.sums.totals.len()
    }

    /// Iterates over the keys that occurred in training. The second is 0 for a single column.
    pub fn iter_keys(&self) -> impl Iterator<Item = [u32; 2]> {
        self.keys.iter().copied()
    }

    /// Returns the key of a row, given its key in each column.
    pub(super) fn create_key(&self, get_key: impl Fn(usize) -> u32) -> [u32; 2] {
        [0, 1].map(|index| self.columns.get(index).map_or(0, |&column| get_key(column)))
    }

    /// Writes the inputs of a row with `key`, which are zero if it did not occur in training.
    pub fn write_inputs(&self, key: [u32; 2], inputs: &mut [f32]) {
        match self.keys.get_index_of(&key) {
            Some(cell) => self.sums.write_inputs(cell, self.sums.totals[0], inputs),
            None => inputs.fill(0.0),
        }
    }

    /// Adds the samples of `partition`. Returns the cross-fitted inputs of the samples for each
    /// held-out part, or none for a part that `is_selected` excludes.
    pub(super) fn add_partition(
        &mut self,
        partition: &Partition,
        get_key: impl Fn(usize, usize) -> u32,
        is_selected: &[bool],
    ) -> Vec<Vec<f32>> {
        let (samples, width) = (&partition.samples, self.input_count());
        let create_key = |sample: &Sample| self.create_key(|column| get_key(column, sample.row));
        let keys: Vec<_> = samples.iter().map(create_key).collect();
        let cells: Vec<_> =
            keys.into_iter().map(|key| self.keys.insert_full(key).0 as u32).collect();
        self.sums.cells.resize(self.keys.len() * width, 0.0);
        let all_sums = self.sums.add_samples(samples, &cells, |_| true);
        let cross_fit = |(held_out_part, &is_selected): (Option<u8>, &bool)| {
            let mut inputs = vec![0.0; if is_selected { samples.len() * width } else { 0 }];
            let get_inner_part =
                |sample: &Sample| (Some(sample.part) != held_out_part).then_some(sample.inner_part);
            let inner_parts = (0..INNER_PART_COUNT as u8).map(Some).chain([None]);
            for inner_part in inner_parts.filter(|_| is_selected) {
                let sums = self.sums.add_samples(samples, &cells, |sample| {
                    get_inner_part(sample).is_some_and(|part| Some(part) != inner_part)
                });
                let rows = samples.iter().zip(&cells).zip(inputs.chunks_mut(width));
                for ((_, &cell), inputs) in
                    rows.filter(|((sample, _), _)| get_inner_part(sample) == inner_part)
                {
                    sums.write_inputs(cell as usize, all_sums.totals[0], inputs);
                }
            }
            inputs
        };
        let inputs =
            partition.list_held_out_parts().into_iter().zip(is_selected).map(cross_fit).collect();
        self.sums = all_sums;
        inputs
    }
}
