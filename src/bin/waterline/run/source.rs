//! What any source of the job needs: its watermarks, and records made of its events.

use std::mem;
use std::time::Duration;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthStr;
use waterline::Timestamp;
use waterline::executor::{Feed, Handle, Job, SourceOptions, Stream};
use waterline::source::{Adaptive, BoundedOutOfOrderness, Generator, Output};

use super::record::{Extra, Record, Room};
use super::rows::WIDEST;
use crate::failure::Result;
use crate::input::Event;
use crate::partitions::PartitionOptions;
use crate::text::{plainly_counted, printable};

/// The name of the job's source.
pub const SOURCE: &str = "read";

/// The source, once it has been added to the job.
pub struct Input {
    pub name: String,
    /// What `--late` starts with.
    pub header: Result<Option<Vec<u8>>>,
    pub records: Stream<Record>,
    /// Feeds the job, on a thread of its own. That may block on its input for ever, so a job that
    /// fails does not wait for it. It must close its source or fail it, also on Ctrl-C.
    pub reader: Box<dyn FnOnce(&Handle) -> Seen + Send>,
}

/// A second source, with no events, whose position is what the reader keeps in a checkpoint.
pub type Keeper<P> = Feed<(), BoundedOutOfOrderness, P>;

pub fn keeper<P: Clone + Serialize + DeserializeOwned + Send + 'static>(
    job: &mut Job,
) -> Keeper<P> {
    job.saved_source("position", BoundedOutOfOrderness::ascending(), SourceOptions::new()).0
}

/// What the source saw.
#[derive(Clone)]
pub struct Seen {
    pub events: u64,
    pub behind: u64,
    pub notes: Vec<String>,
}

/// What the flags ask of the source.
pub struct Reading {
    pub bound: Bound,
    pub partitions: PartitionOptions,
    pub idle_timeout: Option<Duration>,
    /// If the job takes checkpoints.
    pub checkpoint_every: Option<Duration>,
    pub recorder: Recorder,
}

impl Reading {
    pub fn source_options(&self) -> SourceOptions {
        // The reader has checked the unit, and its message names a line and a flag.
        let mut options = SourceOptions::new().allow_any_time();
        options = match self.partitions.guard() {
            Some(guard) => options.guard(guard),
            None => options.unguarded(),
        };
        if let Some(timeout) = self.idle_timeout {
            options = options.idle_timeout(timeout);
        }
        options
    }
}

/// How far the watermark stays behind the highest time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Bound {
    Fixed(BoundedOutOfOrderness),
    Adaptive(Box<Adaptive>),
}

impl<E> Generator<E> for Bound {
    #[inline]
    fn on_event(&mut self, _: &E, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        match self {
            Self::Fixed(generator) => generator.on_event(&(), at, now, output),
            Self::Adaptive(generator) => generator.on_event(&(), at, now, output),
        }
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.on_event(&(), at, now, output);
    }

    #[inline]
    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        match self {
            Self::Fixed(generator) => Generator::<E>::on_tick(generator, now, output),
            Self::Adaptive(generator) => Generator::<E>::on_tick(generator, now, output),
        }
    }
}

/// Makes records of events, and counts them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recorder {
    /// If dropped rows are wanted: the least that the bound can be.
    pub late: Option<Duration>,
    /// If a table is being printed: the room that the events so far need.
    pub room: Option<Room>,
    /// Whether windows start at the times of their events.
    pub sessions: bool,
    /// Each column of amounts, and how many events had none.
    pub missing: Vec<(String, u64)>,
    pub events: u64,
    pub highest: Option<Timestamp>,
    #[serde(skip)]
    pub process: u8,
}

impl Recorder {
    /// It takes the event's key and amounts.
    #[inline(always)]
    pub fn record(&mut self, event: &mut Event, text: impl FnOnce() -> Vec<u8>) -> Record {
        let highest = self.highest;
        (self.highest, self.events) = (highest.max(Some(event.time)), self.events + 1);
        for (index, amount) in event.amounts.iter().enumerate() {
            if amount.is_none() {
                self.missing[index].1 += 1;
            }
        }
        // The record must be made before the source judges it, but no watermark is higher than this.
        let may_be_dropped =
            self.late.zip(highest).is_some_and(|(least, highest)| event.time < highest - least);
        let room = self.more_room(event);
        let extra = (may_be_dropped || room.is_some())
            .then(|| Box::new(Extra { text: may_be_dropped.then(|| text().into()), room }));
        let (key, amounts) = (mem::take(&mut event.key), mem::take(&mut event.amounts));
        Record { key, amounts, extra, process: self.process }
    }

    /// The room that a table needs from now on, if `event` needs more than those before it.
    #[inline(always)]
    fn more_room(&mut self, event: &Event) -> Option<Room> {
        let room = self.room.as_mut()?;
        let before = *room;
        room.millis |= self.sessions && event.time.as_millis() % 1000 != 0;
        if event.key.len() > room.key.into() {
            room.key = room.key.max(printable(&event.key).width().min(WIDEST) as u8);
        }
        (*room != before).then_some(*room)
    }

    /// With the source's own count of events `behind` the watermark, and its `notes`.
    pub fn seen(&self, behind: u64, mut notes: Vec<String>) -> Seen {
        notes.extend(self.missing.iter().filter(|it| it.1 > 0).unique().map(|(name, count)| {
            format!("{} had no `{}`.", plainly_counted(*count, "event"), printable(name))
        }));
        Seen { events: self.events, behind, notes }
    }
}
