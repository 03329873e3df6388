use std::fmt;

use super::Timestamp;

/// Which kind of time a [`Timer`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
pub enum TimeDomain {
    /// The transform's input watermark.
    Event,
    /// The clock.
    Processing,
    /// The clock, held back until upstream has finished the work that it had by then.
    Synchronized,
}

impl TimeDomain {
    pub(crate) const ALL: [Self; 3] = [Self::Event, Self::Processing, Self::Synchronized];
}

impl fmt::Display for TimeDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Event => "event",
            Self::Processing => "processing",
            Self::Synchronized => "synchronized",
        })
    }
}

/// A request to be called back for a key once time is **past** a timestamp.
///
/// Within a transform and key, a timer is identified by its domain, namespace and id. Setting one
/// replaces the timer of the same identity, as in Beam. For one timer at each time, as in Flink,
/// use [`by_time`](Self::by_time). Timers sort in the order in which they are delivered: by domain,
/// time, output, id and namespace.
///
/// ```
/// use waterline::{Timer, Timestamp};
///
/// let (start, last) = (Timestamp::from_millis(0), Timestamp::from_millis(999));
/// let close = Timer::event(last).with_namespace(start.as_millis());
/// assert_eq!(close.output(), Some(last));
/// assert_eq!(Timer::processing(last).output(), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer {
    // The order of the fields is the order of delivery.
    domain: TimeDomain,
    at: Timestamp,
    /// The end of time holds nothing back, so it serves for "no output".
    output: Timestamp,
    id: u32,
    namespace: i64,
}

/// What identifies a timer among those of one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimerName {
    pub(crate) domain: TimeDomain,
    pub(crate) namespace: i64,
    pub(crate) id: u32,
}

impl Timer {
    /// A timer in `domain`, with namespace 0 and id 0. An event timer's output starts as `at`; the
    /// others start with none.
    pub const fn new(domain: TimeDomain, at: Timestamp) -> Self {
        let output = match domain {
            TimeDomain::Event => at,
            TimeDomain::Processing | TimeDomain::Synchronized => Timestamp::MAX,
        };
        Self { domain, at, output, id: 0, namespace: 0 }
    }

    /// A timer that is due once the transform's input watermark is past `at`.
    pub const fn event(at: Timestamp) -> Self {
        Self::new(TimeDomain::Event, at)
    }

    /// A timer that is due once the clock is past `at`.
    pub const fn processing(at: Timestamp) -> Self {
        Self::new(TimeDomain::Processing, at)
    }

    /// A timer that is due once the transform's synchronized input time is past `at`.
    pub const fn synchronized(at: Timestamp) -> Self {
        Self::new(TimeDomain::Synchronized, at)
    }

    /// Sets the namespace: typically which window the timer belongs to, such as its start.
    #[must_use]
    pub const fn with_namespace(self, namespace: i64) -> Self {
        Self { namespace, ..self }
    }

    /// Identifies the timer by its time, as Flink does: it replaces or deletes only a timer that is
    /// identified so too, and has the same domain, id and time.
    ///
    /// The time becomes the namespace, in place of any other and counted from −2⁶² to keep clear of
    /// those that you choose. Tell timers of one time apart by id.
    ///
    /// ```
    /// use waterline::{Timer, Timestamp};
    ///
    /// let timers = [0, 60_000].map(|at| Timer::event(Timestamp::from_millis(at)));
    /// assert_eq!(timers[0].namespace(), timers[1].namespace()); // one replaces the other
    /// assert_ne!(timers[0].by_time().namespace(), timers[1].by_time().namespace()); // both fire
    /// ```
    #[must_use]
    pub const fn by_time(self) -> Self {
        self.with_namespace(i64::MIN / 2 + self.at.as_millis())
    }

    /// Sets the id, which tells timers of one namespace apart.
    #[must_use]
    pub const fn with_id(self, id: u32) -> Self {
        Self { id, ..self }
    }

    /// Sets the event time of what the timer will emit. The transform's output watermark is held
    /// there from when the timer is set until it is done. [`Timestamp::MAX`] holds nothing.
    #[must_use]
    pub const fn with_output(self, output: Timestamp) -> Self {
        Self { output, ..self }
    }

    /// The kind of time that it waits for.
    pub const fn domain(&self) -> TimeDomain {
        self.domain
    }

    /// The time that must be passed for it to be due.
    pub const fn at(&self) -> Timestamp {
        self.at
    }

    /// Where it holds the output watermark, if it does.
    pub fn output(&self) -> Option<Timestamp> {
        (self.output != Timestamp::MAX).then_some(self.output)
    }

    /// Its namespace.
    pub const fn namespace(&self) -> i64 {
        self.namespace
    }

    /// Its id.
    pub const fn id(&self) -> u32 {
        self.id
    }

    /// Its restraint on the output watermark: the end of time if it has none.
    pub(crate) const fn restraint(&self) -> Timestamp {
        self.output
    }

    pub(crate) const fn name(&self) -> TimerName {
        TimerName { domain: self.domain, namespace: self.namespace, id: self.id }
    }

    /// Sorts before every other timer of `domain`.
    pub(super) const fn first_of(domain: TimeDomain) -> Self {
        Self { domain, at: Timestamp::MIN, output: Timestamp::MIN, id: 0, namespace: i64::MIN }
    }
}
