use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const LIMIT: i64 = i64::MAX / 1000;
const NANOS_PER_MILLI: i128 = 1_000_000;

/// A point in time: milliseconds since the Unix epoch, within Beam's bounds.
///
/// Arithmetic saturates at [`MIN`](Self::MIN) and [`MAX`](Self::MAX), and a result that falls
/// between two milliseconds rounds down.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
///
/// let noon = Timestamp::from_millis(43_200_000);
/// assert_eq!((noon + Duration::from_secs(90)).to_string(), "1970-01-01T12:01:30.000Z");
/// assert_eq!(noon - Duration::MAX, Timestamp::MIN);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "i64", into = "i64")
)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of time, where every watermark begins.
    pub const MIN: Self = Self(-LIMIT);

    /// The end of time. A watermark here promises that nothing more will come.
    pub const MAX: Self = Self(LIMIT);

    /// The last timestamp of the global window: a day before the end of time, so that a watermark
    /// can still pass it.
    pub const END_OF_GLOBAL_WINDOW: Self = Self(LIMIT - 86_400_000);

    /// The timestamp `millis` after the epoch, saturating at the bounds.
    ///
    /// For a number from outside the program use [`Timestamp::try_from`], which refuses one that is
    /// out of bounds rather than take it for the end of time.
    ///
    /// ```
    /// use waterline::Timestamp;
    ///
    /// assert_eq!(Timestamp::from_millis(i64::MAX), Timestamp::MAX);
    /// assert!(Timestamp::try_from(i64::MAX).is_err());
    /// ```
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        // A branch that is never taken, where two conditional moves would lengthen every chain of
        // arithmetic on timestamps.
        if millis.unsigned_abs() <= LIMIT.unsigned_abs() {
            Self(millis)
        } else {
            Self::bound(millis)
        }
    }

    /// For a number that [`as_millis`](Self::as_millis) gave.
    #[inline]
    pub(crate) const fn from_valid_millis(millis: i64) -> Self {
        debug_assert!(millis.unsigned_abs() <= LIMIT.unsigned_abs());
        Self(millis)
    }

    /// The timestamp `seconds` after the epoch, saturating at the bounds.
    pub const fn from_secs(seconds: i64) -> Self {
        Self::from_millis(seconds.saturating_mul(1000))
    }

    /// The timestamp `micros` after the epoch, rounded down to a millisecond.
    pub const fn from_micros(micros: i64) -> Self {
        Self::from_millis(micros.div_euclid(1000))
    }

    /// The timestamp `nanos` after the epoch, rounded down to a millisecond.
    ///
    /// ```
    /// use waterline::Timestamp;
    ///
    /// let noon = Timestamp::from_secs(1_700_049_600);
    /// assert_eq!(Timestamp::from_micros(1_700_049_600_000_999), noon);
    /// assert_eq!(Timestamp::from_nanos(1_700_049_600_000_999_999), noon);
    /// ```
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos.div_euclid(1_000_000))
    }

    #[cold]
    #[inline(never)]
    const fn bound(beyond: i64) -> Self {
        if beyond < 0 { Self::MIN } else { Self::MAX }
    }

    /// Milliseconds since the epoch.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is, or zero if it is not after it.
    pub fn saturating_duration_since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }

    /// A millisecond earlier, with no check of the bounds: it must be after the start of time.
    #[inline]
    pub(crate) const fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    #[inline]
    fn shifted(self, millis: i128) -> Self {
        Self((i128::from(self.0) + millis).clamp((-LIMIT).into(), LIMIT.into()) as i64)
    }
}

/// A time that lies outside the bounds of [`Timestamp`].
///
/// ```
/// use waterline::{Timestamp, TimestampOutOfRange};
///
/// let nanoseconds = 1_700_000_000_000_000_000_i64;
/// let error: TimestampOutOfRange = Timestamp::try_from(nanoseconds).unwrap_err();
/// assert!(error.to_string().contains("check the unit"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{millis} ms from the epoch is out of range; timestamps are milliseconds within ±{LIMIT}, \
     so check the unit"
)]
pub struct TimestampOutOfRange {
    millis: i128,
}

#[inline]
fn checked(millis: i128) -> Result<Timestamp, TimestampOutOfRange> {
    match i64::try_from(millis) {
        Ok(millis) if (-LIMIT..=LIMIT).contains(&millis) => Ok(Timestamp(millis)),
        _ => Err(TimestampOutOfRange { millis }),
    }
}

impl TryFrom<i64> for Timestamp {
    type Error = TimestampOutOfRange;

    #[inline]
    fn try_from(millis: i64) -> Result<Self, Self::Error> {
        checked(millis.into())
    }
}

impl From<Timestamp> for i64 {
    fn from(time: Timestamp) -> Self {
        time.0
    }
}

impl TryFrom<SystemTime> for Timestamp {
    type Error = TimestampOutOfRange;

    fn try_from(time: SystemTime) -> Result<Self, Self::Error> {
        checked(match time.duration_since(UNIX_EPOCH) {
            Ok(after) => millis_down(after),
            Err(before) => -millis_up(before.duration()),
        })
    }
}

/// Fails only on a platform whose `SystemTime` is narrower than a timestamp.
impl TryFrom<Timestamp> for SystemTime {
    type Error = TimestampOutOfRange;

    fn try_from(time: Timestamp) -> Result<Self, Self::Error> {
        let distance = Duration::from_millis(time.0.unsigned_abs());
        let converted = if time.0 < 0 {
            UNIX_EPOCH.checked_sub(distance)
        } else {
            UNIX_EPOCH.checked_add(distance)
        };
        converted.ok_or(TimestampOutOfRange { millis: time.0.into() })
    }
}

fn millis_down(duration: Duration) -> i128 {
    duration.as_millis() as i128
}

fn millis_up(duration: Duration) -> i128 {
    millis_down(duration) + i128::from(i128::from(duration.subsec_nanos()) % NANOS_PER_MILLI != 0)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        self.shifted(millis_down(duration))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        self.shifted(-millis_up(duration))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finer_units_round_down_on_both_sides_of_the_epoch() {
        let half = Duration::from_micros(1500);
        assert_eq!(Timestamp::try_from(UNIX_EPOCH + half), Ok(Timestamp(1)));
        assert_eq!(Timestamp::try_from(UNIX_EPOCH - half), Ok(Timestamp(-2)));
        assert_eq!([1500, -1500].map(Timestamp::from_micros), [1, -2].map(Timestamp));
        assert_eq!([999_999, -1].map(Timestamp::from_nanos), [0, -1].map(Timestamp));
        assert_eq!(Timestamp(10) + half, Timestamp(11));
        assert_eq!(Timestamp(10) - half, Timestamp(8));
    }

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Timestamp::from_secs(i64::MAX), Timestamp::MAX);
        assert_eq!(Timestamp::from_micros(i64::MIN), Timestamp::MIN);
        assert_eq!(Timestamp::MIN + Duration::MAX, Timestamp::MAX);
        assert_eq!(Timestamp::MAX - Duration::MAX, Timestamp::MIN);
        assert_eq!(Timestamp(1).saturating_duration_since(Timestamp(5)), Duration::ZERO);
        let all = Timestamp::MAX.saturating_duration_since(Timestamp::MIN);
        assert_eq!(Timestamp::MIN + all, Timestamp::MAX);
    }

    #[test]
    fn system_time_round_trips() {
        for millis in [-86_400_001, -1, 0, 1_357_035_300_000] {
            let system = SystemTime::try_from(Timestamp(millis)).unwrap();
            assert_eq!(Timestamp::try_from(system), Ok(Timestamp(millis)));
        }
    }
}
