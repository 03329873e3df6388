use std::fmt;

use super::intake::Form;
use crate::Timestamp;
use crate::executor::flow::Receipt;
use crate::executor::{BoxError, Event, Feed, FeedError, Job, SourceOptions, Stream};
use crate::source::External;
use crate::sync::{Arc, Mutex};

/// Feeds a source with events that already carry their senders' watermarks, as from other
/// processes. No call waits for room: bound what is in flight by the receipts of
/// [`send`](Self::send).
///
/// Timers and windows wait for the source's own watermark, whatever the events carry.
/// End it as you would a [`Feed`].
///
/// ```
/// use std::sync::mpsc;
/// use waterline::executor::{Event, Job};
/// use waterline::{Shutdown, Timestamp};
///
/// let mut job = Job::new();
/// let (mut relay, words) = job.relay("network");
/// job.for_each("print", &words, |event| Ok(println!("{}", event.value())));
/// let running = job.start()?;
///
/// let ms = Timestamp::from_millis;
/// let (credit, credits) = mpsc::channel();
/// relay.send(vec![Event::new("hello", ms(12), ms(10))], move || _ = credit.send(1))?;
/// relay.advance(ms(10))?;
/// assert_eq!(credits.recv()?, 1);
/// relay.close();
/// running.join(Shutdown::Wait)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a relay that is dropped without `close` fails its job"]
pub struct Relay<T>(Feed<T, External>);

/// Relays.
impl Job {
    /// Adds a source whose events and watermark are made elsewhere. [`Relay`] has an example.
    pub fn relay<T: Send + Sync + 'static>(&mut self, name: &str) -> (Relay<T>, Stream<T>) {
        let options = SourceOptions::new().unguarded().allow_any_time();
        let (feed, stream) = self.single_source(name, External, options, Form::Relay);
        (Relay(feed), stream)
    }
}

impl<T> Relay<T> {
    /// Sends `events` as one bundle. They are counted before any later watermark can pass them.
    ///
    /// `receipt` is called once, on any thread: when every step that reads the source has processed
    /// them, or the job has stopped. A step takes no events while one after it has a full queue, or
    /// while it has event timers due, so receipts come no faster than the whole job works. It
    /// must not block or use this relay.
    ///
    /// # Errors
    ///
    /// If the job has not started, or has stopped.
    pub fn send(
        &mut self,
        events: Vec<Event<T>>,
        receipt: impl FnOnce() + Send + 'static,
    ) -> Result<(), FeedError> {
        let receipt = Arc::new(Receipt(Mutex::new(Some(Box::new(receipt)))));
        // The clone keeps the receipt from being called under the source's lock.
        self.0.intake().enter()?.relay(events, receipt.clone())
    }

    /// Raises the source's watermark, which should be no more than any sender's.
    /// [`Timestamp::MAX`] changes nothing: the end of time comes with [`close`](Self::close).
    ///
    /// # Errors
    ///
    /// If the job has stopped.
    pub fn advance(&mut self, watermark: Timestamp) -> Result<(), FeedError> {
        self.0.advance(if watermark == Timestamp::MAX { Timestamp::MIN } else { watermark })
    }

    /// Ends the source, whose watermark goes to the end of time.
    pub fn close(self) {
        self.0.close();
    }

    /// Fails the job with `error`, as [`Feed::fail`] does.
    pub fn fail(self, error: impl Into<BoxError>) {
        self.0.fail(error);
    }
}

impl<T> fmt::Debug for Relay<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Relay").field(&self.0).finish()
    }
}
