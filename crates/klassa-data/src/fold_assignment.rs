//! Stratified folds that a later fit can repeat from the keys of the rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hash::mix_hash;

/// A position has this many bits, which JSON readers represent exactly.
const POSITION_BIT_COUNT: u32 = 48;

/// Maps the key of a row, a hash of its features or of its group, to the fold that holds it out.
///
/// Each key has a pseudorandom position in [0, 1). Fold i covers the i-th interval of length
/// `fold_fraction`, and the remainder is never held out. `exceptions` move a few keys, so that the
/// folds are stratified. The serialised field names are part of model format 2.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoldAssignment {
    #[serde(rename = "salt")]
    salt: u64,
    /// The number of folds that are held out.
    #[serde(rename = "fold_count")]
    pub fold_count: usize,
    /// The fraction of the rows in each fold.
    #[serde(rename = "fold_fraction")]
    pub fold_fraction: f64,
    /// Whether the keys are groups.
    #[serde(rename = "grouped")]
    pub is_grouped: bool,
    /// Maps a position to its fold, or to `fold_count` for none.
    #[serde(rename = "exceptions")]
    exceptions: BTreeMap<u64, usize>,
}

/// Rows that must share a fold.
struct Unit<'a> {
    /// The rarest class among its rows.
    class: u32,
    /// The position, which is equal for all, and the index of each row.
    rows: &'a [(u64, usize)],
}

impl FoldAssignment {
    /// Creates an assignment with no exceptions.
    pub fn new(salt: u64, fold_count: usize, fold_fraction: f64, is_grouped: bool) -> Self {
        Self { salt, fold_count, fold_fraction, is_grouped, exceptions: BTreeMap::new() }
    }

    fn get_position(&self, key: u64) -> u64 {
        mix_hash(self.salt, key) >> (u64::BITS - POSITION_BIT_COUNT)
    }

    /// Returns the fold that holds out the rows with `key`, if any.
    pub fn find_fold(&self, key: u64) -> Option<usize> {
        let position = self.get_position(key);
        let default_fold =
            position as f64 / (1u64 << POSITION_BIT_COUNT) as f64 / self.fold_fraction;
        let fold = self.exceptions.get(&position).copied().unwrap_or(default_fold as usize);
        (fold < self.fold_count).then_some(fold)
    }

    /// Moves the rows with `key` to `fold`, or to none.
    pub fn set_fold(&mut self, key: u64, fold: Option<usize>) {
        if self.find_fold(key) != fold {
            self.exceptions.insert(self.get_position(key), fold.unwrap_or(self.fold_count));
        }
    }

    /// Returns the number of keys that were moved.
    pub fn count_exceptions(&self) -> usize {
        self.exceptions.len()
    }

    /// Returns the `rows` of each fold, ordered so that equal keys are adjacent.
    pub fn split_rows(&self, rows: &[usize], keys: &[u64]) -> Vec<Vec<usize>> {
        let mut folds = vec![Vec::new(); self.fold_count];
        for &row in rows {
            self.find_fold(keys[row]).into_iter().for_each(|fold| folds[fold].push(row));
        }
        folds.iter_mut().for_each(|fold| fold.sort_by_key(|&row| keys[row]));
        folds
    }

    /// Moves keys until each fold has its fraction of each class of `rows`. No fold gets all of a
    /// class. Rows with equal `unit_keys` stay together, and rows with equal `keys` must have those.
    pub fn stratify(&mut self, rows: &[usize], labels: &[u32], keys: &[u64], unit_keys: &[u64]) {
        let mut keyed_rows: Vec<_> =
            rows.iter().map(|&row| (self.get_position(unit_keys[row]), row)).collect();
        keyed_rows.sort_unstable();
        let units = collect_units(&keyed_rows, labels);
        let is_exhaustive = self.fold_count as f64 * self.fold_fraction > 1.0 - 1e-9;
        let (mut fold_sizes, mut visited_count) = (vec![0; self.fold_count], 0);
        for class_units in units.chunk_by(|left, right| left.class == right.class) {
            let class_size: usize = class_units.iter().map(|unit| unit.rows.len()).sum();
            visited_count += if class_units.len() > 1 { class_size } else { 0 };
            // Rounding the cumulative count keeps the fractions accurate with many small classes.
            let target_size = (visited_count as f64 * self.fold_fraction).round() as usize;
            let max_share = (class_size as f64 * self.fold_fraction).ceil() as usize;
            let mut unit_folds = Vec::with_capacity(class_units.len());
            for (fold, fold_size) in fold_sizes.iter_mut().enumerate() {
                let quota = target_size.min(*fold_size + max_share);
                for unit in class_units[unit_folds.len()..].iter().take(class_units.len() - 1) {
                    let is_first_unit = *fold_size == 0 && quota > 0;
                    if 2 * *fold_size + unit.rows.len() > 2 * quota && !is_first_unit {
                        break;
                    }
                    *fold_size += unit.rows.len();
                    unit_folds.push(Some(fold));
                }
            }
            for unit in &class_units[unit_folds.len()..] {
                // The units of a class never all join the fold of its first one.
                let candidates =
                    (0..self.fold_count).filter(|&fold| unit_folds.first() != Some(&Some(fold)));
                let fold = candidates.min_by_key(|&fold| fold_sizes[fold]);
                let fold = fold.filter(|_| is_exhaustive && class_units.len() > 1);
                fold.into_iter().for_each(|fold| fold_sizes[fold] += unit.rows.len());
                unit_folds.push(fold);
            }
            for (unit, fold) in class_units.iter().zip(unit_folds) {
                unit.rows.iter().for_each(|&(_, row)| self.set_fold(keys[row], fold));
            }
        }
    }
}

/// Returns the units of the sorted `keyed_rows`, ordered by class and then by position.
fn collect_units<'a>(keyed_rows: &'a [(u64, usize)], labels: &[u32]) -> Vec<Unit<'a>> {
    let mut class_sizes = vec![0; labels.iter().max().map_or(0, |&label| label as usize + 1)];
    keyed_rows.iter().for_each(|&(_, row)| class_sizes[labels[row] as usize] += 1usize);
    let create_unit = |rows: &'a [(u64, usize)]| {
        let classes = rows.iter().map(|&(_, row)| labels[row]);
        Unit {
            class: classes.min_by_key(|&class| (class_sizes[class as usize], class)).unwrap_or(0),
            rows,
        }
    };
    let mut units = Vec::with_capacity(keyed_rows.len());
    units.extend(keyed_rows.chunk_by(|left, right| left.0 == right.0).map(create_unit));
    units.sort_unstable_by_key(|unit| (unit.class, unit.rows[0].0));
    units
}

/// Returns a key for each row that is equal for rows that a chain of equal `group_keys` and equal
/// `row_keys` connects.
pub fn connect_groups(group_keys: &[u64], row_keys: &[u64]) -> Vec<u64> {
    fn find_root(parents: &mut [usize], mut row: usize) -> usize {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    }
    let mut parents: Vec<_> = (0..group_keys.len()).collect();
    for keys in [group_keys, row_keys] {
        let mut first_rows = foldhash::HashMap::default();
        for (row, key) in keys.iter().enumerate() {
            let roots = [row, *first_rows.entry(key).or_insert(row)]
                .map(|row| find_root(&mut parents, row));
            parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
        }
    }
    (0..group_keys.len()).map(|row| group_keys[find_root(&mut parents, row)]).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn folds_are_stratified_and_never_take_a_whole_class() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for salt in 0..200 {
            let (row_count, class_count) = (rng.random_range(30..300), rng.random_range(2..20));
            let labels: Vec<u32> =
                (0..row_count).map(|_| rng.random_range(0..class_count)).collect();
            let (rows, keys): (Vec<_>, Vec<_>) =
                (0..row_count).map(|row| (row, row as u64)).unzip();
            let (fold_count, fraction) = [(6, 1.0 / 6.0), (2, 0.125), (1, 0.1)][salt as usize % 3];
            let mut assignment = FoldAssignment::new(salt, fold_count, fraction, false);
            assignment.stratify(&rows, &labels, &keys, &keys);
            for fold in assignment.split_rows(&rows, &keys) {
                assert!(!fold.is_empty());
                for class in labels.iter().copied() {
                    let count_class =
                        |rows: &[usize]| rows.iter().filter(|&&row| labels[row] == class).count();
                    let (actual, total) = (count_class(&fold), count_class(&rows));
                    assert!(
                        actual < total && (actual as f64 - total as f64 * fraction).abs() < 3.0
                    );
                }
            }
        }
    }

    #[test]
    fn stratification_moves_few_keys() {
        let (rows, keys): (Vec<_>, Vec<_>) = (0..60_000).map(|row| (row, row as u64)).unzip();
        let labels: Vec<_> = (0..60_000).map(|row| row % 2).collect();
        let mut assignment = FoldAssignment::new(1, 6, 1.0 / 6.0, false);
        assignment.stratify(&rows, &labels, &keys, &keys);
        assert!(assignment.split_rows(&rows, &keys).iter().all(|fold| fold.len() == 10_000));
        assert!(assignment.count_exceptions() < 2000);
    }

    #[test]
    fn equal_rows_connect_their_groups() {
        assert_eq!(connect_groups(&[1, 1, 2, 2, 3], &[7, 8, 8, 9, 5]), [1, 1, 1, 1, 3]);
    }
}
