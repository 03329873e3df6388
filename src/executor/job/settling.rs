//! Waiting until a job has done all that it can.
//!
//! The supervisor hurries the sources until the job is at rest. It then has the coordinator catch up
//! with the checkpoints that are due, and answers when the job is at rest once more.

use std::task::Waker;

use super::Handle;
use crate::engine::Responder;
use crate::executor::SettleError;
use crate::executor::answer::{Answer, block_on};
use crate::executor::control::Control;
use crate::executor::life::Phase;

/// Settling.
impl Handle {
    /// Waits until the job has done all that it can with its input so far and the clock's present
    /// reading. With a [`ManualClock`](crate::ManualClock), a test then needs no sleep.
    ///
    /// By then every event that has been pushed has gone as far as it can, the idle timeouts, ticks
    /// and timers that the clock owes have run, the sinks have been written and advanced, the
    /// checkpoints that are due are published, and this handle shows it all.
    ///
    /// ```
    /// use std::sync::mpsc;
    /// use std::time::Duration;
    /// use waterline::Timestamp;
    /// use waterline::executor::{Job, SourceOptions};
    /// use waterline::source::BoundedOutOfOrderness;
    /// use waterline::window::{Count, Tumbling, Windowing};
    ///
    /// let mut job = Job::new();
    /// let (mut feed, clicks) = job.source("clicks", BoundedOutOfOrderness::ascending(), SourceOptions::new());
    /// let minutes = Windowing::new(Tumbling::new(Duration::from_secs(60))?, Count);
    /// let (panes, _dropped) = job.window("count", &clicks, |user: &u32| *user, minutes);
    /// let (sender, counts) = mpsc::channel();
    /// job.for_each("send", &panes, move |pane| Ok(sender.send(pane.value().accumulator)?));
    /// let running = job.start()?;
    ///
    /// feed.push(7, Timestamp::from_secs(59))?;
    /// running.handle().settle()?;
    /// assert!(counts.try_recv().is_err());
    ///
    /// feed.push(7, Timestamp::from_secs(61))?;
    /// running.handle().settle()?;
    /// assert_eq!(counts.try_recv(), Ok(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// It waits for a moment when nothing is left to do. So it also waits for what other threads push
    /// meanwhile, and for calls of your steps, sinks and feeding iterators to return. It does not wait
    /// for output to be read. A job that has finished is settled.
    ///
    /// # Errors
    ///
    /// If the job fails or is aborted, or the caller is one of its own steps or sinks.
    pub fn settle(&self) -> Result<(), SettleError> {
        block_on(self.settle_async())
    }

    /// As [`settle`](Self::settle), for async code on any runtime.
    ///
    /// # Errors
    ///
    /// As `settle`.
    ///
    /// # Cancel safety
    ///
    /// Dropping it loses nothing.
    pub async fn settle_async(&self) -> Result<(), SettleError> {
        let control = &self.control;
        if control.owns_this_thread() {
            return Err(SettleError::WouldDeadlock);
        }
        let answer = Answer::ask(&control.settle_waiters);
        control.supervisor.raise();
        if answer.get().await.is_some() || control.phase() == Phase::Finished {
            Ok(())
        } else {
            Err(SettleError::Failed)
        }
    }
}

/// Those whom the supervisor will answer together.
pub(super) struct Settling {
    waiters: Vec<Responder<()>>,
    coordinator: Coordinator,
}

enum Coordinator {
    NotAsked,
    Asked(Answer<()>),
    CaughtUp,
}

impl Settling {
    /// For all who wait now, if any do.
    pub(super) fn begin(control: &Control) -> Option<Self> {
        let waiters = control.settle_waiters.take();
        (!waiters.is_empty()).then_some(Self { waiters, coordinator: Coordinator::NotAsked })
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.waiters.iter().all(Responder::is_abandoned)
    }

    /// Asks only once, and has the supervisor listen for the answer in its next round.
    pub(super) fn ask_coordinator(&mut self, control: &Control) {
        if matches!(self.coordinator, Coordinator::NotAsked) {
            self.coordinator = Coordinator::Asked(control.checkpointing.catch_up());
            control.supervisor.raise();
        }
    }

    /// Whether the answer has come since the last call. If it is still to come, it wakes `waker`.
    pub(super) fn hears_from_coordinator(&mut self, waker: &Waker) -> bool {
        let Coordinator::Asked(answer) = &self.coordinator else { return false };
        let has_come = answer.poll(waker).is_ready();
        if has_come {
            self.coordinator = Coordinator::CaughtUp;
        }
        has_come
    }

    pub(super) fn has_caught_up(&self) -> bool {
        matches!(self.coordinator, Coordinator::CaughtUp)
    }

    pub(super) fn answer(&mut self) {
        for waiter in &mut self.waiters {
            waiter.send(());
        }
    }
}
