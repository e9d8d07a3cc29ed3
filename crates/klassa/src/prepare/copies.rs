//! The rows that have copies, and how far their labels agree.

use super::labels::LabeledRows;

/// For each row, the fraction of its copies that have its label. It is empty unless new rows are
/// expected to copy training rows.
#[derive(Default)]
pub(crate) struct CopyAgreements(Vec<f32>);

impl CopyAgreements {
    /// Compares the labels of the `rows` whose `hashes` are equal.
    pub(super) fn new(rows: &LabeledRows, hashes: &[u64]) -> Self {
        let mut row_indices = rows.row_indices.clone();
        row_indices.sort_unstable_by_key(|&row| (hashes[row], rows.labels[row]));
        let mut agreements = vec![f32::NAN; hashes.len()];
        let groups = row_indices.chunk_by(|&left, &right| hashes[left] == hashes[right]);
        for group in groups.filter(|group| group.len() > 1) {
            for class in group.chunk_by(|&left, &right| rows.labels[left] == rows.labels[right]) {
                let agreement = (class.len() - 1) as f32 / (group.len() - 1) as f32;
                class.iter().for_each(|&row| agreements[row] = agreement);
            }
        }
        Self(agreements)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the agreement of `row`, or `None` if it has no copy.
    pub fn get(&self, row: usize) -> Option<f32> {
        self.0.get(row).copied().filter(|agreement| !agreement.is_nan())
    }
}
