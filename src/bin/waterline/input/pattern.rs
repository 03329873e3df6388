//! `--time-format`: a `strptime` pattern, with checks for the mistakes that `strptime` lets through.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};

use super::Flaw;
use super::zone::{EPOCH, Local};

/// A literal `%` is hidden as NUL, which no argument can contain.
const SHORTHANDS: [(&str, &str); 6] = [
    ("%%", "%\0"),
    ("%C%y", "%Y"),
    ("%F", "%Y-%m-%d"),
    ("%D", "%m/%d/%y"),
    ("%T", "%H:%M:%S"),
    ("%R", "%H:%M"),
];

/// The parts of a time, and the directives that give each.
const PARTS: [(&str, &str); 6] = [
    ("year", "YyCFD"),
    ("month", "mbBhFD"),
    ("day", "deFD"),
    ("hour", "HkIlTR"),
    ("minute", "MTR"),
    ("second", "ST"),
];

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    /// The same with `%I` for `%H`, if it has both `%H` and `%p`.
    twelve_hours: Option<String>,
    /// Each run of digits, with a character for each: `^` for the first of a number, `-` if that
    /// number is not padded, and `0` for the others. `%Y-%m%d` has `0000` and `^0^0`.
    runs: Vec<String>,
}

pub fn parse(pattern: &str) -> Result<Pattern, String> {
    let long =
        SHORTHANDS.iter().fold(pattern.to_owned(), |text, (from, to)| text.replace(from, to));
    let (mut letters, mut twelve_hours, mut digits) = (String::new(), String::new(), String::new());
    let mut flags = None::<String>;
    for c in long.chars() {
        let hour = flags.is_some() && matches!(c, 'H' | 'k');
        twelve_hours.push(if hour { 'I' } else { c });
        match (&mut flags, c) {
            (None, '%') => flags = Some(String::new()),
            (None, _) => digits.push(if c.is_ascii_digit() { '0' } else { ' ' }),
            (Some(flags), '0'..='9' | '_' | '-' | '^' | '#' | '.' | ':') => flags.push(c),
            (Some(_), _) => {
                letters.push(c);
                digits += digits_of(&flags.take().unwrap_or_default(), c);
            }
        }
    }
    let count = |any_of: &str| letters.matches(|c| any_of.contains(c)).count();
    Err(if letters.is_empty() {
        "use strptime's directives, as in '%Y-%m-%d %H:%M:%S'".into()
    } else if let Some((part, _)) = PARTS.iter().find(|(_, given_by)| count(given_by) > 1) {
        format!("it gives the {part} twice; use each once, as in '%Y-%m-%d %H:%M:%S'")
    } else if count("Il") > 0 && count("pP") == 0 {
        "a 12-hour clock needs %p for AM or PM; use %H for hours from 0 to 23".into()
    } else if count("Z") > 0 {
        "%Z cannot be read, since zones share their abbreviations; write the letters themselves, \
         and name the zone with `--timezone`"
            .into()
    } else if count("YyFDGgs") == 0 {
        "it has no year (%Y or %y); times need a whole date, so add one to the log".into()
    } else {
        let both_clocks = count("Hk") > 0 && count("pP") > 0;
        return Ok(Pattern {
            text: long.replace('\0', "%"),
            twelve_hours: both_clocks.then(|| twelve_hours.replace('\0', "%")),
            runs: digits.split_whitespace().map(String::from).collect(),
        });
    })
}

fn digits_of(flags: &str, directive: char) -> &'static str {
    match (directive, flags) {
        ('Y' | 'G', _) => "0000",
        ('j', _) => "^00",
        ('m' | 'd' | 'e' | 'H' | 'k' | 'I' | 'l' | 'M' | 'S', "-") => "-0",
        _ if "ygmdeHkIlMSUVW".contains(directive) => "^0",
        ('f' | 'N' | 's' | 'u' | 'w', "") => "0",
        ('z', ":") => " 0 0",
        ('f' | 'z', _) => " 0",
        _ => " ",
    }
}

impl Pattern {
    /// jiff's own conversions would drop the fraction after `%s`, and guess at a repeated hour.
    pub fn read(&self, text: &str) -> Result<Local, Flaw> {
        let mismatch = |error| Flaw::bad(format!("does not fit `--time-format`: {error}"));
        let (parsed, as_24_hours) =
            match self.twelve_hours.as_ref().map(|it| strtime::parse(it, text)) {
                Some(Ok(parsed)) => (parsed, false),
                refused => (strtime::parse(&self.text, text).map_err(mismatch)?, refused.is_some()),
            };
        let short = |year: i16| (0..100).contains(&year) && !text.contains(&format!("{year:04}"));
        // `%I` refuses only 0 and 13 to 23, so `strptime` has made this hour of 13 AM or later.
        if as_24_hours && matches!(parsed.hour(), Some(1..12)) {
            return Err(Flaw::bad("has AM with an hour after noon"));
        } else if self.has_another_reading(&parsed, text) {
            return Err(Flaw::bad(
                "can be read two ways by `--time-format`; numbers with nothing between them need \
                 their leading zeros",
            ));
        } else if parsed.year().is_some_and(short) {
            return Err(Flaw::bad("has a year of two digits; in `--time-format` that is %y"));
        } else if contradicts_itself(&parsed) {
            return Err(Flaw::bad("gives its date or time twice, and the two disagree"));
        }
        let zone = parsed.iana_time_zone().map(TimeZone::get).transpose().map_err(mismatch)?;
        if zone.is_some() && parsed.offset().is_some() {
            parsed.to_zoned_datetime().map_err(mismatch)?;
        }
        let mut offset = parsed.offset().map(Offset::seconds);
        let nanos = if let Some(whole) = parsed.timestamp() {
            let sign = if whole.as_second() < 0 || text.starts_with("-0") { -1 } else { 1 };
            let fraction = sign * i128::from(parsed.subsec_nanosecond().unwrap_or(0));
            offset = Some(0);
            whole.as_nanosecond() + fraction
        } else {
            parsed.to_datetime().map_err(mismatch)?.duration_since(EPOCH).as_nanos()
        };
        let (millis, date_only) = (nanos.div_euclid(1_000_000) as i64, parsed.hour().is_none());
        Ok(Local { millis, date_only, offset, zone })
    }

    /// `strptime` takes as many digits as there are, so with `%H%M` it reads 130 as 13:00. Where a
    /// run of digits is short, any of its numbers may have lost a zero.
    fn has_another_reading(&self, parsed: &BrokenDownTime, text: &str) -> bool {
        let found =
            text.as_bytes().split(|byte| !byte.is_ascii_digit()).filter(|it| !it.is_empty());
        let mut short =
            self.runs.iter().zip(found).filter(|(run, found)| run.len() > found.len().max(2));
        short.any(|(run, found)| {
            let start = found.as_ptr().addr() - text.as_ptr().addr();
            let mark = if run.contains('-') { '-' } else { '^' };
            run[..found.len()].match_indices(mark).any(|(place, _)| {
                let (before, after) = text.split_at(start + place);
                let other = DateTime::strptime(&self.text, format!("{before}0{after}"));
                other.is_ok_and(|other| parsed.to_datetime().is_ok_and(|time| time != other))
            })
        })
    }
}

/// jiff checks a weekday against the date. Of anything else that is given twice, it ignores one.
fn contradicts_itself(parsed: &BrokenDownTime) -> bool {
    let counted = [
        ("%j", parsed.day_of_year()),
        ("%V", parsed.iso_week().map(i16::from)),
        ("%U", parsed.sunday_based_week().map(i16::from)),
        ("%W", parsed.monday_based_week().map(i16::from)),
    ];
    let repeats = parsed.timestamp().is_some() || counted.iter().any(|it| it.1.is_some());
    let Some(Ok(time)) = (repeats && parsed.month().is_some()).then(|| parsed.to_datetime()) else {
        return false;
    };
    let differs = |(directive, given): (&str, Option<i16>)| {
        given.is_some_and(|given| time.strftime(directive).to_string().parse() != Ok(given))
    };
    let apart = parsed.timestamp().map_or(0, |epoch| {
        let offset = parsed.offset().unwrap_or(Offset::UTC);
        time.duration_since(offset.to_datetime(epoch)).as_mins().abs()
    });
    // Without an offset and a time of day, only the date can be compared, and only roughly.
    let slack = if parsed.offset().and(parsed.minute()).is_some() { 0 } else { 48 * 60 };
    apart > slack || counted.into_iter().chain([("%m", parsed.month().map(i16::from))]).any(differs)
}
