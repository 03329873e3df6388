//! What events do to a key's windows: they open, merge and fill them.

use smallvec::SmallVec;

use super::firing::{Call, Tracked};
use super::kinds::ByEnd;
use super::open::EventTimer;
use super::pane_state::PaneState;
use super::slices::{Slice, Slices};
use super::splitting::Damage;
use super::{
    Accumulation, Aggregate, Assigner, DropReason, Effect, OpenWindows, Placement, Window,
};
use crate::Timestamp;

/// The times at which events arrive.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) watermark: Timestamp,
    /// The watermark of the event's own sender. It can expire a window for this event, but cannot
    /// fire one: the other senders may be behind.
    pub(crate) carried: Timestamp,
    pub(crate) clock: Timestamp,
}

impl Arrival {
    /// The watermark by which windows have ended or expired for the events.
    #[inline]
    pub(crate) fn horizon(self) -> Timestamp {
        self.watermark.max(self.carried)
    }
}

/// A window that events have joined, and that has yet to ask its trigger.
struct Joined<W> {
    key: ByEnd<W>,
    /// Whether any session that merged into it owed an on-time pane.
    on_time: bool,
    damage: Damage<W>,
}

impl<W> Joined<W> {
    fn plainly(key: ByEnd<W>) -> Self {
        Self { key, on_time: false, damage: Damage::Nothing }
    }
}

/// A window that events are about to join, with the sessions that have been taken into it.
struct Target<W, A> {
    key: ByEnd<W>,
    sessions: SmallVec<[(ByEnd<W>, A); 2]>,
    /// Whether it was made from more than one window.
    merged: bool,
}

/// A call that brings events.
pub(super) struct Joining<'a, S: Assigner, G, A, R> {
    pub(super) assigner: &'a S,
    pub(super) aggregate: &'a G,
    pub(super) arrival: Arrival,
    pub(super) call: Call<'a, S::Window, A, R>,
    /// Whether the timers may have to change.
    pub(super) changed: bool,
}

impl<S: Assigner, G, A: Clone, R: FnMut(Effect<'_, S::Window, A>)> Joining<'_, S, G, A, R> {
    /// A bundle of one, which needs no sorting.
    #[inline]
    pub(super) fn one<E: ?Sized>(mut self, event: &E, at: Timestamp) -> Placement
    where
        G: Aggregate<E, Accumulator = A>,
    {
        self.catch_up();
        let (assigner, mut placement) = (self.assigner, Placement::Unassigned);
        if let Some(opened) = self.add_to_slice(event, at) {
            if opened && self.call.open.panes.is_some() {
                assigner.assign(at).for_each(|window| self.call.wake(&ByEnd(window), false));
            }
            placement = Placement::Joined;
        } else {
            for own in assigner.assign(at) {
                let events = std::iter::once((Some(event), at));
                let joined = if !assigner.merges() {
                    let key = ByEnd(own.clone());
                    self.refusal(&key, false).map(|()| {
                        self.add(&key, None, events);
                        Joined::plainly(key)
                    })
                } else if self.is_dropped_before_merging(&own) {
                    Err(DropReason::Expired)
                } else {
                    let target = self.target(own.clone());
                    self.join(target, events)
                };
                placement.note(joined.is_ok());
                match joined {
                    Ok(joined) => self.wake(joined),
                    Err(reason) => self.report_drop(0, &own, reason),
                }
            }
        }
        if self.changed {
            self.call.schedule();
        }
        placement
    }

    /// Events that were added up apart, and together make the session `own`. One has timestamp `at`.
    pub(super) fn session<E: ?Sized>(
        mut self,
        own: S::Window,
        accumulator: A,
        at: Timestamp,
    ) -> Placement
    where
        G: Aggregate<E, Accumulator = A>,
    {
        self.catch_up();
        let target = self.target(own);
        let Ok(joined) = self.join(target, std::iter::once((None::<&E>, at))) else {
            self.call.schedule();
            return Placement::Dropped;
        };
        if let Some(whole) = self.call.open.windows.get_mut(&joined.key) {
            self.aggregate.merge(whole, accumulator);
        }
        self.wake(joined);
        self.call.schedule();
        Placement::Joined
    }

    /// All the bundle's sessions merge before any event is added, and each window is woken once.
    pub(super) fn bundle<E: ?Sized>(mut self, events: &[(&E, Timestamp)]) -> Vec<Placement>
    where
        G: Aggregate<E, Accumulator = A>,
    {
        self.catch_up();
        let (assigner, mut placements) = (self.assigner, vec![Placement::Unassigned; events.len()]);
        let (mut copies, mut woken) = (Vec::new(), Vec::new());
        for (index, &(event, at)) in events.iter().enumerate() {
            if let Some(opened) = self.add_to_slice(event, at) {
                placements[index] = Placement::Joined;
                if opened {
                    woken.extend(assigner.assign(at).map(ByEnd).map(Joined::plainly));
                }
                continue;
            }
            for own in assigner.assign(at) {
                if self.is_dropped_before_merging(&own) {
                    placements[index].note(false);
                    self.report_drop(index, &own, DropReason::Expired);
                } else {
                    copies.push((ByEnd(own), index));
                }
            }
        }
        copies.sort_unstable();

        // Each target has a run of `copies`, given by its length.
        let mut targets: Vec<(Target<S::Window, A>, usize)> = Vec::new();
        for run in copies.chunk_by(|(a, _), (b, _)| a == b) {
            let (mut target, mut length) = (self.target(run[0].0.0.clone()), run.len());
            while let Some((earlier, earlier_length)) = targets.last_mut()
                && assigner.merges()
                && let Some(both) = assigner.merge(&target.key.0, &earlier.key.0)
            {
                target.sessions.append(&mut earlier.sessions);
                (target.key, target.merged, length) = (ByEnd(both), true, length + *earlier_length);
                targets.pop();
                self.absorb(&mut target);
            }
            targets.push((target, length));
        }
        let mut rest = &mut copies[..];
        for (target, length) in targets {
            let run;
            (run, rest) = rest.split_at_mut(length);
            run.sort_unstable_by_key(|&(_, index)| index);
            let its_events = run.iter().map(|&(_, index)| (Some(events[index].0), events[index].1));
            let joined = self.join(target, its_events);
            for (own, index) in run {
                placements[*index].note(joined.is_ok());
                if let Err(reason) = joined {
                    self.report_drop(*index, &own.0, reason);
                }
            }
            woken.extend(joined);
        }
        woken.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        woken.dedup_by(|a, b| a.key == b.key);
        for joined in woken {
            self.wake(joined);
        }
        self.call.schedule();
        placements
    }

    /// Does what is due first, so that the result does not depend on whether the timer came in time.
    fn catch_up<E: ?Sized>(&mut self)
    where
        G: Aggregate<E, Accumulator = A>,
    {
        let (Arrival { watermark, clock, .. }, open) = (self.arrival, &mut *self.call.open);
        let tracks_panes = self.call.rules.tracks_panes || self.aggregate.takes_retractions();
        self.changed = watermark > open.timer.at || open.timer == EventTimer::NONE;
        if tracks_panes || open.panes.is_some() {
            self.changed = true;
            self.call.tracked().prepare(self.aggregate);
        } else if !self.changed {
            open.watermark = open.watermark.max(watermark);
            return;
        }
        self.call.advance(watermark, clock);
    }

    fn may_split<E: ?Sized>(&self) -> bool
    where
        G: Aggregate<E>,
    {
        self.assigner.merges() && self.aggregate.takes_retractions()
    }

    /// Wakes a window that events have joined, or what retractions have left of it.
    fn wake<E: ?Sized>(&mut self, Joined { key, on_time, damage }: Joined<S::Window>)
    where
        G: Aggregate<E, Accumulator = A>,
    {
        if matches!(damage, Damage::Nothing) {
            return self.call.wake(&key, on_time);
        }
        for session in self.call.tracked().split(self.assigner, self.aggregate, &key, damage) {
            self.call.wake(&session, on_time);
        }
    }

    /// The watermark by which windows have expired for this call's events.
    fn horizon(&self) -> Timestamp {
        self.call.open.watermark.max(self.arrival.carried)
    }

    fn is_dropped_before_merging(&self, own: &S::Window) -> bool {
        let rules = self.call.rules;
        rules.drops_before_merging && rules.lateness.has_expired(own, self.horizon())
    }

    fn refusal(&self, key: &ByEnd<S::Window>, has_sessions: bool) -> Result<(), DropReason> {
        if !has_sessions && self.call.rules.lateness.has_expired(&key.0, self.horizon()) {
            Err(DropReason::Expired)
        } else if self.call.open.panes.as_ref().is_some_and(|table| table.closed.contains(key)) {
            Err(DropReason::Closed)
        } else {
            Ok(())
        }
    }

    fn report_drop(&mut self, event: usize, window: &S::Window, reason: DropReason) {
        if self.call.open.panes.is_some() {
            (self.call.report)(Effect::Dropped { event, window, reason });
        }
    }

    fn target(&mut self, own: S::Window) -> Target<S::Window, A> {
        let mut target = Target { key: ByEnd(own), sessions: SmallVec::new(), merged: false };
        if self.assigner.merges() {
            self.absorb(&mut target);
        }
        target
    }

    /// Grows `target` over the neighbours that merge with it, and takes those out of the key.
    fn absorb(&mut self, target: &mut Target<S::Window, A>) {
        let windows = &mut self.call.open.windows;
        loop {
            let before = |key: &ByEnd<S::Window>| *key < target.key;
            let merging = [windows.last(&before), windows.first_not(&before)]
                .into_iter()
                .flatten()
                .find_map(|(key, _)| Some((self.assigner.merge(&target.key.0, &key.0)?, key)));
            let Some((grown, key)) = merging.map(|(grown, key)| (grown, key.clone())) else {
                return;
            };
            target.merged |= key != target.key;
            target.key = ByEnd(grown);
            if let Some(accumulator) = windows.remove(&key) {
                target.sessions.push((key, accumulator));
            }
        }
    }

    /// Completes a merge and adds the events.
    fn join<'e, E: ?Sized + 'e>(
        &mut self,
        Target { key, mut sessions, merged }: Target<S::Window, A>,
        events: impl Iterator<Item = (Option<&'e E>, Timestamp)> + Clone,
    ) -> Result<Joined<S::Window>, DropReason>
    where
        G: Aggregate<E, Accumulator = A>,
    {
        if let Err(reason) = self.refusal(&key, !sessions.is_empty()) {
            // No pane may follow a closed window's last, so the sessions stay as they were.
            let windows = &mut self.call.open.windows;
            sessions.into_iter().for_each(|(key, accumulator)| windows.insert(key, accumulator));
            return Err(reason);
        }
        sessions.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let on_time = merged
            && self.call.open.panes.is_some()
            && self.call.tracked().merge_panes(&key, &sessions);
        let accumulators = sessions.into_iter().map(|(from, accumulator)| {
            if from != key {
                (self.call.report)(Effect::Merged { from: &from.0, into: &key.0 });
            }
            accumulator
        });
        let accumulator = accumulators.reduce(|mut earlier, later| {
            self.aggregate.merge(&mut earlier, later);
            earlier
        });
        let mut damage = Damage::Nothing;
        if self.may_split() {
            let events = events.clone().filter_map(|(event, at)| Some((event?, at)));
            damage = self.call.tracked().note_pieces(self.assigner, self.aggregate, &key, events);
        }
        self.add(&key, accumulator, events);
        Ok(Joined { key, on_time, damage })
    }

    /// Adds what `merged` has and then `events` to a window, which it opens if need be. An event
    /// that is `None` is in a shared slice: the window only learns that it came.
    fn add<'e, E: ?Sized + 'e>(
        &mut self,
        key: &ByEnd<S::Window>,
        merged: Option<A>,
        events: impl Iterator<Item = (Option<&'e E>, Timestamp)> + Clone,
    ) where
        G: Aggregate<E, Accumulator = A>,
    {
        if self.call.open.panes.is_some() {
            let arrival = Arrival { watermark: self.call.open.watermark, ..self.arrival };
            self.call.tracked().note_events(self.aggregate, key, events.clone(), arrival);
        }
        let Self { aggregate, call: Call { open, report, .. }, .. } = self;
        let fill = |accumulator: &mut A| {
            for event in events.filter_map(|(event, _)| event) {
                aggregate.add(accumulator, event);
                report(Effect::Joined(&key.0));
            }
        };
        if let Some(accumulator) = open.windows.get_mut(key) {
            if let Some(merged) = merged {
                aggregate.merge(accumulator, merged);
                self.changed = true;
            }
            fill(accumulator);
        } else {
            let mut accumulator = merged.unwrap_or_else(|| aggregate.empty());
            fill(&mut accumulator);
            open.windows.insert(key.clone(), accumulator);
            self.changed = true;
        }
    }

    /// Adds an event to its shared slice, if it can have one, and says whether that is new.
    fn add_to_slice<E: ?Sized>(&mut self, event: &E, at: Timestamp) -> Option<bool>
    where
        G: Aggregate<E, Accumulator = A>,
    {
        let merge = self.aggregate.unordered_merge()?;
        let start = self.assigner.slice(at).filter(|_| !self.call.rules.sees_each_event)?;
        let (horizon, slices) = (self.horizon(), self.call.open.slices.as_mut());
        match slices.and_then(|slices| slices.by_start.get_mut(&start)) {
            Some(slice) if slice.first.last() < horizon => None,
            Some(slice) => {
                self.aggregate.add(&mut slice.accumulator, event);
                Some(false)
            }
            None => self.open_slice(start, merge, event, at).map(|()| true),
        }
    }

    /// An event that is late for any of its windows gets no slice, since that one must fire now.
    fn open_slice<E: ?Sized>(
        &mut self,
        start: Timestamp,
        merge: fn(&mut A, &A),
        event: &E,
        at: Timestamp,
    ) -> Option<()>
    where
        G: Aggregate<E, Accumulator = A>,
    {
        let keys = || self.assigner.assign(at).map(ByEnd);
        let first = keys().next().filter(|first| first.last() >= self.horizon())?;
        let last = keys().last()?;
        // Usually only the newest windows are missing, and the rest need no look-up.
        let mut known = 0;
        if self.call.open.panes.is_none() {
            let windows = &mut self.call.open.windows;
            windows.for_each_mut(&first, &last, &mut |_| known += 1);
            if keys().skip(known).any(|key| windows.contains(&key)) {
                known = 0;
            }
        }
        let assigner = self.assigner;
        for window in assigner.assign(at).skip(known) {
            self.add::<E>(&ByEnd(window), None, std::iter::once((None, at)));
        }
        let mut accumulator = self.aggregate.empty();
        self.aggregate.add(&mut accumulator, event);
        let slices = self.call.open.slices.get_or_insert_with(|| Box::new(Slices::new(merge)));
        slices.by_start.insert(start, Slice { first, last, accumulator });
        Some(())
    }
}

impl<W: Window, A: Clone> Tracked<'_, W, A> {
    /// Windows that were saved under other rules may lack what only the aggregate can give.
    fn prepare<E: ?Sized>(&mut self, aggregate: &impl Aggregate<E, Accumulator = A>) {
        self.track_panes();
        let OpenWindows { windows, panes: Some(table), .. } = self.open else { return };
        if !std::mem::replace(&mut table.has_seen_aggregate, true)
            && self.rules.accumulation == Accumulation::Discarding
        {
            for key in windows.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                let reset = table.update(&key, |state| {
                    state.keep_empty(self.rules, || aggregate.empty()).cloned()
                });
                if let (Some(empty), Some(accumulator)) = (reset, windows.get_mut(&key)) {
                    *accumulator = empty;
                }
            }
        }
    }

    /// Returns whether any of the sessions owed an on-time pane.
    fn merge_panes(&mut self, key: &ByEnd<W>, sessions: &[(ByEnd<W>, A)]) -> bool {
        let Some(table) = &mut self.open.panes else { return false };
        let keys = sessions.iter().map(|(from, _)| from).chain([key]);
        let mut parts: SmallVec<[_; 2]> =
            keys.filter_map(|from| Some((from.0.clone(), table.remove(from)?))).collect();
        let ended = key.last() < self.open.watermark;
        let merged = PaneState::merged(self.rules, &key.0, &mut parts, ended);
        table.update(key, |state| *state = merged);
        parts.iter().any(|(_, part)| part.owes_on_time_pane())
    }

    /// Shows a window's pane state and trigger the events that are about to be added.
    fn note_events<'e, E: ?Sized + 'e>(
        &mut self,
        aggregate: &impl Aggregate<E, Accumulator = A>,
        key: &ByEnd<W>,
        events: impl Iterator<Item = (Option<&'e E>, Timestamp)>,
        arrival: Arrival,
    ) {
        let Self { rules, merging, open, .. } = self;
        let Some(table) = &mut open.panes else { return };
        table.update(key, |state| {
            state.keep_empty(rules, || aggregate.empty());
            for (event, at) in events {
                let retracts = event.is_some_and(|event| aggregate.is_retraction(event));
                state.on_event(rules, key.last(), at, retracts, arrival, *merging);
            }
        });
    }
}
