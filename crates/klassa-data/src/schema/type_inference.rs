//! Column type inference, which depends on a table's values and not on its source.

use serde::{Deserialize, Serialize};

use super::{
    column_names::{is_code_name, is_row_index_name},
    evidence::{ColumnEvidence, MAX_COUNTER_RANGE_FACTOR, MAX_UNIT_COUNT},
    value_format::{ValueFormat, ValueKind},
};
use crate::{
    parallel,
    parse::{
        date::{self, DateOrder},
        decimal::Decimal,
        quantity,
    },
    table::{DeclaredType, Table},
};

/// With fewer values than this, unique text or consecutive integers may be coincidence.
const MIN_INFERENCE_SAMPLE_SIZE: usize = 20;

/// A column with only two-digit years is placed in the century nearest to this year.
const REFERENCE_YEAR: i32 = 1990;

/// The inferred types of a table's columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The type of each column, in table order.
    pub column_types: Vec<ColumnType>,
}

/// The inferred type of a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnType {
    /// Numbers, dates or durations.
    Numeric(ValueFormat),
    /// Categories.
    Categorical,
    /// Free text.
    Text,
    /// Not a feature.
    Unused(Unused),
}

/// The reason that a column is excluded from the features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unused {
    /// All training rows have the same value, or all are missing.
    Constant,
    /// Almost all values are unique, as with names and IDs.
    Identifier,
    /// It is a row counter, which leaks the label in a sorted file.
    Counter,
    /// It has no name in the header, like the row index that R and pandas write.
    Unnamed,
    /// Its values are lists or objects.
    Nested,
}

/// The statistics that determine the column types. Those of the chunks of a file can be merged, and
/// then give the same types as those of the entire file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableEvidence(Vec<ColumnEvidence>);

impl TableEvidence {
    /// Scans `table`, which is all or part of a source of `total_row_count` rows.
    pub fn collect(table: &Table, total_row_count: usize, thread_count: usize) -> Self {
        Self(parallel::map(thread_count, 0..table.columns.len(), |column| {
            ColumnEvidence::collect(table, column, total_row_count)
        }))
    }

    /// Adds the evidence of later rows.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(column, other)| column.merge(other));
    }

    /// Infers the column types. `table` provides the names, the declared types and the options.
    pub fn infer_schema(&self, table: &Table) -> Schema {
        let mut column_types: Vec<_> = (self.0.iter().enumerate())
            .map(|(column, evidence)| infer_column_type(table, column, evidence))
            .collect();
        let numeric_columns = (self.0.iter().zip(&column_types))
            .filter(|(_, column_type)| matches!(column_type, ColumnType::Numeric(_)))
            .map(|(evidence, _)| evidence);
        let table_decimal = infer_table_decimal(table, numeric_columns);
        for (evidence, column_type) in self.0.iter().zip(&mut column_types) {
            if let ColumnType::Numeric(format) = column_type
                && format.kind == ValueKind::Number
            {
                format.decimal = infer_column_decimal(table, evidence, table_decimal);
            }
        }
        Schema { column_types }
    }
}

/// Returns the decimal separator for the numeric columns that do not show one.
fn infer_table_decimal<'a>(
    table: &Table,
    columns: impl Iterator<Item = &'a ColumnEvidence> + Clone,
) -> Option<Decimal> {
    let is_shown = |&separator: &Decimal| {
        let get_separator = |evidence: &ColumnEvidence| {
            evidence.conventions.decimal.or(evidence.conventions.guessed_decimal)
        };
        columns.clone().any(|evidence| get_separator(evidence) == Some(separator))
    };
    let has_fraction = |evidence: &ColumnEvidence| {
        evidence.has_fraction && !table.may_have_thousands_points(&evidence.conventions)
    };
    (table.get_source_decimal())
        .or_else(|| [Decimal::Point, Decimal::Comma].into_iter().find(is_shown))
        .or_else(|| columns.clone().any(has_fraction).then_some(Decimal::Point))
}

fn infer_column_decimal(
    table: &Table,
    evidence: &ColumnEvidence,
    table_decimal: Option<Decimal>,
) -> Option<Decimal> {
    let conventions = &evidence.conventions;
    // With semicolons, 950 and 1.200 may be 950 and 1200, so a point elsewhere does not decide it.
    let may_have_thousands =
        table.may_have_thousands_points(conventions) && conventions.has_three_digit_integer;
    (table.options.decimal.or(conventions.decimal).or(conventions.infer_from_grouping()))
        .or(table.get_source_decimal())
        .or(conventions.guessed_decimal)
        .or(table_decimal.filter(|&separator| separator == Decimal::Comma || !may_have_thousands))
}

fn infer_column_type(table: &Table, column: usize, evidence: &ColumnEvidence) -> ColumnType {
    let declared_type = table.columns[column].declared_type;
    let cell_count = evidence.numbers.count_cells();
    let is_unique =
        cell_count >= MIN_INFERENCE_SAMPLE_SIZE && evidence.sketch.is_mostly_unique(cell_count);
    let text_type = match is_unique {
        _ if has_free_text(evidence) => ColumnType::Text,
        true => ColumnType::Unused(Unused::Identifier),
        false => ColumnType::Categorical,
    };
    let is_plain_text = declared_type == DeclaredType::Text
        && evidence.unit_counts.is_empty()
        && !evidence.has_bounds;
    match declared_type {
        _ if table.names[column].is_empty() => ColumnType::Unused(Unused::Unnamed),
        DeclaredType::Nested => ColumnType::Unused(Unused::Nested),
        DeclaredType::ForcedCategorical => ColumnType::Categorical,
        DeclaredType::ForcedText => ColumnType::Text,
        _ if evidence.dates.meets_threshold() => {
            ColumnType::Numeric(infer_date_format(table, column, evidence))
        }
        _ if has_durations(evidence) => ColumnType::Numeric(ValueFormat {
            kind: ValueKind::Duration,
            is_minutes_first: evidence.has_clock_forms == [true; 2],
            ..ValueFormat::PLAIN
        }),
        DeclaredType::ForcedNumeric => ColumnType::Numeric(infer_number_format(evidence)),
        _ if cell_count == 0 => ColumnType::Unused(Unused::Constant),
        _ if is_plain_text || !has_numbers(evidence) => text_type,
        _ if evidence.has_fraction || 2 * evidence.formatted_count > cell_count => {
            ColumnType::Numeric(infer_number_format(evidence))
        }
        _ => match classify_integers(table, column, evidence, is_unique) {
            Some(column_type) => column_type,
            None if evidence.has_code => text_type,
            None => ColumnType::Numeric(infer_number_format(evidence)),
        },
    }
}

/// Returns whether the cells are phrases that seldom repeat, or sentences with many distinct values.
fn has_free_text(evidence: &ColumnEvidence) -> bool {
    let (cell_count, distinct_count) =
        (evidence.numbers.count_cells(), evidence.sketch.count_distinct_values());
    let mean_word_count = evidence.word_count / cell_count as f64;
    let has_phrases = mean_word_count >= 2.5
        && distinct_count >= MIN_INFERENCE_SAMPLE_SIZE.max(cell_count * 3 / 10);
    has_phrases || (mean_word_count >= 6.0 && distinct_count >= (cell_count / 50).max(100))
}

/// Returns whether the cells are durations, and not numbers that all have one unit of time.
fn has_durations(evidence: &ColumnEvidence) -> bool {
    let first_unit_count = evidence.unit_counts.first().map_or(0, |&(_, count)| count);
    evidence.durations.meets_threshold() && evidence.durations.matches.count > first_unit_count
}

fn has_numbers(evidence: &ColumnEvidence) -> bool {
    let (numbers, units) = (&evidence.numbers.matches, &evidence.unit_counts);
    let main_unit = find_main_unit(evidence);
    let other_units = units.iter().filter(|(unit, _)| unit != main_unit);
    let other_unit_count: usize = other_units.map(|(_, count)| count).sum();
    // A mixture of real units is an error in reading. As categories, the values would be lost.
    let has_evident_units = units.len() < MAX_UNIT_COUNT
        && units.iter().all(|(unit, _)| quantity::is_evident_unit(unit));
    let has_one_unit = 20 * other_unit_count <= numbers.count;
    evidence.numbers.meets_threshold()
        && match numbers.has_many_values() {
            true => has_one_unit || has_evident_units,
            false => !evidence.has_bounds && other_unit_count == 0 && has_evident_units,
        }
}

/// Returns the most frequent unit, or an empty string if most numbers need one and have none.
fn find_main_unit(evidence: &ColumnEvidence) -> &str {
    let main_unit = evidence.unit_counts.iter().rev().max_by_key(|(_, count)| count);
    main_unit
        .filter(|(unit, count)| *count >= evidence.unitless_count || quantity::is_currency(unit))
        .map_or("", |(unit, _)| unit)
}

/// Returns whether the only units are `K` and `M`, and the numbers do not all have the same one.
fn has_abbreviated_counts(evidence: &ColumnEvidence) -> bool {
    let units = &evidence.unit_counts;
    let has_unitless_numbers = 20 * evidence.unitless_count > evidence.numbers.matches.count;
    units.len() + usize::from(has_unitless_numbers) > 1
        && units.iter().all(|(unit, _)| quantity::get_count_multiplier(unit).is_some())
}

fn infer_number_format(evidence: &ColumnEvidence) -> ValueFormat {
    let is_binary = [evidence.extent.min, evidence.extent.max] == [0.0, 1.0]
        && !evidence.has_fraction
        && evidence.formatted_count == 0;
    ValueFormat {
        kind: if is_binary { ValueKind::Binary } else { ValueKind::Number },
        unit: match has_abbreviated_counts(evidence) {
            true => quantity::ABBREVIATED_COUNT_UNIT.into(),
            false => find_main_unit(evidence).into(),
        },
        has_bounds: evidence.has_bounds,
        ..ValueFormat::PLAIN
    }
}

/// Returns the type of a column of integers that number the rows or are codes by name.
fn classify_integers(
    table: &Table,
    column: usize,
    evidence: &ColumnEvidence,
    is_unique: bool,
) -> Option<ColumnType> {
    let (name, numbers) = (&table.names[column], &evidence.numbers.matches);
    let [pair_count, step_count] = evidence.step_counts;
    // An index restarts where data frames were concatenated.
    let min_step_count = if is_row_index_name(name) { pair_count * 9 / 10 } else { pair_count };
    let range = evidence.extent.max - evidence.extent.min;
    let is_counter = (step_count >= min_step_count && step_count + 1 >= MIN_INFERENCE_SAMPLE_SIZE)
        || (is_unique && range < MAX_COUNTER_RANGE_FACTOR * numbers.count as f64);
    let has_repeats = !evidence.sketch.is_mostly_unique(numbers.count);
    match table.columns.len() > 1 {
        true if is_counter => Some(ColumnType::Unused(Unused::Counter)),
        true if is_unique && (is_code_name(name) || is_row_index_name(name)) => {
            Some(ColumnType::Unused(Unused::Identifier))
        }
        _ if is_code_name(name) && has_repeats && numbers.count_distinct_values() > 2 => {
            Some(ColumnType::Categorical)
        }
        _ => None,
    }
}

/// Returns the format of a column that must have dates, durations or numbers.
pub(super) fn infer_time_format(
    table: &Table,
    column: usize,
    evidence: &ColumnEvidence,
) -> ValueFormat {
    let number_count = evidence.numbers.matches.count;
    match (evidence.dates.matches.count, evidence.durations.matches.count) {
        (_, count) if count > number_count => {
            ValueFormat { kind: ValueKind::Duration, ..ValueFormat::PLAIN }
        }
        (count, _) if count >= number_count => infer_date_format(table, column, evidence),
        _ => infer_number_format(evidence),
    }
}

fn infer_date_format(table: &Table, column: usize, evidence: &ColumnEvidence) -> ValueFormat {
    let (conventions, years) = (&evidence.conventions, evidence.years);
    let date_order = (table.get_declared_date_order(column))
        .or(conventions.get_required_order(None))
        .or(conventions.has_dotted_date.then_some(DateOrder::DayFirst));
    let year_range = match years.min <= years.max {
        true => Some([years.min as i32, years.max as i32]),
        false => infer_year_range(evidence.short_years),
    };
    ValueFormat {
        kind: ValueKind::Date,
        date_order,
        is_dotted: conventions.has_dotted_date,
        year_range,
        ..ValueFormat::PLAIN
    }
}

/// Returns the shortest range that contains a year for each bit of `short_years`.
fn infer_year_range(short_years: u128) -> Option<[i32; 2]> {
    let years: Vec<i32> = (0..100).filter(|year| short_years >> year & 1 == 1).collect();
    let measure_span =
        |first: i32| years.iter().map(|year| (year - first).rem_euclid(100)).max().unwrap_or(0);
    // If every year occurs, they tie, and the range starts at the earliest plausible year.
    let first =
        years.iter().copied().min_by_key(|&first| (measure_span(first), (first + 70) % 100))?;
    let half_span = measure_span(first) / 2;
    let middle_year = date::expand_year((first + half_span) % 100, Some([REFERENCE_YEAR; 2]));
    Some([middle_year - half_span, middle_year - half_span + measure_span(first)])
}
