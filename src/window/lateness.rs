//! How long a window lives on after its end.

use std::time::Duration;

use super::Window;
use crate::Timestamp;

/// How long a window is kept after its end, for late events to join. The default is not at all.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "recovery", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct AllowedLateness {
    millis: i64,
    /// Windows whose last timestamp is earlier expired under a shorter lateness, and stay so.
    expired_before: Timestamp,
}

impl Default for AllowedLateness {
    fn default() -> Self {
        Self::new(Duration::ZERO)
    }
}

impl AllowedLateness {
    /// Allows `lateness`, rounded down to milliseconds.
    pub(super) fn new(lateness: Duration) -> Self {
        let millis = (Timestamp::MIN + lateness).as_millis() - Timestamp::MIN.as_millis();
        Self { millis, expired_before: Timestamp::MIN }
    }

    pub(super) fn length(self) -> Duration {
        Duration::from_millis(self.millis.unsigned_abs())
    }

    /// Goes on from windows that had the lateness `saved`, and got as far as `watermark`.
    #[cfg(feature = "recovery")]
    pub(super) fn resume(&mut self, saved: Self, watermark: Timestamp) {
        self.expired_before = self.expired_before.max(saved.expired_before);
        if self.millis > saved.millis {
            self.expired_before = self.expired_before.max(watermark - saved.length());
        }
    }

    /// The time that the watermark must pass for a window that ends with `last` to expire. It is
    /// short of the end of time, so that the end of input frees every window. Nothing can be late
    /// for the global window.
    #[inline]
    pub(super) fn after(self, last: Timestamp) -> Timestamp {
        if self.millis == 0 || last == Timestamp::END_OF_GLOBAL_WINDOW || last < self.expired_before
        {
            return last;
        }
        let expiry = (last.as_millis() + self.millis).min(Timestamp::MAX.as_millis() - 1);
        Timestamp::from_millis(expiry).max(last)
    }

    pub(super) fn has_expired(self, window: &impl Window, watermark: Timestamp) -> bool {
        watermark > window.max_timestamp() && watermark > self.after(window.max_timestamp())
    }
}
