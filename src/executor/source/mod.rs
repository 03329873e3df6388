//! Adding sources to a job.
//!
//! The caller holds handles: a [`Source`], its [`Feed`]s, a [`Relay`] or [`Splits`]. All of them
//! work through the source's one `Intake`, which runs the generators and sends the events on
//! through its `Link`.

mod awaited;
mod awaiting;
#[cfg(feature = "kafka")]
mod direct;
mod feed;
mod feeders;
mod group;
mod intake;
mod link;
mod options;
mod positions;
mod relay;
#[cfg(feature = "recovery")]
mod saved;
mod splits;
mod units;

use std::fmt;

pub(super) use awaited::{Awaited, FirstTimer};
pub use feed::Feed;
pub(super) use feeders::Feeders;
pub(super) use group::{Group, Membership};
pub use options::SourceOptions;
pub use positions::NoPosition;
pub use relay::Relay;
pub use splits::{Block, Feeds, Splits};
#[cfg(feature = "kafka")]
pub(crate) use units::LATEST_PLAUSIBLE;

use self::intake::{Form, Intake, OpenPartition};
use super::job::Kind;
use super::{BoxError, FeedError, Job, JobError, Stream};
use crate::source::Generator;
use crate::sync::Arc;

/// Sources.
impl Job {
    /// Adds a source with one partition, whose watermarks `generator` makes. [`Feed`] has an example.
    pub fn source<T, G>(
        &mut self,
        name: &str,
        generator: G,
        options: SourceOptions,
    ) -> (Feed<T, G>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
    {
        self.single_source(name, generator, options, Form::Single)
    }

    fn single_source<T, G>(
        &mut self,
        name: &str,
        generator: G,
        options: SourceOptions,
        form: Form,
    ) -> (Feed<T, G>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
    {
        let (source, stream) = self.intake(name, options, form);
        let feed = source.add(name, generator).expect("a new source takes any partition");
        source.close();
        (feed, stream)
    }

    /// Adds a source whose partitions can join and finish at any time. [`Source`] has an example.
    pub fn partitioned_source<T, G>(
        &mut self,
        name: &str,
        options: SourceOptions,
    ) -> (Source<T, G>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
    {
        self.intake(name, options, Form::Partitioned)
    }

    fn intake<T, G, P: Send + 'static>(
        &mut self,
        name: &str,
        options: SourceOptions,
        form: Form,
    ) -> (Source<T, G, P>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
    {
        let intake = Arc::new(Intake::new(name.into(), self.control.clone(), &options, form));
        let node = self.node(name, Kind::Source(intake.clone()));
        let stream = self.stream(node, 0);
        (Source { intake, open: true }, stream)
    }
}

/// Opens the partitions of a source, before the job starts or while it runs.
///
/// The source ends once this and all its feeds have been closed. Dropping one of them while it is
/// open fails the job, since the input may be incomplete.
///
/// ```
/// use waterline::executor::{Job, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
/// use waterline::{Shutdown, Timestamp};
///
/// let mut job = Job::new();
/// let (source, _departures) = job.partitioned_source("departures", SourceOptions::new());
/// let mut newark = source.add("EWR", BoundedOutOfOrderness::ascending())?;
/// let mut kennedy = source.add("JFK", BoundedOutOfOrderness::ascending())?;
/// source.close();
///
/// let running = job.start()?;
/// let ms = Timestamp::from_millis;
/// newark.push("UA1545", ms(900))?;
/// kennedy.push("AA1141", ms(500))?;
/// assert_eq!(newark.push("UA1696", ms(600))?.watermark(), ms(500));
/// newark.close();
/// kennedy.close();
/// running.join(Shutdown::Wait)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a source that is dropped without `close` fails its job"]
pub struct Source<T, G: Generator<T>, P = NoPosition> {
    intake: Arc<Intake<T, G, P>>,
    open: bool,
}

impl<T, G: Generator<T>, P> Source<T, G, P> {
    /// Adds a partition. The watermark stays where it is until the newcomer passes it, idles or is
    /// closed, so add those that you know of before pushing to any.
    ///
    /// # Errors
    ///
    /// If a partition that is still open has this name, or the source was restored after its end and
    /// had no partition of this name.
    pub fn add(&self, name: &str, generator: G) -> Result<Feed<T, G, P>, FeedError> {
        let mut intake = self.intake.lock();
        let partition = intake.add(name, generator)?;
        intake.add_handle();
        Ok(self.feed(partition))
    }

    /// The feed's handle must have been counted.
    fn feed(&self, partition: OpenPartition) -> Feed<T, G, P> {
        Feed::new(Self { intake: self.intake.clone(), open: true }, partition)
    }

    /// Says that no more partitions will be added.
    pub fn close(self) {
        let left_open = self.intake.lock().left_open();
        match left_open {
            Some(name) => self.fail(format!(
                "the checkpoint has the open partition `{name}`, which was not added; add it, and \
                 close its feed if the rest of it is to be given up"
            )),
            None => self.release(None),
        }
    }

    /// Gives up this handle, and ends `partition` in the same step.
    fn release(mut self, partition: Option<&OpenPartition>) {
        self.open = false;
        // After a failure the input may have been cut short, so the source must not end.
        if let Ok(mut intake) = self.intake.lock_unless_stopped() {
            if let Some(partition) = partition {
                intake.finish(partition);
            }
            intake.remove_handle();
        }
    }

    /// Fails the job with `error`, as [`Feed::fail`] does.
    pub fn fail(mut self, error: impl Into<BoxError>) {
        self.open = false;
        self.intake.fail_input(error);
    }
}

impl<T, G: Generator<T>, P> Drop for Source<T, G, P> {
    fn drop(&mut self) {
        if self.open {
            let transform = self.intake.name().to_string();
            self.intake.control().fail_input(JobError::Unclosed { transform });
        }
    }
}

impl<T, G: Generator<T>, P> fmt::Debug for Source<T, G, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.intake.name()).finish_non_exhaustive()
    }
}
