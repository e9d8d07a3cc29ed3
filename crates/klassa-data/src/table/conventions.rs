//! What the cells of a column show about their decimal separator and date order.

use serde::{Deserialize, Serialize};

use super::cells::{Cell, Cells};
use crate::parse::{
    date::{self, DateOrder},
    decimal::Decimal,
    quantity,
};

/// The scan of a column stops after this many text cells that are neither numbers nor dates.
const MAX_UNTYPED_CELL_COUNT: usize = 1000;

/// The notation that some cells of a column use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conventions {
    /// The separator of the first number that determines one.
    pub decimal: Option<Decimal>,
    /// The separator under which amounts of money such as `$1,200` are integers.
    pub guessed_decimal: Option<Decimal>,
    /// The separator under which the first text such as `1,234 kg` is an integer.
    pub integer_decimal: Option<Decimal>,
    /// Whether such text ends in a zero, as only thousands or a fixed precision do.
    pub has_trailing_zero: bool,
    /// Whether there is a number such as 1.234.
    pub has_ambiguous_point: bool,
    pub has_three_digit_integer: bool,
    /// For each [`DateOrder`], whether some date is valid under that order only.
    pub requires_order: [bool; 2],
    pub has_ambiguous_date: bool,
    pub has_dotted_date: bool,
    pub has_unit: bool,
    /// The count, the sum and the maximum of the magnitudes of the numbers that have no unit.
    pub bare_count: usize,
    pub bare_sum: f64,
    pub bare_max: f64,
}

impl Conventions {
    /// Scans `cells`. If `is_normalized`, the reader has already converted numbers with separators,
    /// so any that remain are invalid.
    pub fn detect(cells: &Cells, is_normalized: bool) -> Self {
        let (mut conventions, mut untyped_count) = (Self::default(), 0);
        for row in 0..cells.len() {
            match cells.get_cell(row) {
                Cell::Number(value) => {
                    conventions.add_number(value, cells.get_written_separator(row))
                }
                Cell::Text(text) if untyped_count < MAX_UNTYPED_CELL_COUNT => {
                    let has_digit = text.contains(|c: char| c.is_ascii_digit());
                    untyped_count +=
                        usize::from(has_digit && !conventions.add_text(text, is_normalized));
                }
                _ => {}
            }
        }
        conventions
    }

    fn add_number(&mut self, value: f64, separator: Option<(Decimal, bool)>) {
        let is_ambiguous = matches!(separator, Some((_, true)));
        self.has_ambiguous_point |= is_ambiguous;
        self.has_three_digit_integer |= separator.is_none() & (100.0..1000.0).contains(&value);
        if self.decimal.is_none() && !is_ambiguous {
            self.decimal = separator.map(|(separator, _)| separator);
        }
        self.bare_count += 1;
        self.bare_sum += value.abs();
        if value.abs() > self.bare_max {
            self.bare_max = value.abs();
        }
    }

    /// Returns whether `text` is a date or a quantity.
    fn add_text(&mut self, text: &str, is_normalized: bool) -> bool {
        // An ISO date shows nothing, and is the common case.
        if text.as_bytes().get(4) == Some(&b'-')
            && text.as_bytes()[..4].iter().all(u8::is_ascii_digit)
        {
            return true;
        }
        if let Some(date) = date::parse_date(text) {
            if let Some(order) = date.get_implied_order() {
                self.requires_order[order as usize] = true;
            }
            self.has_ambiguous_date |= date.is_ambiguous();
            self.has_dotted_date |= date.is_dotted;
            return true;
        }
        let Some(quantity) = quantity::parse_quantity(text) else { return false };
        self.has_unit |= !quantity.unit.is_empty();
        if self.decimal.is_none() && !(is_normalized && quantity.unit.is_empty()) {
            self.decimal = quantity.infer_separator();
            self.guessed_decimal = self.guessed_decimal.or_else(|| quantity.guess_separator());
            let integer_decimal = quantity.find_integer_separator();
            self.integer_decimal = self.integer_decimal.or(integer_decimal);
            self.has_trailing_zero |= integer_decimal.is_some() && quantity.digits().ends_with('0');
            self.has_three_digit_integer |= matches!(quantity.digits().parse(), Ok(100..1000_u32));
        }
        true
    }

    /// Returns the decimal separator of a column with both `958` and `4,780`, which cannot have a
    /// fixed precision of three digits.
    pub fn infer_from_grouping(&self) -> Option<Decimal> {
        self.integer_decimal.filter(|_| self.has_trailing_zero && self.has_three_digit_integer)
    }

    /// Adds the conventions of later rows.
    pub fn merge(&mut self, other: &Self) {
        self.decimal = self.decimal.or(other.decimal);
        self.guessed_decimal = self.guessed_decimal.or(other.guessed_decimal);
        self.integer_decimal = self.integer_decimal.or(other.integer_decimal);
        self.has_trailing_zero |= other.has_trailing_zero;
        self.has_ambiguous_point |= other.has_ambiguous_point;
        self.has_three_digit_integer |= other.has_three_digit_integer;
        self.requires_order =
            [0, 1].map(|order| self.requires_order[order] | other.requires_order[order]);
        self.has_ambiguous_date |= other.has_ambiguous_date;
        self.has_dotted_date |= other.has_dotted_date;
        self.has_unit |= other.has_unit;
        self.bare_count += other.bare_count;
        self.bare_sum += other.bare_sum;
        self.bare_max = self.bare_max.max(other.bare_max);
    }

    /// Returns the order that the dates require. If they conflict, `default_order` prevails.
    pub fn get_required_order(&self, default_order: Option<DateOrder>) -> Option<DateOrder> {
        match self.requires_order {
            [false, false] => None,
            [true, false] => Some(DateOrder::DayFirst),
            [false, true] => Some(DateOrder::MonthFirst),
            [true, true] => default_order.or(Some(DateOrder::DayFirst)),
        }
    }
}
