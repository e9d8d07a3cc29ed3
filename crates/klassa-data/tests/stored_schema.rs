//! Tests of the frozen JSON representation of an encoder.

use klassa_data::{CalendarField, Coding, Decimal, Encoder, SpellingRule, ValueKind};

/// Contains every key and enum value of a column in format 1.
const COLUMNS_JSON: &str = concat!(
    r#"[{"name":"a","kind":"number","center":1.0,"scale":2.0,"clipped":true,"gaps":false,"#,
    r#""knots":[0.0,1.0],"dates":true,"order":"day-first"},"#,
    r#"{"name":"b","kind":"number","center":1.0,"scale":2.0,"clipped":false,"gaps":true,"#,
    r#""knots":[],"dates":true,"order":"month-first"},"#,
    r#"{"name":"c","kind":"words","levels":["no","yes"],"spellings":["YES"]},"#,
    r#"{"name":"d","kind":"embedded","levels":["x"],"spellings":[]},"#,
    r#"{"name":"e","kind":"unused","reason":"constant"},"#,
    r#"{"name":"f","kind":"unused","reason":"identifier"},"#,
    r#"{"name":"g","kind":"unused","reason":"counter"},"#,
    r#"{"name":"","kind":"unused","reason":"unnamed"}]"#,
);

/// Contains every key and enum value that format 2 adds to a column.
const FORMAT_2_COLUMNS_JSON: &str = concat!(
    r#"[{"name":"a","kind":"number","center":1.0,"scale":2.0,"clipped":true,"gaps":true,"#,
    r#""knots":[],"dates":false,"order":null,"values":{"type":"number","decimal":"comma","#,
    r#""unit":"kg","bounds":true,"dotted":false,"years":null,"minutes_first":false,"#,
    r#""calendar":[],"#,
    r#""min":0.0,"max":9.5,"mean":0.5,"integers":false,"missing_count":3}},"#,
    r#"{"name":"b","kind":"number","center":1.0,"scale":2.0,"clipped":true,"gaps":true,"#,
    r#""knots":[],"dates":true,"order":null,"values":{"type":"date","decimal":null,"#,
    r#""unit":"","bounds":false,"dotted":true,"years":[1970,1971],"minutes_first":false,"#,
    r#""calendar":["hour","weekday","day","month"],"#,
    r#""min":0.0,"max":400.5,"mean":0.5,"integers":false,"missing_count":3}},"#,
    r#"{"name":"c","kind":"number","center":1.0,"scale":2.0,"clipped":true,"gaps":true,"#,
    r#""knots":[],"dates":false,"order":null,"values":{"type":"duration","decimal":null,"#,
    r#""unit":"","bounds":false,"dotted":false,"years":null,"minutes_first":true,"#,
    r#""calendar":[],"#,
    r#""min":0.0,"max":60.0,"mean":0.5,"integers":true,"missing_count":3}},"#,
    r#"{"name":"d","kind":"number","center":1.0,"scale":2.0,"clipped":true,"gaps":true,"#,
    r#""knots":[],"dates":false,"order":null,"values":{"type":"binary","decimal":"point","#,
    r#""unit":"","bounds":false,"dotted":false,"years":null,"minutes_first":false,"#,
    r#""calendar":[],"#,
    r#""min":0.0,"max":1.0,"mean":0.5,"integers":true,"missing_count":3}},"#,
    r#"{"name":"e","kind":"words","levels":["AA","Aa"],"spellings":[],"case_sensitive":true},"#,
    r#"{"name":"f","kind":"embedded","levels":["x"],"spellings":[],"case_sensitive":false},"#,
    r#"{"name":"g","kind":"unused","reason":"nested"}]"#,
);

const PASSTHROUGH_JSON: &str = r#"{"as_given":{"width":3,"first_index":1}}"#;

fn format_encoder(matching: &str, columns: &str) -> String {
    format!(r#"{{"matching":{matching},"columns":{columns},"knots":2}}"#)
}

#[test]
fn format_1_json_round_trips_unchanged() {
    for json in [
        format_encoder(PASSTHROUGH_JSON, "[]"),
        format_encoder(r#""array""#, COLUMNS_JSON),
        format_encoder(r#""table""#, COLUMNS_JSON),
        format_encoder(r#"{"headless":{"width":9,"label":2}}"#, COLUMNS_JSON),
    ] {
        let encoder: Encoder = serde_json::from_str(&json).unwrap();
        assert_eq!(serde_json::to_string(&encoder).unwrap(), json);
    }
}

#[test]
fn format_2_json_round_trips_unchanged() {
    for json in [
        format_encoder(r#"{"as_given":{"width":3,"first_index":0,"adaptive_base":true}}"#, "[]"),
        format_encoder(r#""table""#, FORMAT_2_COLUMNS_JSON)
            .replace(r#""knots":2}"#, r#""knots":2,"missing_values":["-999","unknown"]}"#),
    ] {
        let encoder: Encoder = serde_json::from_str(&json).unwrap();
        assert_eq!(serde_json::to_string(&encoder).unwrap(), json);
    }
}

#[test]
fn format_2_keys_have_their_meaning() {
    let json = format_encoder(r#""table""#, FORMAT_2_COLUMNS_JSON);
    let encoder: Encoder = serde_json::from_str(&json).unwrap();
    let codings: Vec<_> = encoder.columns().iter().map(|column| &column.coding).collect();
    let [
        Coding::Number(number),
        Coding::Number(date),
        Coding::Number(duration),
        Coding::Number(binary),
        Coding::Words { levels: exact_levels, .. },
        Coding::Embedded { levels, .. },
        _,
    ] = codings[..]
    else {
        panic!("unexpected codings: {codings:?}");
    };
    assert_eq!(
        number.to_string(),
        "numeric, in kg, decimal comma, with limits such as <5, with 3 missing values"
    );
    let summary = number.summary.unwrap();
    assert_eq!(
        (summary.min, summary.max, summary.mean, summary.is_integer),
        (0.0, 9.5, 0.5, false)
    );
    assert_eq!((date.format.is_dotted, date.format.year_range), (true, Some([1970, 1971])));
    assert_eq!(
        date.calendar,
        [CalendarField::Hour, CalendarField::Weekday, CalendarField::Day, CalendarField::Month]
    );
    assert_eq!(
        (duration.format.kind, duration.format.is_minutes_first),
        (ValueKind::Duration, true)
    );
    assert_eq!(
        (binary.format.kind, binary.format.decimal),
        (ValueKind::Binary, Some(Decimal::Point))
    );
    assert_eq!(
        [exact_levels.rule(), levels.rule()],
        [SpellingRule::CaseSensitive, SpellingRule::Lenient]
    );
}

#[test]
fn each_validation_check_has_a_specific_message() {
    let replace_text = |pattern, replacement| {
        format_encoder(r#""table""#, &COLUMNS_JSON.replace(pattern, replacement))
    };
    for (json, expected) in [
        (replace_text("[0.0,1.0]", "[0.0]"), r#"`knots` of column "a" must have 0 or at least 2"#),
        (
            replace_text("[0.0,1.0]", "[1.0,1.0]"),
            r#"`knots` of column "a" must be strictly increasing"#,
        ),
        (replace_text(r#"["x"]"#, "[]"), r#"`levels` of column "d" must not be empty"#),
        (format_encoder(r#""table""#, "[]"), "`columns` must not be empty"),
        (format_encoder(PASSTHROUGH_JSON, COLUMNS_JSON), "`columns` must be empty"),
    ] {
        let message = serde_json::from_str::<Encoder>(&json).unwrap_err().to_string();
        assert!(message.contains(expected), "{message:?} does not contain {expected:?}");
    }
}
