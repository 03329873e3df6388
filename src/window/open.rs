//! The state of one key's windows.

use std::fmt;

use super::Window;
use super::shared_map::SharedMap;
use crate::{Timer, Timestamp};

/// The unexpired windows `W` of one key, each with its accumulator `A`. [`Windowing`] changes it,
/// and has an example.
///
/// A clone shares its windows with the original until either changes them. However many are open,
/// cloning and then changing one copies at most 16 accumulators.
///
/// [`Windowing`]: super::Windowing
#[derive(Clone)]
pub struct OpenWindows<W, A> {
    /// By last timestamp, which is the order of both firing and expiry.
    pub(super) windows: SharedMap<(Timestamp, W), A>,
    /// The highest watermark seen. Exactly the windows that it has passed have fired.
    pub(super) watermark: Timestamp,
    /// The timer last asked for. `None` also after loading, which makes the next call ask again.
    pub(super) timer: Option<Timer>,
}

impl<W, A> Default for OpenWindows<W, A> {
    fn default() -> Self {
        Self { windows: SharedMap::new(), watermark: Timestamp::MIN, timer: None }
    }
}

impl<W: Window, A> OpenWindows<W, A> {
    /// No windows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether no window is left, so that the key's state can be dropped.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    /// The windows and their accumulators, in order of last timestamp.
    pub fn iter(&self) -> impl Iterator<Item = (&W, &A)> {
        let next = |(key, _): &&((Timestamp, W), A)| self.windows.first_not(&|other| other <= key);
        std::iter::successors(self.windows.first_not(&|_| false), next)
            .map(|((_, window), accumulator)| (window, accumulator))
    }
}

impl<W: Window, A: fmt::Debug> fmt::Debug for OpenWindows<W, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(feature = "serde")]
mod saved {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{OpenWindows, Timestamp, Window};

    const VERSION: u32 = 1;

    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Saved<W, A> {
        version: u32,
        watermark: Timestamp,
        windows: Vec<(W, A)>,
    }

    impl<W: Window + Serialize, A: Serialize> Serialize for OpenWindows<W, A> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            Saved { version: VERSION, watermark: self.watermark, windows: self.iter().collect() }
                .serialize(serializer)
        }
    }

    impl<'de, W, A> Deserialize<'de> for OpenWindows<W, A>
    where
        W: Window + Deserialize<'de>,
        A: Clone + Deserialize<'de>,
    {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let Saved::<W, A> { version, watermark, windows } = Saved::deserialize(deserializer)?;
            if version != VERSION {
                return Err(D::Error::custom(format!(
                    "the windows were saved in format version {version} and this release reads \
                     {VERSION}; load them with the release that saved them"
                )));
            }
            let mut open = Self { watermark, ..Self::default() };
            for (window, accumulator) in windows {
                let key = (window.max_timestamp(), window);
                if open.windows.get_mut(&key).is_some() {
                    return Err(D::Error::custom(format!("window {:?} was saved twice", key.1)));
                }
                open.windows.insert(key, accumulator);
            }
            Ok(open)
        }
    }
}
