//! When a window fires, and how long it lives on.

use std::time::Duration;

use super::Window;
use crate::Timestamp;

/// How long a window is kept after it fires, for late events to join. The default is not at all.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::window::{AllowedLateness, IntervalWindow, Phase};
///
/// let ms = Timestamp::from_millis;
/// let window = IntervalWindow::new(ms(0), ms(10))?;
/// let lateness = AllowedLateness::new(Duration::from_millis(5));
/// let phases = [9, 10, 14, 15].map(|watermark| lateness.phase(&window, ms(watermark)));
/// assert_eq!(phases, [Phase::Open, Phase::Late, Phase::Late, Phase::Expired]);
/// # Ok::<(), waterline::window::WindowError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AllowedLateness(i64);

/// Where a window stands under a watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// The watermark has not passed its last timestamp. It fires, on time, when that happens.
    Open,
    /// The watermark has passed it, but within the allowed lateness. Each event fires it late.
    Late,
    /// Its state is freed, and it takes no more events.
    Expired,
}

/// Why a window fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timing {
    /// The watermark passed its last timestamp.
    OnTime,
    /// An event joined it after that.
    Late,
}

impl AllowedLateness {
    /// Allows `lateness`, rounded down to milliseconds.
    pub fn new(lateness: Duration) -> Self {
        Self((Timestamp::MIN + lateness).as_millis() - Timestamp::MIN.as_millis())
    }

    /// The time that the watermark must pass for `window` to expire: its last timestamp plus the
    /// lateness, but short of the end of time, so that the end of input frees every window.
    #[inline]
    pub fn expiry(&self, window: &impl Window) -> Timestamp {
        let expiry = window.max_timestamp().as_millis() + self.0;
        Timestamp::from_millis(expiry.min(Timestamp::MAX.as_millis() - 1))
    }

    /// Where `window` stands under `watermark`.
    #[inline]
    pub fn phase(&self, window: &impl Window, watermark: Timestamp) -> Phase {
        if watermark <= window.max_timestamp() {
            Phase::Open
        } else if watermark <= self.expiry(window) {
            Phase::Late
        } else {
            Phase::Expired
        }
    }
}
