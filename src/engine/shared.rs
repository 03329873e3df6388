//! What every handle to an engine points at, and how a handle asks the propagator for something.

use std::time::Duration;

use super::commit::allocator::Allocator;
use super::commit::channel::Channel;
use super::commit::tickets::Tickets;
use super::propagate::Inline;
use super::propagate::mailbox::{Mailbox, Request};
use super::propagate::state::State;
use super::publish::Published;
use super::stack::Stack;
use super::wait::reply::{Reply, Responder, reply};
use super::wait::waiters::Goal;
use super::wait::{Claim, Host};
use super::{Abandoned, Error, Stopped, Wait};
use crate::graph::Graph;
use crate::sync::{Arc, Counter, OnceLock};
use crate::time::{Clock, Timestamp};
use crate::tracker::Key;

/// The propagator hears of waits that were dropped, so many at a time.
const CANCELLED_AT_ONCE: u64 = 64;

pub(crate) struct Shared<K: Key> {
    /// The one that it started with.
    pub(super) graph: Graph,
    pub(super) clock: Clock,
    /// What to add to the steady clock, so that it starts at the engine's processing time.
    pub(super) steady_offset: i64,
    pub(super) shards: usize,
    pub(crate) tickets: Tickets,
    /// The channels that have become active since the propagator last looked.
    pub(super) announced: Stack<Channel<K>>,
    pub(super) allocator: Allocator<K>,
    pub(super) mailbox: Arc<Mailbox<K>>,
    pub(super) published: Arc<Published>,
    pub(super) inline: Option<Inline<K>>,
    pub(super) reason: OnceLock<Stopped>,
    pub(super) abandoned: OnceLock<Abandoned<K>>,
    pub(super) cancelled: Counter,
    #[cfg(feature = "serde")]
    pub(super) lineage: super::checkpoint::Lineage,
}

impl<K: Key> Shared<K> {
    pub(super) fn read_clock(&self) -> (Timestamp, Timestamp) {
        let (now, steady) = self.clock.read();
        (now, Timestamp::from_millis(steady.as_millis() + self.steady_offset))
    }

    /// Why the engine has stopped, if it has.
    pub(super) fn stopped(&self) -> Option<Stopped> {
        if self.tickets.is_closed() { self.reason.get().cloned() } else { None }
    }

    /// Refuses commits from now on. The first reason given stands.
    pub(super) fn close(&self, reason: Stopped) {
        self.reason.get_or_init(|| reason);
        self.tickets.close();
        self.mailbox.notifier.wake_all();
    }

    /// Posts the request that `make` builds around a responder, and returns the other end. If the
    /// engine has stopped the request is dropped, which answers it.
    pub(super) fn ask<T>(
        self: &Arc<Self>,
        claim: Claim<T>,
        make: impl FnOnce(Responder<T>) -> Request<K>,
    ) -> Wait<T> {
        let (responder, reply) = reply();
        if self.mailbox.requests.push(make(responder)).is_ok() {
            self.mailbox.notifier.wake_thread();
        }
        Wait::pending(reply, self.clone(), claim)
    }

    /// Runs `call` on the propagator, once every commit sent so far is applied and visible.
    pub(super) fn call<T: Send + 'static>(
        self: &Arc<Self>,
        claim: Claim<T>,
        mut call: impl FnMut(&mut State<K>) -> T + Send + 'static,
    ) -> Wait<T> {
        self.ask(claim, |to| Request::Call(Box::new((to, move |state: &mut _| Some(call(state))))))
    }

    /// Whether it has stopped by a shutdown that saw the graph done.
    pub(super) fn is_finished(&self) -> bool {
        self.stopped() == Some(Stopped::ShutDown) && self.published.is_done()
    }

    /// Runs `answer` on the propagator whenever `goal` is met, until it gives something.
    pub(super) fn when<T: Default + Send + 'static>(
        self: &Arc<Self>,
        goal: Goal,
        claim: Claim<T>,
        answer: impl FnMut(&mut State<K>) -> Option<T> + Send + 'static,
    ) -> Wait<T> {
        if !goal.is_met_on(self) {
            let wait = self.ask(claim, |to| Request::Wait(goal, Box::new((to, answer))));
            // It may have been met just before a stop, which then refused the request.
            if self.stopped().is_none() || !goal.is_met_on(self) {
                return wait;
            }
        }
        Wait::ready(T::default(), claim)
    }

    pub(super) fn has_room(&self) -> bool {
        self.tickets.depth() < self.tickets.capacity()
    }

    pub(super) fn when_room(self: &Arc<Self>) -> Wait {
        if self.has_room() {
            return self.stopped().map_or(Wait::ready((), |()| ()), |why| Wait::failed(why.into()));
        }
        let (responder, reply) = reply();
        _ = self.mailbox.room.push(responder);
        self.mailbox.notifier.wake_thread();
        Wait::pending(reply, self.clone(), |()| ())
    }

    /// Does what is queued on the calling thread, unless the propagator has a thread of its own, and
    /// returns how long nothing more will be due.
    pub(super) fn step(&self) -> Result<Option<Duration>, Error> {
        self.inline.as_ref().map_or(Ok(None), |inline| inline.step(self))
    }
}

impl<K: Key> Host for Shared<K> {
    fn stopped(&self) -> Stopped {
        Shared::stopped(self).unwrap_or(Stopped::Dropped)
    }

    fn needs_stepping(&self) -> bool {
        self.inline.as_ref().is_some_and(Inline::needs_stepping)
    }

    fn add_stepper(&self) -> Reply<()> {
        self.mailbox.notifier.add_stepper()
    }

    fn step(&self) -> Option<Duration> {
        Shared::step(self).ok().flatten()
    }

    fn cancelled(&self) {
        if (self.cancelled.add(1) + 1).is_multiple_of(CANCELLED_AT_ONCE) {
            self.mailbox.tell(Request::Cancelled(CANCELLED_AT_ONCE as usize));
        }
    }
}
