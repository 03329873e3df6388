//! What a backend can see of its shard, and where it leaves its results.

use std::any::Any;

use super::deferrals::{Deferrals, Share};
use super::progress::Progress;
use super::side::SideOutput;
use crate::executor::control::Control;
use crate::executor::flow::{AnyOutlet, Outlet};
use crate::executor::settings::Settings;
use crate::executor::{AnyKey, Event, JobError};
use crate::sync::Arc;
use crate::{TimeDomain, Timer, Timestamp};

/// The counter of the events that a window or a join drops.
pub(crate) const DROPPED: &str = "dropped";

/// A side output that the job has asked for.
pub(crate) struct SideOutlet {
    pub(crate) name: &'static str,
    pub(crate) outlet: Box<dyn AnyOutlet>,
}

pub(crate) struct Effects<O> {
    pub(crate) progress: Progress,
    pub(crate) totals: Totals,
    pub(super) settings: Settings,
    /// Which of the step's shards it is.
    pub(crate) shard: usize,
    pub(super) control: Arc<Control>,
    pub(super) deferrals: Deferrals,
    /// A shutdown has begun, so every timer that waits for the clock is due, and no more can be set.
    pub(super) is_ending: bool,
    /// As the job had it when the bundle began.
    pub(super) least_outlier: Timestamp,
    main: Outlet<O>,
    sides: Vec<SideOutlet>,
    has_read_side: bool,
    /// The bundle is full when its `work` is this much.
    budget: usize,
    /// The backend's hold at the last mark. A bundle begins with one.
    own_hold: Timestamp,
    /// As the engine had it when the bundle began.
    synchronized_time: Timestamp,
    /// Only the end of the input takes the watermark past this.
    last_watermark: Timestamp,
}

/// What the calls of one bundle have done, apart from their outputs.
#[derive(Default)]
pub(crate) struct Totals {
    /// Events that were emitted, and timers that ran.
    pub(super) work: usize,
    pub(crate) late: u64,
    pub(super) counters: Vec<(&'static str, u64)>,
    /// Timers that were set too late to run.
    pub(super) refused: Vec<(AnyKey, Timer)>,
    /// An event was dropped into a side output that nothing reads.
    pub(super) has_unheard_drops: bool,
    /// Something impossible that the present call asked for.
    pub(super) mistake: Option<String>,
}

impl<O: Send + Sync + 'static> Effects<O> {
    pub(super) fn new(
        settings: Settings,
        shard: usize,
        control: Arc<Control>,
        main: Outlet<O>,
        sides: Vec<SideOutlet>,
    ) -> Self {
        Self {
            progress: Progress::new(settings.order.keeps_stamps),
            totals: Totals::default(),
            settings,
            shard,
            control,
            deferrals: Deferrals::new(),
            is_ending: false,
            least_outlier: Timestamp::MAX,
            main,
            has_read_side: sides.iter().any(|side| side.outlet.is_read()),
            sides,
            budget: 0,
            own_hold: Timestamp::MIN,
            synchronized_time: Timestamp::MIN,
            last_watermark: Timestamp::MAX,
        }
    }

    /// Begins an attempt at a bundle, with no trace of any that failed.
    pub(super) fn begin(&mut self) -> Result<(), JobError> {
        self.outlets().for_each(AnyOutlet::begin);
        self.totals = Totals::default();
        self.budget = self.settings.bundle_size;
        self.least_outlier = self.control.least_outlier();
        let marks = self.control.engine().watermarks(self.settings.id)?;
        self.synchronized_time = marks.synchronized_input();
        if self.last_watermark == Timestamp::MAX {
            let steps = &self.control.started().steps;
            let of_source = |source: &usize| steps[*source].last_watermark.get().copied();
            let all = self.settings.sources.iter().map(of_source);
            self.last_watermark =
                all.map(|it| it.unwrap_or(Timestamp::MAX)).max().unwrap_or(Timestamp::MIN);
        }
        Ok(())
    }

    /// Gives the bundle a whole budget on top of what it has done.
    pub(super) fn renew_budget(&mut self) {
        self.budget = self.settings.bundle_size.saturating_add(self.totals.work);
    }

    pub(super) fn outlets(&mut self) -> impl Iterator<Item = &mut dyn AnyOutlet> {
        let sides = self.sides.iter_mut().map(|side| &mut *side.outlet);
        sides.chain([&mut self.main as &mut dyn AnyOutlet])
    }

    /// What the bundle has emitted to the main output.
    pub(crate) fn outputs(&self) -> &[Event<O>] {
        &self.main.events
    }

    #[inline(always)]
    pub(crate) fn emit(&mut self, event: Event<O>) {
        self.main.events.push(event);
        self.totals.work += 1;
    }

    /// Emits events that need only one mark after them all.
    pub(crate) fn emit_all(&mut self, events: impl Iterator<Item = Event<O>>) {
        let before = self.main.events.len();
        self.main.events.extend(events);
        self.totals.work += self.main.events.len() - before;
    }

    /// Sends an event to a side output if any step reads that, and says whether one does.
    pub(crate) fn emit_to<T: 'static>(
        &mut self,
        side: &SideOutput<T>,
        event: impl FnOnce() -> Event<T>,
    ) -> bool {
        let Some(SideOutlet { name, outlet }) =
            self.sides.iter_mut().find(|it| it.name == side.name)
        else {
            return false;
        };
        let Some(outlet) = (&mut **outlet as &mut dyn Any).downcast_mut::<Outlet<T>>() else {
            self.totals.mistake = Some(format!(
                "it wrote a `{}` to the side output `{name}`, which is read as another type; use \
                 one `SideOutput` for both",
                std::any::type_name::<T>()
            ));
            return false;
        };
        if outlet.is_read() {
            outlet.events.push(event());
            self.totals.work += 1;
        }
        outlet.is_read()
    }

    /// Counts an event that came too late, and sends it to `side` as it is.
    pub(crate) fn drop_event<T: 'static>(
        &mut self,
        side: &SideOutput<T>,
        event: impl FnOnce() -> Event<T>,
    ) {
        self.count(DROPPED, 1);
        let is_heard = self.emit_to(side, event);
        self.totals.has_unheard_drops |= !is_heard;
    }

    /// Drops `event` if it is behind what it carries or the input watermark, and says whether it was.
    #[inline]
    pub(crate) fn drop_if_late<T: Clone + 'static>(
        &mut self,
        event: &Event<T>,
        side: &SideOutput<T>,
    ) -> bool {
        let is_late = event.at() < event.watermark().max(self.progress.input());
        if is_late {
            self.drop_late(event, side);
        }
        is_late
    }

    #[cold]
    pub(crate) fn drop_late<T: Clone + 'static>(&mut self, event: &Event<T>, side: &SideOutput<T>) {
        self.totals.late += 1;
        self.drop_event(side, || event.clone());
    }

    /// Raises the input watermark to that of the next event, and says so, unless the bundle is full or
    /// the backend's `first_timer` must run first.
    #[inline(always)]
    pub(crate) fn admits(&mut self, watermark: Timestamp, first_timer: Timestamp) -> bool {
        let is_next = first_timer >= watermark && !self.is_full();
        if is_next {
            self.progress.raise_input(watermark);
        }
        is_next
    }

    pub(crate) fn count(&mut self, name: &'static str, amount: u64) {
        let is_same = |other: &str| std::ptr::eq(other, name) || other == name;
        match self.totals.counters.iter_mut().find(|(other, _)| is_same(other)) {
            Some((_, total)) => *total = total.saturating_add(amount),
            None => self.totals.counters.push((name, amount)),
        }
    }

    /// Counts timers that have run towards the size of the bundle.
    #[inline(always)]
    pub(crate) fn note_fired(&mut self, timers: usize) {
        self.totals.work += timers;
    }

    /// Notes a deferred event that holds the input at `watermark`, for as long as its share lives.
    pub(super) fn note_deferred(&mut self, watermark: Timestamp) -> Share {
        self.deferrals.add(watermark)
    }

    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.totals.work >= self.budget
    }

    /// How many more outputs and timers the bundle takes.
    pub(crate) fn room(&self) -> usize {
        self.budget.saturating_sub(self.totals.work)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Says that what was emitted since the last mark comes from the event that has `number` others
    /// before it, and that the backend's hold is now `hold`.
    #[inline(always)]
    pub(crate) fn mark_event(&mut self, number: u64, hold: Timestamp) {
        if self.needs_mark(hold) {
            self.progress.move_to_event(number);
            self.mark(hold);
        }
    }

    /// As [`mark_event`](Self::mark_event), for an event that has left the hold as it was.
    #[inline(always)]
    pub(crate) fn mark_outputs(&mut self, number: u64) {
        if self.settings.order.is_passed_on {
            self.progress.move_to_event(number);
            self.mark(self.own_hold);
        }
    }

    /// As [`mark_event`](Self::mark_event), for an event timer. `rank` orders those that are `due` at
    /// one time. It must be the number of one of the key's events, plus one.
    #[inline(always)]
    pub(crate) fn mark_timer(&mut self, due: Timestamp, rank: u64, hold: Timestamp) {
        if self.needs_mark(hold) {
            self.progress.move_to_timer(due, rank);
            self.mark(hold);
        }
    }

    /// Positions matter only to a consumer that follows the order. Any must know of a hold that has
    /// fallen, but one that has risen can wait for the end of the bundle unless timers wait for it.
    #[inline(always)]
    fn needs_mark(&self, hold: Timestamp) -> bool {
        let order = self.settings.order;
        order.is_passed_on || hold < self.own_hold || hold > self.own_hold && order.feeds_timers
    }

    /// As [`mark_event`](Self::mark_event), for anything that has no place of its own in the order.
    #[inline(always)]
    pub(crate) fn mark(&mut self, hold: Timestamp) {
        self.own_hold = hold;
        let (position, hold) = (self.progress.position(), self.progress.hold(hold));
        self.main.mark(position, hold);
        if self.has_read_side {
            for side in &mut self.sides {
                side.outlet.mark(position, hold);
            }
        }
    }

    pub(crate) fn processing_time(&self) -> Timestamp {
        self.control.engine().processing_time()
    }

    pub(super) fn synchronized_time(&self) -> Timestamp {
        self.synchronized_time
    }

    /// The timers of `domain` that are earlier than this are due.
    pub(crate) fn clock_time(&self, domain: TimeDomain) -> Timestamp {
        match domain {
            _ if self.is_ending => Timestamp::MAX,
            TimeDomain::Synchronized => self.synchronized_time,
            _ => self.processing_time(),
        }
    }

    /// Whether the sources have ended, and only that has brought a watermark as far as `input`.
    pub(super) fn is_past_the_end(&self, input: Timestamp) -> bool {
        input > self.last_watermark
    }
}
