//! What a transform can do for a key.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use super::Transform;
use crate::executor::flow::{AnyOutlet, Outlet};
use crate::executor::{AnyKey, Event};
use crate::time::TimerSet;
use crate::{Engine, TimeDomain, Timer, Timestamp, Watermarks};

/// The counter of the events that a window or a join drops.
pub(crate) const DROPPED: &str = "dropped";

/// What the calls of one bundle have asked for.
pub(crate) struct Effects<X: Transform> {
    pub(crate) main: Outlet<X::Output>,
    /// The side outputs that anything reads.
    pub(super) sides: Vec<(&'static str, Box<dyn AnyOutlet>)>,
    pub(crate) totals: Totals<X::Key>,
    /// A shutdown has begun, so timers that wait for the clock are abandoned as they are set.
    pub(super) ending: bool,
}

pub(crate) struct Totals<K> {
    pub(crate) emitted: usize,
    pub(crate) late: u64,
    pub(super) counters: Vec<(&'static str, u64)>,
    /// How many more holds there are, and how many more timers of each domain.
    pub(super) holds: i64,
    pub(crate) timers: [i64; 3],
    pub(super) abandoned: Vec<(K, Timer)>,
    /// An event was dropped into a side output that nothing reads.
    pub(super) has_unheard_drops: bool,
    /// Something impossible that the present call asked for.
    pub(super) mistake: Option<String>,
}

impl<K> Default for Totals<K> {
    fn default() -> Self {
        let (emitted, late, counters, holds, timers, abandoned, mistake) = Default::default();
        Self {
            emitted,
            late,
            counters,
            holds,
            timers,
            abandoned,
            has_unheard_drops: false,
            mistake,
        }
    }
}

impl<X: Transform> Effects<X> {
    pub(crate) fn count(&mut self, name: &'static str, amount: u64) {
        let same = |other: &str| std::ptr::eq(other, name) || other == name;
        match self.totals.counters.iter_mut().find(|(other, _)| same(other)) {
            Some((_, total)) => *total = total.saturating_add(amount),
            None => self.totals.counters.push((name, amount)),
        }
    }

    /// Counts an event that came too late, and sends it to `side` as it is.
    pub(crate) fn drop_event<T: 'static>(
        &mut self,
        side: &SideOutput<T>,
        event: impl FnOnce() -> Event<T>,
    ) {
        self.count(DROPPED, 1);
        let is_heard = self.forward(side, event);
        self.totals.has_unheard_drops |= !is_heard;
    }

    /// Sends an event to a side output if any step reads that, and says whether one does.
    fn forward<T: 'static>(
        &mut self,
        side: &SideOutput<T>,
        event: impl FnOnce() -> Event<T>,
    ) -> bool {
        let Effects { sides, totals, .. } = self;
        let Some((name, outlet)) = sides.iter_mut().find(|it| it.0 == side.name) else {
            return false;
        };
        totals.emitted += 1;
        match (&mut **outlet as &mut dyn Any).downcast_mut::<Outlet<T>>() {
            Some(outlet) => {
                outlet.events.extend(outlet.is_read().then(event));
                outlet.is_read()
            }
            None => {
                totals.mistake = Some(format!(
                    "it wrote a `{}` to the side output `{name}`, which is read as another type; \
                     use one `SideOutput` for both",
                    std::any::type_name::<T>()
                ));
                false
            }
        }
    }

    pub(super) fn outlets(&mut self) -> impl Iterator<Item = &mut dyn AnyOutlet> {
        let sides = self.sides.iter_mut().map(|(_, side)| &mut **side);
        sides.chain([&mut self.main as &mut dyn AnyOutlet])
    }
}

/// Names a further output of a [`Transform`], whose events have the type `T`. Write to it with
/// [`Context::emit_to`], and read it with [`Job::side_output`](crate::executor::Job::side_output),
/// which has an example.
pub struct SideOutput<T> {
    pub(in crate::executor) name: &'static str,
    events: PhantomData<fn() -> T>,
}

impl<T> SideOutput<T> {
    /// The side output called `name`. Each transform has its own of that name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, events: PhantomData }
    }
}

impl<T> fmt::Debug for SideOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SideOutput").field(&self.name).finish()
    }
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
    pub(super) timers: &'a mut TimerSet<()>,
    pub(super) effects: &'a mut Effects<X>,
    pub(super) clocks: &'a Clocks<'a>,
    pub(super) input: Timestamp,
    /// `input`, or what the call's event carries if that is later.
    pub(super) judged_by: Timestamp,
    /// The key's when the call began.
    pub(super) restraint: Timestamp,
    pub(super) asked: Asked,
}

/// What a bundle knows of time, apart from its own input watermark.
pub(super) struct Clocks<'a> {
    pub(super) engine: &'a Engine<AnyKey>,
    /// As published when the bundle began.
    pub(super) marks: Watermarks,
    /// Only the end of the input takes the watermark past this.
    pub(super) last_watermark: Timestamp,
    pub(super) ordered: bool,
}

/// What one call has asked for. Most ask for nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Asked {
    pub(super) anything: bool,
    pub(super) timers: bool,
    pub(super) deferral: bool,
    /// The transform has no `on_timer` of its own.
    pub(super) no_callback: bool,
    pub(super) hold: Option<Timestamp>,
}

impl<'a, X: Transform> Context<'a, X> {
    /// `carried` is the watermark of the call's event, if it has one.
    pub(super) fn new(
        key: &'a X::Key,
        timers: &'a mut TimerSet<()>,
        effects: &'a mut Effects<X>,
        clocks: &'a Clocks<'a>,
        [input, carried, restraint]: [Timestamp; 3],
    ) -> Self {
        let (judged_by, asked) = (input.max(carried), Asked::default());
        Self { key, timers, effects, clocks, input, judged_by, restraint, asked }
    }

    /// The key that the call is for.
    pub fn key(&self) -> &X::Key {
        self.key
    }

    /// Emits `value` with timestamp `at`. It carries the [output watermark](Self::output_watermark).
    pub fn emit(&mut self, value: X::Output, at: Timestamp) {
        let event = Event::new(value, at, self.output_watermark());
        self.effects.main.events.push(event);
        self.effects.totals.emitted += 1;
        self.asked.anything = true;
    }

    /// As [`emit`](Self::emit), to a side output. If no step reads that, the value is dropped.
    pub fn emit_to<T: 'static>(&mut self, side: &SideOutput<T>, value: T, at: Timestamp) {
        let watermark = self.output_watermark();
        self.asked.anything = true;
        self.effects.forward(side, || Event::new(value, at, watermark));
    }

    /// As [`Effects::drop_event`].
    pub(in crate::executor) fn drop_event<T: 'static>(
        &mut self,
        side: &SideOutput<T>,
        event: impl FnOnce() -> Event<T>,
    ) {
        self.asked.anything = true;
        self.effects.drop_event(side, event);
    }

    /// Arms `timer`, in place of the key's timer with the same domain, namespace and id. To keep
    /// one for each time, use [`Timer::by_time`]. One at [`Timestamp::MAX`] could never fire, and
    /// fails the job.
    #[inline(always)]
    pub fn set_timer(&mut self, timer: Timer) {
        if timer.at() == Timestamp::MAX
            || (self.effects.ending && timer.domain() != TimeDomain::Event)
        {
            return self.refuse(timer);
        }
        let added = self.timers.set(timer, ()).is_none();
        self.effects.totals.timers[timer.domain() as usize] += i64::from(added);
        (self.asked.anything, self.asked.timers) = (true, true);
    }

    #[cold]
    fn refuse(&mut self, timer: Timer) {
        self.delete_timer(timer);
        self.asked.anything = true;
        self.effects.totals.abandoned.push((self.key.clone(), timer));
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
        if self.timers.delete(timer.name()).is_some() {
            self.effects.totals.timers[timer.domain() as usize] -= 1;
            (self.asked.anything, self.asked.timers) = (true, true);
        }
    }

    /// Holds the output watermark at `at`, in place of the key's earlier hold, until it is released.
    pub fn hold(&mut self, at: Timestamp) {
        (self.asked.anything, self.asked.hold) = (true, Some(at));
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
        (self.asked.anything, self.asked.deferral) = (true, true);
    }

    /// Adds `amount` to the transform's [counter](crate::executor::Handle::counter) called `name`.
    pub fn count(&mut self, name: &'static str, amount: u64) {
        self.effects.count(name, amount);
    }

    /// The key has had all its on-time events before this, and all its event timers before this
    /// have run or are running.
    ///
    /// On an [ordered](crate::executor::Stream) stream it does not depend on timing, and for an
    /// event timer it is just past the timer. On any other it follows the transform's, as the engine
    /// last published it.
    pub fn input_watermark(&self) -> Timestamp {
        self.input
    }

    pub(in crate::executor) fn is_ordered(&self) -> bool {
        self.clocks.ordered
    }

    /// Whether the sources have ended, and only that has brought the input watermark so far. A timer
    /// that sets itself again should then stop.
    pub fn input_ended(&self) -> bool {
        self.input > self.clocks.last_watermark
    }

    /// The input watermark, or the one that the call's event carries if that is later, held back by
    /// the hold and the timers that the key had when the call began. What is emitted at or after it
    /// is on time downstream.
    pub fn output_watermark(&self) -> Timestamp {
        self.judged_by.min(self.restraint)
    }

    /// Where `at` stands against the two watermarks, and against what the call's event carries.
    pub fn lateness(&self, at: Timestamp) -> Lateness {
        if at >= self.judged_by {
            Lateness::OnTime
        } else if at >= self.output_watermark() {
            Lateness::Late
        } else {
            Lateness::TooLate
        }
    }

    /// What the engine's clock reads.
    pub fn processing_time(&self) -> Timestamp {
        self.clocks.engine.processing_time()
    }

    /// The transform's [synchronized input time](Watermarks::synchronized_input), as of the start
    /// of the bundle.
    pub fn synchronized_time(&self) -> Timestamp {
        self.clocks.marks.synchronized_input()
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
