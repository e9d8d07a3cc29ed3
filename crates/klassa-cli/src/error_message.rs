//! Error messages, with the library's hints expressed as command-line flags.

use std::error::Error;

use klassa::{DataError, Hint};

/// Maximum character count of a column name in a hint.
const MAX_NAME_LENGTH: usize = 60;

/// Formats `error` and its causes as one line.
pub fn format_error(error: &anyhow::Error) -> String {
    error.chain().map(format_cause).collect::<Vec<_>>().join(": ")
}

fn format_cause(cause: &(dyn Error + 'static)) -> String {
    // `klassa::Error::Data` is transparent, so its `DataError` is not a separate link in the chain.
    let data_error = match cause.downcast_ref() {
        Some(klassa::Error::Data(data_error)) => Some(data_error),
        _ => cause.downcast_ref(),
    };
    match data_error {
        Some(DataError::NeedsSetting { place: location, problem, hint, .. }) => {
            format!("{location}: {problem}; {}", format_hint(hint))
        }
        _ => cause.to_string(),
    }
}

fn format_hint(hint: &Hint) -> String {
    match hint {
        Hint::EnableHeader => "if the first row is a header, pass --header".into(),
        Hint::DisableHeader => "if the first row is data, pass --no-header".into(),
        Hint::SetLayout => "pass --delimiter or --skip to override the detected layout".into(),
        Hint::SetTarget(name) => {
            let prefix: String = name.chars().take(MAX_NAME_LENGTH).collect();
            let ellipsis = if prefix.len() < name.len() { "…" } else { "" };
            format!("to use the last column, pass --target {prefix:?}{ellipsis}")
        }
        Hint::SetDateOrder => "pass --dates day-first or --dates month-first".into(),
        Hint::SetDecimalSeparator => "pass --decimal point or --decimal comma".into(),
        Hint::ConvertUnit => "convert the value, or pass --on-invalid missing".into(),
        Hint::SetMissingValues => {
            "list it in --missing-values, pass --on-invalid missing, or train with the column in --categorical".into()
        }
        Hint::SetCategoricalTarget => "if they are codes, list the target in --categorical".into(),
        Hint::SetIndexBase => "pass --index-base 0 or --index-base 1".into(),
        _ => hint.to_string(),
    }
}
