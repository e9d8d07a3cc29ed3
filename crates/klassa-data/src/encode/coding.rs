//! The fitted encoding of one column.

use std::fmt;

use super::{calendar::CalendarField, profile::Profile};
use crate::{
    parse::{date::DateOrder, decimal::Decimal},
    schema::{Unused, ValueFormat, ValueKind, ValueSummary},
    smooth_clip::{CLIP_BOUND, clip_smoothly},
    vocabulary::{SpellingRule, Vocabulary},
};

/// One-hot encoding retains at most this many levels, those with the largest weight.
pub(super) const MAX_ONE_HOT_LEVEL_COUNT: usize = 1000;

/// In a network with embeddings, a column with more levels than this is embedded.
pub(super) const EMBEDDING_THRESHOLD: usize = 32;

/// Selects how columns are encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EncodingMode {
    /// Tables are standardised and one-hot encoded. Arrays are used unchanged.
    Plain,
    /// Tables are standardised and one-hot encoded. Arrays are standardised.
    Scaled,
    /// For a network with embeddings. Numeric columns are scaled robustly and get a numeric embedding
    /// with this many knots (0 disables it). High-cardinality categorical columns become indices.
    Embedded(usize),
}

impl EncodingMode {
    /// Returns an upper bound on the number of inputs for one column.
    pub fn get_max_input_count(self) -> usize {
        if let Self::Embedded(_) = self { EMBEDDING_THRESHOLD } else { MAX_ONE_HOT_LEVEL_COUNT }
    }
}

/// A column that a model was fitted on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Column {
    /// The column name or, for an array, its index.
    pub name: String,
    /// The encoding of its values.
    pub coding: Coding,
    /// Its distribution in training. It is `None` for an unused column and in a format-1 model.
    pub profile: Option<Profile>,
}

/// The encoding of a column as network inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Coding {
    /// A column of numbers, dates or durations.
    Number(Numbers),
    /// A one-hot encoded categorical column. Two levels use a single input, with the values −1 and 1.
    /// An unknown category is all zeros.
    Words {
        /// The categories in the training data. The empty string is the missing value.
        levels: Vocabulary,
        /// Alternative spellings of `levels` in the training data.
        spellings: Vec<String>,
    },
    /// A categorical column encoded as an embedding index: 1 for the first level, and 0 for an
    /// unknown category.
    Embedded {
        /// The categories that occur more than once in the training data.
        levels: Vocabulary,
        /// Alternative spellings of `levels` in the training data.
        spellings: Vec<String>,
    },
    /// Free text. Its inputs are its length, and the scores of a linear model on its words, word pairs
    /// and character n-grams.
    Text {
        /// The mean number of letters and digits in the training texts.
        mean_length: f64,
    },
    /// An excluded column, which later tables may omit.
    Unused {
        /// The reason for the exclusion.
        reason: Unused,
    },
}

/// The encoding of a number as z = (value − `center`) × `scale`. A missing value is imputed as `center`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Numbers {
    /// The weighted mean of the training values or, if `clipped`, their median.
    pub center: f64,
    /// The reciprocal of their standard deviation or interquartile range; 0 if they are constant.
    pub scale: f64,
    /// Whether the input is z / √(1 + z²/9), which is bounded by −3 and 3.
    pub clipped: bool,
    /// Whether the training data had missing values, so that a second input is a missing indicator.
    pub gaps: bool,
    /// Strictly increasing values that map to evenly spaced positions of the numeric embedding.
    /// Empty if the column has no numeric embedding.
    pub knots: Vec<f64>,
    /// If not empty, the input is not z but the value's position among these increasing values, from
    /// −√3 to √3. A skewed column of a wide table has them in place of `knots`.
    pub rank_knots: Vec<f64>,
    /// Whether the values are dates, which are converted to days since the Unix epoch.
    pub dates: bool,
    /// The order of day and month, if the training data needed one.
    pub order: Option<DateOrder>,
    /// The notation of the training values.
    pub format: ValueFormat,
    /// The range of the training values. It is `None` in a format-1 model.
    pub summary: Option<ValueSummary>,
    /// The fields of a date that vary. Each is two more inputs, the sine and the cosine of its phase,
    /// and has a numeric embedding if the column has one.
    pub calendar: Vec<CalendarField>,
}

impl Numbers {
    /// The bound on the magnitude of a clipped input.
    pub const CLIP: f64 = CLIP_BOUND as f64;

    /// The difference between the largest and the smallest input with `rank_knots`, for a variance of 1.
    pub const RANK_RANGE: f64 = 3.464_101_615_137_754_4;

    /// The encoding that leaves values unchanged.
    pub(super) const IDENTITY: Self = Self {
        center: 0.0,
        scale: 1.0,
        clipped: false,
        gaps: false,
        knots: Vec::new(),
        rank_knots: Vec::new(),
        dates: false,
        order: None,
        format: ValueFormat::PLAIN,
        summary: None,
        calendar: Vec::new(),
    };

    /// Sets `format`, and the fields that repeat part of it.
    pub(super) fn with_format(self, format: ValueFormat) -> Self {
        Self { dates: format.kind == ValueKind::Date, order: format.date_order, format, ..self }
    }

    /// Returns the offset of the bound indicator among the column's direct inputs. The value and any
    /// missing indicator precede it.
    pub fn get_bound_offset(&self) -> usize {
        1 + usize::from(self.gaps)
    }

    /// Returns the offset of the first calendar input among the column's direct inputs.
    pub fn get_calendar_offset(&self) -> usize {
        self.get_bound_offset() + usize::from(self.format.has_bounds)
    }

    pub(super) fn scale_value(&self, value: f64) -> f32 {
        let mut scaled_values = [0.0];
        self.scale_values(&[value], &mut scaled_values);
        scaled_values[0]
    }

    /// Writes the input of each of `values` to `inputs`. That of NaN is 0.
    #[inline]
    pub(super) fn scale_values(&self, values: &[f64], inputs: &mut [f32]) {
        // A separate loop for each kind of scaling vectorises.
        #[inline(always)]
        fn map_values(values: &[f64], inputs: &mut [f32], scale: impl Fn(f64) -> f32) {
            for (input, &value) in inputs.iter_mut().zip(values) {
                let scaled_value = scale(value);
                *input = if value.is_nan() { 0.0 } else { scaled_value };
            }
        }
        let standardize = |value: f64| (value - self.center) * self.scale;
        if !self.rank_knots.is_empty() {
            map_values(values, inputs, |value| {
                ((interpolate_position(&self.rank_knots, value) - 0.5) * Self::RANK_RANGE) as f32
            });
        } else if self.clipped {
            map_values(values, inputs, |value| clip_smoothly(standardize(value) as f32));
        } else {
            map_values(values, inputs, |value| standardize(value) as f32);
        }
    }
}

/// Interpolates `value` linearly between `knots`, from 0 at the first to 1 at the last.
#[inline]
pub(super) fn interpolate_position(knots: &[f64], value: f64) -> f64 {
    let interval_count = knots.len() - 1;
    let index = knots[1..interval_count].partition_point(|&knot| knot <= value);
    let fraction = (value - knots[index]) / (knots[index + 1] - knots[index]);
    (index as f64 + fraction.clamp(0.0, 1.0)) / interval_count as f64
}

impl Coding {
    /// Returns the number of inputs that reach the network directly, without an embedding.
    pub fn direct_input_count(&self) -> usize {
        match self {
            Self::Number(numbers) => numbers.get_calendar_offset() + 2 * numbers.calendar.len(),
            Self::Words { levels, .. } if levels.len() == 2 => 1,
            Self::Words { levels, .. } => levels.len(),
            Self::Text { .. } => 1,
            Self::Embedded { .. } | Self::Unused { .. } => 0,
        }
    }

    /// Returns the number of inputs that are knot positions of numeric embeddings.
    pub fn numeric_embedding_count(&self) -> usize {
        match self {
            Self::Number(numbers) if !numbers.knots.is_empty() => 1 + numbers.calendar.len(),
            _ => 0,
        }
    }

    /// Returns each alternative spelling in the training data, and the level that it was merged into.
    pub fn list_merged_spellings(&self) -> Vec<(&str, &str)> {
        let (Self::Words { levels, spellings } | Self::Embedded { levels, spellings }) = self
        else {
            return Vec::new();
        };
        let find_level =
            |spelling: &str| levels.find(spelling).map(|index| &*levels[index as usize]);
        spellings.iter().filter_map(|spelling| Some((&**spelling, find_level(spelling)?))).collect()
    }

    /// Returns the categories of a categorical column.
    pub fn get_levels(&self) -> Option<&Vocabulary> {
        match self {
            Self::Words { levels, .. } | Self::Embedded { levels, .. } => Some(levels),
            _ => None,
        }
    }

    /// Returns whether the column is free text.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text { .. })
    }

    /// Returns whether the column is an input of the network.
    pub fn is_used(&self) -> bool {
        !matches!(self, Self::Unused { .. })
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = &self.format;
        f.write_str(match (format.kind, format.date_order) {
            (ValueKind::Number | ValueKind::Binary, _) => "numeric",
            (ValueKind::Duration, _) => "times or durations",
            (ValueKind::Date, None) => "dates",
            (ValueKind::Date, Some(DateOrder::DayFirst)) => "dates, day first",
            (ValueKind::Date, Some(DateOrder::MonthFirst)) => "dates, month first",
        })?;
        if !self.calendar.is_empty() {
            let names: Vec<_> = self.calendar.iter().map(|field| field.name()).collect();
            write!(f, " (trend, {})", names.join(", "))?;
        }
        if !format.unit.is_empty() {
            write!(f, ", in {}", format.unit.escape_debug())?;
        }
        f.write_str(if format.decimal == Some(Decimal::Comma) { ", decimal comma" } else { "" })?;
        f.write_str(if format.has_bounds { ", with limits such as <5" } else { "" })?;
        match self.summary.map(|summary| summary.missing_count) {
            None if self.gaps => f.write_str(", with missing values"),
            None | Some(0) => Ok(()),
            Some(1) => f.write_str(", with 1 missing value"),
            Some(count) => write!(f, ", with {count} missing values"),
        }
    }
}

impl fmt::Display for Coding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(numbers) => numbers.fmt(f),
            Self::Words { levels, .. } | Self::Embedded { levels, .. } => {
                write!(f, "categorical, {} levels", levels.len())?;
                f.write_str(if matches!(self, Self::Embedded { .. }) { " embedded" } else { "" })?;
                f.write_str(match levels.rule() {
                    _ if levels.is_boolean() => ", boolean",
                    SpellingRule::CaseSensitive => ", case-sensitive",
                    SpellingRule::AnyCase | SpellingRule::Lenient => "",
                })
            }
            Self::Text { .. } => f.write_str("text"),
            Self::Unused { reason } => f.write_str(match reason {
                Unused::Constant => "left out: constant or empty",
                Unused::Identifier => "left out: identifier (almost all values are unique)",
                Unused::Counter => "left out: row counter",
                Unused::Unnamed => "left out: unnamed column",
                Unused::Nested => "left out: lists or objects",
            }),
        }
    }
}
