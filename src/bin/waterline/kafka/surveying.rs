//! A topic as the input of `lateness`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use waterline::kafka::{Reader, Record};
use waterline::source::BoundedOutOfOrderness;

use super::topic::{Delays, Topic, decode, lock};
use crate::failure::{Failure, Result, note};
use crate::input::{Column, Decoder, Syntax};
use crate::interrupt;
use crate::lateness::Survey;
use crate::partitions::PartitionOptions;

impl Topic {
    /// Shows `survey` the events in the order in which `run` would read them, until the end or
    /// Ctrl-C. It also returns the notes on how they were read.
    pub fn survey(
        self,
        syntax: &Syntax,
        columns: Vec<Column>,
        options: &PartitionOptions,
        survey: &mut Survey,
    ) -> (Result<()>, Vec<String>) {
        let mut decoder = Decoder::new(syntax, columns);
        decoder.event.origin.in_topic = true;
        let decoder = Arc::new(Mutex::new(decoder));
        let (theirs, record_time) = (decoder.clone(), self.record_time);
        // A poll returns as soon as it has decoded an event, so that can stay in the decoder.
        let decode = move |record: &Record<'_>| {
            let mut decoder = lock(&theirs);
            decoder.event.origin.number = record.offset().unsigned_abs();
            decoder.event.partition.clear();
            write!(decoder.event.partition, "{}", record.partition())?;
            Ok(decode(&mut decoder, record, record_time)?.map(|_| ((), decoder.event.time)))
        };
        let ascending = BoundedOutOfOrderness::ascending();
        let reader = Reader::open(&self.topics, options.guarded(), ascending, decode);
        let ended = reader.map_err(|error| Failure::kafka(&error)).and_then(|reader| {
            if !self.until_end {
                note("Reading until Ctrl-C. `--until-end` stops where the topic ends now.");
            }
            // Any guard that the flags ask for is on already.
            read(reader.unguarded(), &decoder, survey)
        });
        let decoder = lock(&decoder);
        (ended.and_then(|()| decoder.finish()), decoder.notes().collect())
    }
}

fn read(
    mut reader: Reader<(), BoundedOutOfOrderness>,
    decoder: &Mutex<Decoder>,
    survey: &mut Survey,
) -> Result<()> {
    let (mut open, mut delays) = (BTreeSet::new(), Delays::default());
    while !reader.partitions().is_closed() {
        if reader.partitions().len() != open.len() {
            let now: BTreeSet<_> =
                reader.partitions().iter().map(|(_, id)| id.to_string()).collect();
            open.difference(&now).try_for_each(|name| survey.close(name))?;
            now.iter().try_for_each(|name| survey.open(name).map(drop))?;
            open = now;
        }
        if interrupt::requested() {
            return Err(Failure::Interrupted);
        }
        match reader.poll(Duration::from_millis(50)).map_err(|error| Failure::kafka(&error))? {
            Some(_) => {
                let event = &lock(decoder).event;
                survey.observe(event)?;
                open.extend((!open.contains(&event.partition)).then(|| event.partition.clone()));
            }
            None => delays.note(&reader.handle()),
        }
    }
    open.iter().try_for_each(|name| survey.close(name))
}
