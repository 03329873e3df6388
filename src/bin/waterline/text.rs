//! Values as text for people.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use jiff::fmt::friendly::{Spacing, SpanPrinter};
use jiff::{SignedDuration, Span, SpanRound, Unit};
use waterline::Timestamp;

/// A control code, or a mark that breaks or reorders a line.
pub fn unsafe_to_print(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with what is unsafe to print spelled out as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if unsafe_to_print(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// Whether a spreadsheet needs an apostrophe before `text` not to take it for a formula. Text that
/// already has some gets one more, so that two keys never come out the same.
pub fn needs_apostrophe(text: &str) -> bool {
    let negative_number = text.strip_prefix('-').is_some_and(|rest| {
        !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    });
    let start = text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace() || c.is_control());
    !negative_number && start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// `text` in the quotes of CSV, if they are `needed`.
pub fn quoted(text: Cow<'_, str>, needed: bool) -> Cow<'_, str> {
    if needed { format!("\"{}\"", text.replace('"', "\"\"")).into() } else { text }
}

/// `word` as a shell needs it.
pub fn shell_quoted(word: &str) -> String {
    // No argument can hold a NUL, so such a word cannot be typed in any case.
    shlex::try_quote(word).unwrap_or(word.into()).into_owned()
}

/// The start of `text`, if all of it would swamp a message.
pub fn shortened(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(120) {
        Some((cut, _)) => format!("{}…", &text[..cut]).into(),
        None => text.into(),
    }
}

/// The first of `names`, if all of them would swamp a message.
pub fn first_of(mut names: impl Iterator<Item: fmt::Display>, separator: &str) -> String {
    let first = names.by_ref().take(20).join(separator);
    if names.next().is_some() { first + separator + "..." } else { first }
}

/// 1234, but 12,345.
pub fn grouped(count: u64) -> String {
    let mut digits = count.to_string();
    if digits.len() > 4 {
        (1..=digits.len() - 3).rev().step_by(3).for_each(|at| digits.insert(at, ','));
    }
    digits
}

/// "1 row", "2 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// As [`counted`] in plain digits, for whoever searches a job's log for them.
pub fn plainly_counted(count: u64, noun: &str) -> String {
    counted(count, noun).replace(',', "")
}

/// `part / whole`, or zero of nothing.
pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A share with two decimals, and more where it would otherwise look like none.
pub fn percent(share: f64) -> String {
    let decimals = if share > 0.0 { (-share.log10().floor() - 1.0).max(2.0) } else { 2.0 };
    format!("{:.*}%", decimals as usize, share * 100.0)
}

/// A duration as the flags take it: `1h30m`.
pub fn duration(duration: Duration) -> String {
    const PRINTER: SpanPrinter = SpanPrinter::new().spacing(Spacing::None);
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    let in_days = SpanRound::new().largest(Unit::Day).days_are_24_hours();
    match Span::try_from(signed).and_then(|span| span.round(in_days)) {
        Ok(span) => PRINTER.span_to_string(&span),
        // Over 20,000 years, which only absurd times are apart.
        Err(_) => PRINTER.duration_to_string(&signed),
    }
}

/// Displays as RFC 3339 in UTC, with milliseconds only if there are any.
#[derive(Clone, Copy, Debug)]
pub struct Utc(pub Timestamp);

impl fmt::Display for Utc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        match jiff::Timestamp::from_millisecond(millis) {
            Ok(time) if millis % 1000 == 0 => write!(f, "{time}"),
            Ok(time) => write!(f, "{time:.3}"),
            // From the last day of 9999 on. The bounds of time display with their names, which we leave out.
            Err(_) => {
                let named = self.0.to_string().replace(".000Z", "Z");
                f.write_str(named.split(' ').next().unwrap_or_default())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_people_expect() {
        assert_eq!(printable("a\x1b[31m\n\u{9b}\u{202e}é"), r"a\u{1b}[31m\n\u{9b}\u{202e}é");
        assert_eq!(counted(1_002_003, "row"), "1,002,003 rows");
        assert_eq!([0.0, 0.5, 0.000_003_1].map(percent), ["0.00%", "50.00%", "0.00031%"]);
        assert_eq!(duration(Duration::from_millis(90_060_005)), "1d1h1m5ms");
        assert_eq!(Utc(Timestamp::from_millis(-1)).to_string(), "1969-12-31T23:59:59.999Z");
        let last_second = Timestamp::from_millis(253_402_300_799_000);
        assert_eq!(Utc(last_second).to_string(), "9999-12-31T23:59:59Z");
        assert_eq!(Utc(Timestamp::MAX).to_string(), "294247-01-10T04:00:54.775Z");
    }
}
