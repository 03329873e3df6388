//! A keyed step at run time. Each shard owns a range of key groups, with their state, holds and
//! timers. It runs what is due itself, and commits once for each bundle.

mod agenda;
mod attempt;
mod context;
mod earliest;
mod enforcement;
mod keys;
mod looping;
mod recorded;
mod router;
mod rules;
#[cfg(feature = "recovery")]
mod saved;
mod store;
mod table;
mod transform;

use std::mem;
use std::time::Duration;

pub use context::{Context, Lateness, SideOutput};
pub(super) use context::{DROPPED, Effects};
pub use enforcement::{Call, Enforcement, Outcome};
pub(super) use router::{Item, KEY_GROUPS, Part, Router};
pub use rules::{MaxSkew, TimelyHolds, UnchangedInput, WithinWindow};
#[cfg(feature = "recovery")]
pub(super) use saved::Loader;
pub(super) use store::{Events, Store};
pub(super) use transform::Input;
pub use transform::Transform;

use self::attempt::{Attempt, Cursor};
use self::context::Totals;
use self::earliest::Earliest;
use self::keys::Keys;
use self::recorded::Recorded;
use super::checkpointing::{Encoded, Section};
use super::control::{self, Control, Counters, Deferral, Status};
use super::flow::{AnyOutlet, InputWait, Order, Outbox, Outlet, Position, Queued, Task};
use super::schedule::Receiver;
use super::warning::RateLimit;
use super::{AnyKey, BoxError, JobError};
use crate::sync::{Arc, Instant, Mutex, lock};
use crate::tracker::{self, TimerState};
use crate::{Bundle, Commit, Shutdown, TimeDomain, Timestamp, TransformId};

/// How long a shard keeps memory that it does not need. Windows empty it only to fill it again.
pub(super) const SHRINK_AFTER: Duration = Duration::from_millis(500);

/// What all the shards of a step have in common.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) id: TransformId,
    pub(super) name: Arc<str>,
    pub(super) order: Order,
    /// A consumer needs the position of each output.
    pub(super) passes_order_on: bool,
    /// The index of the one source, if the input is ordered.
    pub(super) source: Option<usize>,
    /// A source that had not ended before the job started can reach the step.
    pub(super) has_open_source: bool,
    pub(super) bundle_size: usize,
    pub(super) retries: u32,
    /// The engine's work is being recorded.
    pub(super) recorded: bool,
    pub(super) timers_after_end: u64,
    /// For events that are dropped into a stream which nothing reads.
    pub(super) drop_warnings: Arc<Mutex<RateLimit>>,
}

type Parts<X> = Receiver<Queued<Part<<X as Transform>::Key>>>;

/// Encodes a shard for a checkpoint. It is made where the types are known to allow that.
pub(super) type Save<X> = fn(&Shard<X>, &Control) -> Result<Encoded, BoxError>;

impl Settings {
    /// Refuses a checkpoint in which the input had ended, if more could come. All of that would be late.
    pub(super) fn check_restored(&self, input: Timestamp) -> Result<(), BoxError> {
        let problem = "its input had ended by the checkpoint, and now has a source that has not; \
                       use a new checkpoint directory, or rename the step and `discard` the old name";
        if input == Timestamp::MAX && self.has_open_source { Err(problem.into()) } else { Ok(()) }
    }
}

pub(super) struct Shard<X: Transform> {
    transform: Arc<X>,
    settings: Settings,
    index: usize,
    status: Arc<Mutex<Status>>,
    parts: Parts<X>,
    /// The part that the last bundle did not finish.
    part: Option<Part<X::Key>>,
    cursor: Cursor,
    keys: Keys<X>,
    store: Option<Box<dyn Store<X>>>,
    effects: Effects<X>,
    earliest: Earliest<X::Key>,
    recorded: Option<Recorded<X::Key>>,
    /// Each token stands for the deferred events that have a share with it.
    deferred: Vec<(Arc<()>, Bundle)>,
    share: Arc<()>,
    input: InputWait,
    sparse_since: Option<Instant>,
    pub(super) save: Option<Save<X>>,
    /// Holds the watermarks of a restored shard until the engine has its holds and timers.
    pub(super) restoring: Option<Bundle>,
    restored_counters: Counters,
    /// How many late events it has had.
    late: u64,
}

impl<X: Transform> Shard<X> {
    pub(super) fn new(
        (transform, settings, index): (Arc<X>, Settings, usize),
        (status, parts, input): (Arc<Mutex<Status>>, Parts<X>, InputWait),
        main: Outlet<X::Output>,
        sides: Vec<(&'static str, Box<dyn AnyOutlet>)>,
        store: Option<Box<dyn Store<X>>>,
    ) -> Self {
        let effects = Effects { main, sides, totals: Totals::default(), ending: false };
        let (position, upstream, deferred) = (Position::START, Timestamp::MAX, Timestamp::MAX);
        let recorded = settings.recorded.then(Recorded::new);
        let needs_keys = settings.recorded || settings.passes_order_on;
        Self {
            transform,
            settings,
            index,
            status,
            parts,
            part: None,
            cursor: Cursor {
                segment: 0,
                item: 0,
                position,
                input: Timestamp::MIN,
                upstream,
                deferred,
                loops: looping::LoopGuard::new(),
                may_have_deferred: false,
                barriers: 0,
                restored: Timestamp::MIN,
            },
            keys: Keys::default(),
            store: store.filter(|_| !needs_keys),
            effects,
            earliest: Earliest::new(),
            recorded,
            deferred: Vec::new(),
            share: Arc::default(),
            input,
            sparse_since: None,
            save: None,
            restoring: None,
            restored_counters: Counters::new(),
            late: 0,
        }
    }

    /// Makes attempts at the next bundle until one succeeds or no retry is left. Says whether any
    /// timer ran by the clock, and whether the part and all that is due are finished.
    fn process(&mut self, control: &Control, cancel: bool) -> Result<(bool, bool), JobError> {
        let mut retries = self.settings.retries;
        loop {
            let fixed = (&*self.transform, &self.settings, control);
            let (state, results) =
                ((&mut self.keys, &mut self.store), (&mut self.effects, &self.share));
            let mut attempt = Attempt::new(fixed, state, results, self.cursor, retries > 0)?;
            let mut calls = || {
                let outcome =
                    (!cancel && attempt.clock_timers()?, attempt.events(self.part.as_ref())?);
                attempt.check().map(|()| outcome)
            };
            match calls() {
                Err(error @ JobError::Failed { .. }) if retries > 0 && !control.is_stopped() => {
                    tracing::warn!(
                        transform = &*self.settings.name,
                        retries,
                        "{error}; trying again"
                    );
                    attempt.undo();
                    retries -= 1;
                }
                outcome => {
                    return outcome
                        .inspect(|_| self.cursor = attempt.finish(self.recorded.as_mut()));
                }
            }
        }
    }

    fn next_event_timer(&mut self) -> Option<Timestamp> {
        let stored = self.store.as_ref().and_then(|store| store.first_timer());
        stored.or(self.keys.first(TimeDomain::Event).map(|first| first.1)).map(|timer| timer.at())
    }

    fn is_at_end(&mut self) -> bool {
        self.cursor.input == Timestamp::MAX && self.next_event_timer().is_none()
    }

    /// Gives up every timer and hold, and returns the holds.
    fn abandon(&mut self) -> Vec<(X::Key, Timestamp)> {
        let (totals, mut holds) = (&mut self.effects.totals, Vec::new());
        for (_, entry) in mem::take(&mut self.keys).entries.into_values() {
            for (timer, ()) in entry.timers.iter() {
                totals.timers[timer.domain() as usize] -= 1;
                totals.abandoned.push((entry.key.clone(), timer));
            }
            if entry.hold() != Timestamp::MAX {
                totals.holds -= 1;
                holds.push((entry.key.clone(), entry.hold()));
            }
        }
        self.recorded.iter_mut().for_each(Recorded::abandon);
        let Cursor { position, upstream, .. } = self.cursor;
        self.effects.outlets().for_each(|outlet| outlet.mark(position, upstream));
        holds
    }

    /// How many of its holds the engine has, and how many of its timers.
    fn told(&self) -> [i64; 2] {
        let [holds, timers] = self.earliest.counts();
        [holds, timers + self.recorded.as_ref().map_or(0, |recorded| recorded.count)]
    }

    /// Adds the changes in the earliest hold and timers to the commit. Counts go out at once, so that
    /// whoever sees a watermark pass also sees them.
    fn publish(
        &mut self,
        outbox: &mut Outbox,
        holds: Vec<(X::Key, Timestamp)>,
    ) -> Result<(), JobError> {
        let (totals, id, control) =
            (mem::take(&mut self.effects.totals), self.settings.id, &outbox.control);
        let mut deliveries = mem::take(&mut lock(&self.status).deliveries);
        let (before, commits) = (self.told(), &mut outbox.result.commits);
        if let Some(recorded) = &mut self.recorded {
            let deliveries = mem::take(&mut deliveries);
            recorded.update((id, self.index), self.cursor.input, deliveries, commits);
        }
        let stored = self.store.as_ref().and_then(|it| it.first_key().zip(it.first_timer()));
        let deliveries = (deliveries, self.settings.recorded);
        self.earliest.update((id, self.index), (&mut self.keys, stored), deliveries, commits);
        let (told, timers) = (self.told(), totals.timers.iter().sum::<i64>());
        let outside = [totals.holds + before[0] - told[0], timers + before[1] - told[1]];
        control.engine().count_outside(id, outside[0], outside[1])?;

        if !totals.counters.is_empty() {
            control::add(
                &mut control.counters.entry((id, self.index)).or_default(),
                totals.counters,
            );
        }
        if totals.has_unheard_drops {
            self.warn_of_drops(control);
        }
        let status = &mut *lock(&self.status);
        status.timers.iter_mut().zip(totals.timers).for_each(|(count, more)| *count += more);
        let (key_of, since) = (|key| Some(AnyKey::new(key, self.index)), Timestamp::MAX);
        for (key, at) in holds {
            status.abandoned.push(tracker::Item::Hold { key: key_of(key), at, since });
        }
        for (key, timer) in totals.abandoned {
            let state = TimerState::Armed;
            status.abandoned.push(tracker::Item::Timer { key: key_of(key), timer, since, state });
        }
        if status.timers[1..] != [0, 0] {
            control.use_clock();
        }
        self.late += totals.late;
        Ok(control.engine().count_late(id, totals.late)?)
    }

    fn warn_of_drops(&self, control: &Control) {
        if lock(&self.settings.drop_warnings).allows() {
            let transform = &*self.settings.name;
            let dropped = control.counters(self.settings.id).get(DROPPED).copied();
            tracing::warn!(
                transform,
                dropped,
                "`{transform}` is dropping events that are too late; wait longer for them, or read \
                 its stream of dropped events"
            );
        }
    }

    /// Tells explanations which key the tokens for deferred events are waiting for.
    fn note_deferral(&mut self) {
        let first_token = self.deferred.first().map(|(_, token)| token.earliest());
        let token_at = first_token.unwrap_or(self.cursor.deferred);
        if token_at == Timestamp::MAX {
            return;
        }
        let entry = self.keys.holds.first().map(|slot| &self.keys.entries[slot]);
        lock(&self.status).deferral = entry.and_then(|entry| {
            let event = &entry.deferred().first()?.event;
            let key = AnyKey::new(entry.key.clone(), self.index);
            Some(Deferral { key, event_at: event.event(&event.pin()).at(), token_at })
        });
    }

    /// Commits the bundle with the tokens that it is done with, or with how far it has got.
    fn commit(&mut self, outbox: &mut Outbox, finished: bool) -> Result<(), JobError> {
        self.effects.outlets().for_each(|outlet| outlet.pack(outbox));
        let resolved = self.deferred.extract_if(.., |(share, _)| Arc::strong_count(share) == 1);
        outbox.complete(resolved.map(|(_, token)| token));
        if Arc::strong_count(&self.share) == 1 {
            self.cursor.deferred = Timestamp::MAX;
        }
        let Cursor { input, deferred, .. } = self.cursor;
        let mut tokens = self.part.iter_mut().flat_map(|part| part.tokens.drain(..));
        if !finished {
            let moved = |token: Bundle| {
                let earliest = token.earliest().max(input.min(deferred));
                Commit::completing(token).remainder(earliest)
            };
            outbox.result.commits.extend(tokens.by_ref().map(moved));
        } else if Arc::strong_count(&self.share) > 1 {
            outbox
                .result
                .commits
                .extend(tokens.next().map(|t| Commit::completing(t).remainder(deferred)));
        }
        outbox.complete(tokens);
        outbox.send(self.settings.id)?;

        let remainders = &mut outbox.result.remainders;
        if !finished {
            self.part.iter_mut().for_each(|part| part.tokens.append(remainders));
        } else {
            (self.part, self.cursor.segment, self.cursor.item) = (None, 0, 0);
            self.deferred.extend(remainders.pop().map(|token| (mem::take(&mut self.share), token)));
        }
        Ok(())
    }

    /// Tells the engine what a restored shard holds, and the consumers before any event.
    fn resume(&mut self, outbox: &mut Outbox, token: Bundle) -> Result<(), JobError> {
        let counters = mem::take(&mut self.restored_counters);
        outbox.control.counters.insert((self.settings.id, self.index), counters);
        let hold = self.keys.restraint();
        self.effects.outlets().for_each(|outlet| outlet.mark(Position::START, hold));
        self.part = Some(Part { merged: Arc::default(), items: Vec::new(), tokens: vec![token] });
        self.publish(outbox, Vec::new())?;
        self.note_deferral();
        self.commit(outbox, true)
    }

    fn pass_barrier(&mut self, control: &Control) -> Result<(), JobError> {
        self.cursor.barriers += 1;
        self.effects.outlets().for_each(|outlet| outlet.send_barrier());
        let state = self.save.map(|save| save(self, control)).transpose();
        let state = state.map_err(|error| JobError::failed(&self.settings.name, error))?;
        control.checkpointing.hand_in(Section { step: self.settings.id, state, on_complete: None });
        Ok(())
    }

    fn shrink(&mut self, control: &Control) {
        if !self.store.as_ref().map_or(self.keys.entries.is_sparse(), |store| store.is_sparse()) {
            self.sparse_since = None;
        } else if self.sparse_since.get_or_insert_with(Instant::now).elapsed() < SHRINK_AFTER {
            control.request_shrinking();
        } else if let Some(store) = &mut self.store {
            store.shrink();
        } else if self.keys.timers[0].least() >= self.cursor.input {
            self.keys.shrink();
        }
    }
}

impl<X: Transform> Task for Shard<X> {
    fn run(&mut self, outbox: &mut Outbox) -> Result<bool, JobError> {
        if let Some(token) = self.restoring.take() {
            return self.resume(outbox, token).map(|()| true);
        } else if !self.effects.outlets().all(|outlet| outlet.has_room()) {
            return Ok(false);
        }
        let (control, shutdown) = (outbox.control.clone(), lock(&self.status).shutdown);
        if self.part.is_none() {
            self.part = match self.parts.take() {
                Some(Queued::Barrier) => return self.pass_barrier(&control).map(|()| true),
                Some(Queued::Work(part)) => Some(part),
                None => None,
            };
        }
        let had_part = self.part.is_some();
        self.effects.ending |= shutdown != Shutdown::Wait && self.is_at_end();
        let cancel = self.effects.ending && shutdown == Shutdown::Cancel || control.is_refusing();

        let (clocked, finished) = self.process(&control, cancel)?;
        let ends = self.effects.ending && self.is_at_end() && !clocked;
        let holds = if ends { self.abandon() } else { Vec::new() };
        self.publish(outbox, holds)?;
        self.note_deferral();
        self.commit(outbox, finished)?;
        self.shrink(&control);

        // A barrier that is on its way brings another turn.
        let follows_engine = self.settings.order == Order::Arrival
            && !control.checkpointing.barriers.is_pending(self.cursor.barriers);
        let awaited = self.next_event_timer().filter(|_| follows_engine);
        let due = awaited.is_some_and(|time| self.input.has_passed(control.engine(), time));
        let begins_ending = shutdown != Shutdown::Wait && !self.effects.ending && self.is_at_end();
        Ok(had_part || clocked || !finished || due || begins_ending)
    }
}
