//! Values as text for people.

use std::borrow::Cow;

/// `text` with control codes, and the marks that reorder a line, spelled out as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_to_print =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if unsafe_to_print(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}
