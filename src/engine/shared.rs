//! What every handle to an engine points at, and how a handle asks the propagator for something.

use std::time::Duration;

use super::board::Board;
use super::lane::Supplies;
use super::mailbox::{Mailbox, Request};
use super::message::Message;
use super::reply::{Reply, Responder, reply};
use super::rounds::Rounds;
use super::state::State;
use super::stats::Gauges;
use super::wait::Host;
use super::waiters::Goal;
use super::{Error, Stopped, Wait};
use crate::graph::Graph;
use crate::sync::{Arc, AtomicBool, Mutex, Ordering, Pool, Sender, lock, thread};
use crate::time::Clock;
use crate::tracker::{Changes, Key};

pub(super) struct Shared<K: Key> {
    pub(super) graph: Graph,
    pub(super) clock: Clock,
    pub(super) commits: Sender<Message<K>>,
    pub(super) buffers: Pool<Box<Changes<K>>>,
    pub(super) supplies: Supplies,
    pub(super) mailbox: Arc<Mailbox<K>>,
    pub(super) board: Arc<Board>,
    pub(super) gauges: Arc<Gauges>,
    pub(super) inline: Option<Inline<K>>,
}

/// The propagator of an engine that was built without a thread. Only stepping takes this lock.
pub(super) struct Inline<K: Key> {
    pub(super) rounds: Mutex<Option<Rounds<K>>>,
    /// Set once a thread has taken the propagator out, to spare waiters the lock.
    pub(super) taken: AtomicBool,
    /// Who is in a step, for a waker that it wakes may come back: by dropping the engine, say.
    pub(super) stepper: Mutex<Option<thread::ThreadId>>,
}

impl<K: Key> Shared<K> {
    pub(super) fn recycle(&self, buffer: Box<Changes<K>>) {
        if !buffer.is_outsize() {
            drop(self.buffers.push(buffer));
        }
    }

    /// Posts the request that `make` builds around a responder, and returns the other end.
    pub(super) fn ask<T>(
        self: &Arc<Self>,
        make: impl FnOnce(Responder<T>) -> Request<K>,
    ) -> Wait<T> {
        let (responder, reply) = reply();
        self.mailbox.requests.push(make(responder));
        self.posted(reply)
    }

    /// Runs `call` on the propagator, once every commit sent so far is applied and visible.
    pub(super) fn call<T: Send + 'static>(
        self: &Arc<Self>,
        mut call: impl FnMut(&mut State<K>) -> T + Send + 'static,
    ) -> Wait<T> {
        self.ask(|mut responder| Request::Call(Box::new(move |state| responder.send(call(state)))))
    }

    pub(super) fn when(self: &Arc<Self>, goal: Goal) -> Wait {
        if goal.is_met_on(&self.board) {
            return Wait::ready(Ok(()));
        }
        self.ask(|responder| Request::Wait(goal, responder))
    }

    #[cold]
    pub(super) fn when_room(self: &Arc<Self>) -> Wait {
        if !self.commits.is_full() {
            return Wait::ready(self.mailbox.stopped().map_or(Ok(()), |why| Err(why.into())));
        }
        let (responder, reply) = reply();
        self.mailbox.room.push(responder);
        self.posted(reply)
    }

    fn posted<T>(self: &Arc<Self>, reply: Reply<T>) -> Wait<T> {
        self.mailbox.bell.ring();
        // `ring` and `close` both fence: either the propagator's last sweep finds our request, or
        // we find the mailbox closed. Without this check, a request could go unanswered for ever.
        if self.mailbox.is_closed() {
            self.turn_away();
        }
        Wait::pending(reply, self.clone())
    }

    /// Answers everyone who is still queued at a closed mailbox.
    pub(super) fn turn_away(&self) {
        while let Some(request) = self.mailbox.requests.pop() {
            if let Request::Wait(goal, mut responder) = request
                && goal.is_met_on(&self.board)
            {
                responder.send(());
            }
        }
        while self.mailbox.room.pop().is_some() {}
    }

    /// Does what is queued on the calling thread, unless the propagator has a thread of its own, and
    /// returns how long nothing more will be due.
    pub(super) fn step(&self) -> Result<Option<Duration>, Error> {
        let Some(inline) = &self.inline else { return Ok(None) };
        let us = Some(thread::current().id());
        if *lock(&inline.stepper) == us {
            return Ok(None);
        }
        let mut slot = lock(&inline.rounds);
        let Some(rounds) = &mut *slot else {
            return self.mailbox.stopped().map_or(Ok(None), |stopped| Err(stopped.into()));
        };
        *lock(&inline.stepper) = us;
        let stepped = rounds.step(self);
        *lock(&inline.stepper) = None;
        match stepped {
            Ok(nap) => Ok(nap),
            Err(stopped) => {
                // Out of the lock, because dropping it wakes those who waited.
                let rounds = slot.take();
                drop(slot);
                drop(rounds);
                Err(stopped.into())
            }
        }
    }
}

impl<K: Key> Host for Shared<K> {
    fn stopped(&self) -> Stopped {
        self.mailbox.stopped().unwrap_or(Stopped::Dropped)
    }

    fn needs_stepping(&self) -> bool {
        self.inline.as_ref().is_some_and(|inline| !inline.taken.load(Ordering::Relaxed))
    }

    fn stand_in(&self) -> Reply<()> {
        self.mailbox.bell.stand_in()
    }

    fn step(&self) -> Option<Duration> {
        Shared::step(self).ok().flatten()
    }
}
