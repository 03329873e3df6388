//! Numbers as people write them, with either decimal mark and with thousands set apart.

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};

use super::Flaw;
use crate::decimal::Decimal;
use crate::limits::DIGITS;

/// What stands before the fraction. The other mark may then set thousands apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Mark {
    Point,
    Comma,
}

/// Why text is not a [`Decimal`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("is not a number")]
    Syntax,
    #[error("needs more than the limit of {DIGITS} digits")]
    TooManyDigits,
}

/// Whether `text` is empty, or what R, pandas, a database or a spreadsheet writes for no value.
pub fn is_missing(text: &str) -> bool {
    const MARKERS: [&str; 7] = ["NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None"];
    matches!(text, "" | "\\N") || MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text))
}

/// A number that fits a word and is only digits, with perhaps a minus sign and the decimal `mark`.
#[inline(always)]
pub fn plain(text: &[u8], mark: Option<Mark>) -> Option<Decimal> {
    let (sign, text) = match text {
        [b'-', rest @ ..] => (-1, rest),
        _ => (1, text),
    };
    // 19 digits cannot overflow a `u64`.
    if !matches!(text, [b'0'..=b'9', ..]) || text.len() > 19 {
        return None;
    }
    let (mut units, mut scale) = (0_u64, None);
    for (index, &byte) in text.iter().enumerate() {
        match (byte, mark) {
            (b'0'..=b'9', _) => units = units * 10 + u64::from(byte - b'0'),
            (b'.', Some(Mark::Point)) | (b',', Some(Mark::Comma)) if scale.is_none() => {
                scale = Some((text.len() - index - 1) as u8);
            }
            _ => return None,
        }
    }
    Some(Decimal::Small(sign * i64::try_from(units).ok()?, scale.unwrap_or(0)))
}

/// Reads a value of a column. Unless a mark is `given`, the first value that is legal with only one
/// has `settled` it. `semicolons` between fields suggest a country where `1.234` is over a thousand.
pub fn amount(
    text: &str,
    given: Option<Mark>,
    settled: &mut Option<Mark>,
    semicolons: bool,
) -> Result<Decimal, Flaw> {
    const WAY_OUT: &str = "say which with `--decimal point` or `--decimal comma`";
    if !text.bytes().any(|byte| matches!(byte, b'.' | b',')) {
        return parse(text, Mark::Point).map_err(Flaw::bad);
    }
    if let Some(mark) = given.or(*settled) {
        let other = if mark == Mark::Point { Mark::Comma } else { Mark::Point };
        return parse(text, mark).map_err(|cause| match (cause, parse(text, other), given) {
            (Unreadable::Syntax, Ok(_), Some(_)) => {
                Flaw::bad("does not have the decimal mark given by `--decimal`")
            }
            (Unreadable::Syntax, Ok(_), None) => Flaw::ambiguous(format!(
                "does not have the same decimal mark as the rows above; {WAY_OUT}"
            )),
            _ => Flaw::bad(cause),
        });
    }
    let (number, mark) = match (parse(text, Mark::Point), parse(text, Mark::Comma)) {
        (Ok(point), Ok(comma)) if semicolons || text.contains(',') => {
            return Err(Flaw::ambiguous(format!("could be {point} or {comma}; {WAY_OUT}")));
        }
        (Ok(number), _) => (number, Mark::Point),
        (_, Ok(number)) => (number, Mark::Comma),
        (Err(Unreadable::Syntax), Err(cause)) | (Err(cause), _) => return Err(Flaw::bad(cause)),
    };
    *settled = Some(mark);
    Ok(number)
}

/// A sign, digits that may be in groups of three, a fraction and an exponent.
pub fn parse(text: &str, mark: Mark) -> Result<Decimal, Unreadable> {
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(Decimal::Small(integer, 0));
    }
    let (point, thousands) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let (sign, text) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (text, exponent) = match text.split_once(['e', 'E']) {
        Some((text, exponent)) => (text, exponent.parse::<i16>().or(Err(Unreadable::Syntax))?),
        None => (text, 0),
    };
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let grouped = || {
        let separators = [thousands, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
        let separator = whole.chars().find(|c| separators.contains(c))?;
        let (first, rest) = whole.split_once(separator)?;
        let first_fits = (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0');
        Some(first_fits && rest.split(separator).all(|group| group.len() == 3 && digits(group)))
    };
    let legal = digits(fraction) && (digits(whole) || grouped() == Some(true));
    if !legal || whole.len() + fraction.len() == 0 {
        return Err(Unreadable::Syntax);
    }
    let fraction = fraction.trim_end_matches('0');
    let scale = fraction.len() as i64 - i64::from(exponent);
    let digits = || whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
    let add = |units: i64, digit: u8| units.checked_mul(10)?.checked_add((digit - b'0').into());
    match (digits().try_fold(0, add), u8::try_from(scale)) {
        (Some(0), _) => return Ok(Decimal::Small(0, 0)),
        (Some(units), Ok(scale)) => return Ok(Decimal::Small(sign * units, scale)),
        _ => {}
    }
    let digits: String = digits().skip_while(|&digit| digit == b'0').map(char::from).collect();
    if scale.max(digits.len() as i64 - scale.min(0)) > DIGITS {
        return Err(Unreadable::TooManyDigits);
    }
    let big = BigDecimal::new(digits.parse().or(Err(Unreadable::Syntax))?, scale);
    Ok(Decimal::Big(Box::new(big * sign)))
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_plain_number_is_what_any_other_would_be(text in "-?[0-9]{0,20}[.,]?[0-9]{0,4}[.,]?") {
        for mark in [None, Some(Mark::Point), Some(Mark::Comma)] {
            if let Some(number) = plain(text.as_bytes(), mark) {
                let slowly = amount(&text, mark, &mut None, false).unwrap();
                assert_eq!(number.to_string(), slowly.to_string());
            }
        }
    }
}
