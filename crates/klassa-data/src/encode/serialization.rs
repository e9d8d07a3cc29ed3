//! Serialisation of the runtime types through the frozen schema.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    calendar::CalendarField,
    coding::{Coding, Column, Numbers},
    encoder::{Encoder, compute_input_order},
    stored_schema::{
        StoredCalendarField, StoredCategories, StoredCoding, StoredColumn, StoredColumnMatching,
        StoredDateOrder, StoredDecimal, StoredEncoder, StoredNumericCoding, StoredUnusedReason,
        StoredValueKind, StoredValues,
    },
};
use crate::{
    error::quote_text,
    parse::{date::DateOrder, decimal::Decimal, missing::MissingValues},
    schema::{ColumnMatching, Unused, ValueFormat, ValueKind, ValueSummary},
    table::HeaderlessLayout,
    vocabulary::{SpellingRule, Vocabulary},
};

/// Implements the equivalent of `#[serde(try_from, into)]`. The attribute would make the modules
/// that define the runtime types, some in earlier stages, import the schema.
macro_rules! impl_serde_via_schema {
    ($($runtime:ty => $stored:ty),* $(,)?) => {$(
        impl Serialize for $runtime {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$stored>::from(self).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $runtime {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$stored>::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
            }
        }
    )*};
}

impl_serde_via_schema!(
    Encoder => StoredEncoder,
    Column => StoredColumn,
    Coding => StoredCoding,
    Numbers => StoredNumericCoding,
    Unused => StoredUnusedReason,
    DateOrder => StoredDateOrder,
);

impl From<&Encoder> for StoredEncoder {
    fn from(encoder: &Encoder) -> Self {
        Self {
            matching: encoder.matching.into(),
            columns: encoder.columns().iter().map(StoredColumn::from).collect(),
            knot_count: encoder.knot_count(),
            input_order: (encoder.input_order
                != compute_input_order(encoder.columns(), encoder.knot_count()))
            .then(|| encoder.input_order.clone()),
            missing_values: encoder.missing_values.tokens().into(),
            used_features: encoder.list_used_features(),
        }
    }
}

impl TryFrom<StoredEncoder> for Encoder {
    type Error = String;

    fn try_from(stored: StoredEncoder) -> Result<Self, String> {
        let matching = ColumnMatching::from(stored.matching);
        let columns: Vec<_> = stored.columns.into_iter().map(Column::from).collect();
        match (matches!(matching, ColumnMatching::Passthrough { .. }), columns.len()) {
            (true, column_count @ 1..) => {
                return Err(format!(
                    "`columns` must be empty if `matching` is `as_given`, got {column_count} entries"
                ));
            }
            (false, 0) => {
                return Err("`columns` must not be empty unless `matching` is `as_given`".into());
            }
            _ => columns.iter().try_for_each(validate_column)?,
        }
        let input_order =
            stored.input_order.unwrap_or_else(|| compute_input_order(&columns, stored.knot_count));
        let mut sorted_order = input_order.clone();
        sorted_order.sort_unstable();
        if !sorted_order.into_iter().eq(0..columns.len()) {
            return Err("`order` must be a permutation of the column indices".into());
        }
        let mut encoder = Self::with_input_order(matching, columns, stored.knot_count, input_order);
        encoder.missing_values = MissingValues::default().with_tokens(stored.missing_values);
        match stored.used_features {
            Some(features) => encoder.load_used_features(&features),
            None => Ok(encoder),
        }
    }
}

fn validate_column(column: &Column) -> Result<(), String> {
    let (key, requirement) = match &column.coding {
        Coding::Number(numbers) if numbers.knots.len() == 1 || numbers.rank_knots.len() == 1 => {
            ("knots", "must have 0 or at least 2 values, got 1")
        }
        Coding::Number(numbers)
            if ![&numbers.knots, &numbers.rank_knots]
                .iter()
                .all(|knots| knots.is_sorted_by(|left, right| left < right)) =>
        {
            ("knots", "must be strictly increasing")
        }
        Coding::Number(numbers)
            if numbers
                .format
                .year_range
                .iter()
                .flatten()
                .any(|year| year.unsigned_abs() > 1_000_000) =>
        {
            ("years", "must have a magnitude of at most 1000000")
        }
        Coding::Words { levels, .. } | Coding::Embedded { levels, .. } if levels.is_empty() => {
            ("levels", "must not be empty")
        }
        Coding::Text { mean_length } if *mean_length < 0.0 => ("mean_length", "must be at least 0"),
        _ => return Ok(()),
    };
    Err(format!("`{key}` of column {} {requirement}", quote_text(&column.name)))
}

impl From<ColumnMatching> for StoredColumnMatching {
    fn from(matching: ColumnMatching) -> Self {
        match matching {
            ColumnMatching::Passthrough { column_count, index_base, is_base_fixed } => {
                Self::Passthrough { column_count, index_base, is_base_adaptive: !is_base_fixed }
            }
            ColumnMatching::ByIndex => Self::ByIndex,
            ColumnMatching::ByName => Self::ByName,
            ColumnMatching::Headerless(layout) => Self::Headerless {
                column_count: layout.column_count,
                label_position: layout.label_position,
            },
        }
    }
}

impl From<StoredColumnMatching> for ColumnMatching {
    fn from(stored: StoredColumnMatching) -> Self {
        match stored {
            StoredColumnMatching::Passthrough { column_count, index_base, is_base_adaptive } => {
                Self::Passthrough { column_count, index_base, is_base_fixed: !is_base_adaptive }
            }
            StoredColumnMatching::ByIndex => Self::ByIndex,
            StoredColumnMatching::ByName => Self::ByName,
            StoredColumnMatching::Headerless { column_count, label_position } => {
                Self::Headerless(HeaderlessLayout { column_count, label_position })
            }
        }
    }
}

impl From<&Column> for StoredColumn {
    fn from(column: &Column) -> Self {
        Self { name: column.name.clone(), coding: (&column.coding).into(), profile: column.profile }
    }
}

impl From<StoredColumn> for Column {
    fn from(stored: StoredColumn) -> Self {
        Self { name: stored.name, coding: stored.coding.into(), profile: stored.profile }
    }
}

impl From<&Coding> for StoredCoding {
    fn from(coding: &Coding) -> Self {
        let store_categories = |levels: &Vocabulary, spellings: &[String]| StoredCategories {
            levels: levels.to_vec(),
            spellings: spellings.into(),
            is_case_sensitive: match levels.rule() {
                SpellingRule::AnyCase => None,
                rule => Some(rule == SpellingRule::CaseSensitive),
            },
        };
        match coding {
            Coding::Number(numbers) => Self::Numeric(numbers.into()),
            Coding::Words { levels, spellings } => {
                Self::OneHot(store_categories(levels, spellings))
            }
            Coding::Embedded { levels, spellings } => {
                Self::Embedded(store_categories(levels, spellings))
            }
            &Coding::Text { mean_length } => Self::Text { mean_length },
            Coding::Unused { reason } => Self::Unused { reason: reason.into() },
        }
    }
}

impl From<StoredCoding> for Coding {
    fn from(stored: StoredCoding) -> Self {
        let load_levels = |levels, is_case_sensitive| {
            let rule = match is_case_sensitive {
                None => SpellingRule::AnyCase,
                Some(false) => SpellingRule::Lenient,
                Some(true) => SpellingRule::CaseSensitive,
            };
            Vocabulary::new(levels, rule)
        };
        match stored {
            StoredCoding::Numeric(numeric) => Self::Number(numeric.into()),
            StoredCoding::OneHot(StoredCategories { levels, spellings, is_case_sensitive }) => {
                Self::Words { levels: load_levels(levels, is_case_sensitive), spellings }
            }
            StoredCoding::Embedded(StoredCategories { levels, spellings, is_case_sensitive }) => {
                Self::Embedded { levels: load_levels(levels, is_case_sensitive), spellings }
            }
            StoredCoding::Text { mean_length } => Self::Text { mean_length },
            StoredCoding::Unused { reason } => Self::Unused { reason: reason.into() },
        }
    }
}

impl From<&Numbers> for StoredNumericCoding {
    fn from(numbers: &Numbers) -> Self {
        let format = &numbers.format;
        let store_values = |summary: ValueSummary| StoredValues {
            kind: (&format.kind).into(),
            decimal: format.decimal.as_ref().map(Into::into),
            unit: format.unit.clone(),
            has_bounds: format.has_bounds,
            is_dotted: format.is_dotted,
            year_range: format.year_range,
            is_minutes_first: format.is_minutes_first,
            calendar: numbers.calendar.iter().map(Into::into).collect(),
            min: summary.min,
            max: summary.max,
            mean: summary.mean,
            is_integer: summary.is_integer,
            missing_count: summary.missing_count,
        };
        Self {
            center: numbers.center,
            scale: numbers.scale,
            is_clipped: numbers.clipped,
            has_missing_values: numbers.gaps,
            knots: numbers.knots.clone(),
            rank_knots: numbers.rank_knots.clone(),
            is_date: numbers.dates,
            date_order: numbers.order.as_ref().map(Into::into),
            values: numbers.summary.map(store_values),
        }
    }
}

impl From<StoredNumericCoding> for Numbers {
    fn from(stored: StoredNumericCoding) -> Self {
        let scaling = Self {
            center: stored.center,
            scale: stored.scale,
            clipped: stored.is_clipped,
            gaps: stored.has_missing_values,
            knots: stored.knots,
            rank_knots: stored.rank_knots,
            ..Self::IDENTITY
        };
        let date_order = stored.date_order.map(DateOrder::from);
        let Some(values) = stored.values else {
            let kind = if stored.is_date { ValueKind::Date } else { ValueKind::Number };
            return scaling.with_format(ValueFormat { kind, date_order, ..ValueFormat::PLAIN });
        };
        let StoredValues { min, max, mean, is_integer, missing_count, .. } = values;
        let summary = Some(ValueSummary { min, max, mean, is_integer, missing_count });
        let calendar = values.calendar.into_iter().map(Into::into).collect();
        Self { summary, calendar, ..scaling }.with_format(ValueFormat {
            kind: values.kind.into(),
            decimal: values.decimal.map(Into::into),
            unit: values.unit,
            has_bounds: values.has_bounds,
            date_order,
            is_dotted: values.is_dotted,
            year_range: values.year_range,
            is_minutes_first: values.is_minutes_first,
        })
    }
}

/// Implements conversions in both directions between enums with the same unit variants.
macro_rules! impl_variant_conversions {
    ($($runtime:ident <=> $stored:ident { $($variant:ident),* })*) => {$(
        impl From<&$runtime> for $stored {
            fn from(value: &$runtime) -> Self {
                match value { $($runtime::$variant => Self::$variant),* }
            }
        }

        impl From<$stored> for $runtime {
            fn from(stored: $stored) -> Self {
                match stored { $($stored::$variant => Self::$variant),* }
            }
        }
    )*};
}

impl_variant_conversions! {
    Unused <=> StoredUnusedReason { Constant, Identifier, Counter, Unnamed, Nested }
    DateOrder <=> StoredDateOrder { DayFirst, MonthFirst }
    Decimal <=> StoredDecimal { Point, Comma }
    ValueKind <=> StoredValueKind { Number, Binary, Date, Duration }
    CalendarField <=> StoredCalendarField { Hour, Weekday, Day, Month }
}
