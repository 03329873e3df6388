//! The propagator's loop.
//!
//! A round takes the requests that have come, applies commits, walks, publishes, and answers. A
//! request is answered only once every commit that was in the channel when it was taken has been
//! applied and published. That one rule makes `flush` mean what it says, keeps a timer that was
//! cleared from firing, shows a watermark before the timers that it made due, and keeps a dropped
//! token from being heard of before the commit that made it.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::board::Publisher;
use super::mailbox::Request;
use super::message::Message;
use super::observer::Event;
use super::pace::Pace;
use super::reply::Responder;
use super::shared::Shared;
use super::state::State;
use super::waiters::Waiters;
use super::{Abandoned, Stopped};
use crate::sync::{Instant, Receiver};
use crate::tracker::{Key, Shutdown, Tracker};

/// How many commits are applied between looks at the time and at those who wait for room.
const COMMITS_PER_CHECK: usize = 256;
/// With fewer messages than this in the channel, a stream of them is best left to build up.
const CLOSE_BEHIND: usize = 32;

/// Those who wait come first, so that they are told even if dropping a key panics.
pub(super) struct Rounds<K: Key> {
    /// Requests that have been taken, and wait for `owed` more messages to be applied.
    taken: VecDeque<Request<K>>,
    owed: usize,
    waiters: Waiters,
    shutdowns: Vec<Responder<Abandoned<K>>>,
    aborted: bool,
    commits: Receiver<Message<K>>,
    /// Commits that have been applied since the last publication.
    unpublished: usize,
    /// Whether the last commit came singly, and on the heels of another.
    streaming: bool,
    pace: Pace,
    publisher: Publisher,
    /// For a replay, which must walk exactly where the recording did: only setting the manual
    /// clock brings a walk.
    walk_only_on_tick: bool,
    state: State<K>,
}

impl<K: Key> Rounds<K> {
    pub(super) fn new(
        state: State<K>,
        publisher: Publisher,
        commits: Receiver<Message<K>>,
        walk_only_on_tick: bool,
    ) -> Self {
        Self {
            taken: VecDeque::new(),
            owed: 0,
            waiters: Waiters::default(),
            shutdowns: Vec::new(),
            aborted: false,
            commits,
            unpublished: 0,
            streaming: false,
            pace: Pace::new(),
            publisher,
            walk_only_on_tick,
            state,
        }
    }

    /// Works and sleeps on the calling thread until the engine stops, and returns why it did.
    pub(super) fn run(mut self, shared: &Shared<K>) -> Stopped {
        loop {
            let worked = self.guarded(shared, |rounds| {
                let commits = rounds.round(shared);
                rounds.rest(shared, commits);
            });
            if let Err(stopped) = worked {
                return stopped;
            }
        }
    }

    /// Does all that is queued now, and returns how long nothing more will be due.
    pub(super) fn step(&mut self, shared: &Shared<K>) -> Result<Option<Duration>, Stopped> {
        self.guarded(shared, |rounds| {
            rounds.catch_up(shared);
            for _ in 0..shared.mailbox.room.len() {
                offer_room(shared);
            }
            shared.mailbox.bell.tidy(rounds.waiters.len() + rounds.shutdowns.len());
            rounds.nap(shared)
        })
    }

    /// Runs `work`, and sees to it that a panic or a closed mailbox leaves nobody waiting. After an
    /// error the caller drops `self`, which answers the requests that have been taken.
    fn guarded<T>(
        &mut self,
        shared: &Shared<K>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Stopped> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = work(self);
            let stopped = shared.mailbox.stopped();
            if stopped == Some(Stopped::Dropped) {
                // Readers outlive the engine, and should see what was committed before the drop.
                self.catch_up(shared);
            }
            stopped.map_or(Ok(value), Err)
        }));
        let outcome = outcome.unwrap_or_else(|panic| {
            let stopped = Stopped::Panicked(message_of(&*panic));
            shared.mailbox.close(stopped.clone());
            tracing::error!("{stopped}");
            Err(stopped)
        });
        if outcome.is_err() {
            // Pairs with the fence before the check in `Shared::posted`.
            shared.mailbox.bell.ring_all();
            shared.turn_away();
        }
        outcome
    }

    fn catch_up(&mut self, shared: &Shared<K>) {
        self.owed = self.commits.len();
        self.round(shared);
        while self.owed > 0 {
            self.round(shared);
        }
    }

    /// Returns how many commits it applied.
    fn round(&mut self, shared: &Shared<K>) -> usize {
        let requests = &shared.mailbox.requests;
        if self.taken.is_empty() && !requests.is_empty() {
            self.taken.extend((0..requests.len()).map_while(|_| requests.pop()));
            // After the requests, so that it counts whatever their senders had committed.
            self.owed = self.commits.len();
        }
        // Likewise, so that it sees a manual clock that their senders had set.
        self.state.tracker.set_clock(shared.clock.now());
        self.drain(shared);
        let commits = self.unpublished;
        offer_room(shared);

        let answering = self.owed == 0 && !self.taken.is_empty();
        let is_tick = |request: &Request<K>| matches!(request, Request::Tick);
        if !self.walk_only_on_tick || answering && self.taken.iter().any(is_tick) {
            self.publish(shared);
        }
        if answering {
            self.answer(shared);
        }
        self.finish_shutdown(shared);
        commits
    }

    fn drain(&mut self, shared: &Shared<K>) {
        let (mut since, mut unchecked, mut messages) = (None, 0, 0);
        while self.owed > 0 || self.taken.is_empty() {
            let Ok(message) = self.commits.try_recv() else {
                self.owed = 0;
                return;
            };
            self.owed = self.owed.saturating_sub(1);
            let (commits, buffer) = self.state.apply(message);
            if let Some(buffer) = buffer {
                shared.recycle(buffer);
            }
            self.unpublished += commits;
            (unchecked, messages) = (unchecked + commits, messages + 1);
            self.streaming = commits == 1 && messages > 1;
            if messages % CLOSE_BEHIND == 0 && self.owed == 0 && self.is_close_behind() {
                return;
            }
            if unchecked >= COMMITS_PER_CHECK {
                unchecked = 0;
                if !shared.mailbox.room.is_empty() && self.is_half_empty() {
                    offer_room(shared);
                }
                if self.pace.is_time_to_publish(*since.get_or_insert_with(Instant::now)) {
                    return;
                }
            }
        }
    }

    /// Right behind a stream of single commits, we would take each of the channel's cache lines from
    /// the senders as they write it.
    fn is_close_behind(&self) -> bool {
        self.streaming && self.commits.len() < CLOSE_BEHIND
    }

    fn is_half_empty(&self) -> bool {
        self.commits.capacity().is_some_and(|capacity| self.commits.len() <= capacity / 2)
    }

    fn publish(&mut self, shared: &Shared<K>) {
        let busy_since = (self.unpublished >= COMMITS_PER_CHECK).then(Instant::now);
        let tracker = &mut self.state.tracker;
        tracker.walk();
        let published = self.publisher.publish(tracker);
        shared.gauges.update(tracker, std::mem::take(&mut self.unpublished), published);
        if let Some(since) = busy_since {
            self.pace.published(since);
        }
        trace_progress(tracker);
        self.waiters.wake(tracker);
        self.state.notify(Event::Walked { queue_depth: self.commits.len() });
    }

    fn answer(&mut self, shared: &Shared<K>) {
        while !self.aborted
            && let Some(request) = self.taken.front_mut()
        {
            // A call stays in the list while it runs. If it panics, its sender hears only after
            // the mailbox has been closed, and so learns the reason.
            if let Request::Call(call) = request {
                call(&mut self.state);
            }
            match self.taken.pop_front() {
                Some(Request::Wait(goal, to)) => {
                    self.waiters.add(goal, to, &mut self.state.tracker)
                }
                Some(Request::BundleDropped(at, slot)) => self.state.bundle_dropped(at, slot),
                Some(Request::DeliveryDropped(at, key)) => self.state.delivery_dropped(at, key),
                Some(Request::Shutdown(how, responder)) => {
                    self.shutdowns.push(responder);
                    self.aborted = how == Shutdown::Abort;
                    self.state.tracker.shut_down(how);
                    self.state.notify(Event::ShuttingDown(how));
                    self.publish(shared);
                }
                Some(Request::Call(_) | Request::Tick) | None => {}
            }
        }
        self.taken.shrink_to(64);
        // Reclaiming can make timers due without a walk.
        self.waiters.wake_for_timers(&mut self.state.tracker);
    }

    fn finish_shutdown(&mut self, shared: &Shared<K>) {
        let tracker = &mut self.state.tracker;
        if !self.shutdowns.is_empty() && (self.aborted || tracker.is_done()) {
            let abandoned = Abandoned::collect(tracker);
            shared.mailbox.close(Stopped::ShutDown);
            for mut responder in self.shutdowns.drain(..) {
                responder.send(abandoned.clone());
            }
            self.owed = 0;
        }
    }

    fn nap(&mut self, shared: &Shared<K>) -> Option<Duration> {
        shared.clock.sleep_to_pass(self.state.deadline()?)
    }

    /// Sleeps until there is something to do.
    fn rest(&mut self, shared: &Shared<K>, commits: usize) {
        if commits > 1 && self.is_close_behind() {
            let mailbox = &shared.mailbox;
            Pace::hold_off(|| !mailbox.requests.is_empty() || !mailbox.room.is_empty());
        }
        let mut pace = self.pace;
        let has_work = self.has_work(shared) || pace.linger(commits, || self.has_work(shared));
        self.pace = pace;
        if !has_work {
            let nap = self.nap(shared);
            shared.mailbox.bell.sleep(nap, || self.has_work(shared));
        }
    }

    fn has_work(&self, shared: &Shared<K>) -> bool {
        let mailbox = &shared.mailbox;
        !self.commits.is_empty()
            || !self.taken.is_empty()
            || !mailbox.requests.is_empty()
            || !mailbox.room.is_empty()
            || mailbox.is_closed()
    }
}

/// Wakes whoever has waited longest for room. Waking them all would have most find none.
fn offer_room<K: Key>(shared: &Shared<K>) {
    if !shared.mailbox.room.is_empty()
        && let Some(mut responder) = shared.mailbox.room.pop()
    {
        responder.send(());
    }
}

fn trace_progress<K: Key>(tracker: &Tracker<K>) {
    if tracing::enabled!(tracing::Level::TRACE) {
        for &index in tracker.changed() {
            let id = tracker.graph().transform_at(index as usize);
            let marks = tracker.watermarks(id);
            tracing::trace!(
                transform = tracker.graph().label(id),
                input = marks.input().as_millis(),
                output = marks.output().as_millis(),
                idle = marks.is_idle(),
                done = marks.is_done(),
                "progress"
            );
        }
    }
}

pub(crate) fn message_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").into()
}
