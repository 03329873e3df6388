//! What a transform can do for a key, and the executor's own record of that key's time.

use std::fmt;

use super::{AnyKey, Event, Transform};
use crate::time::TimerSet;
use crate::{Engine, Timer, Timestamp, Watermarks};

/// A key's timers, hold and watermarks: as if it were the transform's only key, so that they do not
/// depend on how far other workers have got.
#[derive(Clone)]
pub(super) struct Timeline {
    /// Each with whether the engine has it too. The engine hears only of a bundle's net changes.
    pub(super) timers: TimerSet<bool>,
    pub(super) hold: Timestamp,
    pub(super) input: Timestamp,
    pub(super) output: Timestamp,
}

impl Default for Timeline {
    fn default() -> Self {
        let (input, output) = (Timestamp::MIN, Timestamp::MIN);
        Self { timers: TimerSet::default(), hold: Timestamp::MAX, input, output }
    }
}

/// What the calls of one bundle have asked for.
pub(super) struct Effects<X: Transform> {
    pub(super) outputs: Vec<Event<X::Output>>,
    pub(super) counters: Vec<(&'static str, u64)>,
    /// Timers set for the present key, some of which may be gone again.
    pub(super) set: Vec<Timer>,
    /// Timers of the present key that the engine has and is to forget.
    pub(super) deleted: Vec<Timer>,
    /// What a window transform gave up as too late, if anything reads that.
    pub(super) dropped: Option<Vec<Event<X::Input>>>,
}

/// Where a timestamp stands against a key's watermarks, from [`Context::lateness`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lateness {
    /// It is not behind the input watermark.
    OnTime,
    /// It is behind the input watermark but not the output, so it can still hold the output, and
    /// what is emitted at it is on time.
    Late,
    /// It is behind the output watermark, so what is emitted at it is late.
    TooLate,
}

/// What a [`Transform`] can see and do during one call for one key. The trait has an example.
pub struct Context<'a, X: Transform> {
    pub(super) key: &'a X::Key,
    pub(super) timeline: &'a mut Timeline,
    pub(super) effects: &'a mut Effects<X>,
    pub(super) engine: &'a Engine<AnyKey>,
    /// As published when the bundle began.
    pub(super) marks: &'a Watermarks,
    /// The output of the timer that is running, or the end of time.
    pub(super) firing: Timestamp,
    /// Whether `timeline.output` is up to date for this call. Most calls never need it.
    pub(super) settled: bool,
    pub(super) deferred: bool,
    pub(super) held: Option<Timestamp>,
}

impl<X: Transform> Context<'_, X> {
    /// The key that the call is for.
    #[inline]
    pub fn key(&self) -> &X::Key {
        self.key
    }

    /// Emits `value` with timestamp `at`. It carries the [output watermark](Self::output_watermark).
    #[inline]
    pub fn emit(&mut self, value: X::Output, at: Timestamp) {
        self.settle();
        self.effects.outputs.push(Event::new(value, at, self.timeline.output));
    }

    /// Arms `timer`, in place of the key's timer with the same domain, namespace and id. One at
    /// [`Timestamp::MAX`] could never fire, and fails the job.
    #[inline]
    pub fn set_timer(&mut self, timer: Timer) {
        self.settle();
        if let Some((replaced, true)) = self.timeline.timers.set(timer, false) {
            self.effects.deleted.push(replaced);
        }
        self.effects.set.push(timer);
    }

    /// Disarms the key's timer that has the domain, namespace and id of `timer`, whatever its times.
    /// It then does not run, even if it was due.
    #[inline]
    pub fn delete_timer(&mut self, timer: Timer) {
        self.settle();
        if let Some((deleted, true)) = self.timeline.timers.delete(timer.name()) {
            self.effects.deleted.push(deleted);
        }
    }

    /// Holds the output watermark at `at`, in place of the key's earlier hold, until it is released.
    pub fn hold(&mut self, at: Timestamp) {
        self.settle();
        (self.timeline.hold, self.held) = (at, Some(at));
    }

    /// Releases the key's hold, if it has one.
    pub fn release_hold(&mut self) {
        self.hold(Timestamp::MAX);
    }

    /// Leaves this call's event unprocessed. It holds the input watermark, and is offered again
    /// after each timer of the key and each of its events that is not deferred. To try again after
    /// a delay, set a processing timer too.
    ///
    /// The call's other changes stand. In [`on_timer`](Transform::on_timer) this does nothing.
    pub fn defer(&mut self) {
        self.deferred = true;
    }

    /// Adds `amount` to the transform's [counter](super::Handle::counter) called `name`.
    pub fn count(&mut self, name: &'static str, amount: u64) {
        match self.effects.counters.iter_mut().find(|(other, _)| *other == name) {
            Some((_, total)) => *total = total.saturating_add(amount),
            None => self.effects.counters.push((name, amount)),
        }
    }

    /// The key has had all its on-time events before this, and all its event timers before this
    /// have run or are running.
    ///
    /// On an [ordered](super::Stream) stream it is what the event carries, and for an event timer
    /// just past the timer. On any other it is the transform's, as the engine last published it.
    #[inline]
    pub fn input_watermark(&self) -> Timestamp {
        self.timeline.input
    }

    /// The input watermark, held back by the hold and the timers that the key had when the call
    /// began. What is emitted at or after it is on time downstream.
    #[inline]
    pub fn output_watermark(&self) -> Timestamp {
        let Timeline { timers, hold, input, output } = &*self.timeline;
        if self.settled {
            return *output;
        }
        let timers = timers.least_restraint().map_or(Timestamp::MAX, |(t, _)| t.restraint());
        timers.min(self.firing).min(*hold).min(*input).max(*output)
    }

    /// Where `at` stands against the two watermarks.
    pub fn lateness(&self, at: Timestamp) -> Lateness {
        if at >= self.input_watermark() {
            Lateness::OnTime
        } else if at >= self.output_watermark() {
            Lateness::Late
        } else {
            Lateness::TooLate
        }
    }

    /// What the engine's clock reads.
    pub fn processing_time(&self) -> Timestamp {
        self.engine.processing_time()
    }

    /// The transform's [synchronized input time](Watermarks::synchronized_input), as of the start
    /// of the bundle.
    pub fn synchronized_time(&self) -> Timestamp {
        self.marks.synchronized_input()
    }

    /// Fixes the output watermark for the rest of the call, before anything that it rests on changes.
    #[inline]
    fn settle(&mut self) {
        if !self.settled {
            self.timeline.output = self.output_watermark();
            self.settled = true;
        }
    }
}

impl<X: Transform> fmt::Debug for Context<'_, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("key", self.key)
            .field("input_watermark", &self.input_watermark())
            .field("output_watermark", &self.output_watermark())
            .finish_non_exhaustive()
    }
}
