//! The division of the training rows that keeps each label out of the inputs of its row and its fold.

use crate::hash::mix_hash;

/// The number of outer parts. With more validation folds, several share a part.
pub(super) const PART_COUNT: usize = 6;

/// The number of inner parts, which divide the training rows of a fold.
pub(super) const INNER_PART_COUNT: usize = 10;

/// The rows that a target encoding is fitted on, and their validation folds.
#[derive(Clone, Copy, Debug)]
pub struct CrossFitting<'a> {
    /// The selected rows.
    pub row_indices: &'a [usize],
    /// The class index of every row.
    pub labels: &'a [u32],
    /// The weight of every row, or `None` for equal weights.
    pub weights: Option<&'a [f64]>,
    /// The number of classes.
    pub class_count: usize,
    /// The rows of each validation fold.
    pub validation_rows: &'a [Vec<usize>],
    /// The hash of the features of every row.
    pub row_hashes: &'a [u64],
    /// A key for every row. Rows with equal keys, such as copies or a group, never see each other's
    /// labels.
    pub unit_keys: &'a [u64],
    /// Whether to select count tables and comparisons. Text always gets scores.
    pub selects_key_features: bool,
    /// The maximum number of threads.
    pub thread_count: usize,
}

/// One row that is fitted on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub row: usize,
    pub label: u32,
    /// The mean over all samples is 1.
    pub weight: f32,
    pub part: u8,
    pub inner_part: u8,
}

pub(super) struct Partition {
    pub samples: Vec<Sample>,
    /// The number of leading parts that are validation rows.
    pub held_out_count: usize,
    /// The row count of the data, including the rows that are not samples.
    pub row_count: usize,
}

impl Partition {
    /// Partitions the rows of `fitting` for which `is_included` holds.
    pub fn new(fitting: &CrossFitting<'_>, is_included: impl Fn(usize) -> bool) -> Self {
        let (row_count, held_out_count) =
            (fitting.labels.len(), fitting.validation_rows.len().min(PART_COUNT));
        let mut parts = vec![None; row_count];
        for (fold, rows) in fitting.validation_rows.iter().enumerate() {
            rows.iter().for_each(|&row| parts[row] = Some(fold % PART_COUNT));
        }
        let rows = fitting.row_indices.iter().copied().filter(|&row| is_included(row));
        let get_weight = |row: usize| fitting.weights.map_or(1.0, |weights| weights[row]);
        let mean_weight = rows.clone().map(get_weight).sum::<f64>() / rows.clone().count() as f64;
        let first_free_part = held_out_count % PART_COUNT;
        let create_sample = |row: usize| {
            let draw_index = |salt, count: usize| {
                (mix_hash(salt, fitting.unit_keys[row]) % count as u64) as usize
            };
            let free_part = first_free_part + draw_index(1, PART_COUNT - first_free_part);
            Sample {
                row,
                label: fitting.labels[row],
                weight: (get_weight(row) / mean_weight) as f32,
                part: parts[row].unwrap_or(free_part) as u8,
                inner_part: draw_index(2, INNER_PART_COUNT) as u8,
            }
        };
        Self { samples: rows.map(create_sample).collect(), held_out_count, row_count }
    }

    /// Returns the part that each set of inputs holds out. With no validation rows, there is one set.
    pub fn list_held_out_parts(&self) -> Vec<Option<u8>> {
        match self.held_out_count {
            0 => vec![None],
            count => (0..count as u8).map(Some).collect(),
        }
    }
}
