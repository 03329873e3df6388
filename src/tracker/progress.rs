use crate::time::Timestamp;

/// How far one transform has got, at one instant. None of its times ever goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    input: Timestamp,
    output: Timestamp,
    synchronized_input: Timestamp,
    synchronized_output: Timestamp,
    idle: bool,
    done: bool,
}

impl Watermarks {
    /// No more input earlier than this is expected. An event at exactly this time is on time.
    pub fn input(&self) -> Timestamp {
        self.input
    }

    /// No more output earlier than this is expected. It is the watermark of each collection that
    /// the transform produces, and is never ahead of [`input`](Self::input).
    pub fn output(&self) -> Timestamp {
        self.output
    }

    /// The processing time up to which everything upstream, and this transform's pending bundles,
    /// have been dealt with. It follows the clock as of the propagator's last walk.
    pub fn synchronized_input(&self) -> Timestamp {
        self.synchronized_input
    }

    /// [`synchronized_input`](Self::synchronized_input), held back by the transform's own
    /// processing and synchronized timers.
    pub fn synchronized_output(&self) -> Timestamp {
        self.synchronized_output
    }

    /// Whether every unfinished source that feeds the transform is idle.
    pub fn is_idle(&self) -> bool {
        self.idle
    }

    /// Whether the output is at the end of time, no bundle, hold or timer is left, and every
    /// producer is done. Only a [late commit](crate::TransformStats::late_commits) makes it false
    /// again.
    pub fn is_done(&self) -> bool {
        self.done
    }
}

/// A transform's [`Watermarks`], less the clock: a tick changes nothing here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(super) input: Timestamp,
    pub(super) output: Timestamp,
    pub(super) synchronized_input: Synchronized,
    pub(super) synchronized_output: Synchronized,
    pub(super) idle: bool,
    pub(super) done: bool,
}

impl Default for Progress {
    fn default() -> Self {
        Self::resuming(Timestamp::MIN, Timestamp::MIN, Timestamp::MIN, Timestamp::MIN)
    }
}

impl Progress {
    /// Progress that no walk has seen yet, and that will never be behind these times.
    pub(crate) const fn resuming(
        input: Timestamp,
        output: Timestamp,
        synchronized_input: Timestamp,
        synchronized_output: Timestamp,
    ) -> Self {
        Self {
            input,
            output,
            synchronized_input: Synchronized { floor: synchronized_input, limit: Timestamp::MIN },
            synchronized_output: Synchronized { floor: synchronized_output, limit: Timestamp::MIN },
            idle: false,
            done: false,
        }
    }

    /// `now` must be from the walk that gave this progress, an earlier one, or a later one that did
    /// not change it. A reading from after a change could pass a limit that has since fallen.
    #[inline]
    pub(crate) fn at(&self, now: Timestamp) -> Watermarks {
        Watermarks {
            input: self.input,
            output: self.output,
            synchronized_input: self.synchronized_input.at(now),
            synchronized_output: self.synchronized_output.at(now),
            idle: self.idle,
            done: self.done,
        }
    }
}

/// A time that follows the clock up to a limit, and does not go back when the limit does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Synchronized {
    floor: Timestamp,
    pub(super) limit: Timestamp,
}

impl Synchronized {
    /// max(floor, min(clock, limit))
    #[inline]
    pub(super) fn at(self, now: Timestamp) -> Timestamp {
        self.floor.max(now.min(self.limit))
    }

    /// Moves the limit, keeping what the old one had allowed by the `previous` walk's clock.
    pub(super) fn limited_to(self, limit: Timestamp, previous: Timestamp) -> Self {
        if limit == self.limit { self } else { Self { floor: self.at(previous), limit } }
    }
}
