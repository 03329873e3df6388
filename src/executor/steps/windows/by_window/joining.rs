//! An event joins its key's row in each of its tables.

use super::{ByWindow, Cell};
use crate::Timestamp;
use crate::executor::shard::{DROPPED, Events, Item};
use crate::executor::steps::windows::combining::Partial;
use crate::executor::steps::windows::rows::{READ_AHEAD, Row};
use crate::executor::steps::windows::step::{Fate, PaneEffects, Step};
use crate::executor::steps::windows::waiting::Waiter;
use crate::executor::{Event, Pane};
use crate::window::{Aggregate, Arrival, Assigner, Placement, Timing, Window};

/// An event, or several that count as one.
pub(super) struct Incoming<'a, X: Step> {
    pub(super) key: &'a X::Key,
    pub(super) hash: u32,
    pub(super) rank: u64,
    pub(super) at: Timestamp,
    pub(super) arrival: Arrival,
    pub(super) content: Content<'a, X>,
}

pub(super) enum Content<'a, X: Step> {
    Event(&'a X::Input),
    Accumulator(&'a X::Accumulator),
    /// It is in a slice, and the window only learns that it came.
    Elsewhere,
}

impl<X: Step> Content<'_, X> {
    #[inline(always)]
    pub(super) fn add_to(&self, accumulator: &mut X::Accumulator, step: &X) {
        match *self {
            Self::Event(event) => step.aggregate().add(accumulator, event),
            Self::Accumulator(other) => step.merge(accumulator, other),
            Self::Elsewhere => {}
        }
    }

    #[inline(always)]
    pub(super) fn is_retraction(&self, step: &X) -> bool {
        matches!(*self, Self::Event(event) if step.aggregate().is_retraction(event))
    }
}

impl<X: Step> ByWindow<X> {
    /// Takes events until a timer is due or the bundle is full, and returns how many.
    pub(super) fn join_events(
        &mut self,
        events: &Events<'_, X::Key, X::Input>,
        effects: &mut PaneEffects<X>,
    ) -> usize {
        let (items, clock) = (&events.items[events.range.clone()], self.step.clock(effects));
        let (mut done, mut read_to) = (0, 0);
        while done < items.len() && !effects.is_full() {
            if done == read_to {
                read_to = items.len().min(done + READ_AHEAD);
                self.read_ahead(&items[done..read_to], events);
            }
            done += self.join_quietly(&items[done..read_to], events, effects);
            let Some(item) = items[..read_to].get(done) else { continue };
            let (event, number) = (events.event(item), events.number(item));
            if events.watermark_at(event) > self.first_timer() {
                break;
            }
            effects.progress.raise_input(events.watermark_at(event));
            let (watermark, carried) = (effects.progress.input(), event.watermark());
            let (arrival, at) = (Arrival { watermark, carried, clock }, event.at());
            effects.totals.late += u64::from(at < arrival.horizon());

            let (key, hash) = (&item.key, item.hash);
            if self.must_wait(at, arrival) {
                let accumulator = self.step.accumulate(event.value());
                self.waiting.push(Waiter { key: key.clone(), hash, at, carried, accumulator });
            } else {
                let content = Content::Event(event.value());
                let incoming = Incoming { key, hash, rank: number + 1, at, arrival, content };
                self.join(&incoming, effects).report(event, effects);
            }
            effects.mark_event(number, self.first_hold());
            done += 1;
        }
        done
    }

    /// Most of `items` go to the table of the first.
    fn read_ahead(&self, items: &[Item<X::Key>], events: &Events<'_, X::Key, X::Input>) {
        if let Some(shortcut) = self.shortcuts.find(events.event(&items[0]).at()) {
            self.tables[shortcut.table].rows.read_ahead(items.iter().map(|item| item.hash));
        }
    }

    /// Takes events for as long as each only adds to one accumulator, and returns how many.
    #[inline(never)]
    fn join_quietly(
        &mut self,
        items: &[Item<X::Key>],
        events: &Events<'_, X::Key, X::Input>,
        effects: &mut PaneEffects<X>,
    ) -> usize {
        let (step, shortcuts, due) = (&*self.step, self.shortcuts, self.first_timer());
        let (mut input, mut done, mut late, mut new) = (effects.progress.input(), 0, 0, 0);
        for item in items {
            let event = events.event(item);
            let watermark = input.max(events.watermark_at(event));
            let horizon = watermark.max(event.watermark());
            let Some(shortcut) = shortcuts.find(event.at()) else { break };
            if watermark > due
                || horizon > shortcut.last
                || step.aggregate().is_retraction(event.value())
            {
                break;
            }
            let rows = &mut self.tables[shortcut.table].rows;
            if let Some(place) = rows.find(&item.key, item.hash) {
                let row = &mut rows[place];
                let Some(quiet) = row.quiet.checked_sub(1) else { break };
                row.quiet = quiet;
                step.aggregate().add(&mut row.accumulator, event.value());
            } else {
                let Some(quiet) = self.plan.quiet_events.checked_sub(1) else { break };
                let (key, accumulator) = (item.key.clone(), step.accumulate(event.value()));
                let rank = events.number(item) + 1;
                rows.push(Row { key, accumulator, rank, hash: item.hash, quiet });
                new += 1;
            }
            input = watermark;
            late += u64::from(event.at() < horizon);
            done += 1;
        }
        effects.progress.raise_input(input);
        effects.totals.late += late;
        self.len += new;
        done
    }

    pub(super) fn join_partials(
        &mut self,
        partials: &[Partial<X::Key, Timestamp, X::Accumulator>],
        effects: &mut PaneEffects<X>,
    ) {
        let (watermark, clock) = (effects.progress.input(), self.step.clock(effects));
        let arrival = Arrival { watermark, carried: watermark, clock };
        for &Partial { ref key, hash, rank, place: at, ref accumulator } in partials {
            let content = Content::Accumulator(accumulator);
            self.join(&Incoming { key, hash, rank, at, arrival, content }, effects);
        }
    }

    /// Whether an event is late for a window that would take it, and its source is ahead of the step.
    #[inline]
    fn must_wait(&self, at: Timestamp, Arrival { watermark, carried, .. }: Arrival) -> bool {
        let is_late_for = |window: X::Window| {
            let last = window.max_timestamp();
            last < carried && carried <= self.step.rules().expiry(last)
        };
        self.plan.late_events_wait
            && at < carried
            && watermark < carried
            && self.step.assigner().assign(at).any(is_late_for)
    }

    /// Lets in the first of the events that have waited, for as long as the bundle has room.
    pub(super) fn release_waiting(&mut self, effects: &mut PaneEffects<X>) {
        let (time, clock) = (self.waiting.first_timer(), self.step.clock(effects));
        while !effects.is_full()
            && let Some(Waiter { key, hash, at, carried, accumulator }) = self.waiting.pop_due(time)
        {
            let arrival = Arrival { watermark: effects.progress.input(), carried, clock };
            let content = Content::Accumulator(&accumulator);
            let incoming = Incoming { key: &key, hash, rank: 0, at, arrival, content };
            if self.join(&incoming, effects).placement != Placement::Joined {
                // The job has been restored with less lateness.
                effects.count(DROPPED, 1);
            }
            effects.note_fired(1);
            effects.mark_timer(time, 0, self.first_hold());
        }
    }

    #[inline(always)]
    fn join(&mut self, incoming: &Incoming<'_, X>, effects: &mut PaneEffects<X>) -> Fate {
        self.assign(incoming.at, incoming.arrival.watermark, incoming.arrival.horizon());
        let has_windows = self.assignment.has_windows;
        let mut fate =
            Fate::new(if has_windows { Placement::Dropped } else { Placement::Unassigned });
        for index in 0..self.assignment.tables.len() {
            if self.join_table(self.assignment.tables[index], incoming, effects) {
                fate.placement = Placement::Joined;
            } else {
                fate.met_closed_window = true;
            }
        }
        fate
    }

    /// Says whether it did, which it does unless a trigger has closed the key's window.
    #[inline(always)]
    pub(super) fn join_table(
        &mut self,
        number: usize,
        incoming: &Incoming<'_, X>,
        effects: &mut PaneEffects<X>,
    ) -> bool {
        let (step, table) = (&*self.step, &mut self.tables[number]);
        let &Incoming { key, hash, rank, arrival, ref content, .. } = incoming;
        let place = table.rows.find(key, hash).unwrap_or_else(|| {
            self.len += 1;
            let (accumulator, quiet) = (step.aggregate().empty(), self.plan.quiet_events);
            table.rows.push(Row { key: key.clone(), accumulator, rank, hash, quiet })
        });
        let row = &mut table.rows[place];
        // A partial result may have been taken in ahead of an earlier event.
        row.rank = row.rank.min(rank);

        let (last, window) = &table.window;
        let is_slice = table.through.is_some();
        let is_on_time = is_slice || arrival.horizon() <= *last;
        if row.quiet > 0 && is_on_time && !content.is_retraction(step) {
            row.quiet -= 1;
            content.add_to(&mut row.accumulator, step);
        } else if !step.tracks_panes() {
            row.quiet = u32::MAX;
            content.add_to(&mut row.accumulator, step);
            if table.has_ended {
                let pane =
                    Pane::new(key.clone(), window.clone(), row.accumulator.clone(), Timing::Late);
                effects.emit(Event::new(pane, *last, arrival.horizon()));
            }
        } else if is_slice {
            row.quiet = u32::MAX;
            content.add_to(&mut row.accumulator, step);
            self.tell_windows_of_slice(number, incoming, effects);
        } else {
            return self.join_with_trigger(Cell::new(number, place), incoming, effects);
        }
        true
    }
}
