//! The statistics of a column that determine its type. Those of a file's chunks can be merged.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::{column_names, distinct_sketch::DistinctSketch};
use crate::{
    parse::{
        cell::{self, EXACT_INTEGER_LIMIT},
        date, duration, quantity,
    },
    table::{Cell, Conventions, DeclaredType, Table},
    target_encoding::count_words,
};

/// A column with at least this fraction of one type has that type, and its other values are invalid.
const MIN_MATCHING_FRACTION: f64 = 0.95;

/// A column with more distinct values of a type than this consists of measurements, not of levels.
const MAX_LEVEL_COUNT: usize = 20;

/// Measurements may have any number of other cells with this many distinct values, such as `unknown`.
const MAX_SENTINEL_COUNT: usize = 2;

/// The same limit for sentinels that have no digit, and so are not codes.
const MAX_WORD_SENTINEL_COUNT: usize = 5;

/// At most this many different units are recorded. A column with that many has codes.
pub(super) const MAX_UNIT_COUNT: usize = 5;

/// Unique integers are a shuffled counter if their range is below this multiple of the row count.
pub(super) const MAX_COUNTER_RANGE_FACTOR: f64 = 1.5;

/// The words of one cell are counted up to this number.
const MAX_CELL_WORD_COUNT: usize = 16;

fn compute_hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// A count of cells, with the hashes of their first distinct values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct CellCounter {
    pub count: usize,
    hashes: Vec<u64>,
}

impl CellCounter {
    fn add_hashes(&mut self, count: usize, hashes: impl IntoIterator<Item = u64>) {
        self.count += count;
        for hash in hashes {
            if self.has_many_values() {
                break;
            } else if !self.hashes.contains(&hash) {
                self.hashes.push(hash);
            }
        }
    }

    /// Returns the distinct value count, up to one more than [`MAX_LEVEL_COUNT`].
    pub fn count_distinct_values(&self) -> usize {
        self.hashes.len()
    }

    pub fn has_many_values(&self) -> bool {
        self.hashes.len() > MAX_LEVEL_COUNT
    }
}

/// The non-missing cells that are and are not of one type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct TypeCounter {
    pub matches: CellCounter,
    mismatches: CellCounter,
    has_mismatch_with_digit: bool,
}

impl TypeCounter {
    fn add_cell(&mut self, is_match: bool, has_digit: bool, hash: u64) {
        self.has_mismatch_with_digit |= has_digit && !is_match;
        if is_match { &mut self.matches } else { &mut self.mismatches }.add_hashes(1, [hash]);
    }

    fn merge(&mut self, other: &Self) {
        self.matches.add_hashes(other.matches.count, other.matches.hashes.iter().copied());
        self.mismatches.add_hashes(other.mismatches.count, other.mismatches.hashes.iter().copied());
        self.has_mismatch_with_digit |= other.has_mismatch_with_digit;
    }

    pub fn count_cells(&self) -> usize {
        self.matches.count + self.mismatches.count
    }

    /// Returns whether no further cells of a column of `row_count` rows could meet the threshold.
    fn is_refuted(&self, row_count: usize) -> bool {
        self.mismatches.hashes.len() > MAX_WORD_SENTINEL_COUNT
            && self.mismatches.count as f64 > row_count as f64 * (1.0 - MIN_MATCHING_FRACTION) + 1.0
    }

    /// Returns whether so many cells are of the type that the others must be invalid.
    pub fn meets_threshold(&self) -> bool {
        let max_sentinel_count =
            if self.has_mismatch_with_digit { MAX_SENTINEL_COUNT } else { MAX_WORD_SENTINEL_COUNT };
        let min_match_count = self.count_cells() as f64 * MIN_MATCHING_FRACTION;
        (self.matches.has_many_values() && self.mismatches.hashes.len() <= max_sentinel_count)
            || (self.matches.count > 0 && self.matches.count as f64 >= min_match_count)
    }
}

/// The smallest and the largest of some values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Extent {
    pub min: f64,
    pub max: f64,
}

impl Default for Extent {
    fn default() -> Self {
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Extent {
    fn include_range(&mut self, min: f64, max: f64) {
        *self = Self { min: self.min.min(min), max: self.max.max(max) };
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ColumnEvidence {
    pub numbers: TypeCounter,
    pub dates: TypeCounter,
    pub durations: TypeCounter,
    pub conventions: Conventions,
    pub sketch: DistinctSketch,
    /// The extent of the plain numbers.
    pub extent: Extent,
    pub has_fraction: bool,
    /// Whether some digits have a leading zero, or are too many for an `f64`.
    pub has_code: bool,
    /// The number of adjacent rows, and of those whose values advance as a row counter would.
    pub step_counts: [usize; 2],
    /// The number of plain numbers other than 0.
    pub unitless_count: usize,
    /// The number of numbers that are not plain.
    pub formatted_count: usize,
    pub unit_counts: Vec<(String, usize)>,
    pub has_bounds: bool,
    /// The extent of the four-digit years.
    pub years: Extent,
    /// A bit for each two-digit year.
    pub short_years: u128,
    /// Whether there is a time such as 59:30, and one such as 1:02:10.
    pub has_clock_forms: [bool; 2],
    /// The total number of words in the text cells.
    pub word_count: f64,
}

impl ColumnEvidence {
    /// Scans `column` of `table`, which is all or part of a source of `total_row_count` rows.
    pub fn collect(table: &Table, column: usize, total_row_count: usize) -> Self {
        let (cells, mut evidence) = (&table.columns[column], Self::default());
        let missing_values = &table.options.missing_values;
        if matches!(cells.declared_type, DeclaredType::ForcedCategorical | DeclaredType::ForcedText)
        {
            return evidence;
        }
        let is_verbatim = missing_values.numbers().is_empty();
        match is_verbatim.then(|| cells.read_numbers(0..cells.len())).flatten() {
            Some(values) => evidence.add_numbers(&values, table, column, total_row_count),
            None => (0..cells.len()).for_each(|row| match cells.get_cell(row) {
                Cell::Number(value) if missing_values.numbers().contains(&value) => {}
                Cell::Text(text) if missing_values.contains_text(text) => {}
                cell => evidence.add_cell(cell, total_row_count),
            }),
        }
        let is_typed = !evidence.numbers.is_refuted(total_row_count)
            || !evidence.dates.is_refuted(total_row_count);
        if is_typed {
            evidence.conventions = table.detect_conventions(column);
        }
        evidence
    }

    /// Adds a column that has only plain numbers.
    fn add_numbers(
        &mut self,
        values: &[f64],
        table: &Table,
        column: usize,
        total_row_count: usize,
    ) {
        let finite_values = values.iter().copied().filter(|value| value.is_finite());
        let hashes = finite_values.clone().map(|value| compute_hash(value.to_bits()));
        let mut count = 0;
        for value in finite_values {
            self.add_plain_number(value);
            count += 1;
        }
        // Skipping a repeated value avoids most searches in a column with few levels.
        let mut recent_hashes = [0; 64];
        let is_new =
            |&hash: &u64| std::mem::replace(&mut recent_hashes[hash as usize % 64], hash) != hash;
        self.numbers.matches.add_hashes(count, hashes.clone().filter(is_new));
        let first_hashes = &self.numbers.matches.hashes;
        for counter in [&mut self.dates, &mut self.durations] {
            counter.mismatches.add_hashes(count, first_hashes.iter().copied());
            counter.has_mismatch_with_digit = count > 0;
        }
        let is_text = table.columns[column].declared_type == DeclaredType::Text;
        if self.has_fraction && !is_text {
            return;
        }
        let (name, range) = (&table.names[column], self.extent.max - self.extent.min);
        let may_be_counter = range < MAX_COUNTER_RANGE_FACTOR * total_row_count as f64;
        let may_be_identifier =
            is_text || column_names::is_code_name(name) || column_names::is_row_index_name(name);
        if 2.0 * (range + 1.0) > count as f64 && may_be_counter || may_be_identifier {
            hashes.for_each(|hash| self.sketch.add_hash(hash, 1));
        }
        // After a split, a counter advances by the distance between the rows in their source.
        let positions = table.source_map.as_ref().map(|map| &map.positions);
        let is_step = |&row: &usize| {
            let distance = positions.map_or(1, |list| list[row].wrapping_sub(list[row - 1]));
            values[row] - values[row - 1] == distance as f64
        };
        self.step_counts =
            [values.len().saturating_sub(1), (1..values.len()).filter(is_step).count()];
    }

    #[inline]
    fn add_plain_number(&mut self, value: f64) {
        self.extent.include_range(value, value);
        self.has_fraction |= value != (value as i64) as f64;
        self.unitless_count += usize::from(value != 0.0);
    }

    fn add_cell(&mut self, cell: Cell<'_>, total_row_count: usize) {
        let (value, [is_number, is_date, is_duration]) = match cell {
            Cell::Missing => return,
            Cell::Text(text) => return self.add_text(text, total_row_count),
            Cell::Number(value) => {
                self.add_plain_number(value);
                (value, [true, false, false])
            }
            Cell::Date(days) => {
                let year =
                    date::convert_to_date(days).map_or(0, |date| chrono::Datelike::year(&date));
                self.years.include_range(year.into(), year.into());
                (days, [false, true, false])
            }
            Cell::Duration { tick_count, .. } => (tick_count, [false, false, true]),
        };
        self.count_types([is_number, is_date, is_duration], true, compute_hash(value.to_bits()));
    }

    fn count_types(&mut self, matches: [bool; 3], has_digit: bool, hash: u64) {
        let counters = [&mut self.numbers, &mut self.dates, &mut self.durations];
        for (counter, is_match) in counters.into_iter().zip(matches) {
            counter.add_cell(is_match, has_digit, hash);
        }
        self.sketch.add_hash(hash, 1);
    }

    fn add_text(&mut self, text: &str, total_row_count: usize) {
        let has_digit = text.contains(|c: char| c.is_ascii_digit());
        let mut matches = [false; 3];
        match cell::parse_number(text) {
            Some(value) if value.is_nan() => return,
            Some(value) => {
                let digits = text.trim_start_matches('-');
                self.has_code |= digits.bytes().all(|byte| byte.is_ascii_digit())
                    && (text.starts_with('0') || value.abs() >= EXACT_INTEGER_LIMIT);
                if value.abs() < EXACT_INTEGER_LIMIT {
                    return self.add_cell(Cell::Number(value), total_row_count);
                }
                self.extent.include_range(value, value);
                self.has_fraction |= text.contains(['.', 'e', 'E']);
                matches[0] = true;
            }
            None if has_digit => {
                matches[1] = !self.dates.is_refuted(total_row_count) && self.add_date(text);
                if !matches[1] {
                    matches[0] =
                        !self.numbers.is_refuted(total_row_count) && self.add_quantity(text);
                    matches[2] =
                        !self.durations.is_refuted(total_row_count) && self.add_duration(text);
                }
            }
            // Zero in an accounting format, `$ -`, has no digit.
            None => {
                matches[0] =
                    (text.starts_with('-') || text.ends_with('-')) && self.add_quantity(text)
            }
        }
        self.word_count += count_words(text, MAX_CELL_WORD_COUNT);
        self.count_types(matches, has_digit, compute_hash(text));
    }

    fn add_date(&mut self, text: &str) -> bool {
        let Some(date) = date::parse_date(text) else { return false };
        match date.is_short_year {
            true => self.short_years |= 1 << date.year,
            false => self.years.include_range(date.year.into(), date.year.into()),
        }
        true
    }

    fn add_quantity(&mut self, text: &str) -> bool {
        let Some(quantity) = quantity::parse_quantity(text) else { return false };
        self.formatted_count += 1;
        self.has_bounds |= quantity.bound != 0;
        if !quantity.unit.is_empty() {
            self.add_unit(quantity.unit, 1);
        }
        true
    }

    fn add_unit(&mut self, unit: &str, count: usize) {
        let is_full = self.unit_counts.len() == MAX_UNIT_COUNT;
        match self.unit_counts.iter_mut().find(|(name, _)| quantity::is_same_unit(name, unit)) {
            Some((_, total)) => *total += count,
            None if is_full => self.unit_counts[MAX_UNIT_COUNT - 1].1 += count,
            None => self.unit_counts.push((unit.into(), count)),
        }
    }

    fn add_duration(&mut self, text: &str) -> bool {
        let Some(clock) = duration::parse_duration(text) else { return false };
        self.has_clock_forms[0] |= clock.is_short && clock.seconds > date::SECONDS_PER_DAY;
        self.has_clock_forms[1] |= !clock.is_short;
        true
    }

    /// Adds the evidence of later rows.
    pub fn merge(&mut self, other: &Self) {
        self.numbers.merge(&other.numbers);
        self.dates.merge(&other.dates);
        self.durations.merge(&other.durations);
        self.conventions.merge(&other.conventions);
        self.sketch.merge(&other.sketch);
        self.extent.include_range(other.extent.min, other.extent.max);
        self.years.include_range(other.years.min, other.years.max);
        other.unit_counts.iter().for_each(|(unit, count)| self.add_unit(unit, *count));
        for index in 0..2 {
            self.step_counts[index] += other.step_counts[index];
            self.has_clock_forms[index] |= other.has_clock_forms[index];
        }
        self.unitless_count += other.unitless_count;
        self.word_count += other.word_count;
        self.formatted_count += other.formatted_count;
        self.has_fraction |= other.has_fraction;
        self.has_code |= other.has_code;
        self.has_bounds |= other.has_bounds;
        self.short_years |= other.short_years;
    }
}
