//! The propagator's loop.
//!
//! A round takes the requests that have come, **then** scans the channels, applies commits, walks,
//! publishes, and answers. A request is answered only once every commit that its scan found has been
//! applied and published. That one rule makes `flush` mean what it says, keeps a timer that was
//! cleared from firing, shows a watermark before the timers that it made due, and keeps a dropped
//! token from being heard of before the commit that made it.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::mailbox::Request;
use super::merge::Merge;
use super::observer::Event;
use super::pace::Pace;
use super::state::State;
use crate::engine::change::Change;
use crate::engine::commit::tickets::Ticket;
use crate::engine::shared::Shared;
use crate::engine::wait::reply::Responder;
use crate::engine::wait::waiters::Waiters;
use crate::engine::{Abandoned, Bundle, Stopped};
use crate::sync::Instant;
use crate::tracker::{Key, Shutdown};

/// How many commits are applied between looks at the time and at those who wait for room.
const COMMITS_PER_CHECK: usize = 256;

/// Those who wait come first, so that they are told even if dropping a key panics.
pub(crate) struct Rounds<K: Key> {
    /// Each is answered once the commits below its ticket are visible.
    requests: VecDeque<(Ticket, Request<K>)>,
    /// Those who wait for room, longest first.
    room: VecDeque<Responder<()>>,
    waiters: Waiters<K>,
    /// How many waits have been dropped since the last sweep for them.
    cancelled: usize,
    shutdowns: Vec<Responder<Abandoned<K>>>,
    aborted: bool,
    merge: Merge<K>,
    pace: Pace,
    /// For a replay, which must walk exactly where the recording did: only setting the manual
    /// clock brings a walk, and changes are settled by hand.
    walk_only_on_tick: bool,
    state: State<K>,
}

impl<K: Key> Rounds<K> {
    pub(crate) fn new(state: State<K>, walk_only_on_tick: bool) -> Self {
        Self {
            requests: VecDeque::new(),
            room: VecDeque::new(),
            waiters: Waiters::new(),
            cancelled: 0,
            shutdowns: Vec::new(),
            aborted: false,
            merge: Merge::new(),
            pace: Pace::new(),
            walk_only_on_tick,
            state,
        }
    }

    /// Works and sleeps on the calling thread until the engine stops, and returns why it did.
    pub(crate) fn run(mut self, shared: &Shared<K>) -> Stopped {
        loop {
            let worked = self.guarded(shared, |rounds| {
                rounds.receive(shared, shared.mailbox.requests.take());
                let commits = rounds.round(shared);
                rounds.rest(shared, commits);
            });
            if let Err(stopped) = worked {
                return stopped;
            }
        }
    }

    /// Does all that is queued now, and returns how long nothing more will be due.
    pub(crate) fn step(&mut self, shared: &Shared<K>) -> Result<Option<Duration>, Stopped> {
        self.guarded(shared, |rounds| {
            let mailbox = &shared.mailbox;
            // Before the scan, so that there has been room for each of them.
            rounds.room.extend(mailbox.room.take());
            rounds.catch_up(shared, mailbox.requests.take());
            rounds.room.drain(..).for_each(|mut waiter| waiter.send(()));
            if !rounds.merge.deactivate_all() {
                // A commit came during the step, to an active channel, and so woke nobody.
                mailbox.notifier.wake_all();
            }
            mailbox.notifier.tidy(rounds.waiting());
            rounds.nap(shared)
        })
    }

    /// Runs `work`, and sees to it that a panic or a stop leaves nobody waiting. After an error the
    /// caller drops `self`, which answers the requests that have been taken.
    fn guarded<T>(
        &mut self,
        shared: &Shared<K>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Stopped> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = work(self);
            if self.is_shut_down() {
                shared.close(Stopped::ShutDown);
            }
            shared.stopped().inspect(|_| self.stop(shared)).map_or(Ok(value), Err)
        }));
        outcome.unwrap_or_else(|panic| {
            let stopped = Stopped::Panicked(message_of(&*panic));
            shared.close(stopped.clone());
            drop((shared.mailbox.requests.close(), shared.mailbox.room.close()));
            // The logger may be what panicked.
            _ = catch_unwind(|| tracing::error!("{stopped}"));
            Err(stopped)
        })
    }

    fn is_shut_down(&self) -> bool {
        !self.shutdowns.is_empty() && (self.aborted || self.state.tracker.is_done())
    }

    /// Applies and publishes every commit that has a ticket, now that there will be no more.
    fn stop(&mut self, shared: &Shared<K>) {
        let mailbox = &shared.mailbox;
        drop(mailbox.room.close());
        self.room.clear();
        self.catch_up(shared, mailbox.requests.close());
        while !self.state.received.has_all_below(shared.tickets.horizon()) {
            if self.merge.deactivate_all() {
                mailbox.notifier.sleep(None, || self.merge.has_work(shared));
            }
            self.catch_up(shared, Vec::new());
        }
        if self.is_shut_down() || shared.stopped() == Some(Stopped::ShutDown) {
            let abandoned = self.state.abandon(self.aborted);
            let abandoned = shared.abandoned.get_or_init(|| abandoned);
            self.shutdowns.drain(..).for_each(|mut waiter| waiter.send(abandoned.clone()));
        }
    }

    fn catch_up(&mut self, shared: &Shared<K>, requests: Vec<Request<K>>) {
        let horizon = self.receive(shared, requests);
        self.round(shared);
        while self.merge.frontier() < horizon || !self.requests.is_empty() {
            self.round(shared);
        }
    }

    /// The scan comes after the requests were taken, so it finds whatever their senders committed.
    fn receive(&mut self, shared: &Shared<K>, requests: Vec<Request<K>>) -> Ticket {
        let horizon = self.merge.scan(shared);
        self.requests.extend(requests.into_iter().map(|request| (horizon, request)));
        horizon
    }

    /// Returns how many commits it applied.
    fn round(&mut self, shared: &Shared<K>) -> usize {
        // After the requests were taken, so that it sees a manual clock that their senders had set.
        let (now, steady) = shared.read_clock();
        self.state.tracker.set_clock(now, steady);
        let commits = self.drain(shared);
        self.offer_room(shared);

        let frontier = self.merge.frontier();
        let ready = self.requests.partition_point(|(horizon, _)| *horizon <= frontier);
        self.settle();
        let is_tick = |(_, request): &(_, Request<K>)| matches!(request, Request::Tick);
        if !self.walk_only_on_tick || self.requests.range(..ready).any(is_tick) {
            self.publish(shared);
        }
        (0..ready).for_each(|_| self.answer(shared));
        self.requests.shrink_to(64.max(2 * self.requests.len()));
        if !self.aborted {
            self.waiters.hand_out(&mut self.state);
        }
        commits
    }

    /// Applies commits until there are none left or it is time to publish, and returns how many.
    fn drain(&mut self, shared: &Shared<K>) -> usize {
        let (mut since, mut commits, mut checked) = (None, 0, 0);
        while let Some(more) = self.merge.next(&shared.tickets, |it| self.state.apply(it)) {
            commits += more;
            if commits - checked >= COMMITS_PER_CHECK {
                checked = commits;
                let is_waiting = !self.room.is_empty() || !shared.mailbox.room.is_empty();
                if is_waiting && shared.tickets.depth() <= shared.tickets.capacity() / 2 {
                    self.offer_room(shared);
                }
                if self.pace.is_time_to_publish(*since.get_or_insert_with(Instant::now)) {
                    break;
                }
            }
        }
        self.state.unpublished += commits;
        commits
    }

    /// Wakes whoever has waited longest for room, if there is some. Waking them all would have most
    /// find none.
    fn offer_room(&mut self, shared: &Shared<K>) {
        self.room.extend(shared.mailbox.room.take());
        while self.room.front().is_some_and(Responder::is_abandoned) {
            self.room.pop_front();
        }
        if !self.room.is_empty()
            && shared.has_room()
            && let Some(mut waiter) = self.room.pop_front()
        {
            waiter.send(());
        }
    }

    fn publish(&mut self, shared: &Shared<K>) {
        let busy_since = (self.state.unpublished >= COMMITS_PER_CHECK).then(Instant::now);
        self.state.publish();
        if let Some(since) = busy_since {
            self.pace.published(since);
        }
        self.waiters.wake(&mut self.state);
        self.state.notify(Event::Walked(shared));
        self.state.remove_retired();
    }

    /// Settles the changes that can be, and says whether there were any.
    fn settle(&mut self) -> bool {
        let before = self.state.unsettled.len();
        while !self.walk_only_on_tick && self.state.can_settle() {
            self.state.settle();
        }
        self.state.unsettled.len() < before
    }

    fn change(&mut self, change: Change, mut to: Responder<Vec<Bundle>>, shared: &Shared<K>) {
        let tokens = match self.state.change(&change, shared) {
            Ok(tokens) => tokens,
            Err(error) => {
                self.state.free_indexes(&change.edit);
                return to.fail(error);
            }
        };
        // In this order, as `change` explains.
        self.publish(shared);
        self.state.unsettled.push_back((shared.tickets.barrier(), change.edit.retired));
        if self.settle() {
            self.publish(shared);
        }
        to.send(tokens);
    }

    fn waiting(&self) -> usize {
        self.waiters.len() + self.room.len() + self.shutdowns.len()
    }

    /// Answers the oldest request.
    fn answer(&mut self, shared: &Shared<K>) {
        // A call stays in the list while it runs. If it panics, its sender hears only after the
        // engine has been closed, and so learns the reason.
        if let (false, Some((_, Request::Call(call)))) = (self.aborted, self.requests.front_mut()) {
            call.answer(&mut self.state);
        }
        let Some((_, request)) = self.requests.pop_front() else { return };
        match request {
            Request::Wait(goal, to) => self.waiters.add(goal, to, &mut self.state),
            Request::Change(change, to) if !self.aborted => self.change(*change, to, shared),
            Request::Unapplied(edit) => self.state.free_indexes(&edit),
            Request::Cancelled(count) => {
                self.cancelled += count;
                if self.cancelled >= self.waiting() / 2 {
                    self.waiters.forget_abandoned();
                    self.room.retain(|waiter| !waiter.is_abandoned());
                    self.cancelled = 0;
                }
            }
            Request::Dropped(token) => self.state.dropped(token),
            Request::Unclaimed(at, id) => {
                self.state.unclaimed(at, id);
                self.publish(shared);
            }
            Request::Slots(slots) => self.state.free_slots(slots),
            Request::Shutdown(how, waiter) => {
                self.shutdowns.push(waiter);
                if how == Shutdown::Abort {
                    self.aborted = true;
                    shared.close(Stopped::ShutDown);
                } else if !self.aborted {
                    self.state.shut_down(how);
                    self.publish(shared);
                }
            }
            Request::Call(_) | Request::Change(..) | Request::Tick => {}
        }
    }

    fn nap(&mut self, shared: &Shared<K>) -> Option<Duration> {
        shared.clock.sleep_to_pass(self.state.deadline(shared.clock.now())?)
    }

    /// Sleeps until there is something to do.
    fn rest(&mut self, shared: &Shared<K>, commits: usize) {
        let mailbox = &shared.mailbox;
        let is_asked = || !mailbox.requests.is_empty() || !mailbox.room.is_empty();
        if self.is_shut_down() || !self.requests.is_empty() || !self.room.is_empty() {
            return;
        }
        let has_work = || self.merge.has_work(shared) || is_asked();
        if self.pace.linger(commits, has_work) || !self.merge.deactivate_all() {
            return;
        }
        let nap = self.nap(shared);
        // A ticket that is taken and not yet sent takes room, until a round passes over it.
        let has_tickets = || !shared.tickets.is_open_at(self.merge.frontier());
        mailbox.notifier.sleep(nap, || has_tickets() || self.merge.has_work(shared) || is_asked());
    }
}

pub(crate) fn message_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").into()
}
