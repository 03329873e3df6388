//! Dates and times of day as text, taken apart without deciding what they mean.
//!
//! jiff reads RFC 3339 or one given pattern. The spellings here would take hundreds of patterns, and
//! with even one, reading a web server's log took 30% longer. jiff still has the calendar's rules.

use winnow::ascii::{alpha1, digit1};
use winnow::combinator::{alt, delimited, eof, opt, preceded, terminated};
use winnow::error::EmptyError;
use winnow::stream::AsChar;
use winnow::token::{any, one_of, rest, take, take_till, take_while};
use winnow::{Parser, Result};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&[u8]; 7] = [b"mon", b"tue", b"wed", b"thu", b"fri", b"sat", b"sun"];

/// A date and time as written. Its numbers are not yet known to be in range.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub year: i32,
    /// Month and day; or, unless `month_known`, the two numbers in the order they were written.
    pub month_day: (i32, i32),
    pub month_known: bool,
    /// Days since Monday.
    pub weekday: Option<usize>,
    pub millis_of_day: Option<i32>,
    pub offset_seconds: Option<i32>,
}

/// One pass with no allocation, in which RFC 3339 takes the first branch at every step.
pub fn parse(text: &str) -> Option<Written> {
    let input = &mut text.as_bytes();
    let mut written = match opt(digits::<4, 4>).parse_next(input).ok()? {
        Some(year) => after_year(input, year).ok()?,
        None => year_last(input).ok()?,
    };
    if !input.is_empty() && written.millis_of_day.is_none() {
        let mut time = delimited((one_of(b"Tt _:,"), spaces), time_of_day, spaces);
        written.millis_of_day = Some(time.parse_next(input).ok()?);
    }
    if !input.is_empty() {
        if written.offset_seconds.is_some() {
            return None;
        }
        let seconds = *written.offset_seconds.insert(offset(input).ok()?);
        if !input.is_empty() {
            zone_name(input, seconds).ok()?;
        }
    }
    Some(written)
}

/// The milliseconds of the `09:30:00` or `09:30:00.250` that `text` starts with, and what follows.
#[inline(always)]
pub fn clock(text: &[u8]) -> Option<(i32, &[u8])> {
    let (&[h, hh, b':', m, mm, b':', s, ss], mut rest) = text.split_first_chunk()? else {
        return None;
    };
    let two = |tens: u8, ones: u8, limit: i32| {
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        Some(i32::from(tens) * 10 + i32::from(ones)).filter(|&it| ones < 10 && it < limit)
    };
    let mut millis = ((two(h, hh, 24)? * 60 + two(m, mm, 60)?) * 60 + two(s, ss, 60)?) * 1000;
    if let [b'.', b'0'..=b'9', ..] = rest {
        rest = &rest[1..];
        for unit in [100, 10, 1] {
            let [digit @ b'0'..=b'9', after @ ..] = rest else { break };
            (millis, rest) = (millis + i32::from(digit - b'0') * unit, after);
        }
        while let [b'0'..=b'9', after @ ..] = rest {
            rest = after;
        }
    }
    Some((millis, rest))
}

/// An offset from UTC in seconds, such as `+05:30`.
pub fn parse_offset(text: &str) -> Option<i32> {
    offset.parse(text.as_bytes()).ok()
}

fn after_year(input: &mut &[u8], year: i32) -> Result<Written, EmptyError> {
    let separator = one_of(b"-/.").parse_next(input)?;
    let (month, _, day) =
        (alt((digits::<1, 2>, month)), separator, digits::<1, 2>).parse_next(input)?;
    Ok(Written { year, month_day: (month, day), month_known: true, ..Written::default() })
}

fn year_last(input: &mut &[u8]) -> Result<Written, EmptyError> {
    let weekday = alpha1.verify_map(|name: &[u8]| {
        WEEKDAYS.iter().position(|day| name.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(day)))
    });
    let weekday = opt(terminated(weekday, (opt(b','), spaces))).parse_next(input)?;
    let (month_day, month_known) = match opt(digits::<1, 2>).parse_next(input)? {
        None => ((terminated(month, spaces), digits::<1, 2>).parse_next(input)?, true),
        Some(first) => {
            let named = month.map(|month| ((month, first), true));
            let numbered = digits::<1, 2>.map(|second| ((first, second), false));
            preceded(one_of(b"-/. "), alt((numbered, named))).parse_next(input)?
        }
    };
    let date = Written { month_day, month_known, weekday, ..Written::default() };
    (one_of(b"-/., "), spaces).parse_next(input)?;
    if let Some(year) = opt(digits::<4, 4>).parse_next(input)? {
        return Ok(Written { year, ..date });
    }
    // As C's `ctime`, `date` and git write it: `Mon May  6 10:00:00 2024`.
    let zone = terminated(take_till(1.., b' ').and_then(terminated(offset, eof)), spaces);
    let (millis, offset_seconds, year, ()) =
        (time_of_day, opt(zone), digits::<4, 4>, spaces).parse_next(input)?;
    Ok(Written { year, millis_of_day: Some(millis), offset_seconds, ..date })
}

/// An English month, whole or cut to three letters or more.
fn month(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let name = take_while(3.., AsChar::is_alpha).parse_next(input)?;
    let starts = |month: &&str| {
        month.get(..name.len()).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(name))
    };
    Ok(MONTHS.iter().position(starts).ok_or(EmptyError)? as i32 + 1)
}

fn time_of_day(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let (hour, _, minute) = (digits::<1, 2>, b':', digits::<2, 2>).parse_next(input)?;
    let fraction = digit1.map(|digits: &[u8]| {
        digits
            .iter()
            .zip([100, 10, 1])
            .map(|(digit, millis)| i32::from(digit - b'0') * millis)
            .sum()
    });
    let seconds = opt((b':', digits::<2, 2>, opt(preceded(one_of(b".,"), fraction))));
    let (_, second, fraction) = terminated(seconds, spaces).parse_next(input)?.unwrap_or_default();
    let half_day =
        terminated(alt((one_of(b"Aa").value(0), one_of(b"Pp").value(12))), one_of(b"Mm"));
    let hour = match (opt(half_day).parse_next(input)?, hour, minute, second) {
        (None, 0..24, 0..60, 0..=60) => hour,
        (Some(half_day), 1..=12, 0..60, 0..=60) => hour % 12 + half_day,
        _ => return Err(EmptyError),
    };
    // A leap second stays in its minute, and after all that came before it.
    Ok((hour * 60 + minute) * 60_000 + (second * 1000 + fraction.unwrap_or(0)).min(59_999))
}

fn offset(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let is_utc =
        |name: &[u8]| name.eq_ignore_ascii_case(b"utc") || name.eq_ignore_ascii_case(b"gmt");
    let named = opt(take(3_u8).verify(is_utc)).parse_next(input)?.is_some();
    let sign = match (opt(any).parse_next(input)?, named) {
        (None, true) | (Some(b'Z' | b'z'), false) => return Ok(0),
        (Some(b'+'), _) => 1,
        (Some(b'-'), _) => -1,
        _ => return Err(EmptyError),
    };
    match (digits::<2, 2>, opt(preceded(opt(b':'), digits::<2, 2>))).parse_next(input)? {
        (hours @ 0..24, minutes @ (None | Some(0..60))) => {
            Ok(sign * (hours * 60 + minutes.unwrap_or(0)) * 60)
        }
        _ => Err(EmptyError),
    }
}

/// What Java, JavaScript and Go put after an offset of `seconds`: `[Europe/Paris]`,
/// ` (Central European Time)` or ` CET`. In Go, a zone with no letters is named by its offset, and
/// ` m=+0.001`, from the monotonic clock, may follow. The offset holds even where the writer's rules
/// for the zone differ from ours.
fn zone_name(input: &mut &[u8], seconds: i32) -> Result<(), EmptyError> {
    let enclosed =
        rest.verify(|name: &[u8]| matches!(name, [b'[', .., b']'] | [b' ', b'(', .., b')']));
    let letters = take_while(3.., b'A'..=b'Z')
        .verify(|name: &[u8]| seconds == 0 || !matches!(name, b"UTC" | b"GMT"));
    let go = (b' ', alt((letters.void(), offset.verify(|&it| it == seconds).void())));
    let go = (go, opt((" m=", take_till(0.., b' '))), eof);
    alt((enclosed.void(), go.void())).parse_next(input)
}

/// winnow's `take_while` and `multispace0` are not inlined, which made whole runs 10% slower.
#[inline(always)]
fn digits<const LEAST: usize, const MOST: usize>(input: &mut &[u8]) -> Result<i32, EmptyError> {
    let digits = input.iter().take(MOST).map_while(|byte| char::from(*byte).to_digit(10));
    let (count, sum) = digits.fold((0, 0), |(count, sum), digit| (count + 1, sum * 10 + digit));
    *input = input.get(count..).filter(|_| count >= LEAST).ok_or(EmptyError)?;
    Ok(sum.cast_signed())
}

#[inline(always)]
fn spaces(input: &mut &[u8]) -> Result<(), EmptyError> {
    *input = input.trim_ascii_start();
    Ok(())
}
