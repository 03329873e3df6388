//! How a handle to an engine asks the propagator for something.

use std::time::Duration;

use super::error::{Error, Stopped};
use super::propagate::{Goal, Inline, Request, Shared, State};
use super::reply::{Reply, Responder, reply};
use super::wait::{Claim, Host, Wait};
use crate::sync::{Arc, Counter};
use crate::tracker::Key;

/// The propagator hears of waits that were dropped, so many at a time.
const CANCELLED_AT_ONCE: u64 = 64;

pub(super) struct Client<K: Key> {
    shared: Arc<Shared<K>>,
    /// The propagator itself, if the engine was built without a thread.
    inline: Option<Inline<K>>,
    cancelled: Counter,
}

impl<K: Key> Client<K> {
    pub(super) fn new(shared: Arc<Shared<K>>, inline: Option<Inline<K>>) -> Arc<Self> {
        Arc::new(Self { shared, inline, cancelled: Counter::new(0) })
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared<K>> {
        &self.shared
    }

    /// Posts the request that `make` builds around a responder, and returns the other end. If the
    /// engine has stopped the request is dropped, which answers it.
    pub(super) fn ask<T>(
        self: &Arc<Self>,
        claim: Claim<T>,
        make: impl FnOnce(Responder<T>) -> Request<K>,
    ) -> Wait<T> {
        let (responder, reply) = reply();
        let mailbox = &self.shared.mailbox;
        if mailbox.requests.push(make(responder)).is_ok() {
            mailbox.notifier.wake_thread();
        }
        Wait::pending(reply, self.clone(), claim)
    }

    /// As [`ask`](Self::ask), for a request that goes ahead whether or not its sender waits.
    pub(super) fn order<T>(
        self: &Arc<Self>,
        claim: Claim<T>,
        make: impl FnOnce(Responder<T>) -> Request<K>,
    ) -> Wait<T> {
        let wait = self.ask(claim, make);
        self.shared.mailbox.notifier.wake_all();
        wait
    }

    /// Runs `call` on the propagator, once every commit sent so far is applied and visible.
    pub(super) fn call<T: Send + 'static>(
        self: &Arc<Self>,
        claim: Claim<T>,
        mut call: impl FnMut(&mut State<K>) -> T + Send + 'static,
    ) -> Wait<T> {
        self.ask(claim, |to| Request::Call(Box::new((to, move |state: &mut _| Some(call(state))))))
    }

    pub(super) fn when_flushed(self: &Arc<Self>) -> Wait {
        self.call(|()| (), |_| ())
    }

    /// Runs `answer` on the propagator whenever `goal` is met, until it gives something.
    pub(super) fn when<T: Default + Send + 'static>(
        self: &Arc<Self>,
        goal: Goal,
        claim: Claim<T>,
        answer: impl FnMut(&mut State<K>) -> Option<T> + Send + 'static,
    ) -> Wait<T> {
        if !self.is_met(goal) {
            let wait = self.ask(claim, |to| Request::Wait(goal, Box::new((to, answer))));
            // It may have been met just before a stop, which then refused the request.
            if self.shared.stopped().is_none() || !self.is_met(goal) {
                return wait;
            }
        }
        Wait::ready(T::default(), claim)
    }

    /// Whether there is no need to ask the propagator.
    fn is_met(&self, goal: Goal) -> bool {
        let published = &self.shared.published;
        match goal {
            Goal::Passed(id, side, time) => {
                published.watermarks(id).is_none_or(|marks| side.has_passed(marks, time))
            }
            Goal::Dropped | Goal::Timers(_) => self.shared.is_finished(),
            Goal::TimersDue | Goal::Done => published.is_done(),
        }
    }

    /// Does what is queued on the calling thread, unless the propagator has a thread of its own, and
    /// returns how long nothing more will be due.
    pub(super) fn step(&self) -> Result<Option<Duration>, Error> {
        self.inline.as_ref().map_or(Ok(None), |inline| inline.step(&self.shared))
    }

    /// Gives an inline propagator the calling thread, and returns why the engine stopped.
    pub(super) fn run_inline(&self) -> Option<Stopped> {
        self.inline.as_ref().and_then(Inline::run).or_else(|| self.shared.stopped())
    }
}

impl<K: Key> Host for Client<K> {
    fn stopped(&self) -> Stopped {
        self.shared.stopped().unwrap_or(Stopped::Dropped)
    }

    fn needs_stepping(&self) -> bool {
        self.inline.as_ref().is_some_and(Inline::needs_stepping)
    }

    fn add_stepper(&self) -> Reply<()> {
        self.shared.mailbox.notifier.add_stepper()
    }

    fn step(&self) -> Option<Duration> {
        Client::step(self).ok().flatten()
    }

    fn cancelled(&self) {
        if (self.cancelled.add(1) + 1).is_multiple_of(CANCELLED_AT_ONCE) {
            self.shared.mailbox.tell(Request::Cancelled(CANCELLED_AT_ONCE as usize));
        }
    }
}
