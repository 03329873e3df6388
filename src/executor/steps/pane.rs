//! What a window step emits.

use std::fmt;

use crate::window::{PaneInfo, Timing};

/// One firing of one key's window, or the retraction of one. Its event time is the window's last
/// timestamp, unless the window has another [combiner](crate::window::TimestampCombiner).
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pane<K, W, A> {
    /// The key.
    pub key: K,
    /// The window.
    pub window: W,
    /// All its events so far or, when [discarding](crate::window::Accumulation::Discarding), those
    /// since its last pane.
    pub accumulator: A,
    /// Where the watermark stood against the window's end.
    pub timing: Timing,
    info: Option<PackedInfo>,
}

impl<K, W, A> Pane<K, W, A> {
    /// A pane with no number, as a test of your own code may need.
    ///
    /// ```
    /// use waterline::executor::Pane;
    /// use waterline::window::{GlobalWindow, PaneInfo, Timing};
    ///
    /// let pane = Pane::new("alice", GlobalWindow, 3, Timing::Early);
    /// assert_eq!(pane.info(), None);
    ///
    /// let mut info = PaneInfo::new(0, None);
    /// info.is_retraction = true;
    /// assert!(pane.with_info(info).is_retraction());
    /// ```
    #[inline]
    pub fn new(key: K, window: W, accumulator: A, timing: Timing) -> Self {
        Self { key, window, accumulator, timing, info: None }
    }

    /// Sets its place among its window's panes. An index stops at 2⁴⁸ − 1.
    #[inline]
    #[must_use]
    pub fn with_info(self, info: impl Into<Option<PaneInfo>>) -> Self {
        Self { info: info.into().map(PackedInfo::from), ..self }
    }

    /// Its place among its window's panes, if they are [numbered](PaneInfo).
    pub fn info(&self) -> Option<PaneInfo> {
        self.info.map(PaneInfo::from)
    }

    /// Whether it [withdraws](crate::window::Accumulation::Retracting) the earlier pane that had
    /// the same fields.
    pub fn is_retraction(&self) -> bool {
        self.info.is_some_and(|info| info.is_retraction)
    }
}

impl<K: fmt::Debug, W: fmt::Debug, A: fmt::Debug> fmt::Debug for Pane<K, W, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pane")
            .field("key", &self.key)
            .field("window", &self.window)
            .field("accumulator", &self.accumulator)
            .field("timing", &self.timing)
            .field("info", &self.info())
            .finish()
    }
}

/// A [`PaneInfo`] in 15 bytes, which with the timing take two words. A job can make more panes than
/// it has events.
#[derive(Clone, Copy, PartialEq, Eq)]
struct PackedInfo {
    index: Index,
    non_speculative_index: Option<Index>,
    is_last: bool,
    is_retraction: bool,
}

/// The low six bytes of a number.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Index([u8; 6]);

impl Index {
    #[inline]
    fn new(index: u64) -> Self {
        let [low @ .., _, _] = index.min((1 << 48) - 1).to_le_bytes();
        Self(low)
    }

    #[inline]
    fn get(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..6].copy_from_slice(&self.0);
        u64::from_le_bytes(bytes)
    }
}

impl From<PaneInfo> for PackedInfo {
    #[inline]
    fn from(info: PaneInfo) -> Self {
        Self {
            index: Index::new(info.index),
            non_speculative_index: info.non_speculative_index.map(Index::new),
            is_last: info.is_last,
            is_retraction: info.is_retraction,
        }
    }
}

impl From<PackedInfo> for PaneInfo {
    #[inline]
    fn from(info: PackedInfo) -> Self {
        Self {
            index: info.index.get(),
            non_speculative_index: info.non_speculative_index.map(Index::get),
            is_last: info.is_last,
            is_retraction: info.is_retraction,
        }
    }
}

#[cfg(feature = "serde")]
mod saved {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Pane, PaneInfo, Timing};

    #[derive(Serialize, Deserialize)]
    #[serde(rename = "Pane")]
    struct Saved<K, W, A> {
        key: K,
        window: W,
        accumulator: A,
        timing: SavedTiming,
    }

    /// The number is a further variant and not a further field, so that a pane without one has the
    /// same form as ever, also in a format that has no field names.
    #[derive(Serialize, Deserialize)]
    #[serde(rename = "Timing", rename_all = "snake_case")]
    enum SavedTiming {
        OnTime,
        Late,
        Early,
        Numbered { timing: Timing, info: PaneInfo },
    }

    impl<K: Serialize, W: Serialize, A: Serialize> Serialize for Pane<K, W, A> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let timing = match (self.timing, self.info()) {
                (Timing::OnTime, None) => SavedTiming::OnTime,
                (Timing::Late, None) => SavedTiming::Late,
                (Timing::Early, None) => SavedTiming::Early,
                (timing, Some(info)) => SavedTiming::Numbered { timing, info },
            };
            let Self { key, window, accumulator, .. } = self;
            Saved { key, window, accumulator, timing }.serialize(serializer)
        }
    }

    impl<'de, K, W, A> Deserialize<'de> for Pane<K, W, A>
    where
        K: Deserialize<'de>,
        W: Deserialize<'de>,
        A: Deserialize<'de>,
    {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let Saved { key, window, accumulator, timing } = Saved::deserialize(deserializer)?;
            let (timing, info) = match timing {
                SavedTiming::OnTime => (Timing::OnTime, None),
                SavedTiming::Late => (Timing::Late, None),
                SavedTiming::Early => (Timing::Early, None),
                SavedTiming::Numbered { timing, info } => (timing, Some(info)),
            };
            Ok(Self::new(key, window, accumulator, timing).with_info(info))
        }
    }
}
