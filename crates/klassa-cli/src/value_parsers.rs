//! Parsers for flag values.

use std::num::ParseIntError;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use klassa::ClassWeight;
use serde::de::{
    DeserializeOwned,
    value::{Error as VariantError, MapDeserializer, StrDeserializer},
};

/// The value of `--hidden`. Clap would treat a bare `Vec` as a repeatable flag.
#[derive(Clone)]
pub struct HiddenWidths(pub Vec<usize>);

/// Parses a unit variant by its name in a config file.
pub fn parse_variant<T: DeserializeOwned>(name: &str) -> Result<T, VariantError> {
    T::deserialize(StrDeserializer::new(name))
}

/// Parses a variant that a config file writes as `{ name = … }`, with default options.
pub fn parse_tagged_variant<T: DeserializeOwned>(name: &str) -> Result<T, VariantError> {
    T::deserialize(MapDeserializer::new([("name", name)].into_iter()))
}

/// Returns a parser of the unit variants `names`, which help and shell completion list.
pub fn create_choice_parser<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| parse_variant(&name))
}

pub fn parse_finite(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse::<f64>().ok();
    number.filter(|number| number.is_finite()).ok_or("expected a finite number")
}

/// Parses a size in megabytes, with an optional suffix M, MB, G or GB.
pub fn parse_megabytes(text: &str) -> Result<usize, &'static str> {
    let text = text.trim_end_matches(['b', 'B']);
    let (number, megabytes_per_unit) = match text.strip_suffix(['g', 'G']) {
        Some(number) => (number, 1e3),
        None => (text.trim_end_matches(['m', 'M']), 1.0),
    };
    Ok((parse_finite(number)? * megabytes_per_unit) as usize)
}

pub fn parse_hidden_widths(text: &str) -> Result<HiddenWidths, ParseIntError> {
    let widths = text.split(',').filter(|_| text != "none").map(|width| width.trim().parse());
    widths.collect::<Result<_, _>>().map(HiddenWidths)
}

pub fn parse_class_weight(text: &str) -> Result<ClassWeight, &'static str> {
    if text == "balanced" {
        return Ok(ClassWeight::Balanced);
    }
    let entries = text.split(',').map(|entry| {
        let (class, weight) = entry.rsplit_once('=')?;
        Some((class.trim(), parse_finite(weight).ok()?))
    });
    let weights = entries.collect::<Option<Vec<_>>>();
    weights.map(ClassWeight::given).ok_or("expected `balanced`, or CLASS=WEIGHT,…")
}

pub fn parse_delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse().map_err(|_| "expected one character, `tab` or `space`"),
    }
}
