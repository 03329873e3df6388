//! How long a window lives on after its end.

use std::time::Duration;

use super::Window;
use crate::Timestamp;

/// How long a window is kept after its end, for late events to join. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AllowedLateness(i64);

impl AllowedLateness {
    /// Allows `lateness`, rounded down to milliseconds.
    pub(super) fn new(lateness: Duration) -> Self {
        Self((Timestamp::MIN + lateness).as_millis() - Timestamp::MIN.as_millis())
    }

    /// The time that the watermark must pass for a window that ends with `last` to expire. It is
    /// short of the end of time, so that the end of input frees every window. Nothing can be late
    /// for the global window.
    #[inline]
    pub(super) fn after(self, last: Timestamp) -> Timestamp {
        if self.0 == 0 || last == Timestamp::END_OF_GLOBAL_WINDOW {
            return last;
        }
        let expiry = (last.as_millis() + self.0).min(Timestamp::MAX.as_millis() - 1);
        Timestamp::from_millis(expiry).max(last)
    }

    pub(super) fn has_expired(self, window: &impl Window, watermark: Timestamp) -> bool {
        watermark > window.max_timestamp() && watermark > self.after(window.max_timestamp())
    }
}
