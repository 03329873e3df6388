//! One attempt at one bundle, which takes effect whole or is undone.

mod calls;
mod order;

use std::collections::HashSet;

use foldhash::fast::RandomState;

use super::context::{Clocks, Effects, Totals};
use super::keys::{Entry, Keys};
use super::looping::LoopGuard;
use super::recorded::Recorded;
use super::{Enforcement, Outcome, Settings, Store, Transform};
use crate::executor::control::Control;
use crate::executor::flow::{AnyOutlet, Kept, Order, Position};
use crate::executor::{BoxError, JobError};
use crate::sync::Arc;
use crate::{Timer, Timestamp};

/// How far a shard has got. A bundle can end after any call, and the next goes on from here.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// The next segment of the present part, and the next of its events.
    pub(super) segment: usize,
    pub(super) item: usize,
    pub(super) position: Position,
    pub(super) input: Timestamp,
    /// The senders' least hold.
    pub(super) upstream: Timestamp,
    /// The least watermark among the deferred events that no token stands for yet.
    pub(super) deferred: Timestamp,
    pub(super) loops: LoopGuard,
    /// A timer may be left over from retrying an event that has been processed since.
    pub(super) may_have_deferred: bool,
    /// How many barriers it has passed.
    pub(super) barriers: u64,
    /// The latest input watermark of any shard in the checkpoint. The engine may be behind that.
    pub(super) restored: Timestamp,
}

impl Cursor {
    /// Gives all that has been emitted so far the present position.
    fn mark<X: Transform>(&self, keys: &Keys<X>, effects: &mut Effects<X>) {
        // A timer set in the past lowers a sender's hold for one call. Every shard would pass that on
        // at one position, where the merge could miss a rise between two such calls.
        let hold = self.upstream.max(self.input).min(keys.restraint());
        effects.main.mark(self.position, hold);
        effects.sides.iter_mut().for_each(|(_, side)| side.mark(self.position, hold));
    }
}

pub(super) struct Attempt<'a, X: Transform> {
    transform: &'a X,
    settings: &'a Settings,
    keys: &'a mut Keys<X>,
    store: &'a mut Option<Box<dyn Store<X>>>,
    effects: &'a mut Effects<X>,
    control: &'a Control,
    clocks: Clocks<'a>,
    /// The engine's input watermark, if the shard goes by that and may use it now.
    known: Timestamp,
    /// What newly deferred events take a share in.
    share: &'a Arc<()>,
    pub(super) cursor: Cursor,
    /// Whether a consumer needs the position of each call.
    marking: bool,
    /// The bundle ends once this many events have been emitted and timers run.
    budget: usize,
    fired: usize,
    enforcements: Vec<Box<dyn Enforcement<X>>>,
    /// The events that the enforcements have been shown.
    shown: Vec<Kept<X::Input>>,
    may_undo: bool,
    /// There are enforcements, or it may be undone, or it is recorded.
    watched: bool,
    /// The slots that have had a call, if enforcements or an undo need them, and what they held.
    touched: Vec<(usize, Option<Entry<X>>)>,
    /// The timers that each of those had, if there are enforcements.
    timers_before: Vec<Vec<Timer>>,
    is_touched: HashSet<usize, RandomState>,
    /// The slots of the part's events, from this one on.
    slots_from: usize,
    slots: Vec<usize>,
    /// Slots to free at the end, so that a key which comes back soon keeps its place.
    emptied: Vec<usize>,
}

impl<'a, X: Transform> Attempt<'a, X> {
    pub(super) fn new(
        (transform, settings, control): (&'a X, &'a Settings, &'a Control),
        (keys, store): (&'a mut Keys<X>, &'a mut Option<Box<dyn Store<X>>>),
        (effects, share): (&'a mut Effects<X>, &'a Arc<()>),
        cursor: Cursor,
        may_undo: bool,
    ) -> Result<Self, JobError> {
        let (shown, touched, is_touched, slots, emptied) = Default::default();
        let read = || control.engine().watermarks(settings.id);
        let (marks, is_usable) = control.checkpointing.barriers.read(cursor.barriers, read);
        let (marks, is_usable) = (marks?, is_usable && settings.order == Order::Arrival);
        let known = if is_usable { marks.input().max(cursor.restored) } else { Timestamp::MIN };
        let last_watermark = match settings.source {
            Some(source) => control.started().steps[source].last_watermark.get().copied(),
            None => (known.max(cursor.input) == Timestamp::MAX).then_some(Timestamp::MIN),
        };
        let (last_watermark, enforcements) =
            (last_watermark.unwrap_or(Timestamp::MAX), transform.enforcements());
        Ok(Self {
            transform,
            settings,
            keys,
            store,
            effects,
            control,
            clocks: Clocks {
                engine: control.engine(),
                marks,
                last_watermark,
                ordered: settings.source.is_some(),
            },
            known,
            share,
            cursor,
            marking: settings.passes_order_on,
            budget: settings.bundle_size,
            fired: 0,
            watched: may_undo || settings.recorded || !enforcements.is_empty(),
            enforcements,
            shown,
            may_undo,
            touched,
            timers_before: Vec::new(),
            is_touched,
            slots_from: cursor.item,
            slots,
            emptied,
        })
    }

    fn touch(&mut self, slot: usize) {
        if self.watched && self.is_touched.insert(slot) {
            let entry = &self.keys.entries[slot];
            self.touched.push((slot, self.may_undo.then(|| entry.clone())));
            if !self.enforcements.is_empty() {
                self.timers_before.push(entry.timers.iter().map(|(timer, _)| timer).collect());
            }
        }
    }

    /// Runs the enforcements' last hook, if there was any call.
    pub(super) fn check(&mut self) -> Result<(), JobError> {
        if self.touched.is_empty() || self.enforcements.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = self.touched.iter().map(|(slot, _)| &self.keys.entries[*slot]).collect();
        let deferred = keys.iter().flat_map(|entry| entry.deferred()).map(|it| &it.event);
        let pinned: Vec<_> = self.shown.iter().chain(deferred).map(|it| (it, it.pin())).collect();
        let mut inputs: Vec<_> = pinned.iter().map(|(kept, pin)| kept.event(pin)).collect();
        let deferred = inputs.split_off(self.shown.len());
        let (effects, timers_before) = (&*self.effects, &self.timers_before[..]);
        let outcome = Outcome { inputs, deferred, effects, keys, timers_before };
        enforce(self.settings, &mut self.enforcements, |rule| rule.after_finish(&outcome))
    }

    /// Ends an attempt that succeeded.
    pub(super) fn finish(mut self, recorded: Option<&mut Recorded<X::Key>>) -> Cursor {
        self.mark();
        if let Some(recorded) = recorded {
            recorded.changed.extend(self.touched.iter().map(|(slot, _)| {
                let entry = &self.keys.entries[*slot];
                (entry.key.clone(), entry.timers.iter().map(|(timer, _)| timer).collect())
            }));
        }
        self.emptied.iter().chain(&self.slots).for_each(|&slot| self.keys.free(slot));
        self.cursor
    }

    /// Ends an attempt that failed, and leaves no trace of it.
    pub(super) fn undo(self) {
        // Last first, which puts timers that had run back in their order.
        for (slot, entry) in self.touched.into_iter().rev() {
            self.keys.entries[slot] = entry.expect("an attempt that may be undone keeps copies");
            self.keys.list(slot, true);
            self.keys.free(slot);
        }
        self.effects.outlets().for_each(AnyOutlet::clear);
        self.effects.totals = Totals::default();
    }
}

fn enforce<X: Transform>(
    settings: &Settings,
    enforcements: &mut [Box<dyn Enforcement<X>>],
    mut hook: impl FnMut(&mut dyn Enforcement<X>) -> Result<(), BoxError>,
) -> Result<(), JobError> {
    enforcements.iter_mut().try_for_each(|enforcement| {
        hook(&mut **enforcement).map_err(|error| JobError::Violation {
            transform: settings.name.to_string(),
            rule: enforcement.rule().into(),
            error,
        })
    })
}
