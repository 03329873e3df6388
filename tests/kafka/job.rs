//! Kafka as a source of the executor.

use std::sync::mpsc::{Receiver, channel, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::Offset;
use serde::Serialize;
use serde::de::DeserializeOwned;
use waterline::executor::recovery::Checkpoints;
use waterline::executor::{Event, Job, JobError, Running, SourceOptions, Stream};
use waterline::kafka::Status::{CaughtUp, Idle, Lagging};
use waterline::kafka::{KafkaError, KafkaHandle, KafkaSource, Start, Status, Topics};
use waterline::source::{Generator, Guard, WallClock};
use waterline::{ManualClock, Shutdown, Timestamp};

use crate::support::*;

pub fn collect<T>(job: &mut Job, name: &str, stream: &Stream<T>) -> Receiver<Event<T>>
where
    T: Clone + Send + Sync + 'static,
{
    let (sender, receiver) = channel();
    job.for_each(name, stream, move |event| Ok(sender.send(event.clone())?));
    receiver
}

/// A job whose source is called `read`, on a manual clock.
pub struct Live {
    /// First, so that a test that fails unblocks its sink before it waits for the job.
    events: Receiver<Event<i32>>,
    pub running: Running,
    pub kafka: KafkaHandle,
    pub clock: ManualClock,
    thread: JoinHandle<()>,
}

impl Live {
    pub fn start(job: Job, topics: &Topics, options: SourceOptions) -> Self {
        Self::try_start(job, topics, options).unwrap()
    }

    pub fn try_start(
        mut job: Job,
        topics: &Topics,
        options: SourceOptions,
    ) -> Result<Self, KafkaError> {
        let (source, stream) = job.kafka_source("read", topics, bound(0), options, decode)?;
        let events = collect(&mut job, "collect", &stream);
        Ok(Self::run(job, source, events))
    }

    pub fn run(job: Job, source: KafkaSource, events: Receiver<Event<i32>>) -> Self {
        Self::run_at(job, source, events, ms(0))
    }

    fn run_at(job: Job, source: KafkaSource, events: Receiver<Event<i32>>, now: Timestamp) -> Self {
        let (clock, kafka) = (ManualClock::new(now), source.handle());
        let running = job.start_with(|engine| Ok(engine.clock(clock.clone()))).unwrap();
        Self { running, kafka, clock, events, thread: thread::spawn(|| source.run()) }
    }

    pub fn take(&self, count: usize) -> Vec<Event<i32>> {
        (0..count).map(|_| self.events.recv_timeout(PATIENCE).unwrap()).collect()
    }

    pub fn watermark(&self) -> Timestamp {
        let handle = self.running.handle();
        handle.watermarks(handle.graph().transform("read").unwrap()).unwrap().output()
    }

    pub fn explanation(&self) -> String {
        let handle = self.running.handle();
        let explanation = handle.explain(handle.graph().transform("read").unwrap()).wait().unwrap();
        explanation.map(|it| it.to_string()).unwrap_or_default()
    }

    #[track_caller]
    pub fn pass_time_until(&self, wanted: &[Status]) {
        wait_until(|| {
            self.clock.advance(IDLE_TIMEOUT);
            statuses(&self.kafka) == wanted
        });
    }

    /// How the job ended, and the times of the events that were not taken.
    pub fn join(self, how: Shutdown) -> (Result<(), JobError>, Vec<i64>) {
        let outcome = self.running.join(how).map(drop);
        self.thread.join().unwrap();
        (outcome, times(&Vec::from_iter(self.events.try_iter())))
    }

    /// Takes a checkpoint, and stops without another.
    pub fn suspend(self) {
        self.running.handle().checkpoint().unwrap();
        self.kafka.stop();
        let Err(JobError::Failed { error, .. }) = self.join(Shutdown::Wait).0 else { panic!() };
        assert!(matches!(error.downcast_ref(), Some(KafkaError::Stopped)), "{error}");
    }

    pub fn close(self) -> Vec<i64> {
        self.kafka.close();
        self.finish()
    }

    pub fn finish(self) -> Vec<i64> {
        let (outcome, rest) = self.join(Shutdown::Wait);
        outcome.unwrap();
        rest
    }
}

pub fn idling() -> SourceOptions {
    SourceOptions::new().idle_timeout(IDLE_TIMEOUT)
}

pub fn saved(folder: &tempfile::TempDir) -> Job {
    Job::with_checkpoints(Checkpoints::open(folder).unwrap())
}

/// Partition 1 is empty until the end, and is named as the reason that nothing moves.
pub fn check_an_empty_partition(topic: &Topic) {
    topic.write(0, [10, 20]);
    let live = Live::start(Job::new(), &topic.topics(), idling());
    assert_eq!(times(&live.take(2)), [10, 20]);
    wait_until(|| live.explanation().contains(&format!("partition \"{}-1\"", topic.name)));
    assert_eq!(live.watermark(), Timestamp::MIN);

    live.pass_time_until(&[Idle, Idle]);
    wait_until(|| live.watermark() == ms(20));
    topic.write(1, [30]);
    wait_until(|| live.watermark() == ms(30));
    assert_eq!(live.close(), [30]);
}

#[test]
fn an_empty_partition_is_explained_and_then_idles() {
    check_an_empty_partition(&Mock::new(2));
}

#[test]
fn the_idle_timeout_does_not_run_while_the_broker_is_down() {
    let mock = Mock::new(2);
    (0..2).for_each(|partition| mock.write(partition, [10 + partition]));
    let live = Live::start(Job::new(), &mock.topics().timeout(Duration::from_secs(5)), idling());
    wait_until(|| statuses(&live.kafka) == [CaughtUp, CaughtUp]);
    mock.cluster.broker_down(1).unwrap();
    // The source has not noticed yet, and a timeout that went by the clock alone would end now.
    live.clock.advance(10 * IDLE_TIMEOUT);
    mock.write(1, [99]);
    wait_until(|| live.kafka.outage().is_some());
    assert_eq!(times(&live.take(3)), [10, 11, 99]);
    assert_eq!(live.watermark(), ms(10));
    assert!(matches!(live.join(Shutdown::Abort).0, Err(JobError::Aborted)));
}

#[test]
fn backpressure_is_lag_even_for_a_generator_that_follows_the_clock() {
    let mock = Mock::new(2);
    let mut job = Job::new().bundle_size(1).queue_capacity(1);
    let generator = WallClock::new(Duration::ZERO, Duration::ZERO);
    let (source, stream) =
        job.kafka_source("read", &mock.topics(), generator, idling(), decode).unwrap();
    let (sender, events) = sync_channel(0);
    job.for_each("slow", &stream, move |event| Ok(sender.send(*event)?));
    let live = Live::run(job, source, events);
    wait_until(|| statuses(&live.kafka) == [CaughtUp, CaughtUp]);

    mock.write(0, 1..=100);
    wait_until(|| statuses(&live.kafka) == [Lagging, Lagging] && live.kafka.stats()[0].offset > 0);
    mock.write(1, [50]);
    wait_until(|| {
        let stats = live.kafka.stats();
        stats[0].lag > 90 && stats[1].offset + stats[1].lag as i64 == 1
    });
    live.clock.advance(10 * IDLE_TIMEOUT);

    assert!(live.take(101).iter().all(|event| !event.is_late()));
    wait_until(|| live.watermark() == live.clock.now());
    live.close();
}

#[test]
fn a_source_that_is_ahead_of_another_is_paused() {
    let mock = Mock::new(1);
    mock.write(0, 1..=1000);
    let mut job = Job::new().max_drift(Duration::from_millis(10)).bundle_size(5);
    let (mut other, _) = job.source("other", bound(0), SourceOptions::new());
    let live = Live::start(job, &mock.topics().until_end(), SourceOptions::new());
    other.push((), ms(100)).unwrap();
    live.take(111);
    // Meanwhile another reader has the time to read it all.
    assert_eq!(read_to_end(open(&mock.topics().until_end()).unwrap()).len(), 1000);
    assert!(live.kafka.stats()[0].offset <= 115);
    other.close();
    assert_eq!(live.finish().len(), 889);
}

#[test]
fn an_undecodable_record_fails_the_job_until_there_is_a_stream_for_it() {
    let (mock, folder) = (Mock::new(1), tempfile::tempdir().unwrap());
    let options = || SourceOptions::new().guard(Guard::max_jump(Duration::from_secs(1)));
    mock.write(0, [10, 11]);
    let live = Live::start(saved(&folder), &mock.topics(), options());
    live.take(2);
    live.running.handle().checkpoint().unwrap();
    mock.write(0, ["12", "thirteen", "14"]);
    let (outcome, rest) = live.join(Shutdown::Wait);
    let Err(JobError::Failed { error, .. }) = outcome else { panic!("{outcome:?}") };
    assert!(matches!(error.downcast_ref(), Some(KafkaError::Undecodable(_))));
    assert_has(error, &["offset 3 of `clicks-0`"]);
    assert_eq!(rest, [12]);

    let (mut job, topics) = (saved(&folder), mock.topics().until_end());
    let (source, good, bad) =
        job.kafka_source_with_undecodable("read", &topics, bound(0), options(), decode).unwrap();
    let (good, bad) = (collect(&mut job, "good", &good), collect(&mut job, "bad", &bad));
    assert_eq!(Live::run(job, source, good).finish(), [12, 14]);
    let bad = bad.iter().map(|it| (it.at(), it.value().offset, it.into_value().value.unwrap()));
    assert_eq!(Vec::from_iter(bad), [(ms(12), 3, b"thirteen".to_vec())]);
}

#[test]
fn offsets_are_saved_and_then_committed_and_secrets_are_not() {
    let (mock, folder) = (Mock::new(2), tempfile::tempdir().unwrap());
    mock.write(0, [1, 2]);
    mock.write(1, [3]);
    let topics = mock.topics().start_at(Start::Latest).set("group.id", "reports");
    let topics = topics.set("sasl.password", "swordfish");
    let live = Live::start(saved(&folder), &topics, SourceOptions::new());
    wait_until(|| mock.committed("reports", 2) == [2, 1].map(Offset::Offset));
    mock.write(0, [10]);
    mock.send(mock.record(0));
    mock.flush();
    wait_until(|| live.kafka.stats()[0].offset == 4);
    assert_eq!(mock.committed("reports", 2), [2, 1].map(Offset::Offset));
    live.suspend();
    assert_eq!(mock.committed("reports", 2), [4, 1].map(Offset::Offset));

    // Partition 1 has had no record, and still goes on from where it started.
    mock.write(0, [9]);
    mock.write(1, [20]);
    let live = Live::start(saved(&folder), &topics, SourceOptions::new());
    let events = live.take(2);
    assert_eq!((times(&events), events[1].watermark()), (vec![20, 9], ms(10)));
    assert_eq!(live.close(), [0; 0]);
    assert_eq!(mock.committed("reports", 2), [5, 2].map(Offset::Offset));

    mock.write(0, [30]);
    assert_eq!(Live::start(saved(&folder), &topics, SourceOptions::new()).finish(), [0; 0]);
    for file in std::fs::read_dir(&folder).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("swordfish"));
    }
}

#[test]
fn a_job_that_starts_at_the_latest_offset_and_soon_crashes_skips_nothing() {
    let (mock, folder) = (Mock::new(1), tempfile::tempdir().unwrap());
    let start = || {
        let rarely = Checkpoints::open(&folder).unwrap().every(100 * PATIENCE);
        let topics = mock.topics().start_at(Start::Latest).set("group.id", "reports");
        Live::start(Job::with_checkpoints(rarely), &topics, SourceOptions::new())
    };
    mock.write(0, [1]);
    let live = start();
    wait_until(|| mock.committed("reports", 1) == [Offset::Offset(1)]);
    assert!(matches!(live.join(Shutdown::Abort).0, Err(JobError::Aborted)));

    mock.write(0, [2]);
    let live = start();
    assert_eq!(times(&live.take(1)), [2]);
    live.close();
}

/// A job with either kind of source, whose clock is at `now`.
fn start_with<G>(
    folder: &tempfile::TempDir,
    topics: &Topics,
    generator: G,
    both: bool,
    now: i64,
) -> Live
where
    G: Generator<i32> + Clone + Serialize + DeserializeOwned + Send + 'static,
{
    let (mut job, options) = (saved(folder), SourceOptions::new());
    let (source, stream) = if both {
        let added = job.kafka_source_with_undecodable("read", topics, generator, options, decode);
        added.map(|(source, decoded, _)| (source, decoded)).unwrap()
    } else {
        job.kafka_source("read", topics, generator, options, decode).unwrap()
    };
    let events = collect(&mut job, "collect", &stream);
    Live::run_at(job, source, events, ms(now))
}

#[test]
fn a_restored_job_has_the_new_bound_from_the_saved_watermark() {
    for both in [false, true] {
        let (mock, folder) = (Mock::new(1), tempfile::tempdir().unwrap());
        mock.write(0, [1]);
        let live = start_with(&folder, &mock.topics(), bound(0), both, 0);
        live.take(1);
        live.suspend();

        mock.write(0, [50, 2]);
        let live = start_with(&folder, &mock.topics(), bound(100), both, 0);
        assert_eq!(Vec::from_iter(live.take(2).iter().map(Event::watermark)), [ms(1); 2]);
        live.close();
    }
}

#[test]
fn a_restored_job_reads_its_backlog_before_it_follows_the_clock() {
    for both in [false, true] {
        let (mock, folder) = (Mock::new(1), tempfile::tempdir().unwrap());
        let generator = || WallClock::new(Duration::ZERO, Duration::ZERO);
        mock.write(0, [1]);
        let live = start_with(&folder, &mock.topics(), generator(), both, 1);
        live.take(1);
        live.suspend();

        mock.write(0, [2, 3, 11, 12]);
        let live = start_with(&folder, &mock.topics(), generator(), both, 60_000);
        assert!(live.take(4).iter().all(|event| !event.is_late()));
        wait_until(|| live.watermark() == ms(60_000));
        live.close();
    }
}

#[test]
fn a_restored_job_keeps_its_end_offsets_and_refuses_other_topics() {
    let (mock, folder) = (Mock::new(2), tempfile::tempdir().unwrap());
    mock.cluster.create_topic("views", 1, 1).unwrap();
    mock.write(0, [1]);
    mock.write(1, 2..=100);
    // The other source keeps this one from reaching its end.
    let start = |topics: &Topics| {
        let mut job = saved(&folder).max_drift(Duration::from_millis(10)).bundle_size(1);
        let (other, _) = job.saved_source::<(), _, ()>("other", bound(0), SourceOptions::new());
        Live::try_start(job, topics, SourceOptions::new()).map(|live| (live, other))
    };
    let (live, mut other) = start(&mock.topics().until_end()).unwrap();
    other.push_at((), ms(20), ()).unwrap();
    assert!(times(&live.take(31)).into_iter().eq(1..=31));
    live.suspend();

    (0..2).for_each(|partition| mock.write(partition, [500]));
    assert_has(start(&mock.topics()).err().unwrap(), &["stops at its end offsets"]);
    let views = Topics::new(&mock.address, ["views"]).timeout(PATIENCE).until_end();
    assert_has(start(&views).err().unwrap(), &["an offset for `clicks-0`"]);
    let (live, other) = start(&mock.topics().until_end()).unwrap();
    other.close();
    assert_eq!(live.finish(), Vec::from_iter(32..=100));
}

#[test]
fn a_source_that_is_not_run_or_is_run_too_soon_fails_its_job() {
    let mock = Mock::new(1);
    for (end, part) in
        [(drop as fn(KafkaSource), "dropped while open"), (KafkaSource::run, "call `start`")]
    {
        let (mut job, options) = (Job::new(), SourceOptions::new());
        end(job.kafka_source("read", &mock.topics(), bound(0), options, decode).unwrap().0);
        assert_has(job.start().and_then(|it| it.join(Shutdown::Wait)).unwrap_err(), &[part]);
    }
}
