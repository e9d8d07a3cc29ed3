//! The cyclic fields of a timestamp.

use chrono::Datelike;

use crate::parse::date;

/// A cyclic field of a timestamp, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalendarField {
    /// The fractional hour of the day.
    Hour,
    /// The day of the week, from Monday.
    Weekday,
    /// The day of the month.
    Day,
    /// The month of the year.
    Month,
}

impl CalendarField {
    pub(super) const ALL: [Self; 4] = [Self::Hour, Self::Weekday, Self::Day, Self::Month];

    /// Returns the length of the cycle. A phase is a zero-based position divided by this.
    pub fn period(self) -> f64 {
        [24.0, 7.0, 31.0, 12.0][self as usize]
    }

    pub(super) fn name(self) -> &'static str {
        ["hour", "weekday", "day", "month"][self as usize]
    }

    /// Returns the zero-based position in the cycle of `days` since the Unix epoch.
    pub(super) fn compute_position(self, days: f64) -> f64 {
        let get_date = || date::convert_to_date(days).unwrap_or_default();
        match self {
            Self::Hour => 24.0 * (days - days.floor()),
            // 1970-01-01 was a Thursday.
            Self::Weekday => (days.floor() + 3.0).rem_euclid(7.0),
            Self::Day => get_date().day0().into(),
            Self::Month => get_date().month0().into(),
        }
    }
}
