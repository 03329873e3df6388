//! Values that are converted and checked once, so that no event pays for it and no saved state can
//! smuggle in a bad one.

use std::time::Duration;

use crate::Timestamp;

/// A length of time in whole milliseconds, from zero to the length of all time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "i64", into = "i64"))]
pub(super) struct Span(i64);

impl Span {
    pub(super) const ZERO: Self = Self(0);
    const LONGEST: i64 = Timestamp::MAX.as_millis() - Timestamp::MIN.as_millis();

    pub(super) fn clamped(millis: i64) -> Self {
        Self(millis.clamp(0, Self::LONGEST))
    }

    pub(super) fn millis(self) -> i64 {
        self.0
    }

    #[inline]
    pub(super) fn before(self, time: Timestamp) -> Timestamp {
        Timestamp::from_valid_millis((time.as_millis() - self.0).max(Timestamp::MIN.as_millis()))
    }

    #[inline]
    pub(super) fn after(self, time: Timestamp) -> Timestamp {
        Timestamp::from_millis(time.as_millis() + self.0)
    }
}

/// Rounds up: every span here is an allowance, and a shorter one would make a watermark early.
impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self::clamped(duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX))
    }
}

impl From<Span> for i64 {
    fn from(span: Span) -> Self {
        span.0
    }
}

impl TryFrom<i64> for Span {
    type Error = String;

    fn try_from(millis: i64) -> Result<Self, String> {
        Some(Self::clamped(millis)).filter(|span| span.0 == millis).ok_or_else(|| {
            format!("{millis} ms is not a length of time from 0 to {} ms", Self::LONGEST)
        })
    }
}

/// The version of the saved form. It takes no memory, and refuses to load as any other number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "u32", into = "u32"))]
pub(super) struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        let known = u32::from(Self);
        (found == known).then_some(Self).ok_or_else(|| {
            format!(
                "the state was saved in format version {found} and this release reads {known}; \
                 load it with the release that saved it"
            )
        })
    }
}
