//! A topic as the input of `lateness`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use waterline::kafka::{Reader, Record};
use waterline::source::BoundedOutOfOrderness;

use super::topic::{Topic, decode, note_outage};
use crate::failure::{Failure, Result, note};
use crate::input::{Column, Decoder, Event, Origin, Syntax};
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
        let decoder = Arc::new(Mutex::new(Decoder::new(syntax, columns)));
        let (theirs, record_time) = (decoder.clone(), self.record_time);
        let decode = move |record: &Record<'_>| {
            let mut decoder = theirs.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(event) = decode(&mut decoder, record, record_time)? else { return Ok(None) };
            let (name, number) = (record.partition().to_string(), record.offset().unsigned_abs());
            let origin = Origin { log: name.clone(), input: 0, number, in_topic: true };
            Ok(Some((Event { partition: name, origin, ..event.clone() }, event.time)))
        };
        let ascending = BoundedOutOfOrderness::ascending();
        let reader = Reader::open(&self.topics, options.guarded(), ascending, decode);
        let ended = reader.map_err(|error| Failure::kafka(&error)).and_then(|reader| {
            if !self.until_end {
                note("Reading until Ctrl-C. `--until-end` stops where the topic ends now.");
            }
            read(reader, survey)
        });
        let decoder = decoder.lock().unwrap_or_else(PoisonError::into_inner);
        (ended.and_then(|()| decoder.finish()), decoder.notes().collect())
    }
}

fn read(mut reader: Reader<Event, BoundedOutOfOrderness>, survey: &mut Survey) -> Result<()> {
    let (mut open, mut was_out) = (BTreeSet::new(), false);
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
            Some(event) => {
                survey.observe(event.value())?;
                open.insert(event.into_value().partition);
            }
            None => note_outage(&reader.handle(), &mut was_out),
        }
    }
    open.iter().try_for_each(|name| survey.close(name))
}
