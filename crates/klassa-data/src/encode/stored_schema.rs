//! The frozen schema of the `columns` metadata in a model file.
//!
//! Format 2 only adds to format 1. A key that it adds is optional, and its absence selects the
//! behaviour of format 1.
//!
//! Every stored key and enum value is a string literal here, so renaming an identifier cannot change
//! a file. Do not edit these literals or reorder the fields: checksums cover the JSON text.

use serde::{Deserialize, Serialize};

use super::profile::Profile;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredEncoder {
    #[serde(rename = "matching")]
    pub matching: StoredColumnMatching,
    #[serde(rename = "columns")]
    pub columns: Vec<StoredColumn>,
    #[serde(rename = "knots")]
    pub knot_count: Option<usize>,
    #[serde(rename = "missing_values", default, skip_serializing_if = "Vec::is_empty")]
    pub missing_values: Vec<String>,
    /// The column indices in input order, if the encodings do not imply it.
    #[serde(rename = "order", default, skip_serializing_if = "Option::is_none")]
    pub input_order: Option<Vec<usize>>,
    #[serde(rename = "features", default, skip_serializing_if = "Option::is_none")]
    pub used_features: Option<Vec<u32>>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum StoredColumnMatching {
    #[serde(rename = "as_given")]
    Passthrough {
        #[serde(rename = "width")]
        column_count: usize,
        #[serde(rename = "first_index")]
        index_base: u32,
        #[serde(rename = "adaptive_base", default, skip_serializing_if = "std::ops::Not::not")]
        is_base_adaptive: bool,
    },
    #[serde(rename = "array")]
    ByIndex,
    #[serde(rename = "table")]
    ByName,
    #[serde(rename = "headless")]
    Headerless {
        #[serde(rename = "width")]
        column_count: usize,
        #[serde(rename = "label")]
        label_position: Option<usize>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredColumn {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(flatten)]
    pub coding: StoredCoding,
    #[serde(rename = "profile", default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind")]
pub(super) enum StoredCoding {
    #[serde(rename = "number")]
    Numeric(StoredNumericCoding),
    #[serde(rename = "words")]
    OneHot(StoredCategories),
    #[serde(rename = "embedded")]
    Embedded(StoredCategories),
    #[serde(rename = "text")]
    Text {
        #[serde(rename = "mean_length")]
        mean_length: f64,
    },
    #[serde(rename = "unused")]
    Unused {
        #[serde(rename = "reason")]
        reason: StoredUnusedReason,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredNumericCoding {
    #[serde(rename = "center")]
    pub center: f64,
    #[serde(rename = "scale")]
    pub scale: f64,
    #[serde(rename = "clipped")]
    pub is_clipped: bool,
    #[serde(rename = "gaps")]
    pub has_missing_values: bool,
    #[serde(rename = "knots")]
    pub knots: Vec<f64>,
    #[serde(rename = "rank_knots", default, skip_serializing_if = "Vec::is_empty")]
    pub rank_knots: Vec<f64>,
    #[serde(rename = "dates")]
    pub is_date: bool,
    #[serde(rename = "order")]
    pub date_order: Option<StoredDateOrder>,
    #[serde(rename = "values", default, skip_serializing_if = "Option::is_none")]
    pub values: Option<StoredValues>,
}

/// The notation and the range of a numeric column, from format 2.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredValues {
    #[serde(rename = "type")]
    pub kind: StoredValueKind,
    #[serde(rename = "decimal")]
    pub decimal: Option<StoredDecimal>,
    #[serde(rename = "unit")]
    pub unit: String,
    #[serde(rename = "bounds")]
    pub has_bounds: bool,
    #[serde(rename = "dotted")]
    pub is_dotted: bool,
    #[serde(rename = "years")]
    pub year_range: Option<[i32; 2]>,
    #[serde(rename = "minutes_first")]
    pub is_minutes_first: bool,
    #[serde(rename = "calendar")]
    pub calendar: Vec<StoredCalendarField>,
    #[serde(rename = "min")]
    pub min: f64,
    #[serde(rename = "max")]
    pub max: f64,
    #[serde(rename = "mean")]
    pub mean: f64,
    #[serde(rename = "integers")]
    pub is_integer: bool,
    #[serde(rename = "missing_count")]
    pub missing_count: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredCategories {
    #[serde(rename = "levels")]
    pub levels: Vec<String>,
    #[serde(rename = "spellings")]
    pub spellings: Vec<String>,
    #[serde(rename = "case_sensitive", default, skip_serializing_if = "Option::is_none")]
    pub is_case_sensitive: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum StoredUnusedReason {
    #[serde(rename = "constant")]
    Constant,
    #[serde(rename = "identifier")]
    Identifier,
    #[serde(rename = "counter")]
    Counter,
    #[serde(rename = "unnamed")]
    Unnamed,
    #[serde(rename = "nested")]
    Nested,
}

#[derive(Serialize, Deserialize)]
pub(super) enum StoredDateOrder {
    #[serde(rename = "day-first")]
    DayFirst,
    #[serde(rename = "month-first")]
    MonthFirst,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum StoredValueKind {
    #[serde(rename = "number")]
    Number,
    #[serde(rename = "binary")]
    Binary,
    #[serde(rename = "date")]
    Date,
    #[serde(rename = "duration")]
    Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum StoredDecimal {
    #[serde(rename = "point")]
    Point,
    #[serde(rename = "comma")]
    Comma,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum StoredCalendarField {
    #[serde(rename = "hour")]
    Hour,
    #[serde(rename = "weekday")]
    Weekday,
    #[serde(rename = "day")]
    Day,
    #[serde(rename = "month")]
    Month,
}
