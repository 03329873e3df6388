//! A topic as the input of `lateness`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use waterline::kafka::{self, Record};
use waterline::source::BoundedOutOfOrderness;

use super::topic::{Delays, Topic, decode};
use crate::failure::{Failure, Result, note};
use crate::input::{Column, Consumer, Decoder, Event, Origin, Syntax};
use crate::lateness::{Survey, Surveyed};
use crate::partitions::PartitionOptions;
use crate::reading::{Progress, Reader, lock, read_to_end};

impl Topic {
    /// Shows `survey` the events in the order in which `run` would read them, until the end or
    /// Ctrl-C.
    pub fn survey(
        self,
        syntax: &Syntax,
        columns: Vec<Column>,
        options: &PartitionOptions,
        survey: Survey,
    ) -> Result<Surveyed> {
        let decoder = Decoder::new(syntax, columns);
        let last = Arc::new(Mutex::new(Last { decoder, partition: String::new(), offset: 0 }));
        let (theirs, record_time) = (last.clone(), self.record_time);
        let decode = move |record: &Record<'_>| {
            let (last, mut event) = (&mut *lock(&theirs), Event::default());
            last.offset = record.offset().unsigned_abs();
            last.partition.clear();
            write!(last.partition, "{}", record.partition())?;
            let value = decode(&mut last.decoder, record, record_time, &mut event)?;
            Ok(value.map(|_| ((), event.time)))
        };
        let ascending = BoundedOutOfOrderness::ascending();
        let topic = kafka::Reader::open(&self.topics, options.guarded(), ascending, decode);
        // Any guard that the flags ask for is on already.
        let topic = topic.map_err(|error| Failure::kafka(&error))?.unguarded();
        if !self.until_end {
            note("Reading until Ctrl-C. `--until-end` stops where the topic ends now.");
        }
        let delays = Delays::new(self.name());
        let mut reader = Surveying { topic, last, survey, open: BTreeSet::new(), delays };
        let ended = read_to_end(&mut reader, None);
        let decoder = &lock(&reader.last).decoder;
        let (ended, notes) = (ended.and_then(|()| decoder.finish()), decoder.notes().collect());
        Ok(Surveyed { survey: reader.survey, ended, notes })
    }
}

/// The last record. A poll returns as soon as it has decoded an event, so that is the event's.
struct Last {
    decoder: Decoder,
    partition: String,
    offset: u64,
}

struct Surveying {
    topic: kafka::Reader<(), BoundedOutOfOrderness>,
    last: Arc<Mutex<Last>>,
    survey: Survey,
    /// The partitions that the survey waits for.
    open: BTreeSet<String>,
    delays: Delays,
}

impl Surveying {
    /// Has the survey wait for the partitions that the topic's reader does.
    fn follow_partitions(&mut self) -> Result<()> {
        let partitions = self.topic.partitions();
        if partitions.len() == self.open.len() && !partitions.is_closed() {
            return Ok(());
        }
        let now = partitions.iter().filter(|_| !partitions.is_closed());
        let now: BTreeSet<_> = now.map(|(_, id)| id.to_string()).collect();
        self.open.difference(&now).try_for_each(|name| self.survey.close(name))?;
        now.iter().try_for_each(|name| self.survey.open(name).map(drop))?;
        self.open = now;
        Ok(())
    }
}

impl Reader for Surveying {
    fn read_some(&mut self) -> Result<Progress> {
        self.follow_partitions()?;
        if self.topic.partitions().is_closed() {
            return Ok(Progress::Ended);
        }
        let polled = self.topic.poll(Duration::from_millis(50));
        let Last { decoder, partition, offset } = &*lock(&self.last);
        let Some(event) = polled.map_err(|error| Failure::kafka(&error))? else {
            self.delays.note(&self.topic.handle(), decoder);
            return Ok(Progress::More);
        };
        let origin = Origin {
            name: partition,
            input: 0,
            number: *offset,
            in_topic: true,
            is_partition: true,
        };
        self.survey.observe(event.at(), partition, &origin)?;
        if !self.open.contains(partition) {
            self.open.insert(partition.clone());
        }
        Ok(Progress::More)
    }
}
