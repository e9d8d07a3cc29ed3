//! A test of independence, which decides whether letter case carries information.

use std::collections::BTreeMap;

/// The counts of pairs of two discrete variables.
#[derive(Default)]
pub(crate) struct ContingencyTable(BTreeMap<[u32; 2], f64>);

/// A statistic that has a chi-squared distribution if the variables are independent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Association {
    pub statistic: f64,
    pub degrees_of_freedom: f64,
}

impl ContingencyTable {
    pub fn add_pairs(&mut self, pair: [u32; 2], count: usize) {
        *self.0.entry(pair).or_default() += count as f64;
    }

    /// Returns the smaller of Pearson's statistic and the likelihood ratio, since each is inflated
    /// by a different kind of sparse table.
    pub fn measure_association(&self) -> Association {
        let margins = [0, 1].map(|axis| {
            let mut totals = BTreeMap::<u32, f64>::new();
            self.0.iter().for_each(|(pair, count)| *totals.entry(pair[axis]).or_default() += count);
            totals
        });
        let total: f64 = self.0.values().sum();
        let (mut pearson, mut likelihood_ratio) = (-total, 0.0);
        for (pair, &count) in &self.0 {
            let expected_count = margins[0][&pair[0]] * margins[1][&pair[1]] / total;
            pearson += count * count / expected_count;
            likelihood_ratio += 2.0 * count * (count / expected_count).ln();
        }
        let [row_count, column_count] = margins.map(|totals| totals.len().saturating_sub(1));
        Association {
            statistic: (pearson * (total - 1.0) / total).min(likelihood_ratio).max(0.0),
            degrees_of_freedom: (row_count * column_count) as f64,
        }
    }
}

impl Association {
    /// Returns whether the probability of this statistic under independence is less than
    /// `max_probability`, by a tail bound on the Wilson–Hilferty approximation.
    pub fn is_significant(self, max_probability: f64) -> bool {
        let variance = 2.0 / (9.0 * self.degrees_of_freedom);
        let cube_root = (self.statistic / self.degrees_of_freedom).cbrt();
        let z_score = (cube_root - 1.0 + variance) / variance.sqrt();
        self.degrees_of_freedom > 0.0 && z_score > (-2.0 * max_probability.ln()).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistic_matches_hand_calculation() {
        let mut table = ContingencyTable::default();
        for (pair, count) in [([0, 0], 30), ([0, 1], 10), ([1, 0], 10), ([1, 1], 30)] {
            table.add_pairs(pair, count);
        }
        // Each expected count is 20, so Pearson's statistic is 4 × 10² / 20.
        let association = table.measure_association();
        assert!((association.statistic - 20.0 * 79.0 / 80.0).abs() < 1e-9);
        assert!(association.is_significant(1e-3) && !association.is_significant(1e-6));
    }
}
