//! Finding copies of rows, and columns that make random folds overstate the scores.

use foldhash::{HashSet, HashSetExt};
use klassa_data::{DateOrder, Dependence, Encoder, Features, Table, TrainingRows, connect_groups};

use crate::{error::Result, notice::Notice};

/// At most this many columns are reported as likely leaks.
const MAX_LEAK_COUNT: usize = 3;

/// Copies are ignored if they are less than this fraction of the rows.
const MIN_COPY_FRACTION: f64 = 0.01;

/// A column whose groups or whose order in time must split the rows for a valid score.
#[derive(Clone, Debug)]
pub(crate) struct DependentColumn {
    pub name: String,
    pub dependence: Dependence,
    /// The order of day and month in the analysed rows. A single chunk of a file may not show it.
    date_order: Option<DateOrder>,
}

/// Returns the order of day and month in the column `name`, of the first of `tables` that has it.
pub(super) fn infer_date_order(tables: [Option<&Table>; 2], name: &str) -> Option<DateOrder> {
    tables.into_iter().flatten().find_map(|table| table.infer_date_order(name).ok())?
}

impl DependentColumn {
    /// Sets `groups` or `times` to this column, of the first of `tables` that has it.
    pub fn read_keys(
        &self,
        tables: [Option<&Table>; 2],
        groups: &mut Option<Vec<u64>>,
        times: &mut Option<Vec<f64>>,
    ) -> Result<()> {
        let mut tables = tables.into_iter().flatten();
        let Some(table) = tables.find(|table| table.names().contains(&self.name)) else {
            return Ok(());
        };
        match self.dependence {
            Dependence::Time => {
                *times = Some(table.read_times_in_order(&self.name, self.date_order)?)
            }
            _ => *groups = Some(table.hash_column(&self.name)?),
        }
        Ok(())
    }
}

pub(crate) struct RowAnalysis {
    /// The hash of each row's features.
    pub hashes: Vec<u64>,
    /// The number of rows whose features equal those of an earlier row.
    pub copy_count: usize,
    /// Whether equal rows are independent observations of a few possible values, and not copies.
    pub has_natural_repeats: bool,
    pub dependent_column: Option<DependentColumn>,
    leak_columns: Vec<String>,
    row_count: usize,
}

impl RowAnalysis {
    /// Analyses `rows`, which are all or a sample of `total_row_count` rows, and stores their profile
    /// in `encoder`. `ignored` has the columns that are not features.
    pub fn new(
        encoder: &mut Encoder,
        (features, ignored): (&Features<'_>, Option<&Table>),
        rows: TrainingRows<'_>,
        total_row_count: usize,
        thread_count: usize,
    ) -> Result<Self> {
        let (hashes, row_count) = (encoder.hash_rows(features, thread_count)?, rows.indices.len());
        let (mut distinct_hashes, mut is_distinct) =
            (HashSet::with_capacity(row_count), vec![false; hashes.len()]);
        rows.indices.iter().for_each(|&row| is_distinct[row] = distinct_hashes.insert(hashes[row]));
        let distinct_count = distinct_hashes.len();
        drop(distinct_hashes);
        let copy_count = row_count - distinct_count;
        // A sample has fewer repeats than its file, so only a few are required of it.
        let has_natural_repeats = 10 * copy_count >= row_count
            && encoder.has_natural_repeats(total_row_count, distinct_count);
        if has_natural_repeats {
            is_distinct.fill(true);
        }
        let (leaks, dependences): (Vec<_>, Vec<_>) =
            (encoder.examine_columns(features, rows, &is_distinct, thread_count)?)
                .into_iter()
                .partition(|(_, dependence)| *dependence == Dependence::Leak);
        // An ignored column may be unreadable, which is a reason to ignore it.
        let examine_ignored =
            |table| Encoder::examine_ignored_columns(table, rows, &is_distinct, thread_count).ok();
        let dependences =
            dependences.into_iter().chain(ignored.and_then(examine_ignored).into_iter().flatten());
        let dependent_column = (dependences.min_by_key(|&(_, dependence)| dependence))
            .filter(|_| features.as_table().is_some())
            .map(|(name, dependence)| {
                let date_order = (dependence == Dependence::Time)
                    .then(|| infer_date_order([features.as_table(), ignored], &name))
                    .flatten();
                DependentColumn { name, dependence, date_order }
            });
        let has_other_columns =
            encoder.columns().iter().filter(|column| column.coding.is_used()).count() > 1;
        let leak_count = if has_other_columns { MAX_LEAK_COUNT } else { 0 };
        let leak_columns = leaks.into_iter().take(leak_count).map(|(name, _)| name).collect();
        Ok(Self {
            hashes,
            copy_count,
            has_natural_repeats,
            dependent_column,
            leak_columns,
            row_count,
        })
    }

    /// Returns keys that keep both `groups` and copies of rows together. If the copies would join
    /// most rows into one unit, only the groups count.
    pub fn connect_groups(&self, groups: &[u64]) -> Vec<u64> {
        if self.copy_count == 0 || self.has_natural_repeats {
            return groups.into();
        }
        let keys = connect_groups(groups, &self.hashes);
        let mut sorted_keys = keys.clone();
        sorted_keys.sort_unstable();
        let max_unit_size = sorted_keys.chunk_by(|left, right| left == right).map(<[_]>::len).max();
        if max_unit_size > Some(keys.len() / 2) { groups.into() } else { keys }
    }

    /// Returns whether a notable fraction of the rows are copies, and not natural repeats.
    pub fn has_copies(&self) -> bool {
        !self.has_natural_repeats
            && self.copy_count as f64 >= MIN_COPY_FRACTION * self.row_count as f64
    }

    /// Lists the likely leaks and, if `are_copies_grouped`, the copies.
    pub fn list_notices(&self, are_copies_grouped: bool) -> impl Iterator<Item = Notice> {
        let leaks =
            self.leak_columns.iter().map(|column| Notice::LikelyLeak { column: column.clone() });
        (are_copies_grouped && self.has_copies())
            .then_some(Notice::DuplicateRows { row_count: self.copy_count })
            .into_iter()
            .chain(leaks)
    }
}
