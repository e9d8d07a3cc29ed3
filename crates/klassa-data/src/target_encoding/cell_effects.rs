//! Groups of samples with equal keys, and their effects on the residuals of the labels.

use foldhash::HashMap;

/// A number is compared with the mean of this many adjacent values.
pub(super) const BIN_VALUE_COUNT: u32 = 2;

/// The weight of the zero effect in the estimated effect of a value, in rows.
const SHRINKAGE_ROW_COUNT: f32 = 10.0;

/// A dense index for the key of each tested sample.
pub(super) struct Cells {
    pub indices: Vec<u32>,
    pub count: usize,
}

impl Cells {
    pub fn from_keys(keys: impl Iterator<Item = [u32; 2]>) -> Self {
        let mut cells = HashMap::default();
        let insert_key = |key| {
            let next_index = cells.len() as u32;
            *cells.entry(key).or_insert(next_index)
        };
        Self { indices: keys.map(insert_key).collect(), count: cells.len() }
    }

    /// Returns the cell of `coarser` that contains each cell.
    pub fn list_levels(&self, coarser: &Self) -> Vec<u32> {
        let mut levels = vec![0; self.count];
        self.indices
            .iter()
            .zip(&coarser.indices)
            .for_each(|(&cell, &level)| levels[cell as usize] = level);
        levels
    }

    /// Returns the bins of adjacent numbers, given the key of each sample. The first bin lacks `offset` values.
    pub fn bin_numbers(&self, keys: &[u32], offset: u32) -> Self {
        let mut values = vec![(0.0, 0); self.count];
        for (&cell, &key) in self.indices.iter().zip(keys) {
            values[cell as usize] = (f32::from_bits(key), cell);
        }
        values.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));

        let mut bins = vec![0; self.count];
        (offset..)
            .zip(values)
            .for_each(|(rank, (_, cell))| bins[cell as usize] = rank / BIN_VALUE_COUNT);
        let indices = self.indices.iter().map(|&cell| bins[cell as usize]).collect();
        Self { indices, count: (self.count + offset as usize).div_ceil(BIN_VALUE_COUNT as usize) }
    }
}

/// Returns, for each of the first `output_count` classes, its indicator in `labels` minus its frequency.
/// The second value is the sum of their squares.
pub(super) fn center_labels(labels: &[u32], output_count: usize) -> (Vec<Vec<f32>>, f32) {
    let mut label_variance = 0.0;
    let center_indicator = |class: u32| {
        let indicators = labels.iter().map(|&label| f32::from(label == class));
        let mean = indicators.clone().sum::<f32>() / labels.len() as f32;
        label_variance += mean * (1.0 - mean) * labels.len() as f32;
        indicators.map(|indicator| indicator - mean).collect()
    };
    ((0..output_count as u32).map(center_indicator).collect(), label_variance)
}

/// Returns the count and the first, second and fourth power sums of the `residuals` in each cell.
fn sum_powers(cells: &Cells, positions: &[usize], residuals: &[f32]) -> Vec<[f32; 4]> {
    let mut sums = vec![[0.0; 4]; cells.count];
    for (&position, &residual) in positions.iter().zip(residuals) {
        let terms = [1.0, residual, residual.powi(2), residual.powi(4)];
        let sums = &mut sums[cells.indices[position] as usize];
        *sums = std::array::from_fn(|index| sums[index] + terms[index]);
    }
    sums
}

/// Subtracts from each residual the shrunk mean of its cell. Returns the weight of one residual in
/// each mean, which is also the negative correlation that this causes within the cell.
pub(super) fn subtract_effects(
    cells: &Cells,
    positions: &[usize],
    residuals: &mut [f32],
) -> Vec<f32> {
    let sums = sum_powers(cells, positions, residuals);
    let fractions: Vec<_> =
        sums.iter().map(|sums| (sums[0] + SHRINKAGE_ROW_COUNT).recip()).collect();
    for (&position, residual) in positions.iter().zip(residuals) {
        let cell = cells.indices[position] as usize;
        *residual -= sums[cell][1] * fractions[cell];
    }
    fractions
}

/// Returns the weighted sum of the products of different residuals in a cell, and its variance if
/// they are independent. `biases` has the negative correlation to discount in each cell.
pub(super) fn measure_covariance(
    cells: &Cells,
    positions: &[usize],
    residuals: &[f32],
    biases: &[f32],
) -> [f32; 2] {
    let add_cell =
        |[covariance, variance]: [f32; 2],
         ([count, sum, squares, fourth_powers], bias): ([f32; 4], &f32)| {
            let weight = (count + SHRINKAGE_ROW_COUNT).recip();
            [
                covariance + weight * (sum * sum - squares + bias * (count - 1.0) * squares),
                variance + 2.0 * weight * weight * (squares * squares - fourth_powers).max(0.0),
            ]
        };
    sum_powers(cells, positions, residuals).into_iter().zip(biases).fold([0.0; 2], add_cell)
}
