//! How the cells of a numeric column are written.

use serde::{Deserialize, Serialize};

use crate::parse::{date::DateOrder, decimal::Decimal};

/// What the values of a numeric column are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ValueKind {
    /// Numbers, perhaps with a unit.
    #[default]
    Number,
    /// 0 and 1, which may also be spelled as booleans.
    Binary,
    /// Dates and timestamps, as days since the Unix epoch in UTC.
    Date,
    /// Clock times and durations, as seconds.
    Duration,
}

/// The notation of a numeric column in training. Later data is read in the same notation, unless it
/// shows another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ValueFormat {
    /// What the values are.
    pub kind: ValueKind,
    /// The decimal separator, if the training data showed one.
    pub decimal: Option<Decimal>,
    /// The currency, percent sign or unit, or an empty string.
    pub unit: String,
    /// Whether there were limits such as `<5`, so that another input is −1 or 1 for those.
    pub has_bounds: bool,
    /// The order of day and month, if the training data needed one.
    pub date_order: Option<DateOrder>,
    /// Whether periods separated the day and the month.
    pub is_dotted: bool,
    /// The first and the last year, which determine the century of a two-digit year.
    pub year_range: Option<[i32; 2]>,
    /// Whether a time with two fields is minutes and seconds, not hours and minutes.
    pub is_minutes_first: bool,
}

impl ValueFormat {
    /// Plain numbers.
    pub(crate) const PLAIN: Self = Self {
        kind: ValueKind::Number,
        decimal: None,
        unit: String::new(),
        has_bounds: false,
        date_order: None,
        is_dotted: false,
        year_range: None,
        is_minutes_first: false,
    };
}

/// The training values of a numeric column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ValueSummary {
    /// The smallest value.
    pub min: f64,
    /// The largest value.
    pub max: f64,
    /// The weighted mean.
    pub mean: f64,
    /// Whether all values are integers.
    pub is_integer: bool,
    /// The number of missing values.
    pub missing_count: usize,
}
