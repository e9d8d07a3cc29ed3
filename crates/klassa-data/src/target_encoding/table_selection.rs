//! Selects the columns and the pairs whose values say something about the class.
//!
//! Each validation fold selects on its own training rows. A candidate passes if rows with equal keys
//! have correlated residuals, after the effects that the network can learn without it.

use foldhash::HashSet;

use super::{
    cell_effects::{BIN_VALUE_COUNT, Cells, center_labels, measure_covariance, subtract_effects},
    partition::{Partition, Sample},
};
use crate::{hash::mix_hash, parallel};

/// A column with at most this many values is learnt well without statistics.
const MAX_SMALL_LEVEL_COUNT: usize = 32;

/// So is a pair of columns with at most this many combinations.
const MAX_SMALL_PAIR_COUNT: usize = 1000;

/// A gain must be this many standard errors above 0.
const MIN_Z_SCORE: f32 = 3.0;

/// The minimum gain for each class statistic, since every noisy input costs the network accuracy.
const MIN_GAIN: f32 = 0.001;

/// The same for a numeric column, which its embedding already describes.
const MIN_NUMERIC_GAIN: f32 = 0.003;

/// At least this fraction of the effect of a numeric column must differ between adjacent values.
const MIN_IRREGULAR_FRACTION: f32 = 0.05;

/// With this fraction, the numbers are codes. For a random effect of each value it is about 0.5.
const MIN_CODE_FRACTION: f32 = 0.3;

/// Pairs are formed among this many columns, those with the most values.
const MAX_PAIRED_COLUMN_COUNT: usize = 12;

/// Each fold selects at most this many inputs from single columns, and as many from pairs.
const MAX_INPUT_COUNT: usize = 80;

/// Rows are subsampled so that rows × columns × classes is at most this.
const MAX_TESTED_VALUE_COUNT: usize = 4_000_000;

/// The meaning of the keys of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyKind {
    /// Level indices.
    Category,
    /// The bits of an `f32`.
    Number,
    /// The bits of the days as an `f32`. Dates have comparisons, but no count tables.
    Date,
}

/// A column that can have a count table or a comparison.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyColumn {
    pub index: usize,
    pub kind: KeyKind,
}

/// The columns of a count table, and whether each held-out part selects it.
pub(super) struct Selection {
    pub columns: Vec<usize>,
    pub is_selected: Vec<bool>,
}

/// The samples that the candidates are tested on. No two are copies.
pub(super) struct Tester {
    pub samples: Vec<Sample>,
    pub held_out_parts: Vec<Option<u8>>,
    pub output_count: usize,
    pub thread_count: usize,
}

impl Tester {
    pub fn new(
        partition: &Partition,
        unit_keys: &[u64],
        [column_count, output_count]: [usize; 2],
        thread_count: usize,
    ) -> Self {
        let max_sample_count =
            (MAX_TESTED_VALUE_COUNT / column_count.max(40) / output_count).max(1000);
        let stride = partition.samples.len().div_ceil(max_sample_count) as u64;
        let mut seen_keys = HashSet::default();
        let is_tested = |sample: &&Sample| {
            let key = unit_keys[sample.row];
            mix_hash(3, key).is_multiple_of(stride) && seen_keys.insert(key)
        };
        let samples = partition.samples.iter().filter(is_tested).copied().collect();
        Self {
            samples,
            held_out_parts: partition.list_held_out_parts(),
            output_count,
            thread_count,
        }
    }

    /// Selects among `columns`, each with the key of every tested sample, and among their pairs.
    pub fn select_tables(&self, columns: &[(KeyColumn, Vec<u32>)]) -> Vec<Selection> {
        let results = parallel::map(self.thread_count, columns.iter(), |(column, keys)| {
            let cells = Cells::from_keys(keys.iter().map(|&key| [key, 0]));
            let (gains, is_paired) = match column.kind {
                _ if cells.count <= MAX_SMALL_LEVEL_COUNT => {
                    (Vec::new(), column.kind == KeyKind::Category)
                }
                KeyKind::Category => (self.measure_gains(&cells, &[]), true),
                KeyKind::Number => self.test_numbers(&cells, keys),
                KeyKind::Date => (Vec::new(), false),
            };
            ((vec![column.index], gains), is_paired.then_some((column.index, cells)))
        });
        let (singles, paired_columns): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        let mut paired_columns: Vec<_> = paired_columns.into_iter().flatten().collect();
        paired_columns.sort_by_key(|(_, cells)| std::cmp::Reverse(cells.count));
        paired_columns.truncate(MAX_PAIRED_COLUMN_COUNT);
        let pairs: Vec<_> = (paired_columns.iter().enumerate())
            .filter(|(_, (_, cells))| cells.count > MAX_SMALL_LEVEL_COUNT)
            .flat_map(|(rank, left)| {
                paired_columns[rank + 1..].iter().map(move |right| [left, right])
            })
            .collect();
        let pairs = parallel::map(self.thread_count, pairs.into_iter(), |[left, right]| {
            let keys = left.1.indices.iter().zip(&right.1.indices);
            let cells = Cells::from_keys(keys.map(|(&left, &right)| [left, right]));
            // If one column nearly determines the other, the pair is that column.
            let is_new = 20 * cells.count > 21 * left.1.count && cells.count > MAX_SMALL_PAIR_COUNT;
            let gains = is_new.then(|| self.measure_gains(&cells, &[&right.1, &left.1]));
            (vec![left.0, right.0], gains.unwrap_or_default())
        });
        [singles, pairs].into_iter().flat_map(|candidates| self.keep_best(candidates)).collect()
    }

    /// Returns the gains of a numeric column over its bins, and whether its values are codes, whose
    /// order says nothing.
    fn test_numbers(&self, cells: &Cells, keys: &[u32]) -> (Vec<f32>, bool) {
        if 10 * cells.count > 9 * keys.len() {
            return (Vec::new(), false);
        }
        // One rare value shifts every later bin, so each alignment of the bins is tested.
        let mut gains = vec![0.0f32; self.held_out_parts.len()];
        for offset in 0..BIN_VALUE_COUNT {
            let offset_gains = self.measure_gains(cells, &[&cells.bin_numbers(keys, offset)]);
            gains.iter_mut().zip(offset_gains).for_each(|(gain, other)| *gain = gain.max(other));
        }
        if gains.iter().all(|&gain| gain == 0.0) {
            return (Vec::new(), false);
        }
        let mut is_code = true;
        let totals = self.measure_gains(cells, &[]);
        for (gain, total_gain) in gains.iter_mut().zip(totals) {
            is_code &= *gain > MIN_CODE_FRACTION * total_gain;
            *gain *= f32::from(
                *gain
                    > (MIN_IRREGULAR_FRACTION * total_gain)
                        .max(MIN_NUMERIC_GAIN * self.output_count as f32),
            );
        }
        (gains, is_code)
    }

    /// Keeps the candidates with the largest positive gains for each held-out part.
    fn keep_best(&self, mut candidates: Vec<(Vec<usize>, Vec<f32>)>) -> Vec<Selection> {
        candidates.retain(|(_, gains)| !gains.is_empty());
        let max_count = MAX_INPUT_COUNT / (1 + self.output_count);
        let select_candidate = |(columns, gains): &(Vec<usize>, Vec<f32>)| {
            let is_best = |(part, &gain): (usize, &f32)| {
                let better = candidates.iter().filter(|(_, gains)| gains[part] > gain);
                gain > 0.0 && better.count() < max_count
            };
            let is_selected: Vec<_> = gains.iter().enumerate().map(is_best).collect();
            is_selected.contains(&true).then(|| Selection { columns: columns.clone(), is_selected })
        };
        candidates.iter().filter_map(select_candidate).collect()
    }

    /// Returns, for each held-out part, the fraction of the label variance that `cells` explain after
    /// `known_effects`, or 0 if that is not significant.
    fn measure_gains(&self, cells: &Cells, known_effects: &[&Cells]) -> Vec<f32> {
        let measure_gain = |&held_out_part: &Option<u8>| {
            let positions: Vec<_> = (0..self.samples.len())
                .filter(|&position| Some(self.samples[position].part) != held_out_part)
                .collect();
            let labels: Vec<_> =
                positions.iter().map(|&position| self.samples[position].label).collect();
            let (class_residuals, label_variance) = center_labels(&labels, self.output_count);
            let [mut covariance, mut variance] = [0.0; 2];
            for mut residuals in class_residuals {
                let mut biases = vec![0.0; cells.count];
                for effect in known_effects {
                    let fractions = subtract_effects(effect, &positions, &mut residuals);
                    let levels = cells.list_levels(effect);
                    biases
                        .iter_mut()
                        .zip(levels)
                        .for_each(|(bias, level)| *bias += fractions[level as usize]);
                }
                let moments = measure_covariance(cells, &positions, &residuals, &biases);
                (covariance, variance) = (covariance + moments[0], variance + moments[1]);
            }
            let gain = covariance / label_variance;
            let is_significant = covariance > MIN_Z_SCORE * variance.sqrt()
                && gain > MIN_GAIN * self.output_count as f32;
            if is_significant { gain } else { 0.0 }
        };
        self.held_out_parts.iter().map(measure_gain).collect()
    }
}
