//! An event joins its key's windows.

use std::hint::black_box;

use super::router::Session;
use super::{KeyWatermark, WindowsByKey};
use crate::Timestamp;
use crate::executor::Event;
use crate::executor::shard::{DROPPED, Events, Item};
use crate::executor::steps::windows::combining::Partial;
use crate::executor::steps::windows::step::{Fate, PaneEffects, Step, emit_pane};
use crate::executor::steps::windows::waiting::Waiter;
use crate::window::{Aggregate, Arrival, Assigner, DropReason, Effect, Placement};

/// With more keys than fit in a cache, so many are looked up ahead of their events. In a loop of their
/// own, lookups wait for memory together and not in turn.
const MANY_KEYS: usize = 8192;
const LOOKAHEAD: usize = 32;

impl<X: Step, M: KeyWatermark<X::Input>> WindowsByKey<X, M> {
    /// Takes events until a timer is due or the bundle is full, and returns how many.
    pub(super) fn join_events(
        &mut self,
        events: &Events<'_, X::Key, X::Input>,
        effects: &mut PaneEffects<X>,
    ) -> usize {
        let (range, clock) = (events.range.clone(), self.step.clock(effects));
        let (mut input, mut done, mut late) = (effects.progress.input(), 0, 0);
        for (item, index) in events.items[range.clone()].iter().zip(range) {
            let (event, number) = (events.event(item), events.number(item));
            if events.watermark_at(event) > self.first_timer() {
                break;
            }
            if index % LOOKAHEAD == 0 && self.entries.len() > MANY_KEYS {
                self.look_ahead(&events.items[index..]);
            }
            input = input.max(events.watermark_at(event));
            done += 1;

            let slot = self.slot(&item.key, item.hash);
            let entry = &mut self.entries[slot];
            entry.rank = number + 1;
            let (at, carried) = (event.at(), event.watermark());
            let arrival = Arrival { watermark: input.max(entry.watermark.get()), carried, clock };
            late += u64::from(at < arrival.horizon());
            let must_wait = self.late_events_wait && input < carried && {
                at < carried || at == carried && self.step.assigner().session_gap().is_none()
            };
            let (windowing, value) = (self.step.windowing(), event.value());
            let is_added = !must_wait
                && windowing.try_add(&mut entry.open, value, at, arrival.watermark, carried);
            if is_added {
                entry.watermark.observe(event);
                if !entry.is_overdue() {
                    continue;
                }
            }

            effects.progress.raise_input(input);
            if !is_added {
                self.join(slot, item, event, arrival, must_wait, effects).report(event, effects);
                self.entries[slot].watermark.observe(event);
            }
            let entry = &mut self.entries[slot];
            while entry.is_overdue() {
                entry.run_event_timer(&self.step, input.max(carried), effects);
            }
            self.settle(slot, input);
            effects.mark_event(number, self.first_hold());
            if effects.is_full() {
                break;
            }
        }
        effects.progress.raise_input(input);
        effects.totals.late += late;
        done
    }

    #[inline(never)]
    fn look_ahead(&self, items: &[Item<X::Key>]) {
        for item in items.iter().take(LOOKAHEAD) {
            black_box(self.entries.find(item.hash, |entry| entry.key == item.key));
        }
    }

    /// For an event that does more than add to an accumulator.
    #[inline(never)]
    fn join(
        &mut self,
        slot: usize,
        item: &Item<X::Key>,
        event: &Event<X::Input>,
        arrival: Arrival,
        must_wait: bool,
        effects: &mut PaneEffects<X>,
    ) -> Fate {
        let (windowing, entry) = (self.step.windowing(), &mut self.entries[slot]);
        let (value, at, carried) = (event.value(), event.at(), event.watermark());
        // Whether a session is there yet to take it in would depend on timing.
        if !self.is_ordered && windowing.has_expired(at, carried) {
            return Fate::new(Placement::Dropped);
        }
        if must_wait && self.step.assigner().assign(at).next().is_some() {
            let (key, accumulator) = (item.key.clone(), self.step.accumulate(value));
            self.waiting.push(Waiter { key, hash: item.hash, at, carried, accumulator });
            return Fate::new(Placement::Joined);
        }
        if windowing.try_open(&mut entry.open, value, at, arrival.horizon()) {
            return Fate::new(Placement::Joined);
        }

        // A key's own watermark says nothing of the stream that its panes join.
        let panes_carry = effects.progress.input().max(carried).min(entry.restraint());
        let mut met_closed_window = false;
        let placement =
            windowing.on_arrival(&mut entry.open, value, at, arrival, |effect| match effect {
                Effect::Dropped { reason: DropReason::Closed, .. } => met_closed_window = true,
                effect => emit_pane(effect, &entry.key, panes_carry, effects),
            });
        Fate { placement, met_closed_window }
    }

    pub(super) fn join_partials(
        &mut self,
        partials: Vec<Session<X>>,
        effects: &mut PaneEffects<X>,
    ) {
        for Partial { key, hash, rank, place: (window, at), accumulator } in partials {
            let slot = self.slot(&key, hash);
            let entry = &mut self.entries[slot];
            entry.rank = entry.rank.max(rank);
            match self.step.windowing().try_grow(&mut entry.open, &window) {
                Some(whole) => self.step.aggregate().merge(whole, accumulator),
                None => self.join_session(slot, window, accumulator, at, effects),
            }
        }
    }

    /// Lets in the first of the events that have waited, for as long as the bundle has room.
    pub(super) fn release_waiting(&mut self, effects: &mut PaneEffects<X>) {
        let (time, step) = (self.waiting.first_timer(), self.step.clone());
        while !effects.is_full()
            && let Some(Waiter { key, hash, at, accumulator, .. }) = self.waiting.pop_due(time)
        {
            for window in step.assigner().assign(at) {
                let slot = self.slot(&key, hash);
                self.join_session(slot, window, accumulator.clone(), at, effects);
            }
            effects.note_fired(1);
            effects.mark_timer(time, 0, self.first_hold());
        }
    }

    fn join_session(
        &mut self,
        slot: usize,
        window: X::Window,
        accumulator: X::Accumulator,
        at: Timestamp,
        effects: &mut PaneEffects<X>,
    ) {
        let (input, clock) = (effects.progress.input(), self.step.clock(effects));
        let (windowing, entry) = (self.step.windowing(), &mut self.entries[slot]);
        let arrival =
            Arrival { watermark: input.max(entry.watermark.get()), carried: input, clock };
        let panes_carry = input.min(entry.restraint());
        let report = |effect: Effect<'_, _, _>| emit_pane(effect, &entry.key, panes_carry, effects);
        let placement =
            windowing.on_session(&mut entry.open, window, accumulator, at, arrival, report);
        if placement != Placement::Joined {
            // The job has been restored under other rules.
            effects.count(DROPPED, 1);
        }
        self.settle(slot, input);
    }
}
