//! Waiting for the propagator, in a thread or a task.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::error::{Error, Stopped};
use super::reply::Reply;
use crate::sync::{Arc, Counter, Instant, spin_until, thread};

/// A propagator that is awake answers within this, which is less than parking costs.
const SPIN: Duration = Duration::from_micros(5);

/// Something that the engine will report: `.await` it, or block on it with [`wait`](Self::wait).
///
/// It needs no particular runtime, borrows nothing, and is woken only when its own condition holds
/// or the engine stops.
///
/// With an [inline](crate::EngineBuilder::inline) engine, every commit wakes it, and waiting or
/// polling steps the propagator under a mutex. Nothing wakes a future when the system's clock
/// reaches a timer: [`step`](crate::Propagator::step) says when to step for that.
///
/// # Cancel safety
///
/// Dropping it loses nothing, so it is safe in `select!` and under a runtime's `timeout`. Timers that
/// were on their way to it are due again, and bundles can be reclaimed. One that gives tokens gives
/// them once, and is empty if it is polled again.
///
/// ```
/// use std::time::Duration;
/// use waterline::{Commit, Engine, Error, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let read = graph.transform("read", &[], &[]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let engine = engine.start()?;
///
/// let mut done = engine.when_done();
/// assert_eq!(done.wait_timeout(Duration::ZERO), Err(Error::TimedOut));
/// _ = engine.committer().commit(Commit::completing(position))?;
/// done.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "call `wait` on it, or `.await` it"]
pub struct Wait<T = ()>(Stage<T>);

/// Gets the caller's answer out of the one that a wait keeps: a clone, or the tokens themselves.
pub(crate) type Claim<T> = fn(&mut T) -> T;

enum Stage<T> {
    Pending(Pending<T>),
    Ready(T, Claim<T>),
    Failed(Error),
}

struct Pending<T> {
    reply: Reply<T>,
    host: Arc<dyn Host>,
    claim: Claim<T>,
    /// Answered when an inline propagator has work.
    work: Option<Reply<()>>,
}

/// What a waiter needs of its engine, whatever the key type.
pub(crate) trait Host: Send + Sync {
    fn stopped(&self) -> Stopped;
    fn needs_stepping(&self) -> bool;
    fn add_stepper(&self) -> Reply<()>;
    /// Steps the propagator, and returns how long it could then sleep.
    fn step(&self) -> Option<Duration>;
    /// A wait was dropped before its answer.
    fn cancelled(&self);
}

impl<T> Wait<T> {
    pub(crate) fn ready(answer: T, claim: Claim<T>) -> Self {
        Self(Stage::Ready(answer, claim))
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self(Stage::Failed(error))
    }

    pub(crate) fn pending(reply: Reply<T>, host: Arc<dyn Host>, claim: Claim<T>) -> Self {
        Self(Stage::Pending(Pending { reply, host, claim, work: None }))
    }

    /// Blocks the thread until it happens.
    ///
    /// # Errors
    ///
    /// If the engine stops first, or the wait was for an id of another graph.
    pub fn wait(mut self) -> Result<T, Error> {
        self.block(None);
        self.result().unwrap_or(Err(Error::TimedOut))
    }

    /// Blocks the thread until it happens, or for `timeout` of real time.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait), and with [`Error::TimedOut`], after which you can wait again.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<T, Error> {
        self.block(Instant::now().checked_add(timeout));
        self.result().unwrap_or(Err(Error::TimedOut))
    }

    fn result(&mut self) -> Option<Result<T, Error>> {
        match &mut self.0 {
            Stage::Pending(_) => None,
            Stage::Ready(answer, claim) => Some(Ok(claim(answer))),
            Stage::Failed(error) => Some(Err(error.clone())),
        }
    }

    /// Returns when the result is ready or `deadline` has passed.
    fn block(&mut self, deadline: Option<Instant>) {
        let unparker = Arc::new(Unparker { thread: thread::current(), wakes: Counter::new(0) });
        let waker = Waker::from(unparker.clone());
        while let Some(nap) = self.advance(&waker) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return;
            }
            spin_until(SPIN, || unparker.wakes.get() > 0);
            nap.into_iter().chain(left).min().map_or_else(thread::park, thread::park_timeout);
        }
    }

    /// Looks for the result. While there is none, returns how long the caller may sleep at most.
    fn advance(&mut self, waker: &Waker) -> Option<Option<Duration>> {
        let Stage::Pending(pending) = &mut self.0 else { return None };
        let nap = pending.host.needs_stepping().then(|| pending.step(waker)).flatten();
        let Poll::Ready(answer) = pending.reply.poll(waker) else { return Some(nap) };
        self.0 = match answer {
            Ok(answer) => Stage::Ready(answer, pending.claim),
            Err(error) => Stage::Failed(error.unwrap_or_else(|| pending.host.stopped().into())),
        };
        None
    }
}

impl<T> Pending<T> {
    /// Asks to hear of work and only then steps, so that work is either done now or wakes us.
    fn step(&mut self, waker: &Waker) -> Option<Duration> {
        while self.work.as_ref().is_none_or(|work| work.poll(waker).is_ready()) {
            self.work = Some(self.host.add_stepper());
        }
        self.host.step()
    }
}

impl<T> Drop for Wait<T> {
    fn drop(&mut self) {
        if let Stage::Pending(Pending { reply, host, .. }) =
            std::mem::replace(&mut self.0, Stage::Failed(Error::TimedOut))
        {
            drop(reply);
            host.cancelled();
        }
    }
}

impl<T> Unpin for Wait<T> {}

impl<T> Future for Wait<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.advance(context.waker());
        self.result().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for Wait<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").finish_non_exhaustive()
    }
}

struct Unparker {
    thread: thread::Thread,
    wakes: Counter,
}

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.thread.unpark();
        self.wakes.add(1);
    }
}
