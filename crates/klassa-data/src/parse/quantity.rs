//! Parsing of numbers with a currency, a percent sign, a unit or a bound.

use unicode_normalization::UnicodeNormalization;

use super::decimal::Decimal;

const CURRENCY_SYMBOLS: &str = "$¢£¥€₹₩₽₺₪₫₦₱฿₴₡₲₵₸₼₾₿₭₮₨৳＄￡￥￦";

/// Currencies that may precede an amount. Any other text before digits makes a code, such as `A1`.
const CURRENCY_NAMES: [&str; 46] = [
    "USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "NZD", "INR", "BRL", "MXN", "SEK",
    "NOK", "DKK", "PLN", "CZK", "RUB", "ZAR", "SGD", "HKD", "KRW", "AED", "IDR", "Rs", "Rs.", "Rp",
    "kr", "kr.", "Fr.", "S/", "TRY", "HUF", "RON", "UAH", "ILS", "SAR", "EGP", "NGN", "KES", "PKR",
    "THB", "MYR", "VND", "TWD", "CLP",
];

/// Suffixes that multiply an amount after a currency, as in `$1.2M`.
const MULTIPLIERS: [(&str, f64); 4] = [("k", 1e3), ("m", 1e6), ("b", 1e9), ("bn", 1e9)];

/// The unit of a column of abbreviated counts, such as `950`, `12K` and `1.5M`. Models store it.
pub const ABBREVIATED_COUNT_UNIT: &str = "units, K or M";

/// Pairs of names for one unit.
const UNIT_SYNONYMS: [[&str; 2]; 6] =
    [["$", "USD"], ["$", "US$"], ["€", "EUR"], ["£", "GBP"], ["₹", "INR"], ["lb", "lbs"]];

/// Common units of one or two letters. Other short suffixes may be codes, as in seat `12A`.
const SHORT_UNITS: [&str; 20] = [
    "g", "kg", "mg", "lb", "oz", "m", "cm", "mm", "km", "mi", "ft", "in", "l", "ml", "k", "K", "M",
    "KB", "MB", "GB",
];

const MAX_UNIT_LENGTH: usize = 16;

/// A number with its affixes separated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity<'a> {
    /// The digits, with any decimal and thousands separators.
    digits: &'a str,
    /// The product of the sign and any multiplier or exponent.
    factor: f64,
    /// Empty if there is none.
    pub unit: &'a str,
    /// −1 for an upper limit such as `<5`, 1 for a lower limit such as `3+`, and otherwise 0.
    pub bound: i8,
}

impl Quantity<'_> {
    /// Returns the value, or `None` if `separator` contradicts or does not determine it.
    pub fn to_value(self, separator: Option<Decimal>) -> Option<f64> {
        let magnitude = match separator.or_else(|| self.infer_separator()) {
            // This accepts every thousands separator that is not also a decimal one.
            _ if !self.digits.contains(['.', ',']) => Decimal::Comma.parse_number(self.digits)?,
            Some(separator) => separator.parse_number(self.digits)?,
            None if self.digits.contains(',') => return None,
            None => Decimal::Point.parse_number(self.digits)?,
        };
        Some(self.factor * magnitude)
    }

    /// Returns the decimal separator, if the digits determine it.
    pub fn infer_separator(self) -> Option<Decimal> {
        self.digits.contains(['.', ',']).then(|| Decimal::infer_from_cell(self.digits))?
    }

    /// For digits such as 1,234, returns the decimal separator under which they are an integer.
    pub fn find_integer_separator(self) -> Option<Decimal> {
        let separator = if self.digits.contains(',') { Decimal::Point } else { Decimal::Comma };
        (self.digits.len() > 4 && Decimal::is_ambiguous(self.digits)).then_some(separator)
    }

    /// Returns [`Quantity::find_integer_separator`] for an amount of money.
    pub fn guess_separator(self) -> Option<Decimal> {
        // These currencies are written with a decimal point, and may have three decimals.
        let is_plausible = |&separator: &Decimal| {
            separator == Decimal::Point || !["$", "US$", "£"].contains(&self.unit)
        };
        (is_currency(self.unit) && self.factor.abs() == 1.0)
            .then(|| self.find_integer_separator().filter(is_plausible))?
    }

    /// Returns the digits, with any decimal and thousands separators.
    pub fn digits(&self) -> &str {
        self.digits
    }
}

/// Parses text such as `$1,200.50`, `(12.50)`, `8,9 %`, `88.5 bhp`, `<5` or `10+ years`.
pub fn parse_quantity(text: &str) -> Option<Quantity<'_>> {
    let Some(first_digit) = text.find(|c: char| c.is_ascii_digit()) else {
        // The accounting format of a spreadsheet writes zero as `$ -`.
        let unit = text.strip_suffix('-').or(text.strip_prefix('-'))?.trim();
        return is_currency(unit).then_some(Quantity { digits: "0", factor: 1.0, unit, bound: 0 });
    };
    let (prefix, _) = text.split_at(first_digit);
    let has_leading_separator = prefix.ends_with(['.', ',']) && !CURRENCY_NAMES.contains(&prefix);
    let start = first_digit - usize::from(has_leading_separator);
    let is_digit_or_separator =
        |c: char| c.is_ascii_digit() || ".,'’ \u{a0}\u{2009}\u{202f}".contains(c);
    let length = text[start..].find(|c| !is_digit_or_separator(c)).unwrap_or(text.len() - start);
    let digits = text[start..start + length].trim_end_matches(|c: char| !c.is_ascii_digit());
    let (prefix, (power, suffix)) = (&text[..start], split_exponent(&text[start + digits.len()..]));

    let is_punctuation = |c: char| c.is_whitespace() || "<>≤≥=()+-−–".contains(c);
    let [leading_unit, trailing_unit] =
        [prefix, suffix].map(|affix| affix.trim_matches(is_punctuation));
    // A unit may end in a parenthesis of its own, as in dB(A).
    let is_parenthesized = prefix.contains('(');
    let trailing_unit = match trailing_unit.contains('(') && !is_parenthesized {
        true => suffix.trim_start_matches(is_punctuation).trim_end(),
        false if is_parenthesized == suffix.contains(')') => trailing_unit,
        false => return None,
    };
    let (unit, multiplier) = resolve_unit(leading_unit, trailing_unit)?;
    // A hyphen before a word makes a compound, such as 3-door.
    if suffix.starts_with(['-', '–']) && !trailing_unit.is_empty() {
        return None;
    }
    let is_negative = is_parenthesized || prefix.contains(['-', '−', '–']) || suffix == "-";
    let is_lower_limit = prefix.contains(['>', '≥']) || suffix.contains('+');
    let quantity = Quantity {
        digits,
        factor: power * if is_negative { -multiplier } else { multiplier },
        unit,
        bound: i8::from(is_lower_limit) - i8::from(prefix.contains(['<', '≤'])),
    };
    let is_valid = |separator: Decimal| separator.parse_number(digits).is_some();
    (is_valid(Decimal::Point) || is_valid(Decimal::Comma)).then_some(quantity)
}

/// Returns the unit and the multiplier of a number between `leading_unit` and `trailing_unit`.
fn resolve_unit<'a>(leading_unit: &'a str, trailing_unit: &'a str) -> Option<(&'a str, f64)> {
    Some(match (leading_unit, trailing_unit) {
        ("", unit) if unit.is_empty() || is_unit(unit) => (unit, 1.0),
        (unit, "") if is_currency(unit) || unit == "%" => (unit, 1.0),
        (symbol, name) if is_currency(symbol) && CURRENCY_NAMES.contains(&name) => (name, 1.0),
        (unit, name) if is_currency(unit) => {
            (unit, MULTIPLIERS.iter().find(|entry| name.eq_ignore_ascii_case(entry.0))?.1)
        }
        _ => return None,
    })
}

/// Returns the multiplier of `suffix` in an abbreviated count. `m` and `B` may be metres and bytes.
pub fn get_count_multiplier(suffix: &str) -> Option<f64> {
    match suffix {
        "k" | "K" => Some(1e3),
        "M" => Some(1e6),
        _ => None,
    }
}

/// Splits a signed exponent, such as `e-03`, from the start of `suffix`, and returns its power of ten.
fn split_exponent(suffix: &str) -> (f64, &str) {
    let parse_exponent = || {
        let text = suffix.strip_prefix(['e', 'E']).filter(|text| text.starts_with(['+', '-']))?;
        let length = 1 + text[1..].bytes().take_while(u8::is_ascii_digit).count();
        Some((10f64.powi(text[..length].parse::<i8>().ok()?.into()), &text[length..]))
    };
    parse_exponent().unwrap_or((1.0, suffix))
}

/// Returns whether `text` is a currency symbol, such as `€` or `R$`, or a common currency's name.
pub fn is_currency(text: &str) -> bool {
    let country = text.strip_suffix(|c| CURRENCY_SYMBOLS.contains(c));
    country
        .is_some_and(|code| code.len() <= 3 && code.bytes().all(|byte| byte.is_ascii_uppercase()))
        || CURRENCY_NAMES.contains(&text)
}

fn is_unit(text: &str) -> bool {
    // An exponent, as in m2, is the only digit in a unit.
    let stem =
        text.strip_suffix(['2', '3']).filter(|stem| stem.ends_with(['m', 't'])).unwrap_or(text);
    let is_unit_symbol = |c: char| c.is_alphabetic() || "%％‰°℃℉²³㎡\"'/".contains(c);
    is_currency(text)
        || (text.len() <= MAX_UNIT_LENGTH
            && stem.starts_with(is_unit_symbol)
            && stem
                .chars()
                .all(|c| is_unit_symbol(c) || CURRENCY_SYMBOLS.contains(c) || " .()".contains(c)))
}

/// Returns whether `unit` is unlikely to be part of a code or a name, as in `12A` or `12 Main St`.
pub fn is_evident_unit(unit: &str) -> bool {
    let is_ordinal = ["st", "nd", "rd", "th"].contains(&unit);
    let is_name = unit.starts_with(char::is_uppercase)
        && unit.chars().skip(1).take(2).all(char::is_lowercase);
    SHORT_UNITS.contains(&unit)
        || (!is_ordinal && !is_name && unit.len() > 2)
        || is_currency(unit)
        || unit == "%"
}

/// Returns whether two units differ only in spelling, as `kg` and `KG` or `year` and `years` do.
pub fn is_same_unit(left: &str, right: &str) -> bool {
    let normalize_unit = |unit: &str| {
        let unit = UNIT_SYNONYMS.iter().find(|pair| pair[1] == unit).map_or(unit, |pair| pair[0]);
        let unit = unit.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(unit);
        unit.nfkc().filter(|c| !" .".contains(*c)).collect::<String>().to_lowercase()
    };
    // The case of the first letter distinguishes milliwatts from megawatts.
    let has_milli_prefix = |unit: &str| unit.starts_with('m') && unit.contains(char::is_uppercase);
    let differs_in_prefix = (has_milli_prefix(left) && right.starts_with('M'))
        || (has_milli_prefix(right) && left.starts_with('M'));
    left == right || (!differs_in_prefix && normalize_unit(left) == normalize_unit(right))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_split_into_value_unit_and_bound() {
        let cases = [
            ("8.90%", 8.9, "%", 0),
            ("8,9 %", 8.9, "%", 0),
            ("$1,200.50", 1200.5, "$", 0),
            ("-$3", -3.0, "$", 0),
            ("$-.5", -0.5, "$", 0),
            ("($12.50)", -12.5, "$", 0),
            ("(12.50)", -12.5, "", 0),
            ("12.50-", -12.5, "", 0),
            ("1.234,50 €", 1234.5, "€", 0),
            ("R$ 1 200", 1200.0, "R$", 0),
            ("₹1,23,456.5", 123_456.5, "₹", 0),
            ("USD 7", 7.0, "USD", 0),
            ("$7 USD", 7.0, "USD", 0),
            ("$1.5M", 1.5e6, "$", 0),
            ("$ -", 0.0, "$", 0),
            ("2.5e+03 kg", 2500.0, "kg", 0),
            ("88.5 bhp", 88.5, "bhp", 0),
            ("42m2", 42.0, "m2", 0),
            ("60 dB(A)", 60.0, "dB(A)", 0),
            ("<5", 5.0, "", -1),
            (">= 0.5 mg/L", 0.5, "mg/L", 1),
            ("10+ years", 10.0, "years", 1),
        ];
        for (text, value, unit, bound) in cases {
            let quantity = parse_quantity(text).expect(text);
            let actual = (quantity.to_value(None), quantity.unit, quantity.bound);
            assert_eq!(actual, (Some(value), unit, bound), "{text}");
        }
        for text in ["10-19", "2024-01-02", "1.2.3", "A1", "$", "u123", "(12", "3-door", "4a7f"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }

    #[test]
    fn unit_comparison_ignores_spelling_only() {
        for (left, right) in [("kg", "KG"), ("year", "years"), ("€", "EUR"), ("m2", "m²")] {
            assert!(is_same_unit(left, right), "{left}");
        }
        for (left, right) in [("kg", "g"), ("mW", "MW"), ("$", "€"), ("m", "ms")] {
            assert!(!is_same_unit(left, right), "{left}");
        }
    }
}
