//! A topic as the source of `run`.
//!
//! The library's source saves the offsets. What the records have taught the decoder, and their counts,
//! are kept by a second source that has no events. So that the two agree, checkpoints are taken only
//! here, while no record is being decoded or pushed.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use waterline::Timestamp;
use waterline::executor::{Handle, Job};
use waterline::kafka::{self, Decoded, KafkaHandle, KafkaSource, Status};

use super::topic::{Delays, Topic, decode, lock};
use crate::failure::{Failure, Result, note};
use crate::input::{Column, Decoder, Learnt, Syntax};
use crate::run::reading::{Input, Keeper, Reading, Recorder, SOURCE, Seen, keeper};
use crate::run::record::Record;
use crate::{interrupt, partitions};

/// How often to look for Ctrl-C, an outage, a checkpoint that is due, and the end.
const WATCH: Duration = Duration::from_millis(10);

impl Topic {
    /// Adds the topic to `job`, from where its checkpoint left it.
    pub fn attach(
        self,
        syntax: &Syntax,
        columns: Vec<Column>,
        job: &mut Job,
        reading: Reading,
    ) -> Result<Input> {
        let mut decoder = Decoder::new(syntax, columns);
        let (options, keeper, record_time) =
            (reading.source_options(), keeper(job), self.record_time);
        let Reading { bound, mut recorder, idle_timeout, checkpoint_every, .. } = reading;
        if let Some(saved) = keeper.position() {
            (decoder.learnt, recorder) = saved;
        }
        let decoding = Arc::new(Mutex::new(Decoding { decoder, recorder, last: None }));
        let theirs = decoding.clone();
        let decode = move |record: &kafka::Record<'_>| lock(&theirs).record(record, record_time);
        let added = job.kafka_source(SOURCE, &self.topics, bound, options, decode);
        let (source, records) = added.map_err(|error| Failure::kafka(&error))?;
        for loss in source.handle().losses() {
            note(format_args!("After a loss, {loss}."));
        }
        let (kafka, name, waits_for_silent) =
            (source.handle(), self.name(), idle_timeout.is_none());
        let watcher = Watcher { kafka, name, decoding, keeper, checkpoint_every, waits_for_silent };
        let reader = Box::new(|handle: &_| watcher.run(source, handle));
        Ok(Input { name: self.name(), header: Ok(None), records, reader })
    }
}

struct Decoding {
    decoder: Decoder,
    recorder: Recorder,
    /// The partition and offset of the last record, which may not have been pushed yet.
    last: Option<(String, i32, i64)>,
}

impl Decoding {
    fn record(&mut self, record: &kafka::Record<'_>, record_time: bool) -> Decoded<Record> {
        let (topic, partition, offset) = self.last.get_or_insert_default();
        record.partition().topic().clone_into(topic);
        (*partition, *offset) = (record.partition().partition(), record.offset());

        let Some(json) = decode(&mut self.decoder, record, record_time)? else { return Ok(None) };
        // `--late` has one line for each, and JSON takes a space wherever it takes a line end.
        let json = json.trim_ascii().iter();
        let text = || json.map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).collect();
        let event = &self.decoder.event;
        Ok(Some((self.recorder.record(event, text), event.time)))
    }

    fn is_pushed(&self, kafka: &KafkaHandle) -> bool {
        self.last.as_ref().is_none_or(|(topic, number, offset)| {
            let partition = kafka::TopicPartition::new(topic, *number);
            kafka.stats().iter().any(|it| it.partition == partition && it.offset > *offset)
        })
    }

    fn saved(&self) -> (Learnt, Recorder) {
        (self.decoder.learnt.clone(), self.recorder.clone())
    }
}

struct Watcher {
    kafka: KafkaHandle,
    name: String,
    decoding: Arc<Mutex<Decoding>>,
    keeper: Keeper<(Learnt, Recorder)>,
    checkpoint_every: Option<Duration>,
    /// There is no idle timeout, and the user has yet to be told of an empty partition.
    waits_for_silent: bool,
}

impl Watcher {
    fn run(mut self, source: KafkaSource, job: &Handle) -> Seen {
        let reading = thread::Builder::new().name("waterline-fetch".into()).spawn(|| source.run());
        let reading = reading.map_err(Failure::no_thread);
        let watched = reading.as_ref().map_err(Failure::clone).and_then(|it| self.watch(it, job));
        let watched = watched.and_then(|()| {
            let decoding = lock(&self.decoding);
            self.keeper.set_position(decoding.saved());
            decoding.decoder.finish()?;
            decoding.decoder.absent(&self.name).map_or(Ok(()), |why| Err(Failure::Usage(why)))
        });
        match watched {
            Ok(()) => self.keeper.close(),
            Err(failure) => self.keeper.fail(failure),
        }
        // The client closes on that thread. A panic there has failed the job already.
        let _ = reading.map(JoinHandle::join);

        // The source's counts are complete once it has ended, or the job has.
        let source = job.graph().transform(SOURCE).expect("it was added under this name");
        let _ = job.when_output_passes(source, Timestamp::MAX).wait();
        let (behind, outliers) =
            job.transform_stats(source).map_or((0, 0), |it| (it.late_events, it.outliers));
        let decoding = lock(&self.decoding);
        let notes =
            decoding.decoder.notes().chain((outliers > 0).then(|| partitions::kept(outliers)));
        decoding.recorder.seen(behind, notes.collect())
    }

    /// Returns once the source has ended or failed, or on Ctrl-C.
    fn watch(&mut self, reading: &JoinHandle<()>, job: &Handle) -> Result<()> {
        let (mut saved_at, mut delays) = (Instant::now(), Delays::default());
        while !reading.is_finished() {
            let interrupted = interrupt::requested();
            let is_due = |every| interrupted || saved_at.elapsed() >= every;
            if self.checkpoint_every.is_some_and(is_due) {
                self.checkpoint(reading, job)?;
                saved_at = Instant::now();
            }
            if interrupted {
                return Err(Failure::Interrupted);
            }
            delays.note(&self.kafka);
            self.note_empty_partition();
            thread::sleep(WATCH);
        }
        Ok(())
    }

    fn checkpoint(&mut self, reading: &JoinHandle<()>, job: &Handle) -> Result<()> {
        let decoding = lock(&self.decoding);
        while !decoding.is_pushed(&self.kafka) {
            if reading.is_finished() {
                // That record has failed the job.
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
        self.keeper.set_position(decoding.saved());
        job.checkpoint().map(drop).map_err(Failure::run)
    }

    /// It is the usual reason that a live job prints nothing.
    fn note_empty_partition(&mut self) {
        let stats = if self.waits_for_silent { self.kafka.stats() } else { return };
        let empty = stats.iter().find(|it| it.offset == 0 && it.status == Status::CaughtUp);
        if let Some(empty) = empty.filter(|_| stats.iter().any(|it| it.offset > 0)) {
            note(format_args!(
                "Partition `{}` is empty, and holds the watermark back until it has a record. \
                 `--idle-timeout` goes on without it.",
                empty.partition
            ));
            self.waits_for_silent = false;
        } else if stats.iter().all(|it| it.offset > 0) {
            self.waits_for_silent = false;
        }
    }
}
