//! Which call comes next: events and timers in their one order, until the bundle is full.

use std::mem;

use super::Attempt;
use crate::executor::flow::{ByOffset, Kept, Order, Position, Stamp};
use crate::executor::shard::context::Asked;
use crate::executor::shard::keys::Keys;
use crate::executor::shard::{Events, Input, Item, Part, Settings};
use crate::executor::{Context, Event, JobError, Transform};
use crate::{TimeDomain, Timestamp};

/// How many keys are looked up at a time.
const LOOKAHEAD: usize = 128;

impl<X: Transform> Attempt<'_, X> {
    /// Runs one due timer of each key that waits for the clock, and says whether there were any.
    pub(crate) fn clock_timers(&mut self) -> Result<bool, JobError> {
        let now = [self.clocks.engine.processing_time(), self.clocks.marks.synchronized_input()];
        for (domain, now) in [TimeDomain::Processing, TimeDomain::Synchronized].into_iter().zip(now)
        {
            let now = if self.effects.ending { Timestamp::MAX } else { now };
            let due = self.keys.timers[domain as usize].before(now).take(self.budget);
            for slot in due.collect::<Vec<_>>() {
                if let Some(timer) =
                    self.keys.entries[slot].next(domain).filter(|_| !self.is_full())
                {
                    self.fire(slot, timer)?;
                }
            }
        }
        // Timers that are due for ever must leave room for events.
        self.budget = self.budget.saturating_add(self.fired + self.effects.totals.emitted);
        Ok(self.fired > 0)
    }

    /// Goes on through `part`, and says whether it got to the end.
    pub(crate) fn events(&mut self, part: Option<&Part<X::Key>>) -> Result<bool, JobError> {
        let (order, mut known, restored) = (self.settings.order, self.known, self.cursor.restored);
        // Even with a barrier pending, no event may reopen a window that expired before a restore.
        let is_behind = |event: &Event<X::Input>| event.watermark() < restored;
        if known.max(self.cursor.input) < restored
            && part
                .iter()
                .flat_map(|it| &it.merged.batches)
                .any(|it| it.events().iter().any(is_behind))
        {
            known = restored;
        }
        if !self.advance(known)? {
            return Ok(false);
        }
        let Some(part @ Part { merged, items, .. }) = part else { return Ok(true) };
        let lasts = merged.batches.iter().filter_map(|batch| batch.events::<X::Input>().last());
        lasts.for_each(|last| self.cursor.loops.see_event(last.at()));
        let (events, first_item) = (merged.events(), self.cursor.item);

        while let Some(segment) = merged.segments.get(self.cursor.segment) {
            let (stamp, end) = (segment.stamp, merged.first + segment.end as u64);
            let watermark = if order == Order::Arrival { known } else { stamp.watermark };
            let (is_last, rest) =
                (self.cursor.segment + 1 == merged.segments.len(), &items[self.cursor.item..]);
            let is_within = |item: &&Item<_>| (item.offset as usize) < segment.end;
            let own = if is_last { rest.len() } else { rest.iter().take_while(is_within).count() };
            if own > 0 {
                let before = if order == Order::Source { known } else { watermark };
                if !self.advance(before)?
                    || self.is_full()
                    || !self.segment(part, &events, (self.cursor.item + own, stamp))?
                {
                    return Ok(false);
                }
            }
            // The timers that follow the events are a bundle of their own, with their own retries.
            if is_last
                && self.settings.retries > 0
                && self.cursor.item > first_item
                && self.keys.timers[0].least() < watermark
            {
                return Ok(false);
            }
            while is_last || self.cursor.upstream != segment.hold {
                if !self.advance(watermark)? {
                    return Ok(false);
                }
                self.move_to(Position { stamp, events: end, due: self.cursor.input, rank: 0 });
                if mem::replace(&mut self.cursor.upstream, segment.hold) == segment.hold {
                    break;
                }
                self.mark();
                if !self.advance(watermark)? {
                    return Ok(false);
                }
            }
            self.cursor.segment += 1;
        }
        Ok(true)
    }

    /// Processes the items up to `end`, which are in a segment with `stamp`, and says whether all had room.
    fn segment(
        &mut self,
        Part { merged, items, .. }: &Part<X::Key>,
        events: &ByOffset<'_, X::Input>,
        (end, stamp): (usize, Stamp),
    ) -> Result<bool, JobError> {
        let from_source = self.settings.order == Order::Source;
        let position = |event: &Event<_>, events| {
            let stamp = if from_source { Stamp::event(event.watermark(), events) } else { stamp };
            Position { stamp, events, due: Timestamp::MAX, rank: 0 }
        };
        while self.cursor.item < end {
            if let Some(store) = self.store {
                let input = self.cursor.input;
                let next = Events { items: &items[self.cursor.item..end], events, input };
                self.cursor.item += store.events(self.transform, next, self.effects);
                let carried = events[items[self.cursor.item - 1].offset as usize].watermark();
                if !self.advance(if from_source { carried } else { input })? || self.is_full() {
                    return Ok(false);
                }
                continue;
            }
            if self.cursor.item >= self.slots_from + self.slots.len() {
                let next = &items[self.cursor.item..];
                self.slots_from = self.cursor.item;
                self.slots.clear();
                self.keys.look_up(&next[..next.len().min(LOOKAHEAD)], &mut self.slots);
            }
            let from = self.cursor.item;
            let asked = self.quiet_events(&items[from..end], events, merged.first, position)?;
            if asked.is_none() && self.cursor.item > from {
                if !self.advance(Timestamp::MIN)? || self.is_full() {
                    return Ok(false);
                }
                continue;
            }
            let offset = items[self.cursor.item].offset as usize;
            let slot = self.slots[self.cursor.item - self.slots_from];
            let (event, number) = (&events[offset], merged.first + offset as u64);
            if from_source
                && asked.is_none()
                && (!self.advance(event.watermark())? || self.is_full())
            {
                return Ok(false);
            }
            self.move_to(position(event, number));
            let keep = || Kept::new(merged.place(offset));
            self.event((slot, number), event, asked, &keep)?;
            self.cursor.item += 1;
            if !self.advance(Timestamp::MIN)? || self.is_full() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Processes events for as long as none needs a hold, or a timer to be run first. It stops
    /// at an event that needs more, and returns what the call for that one asked, if it was made.
    fn quiet_events(
        &mut self,
        items: &[Item<X::Key>],
        events: &ByOffset<'_, X::Input>,
        first: u64,
        position: impl Fn(&Event<X::Input>, u64) -> Position,
    ) -> Result<Option<Asked>, JobError> {
        if self.watched {
            return Ok(None);
        }
        let Self { transform, keys, effects, clocks, cursor, .. } = self;
        let (transform, effects, mut asked) = (*transform, &mut **effects, None);
        let (mut input, mut done, mut late) = (cursor.input, 0, 0);
        let most = if self.settings.order == Order::Source { Timestamp::MAX } else { input };
        let mut due = keys.timers[0].least();
        for (Item { offset, .. }, &slot) in
            items.iter().zip(&self.slots[cursor.item - self.slots_from..])
        {
            let event = &events[*offset as usize];
            let (entry, next) = (&mut keys.entries[slot], event.watermark().min(most).max(input));
            if next > due || entry.rare.is_some() {
                break;
            }
            let number = first + u64::from(*offset);
            (input, entry.rank) = (next, number + 1);
            late += u64::from(event.at() < event.watermark().max(input));
            if entry.state.as_mut().is_some_and(|it| transform.try_absorb(event, it, Input(input)))
            {
                done += 1;
                continue;
            }
            let times = [input, event.watermark(), entry.restraint];
            let mut cx = Context::new(&entry.key, &mut entry.timers, effects, clocks, times);
            let result = transform.on_event(event, &mut entry.state, &mut cx);
            result.map_err(|error| JobError::failed(&self.settings.name, error))?;
            let wanted @ Asked { anything, timers, deferral, hold, .. } = cx.asked;
            let unusual = deferral || hold.is_some() || effects.totals.mistake.is_some();
            if entry.state.is_none()
                || (anything && (unusual || self.fired + effects.totals.emitted >= self.budget))
            {
                asked = Some(wanted);
                break;
            } else if timers {
                keys.update(slot, input, self.marking);
                due = keys.timers[0].least();
            }
            if anything && self.marking {
                cursor.input = input;
                cursor.position = cursor.position.max(position(event, number));
                cursor.mark(keys, effects);
            }
            done += 1;
        }
        (cursor.input, cursor.item) = (input, cursor.item + done);
        effects.totals.late += late;
        Ok(asked)
    }

    fn is_full(&self) -> bool {
        self.fired + self.effects.totals.emitted >= self.budget
    }

    fn move_to(&mut self, position: Position) {
        if self.marking {
            self.cursor.position = self.cursor.position.max(position);
        }
    }

    pub(super) fn mark(&mut self) {
        if self.marking {
            self.cursor.mark(self.keys, self.effects);
        }
    }

    /// Brings the input up to `watermark`, as far as the senders' holds allow, through the event
    /// timers on the way. Says whether the bundle had room for them all.
    #[inline(always)]
    fn advance(&mut self, watermark: Timestamp) -> Result<bool, JobError> {
        let watermark = watermark.min(self.cursor.upstream).max(self.cursor.input);
        if self.keys.timers[0].least() < watermark && !self.event_timers(watermark)? {
            return Ok(false);
        }
        if let Some(store) = self.store {
            let room = self.budget.saturating_sub(self.effects.totals.emitted);
            store.fire(watermark, room, self.effects);
            if let Some(left) = store.first_timer().filter(|timer| timer.at() < watermark) {
                self.cursor.input = self.cursor.input.max(Stamp::passing(left.at()).watermark);
                return Ok(false);
            }
        }
        self.cursor.input = watermark;
        Ok(true)
    }

    fn event_timers(&mut self, watermark: Timestamp) -> Result<bool, JobError> {
        while let Some((slot, timer)) = self.keys.first(TimeDomain::Event)
            && timer.at() < watermark
        {
            let (Keys { entries, timers, .. }, due) = (&mut *self.keys, timer.at());
            let passing = Stamp::passing(due);
            if self.fired + self.effects.totals.emitted >= self.budget {
                return Ok(false);
            } else if self.cursor.input < passing.watermark {
                self.cursor.input = passing.watermark;
                if self.marking {
                    timers[0].sort_first(|slot| entries[slot].rank);
                    continue;
                }
            }
            let (before, rank) = (self.cursor.position, entries[slot].rank);
            let from = if passing > before.stamp { Position::at(passing) } else { before };
            self.move_to(Position { due, rank, ..from });
            let armed = self.effects.totals.timers[0];
            self.fire(slot, timer)?;
            if self.effects.totals.timers[0] >= armed
                && self.cursor.input > self.clocks.last_watermark
            {
                let (Settings { name, timers_after_end, .. }, all) =
                    (self.settings, &self.keys.entries);
                let counted =
                    self.cursor.loops.count((&all[slot].key, timer), all.len(), *timers_after_end);
                counted.map_err(|problem| JobError::failed(name, problem))?;
            }
        }
        Ok(true)
    }
}
