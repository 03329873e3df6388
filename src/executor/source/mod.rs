//! Adding sources to a job.

#[cfg(feature = "kafka")]
mod direct;
mod feed;
mod intake;
mod positions;
mod relay;
#[cfg(feature = "recovery")]
mod saved;
mod units;

use std::fmt;
use std::time::Duration;

pub use feed::Feed;
pub use positions::NoPosition;
pub use relay::Relay;
pub(crate) use units::{LATEST_PLAUSIBLE, UnitCheck};

use self::intake::{Intake, State};
use super::job::Kind;
use super::{BoxError, FeedError, Job, JobError, Stream};
use crate::Timestamp;
use crate::source::{Generator, Guard, Partition};
use crate::sync::Arc;

/// When a source's generators get their periodic call.
#[derive(Clone, Copy, Debug)]
enum Interval {
    Events(u64),
    Time(Duration),
}

/// How a source makes its watermark out of its generators'.
///
/// ```
/// use std::time::Duration;
/// use waterline::executor::SourceOptions;
/// use waterline::source::Guard;
///
/// let live = SourceOptions::new()
///     .tick_every(Duration::from_millis(200))
///     .idle_timeout(Duration::from_secs(30))
///     .guard(Guard::max_skew(Duration::from_secs(60)));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SourceOptions {
    interval: Interval,
    idle_timeout: Option<Duration>,
    max_drift: Option<Duration>,
    guard: Option<Guard>,
    /// Any later timestamp is taken for a mistake.
    latest: Timestamp,
    /// The events carry watermarks from elsewhere.
    relayed: bool,
}

impl Default for SourceOptions {
    fn default() -> Self {
        Self {
            interval: Interval::Events(1),
            idle_timeout: None,
            max_drift: None,
            guard: Some(Guard::default()),
            latest: LATEST_PLAUSIBLE,
            relayed: false,
        }
    }
}

impl SourceOptions {
    /// A periodic call after every event, the [default guard](Guard), and no idleness or alignment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the generators' periodic call after this many events; zero counts as one. A source
    /// with an idle timeout, or a generator that follows the clock, also gets one every few
    /// milliseconds.
    pub fn tick_every_events(self, events: u64) -> Self {
        Self { interval: Interval::Events(events), ..self }
    }

    /// Makes the periodic call at this interval of the engine's clock instead. Which events are late
    /// then depends on timing.
    pub fn tick_every(self, interval: Duration) -> Self {
        Self { interval: Interval::Time(interval), ..self }
    }

    /// Makes a partition idle once it has been silent for longer than `timeout`. Time spent waiting
    /// for room, paused or backlogged does not count.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }

    /// [Pauses](Feed::is_paused) a partition while it is more than `drift` ahead of the source.
    pub fn max_drift(self, drift: Duration) -> Self {
        Self { max_drift: Some(drift), ..self }
    }

    /// Sets what keeps far-future timestamps from moving the watermark, in place of a
    /// [`max_jump`](Guard::max_jump) of 30 days. Such events flow on like any other. They are counted
    /// in [`outliers`](crate::TransformStats::outliers), named in what [`Feed::push`] returns, and
    /// logged at most once a minute.
    pub fn guard(self, guard: Guard) -> Self {
        Self { guard: Some(guard), ..self }
    }

    /// Lets any jump move the watermark at once, as in Flink.
    pub fn unguarded(self) -> Self {
        Self { guard: None, ..self }
    }

    /// Says that timestamps after the year 9999 are meant. Otherwise each is an outlier, whatever
    /// the guard, and the job fails with [`FeedError::WrongUnit`] if a partition starts with 2 of
    /// them or later has 16 in a row.
    pub fn allow_any_time(self) -> Self {
        Self { latest: Timestamp::MAX, ..self }
    }

    /// The latest timestamp that is not taken for a mistake.
    pub(crate) fn latest_time(&self) -> Timestamp {
        self.latest
    }
}

/// Sources.
impl Job {
    /// Adds a source with one partition, whose watermarks `generator` makes. [`Feed`] has an example.
    #[allow(clippy::missing_panics_doc)]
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
        let (source, stream) = self.intake(name, options, false);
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
        self.intake(name, options, true)
    }

    fn intake<T, G, P: Send + 'static>(
        &mut self,
        name: &str,
        options: SourceOptions,
        names_partitions: bool,
    ) -> (Source<T, G, P>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
    {
        let intake =
            Arc::new(Intake::new(name.into(), self.control.clone(), options, names_partitions));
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
        let (partition, place) = self.intake.update(|state, now| {
            let State { partitions, positions, origins, .. } = state;
            let known = positions
                .as_mut()
                .and_then(|it| Some((it.place(name)?, it.unclaimed.remove(name))));
            let added = match (known, partitions.get(name)) {
                (Some((place, true)), Some(restored)) => {
                    if origins.as_mut().is_some_and(|it| it.replace(name, &generator)) {
                        partitions.replace_generator(restored, generator)?;
                    }
                    (restored, place)
                }
                (Some((place, _)), None) => (Partition::FINISHED, place),
                _ => {
                    let origin = origins.as_ref().map(|it| (it.copy)(&generator));
                    let partition = partitions.add(name.into(), generator, now)?;
                    if let Some((origins, origin)) = origins.as_mut().zip(origin) {
                        origins.by_partition.insert(name.into(), origin);
                    }
                    (partition, positions.as_mut().map_or(0, |it| it.add(name.into())))
                }
            };
            state.handles += 1;
            Ok::<_, FeedError>(added)
        })?;
        Ok(self.feed(partition, place))
    }

    fn feed(&self, partition: Partition, place: usize) -> Feed<T, G, P> {
        let watermark = self.intake.lock().partitions.watermark_of(partition);
        let units = UnitCheck::new(watermark > Some(Timestamp::MIN));
        Feed { source: Self { intake: self.intake.clone(), open: true }, partition, place, units }
    }

    /// Says that no more partitions will be added.
    pub fn close(self) {
        let state = self.intake.lock();
        let mut unclaimed = state.positions.iter().flat_map(|positions| &positions.unclaimed);
        let left_open = unclaimed.find(|name| state.partitions.get(*name).is_some()).cloned();
        drop(state);
        match left_open {
            Some(name) => self.fail(format!(
                "the checkpoint has the open partition `{name}`, which was not added; add it, and \
                 close its feed if the rest of it is to be given up"
            )),
            None => self.release(),
        }
    }

    fn release(mut self) {
        self.open = false;
        // After a failure the input may have been cut short, so the source must not end.
        if !self.intake.control.is_refusing() {
            self.intake.update(|state, _| state.handles -= 1);
        }
    }

    /// Fails the job with `error`, as [`Feed::fail`] does.
    pub fn fail(mut self, error: impl Into<BoxError>) {
        self.open = false;
        self.intake.control.fail_input(JobError::failed(&self.intake.name, error));
    }
}

impl<T, G: Generator<T>, P> Drop for Source<T, G, P> {
    fn drop(&mut self) {
        if self.open {
            let transform = self.intake.name.to_string();
            self.intake.control.fail_input(JobError::Unclosed { transform });
        }
    }
}

impl<T, G: Generator<T>, P> fmt::Debug for Source<T, G, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.intake.name).finish_non_exhaustive()
    }
}
