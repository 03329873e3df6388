//! Numbers as people write them, with either decimal mark and with thousands set apart.

use super::Flaw;
use crate::decimal::Decimal;

/// What stands before the fraction. The other mark may then set thousands apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mark {
    Point,
    Comma,
}

/// Reads one column. The first value that is legal with only one mark settles it for the rest.
#[derive(Debug)]
pub struct Numbers {
    mark: Option<Mark>,
    given: bool,
    /// Semicolons between fields suggest a country where `1.234` is over a thousand.
    doubt_points: bool,
}

/// Why text is not a [`Decimal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Syntax,
    TooManyDigits,
}

impl From<Unreadable> for Flaw {
    fn from(cause: Unreadable) -> Self {
        Self::bad(match cause {
            Unreadable::Syntax => "is not a number".into(),
            Unreadable::TooManyDigits => {
                format!("needs more than the limit of {} digits", Decimal::DIGITS)
            }
        })
    }
}

impl Numbers {
    pub fn new(mark: Option<Mark>, doubt_points: bool) -> Self {
        Self { mark, given: mark.is_some(), doubt_points }
    }

    pub fn parse(&mut self, text: &str) -> Result<Decimal, Flaw> {
        if !text.bytes().any(|byte| matches!(byte, b'.' | b',')) {
            return Ok(parse(text, Mark::Point)?);
        }
        if let Some(mark) = self.mark {
            let other = if mark == Mark::Point { Mark::Comma } else { Mark::Point };
            return parse(text, mark).map_err(|cause| match parse(text, other) {
                Ok(_) if cause == Unreadable::Syntax && self.given => {
                    Flaw::bad("does not have the decimal mark given by `--decimal`")
                }
                Ok(_) if cause == Unreadable::Syntax => Flaw::ambiguous(
                    "does not have the same decimal mark as the rows above; say which is right \
                     with `--decimal point` or `--decimal comma`",
                ),
                _ => cause.into(),
            });
        }
        let (number, mark) = match (parse(text, Mark::Point), parse(text, Mark::Comma)) {
            (Ok(point), Ok(comma)) if self.doubt_points || text.contains(',') => {
                return Err(Flaw::ambiguous(format!(
                    "could be {point} or {comma}; say which with `--decimal point` or \
                     `--decimal comma`"
                )));
            }
            (Ok(number), _) => (number, Mark::Point),
            (_, Ok(number)) => (number, Mark::Comma),
            (Err(Unreadable::Syntax), Err(cause)) | (Err(cause), _) => return Err(cause.into()),
        };
        self.mark = Some(mark);
        Ok(number)
    }
}

/// A sign, digits that may be in groups of three, a fraction and an exponent.
pub fn parse(text: &str, mark: Mark) -> Result<Decimal, Unreadable> {
    if let Ok(integer) = text.parse::<i64>() {
        return Decimal::new(integer.into(), 0).ok_or(Unreadable::TooManyDigits);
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
    let mut digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
    digits
        .try_fold(0_i128, |units, digit| units.checked_mul(10)?.checked_add((digit - b'0').into()))
        .and_then(|units| {
            Decimal::new(sign * units, i32::from(exponent) - i32::try_from(fraction.len()).ok()?)
        })
        .ok_or(Unreadable::TooManyDigits)
}
