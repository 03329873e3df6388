//! The propagator's loop.
//!
//! A round takes the requests that have come, **then** applies a cut, walks, publishes, and answers.
//! So a request is answered only once every commit that returned before it is visible. That one rule
//! makes `flush` mean what it says, gives room to a committer who waits for it, keeps a timer that was
//! cleared from firing, shows a watermark before the timers that it made due, and keeps a dropped
//! token from being heard of before the commit that made it.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::mailbox::Request;
use super::pace::{Done, Pace};
use super::shared::Shared;
use super::state::{Change, State};
use super::waiters::Waiters;
use crate::engine::error::{Error, Stopped};
use crate::engine::explain::Abandoned;
use crate::engine::lane::{Merge, Seal};
use crate::engine::reply::Responder;
use crate::engine::token::Bundle;
use crate::graph::TransformId;
use crate::sync::Arc;
use crate::tracker::{Key, Shutdown};

/// Room for more requests than this is given back after use.
const REQUESTS_KEPT: usize = 64;

/// Who decides when to walk, and when a change is settled.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Live,
    /// A recording does: see `replay`. Only setting the manual clock brings a walk.
    #[cfg_attr(not(feature = "trace"), expect(dead_code, reason = "only a trace is replayed"))]
    Replay,
}

/// Those who wait come first, so that they are told even if dropping a key panics.
pub(crate) struct Rounds<K: Key> {
    /// Those of this round that have not been answered.
    requests: VecDeque<Request<K>>,
    waiters: Waiters<K>,
    /// How many waits have been dropped since the last sweep for them.
    cancelled: usize,
    shutdowns: Vec<Responder<Abandoned<K>>>,
    aborted: bool,
    shared: Arc<Shared<K>>,
    merge: Merge<K>,
    pace: Pace,
    mode: Mode,
    state: State<K>,
}

impl<K: Key> Rounds<K> {
    pub(crate) fn new(
        shared: Arc<Shared<K>>,
        merge: Merge<K>,
        state: State<K>,
        mode: Mode,
    ) -> Self {
        Self {
            requests: VecDeque::new(),
            waiters: Waiters::new(),
            cancelled: 0,
            shutdowns: Vec::new(),
            aborted: false,
            shared,
            merge,
            pace: Pace::new(),
            mode,
            state,
        }
    }

    /// Works and sleeps on the calling thread until the engine stops, and returns why it did.
    pub(crate) fn run(mut self) -> Stopped {
        loop {
            let worked = self.guarded(|rounds| {
                let done = rounds.round();
                rounds.rest(done);
            });
            if let Err(stopped) = worked {
                return stopped;
            }
        }
    }

    /// Does all that is queued now, and returns how long nothing more will be due.
    pub(super) fn step(&mut self) -> Result<Option<Duration>, Stopped> {
        self.guarded(|rounds| {
            rounds.round();
            let notifier = &rounds.shared.mailbox.notifier;
            if !rounds.merge.deactivate_all() {
                // A commit came during the step, to an active lane, and so woke nobody.
                notifier.wake_all();
            }
            notifier.tidy(rounds.waiting());
            rounds.time_until_due()
        })
    }

    /// Runs `work`, and sees to it that a panic or a stop leaves nobody waiting. After an error the
    /// caller drops `self`, which answers the requests that have been taken.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Result<T, Stopped> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = work(self);
            if self.is_shut_down() {
                self.shared.close(Stopped::ShutDown);
            }
            let Some(stopped) = self.shared.stopped() else { return Ok(value) };
            self.stop();
            Err(stopped)
        }));
        outcome.unwrap_or_else(|panic| {
            let stopped = Stopped::Panicked(message_of(&*panic));
            self.shared.close(stopped.clone());
            drop(self.shared.mailbox.requests.close());
            // The logger may be what panicked.
            _ = catch_unwind(|| tracing::error!("{stopped}"));
            Err(stopped)
        })
    }

    fn is_shut_down(&self) -> bool {
        !self.shutdowns.is_empty() && (self.aborted || self.state.tracker.is_done())
    }

    /// Applies and publishes every commit that has been accepted, now that no other will be.
    fn stop(&mut self) {
        self.requests.extend(self.shared.mailbox.requests.close());
        self.read_clock();
        self.seal(Seal::Stop);
        self.publish_and_answer();
        if self.is_shut_down() || self.shared.stopped() == Some(Stopped::ShutDown) {
            let abandoned = self.state.abandon(self.aborted);
            self.shared.set_abandoned(abandoned.clone());
            for mut waiter in self.shutdowns.drain(..) {
                waiter.send(abandoned.clone());
            }
        }
    }

    fn round(&mut self) -> Done {
        self.pace.begin_round();
        self.requests.extend(self.shared.mailbox.requests.take());
        self.read_clock();
        let state = &mut self.state;
        let applied = match self.shared.is_recorded {
            true => self.merge.cut(|step| state.record_and_apply(step)),
            false => self.merge.cut(
                #[inline(always)]
                |step| state.apply(step),
            ),
        };
        state.finish_cut(applied);
        let done = Done { commits: applied.commits, requests: self.requests.len() };
        self.publish_and_answer();
        done
    }

    /// Applies every commit that the present gate will ever accept.
    fn seal(&mut self, reason: Seal) {
        let state = &mut self.state;
        let applied = match self.shared.is_recorded {
            true => self.merge.seal(reason, |step| state.record_and_apply(step)),
            false => self.merge.seal(reason, |step| state.apply(step)),
        };
        state.finish_cut(applied);
    }

    /// Call it after the requests were taken, so that it sees a manual clock that their senders set.
    fn read_clock(&mut self) {
        let reading = self.shared.clock.read();
        self.state.tracker.set_clock(reading.processing, reading.steady);
    }

    fn publish_and_answer(&mut self) {
        if self.mode == Mode::Live || self.requests.iter().any(|it| matches!(it, Request::Tick)) {
            self.publish();
        }
        while !self.requests.is_empty() {
            self.answer();
        }
        self.requests.shrink_to(REQUESTS_KEPT);
        if !self.aborted {
            self.waiters.hand_out(&mut self.state);
        }
    }

    fn publish(&mut self) {
        self.pace.time_publication(|| self.state.publish());
        self.waiters.wake(&mut self.state);
        self.state.notify_walked();
        self.state.remove_retired();
    }

    /// Answers the oldest request.
    fn answer(&mut self) {
        #[cfg(feature = "serde")]
        if !self.aborted && matches!(self.requests.front(), Some(Request::Checkpoint(_))) {
            self.seal(Seal::Checkpoint);
            self.publish();
        }
        // A call stays in the list while it runs. If it panics, its sender hears only after the
        // engine has been closed, and so learns the reason.
        if let Some(call) = self.requests.front_mut().and_then(Request::call)
            && !self.aborted
        {
            call.answer(&mut self.state);
        }
        let Some(request) = self.requests.pop_front() else { return };
        match request {
            Request::Wait(goal, to) => self.waiters.add(goal, to, &mut self.state),
            Request::Change(change, mut to) if !self.aborted => match self.change(&change, &[]) {
                Ok((tokens, _)) => to.send(tokens),
                Err(error) => to.fail(error),
            },
            Request::Cancel(transforms, to) if !self.aborted => self.cancel(transforms, to),
            Request::Unapplied(edit) => self.state.free_indexes(&edit),
            Request::Cancelled(count) => {
                self.cancelled += count;
                if self.cancelled >= self.waiting() / 2 {
                    self.waiters.forget_abandoned();
                    self.cancelled = 0;
                }
            }
            Request::Dropped(token) => {
                // Only a job has a diagnosis. It drops tokens only as it stops, and says why itself.
                self.state.dropped(token, self.shared.diagnose.is_none());
                if self.mode == Mode::Live && self.state.tracker.is_cancelled(token.transform()) {
                    self.publish();
                }
            }
            Request::Unclaimed(at, id) => {
                self.state.unclaimed(at, id);
                self.publish();
            }
            Request::Slots(slots) => self.state.free_slots(slots),
            Request::Shutdown(how, waiter) => self.shut_down(how, waiter),
            #[cfg(feature = "serde")]
            Request::Checkpoint(_) => {}
            Request::Call(_) | Request::Change(..) | Request::Cancel(..) | Request::Tick => {}
        }
    }

    /// Committers are told to look for a new graph **before** it is published, so one that has been
    /// given an id or a token of the new graph goes by that. Commits that went by the old graph are
    /// all applied **before** what it retires is disconnected, so none of their bundles is stranded.
    ///
    /// Returns the tokens of the new sources, and the work of those that are `cancelled`.
    fn change(
        &mut self,
        change: &Change,
        cancelled: &[TransformId],
    ) -> Result<(Vec<Bundle>, Abandoned<K>), Error> {
        let tokens =
            self.state.change(change).inspect_err(|_| self.state.free_indexes(&change.edit))?;
        self.merge.outdate_gate();
        self.publish();
        self.seal(Seal::Change);
        if self.mode != Mode::Live {
            return Ok((tokens, Abandoned::new(std::iter::empty())));
        }
        let given_up = self.state.settle(&change.edit.retired, cancelled);
        self.publish();
        Ok((tokens, given_up))
    }

    fn cancel(&mut self, mut transforms: Vec<TransformId>, mut to: Responder<Abandoned<K>>) {
        transforms.sort_unstable();
        transforms.dedup();
        let (graph, mut change) = (self.state.tracker.graph(), Change::default());
        change.edit.retired =
            transforms.iter().copied().filter(|&id| !graph.is_retiring(id)).collect();
        match self.change(&change, &transforms) {
            Ok((_, given_up)) => to.send(given_up),
            Err(error) => to.fail(error),
        }
    }

    fn shut_down(&mut self, how: Shutdown, waiter: Responder<Abandoned<K>>) {
        self.shutdowns.push(waiter);
        if how == Shutdown::Abort {
            self.aborted = true;
            self.shared.close(Stopped::ShutDown);
        } else if !self.aborted {
            self.state.shut_down(how);
            self.publish();
        }
    }

    fn waiting(&self) -> usize {
        self.waiters.len() + self.shutdowns.len()
    }

    /// How long a clock timer or an observer leaves to sleep, unless that is for ever.
    fn time_until_due(&mut self) -> Option<Duration> {
        let clock = &self.shared.clock;
        let timer = self.state.tracker.next_deadline().and_then(|at| clock.sleep_to_pass(at));
        let observer =
            self.state.observers_deadline().and_then(|at| clock.sleep_to_pass_steady(at));
        timer.into_iter().chain(observer).min()
    }

    /// Sleeps until there is something to do, after what the last round has `done`.
    fn rest(&mut self, done: Done) {
        if self.is_shut_down() {
            return;
        }
        let shared = self.shared.clone();
        let notifier = &shared.mailbox.notifier;
        let is_asked = || !shared.mailbox.requests.is_empty() || shared.entrance.is_stopped();
        if let Some(pause) = self.pace.pause_after(done.commits) {
            // The lanes stay active, so their commits wake nobody.
            return notifier.sleep(Some(pause), is_asked);
        }
        if self.pace.linger(done, || self.merge.has_work() || is_asked())
            || !self.merge.deactivate_all()
        {
            return;
        }
        self.state.caught_up();
        notifier.sleep(self.time_until_due(), || self.merge.has_work() || is_asked());
    }
}

pub(crate) fn message_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").into()
}
