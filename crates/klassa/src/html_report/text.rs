//! Sanitization of untrusted text.

use klassa_metrics::Printable;

/// Escapes control characters and bidirectional overrides, which could hide or reorder later text.
pub fn escape_controls(text: &str) -> String {
    Printable(text).to_string()
}

/// Truncates `text` to `max_length` characters plus an ellipsis, and escapes control characters.
pub fn truncate_text(text: &str, max_length: usize) -> String {
    match text.char_indices().nth(max_length) {
        Some((end_offset, _)) => escape_controls(&text[..end_offset]) + "…",
        None => escape_controls(text),
    }
}
