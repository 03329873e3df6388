//! A generator that finds its own bound.

use std::time::Duration;

use super::histogram::Histogram;
use super::units::{Span, Version};
use super::{Generator, Output, SourceError};
use crate::Timestamp;

/// The half-life of the histogram, counted in events expected beyond the quantile: the fewest that
/// still place it steadily.
const HALF_LIFE: f64 = 8.0;
/// The excess of late events at which the share aimed for is halved.
const PATIENCE: f64 = 32.0;
/// The most excess that is remembered, so that one bad spell is not paid for without end.
const MOST_EXCESS: f64 = 16.0 * PATIENCE;

/// Keeps a given share of events behind the watermark, by moving its bound with the stream.
///
/// The bound is a quantile of recent lateness, that is, of how far events come behind the highest
/// timestamp before them. Lateness can grow faster than any history foretells, so the generator
/// also counts the events that did fall behind, and aims lower until an excess is made good. The
/// share is therefore a long-run average, not a limit on each stretch of the stream.
///
/// It keeps a histogram of under 8 kB and reads no clock, so a replay gives the same watermarks.
///
/// ```
/// use waterline::Timestamp;
/// use waterline::source::{Adaptive, Partitions};
///
/// let now = Timestamp::from_millis(0);
/// let mut source = Partitions::new();
/// let only = source.add(0, Adaptive::new(0.01)?, now)?;
/// let mut late = 0;
/// for n in 0..20_000 {
///     let at = Timestamp::from_millis(10 * n - n * n % 997);
///     late += u32::from(source.event(only, &(), at, now)?.is_late());
///     source.tick(now);
/// }
/// assert!(late <= 250);
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Adaptive {
    #[cfg_attr(not(feature = "serde"), expect(dead_code, reason = "only the saved form has one"))]
    version: Version,
    share: Share,
    limit: Span,
    marks: Marks,
    lateness: Histogram,
    since_fade: u32,
    /// Events that fell behind, less those that the share allows, in billionths of an event.
    excess: u64,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "[Timestamp; 2]", into = "[Timestamp; 2]"))]
struct Marks {
    watermark: Timestamp,
    highest: Timestamp,
}

impl TryFrom<[Timestamp; 2]> for Marks {
    type Error = SourceError;

    fn try_from([watermark, highest]: [Timestamp; 2]) -> Result<Self, SourceError> {
        (watermark <= highest).then_some(Self { watermark, highest }).ok_or_else(|| {
            SourceError::Inconsistent(format!(
                "an adaptive watermark at {watermark} is past its highest event, at {highest}"
            ))
        })
    }
}

impl From<Marks> for [Timestamp; 2] {
    fn from(marks: Marks) -> Self {
        [marks.watermark, marks.highest]
    }
}

/// A share in billionths. Whole numbers come back from any format exactly as they were saved.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "u32", into = "u32"))]
struct Share(u32);

const WHOLE: f64 = 1e9;

impl TryFrom<u32> for Share {
    type Error = SourceError;

    fn try_from(billionths: u32) -> Result<Self, SourceError> {
        match billionths {
            1_000..=500_000_000 => Ok(Self(billionths)),
            _ => Err(SourceError::Share(f64::from(billionths) / WHOLE)),
        }
    }
}

impl From<Share> for u32 {
    fn from(share: Share) -> Self {
        share.0
    }
}

impl Adaptive {
    /// Aims to leave at most `share` of the events behind the watermark: 0.01 for 1%.
    ///
    /// # Errors
    ///
    /// [`SourceError::Share`] unless `share` is from 0.000001 to 0.5.
    pub fn new(share: f64) -> Result<Self, SourceError> {
        let billionths = (share * WHOLE).round() as u32;
        Ok(Self {
            version: Version,
            share: Share::try_from(billionths).map_err(|_| SourceError::Share(share))?,
            limit: Duration::MAX.into(),
            marks: Marks { highest: Timestamp::MIN, watermark: Timestamp::MIN },
            lateness: Histogram::default(),
            since_fade: 0,
            excess: 0,
        })
    }

    /// Never lets the bound grow beyond `limit`, even if more events are then late.
    #[must_use]
    pub fn with_max_bound(self, limit: Duration) -> Self {
        Self { limit: limit.into(), ..self }
    }
}

impl<E: ?Sized> Generator<E> for Adaptive {
    fn on_event(&mut self, _: &E, at: Timestamp, _: Option<Timestamp>, _: &mut Output) {
        self.marks.highest = self.marks.highest.max(at);
        self.lateness.record(self.marks.highest.as_millis().abs_diff(at.as_millis()));

        let share = u64::from(self.share.0);
        let behind = if at < self.marks.watermark { WHOLE as u64 } else { 0 };
        let excess = self.excess.saturating_add(behind).saturating_sub(share);
        self.excess = excess.min((MOST_EXCESS * WHOLE) as u64);

        self.since_fade = self.since_fade.saturating_add(1);
        if u64::from(self.since_fade) * share >= (HALF_LIFE * WHOLE) as u64 {
            self.since_fade = 0;
            self.lateness.fade();
        }
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.on_event(&(), at, now, output);
    }

    /// aim = share / (1 + excess / patience); watermark = max(previous, highest − quantile(aim))
    fn on_tick(&mut self, _: Option<Timestamp>, output: &mut Output) {
        let aim = f64::from(self.share.0) / (WHOLE + self.excess as f64 / PATIENCE);
        let bound = self.lateness.exceeded_by(aim).cast_signed().min(self.limit.millis());
        self.marks.watermark =
            self.marks.watermark.max(Span::clamped(bound).before(self.marks.highest));
        output.emit(self.marks.watermark);
    }
}
