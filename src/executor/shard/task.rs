//! One shard as a task: it takes parts, makes bundles of them, and commits each with its tokens.

use std::time::Duration;

use super::backend::{Backend, Calls, EffectsOf};
use super::report::Reporter;
use super::router::Part;
use super::walk::{self, Cursor, Stop};
use crate::executor::checkpointing::{Encoded, Section};
use crate::executor::flow::{Activity, IdleEpochs, Outbox, Queued, Task};
use crate::executor::schedule::Receiver;
use crate::executor::source::FirstTimer;
use crate::executor::{BoxError, JobError};
use crate::sync::Instant;
use crate::{Bundle, Commit, Shutdown, Timestamp};

/// How long a shard keeps memory that it does not need. Windows empty it only to fill it again.
pub(crate) const SHRINK_AFTER: Duration = Duration::from_millis(500);

pub(super) type PartOf<B> = Part<<B as Backend>::Key, <B as Backend>::Combined>;

/// Encodes a shard for a checkpoint. It is made where the types are known to allow that.
pub(crate) type Save<B> = fn(&Shard<B>) -> Result<Encoded, BoxError>;

pub(crate) struct Shard<B: Backend> {
    pub(crate) backend: B,
    pub(super) effects: EffectsOf<B>,
    pub(super) reporter: Reporter<B::Key>,
    first_timer: FirstTimer,
    queue: Receiver<Queued<PartOf<B>>>,
    /// The part that it is working on, and how far it has got there.
    part: Option<PartOf<B>>,
    cursor: Cursor,
    /// That of its input, after the last part that it finished.
    input_activity: Activity,
    /// Those of the last part that it began.
    epochs: IdleEpochs,
    sparse_since: Option<Instant>,
    save: Option<Save<B>>,
}

/// How a bundle that succeeded has left the shard.
struct Outcome {
    stop: Stop,
    /// More of those may be due.
    ran_clock_timers: bool,
    /// The backend's.
    hold: Timestamp,
    first_event_timer: Timestamp,
}

impl<B: Backend> Task for Shard<B> {
    fn run(&mut self, outbox: &mut Outbox) -> Result<bool, JobError> {
        if !self.effects.outlets().all(|outlet| outlet.has_room()) {
            return Ok(false);
        }
        if self.part.is_none() {
            match self.queue.take() {
                Some(Queued::Work(part)) => {
                    self.epochs = part.stretch.epochs.clone();
                    self.part = Some(part);
                }
                Some(Queued::Barrier) => {
                    self.pass_barrier()?;
                    return Ok(true);
                }
                None => {}
            }
        }

        let shutdown = self.shutdown();
        self.effects.is_ending = shutdown != Shutdown::Wait;
        // A timer that sets itself again could keep a failed job alive for ever.
        let uses_clock = shutdown != Shutdown::Cancel && !self.effects.control.is_refusing();
        let Outcome { stop, ran_clock_timers, mut hold, first_event_timer } =
            self.run_bundle(uses_clock)?;
        self.first_timer.set(first_event_timer);
        let has_more = stop == Stop::BundleIsFull || ran_clock_timers;

        if self.effects.is_ending && !has_more {
            self.reporter.note_abandoned(self.backend.abandon());
            hold = Timestamp::MAX;
            self.effects.mark(hold);
        }
        self.commit(stop, hold, outbox)?;
        if stop == Stop::Finished {
            self.shrink_if_sparse();
        }
        Ok(has_more || !self.queue.is_empty() || self.shutdown() != shutdown)
    }
}

impl<B: Backend> Shard<B> {
    /// A restored shard starts with a `part` that has only a token.
    pub(super) fn new(
        backend: B,
        effects: EffectsOf<B>,
        reporter: Reporter<B::Key>,
        queue: Receiver<Queued<PartOf<B>>>,
        part: Option<PartOf<B>>,
        save: Option<Save<B>>,
    ) -> Self {
        Self {
            first_timer: effects.control.awaited.add_shard(),
            backend,
            effects,
            reporter,
            queue,
            part,
            cursor: Cursor::default(),
            input_activity: Activity::Active,
            epochs: IdleEpochs::default(),
            sparse_since: None,
            save,
        }
    }

    /// The caller's way of ending the job applies here only once nothing more can reach the shard.
    fn shutdown(&self) -> Shutdown {
        let control = &self.effects.control;
        if self.input_activity == Activity::Ended && !control.is_refusing() {
            control.shutdown().unwrap_or(Shutdown::Wait)
        } else {
            Shutdown::Wait
        }
    }

    /// Makes attempts at the next bundle until one succeeds or no retry is left.
    fn run_bundle(&mut self, uses_clock: bool) -> Result<Outcome, JobError> {
        let Self { backend, effects, part, cursor, .. } = self;
        let (progress_before, cursor_before) = (effects.progress, *cursor);
        let mut retries = backend.retries();
        loop {
            effects.begin()?;
            let mut calls = backend.attempt(retries > 0);
            match attempt(&mut calls, effects, part.as_mut(), cursor, uses_clock) {
                Ok(outcome) => {
                    calls.finish();
                    return Ok(outcome);
                }
                Err(error @ JobError::Failed { .. })
                    if retries > 0 && !effects.control.is_stopped() =>
                {
                    let transform = &*effects.settings.name;
                    tracing::warn!(transform, retries, "{error}; trying again");
                    calls.undo();
                    effects.progress = progress_before;
                    *cursor = cursor_before;
                    retries -= 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Commits the bundle's outputs, its holds and timers, and its tokens or how far they have got.
    fn commit(&mut self, stop: Stop, hold: Timestamp, outbox: &mut Outbox) -> Result<(), JobError> {
        let finished = self.part.take_if(|_| stop == Stop::Finished);
        if let Some(part) = &finished {
            self.input_activity = part.stretch.activity;
            self.cursor = Cursor::default();
        }
        let activity = self.activity(stop, hold);
        let earliest = self.backend.earliest();
        if activity == Activity::Idle {
            // A backend's hold may be early until the watermark gets there, which now it may never.
            let exact = earliest.iter().map(|(_, pending)| pending.holds_at()).min();
            self.effects.mark(exact.unwrap_or(Timestamp::MAX).max(hold));
        }
        for outlet in self.effects.outlets() {
            outlet.pack(activity, &self.epochs, outbox);
        }
        self.reporter.report(earliest, &mut self.backend, &mut self.effects, outbox)?;
        outbox.complete(self.effects.deferrals.take_resolved());

        // A token's remainder stays for the rest of the part, or else for its deferred events.
        let deferred = self.effects.deferrals.needs_token();
        if let Some(part) = &mut self.part {
            let rest = self.effects.progress.input().min(deferred.unwrap_or(Timestamp::MAX));
            let moved = |token: Bundle| {
                let earliest = token.earliest().max(rest);
                Commit::completing(token).remainder(earliest)
            };
            outbox.result.commits.extend(part.tokens.drain(..).map(moved));
            outbox.send(self.effects.settings.id)?;
            part.tokens.append(&mut outbox.result.remainders);
        } else {
            let mut tokens = finished.map(|part| part.tokens).unwrap_or_default();
            if let Some(deferred) = deferred
                && let Some(token) = tokens.pop()
            {
                outbox.result.commits.push(Commit::completing(token).remainder(deferred));
            }
            outbox.complete(tokens);
            outbox.send(self.effects.settings.id)?;
            if let Some(token) = outbox.result.remainders.pop() {
                self.effects.deferrals.keep(token);
            }
        }
        Ok(())
    }

    /// What to tell the consumers.
    fn activity(&self, stop: Stop, hold: Timestamp) -> Activity {
        let may_emit_more = || {
            hold < Timestamp::MAX
                || self.backend.counts().timers != [0; 3]
                || self.backend.first_deferred().is_some()
        };
        match self.input_activity {
            _ if stop == Stop::BundleIsFull => Activity::Active,
            Activity::Ended if may_emit_more() => Activity::Active,
            activity => activity,
        }
    }

    fn pass_barrier(&mut self) -> Result<(), JobError> {
        self.effects.outlets().for_each(|outlet| outlet.send_barrier());
        let settings = &self.effects.settings;
        let state = self.save.map(|save| save(self)).transpose();
        let state = state.map_err(|error| JobError::failed(&settings.name, error))?;
        let section = Section { step: settings.id, state, on_complete: None };
        self.effects.control.checkpointing.hand_in(section);
        Ok(())
    }

    fn shrink_if_sparse(&mut self) {
        if !self.backend.is_sparse() {
            self.sparse_since = None;
        } else if self.sparse_since.get_or_insert_with(Instant::now).elapsed() < SHRINK_AFTER {
            self.effects.control.request_shrinking();
        } else {
            self.backend.shrink();
        }
    }
}

/// One attempt at a bundle: the timers that are due by the clock, and then as much of `part` as fits.
fn attempt<B: Backend>(
    calls: &mut impl Calls<B>,
    effects: &mut EffectsOf<B>,
    part: Option<&mut PartOf<B>>,
    cursor: &mut Cursor,
    uses_clock: bool,
) -> Result<Outcome, JobError> {
    effects.mark(calls.hold());
    if uses_clock {
        calls.fire_clock_timers(effects)?;
    }
    let ran_clock_timers = effects.totals.work > 0;
    // Timers that are due for ever must leave room for events.
    effects.renew_budget();

    // The last bundle or a clock timer may have left event timers due.
    let mut stop = walk::advance(effects.progress.input(), calls, effects)?;
    if stop == Stop::Finished
        && let Some(Part { stretch, items, combined, .. }) = part
    {
        if let Some(combined) = combined.take() {
            calls.take_combined(combined, stretch, effects);
        }
        stop = match calls.catch_up(effects) {
            true => walk::through(stretch, items, cursor, calls, effects)?,
            false => Stop::BundleIsFull,
        };
    }
    if !effects.settings.order.is_passed_on {
        // The position has moved only when the hold did. Nobody compares it, so all that matters is
        // that it has the watermark.
        effects.progress.move_past(0);
    }
    effects.mark(calls.hold());
    calls.check(effects)?;
    Ok(Outcome {
        stop,
        ran_clock_timers,
        hold: calls.hold(),
        first_event_timer: calls.first_event_timer(),
    })
}
