//! What a transform can do for a key.

use std::fmt;

use super::journal::Journal;
use super::transform::Transform;
use super::watermarks::Watermarks;
use crate::executor::shard::effects::Effects;
use crate::executor::{AnyKey, Event, SideOutput};
use crate::time::TimerSet;
use crate::{TimeDomain, Timer, Timestamp};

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
    key: &'a X::Key,
    timers: &'a mut TimerSet<()>,
    watermarks: Watermarks,
    journal: &'a mut Journal<X>,
    effects: &'a mut Effects<X::Output>,
    pub(super) asked: Asked,
}

/// What one call has asked for. Most ask for nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Asked {
    pub(super) has_emitted: bool,
    /// It may have asked for something impossible.
    pub(super) may_be_mistaken: bool,
    pub(super) timers: bool,
    pub(super) deferral: bool,
    /// The transform has no `on_timer` of its own.
    pub(super) no_callback: bool,
    pub(super) hold: Option<Timestamp>,
}

impl<'a, X: Transform> Context<'a, X> {
    #[inline(always)]
    pub(super) fn new(
        key: &'a X::Key,
        timers: &'a mut TimerSet<()>,
        watermarks: Watermarks,
        journal: &'a mut Journal<X>,
        effects: &'a mut Effects<X::Output>,
    ) -> Self {
        Self { key, timers, watermarks, journal, effects, asked: Asked::default() }
    }

    /// The key that the call is for.
    pub fn key(&self) -> &X::Key {
        self.key
    }

    /// Emits `value` with timestamp `at`. It carries the [output watermark](Self::output_watermark).
    #[inline]
    pub fn emit(&mut self, value: X::Output, at: Timestamp) {
        self.asked.has_emitted = true;
        self.effects.emit(Event::new(value, at, self.watermarks.carried_at(at)));
    }

    /// As [`emit`](Self::emit), to a side output. If no step reads that, the value is dropped.
    pub fn emit_to<T: 'static>(&mut self, side: &SideOutput<T>, value: T, at: Timestamp) {
        self.asked.has_emitted = true;
        self.asked.may_be_mistaken = true;
        self.effects.emit_to(side, || Event::new(value, at, self.watermarks.carried_at(at)));
    }

    /// Arms `timer`, in place of the key's timer with the same domain, namespace and id. To keep
    /// one for each time, use [`Timer::by_time`]. One at [`Timestamp::MAX`] could never fire, and
    /// fails the job.
    #[inline(always)]
    pub fn set_timer(&mut self, timer: Timer) {
        if timer.at() == Timestamp::MAX
            || (self.effects.is_ending && timer.domain() != TimeDomain::Event)
        {
            return self.refuse(timer);
        }
        let before = self.timers.set(timer, ()).map(|(before, ())| before);
        self.journal.note_timer(timer.name(), before, true);
        self.asked.timers = true;
    }

    #[cold]
    fn refuse(&mut self, timer: Timer) {
        self.delete_timer(timer);
        self.asked.may_be_mistaken = true;
        let key = AnyKey::new(self.key.clone(), self.effects.shard);
        self.effects.totals.refused.push((key, timer));
        if timer.at() == Timestamp::MAX {
            self.effects.totals.mistake = Some(format!(
                "key {:?} set a timer ({} time, namespace {}, id {}) at the end of time, where it \
                 could never fire; use `Timestamp::END_OF_GLOBAL_WINDOW` to run at the end of the input",
                self.key,
                timer.domain(),
                timer.namespace(),
                timer.id()
            ));
        }
    }

    /// Disarms the key's timer that has the domain, namespace and id of `timer`, whatever its times.
    /// It then does not run, even if it was due.
    pub fn delete_timer(&mut self, timer: Timer) {
        if let Some((before, ())) = self.timers.delete(timer.name()) {
            self.journal.note_timer(timer.name(), Some(before), false);
            self.asked.timers = true;
        }
    }

    /// Holds the output watermark at `at`, in place of the key's earlier hold, until it is released.
    pub fn hold(&mut self, at: Timestamp) {
        self.asked.hold = Some(at);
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
        self.asked.deferral = true;
    }

    /// Adds `amount` to the transform's [counter](crate::executor::Handle::counter) called `name`.
    pub fn count(&mut self, name: &'static str, amount: u64) {
        self.effects.count(name, amount);
    }

    /// The key has had all its on-time events before this, and all its event timers before this
    /// have run or are running.
    ///
    /// For an event timer it is just past the timer. On an [ordered](crate::executor::Stream) stream
    /// it does not depend on timing. On any other it is the least of what has come from each input.
    pub fn input_watermark(&self) -> Timestamp {
        self.watermarks.input
    }

    /// Whether the sources have ended, and only that has brought the input watermark so far. A timer
    /// that sets itself again should then stop.
    pub fn input_ended(&self) -> bool {
        self.effects.is_past_the_end(self.watermarks.input)
    }

    /// The input watermark, or the one that the call's event carries if that is later, held back by
    /// the hold and the timers that the key had when the call began. What is emitted at or after it
    /// is on time downstream.
    ///
    /// There is one exception, on a stream with no order. A timer may still be waiting for a slower source
    /// although the event's own has passed it. Such a timer does not make a late event on time again:
    /// what is emitted at that event's time stays late.
    pub fn output_watermark(&self) -> Timestamp {
        self.watermarks.output()
    }

    /// Where `at` stands against the two watermarks, and against what the call's event carries.
    pub fn lateness(&self, at: Timestamp) -> Lateness {
        if at >= self.watermarks.judged_by {
            Lateness::OnTime
        } else if at >= self.watermarks.carried_at(at) {
            Lateness::Late
        } else {
            Lateness::TooLate
        }
    }

    /// What the engine's clock reads.
    pub fn processing_time(&self) -> Timestamp {
        self.effects.processing_time()
    }

    /// The transform's [synchronized input time](crate::Watermarks::synchronized_input), as of the start
    /// of the bundle.
    pub fn synchronized_time(&self) -> Timestamp {
        self.effects.synchronized_time()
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
