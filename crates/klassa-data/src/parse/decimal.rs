//! Locale-specific number formats: decimal separators and thousands separators.

/// The decimal separator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Decimal {
    /// Converts `text` to the syntax of `f64::from_str`, if it is a number with this separator.
    fn canonicalize_number(self, text: &str) -> Option<String> {
        let (separator, thousands_separators): (_, &[char]) = match self {
            Self::Point => ('.', &[',', '\'', '’', '\u{a0}', '\u{2009}', '\u{202f}']),
            Self::Comma => (',', &['.', '\'', '’', '\u{a0}', '\u{2009}', '\u{202f}', ' ']),
        };
        let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == separator) {
            return None;
        }
        let (integer_part, fraction) = unsigned
            .split_once(separator)
            .map_or((unsigned, None), |(integer_part, fraction)| (integer_part, Some(fraction)));
        // Without a fraction, digits with a space may be a code, such as the postcode 114 550.
        let is_separator =
            |c: char| thousands_separators.contains(&c) || (c == ' ' && fraction.is_some());
        let digit_groups: Vec<_> = integer_part.split(is_separator).collect();
        // In India, only the last group has three digits.
        let is_indian = matches!(&digit_groups[..], [first, middle @ .., last]
            if self == Self::Point && first.len() <= 2 && last.len() == 3
                && middle.iter().all(|group| group.len() == 2));
        let is_grouping_valid = (1..=3).contains(&digit_groups[0].len())
            && !digit_groups[0].starts_with('0')
            && (is_indian || digit_groups[1..].iter().all(|group| group.len() == 3));
        let has_only_digits =
            digit_groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        if !has_only_digits
            || (digit_groups.len() > 1 && !is_grouping_valid)
            || fraction == Some("")
        {
            return None;
        }
        let sign = text[..text.len() - unsigned.len()].replace('−', "-");
        let canonical = sign
            + &digit_groups.concat()
            + &fraction.map_or(String::new(), |fraction| format!(".{fraction}"));
        canonical.parse::<f64>().is_ok().then_some(canonical)
    }

    /// Parses the unsigned `digits`, which may have thousands separators.
    pub(super) fn parse_number(self, digits: &str) -> Option<f64> {
        let is_plain = |byte: u8| byte.is_ascii_digit() || (byte == b'.' && self == Self::Point);
        match digits.bytes().all(is_plain) {
            true => fast_float2::parse(digits).ok(),
            false => self.canonicalize_number(digits)?.parse().ok(),
        }
    }

    /// Returns the separator with which `cell` is a number, if exactly one qualifies.
    pub(crate) fn infer_from_cell(cell: &str) -> Option<Self> {
        let digits = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
        let is_number = |separator: Self| separator.parse_number(digits).is_some();
        match [Self::Point, Self::Comma].map(is_number) {
            [true, false] => Some(Self::Point),
            [false, true] if cell.contains(',') => Some(Self::Comma),
            _ => None,
        }
    }

    /// Returns whether `cell`, such as 1.234, is a different number with each separator.
    pub(super) fn is_ambiguous(cell: &str) -> bool {
        let with_point = Self::Point.canonicalize_number(cell);
        let with_comma = Self::Comma.canonicalize_number(cell);
        with_point.is_some() && with_comma.is_some() && with_point != with_comma
    }
}

/// Returns the canonical form of `cell`, if it is a locale-formatted number under `separator`.
/// If `separator` is `None`, a cell with a comma is not converted.
pub fn normalize_number(cell: &str, separator: Option<Decimal>) -> Option<String> {
    let is_locale_specific = |c: char| {
        !c.is_ascii() || ",' ".contains(c) || (c == '.' && separator == Some(Decimal::Comma))
    };
    if !cell.starts_with(|c: char| c.is_ascii_digit() || "-−+,".contains(c))
        || !cell.contains(is_locale_specific)
    {
        return None;
    }
    separator.or_else(|| (!cell.contains(',')).then_some(Decimal::Point))?.canonicalize_number(cell)
}
