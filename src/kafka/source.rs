//! Kafka as a source of a job.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::consumer::{Consumer, Step};
use super::error::Result;
use super::feeds::Feeds;
use super::{Decoded, KafkaHandle, Record, Start, TopicPartition, Topics, Undecodable};
use crate::Timestamp;
use crate::executor::{Job, SourceOptions, Stream};
use crate::source::{Generator, Output};
use crate::sync::Instant;

/// How often a source with nothing to read looks whether a pause is over or the job has stopped.
const RECHECK: Duration = Duration::from_millis(10);
/// How many records a busy source reads between looks at the clock.
const STEPS: usize = 64;

/// Sources that read Kafka.
impl Job {
    /// Adds a source with a partition for each of those of `topics`, and a copy of `generator` for
    /// each. Once the job has started, call [`KafkaSource::run`]. The [module](crate::kafka) has an
    /// example.
    ///
    /// `decode` turns a record into an event and its time. If it returns an error, the job fails
    /// with [`KafkaError::Undecodable`](super::KafkaError::Undecodable). In a job
    /// [with checkpoints](Self::with_checkpoints), the offsets and generators are saved.
    ///
    /// # Errors
    ///
    /// If a setting is refused, no broker answers, or a topic, partition or offset does not exist.
    /// The job cannot be run after that.
    pub fn kafka_source<T, G>(
        &mut self,
        name: &str,
        topics: &Topics,
        generator: G,
        options: SourceOptions,
        decode: impl FnMut(&Record<'_>) -> Decoded<T> + Send + 'static,
    ) -> Result<(KafkaSource, Stream<T>)>
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        let (source, stream) = self.saved_partitioned_source(name, options);
        Ok((KafkaSource::open(topics, Feeds::new(source, generator, None), decode)?, stream))
    }

    /// As [`kafka_source`](Self::kafka_source), but the records that `decode` refuses go to a second
    /// stream, at the time of the watermark. Either kind of source can go on from the other's
    /// checkpoint. It also adds the steps `NAME/decoded` and `NAME/undecodable`.
    ///
    /// # Errors
    ///
    /// As `kafka_source`.
    pub fn kafka_source_with_undecodable<T, G>(
        &mut self,
        name: &str,
        topics: &Topics,
        generator: G,
        options: SourceOptions,
        mut decode: impl FnMut(&Record<'_>) -> Decoded<T> + Send + 'static,
    ) -> Result<(KafkaSource, Stream<T>, Stream<Undecodable>)>
    where
        T: Clone + Send + Sync + 'static,
        G: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        let (source, both) = self.saved_partitioned_source(name, options);
        let feeds = Feeds::new(source, OfDecoded(generator), Some(Err));
        let decode = move |record: &Record<'_>| Ok(decode(record)?.map(|(it, at)| (Ok(it), at)));
        let source = KafkaSource::open(topics, feeds, decode)?;
        let decoded = |event: &Either<T>| event.as_ref().ok().cloned();
        let refused = |event: &Either<T>| event.as_ref().err().map(|it| Undecodable::clone(it));
        Ok((
            source,
            self.flat_map(&format!("{name}/decoded"), &both, decoded),
            self.flat_map(&format!("{name}/undecodable"), &both, refused),
        ))
    }
}

/// The reading end of a job's Kafka source, from [`Job::kafka_source`].
#[must_use = "a Kafka source that is dropped without `run` fails its job"]
pub struct KafkaSource {
    handle: KafkaHandle,
    run: Box<dyn FnOnce() + Send>,
}

impl KafkaSource {
    fn open<T, G>(
        topics: &Topics,
        mut feeds: Feeds<T, G>,
        mut decode: impl FnMut(&Record<'_>) -> Decoded<T> + Send + 'static,
    ) -> Result<Self>
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Clone + Send + 'static,
    {
        let mut consumer =
            Consumer::open(topics, feeds.source.delegate_idle_timeout(), &mut feeds)?;
        let (handle, committer) = (consumer.handle(), consumer.committer().clone());
        feeds.source.on_checkpoint(move |positions| {
            let offsets =
                positions.iter().map(|(name, at)| Some((TopicPartition::parse(name)?, at.next)));
            committer.commit(&offsets.flatten().collect());
        });
        // After a crash the latest offsets are later ones, and the records between would be skipped.
        let must_save_start = topics.start == Start::Latest;
        let run = move || {
            if must_save_start {
                feeds.source.request_checkpoint();
            }
            match read(&mut consumer, &mut feeds, &mut decode) {
                Ok(()) => feeds.close(),
                Err(error) => feeds.source.fail(error),
            }
        };
        Ok(Self { handle, run: Box::new(run) })
    }

    /// Reads on this thread until the input ends or the job stops. Call it after
    /// [`Job::start`], and learn of any error from [`join`](crate::executor::Running::join).
    pub fn run(self) {
        (self.run)();
    }

    /// A handle for other threads, which gives each partition's lag.
    pub fn handle(&self) -> KafkaHandle {
        self.handle.clone()
    }
}

impl fmt::Debug for KafkaSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSource").field(&self.handle).finish()
    }
}

fn read<T, G: Generator<T> + Clone>(
    consumer: &mut Consumer,
    feeds: &mut Feeds<T, G>,
    decode: &mut impl FnMut(&Record<'_>) -> Decoded<T>,
) -> Result<()> {
    loop {
        // This fails once the job has stopped.
        consumer.start(feeds.source.clock()?)?;
        consumer.tick(Instant::now(), feeds)?;
        for _ in 0..STEPS {
            match consumer.step(feeds, decode)? {
                Step::Busy if feeds.has_room => {}
                Step::Busy => {
                    consumer.suspend_for_a_step(feeds)?;
                    feeds.source.wait_for_room()?;
                    feeds.has_room = true;
                }
                Step::Waiting => {
                    consumer.wait(RECHECK);
                    break;
                }
                Step::Ended => return Ok(()),
            }
        }
    }
}

type Either<T> = std::result::Result<T, Box<Undecodable>>;

/// Shows a generator the events that were decoded. It is saved as that generator is.
#[derive(Clone, Serialize, serde::Deserialize)]
#[serde(transparent)]
struct OfDecoded<G>(G);

impl<T, G: Generator<T>> Generator<Either<T>> for OfDecoded<G> {
    fn on_event(
        &mut self,
        event: &Either<T>,
        at: Timestamp,
        now: Option<Timestamp>,
        out: &mut Output,
    ) {
        if let Ok(event) = event {
            self.0.on_event(event, at, now, out);
        }
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.0.on_confirmed(at, now, output);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        self.0.on_tick(now, output);
    }

    fn follows_clock(&self) -> bool {
        self.0.follows_clock()
    }

    fn uses_steady_clock(&self) -> bool {
        self.0.uses_steady_clock()
    }
}
