//! Dates and times of day as text, taken apart without deciding what they mean.
//!
//! jiff reads RFC 3339 or one given pattern. The spellings here would take hundreds of patterns, and
//! with even one, reading a web server's log took 30% longer. jiff still has the calendar's rules.

use winnow::ascii::{Caseless, alpha1, digit1, multispace0};
use winnow::combinator::{alt, delimited, eof, opt, preceded, terminated};
use winnow::error::EmptyError;
use winnow::stream::{AsChar, Range};
use winnow::token::{one_of, rest, take_till, take_while};
use winnow::{Parser, Result};

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: [&[u8]; 7] = [b"mon", b"tue", b"wed", b"thu", b"fri", b"sat", b"sun"];

/// A date and time as written. Its numbers are not yet known to be in range.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written<'a> {
    pub year: i32,
    /// Month and day; or, unless `month_known`, the two numbers in the order they were written.
    pub month_day: (i32, i32),
    pub month_known: bool,
    /// Days since Monday.
    pub weekday: Option<usize>,
    pub millis_of_day: Option<i32>,
    pub offset_seconds: Option<i32>,
    /// A name after the offset, which may be that of a zone.
    pub zone: Option<&'a str>,
}

/// One pass with no allocation, in which RFC 3339 takes the first branch at every step.
pub fn parse(text: &str) -> Option<Written<'_>> {
    let input = &mut text.as_bytes();
    let mut written = alt((year_first, year_last)).parse_next(input).ok()?;
    if !input.is_empty() {
        let mut time = delimited((one_of(b"Tt _:,"), multispace0), time_of_day, multispace0);
        written.millis_of_day = Some(time.parse_next(input).ok()?);
    }
    if !input.is_empty() {
        // `Z` gives the instant, and says nothing of the local offset.
        let local = !matches!(input[0], b'Z' | b'z');
        let seconds = *written.offset_seconds.insert(offset(input).ok()?);
        if !input.is_empty() {
            written.zone = zone_name(input, seconds).ok()?.filter(|_| local);
        }
    }
    Some(written)
}

/// An offset from UTC in seconds, such as `+05:30`.
pub fn parse_offset(text: &str) -> Option<i32> {
    offset.parse(text.as_bytes()).ok()
}

fn year_first<'a>(input: &mut &'a [u8]) -> Result<Written<'a>, EmptyError> {
    let (year, separator) = (digits(4), one_of(b"-/.")).parse_next(input)?;
    let (month, _, day) =
        (alt((digits(1..=2), month)), separator, digits(1..=2)).parse_next(input)?;
    Ok(Written { year, month_day: (month, day), month_known: true, ..Written::default() })
}

fn year_last<'a>(input: &mut &'a [u8]) -> Result<Written<'a>, EmptyError> {
    let weekday = alpha1.verify_map(|name: &[u8]| {
        WEEKDAYS.iter().position(|day| name.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(day)))
    });
    let weekday = opt(terminated(weekday, (opt(b','), multispace0))).parse_next(input)?;
    let first = || terminated(digits(1..=2), one_of(b"-/. "));
    let (month_day, month_known) = alt((
        (first(), digits(1..=2)).map(|numbers| (numbers, false)),
        (first(), month).map(|(day, month)| ((month, day), true)),
        (terminated(month, multispace0), digits(1..=2)).map(|month_day| (month_day, true)),
    ))
    .parse_next(input)?;
    let year = preceded((one_of(b"-/., "), multispace0), digits(4)).parse_next(input)?;
    Ok(Written { year, month_day, month_known, weekday, ..Written::default() })
}

/// An English month, whole or cut to three letters or more.
fn month(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let name = take_while(3.., AsChar::is_alpha).parse_next(input)?;
    let starts =
        |month: &[u8]| month.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    let index = MONTHS.as_bytes().split(|&byte| byte == b' ').position(starts).ok_or(EmptyError)?;
    Ok(index as i32 + 1)
}

fn time_of_day(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let (hour, _, minute) = (digits(1..=2), b':', digits(2)).parse_next(input)?;
    let fraction = digit1.map(|digits: &[u8]| {
        digits
            .iter()
            .zip([100, 10, 1])
            .map(|(digit, millis)| i32::from(digit - b'0') * millis)
            .sum()
    });
    let seconds = opt((b':', digits(2), opt(preceded(one_of(b".,"), fraction))));
    let (_, second, fraction) =
        terminated(seconds, multispace0).parse_next(input)?.unwrap_or_default();
    let half_day = alt((Caseless("am").value(0), Caseless("pm").value(12)));
    let hour = match (opt(half_day).parse_next(input)?, hour, minute, second) {
        (None, 0..24, 0..60, 0..=60) => hour,
        (Some(half_day), 1..=12, 0..60, 0..=60) => hour % 12 + half_day,
        _ => return Err(EmptyError),
    };
    // A leap second stays in its minute, and after all that came before it.
    Ok((hour * 60 + minute) * 60_000 + (second * 1000 + fraction.unwrap_or(0)).min(59_999))
}

fn offset(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let utc = || alt((Caseless("utc"), Caseless("gmt")));
    let sign = alt((b'+'.value(1), b'-'.value(-1)));
    let minutes = opt(preceded(opt(b':'), digits(2))).map(Option::unwrap_or_default);
    let signed = (opt(utc()), sign, digits(2), minutes).verify_map(|(_, sign, hours, minutes)| {
        (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
    });
    alt((one_of(b"Zz").value(0), signed, (utc(), eof).value(0))).parse_next(input)
}

/// What Java, JavaScript and Go put after an offset of `seconds`: `[Europe/Paris]`,
/// ` (Central European Time)` or ` CET`. In Go, a zone with no letters is named by its offset, and
/// ` m=+0.001`, from the monotonic clock, may follow. Abbreviations are shared, so they name no zone.
fn zone_name<'a>(input: &mut &'a [u8], seconds: i32) -> Result<Option<&'a str>, EmptyError> {
    let java = delimited(b'[', take_till(0.., b']'), (b']', eof));
    let javascript = (" (", rest.verify(|name: &[u8]| name.ends_with(b")")));
    let letters = take_while(3.., b'A'..=b'Z')
        .verify(|name: &[u8]| seconds == 0 || !matches!(name, b"UTC" | b"GMT"));
    let go = (b' ', alt((letters.void(), offset.verify(|&it| it == seconds).void())));
    let go = (go, opt((" m=", take_till(0.., b' '))), eof);
    alt((java.map(|name| str::from_utf8(name).ok()), javascript.value(None), go.value(None)))
        .parse_next(input)
}

fn digits<'a>(count: impl Into<Range>) -> impl Parser<&'a [u8], i32, EmptyError> {
    take_while(count, AsChar::is_dec_digit)
        .map(|digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0')))
}
