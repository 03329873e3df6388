use crate::Timestamp;

/// A value, its event time, and the watermark that it carries from where it was made.
///
/// Lateness is judged by the carried watermark, and not by a read that races with other threads.
///
/// ```
/// use waterline::Timestamp;
/// use waterline::executor::Event;
///
/// let ms = Timestamp::from_millis;
/// assert!(Event::new("click", ms(99), ms(100)).is_late());
/// assert!(!Event::new("click", ms(100), ms(100)).is_late());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Event<T> {
    value: T,
    at: Timestamp,
    watermark: Timestamp,
}

impl<T> Event<T> {
    /// An event with timestamp `at`, sent when its sender's watermark was `watermark`.
    pub const fn new(value: T, at: Timestamp, watermark: Timestamp) -> Self {
        Self { value, at, watermark }
    }

    /// What it says.
    pub const fn value(&self) -> &T {
        &self.value
    }

    /// What it says, by value.
    pub fn into_value(self) -> T {
        self.value
    }

    /// Its event time.
    pub const fn at(&self) -> Timestamp {
        self.at
    }

    /// Its sender's watermark. From a source, that is the watermark which the events before it left.
    pub const fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// For a source, which judges the events of a block where they are.
    pub(super) fn set_watermark(&mut self, watermark: Timestamp) {
        self.watermark = watermark;
    }

    /// Whether it is earlier than the watermark that it carries.
    pub fn is_late(&self) -> bool {
        self.at < self.watermark
    }
}
