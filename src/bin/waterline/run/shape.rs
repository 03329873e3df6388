//! The value of `--window`.

use std::time::Duration;

use jiff::ToSpan;
use jiff::tz::TimeZone;
use waterline::Timestamp;
use waterline::window::{Calendar, Sessions, Sliding, Tumbling};

use crate::failure::{Failure, Result};
use crate::millis::DAY;
use crate::{flags, text};

/// The windows to count in, known to be possible.
#[derive(Clone, Debug)]
pub struct Shape {
    pub assigner: Kind,
    pub name: String,
    /// Whether a length or the offset has a fraction of a second.
    pub millis: bool,
    /// From the start of one tumbling or sliding window to that of the next.
    step: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Tumbling(Tumbling),
    Sliding(Sliding),
    Sessions(Sessions),
    Calendar(Calendar, jiff::Span),
}

pub fn parse(text: &str) -> Result<Shape, String> {
    const FORMS: &str = "use tumbling:SIZE, sliding:SIZE/SLIDE or session:GAP, as in sliding:2h/30m, \
                         or calendar:day, calendar:week or calendar:month";
    let lower = text.to_ascii_lowercase();
    let (kind, rest) = lower.split_once(':').ok_or(FORMS)?;
    let periods = [("day", 1.day()), ("week", 1.week()), ("month", 1.month())];
    let period = periods.into_iter().find(|period| period.0 == rest).map(|period| period.1);
    let lengths = rest.split('/').filter(|_| kind != "calendar").map(flags::duration);
    let lengths = lengths.collect::<Result<Vec<_>, _>>()?;
    let assigner = match (kind, &lengths[..], period) {
        ("tumbling", &[size], _) => Tumbling::new(size).map(Kind::Tumbling),
        ("sliding", &[size, slide], _) => Sliding::new(size, slide).map(Kind::Sliding),
        ("session", &[gap], _) => Sessions::new(gap).map(Kind::Sessions),
        ("calendar", _, Some(period)) => {
            Calendar::new(period, TimeZone::UTC).map(|it| Kind::Calendar(it, period))
        }
        _ => return Err(FORMS.into()),
    };
    let names: Vec<_> = lengths.iter().copied().map(text::duration).collect();
    Ok(Shape {
        assigner: assigner.map_err(|error| error.to_string())?,
        step: lengths.last().copied().filter(|_| kind != "session"),
        name: if period.is_some() { lower } else { format!("{kind}:{}", names.join("/")) },
        millis: lengths.iter().any(|length| length.subsec_millis() > 0),
    })
}

impl Shape {
    pub fn is_sessions(&self) -> bool {
        matches!(self.assigner, Kind::Sessions(_))
    }

    /// What to say if the windows, which are counted in UTC, look as if they should follow the clocks
    /// of `zone`, and do not at some time of this year.
    pub fn misalignment(&self, zone: &TimeZone) -> Option<String> {
        let (step, day) = (self.step?.as_millis() as i64, DAY as i64);
        if day % step != 0 && step % day != 0 {
            return None;
        }
        let seasons = [0, 183].map(|days| jiff::Timestamp::now() + (24 * days).hours());
        let shifts = seasons.map(|time| -1000 * i64::from(zone.to_offset(time).seconds()));
        let shift = shifts.iter().map(|shift| shift.rem_euclid(step)).find(|&shift| shift != 0)?;
        let is_tumbling = matches!(self.assigner, Kind::Tumbling(_));
        let cure = match step / day {
            1 if is_tumbling => "`--window calendar:day`".into(),
            7 if is_tumbling => "`--window calendar:week`".into(),
            _ => {
                let offset = text::duration(Duration::from_millis(shift.unsigned_abs()));
                let moves = (shifts[0] - shifts[1]) % step != 0;
                let until = if moves { ", for part of the year" } else { "" };
                format!("`--window-offset {offset}`{until}")
            }
        };
        Some(format!(
            "The windows of {} are counted in UTC, whatever `--timezone` is. To follow its clocks, \
             use {cure}.",
            self.name
        ))
    }

    pub fn place(&mut self, offset: Option<Duration>, zone: Option<&TimeZone>) -> Result<()> {
        let Self { assigner, name, millis, .. } = self;
        if let (Kind::Calendar(calendar, period), Some(zone)) = (&mut *assigner, zone) {
            *calendar = Calendar::new(*period, zone.clone()).map_err(Failure::usage)?;
            let fixed = zone.to_fixed_offset().map(|offset| offset.to_string()).unwrap_or_default();
            *name += &format!(" in {}", zone.iana_name().unwrap_or(&fixed));
        }
        let Some(offset) = offset else { return Ok(()) };
        let start = Timestamp::from_millis(0) + offset;
        match assigner {
            Kind::Tumbling(windows) => *windows = windows.aligned_to(start),
            Kind::Sliding(windows) => *windows = windows.aligned_to(start),
            _ => {
                let why =
                    format!("`--window-offset` moves tumbling and sliding windows, not {name}");
                return Err(Failure::Usage(why));
            }
        }
        *name += &format!(" from {}", text::duration(offset));
        *millis |= offset.subsec_millis() > 0;
        Ok(())
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn what_parses_is_printed_so_that_it_parses_again(
        text in r"\PC{0,20}|(tumbling|sliding|session):[0-9]{1,3}(ms|h|d)?(/[0-9]{1,3}(ms|h))?",
    ) {
        if let Ok(shape) = parse(&text) {
            assert_eq!(format!("{:?}", parse(&shape.name).unwrap()), format!("{shape:?}"));
        }
    }
}
