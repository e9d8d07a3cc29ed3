//! Stratified and grouped splits of row indices.

use std::cmp::Reverse;

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

/// Splits `rows` into `[training_rows, validation_rows]`, preserving their order. About
/// `validation_fraction` of each class is used for validation, but never the entire class.
pub fn split_stratified(
    rows: Vec<usize>,
    labels: &[u32],
    validation_fraction: f64,
    seed: u64,
) -> [Vec<usize>; 2] {
    if validation_fraction == 0.0 {
        return [rows, Vec::new()];
    }
    let mut rows_by_class = group_rows(&rows, labels);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut is_validation = vec![false; labels.len()];
    let (mut visited_count, mut validation_count) = (0, 0);
    for class_rows in rows_by_class.iter_mut().filter(|class_rows| class_rows.len() > 1) {
        // Rounding the cumulative count keeps the overall fraction accurate with many small classes.
        visited_count += class_rows.len();
        let target_count = (visited_count as f64 * validation_fraction).round() as usize;
        let sample_count = target_count
            .saturating_sub(validation_count)
            .min((class_rows.len() as f64 * validation_fraction).ceil() as usize)
            .min(class_rows.len() - 1);
        let (sampled_rows, _) = class_rows.partial_shuffle(&mut rng, sample_count);
        sampled_rows.iter().for_each(|&row| is_validation[row] = true);
        validation_count += sample_count;
    }
    let (validation_rows, training_rows) = rows.into_iter().partition(|&row| is_validation[row]);
    [training_rows, validation_rows]
}

/// Groups `rows` by `keys[row]`, which indexes the result.
fn group_rows(rows: &[usize], keys: &[u32]) -> Vec<Vec<usize>> {
    let key_count = keys.iter().max().map_or(0, |&max_key| max_key as usize + 1);
    let mut groups = vec![Vec::new(); key_count];
    rows.iter().for_each(|&row| groups[keys[row] as usize].push(row));
    groups
}

/// Distributes the `rows` of each class round-robin over `fold_count` folds. Each fold is sorted.
pub fn create_stratified_folds(
    rows: &[usize],
    labels: &[u32],
    fold_count: usize,
    seed: u64,
) -> Vec<Vec<usize>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut rows_by_class = group_rows(rows, labels);
    rows_by_class.iter_mut().for_each(|class_rows| class_rows.shuffle(&mut rng));
    let mut folds = vec![Vec::new(); fold_count];
    for (index, row) in rows_by_class.into_iter().flatten().enumerate() {
        folds[index % fold_count].push(row);
    }
    folds.iter_mut().for_each(|fold| fold.sort_unstable());
    folds
}

/// Distributes `rows` over `fold_count` sorted folds without splitting any of the `groups`. Each
/// group is assigned to the fold that has the smallest fraction of the group's classes.
pub fn create_grouped_folds(
    rows: &[usize],
    labels: &[u32],
    groups: &[u32],
    fold_count: usize,
    seed: u64,
) -> Vec<Vec<usize>> {
    let class_sizes: Vec<_> = group_rows(rows, labels).iter().map(Vec::len).collect();
    let mut rows_by_group = group_rows(rows, groups);
    rows_by_group.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    rows_by_group.sort_by_key(|group| Reverse(group.len()));
    let mut folds = vec![(Vec::new(), vec![0.0; class_sizes.len()]); fold_count];
    for group in rows_by_group {
        let classes = group.iter().map(|&row| labels[row] as usize);
        let compute_load = |(fold_rows, class_fractions): &(Vec<usize>, Vec<f64>)| {
            (classes.clone().map(|class| class_fractions[class]).sum::<f64>(), fold_rows.len())
        };
        let (fold_rows, class_fractions) = folds
            .iter_mut()
            .min_by(|left, right| {
                compute_load(left).partial_cmp(&compute_load(right)).expect("fractions are finite")
            })
            .expect("`fold_count` is positive");
        classes.for_each(|class| class_fractions[class] += 1.0 / class_sizes[class] as f64);
        fold_rows.extend(&group);
    }
    folds.iter_mut().for_each(|(fold_rows, _)| fold_rows.sort_unstable());
    folds.into_iter().map(|(fold_rows, _)| fold_rows).collect()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    fn count_rows(rows: &[usize], keys: &[u32], key: u32) -> usize {
        rows.iter().filter(|&&row| keys[row] == key).count()
    }

    #[track_caller]
    fn assert_partition(subsets: &[Vec<usize>], row_count: usize) {
        let mut rows = subsets.concat();
        rows.sort_unstable();
        assert!(rows.into_iter().eq(0..row_count));
    }

    #[test]
    fn stratified_split_preserves_class_proportions() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for seed in 0..200 {
            let (class_count, fraction) = (rng.random_range(1..9), rng.random_range(0.0..0.95));
            let labels: Vec<u32> =
                (0..rng.random_range(0..90)).map(|_| rng.random_range(0..class_count)).collect();
            let subsets = split_stratified((0..labels.len()).collect(), &labels, fraction, seed);
            assert_partition(&subsets, labels.len());
            assert!(subsets[0].is_sorted());
            for &class in &labels {
                let [training_count, validation_count] =
                    subsets.each_ref().map(|rows| count_rows(rows, &labels, class));
                let expected_count = (training_count + validation_count) as f64 * fraction;
                assert!(training_count > 0);
                assert!((validation_count as f64 - expected_count).abs() <= 1.0);
            }
        }
    }

    #[test]
    fn folds_balance_classes_and_never_split_groups() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        for seed in 0..100 {
            let rows: Vec<_> = (0..rng.random_range(60..200)).collect();
            let fold_count = rng.random_range(2..7);
            let [labels, groups] = [4, 30].map(|key_count| {
                rows.iter().map(|_| rng.random_range(0..key_count)).collect::<Vec<u32>>()
            });
            let stratified = create_stratified_folds(&rows, &labels, fold_count, seed);
            let grouped = create_grouped_folds(&rows, &labels, &groups, fold_count, seed);
            for folds in [&stratified, &grouped] {
                assert_partition(folds, rows.len());
                assert!(folds.iter().all(|fold| !fold.is_empty()));
            }
            for key in 0..30 {
                let counts = stratified.iter().map(|fold| count_rows(fold, &labels, key));
                assert!(counts.clone().max().unwrap() - counts.min().unwrap() <= 1);
                assert!(
                    grouped.iter().filter(|fold| count_rows(fold, &groups, key) > 0).count() <= 1
                );
            }
        }
    }

    #[test]
    fn validation_fraction_is_accurate_with_many_small_classes() {
        let labels: Vec<_> = (0..300).map(|row| row / 3).collect();
        assert_eq!(split_stratified((0..300).collect(), &labels, 0.1, 0)[1].len(), 30);
    }
}
