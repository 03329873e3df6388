//! Feeding a source from async code, on any runtime.

use std::future::poll_fn;
use std::task::Poll;

use super::Feed;
use super::feeders::Listener;
use super::intake::{Intake, Waiting};
use crate::Timestamp;
use crate::executor::FeedError;
use crate::source::{Arrival, Generator};

/// For async code. None of these blocks the thread while the job is full.
impl<T, G: Generator<T>> Feed<T, G> {
    /// As [`push`](Self::push), but the call takes the event at once, and the future then waits
    /// until the job has room for another.
    ///
    /// # Errors
    ///
    /// As `push`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing, even if it was never polled, so do not push the event
    /// again. Only the wait holds a feeder back, and one that always cancels it can fill the memory.
    ///
    /// ```
    /// use waterline::executor::{Job, SourceOptions};
    /// use waterline::source::BoundedOutOfOrderness;
    /// use waterline::{Shutdown, Timestamp};
    ///
    /// let mut job = Job::new();
    /// let generator = BoundedOutOfOrderness::ascending();
    /// let (mut feed, _clicks) = job.source("clicks", generator, SourceOptions::new());
    /// let running = job.start()?;
    ///
    /// tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
    ///     for at in [10, 30, 20] {
    ///         feed.until_resumed().await?;
    ///         let arrival = feed.push_async("click", Timestamp::from_millis(at)).await?;
    ///         assert_eq!(arrival.is_late(), at == 20);
    ///     }
    ///     Ok::<(), waterline::executor::FeedError>(())
    /// })?;
    /// feed.close();
    /// running.join(Shutdown::Wait)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn push_async(
        &mut self,
        value: T,
        at: Timestamp,
    ) -> impl Future<Output = Result<Arrival, FeedError>> {
        let (intake, partition) = self.parts();
        let taken = intake.enter().and_then(|mut locked| {
            let arrival = locked.take(partition, value, at)?;
            locked.send_if_due()?;
            Ok(Taken { arrival, had_room: locked.had_room() })
        });
        intake.then_room(taken)
    }
}

/// For async code, in a source that is saved in checkpoints.
#[cfg(feature = "recovery")]
impl<T, G: Generator<T>, P: Clone + serde::Serialize> Feed<T, G, P> {
    /// As [`push_async`](Feed::push_async), with a position as for [`push_at`](Self::push_at).
    ///
    /// # Errors
    ///
    /// As `push_at`.
    ///
    /// # Cancel safety
    ///
    /// The call takes both the event and its position, so dropping the future loses nothing.
    #[inline]
    pub fn push_at_async(
        &mut self,
        value: T,
        at: Timestamp,
        position: P,
    ) -> impl Future<Output = Result<Arrival, FeedError>> {
        let (intake, partition) = self.parts();
        let taken = intake.enter().and_then(|mut locked| {
            let arrival = locked.take_at(partition, value, at, position)?;
            Ok(Taken { arrival, had_room: locked.had_room() })
        });
        intake.then_room(taken)
    }
}

impl<T, G: Generator<T>, P> Feed<T, G, P> {
    /// As [`wait_while_paused`](Self::wait_while_paused), for async code.
    /// [`push_async`](Feed::push_async) has an example.
    ///
    /// # Errors
    ///
    /// If the job has not started, or stops.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn until_resumed(&self) -> Result<(), FeedError> {
        self.intake().await_while(|| self.is_paused()).await
    }
}

struct Taken {
    arrival: Arrival,
    had_room: bool,
}

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    #[inline]
    async fn then_room(&self, taken: Result<Taken, FeedError>) -> Result<Arrival, FeedError> {
        let Taken { arrival, had_room } = taken?;
        if !had_room {
            let _waiting = Waiting::new(self);
            self.await_while(|| !self.lock().look_for_room()).await?;
        }
        Ok(arrival)
    }

    /// As [`wait_while`](Self::wait_while).
    async fn await_while(&self, mut condition: impl FnMut() -> bool) -> Result<(), FeedError> {
        let control = self.control();
        let mut holds = move || control.accepting().is_ok() && condition();
        if holds() {
            let listener = Listener::new(&control.feeders);
            poll_fn(|context| {
                listener.listen(context.waker());
                if holds() { Poll::Pending } else { Poll::Ready(()) }
            })
            .await;
        }
        control.accepting().map(drop)
    }
}
