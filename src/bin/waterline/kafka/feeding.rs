//! A topic as the source of `run`.
//!
//! The library's source saves the offsets. What the records have taught the decoder, and their counts,
//! are kept by a second source that has no events. So that the two agree, checkpoints are taken only
//! here, while no record is being decoded or pushed.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use waterline::Timestamp;
use waterline::executor::{Handle, Job};
use waterline::kafka::{self, Decoded, KafkaHandle, Status};

use super::topic::{Delays, Topic, decode};
use crate::failure::{Failure, Result, note};
use crate::input::{Column, Decoder, Event, Learnt, Syntax};
use crate::partitions;
use crate::reading::{Progress, Reader, lock, read_to_end};
use crate::run::record::Record;
use crate::run::source::{Input, Keeper, Reading, Recorder, SOURCE, Seen, keeper};
use crate::text::counted;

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
        let (name, delays) = (self.name(), Delays::new(self.name()));
        let reader = Box::new(move |job: &Handle| {
            let (kafka, waits_for_silent) = (source.handle(), idle_timeout.is_none());
            let fetching = thread::Builder::new().name("waterline-fetch".into());
            let fetching = fetching.spawn(|| source.run()).map_err(Failure::no_thread);
            let mut watcher =
                Watcher { job, kafka, fetching, decoding, keeper, delays, waits_for_silent };
            let ended = read_to_end(&mut watcher, checkpoint_every);
            watcher.finish(ended, &name)
        });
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

        let mut event = Event::default();
        let Some(value) = decode(&mut self.decoder, record, record_time, &mut event)? else {
            return Ok(None);
        };
        // `--late` has one line for each, and JSON takes a space wherever it takes a line end.
        let value = value.trim_ascii().iter();
        let text =
            || value.map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).collect();
        Ok(Some((self.recorder.record(&mut event, text), event.time)))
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

/// Watches the thread on which the library's source reads.
struct Watcher<'a> {
    job: &'a Handle,
    kafka: KafkaHandle,
    fetching: Result<JoinHandle<()>>,
    decoding: Arc<Mutex<Decoding>>,
    keeper: Keeper<(Learnt, Recorder)>,
    delays: Delays,
    /// There is no idle timeout, and the user has yet to be told of an empty partition.
    waits_for_silent: bool,
}

impl Reader for Watcher<'_> {
    fn read_some(&mut self) -> Result<Progress> {
        self.delays.note(&self.kafka, &lock(&self.decoding).decoder);
        self.note_empty_partition();
        thread::sleep(WATCH);
        Ok(if self.has_ended()? { Progress::Ended } else { Progress::More })
    }

    fn checkpoint(&mut self) -> Result<()> {
        let decoding = lock(&self.decoding);
        while !decoding.is_pushed(&self.kafka) {
            if self.has_ended()? {
                // That record has failed the job.
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
        self.keeper.set_position(decoding.saved());
        self.job.checkpoint().map(drop).map_err(Failure::run)
    }
}

impl Watcher<'_> {
    /// Whether the source has ended or failed.
    fn has_ended(&self) -> Result<bool> {
        self.fetching.as_ref().map(JoinHandle::is_finished).map_err(Failure::clone)
    }

    fn finish(mut self, ended: Result<()>, topic: &str) -> Seen {
        let ended = ended.and_then(|()| {
            let decoding = lock(&self.decoding);
            self.keeper.set_position(decoding.saved());
            decoding.decoder.finish()?;
            decoding.decoder.absent(topic).map_or(Ok(()), |why| Err(Failure::Usage(why)))
        });
        let newer = ended.is_ok().then(|| newer_records(&self.kafka)).flatten();
        match ended {
            Ok(()) => self.keeper.close(),
            Err(failure) => self.keeper.fail(failure),
        }
        // The client closes on that thread. A panic there has failed the job already.
        let _ = self.fetching.map(JoinHandle::join);

        // The source's counts are complete once it has ended, or the job has.
        let source = self.job.graph().transform(SOURCE).expect("it was added under this name");
        let _ = self.job.when_output_passes(source, Timestamp::MAX).wait();
        let (behind, outliers) =
            self.job.transform_stats(source).map_or((0, 0), |it| (it.late_events, it.outliers));
        let decoding = lock(&self.decoding);
        let outliers = (outliers > 0).then(|| partitions::kept(outliers));
        let mut seen =
            decoding.recorder.seen(behind, decoding.decoder.notes().chain(outliers).collect());
        seen.notes.extend(newer);
        seen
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

/// What to say of records beyond the offsets at which `--until-end` has stopped.
fn newer_records(kafka: &KafkaHandle) -> Option<String> {
    let unread: u64 = kafka.stats().iter().map(|partition| partition.lag).sum();
    (unread > 0).then(|| {
        format!(
            "{} {} unread, beyond where `--until-end` stopped. To keep up with a topic, start a \
             new run without that flag.",
            counted(unread, "newer record"),
            if unread == 1 { "is" } else { "are" }
        )
    })
}
