//! When a window fires, and how long it lives on.

use std::time::Duration;

use super::Window;
use crate::Timestamp;

/// How long a window is kept after it fires, for late events to join. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct AllowedLateness(i64);

/// Why a window fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Timing {
    /// The watermark passed its last timestamp.
    OnTime,
    /// An event joined it after that.
    Late,
}

impl AllowedLateness {
    /// Allows `lateness`, rounded down to milliseconds.
    pub(super) fn new(lateness: Duration) -> Self {
        Self((Timestamp::MIN + lateness).as_millis() - Timestamp::MIN.as_millis())
    }

    /// The time that the watermark must pass for `window` to expire: its last timestamp plus the
    /// lateness, but short of the end of time, so that the end of input frees every window.
    #[inline]
    pub(super) fn expiry(&self, window: &impl Window) -> Timestamp {
        let expiry = window.max_timestamp().as_millis() + self.0;
        Timestamp::from_millis(expiry.min(Timestamp::MAX.as_millis() - 1))
    }

    #[inline]
    pub(super) fn has_expired(&self, window: &impl Window, watermark: Timestamp) -> bool {
        watermark > window.max_timestamp() && watermark > self.expiry(window)
    }
}
