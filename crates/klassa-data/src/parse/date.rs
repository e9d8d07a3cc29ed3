//! Parsing of dates and timestamps into days since the Unix epoch.
//!
//! `chrono` validates dates and parses month names. The fields are split here because no list of
//! `chrono` formats accepts the same inputs: a format fixes each separator and the century.

use chrono::{
    DateTime, Datelike, Month, NaiveDate, Timelike, Weekday,
    format::{self, Parsed, StrftimeItems},
};

use super::duration::{parse_digits, parse_zoned_clock};

pub const SECONDS_PER_DAY: f64 = 86_400.0;

/// With no other information, two-digit years are in this range, as in POSIX `strptime`.
const DEFAULT_YEAR_RANGE: [i32; 2] = [1969, 2068];

/// Notations with a fixed field order whose date and time the general parser cannot separate.
const FIXED_FORMATS: [&str; 13] = [
    "%a %b %e %T %Y",
    "%a %b %e %T UTC %Y",
    "%a %b %e %T %z %Y",
    "%b %e, %Y at %I:%M %p",
    "%d/%b/%Y:%T %z",
    "%d%b%Y",
    "%d%b%Y:%T%.f",
    "%Y%m%dT%H%M%S%.f",
    "%Y%m%dT%H%M%S%.f%#z",
    "%F-%H.%M.%S%.f",
    "%Y:%m:%d %T",
    "%Y年%m月%d日",
    "%Y년 %m월 %d일",
];

/// The order of day and month in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 1 February.
    DayFirst,
    /// 2 January.
    MonthFirst,
}

/// A date whose field order and century may be undetermined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DateText {
    pub year: i32,
    /// Whether `year` was written with two digits, and so is less than 100.
    pub is_short_year: bool,
    /// The valid (month, day) under each [`DateOrder`]. They are equal if the order is irrelevant.
    month_days: [Option<(u32, u32)>; 2],
    /// Whether periods separate a numeric day and month, which suggests that the day is first.
    pub is_dotted: bool,
    /// The time as a fraction of a UTC day. An offset can move it outside [0, 1).
    day_fraction: f64,
}

impl DateText {
    /// Returns the only order under which the date is valid.
    pub fn get_implied_order(&self) -> Option<DateOrder> {
        match self.month_days {
            [Some(_), None] => Some(DateOrder::DayFirst),
            [None, Some(_)] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// Returns whether the two orders give different valid dates.
    pub fn is_ambiguous(&self) -> bool {
        matches!(self.month_days, [Some(left), Some(right)] if left != right)
    }

    /// Returns the days since the Unix epoch, or `None` if `order` contradicts or does not determine
    /// the date. A two-digit year takes the century nearest to `year_range`.
    pub fn to_days(self, order: Option<DateOrder>, year_range: Option<[i32; 2]>) -> Option<f64> {
        let (month, day) = match order {
            Some(order) => self.month_days[order as usize]?,
            None if self.is_ambiguous() => return None,
            None => self.month_days[0].or(self.month_days[1])?,
        };
        let year = if self.is_short_year { expand_year(self.year, year_range) } else { self.year };
        let date = NaiveDate::from_ymd_opt(year, month, day)?;
        Some(f64::from(date.to_epoch_days()) + self.day_fraction)
    }
}

/// Returns the year that ends in `short_year` and is nearest to the middle of `year_range`.
pub fn expand_year(short_year: i32, year_range: Option<[i32; 2]>) -> i32 {
    let [first_year, last_year] = year_range.unwrap_or(DEFAULT_YEAR_RANGE);
    // A longer range has several candidates, of which the latest is used.
    let window_start = (first_year.midpoint(last_year) - 49).max(last_year - 99);
    window_start + (short_year - window_start).rem_euclid(100)
}

/// Converts a UTC time to days since the Unix epoch, exactly as [`parse_date`] converts its text.
pub fn convert_timestamp(seconds: i64, nanoseconds: u32) -> f64 {
    let day_seconds = seconds.rem_euclid(86_400) as f64 + f64::from(nanoseconds) / 1e9;
    seconds.div_euclid(86_400) as f64 + day_seconds / SECONDS_PER_DAY
}

/// Converts an integer such as 20240201 to days since the Unix epoch.
pub fn convert_compact_date(value: f64) -> Option<f64> {
    let digits = (value.fract() == 0.0 && (18e6..22e6).contains(&value)).then_some(value as u32)?;
    let date = NaiveDate::from_ymd_opt((digits / 10_000) as i32, digits / 100 % 100, digits % 100)?;
    Some(date.to_epoch_days().into())
}

/// Returns the UTC date that contains `days` since the Unix epoch.
pub fn convert_to_date(days: f64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days.floor() as i32)
}

/// Formats `days` since the Unix epoch as an ISO date and, if `has_time`, a time in microseconds.
pub fn format_days(days: f64, has_time: bool) -> String {
    match DateTime::from_timestamp_micros((days * SECONDS_PER_DAY * 1e6).round() as i64) {
        Some(time) if has_time => time.naive_utc().to_string(),
        Some(time) => time.date_naive().to_string(),
        None => days.to_string(),
    }
}

/// Parses a date with an optional time and UTC offset, or a month or a quarter of a year.
pub fn parse_date(text: &str) -> Option<DateText> {
    parse_separated_date(text).or_else(|| {
        let has_year =
            text.as_bytes().array_windows::<4>().any(|year| year.iter().all(u8::is_ascii_digit));
        (has_year && (8..=64).contains(&text.len()))
            .then(|| FIXED_FORMATS.iter().find_map(|pattern| parse_fixed_format(text, pattern)))?
    })
}

fn parse_fixed_format(text: &str, pattern: &str) -> Option<DateText> {
    let mut fields = Parsed::new();
    format::parse(&mut fields, text, StrftimeItems::new(pattern)).ok()?;
    let date = fields.to_naive_date().ok().filter(|date| (1000..=9999).contains(&date.year()))?;
    let time = fields.to_naive_time().unwrap_or_default();
    let seconds = f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) / 1e9;
    Some(DateText {
        year: date.year(),
        is_short_year: false,
        month_days: [Some((date.month(), date.day())); 2],
        is_dotted: false,
        day_fraction: (seconds - f64::from(fields.offset().unwrap_or(0))) / SECONDS_PER_DAY,
    })
}

fn parse_separated_date(text: &str) -> Option<DateText> {
    let (date, day_fraction) = split_date_and_time(text)?;
    let is_month_name = |field: &str| field.starts_with(char::is_alphabetic);
    let mut tokens = (date.split(['-', '/', '.', ' ', ',']))
        .filter(|token| !token.is_empty())
        .skip_while(|token| is_month_name(token) && token.parse::<Weekday>().is_ok());
    let fields = [tokens.next()?, tokens.next().unwrap_or(""), tokens.next().unwrap_or("")];
    let is_number_list = date.trim_end().contains([' ', ','])
        && !date.contains(|c: char| c.is_alphabetic() || c == '.');
    if tokens.next().is_some() || is_number_list {
        return None;
    }
    let is_dotted = date.contains('.');
    let (year, month_days, is_ordered) = match fields {
        [first, second, ""] => {
            let (year, month) = split_month_and_year(first, second, date)?;
            (year, [Some((month, 1)); 2], true)
        }
        [month, day, year] if is_month_name(month) => {
            (year, [parse_month_day(month, day); 2], true)
        }
        [year, month, day] if year.len() == 4 && parse_digits(year, 4).is_some() => {
            (year, [parse_month_day(month, day); 2], true)
        }
        [day, month, year] if is_month_name(month) => {
            (year, [parse_month_day(month, day); 2], true)
        }
        // A version number, such as 1.2.10, has no leading zeros.
        [day, month, year] if is_dotted && year.len() == 2 && day.len() + month.len() < 4 => {
            return None;
        }
        [first, second, year] => {
            (year, [parse_month_day(second, first), parse_month_day(first, second)], false)
        }
    };
    let is_short_year = year.len() == 2;
    let year = parse_digits(year, 4).filter(|_| is_short_year || year.len() == 4)? as i32;
    let month_days = month_days.map(|candidate| {
        candidate.filter(|&(month, day)| NaiveDate::from_ymd_opt(year, month, day).is_some())
    });
    let is_dotted = is_dotted && !is_ordered;
    (month_days != [None; 2]).then_some(DateText {
        year,
        is_short_year,
        month_days,
        is_dotted,
        day_fraction,
    })
}

/// Returns the date part of `text` and its time as a fraction of a UTC day.
fn split_date_and_time(text: &str) -> Option<(&str, f64)> {
    if !(6..=64).contains(&text.len()) || text.starts_with(['-', '+']) {
        return None;
    }
    let Some(colon_index) = text.find(':') else { return Some((text, 0.0)) };
    let date_end = text[..colon_index].rfind([' ', 'T', '_'])?;
    Some((&text[..date_end], parse_zoned_clock(&text[date_end + 1..])? / SECONDS_PER_DAY))
}

/// Returns the year field and the month of `date`, which is like `Dec-2011`, `2011-12` or `2011Q4`.
fn split_month_and_year<'a>(first: &'a str, second: &'a str, date: &str) -> Option<(&'a str, u32)> {
    let (first, second) =
        if second.is_empty() { first.split_at_checked(4)? } else { (first, second) };
    let is_year_first = first.len() == 4 && parse_digits(first, 4).is_some();
    let (year, period) = if is_year_first { (first, second) } else { (second, first) };
    let has_plausible_year = year.len() == 4 && ("1800".."2200").contains(&year);
    if let Some(quarter) = period.strip_prefix('Q') {
        let quarter = parse_digits(quarter, 1).filter(|quarter| (1..=4).contains(quarter))?;
        return has_plausible_year.then_some((year, 3 * quarter - 2));
    }
    let is_valid = match period.starts_with(char::is_alphabetic) {
        // Spreadsheets write a month as Dec-11, whereas Dec 11 is a day.
        true => year.len() == 4 || date.contains('-'),
        false => has_plausible_year && date.contains(['-', '/']),
    };
    is_valid.then_some((year, parse_month(period)?))
}

fn parse_month(text: &str) -> Option<u32> {
    parse_digits(text, 2)
        .or_else(|| Some(text.parse::<Month>().ok()?.number_from_month()))
        .or_else(|| text.eq_ignore_ascii_case("sept").then_some(9))
}

fn parse_month_day(month: &str, day: &str) -> Option<(u32, u32)> {
    let ordinal = ["st", "nd", "rd", "th"].iter().find_map(|suffix| day.strip_suffix(suffix));
    Some((parse_month(month)?, parse_digits(ordinal.unwrap_or(day), 2)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_days(text: &str) -> [Option<f64>; 2] {
        [DateOrder::DayFirst, DateOrder::MonthFirst]
            .map(|order| parse_date(text)?.to_days(Some(order), None))
    }

    #[test]
    fn dates_parse_to_days_since_epoch() {
        let dates = [
            "2024-02-01",
            "2024/2/1",
            "01FEB2024",
            "2024年2月1日",
            "1 Feb 2024",
            "01-FEB-24",
            "February 1, 2024",
            "Thursday, February 1st, 2024",
            "Feb-2024",
            "Feb-24",
            "2024-02",
            "02/2024",
        ];
        dates.iter().for_each(|text| assert_eq!(parse_days(text), [Some(19_754.0); 2], "{text}"));
        let times = [
            "2024-02-01 12:00",
            "2024-02-01T12:00:00.000Z",
            "2024-02-01T14:00:00+02:00",
            "2024-02-01 14:00:00+02",
            "2024-02-01 04:00:00.000 -0800",
            "Feb 1, 2024 12:00 PM",
            "2024-02-01 07:00:00 EST",
            "20240201T120000Z",
            "Thu Feb  1 12:00:00 2024",
            "Thu Feb 01 13:00:00 +0100 2024",
            "01/Feb/2024:13:00:00 +0100",
            "Thu, 01 Feb 2024 12:00:00 GMT",
        ];
        times.iter().for_each(|text| assert_eq!(parse_days(text), [Some(19_754.5); 2], "{text}"));
        assert_eq!(parse_days("2024Q1"), [Some(19_723.0); 2]);
        assert_eq!(parse_days("1/2/2024"), [Some(19_754.0), Some(19_724.0)]);
        assert_eq!(parse_days("13. 02. 24"), [Some(19_766.0), None]);
        assert_eq!(parse_days("02.13.2024"), [None, Some(19_766.0)]);
        assert_eq!(parse_days("31/12/69"), [Some(-1.0), None]);
    }

    #[test]
    fn invalid_dates_are_rejected() {
        let numbers = ["1.2.10", "10 11 12", "10.0.0.1", "2011.12", "201112", "5555-01", "10-19"];
        for text in numbers.into_iter().chain(["2024-02-30", "a-b-cd", "12:30:15", "1/2/345"]) {
            assert_eq!(parse_date(text), None, "{text}");
        }
    }

    #[test]
    fn short_years_take_the_nearest_century() {
        let expand_all = |range| [0, 39, 55, 68, 69].map(|year| expand_year(year, range));
        assert_eq!(expand_all(None), [2000, 2039, 2055, 2068, 1969]);
        assert_eq!(expand_all(Some([1940, 1999])), [2000, 1939, 1955, 1968, 1969]);
        assert_eq!(expand_all(Some([1800, 2020])), [2000, 1939, 1955, 1968, 1969]);
    }

    #[test]
    fn typed_timestamps_equal_their_text() {
        for seconds in [-1, 0, 1_712_573_442, 4_000_000_123] {
            let days = convert_timestamp(seconds, 250_000_000);
            assert_eq!(parse_days(&format_days(days, true)), [Some(days); 2]);
        }
    }
}
