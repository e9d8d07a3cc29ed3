//! Parsing of clock times and durations into seconds.

use std::time::Duration;

/// The lowercase spellings of each time unit, and its length in seconds.
const TIME_UNITS: [(&[&str], f64); 8] = [
    (&["ns"], 1e-9),
    (&["us", "µs", "μs"], 1e-6),
    (&["ms"], 1e-3),
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86_400.0),
    (&["w", "wk", "wks", "week", "weeks"], 604_800.0),
];

/// Time zone abbreviations and their UTC offsets in hours: those of RFC 2822, and others that name
/// only one zone.
const TIME_ZONES: [(&str, i8); 18] = [
    ("Z", 0),
    ("z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("KST", 9),
];

/// A time such as `14:35`, `2:35:07.5 PM` or `36:15:00`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    pub seconds: f64,
    /// Whether it has two fields and no AM or PM, so it may also be minutes and seconds.
    pub is_short: bool,
}

/// Parses `text` as hours and minutes, with optional seconds and an optional AM or PM.
pub fn parse_clock(text: &str) -> Option<Clock> {
    let digits = text.trim_end_matches(|c: char| " \u{202f}.aApPmM".contains(c));
    let suffix = text[digits.len()..].trim_start().replace('.', "");
    let mut fields = digits.split(':');
    let (hours, minutes, seconds) = (fields.next()?, fields.next()?, fields.next());
    let (whole_seconds, fraction) =
        seconds.map_or(("0", ""), |field| field.split_once(['.', ',']).unwrap_or((field, "")));
    let hours = match (parse_digits(hours, 6)?, suffix.as_bytes()) {
        (hours, []) => hours,
        (hours @ 1..=12, [b'a' | b'A', b'm' | b'M']) => hours % 12,
        (hours @ 1..=12, [b'p' | b'P', b'm' | b'M']) => hours % 12 + 12,
        _ => return None,
    };
    let minutes = parse_digits(minutes, 2).filter(|&minutes| minutes < 60)?;
    // 60 is a leap second.
    let whole_seconds = parse_digits(whole_seconds, 2).filter(|&seconds| seconds <= 60)?;
    let nanoseconds = match fraction.get(..fraction.len().min(9))? {
        "" => 0,
        digits => parse_digits(digits, 9)? * 10u32.pow(9 - digits.len() as u32),
    };
    let total = f64::from(hours * 3600 + minutes * 60 + whole_seconds);
    fields.next().is_none().then(|| Clock {
        seconds: total + f64::from(nanoseconds) / 1e9,
        is_short: seconds.is_none() && suffix.is_empty(),
    })
}

/// Parses a time of day with an optional UTC offset or zone into seconds after midnight in UTC. The
/// result may be on the previous or the next day.
pub fn parse_zoned_clock(text: &str) -> Option<f64> {
    let (text, offset_seconds) = match text.find(['+', '-']) {
        Some(index) => (text[..index].trim_end(), Some(parse_offset(&text[index..])?)),
        None => (text, None),
    };
    let unzoned_text = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let zone = TIME_ZONES.iter().find(|zone| zone.0 == &text[unzoned_text.len()..]);
    let (local_time, zone_hours) = zone.map_or((text, 0), |zone| (unzoned_text, zone.1));
    let clock = parse_clock(local_time.trim()).filter(|clock| clock.seconds <= 86_401.0)?;
    Some(clock.seconds - offset_seconds.unwrap_or(3600.0 * f64::from(zone_hours)))
}

/// Parses `+02`, `+0200` or `+02:00` into seconds. A zone name may follow.
fn parse_offset(text: &str) -> Option<f64> {
    let digits = text[1..].split([' ', '[']).next()?;
    let (hours, minutes) =
        digits.split_once(':').or_else(|| digits.split_at_checked(digits.len().min(2)))?;
    let minutes = if minutes.is_empty() { 0 } else { parse_digits(minutes, 2)? };
    let seconds =
        f64::from(parse_digits(hours, 2).filter(|&hours| hours < 24)? * 3600 + minutes * 60);
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

/// Parses `text` if it has 1 to `max_length` ASCII digits and no sign. `max_length` is at most 9.
pub fn parse_digits(text: &str, max_length: usize) -> Option<u32> {
    let append_digit =
        |value: u32, byte: u8| byte.is_ascii_digit().then(|| 10 * value + u32::from(byte - b'0'));
    (1..=max_length).contains(&text.len()).then(|| text.bytes().try_fold(0, append_digit))?
}

/// Returns the length in seconds of the time unit `name`.
pub fn get_unit_seconds(name: &str) -> Option<f64> {
    let has_name =
        |names: &[&str]| names.iter().any(|spelling| name.eq_ignore_ascii_case(spelling));
    TIME_UNITS.iter().find(|(names, _)| has_name(names)).map(|&(_, seconds)| seconds)
}

/// Parses a clock time, or a duration such as `3 days 04:10:00`, `1h 30m` or `PT1H30M`.
pub fn parse_duration(text: &str) -> Option<Clock> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    if let Some(clock) = parse_clock(unsigned) {
        // A ratio such as 16:9 has no two-digit second field.
        let is_ratio = clock.is_short && unsigned.rsplit(':').next()?.len() < 2;
        return (!is_ratio).then_some(Clock { seconds: sign * clock.seconds, ..clock });
    }
    // With fewer fields, text such as 9:00-17:00 is a range and not an offset.
    if let Some(seconds) = parse_zoned_clock(text)
        && text.split(['+', '-']).next()?.matches(':').count() == 2
    {
        return Some(Clock { seconds: seconds.rem_euclid(86_400.0), is_short: false });
    }
    let seconds = match unsigned.strip_prefix('P') {
        Some(period) => {
            let (days, time) = period.split_once('T').unwrap_or((period, ""));
            // Before the T, M is a month, which has no fixed length.
            let is_valid = !days.contains('M') && period.contains(|c: char| c.is_ascii_digit());
            is_valid.then_some(sign * (sum_components(days, 1.0)? + sum_components(time, 1.0)?))?
        }
        None if unsigned.is_empty() => return None,
        // Only seconds have a fraction, so 2:40.25 is minutes and seconds.
        None if unsigned.split_once(':').is_some_and(|(_, rest)| rest.find('.') == Some(2)) => {
            sign * parse_clock(&format!("0:{unsigned}"))?.seconds
        }
        None => sum_components(unsigned, sign)?,
    };
    Some(Clock { seconds, is_short: false })
}

/// Sums amounts with units and a final clock time. `sign` does not apply to that clock time, since
/// Python writes minus one hour as `-1 day, 23:00:00`.
fn sum_components(mut text: &str, sign: f64) -> Option<f64> {
    let mut total = 0.0;
    while !text.is_empty() {
        let amount_end = text.find(|c: char| !c.is_ascii_digit() && c != '.')?;
        let amount: f64 = text[..amount_end].parse().ok()?;
        let remainder = text[amount_end..].trim_start();
        let unit_end = remainder.find(|c: char| !c.is_alphabetic()).unwrap_or(remainder.len());
        total += sign * amount * get_unit_seconds(&remainder[..unit_end])?;
        text = remainder[unit_end..].trim_start_matches([' ', ',', '+']);
        if let Some(clock) = parse_clock(text.trim_start_matches('-')) {
            return Some(
                total + if text.starts_with('-') { -clock.seconds } else { clock.seconds },
            );
        }
    }
    Some(total)
}

/// Formats `seconds` as `HH:MM:SS`, with any fraction. The hours may exceed 23.
pub fn format_duration(seconds: f64) -> String {
    let duration = Duration::try_from_secs_f64(seconds.abs()).unwrap_or(Duration::MAX);
    let (sign, whole) = (if seconds < 0.0 { "-" } else { "" }, duration.as_secs());
    let fraction = format!(".{:09}", duration.subsec_nanos());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{:02}:{:02}:{:02}{fraction}", whole / 3600, whole / 60 % 60, whole % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_to_seconds() {
        let cases = [
            ("14:35", 52_500.0),
            ("2:35:07.5 PM", 52_507.5),
            ("12:05 a.m.", 300.0),
            ("36:15:00", 130_500.0),
            ("-00:01:30", -90.0),
            ("3 days 04:10:00", 274_200.0),
            ("1 day, 2:03:04", 93_784.0),
            ("-1 days +23:00:00", -3600.0),
            ("-1 days -02:00:00", -93_600.0),
            ("1h 30m", 5400.0),
            ("P3DT4H10M", 274_200.0),
            ("2 weeks", 1_209_600.0),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_duration(text).map(|clock| clock.seconds), Some(expected), "{text}");
            assert_eq!(parse_duration(&format_duration(expected)).unwrap().seconds, expected);
        }
        for text in ["16:9", "12:75", "13:00 PM", "1:2:3:4", "P", "PT", "P1M", "5 kg", "5", "-"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
