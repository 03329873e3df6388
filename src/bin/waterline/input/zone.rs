//! From what clocks show to the instant at which they show it.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use waterline::Timestamp;

use super::{Flaw, calendar};

pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RepeatedHour {
    Earlier,
    Later,
}

pub fn parse(text: &str) -> Result<TimeZone, String> {
    match calendar::parse_offset(text).map(Offset::from_seconds) {
        Some(Ok(offset)) => Ok(TimeZone::fixed(offset)),
        _ => TimeZone::get(text).map_err(|_| {
            "use an IANA name such as America/New_York, or an offset such as +02:00".into()
        }),
    }
}

/// A time on the clocks, with what it says of its own offset and zone.
pub struct Local {
    /// Since `EPOCH` on those clocks.
    pub millis: i64,
    pub date_only: bool,
    /// In seconds.
    pub offset: Option<i32>,
    pub zone: Option<TimeZone>,
}

impl Local {
    /// `zone` is for a time that has neither of its own.
    #[inline]
    pub fn instant(
        &self,
        zone: Option<&TimeZone>,
        repeated: Option<RepeatedHour>,
    ) -> Result<Timestamp, Flaw> {
        let offset = match (self.offset, self.zone.as_ref().or(zone)) {
            (None, Some(zone)) => self.offset_in(zone, repeated)?.seconds(),
            _ => self.offset.unwrap_or(0),
        };
        Ok(Timestamp::from_millis(self.millis - i64::from(offset) * 1000))
    }

    fn offset_in(&self, zone: &TimeZone, repeated: Option<RepeatedHour>) -> Result<Offset, Flaw> {
        use AmbiguousOffset::{Fold, Gap, Unambiguous};
        let local = EPOCH.saturating_add(jiff::SignedDuration::from_millis(self.millis));
        match (zone.to_ambiguous_timestamp(local).offset(), repeated) {
            (Unambiguous { offset }, _)
            | (Fold { before: offset, .. }, Some(RepeatedHour::Earlier))
            | (Fold { after: offset, .. }, Some(RepeatedHour::Later)) => Ok(offset),
            // A day starts at its first instant, also where midnight is skipped or repeated.
            (Fold { before, .. } | Gap { before, .. }, _) if self.date_only => Ok(before),
            (Fold { .. }, None) => Err(Flaw::ambiguous(
                "happens twice in that zone, as the clocks go back; say which with \
                 `--repeated-hour earlier` or `--repeated-hour later`",
            )),
            (Gap { .. }, _) => Err(Flaw::bad(
                "never happens in that zone, as the clocks go forward; check `--timezone`",
            )),
        }
    }
}
